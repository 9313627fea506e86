/* caches.h: the cache as one job may use it, through a built-in step or the cache service. Any thread. */
#pragma once

#include "cache/cache_files.h"
#include "job/step_api.h"

/* Gives what the job's cache-mode allows. */
wf_cache_access wf_job_cache_access(const wf_job_run *job);
/* Gives the name of that mode, as ACTIONS_CACHE_MODE has it. */
const char *wf_job_cache_mode(const wf_job_run *job);
/* Says why the job writes only to the local cache; NULL if it may write to all tiers. */
const char *wf_job_why_not_shared(const wf_job_run *job);
/* Gives the cache, with the job's scopes. */
wf_cache wf_job_cache(wf_arena *arena, const wf_job_run *job, wf_message_sink messages);
/* Gives a key without its secrets, which are never stored. A digest keeps apart keys that differ in a
 * secret. */
const char *wf_job_storable_key(wf_arena *arena, const wf_job_run *job, const char *key);
/* Starts a request for the paths of a step. */
wf_cache_request wf_step_cache_request(const wf_step_run *run, const char *paths);
/* Emits the event which says that the job has restored an entry. */
void wf_job_report_restored(const wf_job_run *job, const char *key);

/* Lists the labels of the repository's local entries, each with an `id` and the `ref` of its scope. */
const wf_value *wf_job_cache_entries(wf_arena *arena, const wf_job_run *job);
/* Removes one of those from the local cache. */
WF_MUST_USE int wf_job_delete_cache_entry(const wf_job_run *job, const wf_value *label, wf_error *err);
