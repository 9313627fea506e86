#include "git/libgit2.h"

#include <errno.h>
#include <git2/sys/odb_backend.h>
#include <git2/sys/repository.h>
#include <pthread.h>
#include <stdio.h>

int wf_git_try(int status, wf_error *err, const char *format, ...)
{
    if (status >= 0)
        return WF_OK;
    int number = errno;
    char what[512], reason[100];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    const git_error *cause = git_error_last();
    const char *shortage = NULL;
    if (wf_is_resource_error(number))
        shortage = strerror_r(number, reason, sizeof reason);
    if (number == ENOMEM || (cause && strstr(cause->message, strerror(ENOMEM))))
        return wf_fail(err, WF_ENOMEM, "cannot %s: out of memory", what);
    /* libgit2 takes a file that it could not open for one that is missing. */
    if (shortage && !(cause && strstr(cause->message, shortage)))
        return wf_fail(err, WF_ESYSTEM, "cannot %s: %s", what, shortage);
    if (!cause)
        return wf_fail(err, WF_ESYSTEM, "cannot %s: libgit2 failed", what);
    const char *hint = "";
    if (status == GIT_ENOTFOUND && cause->klass == GIT_ERROR_ODB)
        hint = " (a partial clone must fetch it first, as `git checkout` does)";
    return wf_fail(err, WF_ESYSTEM, "cannot %s: %s%s", what, cause->message, hint);
}

static int start_status;

static void start(void)
{
    /* None of these extensions changes how objects and refs are read. */
    static const char *extensions[] = {"worktreeconfig", "partialclone", "preciousobjects",
                                       "relativeworktrees"};
    start_status = git_libgit2_init();
    if (start_status >= 0)
        git_libgit2_opts(GIT_OPT_SET_EXTENSIONS, extensions, WF_COUNT(extensions));
    if (start_status == 1) /* otherwise the host has started it, and it is left as it is */
        wf_git_use_allocator();
}

int wf_git_start(wf_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return wf_git_try(start_status, err, "initialise libgit2");
}

/* Opens a repository's objects at once. libgit2 would open them on first use, but then leaks if that
 * fails. */
static int attach_objects(git_repository *repository)
{
    git_buf folder = {0};
    WF_GIT(git_odb, objects);
    int status = git_repository_item_path(&folder, repository, GIT_REPOSITORY_ITEM_OBJECTS);
    if (status >= 0)
        status = git_odb_open(&objects, folder.ptr);
    git_buf_dispose(&folder);
    if (status < 0)
        return status;
    return git_repository_set_odb(repository, objects);
}

int wf_git_open(git_repository **out, const char *root, wf_error *err)
{
    WF_TRY(wf_git_start(err));
    WF_GIT(git_repository, repository);
    int status = git_repository_open_ext(&repository, root, GIT_REPOSITORY_OPEN_NO_SEARCH, NULL);
    if (status >= 0)
        status = attach_objects(repository);
    status = wf_git_try(status, err, "open the git repository %s", root);
    if (status < 0 && strstr(err->message, "unsupported extension"))
        return wf_wrap(err, "repositories with SHA-256 or reftable are not supported");
    if (status < 0 && (strstr(err->message, "'safe.directory'") || strstr(err->message, "not owned by")))
        return wf_fail(err, WF_ESYSTEM,
                       "the git repository %s belongs to another user; to trust it, add it to "
                       "safe.directory in your global git configuration",
                       root);
    WF_TRY(status);
    *out = repository;
    repository = NULL;
    return WF_OK;
}

int wf_git_open_objects(git_odb **out, const char *folder, const char *borrowed, wf_error *err)
{
    WF_TRY(wf_git_start(err));
    WF_TRY(wf_git_try(git_odb_open(out, folder), err, "open %s", folder));
    if (borrowed && wf_is_folder(borrowed))
        WF_TRY(wf_git_try(git_odb_add_disk_alternate(*out, borrowed), err, "open %s", borrowed));
    /* Writing an object that exists would otherwise update the time of the user's file. */
    git_odb_backend *backend;
    for (size_t i = 0; i < git_odb_num_backends(*out); i++)
        if (git_odb_get_backend(&backend, *out, i) == 0)
            backend->freshen = NULL;
    return WF_OK;
}

