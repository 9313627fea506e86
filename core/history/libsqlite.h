/* libsqlite.h: the functions of SQLite that wfrun calls. base/shared_library.h explains their `dl_` names. */
#pragma once

#include "base/shared_library.h"

#include <sqlite3.h>

#define WF_LIBSQLITE_FUNCTIONS(EACH)                                                                         \
    EACH(sqlite3_bind_blob64)                                                                                \
    EACH(sqlite3_bind_double)                                                                                \
    EACH(sqlite3_bind_int64)                                                                                 \
    EACH(sqlite3_bind_text64)                                                                                \
    EACH(sqlite3_bind_value)                                                                                 \
    EACH(sqlite3_busy_timeout)                                                                               \
    EACH(sqlite3_close_v2)                                                                                   \
    EACH(sqlite3_column_blob)                                                                                \
    EACH(sqlite3_column_bytes)                                                                               \
    EACH(sqlite3_column_count)                                                                               \
    EACH(sqlite3_column_double)                                                                              \
    EACH(sqlite3_column_int64)                                                                               \
    EACH(sqlite3_column_value)                                                                               \
    EACH(sqlite3_errcode)                                                                                    \
    EACH(sqlite3_errmsg)                                                                                     \
    EACH(sqlite3_exec)                                                                                       \
    EACH(sqlite3_finalize)                                                                                   \
    EACH(sqlite3_last_insert_rowid)                                                                          \
    EACH(sqlite3_open_v2)                                                                                    \
    EACH(sqlite3_prepare_v2)                                                                                 \
    EACH(sqlite3_reset)                                                                                      \
    EACH(sqlite3_step)                                                                                       \
    EACH(sqlite3_system_errno)

WF_LIBSQLITE_FUNCTIONS(WF_DECLARE_SHARED)

/* Must have succeeded before any of those functions is called. */
WF_MUST_USE int wf_libsqlite_load(wf_error *err);
