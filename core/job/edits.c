#include "job/edits.h"

#include "base/digest.h"
#include "git/edits.h"
#include "job/debug_parts.h"

#include <errno.h>
#include <unistd.h>

#define BINARY_HUNK "\nGIT binary patch\n"

static const char *patch_path(wf_arena *arena, const wf_run_config *config, const wf_cell *cell)
{
    return wf_format(arena, "%s/edits/%d.patch", config->record.folder, cell->number);
}

/* Touches a folder, and gives the time that its file system has put on it. */
static int mark_time(struct timespec *out, const char *folder, wf_error *err)
{
    struct stat info;
    if (utimensat(AT_FDCWD, folder, NULL, 0) < 0 || stat(folder, &info) < 0)
        return wf_fail_errno(err, "mark the time in %s", folder);
    *out = info.st_ctim;
    return WF_OK;
}

/* File times advance in ticks of some milliseconds. Waiting for the next one parts the steps' last writes
 * from the person's first. */
int wf_edits_begin(struct timespec *since, wf_job_run *job, wf_error *err)
{
    WF_TRY(mark_time(since, job->folder, err));
    struct timespec now;
    do {
        usleep(1000);
        WF_TRY(mark_time(&now, job->folder, err));
    } while (now.tv_sec == since->tv_sec && now.tv_nsec == since->tv_nsec);
    return WF_OK;
}

/* A patch that is being made. Its file has the notes first, as comments, which git passes over. */
typedef struct patch_draft {
    const char *path;
    const wf_value *snapshot; /* that the checkouts are compared to */
    struct timespec since;
    wf_value *edited; /* as in wf_edit_search */
    wf_masker *masker;
    bool is_checkout; /* of the folder that is being searched */
    wf_buf notes, diffs;
} patch_draft;

/* Notes an edit that the patch cannot apply, with its masked diff unless that is binary. */
static void add_note(patch_draft *patch, const wf_edit *edit, const char *why)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_AUTO_BUF wf_buf masked = {0};
    wf_buf_printf(&text, "Edited, but not applied by this patch, as %s: %s\n", why, edit->path);
    if (edit->diff.len && !memmem(edit->diff.ptr, edit->diff.len, BINARY_HUNK, strlen(BINARY_HUNK)))
        wf_buf_add(&text, edit->diff.ptr, edit->diff.len);
    wf_span rest = wf_mask(patch->masker, &masked, (wf_span){wf_buf_text(&text), text.len});
    for (wf_span line; wf_split(&rest, '\n', &line);)
        if (line.len)
            wf_buf_printf(&patch->notes, "# %.*s\n", (int)line.len, line.ptr);
    if (text.failed)
        patch->notes.failed = true;
}

/* Adds an edit to the patch. One with a secret is only noted: stars must not reach the user's checkout. */
static void add_edit(void *user, const wf_edit *edit)
{
    patch_draft *patch = user;
    if (edit->not_diffed)
        add_note(patch, edit, edit->not_diffed);
    else if (!patch->is_checkout)
        add_note(patch, edit, "it is outside the checkouts");
    else if (wf_holds_secret(patch->masker, edit->added))
        add_note(patch, edit, "it holds a secret");
    else
        wf_buf_add(&patch->diffs, edit->diff.ptr, edit->diff.len);
}

/* Adds the edits in each of the job's checkouts, and notes those in a workspace that is none. */
static int find_edits(patch_draft *patch, wf_job_run *job, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    wf_edit_search search = {
        .arena = arena, .since = patch->since, .edited = patch->edited, .found = add_edit, .user = patch};
    const char *folder = wf_real_path(arena, job->folder);
    const char *workspace = wf_path_join(
        arena, folder, wf_path_within(job->folder, wf_job_host_path(arena, job, job->workspace)));
    pthread_mutex_lock(&job->places.lock);
    wf_span checkouts = wf_span_of(wf_buf_keep(&job->checkpoints.checkouts, arena));
    pthread_mutex_unlock(&job->places.lock);
    bool has_seen_workspace = false;
    patch->is_checkout = true;
    for (wf_span line; wf_split(&checkouts, '\n', &line) && line.len > 2;) {
        const char *checkout = wf_path_resolve(arena, folder, wf_strndup(arena, line.ptr + 2, line.len - 2));
        if (wf_streq(checkout, workspace))
            has_seen_workspace = true;
        search.is_sparse = line.ptr[0] == '1';
        WF_TRY(wf_git_find_edits(&search, checkout, patch->snapshot, err));
    }
    wf_value *empty = wf_object(arena);
    wf_set(arena, empty, "objects", wf_value_get(patch->snapshot, "objects"));
    patch->is_checkout = false;
    if (has_seen_workspace)
        return WF_OK;
    return wf_git_find_edits(&search, workspace, empty, err);
}

