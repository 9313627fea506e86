#include "executor/slurm.h"

#include "process/child.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* What Slurm's commands and our program need in order to start. The job's own variables travel with it. */
#define PASSED "PATH HOME USER LOGNAME TZ LD_LIBRARY_PATH KRB5CCNAME ASAN_OPTIONS UBSAN_OPTIONS TSAN_OPTIONS"
/* Defaults that would have srun change the streams, or ask for what the enclosing job or step did. */
#define WITHHELD                                                                                             \
    "SLURM_JWT SLURM_LABELIO SLURM_UNBUFFEREDIO SLURM_STDINMODE SLURM_STDOUTMODE SLURM_STDERRMODE "          \
    "SLURM_EXPORT_ENV SLURM_DEBUG SLURM_NTASKS SLURM_NPROCS SLURM_DISTRIBUTION SLURM_CPUS_PER_TASK "         \
    "SLURM_TRES_PER_TASK SLURM_IMMEDIATE"

enum { CALL_LIMIT_MS = 120000, FIRST_PATIENCE_MS = 12000, RETRY_MS = 1000 };

static bool is_passed(const char *name)
{
    static const char *const withheld[] = {"SLURM_NTASKS_PER_", "SLURM_CPU_BIND",  "SLURM_MEM_",
                                           "SLURM_GPU",         "SLURM_STEP_GPUS", "SLURM_CPUS_PER_"};
    for (size_t i = 0; i < WF_COUNT(withheld); i++)
        if (wf_starts_with(name, withheld[i]))
            return false;
    return wf_word_in(name, PASSED) || (wf_starts_with(name, "SLURM_") && !wf_word_in(name, WITHHELD));
}

static int run_command(wf_buf *out, const char *const *argv, const char *const *env, const char *search_path,
                       const wf_stop *stop, wf_error *err)
{
    WF_AUTO_BUF wf_buf errors = {0};
    wf_stop limit = {.outer = stop, .reason = WF_KILLED, .time = wf_now() + CALL_LIMIT_MS};
    wf_command command = {.argv = argv, .env = env, .cwd = "/", .search_path = search_path};
    wf_child child;
    if (!argv || !env)
        return wf_fail_memory(err);
    wf_helper helper = {
        .command = &command, .stop = &limit, .sink = {wf_collect_output, (wf_buf *[]){out, &errors}}};
    int status = wf_run_helper(&child, &helper, err);
    if (status == WF_ESTOPPED && !wf_stop_check(stop))
        return wf_fail(err, WF_ESYSTEM, "%s did not answer within two minutes", argv[0]);
    WF_TRY(status);
    wf_span printed = wf_trim(wf_span_of(wf_buf_text(&errors)));
    if (child.code && !printed.len)
        return wf_fail(err, WF_ESYSTEM, "%s exited with status %d", argv[0], child.code);
    if (child.code)
        return wf_fail(err, WF_ESYSTEM, "%.*s", (int)printed.len, printed.ptr);
    return wf_buf_check(out, err);
}

int wf_slurm_call(wf_buf *out, bool *is_unreachable, const char *const *argv, const char *const *env,
                  const char *search_path, const wf_stop *stop, wf_error *err)
{
    int status = run_command(out, argv, env, search_path, stop, err);
    if (is_unreachable)
        *is_unreachable = status < 0 && wf_slurm_is_unreachable(err->message);
    return status;
}

static void add_node_type(wf_slurm *self, wf_span partition, const wf_value *gres)
{
    wf_value *type = wf_object(&self->arena);
    wf_set(&self->arena, type, "partition", wf_string_copy(&self->arena, partition));
    wf_set(&self->arena, type, "gres", gres);
    wf_push(&self->arena, self->node_types, type);
}

static void read_node_types(wf_slurm *self, const char *shown)
{
    wf_arena *arena = &self->arena;
    if (self->allocation) {
        const wf_value *lists = wf_slurm_job_gres(arena, shown);
        WF_EACH(list, lists)
            add_node_type(self, wf_span_of("*"), list->value);
        return;
    }
    for (wf_span rest = wf_span_of(shown), line, partition; wf_split(&rest, '\n', &line);)
        if (wf_split(&line, '|', &partition))
            add_node_type(self, partition, wf_string_copy(arena, wf_trim(line)));
}

