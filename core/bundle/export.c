/* The half of bundle.h that writes. It fills a folder, and packs that. */
#include "bundle/bundle.h"

#include "base/json.h"
#include "bundle/file.h"
#include "bundle/import_run.h"
#include "bundle/leaks.h"
#include "cache/stored_archive.h"
#include "container/docker.h"
#include "git/changes.h"
#include "git/libgit2.h"
#include "git/mirror/mirror.h"
#include "git/pack.h"
#include "image/export.h"
#include "model/loader.h"
#include "store/journal.h"

typedef struct writer {
    const wf_bundle_options *is;
    wf_arena *arena;
    const char *scratch, *draft;
    const char *workflow; /* its absolute path */
    size_t packs;
    bool history;
    wf_leaks leaks;
    wf_value *untracked, *left_out; /* the paths of such files that it packs, and that it does not */
    wf_error *err;
} writer;

static int make_room(const char **path, writer *w, const char *name)
{
    *path = wf_path_join(w->arena, w->draft, name);
    return wf_make_folders(wf_path_parent(w->arena, *path), 0700, w->err);
}

static int add_snapshot(wf_value **out, writer *w, const wf_value *snapshot)
{
    const char *path, *shallow = NULL;
    WF_TRY(make_room(&path, w, wf_format(w->arena, "git/%zu.pack", w->packs++)));
    WF_TRY(wf_git_pack_write(&shallow, w->arena, snapshot, w->history, path, w->err));
    wf_value *described = *out = wf_pick(w->arena, snapshot, "commit ref origin tree dirty"),
             *submodules = wf_map(w->arena);
    wf_set_text(w->arena, described, "shallow", shallow);
    wf_set(w->arena, described, "is_repository", wf_bool(wf_find(snapshot, "borrowed")));
    WF_EACH(submodule, wf_value_get(snapshot, "submodules")) {
        wf_value *inner = NULL;
        WF_TRY(add_snapshot(&inner, w, submodule->value));
        wf_set(w->arena, submodules, submodule->key, inner);
    }
    wf_set(w->arena, described, "submodules", submodules);
    return WF_OK;
}

static const char *short_name(wf_arena *arena, const char *url)
{
    const char *name = wf_path_name(url), *owner = name > url ? name - 1 : name;
    while (owner > url && owner[-1] != '/' && owner[-1] != ':')
        owner--;
    return wf_strdup(arena, owner);
}

/* From the bundle that the run itself came in, or else from a mirror. */
static int find_commit(const wf_value **out, writer *w, const wf_value *event)
{
    const char *commit = wf_text_at(event, "commit");
    WF_EACH(carried, wf_value_get(w->is->run->imported, "repositories")) {
        if (wf_streq(wf_text_at(*out = carried->value, "commit"), commit))
            return WF_OK;
    }
    wf_mirror_options options = {.ref = commit};
    wf_mirrors mirrors;
    WF_TRY(wf_git_address_parse(&options.address, w->arena, wf_text_at(event, "url"), w->err));
    wf_mirrors_init(&mirrors, wf_path_join(w->arena, w->is->store->cache, "git"), NULL,
                    (wf_net){w->is->environment, true});
    int status = wf_mirror_get(out, w->arena, &mirrors, &options, w->err);
    wf_mirrors_free(&mirrors);
    return status;
}

static int add_remote(wf_value *repositories, writer *w, const wf_value *event)
{
    const wf_value *found = NULL;
    wf_value *described = NULL;
    const char *url = wf_text_at(event, "url"), *name = wf_text_at(event, "name");
    if (find_commit(&found, w, event) < 0 || add_snapshot(&described, w, found) < 0)
        return wf_wrap(w->err, "%s at %s is no longer stored (`wfrun rerun` gets it again)", url, name);
    wf_set_text(w->arena, described, "origin", url);
    wf_set_text(w->arena, described, "repository", short_name(w->arena, url));
    wf_set_text(w->arena, described, "name", name);
    wf_set(w->arena, described, "ref", wf_value_get(event, "ref"));
    wf_push(w->arena, repositories, described);
    return WF_OK;
}

