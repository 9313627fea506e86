#include "session/history.h"

#include "base/digest.h"
#include "base/json.h"
#include "executor/submitter_link.h"
#include "git/repo_info.h"
#include "git/snapshot.h"
#include "history/history.h"
#include "session/internal.h"
#include "store/stored_run.h"

#include <sched.h>
#include <stdlib.h>

/* A job's result that is yet to be written. */
typedef struct wf_pending_result {
    struct wf_pending_result *next;
    const wf_cell *cell;
    wf_test_list tests;
    wf_value *rest; /* owned */
} pending_result;

static void warn(void *user, bool is_warning, const char *line)
{
    (void)is_warning;
    wf_session_warn(user, "%s", line);
}

/* A job's access to the history. */
typedef struct history_access {
    wf_stop hurry;
    wf_history history;
    wf_history_job job;
    wf_history_run run;
} history_access;

/* Gives a digest of a value, from which no secret can be guessed. */
static const char *digest_of(wf_arena *arena, const wf_session *session, const wf_value *value)
{
    return wf_digest_name(arena,
                          wf_json_text(arena, wf_mask_value(session->masker, arena, value), WF_JSON_BYTES));
}

/* A test that runs without the others may well do differently, so --test is part of the source. */
static const char *source_of(wf_arena *arena, const wf_session *session, const char *inputs)
{
    const wf_value *snapshot = session->config->snapshot;
    wf_value *parts = wf_array(arena);
    wf_push(arena, parts, wf_string(arena, wf_snapshot_files(snapshot)));
    if (wf_value_count(wf_value_get(snapshot, "submodules")))
        wf_push(arena, parts, wf_string(arena, wf_snapshot_changes(arena, snapshot)));
    wf_push(arena, parts, wf_string(arena, inputs));
    wf_extend(arena, parts, session->config->only_tests);
    return digest_of(arena, session, parts);
}

static bool has_failed_need(const wf_cell *cell)
{
    WF_EACH(need, cell->needed) {
        if (wf_word_in(wf_value_text(need->value), "failure cancelled"))
            return true;
    }
    return false;
}

static wf_history_run describe_run(wf_arena *arena, const wf_session *session, const wf_cell *cell)
{
    const wf_run_config *config = session->config;
    const wf_value *record = session->recorder.record;
    wf_history_run run = {.id = config->record.id,
                          .started = (int64_t)wf_number_at(record, "started"),
                          .ref = wf_text_at(record, "ref"),
                          .commit = wf_text_at(record, "commit"),
                          .inputs = "",
                          .cells = "",
                          .is_dirty = wf_flag_at(record, "dirty"),
                          .is_night = wf_flag_at(record, "night"),
                          .is_rerun = config->is_rerun,
                          .has_only_tests = wf_value_count(config->only_tests) > 0,
                          .is_partial = has_failed_need(cell)};
    if (!run.is_dirty && wf_snapshot_sha(config->snapshot))
        run.commit = wf_snapshot_sha(config->snapshot);
    if (wf_value_count(wf_value_get(config->input.contexts, "inputs")))
        run.inputs = digest_of(arena, session, wf_value_get(config->input.contexts, "inputs"));
    /* --matrix only chooses among a job's own cells, but changes what a job gets from those that it needs. */
    if (wf_value_count(wf_value_get(record, "only_matrix")) && wf_value_count(cell->needed))
        run.cells = wf_json_text(arena, wf_value_get(record, "only_matrix"), WF_JSON_BYTES);
    run.source = source_of(arena, session, run.inputs);
    return run;
}

static int open_access(history_access *out, wf_arena *arena, wf_session *session, const wf_cell *cell,
                       wf_error *err)
{
    const wf_run_config *config = session->config;
    out->hurry = (wf_stop){.reason = WF_KILLED, .alarm = &session->hurry};
    out->history = wf_history_of(arena, &config->store, config->cache_folder);
    out->history.messages = (wf_message_sink){.say = warn, .user = session};
    out->history.stop = &out->hurry;
    out->job = (wf_history_job){
        .file = wf_started_workflow(cell->member, config->input.workflow)->label,
        .id = wf_local_id(cell->member, cell->id),
        .matrix = wf_mask_value(session->masker, arena, wf_value_get(cell->contexts, "matrix"))};
    out->run = describe_run(arena, session, cell);
    return wf_arena_check(arena, err);
}

