/* The one thread that asks the controller about our jobs. A job that runs and is heard of needs no asking. */
#include "executor/slurm.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    URGENT_MS = 500, /* between listings, when one is to say why a job has ended */
    USUAL_MS = 2000, /* the same, when a job has begun to wait; it doubles while no other does */
    SLOWEST_MS = 30000,
    REFRESH_LIMIT_MS = 3000,
    LOOK_MS = 20,
    LINGER_MS = 300, /* at the end, for jobs that are completing */
    STRAY_LINGER_MS = 3000
};

#define ALIVE "PENDING RUNNING CONFIGURING SUSPENDED STOPPED"

typedef struct listing {
    wf_arena arena;
    wf_value *strays; /* the ids of our live jobs that no posting has */
    bool is_completing;
} listing;

static void keep(char *to, size_t size, wf_span text)
{
    snprintf(to, size, "%.*s", (int)text.len, text.ptr);
}

/* With the lock held. The reason comes last, since it may hold anything. */
static void take_line(wf_slurm_queue *queue, listing *list, wf_span line)
{
    wf_span id, state, partitions, comment;
    size_t length = strlen(queue->token);
    uint64_t serial;
    if (!wf_split(&line, '|', &id) || !wf_split(&line, '|', &state) || !wf_split(&line, '|', &partitions) ||
        !wf_split(&line, '|', &comment) || comment.len < length ||
        memcmp(comment.ptr, queue->token, length) != 0 ||
        !wf_parse_digits((wf_span){comment.ptr + length, comment.len - length}, 10, &serial))
        return;
    wf_slurm_submission *submission = queue->submissions;
    while (submission && submission->serial != serial)
        submission = submission->next;
    list->is_completing |= wf_span_is(state, "COMPLETING");
    if (submission) {
        submission->has_several_partitions = memchr(partitions.ptr, ',', partitions.len) != NULL;
        keep(submission->listed_id, sizeof submission->listed_id, id);
        keep(submission->state, sizeof submission->state, state);
        keep(submission->reason, sizeof submission->reason, wf_trim(line));
    } else if (wf_word_in(wf_strndup(&list->arena, state.ptr, state.len), ALIVE)) {
        wf_push(&list->arena, list->strays, wf_string_copy(&list->arena, id));
    }
}

static void cancel_strays(const wf_slurm *slurm, listing *list, const wf_stop *stop)
{
    WF_AUTO_BUF wf_buf ignored = {0};
    wf_value *words = wf_array(&list->arena);
    wf_error later; /* the next listing shows whether they have gone */
    wf_push(&list->arena, words, wf_string(&list->arena, "scancel"));
    wf_extend(&list->arena, words, list->strays);
    if (wf_slurm_call(&ignored, wf_string_list(&list->arena, words), slurm->env, slurm->search_path, stop,
                      &later) < 0)
        return;
}

/* What is asked for while the call is under way needs another. */
static bool begin_listing(wf_slurm_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    bool had_strays = queue->may_have_strays;
    queue->may_have_strays = false;
    for (wf_slurm_submission *submission = queue->submissions; submission; submission = submission->next)
        submission->is_listed = submission->is_watched || submission->is_urgent;
    pthread_mutex_unlock(&queue->lock);
    return had_strays;
}

/* Returns whether a job of ours is still completing. */
static bool list_jobs(wf_slurm *slurm, const wf_stop *stop)
{
    wf_slurm_queue *queue = &slurm->queue;
    WF_AUTO_BUF wf_buf shown = {0};
    listing list = {0};
    list.strays = wf_array(&list.arena);
    const char *argv[] = {"squeue",
                          "--noheader",
                          "--all",
                          "--states=all",
                          "--format=%i|%T|%P|%k|%r",
                          wf_format(&list.arena, "--user=%u", getuid()),
                          NULL};
    wf_error err;
    int64_t began = wf_now();
    bool had_strays = begin_listing(queue);
    bool failed = wf_slurm_call(&shown, argv, slurm->env, slurm->search_path, stop, &err) < 0;
    pthread_mutex_lock(&queue->lock);
    for (wf_slurm_submission *submission = queue->submissions; submission && !failed;
         submission = submission->next)
        if (*submission->state) /* until its line is found again */
            keep(submission->state, sizeof submission->state, wf_span_of(WF_SLURM_UNLISTED));
    for (wf_span rest = wf_span_of(failed ? "" : wf_buf_text(&shown)), line; wf_split(&rest, '\n', &line);)
        take_line(queue, &list, line);
    for (wf_slurm_submission *submission = queue->submissions; submission; submission = submission->next)
        submission->is_urgent &= !submission->is_listed;
    queue->may_have_strays |= (failed && had_strays) || wf_value_count(list.strays);
    queue->unreachable_since = !failed ? 0 : queue->unreachable_since ? queue->unreachable_since : began;
    if (failed && err.code != WF_ESTOPPED)
        queue->failure = err;
    pthread_mutex_unlock(&queue->lock);
    if (wf_value_count(list.strays))
        cancel_strays(slurm, &list, stop);
    wf_arena_free(&list.arena);
    return list.is_completing;
}

/* How long after the last listing the next is due; negative if none is. */
static int64_t pause_for(wf_slurm_queue *queue, int64_t routine)
{
    pthread_mutex_lock(&queue->lock);
    int64_t pause = queue->may_have_strays ? USUAL_MS : WF_NEVER;
    for (const wf_slurm_submission *submission = queue->submissions; submission;
         submission = submission->next) {
        int64_t own = submission->is_urgent     ? URGENT_MS
                      : !submission->is_watched ? WF_NEVER
                      : submission->is_listed   ? routine
                                                : USUAL_MS;
        pause = WF_MIN(pause, own);
    }
    pthread_mutex_unlock(&queue->lock);
    return pause == WF_NEVER ? -1 : pause;
}

