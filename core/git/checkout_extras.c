/* Checks out what a tree only points to: submodules, and files in Git LFS. */
#include "git/checkout_parts.h"

#include "base/open_beneath.h"
#include "git/address.h"
#include "git/lfs.h"

/* Reads a configuration file from the tree. *out stays NULL if there is none. */
static int open_config_file(git_config **out, wf_checkout_work *work, const char *name)
{
    WF_GIT(git_tree, tree);
    WF_GIT(git_blob, blob);
    WF_TRY(wf_git_try(git_tree_lookup(&tree, work->repository, &work->tree), work->err, "read %s", name));
    const git_tree_entry *entry = git_tree_entry_byname(tree, name);
    if (!entry || !S_ISREG(git_tree_entry_filemode(entry)))
        return WF_OK;
    WF_TRY(wf_git_try(git_blob_lookup(&blob, work->repository, git_tree_entry_id(entry)), work->err,
                      "read %s", name));
    const char *text = wf_strndup(work->arena, git_blob_rawcontent(blob), (size_t)git_blob_rawsize(blob));
    const char *copy = wf_format(work->arena, "%s/declared%s", work->request->scratch, name);
    if (strcasestr(text, "[include")) /* libgit2 would read the file that it names, on this machine */
        return wf_fail(work->err, WF_EINVAL, "%s must not include other files", name);
    WF_TRY(wf_write_file(copy, wf_span_of(text), work->err));
    return wf_git_try(git_config_open_ondisk(out, copy), work->err, "read %s", name);
}

int wf_checkout_find_large(void *user, const wf_value *objects, wf_error *err)
{
    wf_checkout_work *work = user;
    const wf_checkout *request = work->request;
    const char *borrowed = wf_get_text(request->snapshot, "borrowed");
    wf_value *missing = wf_array(work->arena);
    WF_EACH(object, objects) {
        const char *own = "";
        if (borrowed)
            own = wf_lfs_path(work->arena, wf_path_parent(work->arena, borrowed), object->value);
        if (wf_exists(own))
            wf_set_text(work->arena, (wf_value *)object->value, "file", own);
        else
            wf_push(work->arena, missing, object->value);
    }
    if (!wf_value_count(missing))
        return WF_OK;
    WF_GIT(git_config, declared);
    WF_TRY(open_config_file(&declared, work, ".lfsconfig"));
    const char *folder = NULL;
    WF_TRY(request->supplier->large_files(&folder, request->supplier->user, request->snapshot, missing,
                                          wf_git_config_text(work->arena, declared, "lfs.url"), err));
    WF_EACH(object, missing)
        wf_set_text(work->arena, (wf_value *)object->value, "file",
                    wf_lfs_path(work->arena, folder, object->value));
    return WF_OK;
}

typedef struct url_settings {
    wf_arena *arena;
    wf_value *keys; /* a submodule's path -> the name of the setting with its URL */
} url_settings;

static int add_url_setting(const git_config_entry *entry, void *user)
{
    const url_settings *settings = user;
    if (wf_starts_with(entry->name, "submodule.") && wf_ends_with(entry->name, ".path") && entry->value)
        wf_set_text(
            settings->arena, settings->keys, wf_strdup(settings->arena, entry->value),
            wf_format(settings->arena, "%.*surl", (int)(strlen(entry->name) - strlen("path")), entry->name));
    return 0;
}

/* Gives the snapshot of the user's own copy of a submodule, or NULL. */
static const wf_value *own_submodule(const wf_checkout_work *work, const char *path)
{
    const wf_value *own = wf_value_get(wf_value_get(work->request->snapshot, "submodules"), path);
    if (!own || work->result.with_changes)
        return own;
    wf_value *committed = wf_object_clone(work->arena, own);
    /* Another commit of the parent gets none of the submodule's changes. */
    wf_set(work->arena, committed, "commit", NULL);
    return committed ? committed : own;
}

/* Sets inner->snapshot to the user's own copy if that has the commit, and else to the supplier's. */
static int find_submodule(wf_checkout *inner, wf_checkout_work *work, const char *path, const char *url)
{
    wf_checked_out ignored;
    inner->snapshot = own_submodule(work, path);
    if (inner->snapshot && wf_git_choose_commit(&ignored, work->arena, inner, work->err) == 0)
        return WF_OK;
    const wf_value *parent = work->request->snapshot;
    const wf_checkout_supplier *supplier = work->request->supplier;
    int status;
    if (url)
        status = supplier->submodule(&inner->snapshot, supplier->user, parent, url, inner->ref, work->err);
    else
        status = wf_fail(work->err, WF_ENOTFOUND, ".gitmodules gives it no URL");
    if (status < 0 && status != WF_ESTOPPED && wf_find(parent, "root"))
        return wf_wrap(work->err, "%s lacks it (`git submodule update --init --recursive` there gets it)",
                       wf_text_at(parent, "root"));
    return status;
}

static int check_out_submodule(wf_checkout_work *work, const char *path, const char *commit, const char *url)
{
    const wf_checkout *request = work->request;
    WF_AUTO_FD int target = -1;
    if (request->target >= 0) {
        target = wf_open_beneath(request->target, wf_span_of(path), WF_BENEATH_MAKE);
        if (target < 0)
            return wf_fail_errno(work->err, "open its folder");
    }
    bool recursive = request->submodules == WF_ALL_SUBMODULES;
    wf_checkout inner = {.target = target,
                         .scratch = wf_path_join(work->arena, request->scratch, "inner"),
                         .ref = commit,
                         .depth = request->depth,
                         .submodules = recursive ? WF_ALL_SUBMODULES : WF_NO_SUBMODULES,
                         .lfs = request->lfs,
                         .supplier = request->supplier,
                         .env = request->env,
                         .stop = request->stop};
    wf_checked_out result;
    WF_TRY(find_submodule(&inner, work, path, url));
    WF_TRY(wf_git_checkout(&result, work->arena, &inner, work->err));
    work->result.files += result.files;
    return WF_OK;
}

/* Reads the URL in the setting `key` (may be NULL) of .gitmodules, and resolves a relative one; or NULL. */
static const char *declared_url(const wf_checkout_work *work, git_config *declared, const char *key)
{
    if (!key)
        return NULL;
    const char *url = wf_git_config_text(work->arena, declared, key);
    if (!url)
        return NULL;
    return wf_git_address_join(work->arena, wf_checkout_origin(work->arena, work->request->snapshot), url);
}

int wf_checkout_submodules(wf_checkout_work *work, const wf_value *commits)
{
    WF_GIT(git_config, declared);
    WF_GIT(git_config, config);
    url_settings names = {.arena = work->arena, .keys = wf_map(work->arena)};
    WF_TRY(open_config_file(&declared, work, ".gitmodules"));
    if ((declared && git_config_foreach(declared, add_url_setting, &names) < 0) ||
        git_config_open_ondisk(&config, wf_path_join(work->arena, work->git_folder, "config")) < 0)
        return wf_git_try(-1, work->err, "register the submodules");
    WF_EACH(entry, commits) {
        const char *key = wf_get_text(names.keys, entry->key);
        const char *url = declared_url(work, declared, key);
        if (url)
            WF_TRY(wf_git_try(git_config_set_string(config, key, url), work->err, "register the submodules"));
        if (check_out_submodule(work, entry->key, wf_value_text(entry->value), url) < 0)
            return wf_wrap(work->err, "submodule %s", entry->key);
    }
    return WF_OK;
}
