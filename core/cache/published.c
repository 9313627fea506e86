#include "cache/published.h"

#include "cache/artifact.h"
#include "net/atomic_copy.h"

enum { RETRIES_WITH_COPY = 1, TIMEOUT_WITH_COPY = 5000 };

static const char *address_of(const wf_object_store *objects, const char *name)
{
    return wf_format(objects->arena, "%s/%s", objects->shown, name);
}

/* Makes the note that says what a name stands for: {archive: SHA256}, or {files: {PATH: SHA256},
 * executable}. */
static wf_value *note_of(wf_arena *arena, const char *name, const wf_value *label)
{
    wf_value *note = wf_object(arena);
    wf_value *files = wf_map(arena);
    wf_set(arena, files, name, wf_value_get(label, "sha256"));
    if (wf_flag_at(label, "file"))
        wf_set(arena, note, "files", files);
    else
        wf_set(arena, note, "archive", wf_value_get(label, "sha256"));
    wf_set(arena, note, "executable", wf_bool(wf_flag_at(label, "executable")));
    return note;
}

static int publish(wf_publish_target *target, const char *name, const wf_value *label, int fd, wf_error *err)
{
    wf_object_store *objects = &target->objects;
    wf_remote_entry entry = {.stem = name,
                             .label = label,
                             .fd = fd,
                             .replace = true,
                             .progress = wf_format(objects->arena, "uploading '%s'", name)};
    WF_TRY(wf_remote_entry_put(objects, &entry, err));
    /* A stored copy of what was there before must not stand in for this. */
    if (wf_downloads_find_last(objects->arena, &target->store, address_of(objects, name)))
        wf_downloads_note(&target->store, address_of(objects, name), note_of(objects->arena, name, label));
    return WF_OK;
}

int wf_publish_archive(wf_publish_target *target, const char *name, const char *stored_archive, wf_error *err)
{
    wf_arena *arena = target->objects.arena;
    const wf_value *local;
    WF_AUTO_FD int fd = -1;
    WF_TRY(wf_stored_archive_open(&fd, &local, arena, stored_archive, err));
    wf_value *label = wf_object(arena);
    WF_EACH(entry, local) {
        if (wf_word_in(entry->key, "size files sha256 created"))
            wf_set(arena, label, entry->key, entry->value);
    }
    return publish(target, name, label, fd, err);
}

int wf_publish_file(wf_publish_target *target, const char *name, const char *path, wf_error *err)
{
    wf_arena *arena = target->objects.arena;
    WF_AUTO_FD int fd = wf_fs_open(target->objects.fs, path, O_RDONLY | O_NONBLOCK);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return wf_fail_errno(err, "read %s", path);
    wf_hashed_file hashed_file;
    WF_TRY(wf_hashed_file_start(&hashed_file, fd, target->objects.stop, err));
    wf_digest digest = wf_hashed_file_digest(&hashed_file);
    wf_value *label = wf_object(arena);
    wf_set_number(arena, label, "size", (double)hashed_file.size);
    wf_set_number(arena, label, "files", 1);
    wf_set_text(arena, label, "sha256", wf_strdup(arena, digest.hex));
    wf_set_number(arena, label, "created", (double)wf_wall_time());
    wf_set(arena, label, "file", wf_bool(true));
    wf_set(arena, label, "executable", wf_bool(info.st_mode & S_IXUSR));
    return publish(target, name, label, fd, err);
}

/* Reads an artifact's label, or with "" the list of names. With a copy to fall back on, an unreachable server
 * is not waited for long. */
static int read_label_or_names(const wf_value **out, wf_publish_target *target, const char *name,
                               wf_error *err)
{
    wf_object_store *objects = &target->objects;
    const wf_object_store usual = *objects;
    if (wf_downloads_find_last(objects->arena, &target->store, address_of(objects, name))) {
        objects->retries = RETRIES_WITH_COPY;
        objects->timeout = TIMEOUT_WITH_COPY;
    }
    int status;
    if (*name)
        status = wf_remote_entry_label(out, objects, name, err);
    else
        status = wf_remote_entry_list(out, objects, "", err);
    objects->retries = usual.retries;
    objects->timeout = usual.timeout;
    return status;
}

