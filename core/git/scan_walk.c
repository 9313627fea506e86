/* Walks a working folder by the ignore rules, and finds the paths that may differ from the index.
 *
 * Nearly all of its time is the kernel's, for listing folders and giving each file's status. So in a large
 * tree several threads take folders from one stack. They use neither libgit2 nor the scan's arena. */
#include "git/scan_parts.h"

#include "base/folder_entries.h"
#include "git/ignore.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Further threads start once this many names have been seen, since a small tree is done sooner without. */
enum { NAMES_BEFORE_THREADS = 1000, MOST_THREADS = 8 };

/* Without a repository nothing is ignored, and the folder may well be someone's whole home. */
enum { MAX_PLAIN_FILES = 100000 };
#define MAX_PLAIN_BYTES ((uint64_t)2 << 30)

/* A folder to list. It lives in the arena of the walker that found it. */
typedef struct folder {
    struct folder *next;    /* on the stack */
    wf_span prefix;         /* its path from the root: "", or one that ends in '/' */
    wf_index_range tracked; /* all entries below it */
    wf_index_range cached;  /* the same of the cache of untracked files */
    const wf_ignore *rules;
    bool ignored; /* it is entered only for its tracked files */
} folder;

/* What the threads share. */
typedef struct shared_walk {
    const wf_scan_state *state;
    int root_fd;
    atomic_size_t plain_files;
    _Atomic uint64_t plain_bytes;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    folder *stack;
    size_t unfinished; /* the folders on the stack, and those being listed */
    bool failed;
} shared_walk;

/* One thread's part. */
typedef struct walker {
    shared_walk *walk;
    const wf_scan_state *state;
    pthread_t thread;
    wf_arena arena; /* lives until all threads have ended */
    wf_buf name;    /* the path from the root that is being looked at */
    wf_buf candidates;
    wf_value *attribute_files;
    size_t names_seen;
    wf_error err;
    int status;
} walker;

static void push_folder(shared_walk *walk, folder *found)
{
    pthread_mutex_lock(&walk->lock);
    found->next = walk->stack;
    walk->stack = found;
    walk->unfinished++;
    pthread_cond_signal(&walk->changed);
    pthread_mutex_unlock(&walk->lock);
}

/* Waits for a folder to list. Gives NULL once the walk is over. */
static folder *pop_folder(shared_walk *walk)
{
    pthread_mutex_lock(&walk->lock);
    while (!walk->stack && walk->unfinished && !walk->failed)
        pthread_cond_wait(&walk->changed, &walk->lock);
    folder *next = walk->failed ? NULL : walk->stack;
    if (next)
        walk->stack = next->next;
    pthread_mutex_unlock(&walk->lock);
    return next;
}

static void finish_folder(shared_walk *walk, int status)
{
    pthread_mutex_lock(&walk->lock);
    walk->unfinished--;
    walk->failed |= status < 0;
    if (!walk->unfinished || walk->failed)
        pthread_cond_broadcast(&walk->changed);
    pthread_mutex_unlock(&walk->lock);
}

/* Fails with errno, for a path from the root. */
static int fail_on(walker *self, const char *action, const char *name)
{
    return wf_fail_errno(&self->err, "%s %s/%s", action, self->state->scan->root, name);
}

/* Puts the rules of an open ignore file before *rules. `fd` is negative, with errno set, if it could not be
 * opened. Sets errno and returns -1 on failure. */
static int add_rules(const wf_ignore **rules, walker *self, const char *prefix, int fd)
{
    WF_AUTO_BUF wf_buf text = {0};
    /* Like git, go on without a file that is not for us. Other rules may guard secrets. */
    if (fd < 0 || wf_read_all(&text, fd, SIZE_MAX) < 0)
        return wf_is_resource_error(errno) || errno == EIO ? -1 : 0;
    *rules = wf_ignore_add(&self->arena, *rules, prefix, (wf_span){wf_buf_text(&text), text.len},
                           self->state->ignore_case);
    return 0;
}

