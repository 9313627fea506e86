/* Reads a bundle into the store. A bundle is someone else's file: each path on this machine is chosen here,
 * and its git objects and images go into a folder of their own. */
#include "bundle/bundle.h"

#include "bundle/file.h"
#include "bundle/import_run.h"
#include "cache/stored_archive.h"
#include "git/libgit2.h"
#include "git/mirror/mirror.h"
#include "git/pack.h"
#include "git/snapshot.h"
#include "image/images.h"
#include "image/reference.h"
#include "model/yaml/reader.h"
#include "process/subids.h"

#include <unistd.h>

typedef struct bundle_importer {
    const wf_bundle_reader *reader;
    wf_arena *arena;
    const char *stand_in; /* the repository that its snapshots seem to be of */
    wf_error *err;
} bundle_importer;

int wf_bundle_open(wf_bundle_reader *out, wf_arena *arena, const wf_store *store, const char *path,
                   wf_error *err)
{
    *out = (wf_bundle_reader){.store = store};
    WF_TRY(wf_new_source(&out->source, arena, store, "bundle", err));
    out->draft = wf_path_join(arena, out->source, "draft");
    return wf_bundle_unpack(&out->manifest, arena, path, out->draft, err);
}

void wf_bundle_close(wf_bundle_reader *reader)
{
    wf_error ignored;
    const char *leftover = reader->source ? reader->source : reader->draft;
    if (leftover && wf_remove_owned(leftover, &ignored) < 0)
        wf_discard_tree(leftover);
}

/* Gives a snapshot's origin if that is on a server. Gives NULL for what could be a folder here. */
static const char *remote_origin(bundle_importer *importer, const wf_value *described)
{
    wf_git_address address;
    wf_error ignored;
    const char *origin = wf_text_at(described, "origin");
    if (wf_git_address_parse(&address, importer->arena, origin, &ignored) != 0 || !address.host ||
        address.folder)
        return NULL;
    return address.url;
}

static bool has_valid_ids(wf_arena *arena, const wf_value *described)
{
    const char *ref = wf_get_text(described, "ref");
    if (!wf_git_is_id(wf_text_at(described, "tree")))
        return false;
    wf_value *ids = wf_array(arena);
    wf_extend(arena, ids, wf_pick(arena, described, WF_SNAPSHOT_COMMITS " tested_tree"));
    wf_extend(arena, ids, wf_value_get(described, "renamed"));
    WF_EACH(id, ids) {
        if (id->value && !wf_git_is_id(wf_value_text(id->value)))
            return false;
    }
    if (ref && !wf_git_is_ref_name(ref))
        return false;
    for (wf_span rest = wf_span_of(wf_text_at(described, "shallow")), line; wf_split(&rest, '\n', &line);)
        if (line.len && !wf_git_is_id(wf_strndup(arena, line.ptr, line.len)))
            return false;
    return true;
}

/* Checks the ids and the ref in the manifest's description of a snapshot, and that its tree has come. */
static int check_ids(bundle_importer *importer, const wf_value *described)
{
    if (!has_valid_ids(importer->arena, described))
        return wf_fail(importer->err, WF_EINVAL, "it names a commit, tree or ref that cannot be one");
    WF_AUTO_BUF wf_buf nothing = {0};
    wf_value *probe = wf_pick(importer->arena, described, "tree");
    wf_set_text(importer->arena, probe, "objects", importer->reader->source);
    if (wf_snapshot_read(&nothing, probe, ".git", 0, importer->err) != WF_ENOTFOUND)
        return wf_fail(importer->err, WF_EINVAL, "it lacks the tree %s", wf_text_at(described, "tree"));
    return WF_OK;
}

/* Copies the strings at some keys, which end in NULL. */
static void copy_texts(wf_arena *arena, wf_value *to, const wf_value *from, const char *const *keys)
{
    for (; *keys; keys++)
        wf_set_text(arena, to, *keys, wf_get_text(from, *keys));
}

/* Makes a snapshot on this machine from the manifest's description of one. */
static int take_snapshot(wf_value **out, bundle_importer *importer, const wf_value *described)
{
    wf_arena *arena = importer->arena;
    WF_TRY(check_ids(importer, described));
    wf_value *snapshot = wf_object(arena);
    wf_value *submodules = wf_map(arena);
    *out = snapshot;
    copy_texts(arena, snapshot, described,
               (const char *[]){"commit", "tip", "base", "merge", "sha", "ref", "tree", "tested_tree",
                                "shallow", NULL});
    wf_extend(arena, snapshot, wf_pick(arena, described, "renamed"));
    wf_set(arena, snapshot, "dirty", wf_bool(wf_flag_at(described, "dirty")));
    wf_set_text(arena, snapshot, "origin", remote_origin(importer, described));
    wf_set_text(arena, snapshot, "root", importer->stand_in);
    wf_set_text(arena, snapshot, "objects", importer->reader->source);
    if (wf_flag_at(described, "is_repository"))
        wf_set_text(arena, snapshot, "borrowed", importer->reader->source);
    WF_EACH(submodule, wf_value_get(described, "submodules")) {
        wf_value *inner = NULL;
        if (!submodule->key || !wf_path_stays_inside(submodule->key))
            return wf_fail(importer->err, WF_EINVAL, "one of its submodules points outside its folder");
        WF_TRY(take_snapshot(&inner, importer, submodule->value));
        wf_set(arena, submodules, submodule->key, inner);
    }
    wf_set(arena, snapshot, "submodules", submodules);
    return WF_OK;
}

