/* wfrun rerun and shell. */
#include "cli/cli.h"

#include "api/rerun.h"
#include "cli/commands/cluster_worker.h"
#include "cli/console/output.h"
#include "cli/repro/bundle.h"

#include <inttypes.h>

#define BY_NAME "input env var secret platform action device"
#define PATHS "input-file env-file var-file secret-file payload mount"

/* The flags that the library never sees, as words, so that a rerun has them too. */
static const wf_value *own_flags(cli *c)
{
    static const char *const names[] = {"timeout", "log-limit"};
    wf_value *words = wf_array(&c->arena);
    for (size_t i = 0; i < WF_COUNT(names); i++) {
        if (!cli_has(c, names[i]))
            continue;
        wf_push(&c->arena, words, wf_string(&c->arena, wf_format(&c->arena, "--%s", names[i])));
        wf_push(&c->arena, words, wf_string(&c->arena, cli_value(c, names[i])));
    }
    return words;
}

void cli_set_private_options(cli *c, wf_run *run, const wf_rerun_options *rerun, const wf_debugger *hooks,
                             void (*before_storing)(wf_run *run))
{
    wf_run_set_private_options(
        run, &(wf_private_options){rerun, *hooks, cli_has(c, "cron"), own_flags(c), before_storing});
}

static bool has_same_name(const cli *c, const char *flag, const char *pair)
{
    size_t length = strcspn(pair, "=");
    WF_EACH(given, wf_value_get(c->flags, flag)) {
        const char *text = wf_value_text(given->value);
        if (strcspn(text, "=") == length && strncmp(text, pair, length) == 0)
            return true;
    }
    return false;
}

static bool is_overridden(const cli *c, const wf_rerun_options *options, const char *flag, const char *value)
{
    if (wf_word_in(flag, BY_NAME))
        return has_same_name(c, flag, value);
    if (wf_word_in(flag, "event payload") &&
        !options->current) /* the stored context has all that they gave */
        return true;
    if (wf_streq(flag, "timeout")) /* a person takes their own time */
        return options->reopened || cli_has(c, "break") || cli_has(c, "shell-on-failure");
    if (wf_streq(flag, "parallel")) /* a cluster's number does not suit this machine */
        return cli_has(c, "executor");
    return wf_streq(flag, "ref") || (wf_streq(flag, "no-publish") && cli_has(c, "publish")) ||
           (wf_ends_with(flag, "-file") && cli_has(c, flag));
}

/* What was given as a secret, or taken from the environment, must be had again. A shell can do without. */
static int check_supplied(bool *is_there, cli *c, const wf_rerun_options *options, const char *flag,
                          const char *value, wf_error *err)
{
    bool by_name = wf_word_in(flag, "input env var secret") && !strchr(value, '=');
    *is_there = by_name                       ? wf_find(c->engine->environment, value) != NULL
                : wf_ends_with(flag, "-file") ? wf_exists(value)
                                              : !strstr(value, "***");
    if (*is_there || options->reopened)
        return WF_OK;
    if (wf_ends_with(flag, "-file"))
        return wf_fail(err, WF_ENOTFOUND, "the run read %s, which is gone; name another with --%s", value,
                       flag);
    return wf_fail(
        err, WF_EINVAL,
        "the run was given --%s %.*s, whose value is not stored. Give it again with --%s %.*s=VALUE%s", flag,
        (int)strcspn(value, "="), value, flag, (int)strcspn(value, "="), value,
        by_name ? ", or in the environment" : "");
}

/* Puts the stored flags behind those that were typed. */
static int recall_flags(cli *c, const wf_rerun_options *options, wf_error *err)
{
    wf_arena *arena = &c->arena;
    const wf_value *record = options->earlier->record, *words = wf_value_get(record, "flags");
    const char *directory = wf_text_at(record, "directory");
    const cli typed = {.flags = wf_object_clone(arena, c->flags)};
    for (size_t i = 0, count = wf_value_count(words); i < count; i++) {
        bool takes_value, is_there;
        const char *flag = cli_flag_name(wf_value_span(wf_value_at(words, i)), &takes_value);
        const char *value = takes_value ? wf_value_text(wf_value_at(words, ++i)) : "",
                   *equals = strchr(value, '=');
        if (!flag || is_overridden(&typed, options, flag, value))
            continue;
        if (wf_word_in(flag, PATHS))
            value = wf_path_resolve(arena, directory, value);
        if (wf_streq(flag, "action") && equals)
            value = wf_format(arena, "%.*s=%s", (int)(equals - value), value,
                              wf_path_resolve(arena, directory, equals + 1));
        WF_TRY(check_supplied(&is_there, c, options, flag, value, err));
        if (is_there)
            cli_insert_flag(c, flag, value,
                            wf_value_count(wf_value_get(c->flags, flag)) -
                                wf_value_count(wf_value_get(typed.flags, flag)));
    }
    if (options->current && !cli_has(c, "event"))
        cli_add_flag(c, "event", wf_text_at(record, "event"), false);
    if (options->earlier->imported && !cli_has(c, "publish") && !cli_has(c, "no-publish"))
        cli_add_flag(c, "no-publish", "", false);
    /* What repro selected were the failures, and a run of new source is to be whole. */
    bool is_whole = options->current && !options->failed_only &&
                    wf_streq(wf_get_text(options->earlier->imported, "from"), "github");
    if (!cli_has(c, "job") && !is_whole) {
        WF_EACH(job, wf_value_get(record, "only_jobs"))
            cli_add_flag(c, "job", wf_value_text(job->value), false);
    }
    WF_EACH(key, cli_has(&typed, "job") || cli_has(&typed, "matrix") ? NULL
                                                                     : wf_value_get(record, "only_matrix")) {
        WF_EACH(value, key->value)
            cli_add_flag(c, "matrix", wf_format(arena, "%s=%s", key->key, wf_value_text(value->value)),
                         false);
    }
    return wf_arena_check(arena, err);
}

