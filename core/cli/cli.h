/* cli.h: core/cli is the wfrun program. It reads the arguments, calls the library and prints.
 *
 *   main.c          the table of commands, and the way from the arguments to one of them
 *   flags.c         the table of flags, the parser, and the functions that read a flag
 *   options.c       turns the flags into a run's wf_options
 *   help.c          --help and docs/commands.md
 *   complete.c      answers a shell's completion
 *   workflows.c     chooses the workflow when no file is named, and lists the workflows
 *   actrc.c         reads act's .actrc files
 *   run_view.c      adds a run's events up, for the console and for the commands on stored runs
 *   run_view_logs.c adds what the logs say: the lines that explain each failed step
 *   certificates.c  keeps libgit2 from parsing the root certificates
 *
 *   bisect/         `wfrun bisect`, and --bisect for a night
 *   commands/       one file for each simple command, named after it
 *   console/        all that reaches the terminal: a live run, its summary, the debugger (see console.h)
 *   history/        `wfrun history` and its page
 *   inspect/        the commands that explain stored runs: runs, show, logs, why and report (see stored.h)
 *   nightly/        --cron, --if-changed and `wfrun cron` (see nightly.h)
 *   on_github/      groups, annotations and the summary, for a step on GitHub (see on_github.h)
 *   repro/          the commands that move a run between machines: repro, bundle and replay (see repro.h)
 *   watch/          `wfrun watch` (see watch.c)
 *
 * A word is one argument. A flag is `--name` or `-n`, and a switch is a flag without a value. The other words
 * are operands. An option is a field of wf_options, which a flag sets.
 *
 * To add a command NAME, write `int cli_NAME(cli *c)` in commands/NAME.c, declare it below, and give it a row
 * in main.c. Name it in the rows of flags.c whose flags it takes. Help and completion follow from the two
 * tables, and `make docs` writes the reference from them. */
#pragma once

#include "base/value.h"

/* The exit statuses other than 0. help.c says what each means. */
enum { EXIT_FAILED = 1, EXIT_UNUSABLE = 2, EXIT_INCOMPLETE = 3, EXIT_SIGNAL = 128 };

struct wf_debugger;
struct wf_probe;
struct wf_rerun_options;
typedef struct cli cli;
typedef struct cli_listener cli_listener;

/* A row of the table of commands. */
typedef struct cli_command {
    const char *name;
    const char *operands; /* as the usage line shows them */
    const char *summary;
    int (*run)(cli *c); /* returns the exit status */
    size_t min_operands, max_operands;
} cli_command;

/* One invocation of wfrun, with its arguments parsed. */
struct cli {
    wf_arena arena; /* lasts until the program ends */
    const cli_command *command;
    wf_value *operands;   /* without the command's name */
    size_t before_dashes; /* how many operands stand before `--` */
    wf_value *flags;      /* long name -> list of its values, "" for a switch */
    wf_engine *engine;
    const char *cwd;  /* the folder of -C, or else the current one */
    const char *root; /* of the repository, or else `cwd` */
    bool json;        /* --json */

    const char *last_green;       /* under --cron: wf_private_options.last_green */
    const struct wf_probe *probe; /* during a bisect: wf_private_options.probe */
    const wf_value *push;         /* in the hook, the ref that is being tested: wf_private_options.push */
};

/* The commands, each in the file of its name. They return the exit status. */

/* commands/ */
int cli_artifacts(cli *c);
int cli_cache(cli *c);
int cli_check(cli *c);
int cli_convert(cli *c);
int cli_devices(cli *c);
int cli_doctor(cli *c);
int cli_eval(cli *c);
int cli_fetch(cli *c);
int cli_gc(cli *c);
int cli_hook(cli *c);
int cli_images(cli *c);
int cli_init(cli *c);
int cli_plan(cli *c);
int cli_rerun(cli *c);
int cli_run(cli *c);
int cli_shard(cli *c);
int cli_shell(cli *c);
int cli_timings(cli *c);
/* bisect/ */
int cli_bisect(cli *c);
/* history/ */
int cli_history(cli *c);
/* inspect/ */
int cli_logs(cli *c);
int cli_report(cli *c);
int cli_runs(cli *c);
int cli_show(cli *c);
int cli_why(cli *c);
/* nightly/ */
int cli_cron(cli *c);
/* repro/ */
int cli_bundle(cli *c);
int cli_replay(cli *c);
int cli_repro(cli *c);
/* watch/ */
int cli_watch(cli *c);

/* flags.c */

