/* Gives a checkout its own objects: a pack of those that come from the user's commits, which is cached, and
 * beside it those that only uncommitted work has, so that a further edit costs no new pack. */
#include "git/checkout_parts.h"

#include "base/digest.h"
#include "git/mirror/command.h"
#include "git/object_list.h"
#include "git/pack_cache.h"
#include "git/snapshot.h"
#include "git/tree_diff.h"

WF_GIT_CLEANUP(git_packbuilder)

static const char *in_objects(const wf_checkout_work *work, const char *name)
{
    return wf_format(work->arena, "%s/objects/%s", work->git_folder, name);
}

/* Packs with the git program, which copies what is packed already instead of compressing it again. `ids` has
 * one to a line. */
static int pack_with_git(const wf_checkout_work *work, const char *ids)
{
    static const char *const settings[][2] = {{"pack.packSizeLimit", "0"},
                                              {"pack.writeReverseIndex", "false"},
                                              {"pack.compression", "1"},
                                              {"core.fsync", "none"}};
    wf_value *list = wf_array(work->arena);
    for (size_t i = 0; i < WF_COUNT(settings); i++) {
        wf_push(work->arena, list, wf_string(work->arena, settings[i][0]));
        wf_push(work->arena, list, wf_string(work->arena, settings[i][1]));
    }
    wf_git_call call = {.env = work->request->env,
                        .settings = list,
                        .folder = work->git_folder,
                        .input = ids,
                        .stop = work->request->stop};
    const char *const args[] = {"pack-objects",      "--quiet",           "--window=0", "--delta-base-offset",
                                "--index-version=2", "objects/pack/pack", NULL};
    return wf_git_run(NULL, &call, args, work->err);
}

static int check_stop(int stage, uint32_t done, uint32_t total, void *stop)
{
    (void)stage;
    (void)done;
    (void)total;
    return wf_stop_check(stop) == WF_GO_ON ? 0 : -1;
}

static int pack_with_libgit2(const wf_checkout_work *work, const wf_object_list *objects)
{
    WF_GIT(git_packbuilder, pack);
    int status = git_packbuilder_new(&pack, work->repository);
    if (status >= 0)
        status = git_packbuilder_set_callbacks(pack, check_stop, (void *)work->request->stop);
    for (size_t i = 0; i < objects->count && status >= 0; i++)
        status = git_packbuilder_insert(pack, &objects->items[i].id, NULL);
    if (status >= 0)
        status = git_packbuilder_write(pack, in_objects(work, "pack"), 0, NULL, NULL);
    WF_TRY(wf_stop_fail(work->request->stop, work->err));
    return wf_git_try(status, work->err, "pack the checkout's objects");
}

/* Adds a pack of these objects to the .git. libgit2 is many times slower than git, but needs no program, and
 * names an object that cannot be read. */
static int write_pack(const wf_checkout_work *work, const wf_object_list *objects)
{
    if (objects->failed)
        return wf_fail_memory(work->err);
    if (!objects->count)
        return WF_OK;
    WF_AUTO_BUF wf_buf ids = {0};
    wf_object_list_write(&ids, objects);
    WF_TRY(wf_buf_check(&ids, work->err));
    int status = pack_with_git(work, wf_buf_text(&ids));
    if (status == WF_OK || status == WF_ESTOPPED)
        return status;
    return pack_with_libgit2(work, objects);
}

/* The objects that a checkout needs, in two parts. */
typedef struct needed_objects {
    const wf_checkout_work *work;
    wf_object_list roots;       /* the pack has these and all that they reach */
    wf_object_list uncommitted; /* each is copied by itself */
    bool has_parent;            /* the commit that is being divided comes with its first parent */
} needed_objects;

/* Whether a commit has uncommitted work: it is the run's own, or the checkout's merge of that. */
static bool is_uncommitted(const wf_checkout_work *work, const char *commit)
{
    return wf_snapshot_is_uncommitted(work->request->snapshot, commit) ||
           (work->result.with_changes && wf_streq(commit, work->result.commit));
}

static void divide_entry(void *user, const char *path, const git_tree_entry *before,
                         const git_tree_entry *after)
{
    (void)path;
    needed_objects *needed = user;
    if (!after || git_tree_entry_type(after) == GIT_OBJECT_COMMIT)
        return;
    if (!wf_git_is_same_entry(before, after))
        wf_object_list_add(&needed->uncommitted, git_tree_entry_id(after), git_tree_entry_type(after));
    else if (!needed->has_parent)
        wf_object_list_add(&needed->roots, git_tree_entry_id(after), git_tree_entry_type(after));
}

/* Divides the files of a commit with uncommitted work by whether its first parent has them. */
static int divide_files(needed_objects *needed, const git_commit *commit)
{
    const wf_checkout_work *work = needed->work;
    WF_GIT(git_tree, before);
    WF_GIT(git_tree, after);
    if (git_commit_parentcount(commit))
        WF_TRY(wf_git_find_tree(&before, work->repository,
                                wf_git_hex(work->arena, git_commit_parent_id(commit, 0)), work->err));
    WF_TRY(wf_git_try(git_commit_tree(&after, commit), work->err, "read the snapshot"));
    wf_object_list_add(&needed->uncommitted, git_tree_id(after), GIT_OBJECT_TREE);
    return wf_git_walk_difference(work->repository, before, after, divide_entry, needed, work->err);
}

