#include "cli/commands/cluster_worker.h"

#include "api/cluster_worker.h"
#include "api/private.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "cluster/job_spec.h"
#include "cluster/node_folders.h"
#include "executor/executor.h"

#include <inttypes.h>
#include <unistd.h>

/* Set for a shell that has been sent to its node, to the request that it was sent with. */
#define SENT "WFRUN_SENT_WITH"

static wf_cluster_worker *served;

static void on_signal(int number)
{
    wf_cluster_worker_interrupt(served, number);
}

static void handle_signals(void (*handler)(int))
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU};
    for (size_t i = 0; i < WF_COUNT(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

static int serve_job(const wf_value *env)
{
    wf_error err;
    int status = wf_cluster_worker_open(&served, STDIN_FILENO, STDOUT_FILENO, env, &err);
    if (status == 0) {
        handle_signals(on_signal);
        status = wf_cluster_worker_run(served) ? 0 : EXIT_FAILED;
        handle_signals(SIG_IGN);
    }
    wf_cluster_worker_free(served);
    return status < 0 ? out_fail(EXIT_UNUSABLE, "%s", err.message) : status;
}

static int become(wf_arena *arena, const wf_value *words, const wf_value *env, wf_error *err)
{
    const char **argv = wf_string_list(arena, words), **variables = wf_variable_list(arena, env);
    WF_TRY(wf_arena_check(arena, err));
    out_flush();
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    execve(argv[0], (char *const *)argv, (char *const *)variables);
    return wf_fail_errno(err, "run %s", argv[0]);
}

/* Goes on as an ordinary command, with the granted devices as its enclosing lease. */
static int serve_shell(wf_arena *arena, const char *const *words, wf_value *env, wf_error *err)
{
    const wf_value *request;
    wf_allocation allocation;
    WF_TRY(wf_json_parse(&request, arena, wf_span_of(wf_text_at(env, SENT)), 0, err));
    WF_TRY(wf_allocation_read(&allocation, arena, request, env, err));
    wf_extend(arena, env, allocation.variables);
    wf_value *argv = wf_array(arena);
    wf_push(arena, argv, wf_string(arena, wf_real_path(arena, "/proc/self/exe")));
    for (; *words; words++)
        wf_push(arena, argv, wf_string(arena, *words));
    return become(arena, argv, env, err);
}

bool cli_is_on_node(const char *const *words)
{
    return wf_streq(*words, WF_NODE_COMMAND);
}

int cli_on_node(wf_arena *arena, const char *const *words)
{
    wf_value *env = wf_variable_map(arena, (const char *const *)environ);
    wf_error err;
    if (!words[1])
        return serve_job(env);
    return serve_shell(arena, words + 1, env, &err) < 0 ? out_fail(EXIT_UNUSABLE, "%s", err.message) : 0;
}

static void add_words(wf_arena *arena, wf_value *argv, const char *flag, const char *value)
{
    wf_push(arena, argv, wf_string(arena, flag));
    if (value)
        wf_push(arena, argv, wf_string(arena, value));
}

/* A secret goes by name, with its value in the environment, which srun hands to the node alone. */
static void add_typed(cli *c, wf_value *argv, wf_value *env)
{
    wf_arena *arena = &c->arena;
    WF_EACH(flag, c->flags) {
        const char *written = wf_format(arena, "--%s", flag->key);
        bool takes_value;
        cli_flag_name(wf_span_of(written), &takes_value);
        WF_EACH(given, wf_streq(flag->key, "directory") ? NULL : flag->value) {
            const char *value = wf_value_text(given->value), *equals = strchr(value, '=');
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
    wf_set_text(arena, env, SENT, wf_json_text(arena, request, 0));
    wf_set_text(arena, env, "WFRUN_HOME",
                *wf_text_at(env, "WFRUN_HOME") ? wf_engine_store(c->engine)->state : NULL);
    return env;
}

static int send_shell(cli *c, const wf_executor *executor, uint64_t run, const wf_value *note, wf_error *err)
{
    wf_arena *arena = &c->arena;
    const wf_value *noted = wf_value_get(note, "needs"), *request;
    wf_resources resources = {"wfrun shell", wf_value_get(noted, "labels"), wf_get_text(noted, "kind"),
                              (size_t)wf_number_at(noted, "count"), .node = wf_text_at(note, "node")};
    WF_TRY(executor->request(&request, arena, executor, &resources, err));
    wf_value *argv = wf_array(arena), *env = shell_environment(c, request);
    add_words(arena, argv, executor->program, WF_NODE_COMMAND);
    add_words(arena, argv, "shell", wf_format(arena, "%" PRIu64, run));
    add_words(arena, argv, "-C", c->cwd);
    add_typed(c, argv, env);
    return become(
        arena,
        executor->attach(arena, executor, request, argv, isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)), env,
        err);
}

int cli_reopen_on_node(cli *c, uint64_t run, const wf_value *cell, wf_error *err)
{
    const wf_value *note =
        wf_kept_job_node(&c->arena, wf_engine_store(c->engine), wf_text_at(cell, "workspace"));
    bool needs_devices = wf_dig(note, "needs.kind") && !cli_has(c, "device");
    if (!note || !wf_find(cell, "node") || wf_find(wf_engine_environment(c->engine), SENT) ||
        (wf_exists(wf_text_at(note, "folder")) && !needs_devices))
        return WF_OK;
    out_fail(0, "%s ran on %s, and is opened there", wf_text_at(cell, "name"), wf_text_at(note, "node"));
    wf_executor *executor;
    wf_error later;
    wf_executor_options options = {wf_value_text(wf_dig(note, "needs.executor")),
                                   wf_engine_settings(c->engine)->slurm, wf_engine_environment(c->engine),
                                   wf_engine_program(c->engine)};
    WF_TRY(wf_executor_open(&executor, &options, err));
    int status = send_shell(c, executor, run, note, err);
    executor->close(executor, NULL, &later);
    return status;
}