/* What wf_git_each_change is searching. */
typedef struct changed_files {
    writer *w;
    const char *whose;
} changed_files;

static void search_change(void *user, const char *path, wf_span before, wf_span after)
{
    const changed_files *files = user;
    wf_leaks_search_text(&files->w->leaks, wf_format(files->w->arena, "%s %s", files->whose, path), before,
                         after);
}

static int search_changes(writer *w, const wf_value *snapshot, const char *whose)
{
    if (!wf_value_count(w->is->scrub->texts))
        return WF_OK;
    return wf_git_each_change(snapshot, search_change, &(changed_files){w, whose}, w->err);
}

static int add_folder(wf_value *repositories, writer *w, const char *name, const char *folder)
{
    const wf_value *snapshot = NULL;
    wf_value *described = NULL;
    const char *at = strchr(name, '@');
    if (wf_git_commit_folder(&snapshot, w->arena, folder, w->scratch, w->err) < 0 ||
        add_snapshot(&described, w, snapshot) < 0)
        return wf_wrap(w->err, "the folder of %s", name);
    wf_value *files = wf_pick(w->arena, snapshot, "objects tree"); /* without a commit, all are new */
    WF_TRY(search_changes(w, files, wf_format(w->arena, "%s's file", name)));
    wf_set_text(w->arena, described, "repository", wf_strndup(w->arena, name, strcspn(name, "@")));
    wf_set_text(w->arena, described, "name", at ? at + 1 : NULL);
    wf_push(w->arena, repositories, described);
    return WF_OK;
}

/* The first that suits serves, so a folder for one ref comes before a folder for all. */
static int add_repositories(wf_value *repositories, writer *w)
{
    for (int for_all = 0; for_all < 2; for_all++) {
        WF_EACH(folder, w->is->folders) {
            if ((strchr(folder->key, '@') == NULL) == for_all)
                WF_TRY(add_folder(repositories, w, folder->key, wf_value_text(folder->value)));
        }
    }
    WF_EACH(event, w->is->run->remotes) {
        if (!wf_flag_at(event->value, "own"))
            WF_TRY(add_remote(repositories, w, event->value));
    }
    return WF_OK;
}

/* The run may have checked out or merged other commits of its own repository. A merge needs history. */
static int add_source(wf_value **out, writer *w, const wf_value *snapshot)
{
    WF_AUTO_BUF wf_buf shallow = {0};
    WF_EACH(event, w->is->run->remotes) {
        if (!wf_flag_at(event->value, "own"))
            continue;
        wf_value *other = wf_pick(w->arena, snapshot, "objects shallow");
        w->history = true;
        WF_TRY(wf_git_describe_commit(other, w->arena, wf_text_at(snapshot, "objects"),
                                      wf_text_at(event->value, "commit"), w->err));
        WF_TRY(add_snapshot(out, w, other));
        wf_buf_puts(&shallow, wf_text_at(*out, "shallow"));
    }
    WF_TRY(add_snapshot(out, w, snapshot));
    wf_buf_puts(&shallow, wf_text_at(*out, "shallow"));
    wf_set_text(w->arena, *out, "shallow", wf_buf_keep(&shallow, w->arena));
    w->history = w->is->history;
    return WF_OK;
}

static int save_image(writer *w, const wf_value *event, const char *archive)
{
    const char *id = wf_text_at(event, "image_id"), *engine = wf_text_at(event, "engine");
    wf_net net = {w->is->environment, true};
    wf_container_host host = {{wf_path_join(w->arena, w->is->store->cache, "images"), &net},
                              wf_path_join(w->arena, w->is->store->state, "containers")};
    if (wf_word_in(engine, "docker podman"))
        return wf_docker_save(wf_streq(engine, "docker") ? WF_DOCKER : WF_PODMAN, &host, id, archive, w->err);
    int status = wf_image_export(&host.images, id, archive, w->scratch, w->err);
    if (status != WF_ENOTFOUND || !wf_get_text(w->is->run->imported, "store"))
        return status;
    host.images.folder = wf_path_join(w->arena, wf_text_at(w->is->run->imported, "store"), "images");
    return wf_image_export(&host.images, id, archive, w->scratch, w->err);
}

