#include "cache/artifact.h"

#include "cache/archive_reader.h"
#include "cache/remote_entry.h"
#include "net/atomic_copy.h"

#include <stdio.h>

enum { LONGEST_PUBLISHED_NAME = 200 };

static const char *common_folder(wf_arena *arena, const wf_glob *glob)
{
    const char *base = wf_value_text(wf_value_at(glob->roots, 0));
    struct stat info;
    bool is_known = wf_fs_stat(glob->fs, base, true, &info) == 0;
    if (!is_known)
        wf_note_resource_error(arena);
    if (!is_known || !S_ISDIR(info.st_mode))
        base = wf_path_parent(arena, base);
    WF_EACH(root, glob->roots) {
        while (*base == '/' && !wf_path_within(base, wf_value_text(root->value)))
            base = wf_path_parent(arena, base);
    }
    return base;
}

int wf_artifact_check_name(const char *name, bool published, wf_error *err)
{
    if (!*name || strpbrk(name, "\":<>|*?\r\n\\/") || wf_word_in(name, ". .."))
        return wf_fail(
            err, WF_EINVAL,
            "the artifact name '%s' is not valid: it must be a plain name, without \" : < > | * ? \\ / "
            "or a line break",
            name);
    if (published && (strlen(name) > LONGEST_PUBLISHED_NAME || wf_starts_with(name, ".wfrun-") ||
                      wf_ends_with(name, WF_LABEL_SUFFIX)))
        return wf_fail(
            err, WF_EINVAL,
            "the artifact name '%s' is not valid in another place: it must have at most %d bytes, and "
            "neither start with .wfrun- nor end with " WF_LABEL_SUFFIX,
            name, LONGEST_PUBLISHED_NAME);
    return WF_OK;
}

typedef struct file_count {
    wf_arena *arena;
    const char *first;
    size_t count;
} file_count;

static int count_file(const wf_glob_hit *hit, void *user, wf_error *err)
{
    (void)err;
    file_count *files = user;
    if (S_ISDIR(hit->info->st_mode))
        return WF_OK;
    if (!files->count)
        files->first = wf_strdup(files->arena, hit->path);
    files->count++;
    return WF_OK;
}

int wf_artifact_prepare(wf_upload *upload, wf_arena *arena, wf_error *err)
{
    WF_TRY(wf_glob_compile(&upload->glob, arena, upload->paths, err));
    upload->glob.follow_roots = true;
    file_count files = {.arena = arena};
    if (upload->single) {
        upload->glob.follow_links = true;
        WF_TRY(wf_glob_walk(&upload->glob, count_file, &files, err));
    }
    if (files.count > 1)
        return wf_fail(err, WF_EINVAL, "with 'archive: false' the path must match one file, but matches %zu",
                       files.count);
    upload->file = files.first;
    if (files.first)
        upload->name = wf_path_name(files.first);
    return wf_artifact_check_name(upload->name, upload->to != NULL, err);
}

const wf_value *wf_artifact_list(wf_arena *arena, const char *folder, const char *workflow)
{
    const wf_value *all = wf_stored_archive_list(arena, folder);
    wf_value *own = wf_array(arena);
    WF_EACH(label, all) {
        if (wf_streq(wf_text_at(label->value, "workflow"), workflow ? workflow : ""))
            wf_push(arena, own, label->value);
    }
    return own;
}

static const char *full_name(wf_arena *arena, const char *workflow, const char *name)
{
    return workflow ? wf_format(arena, "%s/%s", workflow, name) : name;
}

const char *wf_artifact_full_name(wf_arena *arena, const wf_value *label)
{
    return full_name(arena, wf_get_text(label, "workflow"), wf_text_at(label, "name"));
}

const char *wf_artifact_path(wf_arena *arena, const char *folder, const char *workflow, const char *name,
                             const char *to)
{
    const char *identity = full_name(arena, workflow, name);
    if (to)
        identity = wf_format(arena, "%s\n%s", identity, to);
    return wf_path_join(arena, folder, wf_digest_name(arena, identity));
}

