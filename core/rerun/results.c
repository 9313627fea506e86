/* Notes where each cell's result came from, and finds the earlier run's failures that were not repeated. */
#include "rerun/internal.h"

#include "rerun/source_changes.h"

/* Gives a stored cell's key in `repeated`. */
static const char *number_key(wf_arena *arena, const wf_value *stored)
{
    return wf_format(arena, "number %.0f", wf_number_at(stored, "job"));
}

static void note_repeated(wf_rerun *rerun, const wf_cell *cell)
{
    wf_arena *arena = rerun->arena;
    const wf_value *stored = wf_rerun_find_stored(rerun, cell);
    if (!stored) {
        wf_add_with_callers(arena, rerun->repeated, cell->id);
    } else if (!wf_flag_at(stored, "by_name")) {
        wf_set(arena, rerun->repeated, number_key(arena, stored), NULL);
    } else {
        WF_EACH(entry, rerun->options.earlier->cells) {
            if (wf_is_github_name(wf_text_at(entry->value, "name"), cell->name))
                wf_set(arena, rerun->repeated, number_key(arena, entry->value), NULL);
        }
    }
}

/* Tells whether the earlier run had a stored commit of another repository, which this one has not taken over.
 */
static bool has_left_stale_remote(const wf_rerun *rerun)
{
    WF_EACH(event, rerun->options.earlier->remotes) {
        if (rerun->options.current && wf_flag_at(event->value, "stale"))
            return true;
    }
    return false;
}

static void describe_reuse(wf_value *event, wf_arena *arena, const wf_rerun *rerun, const wf_value *stored)
{
    if (wf_flag_at(stored, "outputs_unknown"))
        wf_set(arena, event, "outputs_unknown", wf_bool(true));
    double origin = (double)rerun->options.earlier->id;
    if (wf_find(stored, "reused_from"))
        origin = wf_number_at(stored, "reused_from");
    wf_set_number(arena, event, "reused_from", origin);
    if (rerun->is_newer || wf_flag_at(stored, "older_source") ||
        wf_source_lacks_files(rerun->options.earlier))
        wf_set(arena, event, "older_source", wf_bool(true));
    else
        wf_set_text(arena, event, "patch", wf_get_text(stored, "patch"));
}

void wf_rerun_end(wf_value *event, wf_arena *arena, wf_rerun *rerun, const wf_cell *cell)
{
    if (!rerun)
        return;
    const wf_value *stored = wf_value_get(rerun->reused, wf_format(arena, "%d", cell->number));
    const wf_kept_job *kept = wf_rerun_kept_job(rerun, cell);
    if (wf_flag_at(stored, "left_out"))
        wf_set(arena, event, "left_out", wf_bool(true));
    else if (stored)
        describe_reuse(event, arena, rerun, stored);
    else if (cell->result != WF_SKIPPED && !cell->is_call)
        note_repeated(rerun, cell);
    if (kept && (rerun->is_newer || wf_kept_job_is_stale(kept, rerun->config->snapshot)))
        wf_set(arena, event, "older_source", wf_bool(true));
    /* What the earlier run had in place of a server's answer lasts in its results and workspaces. */
    const wf_value *inherited = kept ? kept->stored : stored;
    wf_extend(arena, event, wf_pick(arena, inherited, WF_JOB_GAPS));
    if (inherited && !wf_flag_at(inherited, "left_out") && has_left_stale_remote(rerun))
        wf_set(arena, event, "older_source", wf_bool(true));
}

const wf_value *wf_rerun_reused_events(const wf_rerun *rerun, const wf_cell *cell)
{
    return wf_value_get(wf_value_get(rerun->reused, wf_format(rerun->arena, "%d", cell->number)), "events");
}

/* Tells whether a stored cell has run again, perhaps as a new cell of its job with another name. */
static bool was_repeated(const wf_rerun *rerun, const wf_value *stored)
{
    WF_EACH(id, wf_value_get(stored, "ids")) {
        if (wf_find(rerun->repeated, wf_value_text(id->value)))
            return true;
    }
    return wf_find(rerun->repeated, wf_text_at(stored, "id")) ||
           wf_find(rerun->repeated, number_key(rerun->arena, stored));
}

const wf_value *wf_rerun_unrepeated(const wf_rerun *rerun)
{
    if (!rerun || !rerun->options.failed_only || wf_value_count(rerun->config->only_tests))
        return NULL;
    const wf_value *cells = rerun->options.earlier->cells;
    const wf_value *jobs = rerun->config->input.selection.jobs;
    /* GitHub's cells have no matrix values. */
    const wf_value *matrix = wf_rerun_is_from_github(rerun) ? NULL : rerun->options.matrix;
    wf_value *unrepeated = wf_array(rerun->arena);
    WF_EACH(entry, cells) {
        const wf_value *stored = entry->value;
        if (!wf_stored_cell_failed(stored) || was_repeated(rerun, stored))
            continue;
        bool fits_no_job = !*wf_text_at(stored, "id");
        if (fits_no_job || wf_is_chosen(stored, cells, jobs, matrix))
            wf_push(rerun->arena, unrepeated, stored);
    }
    return unrepeated;
}

bool wf_rerun_skipped_all(const wf_rerun *rerun)
{
    if (!rerun || wf_value_count(rerun->fresh))
        return false;
    WF_EACH(stored, rerun->reused) {
        if (wf_flag_at(stored->value, "left_out"))
            return true;
    }
    return false;
}