/* Notes that the checkout needs an object and all that it reaches. */
static int need(needed_objects *needed, const char *id)
{
    const wf_checkout_work *work = needed->work;
    if (!is_uncommitted(work, id)) {
        wf_object_list_add_lines(&needed->roots, id);
        return WF_OK;
    }
    WF_GIT(git_commit, commit);
    WF_TRY(wf_git_find_commit(&commit, work->repository, id, work->err));
    if (wf_object_list_find(&needed->uncommitted, git_commit_id(commit)))
        return WF_OK;
    wf_object_list_add(&needed->uncommitted, git_commit_id(commit), GIT_OBJECT_COMMIT);
    bool has_parents = !strstr(work->shallow, id);
    needed->has_parent = has_parents;
    WF_TRY(divide_files(needed, commit));
    for (unsigned i = 0; has_parents && i < git_commit_parentcount(commit); i++)
        WF_TRY(need(needed, wf_git_hex(work->arena, git_commit_parent_id(commit, i))));
    return WF_OK;
}

/* Gives what decides the content of the pack: its roots, and where the committed history ends. */
static const char *pack_key(const wf_checkout_work *work, const char *roots)
{
    WF_AUTO_BUF wf_buf key = {0};
    wf_buf_printf(&key, "%sshallow\n", roots);
    for (wf_span rest = wf_span_of(work->shallow), line; wf_split(&rest, '\n', &line);) {
        const char *commit = wf_strndup(work->arena, line.ptr, line.len);
        if (!is_uncommitted(work, commit))
            wf_buf_puts(&key, commit);
    }
    return wf_digest_name(work->arena, wf_buf_keep(&key, work->arena));
}

/* Copies what `roots`, which has an id to a line, reach. */
static int copy_committed(const wf_checkout_work *work, const char *roots)
{
    const char *folder = in_objects(work, "pack");
    wf_cached_pack cached = {.objects = wf_text_at(work->request->snapshot, "objects"),
                             .key = pack_key(work, roots)};
    WF_TRY(wf_arena_check(work->arena, work->err));
    if (wf_pack_cache_get(&cached, folder))
        return WF_OK;
    WF_AUTO_FD int lock = -1;
    WF_TRY(wf_pack_cache_lock(&lock, &cached, work->request->stop, work->err));
    if (wf_pack_cache_get(&cached, folder))
        return WF_OK;
    WF_AUTO_OBJECT_LIST wf_object_list objects = {0};
    /* The user's repository may be a partial clone, whereas a mirror that lacks an object is damaged. */
    wf_object_walk walk = {.repository = work->repository,
                           .shallow = work->shallow,
                           .may_lack = wf_find(work->request->snapshot, "borrowed") != NULL,
                           .promisor = work->promisor,
                           .stop = work->request->stop};
    WF_TRY(wf_list_objects(&objects, &walk, roots, work->err));
    WF_TRY(write_pack(work, &objects));
    if (lock >= 0 && !walk.lacking)
        wf_pack_cache_put(&cached, folder);
    return WF_OK;
}

/* Copies an object if some store has it in a file of its own. WF_ENOTFOUND if none has. */
static int copy_loose(const wf_checkout_work *work, const git_oid *id)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *hex = wf_git_hex(&arena, id);
    WF_TRY(wf_arena_check(&arena, work->err));
    const char *name = wf_format(&arena, "%.2s/%s", hex, hex + 2);
    const char *own = wf_format(&arena, "%s/objects/%s", work->git_folder, name);
    if (wf_exists(own)) /* a merge has made it */
        return WF_OK;
    WF_EACH(store, work->stores) {
        const char *path = wf_path_join(&arena, store->key, name);
        if (!wf_exists(path))
            continue;
        WF_TRY(wf_make_folders(wf_path_parent(&arena, own), 0777, work->err));
        return wf_copy_object_file(path, AT_FDCWD, own, work->err);
    }
    return WF_ENOTFOUND;
}

static int copy_uncommitted(const wf_checkout_work *work, const wf_object_list *objects)
{
    WF_AUTO_OBJECT_LIST wf_object_list packed = {0};
    for (size_t i = 0; i < objects->count; i++) {
        WF_TRY(wf_stop_fail(work->request->stop, work->err));
        int status = copy_loose(work, &objects->items[i].id);
        if (status == WF_ENOTFOUND)
            wf_object_list_add(&packed, &objects->items[i].id, objects->items[i].type);
        else
            WF_TRY(status);
    }
    return write_pack(work, &packed);
}

static int copy_needed(needed_objects *needed)
{
    const wf_checkout_work *work = needed->work;
    WF_AUTO_BUF wf_buf roots = {0};
    WF_TRY(need(needed, work->result.commit));
    WF_EACH(ref, work->refs)
        WF_TRY(need(needed, wf_value_text(ref->value)));
    wf_object_list_write(&roots, &needed->roots);
    if (needed->roots.failed || needed->uncommitted.failed || roots.failed)
        return wf_fail_memory(work->err);
    if (roots.len)
        WF_TRY(copy_committed(work, roots.ptr));
    return copy_uncommitted(work, &needed->uncommitted);
}

int wf_checkout_copy_objects(wf_checkout_work *work)
{
    needed_objects needed = {.work = work};
    int status = copy_needed(&needed);
    wf_object_list_free(&needed.roots);
    wf_object_list_free(&needed.uncommitted);
    return status;
}
