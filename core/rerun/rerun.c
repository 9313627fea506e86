#include "rerun/internal.h"

#include "base/file.h"
#include "base/json.h"
#include "cache/artifact.h"
#include "cache/stored_archive.h"
#include "rerun/needed_jobs.h"
#include "rerun/needed_outputs.h"
#include "rerun/resume.h"
#include "rerun/source_changes.h"
#include "session/secret_refs.h"
#include "session/session.h"
#include "session/timings.h"

#include <inttypes.h>

/* Numbers depend on the order in which jobs became ready, so a cell is known by this. Stored events are
 * masked. */
static const char *key_of(wf_arena *arena, const char *id, const char *name, const wf_value *matrix)
{
    return wf_format(arena, "%s\n%s\n%s", id, name, wf_json_text(arena, matrix, 0));
}

static bool passed(const wf_value *stored)
{
    return wf_streq(wf_text_at(stored, "result"), "success");
}

bool wf_rerun_is_from_github(const wf_rerun *rerun)
{
    return rerun && wf_flag_at(wf_value_at(rerun->options.earlier->cells, 0), "by_name");
}

/* A caller's name is cut by itself, and the name of the job inside follows. */
/* Whether GitHub, which cuts long names, could show a cell of this name as `theirs`. */
static bool is_github_name(const char *theirs, const char *name)
{
    for (const char *cut; !wf_streq(theirs, name); theirs = cut + strlen("...")) {
        if (!(cut = strstr(theirs, "... / ")) && wf_ends_with(theirs, "..."))
            return strncmp(theirs, name, strlen(theirs) - strlen("...")) == 0;
        if (!cut || strncmp(theirs, name, (size_t)(cut - theirs)) != 0 ||
            !(name = strstr(name + (cut - theirs), " / ")))
            return false;
    }
    return true;
}

/* GitHub gives only names. Of several with one name, one that did not pass decides. */
static const wf_value *find_by_name(const wf_rerun *rerun, const char *name)
{
    const wf_value *found = NULL;
    WF_EACH(entry, rerun->options.earlier->cells) {
        if (is_github_name(wf_text_at(entry->value, "name"), name) &&
            (!found || passed(found) || (wf_flag_at(found, "left_out") && !passed(entry->value))))
            found = entry->value;
    }
    return found;
}

static const wf_value *find_earlier(const wf_rerun *rerun, const wf_cell *cell)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *name = wf_value_text(
        wf_mask_value(wf_session_masker(rerun->session), &arena, wf_string(&arena, cell->name)));
    if (wf_rerun_is_from_github(rerun))
        return find_by_name(rerun, cell->name);
    const wf_value *matrix =
        wf_mask_value(wf_session_masker(rerun->session), &arena, wf_value_get(cell->contexts, "matrix"));
    const wf_value *alike = wf_value_get(rerun->by_key, key_of(&arena, cell->id, name, matrix)),
                   *found = NULL;
    if (wf_value_count(alike) == 1)
        return wf_value_at(alike, 0);
    /* Calls that share a name differ in their inputs. What is still in doubt runs again. */
    const char *inputs = wf_json_text(
        &arena,
        wf_mask_value(wf_session_masker(rerun->session), &arena,
                      wf_inputs_to_refs(&arena, wf_value_get(cell->contexts, "inputs"), rerun->session)),
        0);
    WF_EACH(entry, alike) {
        if (!wf_streq(wf_json_text(&arena, wf_value_get(entry->value, "inputs"), 0), inputs))
            continue;
        if (found)
            return NULL;
        found = entry->value;
    }
    return found;
}

/* Whether the rerun's own --job and --matrix name the cell, rather than something that needs it. */
static bool is_named(const wf_rerun *rerun, const wf_value *stored)
{
    return wf_is_chosen(stored, rerun->options.earlier->cells, rerun->options.jobs, rerun->options.matrix);
}

