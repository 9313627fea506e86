/* wfrun history. */
#include "cli/history/history.h"

#include "api/api.h"
#include "cli/console/output.h"
#include "git/repo_info.h"
#include "options/options.h"
#include "schedule/selection.h"

static void print_warning(void *user, bool is_warning, const char *line)
{
    (void)user;
    (void)is_warning;
    out_notice("%s", line);
}

int history_locate(wf_history *out, cli *c, wf_error *err)
{
    const wf_store *store = wf_engine_store(c->engine);
    const char *caches;
    WF_TRY(wf_store_open(store, false, err));
    WF_TRY(cli_cache_folder(&caches, c, err));
    *out = wf_history_of(&c->arena, store, caches);
    out->messages.say = print_warning;
    return wf_arena_check(&c->arena, err);
}

bool history_recent(recent_outcomes *out, const wf_timeline *timeline, size_t test, size_t most)
{
    const wf_outcome *outcomes = wf_timeline_outcomes(timeline, test);
    size_t first = timeline->window_count;
    for (size_t taken = 0; first && taken < most; first--)
        taken += timeline->window[first - 1]->is_in_line;
    out->count = 0;
    for (size_t i = first; i < timeline->window_count; i++) {
        if (!timeline->window[i]->is_in_line)
            continue;
        out->marks[out->count] = HISTORY_MARKS[wf_outcome_state(outcomes[i])];
        out->outcomes[out->count++] = outcomes[i];
    }
    out->marks[out->count] = '\0';
    return strspn(out->marks, "-") < out->count;
}

const wf_value *history_of_test(wf_arena *arena, const wf_timeline *timeline, size_t test)
{
    static const char *const names[] = {[WF_STATE_SKIPPED] = "skipped",
                                        [WF_STATE_PASSED] = "passed",
                                        [WF_STATE_FLAKY] = "flaky",
                                        [WF_STATE_FAILED] = "failed"};
    const wf_outcome *outcomes = wf_timeline_outcomes(timeline, test);
    wf_value *results = wf_array(arena);
    for (size_t i = 0; i < timeline->window_count; i++) {
        if (wf_outcome_state(outcomes[i]) == WF_STATE_ABSENT)
            continue;
        wf_value *result = wf_history_describe(arena, timeline->window[i]);
        wf_set_text(arena, result, "result", names[wf_outcome_state(outcomes[i])]);
        wf_set_number(arena, result, "seconds", wf_outcome_seconds(outcomes[i]));
        wf_push(arena, results, result);
    }
    return results;
}

static bool has_any_outcome(const wf_timeline *timeline)
{
    for (size_t i = 0; i < timeline->test_count * timeline->window_count; i++)
        if (wf_outcome_state(timeline->outcomes[i]) != WF_STATE_ABSENT)
            return true;
    return false;
}

/* Reads a listed job. Leaves `about` NULL if it has nothing of what was asked for. */
static int read_job(job_history *out, const history_request *request, const wf_value *listed, wf_error *err)
{
    wf_history_job job = wf_history_listed_job(listed);
    wf_timeline_query query = request->query;
    WF_TRY(wf_timeline_read(&out->timeline, out->arena, &request->history, &job, &query, err));
    if (!out->timeline.subject)
        return WF_OK;
    if (query.tests) {
        query.reads_all = true;
        WF_TRY(wf_timeline_read(&out->whole, out->arena, &request->history, &job, &query, err));
        if (!has_any_outcome(&out->whole))
            return WF_OK;
    }
    wf_value *about = wf_object_clone(out->arena, listed);
    wf_set(out->arena, about, "runs", wf_history_line(out->arena, &out->timeline));
    wf_extend(out->arena, about, wf_history_findings(out->arena, &out->timeline));
    out->about = about;
    return wf_arena_check(out->arena, err);
}

int history_each_job(const history_request *request, job_history_visitor *visit, void *user, wf_error *err)
{
    WF_EACH(listed, request->jobs) {
        WF_AUTO_ARENA wf_arena arena = {0};
        job_history job = {.arena = &arena};
        WF_TRY(read_job(&job, request, listed->value, err));
        if (job.about)
            WF_TRY(visit(&job, user, err));
        WF_TRY(wf_arena_check(&arena, err));
    }
    return WF_OK;
}

static bool is_of_file(cli *c, const wf_value *job, const char *file)
{
    wf_arena *arena = &c->arena;
    const char *wanted = wf_resolve_links(arena, wf_path_resolve(arena, c->cwd, file));
    return wf_path_within(wanted,
                          wf_resolve_links(arena, wf_path_resolve(arena, c->root, wf_text_at(job, "file"))));
}

