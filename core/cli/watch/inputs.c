#include "cli/watch/inputs.h"

#include "base/digest.h"
#include "base/file.h"
#include "git/snapshot_diff.h"
#include "git/tracked.h"
#include "model/loader.h"

/* Tells whether a name is like Vim's ".name.swp". Further ones for the same file count down from there. */
static bool is_swap_file(const char *name)
{
    const char *ending = strrchr(name, '.');
    return *name == '.' && wf_word_in(ending, ".swp .swo .swn .swm .swx .swpx .kate-swp");
}

bool is_editor_file(const char *name)
{
    bool is_of_emacs = wf_starts_with(name, ".#") || (*name == '#' && wf_ends_with(name, "#"));
    return is_swap_file(name) || is_of_emacs || wf_ends_with(name, "~");
}

/* Gives a digest of a file's content, or "" unless it is a plain file that can be read. */
static const char *file_stamp(wf_arena *arena, const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return "";
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    wf_digest digest;
    if (fd < 0 || wf_digest_fd(&digest, fd) < 0)
        return "";
    return wf_strdup(arena, digest.hex);
}

/* Hashes the names and change times of the files below a folder. An action may have too many to read. */
static void hash_folder(wf_hasher *hasher, const char *folder)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *names = wf_names_in(&arena, folder);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        const char *path = wf_path_join(&arena, folder, name);
        struct stat info;
        if (wf_streq(name, ".git") || is_editor_file(name) || lstat(path, &info) < 0)
            continue;
        if (S_ISDIR(info.st_mode)) {
            hash_folder(hasher, path);
            continue;
        }
        const char *line = wf_format(&arena, "%s %lld.%ld %lld", path, (long long)info.st_ctim.tv_sec,
                                     info.st_ctim.tv_nsec, (long long)info.st_size);
        wf_hasher_add(hasher, line, strlen(line) + 1);
    }
}

static const char *stamp_of(wf_arena *arena, const char *path)
{
    if (!wf_ends_with(path, "/"))
        return file_stamp(arena, path);
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    hash_folder(&hasher, path);
    wf_digest digest = wf_hasher_finish(&hasher);
    return wf_strdup(arena, digest.hex);
}

void inputs_add(wf_arena *arena, wf_value *files, const char *path)
{
    if (!wf_find(files, path))
        wf_set_text(arena, files, wf_strdup(arena, path), stamp_of(arena, path));
}

void inputs_add_text(wf_arena *arena, wf_value *files, const char *path, wf_span text)
{
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    wf_hasher_add(&hasher, text.ptr, text.len);
    wf_digest digest = wf_hasher_finish(&hasher);
    wf_set_text(arena, files, wf_strdup(arena, path), wf_strdup(arena, digest.hex));
}

void inputs_compare_files(wf_value *changes, wf_arena *arena, const wf_value *inputs, const char *root)
{
    WF_EACH(file, wf_value_get(inputs, "files")) {
        if (!wf_streq(stamp_of(arena, file->key), wf_value_text(file->value)))
            wf_set(arena, changes, wf_strdup(arena, wf_label_for(root, file->key)), NULL);
    }
}

static bool is_untracked_editor_file(const char *root, const char *path)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    if (!is_editor_file(wf_path_name(path)))
        return false;
    wf_value *paths = wf_array(&arena);
    wf_push(&arena, paths, wf_string(&arena, path));
    return wf_value_count(wf_git_untracked(&arena, root, paths)) > 0;
}

void inputs_compare_snapshot(wf_value *changes, wf_arena *arena, const wf_value *inputs,
                             const wf_value *later, const wf_value *excluded)
{
    const wf_value *earlier = wf_value_get(inputs, "snapshot");
    const char *root = wf_text_at(earlier, "root");
    wf_value *paths = wf_map(arena);
    wf_error unknown; /* the run will say what is wrong, if anything still is */
    if (!earlier || !later || wf_snapshot_diff(paths, arena, earlier, later, &unknown) < 0) {
        if (!wf_value_count(changes))
            wf_set(arena, changes, "the source", NULL);
        return;
    }
    WF_EACH(path, paths) {
        if (!wf_find(excluded, wf_path_join(arena, root, path->key)) &&
            !is_untracked_editor_file(root, path->key))
            wf_set(arena, changes, path->key, NULL);
    }
    if (!wf_streq(wf_text_at(earlier, "commit"), wf_text_at(later, "commit")) ||
        !wf_streq(wf_text_at(earlier, "ref"), wf_text_at(later, "ref")))
        wf_set(arena, changes, "HEAD", NULL);
}
