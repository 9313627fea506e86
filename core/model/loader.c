#include "model/loader.h"

#include "base/path.h"
#include "model/inputs.h"
#include "model/matrix.h"
#include "model/yaml/reader.h"

/* A workflow file that has been read, so that each is read only once. */
struct wf_loaded {
    struct wf_loaded *next;
    const char *path;
    wf_workflow *workflow;
    bool open; /* its calls are being loaded */
};

/* How a file came to be loaded. */
typedef struct origin {
    const char *root; /* of its repository */
    bool remote;      /* it is in another repository */
    bool guarded;     /* remote, or called by a guarded first file */
    bool is_called_by_yaml;
    int depth;           /* how many calls led to it */
    wf_pos pos;          /* of the `uses` that calls it; unknown for the first file */
    const char *callers; /* their ids, each with a slash after it */
} origin;

const char *wf_label_for(const char *root, const char *path)
{
    const char *inside = wf_path_within(WF_REMOTE_ROOT, path);
    if (!inside)
        inside = wf_path_within(root, path);
    return inside && *inside ? inside : path;
}

const char *wf_folder_for(wf_arena *arena, const wf_value *folders, const wf_reference *reference)
{
    const char *exact =
        wf_get_text(folders, wf_format(arena, "%s@%s", reference->repository, reference->ref));
    if (exact)
        return exact;
    return wf_get_text(folders, reference->repository);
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
    if (status == WF_OK)
        status = wf_decode_text(&text, &err);
    if (status == WF_OK)
        return wf_yaml_read(loader->diagnostics, label, (wf_span){wf_buf_text(&text), text.len});
    if (status == WF_ENOMEM)
        loader->diagnostics->arena->failed = true;
    if (!*missing)
        wf_diagnose(loader->diagnostics, (wf_pos){.file = label, .line = 1, .column = 1}, "%s", err.message);
    return NULL;
}

const wf_action *wf_load_action(wf_loader *loader, const char *folder, bool *missing)
{
    wf_arena *arena = loader->diagnostics->arena;
    const wf_value *document = wf_load_yaml(loader, wf_path_join(arena, folder, "action.yml"), missing);
    if (*missing)
        document = wf_load_yaml(loader, wf_path_join(arena, folder, "action.yaml"), missing);
    if (!document)
        return NULL;
    wf_action *action = wf_action_build(loader->diagnostics, document, WF_YAML);
    if (action)
        action->folder = folder;
    return action;
}

/* Reads a YAML file or, if that is allowed, runs a Lua one. Returns NULL after an error. */
static const wf_value *read_document(wf_loader *loader, const char *path, wf_dialect dialect,
                                     const origin *from)
{
    const char *label = wf_label_for(loader->root, path);
    wf_pos pos = from->pos.file ? from->pos : (wf_pos){.file = label};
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

static bool names_a_workflow(const wf_reference *reference)
{
    if (reference->kind == WF_USES_IMAGE)
        return false;
    return wf_ends_with(reference->path, ".yml") || wf_ends_with(reference->path, ".yaml") ||
           wf_ends_with(reference->path, ".lua");
}

/* Loads the workflow that a job calls into job->called. `from` is the origin of the job's own workflow. */
static void resolve_call(wf_loader *loader, const wf_workflow *workflow, wf_job *job, origin from)
{
    wf_arena *arena = loader->diagnostics->arena;
    wf_reference reference;
    if (!wf_reference_parse(&reference, arena, job->uses->text) || !names_a_workflow(&reference)) {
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
    wf_remote_call call = {
        .workflow = workflow, .job = job, .id = wf_format(arena, "%s%s", from.callers, job->id)};
    if (reference.kind == WF_USES_REMOTE) {
        from.remote = true;
        from.guarded = true;
        from.root = wf_folder_for(arena, loader->folders, &reference);
        if (!from.root && loader->find_remote)
            from.root = loader->find_remote(loader->user, &reference, &call);
        if (!from.root)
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
        workflow->total_jobs += job->known_cells * job->called->total_jobs;
        if (workflow->total_jobs > WF_MAX_JOBS) {
            wf_diagnose(loader->diagnostics, job->pos,
                        "the called workflows add up to more than the limit of 100,000 jobs");
            workflow->total_jobs = 0;
            return;
        }
    }
}

static struct wf_loaded *find_loaded(const wf_loader *loader, const char *path)
{
    struct wf_loaded *file = loader->loaded;
    while (file && !wf_streq(file->path, path))
        file = file->next;
    return file;
}

/* Builds a file's workflow, and enters it as open. Gives NULL when out of memory. */
static struct wf_loaded *read_workflow(wf_loader *loader, const char *path, const origin *from)
{
    wf_dialect dialect = wf_ends_with(path, ".lua") ? WF_LUA : WF_YAML;
    const wf_value *document = read_document(loader, path, dialect, from);
    wf_workflow *workflow = NULL;
    if (document)
        workflow = wf_workflow_build(loader->diagnostics, document, dialect);
    struct wf_loaded *file = WF_NEW(loader->diagnostics->arena, struct wf_loaded);
    if (!file)
        return NULL;
    *file = (struct wf_loaded){.next = loader->loaded, .path = path, .workflow = workflow, .open = true};
    loader->loaded = file;
    if (workflow) {
        workflow->path = path;
        workflow->foreign_root = from->remote ? from->root : NULL;
        workflow->label = wf_label_for(loader->root, path);
        if (!workflow->name || !*workflow->name)
            workflow->name = workflow->label;
    }
    return file;
}

static const wf_workflow *load(wf_loader *loader, const char *path, const origin *from)
{
    struct wf_loaded *file = find_loaded(loader, path);
    if (file && file->open) {
        wf_diagnose(loader->diagnostics, from->pos, "%s calls itself, directly or through other workflows",
                    wf_label_for(loader->root, path));
        return NULL;
    }
    int height = file && file->workflow ? file->workflow->height : 1;
    if (from->depth + height > WF_MAX_NESTING) {
        wf_diagnose(loader->diagnostics, from->pos, "workflows are nested deeper than the limit of %d",
                    WF_MAX_NESTING);
        return NULL;
    }
    if (file)
        return file->workflow;

    file = read_workflow(loader, path, from);
    if (!file)
        return NULL;
    if (file->workflow)
        resolve_calls(loader, file->workflow, from);
    file->open = false;
    return file->workflow;
}

static origin first_origin(const wf_loader *loader, const char *path)
{
    return (origin){
        .root = loader->root, .guarded = loader->is_guarded && !wf_ends_with(path, ".lua"), .callers = ""};
}

wf_workflow *wf_read_workflow(wf_loader *loader, const char *path)
{
    origin from = first_origin(loader, path);
    const struct wf_loaded *file = read_workflow(loader, path, &from);
    return file ? file->workflow : NULL;
}

void wf_load_calls(wf_loader *loader, wf_workflow *workflow)
{
    origin from = first_origin(loader, workflow->path);
    struct wf_loaded *file = find_loaded(loader, workflow->path);
    resolve_calls(loader, workflow, &from);
    file->open = false;
}

const wf_workflow *wf_load_workflow(wf_loader *loader, const char *path)
{
    origin from = first_origin(loader, path);
    return load(loader, path, &from);
}