static int add_folders_rules(walker *self, folder *current, int folder_fd)
{
    WF_AUTO_FD int fd = openat(folder_fd, ".gitignore", O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (add_rules(&current->rules, self, current->prefix.ptr, fd) < 0)
        return wf_fail_errno(&self->err, "read %s/%s.gitignore", self->state->scan->root,
                             current->prefix.ptr);
    return wf_arena_check(&self->arena, &self->err);
}

static int add_rules_at(const wf_ignore **rules, walker *self, const char *path)
{
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (add_rules(rules, self, "", fd) < 0)
        return wf_fail_errno(&self->err, "read %s", path);
    return wf_arena_check(&self->arena, &self->err);
}

const wf_value *wf_scan_rule_files(wf_arena *arena, const wf_scan *scan)
{
    wf_value *files = wf_array(arena);
    const char *file = wf_git_setting(arena, scan->repository, "core.excludesFile");
    if (file && wf_starts_with(file, "~/") && scan->options->home)
        file = wf_path_join(arena, scan->options->home, file + 2);
    if (!file && scan->options->config_home)
        file = wf_path_join(arena, scan->options->config_home, "git/ignore");
    if (file)
        wf_push(arena, files, wf_string(arena, wf_path_resolve(arena, scan->root, file)));
    file = wf_path_join(arena, git_repository_commondir(scan->repository), "info/exclude");
    wf_push(arena, files, wf_string(arena, file));
    return files;
}

static int add_standard_rules(const wf_ignore **rules, walker *self)
{
    const wf_value *files = wf_scan_rule_files(&self->arena, self->state->scan);
    WF_EACH(file, files)
        WF_TRY(add_rules_at(rules, self, wf_value_text(file->value)));
    return WF_OK;
}

static void add_candidate(walker *self, wf_scan_candidate candidate)
{
    wf_buf_add(&self->candidates, &candidate, sizeof candidate);
}

/* Like git, stay out of a repository that is no submodule, and of a folder that cannot be read. */
static bool may_enter_untracked(walker *self, wf_arena *scratch, const char *prefix)
{
    int root_fd = self->walk->root_fd;
    if (faccessat(root_fd, prefix, R_OK | X_OK, 0) < 0)
        return false;
    return self->state->plain || faccessat(root_fd, wf_path_join(scratch, prefix, ".git"), F_OK, 0) < 0;
}

static int visit_folder(walker *self, const folder *parent)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *name = self->name.ptr;
    folder *inner = WF_NEW(&self->arena, folder);
    wf_span prefix = wf_span_of(wf_format(&self->arena, "%s/", name));
    if (!inner || !prefix.len)
        return wf_fail_memory(&self->err);
    *inner = (folder){.prefix = prefix,
                      .tracked = wf_index_below(parent->tracked, prefix),
                      .cached = wf_index_below(parent->cached, prefix),
                      .rules = parent->rules,
                      .ignored = parent->ignored || wf_ignore_matches(parent->rules, name, true, false)};
    bool is_wanted =
        !wf_scan_is_excluded(self->state, &scratch, name) &&
        (inner->tracked.count || (!inner->ignored && may_enter_untracked(self, &scratch, prefix.ptr)));
    WF_TRY(wf_arena_check(&scratch, &self->err));
    if (is_wanted)
        push_folder(self->walk, inner);
    return WF_OK;
}

/* Counts a file of a plain folder against the limits. */
static int count_plain_file(walker *self, const struct stat *info)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (wf_scan_is_left_out(self->state, &scratch, self->name.ptr))
        return WF_OK;
    uint64_t size = (uint64_t)info->st_size;
    size_t files = atomic_fetch_add(&self->walk->plain_files, 1) + 1;
    uint64_t bytes = atomic_fetch_add(&self->walk->plain_bytes, size) + size;
    if (files <= MAX_PLAIN_FILES && bytes <= MAX_PLAIN_BYTES)
        return wf_arena_check(&scratch, &self->err);
    return wf_fail(&self->err, WF_EINVAL,
                   "%s is no git repository, and is past the limit of 100,000 files or 2 GiB for copying a "
                   "plain folder; start wfrun in the project's folder",
                   self->state->scan->root);
}

