/* Walks back from two commits at once, newest first, and marks each commit with the ends that reach it. */
#include "git/history.h"

#include "git/object_list.h"

enum { FROM_BASE = 1, FROM_HEAD = 2, FROM_BOTH = 3, BEHIND_COMMON = 4 };

typedef struct marked_commit {
    git_time_t time;
    unsigned marks;
    bool is_queued, was_visited;
} marked_commit;

typedef struct history_walk {
    git_repository *repository;
    wf_object_list shallow;
    wf_object_list ids;
    wf_buf commits; /* a marked_commit for each of `ids` */
    wf_buf queue;   /* positions in `ids`, as size_t: the commits whose parents still need their marks */
    wf_buf visited; /* positions, in the order of their first visits */
    git_time_t oldest_ahead; /* of the commits that only the head reached when they were visited */
    wf_error *err;
} history_walk;

static marked_commit *commit_at(const history_walk *walk, size_t position)
{
    return (marked_commit *)walk->commits.ptr + position;
}

/* Adds marks to a commit, and queues it if any is new. */
static int mark(history_walk *walk, const git_oid *id, unsigned marks)
{
    if (!wf_object_list_find(&walk->ids, id)) {
        WF_GIT(git_commit, commit);
        WF_TRY(wf_git_try(git_commit_lookup(&commit, walk->repository, id), walk->err, "read the history"));
        wf_object_list_add(&walk->ids, id, GIT_OBJECT_COMMIT);
        wf_buf_add(&walk->commits, &(marked_commit){.time = git_commit_time(commit)}, sizeof(marked_commit));
        if (walk->ids.failed || walk->shallow.failed)
            return wf_fail_memory(walk->err);
        WF_TRY(wf_buf_check(&walk->commits, walk->err));
    }
    size_t position = wf_object_list_find(&walk->ids, id) - 1;
    marked_commit *commit = commit_at(walk, position);
    if ((marks & ~commit->marks) && !commit->is_queued) {
        commit->is_queued = true;
        wf_buf_add(&walk->queue, &position, sizeof position);
    }
    commit->marks |= marks;
    return wf_buf_check(&walk->queue, walk->err);
}

/* Takes the newest commit off the queue. Returns false once none of those that are left can change the
 * result: each is behind a common commit, and is too old to lead to one that counts as ahead. */
static bool take_newest(size_t *out, history_walk *walk)
{
    size_t *queue = (size_t *)walk->queue.ptr;
    size_t count = walk->queue.len / sizeof *queue;
    size_t newest = 0;
    bool matters = false;
    for (size_t i = 0; i < count; i++) {
        const marked_commit *commit = commit_at(walk, queue[i]);
        if (!(commit->marks & BEHIND_COMMON) || commit->time >= walk->oldest_ahead)
            matters = true;
        if (commit->time > commit_at(walk, queue[newest])->time)
            newest = i;
    }
    if (!matters)
        return false;
    *out = queue[newest];
    memmove(queue + newest, queue + newest + 1, (count - newest - 1) * sizeof *queue);
    walk->queue.len -= sizeof *queue;
    return true;
}

/* Passes a commit's marks on to its parents. */
static int visit(history_walk *walk, size_t position)
{
    marked_commit *marked = commit_at(walk, position);
    git_oid id = walk->ids.items[position].id;
    unsigned marks = marked->marks;
    if (!marked->was_visited)
        wf_buf_add(&walk->visited, &position, sizeof position);
    marked->was_visited = true;
    marked->is_queued = false;
    if (marks == FROM_HEAD)
        walk->oldest_ahead = WF_MIN(walk->oldest_ahead, marked->time);
    if (marks == FROM_BOTH)
        marks |= BEHIND_COMMON;
    bool is_edge = wf_object_list_find(&walk->shallow, &id);
    WF_GIT(git_commit, commit);
    WF_TRY(wf_git_try(git_commit_lookup(&commit, walk->repository, &id), walk->err, "read the history"));
    for (unsigned i = 0; i < git_commit_parentcount(commit); i++) {
        WF_GIT(git_commit, parent);
        if (!is_edge || git_commit_parent(&parent, commit, i) == 0)
            WF_TRY(mark(walk, git_commit_parent_id(commit, i), marks));
    }
    return WF_OK;
}

