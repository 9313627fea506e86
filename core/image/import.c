/* Archives from `docker save`, and OCI image layouts in a tar archive.
 *
 * Members come in any order, so all are first copied out, under numbers: their own names never reach the
 * disk. */
#include "base/json.h"
#include "image/layer_stream.h"
#include "image/plan.h"

#include <unistd.h>

enum { MAX_LINKS = 8 };

/* An image of the archive, with the names that the archive gives it. */
typedef struct found_image {
    struct found_image *next;
    wf_image_plan plan;
    wf_value *names;
} found_image;

typedef struct importer {
    wf_image_source source;
    wf_image_store store;
    wf_arena *arena;
    const char *platform;
    wf_value *files; /* "/" and a member's name -> its copy */
    wf_value *links; /* "/" and a link's name -> the member that it stands for */
    found_image *images;
    found_image **last; /* where the next one is linked in */
} importer;

/* Checks a member that is named after its digest, as a blob is, and the configuration in an old archive. */
static int check_member(importer *self, const char *name, int fd, wf_error *err)
{
    const char *leaf = wf_path_name(name);
    size_t length = strlen(leaf);
    if (wf_ends_with(leaf, ".json"))
        length -= strlen(".json");
    const char *expected = wf_format(self->arena, "sha256:%.*s", (int)length, leaf);
    wf_digest digest;
    if (!wf_is_digest(expected))
        return WF_OK;
    if (lseek(fd, 0, SEEK_SET) < 0 || wf_digest_fd(&digest, fd) < 0)
        return wf_fail_errno(err, "read the copy of %s", name + 1);
    return wf_digest_expect(name + 1, expected, wf_digest_text(self->arena, digest), err);
}