static void visit_tracked(walker *self, const git_index_entry *tracked, const struct stat *info)
{
    const wf_scan_state *state = self->state;
    state->seen[tracked - state->index.entries.first] = true;
    if (S_ISDIR(info->st_mode) || wf_scan_mode(state, info, tracked) != tracked->mode ||
        !wf_index_file_is_current(&state->index, tracked, info))
        add_candidate(self, (wf_scan_candidate){.name = tracked->path, .tracked = tracked});
}

static void visit_untracked(walker *self, const folder *current, const struct stat *info)
{
    const git_index_entry *cached = wf_index_find(current->cached, self->name.ptr, current->prefix.len);
    if (cached && cached->mode == wf_scan_mode(self->state, info, NULL) &&
        wf_index_file_is_current(&self->state->scan->cache->known, cached, info))
        add_candidate(self, (wf_scan_candidate){.name = cached->path, .cached = cached});
    else
        add_candidate(self, (wf_scan_candidate){.name = wf_strdup(&self->arena, self->name.ptr)});
}

static bool is_ignored_file(const walker *self, const folder *current)
{
    return current->ignored || wf_ignore_matches(current->rules, self->name.ptr, false, false);
}

/* Looks at one name in a folder. Its type, where the listing has that, saves asking for the status of a
 * folder or an ignored file. */
