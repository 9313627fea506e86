#include "git/checkout_parts.h"

#include "base/open_beneath.h"
#include "git/merge.h"
#include "git/tree_writer.h"

#include <stdio.h>
#include <unistd.h>

enum { MAX_INDEX = 1 << 30 };

static bool names_ref(const char *given, const char *ref)
{
    return wf_streq(given, ref) ||
           (ref && wf_starts_with(ref, "refs/heads/") && wf_streq(given, ref + strlen("refs/heads/")));
}

int wf_git_choose_commit(wf_checked_out *out, wf_arena *arena, const wf_checkout *request, wf_error *err)
{
    const wf_value *snapshot = request->snapshot;
    const char *given = request->ref, *own_ref = wf_get_text(snapshot, "ref");
    const char *own_commit = wf_get_text(snapshot, "commit");
    *out = (wf_checked_out){own_commit, NULL, .with_changes = true};
    if (wf_find(snapshot, "mirror") ||
        (given && names_ref(given, own_ref) && !names_ref(given, request->run_ref)))
        out->ref = own_ref;
    else if (!given || names_ref(given, request->run_ref))
        out->ref = request->run_ref;
    else if (wf_starts_with(given, "refs/pull/") && request->run_ref &&
             wf_streq(wf_path_parent(arena, given), wf_path_parent(arena, request->run_ref)))
        out->ref = given;
    else if (own_commit ? !wf_equal_folded(given, own_commit) : strspn(given, "0") != GIT_OID_HEXSZ)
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
static bool open_old_index(git_index **out, const wf_checkout_work *c)
{
    WF_AUTO_FD int folder = wf_open_beneath(c->request->target, wf_span_of(".git"), WF_BENEATH_FIND);
    WF_AUTO_FD int fd =
        folder < 0 ? -1 : openat(folder, "index", O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    WF_AUTO_BUF wf_buf bytes = {0};
    const char *copy = wf_path_join(c->arena, c->request->scratch, "old-index");
    wf_error ignored;
    return folder >= 0 &&
           (fd < 0 || (wf_read_all(&bytes, fd, MAX_INDEX) == 0 &&
                       wf_write_file(copy, (wf_span){bytes.ptr, bytes.len}, &ignored) == 0)) &&
           git_index_open(out, copy) == 0;
}

static int clear_target(const wf_checkout_work *c)
{
    int target = c->request->target;
    WF_GIT(git_index, old);
    if (c->request->keep_untracked && open_old_index(&old, c)) {
        for (size_t i = 0; i < git_index_entrycount(old); i++) {
            const char *path = git_index_get_byindex(old, i)->path;
            WF_AUTO_FD int folder = wf_open_beneath(target, wf_folder_part(path), WF_BENEATH_FIND);
            if (folder >= 0)
                unlinkat(folder, wf_path_name(path), 0);
        }
        return wf_remove_tree(target, ".git", c->err);
    }
    wf_value *names = NULL;
    WF_TRY(wf_list_folder(&names, c->arena, target, ".", c->err));
    WF_EACH(name, names)
        WF_TRY(wf_remove_tree(target, wf_value_text(name->value), c->err));
    return WF_OK;
}

/* In cone mode each line is a folder: all of it is wanted, and the files directly in the folders above it. */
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
        while (strlen(folder = wf_path_parent(arena, folder)) > 1)
            wf_push(arena, parents, wf_string(arena, folder));
    }
    wf_sort_strings(parents);
    WF_EACH(parent, parents)
        wf_buf_printf(&above, "%s/\n!%s/*/\n", wf_value_text(parent->value), wf_value_text(parent->value));
    return wf_format(arena, "/*\n!/*/\n%s%s", wf_buf_keep(&above, arena), wf_buf_keep(&whole, arena));
}

static int find_tree(wf_checkout_work *c)
{
    WF_GIT(git_commit, commit);
    if (c->result.with_changes)
        return wf_git_try(git_oid_fromstr(&c->tree, wf_text_at(c->request->snapshot, "tree")), c->err,
                          "read the snapshot");
    if (git_oid_fromstr(&c->tree, c->result.commit) < 0 ||
        git_commit_lookup(&commit, c->repository, &c->tree) < 0)
        return wf_git_try(-1, c->err, "read the commit %s", c->result.commit);
    c->tree = *git_commit_tree_id(commit);
    return WF_OK;
}

static int merge_base(wf_checkout_work *c)
{
    const wf_checkout *request = c->request;
    const char *ref = c->result.ref;
    if (!c->result.commit)
        return wf_fail(c->err, WF_EINVAL, "there is no commit to merge with");
    wf_merge merge = {c->repository,
                      c->result.commit,
                      wf_text_at(request->base, "commit"),
                      !ref ? c->result.commit
                           : ref + (wf_starts_with(ref, "refs/heads/") ? strlen("refs/heads/") : 0),
                      wf_text_at(request->base, "name"),
                      request->as_pull_request,
                      c->tree};
    int status = wf_git_merge(&merge, c->arena, c->err);
    if (status < 0) /* a conflict is for the job to report */
        return status == WF_EEXISTS && request->target < 0 ? WF_OK : status;
    c->result.commit = merge.commit;
    c->tree = merge.tree;
    return WF_OK;
}

static int run_checkout(wf_checkout_work *c)
{
    const wf_checkout *request = c->request;
    const wf_value *snapshot = request->snapshot;
    const char *sparse = request->sparse ? sparse_patterns(c->arena, request) : NULL;
    bool with_git = !request->files_only && (wf_find(snapshot, "borrowed") || wf_find(snapshot, "mirror"));
    WF_TRY(wf_git_start(c->err));
    WF_TRY(wf_git_choose_commit(&c->result, c->arena, request, c->err));
    c->unmerged = c->result.commit;
    WF_TRY(with_git ? wf_dot_git_create(c)
                    : wf_git_open_store(&c->repository, wf_text_at(snapshot, "objects"), NULL, c->err));
    WF_TRY(find_tree(c));
    if (request->base)
        WF_TRY(merge_base(c));
    if (with_git)
        WF_TRY(wf_dot_git_finish(c, sparse));
    if (request->target >= 0)
        WF_TRY(clear_target(c));
    wf_tree_writer writer = {c->repository,
                             request->target,
                             with_git ? wf_path_join(c->arena, c->git_folder, "index") : NULL,
                             sparse ? wf_ignore_add(c->arena, NULL, "", wf_span_of(sparse), false) : NULL,
                             request->stop,
                             request->lfs ? wf_checkout_find_large : NULL,
                             c};
    WF_TRY(wf_write_tree(&writer, c->arena, &c->tree, c->err));
    c->result.files = writer.files;
    if (with_git && request->submodules && wf_value_count(writer.submodules))
        WF_TRY(wf_checkout_submodules(c, writer.submodules));
    if (with_git && request->target >= 0 && renameat(AT_FDCWD, c->git_folder, request->target, ".git") < 0)
        return wf_fail_errno(c->err, "write .git");
    return wf_arena_check(c->arena, c->err);
}

int wf_git_checkout(wf_checked_out *out, wf_arena *arena, const wf_checkout *request, wf_error *err)
{
    wf_checkout_work c = {request, arena, err, .git_folder = wf_path_join(arena, request->scratch, ".git")};
    int status = run_checkout(&c);
    git_repository_free(c.repository);
    wf_discard_tree(request->scratch);
    c.result.with_changes &= wf_flag_at(request->snapshot, "dirty");
    *out = c.result;
    return status;
}
