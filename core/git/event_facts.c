#include "git/event_facts.h"

#include "git/history.h"
#include "git/snapshot.h"
#include "git/tree_diff.h"

enum { MAX_PUSHED_COMMITS = 2048 }; /* GitHub's */
/* The bounds on counting a pull request's lines, which delays the run's start. docs/github.md gives them. */
enum { MAX_COUNTED_FILES = 300, MAX_COUNTED_FILE_SIZE = 512 << 10 };

WF_GIT_CLEANUP(git_patch)

typedef struct fact_reader {
    wf_value *facts, *range;
    wf_arena *arena;
    git_repository *repository;
    const char *tip, *shallow;
    wf_error *err;
} fact_reader;

static const wf_value *describe_person(wf_arena *arena, const git_signature *signature)
{
    wf_value *person = wf_object(arena);
    wf_set_text(arena, person, "name", wf_strdup(arena, signature->name));
    wf_set_text(arena, person, "email", wf_strdup(arena, signature->email));
    return person;
}

static const wf_value *describe_commit(wf_arena *arena, const git_commit *commit)
{
    wf_value *about = wf_object(arena);
    wf_set_text(arena, about, "id", wf_git_hex(arena, git_commit_id(commit)));
    wf_set_text(arena, about, "tree", wf_git_hex(arena, git_commit_tree_id(commit)));
    wf_set(arena, about, "message", wf_string_copy(arena, wf_trim(wf_span_of(git_commit_message(commit)))));
    wf_set_number(arena, about, "time", (double)git_commit_time(commit) * 1000);
    wf_set(arena, about, "author", describe_person(arena, git_commit_author(commit)));
    wf_set(arena, about, "committer", describe_person(arena, git_commit_committer(commit)));
    return about;
}

static void set_doubt(const fact_reader *reader, const char *doubt)
{
    wf_set_text(reader->arena, reader->range, "doubt", doubt);
}

/* Adds the commits from `before`, which may be NULL, to the tip. */
static int add_pushed_commits(const fact_reader *reader, const char *before)
{
    wf_git_comparison comparison = {0};
    wf_value *commits = wf_array(reader->arena);
    WF_TRY(wf_git_compare(&comparison, reader->arena, reader->repository, reader->shallow, before,
                          reader->tip, reader->err));
    for (size_t i = WF_MIN(wf_value_count(comparison.ahead), (size_t)MAX_PUSHED_COMMITS); i--;) {
        WF_GIT(git_commit, commit);
        WF_TRY(wf_git_find_commit(&commit, reader->repository,
                                  wf_value_text(wf_value_at(comparison.ahead, i)), reader->err));
        wf_push(reader->arena, commits, describe_commit(reader->arena, commit));
    }
    bool goes_forward =
        !before || wf_equal_folded(wf_value_text(wf_value_at(comparison.merge_bases, 0)), before);
    wf_set(reader->arena, reader->facts, "commits", commits);
    wf_set(reader->arena, reader->facts, "forced", wf_bool(!goes_forward));
    wf_set_text(reader->arena, reader->facts, "before", before);
    wf_set_text(reader->arena, reader->range, "from", before);
    wf_set_number(reader->arena, reader->range, "commits", (double)wf_value_count(comparison.ahead));
    return WF_OK;
}

/* Describes a push of the tip alone, or if that is a merge, of all that it brings. */
static int push_last_commit(const fact_reader *reader, const git_commit *head)
{
    wf_arena *arena = reader->arena;
    if (!git_commit_parentcount(head))
        return add_pushed_commits(reader, NULL);
    const char *parent = wf_git_hex(arena, git_commit_parent_id(head, 0));
    bool is_edge = strstr(reader->shallow, reader->tip);
    if (git_commit_parentcount(head) > 1 && !is_edge)
        return add_pushed_commits(reader, parent);
    if (is_edge)
        set_doubt(reader, "this shallow clone lacks the commit before");
    wf_value *commits = wf_array(arena);
    wf_push(arena, commits, wf_value_get(reader->facts, "head"));
    wf_set(arena, reader->facts, "commits", commits);
    wf_set_text(arena, reader->facts, "before", parent);
    wf_set_text(arena, reader->range, "from", parent);
    wf_set_number(arena, reader->range, "commits", 1);
    return WF_OK;
}