/* Writes a settings file of the snapshot, if it has that, into the stand-in repository. */
static int take_settings(bundle_importer *importer, const wf_value *snapshot, const char *name)
{
    WF_AUTO_BUF wf_buf settings = {0};
    int status = wf_snapshot_read(&settings, snapshot, name, WF_MAX_FILE_SIZE, importer->err);
    if (status == WF_ENOTFOUND)
        return WF_OK;
    WF_TRY(status);
    return wf_write_file(wf_path_join(importer->arena, importer->stand_in, name),
                         (wf_span){wf_buf_text(&settings), settings.len}, importer->err);
}

static int take_source(wf_value **snapshot, bundle_importer *importer)
{
    const wf_value *described = wf_value_get(importer->reader->manifest, "snapshot");
    const char *folder = wf_path_join(importer->arena, importer->reader->draft, "git");
    const wf_value *packs = wf_names_in(importer->arena, folder);
    WF_EACH(pack, packs)
        WF_TRY(wf_git_pack_read(importer->reader->source,
                                wf_path_join(importer->arena, folder, wf_value_text(pack->value)),
                                importer->err));
    WF_TRY(check_ids(importer, described));
    WF_TRY(wf_git_stand_in(&importer->stand_in, importer->arena, importer->reader->source,
                           wf_get_text(described, "commit"), remote_origin(importer, described),
                           wf_get_text(described, "shallow"), importer->err));
    WF_TRY(take_snapshot(snapshot, importer, described));
    WF_TRY(take_settings(importer, *snapshot, ".wfrun.yml"));
    return take_settings(importer, *snapshot, ".wfrun.yaml");
}

/* Lists the other repositories that the bundle carries. Their `origin` is only compared with what the
 * workflow asks for. */
static int take_repositories(wf_value *repositories, bundle_importer *importer)
{
    WF_EACH(entry, wf_value_get(importer->reader->manifest, "repositories")) {
        WF_TRY(check_ids(importer, entry->value));
        wf_value *carried = wf_object(importer->arena);
        copy_texts(
            importer->arena, carried, entry->value,
            (const char *[]){"commit", "ref", "tree", "shallow", "origin", "repository", "name", NULL});
        wf_set_text(importer->arena, carried, "objects", importer->reader->source);
        wf_set_text(importer->arena, carried, "mirror", importer->reader->source);
        wf_push(importer->arena, repositories, carried);
    }
    return WF_OK;
}

static int take_images(bundle_importer *importer)
{
    wf_arena *arena = importer->arena;
    wf_images images = {.folder = wf_path_join(arena, importer->reader->source, "images"),
                        .net = &(wf_net){.offline = true}};
    WF_EACH(image, wf_value_get(importer->reader->manifest, "images")) {
        if (!image->key || !wf_value_truthy(image->value))
            continue;
        const char *archive =
            wf_format(arena, "%s/images/%s.tar", importer->reader->draft, wf_digest_name(arena, image->key));
        const wf_value *names;
        if (wf_image_import(&names, arena, &images, archive, wf_image_carried_name(arena, image->key),
                            importer->err) < 0)
            return wf_wrap(importer->err, "its image %s", image->key);
    }
    return WF_OK;
}

/* Checks the artifacts' names, of which downloads make folders. */
static int check_artifacts(bundle_importer *importer)
{
    wf_value *archives = wf_stored_archive_list(
        importer->arena, wf_path_join(importer->arena, importer->reader->draft, "artifacts"));
    wf_extend(importer->arena, archives,
              wf_stored_archive_list(importer->arena,
                                     wf_path_join(importer->arena, importer->reader->draft, "replaced")));
    WF_EACH(metadata, archives) {
        const char *name = wf_text_at(metadata->value, "name");
        if (strchr(name, '/') || !wf_path_stays_inside(name))
            return wf_fail(importer->err, WF_EINVAL, "its artifact '%s' points outside its folder", name);
    }
    return WF_OK;
}

/* Tells whether the bundle has a workflow, without which that would be read from this machine. `files` has
 * what was read from outside the snapshot. */
