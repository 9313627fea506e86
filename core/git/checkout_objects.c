/* Gives a checkout its own objects: a pack of the commits, which is cached, and beside it what is not
 * committed, so that an edit costs no new pack. */
#include "git/checkout_parts.h"

#include "base/digest.h"
#include "git/mirror/command.h"
#include "git/object_list.h"
#include "git/pack_cache.h"

#include <git2/odb_backend.h>
#include <git2/sys/odb_backend.h>
#include <unistd.h>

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

static int pack_with_libgit2(const wf_checkout_work *work, const wf_listed_object *objects, size_t count)
{
    WF_GIT(git_packbuilder, pack);
    int status = git_packbuilder_new(&pack, work->repository);
    if (status >= 0)
        status = git_packbuilder_set_callbacks(pack, check_stop, (void *)work->request->stop);
    for (size_t i = 0; i < count && status >= 0; i++)
        status = git_packbuilder_insert(pack, &objects[i].id, NULL);
    if (status >= 0)
        status = git_packbuilder_write(pack, in_objects(work, "pack"), 0, NULL, NULL);
    WF_TRY(wf_stop_fail(work->request->stop, work->err));
    return wf_git_try(status, work->err, "pack the checkout's objects");
}

/* Adds a pack of these objects to the .git. libgit2 is many times slower than git, but needs no program, and
 * names an object that cannot be read. */
static int write_pack(const wf_checkout_work *work, const wf_listed_object *objects, size_t count)
{
    if (!count)
        return WF_OK;
    WF_AUTO_BUF wf_buf ids = {0};
    for (size_t i = 0; i < count; i++) {
        char hex[GIT_OID_HEXSZ + 1];
        wf_buf_printf(&ids, "%s\n", git_oid_tostr(hex, sizeof hex, &objects[i].id));
    }
    WF_TRY(wf_buf_check(&ids, work->err));
    int status = pack_with_git(work, wf_buf_text(&ids));
    if (status == WF_OK || status == WF_ESTOPPED)
        return status;
    return pack_with_libgit2(work, objects, count);
}

static wf_object_walk walk_for(const wf_checkout_work *work)
{
    /* The user's repository may be a partial clone, whereas a mirror that lacks an object is damaged. */
    return (wf_object_walk){.repository = work->repository,
                            .shallow = work->shallow,
                            .may_lack = wf_find(work->request->snapshot, "borrowed") != NULL,
                            .stop = work->request->stop};
}

/* Copies what HEAD and the refs reach. */
static int copy_committed(const wf_checkout_work *work)
{
    const char *roots =
        wf_format(work->arena, "%s\n%s", work->result.commit ? work->result.commit : "", work->refs);
    const char *folder = in_objects(work, "pack");
    wf_cached_pack cached = {
        .objects = wf_text_at(work->request->snapshot, "objects"),
        .key = wf_digest_name(work->arena, wf_format(work->arena, "%sshallow\n%s", roots, work->shallow))};
    WF_TRY(wf_arena_check(work->arena, work->err));
    if (wf_pack_cache_get(&cached, folder))
        return WF_OK;
    WF_AUTO_FD int lock = -1;
    WF_TRY(wf_pack_cache_lock(&lock, &cached, work->request->stop, work->err));
    if (wf_pack_cache_get(&cached, folder))
        return WF_OK;
    WF_AUTO_OBJECT_LIST wf_object_list objects = {0};
    wf_object_walk walk = walk_for(work);
    WF_TRY(wf_list_objects(&objects, &walk, roots, work->err));
    WF_TRY(write_pack(work, objects.items, objects.count));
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

/* Opens the packs of the .git, without what it borrows. Returns libgit2's status. */
static int open_own_packs(git_odb **out, const wf_checkout_work *work)
{
    git_odb_backend *packs;
    if (git_odb_new(out) < 0 || git_odb_backend_pack(&packs, in_objects(work, "")) < 0)
        return -1;
    int status = git_odb_add_backend(*out, packs, 1);
    if (status < 0)
        packs->free(packs);
    return status;
}

/* Copies what the index has beyond the commits. */
static int copy_uncommitted(const wf_checkout_work *work)
{
    WF_GIT(git_odb, packed);
    WF_AUTO_OBJECT_LIST wf_object_list objects = {0};
    WF_TRY(wf_git_try(open_own_packs(&packed, work), work->err, "open the checkout's objects"));
    wf_object_walk walk = walk_for(work);
    walk.known = packed;
    WF_TRY(wf_list_objects(&objects, &walk, wf_git_hex(work->arena, &work->tree), work->err));
    WF_AUTO_BUF wf_buf rest = {0};
    for (size_t i = 0; i < objects.count; i++) {
        WF_TRY(wf_stop_fail(work->request->stop, work->err));
        int status = copy_loose(work, &objects.items[i].id);
        if (status == WF_ENOTFOUND)
            wf_buf_add(&rest, &objects.items[i], sizeof *objects.items);
        else
            WF_TRY(status);
    }
    WF_TRY(wf_buf_check(&rest, work->err));
    return write_pack(work, (const wf_listed_object *)rest.ptr, rest.len / sizeof *objects.items);
}

int wf_checkout_copy_objects(wf_checkout_work *work)
{
    WF_TRY(copy_committed(work));
    if (work->result.with_changes && wf_flag_at(work->request->snapshot, "dirty"))
        WF_TRY(copy_uncommitted(work));
    if (unlink(in_objects(work, "info/alternates")) < 0)
        return wf_fail_errno(work->err, "write .git");
    return WF_OK;
}
