#include "history/database.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define FILE_NAME "history.sqlite"
#define DAMAGED_NAME "damaged.sqlite"

enum { FORMAT = 1 };                       /* in the schema too */
enum { FORMAT_OFFSET = 60 };               /* of `user_version` in the file's header */
enum { PATIENCE_MS = 10000, POLL_MS = 5 }; /* for another process to let go */

/* Ten million rows of single tests would be slow to write and to read. So a job's tests are numbered in
 * `test_lists`, which only grow, and a result has their outcomes packed by number. Large columns come last,
 * where a query that does not need them does not read them. */
static const char schema[] =
    "CREATE TABLE jobs(id INTEGER PRIMARY KEY, repository, file, name, matrix);"
    "CREATE UNIQUE INDEX jobs_by_name ON jobs(repository, file, name, matrix);"
    "CREATE TABLE test_lists(id INTEGER PRIMARY KEY, most_used, hashes, names);"
    "CREATE TABLE results(id INTEGER PRIMARY KEY, job, run, started, ref, sha, source, inputs, cells, dirty,"
    " night, rerun, warm, only_tests, partial, skipped, passed, flaky, failed, seconds, test_list, outcomes);"
    "CREATE INDEX results_by_job ON results(job);"
    "CREATE TABLE metrics(result, name, shard, value, unit, better, PRIMARY KEY(result, name, shard))"
    " WITHOUT ROWID;"
    "PRAGMA user_version = 1";

wf_history wf_history_of(wf_arena *arena, const wf_store *store, const char *cache_folder)
{
    return (wf_history){.folder = wf_path_join(arena, store->state, "history"),
                        .repository = wf_path_name(cache_folder)};
}

void wf_history_prepare(void)
{
    wf_db db;
    if (wf_libsqlite_load(&db.error) < 0)
        return;
    wf_db_open(&db, ":memory:", WF_DB_WRITE);
    wf_db_close(&db);
}

/* Keeps the first of SQLite's errors. The statements are right for the schema, so what SQLite holds against
 * one of them is damage too. */
static void check(wf_db *db, int code)
{
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE || db->error.code)
        return;
    const char *message = dl_sqlite3_errmsg(db->handle);
    if (code == SQLITE_NOMEM)
        wf_db_check_memory(db, true);
    else if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR ||
             code == SQLITE_CONSTRAINT)
        wf_error_set(&db->error, WF_EDAMAGED, "%s", message);
    else if ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && dl_sqlite3_system_errno(db->handle)) {
        errno = dl_sqlite3_system_errno(db->handle);
        wf_error_set_errno(&db->error, "use it");
    } else
        wf_error_set(&db->error, WF_ESYSTEM, "%s", message);
}

void wf_db_check_memory(wf_db *db, bool has_failed)
{
    if (has_failed && !db->error.code)
        wf_error_set(&db->error, WF_ENOMEM, "out of memory");
}

static int bind(sqlite3_stmt *statement, int place, const wf_sql_value *value)
{
    switch (value->type) {
    case SQLITE_INTEGER:
        return dl_sqlite3_bind_int64(statement, place, value->integer);
    case SQLITE_FLOAT:
        return dl_sqlite3_bind_double(statement, place, value->real);
    case SQLITE_TEXT:
        return dl_sqlite3_bind_text64(statement, place, value->bytes.ptr, value->bytes.len, SQLITE_STATIC,
                                      SQLITE_UTF8);
    default:
        return dl_sqlite3_bind_blob64(statement, place, value->bytes.ptr, value->bytes.len, SQLITE_STATIC);
    }
}

void wf_db_bind(wf_db *db, sqlite3_stmt *statement, const wf_sql_value *values)
{
    if (db->error.code)
        return;
    dl_sqlite3_reset(statement);
    for (int i = 0; values && values[i].type; i++)
        check(db, bind(statement, i + 1, &values[i]));
}

sqlite3_stmt *wf_db_query(wf_db *db, const char *sql, const wf_sql_value *values)
{
    sqlite3_stmt *statement = NULL;
    if (!db->error.code)
        check(db, dl_sqlite3_prepare_v2(db->handle, sql, -1, &statement, NULL));
    wf_db_bind(db, statement, values);
    return statement;
}

bool wf_db_next(wf_db *db, sqlite3_stmt *statement)
{
    if (db->error.code)
        return false;
    int code = dl_sqlite3_step(statement);
    check(db, code);
    return code == SQLITE_ROW;
}

void wf_db_finish(sqlite3_stmt **statement)
{
    dl_sqlite3_finalize(*statement);
    *statement = NULL;
}

