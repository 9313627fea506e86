#include "session/session.h"

#include "executor/submitter_link.h"

/* With the run gone, cleanup steps still save their files, under ids that no recorded artifact has. */
unsigned wf_next_artifact_id(wf_setup *setup, int job)
{
    enum { UNRECORDED = 1000000000, EACH_JOB = 10000 };
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *id;
    wf_error gone;
    if (!setup->submitter)
        return atomic_fetch_add(&setup->artifacts, 1) + 1;
    if (wf_submitter_link_ask(&id, &arena, setup->submitter, wf_link_message(&arena, "artifact"), &gone) < 0)
        return UNRECORDED + (unsigned)job * EACH_JOB +
               (atomic_fetch_add(&setup->artifacts, 1) + 1) % EACH_JOB;
    unsigned given = (unsigned)wf_value_number(id);
    for (unsigned last = 0; last < given && !atomic_compare_exchange_weak(&setup->artifacts, &last, given);)
        continue;
    return given;
}
