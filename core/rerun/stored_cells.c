/* Matches the cells of a rerun to those of the earlier run, and says what a stored cell came to. */
#include "rerun/internal.h"

#include "base/json.h"
#include "session/secret_refs.h"

/* Gives what identifies a cell across runs. Its number does not: that depends on the order in which jobs
 * became ready. */
static const char *key_of(wf_arena *arena, const char *id, const char *name, const wf_value *matrix)
{
    return wf_format(arena, "%s\n%s\n%s", id, name, wf_json_text(arena, matrix, 0));
}

const char *wf_stored_cell_key(wf_arena *arena, const wf_value *stored)
{
    return key_of(arena, wf_text_at(stored, "id"), wf_text_at(stored, "name"),
                  wf_value_get(stored, "matrix"));
}

const char *wf_rerun_cell_key(wf_arena *arena, const wf_rerun *rerun, const wf_cell *cell)
{
    /* Stored events are masked, so what is compared with them must be too. */
    wf_masker *masker = wf_session_masker(rerun->session);
    const char *name = wf_value_text(wf_mask_value(masker, arena, wf_string(arena, cell->name)));
    return key_of(arena, cell->id, name,
                  wf_mask_value(masker, arena, wf_value_get(cell->contexts, "matrix")));
}

void wf_rerun_index_cells(wf_rerun *rerun)
{
    wf_arena *arena = rerun->arena;
    rerun->by_key = wf_map(arena);
    WF_EACH(entry, rerun->options.earlier->cells) {
        const wf_value *stored = entry->value;
        const char *key = wf_stored_cell_key(arena, stored);
        if (!wf_find(rerun->by_key, key))
            wf_set(arena, rerun->by_key, key, wf_array(arena));
        wf_push(arena, (wf_value *)wf_value_get(rerun->by_key, key), stored);
    }
}

static bool passed(const wf_value *stored)
{
    return wf_streq(wf_text_at(stored, "result"), "success");
}

bool wf_rerun_is_from_github(const wf_rerun *rerun)
{
    return rerun && wf_flag_at(wf_value_at(rerun->options.earlier->cells, 0), "by_name");
}

bool wf_is_github_name(const char *shown, const char *name)
{
    if (wf_streq(shown, name))
        return true;
    const char *cut = strstr(shown, "... / ");
    if (!cut)
        return wf_ends_with(shown, "...") && strncmp(shown, name, strlen(shown) - strlen("...")) == 0;
    /* A caller's name is cut by itself, and the name of the job inside follows. */
    size_t kept = (size_t)(cut - shown);
    if (strncmp(shown, name, kept) != 0)
        return false;
    const char *inner = strstr(name + kept, " / ");
    return inner && wf_is_github_name(cut + strlen("..."), inner);
}

/* Finds a cell of a run on GitHub, which gives only names. Of several with one name, one that did not pass
 * decides. */
static const wf_value *find_by_name(const wf_rerun *rerun, const char *name)
{
    const wf_value *found = NULL;
    WF_EACH(entry, rerun->options.earlier->cells) {
        if (!wf_is_github_name(wf_text_at(entry->value, "name"), name))
            continue;
        if (!found || passed(found) || (wf_flag_at(found, "left_out") && !passed(entry->value)))
            found = entry->value;
    }
    return found;
}

/* Finds the only one of `candidates` that had the cell's inputs, or gives NULL. */
static const wf_value *find_by_inputs(wf_arena *arena, wf_session *session, const wf_value *candidates,
                                      const wf_cell *cell)
{
    const wf_value *inputs = wf_inputs_to_refs(arena, wf_value_get(cell->contexts, "inputs"), session);
    const char *wanted = wf_json_text(arena, wf_mask_value(wf_session_masker(session), arena, inputs), 0);
    const wf_value *found = NULL;
    WF_EACH(entry, candidates) {
        if (!wf_streq(wf_json_text(arena, wf_value_get(entry->value, "inputs"), 0), wanted))
            continue;
        if (found)
            return NULL;
        found = entry->value;
    }
    return found;
}

const wf_value *wf_rerun_find_stored(const wf_rerun *rerun, const wf_cell *cell)
{
    if (wf_rerun_is_from_github(rerun))
        return find_by_name(rerun, cell->name);
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *candidates = wf_value_get(rerun->by_key, wf_rerun_cell_key(&arena, rerun, cell));
    if (wf_value_count(candidates) == 1)
        return wf_value_at(candidates, 0);
    /* Calls that share a name differ in their inputs. What is still in doubt runs again. */
    return find_by_inputs(&arena, rerun->session, candidates, cell);
}

bool wf_stored_cell_failed(const wf_value *stored)
{
    const char *result = wf_text_at(stored, "result");
    /* GitHub calls a job that ran out of time cancelled. */
    bool timed_out =
        wf_streq(result, "cancelled") && (wf_find(stored, "workspace") || wf_flag_at(stored, "by_name"));
    return (wf_streq(result, "failure") || timed_out) && !wf_flag_at(stored, "call") &&
           !wf_flag_at(stored, "left_out");
}

bool wf_rerun_names(const wf_rerun *rerun, const wf_value *stored)
{
    return wf_is_chosen(stored, rerun->options.earlier->cells, rerun->options.jobs, rerun->options.matrix);
}

bool wf_rerun_is_stale(const wf_rerun *rerun, const wf_value *stored)
{
    return rerun->is_newer || wf_flag_at(stored, "older_source") || wf_find(stored, "patch") ||
           wf_flag_at(stored, WF_GAP_STALE_DOWNLOAD) || wf_flag_at(stored, WF_GAP_SHORT_HISTORY);
}

bool wf_rerun_wants(const wf_rerun *rerun, const wf_value *stored)
{
    if (!passed(stored))
        return true;
    if (!rerun->options.failed_only)
        return wf_rerun_names(rerun, stored);
    bool completes =
        !rerun->is_newer && wf_streq(wf_text_at(rerun->options.earlier->record, "result"), "incomplete");
    return completes && wf_rerun_is_stale(rerun, stored);
}
