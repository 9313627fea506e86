/* Runs the failure's job on another commit, and removes what that leaves behind. */
#include "cli/bisect/internal.h"

#include "api/api.h"
#include "cache/cache.h"
#include "cli/commands/rerun.h"
#include "cli/console/output.h"
#include "process/subids.h"

#include <inttypes.h>
#include <unistd.h>

/* The flags of the failed run that no probe has. */
#define DROPPED_FLAGS "job matrix ref environment publish"

static void set_flag(wf_arena *arena, wf_value *flags, const char *name, const char *value)
{
    wf_value *values = wf_array(arena);
    wf_push(arena, values, wf_string(arena, value));
    wf_set(arena, flags, name, values);
}

static int make_flags(bisect *self, wf_error *err)
{
    wf_arena *arena = self->arena;
    const wf_value *failure = self->options->failure;
    wf_value *stored = wf_map(arena);
    wf_extend(arena, stored, self->options->flags);
    WF_TRY(wf_add_stored_flags(stored, arena, self->c->engine,
                               &(wf_rerun_options){.earlier = &self->failed, .current = true}, err));
    wf_value *flags = wf_map(arena);
    WF_EACH(flag, stored) {
        if (!wf_word_in(flag->key, DROPPED_FLAGS))
            wf_set(arena, flags, flag->key, flag->value);
    }
    set_flag(arena, flags, "job", wf_text_at(failure, "job"));
    wf_set(arena, flags, "matrix", wf_value_get(failure, "matrix"));
    set_flag(arena, flags, "no-publish", "");
    if (wf_find(self->failed.record, "workflows")) /* the job has run, whichever files each commit changes */
        set_flag(arena, flags, "ignore-filters", "");
    self->flags = flags;
    return WF_OK;
}

int bisect_prepare_probes(bisect *self, wf_error *err)
{
    wf_arena *arena = self->arena;
    const wf_value *failure = self->options->failure;
    wf_value *sought = wf_pick(arena, failure, "step");
    wf_set_text(arena, sought, "id",
                wf_format(arena, "bisect %d at %" PRId64, (int)getpid(), wf_wall_time()));
    wf_set(arena, sought, "job", wf_value_get(failure, "local_id"));
    wf_set(arena, sought, "tests", self->tests);
    self->sought = sought;
    self->naming = wf_value_count(self->tests) ? BISECT_NAMES_UNTRIED : BISECT_NAMES_FAIL;
    self->machines = wf_map(arena);
    return make_flags(self, err);
}

/* Has a probe end at the search's deadline, unless its own --timeout comes first. *timeout is when that one
 * ends. */
static int limit_time(int64_t *timeout, const bisect *self, wf_error *err)
{
    double own;
    WF_TRY(cli_duration(&own, self->c, "timeout", err));
    *timeout = own > 0 ? wf_later(wf_now(), own) : WF_NEVER;
    if (self->options->deadline == WF_NEVER)
        return WF_OK;
    double left = (double)WF_MAX(self->options->deadline - wf_now(), 1);
    if (own == 0 || left < own)
        set_flag(self->arena, self->c->flags, "timeout", wf_format(self->arena, "%.3fs", left / 1000));
    return WF_OK;
}

/* Gives the failure's --matrix arguments, but for those with a value such as 2 or 2/4. */
static const wf_value *without_numbers(const bisect *self)
{
    wf_value *others = wf_array(self->arena);
    WF_EACH(argument, wf_value_get(self->flags, "matrix")) {
        const char *value = strchr(wf_value_text(argument->value), '=') + 1;
        if (value[strspn(value, "0123456789/")])
            wf_push(self->arena, others, argument->value);
    }
    return others;
}

static wf_value *flags_for(const bisect *self, bisect_step step, bisect_scope scope)
{
    wf_value *flags = wf_map(self->arena);
    wf_extend(self->arena, flags, self->flags);
    if (step.kind == BISECT_TRY_WARM)
        set_flag(self->arena, flags, "warm", "");
    if (scope == BISECT_NUMBERED_CELLS)
        wf_set(self->arena, flags, "matrix", without_numbers(self));
    if (scope != BISECT_NAMED_TESTS)
        return flags;
    wf_value *names = wf_array(self->arena);
    WF_EACH(test, self->tests)
        wf_push(self->arena, names, wf_string(self->arena, test->key));
    wf_set(self->arena, flags, "test", names);
    return flags;
}

