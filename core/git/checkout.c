/* Chooses the commit of a checkout, and takes the checkout through its stages. */
#include "git/checkout_parts.h"

#include "base/open_beneath.h"
#include "git/merge.h"
#include "git/ref_name.h"
#include "git/tree_writer.h"

#include <stdio.h>
#include <unistd.h>

enum { MAX_INDEX = 1 << 30 };

static bool names_ref(const char *given, const char *ref)
{
    return wf_streq(given, ref) || wf_streq(given, wf_git_branch_name(ref));
}

/* Whether `given` is a ref of the pull request that the run is for. */
static bool names_run_pull(wf_arena *arena, const char *given, const char *run_ref)
{
    return wf_starts_with(given, "refs/pull/") && run_ref &&
           wf_streq(wf_path_parent(arena, given), wf_path_parent(arena, run_ref));
}

/* Whether `given` is the id of `commit`. Where there is no commit yet, the id of all zeros stands for it. */
static bool names_commit(const char *given, const char *commit)
{
    if (commit)
        return wf_equal_folded(given, commit);
    return strspn(given, "0") == GIT_OID_HEXSZ;
}

int wf_git_choose_commit(wf_checked_out *out, wf_arena *arena, const wf_checkout *request, wf_error *err)
{
    const wf_value *snapshot = request->snapshot;
    const char *given = request->ref;
    const char *own_ref = wf_get_text(snapshot, "ref");
    const char *own_commit = wf_get_text(snapshot, "commit");
    *out = (wf_checked_out){.commit = own_commit, .with_changes = true};
    if (wf_find(snapshot, "mirror") ||
        (given && names_ref(given, own_ref) && !names_ref(given, request->run_ref)))
        out->ref = own_ref;
    else if (!given || names_ref(given, request->run_ref))
        out->ref = request->run_ref;
    else if (names_run_pull(arena, given, request->run_ref))
        out->ref = given;
    else if (!names_commit(given, own_commit))
        out->with_changes = false;
    if (out->with_changes)
        return WF_OK;
    if (!wf_get_text(snapshot, "borrowed"))
        return wf_fail(err, WF_EINVAL, "%s is no git repository, so it has no refs",
                       wf_text_at(snapshot, "root"));
    if (request->resolved) {
        out->commit = wf_text_at(request->resolved, "commit");
        out->ref = wf_get_text(request->resolved, "ref");
        return WF_OK;
    }
    WF_GIT(git_repository, source);
    WF_TRY(wf_git_open(&source, wf_text_at(snapshot, "root"), err));
    return wf_git_resolve(&out->commit, &out->ref, arena, source, given, err);
}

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
    wf_value *names = NULL;
    WF_TRY(wf_list_folder(&names, work->arena, target, ".", work->err));
    WF_EACH(name, names)
        WF_TRY(wf_remove_tree(target, wf_value_text(name->value), work->err));
    return WF_OK;
}

/* Gives the text of info/sparse-checkout. In cone mode each line of the request is a folder: all of it is
 * wanted, and the files directly in the folders above it. */
static const char *sparse_patterns(wf_arena *arena, const wf_checkout *request)
{
    if (!request->cone)
        return request->sparse;
    WF_AUTO_BUF wf_buf above = {0};
    WF_AUTO_BUF wf_buf whole = {0};
    wf_value *parents = wf_array(arena);
    for (wf_span rest = wf_span_of(request->sparse), line; wf_split(&rest, '\n', &line);) {
        line = wf_trim(line);
        const char *folder = wf_path_resolve(arena, "/", wf_strndup(arena, line.ptr, line.len));
        if (strlen(folder) > 1)
            wf_buf_printf(&whole, "%s\n%s/**\n", folder, folder);
        for (folder = wf_path_parent(arena, folder); strlen(folder) > 1;
             folder = wf_path_parent(arena, folder))
            wf_push(arena, parents, wf_string(arena, folder));
    }
    wf_sort_strings(parents);
    WF_EACH(parent, parents)
        wf_buf_printf(&above, "%s/\n!%s/*/\n", wf_value_text(parent->value), wf_value_text(parent->value));
    return wf_format(arena, "/*\n!/*/\n%s%s", wf_buf_keep(&above, arena), wf_buf_keep(&whole, arena));
}

