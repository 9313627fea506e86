/* The flags: one table for reading them, for checking them and for the help text. */
#include "cli/flags.h"

#include "cli/console/output.h"

/* The commands that take inputs, variables and secrets. */
#define VALUES "run plan eval fetch"
#define ALL "*"
/* The commands that take the flags of run and of rerun. */
#define REPEATING "rerun replay repro"
/* The flags of run that shell takes too. */
#define FOR_SHELL                                                                                            \
    "job matrix input env var secret env-file var-file secret-file inherit-env device mount allow offline"
/* The flags of run that hook does not take: the push decides the event, is not made yet, and has no terminal.
 */
#define NOT_FOR_HOOK "event ref publish cron if-changed shell-on-failure break " BISECTING
/* The flags of run that have a night search for the commit that broke it. */
#define BISECTING "bisect bisect-timeout"
/* The flags of run that bisect does not take: it chooses the commits and the warmth itself, and only tests.
 */
#define NOT_FOR_BISECT                                                                                       \
    "ref event ignore-filters warm publish no-publish environment log-limit cron if-changed shell-on-failure break " BISECTING

enum { MAX_COUNT = 1000000000, HELP_COLUMN = 34 };

static const cli_flag flags[] = {
    {"job", 'j', "ID", "run plan fetch logs why timings history",
     "only this job, with the jobs it needs; CALLER/ID reaches into a call"},
    {"matrix", 0, "KEY=VALUE", "run plan fetch logs why timings history",
     "only the matrix cells with this value"},
    {"test", 0, "NAME", "run history", "only this test, in the jobs that have test reports"},
    {"event", 0, "NAME", VALUES, "the event to run on"},
    {"ignore-filters", 0, NULL, "run plan fetch",
     "with push or pull_request: run every workflow that has that trigger"},
    {"payload", 'e', "FILE", VALUES, "JSON to lay over the payload that is made from git"},
    {"input", 0, "NAME[=VALUE]", VALUES, "an input; a name alone takes its value from the environment"},
    {"env", 0, "NAME[=VALUE]", VALUES, "a variable for every step"},
    {"var", 0, "NAME[=VALUE]", VALUES, "a value for the vars context"},
    {"secret", 's', "NAME[=VALUE]", VALUES, "a secret, which is masked and never stored"},
    {"input-file", 0, "FILE", VALUES, "inputs from a file"},
    {"env-file", 0, "FILE", VALUES, "variables from a file, such as .env"},
    {"var-file", 0, "FILE", VALUES, "vars from a file, instead of .vars"},
    {"secret-file", 0, "FILE", VALUES, "secrets from a file, instead of .secrets"},
    {"inherit-env", 0, NULL, "run plan", "pass your whole environment to the steps"},
    {"ref", 0, "REV", VALUES " history",
     "take this commit instead of the working tree; for history, the branch"},
    {"warm", 0, NULL, "run", "go on from each job's last warm run, and reuse those that no change reaches"},
    {"parallel", 0, "N", "run plan", "how many jobs run at once"},
    {"device", 0, "KIND=ID,ID", "run plan devices", "the devices of a kind that jobs may lease"},
    {"isolation", 0, "host|sandbox", "run plan", "where jobs without an image run, whatever they ask for"},
    {"share", 0, "PATH", "run plan", "let sandboxed and container jobs read this folder or file"},
    {"mount", 0, "DIR", "run plan", "let sandboxed and container jobs write to this folder"},
    {"host-port", 0, "N", "run plan", "let sandboxed and container jobs reach this port on your loopback"},
    {"platform", 'P', "LABEL=IMAGE", "run plan fetch images",
     "run the jobs with this runner label in an image; for images, the OS/ARCH to pull"},
    {"engine", 0, "builtin|docker|podman", "run plan fetch", "what runs containers"},
    {"executor", 0, "local|slurm", "run plan",
     "run the jobs on this machine, or send each to a Slurm cluster"},
    {"action", 0, "OWNER/REPO@REF=DIR", "run plan check convert fetch",
     "take a remote action or workflow from a folder"},
    {"stub", 0, "PATTERN", "run plan fetch", "stand in for the matching actions, steps and jobs"},
    {"allow", 0, "docker|lua", "run plan check convert fetch",
     "let steps reach Docker, or YAML and remote workflows call Lua"},
    {"strict", 0, NULL, "run plan", "fail if anything was stubbed, or is for another system"},
    {"offline", 0, NULL, "run plan check convert images",
     "open no connection, and give isolated jobs only loopback"},
    {"no-publish", 0, NULL, "run plan", "keep uploads to other places, and pushes to origin, local"},
    {"publish", 0, NULL, "run plan", "send them, and writes to GitHub with a real token; hold no job back"},
    {"environment", 0, "NAME", "run plan",
     "also run the jobs that use this environment, which are held back"},
    {"log-limit", 0, "LINES", "run", "lines of a step to show before only its end follows; 0 for all"},
    {"monitor", 0, "SECONDS", "run plan",
     "sample each job's processors, memory and devices at this interval"},
    {"quiet", 'q', NULL, "run", "show only the summary"},
    {"timeout", 0, "TIME", "run", "cancel the run after this long: 90m, 2h, 30s, or minutes"},
    {"cron", 0, NULL, "run", "run as a night: silent when green, a digest when red, never twice at once"},
    {"if-changed", 0, NULL, "run", "skip a commit that passed last time"},
    {"bisect", 0, NULL, "run", "with --cron: after a failure, find the commit that caused it"},
    {"bisect-timeout", 0, "TIME", "run", "give that search up after this long (1h)"},
    {"good", 0, "REV", "bisect", "a commit that passes, instead of the last green run's"},
    {"schedule", 0, "'M H D M W'", "cron", "when to run, instead of the workflow's own schedule"},
    {"systemd", 0, NULL, "cron", "give a systemd service and timer instead"},
    {"install", 0, NULL, "hook", "write the pre-push hook, which keeps the other flags that you give"},
    {"uninstall", 0, NULL, "hook", "remove it, and put back the hook that was there"},
    {"shell-on-failure", 0, NULL, "run", "at a failure, open a shell there before any cleanup"},
    {"break", 0, "STEP", "run", "open a shell before the step with this id, name or number"},
    {"failed", 0, NULL, "rerun logs", "only what failed; for a rerun, with what depends on it"},
    {"from-step", 0, "STEP", "rerun", "go on in each failed job's workspace from this step"},
    {"current", 0, NULL, "rerun", "take the working tree as it is now"},
    {"repeat", 0, "N", "rerun bisect",
     "run it N times, and say how often it failed; for bisect, try each commit up to N times"},
    {"until-failure", 0, NULL, "rerun", "repeat it until it fails"},
    {"job-output", 0, "JOB.NAME=VALUE", "repro", "an output of a job that passed, which then need not run"},
    {"with-job", 0, "ID", "repro", "also run this job that passed, instead of taking its artifacts"},
    {"plan", 0, NULL, "repro", "only show what it would do"},
    {"yes", 0, NULL, "repro", "run a fork's code without asking"},
    {"images", 0, NULL, "bundle", "also pack the images that the run used"},
    {"untracked", 0, NULL, "bundle", "also pack the files that git does not track"},
    {"with-value", 0, "NAME", "bundle",
     "also pack this value from a file or the environment; never a secret"},
    {"history", 0, NULL, "bundle", "also pack the commits' ancestors"},
    {"format", 0, "tree|json|mermaid", "plan", "how to show the plan"},
    {"context", 0, "FILE", "eval", "a JSON object whose keys are the only named values"},
    {"output", 'o', "PATH", "convert artifacts report history bundle cron", "write here"},
    {"force", 0, NULL, "artifacts", "let --output replace files that exist"},
    {"name", 0, "NAME", "artifacts images",
     "only the artifacts that match it; the name of an imported image"},
    {"index", 0, "I", "shard", "which shard, from 1"},
    {"total", 0, "N", "shard", "how many shards there are"},
    {"timings", 0, "FILE", "shard", "a JSON object of seconds by item"},
    {"step", 0, "STEP", "logs", "only the step with this id, name or number"},
    {"follow", 'f', NULL, "logs", "go on until the run has ended"},
    {"diff", 0, "RUN", "show", "set the run beside this other one"},
    {"limit", 0, "N", "runs history", "how many runs to list (20), or for history to look at; 0 for all"},
    {"all", 0, NULL, "runs cache gc", "every repository's; for gc, remove all that is stored"},
    {"json", 0, NULL,
     "run plan check eval runs show logs why artifacts cache gc timings devices images fetch doctor bundle "
     "history",
     "print JSON"},
    {"workflows", 'W', "PATH", "run plan", "the workflow, or a folder of them (as in act)"},
    {"list", 'l', NULL, "run plan", "list the workflows and their jobs (as in act)"},
    {"dryrun", 'n', NULL, "run plan", "plan instead of running (as in act)"},
    {"directory", 'C', "DIR", ALL, "act as if started in DIR"},
    {"help", 'h', NULL, ALL, "show this text"},
    {"version", 0, NULL, ALL, "show the version"},
};

