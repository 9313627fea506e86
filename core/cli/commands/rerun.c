/* wfrun rerun and shell. */
#include "cli/cli.h"

#include "api/private.h"
#include "cli/commands/cluster_worker.h"
#include "cli/console/output.h"
#include "cli/repro/bundle.h"
#include "options/options.h"

#include <inttypes.h>

/* Moves the command into the earlier run's repository. */
static int enter_repository(cli *c, const wf_rerun_options *options, wf_error *err)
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
    return enter_repository(c, &(wf_rerun_options){out}, err);
}

static int read_options(wf_rerun_options *options, wf_stored_run *earlier, cli *c, uint64_t id, wf_error *err)
{
    wf_value *matrix = wf_object(&c->arena);
    WF_TRY(wf_stored_run_read(earlier, &c->arena, wf_engine_store(c->engine), id, err));
    WF_TRY(wf_read_matrix_filter(matrix, &c->arena,
                                 wf_string_list(&c->arena, wf_value_get(c->flags, "matrix")), err));
    *options = (wf_rerun_options){earlier,
                                  cli_has(c, "current") || cli_has(c, "ref"),
                                  cli_has(c, "failed") || cli_has(c, "from-step"),
                                  wf_value_get(c->flags, "job"),
                                  matrix,
                                  cli_value(c, "from-step")};
    if (!options->current && (cli_has(c, "event") || cli_has(c, "payload")))
        return wf_fail(err, WF_EINVAL,
                       "--event and --payload make another run than the stored one; add --current or --ref");
    return WF_OK;
}

static const char *path_of(cli *c, const wf_stored_run *earlier)
{
    const char *directory = wf_text_at(earlier->record, "directory"),
               *path = wf_text_at(earlier->record, "path");
    return wf_streq(directory, c->cwd) ? path : wf_path_resolve(&c->arena, directory, path);
}

static int repeat(cli *c, const wf_rerun_options *options, uint64_t most)
{
    bool is_hunt = cli_has(c, "repeat") || cli_has(c, "until-failure");
    uint64_t runs = 0, failures = 0;
    int status = 0, incomplete = 0;
    while (runs < most && !(failures && cli_has(c, "until-failure"))) {
        status = cli_follow_run(c, path_of(c, options->earlier), options);
        if (status == EXIT_UNUSABLE || status >= EXIT_SIGNAL)
            break;
        runs++;
        failures += status == EXIT_FAILED;
        incomplete = status == EXIT_INCOMPLETE ? status : incomplete;
    }
    if (is_hunt && runs) {
        const char *tally =
            wf_format(&c->arena, "%" PRIu64 " of %s failed (%.0f%%).\n", failures,
                      out_plural(&c->arena, (double)runs, "run"), 100 * (double)failures / (double)runs);
        if (c->json)
            out_error_text(tally);
        else
            out_printf("\n%s", tally);
    }
    if (status == EXIT_UNUSABLE || status >= EXIT_SIGNAL)
        return status;
    return failures ? EXIT_FAILED : incomplete;
}

int cli_rerun_stored(cli *c, uint64_t id, const wf_value *asked)
{
    wf_stored_run earlier;
    wf_rerun_options options;
    wf_error err;
    uint64_t most = cli_has(c, "until-failure") ? UINT64_MAX : 1;
    if (cli_count(&most, c, "repeat", 1, &err) < 0 || read_options(&options, &earlier, c, id, &err) < 0 ||
        enter_repository(c, &options, &err) < 0 ||
        wf_add_stored_flags(c->flags, &c->arena, c->engine, &options, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    if (most > 1 && options.from_step)
        return out_fail(EXIT_UNUSABLE, "--from-step uses the workspace up, so it cannot be repeated");
    options.asked = asked;
    return repeat(c, &options, most);
}

int cli_rerun(cli *c)
{
    uint64_t id;
    wf_error err;
    return wf_store_find_run(&id, wf_engine_store(c->engine), c->root, cli_operand(c, 0), &err) < 0
               ? out_fail(EXIT_UNUSABLE, "%s", err.message)
               : cli_rerun_stored(c, id, wf_value_get(c->flags, "job"));
}

static int choose_cell(wf_rerun_options *options, cli *c, wf_error *err)
{
    WF_AUTO_BUF wf_buf choices = {0};
    const wf_value *named = NULL;
    size_t count = 0;
    WF_EACH(entry, options->earlier->cells) {
        const wf_value *cell = entry->value;
        if (!wf_is_chosen(cell, options->earlier->cells, options->jobs, options->matrix))
            continue;
        named = named ? named : cell;
        if (!wf_get_text(cell, "workspace"))
            continue;
        options->reopened = options->reopened ? options->reopened : cell;
        wf_buf_printf(&choices, "%s%s", count++ ? ", " : "", wf_text_at(cell, "name"));
    }
    uint64_t id = options->earlier->id;
    if (count > 1)
        out_fail(0, "opening the first of %s; --job and --matrix choose another",
                 wf_excerpt(&c->arena, wf_span_of(choices.ptr), 300));
    if (count)
        return WF_OK;
    if (!named)
        return wf_fail(err, WF_ENOTFOUND,
                       "run %" PRIu64 " has no such job; `wfrun show %" PRIu64 "` lists its jobs", id, id);
    const char *result = !wf_value_count(options->jobs)                     ? NULL
                         : wf_find(named, "reused_from")                    ? "was reused"
                         : !wf_find(named, "file")                          ? "did not run"
                         : wf_streq(wf_text_at(named, "result"), "success") ? "passed"
                                                                            : "was stopped";
    return wf_fail(
        err, WF_ENOTFOUND,
        "only a failed job's workspace is kept, and %s. `wfrun rerun %" PRIu64
        " --break STEP` stops inside a job",
        result ? wf_format(&c->arena, "%s %s", wf_text_at(named, "name"), result) : "this run has none", id);
}

int cli_shell(cli *c)
{
    wf_stored_run earlier;
    wf_rerun_options options;
    wf_error err;
    uint64_t id;
    if (c->before_dashes > 1)
        return out_fail(EXIT_UNUSABLE, "usage: wfrun shell [FLAGS] %s", c->command->operands);
    if (wf_store_find_run(&id, wf_engine_store(c->engine), c->root,
                          c->before_dashes ? cli_operand(c, 0) : NULL, &err) < 0 ||
        read_options(&options, &earlier, c, id, &err) < 0 || choose_cell(&options, c, &err) < 0 ||
        enter_repository(c, &options, &err) < 0 || cli_reopen_on_node(c, id, options.reopened, &err) < 0 ||
        wf_add_stored_flags(c->flags, &c->arena, c->engine, &options, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    return cli_follow_run(c, path_of(c, &earlier), &options);
}
