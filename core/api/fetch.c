#include "api/fetch.h"

#include "api/internal.h"
#include "base/json.h"
#include "prefetch/walk.h"

/* The run that installs a toolchain. */
typedef struct toolchain_run {
    const wf_options *options;
    wf_error *err; /* gets the first cause */
    bool failed;
} toolchain_run;

/* Notes the first failure of a toolchain's run, and passes its logs and diagnostics on to the host. */
static int on_toolchain_event(const wf_value *event, void *user)
{
    toolchain_run *run = user;
    const char *type = wf_text_at(event, "type");
    const char *cause = wf_get_text(event, wf_streq(type, "job.end") ? "reason" : "error");
    if (cause && !run->failed) {
        wf_error_set(run->err, WF_ENOTFOUND, "%.*s", (int)strcspn(cause, "\n"), cause);
        run->failed = true;
    }
    if (!run->options->on_event || !wf_word_in(type, "log fault"))
        return 0;
    return run->options->on_event(event, run->options->user);
}

static int run_file(wf_engine *engine, const char *path, const wf_options *options, wf_error *err)
{
    wf_run *run;
    wf_verdict verdict = WF_RUNNING;
    WF_TRY(wf_run_new(&run, engine, path, options, err));
    wf_error_set(err, WF_ENOTFOUND, "its action failed");
    int status = wf_run_start(run, err);
    while (status == 0 && verdict == WF_RUNNING)
        status = wf_run_dispatch(&verdict, run, -1, err);
    wf_run_free(run);
    if (verdict != WF_PASSED)
        return wf_error_code(err);
    return WF_OK;
}

/* Installs a toolchain by a workflow of one job. Only the real action knows where to download it, and that
 * runs where any action would: in a job. */
static int install(wf_request *request, wf_engine *engine, const wf_value *need, const wf_options *given,
                   wf_error *err)
{
    wf_arena *arena = &request->arena;
    wf_value *workflow = wf_object(arena);
    wf_value *jobs = wf_object(arena);
    wf_set(arena, jobs, "install", wf_value_get(need, "job"));
    wf_set_text(arena, workflow, "name", wf_format(arena, "fetch %s", wf_text_at(need, "name")));
    wf_set_text(arena, workflow, "on", "push");
    wf_set(arena, workflow, "jobs", jobs);
    wf_options options = *given;
    options.text = wf_json_text(arena, workflow, 0);
    options.jobs = NULL;
    options.matrix = NULL;
    options.inputs = NULL;
    options.input_files = NULL;
    options.stubs = NULL;
    options.event = NULL;
    options.payload_file = NULL;
    if (wf_flag_at(need, "on_host"))
        options.isolation = "host";
    options.on_event = on_toolchain_event;
    options.user = &(toolchain_run){.options = given, .err = err};
    return run_file(engine, "toolchain.yml", &options, err);
}

/* Gives the entry of wf_fetch's list for one need. A toolchain is installed first. */
static const wf_value *outcome_of(wf_request *request, wf_engine *engine, const wf_value *need,
                                  const wf_options *options)
{
    static const char *const keys[] = {"kind", "name", "state", "detail", "commit"};
    wf_arena *arena = &request->arena;
    wf_value *outcome = wf_object(arena);
    wf_error failure;
    bool installs = wf_find(need, "job") && !options->offline;
    int status = WF_OK;
    if (installs)
        status = install(request, engine, need, options, &failure);
    for (size_t i = 0; i < WF_COUNT(keys); i++)
        if (!installs || !wf_word_in(keys[i], "state detail"))
            wf_set_text(arena, outcome, keys[i], wf_get_text(need, keys[i]));
    if (status < 0) {
        wf_set_text(arena, outcome, "state", "missing");
        wf_set_text(arena, outcome, "detail", wf_strdup(arena, failure.message));
    } else if (installs) {
        wf_set_text(arena, outcome, "state", "ready");
    }
    wf_set_text(arena, outcome, "file", need->pos.file);
    wf_set_number(arena, outcome, "line", need->pos.line);
    return outcome;
}

static int fetch(wf_value **out, wf_request *request, wf_engine *engine, const char *path,
                 const wf_options *options, wf_error *err)
{
    wf_arena *arena = &request->arena;
    wf_fetch_context fetch = wf_request_fetch_context(request, err);
    const wf_value *jobs, *needs;
    wf_request_connect(request);
    WF_TRY(wf_request_snapshot(request, err));
    WF_TRY(wf_request_load_for_event(request, path, err));
    WF_TRY(wf_request_trigger(request, false, err));
    WF_TRY(wf_request_plan(&jobs, request, err));
    WF_TRY(wf_prefetch_walk(&needs, &fetch, WF_PREFETCH_POSSIBLE));
    wf_value *outcomes = wf_array(arena);
    WF_EACH(need, needs)
        wf_push(arena, outcomes, outcome_of(request, engine, need->value, options));
    const wf_value *masked = wf_mask_value(wf_session_masker(request->session), arena, outcomes);
    WF_TRY(wf_arena_check(arena, err));
    return wf_owned_copy(out, masked, err);
}

int wf_fetch(wf_value **out, wf_engine *engine, const char *path, const wf_options *options, wf_error *err)
{
    wf_request *request;
    int status = wf_request_new_for(&request, engine, path, options, err);
    if (status == 0)
        status = fetch(out, request, engine, path, options, err);
    status = wf_request_finish(request, status, err);
    wf_request_free(request);
    return status;
}