/* Whether the artifact at `path` came from GitHub. GitHub does not say which job made an artifact, so such a
 * one gives way to a job that makes it anew. */
static bool is_provisional(wf_arena *arena, const char *path)
{
    return wf_flag_at(wf_stored_archive_label(arena, path), "provisional");
}

const char *wf_replaced_artifacts(wf_arena *arena, const char *folder)
{
    return wf_path_join(arena, wf_path_parent(arena, folder), "replaced");
}

static const char *replaced_path(wf_arena *arena, const char *path, double id)
{
    return wf_format(arena, "%s/%s.%.0f", wf_replaced_artifacts(arena, wf_path_parent(arena, path)),
                     wf_path_name(path), id);
}

/* Gives the id of the artifact at `path`, or 0 if there is none. */
static double id_at(wf_arena *arena, const char *path)
{
    return wf_number_at(wf_stored_archive_label(arena, path), "id");
}

int wf_artifact_adopt(wf_arena *arena, const char *folder, const wf_value *label, wf_error *err)
{
    const char *from = wf_text_at(label, "path");
    const char *name = wf_path_name(from);
    const char *path = wf_format(arena, "%s/%.*s", folder, (int)strcspn(name, "."), name);
    double own = wf_number_at(label, "id");
    double present = id_at(arena, path);
    if (present > own)
        return wf_link_tree(from, replaced_path(arena, path, own), err);
    if (present > 0 && present < own) {
        WF_TRY(wf_link_tree(path, replaced_path(arena, path, present), err));
        WF_TRY(wf_stored_archive_remove(path, err));
    }
    return wf_link_tree(from, path, err);
}

/* Links the artifact at `path`, if there is one, among the replaced ones. */
static void keep_replaced(wf_arena *arena, const char *path)
{
    double id = id_at(arena, path);
    wf_error lost; /* another job may be replacing it too */
    if (id > 0 && wf_link_tree(path, replaced_path(arena, path, id), &lost) < 0)
        wf_discard_tree(replaced_path(arena, path, id));
}

int wf_artifact_delete(wf_arena *arena, const wf_value *label, wf_error *err)
{
    keep_replaced(arena, wf_text_at(label, "path"));
    return wf_stored_archive_remove(wf_text_at(label, "path"), err);
}

bool wf_artifacts_expire(wf_arena *arena, const char *folder, double age, double usual_days, uint64_t *freed)
{
    wf_value *labels = wf_stored_archive_list(arena, folder);
    wf_extend(arena, labels, wf_stored_archive_list(arena, wf_replaced_artifacts(arena, folder)));
    bool is_any_left = arena->failed;
    WF_EACH(entry, labels) {
        double days = wf_number_at(entry->value, "retention_days");
        wf_error ignored;
        if (age < (days > 0 ? days : usual_days))
            is_any_left = true;
        else if (wf_stored_archive_remove(wf_text_at(entry->value, "path"), &ignored) == WF_OK)
            *freed += (uint64_t)wf_number_at(entry->value, "size");
    }
    return is_any_left;
}

static int fail_name_in_use(const char *name, wf_error *err)
{
    return wf_fail(err, WF_EEXISTS,
                   "this run already has an artifact named '%s'; use another name or 'overwrite'", name);
}

int wf_artifact_check_unused(wf_arena *arena, const char *folder, const char *workflow, const char *name,
                             wf_error *err)
{
    const char *path = wf_artifact_path(arena, folder, workflow, name, NULL);
    if (wf_exists(path) && !is_provisional(arena, path))
        return fail_name_in_use(name, err);
    return WF_OK;
}