/* Gives the note on what the object store last gave, if `err` says that it cannot be reached. Otherwise the
 * failure stands. */
static int fall_back(const wf_value **note, wf_publish_target *target, const char *name, wf_error *err)
{
    const wf_object_store *objects = &target->objects;
    const char *address = address_of(objects, name);
    if (err->code != WF_EUNREACHABLE)
        return wf_error_code(err);
    *note = wf_downloads_find_last(objects->arena, &target->store, address);
    if (*note) {
        wf_downloads_warn_stale(&target->store, objects->net, address, *note, err);
        return WF_OK;
    }
    if (objects->net->offline)
        return wf_fail(err, WF_EUNREACHABLE,
                       "%s is not stored, and the run is --offline; run the workflow once online to store it",
                       address);
    return wf_error_code(err);
}

int wf_published_names(const wf_value **out, wf_publish_target *target, wf_error *err)
{
    wf_arena *arena = target->objects.arena;
    const wf_value *stems = NULL;
    if (read_label_or_names(&stems, target, "", err) == WF_OK) {
        wf_value *note = wf_object(arena);
        wf_set(arena, note, "names", stems);
        wf_downloads_note(&target->store, address_of(&target->objects, ""), note);
    } else {
        const wf_value *stored;
        WF_TRY(fall_back(&stored, target, "", err));
        stems = wf_value_get(stored, "names");
    }
    wf_value *names = wf_array(arena);
    for (size_t i = wf_value_count(stems); i--;)
        if (wf_artifact_check_name(wf_value_text(wf_value_at(stems, i)), true, err) == WF_OK)
            wf_push(arena, names, wf_value_at(stems, i));
    *out = names;
    return WF_OK;
}

typedef struct object_ref {
    wf_object_store *objects;
    const char *name;
} object_ref;

static int transfer(void *user, const wf_http_sink *sink, wf_error *err)
{
    const object_ref *object = user;
    return object->objects->kind->get(object->objects, object->name, sink,
                                      wf_format(object->objects->arena, "downloading %s", object->name), err);
}

static int store_object(wf_download *out, wf_publish_target *target, const char *name, const char *sha256,
                        wf_error *err)
{
    object_ref object = {.objects = &target->objects, .name = name};
    int status = wf_downloads_get(out, &target->store, sha256, transfer, &object, err);
    if (status == WF_EDAMAGED)
        return wf_wrap(err, "%s is damaged", address_of(&target->objects, name));
    return status;
}

static int store_file(wf_value *files, wf_publish_target *target, const char *name, const char *path,
                      wf_error *err)
{
    if (!wf_path_stays_inside(path))
        return wf_fail(err, WF_EINVAL, "the object '%s' points outside its folder", name);
    wf_download got;
    WF_TRY(store_object(&got, target, name, NULL, err));
    wf_close(&got.fd);
    wf_set_text(target->objects.arena, files, path, wf_strdup(target->objects.arena, got.digest.hex));
    return WF_OK;
}

/* Downloads a file or folder that other tools have put there, which has no digest to check, and gives its
 * note. */
static int store_foreign(const wf_value **out, wf_publish_target *target, const char *name, wf_error *err)
{
    wf_object_store *objects = &target->objects;
    wf_value *note = wf_object(objects->arena);
    wf_value *files = wf_map(objects->arena);
    wf_value *below = wf_map(objects->arena);
    int status = store_file(files, target, name, name, err);
    if (status != WF_ENOTFOUND)
        WF_TRY(status);
    wf_error missing = *err;
    if (status == WF_ENOTFOUND)
        WF_TRY(objects->kind->list(below, objects, wf_format(objects->arena, "%s/", name), err));
    WF_EACH(entry, below) {
        if (!wf_ends_with(entry->key, "/"))
            WF_TRY(store_file(files, target, entry->key, entry->key + strlen(name) + 1, err));
    }
    if (!wf_value_count(files))
        return wf_fail(err, WF_ENOTFOUND, "%s has no artifact named '%s': %s", objects->shown, name,
                       missing.message);
    wf_set(objects->arena, note, "files", files);
    *out = note;
    return WF_OK;
}

