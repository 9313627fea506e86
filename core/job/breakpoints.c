#include "job/breakpoints.h"

#include "job/command_parts.h"
#include "job/context_parts.h"
#include "job/debug_parts.h"
#include "session/secret_refs.h"

static bool has_step(const wf_workflow *workflow, const char *name)
{
    for (const wf_job *job = workflow->jobs; job < workflow->jobs + workflow->job_count; job++)
        if (wf_step_index(&job->steps, name) < job->steps.count ||
            (job->called && has_step(job->called, name)))
            return true;
    return false;
}

int wf_debugger_check(const wf_debugger *debugger, const wf_workflow *workflow, wf_error *err)
{
    WF_EACH(name, debugger->breaks) {
        if (!has_step(workflow, wf_value_text(name->value)))
            return wf_fail(err, WF_ENOTFOUND,
                           "--break %s: no job has such a step; name it by its id, its name or its number in "
                           "the job",
                           wf_value_text(name->value));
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
    return fd < 0 || fchmod(fd, 0755) < 0 ? wf_fail_errno(err, "write %s", path) : WF_OK;
}

static const char *masked(wf_step_run *run, const char *text)
{
    return wf_value_text(wf_mask_value(run->job->masker, &run->arena, wf_string(&run->arena, text)));
}

/* The limits are those of the composite steps around it, which wait on this same thread. */
static void extend_timeouts(const wf_stop *limits, double delay)
{
    for (; limits; limits = limits->outer)
        if (limits->reason == WF_TIMED_OUT)
            ((wf_stop *)limits)->time = wf_later(limits->time, delay);
}

/* The time of the job, and of the steps around this one, stands still meanwhile. */
static wf_debug_action ask(wf_step_run *run, wf_pause pause, const wf_value *command)
{
    wf_job_run *job = run->job;
    wf_arena *arena = &run->arena;
    const wf_fs *fs = &job->place->fs;
    /* The run's cancel does not reach an always() job, nor any while the runner waits for the console. */
    wf_stop whole_run = {NULL, WF_CANCELLED, wf_session_cancel_alarm(job->session), 0};
    wf_stop stop = {&whole_run, WF_CANCELLED, job->cancel, 0};
    wf_error err;
    struct stat info;
    if (write_launcher(&pause.command, run, command, &err) < 0)
        wf_job_warn(job, "%s", err.message);
    pause.job = masked(run, job->cell->name);
    pause.step = masked(run, run->name);
    pause.exec_context.stop = &stop;
    pause.wake = wf_events_fd(wf_session_events(job->session));
    pause.exec_context.cwd = wf_fs_stat(fs, run->cwd, true, &info) == 0 ? run->cwd
                             : wf_exists(job->workspace)                ? job->workspace
                                                                        : job->folder;
    pause.shell = wf_find_program(arena, fs, job->places.tool_path, "bash");
    pause.shell = pause.shell ? pause.shell : "/bin/sh";
    wf_set_text(arena, (wf_value *)pause.exec_context.env, "WFRUN_STEP", pause.command);

    int64_t began = wf_now();
    if (!wf_alarm_move(job->cancel, job->deadline, WF_NEVER))
        return WF_CONTINUE; /* it has been cancelled */
    wf_debug_action choice = job->config->debugger.pause(job->config->debugger.user, &pause);
    double paused = (double)(wf_now() - began);
    extend_timeouts(run->frame->limits, paused);
    job->deadline = wf_later(job->deadline, paused);
    wf_alarm_set(job->cancel, job->deadline);
    if (choice == WF_ABORT) {
        wf_session_cancel(job->session, "at the prompt");
    }
    if (wf_stop_check(&whole_run))
        wf_alarm_ring(job->cancel);
    return choice;
}

static wf_debug_action ask_at(wf_step_run *run, unsigned kind)
{
    const wf_value *command = wf_step_command(run);
    struct timespec since;
    wf_error err;
    int status = wf_edits_begin(&since, run->job, &err);
    wf_debug_action choice =
        ask(run, (wf_pause){kind, .exec_context = wf_step_exec_context(run, &run->arena)}, command);
    /* A job that fails keeps its workspace, and with that the edits. */
    if (status < 0 || wf_edits_collect(run->job, since, &err) < 0)
        wf_job_fail(run->job, wf_format(&run->sequence->arena,
                                        "what was edited in the shell is not known: %s", err.message));
    return choice;
}

static bool can_pause(const wf_step_run *run)
{
    return run->sequence == &run->job->sequence && !wf_alarm_is_due(run->job->cancel) &&
           !wf_alarm_is_due(wf_session_cancel_alarm(run->job->session));
}

void wf_pause_before(wf_step_run *run)
{
    const wf_steps *steps = &run->job->cell->job->steps;
    WF_EACH(name, run->stage == WF_MAIN && can_pause(run) ? run->job->config->debugger.breaks : NULL) {
        size_t index = wf_step_index(steps, wf_value_text(name->value));
        if (index < steps->count && run->step == &steps->items[index]) {
            ask_at(run, WF_AT_BREAK);
            return;
        }
    }
}

static bool may_be_excused(const wf_step_run *run)
{
    for (const wf_action_run *caller = run->frame->caller; caller; caller = caller->frame->caller)
        if (wf_kind_of(caller->step->continue_on_error) == WF_BOOL &&
            caller->step->continue_on_error->boolean)
            return true;
    return false;
}

bool wf_pause_after(wf_step_run *run)
{
    /* An action's failure has stopped at its own step already; a background step's stops where it is waited
     * for. */
    bool is_news = !run->inherits_result || run->step->kind == WF_STEP_WAIT;
    if (!run->job->config->debugger.on_failure || run->conclusion != WF_FAILURE || !is_news ||
        !can_pause(run) || may_be_excused(run))
        return false;
    return ask_at(run, WF_AT_FAILURE) == WF_RETRY;
}

int wf_pause_in_kept_job(wf_frame *frame, wf_error *err)
{
    wf_job_run *job = frame->sequence->job;
    wf_arena *arena = &job->sequence.arena;
    wf_value *missing = wf_map(arena);
    const wf_value *failure_state =
        wf_secrets_from_refs(arena, wf_value_get(job->checkpoints.resumed->state, "scene"),
                             wf_unstored_values(arena, job->config, false), missing);
    WF_EACH(entry, missing) {
        if (entry->value)
            wf_job_warn(job, "'%s' is left out: it needs the value of %s, from --secret or --env", entry->key,
                        wf_value_text(entry->value));
        else
            wf_job_warn(job, "'%s' is left out: it was masked, so it was not kept", entry->key);
    }
    wf_step_run run = {
        job, frame->sequence, frame,
        .name = wf_find(failure_state, "name") ? wf_text_at(failure_state, "name") : "the job's end",
        .cwd = wf_find(failure_state, "cwd") ? wf_text_at(failure_state, "cwd") : job->workspace};
    wf_value *env = wf_object_clone(arena, job->places.env);
    wf_extend(arena, env, job->sequence.env);
    wf_extend(arena, env, wf_value_get(failure_state, "env"));
    wf_extend(arena, env, job->variables);
    bool is_whole = !wf_find(missing, "script") && !wf_find(missing, "arguments");
    ask(&run, (wf_pause){WF_ON_REOPEN, .exec_context = {job->place, env}},
        is_whole ? wf_value_get(failure_state, "command") : NULL);
    wf_arena_free(&run.arena);
    return wf_arena_check(arena, err);
}