/* The flags of run that watch does not take, with the reasons. */
static const struct {
    const char *names, *reason;
} not_for_watch[] = {
    {"ref", "it runs your working tree, since a commit never changes"},
    {"publish", "each save would be published"},
    {"cron if-changed " BISECTING, "that is for a run that nobody watches"},
    {"shell-on-failure break", "the next save would cancel the job under your shell"},
};

const cli_flag *cli_flag_at(size_t index)
{
    return index < WF_COUNT(flags) ? &flags[index] : NULL;
}

static bool is_written_as(const cli_flag *flag, wf_span written)
{
    if (written.len > 2)
        return written.ptr[1] == '-' && wf_span_is((wf_span){written.ptr + 2, written.len - 2}, flag->name);
    return written.len == 2 && written.ptr[1] == flag->letter;
}

const cli_flag *cli_find_flag(wf_span written)
{
    if (wf_span_is(written, "--eventpath")) /* act's name */
        written = wf_span_of("--payload");
    for (const cli_flag *flag = flags; flag < flags + WF_COUNT(flags); flag++)
        if (is_written_as(flag, written))
            return flag;
    return NULL;
}

const char *cli_flag_name(wf_span written, bool *takes_value)
{
    const cli_flag *flag = cli_find_flag(written);
    *takes_value = flag && flag->value;
    return flag ? flag->name : NULL;
}

