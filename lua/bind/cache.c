/* ctx:cache_restore and ctx:cache_save. */
#include "cache/cache.h"
#include "git/snapshot.h"
#include "lua/bind/transfers.h"
#include "lua/workers.h"

typedef int (*operation)(wf_cache_result *, wf_arena *, const wf_cache *, wf_cache_request *, wf_error *);

/* A name for how the job's files differ from the commit's, or NULL if they do not. */
static const char *changes_of(wf_arena *arena, const wf_job_run *job)
{
    if (job->checkpoints.is_altered)
        return wf_digest_name(arena, job->config->record.folder);
    return wf_snapshot_changes(arena, job->config->snapshot);
}

/* NULL if the job may write to the tiers beyond the local one. */
static const char *why_not_shared(wf_arena *arena, const wf_job_run *job)
{
    if (changes_of(arena, job))
        return "there are uncommitted changes";
    if (wf_starts_with(wf_text_at(job->config->snapshot, "ref"), "refs/pull/"))
        return "the source is a pull request's";
    return job->config->no_publish ? "the run does not publish" : NULL;
}

static int use_cache(wf_cache_result *result, wfl_call *call, operation operate)
{
    wf_arena *arena = call->arena;
    const wf_job_run *job = call->step->job;
    wf_session *session = job->session;
    const wf_run_config *config = wf_session_config(session);
    const wf_value *options = call->args[0];
    wf_cache cache = {config->cache_folder,
                      wf_value_text(wf_dig(job->contexts, "github.repository")),
                      job->folder,
                      wf_value_text(wf_dig(job->contexts, "github.sha")),
                      changes_of(arena, job),
                      wf_value_text(wf_dig(job->contexts, "github.server_url"))};
    cache.tiers = (wf_tiers){config->cache_tiers,    wf_session_tier_failures(session),
                             &config->net,           wfl_messages(call),
                             wfl_locks_folder(call), .may_write = !why_not_shared(arena, job)};
    wf_value *keys = wf_array(arena);
    for (wf_span rest = wf_span_of(wf_join_lines(arena, wf_value_get(options, "restore-keys"))), line;
         wf_split(&rest, '\n', &line);)
        if (wf_trim(line).len)
            wf_push(arena, keys, wf_string_copy(arena, wf_trim(line)));
    wf_cache_request request = {wf_step_glob(call->step), wf_join_lines(arena, wf_value_get(options, "path")),
                                wf_text_at(options, "key"), keys, wf_flag_at(options, "lookup-only")};
    request.glob.depth = wf_flag_at(options, "whole-folders") ? WF_GLOB_WHOLE : WF_GLOB_DESCENDANTS;
    /* Keys are stored, and secrets never are. The digest keeps keys that differ in a secret apart. */
    WF_AUTO_BUF wf_buf masked = {0};
    if (wf_holds_secret(job->masker, wf_span_of(request.key))) {
        wf_span hidden = wf_mask(job->masker, &masked, wf_span_of(request.key));
        request.key =
            wf_format(arena, "%.*s-%.16s", (int)hidden.len, hidden.ptr, wf_digest_name(arena, request.key));
    }
    wfl_pause(NULL);
    WF_TRY(operate(result, arena, &cache, &request, call->err));
    if (wf_streq(result->key, request.key))
        result->key = wf_text_at(options, "key");
    if (result->grew)
        wf_session_set_flag(session, WF_CACHE_GREW);
    return WF_OK;
}

static wf_cache_access access_of(const wfl_call *call)
{
    const wf_job_run *job = call->step->job;
    return wf_workflow_cache_access(job->config->input.workflow, job->cell->id);
}

static int restore(wfl_call *call)
{
    wf_cache_result result;
    char size[WF_NUMBER_SIZE];
    if (!access_of(call).may_restore) {
        wfl_say(call, "the cache '%s' is not restored: the job's cache-mode does not allow it",
                wf_text_at(call->args[0], "key"));
        call->results[0] = NULL;
        return WF_OK;
    }
    WF_TRY(use_cache(&result, call, wf_cache_restore));
    call->results[0] = wf_string(call->arena, result.key);
    if (!result.key) {
        wfl_say(call, "no cache matches '%s'", wf_text_at(call->args[0], "key"));
    } else if (wf_flag_at(call->args[0], "lookup-only")) {
        wfl_say(call, "the cache '%s' exists", result.key);
    } else {
        wfl_say(call, "restored the cache '%s' (%s)", result.key, wf_size_text(size, result.size));
        wf_job_run *job = call->step->job;
        wf_value *event = wf_job_event(call->arena, job, "cache.restore");
        wf_set_text(call->arena, event, "key", result.key);
        wf_job_emit(job, event);
    }
    return WF_OK;
}

static int save(wfl_call *call)
{
    wf_cache_result result;
    char size[WF_NUMBER_SIZE];
    if (!access_of(call).may_save) {
        wfl_say(call, "the cache '%s' is not saved: the job's cache-mode does not allow it",
                wf_text_at(call->args[0], "key"));
        call->results[0] = wf_bool(false);
        return WF_OK;
    }
    WF_TRY(use_cache(&result, call, wf_cache_save));
    call->results[0] = wf_bool(result.key != NULL);
    if (result.key) {
        wfl_say(call, "saved the cache '%s' (%s)", result.key, wf_size_text(size, result.size));
    } else if (result.existed) {
        wfl_say(call, "the cache '%s' exists already, and entries never change",
                wf_text_at(call->args[0], "key"));
    }
    wf_session *session = call->step->job->session;
    const char *reason = result.key && wf_value_count(wf_session_config(session)->cache_tiers)
                             ? why_not_shared(call->arena, call->step->job)
                             : NULL;
    if (reason)
        wfl_say(call, "it is not shared with the other tiers, since %s", reason);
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
