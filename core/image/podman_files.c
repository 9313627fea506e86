#include "image/podman_files.h"

#include "base/base64.h"
#include "base/json.h"
#include "base/timestamp.h"
#include "image/layer_owners.h"
#include "image/plan.h"
#include "image/tar_split.h"
#include "process/subids.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define DOCKER_TYPE "application/vnd.docker."

/* A layer's short name is part of a mount's options, which must fit into one page. */
enum { LINK_DIGITS = 12 };

/* Writes below one store's folder. */
typedef struct writer {
    wf_arena *arena; /* for what is needed only meanwhile */
    const wf_podman_store_spec *spec;
    wf_error *err;
} writer;

static const char *path_of(const writer *self, const char *name)
{
    return wf_path_join(self->arena, self->spec->folder, name);
}

static int put_folder(const writer *self, const char *name)
{
    const char *path = path_of(self, name);
    if ((mkdir(path, 0755) < 0 && errno != EEXIST) || chmod(path, 0755) < 0)
        return wf_fail_errno(self->err, "make the folder %s", path);
    return WF_OK;
}

/* Writes a file in place, and never empties it on the way: podman may have a lock file open. */
static int put_file(const writer *self, const char *name, wf_span content)
{
    const char *path = path_of(self, name);
    WF_TRY(wf_arena_check(self->arena, self->err));
    WF_AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0 || fchmod(fd, 0644) < 0 || wf_write_all(fd, content.ptr, content.len) < 0)
        return wf_fail_errno(self->err, "write %s", path);
    return WF_OK;
}

static int put_link(const writer *self, const char *name, const char *target)
{
    const char *path = path_of(self, name);
    WF_TRY(wf_arena_check(self->arena, self->err));
    if (symlink(target, path) < 0 && errno != EEXIST)
        return wf_fail_errno(self->err, "make the link %s", path);
    return WF_OK;
}

int wf_podman_files_start(const wf_podman_store_spec *spec, wf_error *err)
{
    static const char *const folders[] = {"", "overlay", "overlay/l", "overlay-images", "overlay-layers"};
    WF_AUTO_ARENA wf_arena arena = {0};
    writer self = {.arena = &arena, .spec = spec, .err = err};
    WF_TRY(wf_remove_owned(spec->folder, err));
    WF_TRY(wf_make_folders(spec->folder, 0755, err));
    for (size_t i = 0; i < WF_COUNT(folders); i++)
        WF_TRY(put_folder(&self, folders[i]));
    return WF_OK;
}

/* The store keeps no manifest. This one is Docker's kind, as podman sees a HEALTHCHECK only in that. */
static const char *manifest_of(wf_arena *arena, const char *id, size_t config_size, const wf_value *config)
{
    WF_AUTO_BUF wf_buf text = {0};
    const wf_value *diff_ids = wf_dig(config, "rootfs.diff_ids");
    wf_buf_printf(&text,
                  "{\"schemaVersion\":2,\"mediaType\":\"" DOCKER_TYPE "distribution.manifest.v2+json\","
                  "\"config\":{\"mediaType\":\"" DOCKER_TYPE "container.image.v1+json\",\"size\":%zu,"
                  "\"digest\":\"%s\"},\"layers\":[",
                  config_size, id);
    for (size_t i = 0; i < wf_value_count(diff_ids); i++)
        wf_buf_printf(
            &text, "%s{\"mediaType\":\"" DOCKER_TYPE "image.rootfs.diff.tar\",\"size\":0,\"digest\":\"%s\"}",
            i ? "," : "", wf_value_text(wf_value_at(diff_ids, i)));
    wf_buf_puts(&text, "]}");
    return wf_buf_keep(&text, arena);
}

static wf_value *layer_entry(wf_arena *arena, const char *id, const char *diff_id, double size)
{
    wf_value *entry = wf_map(arena);
    wf_set_text(arena, entry, "id", wf_strdup(arena, id));
    wf_set_text(arena, entry, "diff-digest", wf_strdup(arena, diff_id));
    wf_set_number(arena, entry, "diff-size", size);
    return entry;
}

/* Gives the time at which an image was made, if podman can read it: else it would refuse the whole list. */
static const char *creation_time(wf_arena *arena, const wf_value *config)
{
    double moment = wf_parse_timestamp(wf_text_at(config, "created"));
    return wf_timestamp(arena, WF_MAX(moment, 0));
}

/* Gives a configuration as podman is to see it. Its build cache needs a dated entry in the base's history for
 * each layer, which an image that was put together by hand may lack. */
static wf_span with_full_history(wf_arena *arena, wf_span text, const wf_value *config)
{
    const wf_value *written = wf_value_get(config, "history");
    size_t layers = wf_value_count(wf_dig(config, "rootfs.diff_ids"));
    wf_value *history = wf_array(arena);
    bool is_full = true;
    for (size_t i = 0, described = 0; i < wf_value_count(written) || described < layers; i++) {
        wf_value *entry = wf_object_clone(arena, wf_value_at(written, i));
        if (!wf_get_text(entry, "created")) {
            wf_set_text(arena, entry, "created", creation_time(arena, config));
            is_full = false;
        }
        described += !wf_flag_at(entry, "empty_layer");
        wf_push(arena, history, entry);
    }
    if (is_full)
        return text;
    wf_value *completed = wf_object_clone(arena, config);
    wf_set(arena, completed, "history", history);
    return wf_span_of(wf_json_text(arena, completed, WF_JSON_LOSSLESS));
}

