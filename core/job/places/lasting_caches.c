/* Places a job's lasting caches where its tools look for them. */
#include "base/digest.h"
#include "base/json.h"
#include "base/open_beneath.h"
#include "cache/lasting.h"
#include "image/layer_owners.h"
#include "job/internal.h"

/* In the work folder: holds the caches whose place is outside the job's folder. */
#define ELSEWHERE "_caches"

/* Where a tool has its cache: at `path` below the folder that `variable` names, or else below ~/`base`. */
typedef struct tool_folder {
    const char *variable, *base, *path;
    wf_lasting_cache cache;
} tool_folder;

#define HEX "[0-9a-f]"

/* What is not listed is made anew in each run: unpacked modules and crates, which no tool checks again; the
 * wheels that pip and uv have built, which they find by name; npx's installations; and all settings. */
static const tool_folder tools[] = {
    {"XDG_CACHE_HOME", ".cache", "ccache", {"ccache", {HEX}, NULL}},
    {"XDG_CACHE_HOME", ".cache", "go-build", {"go-build", {HEX HEX}, wf_check_go_build}},
    {"GOPATH", "go", "pkg/mod/cache", {"go-modules", {"download"}, wf_check_go_modules}},
    {"CARGO_HOME", ".cargo", "registry", {"cargo-registry", {"index", "cache"}, wf_check_cargo_registry}},
    {"CARGO_HOME", ".cargo", "git", {"cargo-git", {"db"}, NULL}},
    {"", "", ".npm", {"npm", {"_cacache"}, NULL}},
    {"XDG_CACHE_HOME", ".cache", "pip", {"pip", {"http", "http-v*"}, NULL}},
    {"XDG_CACHE_HOME", ".cache", "uv", {"uv", {"wheels-v*", "archive-v*"}, wf_check_uv}}};

static const wf_lasting_cache *const ccache = &tools[0].cache;

/* A warm job has its caches in its own machine. A plain run must take nothing from that, even by way of a
 * shell in it. */
bool wf_lasting_caches_apply(const wf_job_run *job)
{
    const wf_kept_job *resumed = job->checkpoints.resumed;
    if (resumed && !wf_flag_at(resumed->state, "lasting_caches"))
        return false;
    return job->config->lasting_caches && !job->config->warm && !job->stub &&
           job->cell->workflow->dialect != WF_LUA;
}

/* Names one cell of one repository's job, on one system. */
static const char *owner_of(wf_arena *arena, const wf_job_run *job, const char *system)
{
    const wf_cell *cell = job->cell;
    return wf_format(arena, "%s\n%s\n%s\n%s\n%s", system, wf_repository_identity(arena, job->config),
                     wf_path_name(wf_started_workflow(cell->member, job->config->input.workflow)->path),
                     wf_local_id(cell->member, cell->id),
                     wf_json_text(arena, wf_value_get(cell->contexts, "matrix"), WF_JSON_BYTES));
}

/* Returns whether the job has got its store. */
static bool hold_store(wf_job_run *job, const char *system)
{
    wf_arena *arena = &job->sequence.arena;
    wf_lasting_caches *caches = &job->places.caches;
    const char *store = wf_lasting_store(arena, job->config->tools_parent, owner_of(arena, job, system));
    wf_error err;
    int status = wf_arena_check(arena, &err);
    if (status == 0)
        status = wf_lasting_hold(&caches->lock, store, &err);
    if (status == WF_EEXISTS)
        wf_log_line(&job->log, 0, "lasting caches: in use elsewhere, so this job runs without them");
    else if (status < 0)
        wf_job_warn(job, "the job runs without its lasting caches: %s", err.message);
    if (status < 0)
        return false;
    caches->store = store;
    caches->folders = wf_map(arena);
    return true;
}

