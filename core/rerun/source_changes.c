#include "rerun/source_changes.h"

#include "git/snapshot.h"

/* Compares the workflow and its modules, where they lie outside the snapshot or are ignored by git. */
static bool has_same_outside_files(wf_arena *arena, wf_session *session, const wf_stored_run *earlier_run)
{
    WF_EACH(file, wf_session_source(session)->outside) {
        WF_AUTO_BUF wf_buf before = {0};
        wf_span now = wf_value_span(file->value);
        wf_error absent;
        const char *copy = wf_format(arena, "%s/files%s", earlier_run->folder, file->key);
        if (wf_read_file(&before, copy, now.len, &absent) < 0 || before.len != now.len ||
            memcmp(wf_buf_text(&before), now.ptr, now.len) != 0)
            return false;
    }
    return true;
}

/* Tells whether anything under `path` has changed after `since`, in milliseconds. A folder's own time shows
 * that a file was added, moved or removed. */
static bool was_written_since(const char *path, double since)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    struct stat info;
    if (lstat(path, &info) < 0 ||
        (double)info.st_mtim.tv_sec * 1e3 + (double)info.st_mtim.tv_nsec / 1e6 > since)
        return true;
    if (!S_ISDIR(info.st_mode))
        return false;
    const wf_value *names = wf_names_in(&arena, path);
    WF_EACH(name, names) {
        const char *inner = wf_value_text(name->value);
        if (!wf_streq(inner, ".git") && was_written_since(wf_path_join(&arena, path, inner), since))
            return true;
    }
    return arena.failed;
}

bool wf_source_has_changed(wf_arena *arena, wf_session *session, const wf_stored_run *earlier_run,
                           bool current)
{
    const wf_run_config *config = wf_session_config(session);
    /* No run keeps a copy of such a folder, so every rerun reads it as it is now. */
    WF_EACH(folder, config->folders) {
        const char *path = wf_real_path(arena, wf_value_text(folder->value));
        if (wf_is_folder(path) && was_written_since(path, wf_number_at(earlier_run->record, "started")))
            return true;
    }
    return !wf_snapshot_is_same(config->snapshot, wf_value_get(earlier_run->record, "snapshot")) ||
           (current && !has_same_outside_files(arena, session, earlier_run));
}

bool wf_source_lacks_files(const wf_stored_run *earlier_run)
{
    return wf_flag_at(earlier_run->imported, "lacks_files") &&
           wf_number_at(earlier_run->imported, "run") == (double)earlier_run->id;
}