static void remove_job_folder(wf_arena *arena, const char *folder)
{
    wf_error err;
    if (wf_remove_owned(wf_format(arena, "%s" WF_LAYERS_SUFFIX, folder), &err) < 0 ||
        wf_remove_owned(folder, &err) < 0)
        out_notice("%s; `wfrun gc` tries again", err.message);
    rmdir(wf_path_parent(arena, folder));
}

/* Removes the folders of a probe's jobs, but for one machine of each cell. */
static void tidy_after(bisect *self, const run_view *probe)
{
    wf_arena *arena = self->arena;
    const char *work = wf_store_path(arena, wf_engine_store(self->c->engine), "work",
                                     (uint64_t)wf_number_at(probe->run, "run"));
    wf_value *machines = wf_map(arena);
    WF_EACH(job, probe->jobs) {
        const char *folder = wf_path_join(arena, work, job->key);
        const char *name = wf_strdup(arena, wf_text_at(job->value, "name"));
        if (!wf_exists(folder))
            continue;
        if (!wf_flag_at(probe->run, "warm") || wf_find(machines, name)) {
            remove_job_folder(arena, folder);
            continue;
        }
        if (wf_find(self->machines, name))
            remove_job_folder(arena, wf_text_at(self->machines, name));
        wf_set_text(arena, machines, name, folder);
    }
    wf_extend(arena, self->machines, machines);
}

void bisect_clean_up(bisect *self)
{
    wf_arena *arena = self->arena;
    WF_EACH(machine, self->machines)
        remove_job_folder(arena, wf_value_text(machine->value));
    const wf_value *entries = wf_cache_list(arena, self->cache_folder);
    WF_EACH(entry, entries) {
        wf_error err;
        if (wf_starts_with(wf_text_at(entry->value, "changes"), wf_text_at(self->sought, "id")) &&
            wf_stored_archive_remove(wf_text_at(entry->value, "path"), &err) < 0)
            out_notice("%s", err.message);
    }
}

/* A probe's events, and the first error in its workflow. */
typedef struct probe_events {
    run_view view;
    const char *fault;
} probe_events;

static int on_event(const wf_value *event, void *user)
{
    probe_events *events = user;
    wf_arena *arena = &events->view.arena;
    if (!events->fault && wf_streq(wf_text_at(event, "type"), "fault") &&
        has_result(event, "severity", "error")) {
        const char *line = cli_diagnostic_line(arena, event);
        events->fault = wf_strndup(arena, line, strcspn(line, "\n"));
    }
    run_view_add(&events->view, event);
    return 0;
}

static int check_stop(const bisect *self, wf_error *err)
{
    if (cli_caught_signal())
        return wf_fail(err, WF_ESTOPPED, "it was interrupted");
    if (wf_now() >= self->options->deadline)
        return wf_fail(err, WF_ESTOPPED, BISECT_OUT_OF_TIME);
    return WF_OK;
}

/* Runs the job by the flags in self->c, and judges it. */
static int run_and_judge(bisect_verdict *out, bisect *self, bisect_scope scope, probe_events *events,
                         wf_error *err)
{
    cli_listener listener = {.on_event = on_event, .user = events, .is_alone = true};
    int64_t timeout;
    WF_TRY(check_stop(self, err));
    WF_TRY(limit_time(&timeout, self, err));
    cli_follow_run_with(self->c, cli_stored_workflow(self->c, &self->failed), NULL, &listener);
    tidy_after(self, &events->view);
    WF_TRY(check_stop(self, err));
    int refusal = listener.refusal.code;
    if (refusal == WF_ESYSTEM || refusal == WF_ENOMEM) /* no commit is the cause of these */
        return wf_fail(err, refusal, "%s", listener.refusal.message);
    if (refusal) {
        const char *reason = events->fault ? events->fault : listener.refusal.message;
        *out = (bisect_verdict){.result = BISECT_UNTESTABLE, .reason = wf_strdup(self->arena, reason)};
        return WF_OK;
    }
    bool has_timed_out = wf_now() >= timeout && has_result(events->view.run, "result", "cancelled");
    if (has_timed_out && !wf_flag_at(self->options->failure, "is_hang"))
        *out = (bisect_verdict){.result = BISECT_UNTESTABLE, .reason = "the run reached its --timeout"};
    else
        *out = bisect_judge(self, scope, &events->view);
    out->run = (uint64_t)wf_number_at(events->view.run, "run");
    return wf_arena_check(&events->view.arena, err);
}