static wf_value *new_label(wf_arena *arena, const wf_upload *upload)
{
    wf_value *label = wf_object(arena);
    wf_set_text(arena, label, "name", upload->shown_name);
    wf_set_number(arena, label, "id", upload->id);
    wf_set_text(arena, label, "job", upload->job);
    wf_set_text(arena, label, "workflow", upload->workflow);
    wf_set_text(arena, label, "to", upload->shown_to);
    if (upload->withheld)
        wf_set(arena, label, "withheld", wf_bool(true));
    if (upload->is_part)
        wf_set(arena, label, "part", wf_bool(true));
    if (upload->is_provisional)
        wf_set(arena, label, "provisional", wf_bool(true));
    if (upload->retention_days > 0)
        wf_set_number(arena, label, "retention_days", upload->retention_days);
    return label;
}

static const char *path_for(wf_arena *arena, const char *folder, const wf_upload *upload)
{
    const char *place = upload->to;
    if (upload->is_part)
        place = wf_format(arena, "part %.0f", upload->id);
    return wf_artifact_path(arena, folder, upload->workflow, upload->name, place);
}

/* Stores an upload under its name: the files of `packing`, or else the archive `zip`. */
static int store(wf_value *label, wf_arena *arena, const char *folder, const wf_upload *upload,
                 const wf_packing *packing, const wf_received_file *zip, wf_error *err)
{
    const char *path = path_for(arena, folder, upload);
    if (upload->overwrite)
        keep_replaced(arena, path);
    bool replace = upload->overwrite || is_provisional(arena, path);
    int status;
    if (packing)
        status = wf_stored_archive_save(path, arena, label, packing, replace, err);
    else
        status = wf_stored_archive_take(path, arena, label, zip, replace, err);
    return status == WF_EEXISTS ? fail_name_in_use(upload->name, err) : status;
}

int wf_artifact_copy(const wf_value **copy, wf_arena *arena, const char *folder, const wf_value *label,
                     wf_upload upload, wf_error *err)
{
    WF_AUTO_DRAFT wf_draft_folder draft = {0};
    WF_TRY(wf_draft_folder_open(&draft, arena, folder, err));
    const char *linked = wf_path_join(arena, draft.path, "archive");
    wf_received_file file;
    WF_TRY(wf_link_tree(wf_stored_archive_file(arena, wf_text_at(label, "path"), label), linked, err));
    WF_TRY(wf_received_file_read(&file, linked, upload.glob.stop, err));
    upload.name = upload.shown_name = wf_text_at(label, "name");
    if (!wf_streq(file.digest.hex, wf_text_at(label, "sha256")))
        return wf_fail(err, WF_EDAMAGED, "the artifact '%s' is damaged", upload.name);
    upload.is_part = wf_flag_at(label, "part");
    wf_value *fresh = new_label(arena, &upload);
    wf_extend(arena, fresh, wf_pick(arena, label, "retention_days files zip unarchived digest"));
    WF_TRY(store(fresh, arena, folder, &upload, NULL, &file, err));
    wf_set_text(arena, fresh, "path", path_for(arena, folder, &upload));
    *copy = fresh;
    return WF_OK;
}

/* Notes in a label that GitHub would serve the artifact's one file as it is, with this digest. */
static void mark_unarchived(wf_arena *arena, wf_value *label, const wf_digest *digest)
{
    wf_set(arena, label, "unarchived", wf_bool(true));
    wf_set_text(arena, label, "digest", wf_strdup(arena, digest->hex));
}