static int find_tree(wf_checkout_work *work)
{
    WF_GIT(git_commit, commit);
    if (work->result.with_changes)
        return wf_git_try(git_oid_fromstr(&work->tree, wf_text_at(work->request->snapshot, "tree")),
                          work->err, "read the snapshot");
    if (git_oid_fromstr(&work->tree, work->result.commit) < 0 ||
        git_commit_lookup(&commit, work->repository, &work->tree) < 0)
        return wf_git_try(-1, work->err, "read the commit %s", work->result.commit);
    work->tree = *git_commit_tree_id(commit);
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
    if (!work->result.commit)
        return wf_fail(work->err, WF_EINVAL, "there is no commit to merge with");
    wf_merge merge = {.repository = work->repository,
                      .head = work->result.commit,
                      .base = wf_text_at(request->base, "commit"),
                      .head_name = head_name(&work->result),
                      .base_name = wf_text_at(request->base, "name"),
                      .as_pull_request = request->as_pull_request,
                      .tree = work->tree};
    int status = wf_git_merge(&merge, work->arena, work->err);
    if (status == WF_EEXISTS && request->target < 0) /* a conflict is for the job to report */
        return WF_OK;
    WF_TRY(status);
    work->result.commit = merge.commit;
    work->tree = merge.tree;
    return WF_OK;
}

/* Writes the tree's files, and with a .git also its index and submodules. `sparse` may be NULL. */
static int write_files(wf_checkout_work *work, bool with_git, const char *sparse)
{
    const wf_checkout *request = work->request;
    wf_tree_writer writer = {
        .repository = work->repository, .target = request->target, .stop = request->stop, .user = work};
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
    const wf_value *snapshot = request->snapshot;
    const char *sparse = NULL;
    if (request->sparse)
        sparse = sparse_patterns(work->arena, request);
    bool with_git = !request->files_only && (wf_find(snapshot, "borrowed") || wf_find(snapshot, "mirror"));
    WF_TRY(wf_git_start(work->err));
    WF_TRY(wf_git_choose_commit(&work->result, work->arena, request, work->err));
    work->unmerged = work->result.commit;
    if (with_git)
        WF_TRY(wf_dot_git_create(work));
    else
        WF_TRY(wf_git_open_store(&work->repository, wf_text_at(snapshot, "objects"), NULL, work->err));
    WF_TRY(find_tree(work));
    if (request->base)
        WF_TRY(merge_base(work));
    if (with_git)
        WF_TRY(wf_dot_git_finish(work, sparse));
    if (request->target >= 0)
        WF_TRY(clear_target(work));
    WF_TRY(write_files(work, with_git, sparse));
    if (with_git && request->target >= 0) {
        WF_TRY(wf_checkout_copy_objects(work));
        if (renameat(AT_FDCWD, work->git_folder, request->target, ".git") < 0)
            return wf_fail_errno(work->err, "write .git");
    }
    return wf_arena_check(work->arena, work->err);
}

int wf_git_checkout(wf_checked_out *out, wf_arena *arena, const wf_checkout *request, wf_error *err)
{
    wf_checkout_work work = {.request = request,
                             .arena = arena,
                             .err = err,
                             .git_folder = wf_path_join(arena, request->scratch, ".git")};
    int status = run_checkout(&work);
    git_repository_free(work.repository);
    wf_discard_tree(request->scratch);
    if (!wf_flag_at(request->snapshot, "dirty"))
        work.result.with_changes = false;
    *out = work.result;
    return status;
}
