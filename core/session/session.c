#include "session/internal.h"

#include "executor/submitter_link.h"

#include <stdio.h>
#include <stdlib.h>

enum { GAP_KEY_SIZE = 64 };

static int open_parts(wf_session *session, wf_error *err)
{
    WF_TRY(wf_events_new(&session->events, err));
    WF_TRY(wf_alarm_init(&session->cancel, err));
    WF_TRY(wf_alarm_init(&session->hurry, err));
    session->masker = wf_masker_new(NULL);
    session->folder_pool = wf_folder_pool_new();
    if (!session->masker || !session->folder_pool)
        return wf_fail_memory(err);
    return WF_OK;
}

int wf_session_new(wf_session **out, const wf_run_config *config, struct wf_remotes *remotes, wf_error *err)
{
    wf_session *session = malloc(sizeof *session);
    if (!session)
        return wf_fail_memory(err);
    *session = (wf_session){.config = config,
                            .cancel.fd = -1,
                            .hurry.fd = -1,
                            .builtins.lock = PTHREAD_MUTEX_INITIALIZER,
                            .user_files.lock = PTHREAD_MUTEX_INITIALIZER,
                            .warm.lock = PTHREAD_MUTEX_INITIALIZER,
                            .timings.lock = PTHREAD_MUTEX_INITIALIZER,
                            .devices = {.lock = PTHREAD_MUTEX_INITIALIZER, .env = config->net.env},
                            .seen_lock = PTHREAD_MUTEX_INITIALIZER,
                            .supervisors = WF_SUPERVISORS_INIT,
                            .acceptor = WF_ACCEPTOR_INIT,
                            .remotes = remotes};
    wf_source_init(&session->source, config->root, NULL, false);
    int status = open_parts(session, err);
    if (status < 0) {
        wf_session_free(session);
        return status;
    }
    *out = session;
    return WF_OK;
}

void wf_session_end_jobs(wf_session *session)
{
    wf_supervisors_free(&session->supervisors);
    wf_acceptor_free(&session->acceptor);
    wf_folder_pool_finish(session->folder_pool);
}

void wf_session_free(wf_session *session)
{
    if (!session)
        return;
    wf_acceptor_free(&session->acceptor);
    wf_events_free(session->events);
    wf_arena_free(&session->warm.arena);
    wf_folder_pool_free(session->folder_pool);
    wf_supervisors_free(&session->supervisors);
    wf_alarm_free(&session->cancel);
    wf_alarm_free(&session->hurry);
    wf_source_free(&session->source);
    wf_arena_free(&session->timings.arena);
    wf_arena_free(&session->devices.arena);
    wf_masker_free(session->masker);
    wf_arena_free(&session->builtins.arena);
    wf_arena_free(&session->user_files.arena);
    wf_arena_free(&session->seen_arena);
    free(session);
}

const wf_run_config *wf_session_config(const wf_session *session)
{
    return session->config;
}

wf_events *wf_session_events(const wf_session *session)
{
    return session->events;
}

wf_masker *wf_session_masker(const wf_session *session)
{
    return session->masker;
}

void wf_session_emit(const wf_session *session, const wf_value *event)
{
    wf_emit(session->events, session->masker, event);
}

void wf_session_warn_routinely(const wf_session *session, const char *format, ...)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *event = wf_event(&scratch, "warning");
    wf_set(&scratch, event, "routine", wf_bool(true));
    va_list args;
    va_start(args, format);
    wf_set_text(&scratch, event, "message", wf_vformat(&scratch, format, args));
    va_end(args);
    wf_emit(session->events, session->masker, event);
}

void wf_session_warn(const wf_session *session, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    wf_emit_message_v(session->events, session->masker, "warning", format, args);
    va_end(args);
}

void wf_session_notice(const wf_session *session, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    wf_emit_message_v(session->events, session->masker, "notice", format, args);
    va_end(args);
}

void wf_session_cancel(wf_session *session, const char *cause)
{
    if (cause)
        atomic_store(&session->cancel_cause, cause);
    wf_alarm_ring(&session->cancel);
}

void wf_session_hurry(wf_session *session, const char *cause)
{
    if (cause)
        atomic_store(&session->cancel_cause, cause);
    wf_alarm_ring(&session->hurry);
    wf_alarm_ring(&session->cancel);
}

const char *wf_session_cancel_cause(const wf_session *session)
{
    return atomic_load(&session->cancel_cause);
}

wf_alarm *wf_session_cancel_alarm(wf_session *session)
{
    return &session->cancel;
}

