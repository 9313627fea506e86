#include "git/scan.h"

#include "git/ignore.h"
#include "process/child.h"

#include <errno.h>
#include <git2/sys/repository.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* Without a repository nothing is ignored, and the folder may well be someone's whole home. */
enum { MAX_PLAIN_FILES = 100000 };
#define MAX_PLAIN_BYTES ((uint64_t)2 << 30)

typedef struct scanner {
    wf_scan *scan;
    wf_arena *arena;
    wf_error *err;
    git_odb *objects;
    git_index *index; /* a copy in memory; never written */
    bool *seen;       /* by position in the index, which does not change during the walk */
    wf_buf changes;   /* of git_index_entry */
    struct timespec index_time;
    bool plain, trust_modes, ignore_case;
    int unread_rules; /* the status of reading ignore files */
    size_t plain_files;
    uint64_t plain_bytes;
} scanner;

static int run_git(wf_buf *out, scanner *s, const char *const *argv)
{
    const wf_snapshot_options *options = s->scan->options;
    const char *env[] = {wf_format(s->arena, "HOME=%s", options->home ? options->home : "/"),
                         wf_format(s->arena, "PATH=%s", options->search_path), "GIT_OPTIONAL_LOCKS=0", NULL};
    return wf_capture(out, &(wf_command){argv, env, s->scan->root, options->search_path}, NULL, s->err);
}

/* libgit2 cannot read a split or a sparse index, so git lists it: "<tag> <mode> <id> <stage>\t<path>\0". */
static int list_index_with_git(scanner *s)
{
    WF_AUTO_BUF wf_buf listing = {0};
    WF_GIT(git_index, empty); /* or looking up attributes would try the real one again */
    if (run_git(&listing, s, (const char *[]){"git", "ls-files", "-z", "--stage", "-t", NULL}) < 0)
        return wf_wrap(s->err, "libgit2 cannot read the index of %s, and git is needed for it",
                       s->scan->root);
    if (git_index_new(&empty) < 0 || git_repository_set_index(s->scan->repository, empty) < 0)
        return wf_git_try(-1, s->err, "make an index");
    WF_TRY(wf_git_try(git_index_new(&s->index), s->err, "make an index"));
    for (wf_span rest = {listing.ptr, listing.len}, line; wf_split(&rest, '\0', &line);) {
        const char *tab = strchr(line.ptr, '\t');
        git_index_entry entry = {.flags_extended = line.ptr[0] == 'S' ? GIT_INDEX_ENTRY_SKIP_WORKTREE : 0};
        if (!tab || tab - line.ptr < 9 + GIT_OID_HEXSZ ||
            git_oid_fromstrn(&entry.id, line.ptr + 9, GIT_OID_HEXSZ) < 0)
            return wf_fail(s->err, WF_ESYSTEM, "git ls-files printed an unexpected line: %s", line.ptr);
        entry.mode = (uint32_t)strtoul(line.ptr + 2, NULL, 8);
        entry.path = tab + 1;
        WF_TRY(wf_git_try(git_index_add(s->index, &entry), s->err, "record %s", entry.path));
    }
    return WF_OK;
}

/* A file in conflict is tracked, and counts as changed. */
static int settle_conflicts(scanner *s)
{
    WF_AUTO_BUF wf_buf entries = {0};
    for (size_t i = 0; i < git_index_entrycount(s->index); i++) {
        const git_index_entry *entry = git_index_get_byindex(s->index, i);
        if (git_index_entry_is_conflict(entry))
            wf_buf_add(&entries,
                       &(git_index_entry){
                           .mode = entry->mode, .id = entry->id, .path = wf_strdup(s->arena, entry->path)},
                       sizeof *entry);
    }
    git_index_conflict_cleanup(s->index);
    const git_index_entry *settled = (const git_index_entry *)entries.ptr;
    for (size_t i = 0; i < entries.len / sizeof *settled; i++)
        WF_TRY(wf_git_try(git_index_add(s->index, &settled[i]), s->err, "record %s", settled[i].path));
    return wf_buf_check(&entries, s->err);
}

static int read_index(scanner *s)
{
    if (s->plain)
        return wf_git_try(git_index_new(&s->index), s->err, "make an index");
    const char *path = wf_path_join(s->arena, git_repository_path(s->scan->repository), "index");
    struct stat info;
    if (stat(path, &info) == 0)
        s->index_time = info.st_mtim;
    return git_index_open(&s->index, path) < 0 ? list_index_with_git(s) : settle_conflicts(s);
}