/* Reads the features of the allocation's nodes. Only a constraint needs them, so they stay unknown if sinfo
 * fails. */
static void read_features(wf_slurm *self, const char *shown, const wf_stop *stop)
{
    static const char key[] = " NodeList=";
    wf_arena *arena = &self->arena;
    const char *at = strstr(shown, key);
    const char *nodes = at ? at + strlen(key) : "";
    const char *argv[] = {
        "sinfo",  "--noheader",     "--all",
        "--Node", "--format=%N|%b", wf_format(arena, "--nodes=%.*s", (int)strcspn(nodes, " \n"), nodes),
        NULL};
    WF_AUTO_BUF wf_buf listed = {0};
    wf_error unknown;
    if (wf_slurm_call(&listed, NULL, argv, self->env, self->search_path, stop, &unknown) < 0)
        return;
    self->features = wf_map(arena);
    for (wf_span rest = wf_span_of(wf_buf_text(&listed)), line, node; wf_split(&rest, '\n', &line);)
        if (wf_split(&line, '|', &node))
            wf_set(arena, self->features, wf_strndup(arena, node.ptr, node.len),
                   wf_string_copy(arena, wf_trim(line)));
}

/* Asks Slurm what nodes there are. A controller that has never answered is more likely missing than down, so
 * it gets only a short while. */
static int read_cluster(wf_slurm *self, const wf_stop *stop, wf_error *err)
{
    const char *show_cluster[] = {"sinfo", "--noheader", "--all", "--format=%P|%G", NULL};
    const char *show_job[] = {"scontrol", "--details", "--oneliner", "show", "job", self->allocation, NULL};
    const char *const *argv = self->allocation ? show_job : show_cluster;
    int64_t until = wf_later(wf_now(), WF_MIN(FIRST_PATIENCE_MS, self->base.patience_seconds * 1000));
    for (;;) {
        WF_AUTO_BUF wf_buf shown = {0};
        bool is_unreachable;
        if (wf_slurm_call(&shown, &is_unreachable, argv, self->env, self->search_path, stop, err) == 0) {
            read_node_types(self, wf_buf_text(&shown));
            if (self->allocation)
                read_features(self, wf_buf_text(&shown), stop);
            return wf_arena_check(&self->arena, err);
        }
        if (!is_unreachable || wf_now() >= until)
            break;
        WF_TRY(wf_stop_wait(stop, -1, 0, wf_now() + RETRY_MS, err));
    }
    if (self->allocation)
        return wf_wrap(err, "Slurm's job %s (SLURM_JOB_ID) cannot be used", self->allocation);
    return wf_wrap(err, "Slurm cannot be used");
}

/* Builds srun's command line, with `own` (may be NULL) as one more argument. Ours come after the user's
 * arguments, and so hold. */
static wf_value *srun_words(wf_arena *arena, const wf_slurm *self, const wf_value *request, const char *own,
                            const wf_value *argv)
{
    const char *const fixed[] = {"--nodes=1", "--ntasks=1", "--mpi=none", "--export=ALL", "--chdir=/", own};
    wf_value *words = wf_array(arena);
    wf_push(arena, words, wf_string(arena, self->srun));
    wf_extend(arena, words, wf_value_get(request, "arguments"));
    for (size_t i = 0; i < WF_COUNT(fixed); i++)
        if (fixed[i])
            wf_push(arena, words, wf_string(arena, fixed[i]));
    wf_extend(arena, words, argv);
    return words;
}

static void note_arguments(wf_slurm_submission *submission, const wf_value *request)
{
    WF_EACH(argument, wf_value_get(request, "arguments")) {
        const char *word = wf_value_text(argument->value);
        size_t used = strlen(submission->arguments);
        if (!wf_starts_with(word, "--job-name=") && used + strlen(word) + 1 < sizeof submission->arguments)
            snprintf(submission->arguments + used, sizeof submission->arguments - used, " %s", word);
    }
}

