/* --bisect: searches for the commits that have caused a red night's failures, and remembers them for as long
 * as those failures last. */
#include "cli/nightly/internal.h"

#include "api/api.h"
#include "cli/bisect/bisect.h"
#include "cli/console/output.h"
#include "git/history.h"
#include "git/snapshot.h"

#define DEFAULT_LIMIT_MS 3600000.0

/* A night's searches. */
typedef struct inquiry {
    night *tonight;
    wf_arena *arena;
    const wf_value *snapshot; /* tonight's */
    bisect_options options;
    wf_value
        *outcomes; /* so far, each with its failure's `id` and `step`, and the `cells` that it stands for */
} inquiry;

int night_bisect_limit(double *out, const cli *c, wf_error *err)
{
    if (cli_has(c, "bisect-timeout") && !cli_has(c, "bisect"))
        return wf_fail(err, WF_EINVAL, "--bisect-timeout goes with --bisect");
    WF_TRY(cli_duration(out, c, "bisect-timeout", err));
    if (*out <= 0)
        *out = DEFAULT_LIMIT_MS;
    return WF_OK;
}

static const char *sought_cell(const inquiry *self)
{
    return wf_text_at(self->options.failure, "name");
}

/* Tells whether an outcome is about some of what is sought, in whichever cell: one of its tests, or else the
 * same step. */
static bool is_about(const inquiry *self, const wf_value *outcome)
{
    const wf_value *failure = self->options.failure;
    const wf_value *tests = self->options.tests;
    if (!wf_streq(wf_text_at(outcome, "id"), wf_text_at(failure, "local_id")) ||
        !wf_streq(wf_text_at(outcome, "file"), wf_text_at(failure, "file")))
        return false;
    if (wf_value_count(tests))
        return wf_value_count(bisect_other_tests(self->arena, tests, outcome)) < wf_value_count(tests);
    return !wf_value_count(wf_value_get(outcome, "tests")) &&
           wf_streq(wf_text_at(outcome, "step"), wf_text_at(failure, "step"));
}

/* Gives those of an outcome's tests that are sought. */
static const wf_value *sought_among(const inquiry *self, const wf_value *outcome)
{
    wf_value *names = wf_array(self->arena);
    WF_EACH(name, wf_value_get(outcome, "tests")) {
        if (wf_find(self->options.tests, wf_value_text(name->value)))
            wf_push(self->arena, names, name->value);
    }
    return names;
}

/* Gives what an earlier night has found for some of what is sought, if the branch still has that commit. */
static const wf_value *recall(const inquiry *self)
{
    WF_EACH(entry, wf_value_get(self->tonight->history, "culprits")) {
        if (!is_about(self, entry->value) || !wf_streq(wf_text_at(entry->value, "job"), sought_cell(self)))
            continue;
        wf_git_relation relation = wf_git_relate(self->snapshot, wf_text_at(entry->value, "commit"),
                                                 wf_snapshot_sha(self->snapshot));
        if (relation != WF_GIT_SAME && relation != WF_GIT_ANCESTOR)
            continue;
        wf_value *known = wf_object_clone(self->arena, entry->value);
        wf_set(self->arena, known, "tests", sought_among(self, entry->value));
        return known;
    }
    return NULL;
}

/* Searches since the night before, and if that finds nothing, since the last green one. The longer range may
 * also hold a commit that caused the same failure once, which has been mended since. */
static const wf_value *search_nights(const inquiry *self)
{
    const wf_value *history = self->tonight->history;
    const char *green = wf_get_text(wf_value_get(history, "green"), "commit");
    bisect_options options = self->options;
    options.good = wf_get_text(history, "commit");
    if (options.good && !wf_streq(options.good, green)) {
        const wf_value *outcome = bisect_run(self->tonight->c, &options);
        if (wf_find(outcome, "failed_in") || wf_now() >= options.deadline)
            return outcome;
    }
    options.good = green;
    return bisect_run(self->tonight->c, &options);
}

