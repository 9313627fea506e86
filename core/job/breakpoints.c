#include "job/breakpoints.h"

#include "job/command_parts.h"
#include "job/context_parts.h"
#include "job/debug_parts.h"
#include "session/secret_refs.h"

/* Tells whether a workflow or one that it calls has a step. If not, `names` has got those that they have. */
static bool has_step(wf_arena *arena, wf_value *names, const wf_workflow *workflow, const char *name)
{
    for (const wf_job *job = workflow->jobs; job < workflow->jobs + workflow->job_count; job++) {
        if (wf_step_index(&job->steps, name) < job->steps.count)
            return true;
        wf_add_step_names(arena, names, &job->steps);
        if (job->called && has_step(arena, names, job->called, name))
            return true;
    }
    return false;
}

int wf_debugger_check(const wf_debugger *debugger, const wf_workflow *workflow, wf_error *err)
{
    WF_EACH(name, debugger->breaks) {
        WF_AUTO_ARENA wf_arena arena = {0};
        wf_value *names = wf_map(&arena);
        if (!has_step(&arena, names, workflow, wf_value_text(name->value)))
            return wf_fail(err, WF_ENOTFOUND, "--break %s: no job has such a step; the steps are %s",
                           wf_value_text(name->value), wf_key_list(&arena, names));
    }
    return WF_OK;
}

/* Writes a script that does what wf_step_command describes. */
static int write_launcher(const char **out, wf_step_run *run, const wf_value *command, wf_error *err)
{
    wf_arena *arena = &run->arena;
    const wf_value *script = wf_value_get(command, "script");
    const char **argv = wf_string_list(arena, wf_value_get(command, "arguments"));
    if (script)
        WF_TRY(wf_step_script(&argv, run, arena, wf_get_text(command, "shell"), wf_value_span(script), err));
    if (!argv || !*argv)
        return WF_OK;
    WF_AUTO_BUF wf_buf text = {0};
    wf_buf_puts(&text, "#!/bin/sh\ncd ");
    wf_shell_quote(&text, run->cwd);
    wf_buf_puts(&text, " && exec");
    for (; *argv; argv++) {
        wf_buf_putc(&text, ' ');
        wf_shell_quote(&text, *argv);
    }
    wf_buf_puts(&text, " </dev/null\n");
    const char *path =
        wf_format(arena, "%s/step_%d", run->job->commands, atomic_fetch_add(&run->job->script_count, 1));
    WF_TRY(wf_job_write_file(run->job, path, wf_span_of(wf_buf_text(&text)), err));
    WF_AUTO_FD int fd = wf_fs_open(&run->job->place->fs, path, O_RDONLY);
    *out = path;
    if (fd < 0 || fchmod(fd, 0755) < 0)
        return wf_fail_errno(err, "write %s", path);
    return WF_OK;
}

/* Gives the command for a step that a shell cannot repeat. An empty $WFRUN_STEP would seem to pass. */
static const wf_value *refusal(wf_arena *arena)
{
    wf_value *command = wf_object(arena);
    wf_set_text(arena, command, "shell", "/bin/sh {0}");
    wf_set_text(arena, command, "script",
                "echo 'This step has no command that a shell can repeat. After a failure, "
                "`wfrun rerun --from-step` runs it again.' >&2; exit 2");
    return command;
}

static const char *masked(wf_step_run *run, const char *text)
{
    return wf_value_text(wf_mask_value(run->job->masker, &run->arena, wf_string(&run->arena, text)));
}

/* Adds `delay` to the timeouts of the composite steps around a paused one, which wait on this same thread. */
static void extend_timeouts(const wf_stop *limits, double delay)
{
    for (; limits; limits = limits->outer)
        if (limits->reason == WF_TIMED_OUT)
            ((wf_stop *)limits)->time = wf_later(limits->time, delay);
}

/* Chooses the shell's folder: the step's, or the nearest of the job's that a step has not removed. */
static const char *folder_for_shell(const wf_step_run *run)
{
    const wf_job_run *job = run->job;
    struct stat info;
    if (wf_fs_stat(&job->place->fs, run->cwd, true, &info) == 0)
        return run->cwd;
    if (wf_fs_stat(&job->place->fs, job->workspace, true, &info) == 0)
        return job->workspace;
    return job->view.target;
}

/* Completes a pause that has its kind and exec context. `command` is as wf_step_command gives it. */
static void describe_pause(wf_pause *pause, wf_step_run *run, const wf_value *command)
{
    wf_job_run *job = run->job;
    wf_error err;
    const char *launcher = NULL;
    if (write_launcher(&launcher, run, command ? command : refusal(&run->arena), &err) < 0)
        wf_job_warn(job, "%s", err.message);
    pause->command = command ? launcher : NULL;
    pause->job = masked(run, job->cell->name);
    pause->step = masked(run, run->name);
    pause->wake = wf_events_fd(wf_session_events(job->session));
    pause->exec_context.cwd = folder_for_shell(run);
    pause->shell = wf_find_program(&run->arena, &job->place->fs, job->places.tool_path, "bash");
    if (!pause->shell)
        pause->shell = "/bin/sh";
    wf_set_text(&run->arena, (wf_value *)pause->exec_context.env, "WFRUN_STEP", launcher);
}

/* Hands a step to the debugger, and gives its answer. The timeouts of the job, and of the steps around this
 * one, stand still meanwhile. */
