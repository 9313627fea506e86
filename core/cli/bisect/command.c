/* wfrun bisect. */
#include "cli/bisect/bisect.h"

#include "base/json.h"
#include "cli/commands/rerun.h"
#include "cli/console/output.h"
#include "cli/inspect/stored.h"
#include "junit/test_name.h"

#include <inttypes.h>

/* The flags that are about the search, and not for its runs. */
#define OWN_FLAGS "job matrix test good repeat timeout quiet json directory"

/* Gives those of a failure's tests that --test means, or without that flag all. */
static const wf_value *chosen_tests(cli *c, const wf_value *failure)
{
    const wf_value *tests = wf_value_get(failure, "tests");
    if (!cli_has(c, "test"))
        return tests;
    wf_value *chosen = wf_map(&c->arena);
    WF_EACH(name, wf_value_get(c->flags, "test")) {
        wf_name_fit best = WF_FIT_NONE;
        WF_EACH(test, tests)
            best = WF_MAX(best, wf_test_name_fit(wf_value_text(name->value), test->key));
        if (best == WF_FIT_NONE)
            return NULL;
        WF_EACH(test, tests) {
            if (wf_test_name_fit(wf_value_text(name->value), test->key) == best)
                wf_set(&c->arena, chosen, test->key, test->value);
        }
    }
    return chosen;
}

static bool is_chosen(cli *c, const stored_run *run, const wf_value *failure)
{
    if (wf_flag_at(failure, "is_minor") && !cli_has(c, "job") && !cli_has(c, "test"))
        return false;
    WF_EACH(cell, wf_value_get(failure, "cells")) {
        if (stored_selects(run, cell->value))
            return chosen_tests(c, failure) != NULL;
    }
    return false;
}

static int fail_no_failure(const cli *c, const stored_run *run, wf_error *err)
{
    const char *result = wf_text_at(run->record, "result");
    if (cli_has(c, "test"))
        return wf_fail(err, WF_ENOTFOUND,
                       "no job of run %" PRIu64
                       " has failed in each test that --test names; `wfrun show %" PRIu64
                       "` lists the failed tests",
                       run->id, run->id);
    if (cli_has(c, "job") || cli_has(c, "matrix"))
        return wf_fail(err, WF_ENOTFOUND, "none of those jobs failed in run %" PRIu64, run->id);
    if (wf_streq(result, "success"))
        return wf_fail(err, WF_ENOTFOUND,
                       "run %" PRIu64 " passed, so there is nothing to bisect; `wfrun runs` lists the others",
                       run->id);
    return wf_fail(err, WF_ENOTFOUND,
                   "no job failed in run %" PRIu64 ", whose result is '%s', so there is nothing to bisect",
                   run->id, result);
}

/* Sets the failure and tests to search for: the first that the flags leave. Adds the names of the other
 * jobs that failed to `others`, as keys. */
static int choose_failure(bisect_options *options, wf_value *others, cli *c, const stored_run *run,
                          wf_error *err)
{
    const wf_value *failures = bisect_failures(&c->arena, &run->view);
    WF_TRY(stored_check_selection(run, err));
    WF_EACH(failure, failures) {
        if (!is_chosen(c, run, failure->value))
            continue;
        if (options->failure)
            wf_set(&c->arena, others, wf_text_at(failure->value, "name"), NULL);
        else
            options->failure = failure->value;
    }
    if (!options->failure)
        return fail_no_failure(c, run, err);
    options->tests = chosen_tests(c, options->failure);
    return WF_OK;
}

static int read_flags(bisect_options *options, cli *c, wf_error *err)
{
    double limit;
    WF_TRY(cli_count(&options->repeat, c, "repeat", 1, err));
    WF_TRY(cli_duration(&limit, c, "timeout", err));
    options->deadline = limit > 0 ? wf_later(wf_now(), limit) : WF_NEVER;
    options->good = cli_value(c, "good");
    options->shows_progress = !c->json && !cli_has(c, "quiet");
    wf_value *flags = wf_map(&c->arena);
    WF_EACH(flag, c->flags) {
        if (!wf_word_in(flag->key, OWN_FLAGS))
            wf_set(&c->arena, flags, flag->key, flag->value);
    }
    options->flags = flags;
    wf_options checked;
    return cli_options(&checked, c, err);
}

/* Names what else has failed, and is not explained by the outcome. */
static void print_rest(cli *c, const bisect_options *options, const wf_value *outcome, const wf_value *others)
{
    const wf_value *tests = bisect_other_tests(&c->arena, options->tests, outcome);
    if (wf_value_count(tests))
        out_printf("Other tests failed too, for which --test searches: %s\n", wf_key_list(&c->arena, tests));
    if (wf_value_count(others))
        out_printf("Other jobs failed too, for which --job or --matrix searches: %s\n",
                   wf_key_list(&c->arena, others));
}

static int search_and_print(bool *has_found, cli *c, const stored_run *run, wf_error *err)
{
    bisect_options options = {.run = run->id, .view = &run->view};
    wf_value *others = wf_map(&c->arena);
    WF_TRY(read_flags(&options, c, err));
    WF_TRY(choose_failure(&options, others, c, run, err));
    cli_catch_signals(NULL);
    const wf_value *outcome = bisect_run(c, &options);
    if (wf_find(outcome, "error"))
        return wf_fail(err, WF_EINVAL, "%s", wf_text_at(outcome, "error"));
    *has_found = wf_find(outcome, "commit");
    if (c->json) {
        out_json(outcome, WF_JSON_INDENT);
        return WF_OK;
    }
    if (options.shows_progress)
        out_printf("\n");
    bisect_print(&c->arena, outcome);
    print_rest(c, &options, outcome, others);
    return WF_OK;
}

int cli_bisect(cli *c)
{
    wf_stored_run entered;
    stored_run run;
    wf_error err;
    bool has_found = false;
    if (cli_enter_run(&entered, c, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    int status = stored_open(&run, c, wf_format(&c->arena, "%" PRIu64, entered.id), &err);
    if (status == 0)
        status = search_and_print(&has_found, c, &run, &err);
    stored_close(&run);
    if (has_found)
        return 0;
    int exit_status = status < 0 ? out_fail(EXIT_UNUSABLE, "%s", err.message) : EXIT_FAILED;
    return cli_caught_signal() ? EXIT_SIGNAL + cli_caught_signal() : exit_status;
}