/* Writes the patch's file, or removes that if there are no edits. */
static int write_patch(patch_draft *patch, wf_job_run *job, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    const char *path = patch->path;
    WF_TRY(wf_buf_check(&patch->diffs, err));
    wf_buf_add(&patch->notes, wf_buf_text(&patch->diffs), patch->diffs.len);
    WF_TRY(wf_buf_check(&patch->notes, err));
    WF_TRY(wf_arena_check(arena, err));
    if (!patch->notes.len) {
        if (unlink(path) < 0 && errno != ENOENT)
            return wf_fail_errno(err, "remove %s", path);
        return WF_OK;
    }
    job->checkpoints.is_altered = true;
    WF_TRY(wf_make_folders(wf_path_parent(arena, path), 0700, err));
    return wf_replace_file(path, (wf_span){patch->notes.ptr, patch->notes.len}, err);
}

/* Finds the edits and writes their patch. The job's own masker also hides the braces of a JSON secret, which
 * most code has. So the patch gets one with the run's secrets and those that the steps masked, unless those
 * are too many to copy. */
static int collect(patch_draft *patch, wf_job_run *job, wf_error *err)
{
    const wf_value *masked_by_steps = wf_masker_save(job->masker, &job->sequence.arena);
    wf_masker *masker = wf_masker_new(wf_session_masker(job->session));
    if (!masker)
        return wf_fail_memory(err);
    int status = WF_OK;
    patch->masker = job->masker;
    if (masked_by_steps) {
        patch->masker = masker;
        status = wf_masker_restore(masker, masked_by_steps, err);
    }
    if (status == 0)
        status = find_edits(patch, job, err);
    if (status == 0)
        status = write_patch(patch, job, err);
    wf_buf_free(&patch->notes);
    wf_buf_free(&patch->diffs);
    wf_masker_free(masker);
    return status;
}

int wf_edits_collect(wf_job_run *job, struct timespec since, wf_error *err)
{
    const char *path = patch_path(&job->sequence.arena, job->config, job->cell);
    patch_draft patch = {
        .path = path, .snapshot = job->config->snapshot, .since = since, .edited = job->checkpoints.edited};
    return collect(&patch, job, err);
}

int wf_edits_back_up(wf_job_run *job, const wf_value *snapshot, struct timespec since, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    const char *path =
        wf_format(arena, "%s/edits/%d.before.patch", job->config->record.folder, job->cell->number);
    wf_value *edited = wf_map(arena);
    wf_extend(arena, edited, job->checkpoints.edited);
    patch_draft patch = {.path = path, .snapshot = snapshot, .since = since, .edited = edited};
    WF_TRY(collect(&patch, job, err));
    if (wf_exists(path))
        wf_emit_message(wf_session_events(job->session), job->masker, "notice",
                        "files that you changed in your checkout replace those in the workspace of %s; "
                        "the edits that were made there are saved in %s",
                        job->cell->name, path);
    return WF_OK;
}

wf_patch_summary wf_edits_summary(wf_arena *arena, const char *path)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error gone;
    if (wf_read_file(&text, path, SIZE_MAX / 2, &gone) < 0)
        return (wf_patch_summary){.has_notes = true};
    if (*wf_buf_text(&text) != '#')
        return (wf_patch_summary){.digest = wf_digest_name(arena, wf_buf_text(&text))};
    const char *end_of_notes = strstr(text.ptr, "\ndiff --git ");
    if (!end_of_notes)
        return (wf_patch_summary){.has_notes = true};
    return (wf_patch_summary){.digest = wf_digest_name(arena, end_of_notes + 1), .has_notes = true};
}

const char *wf_edits_patch(wf_arena *arena, const wf_run_config *config, const wf_cell *cell)
{
    bool may_be_edited = config->is_rerun || config->debugger.on_failure || config->debugger.breaks;
    const char *path = patch_path(arena, config, cell);
    if (!may_be_edited || !wf_exists(path))
        return NULL;
    return path;
}
