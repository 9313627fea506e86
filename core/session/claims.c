#include "session/claims.h"

#include "base/digest.h"
#include "base/json.h"
#include "executor/submitter_link.h"
#include "session/internal.h"

/* Gives what is the same for all the shards of a cell's job, and for no other cell. */
static const char *key_of(wf_arena *arena, const wf_cell *cell, const char *work)
{
    wf_value *matrix = wf_object_clone(arena, wf_value_get(cell->contexts, "matrix"));
    wf_set(arena, matrix, "shard", NULL);
    return wf_format(arena, "claim %d %s %s %s", cell->caller, cell->id,
                     wf_json_text(arena, matrix, WF_JSON_BYTES), work);
}

int wf_shard_claim(bool *is_own, wf_session *session, const wf_cell *cell, const char *work, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (session->submitter) {
        const wf_value *answer;
        wf_value *question = wf_link_message(&scratch, "claim");
        wf_set_text(&scratch, question, "work", work);
        WF_TRY(wf_submitter_link_ask(&answer, &scratch, session->submitter, question, err));
        *is_own = wf_value_truthy(answer);
        return WF_OK;
    }
    const char *key = wf_digest_name(&scratch, key_of(&scratch, cell, work));
    WF_TRY(wf_arena_check(&scratch, err));
    wf_arena *arena = &session->seen_arena;
    pthread_mutex_lock(&session->seen_lock);
    if (!session->seen)
        session->seen = wf_object(arena);
    if (!wf_find(session->seen, key))
        wf_set_number(arena, session->seen, wf_strdup(arena, key), cell->number);
    *is_own = wf_number_at(session->seen, key) == cell->number;
    int status = wf_arena_check(arena, err);
    pthread_mutex_unlock(&session->seen_lock);
    return status;
}