/* Tells whether this process writes the run's results. It does not for a bisect, which tries old commits. */
static bool records_results(const wf_session *session)
{
    return session->recorder.record && session->config->bounds.history_bytes && !session->config->bisect_of;
}

static void warn_of_loss(wf_session *session, const wf_error *err)
{
    if (!wf_session_is_first(session, "history"))
        return;
    wf_session_warn(session, "this run is missing from the history: %s", err->message);
}

/* Tells whether the user has gone back to an old commit of the run's branch, by --ref or a detached HEAD. Its
 * results would read as news of that branch. */
static bool is_behind_branch(wf_arena *arena, const wf_session *session, const wf_history_run *run)
{
    const wf_run_config *config = session->config;
    const char *commit = wf_get_text(config->snapshot, "commit");
    bool is_checked_out = !config->given_ref && wf_find(config->snapshot, "ref");
    if (!commit || is_checked_out || run->is_night || !wf_starts_with(run->ref, "refs/heads/"))
        return false;
    const char *tip = wf_git_own_ref(arena, config->root, run->ref, commit);
    return tip && !wf_streq(tip, commit) &&
           !wf_streq(wf_git_branch_commit(arena, config->root, run->ref + strlen("refs/heads/")), commit);
}

static int write_result(wf_session *session, const pending_result *result, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    history_access access;
    if (wf_exists(wf_path_join(&arena, session->config->record.folder, WF_IMPORTED)))
        return WF_OK;
    WF_TRY(open_access(&access, &arena, session, result->cell, err));
    if (is_behind_branch(&arena, session, &access.run))
        access.run.ref = WF_DETACHED_REF;
    access.run.is_warm = wf_flag_at(result->rest, "warm");
    return wf_history_record(&access.history, &access.job, &access.run, wf_test_list_packed(&result->tests),
                             wf_value_get(result->rest, "metrics"), session->config->bounds.history_bytes,
                             err);
}

static void free_result(pending_result *result)
{
    wf_test_list_free(&result->tests);
    wf_value_free(result->rest);
    free(result);
}

/* Waits for the next result. Gives NULL once there will be none. */
static pending_result *next_result(wf_recorder *recorder)
{
    pthread_mutex_lock(&recorder->lock);
    while (!recorder->first && !recorder->is_ending)
        pthread_cond_wait(&recorder->changed, &recorder->lock);
    pending_result *result = recorder->first;
    if (result)
        recorder->first = result->next;
    if (!recorder->first)
        recorder->end = &recorder->first;
    pthread_mutex_unlock(&recorder->lock);
    return result;
}

/* Writes the results as they come. After a failure it drops them, rather than wait for a lock each time. */
static void write_results(wf_session *session)
{
    wf_error err = {0};
    int status = WF_OK;
    for (pending_result *result; (result = next_result(&session->recorder)); free_result(result)) {
        if (status == WF_OK)
            status = write_result(session, result, &err);
        if (status < 0)
            warn_of_loss(session, &err);
    }
}

static void *run_recorder(void *session)
{
    /* Its work can wait, so when it wakes it need not take a processor from a job. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    wf_history_prepare();
    write_results(session);
    return NULL;
}

void wf_session_start_history(wf_session *session, const wf_value *record)
{
    session->recorder = (wf_recorder){.record = record,
                                      .lock = PTHREAD_MUTEX_INITIALIZER,
                                      .changed = PTHREAD_COND_INITIALIZER,
                                      .end = &session->recorder.first};
}

void wf_session_expect_result(wf_session *session)
{
    wf_recorder *recorder = &session->recorder;
    wf_error ignored; /* wf_session_end_history then does the writing */
    if (!records_results(session))
        return;
    pthread_mutex_lock(&recorder->lock);
    if (!recorder->has_thread)
        recorder->has_thread = wf_thread_start(&recorder->thread, run_recorder, session, &ignored) == 0;
    pthread_mutex_unlock(&recorder->lock);
}

