#include "history/timeline.h"

#include "base/json.h"
#include "history/database.h"
#include "history/name_index.h"

#include <math.h>

/* A timeline while it is read. */
typedef struct reading {
    wf_timeline *timeline;
    wf_arena *arena;
    const wf_history *history;
    const wf_history_job *job;
    const wf_timeline_query *query;
} reading;

static wf_history_result read_result(wf_arena *arena, wf_db *db, sqlite3_stmt *row)
{
    wf_history_result result = {.id = dl_sqlite3_column_int64(row, 0)};
    wf_history_run *run = &result.run;
    const char **texts[] = {&run->ref, &run->commit, &run->source, &run->inputs, &run->cells};
    bool *flags[] = {&run->is_dirty, &run->is_night,       &run->is_rerun,
                     &run->is_warm,  &run->has_only_tests, &run->is_partial};
    int column = 1;
    run->id = (uint64_t)dl_sqlite3_column_int64(row, column++);
    run->started = dl_sqlite3_column_int64(row, column++);
    for (size_t i = 0; i < WF_COUNT(texts); i++)
        *texts[i] = wf_db_text(arena, db, row, column++);
    for (size_t i = 0; i < WF_COUNT(flags); i++)
        *flags[i] = dl_sqlite3_column_int64(row, column++);
    for (size_t state = WF_STATE_SKIPPED; state <= WF_STATE_FAILED; state++)
        result.counts[state] = (size_t)dl_sqlite3_column_int64(row, column++);
    result.seconds = dl_sqlite3_column_double(row, column++);
    result.test_list = dl_sqlite3_column_int64(row, column);
    return result;
}

static void read_results(const reading *self, wf_db *db, int64_t job)
{
    wf_timeline *timeline = self->timeline;
    size_t stored =
        (size_t)wf_db_run(db, "SELECT count(*) FROM results WHERE job = ?", WF_SQL_VALUES(WF_SQL_INT(job)));
    size_t count = stored;
    if (self->query->limit)
        count = WF_MIN(stored, self->query->limit);
    WF_AUTO_QUERY sqlite3_stmt *rows = wf_db_query(
        db,
        "SELECT id, run, started, ref, sha, source, inputs, cells, dirty, night, rerun, warm, only_tests, partial,"
        " skipped, passed, flaky, failed, seconds, test_list FROM results WHERE job = ? ORDER BY id LIMIT -1 OFFSET ?",
        WF_SQL_VALUES(WF_SQL_INT(job), WF_SQL_INT(stored - count)));
    timeline->results = WF_NEW_ARRAY(self->arena, wf_history_result, count);
    while (timeline->results && timeline->result_count < count && wf_db_next(db, rows))
        timeline->results[timeline->result_count++] = read_result(self->arena, db, rows);
}

/* Marks the results that could be in a line. A rerun of a source that has been run says nothing new of that,
 * and the source may be an old one. */
static void mark_candidates(wf_timeline *timeline, wf_arena *arena)
{
    wf_value *sources = wf_map(arena);
    for (size_t i = 0; i < timeline->result_count; i++) {
        wf_history_result *result = &timeline->results[i];
        bool repeats = result->run.is_rerun && wf_find(sources, result->run.source);
        result->is_in_line = !repeats && !result->run.has_only_tests;
        wf_set(arena, sources, result->run.source, NULL);
    }
}

static const wf_history_result *choose_subject(const wf_timeline *timeline, const wf_timeline_query *query)
{
    const wf_history_result *latest = NULL;
    for (size_t i = timeline->result_count; i-- > 0;) {
        const wf_history_result *result = &timeline->results[i];
        if (!result->is_in_line)
            continue;
        if (query->night ? result->run.id == query->night : wf_streq(result->run.ref, query->ref))
            return result;
        if (!latest)
            latest = result;
    }
    if (query->night || query->needs_ref)
        return NULL;
    if (!latest && query->tests && timeline->result_count) /* there have only been runs with --test */
        return &timeline->results[timeline->result_count - 1];
    return latest;
}

/* Work in progress is compared with all that came before it on its branch, but nothing else with it. */
static bool is_comparable(const wf_history_run *earlier, const wf_history_run *subject,
                          const wf_timeline_query *query)
{
    return wf_streq(earlier->ref, subject->ref) && wf_streq(earlier->inputs, subject->inputs) &&
           (subject->is_dirty || !earlier->is_dirty) && (subject->is_warm || !earlier->is_warm) &&
           (earlier->is_night || !query->night);
}

