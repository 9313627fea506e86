/* Archives from `docker save`, and OCI image layouts in a tar archive.
 *
 * Members come in any order, so all are first copied out, under numbers: their own names never reach the
 * disk. */
#include "base/json.h"
#include "image/layer_stream.h"
#include "image/plan.h"

#include <unistd.h>

enum { MAX_LINKS = 8 };

typedef struct importer {
    wf_image_source source;
    wf_image_store store;
    wf_arena *arena;
    const char *platform;
    wf_value *files; /* "/" and a member's name -> its copy */
    wf_value *links; /* the same -> the member that it stands for */
    struct found {
        struct found *next;
        wf_image_plan plan;
        wf_value *names;
    } * images, **last;
} importer;

/* A blob, and the configuration in an old archive, is named after its digest. */
static int check_member(importer *im, const char *name, int fd, wf_error *err)
{
    const char *leaf = wf_path_name(name);
    size_t length = wf_ends_with(leaf, ".json") ? strlen(leaf) - strlen(".json") : strlen(leaf);
    const char *expected = wf_format(im->arena, "sha256:%.*s", (int)length, leaf);
    wf_digest digest;
    if (!wf_is_digest(expected))
        return WF_OK;
    if (lseek(fd, 0, SEEK_SET) < 0 || wf_digest_fd(&digest, fd) < 0)
        return wf_fail_errno(err, "read the copy of %s", name + 1);
    return wf_digest_expect(name + 1, expected, wf_digest_text(im->arena, digest), err);
}

