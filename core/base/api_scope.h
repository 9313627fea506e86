/* api_scope.h: how our code behaves while it runs on one of the host's threads.
 *
 * It uses the "C" locale. A failed write raises no signal, and the end of a child interrupts no call. */
#pragma once

#include "base/error.h"

#include <locale.h>
#include <signal.h>

typedef struct wf_api_scope {
    struct wf_api_scope *outer;
    locale_t locale; /* the host's, as are the next two */
    sigset_t mask, pending;
    wf_error spare;
} wf_api_scope;

/* Returns `err`, or one of its own if that is NULL. */
wf_error *wf_api_enter(wf_api_scope *api_scope, wf_error *err);
void wf_api_leave(wf_api_scope *api_scope);

/* Opens a function of wfrun.h. It lasts to the end of the block. */
#define WF_ENTER(err)                                                                                        \
    __attribute__((cleanup(wf_api_leave))) wf_api_scope api_scope;                                           \
    (err) = wf_api_enter(&api_scope, err)

/* Refuses a NULL argument by name. */
#define WF_NEED(err, argument)                                                                               \
    do {                                                                                                     \
        if (!(argument))                                                                                     \
            return (err) ? wf_fail(err, WF_EINVAL, "%s: '%s' is NULL", __func__, #argument) : WF_EINVAL;     \
    } while (0)

/* Around a call of the host's code, on any thread. */
typedef struct wf_callback_scope {
    wf_api_scope *api_scope;
    locale_t locale;
} wf_callback_scope;

wf_callback_scope wf_callback_begin(void);
void wf_callback_end(wf_callback_scope callback_scope);
/* For what such a call has returned: WF_ECALLBACK, with its message or else `silent`, unless that is WF_OK.
 */
WF_MUST_USE int wf_callback_check(int status, wf_error *said, const char *silent, wf_error *err);