int wf_podman_files_add_image(wf_value **out, const wf_value **stand_in, wf_arena *arena,
                              const wf_podman_store_spec *spec, const wf_image_store *store, const char *id,
                              double size, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_AUTO_BUF wf_buf bytes = {0};
    writer self = {.arena = &scratch, .spec = spec, .err = err};
    const wf_value *config, *names;
    WF_TRY(wf_read_file(&bytes, wf_image_store_config_path(store, id), WF_DOCUMENT_LIMIT, err));
    wf_span text = {wf_buf_text(&bytes), bytes.len};
    WF_TRY(wf_json_parse(&config, &scratch, text, WF_JSON_EXACT_KEYS | WF_JSON_LOSSLESS, err));
    WF_TRY(wf_layer_names(&names, &scratch, config, err));
    text = with_full_history(&scratch, text, config);
    const char *key = wf_digest_of(arena, text);
    wf_span manifest = wf_span_of(manifest_of(&scratch, key, text.len, config));
    const char *folder = wf_path_join(&scratch, "overlay-images", wf_digest_hex(id));
    WF_TRY(put_folder(&self, folder));
    WF_TRY(put_file(&self, wf_path_join(&scratch, folder, "manifest"), manifest));
    WF_TRY(
        put_file(&self, wf_format(&scratch, "%s/=%s", folder, wf_base64(&scratch, wf_span_of(key))), text));

    /* Its digest is that of no archive, so podman cannot take it for a layer that it loads or builds. */
    const char *digest = wf_digest_of(&scratch, wf_span_of(wf_format(&scratch, "not lent: %s", id)));
    WF_TRY(put_folder(&self, wf_path_join(&scratch, "overlay", wf_digest_hex(digest))));
    *stand_in = layer_entry(arena, wf_digest_hex(digest), digest, size);

    wf_value *keys = wf_array(arena);
    wf_value *sizes = wf_map(arena);
    wf_push(arena, keys, wf_string(arena, key));
    wf_push(arena, keys, wf_string(arena, "manifest"));
    wf_set_number(arena, sizes, key, (double)text.len);
    wf_set_number(arena, sizes, "manifest", (double)manifest.len);
    const char *digest_of_manifest = wf_digest_of(arena, manifest);
    wf_value *digests = wf_map(arena);
    wf_set_text(arena, digests, key, key);
    wf_set_text(arena, digests, "manifest", digest_of_manifest);
    *out = wf_map(arena);
    wf_set_text(arena, *out, "id", wf_strdup(arena, wf_digest_hex(id)));
    wf_set_text(arena, *out, "layer", wf_text_at(*stand_in, "id"));
    wf_set_text(arena, *out, "metadata", "{}");
    wf_set_text(arena, *out, "created", creation_time(arena, config));
    wf_set(arena, *out, "big-data-names", keys);
    wf_set(arena, *out, "big-data-sizes", sizes);
    wf_set(arena, *out, "big-data-digests", digests);
    return wf_arena_check(arena, err);
}

/* podman shows the digest of every document whose key starts with "manifest". The first digest replaces that
 * of our own manifest, which no registry has. */
void wf_podman_files_add_digest(wf_arena *arena, wf_value *entry, const char *digest)
{
    wf_value *digests = (wf_value *)wf_value_get(entry, "big-data-digests");
    WF_EACH(known, digests)
        if (wf_starts_with(known->key, "manifest") && wf_streq(wf_value_text(known->value), digest))
            return;
    digest = wf_strdup(arena, digest);
    const char *key = wf_format(arena, "manifest-%s", digest);
    if (!wf_find(entry, "digest")) {
        wf_set_text(arena, entry, "digest", digest);
        key = "manifest";
    }
    wf_set_text(arena, digests, key, digest);
}

/* Lets podman's root through a folder of wfrun's store, whose top stays closed to other users. */
static int let_through(const writer *self, const char *folder)
{
    if (self->spec->id_map && chmod(folder, 0711) < 0)
        return wf_fail_errno(self->err, "open %s to the engine", folder);
    return WF_OK;
}

/* Makes the driver's folder for the layer that podman sees at `stored`. `lower` lists the layers below it,
 * highest first. podman gives a container's root folder the owner of this one, so `owners` gets what is to be
 * its root's. */
