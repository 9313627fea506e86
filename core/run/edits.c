#include "run/edits.h"

#include "git/edits.h"
#include "run/step.h"

#include <errno.h>
#include <unistd.h>

static const char *patch_path(wf_arena *arena, const wf_setup *setup, const wf_cell *cell)
{
    return wf_format(arena, "%s/edits/%d.patch", setup->record.folder, cell->number);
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

int wf_edits_collect(wf_job_run *job, struct timespec since, wf_error *err)
{
    wf_arena *arena = &job->lane.arena;
    WF_AUTO_BUF wf_buf patch = {0};
    wf_edit_search search = {arena, since, job->trail.edited, .patch = &patch};
    const char *folder = wf_real_path(arena, job->folder);
    pthread_mutex_lock(&job->places.lock);
    wf_span checkouts = wf_span_of(wf_buf_keep(&job->trail.checkouts, arena));
    pthread_mutex_unlock(&job->places.lock);
    if (!checkouts.len) { /* then all that is edited in the workspace counts as new */
        wf_value *empty = wf_object(arena);
        wf_set(arena, empty, "objects", wf_value_get(job->setup->snapshot, "objects"));
        WF_TRY(wf_git_find_edits(
            &search, wf_path_join(arena, folder, wf_path_within(job->folder, job->workspace)), empty, err));
    }
    for (wf_span line; wf_split(&checkouts, '\n', &line) && line.len > 2;) {
        search.is_sparse = line.ptr[0] == '1';
        WF_TRY(wf_git_find_edits(
            &search, wf_path_resolve(arena, folder, wf_strndup(arena, line.ptr + 2, line.len - 2)),
            job->setup->snapshot, err));
    }
    const char *path = patch_path(arena, job->setup, job->cell);
    WF_TRY(wf_arena_check(arena, err));
    if (!patch.len)
        return unlink(path) < 0 && errno != ENOENT ? wf_fail_errno(err, "remove %s", path) : WF_OK;
    job->trail.is_altered = true;
    WF_AUTO_BUF wf_buf masked = {0};
    WF_TRY(wf_make_folders(wf_path_parent(arena, path), 0700, err));
    return wf_replace_file(path, wf_mask(job->setup->masker, &masked, (wf_span){patch.ptr, patch.len}), err);
}

const char *wf_edits_patch(wf_arena *arena, const wf_setup *setup, const wf_cell *cell)
{
    bool may_be_edited = setup->again || setup->debugger.on_failure || setup->debugger.breaks;
    const char *path = patch_path(arena, setup, cell);
    return may_be_edited && wf_exists(path) ? path : NULL;
}