void cli_add_flag(cli *c, const char *name, const char *value, bool first)
{
    wf_value *values = wf_array(&c->arena);
    if (first)
        wf_push(&c->arena, values, wf_string(&c->arena, value));
    wf_extend(&c->arena, values, wf_value_get(c->flags, name));
    if (!first)
        wf_push(&c->arena, values, wf_string(&c->arena, value));
    wf_set(&c->arena, c->flags, name, values);
}

static int unknown_flag(cli *c, wf_span written, wf_error *err)
{
    wf_nearest nearest = {.name = wf_strndup(&c->arena, written.ptr, written.len)};
    for (size_t i = 0; i < WF_COUNT(flags); i++)
        wf_nearest_offer(&nearest, wf_format(&c->arena, "--%s", flags[i].name));
    return wf_fail(err, WF_EINVAL, "unknown flag %s%s", nearest.name, wf_nearest_hint(&nearest, &c->arena));
}

/* Reads the flag in words[0]. Gives how many words it took: 2 if its value is the next, and else 1. */
static int parse_flag(cli *c, const char *const *words, wf_error *err)
{
    const char *word = words[0];
    bool is_long = word[1] == '-';
    wf_span written = {word, is_long ? strcspn(word, "=") : 2};
    const char *attached = NULL; /* the value in --job=ID, -j=ID or -jID */
    if (word[written.len] == '=')
        attached = word + written.len + 1;
    else if (word[written.len])
        attached = word + written.len;

    const cli_flag *flag = cli_find_flag(written);
    if (!flag || (!flag->value && attached && !is_long))
        return unknown_flag(c, is_long ? written : wf_span_of(word), err);
    if (!flag->value) {
        if (attached)
            return wf_fail(err, WF_EINVAL, "--%s takes no value", flag->name);
        cli_add_flag(c, flag->name, "", false);
        return 1;
    }
    if (attached) {
        cli_add_flag(c, flag->name, attached, false);
        return 1;
    }
    if (!words[1])
        return wf_fail(err, WF_EINVAL, "--%s needs a value: %s", flag->name, flag->value);
    cli_add_flag(c, flag->name, words[1], false);
    return 2;
}

/* Tells whether a word has the form of a flag. "-" alone and negative numbers are operands. */
static bool looks_like_flag(const char *word)
{
    return word[0] == '-' && word[1] && !wf_is_digit(word[1]);
}

int cli_parse(cli *c, const char *const *words, wf_error *err)
{
    bool after_dashes = false;
    while (*words) {
        int taken = 1;
        if (after_dashes || !looks_like_flag(*words)) {
            wf_push(&c->arena, c->operands, wf_string(&c->arena, *words));
            if (!after_dashes)
                c->before_dashes++;
        } else if (wf_streq(*words, "--")) {
            after_dashes = true;
        } else {
            taken = parse_flag(c, words, err);
            WF_TRY(taken);
        }
        words += taken;
    }
    return wf_arena_check(&c->arena, err);
}

