/* api_scope.h: how our code behaves while it runs on one of the host's threads.
 *
 * It uses the "C" locale. A failed write raises no signal, and the end of a child interrupts no call. */
#pragma once

#include "base/error.h"

#include <locale.h>
#include <signal.h>

/* The state that the host's thread had when it called a function of wfrun.h. */
typedef struct wf_api_scope {
    struct wf_api_scope *outer; /* the scope that was current on this thread before, or NULL */
    locale_t locale;
    sigset_t mask, pending;
    wf_error spare; /* for a host that passes no wf_error */
} wf_api_scope;

/* Saves the host's locale and signal mask, and sets ours. Returns `err`, or a spare one if that is NULL. */
wf_error *wf_api_enter(wf_api_scope *api_scope, wf_error *err);
/* Discards the signals that our failed writes raised, and restores the host's locale and signal mask. */
void wf_api_leave(wf_api_scope *api_scope);

/* Starts a function of wfrun.h: enters an API scope, which lasts to the end of the block. */
#define WF_ENTER(err)                                                                                        \
    __attribute__((cleanup(wf_api_leave))) wf_api_scope api_scope;                                           \
    (err) = wf_api_enter(&api_scope, err)

/* Refuses a NULL argument by name. */
#define WF_NEED(err, argument)                                                                               \
    do {                                                                                                     \
        if (!(argument)) {                                                                                   \
            if (err)                                                                                         \
                wf_error_set(err, WF_EINVAL, "%s: '%s' is NULL", __func__, #argument);                       \
            return WF_EINVAL;                                                                                \
        }                                                                                                    \
    } while (0)

/* What wf_callback_end needs to return to our state after a call of the host's code. */
typedef struct wf_callback_scope {
    wf_api_scope *api_scope; /* NULL on a thread of ours */
    locale_t locale;         /* ours, on a thread of ours */
} wf_callback_scope;

/* Gives this thread the host's state for a call of the host's code. Any thread may call it. */
wf_callback_scope wf_callback_begin(void);
/* Gives this thread our state back, once the host's code has returned. */
void wf_callback_end(wf_callback_scope callback_scope);
/* Fails with WF_ECALLBACK unless the `status` that the host's code returned is WF_OK. The message is the one
 * in `host_err`, or `fallback` if that is empty. */
WF_MUST_USE int wf_callback_check(int status, wf_error *host_err, const char *fallback, wf_error *err);
