/* error.h: errors as values, and the attributes that every module uses. */
#pragma once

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
    /* Some bytes are not what their digest or label says. */
    WF_EDAMAGED = -33,
    /* Git changed a working tree while its snapshot was being taken. */
    WF_EDISTURBED = -36,
    /* An archive would have no files. */
    WF_ENOFILES = -37,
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

WF_PRINTF(3, 4) void wf_error_set(wf_error *err, int code, const char *format, ...);
WF_PRINTF(2, 3) void wf_error_set_errno(wf_error *err, const char *format, ...);
WF_PRINTF(2, 3) void wf_error_prefix(wf_error *err, const char *format, ...);
/* Whether the cause of an error is ENOSPC, in our own call or in that of a library or program. */
bool wf_error_is_disk_full(const wf_error *err);

/* Written so that an analyser can see that the result is negative. */
static inline int wf_error_code(const wf_error *err)
{
    return err->code < 0 ? err->code : WF_ESYSTEM;
}

/* Each fills `err` and gives its code. wf_fail_errno says "cannot <what>: <errno's text>". */
#define wf_fail(err, code, ...) (wf_error_set(err, code, __VA_ARGS__), wf_error_code(err))
#define wf_fail_errno(err, ...) (wf_error_set_errno(err, __VA_ARGS__), wf_error_code(err))
#define wf_fail_memory(err) wf_fail(err, WF_ENOMEM, "out of memory")
/* Puts "<context>: " before the message. */
#define wf_wrap(err, ...) (wf_error_prefix(err, __VA_ARGS__), wf_error_code(err))
