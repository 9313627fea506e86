/* What a rerun takes from the earlier run once it has a request: the source, and the number of
 * its attempt. */
#include "api/internal.h"

#include "git/work_commit.h"

#include <inttypes.h>

int wf_request_use_earlier_source(wf_request *request, wf_error *err)
{
    wf_arena *arena = &request->arena;
    wf_session *session = request->session;
    const wf_stored_run *earlier = request->rerun_options->earlier;
    request->config.snapshot = wf_value_get(earlier->record, "snapshot");
    request->config.given_ref = wf_get_text(earlier->record, "given_ref");
    request->config.stale_ref = wf_get_text(earlier->record, "stale_ref");
    wf_session_source(session)->stored = wf_path_join(arena, earlier->folder, "files");
    request->config.cache_folder = wf_store_cache(
        arena, &request->config.store, wf_get_text(request->config.snapshot, "origin"), request->config.root);
    if (!wf_is_folder(wf_text_at(request->config.snapshot, "objects")))
        return wf_fail(err, WF_ENOTFOUND,
                       "the source of run %" PRIu64 " is gone; --current takes the working tree",
                       earlier->id);
    if (wf_flag_at(request->config.snapshot, "dirty") && !wf_find(request->config.snapshot, "tip"))
        WF_TRY(wf_snapshot_remake(&request->config.snapshot, arena, request->config.snapshot, err));
    wf_session_source(session)->snapshot = request->config.snapshot;
    request->github = (wf_value *)wf_ignoring_case(arena, wf_value_get(earlier->record, "github"));
    wf_remotes_pin(session, earlier->remotes);
    return wf_store_open(&request->config.store, true, err);
}

void wf_request_number_attempt(wf_request *request)
{
    wf_arena *arena = &request->arena;
    const wf_stored_run *earlier = request->rerun_options->earlier;
    const wf_value *first = wf_value_get(earlier->record, "github");
    const wf_value *ids = wf_store_run_ids(arena, &request->config.store);
    double attempt = wf_to_number(wf_value_get(first, "run_attempt"));
    WF_EACH(id, ids) { /* the newest attempt has the highest number */
        WF_AUTO_ARENA wf_arena scratch = {0};
        const wf_value *record;
        wf_error ignored;
        if (id->value->number <= (double)earlier->id)
            break;
        int status = wf_store_read_run(&record, &scratch, &request->config.store, (uint64_t)id->value->number,
                                       &ignored);
        if (status == WF_ESYSTEM) /* or the attempt's number could be given twice */
            wf_note_resource_error(arena);
        if (status == 0 &&
            wf_streq(wf_value_text(wf_dig(record, "github.run_id")), wf_text_at(first, "run_id"))) {
            attempt = WF_MAX(attempt, wf_to_number(wf_dig(record, "github.run_attempt")));
            break;
        }
    }
    wf_set(arena, request->github, "run_id", wf_value_get(first, "run_id"));
    wf_set(arena, request->github, "run_number", wf_value_get(first, "run_number"));
    wf_set_text(arena, request->github, "run_attempt", wf_format(arena, "%.0f", attempt + 1));
}
