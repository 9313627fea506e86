/* --if-changed: what a green run depended on beside its commit, and whether all of that is still the same. */
#include "api/internal.h"

#include "base/digest.h"
#include "base/json.h"
#include "git/repo_info.h"
#include "job/places/runtime.h"
#include "options/options.h"

/* Gives the digest of where a run's values came from. Secrets that are given by a flag are left out: a token
 * changes without changing what is tested. */
static const char *digest_of_values(wf_arena *arena, const wf_value *sources)
{
    wf_value *counted = wf_array(arena);
    WF_EACH(source, sources) {
        if (wf_find(source->value, "digest") || wf_find(source->value, "file"))
            wf_push(arena, counted, source->value);
    }
    return wf_values_digest(arena, counted);
}

/* Gives the digest of the variables that --inherit-env or the setting of that name passes on. */
static const char *digest_of_inherited(wf_arena *arena, const wf_engine *engine, bool inherits_all)
{
    const wf_value *environment = engine->environment;
    wf_value *inherited = wf_map(arena);
    WF_EACH(name, engine->settings.inherit_env)
        wf_set(arena, inherited, wf_value_text(name->value),
               wf_value_get(environment, wf_value_text(name->value)));
    if (inherits_all) {
        WF_EACH(entry, environment) {
            if (!wf_word_in(entry->key, WF_NEW_AT_EACH_START))
                wf_set(arena, inherited, entry->key, entry->value);
        }
    }
    return wf_values_digest(arena, inherited);
}

/* Gives the digest of a file's content, or NULL if it cannot be read. */
static const char *digest_of_file(wf_arena *arena, const char *path)
{
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    wf_digest digest;
    if (fd < 0 || wf_digest_fd(&digest, fd) < 0)
        return NULL;
    return wf_strdup(arena, digest.hex);
}

/* Adds the digests of the files that a run read from outside its snapshot, which it stored under `copies`. */
static void add_outside_files(wf_arena *arena, wf_value *files, const char *copies, const char *path)
{
    const char *copy = wf_format(arena, "%s%s", copies, path);
    const wf_value *names = NULL;
    if (!wf_streq(path, WF_REMOTE_ROOT))
        names = wf_names_in(arena, copy);
    if (*path && !wf_is_folder(copy))
        wf_set_text(arena, files, path, digest_of_file(arena, copy));
    WF_EACH(name, names)
        add_outside_files(arena, files, copies, wf_format(arena, "%s/%s", path, wf_value_text(name->value)));
}

const wf_value *wf_run_dependencies(wf_arena *arena, const wf_engine *engine, const wf_ended_run *run)
{
    uint64_t id = run->id;
    const wf_value *record;
    wf_error unknown;
    if (wf_store_read_run(&record, arena, &engine->store, id, &unknown) < 0)
        return NULL;
    WF_EACH(source, wf_value_get(record, "values")) {
        if (wf_flag_at(source->value, "is_pipe")) /* comparing it would use it up */
            return NULL;
    }
    wf_value *all = wf_object(arena);
    wf_value *files = wf_map(arena);
    wf_value *images = wf_map(arena);
    wf_value *remotes = wf_array(arena);
    add_outside_files(arena, files,
                      wf_path_join(arena, wf_store_path(arena, &engine->store, "runs", id), "files"), "");
    WF_EACH(job, run->jobs) {
        WF_EACH(container, wf_value_get(job->value, "containers")) {
            const wf_value *image =
                wf_value_copy(arena, wf_pick(arena, container->value, "image image_id engine"));
            wf_set(arena, images, wf_json_text(arena, image, 0), image);
        }
    }
    WF_EACH(remote, run->remotes)
        wf_push(arena, remotes,
                wf_value_copy(arena, wf_pick(arena, remote->value, "url name ref commit own")));
    wf_value *image_list = wf_array(arena);
    wf_extend(arena, image_list, images);
    wf_set_text(arena, all, "values", digest_of_values(arena, wf_value_get(record, "values")));
    wf_set_text(arena, all, "settings", engine->settings.digest);
    wf_set_text(arena, all, "inherited", digest_of_inherited(arena, engine, run->inherits_env));
    wf_set(arena, all, "ref", wf_dig(record, "snapshot.ref"));
    wf_set(arena, all, "sha", wf_dig(record, "snapshot.sha"));
    wf_set(arena, all, "files", files);
    wf_set(arena, all, "images", image_list);
    wf_set(arena, all, "remotes", remotes);
    return all;
}

