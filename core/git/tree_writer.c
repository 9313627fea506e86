#include "git/tree_writer.h"

#include "git/beneath.h"
#include "git/lfs.h"

#include <errno.h>
#include <unistd.h>

typedef struct writing {
    wf_tree_writer *options;
    wf_arena *arena;
    git_odb *objects;
    bool filtered;   /* some .gitattributes may ask for line ends, $Id$ or Git LFS */
    wf_buf folder;   /* of the last file */
    int at;          /* that folder */
    wf_value *large; /* the objects in Git LFS, each with its `entry` in the index */
    wf_error *err;
} writing;

static int enter_folder(writing *w, wf_span folder)
{
    if (w->at >= 0 && wf_span_is(folder, wf_buf_text(&w->folder)))
        return WF_OK;
    wf_close(&w->at);
    wf_buf_drop(&w->folder, w->folder.len);
    wf_buf_add(&w->folder, folder.ptr, folder.len);
    if ((w->at = wf_open_beneath(w->options->target, folder, WF_BENEATH_MAKE)) < 0)
        return wf_fail_errno(w->err, "make the folder %s", wf_buf_text(&w->folder));
    return wf_buf_check(&w->folder, w->err);
}

/* Leaves *fd open if the entry is a plain file. */
static int create(int *fd, const writing *w, const git_index_entry *entry, wf_span content)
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
static int write_content(writing *w, git_index_entry *entry, wf_span content, const wf_value *large)
{
    const char *name = wf_path_name(entry->path);
    WF_AUTO_FD int fd = -1;
    WF_TRY(enter_folder(w, wf_folder_part(entry->path)));
    int status = create(&fd, w, entry, content);
    if (status < 0 && errno == EEXIST) {
        WF_TRY(wf_remove_tree(w->at, name, w->err));
        status = create(&fd, w, entry, content);
    }
    if (status == 0 && large &&
        wf_lfs_copy(fd, wf_text_at(large, "file"), large, w->options->stop, w->err) < 0) {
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

static int write_filtered(writing *w, git_index_entry *entry)
{
    WF_GIT(git_blob, blob);
    git_blob_filter_options options = GIT_BLOB_FILTER_OPTIONS_INIT;
    options.flags = 0;
    git_buf content = {0};
    if (git_blob_lookup(&blob, w->options->repository, &entry->id) < 0 ||
        git_blob_filter(&content, blob, entry->path, &options) < 0)
        return wf_git_try(-1, w->err, "read %s", entry->path);
    int status = write_content(w, entry, (wf_span){content.ptr, content.size}, NULL);
    git_buf_dispose(&content);
    return status;
}

/* Notes a file whose content is in Git LFS. These are written last, once all have been fetched together. */
static bool defer_large(writing *w, const git_index_entry *entry, size_t place)
{
    const char *filter = NULL;
    WF_GIT(git_odb_object, blob);
    if (!w->options->find_large || !w->filtered || !S_ISREG(entry->mode) ||
        git_attr_get(&filter, w->options->repository, GIT_ATTR_CHECK_INDEX_ONLY, entry->path, "filter") < 0 ||
        git_attr_value(filter) != GIT_ATTR_VALUE_STRING || !wf_streq(filter, "lfs") ||
        git_odb_read(&blob, w->objects, &entry->id) < 0)
        return false;
    wf_value *object =
        wf_lfs_parse_pointer(w->arena, (wf_span){git_odb_object_data(blob), git_odb_object_size(blob)});
    if (object) {
        wf_set_number(w->arena, object, "entry", (double)place);
        wf_push(w->arena, w->large, object);
    }
    return object;
}

static int write_entry(writing *w, git_index_entry *entry, size_t place)
{
    bool pretend = w->options->target < 0;
    if (entry->mode == GIT_FILEMODE_COMMIT) {
        wf_set_text(w->arena, w->options->submodules, wf_strdup(w->arena, entry->path),
                    wf_git_hex(w->arena, &entry->id));
        return pretend ? WF_OK : enter_folder(w, wf_span_of(entry->path));
    }
    w->options->files++;
    if (defer_large(w, entry, place) || pretend)
        return WF_OK;
    if (w->filtered && S_ISREG(entry->mode))
        return write_filtered(w, entry);
    WF_GIT(git_odb_object, object);
    WF_TRY(wf_git_try(git_odb_read(&object, w->objects, &entry->id), w->err, "read %s", entry->path));
    return write_content(w, entry, (wf_span){git_odb_object_data(object), git_odb_object_size(object)}, NULL);
}

static int write_large(writing *w, git_index *index)
{
    WF_TRY(w->options->find_large(w->options->user, w->large, w->err));
    WF_EACH(object, w->options->target < 0 ? NULL : w->large) {
        git_index_entry entry = *git_index_get_byindex(index, (size_t)wf_number_at(object->value, "entry"));
        WF_TRY(write_content(w, &entry, wf_span_of(""), object->value));
        WF_TRY(wf_git_try(git_index_add(index, &entry), w->err, "write the index"));
    }
    return WF_OK;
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

static int write_entries(writing *w, git_index *index)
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
        if (options->only && !wf_find(options->only, entry.path))
            continue;
        if (options->sparse && !is_wanted(options->sparse, entry.path))
            entry.flags_extended |= GIT_INDEX_ENTRY_SKIP_WORKTREE;
        else
            WF_TRY(write_entry(w, &entry, i));
        WF_TRY(wf_git_try(git_index_add(index, &entry), w->err, "write the index"));
    }
    if (wf_value_count(w->large))
        WF_TRY(write_large(w, index));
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
    writer->submodules = wf_map(arena);
    writing w = {writer, arena, objects, .at = -1, .large = wf_array(arena), .err = err};
    int status = write_entries(&w, index);
    wf_close(&w.at);
    wf_buf_free(&w.folder);
    return status;
}
