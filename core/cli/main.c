/* The table of commands, and the way from the arguments to one of them. */
#include "cli/cli.h"

#include "base/file.h"
#include "cli/commands/cluster_worker.h"
#include "cli/console/output.h"
#include "cli/flags.h"
#include "git/repo_info.h"

#include <errno.h>
#include <unistd.h>

static const cli_command commands[] = {
    {"run", "FILE|EVENT", "run a workflow, or all that push or pull_request starts; `run` may be left out",
     cli_run, 0, 2},
    {"watch", "[FILE|EVENT]", "run warm now and at each save, with one screen of status", cli_watch, 0, 2},
    {"rerun", "[RUN]", "run a stored run again, or only what failed in it", cli_rerun, 0, 1},
    {"bisect", "[RUN]", "find the first commit on which a run's failed job or tests fail", cli_bisect, 0, 1},
    {"shell", "[RUN] [-- CMD...]", "open a failed job's workspace, with the failed step's variables",
     cli_shell, 0, SIZE_MAX},
    {"repro", "URL", "run what failed in a run on GitHub", cli_repro, 1, 1},
    {"bundle", "[RUN]", "pack a run into one file, with --output", cli_bundle, 0, 1},
    {"replay", "BUNDLE", "run a bundle's run again, with no repository or network", cli_replay, 1, 1},
    {"cron", "FILE|EVENT", "print a crontab line or a systemd timer that runs a workflow", cli_cron, 1, 1},
    {"hook", "[REMOTE [URL]]", "test each `git push` before it is sent; --install sets that up", cli_hook, 0,
     2},
    {"plan", "FILE|EVENT", "show the jobs, their matrix cells and their needs", cli_plan, 0, 2},
    {"check", "FILE...", "report every fault, and what looks like one", cli_check, 1, SIZE_MAX},
    {"convert", "FILE.yml", "write the same workflow in Lua", cli_convert, 1, 1},
    {"eval", "[--] EXPR", "print an expression's value as JSON", cli_eval, 1, 1},
    {"runs", "", "list the stored runs", cli_runs, 0, 0},
    {"show", "[RUN]", "show a run's summary; RUN defaults to this repository's latest", cli_show, 0, 1},
    {"logs", "[RUN]", "print a run's logs, whole or of some steps", cli_logs, 0, 1},
    {"why", "[RUN]", "explain each job's and step's result", cli_why, 0, 1},
    {"history", "[FILE]", "show new failures, flaky and slower tests, and each metric's trend", cli_history,
     0, 1},
    {"report", "[RUN]", "write a run as one HTML page", cli_report, 0, 1},
    {"artifacts", "[RUN]", "list a run's artifacts, or extract them with --output", cli_artifacts, 0, 1},
    {"cache", "[rm KEY-PATTERN...]", "list or remove this repository's cache entries", cli_cache, 0,
     SIZE_MAX},
    {"shard", "", "print one shard's part of the lines on standard input", cli_shard, 0, 0},
    {"timings", "[FILE]", "list the learned timings, or export one job's with --job", cli_timings, 0, 1},
    {"devices", "", "list the devices, and who holds or waits for them", cli_devices, 0, 0},
    {"images", "[pull|import|rm ...]", "list, pull, import or remove container images", cli_images, 0,
     SIZE_MAX},
    {"fetch", "FILE|EVENT", "get what a workflow needs to run with --offline", cli_fetch, 0, 2},
    {"doctor", "", "say what this machine can do, and how to mend each gap", cli_doctor, 0, 0},
    {"init", "", "write a first workflow for a make, CMake or pytest project", cli_init, 0, 0},
    {"gc", "", "remove failed jobs' folders, and the runs and caches past their bounds", cli_gc, 0, 0},
};
static const cli_commands table = {.first = commands, .end = commands + WF_COUNT(commands)};

static void drop_first_operand(cli *c)
{
    wf_value *rest = wf_array(&c->arena);
    for (size_t i = 1; i < wf_value_count(c->operands); i++)
        wf_push(&c->arena, rest, wf_value_at(c->operands, i));
    c->operands = rest;
    if (c->before_dashes > 0)
        c->before_dashes--;
}

/* Fails on a first operand that is neither a file nor an event: it was probably meant as a command. */
static int check_first_word(cli *c, wf_error *err)
{
    const char *word = cli_operand(c, 0);
    if (!word || strpbrk(word, "./") || cli_is_event(word) ||
        wf_exists(wf_path_resolve(&c->arena, c->cwd, word)))
        return WF_OK;
    wf_nearest nearest = {.name = word};
    for (size_t i = 0; i < WF_COUNT(commands); i++)
        wf_nearest_offer(&nearest, commands[i].name);
    return wf_fail(err, WF_EINVAL, "'%s' is no command, event or file%s; see `wfrun --help`", word,
                   wf_nearest_hint(&nearest, &c->arena));
}

