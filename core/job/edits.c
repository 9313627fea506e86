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

/* File times advance in ticks of some milliseconds. Waiting for the next one parts the steps' last writes
 * from the person's first. */
int wf_edits_begin(struct timespec *since, wf_job_run *job, wf_error *err)
{
    struct stat first, now;
    if (utimensat(AT_FDCWD, job->folder, NULL, 0) < 0 || stat(job->folder, &first) < 0)
        return wf_fail_errno(err, "mark the time in %s", job->folder);
    *since = first.st_ctim;
    do {
        usleep(1000);
        if (utimensat(AT_FDCWD, job->folder, NULL, 0) < 0 || stat(job->folder, &now) < 0)
            return wf_fail_errno(err, "mark the time in %s", job->folder);
    } while (now.st_ctim.tv_sec == since->tv_sec && now.st_ctim.tv_nsec == since->tv_nsec);
    return WF_OK;
}

/* The file has the notes first, as comments, which git passes over. */
typedef struct patch {
    const char *path;
    const wf_value *snapshot; /* that the checkouts are compared to */
    struct timespec since;
    wf_value *edited; /* as in wf_edit_search */
    wf_masker *masker;
    bool is_checkout; /* of the folder that is being searched */
    wf_buf notes, diffs;
} patch;

static void add_note(patch *p, const wf_edit *edit, const char *why)
{
    WF_AUTO_BUF wf_buf text = {0}, masked = {0};
    wf_buf_printf(&text, "Edited, but not applied by this patch, as %s: %s\n", why, edit->path);
    if (edit->diff.len && !memmem(edit->diff.ptr, edit->diff.len, BINARY_HUNK, strlen(BINARY_HUNK)))
        wf_buf_add(&text, edit->diff.ptr, edit->diff.len);
    wf_span rest = wf_mask(p->masker, &masked, (wf_span){wf_buf_text(&text), text.len});
    for (wf_span line; wf_split(&rest, '\n', &line);)
        if (line.len)
            wf_buf_printf(&p->notes, "# %.*s\n", (int)line.len, line.ptr);
    p->notes.failed |= text.failed;
}

/* Stars in place of a secret must not be written to the user's checkout. */
static void add_edit(void *user, const wf_edit *edit)
{
    patch *p = user;
    if (edit->not_diffed)
        add_note(p, edit, edit->not_diffed);
    else if (!p->is_checkout)
        add_note(p, edit, "it is outside the checkouts");
    else if (wf_holds_secret(p->masker, edit->added))
        add_note(p, edit, "it holds a secret");
    else
        wf_buf_add(&p->diffs, edit->diff.ptr, edit->diff.len);
}

static int find_edits(patch *p, wf_job_run *job, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    wf_edit_search search = {arena, p->since, p->edited, .found = add_edit, .user = p};
    const char *folder = wf_real_path(arena, job->folder),
               *workspace = wf_path_join(arena, folder, wf_path_within(job->folder, job->workspace));
    pthread_mutex_lock(&job->places.lock);
    wf_span checkouts = wf_span_of(wf_buf_keep(&job->checkpoints.checkouts, arena));
    pthread_mutex_unlock(&job->places.lock);
    bool has_seen_workspace = false;
    p->is_checkout = true;
    for (wf_span line; wf_split(&checkouts, '\n', &line) && line.len > 2;) {
        const char *checkout = wf_path_resolve(arena, folder, wf_strndup(arena, line.ptr + 2, line.len - 2));
        has_seen_workspace |= wf_streq(checkout, workspace);
        search.is_sparse = line.ptr[0] == '1';
        WF_TRY(wf_git_find_edits(&search, checkout, p->snapshot, err));
    }
    wf_value *empty = wf_object(arena);
    wf_set(arena, empty, "objects", wf_value_get(p->snapshot, "objects"));
    p->is_checkout = false;
    return has_seen_workspace ? WF_OK : wf_git_find_edits(&search, workspace, empty, err);
}

static int write_patch(patch *p, wf_job_run *job, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    const char *path = p->path;
    WF_TRY(wf_buf_check(&p->diffs, err));
    wf_buf_add(&p->notes, wf_buf_text(&p->diffs), p->diffs.len);
    WF_TRY(wf_buf_check(&p->notes, err));
    WF_TRY(wf_arena_check(arena, err));
    if (!p->notes.len)
        return unlink(path) < 0 && errno != ENOENT ? wf_fail_errno(err, "remove %s", path) : WF_OK;
    job->checkpoints.is_altered = true;
    WF_TRY(wf_make_folders(wf_path_parent(arena, path), 0700, err));
    return wf_replace_file(path, (wf_span){p->notes.ptr, p->notes.len}, err);
}

/* The job's own masker also hides the braces of a JSON secret, which most code has. So this one is made of
 * the run's secrets and those that the steps masked, unless those are too many to copy. */
static int collect(patch p, wf_job_run *job, wf_error *err)
{
    const wf_value *found = wf_masker_save(job->masker, &job->sequence.arena);
    wf_masker *made = wf_masker_new(wf_session_masker(job->session));
    if (!made)
        return wf_fail_memory(err);
    p.masker = found ? made : job->masker;
    int status = found ? wf_masker_restore(made, found, err) : WF_OK;
    if (status == 0 && (status = find_edits(&p, job, err)) == 0)
        status = write_patch(&p, job, err);
    wf_buf_free(&p.notes);
    wf_buf_free(&p.diffs);
    wf_masker_free(made);
    return status;
}

int wf_edits_collect(wf_job_run *job, struct timespec since, wf_error *err)
{
    const char *path = patch_path(&job->sequence.arena, job->config, job->cell);
    return collect((patch){path, job->config->snapshot, since, job->checkpoints.edited}, job, err);
}

int wf_edits_back_up(wf_job_run *job, const wf_value *snapshot, struct timespec since, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    const char *path =
        wf_format(arena, "%s/edits/%d.before.patch", job->config->record.folder, job->cell->number);
    wf_value *edited = wf_map(arena);
    wf_extend(arena, edited, job->checkpoints.edited);
    WF_TRY(collect((patch){path, snapshot, since, edited}, job, err));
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
    bool has_notes = *wf_buf_text(&text) == '#';
    const char *diffs = has_notes ? strstr(text.ptr, "\ndiff --git ") : wf_buf_text(&text);
    return (wf_patch_summary){diffs ? wf_digest_name(arena, diffs + has_notes) : NULL, has_notes};
}

const char *wf_edits_patch(wf_arena *arena, const wf_run_config *config, const wf_cell *cell)
{
    bool may_be_edited = config->is_rerun || config->debugger.on_failure || config->debugger.breaks;
    const char *path = patch_path(arena, config, cell);
    return may_be_edited && wf_exists(path) ? path : NULL;
}
