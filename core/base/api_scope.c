#include "base/api_scope.h"

#include "base/text.h"

#include <errno.h>
#include <time.h>

static const int write_signals[] = {SIGPIPE, SIGXFSZ};

static _Thread_local wf_api_scope *current;

wf_error *wf_api_enter(wf_api_scope *api_scope, wf_error *err)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    for (size_t i = 0; i < WF_COUNT(write_signals); i++)
        sigaddset(&blocked, write_signals[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &api_scope->mask);
    sigpending(&api_scope->pending);
    api_scope->locale = uselocale(wf_c_locale());
    api_scope->outer = current;
    current = api_scope;
    return err ? err : &api_scope->spare;
}

void wf_api_leave(wf_api_scope *api_scope)
{
    sigset_t pending, one;
    sigpending(&pending);
    for (size_t i = 0; i < WF_COUNT(write_signals); i++) {
        if (!sigismember(&pending, write_signals[i]) || sigismember(&api_scope->pending, write_signals[i]))
            continue;
        sigemptyset(&one);
        sigaddset(&one, write_signals[i]);
        while (sigtimedwait(&one, NULL, &(struct timespec){0}) < 0 && errno == EINTR)
            continue;
    }
    current = api_scope->outer;
    uselocale(api_scope->locale);
    pthread_sigmask(SIG_SETMASK, &api_scope->mask, NULL);
}

wf_callback_scope wf_callback_begin(void)
{
    wf_callback_scope callback_scope = {.api_scope = current};
    if (current)
        wf_api_leave(current);
    else /* a thread of ours */
        callback_scope.locale = uselocale(LC_GLOBAL_LOCALE);
    return callback_scope;
}

void wf_callback_end(wf_callback_scope callback_scope)
{
    if (callback_scope.api_scope)
        wf_api_enter(callback_scope.api_scope, NULL);
    else
        uselocale(callback_scope.locale);
}

int wf_callback_check(int status, wf_error *host_err, const char *fallback, wf_error *err)
{
    host_err->message[sizeof host_err->message - 1] = '\0';
    if (status == WF_OK)
        return WF_OK;
    return wf_fail(err, WF_ECALLBACK, "%s", *host_err->message ? host_err->message : fallback);
}