/* Opens a folder by its path from the job's. Sets errno and returns -1 on failure. */
static int open_in_job(const wf_job_run *job, const char *path, wf_beneath mode)
{
    WF_AUTO_FD int root = open(job->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return -1;
    return wf_open_beneath(root, wf_span_of(path), mode);
}

/* Gives the path from the job's folder of a folder in ELSEWHERE. */
static const char *folder_elsewhere(wf_job_run *job, const char *name)
{
    wf_arena *arena = &job->sequence.arena;
    const char *work = wf_job_host_path(arena, job, job->view.work);
    return wf_format(arena, "%s/" ELSEWHERE "/%s", wf_path_name(work), name);
}

static const wf_mount *innermost_mount(const wf_mounts *mounts, const char *path)
{
    for (size_t i = mounts->count; i--;) {
        if (wf_path_within(mounts->items[i].target, path))
            return &mounts->items[i];
    }
    return NULL;
}

static bool image_has(const wf_image *image, wf_arena *arena, const char *path)
{
    WF_EACH(layer, image->layers) {
        struct stat info;
        if (lstat(wf_format(arena, "%s/root%s", wf_value_text(layer->value), path), &info) == 0)
            return true;
    }
    return false;
}

/* Tells whether a mount on an entry of `base` would neither hide anything, nor have `base` made for root. */
static bool may_mount(const wf_box_spec *spec, const wf_job_run *job, const char *base, const char *target)
{
    if (!spec->image)
        return wf_streq(base, WF_RUNNER_HOME);
    wf_arena *arena = spec->mounts.arena;
    wf_error later; /* the box tries again, and reports it */
    if (spec->runtime != WF_BUILTIN || wf_image_use(spec->image, NULL, &job->limit, &later) < 0)
        return false;
    return image_has(spec->image, arena, base) && !image_has(spec->image, arena, target);
}

/* Mounts a folder of the job's on the first part of `path` below `base`, if that is possible. */
static void mount_elsewhere(wf_box_spec *spec, wf_job_run *job, const char *base, const char *path)
{
    wf_arena *arena = spec->mounts.arena;
    const char *target = wf_path_join(arena, base, wf_strndup(arena, path, strcspn(path, "/")));
    if (!may_mount(spec, job, base, target))
        return;
    const char *source = folder_elsewhere(job, wf_digest_name(arena, target));
    WF_AUTO_FD int made = open_in_job(job, source, WF_BENEATH_MAKE);
    if (made >= 0)
        wf_mounts_add(&spec->mounts, WF_WRITABLE, wf_path_join(arena, job->folder, source), target);
}

/* Gives the path from the job's folder at which a box has a tool's cache. NULL if that place is another's,
 * such as a grant's or a volume's. */
static const char *find_place(wf_box_spec *spec, const wf_value *env, wf_job_run *job,
                              const tool_folder *tool)
{
    wf_arena *arena = &job->sequence.arena;
    const char *base = wf_text_at(env, tool->variable);
    const char *path = tool->path;
    if (!*base) {
        base = wf_text_at(env, "HOME");
        path = wf_path_join(arena, tool->base, path);
    }
    if (*base != '/' || strchr(base, ':'))
        return NULL;
    base = wf_path_resolve(arena, "/", base);
    const char *whole = wf_path_join(arena, base, path);
    if (!innermost_mount(&spec->mounts, whole))
        mount_elsewhere(spec, job, base, path);
    const wf_mount *mount = innermost_mount(&spec->mounts, whole);
    if (!mount || mount->kind != WF_WRITABLE)
        return NULL;
    return wf_path_within(job->folder,
                          wf_path_join(arena, mount->source, wf_path_within(mount->target, whole)));
}

static int take_cache(const wf_job_run *job, const wf_lasting_cache *cache, const char *path, wf_error *err)
{
    WF_AUTO_FD int folder = open_in_job(job, path, WF_BENEATH_MAKE);
    if (folder < 0)
        return wf_fail_beneath(err, path);
    return wf_lasting_take(job->places.caches.store, cache, folder, err);
}

/* Moves the stored caches that have a place into the job's folder, and logs their names. */
static void take_caches(wf_job_run *job)
{
    const wf_lasting_caches *caches = &job->places.caches;
    WF_AUTO_BUF wf_buf names = {0};
    for (size_t i = 0; i < WF_COUNT(tools); i++) {
        const wf_lasting_cache *cache = &tools[i].cache;
        const char *path = wf_get_text(caches->folders, cache->name);
        wf_error err;
        if (!path || !wf_lasting_has(caches->store, cache))
            continue;
        if (take_cache(job, cache, path, &err) < 0)
            wf_job_warn(job, "the job lacks some of its lasting %s cache: %s", cache->name, err.message);
        else
            wf_buf_printf(&names, "%s%s", names.len ? ", " : "", cache->name);
    }
    wf_log_line(&job->log, 0, "lasting caches: %s", names.len ? wf_buf_text(&names) : "none yet");
}

void wf_lasting_caches_provide(wf_box_spec *spec, const wf_value *env, wf_job_run *job)
{
    if (!wf_lasting_caches_apply(job) || !hold_store(job, spec->image ? spec->image->id : "sandbox"))
        return;
    for (size_t i = 0; i < WF_COUNT(tools); i++)
        wf_set_text(&job->sequence.arena, job->places.caches.folders, tools[i].cache.name,
                    find_place(spec, env, job, &tools[i]));
    take_caches(job);
}

static void provide_on_host(wf_value *env, wf_job_run *job)
{
    wf_arena *arena = &job->sequence.arena;
    if (wf_find(env, "CCACHE_DIR") || !hold_store(job, "host"))
        return;
    const char *path = folder_elsewhere(job, ccache->name);
    wf_set_text(arena, job->places.caches.folders, ccache->name, path);
    wf_set_text(arena, env, "CCACHE_DIR", wf_path_join(arena, job->folder, path));
    take_caches(job);
}

/* A job that has not got its store has the links all the same: a build may note its compiler's path for a
 * later job. */
void wf_lasting_caches_open(wf_job_run *job)
{
    if (!wf_lasting_caches_apply(job))
        return;
    wf_arena *arena = &job->sequence.arena;
    wf_value *env = wf_object_clone(arena, job->places.env);
    /* With uv's hard links, a step that changes an installed file would change the cache. */
    if (job->places.box)
        wf_set_text(arena, env, "UV_LINK_MODE", "copy");
    else
        provide_on_host(env, job);
    wf_error err;
    if (wf_link_compilers_to_ccache(env, job, &err) < 0)
        wf_job_warn(job, "the job's compilers do not go through ccache: %s", err.message);
    job->places.env = env;
}

static void keep_caches(wf_job_run *job)
{
    const wf_lasting_caches *caches = &job->places.caches;
    for (size_t i = 0; i < WF_COUNT(tools); i++) {
        const wf_lasting_cache *cache = &tools[i].cache;
        const char *path = wf_get_text(caches->folders, cache->name);
        WF_AUTO_FD int folder = path ? open_in_job(job, path, WF_BENEATH_FIND) : -1;
        wf_error err;
        if (folder >= 0 && wf_lasting_keep(caches->store, cache, folder, &err) < 0)
            wf_job_warn(job, "the job's %s cache does not last: %s", cache->name, err.message);
    }
}

void wf_lasting_caches_close(wf_job_run *job, bool keep)
{
    wf_lasting_caches *caches = &job->places.caches;
    if (!caches->store)
        return;
    if (keep && !job->sequence.arena.failed)
        keep_caches(job);
    wf_lasting_release(&caches->lock, caches->store);
    *caches = (wf_lasting_caches){0};
}