static void mark_line(wf_timeline *timeline, const wf_timeline_query *query)
{
    const wf_history_result *subject = timeline->subject;
    for (size_t i = 0; i < timeline->result_count; i++) {
        wf_history_result *result = &timeline->results[i];
        result->is_in_line &=
            result == subject || (result < subject && is_comparable(&result->run, &subject->run, query));
    }
}

static void choose_window(const reading *self)
{
    wf_timeline *timeline = self->timeline;
    size_t room = timeline->result_count;
    const wf_history_result **slots = WF_NEW_ARRAY(self->arena, const wf_history_result *, room);
    size_t taken[2] = {0}; /* of the others, and of the line */
    if (!slots)
        return;
    for (size_t i = timeline->result_count; i-- > 0;) {
        const wf_history_result *result = &timeline->results[i];
        if (result->test_list && (self->query->reads_all || taken[result->is_in_line]++ < WF_WINDOW))
            slots[--room] = result;
    }
    timeline->window = slots + room;
    timeline->window_count = timeline->result_count - room;
}

/* Gives the list of tests that the line's latest result with any has used, or else the latest of all. */
static int64_t subjects_list(const wf_timeline *timeline)
{
    for (size_t i = timeline->window_count; i-- > 0;)
        if (timeline->window[i]->is_in_line)
            return timeline->window[i]->test_list;
    return timeline->window[timeline->window_count - 1]->test_list;
}

/* The tests that are read, numbered as in the timeline. */
typedef struct chosen_tests {
    wf_name_index index;
    wf_buf names; /* pointers */
} chosen_tests;

static void choose_test(chosen_tests *chosen, wf_arena *arena, wf_span name)
{
    size_t known = chosen->index.count;
    if (wf_name_index_add(&chosen->index, wf_name_hash(name)) != known)
        return;
    const char *copy = wf_strndup(arena, name.ptr, name.len);
    wf_buf_add(&chosen->names, &copy, sizeof copy);
}

/* Chooses the tests that a user's word means: the one of that name, or else those that end in it. */
static void choose_named(chosen_tests *chosen, wf_arena *arena, wf_span names, const char *wanted)
{
    wf_span name;
    choose_test(chosen, arena, wf_span_of(wanted)); /* only an earlier list may have it */
    for (wf_span rest = names; wf_next_name(&rest, &name);)
        if (wf_span_is(name, wanted))
            return;
    const char *ending = wf_format(arena, ".%s", wanted);
    for (wf_span rest = names; wf_next_name(&rest, &name);)
        if (wf_ends_with(name.ptr, ending))
            choose_test(chosen, arena, name);
}

static void choose_tests(chosen_tests *chosen, const reading *self, wf_db *db)
{
    WF_AUTO_QUERY sqlite3_stmt *row = wf_db_query(db, "SELECT names FROM test_lists WHERE id = ?",
                                                  WF_SQL_VALUES(WF_SQL_INT(subjects_list(self->timeline))));
    if (!wf_db_next(db, row))
        return;
    wf_span names = wf_db_bytes(db, row, 0);
    WF_EACH(wanted, self->query->tests)
        choose_named(chosen, self->arena, names, wf_value_text(wanted->value));
    for (wf_span name; !self->query->tests && wf_next_name(&names, &name);)
        choose_test(chosen, self->arena, name);
}

/* Sets each chosen test's number in one stored list, or WF_NO_NAME. */
static void find_numbers(size_t *numbers, const wf_name_index *chosen, wf_db *db, int64_t list)
{
    WF_AUTO_QUERY sqlite3_stmt *row =
        wf_db_query(db, "SELECT hashes FROM test_lists WHERE id = ?", WF_SQL_VALUES(WF_SQL_INT(list)));
    for (size_t test = 0; test < chosen->count; test++)
        numbers[test] = WF_NO_NAME;
    if (!wf_db_next(db, row))
        return;
    wf_span hashes = wf_db_bytes(db, row, 0);
    for (size_t number = 0; number < hashes.len / sizeof(uint64_t); number++) {
        size_t test = wf_name_index_find(chosen, wf_name_hash_at(hashes, number));
        if (test != WF_NO_NAME)
            numbers[test] = number;
    }
}

