/* Loads a request's workflow, with all that it calls, and emits the diagnostics. */
#include "api/internal.h"

#include "git/snapshot.h"
#include "job/job.h"
#include "lua/scripting.h"
#include "model/lint.h"
#include "model/yaml/reader.h"

static int read_source(wf_buf *out, void *user, const char *path, wf_error *err)
{
    wf_request *request = user;
    wf_source *source = wf_session_source(request->session);
    /* Nobody has named this file, and any branch may bring a link to one of the user's. */
    if (request->is_for_folder)
        WF_TRY(wf_source_check_link(source, path, err));
    return wf_source_read(out, source, path, err);
}

static const wf_value *run_lua(void *user, wf_diagnostics *diagnostics, const char *path)
{
    wf_request *request = user;
    return wfl_load_workflow(request->session, diagnostics, path, &request->cancel);
}

static const wf_action *find_builtin(void *user, const char *name)
{
    wf_request *request = user;
    const wf_action *action = NULL;
    wf_error err;
    if (wf_find_builtin(&action, request->session, name, &err) < 0)
        request->arena.failed = true;
    return action;
}

/* Tells whether a job that calls a workflow may be among the selected. --job may name a job inside a call,
 * which cannot be checked before that call is loaded. */
static bool is_selected(wf_request *request, const wf_remote_call *call)
{
    wf_arena *arena = &request->arena;
    wf_value *outermost = wf_array(arena);
    WF_EACH(entry, request->config.input.selection.jobs) {
        const char *id = wf_value_text(entry->value);
        wf_push(arena, outermost, wf_string_copy(arena, (wf_span){id, strcspn(id, "/")}));
    }
    wf_choice *choices;
    wf_error ignored; /* the plan reports it */
    if (strchr(call->id, '/'))
        return true;
    if (wf_choose_jobs(&choices, arena, call->workflow, (wf_job_selection){.jobs = outermost}, &ignored) < 0)
        return true;
    return choices[call->job - call->workflow->jobs].selected;
}

/* Gives the root of another repository's files, or NULL if they are not needed or not to be had. A failure is
 * reported once the plan shows that the job is to run. */
static const char *find_remote(void *user, const wf_reference *reference, const wf_remote_call *call)
{
    wf_request *request = user;
    wf_stubs stubs = wf_remote_copy_stubs(&request->arena, &request->config);
    if (call && !is_selected(request, call))
        return NULL;
    if (call && wf_stub_for_job(&stubs, &(wf_cell){.job = call->job, .id = call->id}))
        return NULL;
    wf_error ignored;
    wf_fetch_context fetch = wf_request_fetch_context(request, &ignored);
    fetch.is_isolated = call && wf_remote_call_is_isolated(&request->config, call->workflow, call->job);
    const char *root;
    if (wf_remote_mount(&root, &fetch, reference) < 0)
        return NULL;
    return root;
}

wf_loader wf_request_loader(wf_request *request)
{
    return (wf_loader){.diagnostics = &request->diagnostics,
                       .root = request->engine->root,
                       .read = read_source,
                       .run_lua = run_lua,
                       .builtin = find_builtin,
                       .user = request,
                       .find_remote = find_remote};
}

void wf_request_skip_lua(wf_request *request)
{
    request->loader.skips_lua = true;
}

const char *wf_request_workflow_path(wf_request *request, const char *path)
{
    wf_arena *arena = &request->arena;
    const char *whole = wf_path_resolve(arena, request->engine->cwd, path);
    return wf_path_join(arena, wf_real_path(arena, wf_path_parent(arena, whole)), wf_path_name(whole));
}

static int load_files(wf_request *request, const char *path, wf_error *err)
{
    const char *whole = wf_request_workflow_path(request, path);
    if (request->text)
        WF_TRY(wf_source_supply(wf_session_source(request->session), whole, wf_span_of(request->text), err));
    else if (wf_is_folder(whole))
        return wf_fail(err, WF_EINVAL, "%s is a folder, not a workflow file", path);
    request->config.input.workflow = wf_load_workflow(&request->loader, whole);
    return WF_OK;
}

