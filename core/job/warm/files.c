/* Has a job's checkouts update its machine, learns which of their files it opens, and compares those with the
 * run's source.
 *
 * Opening is all that can be seen. So a file that is added, removed or reshaped counts for every job that has
 * checked out, and since make opens only what it builds from, a machine's opened files add up over its runs.
 */
#include "job/warm/internal.h"

#include "base/digest.h"
#include "base/json.h"
#include "base/open_beneath.h"
#include "git/file_changes.h"
#include "git/snapshot.h"

#include <unistd.h>

/* Comparing. */

static const wf_value *find_changes(wf_arena *arena, const wf_warm_job *warm, const void *source)
{
    const wf_value *changes;
    wf_error err;
    if (wf_snapshot_file_changes(&changes, arena, warm->config->snapshot, wf_text_at(source, "commit"),
                                 wf_text_at(source, "objects"), &err) < 0)
        return NULL;
    return changes;
}

/* Tells whether a file is part of how the job is defined, or of how its checkout is written. */
static bool is_definition(const char *path, bool is_opened)
{
    const char *name = wf_path_name(path);
    return wf_word_in(name, ".gitattributes .gitmodules") ||
           (is_opened && wf_word_in(name, "action.yml action.yaml"));
}

void wf_warm_compare_files(wf_warm_job *warm)
{
    const wf_value *source = wf_value_get(warm->record, "source");
    if (!source || wf_streq(wf_text_at(source, "commit"), wf_snapshot_sha(warm->config->snapshot)))
        return;
    const wf_value *changes = wf_warm_shared(warm, wf_text_at(source, "commit"), find_changes, source);
    if (!changes)
        wf_warm_differs(warm, true, "the source of its last warm run is gone");
    const wf_value *opened = wf_value_get(source, "opened");
    const wf_entry *first = NULL;
    size_t count = 0;
    WF_EACH(change, changes) {
        const char *kind = wf_value_text(change->value);
        bool is_opened = !opened || wf_find(opened, change->key);
        if (is_opened && wf_streq(kind, WF_FILE_REMOVED))
            wf_warm_differs(warm, true, "%s, which it read, was removed or renamed", change->key);
        else if (is_definition(change->key, is_opened))
            wf_warm_differs(warm, true, "%s has changed", change->key);
        else if ((is_opened || !wf_streq(kind, WF_FILE_EDITED)) && !count++)
            first = change;
    }
    if (!first)
        return;
    if (!warm->change.needs_clean) /* a file says more than the commit, which changes with it */
        warm->change.reason = NULL;
    const char *kind = wf_value_text(first->value);
    const char *others = "";
    if (count > 1)
        others = wf_format(&warm->arena, ", and %zu more %s changed", count - 1,
                           count > 2 ? "files have" : "file has");
    if (wf_streq(kind, WF_FILE_RESHAPED))
        wf_warm_differs(warm, false, "%s has changed%s", first->key, others);
    else
        wf_warm_differs(warm, false, "%s was %s%s", first->key, kind, others);
}

/* Checking out. */

/* Gives the path by which the attempt knows one of the job's folders: from the job's own, or else absolute.
 */
static const char *label_of(wf_arena *arena, const wf_job_run *job, const char *path)
{
    const char *on_machine = wf_job_host_path(arena, job, path);
    const char *inside = wf_path_within(job->folder, on_machine);
    return inside ? inside : on_machine;
}