static bool has_workflow(bundle_importer *importer, const wf_value *snapshot, const char *files,
                         const char *root, const char *path)
{
    const char *copy =
        wf_format(importer->arena, "%s%s", files, wf_path_resolve(importer->arena, root, path));
    WF_AUTO_BUF wf_buf text = {0};
    if (wf_read_file(&text, copy, WF_MAX_FILE_SIZE, importer->err) >= 0)
        return true;
    return *path != '/' && wf_snapshot_read(&text, snapshot, path, WF_MAX_FILE_SIZE, importer->err) >= 0;
}

/* Lists the files of the workflows that a replay starts from. */
static const wf_value *workflow_paths(wf_arena *arena, const wf_value *manifest)
{
    wf_value *paths = wf_array(arena);
    if (!wf_ends_with(wf_text_at(manifest, "path"), "/")) {
        wf_push(arena, paths, wf_value_get(manifest, "path"));
        return paths;
    }
    WF_EACH(workflow, wf_value_get(manifest, "workflows")) {
        if (!wf_get_text(workflow->value, "left_out"))
            wf_push(arena, paths, wf_value_get(workflow->value, "file"));
    }
    return paths;
}

/* Takes the files from outside the snapshot. Ignored files of the repository were stored under its root on
 * the other machine, and are looked for under this one. */
static int take_files(bundle_importer *importer, const wf_value *snapshot, const char *root)
{
    wf_arena *arena = importer->arena;
    const wf_value *paths = workflow_paths(arena, importer->reader->manifest);
    const char *files = wf_path_join(arena, importer->reader->draft, "files");
    const char *their_root = wf_path_resolve(arena, "/", wf_text_at(importer->reader->manifest, "root"));
    const char *theirs = wf_format(arena, "%s%s", files, their_root);
    const char *aside = wf_path_join(arena, importer->reader->source, "moving");
    if (wf_is_folder(theirs)) {
        WF_TRY(wf_link_tree(theirs, aside, importer->err));
        WF_TRY(wf_link_tree(aside, wf_format(arena, "%s%s", files, root), importer->err));
        wf_discard_tree(aside);
    }
    WF_EACH(entry, paths) {
        const char *path = wf_value_text(entry->value);
        if (!wf_path_stays_inside(*path == '/' ? path + 1 : path))
            return wf_fail(importer->err, WF_EINVAL, "its workflow '%s' points outside its folder", path);
        if (!has_workflow(importer, snapshot, files, root, path))
            return wf_fail(importer->err, WF_EINVAL, "it lacks its workflow, %s", path);
    }
    return WF_OK;
}

int wf_bundle_store(uint64_t *id, wf_arena *arena, wf_bundle_reader *reader, const char *root,
                    const wf_value *flags, wf_error *err)
{
    bundle_importer importer = {.reader = reader, .arena = arena, .err = err};
    const wf_value *manifest = reader->manifest;
    wf_value *snapshot = NULL;
    wf_value *repositories = wf_array(arena);
    wf_value *imported = wf_object(arena);
    wf_value *about = wf_pick(arena, manifest, WF_BUNDLE_ABOUT " path");
    if (wf_kind_of(wf_value_get(manifest, "github")) != WF_OBJECT ||
        wf_kind_of(wf_value_get(manifest, "only_matrix")) != WF_OBJECT)
        return wf_fail(err, WF_EINVAL, "its " WF_BUNDLE_MANIFEST " is incomplete");
    WF_TRY(take_source(&snapshot, &importer));
    WF_TRY(take_repositories(repositories, &importer));
    WF_TRY(take_files(&importer, snapshot, root));
    WF_TRY(check_artifacts(&importer));
    WF_TRY(take_images(&importer));
    utimensat(AT_FDCWD, reader->source, NULL, 0); /* tells gc that a run is about to need it */
    wf_set_text(arena, about, "directory", root);
    wf_set(arena, about, "flags", flags);
    wf_set_text(arena, imported, "from", "bundle");
    wf_set_text(arena, imported, "store", reader->source);
    wf_set(arena, imported, "repositories", repositories);
    wf_set(arena, imported, "lacks_files", wf_bool(wf_value_count(wf_value_get(manifest, "left_out")) > 0));
    const char *result = wf_text_at(manifest, "result");
    if (!wf_word_in(result, "success incomplete failure cancelled"))
        result = "interrupted";
    wf_run_import run = {.store = reader->store,
                         .root = root,
                         .about = about,
                         .snapshot = snapshot,
                         .github = wf_value_get(manifest, "github"),
                         .base = wf_value_get(manifest, "base"),
                         .imported = imported,
                         .result = result,
                         .draft = reader->draft};
    WF_TRY(wf_import_run(id, arena, &run, err));
    reader->source = NULL;
    return WF_OK;
}
