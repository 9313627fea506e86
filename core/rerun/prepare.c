/* Sets a rerun up before its first job: what it needs, which kept jobs it takes over, and the files that it
 * inherits. */
#include "rerun/internal.h"

#include "base/file.h"
#include "cache/stored_archive.h"
#include "rerun/needed_jobs.h"
#include "rerun/needed_outputs.h"
#include "rerun/resume.h"
#include "rerun/source_changes.h"
#include "session/timings.h"

#include <inttypes.h>

wf_rerun *wf_rerun_new(wf_arena *arena, wf_session *session, const wf_rerun_options *options)
{
    wf_rerun *rerun = WF_NEW(arena, wf_rerun);
    if (rerun)
        *rerun = (wf_rerun){
            .options = *options, .session = session, .config = wf_session_config(session), .arena = arena};
    return rerun;
}

bool wf_rerun_keeps_results(const wf_rerun *rerun)
{
    const wf_rerun_options *options = &rerun->options;
    return options->failed_only || wf_value_count(options->jobs) || wf_value_count(options->matrix) ||
           wf_value_count(rerun->config->only_tests);
}

void wf_rerun_set_jobs(wf_rerun *rerun, const wf_value *ids)
{
    rerun->options.jobs = ids;
}

void wf_rerun_forget_results(wf_rerun *rerun)
{
    rerun->without_results = *rerun->options.earlier;
    rerun->without_results.cells = NULL;
    rerun->options.earlier = &rerun->without_results;
    rerun->options.failed_only = false;
}

void wf_rerun_free(wf_rerun *rerun)
{
    if (!rerun)
        return;
    for (wf_kept_job *kept = rerun->kept_jobs; kept; kept = kept->next)
        wf_close(&kept->lock);
}

static int take_over(wf_rerun *rerun, const wf_value *stored, wf_error *err)
{
    const wf_run_config *config = rerun->config;
    wf_kept_job *kept = WF_NEW(rerun->arena, wf_kept_job);
    if (!kept)
        return wf_fail_memory(err);
    *kept = (wf_kept_job){.next = rerun->kept_jobs, .stored = stored, .lock = -1};
    rerun->kept_jobs = kept;
    WF_TRY(wf_kept_job_open(kept, rerun->arena, config, rerun->options.earlier, err));
    if (rerun->options.reopened)
        return WF_OK;
    return wf_kept_job_choose(kept, rerun->arena, config, rerun->options.from_step, err);
}

/* Takes over the kept jobs that have the step of --from-step. A failed job without it starts anew. */
static int take_over_failed(wf_rerun *rerun, wf_error *err)
{
    const char *step = rerun->options.from_step;
    wf_nearest nearest = {.name = step};
    wf_value *names = wf_map(rerun->arena);
    WF_EACH(entry, rerun->options.earlier->cells) {
        const wf_value *stored = entry->value;
        const wf_workflow *workflow = rerun->config->input.workflow;
        const wf_job *job = wf_job_by_path(&workflow, wf_text_at(stored, "id"));
        if (!job || !wf_get_text(stored, "workspace") || !wf_rerun_names(rerun, stored))
            continue;
        for (size_t i = 0; i < job->steps.count; i++)
            wf_nearest_offer(&nearest, job->steps.items[i].id);
        wf_add_step_names(rerun->arena, names, &job->steps);
        if (wf_step_index(&job->steps, step) < job->steps.count && take_over(rerun, stored, err) < 0)
            return wf_wrap(err, "%s cannot go on from '%s'", wf_text_at(stored, "name"), step);
    }
    if (!rerun->kept_jobs)
        return wf_fail(err, WF_ENOTFOUND,
                       "no job that failed in run %" PRIu64 " has a step '%s'%s; their steps are %s",
                       rerun->options.earlier->id, step, wf_nearest_hint(&nearest, rerun->arena),
                       wf_key_list(rerun->arena, names));
    return WF_OK;
}

/* Adds, as keys, the ids of the jobs that a stored cell may belong to, and of their callers. */
static void add_ids(wf_arena *arena, wf_value *ids, const wf_value *stored)
{
    wf_add_with_callers(arena, ids, wf_text_at(stored, "id"));
    WF_EACH(id, wf_value_get(stored, "ids"))
        wf_add_with_callers(arena, ids, wf_value_text(id->value));
}

/* Tells whether a stored cell will run whatever the others do. One that its own condition skipped will be
 * skipped again, unless a job that it needs runs. */
static bool is_sure_to_run(const wf_rerun *rerun, const wf_value *stored)
{
    const wf_value *holds = wf_dig(stored, "condition.holds");
    bool was_ruled_out = holds && !wf_value_truthy(holds) && !wf_find(stored, "omitted");
    bool is_foreign = wf_streq(wf_text_at(stored, "omitted"), "system");
    if (was_ruled_out || is_foreign || wf_flag_at(stored, "left_out") || wf_flag_at(stored, "call"))
        return false;
    return wf_rerun_wants(rerun, stored);
}

