/* Completion for every shell. A key press must have no effect, so this runs no Lua, opens no connection,
 * stores nothing and keeps its failures to itself. */
#include "cli/flags.h"

#include "api/api.h"
#include "cli/console/output.h"
#include "cli/inspect/stored.h"
#include "model/workflow_schema.h"
#include "model/yaml/reader.h"

#include <stdlib.h>

enum { LARGEST_WORKFLOW = 4 << 20, MOST_FILES = 200, DEEPEST_CALL = 4, RUNS_READ = 200, RUNS_OFFERED = 20 };

/* One request to complete a word. */
typedef struct completion {
    cli *c;
    wf_arena *arena;
    cli_commands commands;
    const char *typed; /* the start of the word */
    wf_value *offers;  /* candidate -> description */
    size_t files_read;
} completion;

/* Tells whether a word is safe to offer. A repository chooses the words, and a shell puts them on the command
 * line as they are. */
static bool is_plain(const char *word)
{
    for (const char *c = word; *c; c++)
        if (!wf_is_letter(*c) && !wf_is_digit(*c) && !strchr("-_/", *c))
            return false;
    return *word;
}

static void offer(completion *state, const char *word, const char *description)
{
    if (is_plain(word) && wf_starts_with(word, state->typed) && !wf_find(state->offers, word))
        wf_set_text(state->arena, state->offers, wf_strdup(state->arena, word),
                    wf_strdup(state->arena, description));
}

static void offer_each(completion *state, wf_span list, char separator)
{
    for (wf_span word; wf_split(&list, separator, &word);)
        offer(state, wf_strndup(state->arena, word.ptr, word.len), "");
}

/* Expands "~/", which the shell has not yet done. Accepts NULL. */
static const char *without_tilde(wf_arena *arena, const char *path)
{
    const char *home = getenv("HOME"); /* NOLINT(concurrency-mt-unsafe) */
    if (!path || !home || !wf_starts_with(path, "~/"))
        return path;
    return wf_path_join(arena, home, path + 2);
}

static bool open_engine(cli *c)
{
    wf_engine_options options = {.version = WF_ENGINE_OPTIONS_VERSION,
                                 .directory = without_tilde(&c->arena, cli_value(c, "directory"))};
    wf_error ignored;
    if (wf_engine_new(&c->engine, &options, &ignored) < 0)
        return false;
    c->cwd = wf_engine_cwd(c->engine);
    c->root = wf_engine_root(c->engine);
    return true;
}

/* Gives the records of this repository's latest runs; with `file`, only that workflow's. */
static const wf_value *latest_runs(completion *state, const char *file, size_t most)
{
    const wf_store *store = wf_engine_store(state->c->engine);
    wf_value *runs = wf_array(state->arena);
    wf_error ignored;
    if (wf_store_open(store, false, &ignored) < 0)
        return runs;
    const wf_value *ids = wf_store_run_ids(state->arena, store);
    for (size_t i = 0; i < WF_MIN(wf_value_count(ids), RUNS_READ) && wf_value_count(runs) < most; i++) {
        uint64_t id = (uint64_t)wf_value_number(wf_value_at(ids, i));
        const wf_value *run;
        if (wf_store_read_run(&run, state->arena, store, id, &ignored) < 0)
            continue;
        if (wf_streq(wf_text_at(run, "root"), state->c->root) &&
            (!file || wf_streq(wf_text_at(run, "file"), file)))
            wf_push(state->arena, runs, run);
    }
    return runs;
}

static void offer_runs(completion *state)
{
    if (!open_engine(state->c))
        return;
    const wf_value *runs = latest_runs(state, NULL, RUNS_OFFERED);
    WF_EACH(entry, runs) {
        const wf_value *run = entry->value;
        const char *about =
            wf_format(state->arena, "%s: %s", wf_text_at(run, "file"), wf_text_at(run, "result"));
        offer(state, wf_to_text(state->arena, wf_value_get(run, "id")), about);
    }
}

static void offer_jobs_of_run(completion *state, const char *named, const char *prefix)
{
    stored_run run;
    wf_error ignored;
    if (stored_open(&run, state->c, named, &ignored) == 0) {
        WF_EACH(job, run.view.jobs)
            offer(state, wf_format(state->arena, "%s%s", prefix, wf_text_at(job->value, "id")), "");
    }
    stored_close(&run);
}

/* Tells whether `at` in a Lua text starts a name, outside a comment. */
static bool starts_lua_name(const char *text, const char *at)
{
    if (at > text && (wf_is_letter(at[-1]) || at[-1] == '_'))
        return false;
    const char *line = at;
    while (line > text && line[-1] != '\n' && at - line < 200)
        line--;
    return !memmem(line, (size_t)(at - line), "--", 2);
}