static bool is_same_time(git_index_time recorded, struct timespec now)
{
    return recorded.seconds == (int32_t)now.tv_sec &&
           (!recorded.nanoseconds || recorded.nanoseconds == now.tv_nsec);
}

static bool is_unchanged(const scanner *s, const git_index_entry *entry, const struct stat *info)
{
    /* A file written in the index's own moment could have changed again unseen. */
    bool racy = info->st_mtim.tv_sec > s->index_time.tv_sec ||
                (info->st_mtim.tv_sec == s->index_time.tv_sec &&
                 (!entry->mtime.nanoseconds || info->st_mtim.tv_nsec >= s->index_time.tv_nsec));
    return !racy && !(entry->flags_extended & GIT_INDEX_ENTRY_INTENT_TO_ADD) &&
           entry->file_size == (uint32_t)info->st_size && entry->ino == (uint32_t)info->st_ino &&
           is_same_time(entry->mtime, info->st_mtim) && is_same_time(entry->ctime, info->st_ctim);
}

/* libgit2 runs no external filter, such as LFS's, and would take a file that was only touched for changed. */
static bool is_unchanged_behind_filter(scanner *s, const git_index_entry *entry)
{
    const char *names[] = {"filter", "working-tree-encoding"}, *values[2] = {0};
    WF_AUTO_BUF wf_buf id = {0};
    return git_attr_get_many(values, s->scan->repository, 0, entry->path, 2, names) == 0 &&
           (GIT_ATTR_HAS_VALUE(values[0]) || GIT_ATTR_HAS_VALUE(values[1])) &&
           run_git(&id, s, (const char *[]){"git", "hash-object", "--", entry->path, NULL}) == 0 &&
           wf_starts_with(wf_buf_text(&id), wf_git_hex(s->arena, &entry->id));
}

static int store_raw(git_oid *id, scanner *s, const char *path, const struct stat *info)
{
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    git_odb_stream *stream = NULL;
    int status = git_odb_open_wstream(&stream, s->objects, (git_object_size_t)info->st_size, GIT_OBJECT_BLOB);
    char chunk[64 * 1024];
    for (ssize_t got; status == 0 && (got = read(fd, chunk, sizeof chunk)) > 0;)
        status = git_odb_stream_write(stream, chunk, (size_t)got);
    if (status == 0)
        status = git_odb_stream_finalize_write(id, stream);
    git_odb_stream_free(stream);
    return status;
}

/* Hashing first saves compressing a file that an earlier run has stored. */
static int store_content(git_oid *id, scanner *s, const char *name, const char *path, const struct stat *info)
{
    git_repository *repository = s->scan->repository;
    int status;
    if (S_ISLNK(info->st_mode)) {
        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof target);
        if (length < 0)
            return wf_fail_errno(s->err, "read %s", path);
        status = git_odb_write(id, s->objects, target, (size_t)length, GIT_OBJECT_BLOB);
    } else {
        /* A filter that refuses the file, as core.safecrlf does, must not keep it out of the snapshot. */
        bool raw = s->plain || git_repository_hashfile(id, repository, path, GIT_OBJECT_BLOB, name) < 0;
        status = raw ? git_odb_hashfile(id, path, GIT_OBJECT_BLOB) : 0;
        if (status == 0 && !git_odb_exists(s->objects, id))
            status = raw ? store_raw(id, s, path, info) : git_blob_create_from_workdir(id, repository, name);
    }
    return wf_git_try(status, s->err, "copy %s into the snapshot", path);
}

static void record(scanner *s, const char *name, uint32_t mode, const git_oid *id,
                   const git_index_entry *tracked)
{
    if (!tracked || tracked->mode != mode || !git_oid_equal(&tracked->id, id) ||
        tracked->flags_extended & GIT_INDEX_ENTRY_INTENT_TO_ADD)
        wf_buf_add(&s->changes,
                   &(git_index_entry){.mode = mode, .id = *id, .path = wf_strdup(s->arena, name)},
                   sizeof *tracked);
}

static int scan_file(scanner *s, const char *name, const char *path, const struct stat *info,
                     const git_index_entry *tracked)
{
    uint32_t mode = S_ISLNK(info->st_mode)    ? GIT_FILEMODE_LINK
                    : info->st_mode & S_IXUSR ? GIT_FILEMODE_BLOB_EXECUTABLE
                                              : GIT_FILEMODE_BLOB;
    if (tracked && !s->trust_modes && S_ISREG(mode) && S_ISREG(tracked->mode))
        mode = tracked->mode;
    if (s->plain &&
        (++s->plain_files > MAX_PLAIN_FILES || (s->plain_bytes += (uint64_t)info->st_size) > MAX_PLAIN_BYTES))
        return wf_fail(
            s->err, WF_EINVAL,
            "%s is no git repository, and is past the limit of 100,000 files or 2 GiB for copying a "
            "plain folder; start wfrun in the project's folder",
            s->scan->root);
    git_oid id = tracked ? tracked->id : (git_oid){0};
    if (!tracked ||
        (!is_unchanged(s, tracked, info) && (!S_ISREG(mode) || !is_unchanged_behind_filter(s, tracked))))
        WF_TRY(store_content(&id, s, name, path, info));
    record(s, name, mode, &id, tracked);
    return WF_OK;
}

