/* wfrun rerun. */
#include "cli/commands/rerun.h"

#include "api/api.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "options/options.h"

#include <inttypes.h>

int cli_enter_repository(cli *c, const wf_rerun_options *options, wf_error *err)
{
    int status = wf_engine_enter_run(&c->engine, options, err);
    c->cwd = wf_engine_cwd(c->engine);
    c->root = wf_engine_root(c->engine);
    return status;
}

int cli_enter_run(wf_stored_run *out, cli *c, wf_error *err)
{
    uint64_t id;
    WF_TRY(wf_store_find_run(&id, wf_engine_store(c->engine), c->root, cli_operand(c, 0), err));
    WF_TRY(wf_stored_run_read(out, &c->arena, wf_engine_store(c->engine), id, err));
    return cli_enter_repository(c, &(wf_rerun_options){.earlier = out}, err);
}

int cli_rerun_options(wf_rerun_options *options, wf_stored_run *earlier, cli *c, uint64_t id, wf_error *err)
{
    wf_value *matrix = wf_object(&c->arena);
    WF_TRY(wf_stored_run_read(earlier, &c->arena, wf_engine_store(c->engine), id, err));
    WF_TRY(wf_read_matrix_filter(matrix, &c->arena,
                                 wf_string_list(&c->arena, wf_value_get(c->flags, "matrix")), err));
    *options = (wf_rerun_options){.earlier = earlier,
                                  .current = cli_has(c, "current") || cli_has(c, "ref"),
                                  .failed_only = cli_has(c, "failed") || cli_has(c, "from-step"),
                                  .jobs = wf_value_get(c->flags, "job"),
                                  .matrix = matrix,
                                  .from_step = cli_value(c, "from-step")};
    if (!options->current && (cli_has(c, "event") || cli_has(c, "payload") || cli_has(c, "ignore-filters")))
        return wf_fail(
            err, WF_EINVAL,
            "--event, --payload and --ignore-filters make another run than the stored one; add --current or --ref");
    return WF_OK;
}

const char *cli_stored_workflow(cli *c, const wf_stored_run *earlier)
{
    const char *directory = wf_text_at(earlier->record, "directory");
    const char *path = wf_text_at(earlier->record, "path");
    bool has_other_event = cli_has(c, "event") && !wf_event_starts_all(cli_value(c, "event"));
    if (wf_find(earlier->record, "workflows") && has_other_event)
        return wf_path_resolve(&c->arena, c->root, wf_text_at(earlier->record, "file"));
    if (wf_streq(directory, c->cwd))
        return path;
    const char *whole = wf_path_resolve(&c->arena, directory, path);
    return wf_ends_with(path, "/") ? wf_format(&c->arena, "%s/", whole) : whole;
}

static void print_failure_rate(cli *c, uint64_t failures, uint64_t runs)
{
    const char *line =
        wf_format(&c->arena, "%" PRIu64 " of %s failed (%.0f%%).\n", failures,
                  out_plural(&c->arena, (double)runs, "run"), 100 * (double)failures / (double)runs);
    if (c->json)
        out_error_text(line);
    else
        out_printf("\n%s", line);
}

/* Tells whether an exit status means that a run could not start, or that a signal ended it. */
static bool ends_repeating(int status)
{
    return status == EXIT_UNUSABLE || status >= EXIT_SIGNAL;
}

/* Reruns up to `most` times, and gives the exit status of them all. */
static int repeat(cli *c, const wf_rerun_options *options, uint64_t most)
{
    bool until_failure = cli_has(c, "until-failure");
    uint64_t runs = 0;
    uint64_t failures = 0;
    bool any_incomplete = false;
    int status = 0;
    while (runs < most && !(until_failure && failures)) {
        status = cli_follow_run(c, cli_stored_workflow(c, options->earlier), options);
        if (ends_repeating(status))
            break;
        runs++;
        if (status == EXIT_FAILED)
            failures++;
        else if (status == EXIT_INCOMPLETE)
            any_incomplete = true;
    }
    if (runs && (until_failure || cli_has(c, "repeat")))
        print_failure_rate(c, failures, runs);
    if (ends_repeating(status))
        return status;
    if (failures)
        return EXIT_FAILED;
    return any_incomplete ? EXIT_INCOMPLETE : 0;
}

static int prepare_rerun(wf_rerun_options *options, wf_stored_run *earlier, cli *c, uint64_t id,
                         wf_error *err)
{
    WF_TRY(cli_rerun_options(options, earlier, c, id, err));
    WF_TRY(cli_enter_repository(c, options, err));
    return wf_add_stored_flags(c->flags, &c->arena, c->engine, options, err);
}

int cli_rerun_stored(cli *c, uint64_t id, const wf_value *asked)
{
    wf_stored_run earlier;
    wf_rerun_options options;
    wf_error err;
    uint64_t most = cli_has(c, "until-failure") ? UINT64_MAX : 1;
    if (cli_count(&most, c, "repeat", 1, &err) < 0 || prepare_rerun(&options, &earlier, c, id, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    if (most > 1 && options.from_step)
        return out_fail(EXIT_UNUSABLE, "--from-step uses the workspace up, so it cannot be repeated");
    options.asked = asked;
    options.is_repeated = most > 1;
    return repeat(c, &options, most);
}

/* If a run was a `rerun --test`, gives the whole run that it came from, unless the user asks for the same
 * tests again. Otherwise `rerun --current` would take a few tests for all. */
static uint64_t whole_run_behind(cli *c, uint64_t latest)
{
    const char *typed = wf_json_text(&c->arena, wf_value_get(c->flags, "test"), 0);
    const wf_value *record;
    wf_error ignored; /* the latest run will then do */
    for (uint64_t id = latest;
         wf_store_read_run(&record, &c->arena, wf_engine_store(c->engine), id, &ignored) == 0;) {
        const wf_value *tests = wf_value_get(record, "only_tests");
        uint64_t earlier = (uint64_t)wf_number_at(record, "rerun_of");
        if (!tests || wf_streq(wf_json_text(&c->arena, tests, 0), typed))
            return id;
        if (!earlier || earlier >= id)
            break;
        id = earlier;
    }
    return latest;
}

int cli_rerun(cli *c)
{
    uint64_t id;
    wf_error err;
    if (wf_store_find_run(&id, wf_engine_store(c->engine), c->root, cli_operand(c, 0), &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    uint64_t latest = id;
    if (!cli_operand(c, 0))
        id = whole_run_behind(c, latest);
    if (id != latest)
        out_error_text(wf_format(&c->arena,
                                 "Run %" PRIu64 " was limited by --test, so this repeats run %" PRIu64 ".\n",
                                 latest, id));
    return cli_rerun_stored(c, id, wf_value_get(c->flags, "job"));
}
