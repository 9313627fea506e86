/* The two ends of a search, and the graph of the commits between them. */
#include "cli/bisect/internal.h"

#include "api/api.h"
#include "base/json.h"
#include "git/history.h"
#include "git/ref_name.h"
#include "git/repo_info.h"
#include "git/snapshot.h"
#include "options/options.h"
#include "schedule/selection.h"

#include <inttypes.h>

static const char *bad_end(const bisect *self)
{
    return wf_snapshot_sha(self->snapshot);
}

/* Tells whether a stored run's cell is the failure's, be its workflow alone there or among several. */
static bool is_same_cell(wf_arena *arena, const wf_value *failure, const wf_value *record,
                         const wf_value *cell)
{
    wf_value *filter = wf_object(arena);
    const wf_value *matrix = wf_value_get(cell, "matrix");
    wf_error none;
    if (!wf_streq(bisect_file_of(record, cell), wf_text_at(failure, "file")) ||
        !wf_streq(bisect_local_id(cell), wf_text_at(failure, "local_id")) ||
        wf_read_matrix_filter(filter, arena, wf_string_list(arena, wf_value_get(failure, "matrix")), &none) <
            0)
        return false;
    WF_EACH(wanted, filter) {
        if (wf_dig(matrix, wanted->key) && !wf_matrix_matches(matrix, wanted->key, wanted->value))
            return false;
    }
    return true;
}

/* Tells whether the failure's cell has passed in a stored run. */
static bool has_passed_in(const bisect *self, const wf_value *record, uint64_t id)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *failure = self->options->failure;
    wf_stored_run run;
    wf_error unreadable;
    if (!wf_find(record, "workflows") && !wf_streq(wf_text_at(record, "file"), wf_text_at(failure, "file")))
        return false;
    if (wf_stored_run_read(&run, &arena, wf_engine_store(self->c->engine), id, &unreadable) < 0 ||
        run.imported)
        return false;
    WF_EACH(cell, run.cells) {
        if (has_result(cell->value, "result", "success") &&
            is_same_cell(&arena, failure, record, cell->value))
            return true;
    }
    return false;
}

/* Gives the record of a run in which the failure's job has passed, or NULL if that run is none. Its other
 * jobs do not count: an older run may have before it a commit that broke this job for a time. */
static const wf_value *read_if_green(const bisect *self, wf_arena *arena, uint64_t id)
{
    const wf_value *record;
    wf_error unreadable;
    if (wf_store_read_run(&record, arena, wf_engine_store(self->c->engine), id, &unreadable) < 0)
        return NULL;
    bool is_whole = !wf_find(record, "bisect_of") && !wf_find(record, "only_tests");
    bool is_green = is_whole && wf_get_text(record, "commit") &&
                    wf_streq(wf_text_at(record, "root"), self->c->root) && has_passed_in(self, record, id);
    return is_green ? record : NULL;
}

/* Tells whether a clean run had the failed one's source, and was asked for in the same way. */
static bool was_same_run(const bisect *self, wf_arena *arena, const wf_value *record)
{
    const char *keys = "event flags only_matrix";
    return !wf_flag_at(record, "warm") &&
           wf_streq(wf_snapshot_sha(wf_value_get(record, "snapshot")), bad_end(self)) &&
           wf_streq(wf_json_text(arena, wf_pick(arena, record, keys), 0),
                    wf_json_text(arena, wf_pick(arena, self->failed.record, keys), 0));
}

static int fail_same_source(const bisect *self, uint64_t green, wf_error *err)
{
    return wf_fail(err, WF_EINVAL,
                   "run %" PRIu64 " passed on the same source as run %" PRIu64
                   ", so the failure is flaky or has a "
                   "cause outside the repository; --good REV searches all the same",
                   green, self->failed.id);
}

/* Finds the commit of the last green run that the bad end descends from. If there is none, as after a rebase,
 * it takes the last green run of another line. */
static int find_last_green(const char **out, bisect *self, wf_error *err)
{
    const wf_value *ids = wf_store_run_ids(self->arena, wf_engine_store(self->c->engine));
    *out = NULL;
    WF_EACH(entry, ids) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        uint64_t id = (uint64_t)wf_value_number(entry->value);
        const wf_value *record = read_if_green(self, &scratch, id);
        if (!record)
            continue;
        if (id < self->failed.id && was_same_run(self, &scratch, record))
            return fail_same_source(self, id, err);
        const char *commit = wf_text_at(record, "commit");
        wf_git_relation relation = wf_git_relate(self->snapshot, commit, bad_end(self));
        if (relation == WF_GIT_ANCESTOR || (relation == WF_GIT_DIVERGED && !*out)) {
            *out = wf_strdup(self->arena, commit);
            self->green_run = id;
        }
        if (relation == WF_GIT_ANCESTOR)
            return WF_OK;
    }
    if (*out)
        return WF_OK;
    return wf_fail(err, WF_ENOTFOUND,
                   "no stored run of %s was green on an earlier commit; name one that passes with --good REV",
                   wf_text_at(self->options->failure, "id"));
}

