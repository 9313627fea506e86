/* Fetches objects of Git LFS into a mirror, with the git-lfs program. */
#include "git/mirror/mirror.h"

#include "git/lfs.h"
#include "git/mirror/store.h"

#include <unistd.h>

static int add_pointer(git_treebuilder *builder, git_repository *repository, const wf_value *object)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *oid = wf_text_at(object, "oid");
    const char *text =
        wf_format(&arena, WF_LFS_POINTER_START "%s\nsize %.0f\n", oid, wf_number_at(object, "size"));
    git_oid id;
    int status = git_blob_create_from_buffer(&id, repository, text, strlen(text));
    if (status < 0)
        return status;
    return git_treebuilder_insert(NULL, builder, oid, &id, GIT_FILEMODE_BLOB);
}

/* Makes a commit of pointers to `objects`. git-lfs fetches what a commit points to, so this one asks for just
 * these objects, whether or not the server knows the commit that they belong to. */
static int commit_pointers(const char **out, wf_arena *arena, const char *folder, const wf_value *objects,
                           wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_treebuilder, builder);
    WF_TRY(wf_git_open_store(&repository, wf_path_join(arena, folder, "objects"), NULL, err));
    int status = git_treebuilder_new(&builder, repository, NULL);
    WF_EACH(object, objects) {
        if (status >= 0)
            status = add_pointer(builder, repository, object->value);
    }
    git_oid tree, commit;
    if (status >= 0)
        status = git_treebuilder_write(&tree, builder);
    WF_TRY(wf_git_try(status, err, "write to %s", folder));
    WF_TRY(wf_git_make_commit(&commit, repository, &tree, NULL, "Objects to fetch\n", err));
    *out = wf_git_hex(arena, &commit);
    return WF_OK;
}

static int download(wf_arena *arena, wf_git_call call, const wf_mirror_options *options,
                    const wf_value *objects, const char *endpoint, wf_error *err)
{
    const char *commit;
    WF_TRY(wf_mirror_prepare(call.folder, err));
    WF_TRY(commit_pointers(&commit, arena, call.folder, objects, err));
    const char *const fixed[][2] = {{"remote.origin.url", options->address.url},
                                    {"remote.origin.lfsurl", endpoint},
                                    {"lfs.fetchinclude", ""},
                                    {"lfs.fetchexclude", ""},
                                    {"lfs.storage", "lfs"},
                                    {"lfs.transfer.maxretries", "2"}};
    wf_value *settings = wf_array(arena);
    wf_extend(arena, settings, call.settings);
    for (size_t i = 0; i < WF_COUNT(fixed); i++) {
        if (!fixed[i][1])
            continue;
        wf_push(arena, settings, wf_string(arena, fixed[i][0]));
        wf_push(arena, settings, wf_string(arena, fixed[i][1]));
    }
    wf_git_failure failure = {0};
    call.settings = settings;
    call.failure = &failure;
    size_t count = wf_value_count(objects);
    wf_say(&options->messages, false, "fetching %zu file%s from Git LFS", count, count == 1 ? "" : "s");
    int status = wf_git_run(NULL, &call, (const char *[]){"lfs", "fetch", "origin", commit, NULL}, err);
    if (status == WF_ESYSTEM && failure.unknown_command)
        return wf_fail(err, WF_ESYSTEM, "'lfs' needs the git-lfs program, which is not on the PATH");
    return status;
}

/* Lists the objects that a git folder lacks. With `verify`, a damaged one is removed and counts as
 * missing. */
static const wf_value *missing_from(wf_arena *arena, const char *folder, const wf_value *objects,
                                    const wf_mirror_options *options, bool verify)
{
    wf_value *missing = wf_array(arena);
    WF_EACH(object, objects) {
        const char *path = wf_lfs_path(arena, folder, object->value);
        wf_error damage;
        if (verify && wf_lfs_copy(-1, path, object->value, options->stop, &damage) == WF_EINVAL &&
            unlink(path) == 0)
            wf_say(&options->messages, true, "%s, and was removed", damage.message);
        if (!wf_exists(path))
            wf_push(arena, missing, object->value);
    }
    return missing;
}

int wf_lfs_get(const char **out, wf_arena *arena, wf_mirrors *mirrors, const wf_mirror_options *options,
               const wf_value *objects, const char *endpoint, wf_error *err)
{
    wf_git_call call = wf_mirror_call(arena, mirrors, options);
    WF_AUTO_FD int lock = -1;
    *out = call.folder;
    wf_mirrors_hold(mirrors, call.folder);
    const wf_value *missing = missing_from(arena, call.folder, objects, options, true);
    if (wf_value_count(missing) && mirrors->net.offline && !options->login.is_restricted) {
        /* What was fetched for an isolated job serves anyone. */
        const char *other = wf_mirror_folder(arena, mirrors->store, options->address.url, true);
        wf_mirrors_hold(mirrors, other);
        if (!wf_value_count(missing_from(arena, other, objects, options, true))) {
            *out = other;
            return wf_arena_check(arena, err);
        }
    }
    if (wf_value_count(missing) && !mirrors->net.offline) {
        WF_TRY(wf_mirror_lock(&lock, call.folder, &options->messages, options->stop, err));
        if (download(arena, call, options, missing, endpoint, err) < 0)
            return wf_wrap(err, "Git LFS of %s", options->address.url);
        missing = missing_from(arena, call.folder, missing, options, false);
    }
    if (wf_value_count(missing))
        return wf_fail(err, WF_EUNREACHABLE, "%s: no copy of %zu of its files in Git LFS is stored",
                       options->address.url, wf_value_count(missing));
    return wf_arena_check(arena, err);
}
