/* Checks out what a tree only points to: submodules, and files in Git LFS. */
#include "git/checkout_parts.h"

#include "base/open_beneath.h"
#include "git/address.h"
#include "git/lfs.h"
#include "git/origin.h"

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

/* A submodule, as the tree and .gitmodules have it. */
typedef struct submodule {
    const char *name, *path, *commit;
    const char *url; /* as it is written */
    bool is_shallow;
} submodule;

typedef struct declared_names {
    wf_arena *arena;
    wf_value *by_path;
} declared_names;

static int add_declared_name(const git_config_entry *entry, void *user)
{
    const declared_names *names = user;
    if (!wf_starts_with(entry->name, "submodule.") || !entry->value)
        return 0;
    const char *name = entry->name + strlen("submodule.");
    if (wf_ends_with(name, ".path"))
        wf_set_text(names->arena, names->by_path, wf_strdup(names->arena, entry->value),
                    wf_strndup(names->arena, name, strlen(name) - strlen(".path")));
    return 0;
}

/* Sets inner->snapshot to the user's own copy if that has the commit, and else to the supplier's. */
static int find_submodule(wf_checkout *inner, wf_checkout_work *work, const submodule *module)
{
    const wf_value *parent = work->request->snapshot;
    wf_checked_out ignored;
    inner->snapshot = wf_value_get(wf_value_get(parent, "submodules"), module->path);
    if (inner->snapshot && wf_git_choose_commit(&ignored, work->arena, inner, work->err) == 0)
        return WF_OK;
    const wf_checkout_supplier *supplier = work->request->supplier;
    const char *url = wf_git_address_join(work->arena, wf_git_users_remote(work->arena, parent), module->url);
    int status = supplier->submodule(&inner->snapshot, supplier->user, parent, url, inner->ref, work->err);
    if (status < 0 && status != WF_ESTOPPED && wf_find(parent, "root"))
        return wf_wrap(work->err, "%s lacks it (`git submodule update --init --recursive` there gets it)",
                       wf_text_at(parent, "root"));
    return status;
}

static int check_out_submodule(wf_checkout_work *work, const submodule *module)
{
    const wf_checkout *request = work->request;
    wf_arena *arena = work->arena;
    WF_AUTO_FD int target = -1;
    if (request->target >= 0) {
        target = wf_open_beneath(request->target, wf_span_of(module->path), WF_BENEATH_MAKE);
        if (target < 0)
            return wf_fail_errno(work->err, "open its folder");
    }
    const wf_module_place top = {.files = "", .git = "/.git"};
    const wf_module_place *parent = request->module ? request->module : &top;
    wf_module_place place = {.files = wf_format(arena, "%s/%s", parent->files, module->path),
                             .git = wf_format(arena, "%s/modules/%s", parent->git, module->name),
                             .draft = wf_format(arena, "%s/modules/%s", work->git_folder, module->name),
                             .url = wf_git_address_join(arena, wf_checkout_origin(work), module->url)};
    bool recursive = request->submodules == WF_ALL_SUBMODULES;
    wf_checkout inner = {.target = target,
                         .scratch = wf_path_join(arena, request->scratch, "inner"),
                         .ref = module->commit,
                         .depth = !request->depth && module->is_shallow ? 1 : request->depth,
                         .submodules = recursive ? WF_ALL_SUBMODULES : WF_NO_SUBMODULES,
                         .lfs = request->lfs,
                         .supplier = request->supplier,
                         .env = request->env,
                         .work_config = request->work_config,
                         .update = request->update,
                         .stop = request->stop,
                         .module = &place};
    wf_checked_out result;
    WF_TRY(find_submodule(&inner, work, module));
    WF_TRY(wf_git_checkout(&result, arena, &inner, work->err));
    work->result.files += result.files;
    if (result.short_history)
        work->result.short_history = wf_format(arena, "in %s, %s", module->path, result.short_history);
    return WF_OK;
}

/* Refuses a name that would put a submodule's .git outside .git/modules, or inside that of another. */
static int check_name(const wf_checkout_work *work, const char *name, const wf_value *names)
{
    if (!wf_path_stays_inside(name))
        return wf_fail(work->err, WF_EINVAL, ".gitmodules gives it the name '%s', which git refuses", name);
    WF_EACH(other, names) {
        const char *inside = wf_path_within(wf_value_text(other->value), name);
        if (inside && *inside)
            return wf_fail(work->err, WF_EINVAL, "its name '%s' is inside that of the submodule %s", name,
                           other->key);
    }
    return WF_OK;
}

static const char *setting_name(const wf_checkout_work *work, const submodule *module, const char *key)
{
    return wf_format(work->arena, "submodule.%s.%s", module->name, key);
}

/* Does for one submodule what `git submodule update --init` does. `config` is that of the checkout. */
static int update_submodule(wf_checkout_work *work, submodule *module, git_config *declared,
                            git_config *config)
{
    wf_arena *arena = work->arena;
    const char *update = wf_git_config_text(arena, declared, setting_name(work, module, "update"));
    int is_shallow = 0;
    git_config_get_bool(&is_shallow, declared, setting_name(work, module, "shallow"));
    module->is_shallow = is_shallow;
    if (update && !wf_word_in(update, "checkout rebase merge none"))
        return wf_fail(work->err, WF_EINVAL, ".gitmodules gives it 'update = %s', which git refuses", update);
    const char *url = wf_git_address_join(arena, wf_checkout_origin(work), module->url);
    if (git_config_set_bool(config, setting_name(work, module, "active"), true) < 0 ||
        git_config_set_string(config, setting_name(work, module, "url"), url) < 0 ||
        (update && git_config_set_string(config, setting_name(work, module, "update"), update) < 0))
        return wf_git_try(-1, work->err, "register it");
    if (wf_streq(update, "none"))
        return WF_OK;
    return check_out_submodule(work, module);
}

int wf_checkout_submodules(wf_checkout_work *work, const wf_value *commits)
{
    WF_GIT(git_config, declared);
    WF_GIT(git_config, config);
    declared_names names = {.arena = work->arena, .by_path = wf_map(work->arena)};
    WF_TRY(open_config_file(&declared, work, ".gitmodules"));
    if ((declared && git_config_foreach(declared, add_declared_name, &names) < 0) ||
        git_config_open_ondisk(&config, wf_path_join(work->arena, work->git_folder, "config")) < 0)
        return wf_git_try(-1, work->err, "register the submodules");
    WF_EACH(entry, commits) {
        submodule module = {.name = wf_get_text(names.by_path, entry->key),
                            .path = entry->key,
                            .commit = wf_value_text(entry->value)};
        if (module.name)
            module.url = wf_git_config_text(work->arena, declared, setting_name(work, &module, "url"));
        if (!module.url)
            return wf_fail(work->err, WF_EINVAL, "submodule %s: .gitmodules gives it no URL", entry->key);
        if (check_name(work, module.name, names.by_path) < 0 ||
            update_submodule(work, &module, declared, config) < 0)
            return wf_wrap(work->err, "submodule %s", entry->key);
    }
    return WF_OK;
}