static const wf_value *search(const inquiry *self)
{
    const wf_value *failure = self->options.failure;
    wf_value *outcome = wf_object_clone(self->arena, search_nights(self));
    wf_extend(self->arena, outcome, wf_pick(self->arena, failure, "file step"));
    wf_set(self->arena, outcome, "id", wf_value_get(failure, "local_id"));
    wf_set(self->arena, outcome, "cells", wf_map(self->arena));
    return outcome;
}

/* Tells whether an outcome stands for the sought cell too. One commit tends to break all cells, so it does
 * for those that failed in the same way on the night of its search, but not for one that has broken since. */
static bool covers(const inquiry *self, const wf_value *outcome)
{
    wf_value *cells = (wf_value *)wf_value_get(outcome, "cells");
    if (!is_about(self, outcome))
        return false;
    if (wf_number_at(outcome, "run") == (double)self->options.run)
        wf_set(self->arena, cells, sought_cell(self), wf_bool(true));
    return wf_find(cells, sought_cell(self));
}

/* Gives an outcome for some of what is sought: one that tonight has already, a known one, or a new one. */
static const wf_value *explain_some(inquiry *self)
{
    const wf_value *outcome = recall(self);
    WF_EACH(known, self->outcomes) {
        bool is_own = wf_streq(wf_text_at(known->value, "job"), sought_cell(self));
        if ((is_own || !outcome) && covers(self, known->value))
            return known->value;
    }
    if (!outcome)
        outcome = search(self);
    wf_push(self->arena, self->outcomes, outcome);
    return outcome;
}

/* A failure's tests may have been broken by several commits, each of which takes a search. */
static void explain(inquiry *self, const wf_value *failure)
{
    self->options.failure = failure;
    self->options.tests = wf_value_get(failure, "tests");
    size_t before;
    do {
        before = wf_value_count(self->options.tests);
        self->options.tests = bisect_other_tests(self->arena, self->options.tests, explain_some(self));
    } while (wf_value_count(self->options.tests) && wf_value_count(self->options.tests) < before);
}

static void remember(const inquiry *self)
{
    wf_value *culprits = wf_array(self->arena);
    WF_EACH(outcome, self->outcomes) {
        if (wf_find(outcome->value, "commit"))
            wf_push(self->arena, culprits,
                    wf_pick(self->arena, outcome->value,
                            "run file id step job cells tests commit author email subject"));
    }
    wf_set(self->arena, self->tonight->history, "culprits", culprits);
}

static const char *describe(const inquiry *self)
{
    WF_AUTO_BUF wf_buf text = {0};
    out_capture(&text);
    WF_EACH(outcome, self->outcomes) {
        double run = wf_number_at(outcome->value, "run");
        out_printf("\n");
        bisect_print(self->arena, outcome->value);
        if (run != (double)self->options.run)
            out_printf("That was found on the night of run %.0f.\n", run);
    }
    out_capture(NULL);
    return wf_buf_keep(&text, self->arena);
}

const char *night_find_culprits(night *tonight)
{
    cli *c = tonight->c;
    uint64_t run = (uint64_t)wf_number_at(tonight->view.run, "run");
    const wf_value *record;
    double limit;
    wf_error err;
    if (night_bisect_limit(&limit, c, &err) < 0 ||
        wf_store_read_run(&record, &c->arena, wf_engine_store(c->engine), run, &err) < 0)
        return wf_format(&c->arena, "\nBisect could not start: %s\n", err.message);
    inquiry self = {
        .tonight = tonight,
        .arena = &c->arena,
        .snapshot = wf_value_get(record, "snapshot"),
        .options = {.run = run,
                    .view = &tonight->view,
                    .flags = wf_pick(&c->arena, c->flags, "secret env var input"), /* not all are stored */
                    .deadline = wf_later(wf_now(), limit)},
        .outcomes = wf_array(&c->arena)};
    const wf_value *failures = bisect_failures(&c->arena, &tonight->view);
    WF_EACH(failure, failures) {
        if (!wf_flag_at(failure->value, "is_minor"))
            explain(&self, failure->value);
    }
    remember(&self);
    return describe(&self);
}