static void read_outcomes(const reading *self, wf_db *db, const chosen_tests *chosen)
{
    wf_timeline *timeline = self->timeline;
    size_t count = chosen->index.count;
    size_t *numbers = WF_NEW_ARRAY(self->arena, size_t, count);
    timeline->tests = WF_NEW_ARRAY(self->arena, const char *, count);
    timeline->outcomes = WF_NEW_ARRAY(self->arena, wf_outcome, count * timeline->window_count);
    wf_db_check_memory(db, self->arena->failed || chosen->names.failed || chosen->index.hashes.failed);
    if (db->error.code || !count)
        return;
    memcpy(timeline->tests, chosen->names.ptr, chosen->names.len);
    timeline->test_count = count;
    WF_AUTO_QUERY sqlite3_stmt *row = wf_db_query(db, "SELECT outcomes FROM results WHERE id = ?", NULL);
    for (size_t i = 0; i < timeline->window_count; i++) {
        const wf_history_result *result = timeline->window[i];
        if (!i || result->test_list != timeline->window[i - 1]->test_list)
            find_numbers(numbers, &chosen->index, db, result->test_list);
        wf_db_bind(db, row, WF_SQL_VALUES(WF_SQL_INT(result->id)));
        if (!wf_db_next(db, row))
            continue;
        wf_span outcomes = wf_db_bytes(db, row, 0);
        for (size_t test = 0; test < count; test++)
            timeline->outcomes[test * timeline->window_count + i] = wf_outcome_at(outcomes, numbers[test]);
    }
}

static void read_tests(const reading *self, wf_db *db)
{
    chosen_tests chosen = {0};
    choose_window(self);
    if (!self->timeline->window_count)
        return;
    choose_tests(&chosen, self, db);
    read_outcomes(self, db, &chosen);
    wf_name_index_free(&chosen.index);
    wf_buf_free(&chosen.names);
}

/* Tells whether a result's metrics measure the same as the subject's. */
static bool has_like_metrics(const wf_history_result *result, const wf_history_result *subject)
{
    return result->is_in_line && !result->run.is_partial && wf_streq(result->run.cells, subject->run.cells);
}

static void add_series(const reading *self, wf_db *db, sqlite3_stmt *row)
{
    wf_timeline *timeline = self->timeline;
    wf_metric_series series = {.name = wf_db_text(self->arena, db, row, 0),
                               .shard = wf_db_text(self->arena, db, row, 1),
                               .unit = wf_db_text(self->arena, db, row, 2),
                               .better = wf_db_text(self->arena, db, row, 3),
                               .values = WF_NEW_ARRAY(self->arena, double, timeline->result_count)};
    if (!series.values)
        return;
    for (size_t i = 0; i < timeline->result_count; i++)
        series.values[i] = NAN;
    timeline->metrics[timeline->metric_count++] = series;
}

/* Finds the metrics of the latest result that has any. One that is no longer recorded is thereby left out. */
static void choose_metrics(const reading *self, wf_db *db)
{
    wf_timeline *timeline = self->timeline;
    WF_AUTO_QUERY sqlite3_stmt *counted =
        wf_db_query(db, "SELECT count(*) FROM metrics WHERE result = ?", NULL);
    for (size_t i = timeline->result_count; i-- > 0;) {
        const wf_sql_value *result = WF_SQL_VALUES(WF_SQL_INT(timeline->results[i].id));
        if (!has_like_metrics(&timeline->results[i], timeline->subject))
            continue;
        wf_db_bind(db, counted, result);
        if (!wf_db_next(db, counted) || !dl_sqlite3_column_int64(counted, 0))
            continue;
        size_t count = (size_t)dl_sqlite3_column_int64(counted, 0);
        WF_AUTO_QUERY sqlite3_stmt *rows = wf_db_query(
            db, "SELECT name, shard, unit, better FROM metrics WHERE result = ? ORDER BY name, shard",
            result);
        timeline->metrics = WF_NEW_ARRAY(self->arena, wf_metric_series, count);
        while (timeline->metrics && timeline->metric_count < count && wf_db_next(db, rows))
            add_series(self, db, rows);
        return;
    }
}

static void read_metrics(const reading *self, wf_db *db)
{
    wf_timeline *timeline = self->timeline;
    choose_metrics(self, db);
    /* A value in another unit is of another series. */
    WF_AUTO_QUERY sqlite3_stmt *row = wf_db_query(
        db, "SELECT value FROM metrics WHERE result = ? AND name = ? AND shard = ? AND unit = ?", NULL);
    for (size_t i = 0; i < timeline->result_count; i++) {
        const wf_history_result *result = &timeline->results[i];
        for (size_t j = 0; j < timeline->metric_count && has_like_metrics(result, timeline->subject); j++) {
            const wf_metric_series *series = &timeline->metrics[j];
            wf_db_bind(db, row,
                       WF_SQL_VALUES(WF_SQL_INT(result->id), WF_SQL_TEXT(series->name),
                                     WF_SQL_TEXT(series->shard), WF_SQL_TEXT(series->unit)));
            if (wf_db_next(db, row))
                series->values[i] = dl_sqlite3_column_double(row, 0);
        }
    }
}