/* Whether the earlier result says nothing sure of the source that runs now. */
static bool is_stale(const wf_rerun *rerun, const wf_value *stored)
{
    return rerun->is_newer || wf_flag_at(stored, "older_source") || wf_find(stored, "patch");
}

/* Whether the user wants the cell run, whatever happens to the jobs before it. */
static bool is_wanted(const wf_rerun *rerun, const wf_value *stored)
{
    if (!passed(stored))
        return true;
    if (!rerun->options.failed_only)
        return is_named(rerun, stored);
    bool completes =
        !rerun->is_newer && wf_streq(wf_text_at(rerun->options.earlier->record, "result"), "incomplete");
    return completes && is_stale(rerun, stored);
}

/* `prefix` is the ids of the workflow's callers, each with a slash. */
static bool needs_any(const wf_value *ids, wf_arena *arena, const wf_workflow *workflow, const wf_job *job,
                      const char *prefix, bool *seen)
{
    for (size_t i = 0; i < job->need_count; i++) {
        const wf_job *need = &workflow->jobs[job->needs[i]];
        if (seen[job->needs[i]])
            continue;
        seen[job->needs[i]] = true;
        if (wf_find(ids, wf_format(arena, "%s%s", prefix, need->id)) ||
            needs_any(ids, arena, workflow, need, prefix, seen))
            return true;
    }
    return false;
}

/* Whether the cell or one of its callers needs, however indirectly, a job whose id is a key of `ids`. */
static bool follows(const wf_value *ids, const wf_workflow *workflow, const char *id)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    for (wf_span rest = wf_span_of(id), part; workflow && wf_split(&rest, '/', &part);) {
        const wf_job *job = wf_workflow_job(workflow, wf_strndup(&arena, part.ptr, part.len));
        bool *seen = WF_NEW_ARRAY(&arena, bool, workflow->job_count);
        if (!job || !seen ||
            needs_any(ids, &arena, workflow, job, wf_strndup(&arena, id, (size_t)(part.ptr - id)), seen))
            return true;
        workflow = job->called;
    }
    return arena.failed;
}

/* Whether the jobs that the cell needs still have the results on which it had its own. A stale result is not
 * outdated further by a rebuilt job, or one failed shard would have all the others run again. */
static bool has_same_needs(const wf_rerun *rerun, const wf_value *stored, const char *id)
{
    const wf_run_config *config = wf_session_config(rerun->session);
    if (!stored || wf_rerun_is_from_github(rerun))
        return stored != NULL;
    return !follows(rerun->fresh, config->input.workflow, id) &&
           (is_stale(rerun, stored) || !wf_value_count(rerun->rebuilt) ||
            !follows(rerun->rebuilt, config->input.workflow, id));
}

typedef enum treatment {
    LEAVE_OUT,
    REUSE,
    REPEAT,  /* for the outputs or files that it leaves, which outdates nothing */
    REBUILD, /* because its result is stale, and a job that runs needs it */
    RUN
} treatment;

static treatment treatment_of(const wf_rerun *rerun, const wf_value *stored, const char *id)
{
    const wf_rerun_options *options = &rerun->options;
    if (wf_flag_at(stored, "left_out") && options->failed_only && !wf_value_count(options->jobs))
        return LEAVE_OUT;
    if (is_wanted(rerun, stored) || !has_same_needs(rerun, stored, id))
        return RUN;
    if (is_stale(rerun, stored) && wf_has_job_or_caller(rerun->needed, id))
        return REBUILD;
    if (wf_flag_at(stored, "must_run") || (wf_flag_at(stored, "outputs_unknown") && wf_find(rerun->read, id)))
        return REPEAT;
    return REUSE;
}

bool wf_rerun_will_not_run(const wf_rerun *rerun, const wf_cell *cell)
{
    return rerun && treatment_of(rerun, find_earlier(rerun, cell), cell->id) <= REUSE;
}

