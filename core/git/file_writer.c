#include "git/file_writer.h"

#include "base/open_beneath.h"
#include "git/lfs.h"

#include <errno.h>
#include <git2/sys/odb_backend.h>
#include <sched.h>
#include <unistd.h>

/* A thread takes neighbouring files together, since two that write in one folder wait for each other. */
enum { BATCH = 100, FILES_PER_THREAD = 500, MOST_THREADS = 4 };

int wf_file_writer_enter(wf_file_writer *writer, wf_span folder)
{
    if (writer->folder_fd >= 0 && wf_span_is(folder, wf_buf_text(&writer->folder)))
        return WF_OK;
    wf_close(&writer->folder_fd);
    wf_buf_drop(&writer->folder, writer->folder.len);
    wf_buf_add(&writer->folder, folder.ptr, folder.len);
    writer->folder_fd = wf_open_beneath(writer->target, folder, WF_BENEATH_MAKE);
    if (writer->folder_fd < 0)
        return wf_fail_beneath(writer->err, wf_buf_text(&writer->folder));
    return wf_buf_check(&writer->folder, writer->err);
}

void wf_index_entry_set_status(git_index_entry *entry, const struct stat *info)
{
    entry->ctime = (git_index_time){(int32_t)info->st_ctim.tv_sec, (uint32_t)info->st_ctim.tv_nsec};
    entry->mtime = (git_index_time){(int32_t)info->st_mtim.tv_sec, (uint32_t)info->st_mtim.tv_nsec};
    entry->dev = (uint32_t)info->st_dev;
    entry->ino = (uint32_t)info->st_ino;
    entry->uid = info->st_uid;
    entry->gid = info->st_gid;
    entry->file_size = (uint32_t)info->st_size;
}