/* Opens the folder of a label. Inside the job's own, it follows no link. */
static int open_label(const wf_job_run *job, const char *label)
{
    if (*label == '/')
        return open(label, O_PATH | O_DIRECTORY | O_CLOEXEC);
    WF_AUTO_FD int root = open(job->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return root < 0 ? -1 : wf_open_beneath(root, wf_span_of(label), WF_BENEATH_FIND);
}

static const char *manifest_path(wf_arena *arena, const wf_job_run *job, const char *label)
{
    return wf_format(arena, "%s/checkouts/%s.json", job->places.layers, wf_digest_name(arena, label));
}

wf_checkout_update *wf_warm_begin_checkout(wf_arena *arena, wf_job_run *job, const char *path)
{
    wf_warm_job *warm = job->warm;
    wf_checkout_update *update = warm ? WF_NEW(arena, wf_checkout_update) : NULL;
    if (!update) {
        wf_warm_spoil_machine(warm);
        wf_warm_forbid_reuse(warm, "memory ran out last time");
        return NULL;
    }
    const char *label = label_of(arena, job, path);
    *update = (wf_checkout_update){.newest_ns = warm->attempt.newest,
                                   .after = wf_map(arena),
                                   .written = wf_map(arena),
                                   .undone = wf_map(arena)};
    pthread_mutex_lock(&warm->lock);
    bool is_first = !wf_find(warm->attempt.folders, label);
    pthread_mutex_unlock(&warm->lock);
    const wf_value *stored = NULL;
    wf_error absent;
    if (warm->attempt.is_warm && is_first &&
        wf_json_load(&stored, arena, manifest_path(arena, job, label), &absent) == 0)
        update->before = wf_value_get(stored, "files");
    update->undone_before = wf_value_get(stored, "undone");
    if (wf_flag_at(stored, "is_source"))
        update->used = wf_dig(warm->record, "source.opened");
    return update;
}

/* Enters a folder among the attempt's, and gives the watch for it. */
static wf_open_watch *add_folder(wf_warm_job *warm, const char *label, const wf_value *about)
{
    wf_warm_attempt *attempt = &warm->attempt;
    pthread_mutex_lock(&warm->lock);
    if (!attempt->is_watching)
        attempt->watch = wf_open_watch_start();
    attempt->is_watching = true;
    /* Then there is no telling which checkout a file was opened in. */
    if (wf_find(attempt->folders, label) && wf_find(about, "files"))
        attempt->opened_all = true;
    if (wf_flag_at(about, "is_source"))
        attempt->has_source = true;
    pthread_mutex_unlock(&warm->lock);
    wf_warm_put(warm, attempt->folders, label, about);
    return attempt->watch;
}

static void watch_checkout(wf_open_watch *watch, int checkout, const char *label, const wf_value *manifest)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_open_watch_add(watch, checkout, ".git", wf_path_join(&arena, label, ".git"));
    if (faccessat(checkout, ".git/refs/heads", F_OK, 0) == 0)
        wf_open_watch_add(watch, checkout, ".git/refs/heads", wf_path_join(&arena, label, ".git/refs/heads"));
    wf_open_watch_add(watch, checkout, ".", label);
    wf_span last = {"", 0};
    WF_EACH(file, manifest) {
        wf_span folder = wf_manifest_is_submodule(file) ? wf_span_of(file->key) : wf_folder_part(file->key);
        if (!folder.len || wf_span_equal(folder, last))
            continue;
        last = folder;
        const char *path = wf_strndup(&arena, folder.ptr, folder.len);
        wf_open_watch_add(watch, checkout, path, wf_path_join(&arena, label, path));
    }
}

/* A checkout that has emptied its folder gets no manifest, and so will do that again. */
static void store_manifest(wf_job_run *job, const char *label, const wf_value *stored, bool has_emptied)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = manifest_path(&arena, job, label);
    wf_error err;
    if (has_emptied)
        unlink(path);
    else if (wf_make_folders(wf_path_parent(&arena, path), 0700, &err) < 0 ||
             wf_json_save(path, stored, &err) < 0)
        wf_warm_spoil_machine(job->warm);
}

void wf_warm_end_checkout(wf_job_run *job, const char *path, const wf_checkout_update *update,
                          wf_checkout_source source)
{
    wf_warm_job *warm = job->warm;
    if (!update)
        return;
    if (source == WF_OF_RUNS_COMMITS)
        wf_warm_note(warm, WF_INPUT_COMMIT, "", NULL);
    else if (source == WF_OF_MOVING_REF)
        wf_warm_forbid_reuse(warm, "it checks out a ref that may have moved");
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *label = label_of(&arena, job, path);
    wf_value *about = wf_object(&arena);
    wf_set(&arena, about, "is_source", wf_bool(source == WF_OF_TESTED_FILES));
    wf_set(&arena, about, "files", update->after);
    wf_set(&arena, about, "undone", update->undone);
    store_manifest(job, label, about, update->has_emptied);
    wf_set(&arena, about, "written", update->written);
    WF_AUTO_FD int checkout = open_label(job, label);
    watch_checkout(add_folder(warm, label, about), checkout, label, update->after);
    if (arena.failed)
        wf_warm_forbid_reuse(warm, "memory ran out last time");
}

/* An action's folder while watches are added for the folders in it. */
typedef struct action_folder {
    wf_open_watch *watch;
    int fd;
    const char *label;
} action_folder;