/* Repeats a cell's events under its new number, and links its artifacts up to the one with the id `last`. */
static int carry_over(const wf_rerun *rerun, const wf_value *stored, const wf_cell *cell, double last,
                      wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *from = wf_path_join(&arena, rerun->options.earlier->folder, "artifacts");
    wf_value *labels = NULL;
    WF_EACH(entry, wf_value_get(stored, "events")) {
        bool is_artifact = wf_streq(wf_text_at(entry->value, "type"), "artifact"),
             is_kept = !is_artifact && last < 0;
        if (is_artifact && !labels) {
            labels = wf_stored_archive_list(&arena, from);
            wf_extend(&arena, labels, wf_stored_archive_list(&arena, wf_replaced_artifacts(&arena, from)));
        }
        double id = wf_number_at(entry->value, "id");
        WF_EACH(label, is_artifact && (last < 0 || id <= last) ? labels : NULL) {
            if (wf_number_at(label->value, "id") != id)
                continue;
            is_kept = true;
            WF_TRY(wf_artifact_adopt(
                &arena, wf_path_join(&arena, wf_session_config(rerun->session)->record.folder, "artifacts"),
                label->value, err));
        }
        wf_value *event = wf_object_clone(&arena, entry->value);
        wf_set_number(&arena, event, "job", cell->number);
        wf_set_number(&arena, event, "time", (double)wf_wall_time());
        if (is_kept)
            wf_session_emit(rerun->session, event);
    }
    if (!wf_is_folder(rerun->options.earlier->folder))
        return wf_fail(err, WF_ENOTFOUND, "run %" PRIu64 " was collected, so the artifacts of %s are gone",
                       (uint64_t)rerun->options.earlier->id, cell->name);
    return wf_arena_check(&arena, err);
}

/* For a cell that runs: has it go on in its kept job, if it has one and that is still of use. */
static int resume(wf_rerun *rerun, const wf_value *stored, const wf_cell *cell, wf_error *err)
{
    wf_kept_job *kept = rerun->resumed;
    while (kept && kept->stored != stored)
        kept = kept->next;
    if (!kept)
        return WF_OK;
    if (!has_same_needs(rerun, stored, cell->id)) {
        wf_session_notice(rerun->session, "%s starts anew, since a job that it needs has", cell->name);
        return WF_OK;
    }
    kept->cell = cell;
    return carry_over(rerun, stored, cell, wf_number_at(kept->checkpoint, "artifacts"), err);
}

int wf_rerun_decide(const wf_value **outputs, wf_rerun *rerun, const wf_cell *cell, wf_error *err)
{
    const wf_value *stored = find_earlier(rerun, cell);
    const char *number = wf_format(rerun->arena, "%d", cell->number);
    if (!stored && wf_rerun_is_from_github(rerun))
        wf_session_notice(rerun->session, "GitHub had no job named %s, so it runs", cell->name);
    switch (treatment_of(rerun, stored, cell->id)) {
    case LEAVE_OUT:
        wf_set(rerun->arena, rerun->reused, number, stored);
        return wf_fail(err, WF_ELEFT_OUT, "it is not among the failures on GitHub that were asked for");
    case REUSE:
        WF_TRY(carry_over(rerun, stored, cell, -1, err));
        wf_set(rerun->arena, rerun->reused, number, stored);
        *outputs = wf_kind_of(wf_value_get(stored, "outputs")) == WF_OBJECT
                       ? wf_ignoring_case(rerun->arena, wf_value_get(stored, "outputs"))
                       : wf_object(rerun->arena);
        break;
    case REPEAT:
        break;
    case REBUILD:
        wf_add_with_callers(rerun->arena, rerun->rebuilt, cell->id);
        break;
    case RUN:
        wf_add_with_callers(rerun->arena, rerun->fresh, cell->id);
        WF_TRY(resume(rerun, stored, cell, err));
        break;
    }
    return wf_arena_check(rerun->arena, err);
}

bool wf_rerun_skipped_all(const wf_rerun *rerun)
{
    bool any = false;
    WF_EACH(stored, rerun && !wf_value_count(rerun->fresh) ? rerun->reused : NULL)
        any |= wf_flag_at(stored->value, "left_out");
    return any;
}

