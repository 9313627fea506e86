/* Adds a job's result to the database, and keeps that within its bound. */
#include "history/database.h"

#include "base/json.h"
#include "history/name_index.h"

#include <endian.h>

/* A list of tests is given up once it has this many names more than twice what a result has ever used of it.
 * Names that differ in every run would otherwise make each result longer than the last. */
enum { SPARE_NAMES = 1000 };

/* A result while it is added. */
typedef struct recording {
    const wf_history *history;
    const wf_history_job *job;
    const wf_history_run *run;
    wf_packed_tests tests;
    const wf_value *metrics;
} recording;

/* A row of `results`, with its list of tests. */
typedef struct result_row {
    int64_t id, list; /* 0 until they are stored */
    size_t most_used; /* of the list's names, by one result */
    wf_name_index index;
    wf_buf new_names;
    wf_buf outcomes; /* by number, little-endian */
    size_t counts[WF_STATE_FAILED + 1];
    double seconds;
} result_row;

static wf_span span_of(const wf_buf *buf)
{
    return (wf_span){wf_buf_text(buf), buf->len};
}

/* Gives a job's matrix values as JSON, in the order of their keys and without those of shards. */
static const char *matrix_text(wf_arena *arena, const wf_history_job *job)
{
    wf_value *keys = wf_array(arena);
    wf_value *matrix = wf_map(arena);
    WF_EACH(entry, job->matrix) {
        if (entry->key && !wf_word_in(entry->key, "shard num_shards"))
            wf_push(arena, keys, wf_string(arena, entry->key));
    }
    wf_sort_strings(keys);
    WF_EACH(key, keys)
        wf_set(arena, matrix, wf_value_text(key->value),
               wf_value_get(job->matrix, wf_value_text(key->value)));
    return wf_json_text(arena, matrix, WF_JSON_BYTES);
}

const char *wf_history_shard(wf_arena *arena, const wf_history_job *job)
{
    return wf_to_text(arena, wf_value_get(job->matrix, "shard"));
}

/* Runs a statement whose parameters are the columns that name a job. */
static int64_t run_on_job(wf_db *db, const char *sql, const wf_history *history, const wf_history_job *job)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *matrix = matrix_text(&arena, job);
    wf_db_check_memory(db, arena.failed);
    return wf_db_run(db, sql,
                     WF_SQL_VALUES(WF_SQL_TEXT(history->repository), WF_SQL_TEXT(job->file),
                                   WF_SQL_TEXT(job->id), WF_SQL_TEXT(matrix)));
}

int64_t wf_db_find_job(wf_db *db, const wf_history *history, const wf_history_job *job)
{
    return run_on_job(db, "SELECT id FROM jobs WHERE repository = ? AND file = ? AND name = ? AND matrix = ?",
                      history, job);
}

static int64_t find_or_add_job(wf_db *db, const recording *self)
{
    int64_t job = wf_db_find_job(db, self->history, self->job);
    if (job)
        return job;
    run_on_job(db, "INSERT INTO jobs VALUES(NULL, ?, ?, ?, ?)", self->history, self->job);
    return dl_sqlite3_last_insert_rowid(db->handle);
}

/* Reads what the job's other shards have recorded in this run, if anything. */
static void read_other_shards(result_row *row, wf_db *db, int64_t job, const wf_history_run *run)
{
    /* A run's id may be given out again after its counter was lost. */
    WF_AUTO_QUERY sqlite3_stmt *query = wf_db_query(
        db,
        "SELECT id, test_list, outcomes FROM results WHERE job = ? AND run = ? AND started = ? ORDER BY id DESC",
        WF_SQL_VALUES(WF_SQL_INT(job), WF_SQL_INT(run->id), WF_SQL_INT(run->started)));
    if (!wf_db_next(db, query))
        return;
    row->id = dl_sqlite3_column_int64(query, 0);
    row->list = dl_sqlite3_column_int64(query, 1);
    wf_span outcomes = wf_db_bytes(db, query, 2);
    wf_buf_add(&row->outcomes, outcomes.ptr, outcomes.len);
}

/* Reads the row's list of tests. A row that has none gets the job's latest, unless that is to be given up. */
static void read_list(result_row *row, wf_db *db, int64_t job)
{
    int64_t list = row->list;
    if (!list)
        list = wf_db_run(db, "SELECT test_list FROM results WHERE job = ? AND test_list ORDER BY id DESC",
                         WF_SQL_VALUES(WF_SQL_INT(job)));
    WF_AUTO_QUERY sqlite3_stmt *query = wf_db_query(
        db, "SELECT most_used, hashes FROM test_lists WHERE id = ?", WF_SQL_VALUES(WF_SQL_INT(list)));
    if (!wf_db_next(db, query))
        return;
    size_t most_used = (size_t)dl_sqlite3_column_int64(query, 0);
    wf_span hashes = wf_db_bytes(db, query, 1);
    if (!row->list && hashes.len / sizeof(uint64_t) > 2 * most_used + SPARE_NAMES)
        return;
    row->list = list;
    row->most_used = most_used;
    wf_name_index_load(&row->index, hashes);
}

