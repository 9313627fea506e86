/* database.h: the history's SQLite file, for the files of this folder. database.c has its tables.
 *
 * The state folder may be on NFS. So the file has a rollback journal, and no WAL or mapped memory, and it is
 * open only while its user holds a lock: NFS shows another machine's writes to whoever opens a file later. */
#pragma once

#include "history/history.h"
#include "history/libsqlite.h"

/* An open database. Errors are sticky: after the first, statements do nothing and give no rows. */
typedef struct wf_db {
    sqlite3 *handle;
    wf_error error;
} wf_db;

typedef enum wf_db_access { WF_DB_READ, WF_DB_WRITE } wf_db_access;
typedef void wf_db_work(wf_db *db, void *user);

/* Calls `work` in one transaction, which counts unless `db->error` is then set. If the database turns out to
 * be damaged, it is replaced and `work` is called again. A reader is not called while there is none. */
WF_MUST_USE int wf_db_use(const wf_history *history, wf_db_access access, wf_db_work *work, void *user,
                          wf_error *err);
/* Gives the bytes of the database's file. */
uint64_t wf_db_size(const wf_history *history);
/* Removes the database, unless a newer wfrun has written it, and any damaged one that was set aside. */
WF_MUST_USE int wf_db_remove(const wf_history *history, uint64_t *freed, wf_error *err);

/* A parameter of a statement. Text and bytes must last until the statement is finished. */
typedef struct wf_sql_value {
    int type; /* as SQLite numbers them; 0 ends a list */
    int64_t integer;
    double real;
    wf_span bytes;
} wf_sql_value;

#define WF_SQL_INT(value)                                                                                    \
    {                                                                                                        \
        .type = SQLITE_INTEGER, .integer = (int64_t)(value)                                                  \
    }
#define WF_SQL_REAL(value)                                                                                   \
    {                                                                                                        \
        .type = SQLITE_FLOAT, .real = (value)                                                                \
    }
#define WF_SQL_TEXT(value)                                                                                   \
    {                                                                                                        \
        .type = SQLITE_TEXT, .bytes = wf_span_of(value)                                                      \
    }
#define WF_SQL_BLOB(value)                                                                                   \
    {                                                                                                        \
        .type = SQLITE_BLOB, .bytes = (value)                                                                \
    }
#define WF_SQL_VALUES(...) ((const wf_sql_value[]){__VA_ARGS__, {0}})

/* Prepares a statement. `values` may be NULL. Gives NULL after an error, which all of these accept. */
sqlite3_stmt *wf_db_query(wf_db *db, const char *sql, const wf_sql_value *values);
/* Starts a statement again with other values. */
void wf_db_bind(wf_db *db, sqlite3_stmt *statement, const wf_sql_value *values);
/* Goes to the next row, and returns whether there is one. */
bool wf_db_next(wf_db *db, sqlite3_stmt *statement);
void wf_db_finish(sqlite3_stmt **statement);
#define WF_AUTO_QUERY __attribute__((cleanup(wf_db_finish)))

/* Runs a statement, and gives the first integer that it selects, or 0. */
int64_t wf_db_run(wf_db *db, const char *sql, const wf_sql_value *values);
/* Runs an INSERT, and gives the new row's id. */
int64_t wf_db_insert(wf_db *db, const char *sql, const wf_sql_value *values);
/* Runs several statements without parameters. */
void wf_db_script(wf_db *db, const char *sql);
/* Gives a column of the current row, until the next one. */
wf_span wf_db_bytes(wf_db *db, sqlite3_stmt *statement, int column);
const char *wf_db_text(wf_arena *arena, wf_db *db, sqlite3_stmt *statement, int column);
/* Fails the work for lack of memory, if `has_failed`. */
void wf_db_check_memory(wf_db *db, bool has_failed);

/* Opens a file without the lock and outside a transaction. Close it also after an error. */
void wf_db_open(wf_db *db, const char *path, wf_db_access access);
void wf_db_close(wf_db *db);

/* Removes the rows that belong to no result, and the results that lack their job or their tests' names. */
void wf_db_remove_orphans(wf_db *db);

/* salvage.c */

/* Copies what can be read of a damaged file into an empty database. Gives the number of results. */
int64_t wf_db_salvage(wf_db *db, const char *damaged);

/* record.c */

/* Gives the row of a job, or 0 if it has none. */
int64_t wf_db_find_job(wf_db *db, const wf_history *history, const wf_history_job *job);
/* Gives a job's shard, or "". */
const char *wf_history_shard(wf_arena *arena, const wf_history_job *job);