/* GitHub calls a job that ran out of time cancelled. */
static bool has_failed(const wf_value *stored)
{
    const char *result = wf_text_at(stored, "result");
    bool timed_out =
        wf_streq(result, "cancelled") && (wf_find(stored, "workspace") || wf_flag_at(stored, "by_name"));
    return (wf_streq(result, "failure") || timed_out) && !wf_flag_at(stored, "call") &&
           !wf_flag_at(stored, "left_out");
}

bool wf_rerun_is_urgent(const wf_rerun *rerun, const wf_cell *cell)
{
    return rerun && (wf_has_job_or_caller(rerun->urgent, cell->id) || has_failed(find_earlier(rerun, cell)));
}

static const char *number_key(wf_arena *arena, const wf_value *stored)
{
    return wf_format(arena, "number %.0f", wf_number_at(stored, "job"));
}

/* A cell of the same job that the earlier run did not have may be this one under another name. */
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
    if (!rerun || !rerun->options.failed_only)
        return NULL;
    const wf_value *cells = rerun->options.earlier->cells;
    /* GitHub's cells have no matrix values. One without an id fits no job of the workflow. */
    const wf_value *matrix = wf_rerun_is_from_github(rerun) ? NULL : rerun->options.matrix;
    wf_value *unrepeated = wf_array(rerun->arena);
    WF_EACH(entry, cells) {
        const wf_value *stored = entry->value;
        if (has_failed(stored) && !was_repeated(rerun, stored) &&
            (!*wf_text_at(stored, "id") ||
             wf_is_chosen(stored, cells, wf_session_config(rerun->session)->input.selection.jobs, matrix)))
            wf_push(rerun->arena, unrepeated, stored);
    }
    return unrepeated;
}

const wf_kept_job *wf_rerun_kept_job(const wf_rerun *rerun, const wf_cell *cell)
{
    const wf_kept_job *kept = rerun ? rerun->resumed : NULL;
    while (kept && kept->cell != cell)
        kept = kept->next;
    return kept;
}

static void note_repeated(wf_rerun *rerun, const wf_cell *cell)
{
    const wf_value *stored = find_earlier(rerun, cell);
    if (stored && !wf_flag_at(stored, "by_name"))
        wf_set(rerun->arena, rerun->repeated, number_key(rerun->arena, stored), NULL);
    WF_EACH(entry, wf_flag_at(stored, "by_name") ? rerun->options.earlier->cells : NULL) {
        if (is_github_name(wf_text_at(entry->value, "name"), cell->name))
            wf_set(rerun->arena, rerun->repeated, number_key(rerun->arena, entry->value), NULL);
    }
    if (!stored)
        wf_add_with_callers(rerun->arena, rerun->repeated, cell->id);
}

static void describe_reuse(wf_value *event, wf_arena *arena, const wf_rerun *rerun, const wf_value *stored)
{
    if (wf_flag_at(stored, "outputs_unknown"))
        wf_set(arena, event, "outputs_unknown", wf_bool(true));
    wf_set_number(arena, event, "reused_from",
                  wf_find(stored, "reused_from") ? wf_number_at(stored, "reused_from")
                                                 : (double)rerun->options.earlier->id);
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
    if (kept && (rerun->is_newer || wf_kept_job_is_stale(kept, wf_session_config(rerun->session)->snapshot)))
        wf_set(arena, event, "older_source", wf_bool(true));
}

static int take_over(wf_rerun *rerun, const wf_value *stored, wf_error *err)
{
    const wf_run_config *config = wf_session_config(rerun->session);
    wf_kept_job *kept = WF_NEW(rerun->arena, wf_kept_job);
    if (!kept)
        return wf_fail_memory(err);
    *kept = (wf_kept_job){rerun->resumed, stored, .lock = -1};
    rerun->resumed = kept;
    WF_TRY(wf_kept_job_open(kept, rerun->arena, config, rerun->options.earlier, err));
    return rerun->options.reopened
               ? WF_OK
               : wf_kept_job_choose(kept, rerun->arena, config, rerun->options.from_step, err);
}

