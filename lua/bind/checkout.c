/* ctx:checkout. */
#include "lua/bind/bindings.h"
#include "lua/workers.h"

#include <math.h>

static void log_checkout(const wfl_call *call, const wf_checked_out *result)
{
    const char *plural = result->files == 1 ? "" : "s";
    const char *changes = result->with_changes ? ", with uncommitted changes" : "";
    wfl_log(call, "checked out %zu file%s of %.12s%s", result->files, plural, result->commit, changes);
}

static int checkout(wfl_call *call)
{
    const wf_value *options = call->args[0];
    double depth = wf_number_at(options, "fetch-depth");
    if (!(depth >= 0) || depth != floor(depth))
        return wf_fail(call->err, WF_EINVAL, "'fetch_depth' must be a whole number; 0 means all history");
    wf_checkout_folder folder;
    WF_TRY(wf_step_open_checkout(&folder, call->arena, call->step, options, call->err));
    wfl_note_read(call, "github.sha"); /* the function is told the commit */
    wfl_pause(NULL);
    wf_checked_out result;
    int status = wf_step_check_out(&result, call->arena, call->step, options, &folder, call->err);
    wf_close(&folder.fd);
    WF_TRY(status);
    log_checkout(call, &result);
    call->results[0] = wf_string(call->arena, result.commit);
    call->results[1] = wf_string(call->arena, result.ref);
    return WF_OK;
}

const wfl_primitive wfl_checkout_primitives[] = {
    {"checkout",
     checkout,
     WFL_METHOD,
     {{"options",
       WF_RECORD({"repository", &wf_name_schema}, {"ref", &wf_name_schema}, {"path", &wf_string_schema},
                 {"submodules", WF_SCHEMA(.kinds = WF_IS_BOOL | WF_IS_STRING, .choices = "recursive")},
                 {"fetch-depth", &wf_number_schema}, {"fetch-tags", &wf_bool_schema},
                 {"clean", &wf_bool_schema}, {"sparse-checkout", &wfl_lines_schema},
                 {"sparse-checkout-cone-mode", &wf_bool_schema}, {"lfs", &wf_bool_schema},
                 {"merge", WF_SCHEMA(.kinds = WF_IS_BOOL | WF_IS_STRING)},
                 {"merge-repository", &wf_name_schema}, {"token", &wf_string_schema},
                 {"ssh-key", &wf_string_schema}, {"ssh-user", &wf_string_schema},
                 {"ssh-known-hosts", &wf_string_schema}, {"ssh-strict", &wf_bool_schema},
                 {"github-server-url", &wf_string_schema}, {"allow-unsafe-pr-checkout", &wf_bool_schema},
                 {"old-tags", &wf_bool_schema})}}},
    {0},
};