/* `images` gets each name that the run used, and whether the bundle has it. */
static int add_images(wf_value *images, writer *w)
{
    WF_EACH(cell, w->is->run->cells) {
        WF_EACH(event, wf_value_get(cell->value, "events")) {
            const char *name = wf_get_text(event->value, "image"), *archive;
            if (!name || wf_find(images, name))
                continue;
            wf_set(w->arena, images, name, wf_bool(w->is->images));
            if (!w->is->images)
                continue;
            wf_say(&w->is->messages, false, "packing the image %s", name);
            WF_TRY(
                make_room(&archive, w, wf_format(w->arena, "images/%s.tar", wf_digest_name(w->arena, name))));
            if (save_image(w, event->value, archive) < 0)
                return wf_wrap(w->err, "the image %s cannot be packed", name);
        }
    }
    return WF_OK;
}

static int link_part(writer *w, const char *from, const char *to)
{
    const char *path = wf_path_join(w->arena, w->is->run->folder, from);
    return wf_exists(path) ? wf_link_tree(path, wf_path_join(w->arena, w->draft, to), w->err) : WF_OK;
}

/* Replaces a JSON file of the draft, which is a link to the run's, with one whose `keys` are scrubbed. */
static int scrub_file(const wf_value **original, writer *w, const char *name, const char *keys)
{
    const char *path = wf_path_join(w->arena, w->draft, name);
    WF_TRY(wf_json_load(original, w->arena, path, w->err));
    wf_value *copy = wf_object_clone(w->arena, *original);
    const wf_value *shown = wf_pick(w->arena, *original, keys);
    WF_EACH(entry, shown)
        wf_set(w->arena, copy, entry->key, wf_scrub_value(w->is->scrub, w->arena, entry->value));
    return wf_json_save(path, copy, w->err);
}

static void search_text(writer *w, const char *place, const char *text)
{
    wf_leaks_search_text(&w->leaks, place, wf_span_of(""), wf_span_of(text));
}

static int add_timings(writer *w)
{
    WF_TRY(link_part(w, "timings", "timings"));
    const wf_value *names = wf_names_in(w->arena, wf_path_join(w->arena, w->draft, "timings")), *timings;
    WF_EACH(name, names) {
        if (!wf_ends_with(wf_value_text(name->value), ".json") &&
            !wf_ends_with(wf_value_text(name->value), ".splits"))
            continue;
        WF_TRY(
            scrub_file(&timings, w, wf_path_join(w->arena, "timings", wf_value_text(name->value)), "matrix"));
        wf_leaks_search_keys(&w->leaks, "the name of a shard's item", wf_value_get(timings, "seconds"));
    }
    return WF_OK;
}

static int add_artifacts(wf_value *listed, writer *w, const char *part)
{
    const wf_value *labels =
        wf_stored_archive_list(w->arena, wf_path_join(w->arena, w->is->run->folder, part));
    WF_EACH(label, labels) {
        const char *name = wf_path_join(w->arena, part, wf_path_name(wf_text_at(label->value, "path")));
        const wf_value *stored;
        WF_TRY(link_part(w, name, name));
        WF_TRY(scrub_file(&stored, w, wf_path_join(w->arena, name, "label.json"), "job to"));
        search_text(w, "an artifact's name", wf_text_at(stored, "name"));
        WF_TRY(wf_leaks_search_file(
            &w->leaks, wf_format(w->arena, "the artifact %s", wf_text_at(label->value, "name")),
            wf_path_join(w->arena, wf_text_at(label->value, "path"), "files.tar.zst"), w->err));
        wf_push(w->arena, listed, wf_pick(w->arena, label->value, "name files size"));
    }
    return WF_OK;
}

static const char *workflow_path(writer *w)
{
    const wf_value *record = w->is->run->record;
    const char *path = wf_path_resolve(w->arena, wf_text_at(record, "directory"), wf_text_at(record, "path"));
    return wf_path_join(w->arena, wf_real_path(w->arena, wf_path_parent(w->arena, path)), wf_path_name(path));
}

