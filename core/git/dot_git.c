/* Writes a checkout's private .git. It borrows objects until it is moved to its place. */
#include "git/checkout_parts.h"

#include "git/config_text.h"
#include "git/origin.h"
#include "git/ref_name.h"

#include <stdio.h>
#include <unistd.h>

static int write_git_file(wf_checkout_work *work, const char *name, const char *text)
{
    const char *path = wf_path_join(work->arena, work->git_folder, name);
    WF_TRY(wf_arena_check(work->arena, work->err));
    if (strchr(name, '/'))
        WF_TRY(wf_make_folders(wf_path_parent(work->arena, path), 0777, work->err));
    return wf_write_file(path, wf_span_of(text), work->err);
}

const char *wf_checkout_origin(const wf_checkout_work *work)
{
    const wf_checkout *request = work->request;
    if (request->module)
        return request->module->url;
    if (request->run.url)
        return request->run.url;
    return wf_git_users_remote(work->arena, request->snapshot);
}

static int write_config(wf_checkout_work *work)
{
    const wf_checkout *request = work->request;
    WF_AUTO_BUF wf_buf config = {0};
    wf_buf_puts(&config, "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n"
                         "\tlogallrefupdates = true\n\tautocrlf = false\n");
    if (request->sparse)
        wf_buf_puts(&config, "\tsparseCheckout = true\n");
    if (request->sparse && request->cone)
        wf_buf_puts(&config, "\tsparseCheckoutCone = true\n");
    wf_buf_puts(&config, "[gc]\n\tauto = 0\n");
    if (request->lfs)
        wf_buf_puts(&config,
                    "[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n\tsmudge = git-lfs smudge -- %f\n");
    const char *origin = wf_checkout_origin(work);
    if (origin)
        wf_buf_printf(&config,
                      "[remote \"origin\"]\n\turl = %s\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n",
                      wf_git_quoted(work->arena, origin));
    const char *branch = wf_git_branch_name(work->result.ref);
    if (origin && branch)
        wf_buf_printf(&config, "[branch %s]\n\tremote = origin\n\tmerge = %s\n",
                      wf_git_quoted(work->arena, branch), wf_git_quoted(work->arena, work->result.ref));
    if (request->run.config)
        wf_buf_puts(&config, request->run.config);
    else if (request->work_config && work->result.with_changes)
        wf_buf_puts(&config, request->work_config);
    return write_git_file(work, "config", wf_buf_keep(&config, work->arena));
}

static const char *head_text(const wf_checkout_work *work)
{
    const char *branch = wf_git_branch_name(work->result.ref);
    if (branch)
        return wf_format(work->arena, "ref: refs/heads/%s\n", branch);
    return wf_format(work->arena, "%s\n", work->result.commit);
}

static int write_alternates(wf_checkout_work *work)
{
    WF_AUTO_BUF wf_buf alternates = {0};
    WF_EACH(store, work->stores)
        wf_buf_printf(&alternates, "%s\n", store->key);
    return write_git_file(work, "objects/info/alternates", wf_buf_keep(&alternates, work->arena));
}

int wf_dot_git_borrow(wf_checkout_work *work, const char *objects)
{
    if (wf_find(work->stores, objects))
        return WF_OK;
    WF_GIT(git_odb, own);
    wf_set(work->arena, work->stores, objects, NULL);
    WF_TRY(write_alternates(work));
    int status = git_repository_odb(&own, work->repository);
    if (status == 0)
        status = git_odb_add_disk_alternate(own, objects);
    return wf_git_try(status, work->err, "open %s", objects);
}

