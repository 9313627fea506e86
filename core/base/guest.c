#include "base/guest.h"

#include "base/text.h"

#include <errno.h>
#include <time.h>

static const int write_signals[] = {SIGPIPE, SIGXFSZ};

static _Thread_local wf_guest *current;

wf_error *wf_guest_enter(wf_guest *guest, wf_error *err)
{
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGCHLD);
    for (size_t i = 0; i < WF_COUNT(write_signals); i++)
        sigaddset(&held, write_signals[i]);
    pthread_sigmask(SIG_BLOCK, &held, &guest->mask);
    sigpending(&guest->pending);
    guest->locale = uselocale(wf_c_locale());
    guest->outer = current;
    current = guest;
    return err ? err : &guest->spare;
}

void wf_guest_leave(wf_guest *guest)
{
    sigset_t pending, one;
    sigpending(&pending);
    for (size_t i = 0; i < WF_COUNT(write_signals); i++) {
        if (!sigismember(&pending, write_signals[i]) || sigismember(&guest->pending, write_signals[i]))
            continue;
        sigemptyset(&one);
        sigaddset(&one, write_signals[i]);
        while (sigtimedwait(&one, NULL, &(struct timespec){0}) < 0 && errno == EINTR)
            continue;
    }
    current = guest->outer;
    uselocale(guest->locale);
    pthread_sigmask(SIG_SETMASK, &guest->mask, NULL);
}

wf_absence wf_guest_step_out(void)
{
    wf_absence absence = {current};
    if (current)
        wf_guest_leave(current);
    else /* a thread of ours */
        absence.locale = uselocale(LC_GLOBAL_LOCALE);
    return absence;
}

void wf_guest_step_in(wf_absence absence)
{
    if (absence.guest)
        wf_guest_enter(absence.guest, NULL);
    else
        uselocale(absence.locale);
}

int wf_guest_judge(int status, wf_error *said, const char *silent, wf_error *err)
{
    said->message[sizeof said->message - 1] = '\0';
    return status == WF_OK ? WF_OK
                           : wf_fail(err, WF_ECALLBACK, "%s", *said->message ? said->message : silent);
}