/* Reads words into c->flags and c->operands. */
WF_MUST_USE int cli_parse(cli *c, const char *const *words, wf_error *err);
/* Fails on a flag that the command does not take. */
WF_MUST_USE int cli_check_flags(const cli *c, wf_error *err);
/* Gives the long name of a flag as written ("-j", "--job"), or NULL if it is none. */
const char *cli_flag_name(wf_span written, bool *takes_value);
/* Adds a value to a flag. With `first` it goes before the others, which then override it. */
void cli_add_flag(cli *c, const char *name, const char *value, bool first);
/* Tells whether the flag with this long name was given. */
bool cli_has(const cli *c, const char *name);
/* Gives a flag's last value, or NULL. */
const char *cli_value(const cli *c, const char *name);
/* Gives an operand, or NULL past the last. */
const char *cli_operand(const cli *c, size_t index);
/* Reads a flag's value as a whole number. Leaves *out as it is if the flag was not given. */
WF_MUST_USE int cli_count(uint64_t *out, const cli *c, const char *name, uint64_t least, wf_error *err);
/* Reads a flag such as --timeout in milliseconds; 0 without it. */
WF_MUST_USE int cli_duration(double *out, const cli *c, const char *name, wf_error *err);

/* options.c */

/* Fills the options from the flags. Their event callback is cli_print_message. */
WF_MUST_USE int cli_options(wf_options *out, cli *c, wf_error *err);
/* Gives a run that has not started what wfrun.h does not offer, such as repeating a run or stopping for a
 * person. `rerun` and `listener` may be NULL. */
void cli_set_private_options(cli *c, wf_run *run, const struct wf_rerun_options *rerun,
                             const struct wf_debugger *debugger, const cli_listener *listener,
                             void (*before_storing)(wf_run *run));

/* workflows.c */

/* Adds the flags of .actrc, and gives the workflow that the operands, -W, an event and --job leave. If there
 * is not exactly one, it prints why and gives NULL. For push and pull_request without a file, it gives the
 * folder. */
const char *cli_choose_workflow(cli *c);
/* Chooses as cli_choose_workflow does, but takes the event push if nothing chooses among several. */
const char *cli_choose_watched(cli *c);
/* Tells whether a word is the name of an event, such as "push". */
bool cli_is_event(const char *word);
/* Lists the workflows and their jobs, for `wfrun` alone and for --list. Gives the exit status. */
int cli_list_workflows(cli *c);

/* actrc.c */

/* Adds the flags of the user's and the repository's .actrc. Those that were typed override them. */
WF_MUST_USE int cli_read_actrc(cli *c, wf_error *err);
/* Tells whether --allow or the settings let wfrun load a Lua file that the user has not named. */
bool cli_allows_lua(const cli *c);

/* commands/run.c */

/* Receives a run's events as well as the console, or in its place. */
struct cli_listener {
    wf_event_cb on_event;
    void *user;
    bool is_alone;    /* the console shows nothing */
    wf_error refusal; /* why the run did not start, which is then not printed */

    /* For `wfrun watch`. Each may be NULL. */
    const wf_value *source, *failed_before;       /* as in wf_private_options */
    void (*on_progress)(void *user, wf_run *run); /* when the run has its snapshot, and when it has started */
    void (*on_tick)(void *user);                  /* at least ten times a second from then on */
    void (*on_end)(void *user, wf_run *run);      /* before it is freed, also if it has not started */
};

/* Runs a workflow by the flags, on the console, and gives the exit status. `rerun` may be NULL. */
int cli_follow_run(cli *c, const char *path, const struct wf_rerun_options *rerun);
/* Runs a workflow as cli_follow_run does, and passes its events to `listener`, which may be NULL. */
int cli_follow_run_with(cli *c, const char *path, const struct wf_rerun_options *rerun,
                        cli_listener *listener);
/* Has the signals that cancel a run only be noted between runs. `before_exit` is called in the handler of one
 * that ends the program at once. */
void cli_catch_signals(void (*before_exit)(void));
/* Gives the first of those signals that has come, or 0. */
int cli_caught_signal(void);
/* Fails outside a git repository: an unwatched run must not copy whatever folder it was started in. */
WF_MUST_USE int cli_need_repository(const cli *c, wf_error *err);

/* commands/hook.c */

/* Says that the push is stopped, if git has called the hook. Call it after any failure of that command. */
void cli_hook_explain_failure(const cli *c);

/* commands/rerun.c */

/* Reruns one stored run, and gives the exit status. It may replace c->engine. `asked` lists the jobs that the
 * user named. */
int cli_rerun_stored(cli *c, uint64_t id, const wf_value *asked);

/* commands/cache.c */

/* Gives the folder of this repository's cache entries. Its timings are stored under the same name. */
WF_MUST_USE int cli_cache_folder(const char **out, cli *c, wf_error *err);

/* console/messages.c */

/* Prints an event's diagnostic, log text or message on stderr. It is the event callback of the commands that
 * run no step. */
int cli_print_message(const wf_value *event, void *user);
/* Formats a diagnostic as "file:line:column: severity: message" and a newline. */
const char *cli_diagnostic_line(wf_arena *arena, const wf_value *diagnostic);