static int submit(wf_submission **out, wf_executor *executor, const wf_value *request, const wf_value *argv,
                  wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_slurm *self = (wf_slurm *)executor;
    wf_slurm_submission *submission = malloc(sizeof *submission);
    if (!submission)
        return wf_fail_memory(err);
    *submission =
        (wf_slurm_submission){.base = {.launcher = WF_NO_LAUNCHER}, .slurm = self, .submitted_at = wf_now()};
    note_arguments(submission, request);
    wf_slurm_queue_add(submission);
    const char *comment = wf_format(&arena, "--comment=%s%u", self->queue.token, submission->serial);
    const wf_value *words = srun_words(&arena, self, request, comment, argv);
    if (wf_arena_check(&arena, err) < 0 ||
        wf_launcher_start(&submission->base.launcher, &self->watchdog, words, self->env, err) < 0) {
        wf_slurm_queue_remove(submission, false);
        free(submission);
        return wf_error_code(err);
    }
    *out = &submission->base;
    return WF_OK;
}

static const wf_value *attach(wf_arena *arena, const wf_executor *self, const wf_value *request,
                              const wf_value *argv, bool has_terminal)
{
    return srun_words(arena, (const wf_slurm *)self, request, has_terminal ? "--pty" : NULL, argv);
}

static void release(wf_slurm *self)
{
    wf_launcher_end(&self->watchdog);
    wf_arena_free(&self->arena);
    free(self);
}

static int close_executor(wf_executor *executor, const wf_stop *stop, wf_error *err)
{
    int status = wf_slurm_queue_end((wf_slurm *)executor, stop, err);
    release((wf_slurm *)executor);
    return status;
}

static int read_environment(wf_slurm *self, const wf_value *env, wf_error *err)
{
    wf_arena *arena = &self->arena;
    wf_value *passed = wf_map(arena);
    WF_EACH(variable, env) {
        if (is_passed(variable->key))
            wf_set(arena, passed, variable->key, variable->value);
    }
    uint64_t step; /* a batch script and salloc's shell have numbers that count down from the top */
    self->env = wf_variable_list(arena, passed);
    self->node_types = wf_array(arena);
    self->search_path = wf_text_at(env, "PATH");
    const char *job = wf_text_at(env, "SLURM_JOB_ID");
    self->allocation = *job ? job : NULL;
    self->is_in_step = self->allocation &&
                       wf_parse_digits(wf_span_of(wf_text_at(env, "SLURM_STEP_ID")), 10, &step) &&
                       step < 0xfffffff0;
    self->srun = wf_find_program(arena, &wf_host_fs, self->search_path, "srun");
    WF_TRY(wf_arena_check(arena, err));
    if (!self->srun)
        return wf_fail(err, WF_ENOTFOUND, "Slurm cannot be used: srun is not on the PATH");
    const char *file = wf_text_at(env, "SLURM_CONF");
    if (*file && access(file, R_OK) < 0) /* Slurm would wait a minute for it */
        return wf_fail_errno(err, "use Slurm with SLURM_CONF=%s", file);
    return WF_OK;
}

static double seconds_of(const wf_value *settings, const char *key, double otherwise)
{
    return wf_find(settings, key) ? wf_number_at(settings, key) : otherwise;
}

int wf_slurm_open(wf_executor **out, const wf_executor_options *options, wf_error *err)
{
    const wf_value *settings = options->settings;
    wf_slurm *self = malloc(sizeof *self);
    if (!self)
        return wf_fail_memory(err);
    const char *program = wf_find(settings, "program") ? wf_text_at(settings, "program") : options->program;
    *self = (wf_slurm){.base = {.name = "slurm",
                                .title = "Slurm",
                                .program = program,
                                .workspaces = wf_get_text(settings, "workspaces"),
                                .silence_seconds = seconds_of(settings, "silence-seconds", 30),
                                .patience_seconds = seconds_of(settings, "patience-seconds", 300),
                                .keeps_local = wf_slurm_keeps_local,
                                .request = wf_slurm_request,
                                .submit = submit,
                                .on_line = wf_slurm_on_line,
                                .status = wf_slurm_status,
                                .finish = wf_slurm_finish,
                                .attach = attach,
                                .close = close_executor},
                       .settings = settings,
                       .watchdog = WF_NO_LAUNCHER};
    if (read_environment(self, options->env, err) < 0 || read_cluster(self, options->stop, err) < 0 ||
        wf_watchdog_start(&self->watchdog, err) < 0 || wf_slurm_queue_start(self, err) < 0) {
        release(self);
        return wf_error_code(err);
    }
    *out = &self->base;
    return WF_OK;
}
