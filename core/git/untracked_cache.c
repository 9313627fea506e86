#include "git/untracked_cache.h"

#include "base/digest.h"
#include "git/file_writer.h"

#include <unistd.h>

/* Fewer files than this, with fewer bytes, are read about as fast as the cache is checked. */
enum { LEAST_FILES = 20, LEAST_BYTES = 1 << 20 };

void wf_untracked_cache_open(wf_untracked_cache *cache, const char *objects, const char *root)
{
    wf_error unusable;
    cache->path = wf_format(&cache->arena, "%s/untracked/%s", objects, wf_digest_name(&cache->arena, root));
    if (wf_index_file_read(&cache->known, cache->path, &unusable) < 0)
        wf_index_file_free(&cache->known);
}

/* What decides how files are converted, as it is being hashed. */
typedef struct conversions {
    wf_hasher hasher;
    wf_arena *arena; /* fails if any part is unknown */
    git_repository *repository;
} conversions;

static void add_text(conversions *all, const char *text)
{
    wf_hasher_add(&all->hasher, text, strlen(text) + 1);
}

static void add_file(conversions *all, const char *path)
{
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat info;
    wf_digest content;
    if (fd >= 0 && fstat(fd, &info) == 0 && !S_ISREG(info.st_mode))
        return;
    if (fd < 0 || wf_digest_fd(&content, fd) < 0) {
        wf_note_resource_error(all->arena);
        return;
    }
    add_text(all, path);
    add_text(all, content.hex);
}

/* Adds the file `name` in each folder in which libgit2 looks for the settings of one level. */
static void add_files_of_level(conversions *all, git_config_level_t level, const char *name)
{
    git_buf folders = {0};
    if (git_libgit2_opts(GIT_OPT_GET_SEARCH_PATH, level, &folders) < 0)
        all->arena->failed = true;
    for (wf_span rest = {folders.ptr, folders.size}, folder; rest.len && wf_split(&rest, ':', &folder);)
        add_file(all, wf_format(all->arena, "%.*s/%s", (int)folder.len, folder.ptr, name));
    git_buf_dispose(&folders);
}

static void add_settings(conversions *all)
{
    static const char *const names[] = {"core.autocrlf", "core.eol", "core.safecrlf", "core.ignoreCase"};
    WF_GIT(git_config, config);
    if (git_repository_config(&config, all->repository) < 0) {
        all->arena->failed = true;
        return;
    }
    for (size_t i = 0; i < WF_COUNT(names); i++) {
        const char *value = wf_git_config_text(all->arena, config, names[i]);
        add_text(all, value ? wf_format(all->arena, "=%s", value) : "");
    }
    git_buf path = {0};
    if (git_config_get_path(&path, config, "core.attributesFile") == 0)
        add_file(all, wf_path_resolve(all->arena, git_repository_workdir(all->repository), path.ptr));
    else
        add_files_of_level(all, GIT_CONFIG_LEVEL_XDG, "attributes");
    git_buf_dispose(&path);
}

static git_oid digest_conversions(wf_arena *arena, git_repository *repository, wf_index_range tracked,
                                  const wf_value *attribute_files)
{
    conversions all = {.arena = arena, .repository = repository};
    wf_hasher_start(&all.hasher);
    add_settings(&all);
    add_files_of_level(&all, GIT_CONFIG_LEVEL_SYSTEM, "gitattributes");
    add_file(&all, wf_path_join(arena, git_repository_commondir(repository), "info/attributes"));
    WF_EACH(name, attribute_files)
        add_file(&all, wf_path_join(arena, git_repository_workdir(repository), wf_value_text(name->value)));
    for (size_t i = 0; i < tracked.count; i++) {
        if (wf_streq(wf_path_name(tracked.first[i].path), ".gitattributes")) {
            add_text(&all, tracked.first[i].path);
            wf_hasher_add(&all.hasher, tracked.first[i].id.id, GIT_OID_RAWSZ);
        }
    }
    git_oid digest;
    git_oid_fromraw(&digest, wf_hasher_finish(&all.hasher).bytes);
    return digest;
}

bool wf_untracked_cache_check(wf_untracked_cache *cache, git_repository *repository, wf_index_range tracked,
                              const wf_value *attribute_files)
{
    if (git_repository_workdir(repository)) /* a plain folder's files are never converted */
        cache->conversions = digest_conversions(&cache->arena, repository, tracked, attribute_files);
    return !cache->arena.failed && git_oid_equal(&cache->conversions, &cache->known.checksum);
}

void wf_untracked_cache_keep(wf_untracked_cache *cache, const git_index_entry *entry)
{
    wf_buf_add(&cache->next, entry, sizeof *entry);
    cache->kept++;
    cache->bytes += entry->file_size;
}

void wf_untracked_cache_add(wf_untracked_cache *cache, git_index_entry entry, const struct stat *info,
                            time_t since)
{
    if (!wf_is_settled(info, since))
        return;
    entry.path = wf_strdup(&cache->arena, entry.path);
    wf_index_entry_set_status(&entry, info);
    wf_buf_add(&cache->next, &entry, sizeof entry);
    cache->bytes += (uint64_t)info->st_size;
}

void wf_untracked_cache_save(wf_untracked_cache *cache)
{
    wf_index_range next = wf_index_range_of(&cache->next);
    bool is_same = cache->kept == next.count && cache->kept == cache->known.entries.count;
    bool is_worth_it = cache->known.entries.count || next.count >= LEAST_FILES || cache->bytes >= LEAST_BYTES;
    if (is_same || !is_worth_it)
        return;
    WF_AUTO_BUF wf_buf bytes = {0};
    wf_error ignored;
    const char *folder = wf_path_parent(&cache->arena, cache->path);
    wf_index_encode(&bytes, next, &cache->conversions);
    if (cache->arena.failed || cache->next.failed || bytes.failed ||
        wf_make_folders(folder, 0700, &ignored) < 0)
        return;
    if (wf_replace_file(cache->path, (wf_span){bytes.ptr, bytes.len}, &ignored) < 0)
        unlink(cache->path); /* a disk that is full can use the room */
}

void wf_untracked_cache_free(wf_untracked_cache *cache)
{
    wf_index_file_free(&cache->known);
    wf_arena_free(&cache->arena);
    wf_buf_free(&cache->next);
}
