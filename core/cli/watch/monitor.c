#include "cli/watch/monitor.h"

#include "api/api.h"
#include "api/run_inputs.h"
#include "cli/watch/inputs.h"
#include "cli/watch/notifier.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    QUIET_MS = 100,          /* without events, after which a burst has ended */
    LONGEST_BURST_MS = 5000, /* a file that is written all the time must not put the runs off for ever */
    MAX_NAMED = 3,
    MAX_CHANGES = 200
};

struct monitor {
    wf_arena arena;
    const char *cwd, *root, *path;
    const wf_options *options;
    const wf_value *excluded; /* the absolute paths that wfrun itself writes to, as keys */
    pthread_t thread;
    bool has_thread;
    wf_alarm end;
    wf_stop stop;  /* holds once `end` has rung */
    int due_fd;    /* wakes the main thread */
    int inputs_fd; /* wakes the monitor's */

    /* Only for the monitor's thread. */
    notifier notifier;
    bool has_events; /* since the last comparison */

    pthread_mutex_t lock; /* for the rest */
    wf_value *inputs;     /* of the latest run; NULL from its beginning until it has its snapshot */
    wf_run *run;          /* or NULL */
    bool is_due;
    bool is_in_burst;          /* which holds a run back that is due */
    char changes[MAX_CHANGES]; /* that have made it due */
    wf_value *source;          /* for the run that is due, until a further event; owned, or NULL */
    wf_error failure;          /* with the code 0 until there is one */
};

/* Call it with the lock held. */
static void drop_source(monitor *m)
{
    wf_value_free(m->source);
    m->source = NULL;
}

static void set_in_burst(monitor *m, bool is_in_burst)
{
    pthread_mutex_lock(&m->lock);
    m->is_in_burst = is_in_burst;
    if (is_in_burst)
        drop_source(m);
    if (m->is_due && !is_in_burst)
        eventfd_write(m->due_fd, 1);
    pthread_mutex_unlock(&m->lock);
}

/* Waits until no event that matters has come for a while, or until `limit`. */
static int await_quiet(monitor *m, int64_t limit, wf_error *err)
{
    for (int64_t until = wf_now() + QUIET_MS; wf_now() < WF_MIN(until, limit);) {
        WF_TRY(wf_stop_wait(&m->stop, m->notifier.fd, POLLIN, WF_MIN(until, limit), err));
        if (notifier_read(&m->notifier))
            until = wf_now() + QUIET_MS;
    }
    return WF_OK;
}

/* Waits for the end of a burst, also in the folders that it makes. */
static int await_end_of_burst(monitor *m, int64_t limit, wf_error *err)
{
    bool has_grown;
    do {
        WF_TRY(await_quiet(m, limit, err));
        WF_TRY(notifier_update(&has_grown, &m->notifier, err));
    } while (has_grown && wf_now() < limit);
    return WF_OK;
}

/* Gives the source that a run would have now, with the settings as they are now. NULL if that fails. */
static const wf_value *current_source(monitor *m, wf_arena *arena)
{
    wf_engine_options options = {.version = WF_ENGINE_OPTIONS_VERSION, .directory = m->cwd};
    wf_engine *engine = NULL;
    const wf_value *source = NULL;
    wf_error left_to_the_run;
    if (wf_engine_new(&engine, &options, &left_to_the_run) < 0 ||
        wf_preview_source(&source, arena, engine, m->path, m->options, &m->stop, &left_to_the_run) < 0)
        source = NULL;
    wf_engine_free(engine);
    return source;
}

/* Gives a copy of the latest run's inputs. NULL if they are not known yet, or if the next run is due: that
 * one will see all that has happened. */
static const wf_value *copy_inputs(monitor *m, wf_arena *arena)
{
    const wf_value *inputs = NULL;
    pthread_mutex_lock(&m->lock);
    if (m->is_due)
        m->has_events = false;
    else
        inputs = wf_value_copy(arena, m->inputs);
    pthread_mutex_unlock(&m->lock);
    return inputs;
}

/* What a comparison has found. */
typedef struct comparison {
    wf_value *changes;      /* as inputs.h gives them */
    const wf_value *source; /* NULL if no snapshot was taken */
} comparison;

/* Finds what has changed since the latest run. If that run has no snapshot yet, it leaves the
 * comparison for when it has. */