/* Tells whether the workflow's file, --job and --matrix select a listed job. */
static bool is_wanted(cli *c, const wf_value *job, const wf_value *matrix)
{
    if (cli_operand(c, 0) && !is_of_file(c, job, cli_operand(c, 0)))
        return false;
    WF_EACH(key, matrix) {
        if (!wf_matrix_matches(wf_value_get(job, "matrix"), key->key, key->value))
            return false;
    }
    return wf_is_among_jobs(wf_text_at(job, "job"), wf_value_get(c->flags, "job"));
}

static int refuse_selection(cli *c, const wf_value *all, wf_error *err)
{
    wf_value *names = wf_map(&c->arena);
    WF_EACH(job, all)
        wf_set(&c->arena, names,
               wf_format(&c->arena, "%s in %s", history_job_name(&c->arena, job->value),
                         wf_text_at(job->value, "file")),
               NULL);
    return wf_fail(err, WF_ENOTFOUND, "no such job has recorded tests or metrics; these have: %s",
                   wf_key_list(&c->arena, names));
}

static int choose_jobs(history_request *request, wf_error *err)
{
    cli *c = request->c;
    wf_arena *arena = &c->arena;
    wf_value *matrix = wf_object(arena);
    wf_value *chosen = wf_array(arena);
    const wf_value *all;
    WF_TRY(
        wf_read_matrix_filter(matrix, arena, wf_string_list(arena, wf_value_get(c->flags, "matrix")), err));
    WF_TRY(wf_history_jobs(&all, arena, &request->history, 0, err));
    WF_EACH(job, all) {
        if (is_wanted(c, job->value, matrix))
            wf_push(arena, chosen, job->value);
    }
    request->jobs = chosen;
    WF_TRY(wf_arena_check(arena, err));
    /* A workflow that is there may just have recorded nothing yet. */
    const char *file = cli_operand(c, 0);
    bool may_be_slip = cli_has(c, "job") || cli_has(c, "matrix") ||
                       (file && !wf_exists(wf_path_resolve(arena, c->cwd, file)));
    if (!wf_value_count(chosen) && may_be_slip)
        return refuse_selection(c, all, err);
    return WF_OK;
}

/* Chooses the branch that --ref names, or else prefers the one that is checked out. */
static int choose_ref(history_request *request, wf_error *err)
{
    cli *c = request->c;
    const char *given = cli_value(c, "ref");
    wf_value *repo_info = NULL;
    if (!given && wf_engine_is_repository(c->engine))
        WF_TRY(wf_git_repo_info(&repo_info, &c->arena, c->root, NULL, err));
    request->query.ref = wf_get_text(repo_info, "ref");
    if (!given)
        return WF_OK;
    if (wf_starts_with(given, "origin/"))
        given += strlen("origin/");
    request->query.ref =
        wf_starts_with(given, "refs/") ? given : wf_format(&c->arena, "refs/heads/%s", given);
    request->query.needs_ref = true;
    return WF_OK;
}

static int note_found(const job_history *job, void *user, wf_error *err)
{
    (void)job;
    (void)err;
    *(bool *)user = true;
    return WF_OK;
}

/* Fails unless each --test has a result, before anything is written. */
static int check_tests(const history_request *request, wf_error *err)
{
    WF_EACH(test, request->query.tests) {
        history_request one = *request;
        wf_value *tests = wf_array(&request->c->arena);
        bool is_found = false;
        wf_push(&request->c->arena, tests, test->value);
        one.query.tests = tests;
        WF_TRY(history_each_job(&one, note_found, &is_found, err));
        if (!is_found)
            return wf_fail(err, WF_ENOTFOUND,
                           "the history has no test '%s'; `wfrun history --json` lists their names",
                           wf_value_text(test->value));
    }
    return WF_OK;
}

static int read_request(history_request *request, wf_error *err)
{
    cli *c = request->c;
    uint64_t limit = 0;
    if (c->json && cli_has(c, "output"))
        return wf_fail(err, WF_EINVAL, "--output writes a page, so it does not go with --json");
    WF_TRY(cli_count(&limit, c, "limit", 0, err));
    request->query = (wf_timeline_query){.limit = limit, .tests = wf_value_get(c->flags, "test")};
    WF_TRY(history_locate(&request->history, c, err));
    WF_TRY(choose_ref(request, err));
    WF_TRY(choose_jobs(request, err));
    return check_tests(request, err);
}

static int show(history_request *request, wf_error *err)
{
    if (cli_has(request->c, "output"))
        return history_save_page(request, cli_value(request->c, "output"), err);
    if (request->c->json)
        return history_write_json(&(page_sink){.fd = -1}, request, err);
    return history_print(request, err);
}

int cli_history(cli *c)
{
    history_request request = {.c = c};
    wf_error err;
    if (read_request(&request, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    if (show(&request, &err) < 0)
        return out_fail(EXIT_FAILED, "%s", err.message);
    return 0;
}