static void add_outcome(result_row *row, size_t number, wf_outcome outcome)
{
    wf_buf *outcomes = &row->outcomes;
    size_t end = row->index.count * sizeof outcome;
    if (outcomes->len < end)
        wf_buf_repeat(outcomes, '\0', end - outcomes->len);
    if (number == WF_NO_NAME || outcomes->failed)
        return;
    outcome = htole32(wf_outcome_sum(wf_outcome_at(span_of(outcomes), number), outcome));
    memcpy(outcomes->ptr + number * sizeof outcome, &outcome, sizeof outcome);
}

static void add_tests(result_row *row, wf_packed_tests tests)
{
    wf_span name;
    for (size_t i = 0; wf_next_name(&tests.names, &name); i++) {
        size_t known = row->index.count;
        size_t number = wf_name_index_add(&row->index, wf_name_hash(name));
        if (number == known)
            wf_buf_add(&row->new_names, name.ptr, name.len + 1);
        add_outcome(row, number, wf_outcome_at(tests.outcomes, i));
    }
}

static void count_outcomes(result_row *row)
{
    wf_span outcomes = span_of(&row->outcomes);
    for (size_t i = 0; i < outcomes.len / sizeof(wf_outcome); i++) {
        wf_outcome outcome = wf_outcome_at(outcomes, i);
        row->counts[wf_outcome_state(outcome)]++;
        row->seconds += wf_outcome_seconds(outcome);
    }
}

static void read_names(wf_buf *names, wf_db *db, int64_t list)
{
    WF_AUTO_QUERY sqlite3_stmt *query =
        wf_db_query(db, "SELECT names FROM test_lists WHERE id = ?", WF_SQL_VALUES(WF_SQL_INT(list)));
    if (!wf_db_next(db, query))
        return;
    wf_span stored = wf_db_bytes(db, query, 0);
    wf_buf_add(names, stored.ptr, stored.len);
}

/* Stores the row's list of tests, if that has changed. */
static void write_list(result_row *row, wf_db *db)
{
    size_t used = row->outcomes.len / sizeof(wf_outcome) - row->counts[WF_STATE_ABSENT];
    if (!row->new_names.len && used <= row->most_used)
        return;
    WF_AUTO_BUF wf_buf names = {0};
    read_names(&names, db, row->list);
    wf_buf_add(&names, wf_buf_text(&row->new_names), row->new_names.len);
    wf_db_check_memory(db, names.failed);
    row->list =
        wf_db_insert(db, "REPLACE INTO test_lists VALUES(nullif(?, 0), ?, ?, ?)",
                     WF_SQL_VALUES(WF_SQL_INT(row->list), WF_SQL_INT(WF_MAX(used, row->most_used)),
                                   WF_SQL_BLOB(span_of(&row->index.hashes)), WF_SQL_BLOB(span_of(&names))));
}

static void write_result(result_row *row, wf_db *db, int64_t job, const wf_history_run *run)
{
    const size_t *counts = row->counts;
    /* What holds for one shard holds for the job. */
    bool is_warm = run->is_warm || (row->id && wf_db_run(db, "SELECT warm FROM results WHERE id = ?",
                                                         WF_SQL_VALUES(WF_SQL_INT(row->id))));
    row->id = wf_db_insert(
        db, "REPLACE INTO results VALUES(nullif(?, 0), ?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
        WF_SQL_VALUES(WF_SQL_INT(row->id), WF_SQL_INT(job), WF_SQL_INT(run->id), WF_SQL_INT(run->started),
                      WF_SQL_TEXT(run->ref), WF_SQL_TEXT(run->commit), WF_SQL_TEXT(run->source),
                      WF_SQL_TEXT(run->inputs), WF_SQL_TEXT(run->cells), WF_SQL_INT(run->is_dirty),
                      WF_SQL_INT(run->is_night), WF_SQL_INT(run->is_rerun), WF_SQL_INT(is_warm),
                      WF_SQL_INT(run->has_only_tests), WF_SQL_INT(run->is_partial),
                      WF_SQL_INT(counts[WF_STATE_SKIPPED]), WF_SQL_INT(counts[WF_STATE_PASSED]),
                      WF_SQL_INT(counts[WF_STATE_FLAKY]), WF_SQL_INT(counts[WF_STATE_FAILED]),
                      WF_SQL_REAL(row->seconds), WF_SQL_INT(row->list),
                      WF_SQL_BLOB(span_of(&row->outcomes))));
}

