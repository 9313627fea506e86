/* Makes a job's tool cache. */
#include "base/open_beneath.h"
#include "cache/toolchains.h"
#include "job/internal.h"
#include "process/subids.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* GitHub's path in a job's `container`. */
#define IN_CONTAINER "/__t"
/* Where a container's links lead. */
#define LINKED_TOOLS "/run/wfrun/tools"

const char *wf_tool_cache_folder(wf_arena *arena, const wf_run_config *config)
{
    return wf_path_join(arena, config->tools_parent, "tools");
}

const char *wf_repository_identity(wf_arena *arena, const wf_run_config *config)
{
    return wf_format(arena, "%s\n%s", config->root, wf_text_at(config->snapshot, "origin"));
}

/* Gives the store for the jobs on the host, or else for a repository's jobs in one image or in the sandbox.
 * What one of these has downloaded may be harmful to the others, or built for another system. */
static const char *store_for(wf_arena *arena, const wf_run_config *config, bool on_host,
                             const wf_image *image)
{
    const char *owner = "host";
    if (!on_host)
        owner =
            wf_format(arena, "%s\n%s", image ? image->id : "sandbox", wf_repository_identity(arena, config));
    if (!on_host && config->allow_docker) /* their toolchains name other paths */
        owner = wf_format(arena, "docker\n%s", owner);
    return wf_toolchains_store(arena, config->tools_parent, owner);
}

static void upgrade_users_folder(wf_job_run *job)
{
    static const char reason[] = "any sandboxed job could write to it under wfrun 0.1.0";
    wf_arena *arena = &job->places.tools.arena;
    const char *parent = job->config->tools_parent;
    const char *moved_to;
    wf_error err;
    if (!wf_streq(parent, job->config->store.cache))
        return;
    if (wf_toolchains_upgrade(&moved_to, arena, parent, &err) < 0)
        wf_job_warn(job, "%s/tools is not used until you have emptied it, since %s: %s", parent, reason,
                    err.message);
    else if (moved_to)
        wf_job_warn(
            job, "what %s/tools held is now in %s, since %s. Move back what you trust, and remove the rest",
            parent, moved_to, reason);
}

static int hold_store(wf_job_run *job, bool on_host, const wf_image *image, wf_error *err)
{
    wf_tool_cache *tools = &job->places.tools;
    const char *store = store_for(&tools->arena, job->config, on_host, image);
    upgrade_users_folder(job);
    WF_TRY(wf_toolchains_hold(&tools->hold, store, err));
    pthread_mutex_init(&tools->lock, NULL);
    tools->store = store;
    tools->links = wf_map(&tools->arena);
    tools->seen = wf_map(&tools->arena);
    return WF_OK;
}

/* Adds the toolchains of a tool folder to `links`. With `mounts`, it mounts them below `shown_at`. */
static void plan_links(wf_value *links, wf_arena *arena, const char *folder, wf_mounts *mounts,
                       const char *shown_at)
{
    const wf_value *names = wf_toolchains_list(arena, AT_FDCWD, folder);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        wf_value *link = wf_object(arena);
        const char *source = wf_path_join(arena, folder, name);
        const char *target = source;
        if (mounts) { /* each by itself, since the folders above may be closed to the image's user */
            target = wf_path_join(arena, shown_at, name);
            wf_mounts_add(mounts, WF_READ_ONLY, source, target);
        }
        wf_set_text(arena, link, "source", source);
        wf_set_text(arena, link, "target", target);
        wf_set(arena, links, name, link);
    }
}

/* Makes `folder` with a link to each toolchain of the store's and of the user's, and lists those in `links`.
 * `mounts` are those of the container that is to follow the links, or NULL. */