static wf_debug_action call_debugger(wf_step_run *run, wf_pause pause, const wf_value *command)
{
    wf_job_run *job = run->job;
    /* The run's cancel does not reach an always() job, nor any while the runner waits for the console. */
    wf_stop whole_run = {.reason = WF_CANCELLED, .alarm = wf_session_cancel_alarm(job->session)};
    wf_stop stop = {.outer = &whole_run, .reason = WF_CANCELLED, .alarm = job->cancel};
    pause.exec_context.stop = &stop;
    describe_pause(&pause, run, command);

    int64_t began = wf_now();
    if (!wf_alarm_move(job->cancel, job->deadline, WF_NEVER))
        return WF_CONTINUE; /* it has been cancelled */
    wf_debug_action choice = job->config->debugger.pause(job->config->debugger.user, &pause);
    double paused = (double)(wf_now() - began);
    extend_timeouts(run->frame->limits, paused);
    job->deadline = wf_later(job->deadline, paused);
    wf_alarm_set(job->cancel, job->deadline);
    if (choice == WF_ABORT)
        wf_session_cancel(job->session, "at the prompt");
    if (wf_stop_check(&whole_run))
        wf_alarm_ring(job->cancel);
    return choice;
}

/* Pauses a running job at a step, and afterwards collects what the person has edited. */
static wf_debug_action pause_at(wf_step_run *run, unsigned kind)
{
    const wf_value *command = wf_step_command(run);
    struct timespec since;
    wf_error err;
    int status = wf_edits_begin(&since, run->job, &err);
    wf_pause pause = {.kind = kind, .exec_context = wf_step_exec_context(run, &run->arena)};
    wf_debug_action choice = call_debugger(run, pause, command);
    /* A job that fails keeps its workspace, and with that the edits. */
    if (status < 0 || wf_edits_collect(run->job, since, &err) < 0)
        wf_job_fail(run->job, wf_format(&run->sequence->arena,
                                        "what was edited in the shell is not known: %s", err.message));
    return choice;
}

/* Says whether a step may pause: not in the background, and not after a cancel. */
static bool can_pause(const wf_step_run *run)
{
    return run->sequence == &run->job->sequence && !wf_alarm_is_due(run->job->cancel) &&
           !wf_alarm_is_due(wf_session_cancel_alarm(run->job->session));
}

void wf_pause_before(wf_step_run *run)
{
    const wf_steps *steps = &run->job->cell->job->steps;
    if (run->stage != WF_MAIN || !can_pause(run))
        return;
    WF_EACH(name, run->job->config->debugger.breaks) {
        size_t index = wf_step_index(steps, wf_value_text(name->value));
        if (index < steps->count && run->step == &steps->items[index]) {
            pause_at(run, WF_AT_BREAK);
            return;
        }
    }
}

/* Says whether a step is inside an action whose caller has `continue-on-error: true`. */
static bool may_be_excused(const wf_step_run *run)
{
    for (const wf_action_run *caller = run->frame->caller; caller; caller = caller->frame->caller) {
        const wf_value *setting = caller->step->continue_on_error;
        if (wf_kind_of(setting) == WF_BOOL && setting->boolean)
            return true;
    }
    return false;
}

bool wf_pause_after(wf_step_run *run)
{
    if (!run->job->config->debugger.on_failure || run->conclusion != WF_FAILURE)
        return false;
    /* A failure inside an action has paused at its own step already. That of a background step pauses where
     * it is waited for. */
    if (run->inherits_result && run->step->kind != WF_STEP_WAIT)
        return false;
    if (!can_pause(run) || may_be_excused(run))
        return false;
    return pause_at(run, WF_AT_FAILURE) == WF_RETRY;
}

/* Warns of the values that could not be stored with a failure state. `missing` maps each to the name of the
 * secret or variable that it needs, or to NULL if it was masked. */
static void warn_of_missing(wf_job_run *job, const wf_value *missing)
{
    WF_EACH(entry, missing) {
        if (entry->value)
            wf_job_warn(job, "'%s' is left out: it needs the value of %s, from --secret or --env", entry->key,
                        wf_value_text(entry->value));
        else
            wf_job_warn(job, "'%s' is left out: it was masked, so it was not kept", entry->key);
    }
}

int wf_pause_in_kept_job(wf_frame *frame, wf_error *err)
{
    wf_job_run *job = frame->sequence->job;
    wf_arena *arena = &job->sequence.arena;
    wf_value *missing = wf_map(arena);
    const wf_value *failure_state =
        wf_secrets_from_refs(arena, wf_value_get(job->checkpoints.resumed->state, "scene"),
                             wf_job_unstored_values(arena, job, false), missing);
    warn_of_missing(job, missing);

    wf_step_run run = {.job = job,
                       .sequence = frame->sequence,
                       .frame = frame,
                       .name = "the job's end",
                       .cwd = job->workspace};
    if (wf_find(failure_state, "name"))
        run.name = wf_text_at(failure_state, "name");
    if (wf_find(failure_state, "cwd"))
        run.cwd = wf_text_at(failure_state, "cwd");
    wf_value *env = wf_object_clone(arena, job->places.env);
    wf_extend(arena, env, job->sequence.env);
    wf_extend(arena, env, wf_value_get(failure_state, "env"));
    wf_extend(arena, env, job->variables);
    const wf_value *command = wf_value_get(failure_state, "command");
    if (wf_find(missing, "script") || wf_find(missing, "arguments"))
        command = NULL;

    wf_pause pause = {.kind = WF_ON_REOPEN, .exec_context = {.place = job->place, .env = env}};
    call_debugger(&run, pause, command);
    wf_arena_free(&run.arena);
    return wf_arena_check(arena, err);
}
