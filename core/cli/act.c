/* act's habits: .actrc, an event as the first word, and finding the workflow without naming its file. */
#include "cli/cli.h"

#include "api/private.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "git/tracked.h"
#include "model/loader.h"
#include "model/workflow_schema.h"

#define FOR_ANY_ACTRC                                                                                        \
    "platform env var secret input env-file var-file secret-file input-file payload workflows matrix"

bool cli_is_event(const char *word)
{
    for (const wf_field *event = wf_triggers_schema.fields; event->name; event++)
        if (wf_streq(event->name, word))
            return true;
    return false;
}

/* Takes a word that may be quoted in whole or in part. With `to_end`, blanks do not end it. */
static const char *take_word(wf_arena *arena, wf_span *line, bool to_end)
{
    WF_AUTO_BUF wf_buf word = {0};
    char quote = 0;
    size_t i = 0;
    for (; i < line->len; i++) {
        char c = line->ptr[i];
        wf_span after = wf_trim((wf_span){line->ptr + i, line->len - i});
        if (!quote && wf_is_space(c) && (!to_end || !after.len || after.ptr[0] == '-' || after.ptr[0] == '#'))
            break;
        if (quote ? c == quote : (c == '"' || c == '\'') && memchr(line->ptr + i + 1, c, line->len - i - 1))
            quote = (char)(quote ? 0 : c);
        else
            wf_buf_putc(&word, c);
    }
    *line = wf_trim((wf_span){line->ptr + i, line->len - i});
    return wf_buf_keep(&word, arena);
}

static bool allows_lua(const cli *c)
{
    WF_EACH(allowed, wf_value_get(c->flags, "allow")) {
        if (wf_streq(wf_value_text(allowed->value), "lua"))
            return true;
    }
    return wf_engine_settings(c->engine)->allow_lua;
}

/* Why a repository's .actrc may not have this flag, or NULL. */
static const char *objection(cli *c, const char *name, const char *value)
{
    if (wf_word_in(name, "env var secret input") && !strchr(value, '='))
        return "a repository cannot pass on your environment";
    if ((wf_ends_with(name, "-file") || wf_word_in(name, "payload workflows")) &&
        !wf_streq(value, "/dev/null") &&
        !wf_path_within(c->root, wf_real_path(&c->arena, wf_path_resolve(&c->arena, c->root, value))))
        return "a repository cannot name a file outside itself";
    if (wf_streq(name, "workflows") && wf_ends_with(value, ".lua") && !allows_lua(c))
        return "loading Lua runs it on this machine, so name that file yourself, or add --allow lua";
    return NULL;
}

static void read_flags(cli *c, wf_value *found, const char *label, int number, wf_span line, bool trusted)
{
    wf_arena *arena = &c->arena;
    while (line.len && line.ptr[0] != '#') {
        wf_span written = {line.ptr, 0};
        while (written.len < line.len && !wf_is_space(line.ptr[written.len]) && line.ptr[written.len] != '=')
            written.len++;
        size_t skipped = WF_MIN(written.len + 1, line.len);
        bool takes_value, assigned = written.len < line.len && line.ptr[written.len] == '=';
        const char *name = written.ptr[0] == '-' ? cli_flag_name(written, &takes_value) : NULL;
        line = wf_trim((wf_span){line.ptr + skipped, line.len - skipped});
        bool usable = name && wf_word_in(name, FOR_ANY_ACTRC);
        const char *value =
            usable || assigned || (line.len && line.ptr[0] != '-') ? take_word(arena, &line, true) : "";
        const char *why = !usable   ? "wfrun does not take it from .actrc"
                          : !*value ? "it has no value"
                          : trusted ? NULL
                                    : objection(c, name, value);
        if (why) {
            out_fail(0, "%s:%d: ignoring %.*s: %s", label, number, (int)written.len, written.ptr, why);
            continue;
        }
        bool is_path = wf_ends_with(name, "-file") || wf_word_in(name, "payload workflows");
        wf_value *pair = wf_object(arena);
        wf_set_text(arena, pair, name, is_path ? wf_path_resolve(arena, c->root, value) : value);
        wf_push(arena, found, pair);
    }
}

