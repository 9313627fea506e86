#include "git/snapshot.h"

#include "base/digest.h"
#include "git/object_links.h"
#include "git/object_list.h"
#include "git/quiet.h"
#include "git/repo_info.h"
#include "git/scan.h"
#include "git/work_commit.h"

#include <git2/sys/repository.h>

enum { MAX_ATTEMPTS = 10 };

/* Gives the name of the largest pack among a repository's objects, or "". */
static const char *largest_pack(wf_arena *arena, const char *objects)
{
    const char *packs = wf_path_join(arena, objects, "pack");
    const wf_value *names = wf_names_in(arena, packs);
    const char *largest = "";
    off_t most = 0;
    WF_EACH(name, names) {
        struct stat info;
        const char *pack = wf_value_text(name->value);
        if (wf_ends_with(pack, ".pack") && stat(wf_path_join(arena, packs, pack), &info) == 0 &&
            info.st_size > most) {
            largest = pack;
            most = info.st_size;
        }
    }
    return largest;
}

/* Names a snapshot's object folder. The folder only grows. Naming it after the user's largest pack starts a
 * new one when git repacks everything, and the old one goes with the last run that needs it. */
static const char *store_name(wf_arena *arena, const char *root, const char *borrowed)
{
    if (!borrowed)
        return wf_digest_name(arena, wf_format(arena, "%s\n", root));
    return wf_digest_name(arena, wf_format(arena, "%s\n%s", borrowed, largest_pack(arena, borrowed)));
}

int wf_snapshot_keep_objects(const wf_value *snapshot, wf_error *err)
{
    const char *borrowed = wf_get_text(snapshot, "borrowed");
    return borrowed ? wf_git_link_new_objects(borrowed, wf_text_at(snapshot, "objects"), err) : WF_OK;
}

static int describe(wf_value *snapshot, wf_arena *arena, const wf_snapshot_options *options, wf_error *err)
{
    wf_value *info;
    WF_TRY(wf_git_repo_info_as(&info, arena, options->root, options->revision, options->fetched, err));
    if (options->repo_info)
        *options->repo_info = info;
    wf_extend(arena, snapshot, wf_pick(arena, info, "commit ref origin tree borrowed shallow partial"));
    return WF_OK;
}

static int take_submodules(wf_value *snapshot, wf_arena *arena, const wf_scan *scan, wf_error *err)
{
    wf_value *submodules = wf_map(arena);
    WF_EACH(submodule, scan->submodules) {
        wf_snapshot_options options = *scan->options;
        options.root = wf_path_join(arena, scan->root, submodule->key);
        if (options.revision)
            options.revision = "HEAD";
        options.fetched = NULL;
        options.repo_info = NULL;
        const wf_value *inner = NULL;
        WF_TRY(wf_snapshot_take(&inner, arena, &options, err));
        if (!wf_streq(wf_text_at(inner, "commit"), wf_value_text(submodule->value)))
            return WF_EDISTURBED; /* our tree has the commit that it was at before */
        wf_set(arena, submodules, submodule->key, inner);
        if (wf_flag_at(inner, "dirty"))
            wf_set(arena, snapshot, "dirty", wf_bool(true));
    }
    wf_set(arena, snapshot, "submodules", submodules);
    return WF_OK;
}

/* Fills in a snapshot. `repository` is open already, unless the root is a plain folder. The caller frees
 * it. */
static int fill(wf_value *snapshot, wf_arena *arena, git_repository **repository, wf_untracked_cache *cache,
                const wf_snapshot_options *options, wf_error *err)
{
    WF_GIT(git_odb, objects);
    wf_set_text(arena, snapshot, "root", options->root);
    if (options->is_repository)
        WF_TRY(describe(snapshot, arena, options, err));
    const char *borrowed = wf_get_text(snapshot, "borrowed");
    const char *store = wf_path_join(arena, options->folder, store_name(arena, options->root, borrowed));
    wf_set_text(arena, snapshot, "objects", store);
    WF_TRY(wf_make_folders(options->folder, 0700, err));
    WF_TRY(wf_make_folders(wf_path_join(arena, store, "pack"), 0755, err));
    utimensat(AT_FDCWD, store, NULL, 0); /* tells gc that a run is about to need it */
    WF_TRY(wf_git_open_objects(&objects, store, borrowed, err));
    int status;
    if (*repository)
        status = git_repository_set_odb(*repository, objects);
    else
        status = git_repository_wrap_odb(repository, objects);
    WF_TRY(wf_git_try(status, err, "open %s", store));

    wf_scan scan = {.options = options,
                    .root = options->root,
                    .repository = *repository,
                    .cache = cache,
                    .index_only = options->revision != NULL};
    if (!scan.index_only)
        wf_untracked_cache_open(cache, store, options->root);
    WF_TRY(wf_scan_folder(&scan, arena, err));
    const char *tree = wf_text_at(snapshot, "tree");
    if (!scan.index_only)
        tree = wf_git_hex(arena, &scan.tree);
    wf_set(arena, snapshot, "dirty", wf_bool(!wf_streq(tree, wf_text_at(snapshot, "tree"))));
    wf_set_text(arena, snapshot, "tree", tree);
    wf_set(arena, snapshot, "left_out", scan.left_out);
    WF_TRY(take_submodules(snapshot, arena, &scan, err));
    return wf_arena_check(arena, err);
}

/* Tries once to take a snapshot. If git was at work meanwhile it gives WF_EDISTURBED, even after a failure,
 * since files then vanish under a scan. */
