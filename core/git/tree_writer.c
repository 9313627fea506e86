#include "git/tree_writer.h"

#include <errno.h>
#include <unistd.h>

typedef struct writing {
    wf_tree_writer *options;
    git_odb *objects;
    int root;
    bool filtered; /* some .gitattributes may ask for line ends or $Id$ */
    wf_buf folder; /* the last one made */
    wf_error *err;
} writing;

/* Whatever else stands there is removed, so that no link leads a later file out of the target. */
static int make_folder(writing *w, const char *path)
{
    struct stat info;
    if (mkdirat(w->root, path, 0777) == 0 ||
        (errno == EEXIST && fstatat(w->root, path, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
         (S_ISDIR(info.st_mode) || (unlinkat(w->root, path, 0) == 0 && mkdirat(w->root, path, 0777) == 0))))
        return WF_OK;
    return wf_fail_errno(w->err, "make the folder %s", path);
}

static int make_parents(writing *w, const char *path)
{
    size_t known = 0;
    for (size_t i = 0; i < w->folder.len && w->folder.ptr[i] == path[i]; i++)
        known = path[i] == '/' ? i + 1 : known;
    wf_buf_resize(&w->folder, known);
    for (const char *slash; (slash = strchr(path + w->folder.len, '/'));) {
        wf_buf_add(&w->folder, path + w->folder.len, (size_t)(slash - path) - w->folder.len);
        WF_TRY(wf_buf_check(&w->folder, w->err));
        WF_TRY(make_folder(w, w->folder.ptr));
        wf_buf_putc(&w->folder, '/');
    }
    return WF_OK;
}

static int create(const writing *w, const git_index_entry *entry, wf_span content)
{
    if (S_ISLNK(entry->mode)) {
        WF_AUTO_BUF wf_buf target = {0};
        wf_buf_add(&target, content.ptr, content.len);
        return symlinkat(wf_buf_text(&target), w->root, entry->path);
    }
    WF_AUTO_FD int fd = openat(w->root, entry->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               entry->mode & S_IXUSR ? 0777 : 0666);
    return fd < 0 || wf_write_all(fd, content.ptr, content.len) < 0 ? -1 : close(wf_take_fd(&fd));
}

static int write_content(const writing *w, git_index_entry *entry, wf_span content)
{
    int status = create(w, entry, content);
    if (status < 0 && errno == EEXIST) {
        WF_TRY(wf_remove_tree(w->root, entry->path, w->err));
        status = create(w, entry, content);
    }
    struct stat info;
    if (status < 0 || fstatat(w->root, entry->path, &info, AT_SYMLINK_NOFOLLOW) < 0)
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

static int write_filtered(const writing *w, git_index_entry *entry)
{
    WF_GIT(git_blob, blob);
    git_blob_filter_options options = GIT_BLOB_FILTER_OPTIONS_INIT;
    options.flags = 0;
    git_buf content = {0};
    if (git_blob_lookup(&blob, w->options->repository, &entry->id) < 0 ||
        git_blob_filter(&content, blob, entry->path, &options) < 0)
        return wf_git_try(-1, w->err, "read %s", entry->path);
    int status = write_content(w, entry, (wf_span){content.ptr, content.size});
    git_buf_dispose(&content);
    return status;
}

static int write_entry(writing *w, wf_arena *arena, git_index_entry *entry)
{
    WF_TRY(make_parents(w, entry->path));
    if (entry->mode == GIT_FILEMODE_COMMIT) {
        wf_set_text(arena, w->options->submodules, wf_strdup(arena, entry->path),
                    wf_git_hex(arena, &entry->id));
        return make_folder(w, entry->path);
    }
    w->options->files++;
    if (w->filtered && S_ISREG(entry->mode))
        return write_filtered(w, entry);
    WF_GIT(git_odb_object, object);
    WF_TRY(wf_git_try(git_odb_read(&object, w->objects, &entry->id), w->err, "read %s", entry->path));
    return write_content(w, entry, (wf_span){git_odb_object_data(object), git_odb_object_size(object)});
}

/* The deepest rule that speaks of the path or a folder above it decides. */
static bool is_wanted(const wf_ignore *sparse, const char *path)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    bool wanted = false;
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        wanted = wf_ignore_matches(sparse, wf_strndup(&scratch, path, (size_t)(slash - path)), true, wanted);
    return wf_ignore_matches(sparse, path, false, wanted);
}

static int write_entries(writing *w, wf_arena *arena, git_index *index)
{
    const wf_tree_writer *options = w->options;
    size_t count = git_index_entrycount(index);
    for (size_t i = 0; options->index_path && i < count; i++)
        w->filtered |= wf_streq(wf_path_name(git_index_get_byindex(index, i)->path), ".gitattributes");
    if (w->filtered) /* filters find attributes in the index before the files are there */
        WF_TRY(wf_git_try(git_index_write(index), w->err, "write the index"));

    for (size_t i = 0; i < count; i++) {
        WF_TRY(wf_stop_fail(options->stop, w->err));
        git_index_entry entry = *git_index_get_byindex(index, i);
        if (options->sparse && !is_wanted(options->sparse, entry.path))
            entry.flags_extended |= GIT_INDEX_ENTRY_SKIP_WORKTREE;
        else
            WF_TRY(write_entry(w, arena, &entry));
        WF_TRY(wf_git_try(git_index_add(index, &entry), w->err, "write the index"));
    }
    return options->index_path ? wf_git_try(git_index_write(index), w->err, "write the index") : WF_OK;
}

int wf_write_tree(wf_tree_writer *writer, wf_arena *arena, const git_oid *tree_id, wf_error *err)
{
    WF_GIT(git_odb, objects);
    WF_GIT(git_tree, tree);
    WF_GIT(git_index, index);
    if (git_repository_odb(&objects, writer->repository) < 0 ||
        git_tree_lookup(&tree, writer->repository, tree_id) < 0 ||
        git_index_open(&index, writer->index_path) < 0 || git_index_read_tree(index, tree) < 0)
        return wf_git_try(-1, err, "read the tree to check out");
    WF_AUTO_FD int root = open(writer->target, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return wf_fail_errno(err, "open %s", writer->target);
    writer->submodules = wf_map(arena);
    writing w = {writer, objects, root, .err = err};
    int status = write_entries(&w, arena, index);
    wf_buf_free(&w.folder);
    return status;
}