static void write_metrics(wf_db *db, int64_t result, const recording *self)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *shard = wf_history_shard(&arena, self->job);
    wf_db_check_memory(db, arena.failed);
    WF_AUTO_QUERY sqlite3_stmt *insert =
        wf_db_query(db, "REPLACE INTO metrics VALUES(?, ?, ?, ?, ?, ?)", NULL);
    WF_EACH(entry, self->metrics) {
        const wf_value *metric = entry->value;
        wf_db_bind(db, insert,
                   WF_SQL_VALUES(WF_SQL_INT(result), WF_SQL_TEXT(wf_text_at(metric, "name")),
                                 WF_SQL_TEXT(shard), WF_SQL_REAL(wf_number_at(metric, "value")),
                                 WF_SQL_TEXT(wf_text_at(metric, "unit")),
                                 WF_SQL_TEXT(wf_text_at(metric, "better"))));
        wf_db_next(db, insert);
    }
}

static void record(wf_db *db, void *user)
{
    const recording *self = user;
    result_row row = {0};
    int64_t job = find_or_add_job(db, self);
    /* Two cells may also differ only by a secret, and so be one job. */
    if (wf_value_count(self->job->matrix))
        read_other_shards(&row, db, job, self->run);
    if (self->tests.names.len || row.list)
        read_list(&row, db, job);
    add_tests(&row, self->tests);
    count_outcomes(&row);
    wf_db_check_memory(db, row.index.hashes.failed || row.new_names.failed || row.outcomes.failed);
    write_list(&row, db);
    write_result(&row, db, job, self->run);
    if (wf_value_count(self->metrics))
        write_metrics(db, row.id, self);
    wf_name_index_free(&row.index);
    wf_buf_free(&row.new_names);
    wf_buf_free(&row.outcomes);
}

static uint64_t bytes_in_use(wf_db *db)
{
    int64_t pages = wf_db_run(db, "PRAGMA page_count", NULL) - wf_db_run(db, "PRAGMA freelist_count", NULL);
    return (uint64_t)(pages * wf_db_run(db, "PRAGMA page_size", NULL));
}

/* Removes the oldest results until a tenth of the bound is free, so that the next runs need not. Those of
 * work in progress age ten times as fast, or a week of `wfrun watch` would push out years of nights. */
static void trim(wf_db *db, void *user)
{
    uint64_t wanted = *(const uint64_t *)user / 10 * 9;
    for (uint64_t bytes; (bytes = bytes_in_use(db)) > wanted;) {
        int64_t count = wf_db_run(db, "SELECT count(*) FROM results", NULL);
        if (!count)
            return;
        double excess = (double)count * (double)(bytes - wanted) / (double)bytes;
        wf_db_run(db,
                  "DELETE FROM results WHERE id IN (SELECT id FROM results"
                  " ORDER BY (? - started) * (1 + 9 * (dirty OR warm OR only_tests)) DESC, id LIMIT ?)",
                  WF_SQL_VALUES(WF_SQL_INT(wf_wall_time()), WF_SQL_INT(1 + excess / 2)));
        wf_db_remove_orphans(db);
    }
}

static int keep_within(const wf_history *history, uint64_t max_bytes, wf_error *err)
{
    if (wf_db_size(history) <= max_bytes)
        return WF_OK;
    return wf_db_use(history, WF_DB_WRITE, trim, &max_bytes, err);
}

int wf_history_record(const wf_history *history, const wf_history_job *job, const wf_history_run *run,
                      wf_packed_tests tests, const wf_value *metrics, uint64_t max_bytes, wf_error *err)
{
    recording self = {.history = history, .job = job, .run = run, .tests = tests, .metrics = metrics};
    WF_TRY(wf_db_use(history, WF_DB_WRITE, record, &self, err));
    return keep_within(history, max_bytes, err);
}

int wf_history_collect(const wf_history *history, uint64_t max_bytes, uint64_t *freed, wf_error *err)
{
    if (!max_bytes)
        return wf_db_remove(history, freed, err);
    uint64_t before = wf_db_size(history);
    int status = keep_within(history, max_bytes, err);
    uint64_t after = wf_db_size(history);
    *freed += before - WF_MIN(before, after);
    return status;
}