/* Adds a probe to the outcome's `runs`, and shows it. */
static void note_probe(bisect *self, bisect_step step, const bisect_verdict *verdict, int64_t began)
{
    static const char *const words[] = {
        [BISECT_PASSES] = "passes", [BISECT_FAILS] = "fails", [BISECT_UNTESTABLE] = "untestable"};
    wf_arena *arena = self->arena;
    const wf_value *commit = wf_value_at(self->commits, step.commit);
    wf_value *probe = wf_pick(arena, commit, "commit");
    bool is_warm = step.kind == BISECT_TRY_WARM;
    const char *run = "no run";
    if (verdict->run) {
        wf_set_number(arena, probe, "run", (double)verdict->run);
        run = wf_format(arena, "run %" PRIu64, verdict->run);
    }
    wf_set(arena, probe, "warm", wf_bool(is_warm));
    wf_set_text(arena, probe, "result", words[verdict->result]);
    wf_set_text(arena, probe, "reason", verdict->reason);
    wf_set_number(arena, probe, "duration_ms", (double)(wf_now() - began));
    wf_push(arena, self->probes, probe);
    bisect_say(self, "  %-10s  %-7s  %-5s  %6s  %.8s %s", words[verdict->result], run,
               is_warm ? "warm" : "clean", out_duration(arena, (double)(wf_now() - began)),
               wf_text_at(commit, "commit"), verdict->reason ? verdict->reason : bisect_title(arena, commit));
}

static int probe_once(bisect_verdict *out, bisect *self, bisect_step step, bisect_scope scope, wf_error *err)
{
    cli *c = self->c;
    wf_value *own_flags = c->flags;
    wf_probe probe = {.failed = &self->failed,
                      .commit = wf_text_at(wf_value_at(self->commits, step.commit), "commit"),
                      .search = self->sought,
                      .is_repeated = self->repeats > 1};
    probe_events events = {0};
    int64_t began = wf_now();
    run_view_init(&events.view, wf_engine_store(c->engine));
    c->flags = flags_for(self, step, scope);
    c->probe = &probe;
    int status = run_and_judge(out, self, scope, &events, err);
    c->flags = own_flags;
    c->probe = NULL;
    run_view_free(&events.view);
    WF_TRY(status);
    if (out->run || scope != BISECT_NAMED_TESTS)
        note_probe(self, step, out, began);
    return wf_arena_check(self->arena, err);
}

static int probe_named_tests(bisect_verdict *out, bisect *self, bisect_step step, wf_error *err)
{
    WF_TRY(probe_once(out, self, step, BISECT_NAMED_TESTS, err));
    if (!out->run) /* it may be --test that was refused, as by a job without reports */
        return probe_once(out, self, step, BISECT_WHOLE_JOB, err);
    if (out->ran_all_tests)
        self->naming = BISECT_NAMES_WORK;
    if (self->naming == BISECT_NAMES_WORK)
        return WF_OK;
    /* The whole job shows whether the commit lacks a test, or --test does not find it by that name. */
    WF_TRY(probe_once(out, self, step, BISECT_WHOLE_JOB, err));
    if (out->result != BISECT_UNTESTABLE)
        self->naming = out->ran_all_tests ? BISECT_NAMES_FAIL : BISECT_NAMES_WORK;
    return WF_OK;
}

/* A clean probe runs all the job's tests, since one may fail only after another, or only alone. Before it
 * takes a test not to exist, it looks in the cells that may be shards under another key than `shard`. */
static int probe_clean(bisect_verdict *out, bisect *self, bisect_step step, wf_error *err)
{
    WF_TRY(probe_once(out, self, step, BISECT_WHOLE_JOB, err));
    bool lacks_test = out->result == BISECT_PASSES && wf_value_count(self->tests) && !out->ran_all_tests;
    if (!lacks_test ||
        wf_value_count(without_numbers(self)) == wf_value_count(wf_value_get(self->flags, "matrix")))
        return WF_OK;
    return probe_once(out, self, step, BISECT_NUMBERED_CELLS, err);
}

int bisect_probe(bisect_verdict *out, bisect *self, bisect_step step, wf_error *err)
{
    if (step.kind == BISECT_TRY_CLEAN)
        return probe_clean(out, self, step, err);
    if (self->naming == BISECT_NAMES_FAIL)
        return probe_once(out, self, step, BISECT_WHOLE_JOB, err);
    return probe_named_tests(out, self, step, err);
}
