/* The contexts that a job's and a step's expressions see, and the job's GITHUB_ and RUNNER_ variables. */
#include "base/hash_files.h"
#include "job/command_parts.h"
#include "job/context_parts.h"
#include "remote/remote.h"
#include "schedule/given_variables.h"

#include <sys/utsname.h>

/* Gives GitHub's name for the architecture that uname calls `machine`. */
static const char *architecture_name(wf_arena *arena, const char *machine)
{
    if (wf_streq(machine, "x86_64"))
        return "X64";
    if (wf_streq(machine, "aarch64"))
        return "ARM64";
    if (wf_starts_with(machine, "arm"))
        return "ARM";
    if (wf_ends_with(machine, "86"))
        return "X86";
    return wf_strdup(arena, machine);
}

static bool wants_debug_log(const wf_run_config *config)
{
    const wf_value *setting = wf_value_get(config->input.secrets, "ACTIONS_STEP_DEBUG");
    if (!setting)
        setting = wf_dig(config->input.contexts, "vars.ACTIONS_STEP_DEBUG");
    return wf_equal_folded(wf_value_text(setting), "true");
}

const wf_value *wf_runner_context(wf_arena *arena, const wf_run_config *config, const char *work)
{
    struct utsname system = {0};
    uname(&system);
    wf_value *runner = wf_object(arena);
    wf_set_text(arena, runner, "name", wf_strdup(arena, system.nodename));
    wf_set_text(arena, runner, "os", "Linux");
    wf_set_text(arena, runner, "arch", architecture_name(arena, system.machine));
    wf_set_text(arena, runner, "environment", "self-hosted");
    wf_set_text(arena, runner, "tool_cache", WF_TOOL_CACHE); /* until the job's place is open */
    if (work)
        wf_set_text(arena, runner, "temp", wf_path_join(arena, work, "_temp"));
    if (wants_debug_log(config))
        wf_set_text(arena, runner, "debug", "1");
    wf_take_variables(arena, runner, "RUNNER_", WF_RUNNER_VARIABLES, config->given_env);
    return runner;
}

/* Sets the variable for an entry of a context: `prefix` and its key in upper case. */
static void export_entry(wf_arena *arena, wf_value *variables, const char *prefix, const wf_entry *entry)
{
    WF_AUTO_BUF wf_buf name = {0};
    wf_buf_puts(&name, prefix);
    wf_fold(&name, wf_span_of(entry->key));
    wf_set(arena, variables, wf_buf_keep(&name, arena), wf_stringify(arena, entry->value));
}

static wf_value *job_context(wf_arena *arena, const wf_cell *cell, const wf_value *github)
{
    const char *repository = wf_text_at(github, "repository");
    const char *file = cell->workflow->label;
    wf_value *job = wf_object(arena);
    wf_set_number(arena, job, "check_run_id", cell->number);
    wf_set_text(arena, job, "workflow_ref",
                wf_format(arena, "%s/%s@%s", repository, file, wf_text_at(github, "ref")));
    wf_set_text(arena, job, "workflow_sha", wf_text_at(github, "sha"));
    wf_set_text(arena, job, "workflow_repository", repository);
    wf_set_text(arena, job, "workflow_file_path", file);
    return job;
}

/* Makes the variables that all of a job's commands get: those of the two contexts, and of its devices. */
static const wf_value *job_variables(wf_arena *arena, const wf_job_run *job, const wf_value *github,
                                     const wf_value *runner)
{
    wf_value *variables = wf_map(arena);
    wf_set_text(arena, variables, "GITHUB_ACTIONS", "true");
    WF_EACH(entry, github) {
        if (!wf_word_in(entry->key, "event repositoryUrl secret_source"))
            export_entry(arena, variables, "GITHUB_", entry);
    }
    WF_EACH(entry, runner)
        export_entry(arena, variables, "RUNNER_", entry);
    if (wf_value_count(job->config->only_tests))
        wf_set_text(arena, variables, "WFRUN_TESTS", wf_join_lines(arena, job->config->only_tests));
    if (job->lease) {
        wf_device_set held = wf_device_set_of(job->lease);
        wf_extend(arena, variables, wf_inventory_bind(arena, wf_session_devices(job->session), &held));
    }
    return variables;
}