int64_t wf_db_run(wf_db *db, const char *sql, const wf_sql_value *values)
{
    WF_AUTO_QUERY sqlite3_stmt *statement = wf_db_query(db, sql, values);
    if (!wf_db_next(db, statement))
        return 0;
    return dl_sqlite3_column_int64(statement, 0);
}

int64_t wf_db_insert(wf_db *db, const char *sql, const wf_sql_value *values)
{
    wf_db_run(db, sql, values);
    return dl_sqlite3_last_insert_rowid(db->handle);
}

void wf_db_script(wf_db *db, const char *sql)
{
    if (!db->error.code)
        check(db, dl_sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

wf_span wf_db_bytes(wf_db *db, sqlite3_stmt *statement, int column)
{
    const char *bytes = dl_sqlite3_column_blob(statement, column);
    if (bytes)
        return (wf_span){bytes, (size_t)dl_sqlite3_column_bytes(statement, column)};
    wf_db_check_memory(db, dl_sqlite3_errcode(db->handle) == SQLITE_NOMEM);
    return wf_span_of("");
}

const char *wf_db_text(wf_arena *arena, wf_db *db, sqlite3_stmt *statement, int column)
{
    wf_span text = wf_db_bytes(db, statement, column);
    return wf_strndup(arena, text.ptr, text.len);
}

void wf_db_open(wf_db *db, const char *path, wf_db_access access)
{
    /* A reader may have to roll back what a killed writer has begun. */
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_PRIVATECACHE;
    if (access == WF_DB_WRITE)
        flags |= SQLITE_OPEN_CREATE;
    *db = (wf_db){0};
    check(db, dl_sqlite3_open_v2(path, &db->handle, flags, NULL));
    if (db->handle)
        dl_sqlite3_busy_timeout(db->handle, PATIENCE_MS);
    /* To wait for the disk could take seconds after a build, and wfrun does so for none of its state. The
     * journal still covers a process that is killed, and wf_db_salvage a power cut. */
    wf_db_script(db, "PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY");
    if (access == WF_DB_WRITE) /* it uses hardly a page twice, and fresh memory is slow to get */
        wf_db_script(db, "PRAGMA cache_size = 16");
}

void wf_db_close(wf_db *db)
{
    dl_sqlite3_close_v2(db->handle);
    db->handle = NULL;
}

void wf_db_remove_orphans(wf_db *db)
{
    wf_db_script(db, "DELETE FROM results WHERE job NOT IN (SELECT id FROM jobs)"
                     " OR test_list AND test_list NOT IN (SELECT id FROM test_lists);"
                     "DELETE FROM metrics WHERE result NOT IN (SELECT id FROM results);"
                     "DELETE FROM test_lists WHERE id NOT IN (SELECT test_list FROM results);"
                     "DELETE FROM jobs WHERE id NOT IN (SELECT job FROM results)");
}

/* Reads the format of an SQLite file, even if that is damaged. Gives 0 for anything else. Call it only with
 * the exclusive lock: closing a file drops the locks that SQLite has on it in this process. */
static int64_t stored_format(const char *path)
{
    static const char magic[] = "SQLite format 3";
    char header[FORMAT_OFFSET + sizeof(uint32_t)];
    uint32_t format;
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, header, sizeof header) != sizeof header ||
        memcmp(header, magic, sizeof magic) != 0)
        return 0;
    memcpy(&format, header + FORMAT_OFFSET, sizeof format);
    return (int32_t)be32toh(format);
}

static int refuse_newer(wf_error *err)
{
    return wf_fail(err, WF_EINVAL, "it was written by a newer wfrun");
}

/* Begins the transaction. Returns whether there are tables, which a writer makes if need be. */
static bool begin(wf_db *db, wf_db_access access)
{
    wf_db_script(db, access == WF_DB_WRITE ? "BEGIN IMMEDIATE" : "BEGIN");
    int64_t format = wf_db_run(db, "PRAGMA user_version", NULL);
    if (format > FORMAT)
        refuse_newer(&db->error);
    if (format < FORMAT && access == WF_DB_READ)
        return false;
    if (format < FORMAT)
        wf_db_script(db, schema);
    return !db->error.code;
}

static uint64_t size_of(const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return 0;
    return (uint64_t)info.st_size;
}

static int transact(const char *path, wf_db_access access, wf_db_work *work, void *user, wf_error *err)
{
    wf_db db;
    wf_db_open(&db, path, access);
    if (access == WF_DB_WRITE && !size_of(path)) /* the file is to shrink when rows are removed */
        wf_db_script(&db, "PRAGMA auto_vacuum = FULL");
    if (begin(&db, access))
        work(&db, user);
    wf_db_script(&db, "COMMIT");
    wf_db_close(&db);
    if (!db.error.code)
        return WF_OK;
    *err = db.error;
    return wf_error_code(err);
}

