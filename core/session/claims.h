/* claims.h: gives a piece of work to just one of a job's shards, whichever of them run. Any thread. */
#pragma once

#include "session/session.h"

/* Sets *is_own unless another shard of the cell's job has asked for `work` first. */
WF_MUST_USE int wf_shard_claim(bool *is_own, wf_session *session, const wf_cell *cell, const char *work,
                               wf_error *err);
