/* Completion for every shell. A key press must have no effect, so this runs no Lua, opens no connection,
 * stores nothing and keeps its failures to itself. */
#include "cli/flags.h"

#include "api/private.h"
#include "cli/console/output.h"
#include "cli/inspect/stored.h"
#include "model/workflow_schema.h"
#include "model/yaml/reader.h"

#include <stdlib.h>

enum { LARGEST_WORKFLOW = 4 << 20, MOST_FILES = 200, DEEPEST_CALL = 4, RUNS_READ = 200, RUNS_OFFERED = 20 };

typedef struct completion {
    cli *c;
    wf_arena *arena;
    cli_commands commands;
    const char *typed;
    wf_value *offers; /* candidate -> description */
    size_t files_read;
} completion;

/* A repository chooses these words, and a shell puts them on the command line as they are. */
static bool is_plain(const char *word)
{
    for (const char *c = word; *c; c++)
        if (!wf_is_letter(*c) && !wf_is_digit(*c) && !strchr("-_/", *c))
            return false;
    return *word;
}

static void offer(completion *x, const char *word, const char *description)
{
    if (is_plain(word) && wf_starts_with(word, x->typed) && !wf_find(x->offers, word))
        wf_set_text(x->arena, x->offers, wf_strdup(x->arena, word), wf_strdup(x->arena, description));
}

static void offer_each(completion *x, wf_span list, char separator)
{
    for (wf_span word; wf_split(&list, separator, &word);)
        offer(x, wf_strndup(x->arena, word.ptr, word.len), "");
}

/* The shell has not yet expanded the words. */
static const char *without_tilde(wf_arena *arena, const char *path)
{
    const char *home = getenv("HOME"); /* NOLINT(concurrency-mt-unsafe) */
    return path && home && wf_starts_with(path, "~/") ? wf_path_join(arena, home, path + 2) : path;
}

static bool open_engine(cli *c)
{
    wf_engine_options options = {WF_ENGINE_OPTIONS_VERSION,
                                 without_tilde(&c->arena, cli_value(c, "directory"))};
    wf_error ignored;
    if (wf_engine_new(&c->engine, &options, &ignored) < 0)
        return false;
    c->cwd = wf_engine_cwd(c->engine);
    c->root = wf_engine_root(c->engine);
    return true;
}

/* This repository's latest runs; with `file`, only that workflow's. */
static const wf_value *latest_runs(completion *x, const char *file, size_t most)
{
    const wf_store *store = wf_engine_store(x->c->engine);
    wf_value *runs = wf_array(x->arena);
    wf_error ignored;
    const wf_value *ids =
        wf_store_open(store, false, &ignored) == 0 ? wf_store_run_ids(x->arena, store) : NULL;
    for (size_t i = 0; i < WF_MIN(wf_value_count(ids), RUNS_READ) && wf_value_count(runs) < most; i++) {
        uint64_t id = (uint64_t)wf_value_number(wf_value_at(ids, i));
        const wf_value *run;
        if (wf_store_read_run(&run, x->arena, store, id, &ignored) == 0 &&
            wf_streq(wf_text_at(run, "root"), x->c->root) &&
            (!file || wf_streq(wf_text_at(run, "file"), file)))
            wf_push(x->arena, runs, run);
    }
    return runs;
}

static void offer_runs(completion *x)
{
    const wf_value *runs = open_engine(x->c) ? latest_runs(x, NULL, RUNS_OFFERED) : NULL;
    WF_EACH(run, runs)
        offer(
            x, wf_to_text(x->arena, wf_value_get(run->value, "id")),
            wf_format(x->arena, "%s: %s", wf_text_at(run->value, "file"), wf_text_at(run->value, "result")));
}

static void offer_jobs_of_run(completion *x, const char *named, const char *prefix)
{
    stored_run run;
    wf_error ignored;
    if (stored_open(&run, x->c, named, &ignored) == 0) {
        WF_EACH(job, run.view.jobs)
            offer(x, wf_format(x->arena, "%s%s", prefix, wf_text_at(job->value, "id")), "");
    }
    stored_close(&run);
}

