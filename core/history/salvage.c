/* Saves the rows of a damaged database. One bad page would otherwise cost years of history. */
#include "history/database.h"

/* A table, with a parameter for each of its columns. */
typedef struct table {
    const char *name, *order, *parameters;
} table;

static const table tables[] = {{"jobs", "id", "?,?,?,?,?"},
                               {"test_lists", "id", "?,?,?,?"},
                               {"results", "id", "?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?"},
                               {"metrics", "result", "?,?,?,?,?,?"}};

/* Copies a table's rows from one of its ends, up to the first that cannot be read. */
static void copy_rows(wf_db *db, wf_db *old, const table *copied, const char *direction)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *select =
        wf_format(&arena, "SELECT * FROM %s ORDER BY %s %s", copied->name, copied->order, direction);
    const char *insert =
        wf_format(&arena, "INSERT OR IGNORE INTO %s VALUES(%s)", copied->name, copied->parameters);
    wf_db_check_memory(db, arena.failed);
    if (db->error.code)
        return;
    old->error.code = 0;
    WF_AUTO_QUERY sqlite3_stmt *rows = wf_db_query(old, select, NULL);
    WF_AUTO_QUERY sqlite3_stmt *copy = wf_db_query(db, insert, NULL);
    while (!db->error.code && wf_db_next(old, rows)) {
        wf_db_bind(db, copy, NULL);
        for (int i = 0; i < dl_sqlite3_column_count(rows); i++)
            wf_db_check_memory(db, dl_sqlite3_bind_value(copy, i + 1, dl_sqlite3_column_value(rows, i)) ==
                                       SQLITE_NOMEM);
        wf_db_next(db, copy);
    }
    wf_db_check_memory(db, old->error.code == WF_ENOMEM);
}

int64_t wf_db_salvage(wf_db *db, const char *damaged)
{
    wf_db old;
    wf_db_open(&old, damaged, WF_DB_READ);
    old.error.code = 0;
    if (old.handle) /* with this, SQLite reads a file that is cut short */
        wf_db_script(&old, "PRAGMA writable_schema = ON");
    wf_db_check_memory(db, !old.handle);
    for (size_t i = 0; i < WF_COUNT(tables); i++) {
        copy_rows(db, &old, &tables[i], "ASC");
        if (old.error.code)
            copy_rows(db, &old, &tables[i], "DESC");
    }
    wf_db_close(&old);
    wf_db_script(db, "DELETE FROM results WHERE typeof(job) != 'integer' OR typeof(test_list) != 'integer'");
    wf_db_remove_orphans(db);
    return wf_db_run(db, "SELECT count(*) FROM results", NULL);
}
