/* cli.h: the command line, once it has been read, and the commands. */
#pragma once

#include "base/value.h"

enum { EXIT_FAILED = 1, EXIT_UNUSABLE = 2, EXIT_INCOMPLETE = 3, EXIT_SIGNAL = 128 };

typedef struct cli cli;

typedef struct cli_command {
    const char *name;
    const char *operands;
    const char *summary;
    int (*run)(cli *c); /* returns the exit status */
    size_t least, most; /* operands */
} cli_command;

struct cli {
    wf_arena arena;
    const cli_command *command;
    wf_value *operands;
    size_t before_dashes; /* how many operands stand before `--` */
    wf_value *flags;      /* long name -> list of its values, "" for a switch */
    wf_engine *engine;
    const char *cwd, *root;
    bool json;
};

/* flags.c */

/* Reads words into c->flags and c->operands. */
WF_MUST_USE int cli_parse(cli *c, const char *const *words, wf_error *err);
/* Fails on a flag that the command does not take. */
WF_MUST_USE int cli_check_flags(const cli *c, wf_error *err);
/* The long name of a flag as written ("-j", "--job"), and whether it takes a value; NULL if it is none. */
const char *cli_flag_name(wf_span written, bool *takes_value);
void cli_add_flag(cli *c, const char *name, const char *value, bool first);
/* The same, as its value with this index. */
void cli_insert_flag(cli *c, const char *name, const char *value, size_t index);
bool cli_has(const cli *c, const char *name);
/* The last value, or NULL. */
const char *cli_value(const cli *c, const char *name);
const char *cli_operand(const cli *c, size_t index);
WF_MUST_USE int cli_count(uint64_t *out, const cli *c, const char *name, uint64_t least, wf_error *err);
/* --timeout in milliseconds; 0 without it. */
WF_MUST_USE int cli_timeout(double *out, const cli *c, wf_error *err);
void cli_print_flags(const char *command);

/* options.c */

WF_MUST_USE int cli_options(wf_options *out, cli *c, wf_error *err);

/* act.c */

/* Adds the flags of .actrc, and gives the workflow that the operands, -W, an event and --job leave. Prints
 * why if there is not exactly one. */
const char *cli_choose_workflow(cli *c);
bool cli_is_event(const char *word);
int cli_list_workflows(cli *c);

/* The commands. */

int cli_run(cli *c);
int cli_rerun(cli *c);
int cli_shell(cli *c);
int cli_repro(cli *c);
int cli_bundle(cli *c);
int cli_replay(cli *c);
int cli_cron(cli *c);
int cli_plan(cli *c);
int cli_check(cli *c);
int cli_convert(cli *c);
int cli_eval(cli *c);
int cli_runs(cli *c);
int cli_show(cli *c);
int cli_logs(cli *c);
int cli_artifacts(cli *c);
int cli_cache(cli *c);
int cli_gc(cli *c);
int cli_devices(cli *c);
int cli_shard(cli *c);
int cli_timings(cli *c);
int cli_images(cli *c);
int cli_doctor(cli *c);
int cli_fetch(cli *c);
int cli_init(cli *c);

/* Runs a workflow by the flags, on the console, and gives the exit status. `again` may be NULL. */
struct wf_rerun_options;
int cli_follow_run(cli *c, const char *path, const struct wf_rerun_options *rerun);
/* Before a run starts: gives it what wfrun.h does not offer, such as repeating a run or stopping for a
 * person. */
struct wf_debugger;
void cli_set_private_options(cli *c, wf_run *run, const struct wf_rerun_options *rerun,
                             const struct wf_debugger *hooks, void (*before_storing)(wf_run *run));
/* Hears a run's events as well as the console, or alone. */
typedef struct cli_listener {
    wf_event_cb on_event;
    void *user;
    bool is_alone;
    wf_error refusal; /* why the run did not start, which is then not printed */
} cli_listener;
int cli_follow_run_with(cli *c, const char *path, const struct wf_rerun_options *rerun,
                        cli_listener *listener);
/* An unwatched run must not take a copy of whatever folder it was started in. */
WF_MUST_USE int cli_need_repository(const cli *c, wf_error *err);
/* `wfrun rerun` of one stored run. It may replace c->engine. `asked` lists the jobs that the user named. */
int cli_rerun_stored(cli *c, uint64_t id, const wf_value *asked);

/* The folder of this repository's cache entries, whose name also files its timings. */
WF_MUST_USE int cli_cache_folder(const char **out, cli *c, wf_error *err);

/* An event callback for commands that run no step: faults and messages go to stderr. */
int cli_print_message(const wf_value *event, void *user);
/* "file:line:column: severity: message" and a newline. */
const char *cli_diagnostic_line(wf_arena *arena, const wf_value *diagnostic);