/* The ids that stand in the text as job("id", and for those that are computed, the latest run's. */
static void offer_lua_jobs(completion *x, const char *path, const char *text, const char *prefix)
{
    for (const char *at = text; (at = strstr(at, "job")); at += 3) {
        const char *line = at, *id = at + 3 + strspn(at + 3, " \t\r\n(");
        while (line > text && line[-1] != '\n' && at - line < 200)
            line--;
        if ((*id != '"' && *id != '\'') || !memchr(at, '(', (size_t)(id - at)) ||
            memmem(line, (size_t)(at - line), "--", 2) ||
            (at > text && (wf_is_letter(at[-1]) || at[-1] == '_')))
            continue;
        const char *end = id + 1 + strcspn(id + 1, "\"'\n");
        if (*end == *id && end[1 + strspn(end + 1, " \t\r\n")] == ',')
            offer(x, wf_format(x->arena, "%s%.*s", prefix, (int)(end - id - 1), id + 1), "");
    }
    const char *file = wf_path_within(x->c->root, path);
    const wf_value *run = wf_value_at(latest_runs(x, file ? file : path, 1), 0);
    if (run)
        offer_jobs_of_run(x, wf_to_text(x->arena, wf_value_get(run, "id")), prefix);
}

static void offer_jobs_of_file(completion *x, const char *path, const char *prefix, int depth)
{
    WF_AUTO_BUF wf_buf text = {0};
    struct stat info;
    wf_error ignored;
    bool is_lua = wf_ends_with(path, ".lua");
    if ((!is_lua && !wf_ends_with(path, ".yml") && !wf_ends_with(path, ".yaml")) || depth > DEEPEST_CALL ||
        ++x->files_read > MOST_FILES || stat(path, &info) < 0 || !S_ISREG(info.st_mode) ||
        wf_read_file(&text, path, LARGEST_WORKFLOW, &ignored) < 0 || wf_decode_text(&text, &ignored) < 0)
        return;
    if (is_lua) {
        offer_lua_jobs(x, path, wf_buf_text(&text), prefix);
        return;
    }
    wf_diagnostics diagnostics = {x->arena, wf_array(x->arena)};
    const wf_value *document = wf_yaml_read(&diagnostics, path, (wf_span){wf_buf_text(&text), text.len});
    const wf_value *jobs = wf_value_get(document, "jobs");
    WF_EACH(job, wf_kind_of(jobs) == WF_OBJECT ? jobs : NULL) {
        const char *id = wf_format(x->arena, "%s%s", prefix, job->key),
                   *uses = wf_text_at(job->value, "uses");
        offer(x, id, wf_text_at(job->value, "name"));
        if (wf_starts_with(uses, "./"))
            offer_jobs_of_file(x, wf_path_resolve(x->arena, x->c->root, uses), wf_format(x->arena, "%s/", id),
                               depth + 1);
    }
}

static void offer_jobs_under(completion *x, const char *path)
{
    const wf_value *names = wf_names_in(x->arena, path);
    WF_EACH(name, names)
        offer_jobs_of_file(x, wf_path_join(x->arena, path, wf_value_text(name->value)), "", 0);
    offer_jobs_of_file(x, path, "", 0);
}

static void offer_jobs(completion *x)
{
    cli *c = x->c;
    if (!wf_starts_with(c->command->operands, "[RUN]") && !strstr(c->command->operands, "FILE"))
        return;
    if (!open_engine(c))
        return;
    if (wf_starts_with(c->command->operands, "[RUN]")) {
        offer_jobs_of_run(x, cli_operand(c, 0), "");
        return;
    }
    const char *named = cli_value(c, "workflows");
    WF_EACH(operand, c->operands)
        named = cli_is_event(operand->value->text) ? named : operand->value->text;
    if (named) {
        offer_jobs_under(x, wf_path_resolve(x->arena, c->cwd, without_tilde(x->arena, named)));
        return;
    }
    offer_jobs_under(x, wf_path_join(x->arena, c->root, ".github/workflows"));
    offer_jobs_under(x, wf_path_join(x->arena, c->root, "ci"));
}

