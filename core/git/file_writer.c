#include "git/file_writer.h"

#include "base/open_beneath.h"
#include "git/lfs.h"

#include <errno.h>
#include <git2/sys/odb_backend.h>
#include <sched.h>
#include <unistd.h>

/* A thread takes neighbouring files together, since two that write in one folder wait for each other. */
enum { BATCH = 100, FILES_PER_THREAD = 500, MOST_THREADS = 4 };

int wf_file_writer_enter(wf_file_writer *w, wf_span folder)
{
    if (w->at >= 0 && wf_span_is(folder, wf_buf_text(&w->folder)))
        return WF_OK;
    wf_close(&w->at);
    wf_buf_drop(&w->folder, w->folder.len);
    wf_buf_add(&w->folder, folder.ptr, folder.len);
    if ((w->at = wf_open_beneath(w->target, folder, WF_BENEATH_MAKE)) < 0)
        return wf_fail_beneath(w->err, wf_buf_text(&w->folder));
    return wf_buf_check(&w->folder, w->err);
}

/* Leaves *fd open if the entry is a plain file. */
static int create(int *fd, const wf_file_writer *w, const git_index_entry *entry, wf_span content)
{
    const char *name = wf_path_name(entry->path);
    if (S_ISLNK(entry->mode)) {
        WF_AUTO_BUF wf_buf target = {0};
        wf_buf_add(&target, content.ptr, content.len);
        return symlinkat(wf_buf_text(&target), w->at, name);
    }
    *fd = openat(w->at, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, entry->mode & S_IXUSR ? 0777 : 0666);
    return *fd < 0 ? -1 : wf_write_all(*fd, content.ptr, content.len);
}