void wf_job_describe(wf_job_run *job, wf_arena *arena)
{
    const wf_cell *cell = job->cell;
    wf_value *github = wf_object_clone(arena, wf_value_get(cell->contexts, "github"));
    wf_set_text(arena, github, "job", cell->job->id);
    wf_set_text(arena, github, "workspace", job->workspace);
    wf_set_text(arena, github, "api_url", wf_format(arena, "%s" WF_API_PATH, job->github.url));
    wf_set_text(arena, github, "graphql_url", wf_format(arena, "%s" WF_GRAPHQL_PATH, job->github.url));
    wf_set(arena, github, "event", wf_api_localise_event(arena, job));
    wf_set_text(arena, github, "event_path", wf_path_join(arena, job->commands, "event.json"));
    wf_take_variables(arena, github, "GITHUB_", WF_JOB_VARIABLES, job->config->given_env);
    wf_value *runner = wf_object_clone(arena, wf_runner_context(arena, job->config, job->view.work));
    wf_set_text(arena, runner, "workspace", wf_path_parent(arena, job->workspace));
    job->variables = job_variables(arena, job, github, runner); /* before `github` has the token */

    wf_set(arena, github, "token", wf_value_get(job->secrets, "GITHUB_TOKEN"));
    wf_value *contexts = wf_object_clone(arena, cell->contexts);
    wf_set(arena, contexts, "github", github);
    wf_set(arena, contexts, "runner", runner);
    wf_set(arena, contexts, "needs", wf_api_localise_needs(arena, job));
    wf_set(arena, contexts, "secrets", job->secrets);
    wf_value *described = job_context(arena, cell, github);
    wf_remote_name_workflow(described, arena, job->session, cell->workflow);
    wf_set(arena, contexts, "job", described);
    job->contexts = contexts;
}

static const char *home_of(const wf_job_run *job, const wf_value *env)
{
    const char *own = wf_get_text(env, "HOME");
    return own ? own : wf_get_text(job->places.env, "HOME");
}

/* Computes hashFiles() for a scope whose user is a job. */
static int hash_files(const char **out, const wf_scope *scope, wf_arena *arena, const char *patterns,
                      bool follow_links, wf_error *err)
{
    enum { TIME_LIMIT_MS = 120000 }; /* GitHub's */
    enum { AFTER_HURRY_MS = 5000 };
    const wf_job_run *job = scope->user;
    wf_stop hurry = {.outer = &job->limit,
                     .reason = WF_KILLED,
                     .alarm = wf_session_hurry_alarm(job->session),
                     .time = AFTER_HURRY_MS};
    wf_stop stop = {.outer = &hurry, .reason = WF_TIMED_OUT, .time = wf_now() + TIME_LIMIT_MS};
    wf_glob glob = {.fs = job->place ? &job->place->fs : &wf_host_fs,
                    .base = job->workspace,
                    .home = home_of(job, NULL),
                    .stop = &stop,
                    .follow_links = follow_links};
    return wf_glob_hash(out, arena, &glob, patterns, err);
}

static void note_read(const wf_scope *scope, const char *path)
{
    wf_warm_note_value(((const wf_job_run *)scope->user)->warm, path);
}

wf_scope wf_job_scope(wf_job_run *job, const wf_value *contexts)
{
    return (wf_scope){.contexts = contexts,
                      .user = job,
                      .on_suspect_read = wf_job_on_suspect_read,
                      .on_read = job->warm ? note_read : NULL};
}