static const char *complete_value(completion *x, const cli_flag *flag)
{
    if (!flag || !flag->value)
        return "nothing";
    if (wf_streq(flag->name, "job"))
        offer_jobs(x);
    else if (wf_streq(flag->value, "RUN"))
        offer_runs(x);
    else if (strchr(flag->value, '|'))
        offer_each(x, wf_span_of(flag->value), '|');
    else if (wf_streq(flag->name, "event"))
        for (const wf_field *event = wf_triggers_schema.fields; event->name; event++)
            offer(x, event->name, "");
    return wf_word_in(flag->value, "FILE PATH") ? "files"
           : wf_streq(flag->value, "DIR")       ? "folders"
                                                : "nothing";
}

static void offer_flags(completion *x)
{
    const cli_flag *flag;
    for (size_t i = 0; (flag = cli_flag_at(i)); i++)
        if (flag->help && cli_flag_applies(flag, x->c->command->name))
            offer(x, wf_format(x->arena, "--%s", flag->name), flag->help);
}

static const char *complete_operand(completion *x, bool is_first_word)
{
    const cli *c = x->c;
    const char *usage = c->command->operands;
    size_t count = wf_value_count(c->operands);
    for (const cli_command *command = x->commands.first; is_first_word && command < x->commands.end;
         command++)
        offer(x, command->name, command->summary);
    if (count >= c->command->most)
        return "nothing";
    if (wf_starts_with(usage, "[RUN]") && !count)
        offer_runs(x);
    else if (usage[0] == '[' && usage[1] >= 'a' && !count) /* its own commands: [pull|import|rm ...] */
        offer_each(x, (wf_span){usage + 1, strcspn(usage + 1, " ]")}, '|');
    bool takes_files =
        strstr(usage, "FILE") || strstr(usage, "BUNDLE") || wf_streq(cli_operand(c, 0), "import");
    return takes_files ? "files" : "nothing";
}

/* Reads the finished words, passing over those that make no sense. Gives the flag that waits for a value. */
static const cli_flag *read_words(completion *x, const char *const *words)
{
    cli *c = x->c;
    for (wf_error ignored; words[1]; words++) {
        const cli_flag *flag = **words == '-' ? cli_find_flag(wf_span_of(*words)) : NULL;
        bool takes_next = flag && flag->value;
        if (takes_next && !words[2])
            return flag;
        if (**words != '-' && !c->command && !wf_value_count(c->operands) &&
            ((c->command = cli_find_command(x->commands, *words)) || wf_streq(*words, "help")))
            continue;
        const char *one[] = {words[0], takes_next ? words[1] : NULL, NULL};
        words += cli_parse(c, one, &ignored) == 0 && takes_next;
    }
    return NULL;
}

static const char *complete(completion *x, const char *const *words)
{
    cli *c = x->c;
    const cli_flag *waiting = read_words(x, words);
    bool is_first_word = !c->command && !wf_value_count(c->operands);
    c->command = c->command ? c->command : cli_find_command(x->commands, "run");
    for (; words[1]; words++)
        if (wf_streq(*words, "--"))
            return "files";
    x->typed = *words;
    const char *equals = strchr(*words, '=');
    if (waiting)
        return complete_value(x, waiting);
    if (**words != '-')
        return complete_operand(x, is_first_word);
    if (!equals) {
        offer_flags(x);
        return "nothing";
    }
    x->typed = equals + 1;
    return complete_value(x, cli_find_flag((wf_span){*words, (size_t)(equals - *words)}));
}

void cli_complete(cli *c, cli_commands commands, const char *const *words)
{
    completion x = {c, &c->arena, commands, "", wf_map(&c->arena)};
    out_printf("%s\n", complete(&x, *words ? words : (const char *[]){"", NULL}));
    WF_EACH(entry, x.offers) {
        out_printf("%s\t", entry->key);
        for (const char *at = wf_value_text(entry->value); *at; at++)
            out_printf("%c", (unsigned char)*at < ' ' ? ' ' : *at);
        out_printf("\n");
    }
}