static int compare(comparison *found, wf_arena *arena, monitor *m, wf_error *err)
{
    const wf_value *inputs = copy_inputs(m, arena);
    if (!inputs)
        return wf_arena_check(arena, err);
    bool is_new; /* such a file may have changed between its reading and its watch */
    WF_TRY(notifier_set_files(&is_new, &m->notifier, wf_value_get(inputs, "files"), err));
    if (is_new || m->has_events)
        inputs_compare_files(found->changes, arena, inputs, m->root);
    if (m->has_events) {
        found->source = current_source(m, arena);
        inputs_compare_snapshot(found->changes, arena, inputs, wf_value_get(found->source, "snapshot"),
                                m->excluded);
    }
    m->has_events = false;
    return wf_arena_check(arena, err);
}

/* Gives words such as "a.c, b.c, c.c and 5 more". */
static const char *describe(wf_arena *arena, const wf_value *changes)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_value *names = wf_array(arena);
    WF_EACH(change, changes)
        wf_push(arena, names, wf_string(arena, change->key));
    wf_sort_strings(names);
    size_t count = wf_value_count(names);
    for (size_t i = 0; i < WF_MIN(count, (size_t)MAX_NAMED); i++)
        wf_buf_printf(&text, "%s%s", i ? ", " : "", wf_value_text(wf_value_at(names, i)));
    if (count > MAX_NAMED)
        wf_buf_printf(&text, " and %zu more", count - MAX_NAMED);
    return wf_excerpt(arena, wf_span_of(wf_buf_text(&text)), MAX_CHANGES - 40);
}

static void make_due(monitor *m, wf_arena *arena, comparison found)
{
    const char *words = describe(arena, found.changes);
    wf_error ignored; /* the run then takes a snapshot itself */
    pthread_mutex_lock(&m->lock);
    if (found.source && wf_owned_copy(&m->source, found.source, &ignored) < 0)
        m->source = NULL;
    m->is_due = true;
    snprintf(m->changes, sizeof m->changes, "%s", words);
    wf_run_cancel(m->run, wf_format(arena, "by a change to %s", words));
    pthread_mutex_unlock(&m->lock);
}

/* Waits for the burst to end if one has begun, and makes a run due if the inputs have changed. Sets
 * *goes_on if events came during the comparison, as when that had to wait for a `git checkout`: its result
 * then does not count, unless it is past `limit`. */
static int settle(bool *goes_on, monitor *m, int64_t limit, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    comparison found = {.changes = wf_map(&arena)};
    bool has_waited = *goes_on;
    if (has_waited) {
        WF_TRY(await_end_of_burst(m, limit, err));
        m->has_events = true;
    }
    WF_TRY(compare(&found, &arena, m, err));
    WF_TRY(wf_stop_fail(&m->stop, err));
    /* A change that was found without an event may be the start of a burst too. */
    *goes_on = notifier_read(&m->notifier) || (!has_waited && wf_value_count(found.changes));
    if (*goes_on)
        found.source = NULL;
    if (wf_value_count(found.changes) && (!*goes_on || wf_now() >= limit))
        make_due(m, &arena, found);
    return WF_OK;
}

/* Sleeps until an event matters or the inputs are set. Tells whether it was an event. */
static bool await_news(monitor *m)
{
    struct pollfd fds[] = {{m->notifier.fd, POLLIN, 0}, {m->inputs_fd, POLLIN, 0}};
    for (eventfd_t count; !wf_stop_check(&m->stop);) {
        if (notifier_read(&m->notifier))
            return true;
        if (eventfd_read(m->inputs_fd, &count) == 0)
            break;
        wf_stop_poll(&m->stop, WF_GO_ON, fds, WF_COUNT(fds), WF_NEVER);
    }
    return false;
}

/* Returns only with a failure, which is WF_ESTOPPED at the monitor's end. */
static int follow_events(monitor *m, wf_error *err)
{
    for (bool is_in_burst = false;;) {
        if (!is_in_burst) { /* one that has outlasted its limit holds no run back */
            is_in_burst = await_news(m);
            set_in_burst(m, is_in_burst);
        }
        int64_t limit = wf_now() + LONGEST_BURST_MS;
        do
            WF_TRY(settle(&is_in_burst, m, limit, err));
        while (is_in_burst && wf_now() < limit);
        set_in_burst(m, false);
    }
}

/* Ends the watch: it must not look alive while it misses changes. Call it with the lock held. */
static void give_up(monitor *m, const wf_error *err)
{
    m->failure = *err;
    wf_run_cancel(m->run, "because the watch has failed");
    eventfd_write(m->due_fd, 1);
}