int wf_artifact_upload(const wf_value **label, wf_arena *arena, const char *folder, wf_upload *upload,
                       wf_error *err)
{
    wf_value *fresh = new_label(arena, upload);
    wf_packing packing = {.glob = &upload->glob, .plain = upload->plain};
    if (upload->file)
        packing.base = wf_path_parent(arena, upload->file);
    else
        packing.base = common_folder(arena, &upload->glob);
    if (upload->file && upload->plain) {
        WF_AUTO_FD int fd = wf_fs_open(upload->glob.fs, upload->file, O_RDONLY | O_NONBLOCK);
        wf_hashed_file hashed_file;
        if (fd < 0)
            return wf_fail_errno(err, "read %s", upload->file);
        WF_TRY(wf_hashed_file_start(&hashed_file, fd, upload->glob.stop, err));
        wf_digest digest = wf_hashed_file_digest(&hashed_file);
        mark_unarchived(arena, fresh, &digest);
    }
    int status = store(fresh, arena, folder, upload, &packing, NULL, err);
    *label = status == WF_OK ? fresh : NULL;
    if (status == WF_OK || status == WF_ENOTFOUND)
        return WF_OK;
    return status == WF_EEXISTS ? status : wf_wrap(err, "artifact '%s'", upload->name);
}

/* Checks the name and kind of a zip archive's entry, and counts it if it is a file. */
static int check_zip_entry(void *files, struct archive *archive, struct archive_entry *entry, wf_error *err)
{
    (void)archive;
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *name = dl_archive_entry_pathname(entry);
    bool is_folder = dl_archive_entry_filetype(entry) == AE_IFDIR;
    const char *bare = wf_starts_with(name, "./") ? name + 2 : name;
    if (is_folder && wf_ends_with(bare, "/"))
        bare = wf_strndup(&arena, bare, strlen(bare) - 1);
    WF_TRY(wf_arena_check(&arena, err));
    if (!is_folder && dl_archive_entry_filetype(entry) != AE_IFREG)
        return wf_fail(err, WF_EINVAL, "its entry '%s' is no plain file or folder", name);
    if (!wf_path_stays_inside(bare) && !(is_folder && wf_streq(name, "./")))
        return wf_fail(err, WF_EINVAL, "its entry '%s' points outside its folder", name);
    *(double *)files += !is_folder;
    return WF_OK;
}

static int receive_unarchived(wf_value *label, wf_arena *arena, const char *folder, const wf_upload *upload,
                              const wf_received_file *file, wf_error *err)
{
    WF_AUTO_DRAFT wf_draft_folder draft = {0};
    WF_TRY(wf_draft_folder_open(&draft, arena, folder, err));
    if (rename(file->path, wf_path_join(arena, draft.path, upload->name)) < 0)
        return wf_fail_errno(err, "store the file '%s'", upload->name);
    wf_glob glob = {.fs = &wf_host_fs, .base = draft.path, .stop = upload->glob.stop, .depth = WF_GLOB_WHOLE};
    WF_TRY(wf_glob_compile(&glob, arena, ".", err));
    mark_unarchived(arena, label, &file->digest);
    wf_packing packing = {.glob = &glob, .base = wf_value_text(wf_value_at(glob.roots, 0)), .plain = true};
    return store(label, arena, folder, upload, &packing, NULL, err);
}