/* Reads `("text",` from the start of `call`. Gives false if something else stands there. */
static bool read_first_argument(wf_span *out, const char *call)
{
    const char *quote = call + strspn(call, " \t\r\n(");
    if ((*quote != '"' && *quote != '\'') || !memchr(call, '(', (size_t)(quote - call)))
        return false;
    *out = (wf_span){quote + 1, strcspn(quote + 1, "\"'\n")};
    const char *end = out->ptr + out->len;
    return *end == *quote && end[1 + strspn(end + 1, " \t\r\n")] == ',';
}

/* Offers the ids that stand in the text as job("id", and for those that are computed, the latest run's. */
static void offer_lua_jobs(completion *state, const char *path, const char *text, const char *prefix)
{
    for (const char *at = strstr(text, "job"); at; at = strstr(at + strlen("job"), "job")) {
        wf_span id;
        if (starts_lua_name(text, at) && read_first_argument(&id, at + strlen("job")))
            offer(state, wf_format(state->arena, "%s%.*s", prefix, (int)id.len, id.ptr), "");
    }
    const char *file = wf_path_within(state->c->root, path);
    const wf_value *run = wf_value_at(latest_runs(state, file ? file : path, 1), 0);
    if (run)
        offer_jobs_of_run(state, wf_to_text(state->arena, wf_value_get(run, "id")), prefix);
}

