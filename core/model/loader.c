#include "model/loader.h"

#include "base/path.h"
#include "model/inputs.h"
#include "model/matrix.h"
#include "model/yaml/reader.h"

struct wf_loaded {
    struct wf_loaded *next;
    const char *path;
    wf_workflow *workflow;
    bool open; /* its calls are being loaded */
};

/* How a file came to be loaded. */
typedef struct origin {
    const char *root;
    bool remote;
    bool guarded; /* remote, or called by a guarded first file */
    bool is_called_by_yaml;
    int depth;
    wf_pos pos;
    const char *callers; /* their ids, each with a slash after it */
} origin;

const char *wf_label_for(const char *root, const char *path)
{
    const char *remote = wf_path_within(WF_REMOTE_ROOT, path),
               *inside = remote ? remote : wf_path_within(root, path);
    return inside && *inside ? inside : path;
}

const char *wf_folder_for(wf_arena *arena, const wf_value *folders, const wf_reference *reference)
{
    const char *exact =
        wf_get_text(folders, wf_format(arena, "%s@%s", reference->repository, reference->ref));
    return exact ? exact : wf_get_text(folders, reference->repository);
}

bool wf_leaves_repository(wf_arena *arena, const wf_reference *reference)
{
    return *reference->path == '/' || strstr(wf_format(arena, "/%s/", reference->path), "/../");
}

const wf_value *wf_load_yaml(wf_loader *loader, const char *path, bool *missing)
{
    const char *label = wf_strdup(loader->diagnostics->arena, wf_label_for(loader->root, path));
    WF_AUTO_BUF wf_buf text = {0};
    wf_error err;
    int status = loader->read(&text, loader->user, path, &err);
    *missing = status == WF_ENOTFOUND;
    if (status == 0 && (status = wf_decode_text(&text, &err)) == 0)
        return wf_yaml_read(loader->diagnostics, label, (wf_span){wf_buf_text(&text), text.len});
    loader->diagnostics->arena->failed |= status == WF_ENOMEM;
    if (!*missing)
        wf_diagnose(loader->diagnostics, (wf_pos){label, 1, 1}, "%s", err.message);
    return NULL;
}

const wf_action *wf_load_action(wf_loader *loader, const char *folder, bool *missing)
{
    wf_arena *arena = loader->diagnostics->arena;
    const wf_value *document = wf_load_yaml(loader, wf_path_join(arena, folder, "action.yml"), missing);
    if (*missing)
        document = wf_load_yaml(loader, wf_path_join(arena, folder, "action.yaml"), missing);
    wf_action *action = document ? wf_action_build(loader->diagnostics, document, WF_YAML) : NULL;
    if (action)
        action->folder = folder;
    return action;
}

static const wf_value *read_document(wf_loader *loader, const char *path, wf_dialect dialect,
                                     const origin *from)
{
    const char *label = wf_label_for(loader->root, path);
    wf_pos pos = from->pos.file ? from->pos : (wf_pos){label, 0, 0};
    bool missing;
    if (dialect == WF_YAML) {
        const wf_value *document = wf_load_yaml(loader, path, &missing);
        if (!missing)
            return document;
    } else if ((from->guarded || from->is_called_by_yaml) && !loader->allow_lua) {
        const char *whose = from->remote ? " from another repository" : " from someone else's code";
        wf_diagnose(
            loader->diagnostics, pos,
            "loading %s would run Lua%s on this machine, outside any sandbox; --allow lua permits that",
            label, from->guarded ? whose : "");
        return NULL;
    } else {
        WF_AUTO_BUF wf_buf text = {0};
        wf_error err;
        if (loader->read(&text, loader->user, path, &err) != WF_ENOTFOUND)
            return loader->run_lua(loader->user, loader->diagnostics, path);
    }
    if (from->pos.file)
        wf_diagnose(loader->diagnostics, pos, "the called workflow %s does not exist", label);
    else
        wf_diagnose(loader->diagnostics, pos, "no such file");
    return NULL;
}

static const wf_workflow *load(wf_loader *loader, const char *path, const origin *from);