static int compare(wf_git_comparison *out, wf_arena *arena, history_walk *walk, const char *base,
                   const char *head)
{
    git_oid base_id, head_id;
    if ((base && git_oid_fromstr(&base_id, base) < 0) || git_oid_fromstr(&head_id, head) < 0)
        return wf_git_try(-1, walk->err, "read the history of %s", head);
    if (base)
        WF_TRY(mark(walk, &base_id, FROM_BASE));
    WF_TRY(mark(walk, &head_id, FROM_HEAD));
    for (size_t position; take_newest(&position, walk);)
        WF_TRY(visit(walk, position));
    WF_TRY(wf_buf_check(&walk->visited, walk->err));
    *out = (wf_git_comparison){.ahead = wf_array(arena), .merge_bases = wf_array(arena)};
    const size_t *visited = (const size_t *)walk->visited.ptr;
    for (size_t i = 0; i < walk->visited.len / sizeof *visited; i++) {
        unsigned marks = commit_at(walk, visited[i])->marks;
        if (marks == FROM_HEAD || marks == FROM_BOTH)
            wf_push(arena, marks == FROM_HEAD ? out->ahead : out->merge_bases,
                    wf_string(arena, wf_git_hex(arena, &walk->ids.items[visited[i]].id)));
    }
    return wf_arena_check(arena, walk->err);
}

int wf_git_compare(wf_git_comparison *out, wf_arena *arena, git_repository *repository, const char *shallow,
                   const char *base, const char *head, wf_error *err)
{
    history_walk walk = {.repository = repository, .oldest_ahead = INT64_MAX, .err = err};
    wf_object_list_add_lines(&walk.shallow, shallow);
    int status = compare(out, arena, &walk, base, head);
    wf_object_list_free(&walk.shallow);
    wf_object_list_free(&walk.ids);
    wf_buf_free(&walk.commits);
    wf_buf_free(&walk.queue);
    wf_buf_free(&walk.visited);
    return status;
}

static wf_value *describe(wf_arena *arena, git_commit *commit)
{
    wf_value *about = wf_object(arena);
    wf_set_text(arena, about, "commit", wf_git_hex(arena, git_commit_id(commit)));
    wf_set_text(arena, about, "author", wf_strdup(arena, git_commit_author(commit)->name));
    wf_set_text(arena, about, "email", wf_strdup(arena, git_commit_author(commit)->email));
    wf_set_text(arena, about, "subject", wf_strdup(arena, git_commit_summary(commit)));
    return about;
}

int wf_git_commits_between(const wf_value **out, wf_arena *arena, const wf_value *snapshot, const char *older,
                           const char *newer, size_t most, wf_error *err)
{
    WF_GIT(git_repository, repository);
    wf_git_comparison comparison = {0};
    WF_TRY(wf_git_open_store(&repository, wf_text_at(snapshot, "objects"), NULL, err));
    if (!wf_git_peel_id(arena, repository, older))
        return wf_fail(err, WF_ENOTFOUND, "the repository no longer has %.8s", older);
    WF_TRY(
        wf_git_compare(&comparison, arena, repository, wf_text_at(snapshot, "shallow"), older, newer, err));
    wf_value *commits = wf_array(arena);
    for (size_t i = 0; i < WF_MIN(most, wf_value_count(comparison.ahead)); i++) {
        const char *id = wf_value_text(wf_value_at(comparison.ahead, i));
        WF_GIT(git_commit, commit);
        WF_TRY(wf_git_find_commit(&commit, repository, id, err));
        wf_push(arena, commits, describe(arena, commit));
    }
    *out = commits;
    return wf_arena_check(arena, err);
}

wf_git_relation wf_git_relate(const wf_value *snapshot, const char *commit, const char *other)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_GIT(git_repository, repository);
    wf_git_comparison comparison = {0};
    wf_error unknown;
    if (wf_git_open_snapshot(&repository, snapshot, &unknown) < 0 ||
        wf_git_compare(&comparison, &arena, repository, wf_text_at(snapshot, "shallow"), commit, other,
                       &unknown) < 0)
        return WF_GIT_UNKNOWN;
    if (wf_streq(commit, other))
        return WF_GIT_SAME;
    if (!wf_value_count(comparison.ahead))
        return WF_GIT_DESCENDANT;
    WF_EACH(base, comparison.merge_bases) {
        if (wf_streq(wf_value_text(base->value), commit))
            return WF_GIT_ANCESTOR;
    }
    return wf_value_count(comparison.merge_bases) ? WF_GIT_DIVERGED : WF_GIT_UNRELATED;
}