/* The workflow, its modules and its settings are what a bundle is for, tracked or not. */
static bool is_definition(writer *w, const char *path)
{
    const wf_value *record = w->is->run->record;
    const char *inside = wf_path_within(wf_text_at(record, "root"), path);
    if (wf_streq(path, w->workflow))
        return true;
    if (!wf_ends_with(path, ".lua") && !wf_ends_with(path, ".yml") && !wf_ends_with(path, ".yaml"))
        return false;
    WF_EACH(loaded, wf_value_get(record, "loaded")) {
        if (wf_streq(wf_value_text(loaded->value), path))
            return true;
    }
    return inside && wf_word_in(inside, ".wfrun.yml .wfrun.yaml");
}

/* Decides whether an untracked file goes along, and lists it under the name `shown`. */
static bool takes(writer *w, const char *path, const char *shown)
{
    bool is_taken = w->is->untracked || is_definition(w, path);
    wf_push(w->arena, is_taken ? w->untracked : w->left_out, wf_string(w->arena, shown));
    return is_taken;
}

static int choose_source(const wf_value **out, writer *w)
{
    const wf_value *record = w->is->run->record, *snapshot = wf_value_get(record, "snapshot");
    wf_value *untracked = wf_array(w->arena);
    WF_TRY(wf_git_list_untracked(untracked, w->arena, snapshot, w->err));
    WF_EACH(path, untracked)
        takes(w, wf_path_join(w->arena, wf_text_at(record, "root"), wf_value_text(path->value)),
              wf_value_text(path->value));
    WF_TRY(wf_git_without_files(out, w->arena, snapshot, w->left_out, w->err));
    return search_changes(w, *out, "the uncommitted file");
}

/* Adds what the workflow read from outside the snapshot, which the run has stored at its absolute paths. */
static int add_outside_files(writer *w, const char *path)
{
    const char *name = wf_format(w->arena, "files%s", path),
               *stored = wf_path_join(w->arena, w->is->run->folder, name), *copy;
    if (wf_streq(path, WF_REMOTE_ROOT))
        return make_room(&copy, w, name) < 0 ? wf_error_code(w->err) : link_part(w, name, name);
    const wf_value *names = wf_names_in(w->arena, stored);
    WF_EACH(inner, names)
        WF_TRY(add_outside_files(w, wf_format(w->arena, "%s/%s", path, wf_value_text(inner->value))));
    if (!*path || wf_is_folder(stored) || !takes(w, path, path))
        return WF_OK;
    WF_TRY(wf_leaks_search_file(&w->leaks, wf_format(w->arena, "the file %s", path), stored, w->err));
    WF_TRY(make_room(&copy, w, name));
    return wf_copy_file(stored, copy, w->err);
}

static const wf_value *scrub_event(const void *user, wf_arena *arena, const wf_value *event)
{
    if (wf_streq(wf_text_at(event, "type"), "run.start"))
        return wf_scrub_event(user, arena, wf_pick(arena, event, "type time planned"));
    return wf_scrub_event(user, arena, event);
}

static int add_record(writer *w)
{
    wf_arena *arena = w->arena;
    const char *folder = w->is->run->folder, *logs = wf_path_join(arena, folder, "logs"), *copy;
    const wf_value *names = wf_names_in(arena, logs);
    WF_EACH(name, names) {
        WF_TRY(make_room(&copy, w, wf_path_join(arena, "logs", wf_value_text(name->value))));
        WF_TRY(
            wf_scrub_log(w->is->scrub, wf_path_join(arena, logs, wf_value_text(name->value)), copy, w->err));
    }
    WF_TRY(add_timings(w));
    WF_TRY(add_outside_files(w, ""));
    return wf_journal_copy(folder, w->draft, scrub_event, w->is->scrub, w->err);
}

