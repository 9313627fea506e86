#include "tests/fuzz/step.h"

fuzz_step *fuzz_step_begin(wf_arena *arena, bool permissive)
{
    fuzz_step *step = WF_NEW(arena, fuzz_step);
    wf_job_run *job = &step->job;
    wf_value *contexts = wf_object(arena);
    wf_value *runner = wf_object(arena);
    wf_value *env = wf_map(arena);
    wf_set(arena, contexts, "runner", runner);
    wf_set_text(arena, runner, "debug", permissive ? "1" : NULL);
    wf_set_text(arena, env, "ACTIONS_ALLOW_UNSECURE_COMMANDS", permissive ? "true" : NULL);
    step->place.fs = wf_host_fs;
    step->action_run.state = wf_object(arena);
    wf_error err;
    EXPECT(wf_session_new(&step->session, &step->config, NULL, &err) == 0, "%s", err.message);
    *job = (wf_job_run){.session = step->session,
                        .config = &step->config,
                        .cell = &step->cell,
                        .place = &step->place,
                        .workspace = "/nonexistent",
                        .view = {.source = "/nonexistent", .target = "/nonexistent", .work = "/nonexistent"},
                        .masker = wf_masker_new(NULL)};
    job->sequence = (wf_step_sequence){.job = job, .env = wf_map(arena)};
    step->run = (wf_step_run){.job = job,
                              .sequence = &job->sequence,
                              .action_run = &step->action_run,
                              .number = 1,
                              .env = env,
                              .contexts = contexts,
                              .outputs = wf_object(arena)};
    EXPECT(wf_log_open(&job->log, wf_session_events(step->session), job->masker, 1, NULL, &err) == 0, "%s",
           err.message);
    return step;
}

typedef struct gathered {
    wf_arena *arena;
    wf_buf log;
    wf_value *events;
} gathered;

static void gather(const wf_value *event, void *user)
{
    gathered *into = user;
    wf_span text = wf_value_span(wf_value_get(event, "text"));
    wf_buf_add(&into->log, text.ptr, text.len);
    if (wf_streq(wf_text_at(event, "type"), "log"))
        return;
    wf_value *timeless = wf_object_clone(into->arena, wf_value_copy(into->arena, event));
    wf_set(into->arena, timeless, "time", NULL);
    wf_push(into->arena, into->events, timeless);
}

const wf_value *fuzz_step_end(wf_arena *arena, fuzz_step *step)
{
    wf_error err;
    EXPECT(wf_log_close(&step->job.log, &err) == 0, "%s", err.message);
    gathered got = {.arena = arena, .events = wf_array(arena)};
    wf_events_dispatch(wf_session_events(step->session), gather, &got);
    wf_value *done = wf_object(arena);
    wf_set(arena, done, "outputs", step->run.outputs);
    wf_set(arena, done, "env", step->job.sequence.env);
    wf_set(arena, done, "state", step->action_run.state);
    wf_set(arena, done, "paths", step->job.sequence.paths);
    wf_set_text(arena, done, "error", step->run.error);
    wf_set(arena, done, "log", wf_string_from(arena, &got.log));
    wf_set(arena, done, "events", got.events);
    const wf_value *copy = wf_value_copy(arena, done);

    wf_buf_free(&got.log);
    wf_session_free(step->session);
    wf_matchers_free(&step->job.matchers);
    wf_masker_free(step->job.masker);
    wf_arena_free(&step->job.sequence.arena);
    wf_arena_free(&step->run.arena);
    return copy;
}
