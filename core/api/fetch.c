#include "api/fetch.h"

#include "api/internal.h"
#include "base/json.h"
#include "prefetch/walk.h"

#define FETCH_FLAGS                                                                                          \
    "--event --payload --ref --input --env --var --secret --input-file --env-file --var-file --secret-file " \
    "--platform --engine --action --stub --allow"
#define SWITCHES "--inherit-env --strict --offline --no-publish --publish"

static void add_word(wf_buf *command, const char *word)
{
    wf_buf_putc(command, ' ');
    wf_shell_quote(command, word);
}

static const char *fetch_command(wf_request *request, const char *path)
{
    const wf_run_values *given = &request->given;
    WF_AUTO_BUF wf_buf command = {0};
    wf_buf_puts(&command, "wfrun fetch");
    add_word(&command, path);
    for (size_t i = 0; i < wf_value_count(given->flags); i++) {
        const char *flag = wf_value_text(wf_value_at(given->flags, i));
        i += !wf_word_in(flag, SWITCHES);
        if (wf_word_in(flag, FETCH_FLAGS)) {
            add_word(&command, flag);
            add_word(&command, wf_value_text(wf_value_at(given->flags, i)));
        }
    }
    WF_EACH(job, given->jobs) {
        add_word(&command, "--job");
        add_word(&command, wf_value_text(job->value));
    }
    return wf_buf_keep(&command, &request->arena);
}

static void report_missing(wf_request *request, const wf_value *need, bool lenient)
{
    wf_diagnostics diagnostics = {&request->arena};
    (lenient ? wf_diagnose_warning : wf_diagnose)(&diagnostics, need->pos, "the %s %s is not available: %s",
                                                  wf_text_at(need, "kind"), wf_text_at(need, "name"),
                                                  wf_text_at(need, "detail"));
    wf_value *event = wf_event(&request->arena, "fault");
    wf_extend(&request->arena, event, wf_value_at(diagnostics.list, 0));
    wf_session_emit(request->session, event);
}

int wf_request_check_needs(wf_request *request, const char *path, bool lenient, wf_error *err)
{
    bool offline = request->config.net.offline;
    if (!offline && !wf_remotes_have_failures(request->remotes))
        return WF_OK;
    wf_fetch_context fetch = wf_request_fetch_context(request, err);
    const wf_value *needs;
    size_t missing = 0;
    WF_TRY(wf_prefetch_walk(&needs, &fetch, offline && !lenient ? WF_PREFETCH_NEEDED : WF_PREFETCH_CALLS));
    WF_EACH(need, needs) {
        if (wf_streq(wf_text_at(need->value, "state"), "missing")) {
            report_missing(request, need->value, lenient);
            missing++;
        }
    }
    if (!missing || lenient)
        return WF_OK;
    if (!offline)
        return wf_fail(
            err, WF_ENOTFOUND,
            "%s calls a workflow that is not available. --action OWNER/REPO@REF=DIR can supply it, and --stub "
            "job:ID can stand in for it",
            path);
    return wf_fail(err, WF_ENOTFOUND, "%zu thing%s missing for --offline. With a network, get %s with:\n  %s",
                   missing, missing == 1 ? " is" : "s are", missing == 1 ? "it" : "them",
                   fetch_command(request, path));
}

typedef struct installing {
    const wf_options *options;
    wf_error *err; /* gets the first cause */
    bool failed;
} installing;

static int follow(const wf_value *event, void *user)
{
    installing *run = user;
    const char *type = wf_text_at(event, "type");
    const char *cause = wf_get_text(event, wf_streq(type, "job.end") ? "reason" : "error");
    if (cause && !run->failed)
        wf_error_set(run->err, WF_ENOTFOUND, "%.*s", (int)strcspn(cause, "\n"), cause);
    run->failed |= cause != NULL;
    return run->options->on_event && wf_word_in(type, "log fault")
               ? run->options->on_event(event, run->options->user)
               : 0;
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
    return verdict == WF_PASSED ? WF_OK : wf_error_code(err);
}

/* Only the real action knows where to download a toolchain, and it runs where any action would: in a job. */
static int install(wf_request *request, wf_engine *engine, const wf_value *need, const wf_options *given,
                   wf_error *err)
{
    wf_arena *arena = &request->arena;
    wf_value *workflow = wf_object(arena), *jobs = wf_object(arena);
    wf_set(arena, jobs, "install", wf_value_get(need, "job"));
    wf_set_text(arena, workflow, "name", wf_format(arena, "fetch %s", wf_text_at(need, "name")));
    wf_set_text(arena, workflow, "on", "push");
    wf_set(arena, workflow, "jobs", jobs);
    wf_options options = *given;
    options.text = wf_json_text(arena, workflow, 0);
    options.jobs = options.matrix = options.inputs = options.input_files = options.stubs = NULL;
    options.event = options.payload_file = NULL;
    options.isolation = wf_flag_at(need, "on_host") ? "host" : options.isolation;
    options.on_event = follow;
    options.user = &(installing){given, err};
    return run_file(engine, "toolchain.yml", &options, err);
}

static const wf_value *outcome_of(wf_request *request, wf_engine *engine, const wf_value *need,
                                  const wf_options *options)
{
    static const char *const keys[] = {"kind", "name", "state", "detail", "commit"};
    wf_arena *arena = &request->arena;
    wf_value *outcome = wf_object(arena);
    wf_error failure;
    bool installs = wf_find(need, "job") && !options->offline;
    int status = installs ? install(request, engine, need, options, &failure) : WF_OK;
    for (size_t i = 0; i < WF_COUNT(keys); i++)
        if (!installs || !wf_word_in(keys[i], "state detail"))
            wf_set_text(arena, outcome, keys[i], wf_get_text(need, keys[i]));
    wf_set_text(arena, outcome, "state", !installs ? NULL : status < 0 ? "missing" : "ready");
    wf_set_text(arena, outcome, "detail", status < 0 ? wf_strdup(arena, failure.message) : NULL);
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
    WF_TRY(wf_request_load(request, path, false, err));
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
    int status = wf_request_new(&request, engine, options, err);
    if (status == 0)
        status = fetch(out, request, engine, path, options, err);
    status = wf_request_finish(request, status, err);
    wf_request_free(request);
    return status;
}
