/* Drives one search: tries the commits that search.h asks for, and turns its conclusion into an outcome. */
#include "cli/bisect/internal.h"

#include "api/api.h"
#include "cli/console/output.h"

#include <inttypes.h>

enum { MAX_DESCRIBED = 20, RECHECKS = 2 };

static const wf_value *commit_at(const bisect *self, size_t position)
{
    return wf_value_at(self->commits, position);
}

static const char *id_at(const bisect *self, size_t position)
{
    return wf_text_at(commit_at(self, position), "commit");
}

static wf_value *new_outcome(wf_arena *arena, const bisect *self)
{
    wf_value *outcome = bisect_new_outcome(arena, self->options, self->tests);
    wf_set_text(arena, outcome, "good", id_at(self, self->search.good));
    wf_set_text(arena, outcome, "bad", id_at(self, self->search.count - 1));
    wf_set(arena, outcome, "runs", self->probes);
    return outcome;
}

static const char *subject_of(const bisect *self)
{
    return bisect_subject(self->arena, new_outcome(self->arena, self));
}

/* Gives the outcome of a search that has found no one commit. */
static const wf_value *with_candidates(wf_arena *arena, const bisect *self, const char *reason)
{
    wf_value *outcome = new_outcome(arena, self);
    wf_value *candidates = wf_array(arena);
    wf_value *described = wf_array(arena);
    for (size_t i = self->search.count; i--;) {
        if (!self->search.commits[i].is_candidate)
            continue;
        wf_push(arena, candidates, wf_value_get(commit_at(self, i), "commit"));
        if (wf_value_count(described) < MAX_DESCRIBED)
            wf_push(arena, described,
                    wf_pick(arena, commit_at(self, i), "commit author email subject made_up"));
    }
    wf_set(arena, outcome, "candidates", candidates);
    wf_set(arena, outcome, "described", described);
    wf_set_text(arena, outcome, "reason", reason);
    return outcome;
}

static const wf_value *found(const bisect *self, size_t position)
{
    const wf_value *commit = commit_at(self, position);
    wf_value *outcome = new_outcome(self->arena, self);
    if (wf_find(commit, "made_up"))
        wf_set(self->arena, outcome, "cause", wf_value_get(commit, "made_up"));
    else
        wf_extend(self->arena, outcome, wf_pick(self->arena, commit, "commit author email subject"));
    if (wf_value_get(commit, "failed_tests"))
        wf_set(self->arena, outcome, "tests", wf_value_get(commit, "failed_tests"));
    wf_set(self->arena, outcome, "failed_in", wf_value_get(commit, "run"));
    return outcome;
}

/* Names a parent of the failing commit that cannot be tested, with the reason. */
static const char *why_unsure(const bisect *self, size_t position)
{
    const bisect_commit *commit = &self->search.commits[position];
    size_t i = 0;
    while (self->search.commits[commit->parents[i]].result != BISECT_UNTESTABLE)
        i++;
    return wf_format(self->arena, "%.8s cannot be tested (%s)", id_at(self, commit->parents[i]),
                     wf_text_at(commit_at(self, commit->parents[i]), "reason"));
}

/* Gives what may explain a good end that fails. */
static const char *old_failure_hint(const bisect *self)
{
    if (self->decisive == BISECT_FAILS)
        return "it is flaky there as well, so name an earlier commit with --good";
    if (wf_flag_at(self->snapshot, "dirty"))
        return "the cause is older or outside the repository, or the job needs some of the uncommitted work";
    return "the cause is older or outside the repository";
}

static int fail_old_failure(const bisect *self, size_t position, wf_error *err)
{
    const char *subject = subject_of(self);
    double run = wf_number_at(commit_at(self, position), "run");
    const char *good = id_at(self, self->search.good);
    if (position == self->search.good)
        return wf_fail(err, WF_EINVAL, "the good end fails too: %s failed on %.8s, in run %.0f; %s", subject,
                       good, run, old_failure_hint(self));
    return wf_fail(
        err, WF_EINVAL,
        "%s also failed on %.8s, in run %.0f, and the good end %.8s descends from that; so the failure is "
        "older, and was mended on that line only. Name an earlier commit with --good",
        subject, id_at(self, position), run, good);
}

static int fail_no_failure(const bisect *self, size_t position, wf_error *err)
{
    const wf_value *commit = commit_at(self, position);
    if (self->search.commits[position].result == BISECT_UNTESTABLE)
        return wf_fail(err, WF_EINVAL, "the bad end, %.8s, cannot be tested: %s", id_at(self, position),
                       wf_text_at(commit, "reason"));
    const char *hint = "; --repeat N tries each commit N times";
    if (self->repeats > 1)
        hint = "";
    return wf_fail(
        err, WF_EINVAL,
        "the bad end does not fail again: %s passed on %.8s, in run %.0f. So the failure of run %" PRIu64
        " was flaky, or had a cause outside the repository%s",
        subject_of(self), id_at(self, position), wf_number_at(commit, "run"), self->failed.id, hint);
}

