/* ctx:cache_restore and ctx:cache_save. */
#include "cache/cache.h"
#include "base/digest.h"
#include "job/sharing.h"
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

/* Gives a key without its secrets, which are never stored. A digest keeps apart keys that differ
 * in a secret. */
static const char *storable_key(const wfl_call *call, const char *key)
{
    wf_masker *masker = wf_step_masker(call->step);
    if (!wf_holds_secret(masker, wf_span_of(key)))
        return key;
    WF_AUTO_BUF wf_buf masked = {0};
    wf_span hidden = wf_mask(masker, &masked, wf_span_of(key));
    return wf_format(call->arena, "%.*s-%.16s", (int)hidden.len, hidden.ptr,
                     wf_digest_name(call->arena, key));
}

static int use_cache(wf_cache_result *result, wfl_call *call, operation operate)
{
    wf_arena *arena = call->arena;
    const wf_value *options = call->args[0];
    wf_cache cache = wf_step_cache(arena, call->step, wfl_messages(call), wfl_locks_folder(call));
    wf_cache_request request = {.glob = wf_step_glob(call->step),
                                .paths = wf_join_lines(arena, wf_value_get(options, "path")),
                                .key = storable_key(call, wf_text_at(options, "key")),
                                .restore_keys = read_restore_keys(arena, options),
                                .lookup_only = wf_flag_at(options, "lookup-only")};
    request.glob.depth = wf_flag_at(options, "whole-folders") ? WF_GLOB_WHOLE : WF_GLOB_DESCENDANTS;
    wfl_pause(NULL);
    WF_TRY(operate(result, arena, &cache, &request, call->err));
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
    if (!wf_step_cache_access(call->step).may_restore) {
        wfl_log(call, "the cache '%s' is not restored: the job's cache-mode does not allow it",
                wf_text_at(call->args[0], "key"));
        call->results[0] = NULL;
        return WF_OK;
    }
    WF_TRY(use_cache(&result, call, wf_cache_restore));
    call->results[0] = wf_string(call->arena, result.key);
    if (!result.key) {
        wfl_log(call, "no cache matches '%s'", wf_text_at(call->args[0], "key"));
    } else if (wf_flag_at(call->args[0], "lookup-only")) {
        wfl_log(call, "the cache '%s' exists", result.key);
    } else {
        wfl_log(call, "restored the cache '%s' (%s)", result.key, wf_size_text(size, result.size));
        wf_value *event = wf_step_job_event(call->arena, call->step, "cache.restore");
        wf_set_text(call->arena, event, "key", result.key);
        wf_step_emit(call->step, event);
    }
    return WF_OK;
}

static int save(wfl_call *call)
{
    wf_cache_result result;
    char size[WF_NUMBER_SIZE];
    if (!wf_step_cache_access(call->step).may_save) {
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
    const char *reason = wf_step_why_not_shared(call->arena, call->step);
    if (reason)
        wfl_log(call, "it is not shared with the other tiers, since %s", reason);
    return WF_OK;
}

/* clang-format off */
#define ENTRY {"path", &wfl_lines_schema, WF_REQUIRED}, {"key", &wf_name_schema, WF_REQUIRED}
/* clang-format on */

const wfl_primitive wfl_cache_primitives[] = {
    {"cache_restore",
     restore,
     WFL_METHOD,
     {{"options", WF_RECORD(ENTRY, {"restore-keys", &wfl_lines_schema}, {"lookup-only", &wf_bool_schema}),
       WF_REQUIRED}}},
    {"cache_save", save, WFL_METHOD, {{"options", WF_RECORD(ENTRY), WF_REQUIRED}}},
    {"cache_save", save, 0, {{"options", WF_RECORD(ENTRY, {"whole-folders", &wf_bool_schema}), WF_REQUIRED}}},
    {0},
};