/* Takes the lock, for which a process that is stopped must not make a run wait for ever. */
static int lock(int *out, wf_arena *arena, const wf_history *history, int operation, wf_error *err)
{
    const char *path = wf_path_join(arena, history->folder, "lock");
    int64_t deadline = wf_now() + PATIENCE_MS;
    WF_TRY(wf_arena_check(arena, err));
    for (;;) {
        int status = wf_lock(out, path, operation | LOCK_NB, err);
        if (status != WF_EEXISTS || wf_now() >= deadline)
            return status;
        WF_TRY(wf_stop_wait(history->stop, -1, 0, wf_now() + POLL_MS, err));
    }
}

typedef struct replacement {
    const char *damaged; /* where the file has been set aside */
    int64_t results;     /* that were saved from it */
} replacement;

static void salvage(wf_db *db, void *user)
{
    replacement *self = user;
    self->results = wf_db_salvage(db, self->damaged);
}

/* Sets a damaged database aside, with the exclusive lock held, and makes a new one. `err` says what is wrong.
 */
static int replace(wf_arena *arena, const wf_history *history, const char *path, wf_error *err)
{
    wf_error damage = *err;
    replacement self = {.damaged = wf_path_join(arena, history->folder, DAMAGED_NAME)};
    const char *journal = wf_format(arena, "%s-journal", path);
    WF_TRY(wf_arena_check(arena, err));
    if (stored_format(path) > FORMAT)
        return refuse_newer(err);
    if (rename(path, self.damaged) < 0)
        return wf_fail_errno(err, "set it aside as damaged");
    unlink(journal);
    if (transact(path, WF_DB_WRITE, salvage, &self, err) < 0) {
        rename(self.damaged, path); /* for a later attempt, when there may be more room */
        unlink(journal);
        return wf_wrap(err, "it is damaged, and could not be replaced");
    }
    wf_say(&history->messages, true,
           "the history was damaged (%s), and is set aside as %s; %" PRId64 " of its results were saved",
           damage.message, self.damaged, self.results);
    return WF_OK;
}

static int use(wf_arena *arena, const wf_history *history, const char *path, wf_db_access access,
               wf_db_work *work, void *user, wf_error *err)
{
    WF_AUTO_FD int held = -1;
    WF_TRY(wf_libsqlite_load(err));
    if (access == WF_DB_READ) {
        /* One who cannot open the lock, as in a read-only folder, still has SQLite's own. */
        int status = lock(&held, arena, history, LOCK_SH, err);
        if (status == WF_EEXISTS || status == WF_ESTOPPED)
            return status;
        status = transact(path, access, work, user, err);
        if (status != WF_EDAMAGED)
            return status;
        wf_close(&held);
    }
    WF_TRY(wf_make_folders(history->folder, 0700, err));
    WF_TRY(lock(&held, arena, history, LOCK_EX, err));
    int status = transact(path, access, work, user, err); /* another process may have replaced it by now */
    if (status != WF_EDAMAGED)
        return status;
    WF_TRY(replace(arena, history, path, err));
    return transact(path, access, work, user, err);
}

int wf_db_use(const wf_history *history, wf_db_access access, wf_db_work *work, void *user, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = wf_path_join(&arena, history->folder, FILE_NAME);
    struct stat info;
    WF_TRY(wf_arena_check(&arena, err));
    if (access == WF_DB_READ && stat(path, &info) < 0 && errno == ENOENT)
        return WF_OK;
    if (use(&arena, history, path, access, work, user, err) < 0)
        return wf_wrap(err, "%s", path);
    return WF_OK;
}

uint64_t wf_db_size(const wf_history *history)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    return size_of(wf_path_join(&arena, history->folder, FILE_NAME));
}

int wf_db_remove(const wf_history *history, uint64_t *freed, wf_error *err)
{
    static const char *const names[] = {FILE_NAME, FILE_NAME "-journal", DAMAGED_NAME};
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int held = -1;
    if (!wf_exists(wf_path_join(&arena, history->folder, "lock"))) /* not a folder of ours */
        return wf_arena_check(&arena, err);
    WF_TRY(lock(&held, &arena, history, LOCK_EX, err));
    if (stored_format(wf_path_join(&arena, history->folder, FILE_NAME)) > FORMAT)
        return WF_OK;
    for (size_t i = 0; i < WF_COUNT(names); i++) {
        const char *path = wf_path_join(&arena, history->folder, names[i]);
        WF_TRY(wf_arena_check(&arena, err));
        uint64_t size = size_of(path);
        if (unlink(path) < 0 && errno != ENOENT)
            return wf_fail_errno(err, "remove %s", path);
        *freed += size;
    }
    return WF_OK;
}