static int scan_submodule(scanner *s, const char *name, const char *path, const git_index_entry *tracked)
{
    if (!wf_exists(wf_path_join(s->arena, path, ".git")))
        return WF_OK;
    WF_GIT(git_repository, inner);
    WF_TRY(wf_git_open(&inner, path, s->err));
    git_oid head;
    bool has_commit = git_reference_name_to_id(&head, inner, "HEAD") == 0;
    if (has_commit)
        record(s, name, GIT_FILEMODE_COMMIT, &head, tracked);
    wf_set_text(s->arena, s->scan->submodules, wf_strdup(s->arena, name),
                has_commit ? wf_git_hex(s->arena, &head) : "");
    return WF_OK;
}

static const wf_ignore *read_rules(scanner *s, wf_arena *arena, const wf_ignore *older, const char *folder,
                                   const char *path, int flags)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags);
    if (fd < 0 || wf_read_all(&text, fd, SIZE_MAX) < 0) {
        /* Like git, go on without a file that is not for us. Other rules may guard secrets. */
        if (wf_is_resource_error(errno) || errno == EIO)
            s->unread_rules = wf_fail_errno(s->err, "read %s", path);
        return older;
    }
    return wf_ignore_add(arena, older, folder, (wf_span){wf_buf_text(&text), text.len}, s->ignore_case);
}

static int scan_level(scanner *s, const char *folder, const wf_ignore *rules, bool ignored);

static int scan_inner_folder(scanner *s, wf_arena *scratch, const char *name, const wf_ignore *rules,
                             bool ignored)
{
    const char *prefix = wf_format(scratch, "%s/", name), *path = wf_path_join(scratch, s->scan->root, name);
    size_t position;
    bool holds_tracked = git_index_find_prefix(&position, s->index, prefix) == 0;
    ignored = ignored || wf_ignore_matches(rules, name, true, false);
    /* Like git, stay out of a repository that is no submodule, and of a folder that cannot be read. */
    if (!holds_tracked && (ignored || access(path, R_OK | X_OK) < 0 ||
                           (!s->plain && wf_exists(wf_path_join(scratch, path, ".git")))))
        return WF_OK;
    return scan_level(s, prefix, rules, ignored);
}

static int scan_name(scanner *s, wf_arena *scratch, const char *name, const wf_ignore *rules, bool ignored)
{
    const char *path = wf_path_join(scratch, s->scan->root, name);
    struct stat info;
    if (lstat(path, &info) < 0)
        return errno == ENOENT ? WF_OK : wf_fail_errno(s->err, "read %s", path);
    size_t position = 0;
    const git_index_entry *tracked =
        git_index_find(&position, s->index, name) < 0 ? NULL : git_index_get_byindex(s->index, position);
    bool excluded = wf_find(s->scan->options->excluded, path);
    if (S_ISDIR(info.st_mode) && (!tracked || tracked->mode != GIT_FILEMODE_COMMIT))
        return excluded ? WF_OK : scan_inner_folder(s, scratch, name, rules, ignored);
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode))
        return WF_OK;

    if (tracked) {
        s->seen[position] = true;
        if (S_ISDIR(info.st_mode))
            return scan_submodule(s, name, path, tracked);
        return excluded ? WF_OK : scan_file(s, name, path, &info, tracked);
    }
    if (ignored || wf_ignore_matches(rules, name, false, false))
        return WF_OK;
    if (!excluded && !wf_word_in(wf_path_name(name), ".env .secrets"))
        return scan_file(s, name, path, &info, NULL);
    wf_push(s->arena, s->scan->left_out, wf_string_copy(s->arena, wf_span_of(name)));
    return WF_OK;
}

