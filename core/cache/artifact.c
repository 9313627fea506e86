#include "cache/artifact.h"

#include "cache/remote_entry.h"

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

const char *wf_artifact_path(wf_arena *arena, const char *folder, const char *name, const char *to)
{
    const char *identity = name;
    if (to)
        identity = wf_format(arena, "%s\n%s", name, to);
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

int wf_artifact_upload(const wf_value **label, wf_arena *arena, const char *folder, wf_upload *upload,
                       wf_error *err)
{
    const char *name = upload->name;
    wf_value *fresh = wf_object(arena);
    wf_set_text(arena, fresh, "name", upload->shown_name);
    wf_set_number(arena, fresh, "id", upload->id);
    wf_set_text(arena, fresh, "job", upload->job);
    wf_set_text(arena, fresh, "to", upload->shown_to);
    if (upload->withheld)
        wf_set(arena, fresh, "withheld", wf_bool(true));
    wf_packing packing = {.glob = &upload->glob, .plain = upload->plain};
    if (upload->file)
        packing.base = wf_path_parent(arena, upload->file);
    else
        packing.base = common_folder(arena, &upload->glob);
    const char *path = wf_artifact_path(arena, folder, name, upload->to);
    if (upload->overwrite)
        keep_replaced(arena, path);
    int status = wf_stored_archive_save(path, arena, fresh, &packing,
                                        upload->overwrite || is_provisional(arena, path), err);
    if (status == WF_EEXISTS)
        return wf_fail(err, status,
                       "this run already has an artifact named '%s'; use another name or 'overwrite'", name);
    *label = status == WF_OK ? fresh : NULL;
    if (status == WF_OK || status == WF_ENOTFOUND)
        return WF_OK;
    return wf_wrap(err, "artifact '%s'", name);
}

int wf_artifact_find(const wf_value **label, wf_arena *arena, const char *folder, const char *name,
                     wf_error *err)
{
    WF_AUTO_BUF wf_buf names = {0};
    const wf_value *labels = wf_stored_archive_list(arena, folder);
    *label = NULL;
    WF_TRY(wf_arena_check(arena, err));
    WF_EACH(entry, labels) {
        if (wf_find(entry->value, "to") && wf_streq(wf_text_at(entry->value, "name"), name))
            *label = entry->value;
        if (wf_streq(wf_path_name(wf_text_at(entry->value, "path")), wf_digest_name(arena, name))) {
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