/* A failed job without such a step starts anew. */
static int take_over_failed(wf_rerun *rerun, wf_error *err)
{
    const char *step = rerun->options.from_step;
    wf_nearest nearest = {.name = step};
    WF_EACH(entry, rerun->options.earlier->cells) {
        const wf_value *stored = entry->value;
        const wf_workflow *workflow = wf_session_config(rerun->session)->input.workflow;
        const wf_job *job = wf_job_by_path(&workflow, wf_text_at(stored, "id"));
        if (!job || !wf_get_text(stored, "workspace") || !is_named(rerun, stored))
            continue;
        for (size_t i = 0; i < job->steps.count; i++)
            wf_nearest_offer(&nearest, job->steps.items[i].id);
        if (wf_step_index(&job->steps, step) < job->steps.count && take_over(rerun, stored, err) < 0)
            return wf_wrap(err, "%s cannot go on from '%s'", wf_text_at(stored, "name"), step);
    }
    if (!rerun->resumed)
        return wf_fail(err, WF_ENOTFOUND,
                       "no job that failed in run %" PRIu64 " has a step '%s'%s; name it by its id, its name "
                       "or its number in the job",
                       rerun->options.earlier->id, step, wf_nearest_hint(&nearest, rerun->arena));
    return WF_OK;
}

static void add_ids(wf_arena *arena, wf_value *ids, const wf_value *stored)
{
    wf_add_with_callers(arena, ids, wf_text_at(stored, "id"));
    WF_EACH(id, wf_value_get(stored, "ids"))
        wf_add_with_callers(arena, ids, wf_value_text(id->value));
}

/* A job that its own condition skipped will be skipped again, unless one that it needs runs. */
static void find_needs(wf_rerun *rerun)
{
    wf_arena *arena = rerun->arena;
    const wf_schedule_input *input = &wf_session_config(rerun->session)->input;
    wf_value *to_run = wf_object(arena), *failed = wf_object(arena);
    WF_EACH(entry, rerun->options.earlier->cells) {
        const wf_value *stored = entry->value, *holds = wf_dig(stored, "condition.holds");
        bool was_ruled_out = holds && !wf_value_truthy(holds) && !wf_find(stored, "omitted");
        if (has_failed(stored))
            add_ids(arena, failed, stored);
        if (is_wanted(rerun, stored) && !was_ruled_out && !wf_flag_at(stored, "left_out") &&
            !wf_flag_at(stored, "call") && !wf_streq(wf_text_at(stored, "omitted"), "system"))
            add_ids(arena, to_run, stored);
    }
    WF_EACH(job, rerun->options.jobs)
        wf_add_with_callers(arena, to_run, wf_value_text(job->value));
    rerun->urgent = wf_needed_jobs(arena, input->workflow, input->selection, failed, false);
    /* A job can go on from a step only on the results that it had. */
    if (!rerun->options.from_step)
        rerun->needed = wf_needed_jobs(arena, input->workflow, input->selection, to_run, true);
}

wf_rerun *wf_rerun_new(wf_arena *arena, wf_session *session, const wf_rerun_options *options)
{
    wf_rerun *rerun = WF_NEW(arena, wf_rerun);
    if (rerun)
        *rerun = (wf_rerun){.options = *options, .session = session, .arena = arena};
    return rerun;
}