/* Downloads a label's content, and gives its note. Content vanishes, or differs, when someone replaces the
 * artifact meanwhile; the new label is then followed. */
static int store_labelled(const wf_value **note, int *content, wf_publish_target *target, const char *name,
                          const wf_value *label, wf_error *err)
{
    wf_arena *arena = target->objects.arena;
    for (int attempts = 3;; attempts--) {
        const char *sha256 = wf_text_at(label, "sha256");
        wf_download got;
        int status = store_object(&got, target, wf_remote_entry_content(arena, name, label), sha256, err);
        if (status == WF_OK) {
            *content = got.fd;
            *note = note_of(arena, name, label);
            return WF_OK;
        }
        if (!attempts || (status != WF_ENOTFOUND && status != WF_EDAMAGED))
            return status;
        wf_error ignored;
        if (wf_remote_entry_label(&label, &target->objects, name, &ignored) < 0 ||
            wf_streq(sha256, wf_text_at(label, "sha256")))
            return status;
    }
}

static int open_stored(int *out, const wf_publish_target *target, const char *sha256, wf_error *err)
{
    if (*out < 0 && wf_downloads_open(out, &target->store, sha256, err) == WF_ENOTFOUND)
        return wf_fail(err, WF_ENOTFOUND, "the stored copy is gone, and %s cannot be reached",
                       target->objects.shown);
    if (*out < 0)
        return wf_error_code(err);
    return WF_OK;
}

/* Writes the files of a note from the store of downloads. `content` is the note's one stored file if that is
 * open already, or else -1. */
static int write_out(wf_publish_target *target, const wf_value *note, int *content, const wf_unpacking *into,
                     wf_error *err)
{
    if (wf_find(note, "archive")) {
        WF_TRY(open_stored(content, target, wf_text_at(note, "archive"), err));
        return wf_unpack(*content, into, err);
    }
    WF_EACH(file, wf_value_get(note, "files")) {
        if (!file->key || !wf_path_stays_inside(file->key))
            return wf_fail(err, WF_EDAMAGED, "the note on the stored copy is damaged");
        wf_atomic_copy copy = {.fs = into->fs,
                               .stop = into->stop,
                               .path = wf_path_join(target->objects.arena, into->base, file->key),
                               .executable = wf_flag_at(note, "executable"),
                               .keeps_same = into->rewriting != NULL};
        WF_TRY(open_stored(content, target, wf_value_text(file->value), err));
        WF_TRY(wf_whole_file(&copy.body, *content, err));
        WF_TRY(wf_atomic_copy_run(&copy, err));
        wf_close(content);
    }
    return WF_OK;
}

int wf_published_take(wf_publish_target *target, const char *name, const wf_unpacking *into, wf_error *err)
{
    const wf_value *label = NULL;
    const wf_value *note = NULL;
    WF_AUTO_FD int content = -1;
    int status = read_label_or_names(&label, target, name, err);
    if (status == WF_OK)
        WF_TRY(store_labelled(&note, &content, target, name, label, err));
    else if (status == WF_ENOTFOUND)
        WF_TRY(store_foreign(&note, target, name, err));
    else
        WF_TRY(fall_back(&note, target, name, err));
    if (status == WF_OK || status == WF_ENOTFOUND)
        wf_downloads_note(&target->store, address_of(&target->objects, name), note);
    return write_out(target, note, &content, into, err);
}
