#include "cli/watch/notifier.h"

#include "base/file.h"
#include "cli/watch/inputs.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

/* A write through mmap shows only when its file is closed. */
#define EVENTS                                                                                               \
    (IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF |             \
     IN_MOVE_SELF | IN_ONLYDIR | IN_EXCL_UNLINK)

enum { READ_SIZE = 64 << 10, MAX_LINKS = 40 };

/* One reason to watch a folder. The kernel gives a folder one descriptor, however many reasons there are.
 * Watching a file itself would not outlast an editor that saves by rename. */
typedef struct folder_watch {
    int descriptor;
    const wf_work_folder *folder; /* if it is watched as part of the working tree */
    const char *name;             /* if it is watched for one name. With neither, all names count */
} folder_watch;

/* A set of watches that is being made. */
typedef struct set_builder {
    int fd;
    watch_set set;
} set_builder;

static size_t count_of(const watch_set *set)
{
    return set->watches.len / sizeof(folder_watch);
}

static const folder_watch *watch_at(const watch_set *set, size_t index)
{
    return (const folder_watch *)set->watches.ptr + index;
}

/* Gives the index of the first watch with this descriptor or a higher one. */
static size_t first_from(const watch_set *set, int descriptor)
{
    size_t low = 0;
    for (size_t high = count_of(set); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (watch_at(set, middle)->descriptor < descriptor)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_descriptor(const watch_set *set, int descriptor)
{
    size_t index = first_from(set, descriptor);
    return index < count_of(set) && watch_at(set, index)->descriptor == descriptor;
}

static void free_set(watch_set *set)
{
    wf_buf_free(&set->watches);
    wf_arena_free(&set->arena);
}

/* Adds a watch on a folder. Gives 1, or 0 if there is no such folder that the user may read. */
static int add_watch(set_builder *builder, const char *path, folder_watch watch, wf_error *err)
{
    watch.descriptor = inotify_add_watch(builder->fd, path, EVENTS);
    if (watch.descriptor >= 0) {
        wf_buf_add(&builder->set.watches, &watch, sizeof watch);
        return 1;
    }
    if (errno == ENOSPC)
        return wf_fail(err, WF_ESYSTEM,
                       "cannot watch %s: your user has no inotify watches left, and each folder needs one. "
                       "Raise the limit with `sudo sysctl fs.inotify.max_user_watches=1048576`, or have git "
                       "ignore the folders that are not source",
                       path);
    if (wf_is_resource_error(errno))
        return wf_fail_errno(err, "watch %s", path);
    return 0;
}

/* Watches for a name in its folder or, if that is missing, for the first missing folder on the way. */
static int watch_name(set_builder *builder, const char *path, wf_error *err)
{
    wf_arena *arena = &builder->set.arena;
    if (*path != '/' || !path[1])
        return WF_OK;
    const char *folder = wf_path_parent(arena, path);
    folder_watch watch = {.name = wf_strdup(arena, wf_path_name(path))};
    int added = add_watch(builder, folder, watch, err);
    if (added == 0) {
        WF_TRY(watch_name(builder, folder, err));
        added = add_watch(builder, folder, watch, err); /* it may have been made in between */
    }
    return WF_MIN(added, WF_OK);
}

/* Watches a file and, if it is a link, each on the way to its target. None of them need exist. */
static int watch_file(void *user, const char *path, wf_error *err)
{
    set_builder *builder = user;
    wf_arena *arena = &builder->set.arena;
    for (int links = 0; links < MAX_LINKS; links++) {
        char target[PATH_MAX];
        WF_TRY(watch_name(builder, path, err));
        ssize_t length = readlink(path, target, sizeof target);
        if (length <= 0)
            break;
        const char *folder = wf_real_path(arena, wf_path_parent(arena, path));
        path = wf_path_resolve(arena, folder, wf_strndup(arena, target, (size_t)length));
    }
    return WF_OK;
}

static int watch_source_folder(void *user, const char *path, const wf_work_folder *folder, wf_error *err)
{
    int added = add_watch(user, path, (folder_watch){.folder = folder}, err);
    return WF_MIN(added, WF_OK);
}

/* Watches a folder and all below it, but for .git. */
static int watch_all(set_builder *builder, const char *folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_TRY(add_watch(builder, folder, (folder_watch){0}, err));
    const wf_value *names = wf_names_in(&scratch, folder);
    WF_EACH(name, names) {
        const char *path = wf_path_join(&scratch, folder, wf_value_text(name->value));
        struct stat info;
        if (!wf_streq(wf_path_name(path), ".git") && lstat(path, &info) == 0 && S_ISDIR(info.st_mode))
            WF_TRY(watch_all(builder, path, err));
    }
    return wf_arena_check(&scratch, err);
}

static int by_descriptor(const void *a, const void *b)
{
    return ((const folder_watch *)a)->descriptor - ((const folder_watch *)b)->descriptor;
}

/* Puts the set that was built in place of *set, and removes the watches that neither of the notifier's sets
 * has now. Sets *has_grown if it has a new one. */
static int replace_set(bool *has_grown, notifier *n, watch_set *set, watch_set built, wf_error *err)
{
    if (count_of(&built))
        qsort(built.watches.ptr, count_of(&built), sizeof(folder_watch), by_descriptor);
    watch_set former = *set;
    *set = built;
    for (size_t i = 0; i < count_of(set); i++)
        if (!has_descriptor(&former, watch_at(set, i)->descriptor))
            *has_grown = true;
    for (size_t i = 0; i < count_of(&former); i++) {
        int descriptor = watch_at(&former, i)->descriptor;
        if (!has_descriptor(&n->source, descriptor) && !has_descriptor(&n->others, descriptor))
            inotify_rm_watch(n->fd, descriptor);
    }
    free_set(&former);
    WF_TRY(wf_buf_check(&set->watches, err));
    return wf_arena_check(&set->arena, err);
}

/* Walks the working tree anew. One way for every change of folders or rules leaves no case to get wrong. */
static int update_source(bool *has_grown, notifier *n, wf_error *err)
{
    set_builder builder = {.fd = n->fd};
    wf_work_tree_options options = {.snapshot = n->options,
                                    .user = &builder,
                                    .on_folder = watch_source_folder,
                                    .on_git_file = watch_file};
    if (!wf_is_folder(n->options.root))
        return wf_fail(err, WF_ENOTFOUND, "%s has been moved or removed", n->options.root);
    wf_work_tree_free(n->tree);
    int status = wf_work_tree_walk(&n->tree, &options, err);
    WF_TRY(replace_set(has_grown, n, &n->source, builder.set, err));
    return status;
}

static int watch_others(set_builder *builder, const wf_value *paths, wf_error *err)
{
    WF_EACH(path, paths) {
        WF_TRY(watch_file(builder, wf_path_resolve(&builder->set.arena, "/", path->key), err));
        if (wf_ends_with(path->key, "/"))
            WF_TRY(watch_all(builder, path->key, err));
    }
    return WF_OK;
}

static int update_others(bool *has_grown, notifier *n, wf_error *err)
{
    set_builder builder = {.fd = n->fd};
    int status = watch_others(&builder, n->paths, err);
    WF_TRY(replace_set(has_grown, n, &n->others, builder.set, err));
    return status;
}

int notifier_update(bool *has_grown, notifier *n, wf_error *err)
{
    *has_grown = false;
    if (n->source.is_stale)
        WF_TRY(update_source(has_grown, n, err));
    if (n->others.is_stale)
        WF_TRY(update_others(has_grown, n, err));
    return WF_OK;
}

static bool has_same_keys(const wf_value *a, const wf_value *b)
{
    WF_EACH(entry, a) {
        if (!wf_find(b, entry->key))
            return false;
    }
    return wf_value_count(a) == wf_value_count(b);
}

int notifier_set_files(bool *is_new, notifier *n, const wf_value *files, wf_error *err)
{
    *is_new = !has_same_keys(files, n->paths);
    if (!*is_new)
        return WF_OK;
    wf_value_free(n->paths);
    n->paths = NULL;
    WF_TRY(wf_owned_copy(&n->paths, files, err));
    bool has_grown;
    return update_others(&has_grown, n, err);
}

typedef enum effect { NO_EFFECT, MAY_CHANGE_INPUTS, MAY_CHANGE_WATCHES } effect;

static effect effect_in_source(const wf_work_folder *folder, const char *name, bool is_folder)
{
    if (wf_streq(name, ".gitignore") || wf_streq(name, ".git")) /* these count even if they are ignored */
        return MAY_CHANGE_WATCHES;
    wf_work_status status = wf_work_folder_status(folder, name, is_folder);
    if (status == WF_WORK_IGNORED)
        return NO_EFFECT;
    if (is_folder)
        return MAY_CHANGE_WATCHES;
    return status == WF_WORK_UNTRACKED && is_editor_file(name) ? NO_EFFECT : MAY_CHANGE_INPUTS;
}

static effect effect_of(const folder_watch *watch, const struct inotify_event *event)
{
    if (!event->len) /* the folder itself has gone, moved or got another mode */
        return MAY_CHANGE_WATCHES;
    if (watch->folder)
        return effect_in_source(watch->folder, event->name, event->mask & IN_ISDIR);
    if (watch->name)
        return wf_streq(watch->name, event->name) ? MAY_CHANGE_WATCHES : NO_EFFECT;
    return is_editor_file(event->name) ? NO_EFFECT : MAY_CHANGE_WATCHES;
}

/* Tells whether an event matters to a set, and marks that as stale if need be. */
static bool note_event(watch_set *set, const struct inotify_event *event)
{
    effect most = event->mask & IN_Q_OVERFLOW ? MAY_CHANGE_WATCHES : NO_EFFECT;
    for (size_t i = first_from(set, event->wd); i < count_of(set); i++) {
        if (watch_at(set, i)->descriptor != event->wd)
            break;
        effect one = effect_of(watch_at(set, i), event);
        most = WF_MAX(most, one);
    }
    if (most == MAY_CHANGE_WATCHES)
        set->is_stale = true;
    return most != NO_EFFECT;
}

bool notifier_read(notifier *n)
{
    _Alignas(struct inotify_event) char events[READ_SIZE];
    bool matters = false;
    ssize_t length = read(n->fd, events, sizeof events);
    for (ssize_t at = 0; at < length;) {
        const struct inotify_event *event = (const struct inotify_event *)(events + at);
        matters |= note_event(&n->source, event);
        matters |= note_event(&n->others, event);
        at += (ssize_t)(sizeof *event + event->len);
    }
    return matters;
}

/* Says why inotify_init1 has failed. */
static int fail_to_open(wf_error *err)
{
    if (errno != EMFILE)
        return wf_fail_errno(err, "watch for changes");
    return wf_fail(
        err, WF_ESYSTEM,
        "cannot watch for changes: your user has no inotify instances left. Raise the limit with "
        "`sudo sysctl fs.inotify.max_user_instances=1024`, or end other programs that watch files");
}

int notifier_open(notifier *n, const wf_snapshot_options *options, wf_error *err)
{
    *n = (notifier){.fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK), .options = *options};
    if (n->fd < 0)
        return fail_to_open(err);
    bool has_grown;
    return update_source(&has_grown, n, err);
}

void notifier_close(notifier *n)
{
    wf_close(&n->fd);
    free_set(&n->source);
    free_set(&n->others);
    wf_work_tree_free(n->tree);
    wf_value_free(n->paths);
}
