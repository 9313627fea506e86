/* Fails each allocation of a check, a plan or a run in turn, those of the libraries too.
 * `starved check|plan|run once|for-good FILE STRIDE` fails every STRIDEth, and prints how many there were. */

/* An arena that takes every allocation from malloc, so that each of them can fail. */
#define WF_LARGEST_BLOCK 1
#include "base/arena.c" /* NOLINT(bugprone-suspicious-include) */

#include "host.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

/* NOLINTBEGIN(clang-diagnostic-reserved-identifier): the allocators' own names. */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    __libc_free(void *);
__attribute__((weak)) void *__interceptor_malloc(size_t), *__interceptor_calloc(size_t, size_t),
    *__interceptor_realloc(void *, size_t), __interceptor_free(void *);
/* NOLINTEND(clang-diagnostic-reserved-identifier) */
#define REAL(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)
/* These run before a sanitizer is ready. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))
#define STAND_IN EARLY __attribute__((visibility("default")))

enum { SLOTS = 1 << 16 };

static atomic_bool counting;
static bool for_good, plans, runs;
static long made, doomed;
static void *live[SLOTS]; /* what has been allocated while counting */
static size_t live_count;
static void *frames[20]; /* of the first that failed */
static int frame_count;
static atomic_flag lock = ATOMIC_FLAG_INIT;

static _Thread_local bool is_spared;
static int (*real_getattr)(pthread_t, pthread_attr_t *);

/* A sanitizer asks this as each thread starts, and ends the process if it fails. */
STAND_IN int pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
    is_spared = true;
    int status = real_getattr(thread, attributes);
    is_spared = false;
    return status;
}

EARLY static bool refuses(void)
{
    if (!counting || is_spared)
        return false;
    long number = __atomic_add_fetch(&made, 1, __ATOMIC_RELAXED);
    bool fails = doomed && (for_good ? number >= doomed : number == doomed);
    if (number == doomed)
        frame_count = backtrace(frames, COUNT(frames));
    errno = fails ? ENOMEM : errno;
    return fails;
}

EARLY static void *replace(void *old, void *new)
{
    if (!counting)
        return new;
    while (atomic_flag_test_and_set(&lock))
        continue;
    for (size_t i = live_count; old && i--;) {
        if (live[i] == old) {
            live[i] = live[--live_count];
            break;
        }
    }
    if (new &&live_count < SLOTS)
        live[live_count++] = new;
    atomic_flag_clear(&lock);
    return new;
}

STAND_IN void *malloc(size_t size)
{
    return refuses() ? NULL : replace(NULL, REAL(malloc)(size));
}

STAND_IN void *calloc(size_t count, size_t size)
{
    return refuses() ? NULL : replace(NULL, REAL(calloc)(count, size));
}

STAND_IN void *realloc(void *old, size_t size)
{
    return refuses() ? NULL : replace(old, REAL(realloc)(old, size));
}

STAND_IN void free(void *old)
{
    replace(old, NULL);
    REAL(free)(old);
}

/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): the test has failed anyway. */
static void blame(int number)
{
    counting = false;
    fprintf(stderr, "signal %d after allocation %ld failed at:\n", number, doomed);
    backtrace_symbols_fd(frames, frame_count, STDERR_FILENO);
    _Exit(1);
}
/* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */

/* An event arrives whole or not at all. */
static int count_events(const wf_value *event, void *count)
{
    CHECK(*text_at(event, "type") && wf_value_number(wf_value_get(event, "time")) > 0);
    *(size_t *)count += !has(event, "type", "log") && !has(event, "type", "warning");
    return 0;
}

enum { RUN_FAILED = 1 };

static int run_to_end(wf_value **result, wf_engine *engine, const char *path, const wf_options *options)
{
    wf_run *run = NULL;
    wf_verdict verdict = WF_RUNNING;
    int status = wf_run_new(&run, engine, path, options, &err);
    status = status ? status : wf_run_start(run, &err);
    while (status == WF_OK && verdict == WF_RUNNING)
        status = wf_run_dispatch(&verdict, run, -1, &err);
    status = status ? status : verdict == WF_PASSED ? wf_run_result(result, run, &err) : RUN_FAILED;
    wf_run_free(run);
    return status;
}

/* Gives the plan or the run's outputs as JSON; after a check, null. */
static int perform(wf_value **json, size_t *events, const char *path)
{
    wf_options options = {WF_OPTIONS_VERSION, count_events, .user = events, .secrets = LIST("KEY=hunter2"),
                          .isolation = "host"};
    wf_engine *engine = NULL;
    wf_value *got = NULL;
    int status = wf_engine_new(&engine, NULL, &err);
    if (status == WF_OK)
        status = runs    ? run_to_end(&got, engine, path, &options)
                 : plans ? wf_plan(&got, engine, path, &options, &err)
                         : wf_check(engine, path, &options, &err);
    status = status ? status : wf_value_json(json, runs ? wf_value_get(got, "outputs") : got, &err);
    wf_value_free(got);
    wf_engine_free(engine);
    return status;
}

typedef struct trial {
    const char *path;
    wf_value *expected;
    size_t expected_events, refusals;
} trial;

/* On a thread of its own, since libgit2 keeps a thread's last error until that thread ends. */
static void *attempt(void *argument)
{
    trial *t = argument;
    wf_value *json = NULL;
    size_t events = 0;
    counting = true;
    int status = perform(&json, &events, t->path);
    if (status == WF_OK) /* Lua collects its garbage and asks again, and libgit2 has a reserve */
        CHECK(strcmp(wf_value_text(json), wf_value_text(t->expected)) == 0 && events == t->expected_events);
    else if (!runs) /* a run may tell it as the failure of whatever needed the memory */
        CHECK(status == WF_ENOMEM && strstr(err.message, "memory"));
    wf_value_free(json);
    t->refusals += status != WF_OK;
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc == 5);
    real_getattr = dlsym(RTLD_NEXT, "pthread_getattr_np");
    backtrace(frames, 1); /* the first call allocates */
    signal(SIGSEGV, blame);
    signal(SIGABRT, blame);
    plans = strcmp(argv[1], "plan") == 0;
    runs = strcmp(argv[1], "run") == 0;
    for_good = strcmp(argv[2], "for-good") == 0;
    trial t = {argv[3]};
    long stride = strtol(argv[4], NULL, 10);
    CHECK_OK(perform(&t.expected, &t.expected_events, t.path));
    size_t descriptors = count_entries("/proc/self/fd");
    for (doomed = 1; made >= doomed - stride; doomed += stride) {
        pthread_t thread;
        made = 0;
        CHECK(pthread_create(&thread, NULL, attempt, &t) == 0 && pthread_join(thread, NULL) == 0);
        counting = false;
        CHECK(live_count == 0);
        CHECK(count_entries("/proc/self/fd") == descriptors);
    }
    printf("%ld allocations, %zu errors\n", made, t.refusals);
    wf_value_free(t.expected);
    return 0;
}
