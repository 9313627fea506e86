/* The flags: one table for reading them, for checking them and for the help text. */
#include "cli/flags.h"

#include "cli/console/output.h"

#define VALUES "run plan eval fetch"
#define ALL "*"
/* These take the flags of run and of rerun. */
#define REPEATING "rerun replay repro"
#define FOR_SHELL                                                                                            \
    "job matrix input env var secret env-file var-file secret-file inherit-env device mount allow offline"

static const cli_flag flags[] = {
    {"job", 'j', "ID", "run plan fetch logs why timings",
     "only this job, with the jobs it needs; CALLER/ID reaches into a call"},
    {"matrix", 0, "KEY=VALUE", "run plan fetch logs why timings", "only the matrix cells with this value"},
    {"event", 0, "NAME", VALUES, "the event to run on"},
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
    {"ref", 0, "REV", VALUES, "take this commit instead of the working tree"},
    {"parallel", 0, "N", "run plan", "how many jobs run at once"},
    {"device", 0, "KIND=ID,ID", "run plan devices", "the devices of a kind that jobs may lease"},
    {"isolation", 0, "host|sandbox", "run plan", "where jobs without an image run, whatever they ask for"},
    {"mount", 0, "DIR", "run plan", "let sandboxed and container jobs write to this folder"},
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
    {"no-publish", 0, NULL, "run plan", "keep uploads to other places local"},
    {"publish", 0, NULL, "run plan", "send them, even with uncommitted changes; hold no job back"},
    {"environment", 0, "NAME", "run plan",
     "also run the jobs that use this environment, which are held back"},
    {"log-limit", 0, "LINES", "run", "lines of a step to show before only its end follows; 0 for all"},
    {"monitor", 0, "SECONDS", "run plan",
     "sample each job's processors, memory and devices at this interval"},
    {"quiet", 'q', NULL, "run", "show only the summary"},
    {"timeout", 0, "TIME", "run", "cancel the run after this long: 90m, 2h, 30s, or minutes"},
    {"cron", 0, NULL, "run", "run as a night: silent when green, a digest when red, never twice at once"},
    {"if-changed", 0, NULL, "run", "skip a commit that passed last time"},
    {"schedule", 0, "'M H D M W'", "cron", "when to run, instead of the workflow's own schedule"},
    {"systemd", 0, NULL, "cron", "give a systemd service and timer instead"},
    {"shell-on-failure", 0, NULL, "run", "at a failure, open a shell there before any cleanup"},
    {"break", 0, "STEP", "run", "open a shell before the step with this id, name or number"},
    {"failed", 0, NULL, "rerun", "only what failed, and what depends on it"},
    {"from-step", 0, "STEP", "rerun", "go on in each failed job's workspace from this step"},
    {"current", 0, NULL, "rerun", "take the working tree as it is now"},
    {"repeat", 0, "N", "rerun", "run it N times, and say how often it failed"},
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
    {"output", 'o', "PATH", "convert artifacts report bundle cron", "write here"},
    {"force", 0, NULL, "artifacts", "let --output replace files that exist"},
    {"name", 0, "NAME", "artifacts images",
     "only the artifacts that match it; the name of an imported image"},
    {"index", 0, "I", "shard", "which shard, from 1"},
    {"total", 0, "N", "shard", "how many shards there are"},
    {"timings", 0, "FILE", "shard", "a JSON object of seconds by item"},
    {"follow", 'f', NULL, "logs", "go on until the run has ended"},
    {"diff", 0, "RUN", "show", "set the run beside this other one"},
    {"limit", 0, "N", "runs", "how many to list (20); 0 for all"},
    {"all", 0, NULL, "runs cache gc", "every repository's; for gc, remove all that is stored"},
    {"json", 0, NULL,
     "run plan check eval runs show logs why artifacts cache gc timings devices images fetch doctor bundle",
     "print JSON"},
    {"workflows", 'W', "PATH", "run plan", "the workflow, or a folder of them (as in act)"},
    {"list", 'l', NULL, "run plan", "list the workflows and their jobs (as in act)"},
    {"dryrun", 'n', NULL, "run plan", "plan instead of running (as in act)"},
    {"directory", 'C', "DIR", ALL, "act as if started in DIR"},
    {"help", 'h', NULL, ALL, "show this text"},
    {"version", 0, NULL, ALL, "show the version"},
};

const cli_flag *cli_flag_at(size_t index)
{
    return index < WF_COUNT(flags) ? &flags[index] : NULL;
}

const cli_flag *cli_find_flag(wf_span written)
{
    if (wf_span_is(written, "--eventpath"))
        written = wf_span_of("--payload");
    for (const cli_flag *f = flags; f < flags + WF_COUNT(flags); f++)
        if (written.len > 2
                ? written.ptr[1] == '-' && wf_span_is((wf_span){written.ptr + 2, written.len - 2}, f->name)
                : written.len == 2 && written.ptr[1] == f->letter)
            return f;
    return NULL;
}

const char *cli_flag_name(wf_span written, bool *takes_value)
{
    const cli_flag *f = cli_find_flag(written);
    *takes_value = f && f->value;
    return f ? f->name : NULL;
}

