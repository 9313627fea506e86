#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Ends `text` with WF_CUT if it fills its `size` bytes, and so may have been cut short. */
static void mark_if_full(char *text, size_t size)
{
    if (strlen(text) == size - 1)
        memcpy(text + size - sizeof WF_CUT, WF_CUT, sizeof WF_CUT);
}

static void append(wf_error *err, const char *text)
{
    size_t used = strlen(err->message);
    size_t length = strnlen(text, sizeof err->message - used - 1);
    memcpy(err->message + used, text, length);
    err->message[used + length] = '\0';
    mark_if_full(err->message, sizeof err->message);
}

void wf_error_vset(wf_error *err, int code, const char *format, va_list args)
{
    vsnprintf(err->message, sizeof err->message, format, args);
    mark_if_full(err->message, sizeof err->message);
    err->code = code;
}

void wf_error_set(wf_error *err, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    wf_error_vset(err, code, format, args);
    va_end(args);
}

static int code_for_errno(int number)
{
    if (number == ENOENT || number == ENOTDIR)
        return WF_ENOTFOUND;
    return number == ENOMEM ? WF_ENOMEM : WF_ESYSTEM;
}

void wf_error_set_errno(wf_error *err, const char *format, ...)
{
    int number = errno;
    char text[sizeof err->message - 128]; /* leaves room for the cause */
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);

    mark_if_full(text, sizeof text);
    int code = code_for_errno(number);
    char cause[100];
    wf_error_set(err, code, "cannot %s: %s", text, strerror_r(number, cause, sizeof cause));
    errno = number;
}

void wf_error_prefix(wf_error *err, const char *format, ...)
{
    wf_error inner = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message / 2, format, args);
    va_end(args);
    mark_if_full(err->message, sizeof err->message / 2);
    append(err, ": ");
    append(err, inner.message);
}

/* wf_error is public and has no field for errno, so the only trace of it is its text. */
bool wf_error_is_disk_full(const wf_error *err)
{
    return strstr(err->message, "No space left") != NULL;
}