static void *run_thread(void *argument)
{
    monitor *m = argument;
    wf_error err;
    if (follow_events(m, &err) == WF_ESTOPPED)
        return NULL;
    pthread_mutex_lock(&m->lock);
    give_up(m, &err);
    pthread_mutex_unlock(&m->lock);
    return NULL;
}

/* Gives the paths whose changes would only be the echo of a run: the state, and the files of the output. */
static const wf_value *own_paths(wf_arena *arena, const wf_engine *engine)
{
    wf_value *paths = wf_map(arena);
    wf_set(arena, paths, wf_engine_store(engine)->state, NULL);
    wf_set(arena, paths, wf_engine_store(engine)->cache, NULL);
    wf_set(arena, paths, wf_real_path(arena, "/proc/self/fd/1"), NULL);
    wf_set(arena, paths, wf_real_path(arena, "/proc/self/fd/2"), NULL);
    return paths;
}

static int start(monitor *m, const wf_engine *engine, wf_error *err)
{
    m->excluded = own_paths(&m->arena, engine);
    wf_snapshot_options tree = {.root = m->root,
                                .is_repository = wf_engine_is_repository(engine),
                                .excluded = m->excluded,
                                .home = wf_get_text(wf_engine_environment(engine), "HOME"),
                                .search_path = wf_text_at(wf_engine_environment(engine), "PATH"),
                                .config_home = wf_engine_config_home(engine)};
    m->due_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
    m->inputs_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (m->due_fd < 0 || m->inputs_fd < 0)
        return wf_fail_errno(err, "watch for changes");
    WF_TRY(wf_arena_check(&m->arena, err));
    WF_TRY(wf_alarm_init(&m->end, err));
    m->stop = (wf_stop){.reason = WF_CANCELLED, .alarm = &m->end};
    WF_TRY(notifier_open(&m->notifier, &tree, err));
    WF_TRY(wf_thread_start(&m->thread, run_thread, m, err));
    m->has_thread = true;
    return WF_OK;
}

int monitor_start(monitor **out, const cli *c, const char *path, const wf_options *options, wf_error *err)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return wf_fail_memory(err);
    **out = (monitor){.cwd = c->cwd,
                      .root = c->root,
                      .path = path,
                      .options = options,
                      .end.fd = -1,
                      .notifier.fd = -1,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .is_due = true};
    return start(*out, c->engine, err);
}

void monitor_free(monitor *m)
{
    if (!m)
        return;
    if (m->has_thread) {
        wf_alarm_ring(&m->end);
        pthread_join(m->thread, NULL);
    }
    notifier_close(&m->notifier);
    wf_alarm_free(&m->end);
    wf_close(&m->due_fd);
    wf_close(&m->inputs_fd);
    wf_value_free(m->inputs);
    wf_value_free(m->source);
    wf_arena_free(&m->arena);
    free(m);
}

int monitor_fd(const monitor *m)
{
    return m->due_fd;
}

int monitor_begin_run(due_run *out, wf_arena *arena, monitor *m, wf_error *err)
{
    eventfd_t count;
    *out = (due_run){0};
    pthread_mutex_lock(&m->lock);
    eventfd_read(m->due_fd, &count);
    *err = m->failure;
    if (m->is_due && !m->is_in_burst) {
        out->changes = wf_strdup(arena, m->changes);
        out->source = wf_value_copy(arena, m->source);
        drop_source(m);
        m->is_due = false;
        wf_value_free(m->inputs);
        m->inputs = NULL;
    }
    pthread_mutex_unlock(&m->lock);
    WF_TRY(err->code);
    return wf_arena_check(arena, err);
}

void monitor_set_inputs(monitor *m, const wf_value *inputs, wf_run *run)
{
    wf_error err;
    pthread_mutex_lock(&m->lock);
    m->run = run;
    wf_value_free(m->inputs);
    m->inputs = NULL;
    if (wf_owned_copy(&m->inputs, inputs, &err) < 0)
        give_up(m, &err);
    pthread_mutex_unlock(&m->lock);
    eventfd_write(m->inputs_fd, 1);
}

bool monitor_is_outdated(monitor *m)
{
    pthread_mutex_lock(&m->lock);
    bool is_outdated = m->is_due;
    pthread_mutex_unlock(&m->lock);
    return is_outdated;
}
