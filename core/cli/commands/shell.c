/* wfrun shell: reopens a failed job, here or on the cluster's node that has its workspace. */
#include "cli/cli.h"

#include "api/api.h"
#include "base/json.h"
#include "cli/commands/cluster_worker.h"
#include "cli/commands/rerun.h"
#include "cli/console/output.h"
#include "cli/console/terminal.h"
#include "cluster/job_spec.h"
#include "executor/executor.h"
#include "schedule/stored_names.h"
#include "store/kept_job.h"

#include <inttypes.h>

/* Says why a job has no kept workspace. */
static const char *why_not_kept(const wf_value *cell)
{
    if (wf_find(cell, "reused_from"))
        return "was reused";
    if (!wf_find(cell, "file"))
        return "did not run";
    if (wf_streq(wf_text_at(cell, "result"), "success"))
        return "passed";
    return "was stopped";
}

/* Fails because no selected job has a workspace. `first` is the first that is selected, or NULL. */
static int fail_without_workspace(cli *c, const wf_rerun_options *options, const wf_value *first,
                                  wf_error *err)
{
    uint64_t id = options->earlier->id;
    const char *why = "this run has none";
    if (wf_value_count(options->jobs))
        why = wf_format(&c->arena, "%s %s", wf_text_at(first, "name"), why_not_kept(first));
    return wf_fail(err, WF_ENOTFOUND,
                   "only a failed job's workspace is kept, and %s. `wfrun rerun %" PRIu64
                   " --break STEP` stops inside a job",
                   why, id);
}

/* Sets options->reopened to the first selected job whose workspace was kept. */
static int choose_cell(wf_rerun_options *options, cli *c, wf_error *err)
{
    WF_AUTO_BUF wf_buf choices = {0};
    const wf_value *first = NULL;
    size_t count = 0;
    options->jobs =
        wf_names_in_stored_run(&c->arena, options->earlier->record, options->earlier->cells, options->jobs);
    WF_TRY(
        wf_check_chosen(options->earlier->cells, options->jobs, options->matrix, options->earlier->id, err));
    WF_EACH(entry, options->earlier->cells) {
        const wf_value *cell = entry->value;
        if (!wf_is_chosen(cell, options->earlier->cells, options->jobs, options->matrix))
            continue;
        if (!first)
            first = cell;
        if (!wf_get_text(cell, "workspace"))
            continue;
        if (!options->reopened)
            options->reopened = cell;
        wf_buf_printf(&choices, "%s%s", count ? ", " : "", wf_text_at(cell, "name"));
        count++;
    }
    if (!count)
        return fail_without_workspace(c, options, first, err);
    if (count > 1)
        out_notice("opening the first of %s; --job and --matrix choose another",
                   wf_excerpt(&c->arena, wf_span_of(choices.ptr), 300));
    return WF_OK;
}

/* Appends a word to `argv`, and `value` too unless it is NULL. */
static void add_words(wf_arena *arena, wf_value *argv, const char *flag, const char *value)
{
    wf_push(arena, argv, wf_string(arena, flag));
    if (value)
        wf_push(arena, argv, wf_string(arena, value));
}

/* Appends the flags and the command that the user typed, but for -C. A secret goes by name, with its value in
 * the environment, which srun hands to the node alone. */
static void add_typed(cli *c, wf_value *argv, wf_value *env)
{
    wf_arena *arena = &c->arena;
    WF_EACH(flag, c->flags) {
        if (wf_streq(flag->key, "directory"))
            continue;
        const char *written = wf_format(arena, "--%s", flag->key);
        bool takes_value;
        cli_flag_name(wf_span_of(written), &takes_value);
        WF_EACH(given, flag->value) {
            const char *value = wf_value_text(given->value);
            const char *equals = strchr(value, '=');
            if (wf_streq(flag->key, "secret") && equals) {
                value = wf_strndup(arena, value, (size_t)(equals - value));
                wf_set_text(arena, env, value, equals + 1);
            }
            add_words(arena, argv, written, takes_value ? value : NULL);
        }
    }
    add_words(arena, argv, "--", NULL);
    for (size_t i = c->before_dashes; cli_operand(c, i); i++)
        add_words(arena, argv, cli_operand(c, i), NULL);
}

