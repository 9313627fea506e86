/* A host with a life of its own: threads, children, signal handlers, open descriptors and a German locale.
 * `busy ROUNDS FOLDER FOLDER LOCALES` runs ci.lua in both folders at once, each with an engine of its own. */
#include "host.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_bool over;
static atomic_int children_ended, children_reaped;

static void on_child(int number)
{
    atomic_fetch_add(&children_ended, number == SIGCHLD);
}

static bool is_german(void)
{
    char text[8];
    snprintf(text, sizeof text, "%.1f", 1.5);
    return strcmp(text, "1,5") == 0;
}

/* Each child lies dead for a while, for anyone who reaps too much, and fails if it has a descriptor of
 * wfrun's. libgit2's TLS library opens the root certificates without close-on-exec, which we cannot help. */
static void *have_children(void *unused)
{
    char shell[] = "sh", flag[] = "-c",
         script[] = "for fd in /proc/$$/fd/*; do case ${fd##*/} in 0|1|2|200) ;; "
                    "*) test $fd -ef /etc/ssl/certs/ca-certificates.crt && continue; "
                    "test -e $fd && readlink $fd >&2 && exit 1;; esac; done; exit 42";
    while (!atomic_load(&over)) {
        pid_t child;
        int status = 0;
        CHECK(posix_spawn(&child, "/bin/sh", NULL, NULL, (char *[]){shell, flag, script, NULL}, environ) ==
              0);
        for (int i = 0; i < 5; i++)
            usleep(3000);
        CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && WEXITSTATUS(status) == 42);
        atomic_fetch_add(&children_reaped, 1);
    }
    return unused;
}

static int halve(wf_call *call, void *user, wf_error *failure)
{
    (void)user;
    CHECK(is_german() && wf_value_number(wf_call_input(call)) == 2.5);
    return wf_call_return_json(call, "1.25", failure);
}

static int hear(const wf_value *event, void *user)
{
    (void)user;
    CHECK(is_german());
    if (*text_at(event, "error") || has(event, "type", "fault"))
        fprintf(stderr, "%s%s%s\n", text_at(event, "error"), text_at(event, "tail"),
                text_at(event, "message"));
    return 0;
}

static int tell_secret(const char **value, const char *name, void *folder, wf_error *failure)
{
    (void)name, (void)failure;
    CHECK(is_german());
    *value = folder;
    return WF_OK;
}

static void *run_once(void *folder)
{
    char state[4096], path[4096], expected[4096];
    snprintf(state, sizeof state, "WFRUN_HOME=%s.state", (char *)folder);
    snprintf(path, sizeof path, "PATH=%s", getenv("PATH"));
    snprintf(expected, sizeof expected, "%s 1.25 B<a", strrchr(folder, '/') + 1);
    wf_engine *engine = NULL;
    wf_value *result = NULL;
    CHECK_OK(wf_engine_new(&engine,
                           &(wf_engine_options){WF_ENGINE_OPTIONS_VERSION, folder, LIST(state, path)}, &err));
    CHECK_OK(wf_engine_add_primitive(engine, "halve", halve, NULL, &err));
    wf_run *run = start(engine, "ci.lua", &(wf_options){WF_OPTIONS_VERSION, hear, tell_secret, folder});
    CHECK(finish(run) == WF_PASSED);
    CHECK_OK(wf_run_result(&result, run, &err));
    CHECK(has(wf_value_get(result, "outputs"), "said", expected) && is_german());
    wf_value_free(result);
    wf_run_free(run);
    wf_engine_free(engine);
    return NULL;
}

/* Until both have ended, signals that restart nothing rain on the threads that are inside the library. */
static void run_round(char **folders)
{
    pthread_t threads[2];
    bool ended[2] = {false, false};
    for (size_t i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, run_once, folders[i]) == 0);
    while (!ended[0] || !ended[1]) {
        for (size_t i = 0; i < 2; i++)
            if (!ended[i] && !(ended[i] = pthread_tryjoin_np(threads[i], NULL) == 0))
                pthread_kill(threads[i], SIGUSR1);
        usleep(500);
    }
}

/* What the host owns of its process, as text. */
static void describe_process(char *out, size_t size)
{
    char folder[4096];
    mode_t mask = umask(0);
    umask(mask);
    size_t used = (size_t)snprintf(out, size, "%s %o %s %zu", getcwd(folder, sizeof folder), mask,
                                   setlocale(LC_ALL, NULL), count_entries("/proc/self/fd"));
    for (int number = 1; number < 32; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        used += (size_t)snprintf(out + used, size - used, " %zx", (size_t)action.sa_handler);
    }
    for (char **variable = environ; *variable && used + 20 < size; variable++)
        used += (size_t)snprintf(out + used, size - used, " %p", (void *)*variable);
}

int main(int argc, char **argv)
{
    static char before[1 << 14], after[sizeof before];
    CHECK(argc == 5 && setenv("LOCPATH", argv[4], 1) == 0 && setlocale(LC_ALL, "de_DE.UTF-8") && is_german());
    unsetenv("LOCPATH"); /* with it, glibc's newlocale leaks */
    signal(SIGPIPE, SIG_IGN);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_child}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_child}, NULL);
    CHECK(dup2(STDERR_FILENO, 200) == 200); /* not close-on-exec */
    describe_process(before, sizeof before);

    pthread_t parent;
    size_t threads = 0;
    CHECK(pthread_create(&parent, NULL, have_children, NULL) == 0);
    for (long round = strtol(argv[1], NULL, 10); round > 0; round--) {
        run_round(argv + 2);
        threads = threads ? threads : count_entries("/proc/self/task");
    }
    atomic_store(&over, true);
    pthread_join(parent, NULL);

    CHECK(atomic_load(&children_reaped) > 0 && atomic_load(&children_ended) > 0);
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
    CHECK(count_entries("/proc/self/task") <= threads);
    describe_process(after, sizeof after);
    CHECK(strcmp(before, after) == 0);
    return 0;
}
