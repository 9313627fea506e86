#include "cli/commands/cluster_worker.h"

#include "api/cluster_worker.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "cluster/job_spec.h"
#include "executor/executor.h"

#include <unistd.h>

static wf_cluster_worker *worker;

static void on_signal(int number)
{
    wf_cluster_worker_interrupt(worker, number);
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
    int status = wf_cluster_worker_open(&worker, STDIN_FILENO, STDOUT_FILENO, env, &err);
    if (status == 0) {
        handle_signals(on_signal);
        if (!wf_cluster_worker_run(worker))
            status = EXIT_FAILED;
        handle_signals(SIG_IGN);
    }
    wf_cluster_worker_free(worker);
    if (status < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    return status;
}

int cli_exec(wf_arena *arena, const wf_value *words, const wf_value *env, wf_error *err)
{
    const char **argv = wf_string_list(arena, words);
    const char **variables = wf_variable_list(arena, env);
    WF_TRY(wf_arena_check(arena, err));
    out_flush();
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    execve(argv[0], (char *const *)argv, (char *const *)variables);
    return wf_fail_errno(err, "run %s", argv[0]);
}

/* Runs the words as an ordinary command of wfrun, with the granted devices as its enclosing lease. */
static int serve_shell(wf_arena *arena, const char *const *words, wf_value *env, wf_error *err)
{
    const wf_value *request;
    wf_allocation allocation;
    WF_TRY(wf_json_parse(&request, arena, wf_span_of(wf_text_at(env, CLI_SENT_WITH)), 0, err));
    WF_TRY(wf_allocation_read(&allocation, arena, request, env, err));
    wf_extend(arena, env, allocation.variables);
    wf_value *argv = wf_array(arena);
    wf_push(arena, argv, wf_string(arena, wf_real_path(arena, "/proc/self/exe")));
    for (; *words; words++)
        wf_push(arena, argv, wf_string(arena, *words));
    return cli_exec(arena, argv, env, err);
}

bool cli_is_cluster_worker(const char *const *words)
{
    return wf_streq(*words, WF_NODE_COMMAND);
}

int cli_cluster_worker(wf_arena *arena, const char *const *words)
{
    wf_value *env = wf_variable_map(arena, (const char *const *)environ);
    wf_error err;
    if (!words[1])
        return serve_job(env);
    if (serve_shell(arena, words + 1, env, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    return 0;
}