static int copy_member(importer *self, wf_tar *tar, struct archive_entry *entry, size_t number, wf_error *err)
{
    wf_arena *arena = self->arena;
    const char *name = wf_path_resolve(arena, "/", dl_archive_entry_pathname(entry));
    const char *hard = dl_archive_entry_hardlink(entry);
    const char *soft = dl_archive_entry_symlink(entry);
    if (hard)
        wf_set_text(arena, self->links, name, wf_path_resolve(arena, "/", hard));
    else if (soft)
        wf_set_text(arena, self->links, name, wf_path_resolve(arena, wf_path_parent(arena, name), soft));
    if (hard || dl_archive_entry_filetype(entry) != AE_IFREG)
        return WF_OK;
    const char *copy = wf_format(arena, "%s/%zu", self->store.scratch, number);
    WF_AUTO_FD int fd = open(copy, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return wf_fail_errno(err, "write %s", copy);
    wf_set_text(arena, self->files, name, copy);
    WF_TRY(wf_tar_copy(tar, entry, fd, err));
    return check_member(self, name, fd, err);
}

static int copy_members(importer *self, int fd, wf_error *err)
{
    __attribute__((cleanup(wf_tar_close))) wf_tar tar = {0};
    WF_TRY(wf_tar_open(&tar, fd, NULL, self->store.images->stop, err));
    for (size_t number = 0;; number++) {
        struct archive_entry *entry;
        WF_TRY(wf_tar_next(&entry, &tar, err));
        if (!entry)
            return wf_arena_check(self->arena, err);
        WF_TRY(copy_member(self, &tar, entry, number, err));
    }
}

static int find_member(const char **out, const importer *self, const char *name, wf_error *err)
{
    const char *key = wf_path_resolve(self->arena, "/", name);
    for (int i = 0; i < MAX_LINKS && wf_get_text(self->links, key); i++)
        key = wf_get_text(self->links, key);
    *out = wf_get_text(self->files, key);
    if (!*out)
        return wf_fail(err, WF_EINVAL, "the archive lacks %s", name);
    return WF_OK;
}

static int read_member(wf_span *out, const importer *self, const char *name, wf_error *err)
{
    const char *copy;
    WF_AUTO_BUF wf_buf text = {0};
    WF_TRY(find_member(&copy, self, name, err));
    if (wf_read_file(&text, copy, WF_DOCUMENT_LIMIT, err) < 0)
        return wf_wrap(err, "%s", name);
    *out = (wf_span){wf_buf_keep(&text, self->arena), text.len};
    return wf_arena_check(self->arena, err);
}

static int parse_member(const wf_value **out, const importer *self, const char *name, wf_error *err)
{
    wf_span text;
    WF_TRY(read_member(&text, self, name, err));
    if (wf_json_parse(out, self->arena, text, WF_JSON_EXACT_KEYS, err) < 0)
        return wf_wrap(err, "%s", name);
    return WF_OK;
}

static const char *blob_name(const importer *self, const char *digest)
{
    return wf_format(self->arena, "blobs/sha256/%s", wf_digest_hex(digest));
}

static int read_blob(wf_span *out, wf_image_source *source, const char *digest, bool is_manifest,
                     wf_error *err)
{
    (void)is_manifest;
    const importer *self = (importer *)source;
    return read_member(out, self, blob_name(self, digest), err);
}

static int open_layer(int *out, wf_image_source *source, const wf_image_plan *plan, size_t index,
                      wf_error *err)
{
    const importer *self = (importer *)source;
    const wf_value *blob = wf_value_at(plan->blobs, index);
    const char *digest = wf_get_text(blob, "digest");
    const char *name = digest ? blob_name(self, digest) : wf_to_text(self->arena, blob);
    const char *copy;
    WF_TRY(find_member(&copy, self, name, err));
    *out = open(copy, O_RDONLY | O_CLOEXEC);
    if (*out < 0)
        return wf_fail_errno(err, "read %s", copy);
    return WF_OK;
}

static int add_image(importer *self, const wf_image_plan *plan, const wf_value *names, wf_error *err)
{
    found_image *image = self->images;
    while (image && !wf_streq(image->plan.id, plan->id))
        image = image->next;
    if (!image) {
        image = WF_NEW(self->arena, found_image);
        if (!image)
            return wf_fail_memory(err);
        *image = (found_image){.plan = *plan, .names = wf_array(self->arena)};
        *self->last = image;
        self->last = &image->next;
    }
    wf_extend(self->arena, image->names, names);
    return WF_OK;
}

static int find_docker_images(importer *self, wf_error *err)
{
    const wf_value *manifest;
    WF_TRY(parse_member(&manifest, self, "manifest.json", err));
    WF_EACH(entry, manifest) {
        wf_span config = {0};
        wf_image_plan plan = {0};
        if (!wf_get_text(entry->value, "Config"))
            return wf_fail(err, WF_EINVAL, "its manifest.json names no 'Config' for an image");
        WF_TRY(read_member(&config, self, wf_text_at(entry->value, "Config"), err));
        WF_TRY(wf_plan_from_config(&plan, self->arena, config, wf_value_get(entry->value, "Layers"), err));
        WF_TRY(add_image(self, &plan, wf_value_get(entry->value, "RepoTags"), err));
    }
    return WF_OK;
}

/* Gives the name or tag in a descriptor's annotations, or "". */
static const char *label_of(const wf_value *descriptor)
{
    const wf_value *annotations = wf_value_get(descriptor, "annotations");
    const char *full = wf_get_text(annotations, "io.containerd.image.name");
    return full ? full : wf_text_at(annotations, "org.opencontainers.image.ref.name");
}

/* Returns whether a label is a whole name. Some tools write a tag alone there, such as "latest", "1.2" or
 * "v3". */
static bool is_name(const char *label)
{
    if (strpbrk(label, ":/"))
        return true;
    bool is_version = *label == 'v' && wf_is_digit(label[1]);
    return wf_is_letter(*label) && !wf_streq(label, "latest") && !is_version;
}

static int find_oci_image(importer *self, const wf_value *entries, const char *label, wf_error *err)
{
    const wf_value *entry = NULL;
    wf_span manifest;
    wf_image_plan plan = {0};
    WF_TRY(wf_choose_platform(&entry, self->arena, entries, self->platform, true, err));
    WF_TRY(wf_read_described(&manifest, self->arena, &self->source, entry, true, err));
    WF_TRY(wf_plan_from_manifest(&plan, self->arena, &self->source, manifest, self->platform, err));
    wf_value *names = wf_array(self->arena);
    wf_image_name parsed;
    if (is_name(label) && wf_image_name_parse(&parsed, self->arena, label, err) == 0)
        wf_push(self->arena, names, wf_string(self->arena, label));
    return add_image(self, &plan, names, err);
}

/* Finds the images in index.json. Entries that have a platform and the same label are one
 * image's variants. */
static int find_oci_images(importer *self, wf_error *err)
{
    wf_arena *arena = self->arena;
    const wf_value *index;
    WF_TRY(parse_member(&index, self, "index.json", err));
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
        WF_TRY(find_oci_image(self, group->value, label_of(wf_value_at(group->value, 0)), err));
    return WF_OK;
}

static int find_images(importer *self, wf_error *err)
{
    if (wf_find(self->files, "/manifest.json"))
        WF_TRY(find_docker_images(self, err));
    else if (wf_find(self->files, "/index.json"))
        WF_TRY(find_oci_images(self, err));
    else
        return wf_fail(err, WF_EINVAL,
                       "it is not a `docker save` or OCI archive: it has no manifest.json and no index.json");
    if (!self->images)
        return wf_fail(err, WF_EINVAL, "it holds no image");
    return WF_OK;
}

/* Puts an image's names in full, or replaces them by `given`. An image that has none goes by its id. */
static int complete_names(importer *self, found_image *image, const char *given, wf_error *err)
{
    wf_value *names = wf_map(self->arena);
    if (given) {
        wf_set(self->arena, names, given, NULL);
    } else {
        WF_EACH(name, image->names) {
            wf_image_name parsed;
            WF_TRY(wf_image_name_parse(&parsed, self->arena, wf_to_text(self->arena, name->value), err));
            if (parsed.registry && (!parsed.pinned || wf_streq(parsed.version, image->plan.digest)))
                wf_set(self->arena, names, parsed.name, NULL);
        }
    }
    if (!wf_value_count(names))
        wf_set(self->arena, names, image->plan.id, NULL);
    image->names = names;
    return wf_arena_check(self->arena, err);
}

/* Installs the images, and names them only once every one is whole. */
static int store_images(wf_value *out, importer *self, const char *given, wf_error *err)
{
    if (given && self->images->next)
        return wf_fail(err, WF_EINVAL, "it holds several images, which cannot all be named %s", given);
    for (found_image *image = self->images; image; image = image->next) {
        WF_TRY(complete_names(self, image, given, err));
        WF_TRY(wf_plan_install(&image->plan, &self->store, &self->source, err));
        wf_plan_warn_if_foreign(&image->plan, self->store.images, wf_value_key(image->names, 0),
                                self->platform);
    }
    for (const found_image *image = self->images; image; image = image->next)
        WF_EACH(name, image->names) {
            WF_TRY(wf_plan_name(&image->plan, &self->store, name->key, self->platform, err));
            wf_push(self->arena, out, wf_string(self->arena, name->key));
        }
    return wf_arena_check(self->arena, err);
}

static int import(wf_value *out, importer *self, const wf_images *images, int fd, const char *given,
                  wf_error *err)
{
    WF_TRY(wf_platform_parse(&self->platform, self->arena, NULL, err));
    WF_TRY(wf_image_store_open(&self->store, self->arena, images, WF_IMAGE_STORE_CREATE, err));
    WF_TRY(wf_image_store_scratch(&self->store, err));
    WF_TRY(copy_members(self, fd, err));
    WF_TRY(find_images(self, err));
    return store_images(out, self, given, err);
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

    importer self = {.source = {.read = read_blob, .open = open_layer, .any_platform = true},
                     .arena = arena,
                     .files = wf_map(arena),
                     .links = wf_map(arena)};
    self.last = &self.images;
    wf_value *names = wf_array(arena);
    int status = import(names, &self, images, fd, given.name, err);
    wf_image_store_finish(&self.store);
    *out = names;
    if (status < 0)
        return wf_wrap(err, "cannot import %s", archive);
    return WF_OK;
}