/* Stars cannot stand in the keys that --payload gave, nor in the refs that were taken from it. */
static void search_payload(writer *w, const wf_value *starred)
{
    const wf_value *record = w->is->run->record, *github = wf_value_get(record, "github");
    const char *place = "a key of the payload";
    WF_EACH(given, wf_value_get(record, "given_payload")) {
        search_text(w, place, given->key);
        wf_leaks_search_keys(&w->leaks, place, wf_value_get(wf_value_get(github, "event"), given->key));
    }
    WF_EACH(entry, wf_value_count(starred) ? github : NULL) {
        if (wf_word_in(entry->key, "ref head_ref base_ref"))
            wf_leaks_search_text(&w->leaks, "the ref that the payload names",
                                 wf_value_span(wf_dig(record, "snapshot.ref")), wf_value_span(entry->value));
    }
}

static wf_value *describe(writer *w)
{
    wf_arena *arena = w->arena;
    const wf_value *record = w->is->run->record;
    const char *path = w->workflow, *root = wf_text_at(record, "root");
    wf_value *manifest = wf_object(arena), *starred = wf_array(arena);
    wf_set_number(arena, manifest, "format", WF_BUNDLE_FORMAT);
    wf_set_text(arena, manifest, "wfrun", WF_VERSION);
    wf_extend(arena, manifest, wf_pick(arena, record, WF_BUNDLE_ABOUT " root result"));
    wf_set(arena, manifest, "name", wf_scrub_value(w->is->scrub, arena, wf_value_get(record, "name")));
    wf_set_text(arena, manifest, "path", wf_path_within(root, path) ? wf_path_within(root, path) : path);
    wf_set(arena, manifest, "github", wf_scrub_github(w->is->scrub, record, starred));
    wf_set(arena, manifest, "starred", starred);
    WF_EACH(word, w->is->flags)
        search_text(w, "another of the run's flags", wf_value_text(word->value));
    search_text(w, "--matrix", wf_json_text(arena, wf_value_get(record, "only_matrix"), WF_JSON_BYTES));
    search_payload(w, starred);
    wf_set(arena, manifest, "flags", w->is->flags);
    wf_set(arena, manifest, "wanted", w->is->wanted);
    return manifest;
}

static int fill(wf_value *manifest, writer *w)
{
    wf_arena *arena = w->arena;
    const wf_value *snapshot = NULL;
    wf_value *described = NULL, *repositories = wf_array(arena), *images = wf_map(arena),
             *artifacts = wf_array(arena);
    WF_TRY(wf_make_folders(w->draft, 0700, w->err));
    if (choose_source(&snapshot, w) < 0 || add_source(&described, w, snapshot) < 0)
        return wf_wrap(w->err, "the run's source");
    WF_TRY(add_repositories(repositories, w));
    WF_TRY(add_images(images, w));
    WF_TRY(add_artifacts(artifacts, w, "artifacts"));
    WF_TRY(add_artifacts(artifacts, w, "replaced")); /* the job that overwrote one may need it again */
    WF_TRY(add_record(w));
    WF_TRY(wf_leaks_check(&w->leaks, w->err));
    wf_set(arena, manifest, "snapshot", described);
    wf_set(arena, manifest, "repositories", repositories);
    wf_set(arena, manifest, "images", images);
    wf_set(arena, manifest, "artifacts", artifacts);
    wf_set(arena, manifest, "untracked", w->untracked);
    wf_set(arena, manifest, "left_out", w->left_out);
    WF_TRY(wf_arena_check(arena, w->err));
    return wf_json_save(wf_path_join(arena, w->draft, WF_BUNDLE_MANIFEST), manifest, w->err);
}

int wf_bundle_write(const wf_value **manifest, wf_arena *arena, const wf_bundle_options *options,
                    const char *path, wf_error *err)
{
    writer w = {options,
                arena,
                .history = options->history,
                .leaks = {options->scrub, wf_map(arena)},
                .untracked = wf_array(arena),
                .left_out = wf_array(arena),
                .err = err};
    w.workflow = workflow_path(&w);
    WF_TRY(wf_new_source(&w.scratch, arena, options->store, "draft", err));
    w.draft = wf_path_join(arena, w.scratch, "bundle");
    wf_value *described = describe(&w);
    int status = fill(described, &w);
    status = status < 0 ? status : wf_bundle_pack(path, w.draft, err);
    wf_discard_tree(w.scratch);
    *manifest = described;
    return status;
}