static const char *unshallow_hint(const bisect *self)
{
    if (!*wf_text_at(self->snapshot, "shallow"))
        return "";
    return "; the clone was shallow, so run `git fetch --unshallow`, and then the workflow again";
}

/* Finds the commit that --good means. A night's commits may be known only to its snapshot. */
static int resolve_good(const char **out, const bisect *self, wf_error *err)
{
    const char *revision = self->options->good;
    wf_value *info;
    *out = revision;
    if (wf_git_is_id(revision) && wf_git_relate(self->snapshot, revision, bad_end(self)) != WF_GIT_UNKNOWN)
        return WF_OK;
    if (wf_git_repo_info(&info, self->arena, self->c->root, revision, err) < 0)
        return wf_fail(err, err->code, "the good end: %s%s", wf_strdup(self->arena, err->message),
                       unshallow_hint(self));
    *out = wf_text_at(info, "commit");
    return WF_OK;
}

static int check_good(const bisect *self, const char *good, wf_error *err)
{
    const char *bad = bad_end(self);
    if (wf_streq(good, bad))
        return wf_fail(err, WF_EINVAL,
                       "the good end, %.8s, is the very commit on which run %" PRIu64
                       " failed, so no commit is to blame",
                       good, self->failed.id);
    wf_git_relation relation = wf_git_relate(self->snapshot, good, bad);
    if (relation == WF_GIT_DESCENDANT)
        return wf_fail(err, WF_EINVAL,
                       "the good end, %.8s, comes after %.8s, on which run %" PRIu64
                       " failed; name an earlier one",
                       good, bad, self->failed.id);
    if (relation == WF_GIT_UNRELATED || relation == WF_GIT_UNKNOWN)
        return wf_fail(err, WF_EINVAL,
                       "the good end, %.8s, shares no history with %.8s, on which run %" PRIu64 " failed%s",
                       good, bad, self->failed.id, unshallow_hint(self));
    return WF_OK;
}

/* Marks the commits that wfrun has made, which the user's repository does not have. */
static void mark_made_up(const bisect *self, wf_value *commit)
{
    const char *id = wf_text_at(commit, "commit");
    const char *what = NULL;
    if (wf_streq(id, wf_get_text(self->snapshot, "merge")) &&
        !wf_streq(id, wf_text_at(self->snapshot, "commit")))
        what = "merge with the pull request's base";
    else if (wf_snapshot_is_uncommitted(self->snapshot, id))
        what = "uncommitted work";
    wf_set_text(self->arena, commit, "made_up", what);
}

static int build_graph(bisect *self, const char *good, wf_error *err)
{
    WF_TRY(wf_git_range(&self->commits, self->arena, self->snapshot, good, bad_end(self), err));
    WF_TRY(bisect_search_init(&self->search, self->arena, wf_value_count(self->commits), err));
    for (size_t i = 0; i < self->search.count; i++) {
        wf_value *about = (wf_value *)wf_value_at(self->commits, i);
        const wf_value *listed = wf_value_get(about, "parents");
        size_t *parents = WF_NEW_ARRAY(self->arena, size_t, wf_value_count(listed));
        for (size_t j = 0; parents && j < wf_value_count(listed); j++)
            parents[j] = (size_t)wf_value_number(wf_value_at(listed, j));
        bool is_missing = wf_flag_at(about, "is_missing");
        self->search.commits[i] = (bisect_commit){.parents = parents,
                                                  .parent_count = wf_value_count(listed),
                                                  .is_before_good = !listed && !is_missing};
        if (is_missing) {
            bisect_record(&self->search, (bisect_step){BISECT_TRY_CLEAN, i}, BISECT_UNTESTABLE);
            wf_set_text(self->arena, about, "reason", "the shallow clone lacks it");
        }
        if (wf_streq(wf_text_at(about, "commit"), good))
            self->search.good = i;
        mark_made_up(self, about);
    }
    return wf_arena_check(self->arena, err);
}

int bisect_choose_ends(bisect *self, wf_error *err)
{
    const char *good;
    if (!wf_get_text(self->snapshot, "commit"))
        return wf_fail(err, WF_EINVAL,
                       "run %" PRIu64 " was of no git commit, so there is no history to search",
                       self->failed.id);
    if (!wf_is_folder(wf_text_at(self->snapshot, "objects")))
        return wf_fail(err, WF_ENOTFOUND, "the source of run %" PRIu64 " is gone; run the workflow again",
                       self->failed.id);
    WF_TRY(wf_snapshot_keep_objects(self->snapshot, err));
    if (self->options->good)
        WF_TRY(resolve_good(&good, self, err));
    else
        WF_TRY(find_last_green(&good, self, err));
    WF_TRY(check_good(self, good, err));
    return build_graph(self, good, err);
}