static bool watch_inner_folder(void *user, const char *path, const struct stat *info)
{
    const action_folder *action = user;
    WF_AUTO_ARENA wf_arena arena = {0};
    if (S_ISDIR(info->st_mode))
        wf_open_watch_add(action->watch, action->fd, path, wf_path_join(&arena, action->label, path));
    return !wf_streq(path, ".git");
}

void wf_warm_watch_action(wf_job_run *job, const char *path, bool is_source)
{
    if (!job->warm)
        return;
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *label = label_of(&arena, job, path);
    wf_value *about = wf_object(&arena);
    wf_set(&arena, about, "is_source", wf_bool(is_source));
    WF_AUTO_FD int fd = open_label(job, label);
    action_folder action = {.watch = add_folder(job->warm, label, about), .fd = fd, .label = label};
    wf_open_watch_add(action.watch, fd, ".", label);
    if (!wf_walk_tree(fd, ".", watch_inner_folder, &action))
        wf_warm_note(job->warm, WF_INPUT_COMMIT, "", NULL);
}

/* After the job. */

const char *wf_warm_unwritten_file(const wf_job_run *job)
{
    WF_EACH(folder, job->warm->attempt.folders) {
        const wf_value *undone = wf_value_get(folder->value, "undone");
        WF_AUTO_FD int fd = wf_value_count(undone) ? open_label(job, folder->key) : -1;
        WF_EACH(file, undone) {
            const wf_entry *stamped = wf_find(wf_value_get(folder->value, "files"), file->key);
            if (stamped && !wf_manifest_is_touched(fd, stamped))
                return file->key;
        }
    }
    return NULL;
}

/* One of the attempt's folders, while its opened files are noted. */
typedef struct watched_folder {
    wf_warm_job *warm;
    int fd;
    bool is_source;
    const wf_value *written;
} watched_folder;

static void note_opened(const watched_folder *folder, const char *path)
{
    wf_warm_job *warm = folder->warm;
    bool was_searched = folder->is_source && folder->written && wf_find(warm->attempt.opened, path) &&
                        !wf_find(folder->written, path);
    if (!was_searched)
        wf_warm_note_file(warm, folder->fd, path);
    if (folder->is_source && !wf_find(warm->attempt.opened, path))
        wf_set(&warm->arena, warm->attempt.opened, wf_strdup(&warm->arena, path), NULL);
}

/* A file that was given another name may have been opened by that. */
static void note_checkout(const watched_folder *folder, const wf_value *manifest, const wf_value *opened)
{
    WF_EACH(file, manifest) {
        if (wf_manifest_is_submodule(file) || wf_manifest_is_link(file))
            continue;
        bool is_outdated = folder->is_source && wf_find(folder->written, file->key) &&
                           wf_find(folder->warm->attempt.opened, file->key);
        if (is_outdated || wf_find(opened, file->key) || wf_manifest_is_touched(folder->fd, file))
            note_opened(folder, file->key);
    }
}

static bool is_in_git_folder(const char *path)
{
    return wf_starts_with(path, ".git/") || wf_streq(wf_path_name(path), ".git");
}

static void note_folder(wf_job_run *job, const wf_entry *entry, const wf_value *all_opened)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int fd = open_label(job, entry->key);
    const wf_value *manifest = wf_value_get(entry->value, "files");
    watched_folder folder = {.warm = job->warm,
                             .fd = fd,
                             .is_source = wf_flag_at(entry->value, "is_source"),
                             .written = wf_value_get(entry->value, "written")};
    wf_value *opened = wf_map(&arena);
    WF_EACH(file, all_opened) {
        const char *path = wf_path_within(entry->key, file->key);
        if (path && is_in_git_folder(path) && folder.is_source)
            wf_warm_note(job->warm, WF_INPUT_COMMIT, "", NULL);
        else if (path && manifest)
            wf_set(&arena, opened, path, NULL);
        else if (path)
            note_opened(&folder, path);
    }
    note_checkout(&folder, manifest, opened);
    if (arena.failed)
        job->warm->attempt.opened_all = true;
}

void wf_warm_complete_files(wf_job_run *job)
{
    wf_warm_attempt *attempt = &job->warm->attempt;
    if (!wf_value_count(attempt->folders))
        return;
    const wf_value *opened = wf_open_watch_finish(attempt->watch);
    if (!opened)
        attempt->opened_all = true;
    if (attempt->opened_all) {
        wf_warm_note(job->warm, WF_INPUT_COMMIT, "", NULL);
        return;
    }
    WF_EACH(folder, attempt->folders)
        note_folder(job, folder, opened);
}