int wf_artifact_receive(const wf_value **label, wf_arena *arena, const char *folder, const wf_upload *upload,
                        const wf_received_file *file, wf_error *err)
{
    wf_value *fresh = new_label(arena, upload);
    *label = fresh;
    WF_AUTO_FD int fd = open(file->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return wf_fail_errno(err, "read %s", file->path);
    if (upload->single || !wf_is_zip(fd))
        return receive_unarchived(fresh, arena, folder, upload, file, err);
    double files = 0;
    int status = wf_archive_read(fd, upload->glob.stop, check_zip_entry, &files, err);
    /* A client gives a user's own .zip, which may hold anything, the same type as an archive of its making.
     */
    if (status == WF_EINVAL && wf_ends_with(upload->name, ".zip"))
        return receive_unarchived(fresh, arena, folder, upload, file, err);
    WF_TRY(status);
    wf_set(arena, fresh, "zip", wf_bool(true));
    wf_set_number(arena, fresh, "files", files);
    wf_set_text(arena, fresh, "digest", wf_strdup(arena, file->digest.hex));
    return store(fresh, arena, folder, upload, NULL, file, err);
}

bool wf_artifact_is_zip(wf_arena *arena, const wf_value *label)
{
    return !wf_flag_at(label, "unarchived") ||
           wf_ends_with(wf_lower_ascii(arena, wf_span_of(wf_text_at(label, "name"))), ".zip");
}

int wf_artifact_serve(wf_served_artifact *out, wf_arena *arena, const wf_value *label,
                      const wf_draft_folder *drafts, const wf_stop *stop, wf_error *err)
{
    const char *path = wf_text_at(label, "path");
    WF_AUTO_FD int archive = -1;
    WF_TRY(wf_stored_archive_open_checked(&archive, &label, arena, path, stop, err));
    bool is_unarchived = wf_flag_at(label, "unarchived");
    *out = (wf_served_artifact){.file = wf_stored_archive_file(arena, path, label),
                                .name = wf_text_at(label, "name"),
                                .is_zip = wf_artifact_is_zip(arena, label)};
    if (!is_unarchived && !wf_ends_with(out->name, ".zip"))
        out->name = wf_format(arena, "%s.zip", out->name);
    if (wf_flag_at(label, "zip"))
        return wf_arena_check(arena, err);
    WF_AUTO_FD int converted = -1;
    WF_TRY(wf_open_draft_file(&converted, &out->file, arena, drafts->path, err));
    wf_repacking repacking = {.format = is_unarchived ? WF_BARE_FILE : WF_ZIP, .stop = stop};
    return wf_repack(converted, archive, &repacking, err);
}

int wf_artifact_download(wf_arena *arena, const wf_value *label, const wf_unpacking *into, bool unzip,
                         wf_error *err)
{
    const char *path = wf_text_at(label, "path");
    unzip = unzip && wf_artifact_is_zip(arena, label);
    /* The stored archive has the files of a zip archive, or else the one file that is served as it is. */
    if (unzip != wf_flag_at(label, "unarchived"))
        return wf_stored_archive_unpack(path, into, err);
    WF_AUTO_DRAFT wf_draft_folder drafts = {0};
    wf_served_artifact served;
    WF_TRY(wf_draft_folder_open(&drafts, arena, wf_path_parent(arena, path), err));
    WF_TRY(wf_artifact_serve(&served, arena, label, &drafts, into->stop, err));
    WF_AUTO_FD int fd = open(served.file, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return wf_fail_errno(err, "read %s", served.file);
    if (unzip && !wf_is_zip(fd))
        return wf_fail(err, WF_EINVAL, "it is no zip archive; 'skip-decompress' downloads it as it is");
    if (unzip)
        return wf_unpack(fd, into, err);
    wf_atomic_copy copy = {.fs = into->fs,
                           .stop = into->stop,
                           .path = wf_path_join(arena, into->base, served.name),
                           .keeps_same = into->rewriting != NULL};
    WF_TRY(wf_whole_file(&copy.body, fd, err));
    return wf_atomic_copy_run(&copy, err);
}

int wf_artifact_find(const wf_value **label, wf_arena *arena, const char *folder, const char *workflow,
                     const char *name, wf_error *err)
{
    WF_AUTO_BUF wf_buf names = {0};
    const wf_value *labels = wf_artifact_list(arena, folder, workflow);
    const char *path = wf_artifact_path(arena, folder, workflow, name, NULL);
    *label = NULL;
    WF_TRY(wf_arena_check(arena, err));
    WF_EACH(entry, labels) {
        if (wf_streq(wf_text_at(entry->value, "name"), name))
            *label = entry->value;
        if (wf_streq(wf_text_at(entry->value, "path"), path)) {
            *label = entry->value;
            return WF_OK;
        }
        wf_buf_printf(&names, "%s%s", names.len ? ", " : "", wf_text_at(entry->value, "name"));
    }
    if (*label)
        return WF_OK;
    return wf_fail(err, WF_ENOTFOUND, "the run has no artifact named '%s' (it has %s)", name,
                   names.len ? names.ptr : "none");
}