/* Sets -C to the repository that holds the workflow, since cron starts in any folder. */
static void enter_workflow_repository(cli *c)
{
    wf_arena *arena = &c->arena;
    const char *cwd = wf_real_path(arena, ".");
    const char *file = cli_operand(c, 0);
    if (!file || cli_has(c, "directory") || wf_value_count(c->operands) > 1)
        return;
    bool has_cwd = *cwd == '/';
    if (*file != '/' && !has_cwd)
        return;
    file = wf_path_resolve(arena, has_cwd ? cwd : "/", file);
    const char *root = wf_git_find_root(arena, wf_resolve_links(arena, wf_path_parent(arena, file)));
    if (!root || wf_streq(root, wf_git_find_root(arena, cwd)))
        return;
    cli_add_flag(c, "directory", root, false);
    c->operands = wf_array(arena);
    wf_push(arena, c->operands, wf_string(arena, file));
}

/* Checks the flags and operands against the command, and opens the engine. */
static int prepare(cli *c, wf_error *err)
{
    WF_TRY(cli_check_flags(c, err));
    size_t count = wf_value_count(c->operands);
    if (count < c->command->min_operands || count > c->command->max_operands)
        return wf_fail(err, WF_EINVAL, "usage: wfrun %s [FLAGS] %s", c->command->name, c->command->operands);
    if (cli_has(c, "cron") || c->command->run == cli_cron)
        enter_workflow_repository(c);
    wf_engine_options options = {.version = WF_ENGINE_OPTIONS_VERSION,
                                 .directory = cli_value(c, "directory"),
                                 .program = wf_real_path(&c->arena, "/proc/self/exe")};
    WF_TRY(wf_engine_new(&c->engine, &options, err));
    c->cwd = wf_text_at(wf_engine_info(c->engine), "directory");
    c->root = wf_text_at(wf_engine_info(c->engine), "root");
    c->json = cli_has(c, "json");
    return WF_OK;
}

/* Tells whether there is no operand, and no flag but -C and --json. */
static bool is_bare(const cli *c)
{
    WF_EACH(flag, c->flags) {
        if (!wf_word_in(flag->key, "directory json"))
            return false;
    }
    return !wf_value_count(c->operands);
}

/* Runs the command that the words name, or else `run`. Gives the exit status. */
static int dispatch(cli *c, const char *const *words)
{
    wf_error err;
    if (wf_streq(*words, "__complete")) { /* private, for the completion scripts */
        cli_complete(c, table, words + 1);
        return 0;
    }
    if (wf_streq(*words, "__reference")) { /* private, for `make docs` */
        cli_print_reference(table);
        return 0;
    }
    if (cli_parse(c, words, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    if (wf_streq(cli_operand(c, 0), "help")) {
        drop_first_operand(c);
        cli_add_flag(c, "help", "", false);
    }
    const cli_command *named = cli_find_command(table, cli_operand(c, 0));
    if (cli_has(c, "help")) {
        cli_print_help(table, named);
        return 0;
    }
    if (cli_has(c, "version")) {
        out_printf("wfrun " WF_VERSION "\n");
        return 0;
    }
    if (named)
        drop_first_operand(c);
    c->command = named ? named : cli_find_command(table, "run");
    if (prepare(c, &err) < 0 || (!named && check_first_word(c, &err) < 0))
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    if ((!named && is_bare(c)) || cli_has(c, "list"))
        return cli_list_workflows(c);
    if (cli_has(c, "dryrun"))
        return cli_plan(c);
    return c->command->run(c);
}

/* Flushes the output, and gives the exit status: the command's, unless output was lost. */
static int finish_output(int status)
{
    out_flush();
    int failure = out_lost();
    if (!failure || status >= EXIT_SIGNAL)
        return status;
    if (failure == EPIPE)
        return EXIT_SIGNAL + SIGPIPE;
    return out_fail(WF_MAX(status, EXIT_FAILED), "cannot write the output: %s", strerror(failure));
}

int main(int argc, char **argv)
{
    /* A file of ours must never become someone's standard output. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) /* NOLINT(android-cloexec-open) */
            return EXIT_UNUSABLE;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    out_init();
    cli c = {0};
    c.operands = wf_array(&c.arena);
    c.flags = wf_map(&c.arena);
    const char *const *words = (const char *const *)argv;
    if (argc > 0)
        words++;
    int status;
    if (cli_is_cluster_worker(words))
        status = cli_cluster_worker(&c.arena, words);
    else
        status = dispatch(&c, words);
    wf_error err;
    if (status == 0 && wf_arena_check(&c.arena, &err) < 0) /* what it printed may lack something */
        status = out_fail(EXIT_FAILED, "%s", err.message);
    if (status && c.command && c.command->run == cli_hook)
        cli_hook_explain_failure(&c);
    wf_engine_free(c.engine);
    wf_arena_free(&c.arena);
    return finish_output(status);
}
