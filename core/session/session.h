/* session.h: core/session has what all the jobs of one run share.
 *
 * The configuration (config.h) is the part that is fixed before the first job starts. The session is the part
 * that changes while jobs run: the event stream, the alarms that cancel the run, some counters, and caches.
 * Any thread may call these functions, and use what they give for as long as the session lasts.
 *
 *   hooks.h        how a job calls Lua or a debugger
 *   source.h       the files that the workflow is loaded from
 *   workflow_files.h  finds the workflow files of a folder
 *   timings.h      the timings that the shards of a job split by
 *   history.h      records a job's tests and metrics for later runs
 *   claims.h       gives work to just one of the shards of a job
 *   secret_refs.h  values in which a secret stands by its name, so that they can be stored */
#pragma once

#include "device/inventory.h"
#include "events/events.h"
#include "net/acceptor.h"
#include "process/place.h"
#include "session/config.h"
#include "session/source.h"
#include "store/folder_pool.h"

struct wf_remotes;        /* remote/remote.h */
struct wf_submitter_link; /* executor/submitter_link.h */

/* `config` and `remotes` stay the caller's, and must outlive the session. The configuration needs only its
 * `root` and `net` so far. */
WF_MUST_USE int wf_session_new(wf_session **out, const wf_run_config *config, struct wf_remotes *remotes,
                               wf_error *err);
/* Ends the threads and supervisors that were kept ready for further jobs. No job may be running. */
void wf_session_end_jobs(wf_session *session);
/* Accepts NULL. */
void wf_session_free(wf_session *session);

const wf_run_config *wf_session_config(const wf_session *session);

/* Events. A job emits through its own masker instead, which also hides what its steps have masked. */

wf_events *wf_session_events(const wf_session *session);
/* Gives the masker of the run's secrets. Nothing is added to it once jobs run. */
wf_masker *wf_session_masker(const wf_session *session);
/* Emits a masked copy of an event. */
void wf_session_emit(const wf_session *session, const wf_value *event);
/* Emits a warning, which the summary repeats. */
WF_PRINTF(2, 3) void wf_session_warn(const wf_session *session, const char *format, ...);
/* Emits a warning that only follows from the user's flags. A run that passes under --quiet leaves it out. */
WF_PRINTF(2, 3) void wf_session_warn_routinely(const wf_session *session, const char *format, ...);
/* Emits a notice, which is only for information. */
WF_PRINTF(2, 3) void wf_session_notice(const wf_session *session, const char *format, ...);

/* Stopping. A cancel stops the jobs and lets them clean up. A hurry, the second Ctrl-C, cuts that short. */

/* Cancels the run. `cause`, such as "by SIGINT", must outlive the session; NULL keeps any earlier cause. A
 * signal handler may call this and wf_session_hurry. */
void wf_session_cancel(wf_session *session, const char *cause);
/* Hurries the run, and cancels it if that has not happened yet. `cause` is as for wf_session_cancel. */
void wf_session_hurry(wf_session *session, const char *cause);
/* Gives the cause of the cancel, or NULL if none was named. */
const char *wf_session_cancel_cause(const wf_session *session);
wf_alarm *wf_session_cancel_alarm(wf_session *session);
wf_alarm *wf_session_hurry_alarm(wf_session *session);
/* Gives a stop that holds at the next cancel or hurry, for work that the scheduler waits for. */
wf_stop wf_next_cancel(wf_session *session);

/* Flags: what one job has found out, and others or the runner need to know. A flag is never cleared. */

typedef enum wf_session_flag {
    WF_CACHE_GREW = 1,           /* a cache entry or a download was stored, so the cache may need trimming */
    WF_WORK_LEFT_OUT = 2,        /* a step or job could not run here, which --strict holds against the run */
    WF_BUILTIN_ENGINE_WORKS = 4, /* the built-in container engine has passed its probe */
    WF_SCRIPT_OUT_OF_MEMORY = 8, /* a Lua state has run out, which it reports like any other error */
    WF_SAID_NO_WAY_OUT = 16      /* the run has warned that a job's network has only a loopback */
} wf_session_flag;

/* Sets a flag, and returns whether it was set already. */
bool wf_session_set_flag(wf_session *session, wf_session_flag flag);
bool wf_session_has_flag(const wf_session *session, wf_session_flag flag);

/* Tells whether this is the run's first call with this key. */
bool wf_session_is_first(wf_session *session, const char *key);

/* Notes that the job with this number has one of WF_JOB_GAPS. */
void wf_session_note_gap(wf_session *session, int job, const char *kind);
/* Sets the key of each of a job's gaps in its "job.end". */
void wf_session_add_gaps(wf_value *event, wf_arena *arena, wf_session *session, int job);

/* Artifacts' ids, which count up through the run. */

/* Gives the id for a new artifact of the job with this number. A node asks the submitter for it. */
unsigned wf_next_artifact_id(wf_session *session, int job);
unsigned wf_session_last_artifact_id(const wf_session *session);
/* Keeps the ids up to `last` from being given out. Returns whether `last` itself was still free. */
bool wf_session_reserve_artifact_ids(wf_session *session, unsigned last);

/* The parts that have functions of their own. */

/* The built-in actions that have been looked up so far; see wf_find_builtin. */
typedef struct wf_builtin_cache {
    pthread_mutex_t lock;
    wf_arena arena;
    struct wf_builtin *first;
} wf_builtin_cache;

/* What sandboxes show of the user's files, once a job has needed it; see wf_user_files_of. */
typedef struct wf_user_files_cache {
    pthread_mutex_t lock;
    wf_arena arena;
    const struct wf_user_files *found;
} wf_user_files_cache;

/* What the jobs of a warm run have worked out for each other (wf_warm_shared), and the sizes of their
 * machines: those that they have taken over, and those that they leave. */
typedef struct wf_warm_cache {
    pthread_mutex_t lock;
    wf_arena arena;
    wf_value *values;
    _Atomic uint64_t taken_bytes, kept_bytes;
} wf_warm_cache;

wf_warm_cache *wf_session_warm(wf_session *session);
wf_builtin_cache *wf_session_builtins(wf_session *session);
wf_user_files_cache *wf_session_user_files(wf_session *session);
wf_source *wf_session_source(wf_session *session);
wf_inventory *wf_session_devices(wf_session *session);
wf_supervisors *wf_session_supervisors(wf_session *session);
/* Gives the acceptor for the sockets of the jobs' servers. */
wf_acceptor *wf_session_acceptor(wf_session *session);
wf_folder_pool *wf_session_folder_pool(const wf_session *session);
struct wf_remotes *wf_session_remotes(const wf_session *session);
/* Gives the bits in which cache/tiers.h notes the tiers that have failed in this run. */
atomic_uint *wf_session_tier_failures(wf_session *session);

/* Makes this the session of a cluster's node, before its job starts. The link then carries the submitter's
 * cancel and hurry, and the questions about timings and artifacts' ids. */
void wf_session_set_submitter(wf_session *session, struct wf_submitter_link *link);