static bool is_same_image(wf_request *request, const wf_value *used)
{
    return wf_streq(wf_stored_image_id(&request->arena, &request->config, wf_text_at(used, "engine"),
                                       wf_text_at(used, "image"), &request->cancel),
                    wf_text_at(used, "image_id"));
}

/* Tells whether the ref of a "remote" event still means the same commit. */
static bool is_same_remote(wf_request *request, const wf_value *used)
{
    wf_arena *arena = &request->arena;
    const char *name = wf_text_at(used, "name");
    const char *commit = wf_text_at(used, "commit");
    wf_error err;
    if (wf_git_is_id(name))
        return true;
    /* The source's own ref has been fetched and compared already. */
    if (request->ref && wf_streq(commit, wf_text_at(request->config.snapshot, "commit")))
        return true;
    if (wf_flag_at(used, "own")) {
        wf_value *repo_info = NULL;
        if (wf_git_repo_info(&repo_info, arena, request->engine->root, name, &err) != 0)
            return false;
        return wf_streq(wf_text_at(repo_info, "commit"), commit);
    }
    wf_fetch_context fetch = wf_request_fetch_context(request, &err);
    wf_mirror_options options = {0};
    if (!wf_streq(name, "HEAD"))
        options.ref = wf_get_text(used, "ref");
    if (wf_git_address_parse(&options.address, arena, wf_text_at(used, "url"), &err) != 0)
        return false;
    const wf_value *found;
    if (wf_remote_get(&found, &fetch, &options) != 0 || wf_value_get(found, "cause"))
        return false;
    return wf_streq(wf_text_at(found, "commit"), commit);
}

/* Takes the request's snapshot, and tells whether it is the green run's commit and ref, without changes. */
static bool is_same_source(wf_request *request, const wf_value *green)
{
    const wf_run_config *config = &request->config;
    wf_error err;
    wf_request_connect(request);
    if (wf_request_snapshot(request, &err) < 0)
        return false;
    if (config->stale_ref || wf_flag_at(config->snapshot, "dirty"))
        return false;
    /* A pull request's base may have moved. */
    if (wf_request_choose_commit(request, wf_text_at(green, "event"), &err) < 0 ||
        !wf_streq(wf_text_at(config->snapshot, "sha"), wf_text_at(wf_value_get(green, "used"), "sha")))
        return false;
    return wf_streq(wf_text_at(config->snapshot, "commit"), wf_text_at(green, "commit")) &&
           wf_streq(wf_text_at(config->snapshot, "ref"), wf_text_at(wf_value_get(green, "used"), "ref"));
}

static bool is_same(wf_request *request, const wf_value *green)
{
    const wf_value *used = wf_value_get(green, "used");
    /* An action in a folder may have changed in any way. */
    if (wf_value_count(request->given.folders))
        return false;
    if (!wf_streq(digest_of_values(&request->arena, request->given.sources), wf_text_at(used, "values")))
        return false;
    WF_EACH(file, wf_value_get(used, "files")) {
        if (!wf_streq(digest_of_file(&request->arena, file->key), wf_value_text(file->value)))
            return false;
    }
    if (!is_same_source(request, green))
        return false;
    WF_EACH(image, wf_value_get(used, "images")) {
        if (!is_same_image(request, image->value))
            return false;
    }
    WF_EACH(remote, wf_value_get(used, "remotes")) {
        if (!is_same_remote(request, remote->value))
            return false;
    }
    return true;
}

bool wf_is_unchanged(const wf_engine *engine, const char *path, const wf_options *options,
                     const wf_value *green)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *used = wf_value_get(green, "used");
    if (wf_flag_at(green, "dirty") || !wf_streq(wf_get_text(used, "settings"), engine->settings.digest) ||
        !wf_streq(wf_get_text(used, "inherited"), digest_of_inherited(&arena, engine, options->inherit_env)))
        return false;
    wf_options quiet = *options;
    quiet.on_event = NULL;
    wf_request *request = NULL;
    wf_error err;
    bool same = wf_request_new_for(&request, engine, path, &quiet, &err) == 0 && is_same(request, green);
    wf_request_free(request);
    return same;
}
