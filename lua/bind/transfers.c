#include "lua/bind/transfers.h"

#include "lua/workers.h"

void wfl_warn(wfl_call *call, const char *message)
{
    wfl_take_step();
    wf_step_annotate(call->step, "warning", message, NULL);
    wfl_leave_step();
}

static void log_message(void *user, bool warning, const char *line)
{
    wfl_call *call = user;
    if (warning)
        wfl_warn(call, line);
    else
        wfl_log(call, "%s", line);
}

wf_message_sink wfl_messages(wfl_call *call)
{
    return (wf_message_sink){.say = log_message, .user = call};
}

void wfl_guard_address(wfl_call *call, const char *address, const char *shown)
{
    wf_masker *masker = wf_step_masker(call->step);
    WF_AUTO_BUF wf_buf scratch = {0};
    if (wf_span_is(wf_mask(masker, &scratch, wf_span_of(address)), "***"))
        wf_step_add_mask(call->step, wf_span_of(shown));
}

static void warn_stale(void *user, const char *message)
{
    wfl_call *call = user;
    wfl_log(call, "warning: %s", message);
    wf_step_warn_stale_download(call->step, message);
}

wf_downloads wfl_downloads(wfl_call *call)
{
    wf_session *session = wf_step_session(call->step);
    wf_session_set_flag(session, WF_CACHE_GREW);
    return (wf_downloads){.folder = wf_downloads_folder(call->arena, wf_session_config(session)->store.cache),
                          .stop = wf_step_stop(call->step),
                          .messages = wfl_messages(call),
                          .warn_stale = warn_stale};
}

const char *wfl_resolve(const wfl_call *call, const char *path)
{
    wf_glob here = wf_step_glob(call->step);
    if (here.home && (wf_streq(path, "~") || wf_starts_with(path, "~/")))
        return wf_path_resolve(call->arena, here.home, path + strspn(path, "~/"));
    return wf_path_resolve(call->arena, here.base, path);
}

bool wfl_is_false(const wf_value *options, const char *key)
{
    return wf_find(options, key) && !wf_flag_at(options, key);
}
