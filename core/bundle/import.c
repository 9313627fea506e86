/* The half of bundle.h that reads. A bundle is someone else's file: each path on this machine is chosen here,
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

typedef struct importer {
    const wf_bundle_reader *is;
    wf_arena *arena;
    const char *stand_in; /* the repository that its snapshots seem to be of */
    wf_error *err;
} importer;

int wf_bundle_open(wf_bundle_reader *out, wf_arena *arena, const wf_store *store, const char *path,
                   wf_error *err)
{
    *out = (wf_bundle_reader){store};
    WF_TRY(wf_new_source(&out->source, arena, store, "bundle", err));
    out->draft = wf_path_join(arena, out->source, "draft");
    return wf_bundle_unpack(&out->manifest, arena, path, out->draft, err);
}

void wf_bundle_close(wf_bundle_reader *reader)
{
    wf_error ignored;
    const char *doomed = reader->source ? reader->source : reader->draft;
    if (doomed && wf_remove_owned(doomed, &ignored) < 0)
        wf_discard_tree(doomed);
}

/* NULL for what could be a folder here. */
static const char *far_origin(importer *r, const wf_value *described)
{
    wf_git_address address;
    wf_error ignored;
    const char *origin = wf_text_at(described, "origin");
    return wf_git_address_parse(&address, r->arena, origin, &ignored) == 0 && address.host && !address.folder
               ? address.url
               : NULL;
}

static int check_ids(importer *r, const wf_value *described)
{
    const char *commit = wf_get_text(described, "commit"), *ref = wf_get_text(described, "ref");
    bool valid = wf_git_is_id(wf_text_at(described, "tree")) && (!commit || wf_git_is_id(commit)) &&
                 (!ref || wf_git_is_ref_name(ref));
    for (wf_span rest = wf_span_of(wf_text_at(described, "shallow")), line; wf_split(&rest, '\n', &line);)
        valid &= !line.len || wf_git_is_id(wf_strndup(r->arena, line.ptr, line.len));
    if (!valid)
        return wf_fail(r->err, WF_EINVAL, "it names a commit, tree or ref that cannot be one");
    WF_AUTO_BUF wf_buf nothing = {0};
    wf_value *probe = wf_pick(r->arena, described, "tree");
    wf_set_text(r->arena, probe, "objects", r->is->source);
    return wf_snapshot_read(&nothing, probe, ".git", 0, r->err) == WF_ENOTFOUND
               ? WF_OK
               : wf_fail(r->err, WF_EINVAL, "it lacks the tree %s", wf_text_at(described, "tree"));
}

static int take_snapshot(wf_value **out, importer *r, const wf_value *described)
{
    wf_arena *arena = r->arena;
    WF_TRY(check_ids(r, described));
    wf_value *snapshot = *out = wf_object(arena), *submodules = wf_map(arena);
    for (const char *const *key = (const char *[]){"commit", "ref", "tree", "shallow", NULL}; *key; key++)
        wf_set_text(arena, snapshot, *key, wf_get_text(described, *key));
    wf_set(arena, snapshot, "dirty", wf_bool(wf_flag_at(described, "dirty")));
    wf_set_text(arena, snapshot, "origin", far_origin(r, described));
    wf_set_text(arena, snapshot, "root", r->stand_in);
    wf_set_text(arena, snapshot, "objects", r->is->source);
    wf_set_text(arena, snapshot, "borrowed", wf_flag_at(described, "is_repository") ? r->is->source : NULL);
    WF_EACH(submodule, wf_value_get(described, "submodules")) {
        wf_value *inner = NULL;
        if (!submodule->key || !wf_path_stays_inside(submodule->key))
            return wf_fail(r->err, WF_EINVAL, "one of its submodules points outside its folder");
        WF_TRY(take_snapshot(&inner, r, submodule->value));
        wf_set(arena, submodules, submodule->key, inner);
    }
    wf_set(arena, snapshot, "submodules", submodules);
    return WF_OK;
}

static int take_settings(importer *r, const wf_value *snapshot, const char *name)
{
    WF_AUTO_BUF wf_buf settings = {0};
    int status = wf_snapshot_read(&settings, snapshot, name, WF_MAX_FILE_SIZE, r->err);
    if (status < 0)
        return status == WF_ENOTFOUND ? WF_OK : status;
    return wf_write_file(wf_path_join(r->arena, r->stand_in, name),
                         (wf_span){wf_buf_text(&settings), settings.len}, r->err);
}

static int take_source(wf_value **snapshot, importer *r)
{
    const wf_value *described = wf_value_get(r->is->manifest, "snapshot");
    const char *folder = wf_path_join(r->arena, r->is->draft, "git");
    const wf_value *packs = wf_names_in(r->arena, folder);
    WF_EACH(pack, packs)
        WF_TRY(wf_git_pack_read(r->is->source, wf_path_join(r->arena, folder, wf_value_text(pack->value)),
                                r->err));
    WF_TRY(check_ids(r, described));
    WF_TRY(wf_git_stand_in(&r->stand_in, r->arena, r->is->source, wf_get_text(described, "commit"),
                           far_origin(r, described), wf_get_text(described, "shallow"), r->err));
    WF_TRY(take_snapshot(snapshot, r, described));
    WF_TRY(take_settings(r, *snapshot, ".wfrun.yml"));
    return take_settings(r, *snapshot, ".wfrun.yaml");
}

