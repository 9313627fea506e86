#include "cache/artifact.h"

static const char *common_folder(wf_arena *arena, const wf_glob *glob)
{
    const char *base = wf_value_text(wf_value_at(glob->roots, 0));
    struct stat info;
    if (wf_fs_stat(glob->fs, base, true, &info) < 0 || !S_ISDIR(info.st_mode))
        base = wf_path_parent(arena, base);
    WF_EACH(root, glob->roots) {
        while (*base == '/' && !wf_path_within(base, wf_value_text(root->value)))
            base = wf_path_parent(arena, base);
    }
    return base;
}

int wf_artifact_upload(const wf_value **label, wf_arena *arena, const char *folder, wf_upload *upload,
                       wf_error *err)
{
    const char *name = upload->name;
    if (!*name || strpbrk(name, "\":<>|*?\r\n\\/") || wf_word_in(name, ". .."))
        return wf_fail(
            err, WF_EINVAL,
            "the artifact name '%s' is not valid: it must be a plain name, without \" : < > | * ? \\ / "
            "or a line break",
            name);
    WF_TRY(wf_glob_compile(&upload->glob, arena, upload->paths, err));
    upload->glob.follow_roots = true;
    wf_value *fresh = wf_object(arena);
    wf_set_text(arena, fresh, "name", upload->shown_name);
    wf_set_number(arena, fresh, "id", upload->id);
    wf_set_text(arena, fresh, "job", upload->job);
    wf_packing packing = {&upload->glob, common_folder(arena, &upload->glob), upload->plain};
    int status = wf_parcel_save(wf_path_join(arena, folder, wf_digest_name(arena, name)), arena, fresh,
                                &packing, upload->overwrite, err);
    if (status == WF_EEXISTS)
        return wf_fail(err, status,
                       "this run already has an artifact named '%s'; use another name or 'overwrite'", name);
    *label = status == 0 ? fresh : NULL;
    return status == 0 || status == WF_ENOTFOUND ? WF_OK : wf_wrap(err, "artifact '%s'", name);
}

int wf_artifact_find(const wf_value **label, wf_arena *arena, const char *folder, const char *name,
                     wf_error *err)
{
    WF_AUTO_BUF wf_buf names = {0};
    const wf_value *labels = wf_parcel_list(arena, folder);
    WF_EACH(entry, labels) {
        if (wf_streq(wf_path_name(wf_text_at(entry->value, "path")), wf_digest_name(arena, name))) {
            *label = entry->value;
            return WF_OK;
        }
        wf_buf_printf(&names, "%s%s", names.len ? ", " : "", wf_text_at(entry->value, "name"));
    }
    return wf_fail(err, WF_ENOTFOUND, "the run has no artifact named '%s' (it has %s)", name,
                   names.len ? names.ptr : "none");
}
