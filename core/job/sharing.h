/* sharing.h: what a step may send to servers and to other runs, and with whose credentials.
 *
 * What was built from other files than a commit's must not pass for that commit's, so it stays on this
 * machine. */
#pragma once

#include "cache/cache.h"
#include "session/session.h"

/* Says why the step's job keeps its uploads local; NULL if it publishes them. Any thread. */
const char *wf_step_why_not_published(const wf_step_run *run);
/* Says why the step's job writes only to the local cache; NULL if it may write to all tiers. Any thread. */
const char *wf_step_why_not_shared(wf_arena *arena, const wf_step_run *run);
/* Gives what the job's cache-mode allows. */
wf_cache_access wf_step_cache_access(const wf_step_run *run);
/* Gives the cache as the step's job may use it. `locks` is the folder for the tiers' locks. */
wf_cache wf_step_cache(wf_arena *arena, const wf_step_run *run, wf_message_sink messages, const char *locks);
/* Gives the run's network settings, with the step's `env` over as many of the user's variables as the
 * workflow may see. NULL when out of memory. */
const wf_net *wf_step_net(wf_arena *arena, const wf_step_run *run);