/* Sets the rerun's `urgent` and `needed`. */
static void find_needs(wf_rerun *rerun)
{
    wf_arena *arena = rerun->arena;
    const wf_schedule_input *input = &rerun->config->input;
    wf_value *to_run = wf_object(arena);
    wf_value *failed = wf_object(arena);
    WF_EACH(entry, rerun->options.earlier->cells) {
        if (wf_stored_cell_failed(entry->value))
            add_ids(arena, failed, entry->value);
        if (is_sure_to_run(rerun, entry->value))
            add_ids(arena, to_run, entry->value);
    }
    WF_EACH(job, rerun->options.jobs)
        wf_add_with_callers(arena, to_run, wf_value_text(job->value));
    rerun->to_run = to_run;
    rerun->urgent = wf_needed_jobs(arena, input->workflow, input->selection, failed, false);
    /* A job can go on from a step only on the results that it had. */
    if (!rerun->options.from_step)
        rerun->needed = wf_needed_jobs(arena, input->workflow, input->selection, to_run, true);
}

static void reserve_artifact_ids(const wf_rerun *rerun)
{
    WF_EACH(cell, rerun->options.earlier->cells) {
        WF_EACH(event, wf_value_get(cell->value, "events"))
            wf_session_reserve_artifact_ids(rerun->session, (unsigned)wf_number_at(event->value, "id"));
    }
}

/* Tells whether --failed has anything to repeat. */
static bool has_failures(const wf_rerun *rerun)
{
    const wf_rerun_options *options = &rerun->options;
    if (!wf_streq(wf_text_at(options->earlier->record, "result"), "success") &&
        !wf_value_count(options->jobs))
        return true;
    WF_EACH(entry, options->earlier->cells) {
        const wf_value *stored = entry->value;
        bool was_skipped = wf_streq(wf_text_at(stored, "result"), "skipped") && !wf_find(stored, "omitted");
        if (!was_skipped && wf_rerun_names(rerun, stored) && wf_rerun_wants(rerun, stored))
            return true;
    }
    return false;
}

int wf_rerun_prepare(wf_rerun *rerun, wf_error *err)
{
    const wf_rerun_options *options = &rerun->options;
    const wf_schedule_input *input = &rerun->config->input;
    wf_arena *arena = rerun->arena;
    rerun->fresh = wf_object(arena);
    rerun->rebuilt = wf_object(arena);
    rerun->repeated = wf_object(arena);
    rerun->reused = wf_map(arena);
    rerun->is_newer = wf_source_has_changed(arena, rerun->session, options->earlier, options->current);
    wf_rerun_index_cells(rerun);
    reserve_artifact_ids(rerun);
    if (options->reopened)
        return take_over(rerun, options->reopened, err);

    wf_needed_outputs needed_outputs;
    WF_TRY(wf_find_needed_outputs(&needed_outputs, arena, options->earlier->cells, options, input->workflow,
                                  input->selection, err));
    rerun->read = needed_outputs.read;
    find_needs(rerun);
    if (options->failed_only && !has_failures(rerun))
        return wf_fail(
            err, WF_EINVAL,
            "run %" PRIu64
            " has no %sfailed job; without --failed and --from-step, rerun repeats what passed too",
            options->earlier->id, wf_value_count(options->jobs) ? "such " : "");
    if (options->from_step)
        return take_over_failed(rerun, err);
    return wf_arena_check(arena, err);
}

/* Links the artifacts that came from GitHub. They belong to no job, so they go along whenever results do. */
static int inherit_provisional(const wf_rerun *rerun, wf_arena *arena, wf_error *err)
{
    const wf_rerun_options *options = &rerun->options;
    if (!wf_rerun_keeps_results(rerun))
        return WF_OK;
    const wf_value *labels =
        wf_stored_archive_list(arena, wf_path_join(arena, options->earlier->folder, "artifacts"));
    WF_EACH(label, labels) {
        const char *path = wf_text_at(label->value, "path");
        if (!wf_flag_at(label->value, "provisional"))
            continue;
        wf_session_reserve_artifact_ids(rerun->session, (unsigned)wf_number_at(label->value, "id"));
        WF_TRY(wf_link_tree(
            path, wf_format(arena, "%s/artifacts/%s", rerun->config->record.folder, wf_path_name(path)),
            err));
    }
    return WF_OK;
}

/* Links a file or folder of the earlier run, if it has one of that name. */
static int inherit(const wf_rerun *rerun, wf_arena *arena, const char *name, wf_error *err)
{
    const char *from = wf_path_join(arena, rerun->options.earlier->folder, name);
    if (!wf_exists(from))
        return WF_OK;
    return wf_link_tree(from, wf_path_join(arena, rerun->config->record.folder, name), err);
}

int wf_rerun_inherit(const wf_rerun *rerun, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_timings_inherit(rerun->session);
    WF_TRY(inherit_provisional(rerun, &arena, err));
    WF_TRY(inherit(rerun, &arena, "timings", err));
    WF_TRY(inherit(rerun, &arena, WF_IMPORTED, err));
    if (!rerun->options.current)
        WF_TRY(inherit(rerun, &arena, "files", err));
    return wf_arena_check(&arena, err);
}