int wf_rerun_prepare(wf_rerun *rerun, wf_error *err)
{
    const wf_run_config *config = wf_session_config(rerun->session);
    wf_arena *arena = rerun->arena;
    const wf_stored_run *earlier = rerun->options.earlier;
    bool has_work =
        !wf_streq(wf_text_at(earlier->record, "result"), "success") && !wf_value_count(rerun->options.jobs);
    rerun->by_key = wf_map(arena);
    rerun->fresh = wf_object(arena);
    rerun->rebuilt = wf_object(arena);
    rerun->repeated = wf_object(arena);
    rerun->reused = wf_map(arena);
    rerun->is_newer = wf_source_has_changed(arena, rerun->session, earlier, rerun->options.current);
    WF_EACH(entry, earlier->cells) {
        const wf_value *stored = entry->value;
        const char *key = key_of(arena, wf_text_at(stored, "id"), wf_text_at(stored, "name"),
                                 wf_value_get(stored, "matrix"));
        if (!wf_find(rerun->by_key, key))
            wf_set(arena, rerun->by_key, key, wf_array(arena));
        wf_push(arena, (wf_value *)wf_value_get(rerun->by_key, key), stored);
        has_work |= is_named(rerun, stored) && is_wanted(rerun, stored) &&
                    (!wf_streq(wf_text_at(stored, "result"), "skipped") || wf_find(stored, "omitted"));
        WF_EACH(event, wf_value_get(stored, "events"))
            wf_session_reserve_artifact_ids(rerun->session, (unsigned)wf_number_at(event->value, "id"));
    }
    if (rerun->options.reopened)
        return take_over(rerun, rerun->options.reopened, err);
    wf_needed_outputs needed_outputs;
    WF_TRY(wf_find_needed_outputs(&needed_outputs, arena, earlier->cells, &rerun->options,
                                  config->input.workflow, config->input.selection, err));
    rerun->read = needed_outputs.read;
    find_needs(rerun);
    if (rerun->options.failed_only && !has_work)
        return wf_fail(
            err, WF_EINVAL,
            "run %" PRIu64
            " has no %sfailed job; without --failed and --from-step, rerun repeats what passed too",
            earlier->id, wf_value_count(rerun->options.jobs) ? "such " : "");
    return rerun->options.from_step ? take_over_failed(rerun, err) : wf_arena_check(arena, err);
}

/* Those from GitHub belong to no job, so they go along whenever results do. */
static int inherit_provisional(const wf_rerun *rerun, wf_arena *arena, wf_error *err)
{
    const wf_rerun_options *options = &rerun->options;
    if (!(options->failed_only || wf_value_count(options->jobs) || wf_value_count(options->matrix)))
        return WF_OK;
    const wf_value *labels =
        wf_stored_archive_list(arena, wf_path_join(arena, options->earlier->folder, "artifacts"));
    WF_EACH(label, labels) {
        const char *path = wf_text_at(label->value, "path");
        if (!wf_flag_at(label->value, "provisional"))
            continue;
        wf_session_reserve_artifact_ids(rerun->session, (unsigned)wf_number_at(label->value, "id"));
        WF_TRY(wf_link_tree(path,
                            wf_format(arena, "%s/artifacts/%s",
                                      wf_session_config(rerun->session)->record.folder, wf_path_name(path)),
                            err));
    }
    return WF_OK;
}

int wf_rerun_inherit(const wf_rerun *rerun, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_timings_inherit(rerun->session);
    WF_TRY(inherit_provisional(rerun, &arena, err));
    for (const char *const *name =
             (const char *[]){"timings", WF_IMPORTED, rerun->options.current ? NULL : "files", NULL};
         *name; name++) {
        const char *from = wf_path_join(&arena, rerun->options.earlier->folder, *name);
        if (wf_exists(from))
            WF_TRY(wf_link_tree(
                from, wf_path_join(&arena, wf_session_config(rerun->session)->record.folder, *name), err));
    }
    return wf_arena_check(&arena, err);
}

const wf_value *wf_rerun_reused_events(const wf_rerun *rerun, const wf_cell *cell)
{
    return wf_value_get(wf_value_get(rerun->reused, wf_format(rerun->arena, "%d", cell->number)), "events");
}

bool wf_rerun_has_newer_source(const wf_rerun *rerun)
{
    return rerun && rerun->is_newer;
}

void wf_rerun_free(wf_rerun *rerun)
{
    if (!rerun)
        return;
    for (wf_kept_job *kept = rerun->resumed; kept; kept = kept->next)
        wf_close(&kept->lock);
}