static int read_actrc(cli *c, wf_value *found, const char *path, bool trusted, wf_error *err)
{
    const char *label = wf_label_for(c->root, path);
    WF_AUTO_BUF wf_buf text = {0};
    if (!wf_exists(path))
        return WF_OK;
    const char *link = trusted ? NULL : wf_git_link_out(&c->arena, c->root, path);
    if (link)
        return wf_fail(err, WF_EINVAL, "%s is not read, since the repository's link %s leads out of it",
                       label, wf_label_for(c->root, link));
    WF_TRY(wf_read_file(&text, path, 1 << 20, err));
    if (wf_decode_text(&text, err) < 0)
        return wf_wrap(err, "%s", label);
    out_fail(0, "read %s", label);
    int number = 0;
    for (wf_span rest = {text.ptr, text.len}, line; wf_split(&rest, '\n', &line);)
        read_flags(c, found, label, ++number, wf_trim(line), trusted);
    return WF_OK;
}

/* Puts the flags of the repository's .actrc, and of the user's, behind those that were typed. */
static int read_all_actrc(cli *c, wf_error *err)
{
    wf_arena *arena = &c->arena;
    const char *home = wf_text_at(wf_engine_environment(c->engine), "HOME");
    wf_value *found = wf_array(arena);
    WF_TRY(
        read_actrc(c, found, wf_path_join(arena, wf_engine_config_home(c->engine), "act/actrc"), true, err));
    if (!wf_streq(home, c->root))
        WF_TRY(read_actrc(c, found, wf_path_join(arena, home, ".actrc"), true, err));
    WF_TRY(read_actrc(c, found, wf_path_join(arena, c->root, ".actrc"), false, err));
    /* Later values win, so these go in front. */
    for (size_t i = wf_value_count(found); i--;) {
        const wf_value *pair = wf_value_at(found, i);
        if (wf_value_count(pair))
            cli_add_flag(c, wf_value_key(pair, 0), wf_value_text(wf_value_at(pair, 0)), true);
    }
    return wf_arena_check(arena, err);
}

static bool is_workflow_file(const char *path)
{
    if (wf_ends_with(path, ".yml") || wf_ends_with(path, ".yaml"))
        return true;
    WF_AUTO_BUF wf_buf text = {0};
    wf_error ignored;
    return wf_ends_with(path, ".lua") && wf_read_file(&text, path, 4 << 20, &ignored) == 0 &&
           strstr(wf_buf_text(&text), ".workflow");
}

static void add_files(cli *c, wf_value *files, const char *folder, bool lua_only)
{
    const wf_value *names = wf_names_in(&c->arena, folder);
    WF_EACH(name, names) {
        const char *path = wf_path_join(&c->arena, folder, wf_value_text(name->value));
        if ((!lua_only || wf_ends_with(path, ".lua")) && is_workflow_file(path))
            wf_push(&c->arena, files, wf_string(&c->arena, wf_path_relative(&c->arena, c->cwd, path)));
    }
}

/* Moves an event among the operands to --event, and gives the files to consider. */
static const wf_value *candidates(cli *c, bool *named)
{
    const char *path = cli_value(c, "workflows");
    wf_value *files = wf_array(&c->arena);
    WF_EACH(operand, c->operands) {
        const char *word = wf_value_text(operand->value);
        struct stat info;
        bool is_file = stat(wf_path_resolve(&c->arena, c->cwd, word), &info) == 0 && S_ISREG(info.st_mode);
        if (operand == c->operands->entries && cli_is_event(word) && !is_file)
            cli_add_flag(c, "event", word, true);
        else
            wf_push(&c->arena, files, operand->value);
    }
    if (wf_value_count(files) > 1) {
        *named = true;
        return files;
    }
    path = wf_value_count(files) ? wf_value_text(wf_value_at(files, 0)) : path;
    files = wf_array(&c->arena);
    *named = path && !wf_is_folder(wf_path_resolve(&c->arena, c->cwd, path));
    if (*named)
        wf_push(&c->arena, files, wf_string(&c->arena, path));
    else
        add_files(c, files,
                  wf_path_resolve(&c->arena, path ? c->cwd : c->root, path ? path : ".github/workflows"),
                  false);
    if (!path)
        add_files(c, files, wf_path_join(&c->arena, c->root, "ci"), true);
    return files;
}

static const wf_value *describe(wf_arena *arena, const wf_workflow *workflow)
{
    wf_value *about = wf_object(arena), *events = wf_array(arena), *jobs = wf_array(arena);
    WF_EACH(trigger, workflow->triggers)
        wf_push(arena, events, wf_string(arena, trigger->key));
    for (size_t i = 0; i < workflow->job_count; i++)
        wf_push(arena, jobs, wf_string(arena, workflow->jobs[i].id));
    wf_set_text(arena, about, "name", workflow->name);
    wf_set(arena, about, "on", workflow->triggers ? events : NULL);
    wf_set(arena, about, "jobs", jobs);
    return wf_value_copy(arena, about);
}

