/* error.h: errors as values, and the attributes that every module uses. Nearly every file includes it.
 *
 * core/base has the tools that every other folder uses. It knows nothing of workflows or runs.
 *
 *   error.h          error codes and messages
 *   arena.h, buf.h   memory that is freed all at once; growing buffers
 *   text.h           strings (text.c), UTF-8 and case (unicode.c), numbers (number.c), typos (nearest.c)
 *   search.h         fast searches through long text
 *   regex.h          regular expressions, through PCRE2 (libpcre2.h)
 *   escapes.h        a terminal's escape sequences
 *   value.h          trees of values (value.c, value_text.c, value_owned.c)
 *   json.h           JSON (json_read.c, json_write.c)
 *   path.h           paths as text
 *   file.h           files and locks (file.c), and folders (folder.c)
 *   folder_entries.h reads a folder one entry at a time
 *   open_beneath.h   opens a path without leaving a folder
 *   open_watch.h     learns which files are opened in some folders
 *   pattern.h        matches a path against wildcards, with extglob.h for groups such as @(a|b)
 *   glob.h           finds the files that a list of patterns names
 *   hash_files.h     hashFiles(): one digest of those files
 *   digest.h         SHA-256
 *   base64.h         base64
 *   stop.h           clocks, threads, and waits that can be cancelled
 *   timestamp.h      moments as text
 *   budget.h         which entries fit under a size limit
 *   message_sink.h   where low-level code sends notices and warnings
 *   shared_library.h loads a library when it is first needed, such as libarchive (libarchive.h)
 *   embed.h          puts files of the source tree into the program
 *   api_scope.h      saves and restores the host's locale and signal mask
 *
 * Terms:
 *   host      the program that embeds the library; in wf_host_fs, this machine outside any sandbox
 *   span      a pointer and a length, into text that something else owns
 *   value     null, a boolean, a number, a string, an array or an object; the last two are collections
 *   entry     one member of a collection, with its key if it has one
 *   document  the tree of values that a workflow's or an action's file holds
 *   sticky    said of a failure that an arena or a buffer remembers, so that one check at the end is enough
 *   stop      a chain of reasons to end some work early, such as a timeout or a cancel
 *
 * A function that can fail returns WF_OK or a negative code, and fills the caller's wf_error. */
#pragma once

#include <stdarg.h>
#include <wfrun.h>

#define WF_MUST_USE __attribute__((warn_unused_result))
#define WF_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define WF_COUNT(array) (sizeof(array) / sizeof *(array))
#define WF_MIN(a, b) ((a) < (b) ? (a) : (b))
#define WF_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Ends text that we have cut short. The masker hides the start of a secret that stands before it. */
#define WF_CUT "\xe2\x80\xa6"

/* The error codes that are not in wfrun.h. The library's callers never get one. */
enum {
    /* No usable answer came: the run is offline, or the server is unknown, down, stalled, cut the transfer or
     * is overloaded. A stored copy may stand in. Any other code means that a request was refused or wrong. */
    WF_EUNREACHABLE = -32,
    /* Some bytes are not what their digest or metadata says. */
    WF_EDAMAGED = -33,
    /* Git changed a working tree while its snapshot was being taken. */
    WF_EDISTURBED = -36,
    /* An archive would have no files. */
    WF_ENOFILES = -37,
    /* The input is right, but asks for something that wfrun cannot do. */
    WF_EUNSUPPORTED = -38,
    /* What an earlier run left in a job's folder cannot be brought up to date, so the job must start clean.
     */
    WF_ENOTWARM = -39,
    /* A rerun is to skip a cell, for the reason that the message gives. */
    WF_ELEFT_OUT = -48
};

/* Returns from the calling function if `call` fails. */
#define WF_TRY(call)                                                                                         \
    do {                                                                                                     \
        int try_status = (call);                                                                             \
        if (try_status < 0)                                                                                  \
            return try_status;                                                                               \
    } while (0)

/* Fills `err` with the code and a formatted message. */
WF_PRINTF(3, 4) void wf_error_set(wf_error *err, int code, const char *format, ...);
WF_PRINTF(3, 0) void wf_error_vset(wf_error *err, int code, const char *format, va_list args);
/* Fills `err` with "cannot <what>: <errno's text>" and a code that fits errno. Keeps errno. */
WF_PRINTF(2, 3) void wf_error_set_errno(wf_error *err, const char *format, ...);
/* Puts "<context>: " before the message in `err`. */
WF_PRINTF(2, 3) void wf_error_prefix(wf_error *err, const char *format, ...);
/* Whether the cause of an error is ENOSPC, in our own call or in that of a library or program. */
bool wf_error_is_disk_full(const wf_error *err);

/* Returns the code in `err`, in such a way that an analyser can see that it is negative. */
static inline int wf_error_code(const wf_error *err)
{
    return err->code < 0 ? err->code : WF_ESYSTEM;
}

/* Gives an error another code, and returns that. The message stays. */
static inline int wf_recode(wf_error *err, int code)
{
    err->code = code;
    return code;
}

/* These macros fill `err` as the wf_error_ functions do, and give its code for the caller to return. */
#define wf_fail(err, code, ...) (wf_error_set(err, code, __VA_ARGS__), wf_error_code(err))
#define wf_fail_errno(err, ...) (wf_error_set_errno(err, __VA_ARGS__), wf_error_code(err))
#define wf_fail_memory(err) wf_fail(err, WF_ENOMEM, "out of memory")
#define wf_wrap(err, ...) (wf_error_prefix(err, __VA_ARGS__), wf_error_code(err))