int wf_request_emit_diagnostics(wf_request *request, wf_diagnostics *diagnostics, wf_error *err)
{
    wf_arena *arena = &request->arena;
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_arena_check(&wf_session_source(request->session)->arena, err));
    WF_TRY(wf_stop_fail(&request->cancel, err));
    wf_diagnostics_sort(diagnostics);
    WF_EACH(diagnostic, diagnostics->list) {
        wf_value *event = wf_event(arena, "fault");
        wf_extend(arena, event, diagnostic->value);
        wf_session_emit(request->session, event);
    }
    WF_TRY(wf_events_check(wf_session_events(request->session), err));
    if (diagnostics->errors && wf_session_has_flag(request->session, WF_SCRIPT_OUT_OF_MEMORY))
        return wf_fail(err, WF_ENOMEM, "out of memory while loading %s",
                       wf_text_at(wf_value_at(diagnostics->list, 0), "file"));
    return WF_OK;
}

int wf_request_fail_invalid(wf_request *request, const wf_diagnostics *diagnostics, const char *path,
                            wf_error *err)
{
    /* Without a callback, only the message can say what is wrong. */
    if (!request->listener.callback && wf_diagnostics_check(diagnostics, err) < 0)
        return wf_wrap(err, "%s is not a valid workflow", path);
    return wf_fail(err, WF_EINVAL, "%s is not a valid workflow", path);
}

/* Emits the diagnostics, and fails if the workflow cannot be used. */
static int report(wf_request *request, const char *path, wf_error *err)
{
    request->config.refusal = request->diagnostics.refusal;
    WF_TRY(wf_request_emit_diagnostics(request, &request->diagnostics, err));
    if (request->diagnostics.errors || !request->config.input.workflow)
        return wf_request_fail_invalid(request, &request->diagnostics, path, err);
    return WF_OK;
}

int wf_request_load(wf_request *request, const char *path, bool lint, wf_error *err)
{
    WF_TRY(load_files(request, path, err));
    if (request->config.input.workflow && lint)
        wf_lint(&request->loader, request->config.input.workflow);
    return report(request, path, err);
}

void wf_request_explain_commit(wf_request *request, const char *path)
{
    wf_arena *arena = &request->arena;
    const wf_value *snapshot = request->config.snapshot;
    if (request->github || !wf_find(snapshot, "tested_tree"))
        return;
    if (wf_streq(wf_snapshot_sha(snapshot), wf_get_text(snapshot, "merge"))) {
        wf_session_notice(request->session, "testing the merge with the pull request's base, %.8s",
                          wf_text_at(snapshot, "base"));
        return;
    }
    wf_session_notice(request->session, "pull_request_target runs on the default branch, at %.8s",
                      wf_snapshot_sha(snapshot));
    const char *inside = wf_path_within(request->engine->root, wf_request_workflow_path(request, path));
    WF_AUTO_BUF wf_buf tested = {0};
    WF_AUTO_BUF wf_buf own = {0};
    wf_error absent;
    if (!inside ||
        wf_snapshot_read(&own, wf_snapshot_own_files(arena, snapshot), inside, WF_MAX_FILE_SIZE, &absent) < 0)
        return;
    if (wf_snapshot_read(&tested, snapshot, inside, WF_MAX_FILE_SIZE, &absent) < 0)
        wf_session_warn(request->session,
                        "GitHub would not run %s on pull_request_target until the default branch has it",
                        inside);
    else if (!wf_streq(wf_buf_text(&own), wf_buf_text(&tested)))
        wf_session_warn(
            request->session,
            "your changes to %s are not run: as on GitHub, pull_request_target takes that file from the default branch",
            inside);
}

int wf_request_load_for_event(wf_request *request, const char *path, wf_error *err)
{
    if (request->is_for_folder)
        return wf_request_load_folder(request, path, err);
    if (!request->event) { /* the user's own file tells which it is */
        const wf_value *snapshot = request->config.snapshot;
        WF_TRY(load_files(request, path, err));
        if (!request->config.input.workflow || request->diagnostics.errors)
            return report(request, path, err);
        const char *event = wf_request_event(request);
        WF_TRY(wf_request_choose_commit(request, event, err));
        if (snapshot == request->config.snapshot || !wf_find(request->config.snapshot, "tested_tree"))
            return report(request, path, err);
        request->event = event;
        request->diagnostics = (wf_diagnostics){.arena = request->diagnostics.arena};
        request->loader.loaded = NULL;
        wf_source_forget(wf_session_source(request->session));
    }
    WF_TRY(wf_request_choose_commit(request, request->event, err));
    wf_request_explain_commit(request, path);
    return wf_request_load(request, path, false, err);
}

const wf_workflow *wf_request_workflow(const wf_request *request)
{
    return request->config.input.workflow;
}
