/* Lists the workflows, and chooses one as act does when no file is named: by an event, --job or -W. */
#include "cli/cli.h"

#include "api/api.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "model/workflow_schema.h"
#include "session/workflow_files.h"

bool cli_is_event(const char *word)
{
    for (const wf_field *event = wf_triggers_schema.fields; event->name; event++)
        if (wf_streq(event->name, word))
            return true;
    return false;
}

/* Lists the workflow files that the working tree has in a folder. */
static const wf_value *files_in(cli *c, const char *folder)
{
    wf_value *files = wf_array(&c->arena);
    const wf_value *paths = NULL;
    wf_source source;
    wf_error err;
    wf_source_init(&source, c->root, NULL, false);
    if (wf_find_workflows(&paths, &c->arena, &source, folder, &err) < 0)
        out_notice("%s", err.message);
    wf_source_free(&source);
    WF_EACH(path, paths)
        wf_push(&c->arena, files,
                wf_string(&c->arena, wf_path_relative(&c->arena, c->cwd, wf_value_text(path->value))));
    return files;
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

/* Gives the files that the user has named. If that is a folder or nothing, it sets *folder instead. */
static const wf_value *named_files(cli *c, const char **folder)
{
    wf_arena *arena = &c->arena;
    const wf_value *operands = path_operands(c);
    *folder = NULL;
    if (wf_value_count(operands) > 1)
        return operands;
    const char *path = cli_value(c, "workflows");
    if (wf_value_count(operands))
        path = wf_value_text(wf_value_at(operands, 0));
    wf_value *files = wf_array(arena);
    if (!path)
        *folder = wf_path_resolve(arena, c->root, WF_WORKFLOWS_FOLDER);
    else if (wf_is_folder(wf_path_resolve(arena, c->cwd, path)) || wf_ends_with(path, "/"))
        *folder = wf_path_resolve(arena, c->cwd, path);
    else
        wf_push(arena, files, wf_string(arena, path));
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

/* Gives a workflow's {name, on, jobs}, or NULL if it is invalid. Lua that it calls is not loaded. */
static const wf_value *load_outline(cli *c, const char *file)
{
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

/* Gives a YAML workflow's outline. Loading Lua runs it, so for that it gives NULL. */
static const wf_value *outline(cli *c, const char *file)
{
    return wf_ends_with(file, ".lua") ? NULL : load_outline(c, file);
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

/* Tells whether the workflow with this outline has the event that was asked for. */
static bool has_event(const cli *c, const wf_value *about)
{
    const char *event = cli_value(c, "event");
    const wf_value *events = wf_value_get(about, "on");
    return !event || !events || has_name(events, event);
}

/* Tells whether it also has the job that was asked for. */
static bool fits(const cli *c, const wf_value *about)
{
    const char *job = cli_value(c, "job");
    return has_event(c, about) && (!job || has_name(wf_value_get(about, "jobs"), job));
}

/* Gives the one file that fits. Otherwise prints why there is none, and gives NULL. */
static const char *choose_among(cli *c, const wf_value *files)
{
    WF_AUTO_BUF wf_buf choices = {0};
    const char *chosen = NULL;
    size_t count = 0;
    wf_value *jobs = wf_map(&c->arena);
    WF_EACH(entry, files) {
        const char *file = wf_value_text(entry->value);
        const wf_value *about = outline(c, file);
        WF_EACH(job, has_event(c, about) ? wf_value_get(about, "jobs") : NULL)
            wf_set(&c->arena, jobs, wf_value_text(job->value), NULL);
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
    else if (cli_has(c, "job") && wf_value_count(jobs))
        out_notice("no workflow has a job '%s'%s; their jobs are %s", cli_value(c, "job"),
                   wf_key_hint(&c->arena, jobs, cli_value(c, "job")), wf_key_list(&c->arena, jobs));
    else
        out_notice("no workflow fits; name its file, or see `wfrun` for a list");
    return NULL;
}

/* Gives the one workflow of a folder that fits, as choose_among does. Lua fits only if there is no other
 * file. */
static const char *choose_in(cli *c, const char *folder)
{
    const wf_value *files = files_in(c, folder);
    const char *only = wf_value_text(wf_value_at(files, 0));
    if (wf_value_count(files) != 1)
        return choose_among(c, files);
    if (wf_ends_with(only, ".lua") && !cli_allows_lua(c)) {
        out_notice("loading %s runs it on this machine, so name that file, or add --allow lua", only);
        return NULL;
    }
    const wf_value *about = cli_has(c, "event") ? load_outline(c, only) : NULL;
    if (about && !has_event(c, about)) {
        out_notice(
            "%s is the only workflow, and its 'on' does not list %s; name that file to run it all the same",
            only, cli_value(c, "event"));
        return NULL;
    }
    return only;
}

/* Tells whether a folder has several workflows that may be loaded, and no flag chooses among them. */
static bool is_choice_open(cli *c, const char *folder)
{
    if (cli_has(c, "event") || cli_has(c, "job"))
        return false;
    const wf_value *files = files_in(c, folder);
    size_t count = 0;
    WF_EACH(file, files) {
        if (!wf_ends_with(wf_value_text(file->value), ".lua") || cli_allows_lua(c))
            count++;
    }
    return count > 1;
}

/* `fallback` is the event to take if the choice is open, or NULL. */
static const char *choose_workflow(cli *c, const char *fallback)
{
    wf_error err;
    if (cli_read_actrc(c, &err) < 0) {
        out_notice("%s", err.message);
        return NULL;
    }
    const char *folder;
    const wf_value *named = named_files(c, &folder);
    if (folder && fallback && is_choice_open(c, folder))
        cli_add_flag(c, "event", fallback, true);
    if (folder && wf_event_starts_all(cli_value(c, "event")))
        return wf_format(&c->arena, "%s/", wf_path_relative(&c->arena, c->cwd, folder));
    if (folder)
        return choose_in(c, folder);
    if (wf_value_count(named) > 1) {
        out_notice("name one workflow; '%s' is no event", wf_value_text(wf_value_at(named, 0)));
        return NULL;
    }
    return wf_value_text(wf_value_at(named, 0));
}

const char *cli_choose_workflow(cli *c)
{
    return choose_workflow(c, NULL);
}

const char *cli_choose_watched(cli *c)
{
    return choose_workflow(c, "push");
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
    const char *folder;
    const wf_value *files = named_files(c, &folder);
    if (folder)
        files = files_in(c, folder);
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
