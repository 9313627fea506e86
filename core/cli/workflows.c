/* Lists the workflows, and chooses one as act does when no file is named: by an event, --job or -W. */
#include "cli/cli.h"

#include "api/api.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "model/workflow_schema.h"

bool cli_is_event(const char *word)
{
    for (const wf_field *event = wf_triggers_schema.fields; event->name; event++)
        if (wf_streq(event->name, word))
            return true;
    return false;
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

/* Gives the operands that are paths. A first one that is an event, and no file, goes to --event instead. */
static const wf_value *path_operands(cli *c)
{
    wf_value *paths = wf_array(&c->arena);
    WF_EACH(operand, c->operands) {
        const char *word = wf_value_text(operand->value);
        struct stat info;
        bool is_file = stat(wf_path_resolve(&c->arena, c->cwd, word), &info) == 0 && S_ISREG(info.st_mode);
        if (operand == c->operands->entries && cli_is_event(word) && !is_file)
            cli_add_flag(c, "event", word, true);
        else
            wf_push(&c->arena, paths, operand->value);
    }
    return paths;
}

/* Gives the files to consider. *named says that the user named them, rather than a folder or nothing. */
static const wf_value *candidates(cli *c, bool *named)
{
    wf_arena *arena = &c->arena;
    const wf_value *operands = path_operands(c);
    *named = wf_value_count(operands) > 1;
    if (*named)
        return operands;
    const char *path = cli_value(c, "workflows");
    if (wf_value_count(operands))
        path = wf_value_text(wf_value_at(operands, 0));
    wf_value *files = wf_array(arena);
    if (!path) {
        add_files(c, files, wf_path_resolve(arena, c->root, ".github/workflows"), false);
        add_files(c, files, wf_path_join(arena, c->root, "ci"), true);
        return files;
    }
    const char *absolute = wf_path_resolve(arena, c->cwd, path);
    *named = !wf_is_folder(absolute);
    if (*named)
        wf_push(arena, files, wf_string(arena, path));
    else
        add_files(c, files, absolute, false);
    return files;
}

static const wf_value *describe(wf_arena *arena, const wf_workflow *workflow)
{
    wf_value *about = wf_object(arena);
    wf_value *events = wf_array(arena);
    wf_value *jobs = wf_array(arena);
    WF_EACH(trigger, workflow->triggers)
        wf_push(arena, events, wf_string(arena, trigger->key));
    for (size_t i = 0; i < workflow->job_count; i++)
        wf_push(arena, jobs, wf_string(arena, workflow->jobs[i].id));
    wf_set_text(arena, about, "name", workflow->name);
    wf_set(arena, about, "on", workflow->triggers ? events : NULL);
    wf_set(arena, about, "jobs", jobs);
    return wf_value_copy(arena, about);
}

/* Gives a workflow's {name, on, jobs}, or NULL if it is invalid or Lua. Loading Lua runs it, so none is
 * loaded, not even where YAML calls it. */
static const wf_value *outline(cli *c, const char *file)
{
    if (wf_ends_with(file, ".lua"))
        return NULL;
    const char *none[] = {"/dev/null", NULL};
    wf_options options = {
        .version = WF_OPTIONS_VERSION, .env_files = none, .var_files = none, .secret_files = none};
    wf_request *request = NULL;
    const wf_value *about = NULL;
    wf_error ignored;
    if (wf_request_new(&request, c->engine, &options, &ignored) == 0) {
        wf_request_skip_lua(request);
        if (wf_request_load(request, file, false, &ignored) == 0)
            about = describe(&c->arena, wf_request_workflow(request));
    }
    wf_request_free(request);
    return about;
}

/* Tells whether a list has a name, ignoring case. Of CALLER/ID only the caller counts. */
static bool has_name(const wf_value *list, const char *wanted)
{
    WF_EACH(entry, list) {
        if (wf_compare_folded(wf_value_span(entry->value), (wf_span){wanted, strcspn(wanted, "/")}) == 0)
            return true;
    }
    return false;
}

/* Tells whether the workflow with this outline has the event and the job that were asked for. */
static bool fits(const cli *c, const wf_value *about)
{
    const char *event = cli_value(c, "event");
    const char *job = cli_value(c, "job");
    const wf_value *events = wf_value_get(about, "on");
    if (event && events && !has_name(events, event))
        return false;
    return !job || has_name(wf_value_get(about, "jobs"), job);
}

/* Gives the one file that fits. Otherwise prints why there is none, and gives NULL. */
static const char *choose_among(cli *c, const wf_value *files)
{
    WF_AUTO_BUF wf_buf choices = {0};
    const char *chosen = NULL;
    size_t count = 0;
    WF_EACH(entry, files) {
        const char *file = wf_value_text(entry->value);
        const wf_value *about = outline(c, file);
        /* A YAML file that cannot be loaded stays in: it might be the one that was meant. */
        if (wf_ends_with(file, ".lua") || (about && !fits(c, about)))
            continue;
        chosen = file;
        count++;
        wf_buf_printf(&choices, "\n  %s%s", file, about ? "" : " (invalid)");
    }
    if (count == 1)
        return chosen;
    if (count)
        out_notice("%zu workflows fit; name one:%s", count, wf_buf_text(&choices));
    else
        out_notice("no workflow fits; name its file, or see `wfrun` for a list");
    return NULL;
}

const char *cli_choose_workflow(cli *c)
{
    wf_error err;
    if (cli_read_actrc(c, &err) < 0) {
        out_notice("%s", err.message);
        return NULL;
    }
    bool named;
    const wf_value *files = candidates(c, &named);
    if (named && wf_value_count(files) > 1) {
        out_notice("name one workflow; '%s' is no event", wf_value_text(wf_value_at(files, 0)));
        return NULL;
    }
    if (wf_value_count(files) != 1)
        return choose_among(c, files);
    const char *only = wf_value_text(wf_value_at(files, 0));
    if (!named && wf_ends_with(only, ".lua") && !cli_allows_lua(c)) {
        out_notice("loading %s runs it on this machine, so name that file, or add --allow lua", only);
        return NULL;
    }
    return only;
}

static const char *joined(wf_arena *arena, const wf_value *list)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_EACH(entry, list)
        wf_buf_printf(&text, "%s%s", text.len ? ", " : "", wf_value_text(entry->value));
    return wf_buf_keep(&text, arena);
}

/* Gives the text of the column JOBS. `about` is the file's outline, or NULL. */
static const char *jobs_text(wf_arena *arena, const char *file, const wf_value *about)
{
    if (about)
        return joined(arena, wf_value_get(about, "jobs"));
    if (wf_ends_with(file, ".lua"))
        return "(see `wfrun plan`)";
    return "(invalid: see `wfrun check`)";
}

int cli_list_workflows(cli *c)
{
    wf_arena *arena = &c->arena;
    bool named;
    const wf_value *files = candidates(c, &named);
    wf_value *rows = wf_array(arena);
    wf_value *found = wf_array(arena);
    out_add_row(arena, rows, (const char *[]){"FILE", "NAME", "EVENTS", "JOBS", NULL});
    WF_EACH(entry, files) {
        const char *file = wf_value_text(entry->value);
        const wf_value *about = outline(c, file);
        if (about && !fits(c, about))
            continue;
        wf_value *listed = wf_object_clone(arena, about);
        wf_set_text(arena, listed, "file", file);
        wf_push(arena, found, listed);
        out_add_row(arena, rows,
                    (const char *[]){file, wf_text_at(listed, "name"),
                                     joined(arena, wf_value_get(listed, "on")), jobs_text(arena, file, about),
                                     NULL});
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