static int visit(walker *self, const folder *current, int folder_fd, const struct dirent *entry)
{
    const git_index_entry *tracked = wf_index_find(current->tracked, self->name.ptr, current->prefix.len);
    bool is_submodule = tracked && tracked->mode == GIT_FILEMODE_COMMIT;
    if (entry->d_type == DT_DIR && !is_submodule)
        return visit_folder(self, current);
    bool is_ignored = !tracked && is_ignored_file(self, current);
    if (is_ignored && entry->d_type != DT_UNKNOWN)
        return WF_OK;

    struct stat info;
    if (fstatat(folder_fd, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? WF_OK : fail_on(self, "read", self->name.ptr);
    if (S_ISDIR(info.st_mode) && !is_submodule)
        return visit_folder(self, current);
    if (is_ignored || (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode)))
        return WF_OK;
    if (self->state->plain)
        WF_TRY(count_plain_file(self, &info));
    if (tracked)
        visit_tracked(self, tracked, &info);
    else
        visit_untracked(self, current, &info);
    return WF_OK;
}

static void note_attribute_file(walker *self)
{
    if (!self->attribute_files)
        self->attribute_files = wf_array(&self->arena);
    wf_push(&self->arena, self->attribute_files, wf_string_from(&self->arena, &self->name));
}

static int list_folder(walker *self, folder *current)
{
    WF_AUTO_DIR DIR *dir =
        wf_open_dir(self->walk->root_fd, current->prefix.len ? current->prefix.ptr : ".", 0);
    if (!dir)
        return errno == ENOENT ? WF_OK : fail_on(self, "list", current->prefix.ptr);
    if (!self->state->plain && !current->ignored)
        WF_TRY(add_folders_rules(self, current, dirfd(dir)));
    for (const struct dirent *entry; (entry = wf_next_entry(dir));) {
        if (wf_equal_folded(entry->d_name, ".git"))
            continue;
        self->names_seen++;
        wf_buf_resize(&self->name, 0);
        wf_buf_add(&self->name, current->prefix.ptr, current->prefix.len);
        wf_buf_puts(&self->name, entry->d_name);
        WF_TRY(wf_buf_check(&self->name, &self->err));
        if (wf_equal_folded(entry->d_name, ".gitattributes"))
            note_attribute_file(self);
        WF_TRY(visit(self, current, dirfd(dir), entry));
    }
    if (errno)
        return fail_on(self, "list", current->prefix.ptr);
    WF_TRY(wf_buf_check(&self->candidates, &self->err));
    return wf_arena_check(&self->arena, &self->err);
}

/* Lists folders until the walk is over, or this walker has seen `names`. Returns whether it is over. */
static bool list_folders(walker *self, size_t names)
{
    for (folder *next; (next = pop_folder(self->walk));) {
        self->status = list_folder(self, next);
        finish_folder(self->walk, self->status);
        if (self->names_seen >= names)
            return false;
    }
    return true;
}

static void *run_helper(void *self)
{
    list_folders(self, SIZE_MAX);
    return NULL;
}

/* Lists all folders. The first walker is the calling thread. One that cannot start only costs time. */
static void run_walkers(walker *walkers)
{
    if (list_folders(walkers, NAMES_BEFORE_THREADS))
        return;
    size_t wanted = WF_MIN(wf_count_processors(), (size_t)MOST_THREADS);
    walker *end = walkers + 1;
    while (end < walkers + wanted && wf_thread_start(&end->thread, run_helper, end, &end->err) == 0)
        end++;
    list_folders(walkers, SIZE_MAX);
    for (walker *helper = walkers + 1; helper < end; helper++)
        pthread_join(helper->thread, NULL);
}

static int push_root(walker *self, folder *root)
{
    *root = (folder){.prefix = wf_span_of(""),
                     .tracked = self->state->index.entries,
                     .cached = self->state->scan->cache->known.entries};
    if (!self->state->plain)
        WF_TRY(add_standard_rules(&root->rules, self));
    push_folder(self->walk, root);
    return WF_OK;
}

/* Gives the scan what a walker has found, or its failure. */
static int collect(wf_scan_state *state, const walker *done)
{
    if (done->status < 0) {
        *state->err = done->err;
        return done->status;
    }
    const wf_scan_candidate *found = (const wf_scan_candidate *)done->candidates.ptr;
    for (size_t i = 0; i < done->candidates.len / sizeof *found; i++) {
        wf_scan_candidate candidate = found[i];
        if (!candidate.tracked && !candidate.cached)
            candidate.name = wf_strdup(&state->names, candidate.name);
        wf_buf_add(&state->candidates, &candidate, sizeof candidate);
    }
    WF_EACH(name, done->attribute_files)
        wf_push(&state->names, state->attribute_files, wf_value_copy(&state->names, name->value));
    WF_TRY(wf_arena_check(&state->names, state->err));
    return wf_buf_check(&state->candidates, state->err);
}

static int compare_candidates(const void *a, const void *b)
{
    return strcmp(((const wf_scan_candidate *)a)->name, ((const wf_scan_candidate *)b)->name);
}

/* Gives what was found an order that depends on neither the threads nor the file system. */
static void sort_findings(wf_scan_state *state)
{
    size_t size = sizeof(wf_scan_candidate);
    if (state->candidates.len)
        qsort(state->candidates.ptr, state->candidates.len / size, size, compare_candidates);
    wf_sort_strings(state->attribute_files);
}

int wf_scan_walk(wf_scan_state *state)
{
    WF_AUTO_FD int root_fd = open(state->scan->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root_fd < 0)
        return wf_fail_errno(state->err, "list %s", state->scan->root);
    shared_walk walk = {.state = state,
                        .root_fd = root_fd,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER};
    walker walkers[MOST_THREADS];
    for (size_t i = 0; i < MOST_THREADS; i++)
        walkers[i] = (walker){.walk = &walk, .state = state};
    folder root;
    walkers->status = push_root(walkers, &root);
    run_walkers(walkers);

    int status = WF_OK;
    state->attribute_files = wf_array(&state->names);
    for (walker *done = walkers; done < walkers + MOST_THREADS; done++) {
        if (status == WF_OK)
            status = collect(state, done);
        wf_arena_free(&done->arena);
        wf_buf_free(&done->name);
        wf_buf_free(&done->candidates);
    }
    pthread_cond_destroy(&walk.changed);
    pthread_mutex_destroy(&walk.lock);
    WF_TRY(status);
    sort_findings(state);
    return WF_OK;
}