/* Reads a workflow's text. Gives false for any other file, and once too many have been tried. */
static bool read_workflow(wf_buf *text, completion *state, const char *path)
{
    if (!wf_ends_with(path, ".lua") && !wf_ends_with(path, ".yml") && !wf_ends_with(path, ".yaml"))
        return false;
    state->files_read++;
    struct stat info;
    if (state->files_read > MOST_FILES || stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return false;
    wf_error ignored;
    return wf_read_file(text, path, LARGEST_WORKFLOW, &ignored) >= 0 && wf_decode_text(text, &ignored) >= 0;
}

/* Offers a workflow's jobs, and as CALLER/ID those of the workflows that it calls. */
static void offer_jobs_of_file(completion *state, const char *path, const char *prefix, int depth)
{
    WF_AUTO_BUF wf_buf text = {0};
    if (depth > DEEPEST_CALL || !read_workflow(&text, state, path))
        return;
    if (wf_ends_with(path, ".lua")) {
        offer_lua_jobs(state, path, wf_buf_text(&text), prefix);
        return;
    }
    wf_diagnostics diagnostics = {.arena = state->arena, .list = wf_array(state->arena)};
    const wf_value *document = wf_yaml_read(&diagnostics, path, (wf_span){wf_buf_text(&text), text.len});
    const wf_value *jobs = wf_value_get(document, "jobs");
    if (wf_kind_of(jobs) != WF_OBJECT)
        return;
    WF_EACH(job, jobs) {
        const char *id = wf_format(state->arena, "%s%s", prefix, job->key);
        const char *uses = wf_text_at(job->value, "uses");
        offer(state, id, wf_text_at(job->value, "name"));
        if (wf_starts_with(uses, "./"))
            offer_jobs_of_file(state, wf_path_resolve(state->arena, state->c->root, uses),
                               wf_format(state->arena, "%s/", id), depth + 1);
    }
}

/* Offers the jobs of a file, or of every file in a folder. */
static void offer_jobs_under(completion *state, const char *path)
{
    const wf_value *names = wf_names_in(state->arena, path);
    WF_EACH(name, names)
        offer_jobs_of_file(state, wf_path_join(state->arena, path, wf_value_text(name->value)), "", 0);
    offer_jobs_of_file(state, path, "", 0);
}

static void offer_jobs(completion *state)
{
    cli *c = state->c;
    bool takes_run = wf_starts_with(c->command->operands, "[RUN]");
    if (!takes_run && !strstr(c->command->operands, "FILE"))
        return;
    if (!open_engine(c))
        return;
    if (takes_run) {
        offer_jobs_of_run(state, cli_operand(c, 0), "");
        return;
    }
    const char *named = cli_value(c, "workflows");
    WF_EACH(operand, c->operands) {
        if (!cli_is_event(operand->value->text))
            named = operand->value->text;
    }
    if (named) {
        offer_jobs_under(state, wf_path_resolve(state->arena, c->cwd, without_tilde(state->arena, named)));
        return;
    }
    offer_jobs_under(state, wf_path_join(state->arena, c->root, ".github/workflows"));
    offer_jobs_under(state, wf_path_join(state->arena, c->root, "ci"));
}

/* Offers the values of a flag, which may be NULL. Gives what the shell adds. */
static const char *complete_value(completion *state, const cli_flag *flag)
{
    if (!flag || !flag->value)
        return "nothing";
    if (wf_streq(flag->name, "job"))
        offer_jobs(state);
    else if (wf_streq(flag->value, "RUN"))
        offer_runs(state);
    else if (strchr(flag->value, '|'))
        offer_each(state, wf_span_of(flag->value), '|');
    else if (wf_streq(flag->name, "event"))
        for (const wf_field *event = wf_triggers_schema.fields; event->name; event++)
            offer(state, event->name, "");
    if (wf_word_in(flag->value, "FILE PATH"))
        return "files";
    if (wf_streq(flag->value, "DIR"))
        return "folders";
    return "nothing";
}

static void offer_flags(completion *state)
{
    for (size_t i = 0; cli_flag_at(i); i++) {
        const cli_flag *flag = cli_flag_at(i);
        if (flag->help && cli_flag_applies(flag, state->c->command->name))
            offer(state, wf_format(state->arena, "--%s", flag->name), flag->help);
    }
}

/* Offers the next operand, and for the first word the commands too. Gives what the shell adds. */
static const char *complete_operand(completion *state, bool is_first_word)
{
    const cli *c = state->c;
    const char *usage = c->command->operands;
    size_t count = wf_value_count(c->operands);
    if (is_first_word) {
        for (const cli_command *command = state->commands.first; command < state->commands.end; command++)
            offer(state, command->name, command->summary);
    }
    if (count >= c->command->max_operands)
        return "nothing";
    if (strstr(usage, "EVENT") && !count)
        offer_each(state, wf_span_of("push pull_request"), ' ');
    if (wf_starts_with(usage, "[RUN]") && !count)
        offer_runs(state);
    else if (usage[0] == '[' && usage[1] >= 'a' && !count) /* its own commands: [pull|import|rm ...] */
        offer_each(state, (wf_span){usage + 1, strcspn(usage + 1, " ]")}, '|');
    bool takes_files =
        strstr(usage, "FILE") || strstr(usage, "BUNDLE") || wf_streq(cli_operand(c, 0), "import");
    return takes_files ? "files" : "nothing";
}

/* Reads the finished words, passing over those that make no sense. Gives the flag that waits for a value. */
static const cli_flag *read_words(completion *state, const char *const *words)
{
    cli *c = state->c;
    for (; words[1]; words++) {
        bool is_flag = **words == '-';
        const cli_flag *flag = is_flag ? cli_find_flag(wf_span_of(*words)) : NULL;
        bool takes_next = flag && flag->value;
        if (takes_next && !words[2])
            return flag;
        if (!is_flag && !c->command && !wf_value_count(c->operands)) {
            c->command = cli_find_command(state->commands, *words);
            if (c->command || wf_streq(*words, "help"))
                continue;
        }
        const char *one[] = {words[0], takes_next ? words[1] : NULL, NULL};
        wf_error ignored;
        if (cli_parse(c, one, &ignored) == 0 && takes_next)
            words++;
    }
    return NULL;
}

/* Offers the candidates for the last word. Gives what the shell adds. */
static const char *complete(completion *state, const char *const *words)
{
    cli *c = state->c;
    const cli_flag *waiting = read_words(state, words);
    bool is_first_word = !c->command && !wf_value_count(c->operands);
    if (!c->command)
        c->command = cli_find_command(state->commands, "run");
    for (; words[1]; words++)
        if (wf_streq(*words, "--"))
            return "files";
    state->typed = *words;
    const char *equals = strchr(*words, '=');
    if (waiting)
        return complete_value(state, waiting);
    if (**words != '-')
        return complete_operand(state, is_first_word);
    if (!equals) {
        offer_flags(state);
        return "nothing";
    }
    state->typed = equals + 1;
    return complete_value(state, cli_find_flag((wf_span){*words, (size_t)(equals - *words)}));
}

void cli_complete(cli *c, cli_commands commands, const char *const *words)
{
    static const char *const nothing_typed[] = {"", NULL};
    completion state = {
        .c = c, .arena = &c->arena, .commands = commands, .typed = "", .offers = wf_map(&c->arena)};
    out_printf("%s\n", complete(&state, *words ? words : nothing_typed));
    WF_EACH(entry, state.offers) {
        out_printf("%s\t", entry->key);
        for (const char *at = wf_value_text(entry->value); *at; at++)
            out_printf("%c", (unsigned char)*at < ' ' ? ' ' : *at);
        out_printf("\n");
    }
}