/* The content is that of `large`, if it is given. */
static int write_content(wf_file_writer *w, git_index_entry *entry, wf_span content, const wf_value *large)
{
    const char *name = wf_path_name(entry->path);
    WF_AUTO_FD int fd = -1;
    WF_TRY(wf_file_writer_enter(w, wf_folder_part(entry->path)));
    int status = create(&fd, w, entry, content);
    if (status < 0 && errno == EEXIST) {
        WF_TRY(wf_remove_tree(w->at, name, w->err));
        status = create(&fd, w, entry, content);
    }
    if (status == 0 && large && wf_lfs_copy(fd, wf_text_at(large, "file"), large, w->stop, w->err) < 0) {
        unlinkat(w->at, name, 0);
        return wf_wrap(w->err, "%s", entry->path);
    }
    struct stat info;
    if (status < 0 || (fd >= 0 && close(wf_take_fd(&fd)) < 0) ||
        fstatat(w->at, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return wf_fail_errno(w->err, "write %s", entry->path);
    entry->ctime = (git_index_time){(int32_t)info.st_ctim.tv_sec, (uint32_t)info.st_ctim.tv_nsec};
    entry->mtime = (git_index_time){(int32_t)info.st_mtim.tv_sec, (uint32_t)info.st_mtim.tv_nsec};
    entry->dev = (uint32_t)info.st_dev;
    entry->ino = (uint32_t)info.st_ino;
    entry->uid = info.st_uid;
    entry->gid = info.st_gid;
    entry->file_size = (uint32_t)info.st_size;
    return WF_OK;
}

static int write_filtered(wf_file_writer *w, git_index_entry *entry)
{
    WF_GIT(git_blob, blob);
    git_blob_filter_options options = GIT_BLOB_FILTER_OPTIONS_INIT;
    options.flags = 0;
    git_buf content = {0};
    if (git_blob_lookup(&blob, w->repository, &entry->id) < 0 ||
        git_blob_filter(&content, blob, entry->path, &options) < 0)
        return wf_git_try(-1, w->err, "read %s", entry->path);
    int status = write_content(w, entry, (wf_span){content.ptr, content.size}, NULL);
    git_buf_dispose(&content);
    return status;
}

/* Asks the stores directly, because git_odb_read would hash the content again, which takes as long as
 * unpacking it. Like git's own checkout, this trusts zlib's checksum. */
static int write_plain(wf_file_writer *w, git_odb *objects, git_index_entry *entry)
{
    git_odb_backend *store;
    for (size_t i = 0; i < git_odb_num_backends(objects) && git_odb_get_backend(&store, objects, i) == 0;
         i++) {
        void *content;
        size_t size;
        git_object_t type;
        if (store->read && store->read(&content, &size, &type, store, &entry->id) == 0) {
            int status = write_content(w, entry, (wf_span){content, size}, NULL);
            git_odb_backend_data_free(store, content);
            return status;
        }
    }
    WF_GIT(git_odb_object, object); /* this way looks for new packs, and says what is wrong */
    WF_TRY(wf_git_try(git_odb_read(&object, objects, &entry->id), w->err, "read %s", entry->path));
    return write_content(w, entry, (wf_span){git_odb_object_data(object), git_odb_object_size(object)}, NULL);
}

typedef struct pile {
    git_index_entry *const *entries;
    size_t count;
    atomic_size_t taken;
} pile;

static int write_batch(wf_file_writer *w, git_index_entry *const *entries, size_t count)
{
    WF_GIT(git_odb, objects);
    WF_TRY(wf_git_try(git_repository_odb(&objects, w->repository), w->err, "open the objects"));
    for (size_t i = 0; i < count; i++) {
        WF_TRY(wf_stop_fail(w->stop, w->err));
        bool converted =
            S_ISREG(entries[i]->mode) && wf_ignore_matches(w->converted, entries[i]->path, false, false);
        WF_TRY(converted ? write_filtered(w, entries[i]) : write_plain(w, objects, entries[i]));
    }
    return WF_OK;
}

/* A failure leaves nothing for the other threads to take. */
static int work_through(wf_file_writer *w, pile *p)
{
    int status = WF_OK;
    for (size_t first; status == 0 && (first = atomic_fetch_add(&p->taken, BATCH)) < p->count;)
        status = write_batch(w, p->entries + first, WF_MIN(p->count - first, (size_t)BATCH));
    atomic_store(&p->taken, p->count);
    return status;
}

typedef struct helper {
    pthread_t thread;
    pile *pile;
    wf_file_writer writer;
    wf_error err;
    int status;
} helper;

static void *help(void *argument)
{
    helper *self = argument;
    self->status = work_through(&self->writer, self->pile);
    return NULL;
}

/* Each has a repository of its own, since libgit2's may not be shared. */
static bool start_helper(helper *self, const wf_file_writer *w, pile *p)
{
    const char *root = git_repository_workdir(w->repository);
    *self = (helper){.pile = p, .writer = {NULL, w->target, w->converted, w->stop, &self->err, .at = -1}};
    if (root && wf_git_open(&self->writer.repository, root, &self->err) == 0 &&
        wf_thread_start(&self->thread, help, self, &self->err) == 0)
        return true;
    git_repository_free(self->writer.repository);
    return false;
}

static size_t count_threads(size_t files)
{
    cpu_set_t allowed;
    size_t cores =
        sched_getaffinity(0, sizeof allowed, &allowed) < 0 ? MOST_THREADS : (size_t)CPU_COUNT(&allowed);
    return WF_MIN(WF_MIN(cores, (size_t)MOST_THREADS), files / FILES_PER_THREAD);
}

int wf_file_writer_write(wf_file_writer *w, git_index_entry *const *entries, size_t count)
{
    pile p = {entries, count};
    helper helpers[MOST_THREADS - 1];
    size_t started = 0, threads = count_threads(count);
    while (started + 1 < threads && start_helper(&helpers[started], w, &p))
        started++;
    int status = work_through(w, &p);
    for (helper *h = helpers; h < helpers + started; h++) {
        pthread_join(h->thread, NULL);
        git_repository_free(h->writer.repository);
        wf_file_writer_free(&h->writer);
        if (status == 0 && (status = h->status) < 0)
            *w->err = h->err;
    }
    return status;
}

int wf_file_writer_write_large(wf_file_writer *w, git_index_entry *entry, const wf_value *object)
{
    return write_content(w, entry, wf_span_of(""), object);
}

void wf_file_writer_free(wf_file_writer *w)
{
    wf_close(&w->at);
    wf_buf_free(&w->folder);
}