int wf_git_open_store(git_repository **out, const char *folder, const char *borrowed, wf_error *err)
{
    WF_GIT(git_odb, objects);
    WF_TRY(wf_git_open_objects(&objects, folder, borrowed, err));
    return wf_git_try(git_repository_wrap_odb(out, objects), err, "open %s", folder);
}

int wf_git_open_snapshot(git_repository **out, const wf_value *snapshot, wf_error *err)
{
    if (!wf_is_folder(wf_text_at(snapshot, "objects")))
        return wf_fail(err, WF_ENOTFOUND, "its git objects are gone");
    return wf_git_open_store(out, wf_text_at(snapshot, "objects"), NULL, err);
}

int wf_git_find_commit(git_commit **out, git_repository *repository, const char *id, wf_error *err)
{
    git_oid parsed;
    int status = git_oid_fromstr(&parsed, id);
    if (status == 0)
        status = git_commit_lookup(out, repository, &parsed);
    return wf_git_try(status, err, "read the commit %s", id);
}

int wf_git_find_tree(git_tree **out, git_repository *repository, const char *id, wf_error *err)
{
    WF_GIT(git_object, object);
    git_oid parsed;
    int status = git_oid_fromstr(&parsed, id);
    if (status == 0)
        status = git_object_lookup(&object, repository, &parsed, GIT_OBJECT_ANY);
    if (status == 0)
        status = git_object_peel((git_object **)out, object, GIT_OBJECT_TREE);
    return wf_git_try(status, err, "read the files of %s", id);
}

int wf_git_describe_commit(wf_value *into, wf_arena *arena, const char *objects, const char *id,
                           wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_object, object);
    WF_GIT(git_object, commit);
    WF_GIT(git_object, tree);
    git_oid start;
    WF_TRY(wf_git_open_store(&repository, objects, NULL, err));
    WF_TRY(wf_git_try(git_oid_fromstrp(&start, id), err, "read %s", id));
    int status = git_object_lookup_prefix(&object, repository, &start, strlen(id), GIT_OBJECT_ANY);
    if (status == GIT_ENOTFOUND)
        return wf_fail(err, WF_ENOTFOUND, "the object %s is missing", id);
    if (status < 0 || git_object_peel(&commit, object, GIT_OBJECT_COMMIT) < 0 ||
        git_object_peel(&tree, commit, GIT_OBJECT_TREE) < 0)
        return wf_git_try(-1, err, "read the commit %s", id);
    wf_set_text(arena, into, "commit", wf_git_hex(arena, git_object_id(commit)));
    wf_set_text(arena, into, "tree", wf_git_hex(arena, git_object_id(tree)));
    return WF_OK;
}

int wf_git_make_commit(git_oid *out, git_repository *repository, const git_oid *tree_id,
                       const git_commit **parents, const char *message, wf_error *err)
{
    WF_GIT(git_signature, author);
    WF_GIT(git_tree, tree);
    git_time_t time = 0;
    size_t parent_count = 0;
    if (parents) {
        time = WF_MAX(git_commit_time(parents[0]), git_commit_time(parents[1])) + 1;
        parent_count = 2;
    }
    if (git_signature_new(&author, "wfrun", "wfrun@localhost", time, 0) < 0 ||
        git_tree_lookup(&tree, repository, tree_id) < 0 ||
        git_commit_create(out, repository, NULL, author, author, NULL, message, tree, parent_count, parents) <
            0)
        return wf_git_try(-1, err, "make a commit");
    return WF_OK;
}

const char *wf_git_hex(wf_arena *arena, const git_oid *id)
{
    char text[GIT_OID_HEXSZ + 1];
    return wf_strdup(arena, git_oid_tostr(text, sizeof text, id));
}

const char *wf_git_config_text(wf_arena *arena, git_config *config, const char *name)
{
    git_buf value = {0};
    if (!config || git_config_get_string_buf(&value, config, name) < 0)
        return NULL;
    const char *text = wf_strdup(arena, value.ptr);
    git_buf_dispose(&value);
    return text;
}