static void read_timeline(wf_db *db, void *user)
{
    const reading *self = user;
    wf_timeline *timeline = self->timeline;
    *timeline = (wf_timeline){0};
    read_results(self, db, wf_db_find_job(db, self->history, self->job));
    mark_candidates(timeline, self->arena);
    timeline->subject = choose_subject(timeline, self->query);
    if (!timeline->subject)
        return;
    mark_line(timeline, self->query);
    read_tests(self, db);
    if (!self->query->tests)
        read_metrics(self, db);
}

int wf_timeline_read(wf_timeline *out, wf_arena *arena, const wf_history *history, const wf_history_job *job,
                     const wf_timeline_query *query, wf_error *err)
{
    reading self = {.timeline = out, .arena = arena, .history = history, .job = job, .query = query};
    *out = (wf_timeline){0};
    WF_TRY(wf_db_use(history, WF_DB_READ, read_timeline, &self, err));
    return wf_arena_check(arena, err);
}

/* A question that is answered by one value. */
typedef struct lookup {
    wf_value *found;
    wf_arena *arena;
    const wf_history *history;
    const wf_history_job *job;
    const wf_history_run *run;
} lookup;

static void list_jobs(wf_db *db, void *user)
{
    lookup *self = user;
    wf_arena *arena = self->arena;
    WF_AUTO_QUERY sqlite3_stmt *rows = wf_db_query(
        db,
        "SELECT file, name, matrix FROM jobs WHERE repository = ?1 AND (NOT ?2 OR EXISTS"
        " (SELECT 1 FROM results WHERE job = jobs.id AND run = ?2 ORDER BY id DESC)) ORDER BY file, name, matrix",
        WF_SQL_VALUES(WF_SQL_TEXT(self->history->repository), WF_SQL_INT(self->run->id)));
    self->found = wf_array(arena);
    while (wf_db_next(db, rows)) {
        wf_value *job = wf_object(arena);
        const wf_value *matrix;
        wf_error ignored; /* a job whose name is damaged cannot be found again */
        wf_set_text(arena, job, "file", wf_db_text(arena, db, rows, 0));
        wf_set_text(arena, job, "job", wf_db_text(arena, db, rows, 1));
        if (wf_json_parse(&matrix, arena, wf_span_of(wf_db_text(arena, db, rows, 2)), WF_JSON_EXACT_KEYS,
                          &ignored) < 0)
            continue;
        wf_set(arena, job, "matrix", matrix);
        wf_push(arena, self->found, job);
    }
}

int wf_history_jobs(const wf_value **out, wf_arena *arena, const wf_history *history, uint64_t run,
                    wf_error *err)
{
    lookup self = {
        .found = wf_array(arena), .arena = arena, .history = history, .run = &(wf_history_run){.id = run}};
    WF_TRY(wf_db_use(history, WF_DB_READ, list_jobs, &self, err));
    *out = self.found;
    return wf_arena_check(arena, err);
}

wf_history_job wf_history_listed_job(const wf_value *listed)
{
    return (wf_history_job){.file = wf_text_at(listed, "file"),
                            .id = wf_text_at(listed, "job"),
                            .matrix = wf_value_get(listed, "matrix")};
}

static void find_metrics(wf_db *db, void *user)
{
    lookup *self = user;
    wf_arena *arena = self->arena;
    int64_t job = wf_db_find_job(db, self->history, self->job);
    const char *shard = wf_history_shard(arena, self->job);
    /* The last one counts, and that is a clean job's if there is one. */
    WF_AUTO_QUERY sqlite3_stmt *rows = wf_db_query(
        db,
        "SELECT name, value FROM results JOIN metrics ON result = id WHERE job = ? AND sha = ? AND inputs = ?"
        " AND cells IN ('', ?) AND shard = ? AND NOT (dirty OR only_tests OR partial) ORDER BY warm DESC, id",
        WF_SQL_VALUES(WF_SQL_INT(job), WF_SQL_TEXT(self->run->commit), WF_SQL_TEXT(self->run->inputs),
                      WF_SQL_TEXT(self->run->cells), WF_SQL_TEXT(shard)));
    self->found = wf_map(arena);
    while (wf_db_next(db, rows))
        wf_set_number(arena, self->found, wf_db_text(arena, db, rows, 0), dl_sqlite3_column_double(rows, 1));
}

int wf_history_metrics_at(const wf_value **out, wf_arena *arena, const wf_history *history,
                          const wf_history_job *job, const wf_history_run *like, wf_error *err)
{
    lookup self = {.found = wf_map(arena), .arena = arena, .history = history, .job = job, .run = like};
    WF_TRY(wf_db_use(history, WF_DB_READ, find_metrics, &self, err));
    *out = self.found;
    return wf_arena_check(arena, err);
}