/* Here `origin` is only compared with what the workflow asks for. */
static int take_repositories(wf_value *repositories, importer *r)
{
    WF_EACH(entry, wf_value_get(r->is->manifest, "repositories")) {
        WF_TRY(check_ids(r, entry->value));
        wf_value *carried = wf_object(r->arena);
        for (const char *const *key =
                 (const char *[]){"commit", "ref", "tree", "shallow", "origin", "repository", "name", NULL};
             *key; key++)
            wf_set_text(r->arena, carried, *key, wf_get_text(entry->value, *key));
        wf_set_text(r->arena, carried, "objects", r->is->source);
        wf_set_text(r->arena, carried, "mirror", r->is->source);
        wf_push(r->arena, repositories, carried);
    }
    return WF_OK;
}

static int take_images(importer *r)
{
    wf_arena *arena = r->arena;
    wf_images images = {wf_path_join(arena, r->is->source, "images"), &(wf_net){.offline = true}};
    WF_EACH(image, wf_value_get(r->is->manifest, "images")) {
        const wf_value *names;
        if (image->key && wf_value_truthy(image->value) &&
            wf_image_import(
                &names, arena, &images,
                wf_format(arena, "%s/images/%s.tar", r->is->draft, wf_digest_name(arena, image->key)),
                wf_image_carried_name(arena, image->key), r->err) < 0)
            return wf_wrap(r->err, "its image %s", image->key);
    }
    return WF_OK;
}

/* Downloads make folders of these names. */
static int check_artifacts(importer *r)
{
    wf_value *labels = wf_stored_archive_list(r->arena, wf_path_join(r->arena, r->is->draft, "artifacts"));
    wf_extend(r->arena, labels,
              wf_stored_archive_list(r->arena, wf_path_join(r->arena, r->is->draft, "replaced")));
    WF_EACH(label, labels) {
        const char *name = wf_text_at(label->value, "name");
        if (strchr(name, '/') || !wf_path_stays_inside(name))
            return wf_fail(r->err, WF_EINVAL, "its artifact '%s' points outside its folder", name);
    }
    return WF_OK;
}

/* Ignored files of the repository were stored under its root there, and are looked for under this one. The
 * workflow must be in the bundle, or it would be read from this machine. */
static int take_files(importer *r, const wf_value *snapshot, const char *root)
{
    wf_arena *arena = r->arena;
    const char *path = wf_text_at(r->is->manifest, "path"),
               *files = wf_path_join(arena, r->is->draft, "files"),
               *theirs = wf_format(arena, "%s%s", files,
                                   wf_path_resolve(arena, "/", wf_text_at(r->is->manifest, "root"))),
               *aside = wf_path_join(arena, r->is->source, "moving");
    if (!wf_path_stays_inside(path + (*path == '/')))
        return wf_fail(r->err, WF_EINVAL, "its workflow '%s' points outside its folder", path);
    if (wf_is_folder(theirs)) {
        WF_TRY(wf_link_tree(theirs, aside, r->err));
        WF_TRY(wf_link_tree(aside, wf_format(arena, "%s%s", files, root), r->err));
        wf_discard_tree(aside);
    }
    WF_AUTO_BUF wf_buf text = {0};
    if (wf_read_file(&text, wf_format(arena, "%s%s", files, wf_path_resolve(arena, root, path)),
                     WF_MAX_FILE_SIZE, r->err) < 0 &&
        (*path == '/' || wf_snapshot_read(&text, snapshot, path, WF_MAX_FILE_SIZE, r->err) < 0))
        return wf_fail(r->err, WF_EINVAL, "it lacks its workflow, %s", path);
    return WF_OK;
}

int wf_bundle_store(uint64_t *id, wf_arena *arena, wf_bundle_reader *reader, const char *root,
                    const wf_value *flags, wf_error *err)
{
    importer r = {reader, arena, .err = err};
    const wf_value *manifest = reader->manifest;
    wf_value *snapshot = NULL, *repositories = wf_array(arena), *imported = wf_object(arena),
             *about = wf_pick(arena, manifest, WF_BUNDLE_ABOUT " path");
    if (wf_kind_of(wf_value_get(manifest, "github")) != WF_OBJECT ||
        (wf_kind_of(wf_value_get(manifest, "only_matrix")) != WF_OBJECT))
        return wf_fail(err, WF_EINVAL, "its " WF_BUNDLE_MANIFEST " is incomplete");
    WF_TRY(take_source(&snapshot, &r));
    WF_TRY(take_repositories(repositories, &r));
    WF_TRY(take_files(&r, snapshot, root));
    WF_TRY(check_artifacts(&r));
    WF_TRY(take_images(&r));
    utimensat(AT_FDCWD, reader->source, NULL, 0); /* tells gc that a run is about to need it */
    wf_set_text(arena, about, "directory", root);
    wf_set(arena, about, "flags", flags);
    wf_set_text(arena, imported, "from", "bundle");
    wf_set_text(arena, imported, "store", reader->source);
    wf_set(arena, imported, "repositories", repositories);
    wf_set(arena, imported, "lacks_files", wf_bool(wf_value_count(wf_value_get(manifest, "left_out")) > 0));
    const char *result = wf_text_at(manifest, "result");
    WF_TRY(wf_import_run(
        id, arena,
        &(wf_run_import){reader->store, root, about, snapshot, wf_value_get(manifest, "github"), imported,
                         wf_word_in(result, "success incomplete failure cancelled") ? result : "interrupted",
                         reader->draft},
        err));
    reader->source = NULL;
    return WF_OK;
}