static int put_layer(const writer *self, wf_buf *owners, const char *name, const char *stored,
                     const char *lower)
{
    static const char *const folders[] = {"", "/empty", "/merged", "/work"};
    wf_arena *arena = self->arena;
    const char *folder = wf_path_join(arena, "overlay", name);
    const char *link = wf_strndup(arena, name, LINK_DIGITS);
    WF_TRY(wf_remove_owned(path_of(self, folder), self->err)); /* from an attempt that failed */
    for (size_t i = 0; i < WF_COUNT(folders); i++) {
        const char *part = wf_format(arena, "%s%s", folder, folders[i]);
        WF_TRY(put_folder(self, part));
        wf_owners_add(owners, self->spec->id_map, 0, 0, 0755, wf_span_of(part));
    }
    WF_TRY(put_file(self, wf_path_join(arena, folder, "link"), wf_span_of(link)));
    if (*lower)
        WF_TRY(put_file(self, wf_path_join(arena, folder, "lower"), wf_span_of(lower)));
    WF_TRY(put_link(self, wf_path_join(arena, folder, "diff"),
                    wf_format(arena, "%s/%s", stored, wf_layer_tree_name(arena, self->spec->id_map))));
    WF_TRY(put_link(self, wf_path_join(arena, "overlay/l", link), wf_format(arena, "../%s/diff", name)));
    return put_link(self, wf_format(arena, "overlay-layers/%s.tar-split.gz", name),
                    wf_path_join(arena, stored, WF_TAR_SPLIT));
}

/* Gives the size of a layer's archive, or else that of its files. */
static double size_of(wf_arena *arena, const char *folder)
{
    const wf_value *label;
    wf_error ignored;
    if (wf_json_load(&label, arena, wf_path_join(arena, folder, "label.json"), &ignored) < 0)
        return 0;
    return wf_number_at(label, wf_find(label, "tar_size") ? "tar_size" : "size");
}

/* Gives the id that podman would give a layer. Under another it would be copied by each build on top of it.
 */
static const char *layer_id(wf_arena *arena, const char *parent, const char *diff_id)
{
    if (!parent)
        return wf_strdup(arena, wf_digest_hex(diff_id));
    const char *both = wf_format(arena, "%s+%s", parent, wf_digest_hex(diff_id));
    return wf_digest_hex(wf_digest_of(arena, wf_span_of(both)));
}

int wf_podman_files_add_layers(const char **top, wf_value *layers, wf_arena *arena,
                               const wf_podman_store_spec *spec, const wf_image_store *store, const char *id,
                               const char *seen, wf_error *err)
{
    wf_arena *scratch = store->arena;
    WF_AUTO_BUF wf_buf owners = {0};
    writer self = {.arena = scratch, .spec = spec, .err = err};
    const wf_value *config, *names;
    WF_TRY(wf_image_store_read_config(&config, &names, store, id, err));
    WF_TRY(let_through(&self, wf_image_store_path(store, "layers", NULL)));
    wf_value *entries = wf_map(arena);
    const char *lower = "";
    *top = NULL;
    for (size_t i = 0; i < wf_value_count(names); i++) {
        const char *stored = wf_value_text(wf_value_at(names, i));
        const char *folder = wf_image_store_path(store, "layers", stored);
        const char *diff_id = wf_value_text(wf_value_at(wf_dig(config, "rootfs.diff_ids"), i));
        const char *name = layer_id(arena, *top, diff_id);
        if (!wf_find(layers, name)) {
            WF_TRY(let_through(&self, folder));
            WF_TRY(put_layer(&self, &owners, name, wf_path_join(scratch, seen, stored), lower));
        }
        wf_value *entry = layer_entry(arena, name, diff_id, size_of(scratch, folder));
        wf_set_text(arena, entry, "parent", *top);
        wf_set(arena, entries, name, entry);
        lower = wf_format(scratch, "l/%.*s%s%s", LINK_DIGITS, name, i ? ":" : "", lower);
        *top = name;
    }
    if (spec->id_map && owners.len)
        WF_TRY(wf_set_owners(spec->folder, &owners, path_of(&self, "owners"), -1, err));
    wf_extend(arena, layers, entries);
    return wf_arena_check(arena, err);
}

/* podman reads a list again when the first 64 bytes of its lock file have changed. The lock itself is not
 * taken, since a job could keep it for ever. */
int wf_podman_files_list(const wf_podman_store_spec *spec, const char *kind, const wf_value *entries,
                         wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    writer self = {.arena = &arena, .spec = spec, .err = err};
    wf_value *list = wf_array(&arena);
    WF_EACH(entry, entries)
        wf_push(&arena, list, entry->value);
    wf_span text = wf_span_of(wf_json_text(&arena, list, 0));
    const char *stem = wf_format(&arena, "overlay-%s/%s", kind, kind);
    const char *draft = wf_format(&arena, "%s.new", stem);
    const char *path = path_of(&self, wf_format(&arena, "%s.json", stem));
    unlink(path_of(&self, draft));
    WF_TRY(put_file(&self, draft, text));
    if (rename(path_of(&self, draft), path) < 0)
        return wf_fail_errno(err, "write %s", path);
    return put_file(&self, wf_format(&arena, "%s.lock", stem),
                    wf_span_of(wf_digest_hex(wf_digest_of(&arena, text))));
}