/* Describes a push of all that the upstream lacks. */
static int push_unpushed(const fact_reader *reader, const git_commit *head)
{
    const char *upstream = wf_get_text(reader->facts, "upstream");
    const char *name = wf_text_at(reader->facts, "upstream_name");
    wf_git_comparison comparison = {0};
    if (upstream && !wf_streq(upstream, reader->tip))
        WF_TRY(wf_git_compare(&comparison, reader->arena, reader->repository, reader->shallow, upstream,
                              reader->tip, reader->err));
    if (!wf_value_count(comparison.ahead))
        return push_last_commit(reader, head);
    if (wf_value_count(comparison.merge_bases)) {
        wf_set_text(reader->arena, reader->range, "since", name);
        return add_pushed_commits(reader, wf_value_text(wf_value_at(comparison.merge_bases, 0)));
    }
    if (!*reader->shallow) /* a history of its own */
        return add_pushed_commits(reader, NULL);
    WF_TRY(push_last_commit(reader, head));
    set_doubt(reader, wf_format(reader->arena, "this shallow clone has no commit in common with %s", name));
    return WF_OK;
}

static int describe_push(const fact_reader *reader, const git_commit *head, const char *given)
{
    if (!given || !*given)
        return push_unpushed(reader, head);
    if (!given[strspn(given, "0")]) { /* a new branch */
        if (wf_flag_at(reader->facts, "upstream_is_local"))
            return add_pushed_commits(reader, NULL);
        return push_unpushed(reader, head);
    }
    const char *before = wf_git_peel_id(reader->arena, reader->repository, given);
    if (before) {
        wf_set_text(reader->arena, reader->range, "since", wf_format(reader->arena, "%.8s", before));
        return add_pushed_commits(reader, before);
    }
    WF_TRY(push_last_commit(reader, head));
    set_doubt(reader, wf_format(reader->arena, "your repository lacks the commit before, %.8s", given));
    return WF_OK;
}

/* Counts the files and lines that differ in `paths`. A file whose content a partial clone lacks has no lines.
 */
static int count_changes(wf_value *size, const fact_reader *reader, git_tree *before, git_tree *after,
                         const wf_value *paths)
{
    WF_GIT(git_diff, diff);
    size_t counted = WF_MIN(wf_value_count(paths), (size_t)MAX_COUNTED_FILES);
    size_t additions = 0, deletions = 0;
    char *names[MAX_COUNTED_FILES];
    for (size_t i = 0; i < counted; i++)
        names[i] = (char *)wf_value_key(paths, i);
    git_diff_options options = {.version = GIT_DIFF_OPTIONS_VERSION,
                                .flags = GIT_DIFF_DISABLE_PATHSPEC_MATCH | GIT_DIFF_INCLUDE_TYPECHANGE,
                                .pathspec = {names, counted},
                                .max_size = MAX_COUNTED_FILE_SIZE};
    size_t files = 0;
    if (counted) {
        WF_TRY(wf_git_try(git_diff_tree_to_tree(&diff, reader->repository, before, after, &options),
                          reader->err, "compare the pull request with its base"));
        git_diff_find_options renames = {.version = GIT_DIFF_FIND_OPTIONS_VERSION,
                                         .flags = GIT_DIFF_FIND_RENAMES};
        git_diff_find_similar(diff, &renames);
        files = git_diff_num_deltas(diff);
    }
    for (size_t i = 0; i < files; i++) {
        WF_GIT(git_patch, patch);
        size_t added = 0, deleted = 0;
        if (git_patch_from_diff(&patch, diff, i) == 0 && patch)
            git_patch_line_stats(NULL, &added, &deleted, patch);
        additions += added;
        deletions += deleted;
    }
    wf_set_number(reader->arena, size, "changed_files", (double)(files + wf_value_count(paths) - counted));
    wf_set_number(reader->arena, size, "additions", (double)additions);
    wf_set_number(reader->arena, size, "deletions", (double)deletions);
    return WF_OK;
}