static int copy_member(importer *im, wf_tar *tar, struct archive_entry *entry, size_t number, wf_error *err)
{
    wf_arena *arena = im->arena;
    const char *name = wf_path_resolve(arena, "/", archive_entry_pathname(entry));
    const char *hard = archive_entry_hardlink(entry), *soft = archive_entry_symlink(entry);
    if (hard || soft)
        wf_set_text(arena, im->links, name,
                    wf_path_resolve(arena, hard ? "/" : wf_path_parent(arena, name), hard ? hard : soft));
    if (hard || archive_entry_filetype(entry) != AE_IFREG)
        return WF_OK;
    const char *copy = wf_format(arena, "%s/%zu", im->store.scratch, number);
    WF_AUTO_FD int fd = open(copy, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return wf_fail_errno(err, "write %s", copy);
    wf_set_text(arena, im->files, name, copy);
    WF_TRY(wf_tar_copy(tar, entry, fd, err));
    return check_member(im, name, fd, err);
}

static int copy_members(importer *im, int fd, wf_error *err)
{
    __attribute__((cleanup(wf_tar_close))) wf_tar tar = {0};
    WF_TRY(wf_tar_open(&tar, fd, NULL, im->store.images->stop, err));
    for (size_t number = 0;; number++) {
        struct archive_entry *entry;
        WF_TRY(wf_tar_next(&entry, &tar, err));
        if (!entry)
            return wf_arena_check(im->arena, err);
        WF_TRY(copy_member(im, &tar, entry, number, err));
    }
}

static int find_member(const char **out, const importer *im, const char *name, wf_error *err)
{
    const char *key = wf_path_resolve(im->arena, "/", name);
    for (int i = 0; i < MAX_LINKS && wf_get_text(im->links, key); i++)
        key = wf_get_text(im->links, key);
    *out = wf_get_text(im->files, key);
    return *out ? WF_OK : wf_fail(err, WF_EINVAL, "the archive lacks %s", name);
}

static int read_member(wf_span *out, const importer *im, const char *name, wf_error *err)
{
    const char *copy;
    WF_AUTO_BUF wf_buf text = {0};
    WF_TRY(find_member(&copy, im, name, err));
    if (wf_read_file(&text, copy, WF_DOCUMENT_LIMIT, err) < 0)
        return wf_wrap(err, "%s", name);
    *out = (wf_span){wf_buf_keep(&text, im->arena), text.len};
    return wf_arena_check(im->arena, err);
}

static int parse_member(const wf_value **out, const importer *im, const char *name, wf_error *err)
{
    wf_span text;
    WF_TRY(read_member(&text, im, name, err));
    return wf_json_parse(out, im->arena, text, WF_JSON_EXACT_KEYS, err) < 0 ? wf_wrap(err, "%s", name)
                                                                            : WF_OK;
}

static const char *blob_name(const importer *im, const char *digest)
{
    return wf_format(im->arena, "blobs/sha256/%s", wf_digest_hex(digest));
}

static int read_blob(wf_span *out, wf_image_source *source, const char *digest, bool is_manifest,
                     wf_error *err)
{
    (void)is_manifest;
    const importer *im = (importer *)source;
    return read_member(out, im, blob_name(im, digest), err);
}

static int open_layer(int *out, wf_image_source *source, const wf_image_plan *plan, size_t index,
                      wf_error *err)
{
    const importer *im = (importer *)source;
    const wf_value *blob = wf_value_at(plan->blobs, index);
    const char *digest = wf_get_text(blob, "digest"), *copy;
    WF_TRY(find_member(&copy, im, digest ? blob_name(im, digest) : wf_to_text(im->arena, blob), err));
    *out = open(copy, O_RDONLY | O_CLOEXEC);
    return *out < 0 ? wf_fail_errno(err, "read %s", copy) : WF_OK;
}

static int add_image(importer *im, const wf_image_plan *plan, const wf_value *names, wf_error *err)
{
    struct found *image = im->images;
    while (image && !wf_streq(image->plan.id, plan->id))
        image = image->next;
    if (!image) {
        if (!(image = *im->last = WF_NEW(im->arena, struct found)))
            return wf_fail_memory(err);
        *image = (struct found){NULL, *plan, wf_array(im->arena)};
        im->last = &image->next;
    }
    wf_extend(im->arena, image->names, names);
    return WF_OK;
}

static int find_docker_images(importer *im, wf_error *err)
{
    const wf_value *manifest;
    WF_TRY(parse_member(&manifest, im, "manifest.json", err));
    WF_EACH(entry, manifest) {
        wf_span config = {0};
        wf_image_plan plan = {0};
        if (!wf_get_text(entry->value, "Config"))
            return wf_fail(err, WF_EINVAL, "its manifest.json names no 'Config' for an image");
        WF_TRY(read_member(&config, im, wf_text_at(entry->value, "Config"), err));
        WF_TRY(wf_plan_from_config(&plan, im->arena, config, wf_value_get(entry->value, "Layers"), err));
        WF_TRY(add_image(im, &plan, wf_value_get(entry->value, "RepoTags"), err));
    }
    return WF_OK;
}

/* "" if it has none. */
static const char *label_of(const wf_value *descriptor)
{
    const wf_value *annotations = wf_value_get(descriptor, "annotations");
    const char *full = wf_get_text(annotations, "io.containerd.image.name");
    return full ? full : wf_text_at(annotations, "org.opencontainers.image.ref.name");
}

/* Tools write a whole name there, or a tag alone, such as "latest", "1.2" or "v3". */
static bool is_name(const char *label)
{
    return strpbrk(label, ":/") ||
           (wf_is_letter(*label) && !wf_streq(label, "latest") && !(*label == 'v' && wf_is_digit(label[1])));
}

static int find_oci_image(importer *im, const wf_value *entries, const char *label, wf_error *err)
{
    const wf_value *entry = NULL;
    wf_span manifest;
    wf_image_plan plan = {0};
    WF_TRY(wf_choose_platform(&entry, im->arena, entries, im->platform, true, err));
    WF_TRY(wf_read_described(&manifest, im->arena, &im->source, entry, true, err));
    WF_TRY(wf_plan_from_manifest(&plan, im->arena, &im->source, manifest, im->platform, err));
    wf_value *names = wf_array(im->arena);
    wf_image_name parsed;
    if (is_name(label) && wf_image_name_parse(&parsed, im->arena, label, err) == 0)
        wf_push(im->arena, names, wf_string(im->arena, label));
    return add_image(im, &plan, names, err);
}

/* Entries that have a platform and the same label are one image's variants. */
static int find_oci_images(importer *im, wf_error *err)
{
    wf_arena *arena = im->arena;
    const wf_value *index;
    WF_TRY(parse_member(&index, im, "index.json", err));
    const wf_value *entries = wf_value_get(index, "manifests");
    wf_value *groups = wf_map(arena);
    WF_EACH(entry, entries) {
        const char *key = label_of(entry->value);
        if (!*key && !wf_find(entry->value, "platform"))
            key = wf_text_at(entry->value, "digest");
        wf_value *group = wf_array(arena);
        wf_extend(arena, group, wf_value_get(groups, key));
        wf_push(arena, group, entry->value);
        wf_set(arena, groups, key, group);
    }
    WF_EACH(group, groups)
        WF_TRY(find_oci_image(im, group->value, label_of(wf_value_at(group->value, 0)), err));
    return WF_OK;
}

static int find_images(importer *im, wf_error *err)
{
    if (wf_find(im->files, "/manifest.json"))
        WF_TRY(find_docker_images(im, err));
    else if (wf_find(im->files, "/index.json"))
        WF_TRY(find_oci_images(im, err));
    else
        return wf_fail(err, WF_EINVAL,
                       "it is not a `docker save` or OCI archive: it has no manifest.json and no index.json");
    return im->images ? WF_OK : wf_fail(err, WF_EINVAL, "it holds no image");
}

/* Puts the names in full. An image that has none goes by its id. */
static int settle_names(importer *im, struct found *image, const char *given, wf_error *err)
{
    wf_value *names = wf_map(im->arena);
    WF_EACH(name, given ? NULL : image->names) {
        wf_image_name parsed;
        WF_TRY(wf_image_name_parse(&parsed, im->arena, wf_to_text(im->arena, name->value), err));
        if (parsed.registry && (!parsed.pinned || wf_streq(parsed.version, image->plan.digest)))
            wf_set(im->arena, names, parsed.name, NULL);
    }
    if (!wf_value_count(names))
        wf_set(im->arena, names, given ? given : image->plan.id, NULL);
    image->names = names;
    return wf_arena_check(im->arena, err);
}

/* No name appears until every image is whole. */
static int store_images(wf_value *out, importer *im, const char *given, wf_error *err)
{
    if (given && im->images->next)
        return wf_fail(err, WF_EINVAL, "it holds several images, which cannot all be named %s", given);
    for (struct found *image = im->images; image; image = image->next) {
        WF_TRY(settle_names(im, image, given, err));
        WF_TRY(wf_plan_install(&image->plan, &im->store, &im->source, err));
        wf_plan_warn_if_foreign(&image->plan, im->store.images, wf_value_key(image->names, 0), im->platform);
    }
    for (const struct found *image = im->images; image; image = image->next)
        WF_EACH(name, image->names) {
            WF_TRY(wf_plan_name(&image->plan, &im->store, name->key, im->platform, err));
            wf_push(im->arena, out, wf_string(im->arena, name->key));
        }
    return wf_arena_check(im->arena, err);
}

static int import(wf_value *out, importer *im, const wf_images *images, int fd, const char *given,
                  wf_error *err)
{
    WF_TRY(wf_platform_parse(&im->platform, im->arena, NULL, err));
    WF_TRY(wf_image_store_open(&im->store, im->arena, images, WF_IMAGE_STORE_CREATE, err));
    WF_TRY(wf_image_store_scratch(&im->store, err));
    WF_TRY(copy_members(im, fd, err));
    WF_TRY(find_images(im, err));
    return store_images(out, im, given, err);
}

int wf_image_import(const wf_value **out, wf_arena *arena, const wf_images *images, const char *archive,
                    const char *name, wf_error *err)
{
    wf_image_name given = {0};
    if (name)
        WF_TRY(wf_image_name_parse(&given, arena, name, err));
    if (name && (!given.registry || given.pinned))
        return wf_fail(err, WF_EINVAL, "an imported image's name may have a tag, but no digest: %s", name);
    if (wf_is_folder(archive))
        return wf_fail(err, WF_EINVAL, "%s is a folder, not an archive", archive);
    WF_AUTO_FD int fd = open(archive, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return wf_fail_errno(err, "read %s", archive);

    importer im = {
        {read_blob, NULL, open_layer, true}, .arena = arena, .files = wf_map(arena), .links = wf_map(arena)};
    im.last = &im.images;
    wf_value *names = wf_array(arena);
    int status = import(names, &im, images, fd, given.name, err);
    wf_image_store_finish(&im.store);
    *out = names;
    return status < 0 ? wf_wrap(err, "cannot import %s", archive) : WF_OK;
}