wf_alarm *wf_session_hurry_alarm(wf_session *session)
{
    return &session->hurry;
}

wf_stop wf_next_cancel(wf_session *session)
{
    const wf_alarm *next = wf_alarm_is_due(&session->cancel) ? &session->hurry : &session->cancel;
    return (wf_stop){.reason = WF_CANCELLED, .alarm = next};
}

bool wf_session_is_first(wf_session *session, const char *key)
{
    wf_arena *arena = &session->seen_arena;
    pthread_mutex_lock(&session->seen_lock);
    if (!session->seen)
        session->seen = wf_object(arena);
    bool is_first = !wf_find(session->seen, key);
    if (is_first)
        wf_set(arena, session->seen, wf_strdup(arena, key), NULL);
    pthread_mutex_unlock(&session->seen_lock);
    return is_first;
}

void wf_session_note_gap(wf_session *session, int job, const char *kind)
{
    char key[GAP_KEY_SIZE];
    snprintf(key, sizeof key, "%d:%s", job, kind);
    wf_session_is_first(session, key);
}

void wf_session_add_gaps(wf_value *event, wf_arena *arena, wf_session *session, int job)
{
    pthread_mutex_lock(&session->seen_lock);
    for (wf_span rest = wf_span_of(WF_JOB_GAPS), kind; wf_split(&rest, ' ', &kind);) {
        const char *name = wf_strndup(arena, kind.ptr, kind.len);
        /* A note may have been lost. */
        if (session->seen_arena.failed || wf_find(session->seen, wf_format(arena, "%d:%s", job, name)))
            wf_set(arena, event, name, wf_bool(true));
    }
    pthread_mutex_unlock(&session->seen_lock);
}

bool wf_session_set_flag(wf_session *session, wf_session_flag flag)
{
    return (atomic_fetch_or(&session->flags, flag) & flag) != 0;
}

bool wf_session_has_flag(const wf_session *session, wf_session_flag flag)
{
    return (atomic_load(&session->flags) & flag) != 0;
}

static unsigned count_artifact(wf_session *session)
{
    return atomic_fetch_add(&session->last_artifact_id, 1) + 1;
}

unsigned wf_next_artifact_id(wf_session *session, int job)
{
    enum { UNRECORDED = 1000000000, EACH_JOB = 10000 };
    if (!session->submitter)
        return count_artifact(session);
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *answer;
    wf_error gone;
    /* Without the submitter, cleanup steps still save their files, under ids that no recorded one has. */
    if (wf_submitter_link_ask(&answer, &arena, session->submitter, wf_link_message(&arena, "artifact"),
                              &gone) < 0)
        return UNRECORDED + (unsigned)job * EACH_JOB + count_artifact(session) % EACH_JOB;
    unsigned id = (unsigned)wf_value_number(answer);
    wf_session_reserve_artifact_ids(session, id);
    return id;
}

unsigned wf_session_last_artifact_id(const wf_session *session)
{
    return atomic_load(&session->last_artifact_id);
}

bool wf_session_reserve_artifact_ids(wf_session *session, unsigned last)
{
    unsigned seen = 0;
    while (seen < last && !atomic_compare_exchange_weak(&session->last_artifact_id, &seen, last))
        continue;
    return seen < last;
}

wf_warm_cache *wf_session_warm(wf_session *session)
{
    return &session->warm;
}

wf_builtin_cache *wf_session_builtins(wf_session *session)
{
    return &session->builtins;
}

wf_user_files_cache *wf_session_user_files(wf_session *session)
{
    return &session->user_files;
}

wf_source *wf_session_source(wf_session *session)
{
    return &session->source;
}

wf_inventory *wf_session_devices(wf_session *session)
{
    return &session->devices;
}

wf_supervisors *wf_session_supervisors(wf_session *session)
{
    return &session->supervisors;
}

wf_acceptor *wf_session_acceptor(wf_session *session)
{
    return &session->acceptor;
}

wf_folder_pool *wf_session_folder_pool(const wf_session *session)
{
    return session->folder_pool;
}

struct wf_remotes *wf_session_remotes(const wf_session *session)
{
    return session->remotes;
}

atomic_uint *wf_session_tier_failures(wf_session *session)
{
    return &session->tier_failures;
}

void wf_session_set_submitter(wf_session *session, struct wf_submitter_link *link)
{
    session->submitter = link;
    wf_submitter_link_attach(link, &session->cancel, &session->hurry);
}
