/* The one thread that asks the controller about our jobs. A job that runs and sends messages needs
 * no asking. */
#include "executor/slurm.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    URGENT_MS = 500, /* between listings, when one is to say why a job has ended */
    USUAL_MS = 2000, /* between listings, when a job has begun to wait; it doubles while no other does */
    SLOWEST_MS = 30000,
    REFRESH_LIMIT_MS = 3000,
    LOOK_MS = 20,
    LINGER_MS = 300, /* at the end, for jobs that are completing */
    STRAY_LINGER_MS = 3000
};

#define ALIVE "PENDING RUNNING CONFIGURING SUSPENDED STOPPED"

typedef struct listing {
    wf_arena arena;
    wf_value *strays; /* the ids of our live jobs that no submission has */
    bool is_completing;
} listing;

static void keep(char *to, size_t size, wf_span text)
{
    snprintf(to, size, "%.*s", (int)text.len, text.ptr);
}

/* Takes in one line of squeue's, with the lock held. The reason comes last, since it may hold anything. */
static void take_line(wf_slurm_queue *queue, listing *list, wf_span line)
{
    wf_span id, state, partitions, comment;
    size_t length = strlen(queue->token);
    uint64_t serial;
    if (!wf_split(&line, '|', &id) || !wf_split(&line, '|', &state) || !wf_split(&line, '|', &partitions) ||
        !wf_split(&line, '|', &comment))
        return;
    if (comment.len < length || memcmp(comment.ptr, queue->token, length) != 0)
        return;
    if (!wf_parse_digits((wf_span){comment.ptr + length, comment.len - length}, 10, &serial))
        return;
    wf_slurm_submission *submission = queue->submissions;
    while (submission && submission->serial != serial)
        submission = submission->next;
    if (wf_span_is(state, "COMPLETING"))
        list->is_completing = true;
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
    if (wf_slurm_call(&ignored, NULL, wf_string_list(&list->arena, words), slurm->env, slurm->search_path,
                      stop, &later) < 0)
        return;
}

/* Notes which requests this listing will serve: what is asked for while it is under way needs another.
 * Returns whether there may have been strays. */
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

/* Takes in a whole listing, with the lock held. */
static void take_listing(wf_slurm_queue *queue, listing *list, const char *shown)
{
    for (wf_slurm_submission *submission = queue->submissions; submission; submission = submission->next)
        if (*submission->state) /* until its line is found again */
            keep(submission->state, sizeof submission->state, wf_span_of(WF_SLURM_UNLISTED));
    for (wf_span rest = wf_span_of(shown), line; wf_split(&rest, '\n', &line);)
        take_line(queue, list, line);
}

/* Runs squeue, updates the submissions and cancels the strays. Returns whether a job of ours is still
 * completing. */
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
    bool is_unreachable;
    bool failed =
        wf_slurm_call(&shown, &is_unreachable, argv, slurm->env, slurm->search_path, stop, &err) < 0;
    pthread_mutex_lock(&queue->lock);
    if (!failed)
        take_listing(queue, &list, wf_buf_text(&shown));
    for (wf_slurm_submission *submission = queue->submissions; submission; submission = submission->next)
        if (submission->is_listed)
            submission->is_urgent = false;
    if ((failed && had_strays) || wf_value_count(list.strays))
        queue->may_have_strays = true;
    if (!failed)
        queue->unreachable_since = 0;
    else if (!queue->unreachable_since)
        queue->unreachable_since = began;
    if (failed && err.code != WF_ESTOPPED) {
        queue->failure = err;
        queue->was_unreachable = is_unreachable;
    }
    pthread_mutex_unlock(&queue->lock);
    if (wf_value_count(list.strays))
        cancel_strays(slurm, &list, stop);
    wf_arena_free(&list.arena);
    return list.is_completing;
}

/* Returns how soon one submission needs another listing. */
static int64_t pause_of(const wf_slurm_submission *submission, int64_t routine)
{
    if (submission->is_urgent)
        return URGENT_MS;
    if (!submission->is_watched)
        return WF_NEVER;
    return submission->is_listed ? routine : USUAL_MS;
}

/* Returns how long after the last listing the next is due; WF_NEVER if none is. */
static int64_t pause_for(wf_slurm_queue *queue, int64_t routine)
{
    pthread_mutex_lock(&queue->lock);
    int64_t pause = queue->may_have_strays ? USUAL_MS : WF_NEVER;
    for (const wf_slurm_submission *submission = queue->submissions; submission;
         submission = submission->next) {
        int64_t own = pause_of(submission, routine);
        pause = WF_MIN(pause, own);
    }
    pthread_mutex_unlock(&queue->lock);
    return pause;
}

static void *watch(void *argument)
{
    wf_slurm *slurm = argument;
    wf_slurm_queue *queue = &slurm->queue;
    wf_stop stop = {.reason = WF_KILLED, .alarm = &queue->closing};
    int64_t last = wf_now() - SLOWEST_MS;
    int64_t routine = USUAL_MS;
    while (!wf_stop_check(&stop)) {
        eventfd_t ignored;
        eventfd_read(queue->woken, &ignored);
        int64_t pause = pause_for(queue, routine);
        int64_t due = pause == WF_NEVER ? WF_NEVER : last + pause;
        if (wf_now() < due) {
            wf_stop_poll(&stop, WF_GO_ON, &(struct pollfd){queue->woken, POLLIN, 0}, 1, due);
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
    *queue = (wf_slurm_queue){.lock = PTHREAD_MUTEX_INITIALIZER, .woken = -1, .closing.fd = -1};
    if (getrandom(&random, sizeof random, 0) >= 0)
        queue->woken = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (queue->woken < 0)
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
        *submission->state = '\0';
        *submission->reason = '\0';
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
    if (may_be_left) {
        queue->may_have_strays = true;
        queue->may_have_left_job = true;
        eventfd_write(queue->woken, 1);
    }
    pthread_mutex_unlock(&queue->lock);
}

int wf_slurm_queue_end(wf_slurm *slurm, const wf_stop *stop, wf_error *err)
{
    wf_slurm_queue *queue = &slurm->queue;
    wf_alarm_ring(&queue->closing);
    pthread_join(queue->thread, NULL);
    wf_alarm_free(&queue->closing);
    wf_close(&queue->woken);
    int64_t linger = wf_now() + (queue->may_have_left_job ? STRAY_LINGER_MS : LINGER_MS);
    int64_t since = queue->unreachable_since ? queue->unreachable_since : wf_now();
    int64_t until = wf_later(since, slurm->base.patience_seconds * 1000);
    for (int64_t pause = 50; queue->serials && !slurm->allocation; pause = WF_MIN(2 * pause, USUAL_MS)) {
        bool is_completing = list_jobs(slurm, stop);
        /* squeue fails for a reason that will not pass. */
        if (queue->unreachable_since && !queue->was_unreachable)
            break;
        if (!queue->may_have_strays && !is_completing)
            break;
        int64_t limit = queue->may_have_strays ? until : linger;
        if (wf_now() + pause >= limit || wf_stop_wait(stop, -1, 0, wf_now() + pause, err) < 0)
            break;
    }
    if (!queue->may_have_strays)
        return WF_OK;
    return wf_fail(err, WF_ESYSTEM, "jobs whose comment starts with %s may be left in Slurm's queue%s%s",
                   queue->token, queue->failure.code ? ": " : "", queue->failure.message);
}
