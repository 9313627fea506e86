/* guest.h: how our code behaves while it runs on one of the host's threads.
 *
 * It uses the "C" locale. A failed write raises no signal, and the end of a child interrupts no call. */
#pragma once

#include "base/error.h"

#include <locale.h>
#include <signal.h>

typedef struct wf_guest {
    struct wf_guest *outer;
    locale_t locale; /* the host's, as are the next two */
    sigset_t mask, pending;
    wf_error spare;
} wf_guest;

/* Returns `err`, or one of its own if that is NULL. */
wf_error *wf_guest_enter(wf_guest *guest, wf_error *err);
void wf_guest_leave(wf_guest *guest);

/* Opens a function of wfrun.h. It lasts to the end of the block. */
#define WF_ENTER(err)                                                                                        \
    __attribute__((cleanup(wf_guest_leave))) wf_guest guest;                                                 \
    (err) = wf_guest_enter(&guest, err)

/* Refuses a NULL argument by name. */
#define WF_NEED(err, argument)                                                                               \
    do {                                                                                                     \
        if (!(argument))                                                                                     \
            return (err) ? wf_fail(err, WF_EINVAL, "%s: '%s' is NULL", __func__, #argument) : WF_EINVAL;     \
    } while (0)

/* Around a call of the host's code, on any thread. */
typedef struct wf_absence {
    wf_guest *guest;
    locale_t locale;
} wf_absence;

wf_absence wf_guest_step_out(void);
void wf_guest_step_in(wf_absence absence);
/* For what such a call has returned: WF_ECALLBACK, with its message or else `silent`, unless that is WF_OK.
 */
WF_MUST_USE int wf_guest_judge(int status, wf_error *said, const char *silent, wf_error *err);