static int conclude(const wf_value **outcome, const bisect *self, bisect_step step, wf_error *err)
{
    if (step.kind == BISECT_OLD_FAILURE)
        return fail_old_failure(self, step.commit, err);
    if (step.kind == BISECT_NO_FAILURE)
        return fail_no_failure(self, step.commit, err);
    if (step.kind == BISECT_FOUND)
        *outcome = found(self, step.commit);
    else
        *outcome = with_candidates(self->arena, self, why_unsure(self, step.commit));
    return wf_arena_check(self->arena, err);
}

/* Runs the commit that was found again, if a warm and a clean run have disagreed. The cause of that may be a
 * flaky failure, and a search by single runs would then blame the first commit on which that strikes. */
static int rule_out_chance(bisect *self, size_t position, wf_error *err)
{
    bool is_in_doubt = self->search.is_all_clean && self->repeats == 1 && !self->options->repeat;
    for (int i = 0; is_in_doubt && i < RECHECKS; i++) {
        bisect_verdict verdict;
        WF_TRY(bisect_probe(&verdict, self, (bisect_step){BISECT_TRY_CLEAN, position}, err));
        if (verdict.result == BISECT_PASSES)
            return wf_fail(err, WF_EINVAL,
                           "the failure is flaky: on %.8s, %s failed in run %.0f and passed in run %" PRIu64
                           "; --repeat N tries each commit N times",
                           id_at(self, position), subject_of(self),
                           wf_number_at(commit_at(self, position), "run"), verdict.run);
    }
    return WF_OK;
}

static bisect_step next_step(bisect *self)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    bisect_step step = bisect_next(&self->search);
    self->options->on_progress(with_candidates(&scratch, self, BISECT_OUT_OF_TIME), self->options->user);
    return step;
}

static void announce(const bisect *self)
{
    size_t count = 0;
    for (size_t i = 0; i < self->search.count; i++)
        count += self->search.commits[i].is_candidate;
    const char *green = "";
    if (self->green_run)
        green = wf_format(self->arena, ", which passed in run %" PRIu64, self->green_run);
    bisect_say(self, "In run %" PRIu64 ", %s failed. Searching %s after %.8s%s", self->failed.id,
               subject_of(self), out_plural(self->arena, (double)count, "commit"),
               id_at(self, self->search.good), green);
}

static int search(const wf_value **outcome, bisect *self, double flake_rate, wf_error *err)
{
    next_step(self);
    announce(self);
    WF_TRY(bisect_plan_repeats(self, flake_rate, err));
    for (;;) {
        bisect_result result;
        bisect_step step = next_step(self);
        if (step.kind == BISECT_FOUND)
            WF_TRY(rule_out_chance(self, step.commit, err));
        if (step.kind != BISECT_TRY_WARM && step.kind != BISECT_TRY_CLEAN)
            return conclude(outcome, self, step, err);
        WF_TRY(bisect_try(&result, self, step, err));
        if (bisect_record(&self->search, step, result))
            bisect_say(self, "The warm run gave another result, so the search goes on with clean runs");
    }
}

static int open_run(bisect *self, wf_error *err)
{
    const wf_store *store = wf_engine_store(self->c->engine);
    WF_TRY(wf_stored_run_read(&self->failed, self->arena, store, self->options->run, err));
    if (self->failed.imported)
        return wf_fail(
            err, WF_EINVAL,
            "run %" PRIu64
            " came from a bundle or from GitHub; run its workflow here with --ref, and bisect that run",
            self->failed.id);
    self->snapshot = wf_value_get(self->failed.record, "snapshot");
    self->cache_folder =
        wf_store_cache(self->arena, store, wf_get_text(self->snapshot, "origin"), self->c->root);
    return WF_OK;
}

int bisect_run_here(const wf_value **outcome, cli *c, const bisect_options *options, wf_error *err)
{
    bisect self = {.c = c,
                   .arena = &c->arena,
                   .options = options,
                   .tests = options->tests,
                   .probes = wf_array(&c->arena)};
    WF_TRY(open_run(&self, err));
    WF_TRY(bisect_choose_ends(&self, err));
    double flake_rate = bisect_drop_flaky_tests(&self);
    WF_TRY(bisect_prepare_probes(&self, err));
    int status = search(outcome, &self, flake_rate, err);
    bisect_clean_up(&self);
    if (status != WF_ESTOPPED)
        return status;
    *outcome = with_candidates(self.arena, &self, wf_strdup(self.arena, err->message));
    return wf_arena_check(self.arena, err);
}