/* Gives the reason why watch does not take a flag of run, or NULL. */
static const char *why_not_for_watch(const cli_flag *flag)
{
    for (size_t i = 0; i < WF_COUNT(not_for_watch); i++)
        if (wf_word_in(flag->name, not_for_watch[i].names))
            return not_for_watch[i].reason;
    return NULL;
}

bool cli_flag_applies(const cli_flag *flag, const char *command)
{
    if (wf_streq(flag->commands, ALL) || wf_word_in(command, flag->commands))
        return true;
    bool is_of_run = wf_word_in("run", flag->commands) && !wf_word_in(flag->name, "workflows list dryrun");
    if (wf_word_in(command, REPEATING))
        return wf_word_in("rerun", flag->commands) ||
               (is_of_run && !wf_word_in(flag->name, "cron if-changed " BISECTING));
    if (wf_streq(command, "bisect"))
        return is_of_run && !wf_word_in(flag->name, NOT_FOR_BISECT);
    if (wf_streq(command, "cron"))
        return is_of_run && !wf_word_in(flag->name, "json quiet shell-on-failure break");
    if (wf_streq(command, "hook"))
        return wf_streq(flag->name, "workflows") || (is_of_run && !wf_word_in(flag->name, NOT_FOR_HOOK));
    if (wf_streq(command, "watch"))
        return wf_streq(flag->name, "workflows") || (is_of_run && !why_not_for_watch(flag));
    return wf_streq(command, "shell") && wf_word_in(flag->name, FOR_SHELL);
}

static int refuse_flag(const char *command, const cli_flag *flag, wf_error *err)
{
    if (wf_streq(command, "watch") && why_not_for_watch(flag))
        return wf_fail(err, WF_EINVAL, "watch does not take --%s: %s", flag->name, why_not_for_watch(flag));
    return wf_fail(err, WF_EINVAL, "%s does not take --%s; see `wfrun %s --help`", command, flag->name,
                   command);
}

int cli_check_flags(const cli *c, wf_error *err)
{
    for (const cli_flag *flag = flags; flag < flags + WF_COUNT(flags); flag++)
        if (cli_has(c, flag->name) && !cli_flag_applies(flag, c->command->name))
            return refuse_flag(c->command->name, flag, err);
    return WF_OK;
}

void cli_print_flags(const char *command)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    for (const cli_flag *flag = flags; flag < flags + WF_COUNT(flags); flag++) {
        if (!flag->help || !cli_flag_applies(flag, command))
            continue;
        const char *letter = flag->letter ? wf_format(&arena, "-%c,", flag->letter) : "   ";
        const char *value = flag->value ? flag->value : "";
        out_field(OUT_PLAIN, wf_format(&arena, "  %s --%s %s", letter, flag->name, value), HELP_COLUMN);
        out_printf(" %s\n", flag->help);
    }
}

bool cli_has(const cli *c, const char *name)
{
    return wf_find(c->flags, name) != NULL;
}

const char *cli_value(const cli *c, const char *name)
{
    const wf_value *values = wf_value_get(c->flags, name);
    if (!values)
        return NULL;
    return wf_value_text(wf_value_at(values, wf_value_count(values) - 1));
}

const char *cli_operand(const cli *c, size_t index)
{
    if (index >= wf_value_count(c->operands))
        return NULL;
    return wf_value_text(wf_value_at(c->operands, index));
}

int cli_count(uint64_t *out, const cli *c, const char *name, uint64_t least, wf_error *err)
{
    const char *text = cli_value(c, name);
    if (text && (!wf_parse_digits(wf_span_of(text), 10, out) || *out < least || *out > MAX_COUNT))
        return wf_fail(err, WF_EINVAL, "--%s takes a whole number from %u, not '%s'", name, (unsigned)least,
                       text);
    return WF_OK;
}

/* Gives the milliseconds in a unit of --timeout, or 0 if it is none. */
static double unit_ms(const char *unit)
{
    if (wf_streq(unit, "s"))
        return 1e3;
    if (wf_streq(unit, "m") || !*unit)
        return 60e3;
    if (wf_streq(unit, "h"))
        return 3600e3;
    return 0;
}

int cli_duration(double *out, const cli *c, const char *name, wf_error *err)
{
    const char *text = cli_value(c, name);
    *out = 0;
    if (!text)
        return WF_OK;
    wf_span number = {text, strspn(text, "0123456789.")};
    double unit = unit_ms(text + number.len);
    if (!wf_parse_decimal(number, out) || !(*out > 0) || unit == 0)
        return wf_fail(err, WF_EINVAL, "--%s takes a time above 0 such as 30s, 90m or 2h, not '%s'", name,
                       text);
    *out *= unit;
    return WF_OK;
}