static void resolve_call(wf_loader *loader, const wf_workflow *workflow, wf_job *job, origin from)
{
    wf_arena *arena = loader->diagnostics->arena;
    wf_reference reference;
    if (!wf_reference_parse(&reference, arena, job->uses->text) || reference.kind == WF_USES_IMAGE ||
        (!wf_ends_with(reference.path, ".yml") && !wf_ends_with(reference.path, ".yaml") &&
         !wf_ends_with(reference.path, ".lua"))) {
        wf_diagnose(loader->diagnostics, job->uses->pos,
                    "'%s' is not of the form ./path/to/workflow.yml or owner/repo/path/to/workflow.yml@ref",
                    job->uses->text);
        return;
    }
    if ((from.guarded || reference.repository) && wf_leaves_repository(arena, &reference)) {
        wf_diagnose(loader->diagnostics, job->uses->pos, "'%s' leads out of its repository", job->uses->text);
        return;
    }
    if (loader->skips_lua && wf_ends_with(reference.path, ".lua"))
        return;
    wf_remote_call call = {workflow, job, wf_format(arena, "%s%s", from.callers, job->id)};
    if (reference.kind == WF_USES_REMOTE) {
        from.remote = from.guarded = true;
        from.root = wf_folder_for(arena, loader->folders, &reference);
        if (!from.root &&
            (!loader->find_remote || !(from.root = loader->find_remote(loader->user, &reference, &call))))
            return;
    }
    from.callers = wf_format(arena, "%s/", call.id);
    from.depth++;
    from.is_called_by_yaml = workflow->dialect == WF_YAML;
    from.pos = job->uses->pos;
    job->called = load(loader, wf_path_resolve(arena, from.root, reference.path), &from);
    if (job->called)
        wf_inputs_check_call(loader->diagnostics, workflow, job);
}

static void resolve_calls(wf_loader *loader, wf_workflow *workflow, const origin *from)
{
    workflow->height = 1;
    for (wf_job *job = workflow->jobs; job < workflow->jobs + workflow->job_count; job++) {
        if (job->uses)
            resolve_call(loader, workflow, job, *from);
        workflow->total_jobs += job->known_cells;
        if (!job->called)
            continue;
        workflow->height = WF_MAX(workflow->height, job->called->height + 1);
        if ((workflow->total_jobs += job->known_cells * job->called->total_jobs) > WF_MAX_JOBS) {
            wf_diagnose(loader->diagnostics, job->pos,
                        "the called workflows add up to more than the limit of 100,000 jobs");
            workflow->total_jobs = 0;
            return;
        }
    }
}

static const wf_workflow *load(wf_loader *loader, const char *path, const origin *from)
{
    struct wf_loaded *file = loader->loaded;
    while (file && !wf_streq(file->path, path))
        file = file->next;
    if (file && file->open) {
        wf_diagnose(loader->diagnostics, from->pos, "%s calls itself, directly or through other workflows",
                    wf_label_for(loader->root, path));
        return NULL;
    }
    if (from->depth + (file && file->workflow ? file->workflow->height : 1) > WF_MAX_NESTING) {
        wf_diagnose(loader->diagnostics, from->pos, "workflows are nested deeper than the limit of %d",
                    WF_MAX_NESTING);
        return NULL;
    }
    if (file)
        return file->workflow;

    wf_dialect dialect = wf_ends_with(path, ".lua") ? WF_LUA : WF_YAML;
    const wf_value *document = read_document(loader, path, dialect, from);
    wf_workflow *workflow = document ? wf_workflow_build(loader->diagnostics, document, dialect) : NULL;
    if (!(file = WF_NEW(loader->diagnostics->arena, struct wf_loaded)))
        return NULL;
    *file = (struct wf_loaded){loader->loaded, path, workflow, true};
    loader->loaded = file;
    if (workflow) {
        workflow->path = path;
        workflow->foreign_root = from->remote ? from->root : NULL;
        workflow->label = wf_label_for(loader->root, path);
        workflow->name = workflow->name && *workflow->name ? workflow->name : workflow->label;
        resolve_calls(loader, workflow, from);
    }
    file->open = false;
    return workflow;
}

const wf_workflow *wf_load_workflow(wf_loader *loader, const char *path)
{
    return load(loader, path,
                &(origin){.root = loader->root,
                          .guarded = loader->is_guarded && !wf_ends_with(path, ".lua"),
                          .callers = ""});
}