const char *wf_git_setting(wf_arena *arena, git_repository *repository, const char *name)
{
    WF_GIT(git_config, config);
    if (git_repository_config(&config, repository) < 0)
        return NULL;
    return wf_git_config_text(arena, config, name);
}

typedef struct remote_search {
    wf_arena *arena;
    const char *name;
} remote_search;

static int take_first_name(const git_config_entry *entry, void *user)
{
    remote_search *search = user;
    const char *key = entry->name;
    if (!search->name && wf_starts_with(key, "remote.") && wf_ends_with(key + strlen("remote."), ".url"))
        search->name =
            wf_strndup(search->arena, key + strlen("remote."), strlen(key) - strlen("remote..url"));
    return 0;
}

/* It avoids git_remote_list, since libgit2 1.5 leaks memory at every match of a regular expression. */
const char *wf_git_main_remote(wf_arena *arena, git_repository *repository)
{
    remote_search search = {.arena = arena};
    WF_GIT(git_config, config);
    if (!wf_git_setting(arena, repository, "remote.origin.url") &&
        git_repository_config(&config, repository) == 0)
        git_config_foreach(config, take_first_name, &search);
    return search.name ? search.name : "origin";
}

bool wf_git_flag(git_repository *repository, const char *name, bool otherwise)
{
    WF_GIT(git_config, config);
    int value;
    if (git_repository_config(&config, repository) < 0 || git_config_get_bool(&value, config, name) < 0)
        return otherwise;
    return value;
}

static const char *peel(wf_arena *arena, const git_object *object)
{
    WF_GIT(git_object, commit);
    if (git_object_peel(&commit, object, GIT_OBJECT_COMMIT) < 0)
        return NULL;
    return wf_git_hex(arena, git_object_id(commit));
}

const char *wf_git_peel_id(wf_arena *arena, git_repository *repository, const char *id)
{
    git_oid parsed;
    WF_GIT(git_object, object);
    if (git_oid_fromstr(&parsed, id) < 0 ||
        git_object_lookup(&object, repository, &parsed, GIT_OBJECT_ANY) < 0)
        return NULL;
    return peel(arena, object);
}

const char *wf_git_peel(wf_arena *arena, git_repository *repository, const char *ref)
{
    git_oid id;
    if (git_reference_name_to_id(&id, repository, ref) < 0)
        return NULL;
    return wf_git_peel_id(arena, repository, wf_git_hex(arena, &id));
}

int wf_git_resolve(const char **commit, const char **ref, wf_arena *arena, git_repository *repository,
                   const char *revision, wf_error *err)
{
    /* A revision that starts with `given` is looked up under `local`, and named as under `remote`. */
    static const struct {
        const char *given, *local, *remote;
    } spellings[] = {
        {"", "refs/heads/", "refs/heads/"}, {"", "refs/remotes/origin/", "refs/heads/"},
        {"", "refs/tags/", "refs/tags/"},   {"origin/", "refs/remotes/origin/", "refs/heads/"},
        {"refs/", "refs/", "refs/"},        {"refs/heads/", "refs/remotes/origin/", "refs/heads/"}};
    for (size_t i = 0; i < WF_COUNT(spellings) && !wf_streq(revision, "HEAD"); i++) {
        if (!wf_starts_with(revision, spellings[i].given))
            continue;
        const char *name = revision + strlen(spellings[i].given);
        *commit = wf_git_peel(arena, repository, wf_format(arena, "%s%s", spellings[i].local, name));
        *ref = wf_format(arena, "%s%s", spellings[i].remote, name);
        if (*commit)
            return WF_OK;
    }
    WF_GIT(git_object, object);
    *ref = NULL;
    if (git_revparse_single(&object, repository, revision) == 0) {
        *commit = peel(arena, object);
        if (*commit)
            return WF_OK;
    }
    return wf_fail(err, WF_ENOTFOUND, "the repository has no branch, tag or commit '%s'", revision);
}