/* Makes a scope over `contexts`, and sets job.status in them. success() and failure() go by `status`. */
static wf_scope scope_for(const wf_frame *frame, wf_arena *arena, wf_value *contexts, wf_result job_status,
                          wf_result status)
{
    wf_job_run *job = frame->sequence->job;
    wf_value *described = wf_object_clone(arena, wf_value_get(job->contexts, "job"));
    wf_set_text(arena, described, "status", wf_result_name(job_status));
    wf_set(arena, contexts, "job", described);
    wf_scope scope = wf_job_scope(job, contexts);
    scope.success = status == WF_SUCCESS;
    scope.failure = status == WF_FAILURE;
    scope.cancelled = job_status == WF_RESULT_CANCELLED;
    scope.hash_files = hash_files;
    return scope;
}

static wf_value *frame_contexts(const wf_frame *frame, wf_arena *arena)
{
    wf_value *contexts = wf_object_clone(arena, frame->sequence->job->contexts);
    wf_value *env = wf_object_clone(arena, frame->sequence->env);
    wf_value *github = wf_object_clone(arena, wf_value_get(contexts, "github"));
    wf_extend(arena, env, frame->env);
    wf_set_text(arena, github, "action_path", frame->action_path);
    if (frame->action_path)
        wf_set_text(arena, github, "action_status", wf_result_name(frame->status));
    wf_set(arena, contexts, "env", env);
    wf_set(arena, contexts, "github", github);
    wf_set(arena, contexts, "steps", frame->steps);
    wf_set(arena, contexts, "inputs", frame->inputs);
    return contexts;
}

wf_scope wf_frame_scope(wf_frame *frame, wf_arena *arena)
{
    wf_result status = wf_job_status(frame->sequence->job);
    return scope_for(frame, arena, frame_contexts(frame, arena), status, status);
}

/* Says whether a step's success() and failure() mean the steps of the composite action that it is in. */
static bool has_own_status(const wf_step_run *run)
{
    return run->frame->action_path && run->stage == WF_MAIN;
}

void wf_step_name_action(wf_step_run *run, const wf_step *step)
{
    wf_reference reference = {0};
    const char *repository = "";
    const char *ref = "";
    if (step && step->uses && wf_reference_parse(&reference, &run->arena, step->uses) &&
        reference.repository) {
        repository = reference.repository;
        ref = reference.ref;
    }
    wf_value *github = (wf_value *)wf_value_get(run->contexts, "github");
    wf_set_text(&run->arena, github, "action_repository", repository);
    wf_set_text(&run->arena, github, "action_ref", ref);
}

int wf_step_describe(wf_step_run *run, wf_error *err)
{
    wf_arena *arena = &run->arena;
    wf_result job_status = wf_job_status(run->job);
    if (job_status == WF_RESULT_CANCELLED && run->frame->follows_cancel)
        run->frame->status = WF_RESULT_CANCELLED;
    run->contexts = frame_contexts(run->frame, arena);
    wf_result status = has_own_status(run) ? run->frame->status : job_status;
    run->scope = scope_for(run->frame, arena, run->contexts, job_status, status);
    run->env = (wf_value *)wf_value_get(run->contexts, "env");

    wf_value *github = (wf_value *)wf_value_get(run->contexts, "github");
    const wf_step *outermost = run->step;
    for (const wf_action_run *caller = run->frame->caller; caller; caller = caller->frame->caller)
        outermost = caller->step;
    wf_set_text(arena, github, "action", outermost->id);
    wf_step_name_action(run, run->frame->caller ? run->frame->caller->step : NULL);
    wf_step_name_files(run, github);

    run->own_env = wf_map(arena);
    wf_extend(arena, run->own_env, run->frame->env);
    WF_TRY(wf_expand_strings(run->own_env, arena, run->step->env, &run->scope, err));
    wf_extend(arena, run->env, run->own_env);
    return wf_arena_check(arena, err);
}

wf_scope wf_step_scope_if_cancelled(wf_step_run *run)
{
    return scope_for(run->frame, &run->arena, wf_object_clone(&run->arena, run->contexts),
                     WF_RESULT_CANCELLED, WF_RESULT_CANCELLED);
}

wf_glob wf_step_glob(const wf_step_run *run)
{
    return (wf_glob){
        .fs = &run->job->place->fs, .base = run->cwd, .home = home_of(run->job, run->env), .stop = run->stop};
}