/* `folder` is "" or ends in '/'. An ignored folder is entered only for its tracked files. */
static int scan_level(scanner *s, const char *folder, const wf_ignore *rules, bool ignored)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *path = wf_path_join(&scratch, s->scan->root, folder);
    wf_value *names = NULL;
    WF_TRY(wf_list_folder(&names, &scratch, AT_FDCWD, path, s->err));
    if (!s->plain && !ignored)
        rules =
            read_rules(s, &scratch, rules, folder, wf_path_join(&scratch, path, ".gitignore"), O_NOFOLLOW);
    WF_TRY(s->unread_rules);
    WF_EACH(name, names) {
        if (!wf_equal_folded(wf_value_text(name->value), ".git"))
            WF_TRY(scan_name(s, &scratch, wf_format(&scratch, "%s%s", folder, wf_value_text(name->value)),
                             rules, ignored));
    }
    return wf_arena_check(&scratch, s->err);
}

static const wf_ignore *standard_rules(scanner *s)
{
    const wf_snapshot_options *options = s->scan->options;
    const char *file = wf_git_setting(s->arena, s->scan->repository, "core.excludesFile");
    if (file && wf_starts_with(file, "~/") && options->home)
        file = wf_path_join(s->arena, options->home, file + 2);
    if (!file && options->config_home)
        file = wf_path_join(s->arena, options->config_home, "git/ignore");
    const wf_ignore *rules =
        file ? read_rules(s, s->arena, NULL, "", wf_path_resolve(s->arena, s->scan->root, file), 0) : NULL;
    return read_rules(s, s->arena, rules, "",
                      wf_path_join(s->arena, git_repository_commondir(s->scan->repository), "info/exclude"),
                      0);
}

/* libgit2 calls an object that it could not open invalid, and errno is overwritten by then. So a brief
 * shortage gets a second try, and a lasting one is looked for. */
static int write_tree(scanner *s)
{
    wf_scan *scan = s->scan;
    int status = git_index_write_tree_to(&scan->tree, s->index, scan->repository);
    if (status < 0 && !wf_is_resource_error(errno)) {
        WF_AUTO_FD int probe = open("/", O_PATH | O_CLOEXEC);
        if (probe < 0)
            return wf_fail_errno(s->err, "store the snapshot of %s", scan->root);
        wf_close(&probe);
        status = git_index_write_tree_to(&scan->tree, s->index, scan->repository);
    }
    return wf_git_try(status, s->err, "store the snapshot of %s", scan->root);
}

static int apply_changes(scanner *s)
{
    for (size_t i = git_index_entrycount(s->index); i--;) {
        const git_index_entry *entry = git_index_get_byindex(s->index, i);
        if (!s->seen[i] && !(entry->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE))
            WF_TRY(wf_git_try(git_index_remove(s->index, wf_strdup(s->arena, entry->path), 0), s->err,
                              "record a deleted file"));
    }
    const git_index_entry *changes = (const git_index_entry *)s->changes.ptr;
    for (size_t i = 0; i < s->changes.len / sizeof *changes; i++)
        WF_TRY(wf_git_try(git_index_add(s->index, &changes[i]), s->err, "record %s", changes[i].path));
    WF_TRY(wf_buf_check(&s->changes, s->err));
    return write_tree(s);
}

static int run_scan(scanner *s)
{
    wf_scan *scan = s->scan;
    WF_TRY(wf_git_try(git_repository_odb(&s->objects, scan->repository), s->err, "open the objects"));
    WF_TRY(read_index(s));
    size_t count = git_index_entrycount(s->index);
    for (size_t i = 0; scan->index_only && i < count; i++) {
        const git_index_entry *entry = git_index_get_byindex(s->index, i);
        if (entry->mode == GIT_FILEMODE_COMMIT)
            WF_TRY(scan_submodule(s, entry->path, wf_path_join(s->arena, scan->root, entry->path), entry));
    }
    if (scan->index_only)
        return WF_OK;
    if (!(s->seen = WF_NEW_ARRAY(s->arena, bool, count)))
        return wf_fail_memory(s->err);
    s->trust_modes = s->plain || wf_git_flag(scan->repository, "core.fileMode", true);
    s->ignore_case = !s->plain && wf_git_flag(scan->repository, "core.ignoreCase", false);
    WF_TRY(scan_level(s, "", s->plain ? NULL : standard_rules(s), false));
    return apply_changes(s);
}

int wf_scan_folder(wf_scan *scan, wf_arena *arena, wf_error *err)
{
    scanner s = {scan, arena, err, .plain = !git_repository_workdir(scan->repository)};
    scan->submodules = wf_map(arena);
    scan->left_out = wf_array(arena);
    int status = run_scan(&s);
    git_index_free(s.index);
    git_odb_free(s.objects);
    wf_buf_free(&s.changes);
    return status < 0 ? status : wf_arena_check(arena, err);
}