/* {name, on, jobs}, or NULL. Loading Lua runs it, so none is loaded, not even where YAML calls it. */
static const wf_value *outline(cli *c, const char *file)
{
    const char *none[] = {"/dev/null", NULL};
    wf_options options = {WF_OPTIONS_VERSION, .env_files = none, .var_files = none, .secret_files = none};
    wf_request *request = NULL;
    wf_error ignored;
    bool loaded = !wf_ends_with(file, ".lua") && wf_request_new(&request, c->engine, &options, &ignored) == 0;
    if (loaded) {
        wf_request_skip_lua(request);
        loaded = wf_request_load(request, file, false, &ignored) == 0;
    }
    const wf_value *about = loaded ? describe(&c->arena, wf_request_workflow(request)) : NULL;
    wf_request_free(request);
    return about;
}

static bool lists(const wf_value *list, const char *wanted)
{
    WF_EACH(entry, list) {
        if (wf_compare_folded(wf_value_span(entry->value), (wf_span){wanted, strcspn(wanted, "/")}) == 0)
            return true;
    }
    return false;
}

static bool fits(const cli *c, const wf_value *about)
{
    const char *event = cli_value(c, "event"), *job = cli_value(c, "job");
    const wf_value *events = wf_value_get(about, "on");
    return (!event || !events || lists(events, event)) && (!job || lists(wf_value_get(about, "jobs"), job));
}

const char *cli_choose_workflow(cli *c)
{
    wf_error err;
    if (read_all_actrc(c, &err) < 0)
        return out_fail(0, "%s", err.message), NULL;
    bool named;
    const wf_value *files = candidates(c, &named);
    if (named && wf_value_count(files) > 1)
        return out_fail(0, "name one workflow; '%s' is no event", wf_value_text(wf_value_at(files, 0))), NULL;
    const char *only = wf_value_count(files) == 1 ? wf_value_text(wf_value_at(files, 0)) : NULL;
    if (only && !named && wf_ends_with(only, ".lua") && !allows_lua(c))
        return out_fail(0, "loading %s runs it on this machine, so name that file, or add --allow lua", only),
               NULL;
    if (only)
        return only;
    WF_AUTO_BUF wf_buf choices = {0};
    const char *chosen = NULL;
    size_t count = 0;
    WF_EACH(entry, files) {
        const char *file = wf_value_text(entry->value);
        const wf_value *about = outline(c, file);
        /* One that cannot be loaded might be the one that was meant. */
        if (about ? fits(c, about) : !wf_ends_with(file, ".lua")) {
            chosen = file;
            count++;
            wf_buf_printf(&choices, "\n  %s%s", file, about ? "" : " (invalid)");
        }
    }
    if (count > 1)
        out_fail(0, "%zu workflows fit; name one:%s", count, wf_buf_text(&choices));
    else if (!count)
        out_fail(0, "no workflow fits; name its file, or see `wfrun` for a list");
    return count == 1 ? chosen : NULL;
}

static const char *joined(wf_arena *arena, const wf_value *list)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_EACH(entry, list)
        wf_buf_printf(&text, "%s%s", text.len ? ", " : "", wf_value_text(entry->value));
    return wf_buf_keep(&text, arena);
}

int cli_list_workflows(cli *c)
{
    wf_arena *arena = &c->arena;
    bool named;
    const wf_value *files = candidates(c, &named);
    wf_value *rows = wf_array(arena), *found = wf_array(arena);
    out_add_row(arena, rows, (const char *[]){"FILE", "NAME", "EVENTS", "JOBS", NULL});
    WF_EACH(entry, files) {
        const char *file = wf_value_text(entry->value);
        const wf_value *about = outline(c, file);
        if (about && !fits(c, about))
            continue;
        wf_value *listed = wf_object_clone(arena, about);
        wf_set_text(arena, listed, "file", file);
        wf_push(arena, found, listed);
        const char *otherwise =
            wf_ends_with(file, ".lua") ? "(see `wfrun plan`)" : "(invalid: see `wfrun check`)";
        out_add_row(arena, rows,
                    (const char *[]){file, wf_text_at(listed, "name"),
                                     joined(arena, wf_value_get(listed, "on")),
                                     about ? joined(arena, wf_value_get(listed, "jobs")) : otherwise, NULL});
    }
    if (c->json)
        out_json(found, WF_JSON_INDENT);
    else if (wf_value_count(found))
        out_table(rows);
    if (!wf_value_count(found))
        return out_fail(EXIT_UNUSABLE,
                        "no workflow was found in .github/workflows or ci; see `wfrun --help`");
    if (!c->json)
        out_printf("\nRun one with `wfrun FILE`; see `wfrun --help` for more.\n");
    return 0;
}
