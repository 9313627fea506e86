/* Sets up apt_method.sh in a sandbox, and collects what it has copied. */
#include "cache/packages.h"

#include "base/embed.h"
#include "base/open_beneath.h"
#include "job/internal.h"

/* The paths that the method knows. */
#define STORE "/run/wfrun/apt"
#define WORK "/var/cache/wfrun-apt"

/* The group of the records that all of a repository's jobs have. */
#define SHARED "shared"

enum { MAX_RECORD = 128 };

EMBED(wf_apt_method, EMBED_FILE("core/job/places/apt_method.sh"));

static const char settings[] = "Dir::Bin::Methods::http \"" STORE "/http\";\n"
                               "Dir::Bin::Methods::https \"" STORE "/https\";\n"
                               "APT::Update::Post-Invoke { \"" STORE "/http updated\"; };\n";
/* No server can answer later, nor give a Release file that has not expired. */
static const char offline_settings[] = "Acquire::Retries \"0\";\n"
                                       "Acquire::Check-Valid-Until \"false\";\n";

/* Each repository has a store of its own, since a source may have needed a login. */
static const char *store_of(wf_arena *arena, const wf_job_run *job)
{
    return wf_packages_store(arena, job->config->tools_parent, wf_repository_identity(arena, job->config));
}

/* Names the group of the records that only this job has, in any run and any cell. */
static const char *own_group(wf_arena *arena, const wf_job_run *job)
{
    return wf_format(arena, "%s\n%s", job->cell->workflow->label, job->cell->job->id);
}

static int add_folder(wf_mounts *mounts, const char *folder, const char *target, wf_error *err)
{
    WF_TRY(wf_make_folders(folder, 0700, err));
    wf_mounts_add(mounts, WF_READ_ONLY, folder, target);
    return WF_OK;
}

static int mount_store(wf_arena *arena, const wf_job_run *job, wf_box *box, wf_error *err)
{
    const char *store = store_of(arena, job);
    wf_mounts mounts = {.arena = arena};
    WF_TRY(add_folder(&mounts, wf_packages_content(arena, store), STORE "/sha256", err));
    WF_TRY(add_folder(&mounts, wf_packages_records(arena, store, own_group(arena, job)), STORE "/own", err));
    WF_TRY(add_folder(&mounts, wf_packages_records(arena, store, SHARED), STORE "/shared", err));
    WF_TRY(wf_arena_check(arena, err));
    return wf_box_add_devices(box, &mounts, err);
}

static int write_method(wf_box *box, const char *path, wf_error *err)
{
    WF_TRY(wf_box_write(box, path, wf_apt_method, err));
    WF_AUTO_FD int fd = wf_fs_open(&box->place.fs, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 || fchmod(fd, 0755) < 0)
        return wf_fail_errno(err, "make %s executable", path);
    return WF_OK;
}

static int set_up_method(const wf_job_run *job, wf_box *box, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_TRY(mount_store(&arena, job, box, err));
    WF_TRY(write_method(box, STORE "/http", err));
    WF_TRY(write_method(box, STORE "/https", err));
    const char *text = wf_format(&arena, "%s%s", settings, job->config->net.offline ? offline_settings : "");
    return wf_box_write(box, "/etc/apt/apt.conf.d/00wfrun-packages", text, err);
}

int wf_packages_provide(wf_job_run *job, wf_box *box, wf_error *err)
{
    static const char *const needed[] = {"/etc/apt/apt.conf.d", "/usr/lib/apt/methods/http", "/bin/bash"};
    for (size_t i = 0; i < WF_COUNT(needed); i++) {
        struct stat info;
        if (wf_fs_stat(&box->place.fs, needed[i], true, &info) < 0)
            return WF_OK;
    }
    if (set_up_method(job, box, err) < 0)
        wf_job_warn(job, "apt cannot use the stored packages: %s", err->message);
    return WF_OK;
}

/* Takes in one of the files that the method has left. The job may have changed it. */
typedef int take_file(wf_arena *arena, const wf_job_run *job, const char *name, int fd, wf_error *err);

static int take_content(wf_arena *arena, const wf_job_run *job, const char *name, int fd, wf_error *err)
{
    return wf_packages_add(store_of(arena, job), name, fd, err);
}

static int take_use(wf_arena *arena, const wf_job_run *job, const char *name, int fd, wf_error *err)
{
    (void)fd;
    wf_packages_touch(store_of(arena, job), name);
    return wf_arena_check(arena, err);
}

static int take_record(wf_arena *arena, const wf_job_run *job, const char *name, int fd, wf_error *err)
{
    WF_AUTO_BUF wf_buf text = {0};
    if (wf_read_all(&text, fd, MAX_RECORD) < 0)
        return wf_fail(err, WF_EDAMAGED, "%s is no record", name);
    wf_span line = wf_trim(wf_span_of(wf_buf_text(&text)));
    const char *answer = wf_strndup(arena, line.ptr, line.len);
    const char *store = store_of(arena, job);
    WF_TRY(wf_packages_record(store, own_group(arena, job), name, answer, err));
    return wf_packages_record(store, SHARED, name, answer, err);
}

/* Takes in the plain files of one of the method's folders, but for those that are not what they should be. */
static int take_folder(const wf_job_run *job, int work, const char *part, take_file *take, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int folder = wf_open_beneath(work, wf_span_of(part), WF_BENEATH_FIND);
    wf_value *names = NULL;
    if (folder >= 0)
        WF_TRY(wf_list_folder(&names, &arena, folder, ".", err));
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        struct stat info;
        if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(info.st_mode))
            continue;
        WF_AUTO_FD int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
            continue;
        int status = take(&arena, job, name, fd, err);
        if (status < 0 && status != WF_EDAMAGED)
            return status;
    }
    return WF_OK;
}

void wf_packages_keep(wf_job_run *job, wf_box *box)
{
    WF_AUTO_FD int work = wf_fs_open(&box->place.fs, WORK, O_PATH | O_DIRECTORY);
    if (work < 0)
        return;
    wf_error err;
    if (take_folder(job, work, "sha256", take_content, &err) < 0 ||
        take_folder(job, work, "used", take_use, &err) < 0 ||
        take_folder(job, work, "records", take_record, &err) < 0)
        wf_job_warn(job, "what apt downloaded is not kept: %s", err.message);
}