int wf_dot_git_create(wf_checkout_work *work)
{
    static const char *const folders[] = {"objects/pack", "refs/heads", "refs/tags", "hooks", "info"};
    const wf_value *snapshot = work->request->snapshot;
    const char *copy = work->request->run.copy;
    const char *const stores[] = {wf_text_at(snapshot, "objects"), wf_text_at(snapshot, "borrowed"),
                                  wf_text_at(work->request->base, "objects"),
                                  copy ? wf_path_join(work->arena, copy, "objects") : ""};
    wf_value *present = wf_map(work->arena);
    for (size_t i = 0; i < WF_COUNT(stores); i++)
        if (wf_is_folder(stores[i]))
            wf_set(work->arena, present, stores[i], NULL);
    work->stores = present;
    WF_TRY(write_alternates(work));
    for (size_t i = 0; i < WF_COUNT(folders); i++)
        WF_TRY(wf_make_folders(wf_path_join(work->arena, work->git_folder, folders[i]), 0777, work->err));
    WF_TRY(write_git_file(work, "HEAD", head_text(work)));
    WF_TRY(write_config(work));
    return wf_git_open(&work->repository, work->request->scratch, work->err);
}

static int write_refs(wf_checkout_work *work)
{
    WF_AUTO_BUF wf_buf packed = {0};
    WF_EACH(entry, work->refs) {
        int valid = 0;
        if (git_reference_name_is_valid(&valid, entry->key) < 0 || !valid)
            return wf_fail(work->err, WF_EINVAL, "'%s' is not a valid name for a ref", entry->key);
        wf_buf_printf(&packed, "%s %s\n", wf_value_text(entry->value), entry->key);
    }
    if (!wf_value_count(work->refs))
        return WF_OK;
    return write_git_file(work, "packed-refs", wf_buf_keep(&packed, work->arena));
}

int wf_dot_git_finish(wf_checkout_work *work, const char *sparse)
{
    if (work->result.commit != work->unmerged)
        WF_TRY(write_git_file(work, "HEAD", head_text(work)));
    WF_TRY(wf_checkout_choose_history(work));
    if (*work->shallow)
        WF_TRY(write_git_file(work, "shallow", work->shallow));
    WF_TRY(write_refs(work));
    WF_TRY(write_git_file(work, "FETCH_HEAD", wf_format(work->arena, "%s\t\t\n", work->unmerged)));
    if (!sparse)
        return WF_OK;
    return write_git_file(work, "info/sparse-checkout",
                          wf_format(work->arena, "%s%s", sparse, wf_ends_with(sparse, "\n") ? "" : "\n"));
}

/* Moves a submodule's .git into its parent's, and makes it and the submodule's files point to each other. */
static int install_module(wf_checkout_work *work, const wf_module_place *module)
{
    wf_arena *arena = work->arena;
    WF_GIT(git_config, config);
    if (git_config_open_ondisk(&config, wf_path_join(arena, work->git_folder, "config")) < 0 ||
        git_config_set_string(config, "core.worktree", wf_path_relative(arena, module->git, module->files)) <
            0)
        return wf_git_try(-1, work->err, "write .git");
    const char *pointer =
        wf_format(arena, "gitdir: %s\n", wf_path_relative(arena, module->files, module->git));
    WF_TRY(wf_arena_check(arena, work->err));
    WF_TRY(wf_make_folders(wf_path_parent(arena, module->draft), 0777, work->err));
    WF_AUTO_FD int fd = openat(work->request->target, ".git", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0 || wf_write_all(fd, pointer, strlen(pointer)) < 0 ||
        rename(work->git_folder, module->draft) < 0)
        return wf_fail_errno(work->err, "write .git");
    return WF_OK;
}

int wf_dot_git_install(wf_checkout_work *work)
{
    if (unlink(wf_path_join(work->arena, work->git_folder, "objects/info/alternates")) < 0)
        return wf_fail_errno(work->err, "write .git");
    if (work->request->module)
        return install_module(work, work->request->module);
    if (renameat(AT_FDCWD, work->git_folder, work->request->target, ".git") < 0)
        return wf_fail_errno(work->err, "write .git");
    return WF_OK;
}
