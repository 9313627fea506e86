/* ctx:cache_restore and ctx:cache_save. */
#include "job/caches.h"
#include "lua/bind/transfers.h"
#include "lua/workers.h"

/* wf_cache_restore or wf_cache_save. */
typedef int (*operation)(wf_cache_result *, wf_arena *, const wf_cache *, wf_cache_request *, wf_error *);

static const wf_value *read_restore_keys(wf_arena *arena, const wf_value *options)
{
    wf_value *keys = wf_array(arena);
    wf_span rest = wf_span_of(wf_join_lines(arena, wf_value_get(options, "restore-keys")));
    wf_span line;
    while (wf_split(&rest, '\n', &line)) {
        if (wf_trim(line).len)
            wf_push(arena, keys, wf_string_copy(arena, wf_trim(line)));
    }
    return keys;
}

static int use_cache(wf_cache_result *result, wfl_call *call, operation operate)
{
    wf_arena *arena = call->arena;
    const wf_value *options = call->args[0];
    const wf_job_run *job = wf_step_job(call->step);
    wf_cache cache = wf_job_cache(arena, job, wfl_messages(call));
    wf_cache_request request =
        wf_step_cache_request(call->step, wf_join_lines(arena, wf_value_get(options, "path")));
    request.key = wf_job_storable_key(arena, job, wf_text_at(options, "key"));
    request.restore_keys = read_restore_keys(arena, options);
    request.lookup_only = wf_flag_at(options, "lookup-only");
    request.glob.depth = wf_flag_at(options, "whole-folders") ? WF_GLOB_WHOLE : WF_GLOB_DESCENDANTS;
    wf_warm_job *warm = wf_step_warm(call->step);
    wfl_pause(NULL);
    if (operate == wf_cache_restore)
        wf_warm_note_cache_search(warm, request.key, request.restore_keys);
    wf_warm_begin_cache_request(warm, arena, &request);
    int status = operate(result, arena, &cache, &request, call->err);
    if (operate == wf_cache_restore)
        status = wf_warm_check_restore(warm, &request, result, status, call->err);
    WF_TRY(wf_warm_check(warm, status, call->err));
    wf_warm_end_cache_request(warm, &request, result);
    if (wf_streq(result->key, request.key))
        result->key = wf_text_at(options, "key");
    if (result->grew)
        wf_session_set_flag(wf_step_session(call->step), WF_CACHE_GREW);
    return WF_OK;
}

static int restore(wfl_call *call)
{
    wf_cache_result result;
    char size[WF_NUMBER_SIZE];
    if (!wf_job_cache_access(wf_step_job(call->step)).may_restore) {
        wfl_log(call, "the cache '%s' is not restored: the job's cache-mode does not allow it",
                wf_text_at(call->args[0], "key"));
        call->results[0] = NULL;
        return WF_OK;
    }
    int status = use_cache(&result, call, wf_cache_restore);
    if (status == WF_ESYSTEM && wf_flag_at(call->args[0], "forgiving")) {
        wfl_warn(call, wf_format(call->arena, "the cache was not restored: %s", call->err->message));
        return WF_OK;
    }
    WF_TRY(status);
    call->results[0] = wf_string(call->arena, result.key);
    if (!result.key) {
        wfl_log(call, "no cache matches '%s'", wf_text_at(call->args[0], "key"));
    } else if (wf_flag_at(call->args[0], "lookup-only")) {
        wfl_log(call, "the cache '%s' exists", result.key);
    } else {
        wfl_log(call, "restored the cache '%s' (%s)", result.key, wf_size_text(size, result.size));
        wf_job_report_restored(wf_step_job(call->step), result.key);
    }
    return WF_OK;
}

static int save(wfl_call *call)
{
    wf_cache_result result;
    char size[WF_NUMBER_SIZE];
    if (!wf_job_cache_access(wf_step_job(call->step)).may_save) {
        wfl_log(call, "the cache '%s' is not saved: the job's cache-mode does not allow it",
                wf_text_at(call->args[0], "key"));
        call->results[0] = wf_bool(false);
        return WF_OK;
    }
    WF_TRY(use_cache(&result, call, wf_cache_save));
    call->results[0] = wf_bool(result.key != NULL);
    if (result.key) {
        wfl_log(call, "saved the cache '%s' (%s)", result.key, wf_size_text(size, result.size));
    } else if (result.existed) {
        wfl_log(call, "the cache '%s' exists already, and entries never change",
                wf_text_at(call->args[0], "key"));
    }
    if (!result.key || !wf_value_count(wf_step_config(call->step)->cache_tiers))
        return WF_OK;
    const char *reason = wf_job_why_not_shared(wf_step_job(call->step));
    if (reason)
        wfl_log(call, "it is not shared with the other tiers, since %s", reason);
    return WF_OK;
}

/* clang-format off */
#define ENTRY {"path", &wfl_lines_schema, WF_REQUIRED}, {"key", &wf_name_schema, WF_REQUIRED}
#define SEARCH {"restore-keys", &wfl_lines_schema}, {"lookup-only", &wf_bool_schema}
/* clang-format on */

const wfl_primitive wfl_cache_primitives[] = {
    {"cache_restore", restore, WFL_METHOD, {{"options", WF_RECORD(ENTRY, SEARCH), WF_REQUIRED}}},
    {"cache_restore",
     restore,
     0,
     {{"options", WF_RECORD(ENTRY, SEARCH, {"forgiving", &wf_bool_schema}), WF_REQUIRED}}},
    {"cache_save", save, WFL_METHOD, {{"options", WF_RECORD(ENTRY), WF_REQUIRED}}},
    {"cache_save", save, 0, {{"options", WF_RECORD(ENTRY, {"whole-folders", &wf_bool_schema}), WF_REQUIRED}}},
    {0},
};