void wf_session_end_history(wf_session *session)
{
    wf_recorder *recorder = &session->recorder;
    pthread_mutex_lock(&recorder->lock);
    recorder->is_ending = true;
    pthread_cond_signal(&recorder->changed);
    pthread_mutex_unlock(&recorder->lock);
    if (recorder->has_thread)
        pthread_join(recorder->thread, NULL);
    write_results(session);
    recorder->record = NULL;
}

static int queue_result(wf_session *session, const wf_cell *cell, wf_test_list *tests, const wf_value *rest,
                        wf_error *err)
{
    wf_recorder *recorder = &session->recorder;
    pending_result *result = calloc(1, sizeof *result);
    if (!result)
        return wf_fail_memory(err);
    result->cell = cell;
    wf_test_list_take(&result->tests, tests);
    if (wf_test_list_check(&result->tests, err) < 0 || wf_owned_copy(&result->rest, rest, err) < 0) {
        free_result(result);
        return wf_error_code(err);
    }
    wf_session_expect_result(session);
    pthread_mutex_lock(&recorder->lock);
    *recorder->end = result;
    recorder->end = &result->next;
    pthread_cond_signal(&recorder->changed);
    pthread_mutex_unlock(&recorder->lock);
    return WF_OK;
}

static int send_result(wf_session *session, const wf_test_list *tests, const wf_value *rest, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *answer;
    wf_value *found = wf_object(&arena);
    wf_value *question = wf_link_message(&arena, "result");
    wf_set(&arena, found, "names", wf_string_from(&arena, &tests->names));
    wf_set(&arena, found, "outcomes", wf_string_from(&arena, &tests->outcomes));
    wf_set(&arena, found, "rest", rest);
    wf_set(&arena, question, "found", found);
    WF_TRY(wf_arena_check(&arena, err));
    return wf_submitter_link_ask(&answer, &arena, session->submitter, question, err);
}

void wf_session_record_tests(wf_session *session, const wf_cell *cell, wf_test_list *tests,
                             const wf_value *rest)
{
    wf_error err;
    int status = WF_OK;
    if (session->submitter)
        status = send_result(session, tests, rest, &err);
    else if (records_results(session))
        status = queue_result(session, cell, tests, rest, &err);
    if (status < 0)
        warn_of_loss(session, &err);
    wf_test_list_free(tests);
}

void wf_session_record_result(wf_session *session, const wf_cell *cell, const wf_value *found)
{
    wf_span names = wf_value_span(wf_value_get(found, "names"));
    wf_span outcomes = wf_value_span(wf_value_get(found, "outcomes"));
    wf_test_list tests = {0};
    wf_buf_add(&tests.names, names.ptr, names.len);
    wf_buf_add(&tests.outcomes, outcomes.ptr, outcomes.len);
    wf_session_record_tests(session, cell, &tests, wf_value_get(found, "rest"));
}

int wf_session_metrics_at(const wf_value **out, wf_arena *arena, wf_session *session, const wf_cell *cell,
                          const char *commit, wf_error *err)
{
    history_access access;
    if (session->submitter) {
        wf_value *question = wf_link_message(arena, "metrics");
        wf_set_text(arena, question, "commit", commit);
        WF_TRY(wf_arena_check(arena, err));
        return wf_submitter_link_ask(out, arena, session->submitter, question, err);
    }
    WF_TRY(open_access(&access, arena, session, cell, err));
    access.run.commit = commit;
    int status = wf_history_metrics_at(out, arena, &access.history, &access.job, &access.run, err);
    if (status == WF_OK || status == WF_ENOMEM || status == WF_ESTOPPED)
        return status;
    wf_session_warn(session, "the metrics of %.8s are not known: %s", commit, err->message);
    *out = wf_map(arena);
    return wf_arena_check(arena, err);
}
