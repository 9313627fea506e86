/* Mounts what --share and --mount grant, and makes the grants in the user's home appear in the job's. */
#include "job/internal.h"
#include "process/subids.h"

/* Where a box has the files that links in its home lead to. They are not in the home itself, since that stays
 * if the job is kept. */
#define COPIES "/run/wfrun-home"

enum { MAX_COPIED = 1 << 20 };

static bool is_in_any(wf_arena *arena, const wf_value *paths, const char *real)
{
    WF_EACH(path, paths) {
        if (wf_path_within(wf_real_path(arena, wf_value_text(path->value)), real))
            return true;
    }
    return false;
}

bool wf_is_granted(wf_arena *arena, const wf_job_run *job, const char *real, bool writable)
{
    return is_in_any(arena, job->config->mounts, real) ||
           (!writable && is_in_any(arena, job->config->shares, real));
}

int wf_add_home_file(wf_mounts *mounts, const wf_job_run *job, const char *home, const char *path,
                     wf_span text, mode_t mode, wf_error *err)
{
    wf_arena *arena = mounts->arena;
    const char *copies = wf_path_join(arena, job->places.layers, "volumes/home");
    const char *copy = wf_path_join(arena, copies, path);
    if (!wf_mounts_cover(mounts, WF_WRITABLE, COPIES)) {
        WF_TRY(wf_remove_owned(copies, err)); /* a job that was killed may have left links there */
        WF_TRY(wf_make_folders(wf_path_parent(arena, copies), 0700, err));
    }
    WF_TRY(wf_make_folders(wf_path_parent(arena, copy), 0755, err));
    WF_TRY(wf_write_file(copy, text, err));
    chmod(copy, mode | S_IWUSR);
    wf_mounts_add(mounts, WF_WRITABLE, copies, COPIES);
    wf_mounts_add(mounts, WF_LINK, wf_path_join(arena, COPIES, path), wf_path_join(arena, home, path));
    return WF_OK;
}

void wf_cover_other_jobs(wf_mounts *mounts, const wf_job_run *job, const char *source, const char *target)
{
    wf_arena *arena = mounts->arena;
    const wf_run_config *config = job->config;
    const char *folders[] = {wf_path_parent(arena, config->record.work),
                             wf_path_join(arena, config->store.state, "work"), NULL};
    if (config->commands)
        folders[2] = wf_path_parent(arena, wf_path_parent(arena, config->commands));
    for (size_t i = 0; i < WF_COUNT(folders) && folders[i]; i++) {
        const char *inside = wf_path_within(source, wf_real_path(arena, folders[i]));
        if (inside && *inside)
            wf_mounts_add(mounts, WF_SCRATCH, "mode=755", wf_path_join(arena, target, inside));
    }
}

/* The work of mounting the grants for one box. */
typedef struct grants {
    wf_mounts *mounts;
    const wf_job_run *job;
    const char *home; /* the box's, or NULL if nothing is to appear there */
    bool is_sandbox;
    wf_error *err;
} grants;

/* Gives the way from the user's home to an absolute path, or NULL if the path is not in it. */
static const char *path_in_home(const grants *self, const char *path)
{
    wf_arena *arena = self->mounts->arena;
    const char *home = wf_text_at(self->job->config->machine_env, "HOME");
    if (!self->home || *home != '/' || !home[1])
        return NULL;
    const char *inside = wf_path_within(wf_path_resolve(arena, "/", home), path);
    if (inside)
        return inside;
    return wf_path_within(wf_real_path(arena, home), path);
}

/* Tells whether a box's home has this folder of its own, or will have. */
static bool is_made_in_home(const char *relative)
{
    return !*relative || wf_word_in(relative, ".local .local/bin .cargo .cargo/bin work");
}

/* Tells whether a path from the home is in ~/work/REPO, or in one of the runner's folders beside that. */
static bool is_in_work_folders(const grants *self, const char *relative)
{
    wf_arena *arena = self->mounts->arena;
    const char *repository = wf_path_join(arena, "work", wf_path_name(self->job->workspace));
    return wf_starts_with(relative, "work/_") || wf_path_within(repository, relative);
}

/* Makes a granted path appear at `relative` in the box's home. */
static int add_to_home(const grants *self, const char *path, const char *relative, bool is_writable)
{
    wf_arena *arena = self->mounts->arena;
    struct stat info;
    if (is_in_work_folders(self, relative) || stat(path, &info) < 0)
        return WF_OK;
    if (S_ISDIR(info.st_mode) && is_made_in_home(relative)) {
        const wf_value *names = wf_names_in(arena, path);
        WF_EACH(entry, names) {
            const char *name = wf_value_text(entry->value);
            const char *inner = wf_path_join(arena, path, name);
            /* A link may lead out of what is granted, so it is not followed here. */
            if (lstat(inner, &info) == 0)
                WF_TRY(add_to_home(self, inner, wf_path_join(arena, relative, name),
                                   is_writable || S_ISLNK(info.st_mode)));
        }
        return WF_OK;
    }
    WF_AUTO_BUF wf_buf text = {0};
    wf_error unread;
    if (!is_writable && S_ISREG(info.st_mode) && wf_read_file(&text, path, MAX_COPIED, &unread) == 0)
        return wf_add_home_file(self->mounts, self->job, self->home, relative,
                                (wf_span){wf_buf_text(&text), text.len}, info.st_mode & 0777, self->err);
    const char *link = wf_path_join(arena, self->home, relative);
    if (!wf_streq(link, path))
        wf_mounts_add(self->mounts, WF_LINK, path, link);
    return WF_OK;
}

static int add_grant(const grants *self, wf_mount_kind kind, const char *path)
{
    wf_mounts *mounts = self->mounts;
    /* A sandbox has the machine's paths, links and all. An image has links of its own. */
    const char *real = wf_real_path(mounts->arena, path);
    const char *target = path;
    if (self->is_sandbox && wf_follow_links(mounts, path))
        target = real;
    if (!wf_exists(real))
        return wf_fail(self->err, WF_ENOTFOUND, "%s is granted to the job, but is not on this machine", path);
    if (kind == WF_LAYERED && !wf_can_layer(real))
        kind = WF_READ_ONLY;
    bool is_writable = wf_is_granted(mounts->arena, self->job, real, true);
    if (kind == WF_WRITABLE || !wf_mounts_cover(mounts, WF_WRITABLE, target) || !is_writable)
        wf_mounts_add(mounts, kind, real, target);
    if (!is_writable)
        wf_mounts_mask_sockets(mounts, real, target);
    if (self->is_sandbox || !is_writable)
        wf_cover_other_jobs(mounts, self->job, real, target);
    const char *relative = path_in_home(self, path);
    if (!relative)
        return WF_OK;
    return add_to_home(self, path, relative, is_writable);
}

int wf_mount_grants(wf_mounts *mounts, const wf_job_run *job, const char *home, bool is_sandbox,
                    wf_error *err)
{
    grants self = {.mounts = mounts, .job = job, .home = home, .is_sandbox = is_sandbox, .err = err};
    WF_EACH(path, job->config->mounts)
        WF_TRY(add_grant(&self, WF_WRITABLE, wf_value_text(path->value)));
    WF_EACH(path, job->config->shares)
        WF_TRY(add_grant(&self, WF_LAYERED, wf_value_text(path->value)));
    return WF_OK;
}