static wf_value *shell_environment(cli *c, const wf_value *request)
{
    wf_arena *arena = &c->arena;
    wf_value *env = wf_map(arena);
    WF_EACH(variable, wf_engine_environment(c->engine)) {
        if (!wf_is_of_allocation(variable->key) || wf_starts_with(variable->key, "SLURM_"))
            wf_set(arena, env, variable->key, variable->value);
    }
    wf_set_text(arena, env, CLI_SENT_WITH, wf_json_text(arena, request, 0));
    if (*wf_text_at(env, "WFRUN_HOME"))
        wf_set_text(arena, env, "WFRUN_HOME", wf_engine_store(c->engine)->state);
    return env;
}

/* Replaces this process by the executor's command that runs `wfrun shell` on a node. `kept_on` is the job's
 * WF_KEPT_NODE. */
static int send_shell(cli *c, const wf_executor *executor, uint64_t run, const wf_value *kept_on,
                      wf_error *err)
{
    wf_arena *arena = &c->arena;
    const wf_value *needs = wf_value_get(kept_on, "needs");
    wf_resources resources = {.name = "wfrun shell",
                              .labels = wf_value_get(needs, "labels"),
                              .kind = wf_get_text(needs, "kind"),
                              .count = (size_t)wf_number_at(needs, "count"),
                              .node = wf_text_at(kept_on, "node")};
    const wf_value *request;
    WF_TRY(executor->request(&request, arena, executor, &resources, err));
    wf_value *argv = wf_array(arena);
    wf_value *env = shell_environment(c, request);
    add_words(arena, argv, executor->program, WF_NODE_COMMAND);
    add_words(arena, argv, "shell", wf_format(arena, "%" PRIu64, run));
    add_words(arena, argv, "-C", c->cwd);
    add_typed(c, argv, env);
    const wf_value *command = executor->attach(arena, executor, request, argv, terminal_is_there());
    return cli_exec(arena, command, env, err);
}

/* Sends the command to the job's node if it can be opened only there, and then returns only on failure.
 * `cell` is the job in the stored run. The flags must still be as they were typed. */
static int reopen_on_node(cli *c, uint64_t run, const wf_value *cell, wf_error *err)
{
    const wf_value *kept_on =
        wf_kept_job_node(&c->arena, wf_engine_store(c->engine), wf_text_at(cell, "workspace"));
    bool was_sent = wf_find(wf_engine_environment(c->engine), CLI_SENT_WITH) != NULL;
    if (!kept_on || !wf_find(cell, "node") || was_sent)
        return WF_OK;
    bool needs_devices = wf_dig(kept_on, "needs.kind") && !cli_has(c, "device");
    if (wf_exists(wf_text_at(kept_on, "folder")) && !needs_devices)
        return WF_OK;
    out_notice("%s ran on %s, and is opened there", wf_text_at(cell, "name"), wf_text_at(kept_on, "node"));
    wf_executor_options options = {.name = wf_value_text(wf_dig(kept_on, "needs.executor")),
                                   .settings = wf_engine_settings(c->engine)->slurm,
                                   .env = wf_engine_environment(c->engine),
                                   .program = wf_engine_program(c->engine)};
    wf_executor *executor;
    WF_TRY(wf_executor_open(&executor, &options, err));
    int status = send_shell(c, executor, run, kept_on, err);
    wf_error ignored;
    executor->close(executor, NULL, &ignored);
    return status;
}

static int prepare_shell(wf_rerun_options *options, wf_stored_run *earlier, cli *c, wf_error *err)
{
    const char *named = c->before_dashes ? cli_operand(c, 0) : NULL;
    uint64_t id;
    WF_TRY(wf_store_find_run(&id, wf_engine_store(c->engine), c->root, named, err));
    WF_TRY(cli_rerun_options(options, earlier, c, id, err));
    WF_TRY(choose_cell(options, c, err));
    WF_TRY(cli_enter_repository(c, options, err));
    WF_TRY(reopen_on_node(c, id, options->reopened, err));
    return wf_add_stored_flags(c->flags, &c->arena, c->engine, options, err);
}

int cli_shell(cli *c)
{
    if (c->before_dashes > 1)
        return out_fail(EXIT_UNUSABLE, "usage: wfrun shell [FLAGS] %s", c->command->operands);
    wf_stored_run earlier;
    wf_rerun_options options;
    wf_error err;
    if (prepare_shell(&options, &earlier, c, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    return cli_follow_run(c, cli_stored_workflow(c, &earlier), &options);
}