/* A range while it is listed, by a walk in depth. */
typedef struct range_walk {
    wf_arena *arena;
    git_repository *repository;
    wf_value *inside;    /* the ids of the range's commits, as keys */
    wf_value *positions; /* id -> its position in `list` */
    wf_value *list;
    wf_buf stack; /* of git_oid: commits that are not listed yet */
    wf_error *err;
} range_walk;

static void add_to_range(range_walk *walk, wf_value *about)
{
    wf_set_number(walk->arena, walk->positions, wf_text_at(about, "commit"),
                  (double)wf_value_count(walk->list));
    wf_push(walk->arena, walk->list, about);
}

static void add_outside(range_walk *walk, const char *id)
{
    WF_GIT(git_commit, commit);
    wf_error missing;
    if (wf_git_find_commit(&commit, walk->repository, id, &missing) == 0) {
        add_to_range(walk, describe(walk->arena, commit));
        return;
    }
    wf_value *about = wf_object(walk->arena);
    wf_set_text(walk->arena, about, "commit", id);
    wf_set(walk->arena, about, "is_missing", wf_bool(true));
    add_to_range(walk, about);
}

/* Lists a commit of the range, or else puts it back on the stack below a parent that must come first. */
static int add_inside(range_walk *walk, const char *id)
{
    WF_GIT(git_commit, commit);
    WF_TRY(wf_git_find_commit(&commit, walk->repository, id, walk->err));
    wf_value *parents = wf_array(walk->arena);
    for (unsigned i = 0; i < git_commit_parentcount(commit); i++) {
        const git_oid *parent = git_commit_parent_id(commit, i);
        const wf_value *position = wf_value_get(walk->positions, wf_git_hex(walk->arena, parent));
        if (!position) {
            wf_buf_add(&walk->stack, git_commit_id(commit), sizeof *parent);
            wf_buf_add(&walk->stack, parent, sizeof *parent);
            return wf_buf_check(&walk->stack, walk->err);
        }
        wf_push(walk->arena, parents, position);
    }
    wf_value *about = describe(walk->arena, commit);
    wf_set(walk->arena, about, "parents", parents);
    add_to_range(walk, about);
    return WF_OK;
}

static int walk_range(range_walk *walk, const char *newer)
{
    WF_TRY(add_inside(walk, newer));
    while (walk->stack.len) {
        git_oid top;
        size_t rest = walk->stack.len - sizeof top;
        memcpy(&top, walk->stack.ptr + rest, sizeof top);
        wf_buf_resize(&walk->stack, rest);
        const char *id = wf_git_hex(walk->arena, &top);
        if (wf_find(walk->inside, id))
            WF_TRY(add_inside(walk, id));
        else
            add_outside(walk, id);
        WF_TRY(wf_arena_check(walk->arena, walk->err));
    }
    return wf_arena_check(walk->arena, walk->err);
}

int wf_git_range(wf_value **out, wf_arena *arena, const wf_value *snapshot, const char *older,
                 const char *newer, wf_error *err)
{
    WF_GIT(git_repository, repository);
    wf_git_comparison comparison = {0};
    WF_TRY(wf_git_open_snapshot(&repository, snapshot, err));
    WF_TRY(
        wf_git_compare(&comparison, arena, repository, wf_text_at(snapshot, "shallow"), older, newer, err));
    range_walk walk = {.arena = arena,
                       .repository = repository,
                       .inside = wf_map(arena),
                       .positions = wf_map(arena),
                       .list = wf_array(arena),
                       .err = err};
    WF_EACH(id, comparison.ahead)
        wf_set(arena, walk.inside, wf_value_text(id->value), NULL);
    add_outside(&walk, older);
    int status = walk_range(&walk, newer);
    wf_buf_free(&walk.stack);
    *out = walk.list;
    return status;
}