static int attempt(wf_value *snapshot, wf_arena *arena, wf_untracked_cache *cache,
                   const wf_snapshot_options *options, wf_error *err)
{
    WF_GIT(git_repository, repository);
    wf_git_stamp stamp;
    if (options->is_repository)
        WF_TRY(wf_git_open(&repository, options->root, err));
    if (!repository || options->revision || !git_repository_workdir(repository))
        return fill(snapshot, arena, &repository, cache, options, err);
    WF_TRY(wf_git_await_quiet(&stamp, repository, options->stop, err));
    int status = fill(snapshot, arena, &repository, cache, options, err);
    if (!wf_git_stayed_quiet(repository, &stamp))
        return WF_EDISTURBED;
    return status;
}

int wf_snapshot_take(const wf_value **out, wf_arena *arena, const wf_snapshot_options *options, wf_error *err)
{
    for (int attempts = 0; attempts < MAX_ATTEMPTS; attempts++) {
        wf_value *snapshot = wf_object(arena);
        WF_AUTO_UNTRACKED_CACHE wf_untracked_cache cache = {0};
        int status = attempt(snapshot, arena, &cache, options, err);
        if (status == WF_EDISTURBED)
            continue;
        WF_TRY(status);
        WF_TRY(wf_snapshot_keep_objects(snapshot, err));
        if (options->fetched)
            WF_TRY(wf_git_link_new_objects(wf_text_at(options->fetched, "objects"),
                                           wf_text_at(snapshot, "objects"), err));
        wf_untracked_cache_save(&cache);
        WF_TRY(wf_snapshot_commit_work(snapshot, arena, err));
        *out = snapshot;
        return WF_OK;
    }
    return wf_fail(err, WF_ESYSTEM,
                   "git kept changing %s while its files were read; try again when git has ended",
                   options->root);
}

int wf_snapshot_read(wf_buf *out, const wf_value *snapshot, const char *path, size_t limit, wf_error *err)
{
    WF_EACH(submodule, wf_value_get(snapshot, "submodules")) {
        if (wf_path_within(submodule->key, path))
            return wf_snapshot_read(out, submodule->value, wf_path_within(submodule->key, path), limit, err);
    }
    WF_GIT(git_repository, repository);
    WF_GIT(git_tree, tree);
    WF_GIT(git_tree_entry, entry);
    WF_GIT(git_blob, blob);
    WF_TRY(wf_git_open_store(&repository, wf_text_at(snapshot, "objects"), NULL, err));
    WF_TRY(wf_git_find_tree(&tree, repository, wf_snapshot_files(snapshot), err));
    if (git_tree_entry_bypath(&entry, tree, path) < 0 || !S_ISREG(git_tree_entry_filemode(entry)))
        return wf_fail(err, WF_ENOTFOUND, "the snapshot has no file %s", path);
    WF_TRY(wf_git_try(git_blob_lookup(&blob, repository, git_tree_entry_id(entry)), err,
                      "read %s from the snapshot", path));
    if (git_blob_rawsize(blob) > limit)
        return wf_fail(err, WF_EINVAL, "%s is larger than the limit of %zu MiB", path, limit >> 20);
    wf_buf_add(out, git_blob_rawcontent(blob), (size_t)git_blob_rawsize(blob));
    return wf_buf_check(out, err);
}

int wf_snapshot_complete(const wf_value *snapshot, const wf_promisor *promisor, wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_TRY(wf_git_open_snapshot(&repository, snapshot, err));
    return wf_git_complete_files(repository, promisor, wf_snapshot_sha(snapshot), err);
}

const char *wf_snapshot_tip(const wf_value *snapshot)
{
    const char *tip = wf_get_text(snapshot, "tip");
    return tip ? tip : wf_get_text(snapshot, "commit");
}

const char *wf_snapshot_sha(const wf_value *snapshot)
{
    const char *sha = wf_get_text(snapshot, "sha");
    return sha ? sha : wf_snapshot_tip(snapshot);
}

const char *wf_snapshot_files(const wf_value *snapshot)
{
    const char *tested = wf_get_text(snapshot, "tested_tree");
    return tested ? tested : wf_get_text(snapshot, "tree");
}

const wf_value *wf_snapshot_own_files(wf_arena *arena, const wf_value *snapshot)
{
    return wf_pick(arena, snapshot, "objects tree submodules");
}

bool wf_snapshot_is_uncommitted(const wf_value *snapshot, const char *commit)
{
    return wf_flag_at(snapshot, "dirty") && (wf_streq(commit, wf_get_text(snapshot, "tip")) ||
                                             wf_streq(commit, wf_get_text(snapshot, "merge")));
}

const char *wf_snapshot_changes(wf_arena *arena, const wf_value *snapshot)
{
    if (!wf_flag_at(snapshot, "dirty"))
        return NULL;
    const char *name = wf_text_at(snapshot, "tree");
    WF_EACH(submodule, wf_value_get(snapshot, "submodules")) {
        const char *inner = wf_snapshot_changes(arena, submodule->value);
        if (inner)
            name = wf_digest_name(arena, wf_format(arena, "%s %s", name, inner));
    }
    return name;
}

bool wf_snapshot_is_same(const wf_value *a, const wf_value *b)
{
    WF_EACH(submodule, wf_value_get(a, "submodules")) {
        const wf_value *other = wf_value_get(wf_value_get(b, "submodules"), submodule->key);
        if (other && !wf_snapshot_is_same(submodule->value, other))
            return false;
    }
    return wf_streq(wf_text_at(a, "tree"), wf_text_at(b, "tree")) &&
           wf_streq(wf_snapshot_files(a), wf_snapshot_files(b));
}

void wf_snapshot_stores(wf_arena *arena, wf_value *names, const wf_value *snapshot)
{
    wf_set(arena, names, wf_strdup(arena, wf_path_name(wf_text_at(snapshot, "objects"))), NULL);
    WF_EACH(submodule, wf_value_get(snapshot, "submodules"))
        wf_snapshot_stores(arena, names, submodule->value);
}