/* Of the settings in a bundle's source, only those that describe its jobs. */
static int read_bundled_settings(wf_engine *engine, const char *folder, wf_error *err)
{
    const char *root = engine->root;
    wf_settings own = engine->settings;
    engine->root = folder;
    int status = wf_settings_read(engine, err);
    wf_settings bundled = engine->settings;
    engine->root = root;
    engine->settings = own;
    WF_TRY(status);
    WF_EACH(variable, bundled.env) {
        if (!bundle_is_local_variable(wf_span_of(variable->key)))
            wf_set(&engine->arena, own.env, variable->key, variable->value);
    }
    wf_extend(&engine->arena, own.vars, bundled.vars);
    wf_extend(&engine->arena, own.stubs, bundled.stubs);
    wf_extend(&engine->arena, own.junit, bundled.junit);
    wf_extend(&engine->arena, own.runners, bundled.runners);
    wf_extend(&engine->arena, own.platforms, bundled.platforms);
    return wf_arena_check(&engine->arena, err);
}

static int mind_import(cli *c, const wf_rerun_options *options, wf_error *err)
{
    const wf_value *imported = options->earlier->imported, *record = options->earlier->record;
    c->engine->is_guarded = imported && !wf_flag_at(imported, "trusted");
    if (!wf_streq(wf_get_text(imported, "from"), "bundle"))
        return WF_OK;
    const char *path =
        wf_path_resolve(&c->arena, wf_text_at(record, "directory"), wf_text_at(record, "path"));
    if (options->current && !wf_path_within(c->root, path))
        return wf_fail(err, WF_EINVAL,
                       "the bundle's workflow, %s, is outside the repository, so it has no current form here",
                       path);
    bool is_bundled =
        wf_streq(wf_value_text(wf_dig(record, "snapshot.objects")), wf_text_at(imported, "store"));
    return is_bundled && !options->current
               ? read_bundled_settings(c->engine, wf_value_text(wf_dig(record, "snapshot.root")), err)
               : WF_OK;
}

/* The run's repository has the settings and value files, wherever we are now. */
static int enter_repository(cli *c, const wf_rerun_options *options, wf_error *err)
{
    const char *root = wf_text_at(options->earlier->record, "root");
    if (wf_streq(root, c->root))
        return mind_import(c, options, err);
    bool exists = wf_is_folder(root);
    if (!exists && options->current)
        return wf_fail(err, WF_ENOTFOUND, "%s is gone, so there is no current source", root);
    wf_engine *engine;
    WF_TRY(wf_engine_new(
        &engine,
        &(wf_engine_options){WF_ENGINE_OPTIONS_VERSION, exists ? root : "/", NULL, c->engine->program}, err));
    engine->is_repository &= wf_streq(engine->root, root);
    engine->store = (wf_store){wf_strdup(&c->arena, c->engine->store.state),
                               wf_strdup(&c->arena, c->engine->store.cache)};
    c->cwd = engine->cwd = wf_strdup(&c->arena, c->cwd);
    c->root = engine->root = root;
    wf_engine_free(c->engine);
    c->engine = engine;
    WF_TRY(wf_arena_check(&c->arena, err));
    return mind_import(c, options, err);
}

int cli_enter_run(wf_stored_run *out, cli *c, wf_error *err)
{
    uint64_t id;
    WF_TRY(wf_store_find_run(&id, &c->engine->store, c->root, cli_operand(c, 0), err));
    WF_TRY(wf_stored_run_read(out, &c->arena, &c->engine->store, id, err));
    return enter_repository(c, &(wf_rerun_options){out}, err);
}

static int read_options(wf_rerun_options *options, wf_stored_run *earlier, cli *c, uint64_t id, wf_error *err)
{
    wf_value *matrix = wf_object(&c->arena);
    WF_TRY(wf_stored_run_read(earlier, &c->arena, &c->engine->store, id, err));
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
        enter_repository(c, &options, &err) < 0 || recall_flags(c, &options, &err) < 0)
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
    return wf_store_find_run(&id, &c->engine->store, c->root, cli_operand(c, 0), &err) < 0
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
    if (wf_store_find_run(&id, &c->engine->store, c->root, c->before_dashes ? cli_operand(c, 0) : NULL,
                          &err) < 0 ||
        read_options(&options, &earlier, c, id, &err) < 0 || choose_cell(&options, c, &err) < 0 ||
        enter_repository(c, &options, &err) < 0 || cli_reopen_on_node(c, id, options.reopened, &err) < 0 ||
        recall_flags(c, &options, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    return cli_follow_run(c, path_of(c, &earlier), &options);
}