static int make_links(wf_value *links, wf_arena *arena, const char *folder, const wf_run_config *config,
                      const char *store, wf_mounts *mounts, wf_error *err)
{
    const char *users = wf_toolchains_of_user(arena, config->tools_parent);
    plan_links(links, arena, wf_toolchains_folder(arena, store), mounts, LINKED_TOOLS "/stored");
    if (users)
        plan_links(links, arena, users, mounts, LINKED_TOOLS "/user");
    WF_TRY(wf_make_folders(folder, 0755, err));
    WF_AUTO_FD int into = open(folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (into < 0)
        return wf_fail_errno(err, "open the tool cache %s", folder);
    WF_EACH(link, links)
        WF_TRY(wf_toolchain_link(into, link->key, wf_text_at(link->value, "target"), err));
    return wf_arena_check(arena, err);
}

int wf_tool_cache_preview(const char *folder, const wf_run_config *config, bool on_host, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *store = store_for(&arena, config, on_host, NULL);
    return make_links(wf_map(&arena), &arena, folder, config, store, NULL, err);
}

/* Gives the folder for a tool cache of links, as the job sees it. */
static const char *folder_of_links(wf_job_run *job)
{
    return wf_path_join(&job->places.tools.arena, job->view.work, "_tool");
}

static const char *make_ccache_folder(wf_tool_cache *tools)
{
    const char *folder = wf_path_join(&tools->arena, tools->store, WF_CCACHE);
    mkdir(folder, 0755);
    return folder;
}

/* Says whether a box's commands run as a user who does not own this user's files. */
static bool has_other_user(const wf_box_spec *spec)
{
    if (!spec->user)
        return false;
    const char *user = wf_strndup(spec->mounts.arena, spec->user, strcspn(spec->user, ":"));
    if (!*user || wf_word_in(user, "0 root"))
        return false;
    return spec->runtime != WF_BUILTIN || wf_id_count() > 1;
}

static void mount_overlay(wf_mounts *mounts, const wf_job_run *job, const char *path)
{
    wf_mounts_put(mounts, (wf_mount){.kind = WF_LAYERED,
                                     .source = wf_toolchains_folder(mounts->arena, job->places.tools.store),
                                     .under = wf_toolchains_of_user(mounts->arena, job->config->tools_parent),
                                     .target = path});
}

static int mount_links(wf_mounts *mounts, wf_job_run *job, const char *path, wf_error *err)
{
    wf_tool_cache *tools = &job->places.tools;
    const char *folder = wf_job_host_path(&tools->arena, job, folder_of_links(job));
    if (!wf_streq(wf_resolve_links(&tools->arena, folder), folder)) /* in a kept job */
        return wf_fail(err, WF_EINVAL, "%s has become a link", folder);
    WF_TRY(make_links(tools->links, &tools->arena, folder, job->config, tools->store, mounts, err));
    wf_mounts_add(mounts, WF_WRITABLE, folder, path);
    return WF_OK;
}

/* Makes a tool cache whose path and links hold on this machine. */
static int link_on_machine(wf_job_run *job, wf_error *err)
{
    wf_tool_cache *tools = &job->places.tools;
    const char *folder = folder_of_links(job);
    WF_TRY(make_links(tools->links, &tools->arena, folder, job->config, tools->store, NULL, err));
    const char *ccache = wf_path_join(&tools->arena, folder, WF_CCACHE);
    if (symlink(make_ccache_folder(tools), ccache) < 0 && errno != EEXIST)
        return wf_fail_errno(err, "link %s", ccache);
    tools->path = folder;
    tools->has_machine_paths = true;
    return wf_arena_check(&tools->arena, err);
}

/* Gives a box a tool cache that its steps can pass to the user's own Docker. */
static int mount_on_machine(wf_mounts *mounts, wf_job_run *job, wf_error *err)
{
    wf_tool_cache *tools = &job->places.tools;
    WF_TRY(link_on_machine(job, err));
    WF_EACH(link, tools->links)
        wf_mounts_add(mounts, WF_READ_ONLY, wf_text_at(link->value, "source"), NULL);
    wf_mounts_add(mounts, WF_WRITABLE, make_ccache_folder(tools), NULL);
    return wf_arena_check(&tools->arena, err);
}

int wf_tool_cache_mount(wf_box_spec *spec, wf_job_run *job, wf_error *err)
{
    wf_tool_cache *tools = &job->places.tools;
    wf_mounts *mounts = &spec->mounts;
    WF_TRY(hold_store(job, false, spec->image, err));
    if (job->config->allow_docker && wf_streq(job->view.target, job->folder))
        return mount_on_machine(mounts, job, err);
    bool is_as_container = spec->image && !job->places.stands_for_runner;
    const char *path = is_as_container ? IN_CONTAINER : WF_TOOL_CACHE;
    bool is_other_user = has_other_user(spec);
    if (spec->runtime == WF_BUILTIN && !is_other_user)
        mount_overlay(mounts, job, path);
    else
        WF_TRY(mount_links(mounts, job, path, err));
    /* An image's jobs share a store under both paths, and a toolchain's scripts name the one that it had. */
    if (spec->image)
        wf_mounts_add(mounts, WF_LINK, path, is_as_container ? WF_TOOL_CACHE : IN_CONTAINER);
    if (job->cell->workflow->dialect == WF_LUA && !is_other_user)
        wf_mounts_add(mounts, WF_WRITABLE, make_ccache_folder(tools),
                      wf_path_join(&tools->arena, path, WF_CCACHE));
    tools->path = path;
    return wf_arena_check(&tools->arena, err);
}

static int open_on_host(wf_job_run *job, wf_error *err)
{
    WF_TRY(hold_store(job, true, NULL, err));
    return link_on_machine(job, err);
}

int wf_tool_cache_open(wf_job_run *job, wf_error *err)
{
    wf_job_places *places = &job->places;
    wf_arena *arena = &job->sequence.arena;
    if (!places->box)
        WF_TRY(open_on_host(job, err));
    const char *path = wf_strdup(arena, places->tools.path);
    wf_set_text(arena, (wf_value *)wf_value_get(job->contexts, "runner"), "tool_cache", path);
    wf_set_text(arena, (wf_value *)job->variables, "RUNNER_TOOL_CACHE", path);
    /* Some actions prefer this variable, and a workflow may set it. */
    if (!places->container || !wf_find(places->container->options.env, "AGENT_TOOLSDIRECTORY")) {
        wf_value *env = wf_object_clone(arena, places->env);
        wf_set_text(arena, env, "AGENT_TOOLSDIRECTORY", path);
        places->env = env;
    }
    return wf_arena_check(arena, err);
}

void wf_tool_cache_close(wf_tool_cache *tools)
{
    if (tools->store) {
        wf_close(&tools->hold);
        pthread_mutex_destroy(&tools->lock);
    }
    wf_arena_free(&tools->arena);
    *tools = (wf_tool_cache){0};
}

static bool is_link_to(int at, const char *name, const char *target)
{
    char found[PATH_MAX];
    ssize_t length = readlinkat(at, name, found, sizeof found);
    return length > 0 && wf_span_is((wf_span){found, (size_t)length}, target);
}

/* Puts a copy of the folder `from` in place of the link `name` in the folder `at`. */
static int copy_over_link(int at, const char *name, int from, const wf_tree_copy *how, wf_error *err)
{
    static const char draft[] = ".copy";
    WF_TRY(wf_remove_tree(at, draft, err));
    WF_AUTO_FD int to = wf_open_beneath(at, wf_span_of(draft), WF_BENEATH_MAKE);
    if (to < 0)
        return wf_fail_beneath(err, name);
    WF_TRY(wf_copy_tree(from, to, how, err));
    if (unlinkat(at, name, 0) < 0 || renameat(at, draft, at, name) < 0)
        return wf_fail_errno(err, "replace the link %s", name);
    return WF_OK;
}

/* Replaces a toolchain's link by a copy, unless that has been done or the job has put something else there.
 */
static int replace_link(wf_step_run *run, const char *name, const wf_value *link, wf_error *err)
{
    wf_job_run *job = run->job;
    const char *path = job->places.tools.path;
    const char *source = wf_text_at(link, "source");
    wf_place_reclaim(job->place);
    WF_AUTO_FD int root = wf_fs_open(&job->place->fs, path, O_PATH | O_DIRECTORY);
    WF_AUTO_FD int version = wf_open_beneath(root, wf_folder_part(name), WF_BENEATH_FIND);
    if (version < 0 || !is_link_to(version, wf_path_name(name), wf_text_at(link, "target")))
        return WF_OK;
    WF_AUTO_FD int from = open(source, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (from < 0 && errno == ENOTDIR) /* the user's link to an installation of this machine's */
        return WF_OK;
    if (from < 0)
        return wf_fail_errno(err, "open %s", source);
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_tree_copy how = {.stop = run->stop};
    if (job->places.tools.has_machine_paths) {
        how.old_prefix = source;
        how.new_prefix = wf_path_join(&arena, path, name);
    }
    return copy_over_link(version, wf_path_name(name), from, &how, err);
}

/* Gives the name of the toolchain that a path is in, or NULL. */
static const char *toolchain_at(wf_arena *arena, const wf_tool_cache *tools, wf_span path)
{
    const char *whole = wf_path_resolve(arena, "/", wf_strndup(arena, path.ptr, path.len));
    const char *inside = wf_path_within(tools->path, whole);
    if (!inside)
        return NULL;
    wf_span rest = wf_span_of(inside);
    wf_span part;
    for (int i = 0; i < 3; i++) {
        if (!wf_split(&rest, '/', &part))
            return NULL;
    }
    return wf_strndup(arena, inside, (size_t)(part.ptr + part.len - inside));
}

void wf_tool_cache_use(wf_step_run *run, wf_span path)
{
    wf_tool_cache *tools = &run->job->places.tools;
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *name = tools->path ? toolchain_at(&arena, tools, path) : NULL;
    if (!name)
        return;
    wf_toolchain_touch(tools->store, name);
    const char *tool = wf_strndup(&arena, name, strcspn(name, "/"));
    wf_warm_note(run->job->warm, WF_INPUT_TOOL,
                 wf_path_join(&arena, wf_toolchains_folder(&arena, tools->store), tool), "");
    wf_warm_note_toolchain(run->job->warm, name);
    const wf_value *link = wf_value_get(tools->links, name);
    if (!link)
        return;
    wf_error err;
    pthread_mutex_lock(&tools->lock);
    int status = replace_link(run, name, link, &err);
    pthread_mutex_unlock(&tools->lock);
    if (status < 0 && status != WF_ESTOPPED)
        wf_job_warn(run->job, "the job has no copy of its own of the toolchain %s: %s", name, err.message);
}
