/* Takes a checkout through its stages. */
#include "git/checkout_parts.h"

#include "base/open_beneath.h"
#include "git/manifest_parts.h"
#include "git/merge.h"
#include "git/object_list.h"
#include "git/ref_name.h"
#include "git/snapshot.h"
#include "git/sparse.h"
#include "git/tree_writer.h"

#include <unistd.h>

enum { MAX_INDEX = 1 << 30 };

/* Reads a copy of the index of the checkout that the target holds. */
static bool open_old_index(git_index **out, const wf_checkout_work *work)
{
    WF_AUTO_FD int folder = wf_open_beneath(work->request->target, wf_span_of(".git"), WF_BENEATH_FIND);
    if (folder < 0)
        return false;
    WF_AUTO_FD int fd = openat(folder, "index", O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    const char *copy = wf_path_join(work->arena, work->request->scratch, "old-index");
    if (fd >= 0) {
        WF_AUTO_BUF wf_buf bytes = {0};
        wf_error ignored;
        if (wf_read_all(&bytes, fd, MAX_INDEX) < 0 ||
            wf_write_file(copy, (wf_span){bytes.ptr, bytes.len}, &ignored) < 0)
            return false;
    }
    return git_index_open(out, copy) == 0;
}

static int clear_target(const wf_checkout_work *work)
{
    int target = work->request->target;
    wf_checkout_update *update = work->request->update;
    if (update && update->before)
        return wf_remove_tree(target, ".git", work->err);
    wf_value *names = NULL;
    WF_TRY(wf_list_folder(&names, work->arena, target, ".", work->err));
    if (update && wf_value_count(names))
        update->has_emptied = true;
    WF_GIT(git_index, old);
    if (work->request->keep_untracked && open_old_index(&old, work)) {
        for (size_t i = 0; i < git_index_entrycount(old); i++) {
            const char *path = git_index_get_byindex(old, i)->path;
            WF_AUTO_FD int folder = wf_open_beneath(target, wf_folder_part(path), WF_BENEATH_FIND);
            if (folder >= 0)
                unlinkat(folder, wf_path_name(path), 0);
        }
        return wf_remove_tree(target, ".git", work->err);
    }
    WF_EACH(name, names)
        WF_TRY(wf_remove_tree(target, wf_value_text(name->value), work->err));
    return WF_OK;
}

/* Names what is checked out, for the messages of a merge. */
static const char *head_name(const wf_checked_out *result)
{
    if (!result->ref)
        return result->commit;
    const char *branch = wf_git_branch_name(result->ref);
    return branch ? branch : result->ref;
}

static int merge_base(wf_checkout_work *work)
{
    const wf_checkout *request = work->request;
    wf_merge merge = {.repository = work->repository,
                      .shallow = work->shallow,
                      .promisor = work->promisor,
                      .head = work->result.commit,
                      .base = wf_text_at(request->base, "commit"),
                      .head_name = head_name(&work->result),
                      .base_name = wf_text_at(request->base, "name"),
                      .as_pull_request = request->as_pull_request};
    int status = wf_git_merge(&work->result.commit, work->arena, &merge, work->err);
    if (status == WF_EEXISTS && request->target < 0) /* a conflict is for the job to report */
        return WF_OK;
    return status;
}

/* Chooses the commit before any merge. A merge of the checkout's own takes the place of the run's. */
static int choose_commit(wf_checkout_work *work)
{
    const wf_checkout *request = work->request;
    WF_TRY(wf_git_choose_commit(&work->result, work->arena, request, work->err));
    if (request->base && wf_streq(work->result.commit, wf_get_text(request->snapshot, "merge")))
        work->result.commit = wf_snapshot_tip(request->snapshot);
    work->unmerged = work->result.commit;
    work->result.with_changes = wf_snapshot_is_uncommitted(request->snapshot, work->result.commit);
    return WF_OK;
}

static int find_tree(wf_checkout_work *work)
{
    WF_GIT(git_commit, commit);
    WF_TRY(wf_git_find_commit(&commit, work->repository, work->result.commit, work->err));
    work->tree = *git_commit_tree_id(commit);
    return WF_OK;
}

/* Writes the tree's files, and with a .git also its index and submodules. `sparse` may be NULL. */
static int write_files(wf_checkout_work *work, bool with_git, const char *sparse)
{
    const wf_checkout *request = work->request;
    wf_tree_writer writer = {.repository = work->repository,
                             .target = request->target,
                             .stop = request->stop,
                             .user = work,
                             .update = request->update,
                             .prefix = request->module ? request->module->files + 1 : ""};
    if (with_git)
        writer.index_path = wf_path_join(work->arena, work->git_folder, "index");
    if (sparse)
        writer.sparse = wf_ignore_add(work->arena, NULL, "", wf_span_of(sparse), false);
    if (request->lfs)
        writer.find_large = wf_checkout_find_large;
    WF_TRY(wf_write_tree(&writer, work->arena, &work->tree, work->err));
    work->result.files = writer.files;
    if (with_git && request->submodules && wf_value_count(writer.submodules))
        return wf_checkout_submodules(work, writer.submodules);
    return WF_OK;
}

static int run_checkout(wf_checkout_work *work)
{
    const wf_checkout *request = work->request;
    const char *sparse = request->sparse;
    bool with_git = !request->files_only;
    if (sparse && request->cone)
        WF_TRY(wf_cone_patterns(&sparse, work->arena, request->sparse, work->err));
    WF_TRY(wf_git_start(work->err));
    WF_TRY(choose_commit(work));
    if (with_git)
        WF_TRY(wf_dot_git_create(work));
    else
        WF_TRY(
            wf_git_open_store(&work->repository, wf_text_at(request->snapshot, "objects"), NULL, work->err));
    if (request->base)
        WF_TRY(merge_base(work));
    WF_TRY(wf_git_complete_files(work->repository, work->promisor, work->result.commit, work->err));
    WF_TRY(find_tree(work));
    if (with_git)
        WF_TRY(wf_dot_git_finish(work, sparse));
    if (request->target >= 0)
        WF_TRY(clear_target(work));
    WF_TRY(write_files(work, with_git, sparse));
    if (with_git && request->target >= 0) {
        WF_TRY(wf_checkout_copy_objects(work));
        WF_TRY(wf_dot_git_install(work));
    }
    if (request->update && !request->module)
        WF_TRY(wf_checkout_update_finish(request->update, request->target, work->err));
    return wf_arena_check(work->arena, work->err);
}

static int fetch_objects(void *user, const char *ids, wf_error *err)
{
    const wf_checkout *request = user;
    return request->supplier->objects(request->supplier->user, request->snapshot, ids, err);
}

int wf_git_checkout(wf_checked_out *out, wf_arena *arena, const wf_checkout *request, wf_error *err)
{
    wf_promisor promisor = {.fetch = fetch_objects, .user = (void *)request};
    wf_checkout_work work = {.request = request,
                             .arena = arena,
                             .err = err,
                             .git_folder = wf_path_join(arena, request->scratch, ".git"),
                             .shallow = wf_format(arena, "%s%s", wf_text_at(request->snapshot, "shallow"),
                                                  wf_text_at(request->base, "shallow"))};
    if (request->supplier && wf_flag_at(request->snapshot, "partial"))
        work.promisor = &promisor;
    int status = run_checkout(&work);
    git_repository_free(work.repository);
    wf_discard_tree(request->scratch);
    *out = work.result;
    return status;
}