static int describe_pull_request(const fact_reader *reader, const char *base)
{
    wf_arena *arena = reader->arena;
    wf_git_comparison comparison = {0};
    WF_TRY(wf_git_compare(&comparison, arena, reader->repository, reader->shallow, base, reader->tip,
                          reader->err));
    WF_GIT(git_tree, before);
    WF_GIT(git_tree, after);
    wf_value *size = wf_object(arena);
    wf_value *paths = wf_map(arena);
    wf_set(arena, reader->facts, "size", size);
    wf_set_number(arena, size, "commits", (double)WF_MAX(wf_value_count(comparison.ahead), (size_t)1));
    wf_set(arena, reader->range, "commits", wf_value_get(size, "commits"));
    if (wf_value_count(comparison.merge_bases))
        base = wf_value_text(wf_value_at(comparison.merge_bases, 0));
    else
        set_doubt(reader, "the history shows no commit in common with the base");
    if (!wf_streq(base, reader->tip))
        wf_set_text(arena, reader->range, "from", base);
    else if (strstr(reader->shallow, base))
        set_doubt(reader, "this shallow clone lacks the base");
    WF_TRY(wf_git_find_tree(&before, reader->repository, base, reader->err));
    WF_TRY(wf_git_find_tree(&after, reader->repository, reader->tip, reader->err));
    WF_TRY(wf_git_changed_paths(paths, arena, reader->repository, before, after, reader->err));
    return count_changes(size, reader, before, after, paths);
}

int wf_git_event_facts(wf_value *facts, wf_arena *arena, const wf_value *snapshot, bool is_push,
                       const char *before, wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_commit, head);
    const char *tip = wf_snapshot_tip(snapshot);
    if (!tip)
        return WF_OK;
    WF_TRY(wf_git_open_store(&repository, wf_text_at(snapshot, "objects"), wf_get_text(snapshot, "borrowed"),
                             err));
    WF_TRY(wf_git_find_commit(&head, repository, tip, err));
    fact_reader reader = {.facts = facts,
                          .range = wf_object(arena),
                          .arena = arena,
                          .repository = repository,
                          .tip = tip,
                          .shallow = wf_text_at(snapshot, "shallow"),
                          .err = err};
    wf_set_text(arena, facts, "sha", wf_snapshot_sha(snapshot));
    wf_set(arena, facts, "head", describe_commit(arena, head));
    wf_extend(arena, facts, wf_pick(arena, snapshot, "base merge"));
    if (is_push || wf_get_text(snapshot, "base"))
        wf_set(arena, facts, "range", reader.range);
    if (is_push)
        WF_TRY(describe_push(&reader, head, before));
    if (wf_get_text(snapshot, "base"))
        WF_TRY(describe_pull_request(&reader, wf_text_at(snapshot, "base")));
    return wf_arena_check(arena, err);
}

int wf_git_changed_files(const wf_value **out, wf_arena *arena, const wf_value *snapshot, const char *from,
                         wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_tree, before);
    WF_GIT(git_tree, after);
    WF_TRY(wf_git_open_store(&repository, wf_text_at(snapshot, "objects"), wf_get_text(snapshot, "borrowed"),
                             err));
    if (from)
        WF_TRY(wf_git_find_tree(&before, repository, from, err));
    WF_TRY(wf_git_find_tree(&after, repository, wf_snapshot_tip(snapshot), err));
    wf_value *paths = wf_map(arena);
    WF_TRY(wf_git_changed_paths(paths, arena, repository, before, after, err));
    wf_value *files = wf_array(arena);
    WF_EACH(path, paths)
        wf_push(arena, files, wf_string(arena, path->key));
    wf_sort_strings(files);
    *out = files;
    return wf_arena_check(arena, err);
}
