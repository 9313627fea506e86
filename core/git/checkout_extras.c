/* What a tree only points to: submodules, and files in Git LFS. */
#include "git/checkout_parts.h"

#include "base/open_beneath.h"
#include "git/address.h"
#include "git/lfs.h"

/* Reads a configuration file from the tree. *out stays NULL if there is none. */
static int open_declarations(git_config **out, wf_checkout_work *c, const char *name)
{
    WF_GIT(git_tree, tree);
    WF_GIT(git_blob, blob);
    WF_TRY(wf_git_try(git_tree_lookup(&tree, c->repository, &c->tree), c->err, "read %s", name));
    const git_tree_entry *entry = git_tree_entry_byname(tree, name);
    if (!entry || !S_ISREG(git_tree_entry_filemode(entry)))
        return WF_OK;
    WF_TRY(
        wf_git_try(git_blob_lookup(&blob, c->repository, git_tree_entry_id(entry)), c->err, "read %s", name));
    const char *text = wf_strndup(c->arena, git_blob_rawcontent(blob), (size_t)git_blob_rawsize(blob));
    const char *copy = wf_format(c->arena, "%s/declared%s", c->request->scratch, name);
    if (strcasestr(text, "[include")) /* libgit2 would read the file that it names, on this machine */
        return wf_fail(c->err, WF_EINVAL, "%s must not include other files", name);
    WF_TRY(wf_write_file(copy, wf_span_of(text), c->err));
    return wf_git_try(git_config_open_ondisk(out, copy), c->err, "read %s", name);
}

int wf_checkout_find_large(void *user, const wf_value *objects, wf_error *err)
{
    wf_checkout_work *c = user;
    const wf_checkout *request = c->request;
    const char *borrowed = wf_get_text(request->snapshot, "borrowed"), *folder = NULL;
    wf_value *missing = wf_array(c->arena);
    WF_EACH(object, objects) {
        const char *own =
            borrowed ? wf_lfs_path(c->arena, wf_path_parent(c->arena, borrowed), object->value) : "";
        if (wf_exists(own))
            wf_set_text(c->arena, (wf_value *)object->value, "file", own);
        else
            wf_push(c->arena, missing, object->value);
    }
    if (!wf_value_count(missing))
        return WF_OK;
    WF_GIT(git_config, declared);
    WF_TRY(open_declarations(&declared, c, ".lfsconfig"));
    WF_TRY(request->supplier->large_files(&folder, request->supplier->user, request->snapshot, missing,
                                          wf_git_config_text(c->arena, declared, "lfs.url"), err));
    WF_EACH(object, missing)
        wf_set_text(c->arena, (wf_value *)object->value, "file",
                    wf_lfs_path(c->arena, folder, object->value));
    return WF_OK;
}

typedef struct naming {
    wf_arena *arena;
    wf_value *keys; /* a submodule's path -> the name of the setting with its URL */
} naming;

static int note_path(const git_config_entry *entry, void *user)
{
    const naming *n = user;
    if (wf_starts_with(entry->name, "submodule.") && wf_ends_with(entry->name, ".path") && entry->value)
        wf_set_text(n->arena, n->keys, wf_strdup(n->arena, entry->value),
                    wf_format(n->arena, "%.*surl", (int)(strlen(entry->name) - strlen("path")), entry->name));
    return 0;
}

/* The user's own copy serves if it has the commit. */
static int find_submodule(wf_checkout *inner, wf_checkout_work *c, const char *path, const char *url)
{
    const wf_value *parent = c->request->snapshot,
                   *own = wf_value_get(wf_value_get(parent, "submodules"), path);
    wf_value *committed = own && !c->result.with_changes ? wf_object_clone(c->arena, own) : NULL;
    wf_set(c->arena, committed, "commit", NULL); /* another commit of the parent gets none of its changes */
    wf_checked_out ignored;
    if ((inner->snapshot = committed ? committed : own) &&
        wf_git_choose_commit(&ignored, c->arena, inner, c->err) == 0)
        return WF_OK;
    const wf_checkout_supplier *supplier = c->request->supplier;
    int status = url ? supplier->submodule(&inner->snapshot, supplier->user, parent, url, inner->ref, c->err)
                     : wf_fail(c->err, WF_ENOTFOUND, ".gitmodules gives it no URL");
    if (status < 0 && status != WF_ESTOPPED && wf_find(parent, "root"))
        return wf_wrap(c->err, "%s lacks it (`git submodule update --init --recursive` there gets it)",
                       wf_text_at(parent, "root"));
    return status;
}

static int check_out_submodule(wf_checkout_work *c, const char *path, const char *commit, const char *url)
{
    const wf_checkout *request = c->request;
    WF_AUTO_FD int target =
        request->target < 0 ? -1 : wf_open_beneath(request->target, wf_span_of(path), WF_BENEATH_MAKE);
    if (request->target >= 0 && target < 0)
        return wf_fail_errno(c->err, "open its folder");
    wf_checkout inner = {.target = target,
                         .scratch = wf_path_join(c->arena, request->scratch, "inner"),
                         .ref = commit,
                         .depth = request->depth,
                         .submodules =
                             request->submodules == WF_ALL_SUBMODULES ? WF_ALL_SUBMODULES : WF_NO_SUBMODULES,
                         .lfs = request->lfs,
                         .supplier = request->supplier,
                         .stop = request->stop};
    wf_checked_out result;
    WF_TRY(find_submodule(&inner, c, path, url));
    WF_TRY(wf_git_checkout(&result, c->arena, &inner, c->err));
    c->result.files += result.files;
    return WF_OK;
}

int wf_checkout_submodules(wf_checkout_work *c, const wf_value *commits)
{
    WF_GIT(git_config, declared);
    WF_GIT(git_config, config);
    naming names = {c->arena, wf_map(c->arena)};
    WF_TRY(open_declarations(&declared, c, ".gitmodules"));
    if ((declared && git_config_foreach(declared, note_path, &names) < 0) ||
        git_config_open_ondisk(&config, wf_path_join(c->arena, c->git_folder, "config")) < 0)
        return wf_git_try(-1, c->err, "register the submodules");
    WF_EACH(entry, commits) {
        const char *key = wf_get_text(names.keys, entry->key);
        const char *url = key ? wf_git_config_text(c->arena, declared, key) : NULL;
        url = url ? wf_git_address_join(c->arena, wf_checkout_origin(c->arena, c->request->snapshot), url)
                  : NULL;
        if (url)
            WF_TRY(wf_git_try(git_config_set_string(config, key, url), c->err, "register the submodules"));
        if (check_out_submodule(c, entry->key, wf_value_text(entry->value), url) < 0)
            return wf_wrap(c->err, "submodule %s", entry->key);
    }
    return WF_OK;
}
