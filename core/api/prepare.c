/* All that comes before a run's first job: the snapshot, the workflow, the plan and the record. */
#include "api/internal.h"
#include "api/only_tests.h"

#include "job/breakpoints.h"

#include <inttypes.h>

bool wf_run_reopens_job(const wf_run *run)
{
    return run->private_options.rerun && run->private_options.rerun->reopened;
}

/* Keeps a plain rerun from taking anything that a warm run has made, and a stranger's run out of the
 * machines. */
static int keep_warmth_apart(wf_request *request, const wf_rerun_options *rerun, wf_error *err)
{
    if (request->config.warm && rerun->earlier->imported)
        return wf_fail(err, WF_EINVAL, "a run from a bundle or from GitHub cannot be warm");
    if (request->config.warm || rerun->reopened || !wf_flag_at(rerun->earlier->record, "warm"))
        return WF_OK;
    if (rerun->from_step)
        return wf_fail(err, WF_EINVAL, "run %" PRIu64 " was warm, so going on in its workspace needs --warm",
                       rerun->earlier->id);
    if (wf_rerun_keeps_results(request->rerun))
        wf_session_notice(request->session,
                          "run %" PRIu64 " was warm, so without --warm none of its results is kept",
                          rerun->earlier->id);
    wf_rerun_forget_results(request->rerun);
    return WF_OK;
}

static int apply_private_options(wf_request *request, const wf_private_options *options, wf_error *err)
{
    request->config.debugger = options->debugger;
    request->is_nightly = options->is_nightly;
    request->last_green = options->last_green;
    request->probe = options->probe;
    request->push = options->push;
    request->source = options->source;
    wf_extend(&request->arena, request->given.flags, options->flags);
    request->config.is_rerun = options->rerun != NULL;
    request->rerun_options = options->rerun;
    if (!options->rerun)
        return WF_OK;
    if (!request->event || wf_streq(request->event, "push")) /* it stays the push that the hook has tested */
        request->push = wf_value_get(options->rerun->earlier->record, "push");
    request->rerun = wf_rerun_new(&request->arena, request->session, options->rerun);
    if (!request->rerun)
        return wf_fail_memory(err);
    request->config.is_repeated = options->rerun->is_repeated;
    return keep_warmth_apart(request, options->rerun, err);
}

/* Gives the request its source: a new snapshot, or that of the run which it repeats. */
static int take_source(wf_request *request, const char *path, wf_error *err)
{
    const wf_rerun_options *rerun = request->rerun_options;
    bool is_stored = rerun && !rerun->current;
    bool is_from_working_tree = !is_stored && !request->ref && !request->text && !request->is_for_folder;
    if (is_from_working_tree && !wf_exists(wf_path_resolve(&request->arena, request->engine->cwd, path)))
        return wf_fail(err, WF_EINVAL, "%s: no such file", path);
    WF_EACH(notice, request->given.notices)
        wf_session_notice(request->session, "%s", wf_value_text(notice->value));
    WF_EACH(warning, request->given.warnings)
        wf_session_warn(request->session, "%s", wf_value_text(warning->value));
    wf_request_connect(request);
    if (is_stored)
        WF_TRY(wf_request_use_earlier_source(request, err));
    else if (request->probe)
        WF_TRY(wf_request_use_probe(request, request->probe, err));
    else
        WF_TRY(wf_request_snapshot(request, err));
    if (rerun)
        WF_TRY(wf_request_guard(request, rerun->earlier->imported, err));
    return WF_OK;
}

int wf_run_prepare(wf_run *run, wf_error *err)
{
    const char *path = run->path;
    const wf_private_options *private_options = &run->private_options;
    wf_request *request = run->request;
    const wf_value *jobs;
    WF_TRY(apply_private_options(request, private_options, err));
    WF_TRY(wf_stop_fail(&request->cancel, err));
    WF_TRY(take_source(request, path, err));
    if (private_options->after_snapshot)
        private_options->after_snapshot(private_options->user, run);
    WF_TRY(wf_request_load_for_event(request, path, err));
    if (!wf_run_reopens_job(run))
        WF_TRY(wf_request_select_test_jobs(request, err));
    WF_TRY(wf_request_ask_secrets(request, err));
    WF_TRY(wf_request_trigger(request, !wf_run_reopens_job(run), err));
    wf_request_choose_base(request);
    WF_TRY(wf_debugger_check(&request->config.debugger, request->config.input.workflow, err));
    if (wf_run_reopens_job(run)) {
        request->config.record.id = request->rerun_options->earlier->id;
        request->config.record.folder =
            request->rerun_options->earlier->folder; /* for `origin` and the API */
        request->config.record.work =
            wf_store_path(&request->arena, &request->config.store, "work", request->config.record.id);
        return wf_rerun_prepare(request->rerun, err);
    }
    /* A called workflow that is not to be had fails its own job, and the other members of a set still run. */
    bool lenient = request->config.input.workflow->is_set && !request->config.net.offline;
    WF_TRY(wf_request_check_needs(request, path, lenient, err));
    WF_TRY(wf_request_plan(&jobs, request, err));
    WF_TRY(wf_request_open_executor(request, err));
    if (request->rerun)
        WF_TRY(wf_rerun_prepare(request->rerun, err));
    WF_TRY(wf_stop_fail(&request->cancel, err));
    WF_TRY(wf_listener_check(&request->listener, err));
    if (private_options->before_storing)
        private_options->before_storing(run);
    return wf_run_begin_record(run, jobs, err);
}
