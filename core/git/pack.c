#include "git/pack.h"

#include "git/libgit2.h"
#include "git/snapshot.h"

#include <errno.h>
#include <unistd.h>

WF_GIT_CLEANUP(git_indexer)
WF_GIT_CLEANUP(git_packbuilder)

/* Adds the snapshot's commits to a pack, with their ancestors if `history` is set. `shallow` gets the commits
 * whose parents are left out. Returns libgit2's status. */
static int add_commits(git_packbuilder *pack, wf_buf *shallow, wf_arena *arena, git_repository *repository,
                       const wf_value *snapshot, bool history)
{
    wf_value *seen = wf_map(arena);
    const wf_value *named = wf_pick(arena, snapshot, WF_SNAPSHOT_COMMITS);
    WF_EACH(commit, named) {
        if (wf_value_length(commit->value))
            wf_set(arena, seen, wf_value_text(commit->value), NULL);
    }
    for (size_t i = 0; i < wf_value_count(seen); i++) {
        const char *hex = wf_value_key(seen, i);
        WF_GIT(git_commit, commit);
        git_oid id;
        if (git_oid_fromstr(&id, hex) < 0 || git_commit_lookup(&commit, repository, &id) < 0 ||
            git_packbuilder_insert_commit(pack, &id) < 0)
            return -1;
        bool is_edge = false;
        for (unsigned parent = 0; parent < git_commit_parentcount(commit); parent++) {
            const char *next = wf_git_hex(arena, git_commit_parent_id(commit, parent));
            if (history && !strstr(wf_text_at(snapshot, "shallow"), hex))
                wf_set(arena, seen, next, NULL);
            if (!wf_find(seen, next))
                is_edge = true;
        }
        if (is_edge)
            wf_buf_printf(shallow, "%s\n", hex);
    }
    return 0;
}

static int write_block(void *bytes, size_t length, void *fd)
{
    if (wf_write_all(*(int *)fd, bytes, length) == 0)
        return 0;
    git_error_set_str(GIT_ERROR_OS, strerror(errno));
    return -1;
}

int wf_git_pack_write(const char **shallow, wf_arena *arena, const wf_value *snapshot, bool history,
                      const char *path, wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_packbuilder, pack);
    WF_AUTO_BUF wf_buf boundary = {0};
    WF_TRY(wf_git_open_snapshot(&repository, snapshot, err));
    WF_AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return wf_fail_errno(err, "write %s", path);
    git_oid tree;
    int status = git_packbuilder_new(&pack, repository);
    if (status >= 0)
        status = add_commits(pack, &boundary, arena, repository, snapshot, history);
    if (status < 0 || git_oid_fromstr(&tree, wf_text_at(snapshot, "tree")) < 0 ||
        git_packbuilder_insert_tree(pack, &tree) < 0 || git_packbuilder_foreach(pack, write_block, &fd) < 0)
        return wf_git_try(-1, err, "pack its git objects");
    *shallow = wf_buf_keep(&boundary, arena);
    if (close(wf_take_fd(&fd)) < 0)
        return wf_fail_errno(err, "write %s", path);
    return wf_arena_check(arena, err);
}

int wf_git_pack_read(const char *objects, const char *path, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_GIT(git_indexer, indexer);
    const char *folder = wf_path_join(&arena, objects, "pack");
    WF_TRY(wf_git_start(err));
    WF_TRY(wf_make_folders(folder, 0755, err));
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return wf_fail_errno(err, "read %s", path);
    git_indexer_progress progress = {0};
    int status = git_indexer_new(&indexer, folder, 0444, NULL, NULL);
    char block[1 << 16];
    while (status == 0) {
        ssize_t length = TEMP_FAILURE_RETRY(read(fd, block, sizeof block));
        if (length == 0)
            break;
        if (length < 0)
            return wf_fail_errno(err, "read %s", path);
        status = git_indexer_append(indexer, block, (size_t)length, &progress);
    }
    if (status >= 0)
        status = git_indexer_commit(indexer, &progress);
    return wf_git_try(status, err, "read its git objects");
}

int wf_git_stand_in(const char **root, wf_arena *arena, const char *objects, const char *commit,
                    const char *origin, const char *shallow, wf_error *err)
{
    *root = wf_path_join(arena, objects, "root");
    const char *folder = wf_path_join(arena, *root, ".git");
    const char *const files[][2] = {
        {"HEAD", wf_format(arena, "%s\n", commit ? commit : "ref: refs/heads/main")},
        {"config", "[core]\n\trepositoryformatversion = 0\n"},
        {"objects/info/alternates", wf_format(arena, "%s\n", objects)},
        {"shallow", shallow}};
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_make_folders(wf_path_join(arena, folder, "objects/info"), 0755, err));
    WF_TRY(wf_make_folders(wf_path_join(arena, folder, "refs"), 0755, err));
    for (size_t i = 0; i < WF_COUNT(files); i++)
        if (files[i][1] && *files[i][1])
            WF_TRY(wf_write_file(wf_path_join(arena, folder, files[i][0]), wf_span_of(files[i][1]), err));
    WF_GIT(git_config, config);
    WF_TRY(wf_git_start(err));
    if (origin && (git_config_open_ondisk(&config, wf_path_join(arena, folder, "config")) < 0 ||
                   git_config_set_string(config, "remote.origin.url", origin) < 0))
        return wf_git_try(-1, err, "write %s", folder);
    return WF_OK;
}

int wf_git_commit_folder(const wf_value **out, wf_arena *arena, const char *folder, const char *scratch,
                         wf_error *err)
{
    const wf_value *snapshot = NULL;
    wf_snapshot_options options = {.folder = scratch,
                                   .root = folder,
                                   .excluded = wf_map(arena),
                                   .config_home = scratch,
                                   .search_path = ""};
    WF_TRY(wf_snapshot_take(&snapshot, arena, &options, err));
    wf_value *committed = wf_object_clone(arena, snapshot);
    wf_set_text(arena, committed, "commit", wf_snapshot_tip(snapshot));
    wf_set(arena, committed, "dirty", wf_bool(false));
    *out = committed;
    return wf_arena_check(arena, err);
}