void cli_insert_flag(cli *c, const char *name, const char *value, size_t index)
{
    const wf_value *old = wf_value_get(c->flags, name);
    wf_value *values = wf_array(&c->arena);
    for (size_t i = 0; i <= wf_value_count(old); i++)
        wf_push(&c->arena, values,
                i == index ? wf_string(&c->arena, value) : wf_value_at(old, i - (i > index)));
    wf_set(&c->arena, c->flags, name, values);
}

void cli_add_flag(cli *c, const char *name, const char *value, bool first)
{
    cli_insert_flag(c, name, value, first ? 0 : wf_value_count(wf_value_get(c->flags, name)));
}

static int unknown_flag(cli *c, wf_span written, wf_error *err)
{
    wf_nearest nearest = {.name = wf_strndup(&c->arena, written.ptr, written.len)};
    for (size_t i = 0; i < WF_COUNT(flags); i++)
        wf_nearest_offer(&nearest, wf_format(&c->arena, "--%s", flags[i].name));
    return wf_fail(err, WF_EINVAL, "unknown flag %s%s", nearest.name, wf_nearest_hint(&nearest, &c->arena));
}

int cli_parse(cli *c, const char *const *words, wf_error *err)
{
    for (bool only_operands = false; *words; words++) {
        const char *word = *words;
        if (!only_operands && wf_streq(word, "--")) {
            only_operands = true;
            continue;
        }
        if (only_operands || word[0] != '-' || !word[1] || wf_is_digit(word[1])) {
            wf_push(&c->arena, c->operands, wf_string(&c->arena, word));
            c->before_dashes += !only_operands;
            continue;
        }
        wf_span written = {word, word[1] == '-' ? strcspn(word, "=") : 2};
        const char *attached = word[written.len] ? word + written.len + (word[written.len] == '=') : NULL;
        const cli_flag *f = cli_find_flag(written);
        if (!f || (!f->value && attached && word[1] != '-'))
            return unknown_flag(c, word[1] == '-' ? written : wf_span_of(word), err);
        if (f->value ? !attached && !words[1] : attached != NULL)
            return wf_fail(err, WF_EINVAL, "--%s %s%s", f->name,
                           f->value ? "needs a value: " : "takes no value", f->value ? f->value : "");
        cli_add_flag(c, f->name, !f->value ? "" : attached ? attached : *++words, false);
    }
    return wf_arena_check(&c->arena, err);
}

bool cli_flag_applies(const cli_flag *f, const char *command)
{
    bool is_runs = wf_word_in("run", f->commands) && !wf_word_in(f->name, "workflows list dryrun");
    return wf_streq(f->commands, ALL) || wf_word_in(command, f->commands) ||
           (wf_word_in(command, REPEATING) &&
            ((is_runs && !wf_word_in(f->name, "cron if-changed")) || wf_word_in("rerun", f->commands))) ||
           (wf_streq(command, "cron") && is_runs &&
            !wf_word_in(f->name, "json quiet shell-on-failure break")) ||
           (wf_streq(command, "shell") && wf_word_in(f->name, FOR_SHELL));
}

int cli_check_flags(const cli *c, wf_error *err)
{
    for (const cli_flag *f = flags; f < flags + WF_COUNT(flags); f++)
        if (cli_has(c, f->name) && !cli_flag_applies(f, c->command->name))
            return wf_fail(err, WF_EINVAL, "%s does not take --%s; see `wfrun %s --help`", c->command->name,
                           f->name, c->command->name);
    return WF_OK;
}

void cli_print_flags(const char *command)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    for (const cli_flag *f = flags; f < flags + WF_COUNT(flags); f++) {
        if (!f->help || !cli_flag_applies(f, command))
            continue;
        out_field(OUT_PLAIN,
                  wf_format(&arena, "  %s --%s %s", f->letter ? wf_format(&arena, "-%c,", f->letter) : "   ",
                            f->name, f->value ? f->value : ""),
                  34);
        out_printf(" %s\n", f->help);
    }
}

bool cli_has(const cli *c, const char *name)
{
    return wf_find(c->flags, name) != NULL;
}

const char *cli_value(const cli *c, const char *name)
{
    const wf_value *values = wf_value_get(c->flags, name);
    return values ? wf_value_text(wf_value_at(values, wf_value_count(values) - 1)) : NULL;
}

const char *cli_operand(const cli *c, size_t index)
{
    return index < wf_value_count(c->operands) ? wf_value_text(wf_value_at(c->operands, index)) : NULL;
}

int cli_count(uint64_t *out, const cli *c, const char *name, uint64_t least, wf_error *err)
{
    const char *text = cli_value(c, name);
    if (text && (!wf_parse_digits(wf_span_of(text), 10, out) || *out < least || *out > 1000000000))
        return wf_fail(err, WF_EINVAL, "--%s takes a whole number from %u, not '%s'", name, (unsigned)least,
                       text);
    return WF_OK;
}

int cli_timeout(double *out, const cli *c, wf_error *err)
{
    const char *text = cli_value(c, "timeout"), *unit = text ? text + strspn(text, "0123456789.") : "";
    *out = 0;
    if (text && (!wf_parse_decimal((wf_span){text, (size_t)(unit - text)}, out) || !(*out > 0) ||
                 (*unit && !wf_word_in(unit, "s m h"))))
        return wf_fail(err, WF_EINVAL, "--timeout takes a time above 0 such as 30s, 90m or 2h, not '%s'",
                       text);
    *out *= *unit == 's' ? 1e3 : *unit == 'h' ? 3600e3 : 60e3;
    return WF_OK;
}