static void *watch(void *argument)
{
    wf_slurm *slurm = argument;
    wf_slurm_queue *queue = &slurm->queue;
    wf_stop stop = {NULL, WF_KILLED, &queue->closing, 0};
    for (int64_t last = wf_now() - SLOWEST_MS, routine = USUAL_MS; !wf_stop_check(&stop);) {
        eventfd_t ignored;
        eventfd_read(queue->woken, &ignored);
        int64_t pause = pause_for(queue, routine);
        if (pause < 0 || wf_now() < last + pause) {
            wf_stop_poll(&stop, WF_GO_ON, &(struct pollfd){queue->woken, POLLIN, 0}, 1,
                         pause < 0 ? WF_NEVER : last + pause);
            continue;
        }
        list_jobs(slurm, &stop);
        last = wf_now();
        routine = WF_MIN(2 * WF_MAX(pause, USUAL_MS / 2), SLOWEST_MS);
    }
    return NULL;
}

int wf_slurm_queue_start(wf_slurm *slurm, wf_error *err)
{
    wf_slurm_queue *queue = &slurm->queue;
    uint64_t random;
    *queue = (wf_slurm_queue){PTHREAD_MUTEX_INITIALIZER, .woken = -1, .closing.fd = -1};
    if (getrandom(&random, sizeof random, 0) < 0 ||
        (queue->woken = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return wf_fail_errno(err, "watch Slurm's queue");
    snprintf(queue->token, sizeof queue->token, "wfrun-%016" PRIx64 "-", random);
    if (wf_alarm_init(&queue->closing, err) == 0 && wf_thread_start(&queue->thread, watch, slurm, err) == 0)
        return WF_OK;
    wf_alarm_free(&queue->closing);
    wf_close(&queue->woken);
    return wf_error_code(err);
}

void wf_slurm_queue_add(wf_slurm_submission *submission)
{
    wf_slurm_queue *queue = &submission->slurm->queue;
    pthread_mutex_lock(&queue->lock);
    submission->serial = ++queue->serials;
    submission->next = queue->submissions;
    queue->submissions = submission;
    pthread_mutex_unlock(&queue->lock);
}

void wf_slurm_queue_watch(wf_slurm_submission *submission, bool is_watched)
{
    wf_slurm_queue *queue = &submission->slurm->queue;
    pthread_mutex_lock(&queue->lock);
    if (is_watched != submission->is_watched) {
        submission->is_watched = is_watched;
        submission->is_listed = false;
        *submission->state = *submission->reason = 0;
        eventfd_write(queue->woken, 1);
    }
    pthread_mutex_unlock(&queue->lock);
}

void wf_slurm_queue_refresh(wf_slurm_submission *submission, const wf_stop *stop)
{
    wf_slurm_queue *queue = &submission->slurm->queue;
    int64_t until = wf_now() + REFRESH_LIMIT_MS;
    wf_error stopped;
    pthread_mutex_lock(&queue->lock);
    submission->is_urgent = true;
    submission->is_listed = false;
    eventfd_write(queue->woken, 1);
    for (bool goes_on = true; goes_on && submission->is_urgent;) {
        pthread_mutex_unlock(&queue->lock);
        goes_on = wf_stop_wait(stop, -1, 0, wf_now() + LOOK_MS, &stopped) == 0 && wf_now() < until;
        pthread_mutex_lock(&queue->lock);
    }
    pthread_mutex_unlock(&queue->lock);
}

void wf_slurm_queue_remove(wf_slurm_submission *submission, bool may_be_left)
{
    wf_slurm_queue *queue = &submission->slurm->queue;
    pthread_mutex_lock(&queue->lock);
    wf_slurm_submission **link = &queue->submissions;
    while (*link != submission)
        link = &(*link)->next;
    *link = submission->next;
    queue->may_have_strays |= may_be_left;
    queue->had_mishap |= may_be_left;
    if (may_be_left)
        eventfd_write(queue->woken, 1);
    pthread_mutex_unlock(&queue->lock);
}

int wf_slurm_queue_end(wf_slurm *slurm, const wf_stop *stop, wf_error *err)
{
    wf_slurm_queue *queue = &slurm->queue;
    wf_alarm_ring(&queue->closing);
    pthread_join(queue->thread, NULL);
    wf_alarm_free(&queue->closing);
    wf_close(&queue->woken);
    int64_t linger = wf_now() + (queue->had_mishap ? STRAY_LINGER_MS : LINGER_MS),
            until = wf_later(queue->unreachable_since ? queue->unreachable_since : wf_now(),
                             slurm->is.patience_seconds * 1000);
    for (int64_t pause = 50; queue->serials && !slurm->allocation; pause = WF_MIN(2 * pause, USUAL_MS)) {
        bool is_completing = list_jobs(slurm, stop);
        bool is_in_vain = queue->unreachable_since && !wf_slurm_is_unreachable(queue->failure.message);
        if (is_in_vain ||
            wf_now() + pause >= (queue->may_have_strays ? until
                                 : is_completing        ? linger
                                                        : 0) ||
            wf_stop_wait(stop, -1, 0, wf_now() + pause, err) < 0)
            break;
    }
    if (!queue->may_have_strays)
        return WF_OK;
    return wf_fail(err, WF_ESYSTEM, "jobs whose comment starts with %s may be left in Slurm's queue%s%s",
                   queue->token, queue->failure.code ? ": " : "", queue->failure.message);
}