/* Makes the entry's file or link, and fails as a system call does. Leaves *fd open if it is a plain file. */
static int create(int *fd, const wf_file_writer *writer, const git_index_entry *entry, wf_span content)
{
    const char *name = wf_path_name(entry->path);
    if (S_ISLNK(entry->mode)) {
        WF_AUTO_BUF wf_buf target = {0};
        wf_buf_add(&target, content.ptr, content.len);
        return symlinkat(wf_buf_text(&target), writer->folder_fd, name);
    }
    mode_t mode = entry->mode & S_IXUSR ? 0777 : 0666;
    *fd = openat(writer->folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (*fd < 0)
        return -1;
    return wf_write_all(*fd, content.ptr, content.len);
}

/* Writes one entry's file, from the Git LFS object `large` if that is given, and notes its status in the
 * entry. */
static int write_content(wf_file_writer *writer, git_index_entry *entry, wf_span content,
                         const wf_value *large)
{
    const char *name = wf_path_name(entry->path);
    WF_AUTO_FD int fd = -1;
    WF_TRY(wf_file_writer_enter(writer, wf_folder_part(entry->path)));
    int status = create(&fd, writer, entry, content);
    if (status < 0 && errno == EEXIST) {
        WF_TRY(wf_remove_tree(writer->folder_fd, name, writer->err));
        status = create(&fd, writer, entry, content);
    }
    if (status == 0 && large &&
        wf_lfs_copy(fd, wf_text_at(large, "file"), large, writer->stop, writer->err) < 0) {
        unlinkat(writer->folder_fd, name, 0);
        return wf_wrap(writer->err, "%s", entry->path);
    }
    struct stat info;
    if (status < 0 || (fd >= 0 && close(wf_take_fd(&fd)) < 0) ||
        fstatat(writer->folder_fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return wf_fail_errno(writer->err, "write %s", entry->path);
    wf_index_entry_set_status(entry, &info);
    return WF_OK;
}

static int write_filtered(wf_file_writer *writer, git_index_entry *entry)
{
    WF_GIT(git_blob, blob);
    git_blob_filter_options options = GIT_BLOB_FILTER_OPTIONS_INIT;
    options.flags = 0;
    git_buf content = {0};
    if (git_blob_lookup(&blob, writer->repository, &entry->id) < 0 ||
        git_blob_filter(&content, blob, entry->path, &options) < 0)
        return wf_git_try(-1, writer->err, "read %s", entry->path);
    int status = write_content(writer, entry, (wf_span){content.ptr, content.size}, NULL);
    git_buf_dispose(&content);
    return status;
}

/* Writes a file that needs no conversion. It asks the backends directly, because git_odb_read would hash
 * the content again, which takes as long as unpacking it. Like git's own checkout, this trusts zlib's
 * checksum. */
static int write_plain(wf_file_writer *writer, git_odb *objects, git_index_entry *entry)
{
    git_odb_backend *store;
    for (size_t i = 0; i < git_odb_num_backends(objects) && git_odb_get_backend(&store, objects, i) == 0;
         i++) {
        void *content;
        size_t size;
        git_object_t type;
        if (store->read && store->read(&content, &size, &type, store, &entry->id) == 0) {
            int status = write_content(writer, entry, (wf_span){content, size}, NULL);
            git_odb_backend_data_free(store, content);
            return status;
        }
    }
    WF_GIT(git_odb_object, object); /* this way looks for new packs, and says what is wrong */
    WF_TRY(wf_git_try(git_odb_read(&object, objects, &entry->id), writer->err, "read %s", entry->path));
    return write_content(writer, entry, (wf_span){git_odb_object_data(object), git_odb_object_size(object)},
                         NULL);
}

/* The entries to write, from which each thread takes a batch at a time. */
typedef struct file_queue {
    git_index_entry *const *entries;
    size_t count;
    atomic_size_t taken;
} file_queue;

static int write_batch(wf_file_writer *writer, git_index_entry *const *entries, size_t count)
{
    WF_GIT(git_odb, objects);
    WF_TRY(wf_git_try(git_repository_odb(&objects, writer->repository), writer->err, "open the objects"));
    for (size_t i = 0; i < count; i++) {
        WF_TRY(wf_stop_fail(writer->stop, writer->err));
        bool converted =
            S_ISREG(entries[i]->mode) && wf_ignore_matches(writer->converted, entries[i]->path, false, false);
        if (converted)
            WF_TRY(write_filtered(writer, entries[i]));
        else
            WF_TRY(write_plain(writer, objects, entries[i]));
    }
    return WF_OK;
}

/* Writes batches until none is left. A failure leaves nothing for the other threads to take. */
static int write_from_queue(wf_file_writer *writer, file_queue *queue)
{
    int status = WF_OK;
    while (status == WF_OK) {
        size_t first = atomic_fetch_add(&queue->taken, BATCH);
        if (first >= queue->count)
            break;
        status = write_batch(writer, queue->entries + first, WF_MIN(queue->count - first, (size_t)BATCH));
    }
    atomic_store(&queue->taken, queue->count);
    return status;
}

/* A further thread that writes files. */
typedef struct helper {
    pthread_t thread;
    file_queue *queue;
    wf_file_writer writer;
    wf_error err;
    int status;
} helper;

static void *run_helper(void *argument)
{
    helper *self = argument;
    self->status = write_from_queue(&self->writer, self->queue);
    return NULL;
}

/* Starts a helper with a repository of its own, since libgit2's may not be shared. */
static bool start_helper(helper *self, const wf_file_writer *writer, file_queue *queue)
{
    const char *root = git_repository_workdir(writer->repository);
    *self = (helper){.queue = queue,
                     .writer = {.target = writer->target,
                                .converted = writer->converted,
                                .stop = writer->stop,
                                .err = &self->err,
                                .folder_fd = -1}};
    if (root && wf_git_open(&self->writer.repository, root, &self->err) == 0 &&
        wf_thread_start(&self->thread, run_helper, self, &self->err) == 0)
        return true;
    git_repository_free(self->writer.repository);
    return false;
}

static size_t count_threads(size_t files)
{
    cpu_set_t allowed;
    size_t cores = MOST_THREADS;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        cores = (size_t)CPU_COUNT(&allowed);
    return WF_MIN(WF_MIN(cores, (size_t)MOST_THREADS), files / FILES_PER_THREAD);
}

int wf_file_writer_write(wf_file_writer *writer, git_index_entry *const *entries, size_t count)
{
    file_queue queue = {.entries = entries, .count = count};
    helper helpers[MOST_THREADS - 1];
    size_t started = 0;
    size_t threads = count_threads(count);
    while (started + 1 < threads && start_helper(&helpers[started], writer, &queue))
        started++;
    int status = write_from_queue(writer, &queue);
    for (helper *other = helpers; other < helpers + started; other++) {
        pthread_join(other->thread, NULL);
        git_repository_free(other->writer.repository);
        wf_file_writer_free(&other->writer);
        if (status == WF_OK && other->status < 0) {
            status = other->status;
            *writer->err = other->err;
        }
    }
    return status;
}

int wf_file_writer_write_large(wf_file_writer *writer, git_index_entry *entry, const wf_value *object)
{
    return write_content(writer, entry, wf_span_of(""), object);
}

void wf_file_writer_free(wf_file_writer *writer)
{
    wf_close(&writer->folder_fd);
    wf_buf_free(&writer->folder);
}
