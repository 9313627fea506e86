#include "job/precheck.h"

#include "job/actions/internal.h"
#include "job/context_parts.h"
#include "model/secrets.h"
#include "remote/remote.h"

#include <strings.h>

/* The cell that is being checked. */
typedef struct precheck {
    wf_session *session;
    const wf_run_config *config;
    const wf_cell *cell;
    wf_arena *arena;
    wf_stubs stubs; /* a copy, so that asking marks none as used */
    wf_scope scope;
} precheck;

static precheck start(wf_arena *arena, wf_session *session, const wf_cell *cell)
{
    const wf_run_config *config = wf_session_config(session);
    wf_value *contexts = wf_object_clone(arena, cell->contexts);
    wf_value *github = wf_object_clone(arena, wf_value_get(contexts, "github"));
    wf_value *secrets = wf_object_clone(arena, cell->secrets);
    wf_set_text(arena, github, "token", WF_PLACEHOLDER_PREFIX); /* the job will have some token */
    wf_set_text(arena, secrets, "GITHUB_TOKEN", WF_PLACEHOLDER_PREFIX);
    wf_set(arena, contexts, "github", github);
    wf_set(arena, contexts, "secrets", secrets);
    wf_set(arena, contexts, "runner", wf_runner_context(arena, config, NULL));
    return (precheck){.session = session,
                      .config = config,
                      .cell = cell,
                      .arena = arena,
                      .stubs = wf_remote_copy_stubs(arena, config),
                      .scope = {.contexts = contexts, .success = true}};
}

static bool is_sure_to_run(const precheck *check, const wf_step *step)
{
    static const char *const changing[] = {"steps", "env", "job", "secrets"};
    if (step->condition.function || wf_stub_for_step(&check->stubs, check->cell, step))
        return false;
    for (size_t i = 0; i < WF_COUNT(changing); i++)
        if (wf_tree_reads(step->condition.expression, changing[i]))
            return false;
    bool holds = false;
    wf_error unknown; /* as that of hashFiles() is */
    return wf_condition_eval(&holds, check->arena, step->condition.expression, &check->scope, &unknown) ==
               0 &&
           holds;
}

/* Tells whether no other cell of the job has been warned of this. */
static bool is_new(const precheck *check, const char *kind, const char *name)
{
    return wf_session_is_first(check->session,
                               wf_format(check->arena, "%s %s %s", check->cell->id, kind, name));
}

static void warn(const precheck *check, const char *message)
{
    wf_value *event = wf_event(check->arena, "warning");
    wf_set_text(check->arena, event, "message", wf_format(check->arena, "%s: %s", check->cell->id, message));
    wf_set(check->arena, event, "early", wf_bool(true));
    wf_session_emit(check->session, event);
}

/* Finds what an `env` reads. A variable that a condition looks at may well be empty, and so may its sources.
 */
static void read_env(wf_key_reads *reads, const wf_value *env, const wf_key_reads *in_conditions)
{
    WF_EACH(entry, env) {
        bool is_tested = entry->key && wf_find(in_conditions->tested, entry->key);
        wf_find_key_reads(reads, entry->value, is_tested);
    }
}

/* Gives the keys of a context that the cell is sure to use as they are, as the keys of an object. */
static const wf_value *used_keys(const precheck *check, const char *context)
{
    const wf_job *job = check->cell->job;
    const wf_step *end = job->steps.items + job->steps.count;
    wf_key_reads reads = wf_key_reads_of(check->arena, context);
    reads.scope = &check->scope;
    wf_key_reads in_conditions = wf_key_reads_of(check->arena, "env");
    wf_find_key_reads(&reads, job->condition.expression, true);
    for (const wf_step *step = job->steps.items; step < end; step++) {
        wf_find_key_reads(&in_conditions, step->condition.expression, true);
        wf_find_key_reads(&reads, step->condition.expression, true);
    }
    read_env(&reads, check->cell->workflow->env, &in_conditions);
    read_env(&reads, job->env, &in_conditions);
    wf_find_key_reads(&reads, wf_pick(check->arena, job->document, "container services"), false);
    for (const wf_step *step = job->steps.items; step < end; step++) {
        if (!is_sure_to_run(check, step))
            continue;
        read_env(&reads, step->env, &in_conditions);
        wf_find_key_reads(&reads, step->run, false);
        wf_find_key_reads(&reads, step->with, false);
    }
    return wf_key_reads_untested(&reads);
}

/* Turns the names of a cell's secrets into those of the run's that its callers pass for them. One that a
 * caller does not pass is empty on GitHub too. */
static const wf_value *as_given_names(const precheck *check, const wf_value *names)
{
    const char *id = check->cell->id;
    for (const char *slash; (slash = strrchr(id, '/'));) {
        id = wf_strndup(check->arena, id, (size_t)(slash - id));
        const wf_workflow *workflow = check->config->input.workflow;
        const wf_job *caller = wf_job_by_path(&workflow, id);
        if (!caller)
            return NULL;
        if (wf_kind_of(caller->secrets) == WF_STRING) /* secrets: inherit */
            continue;
        wf_key_reads reads = wf_key_reads_of(check->arena, "secrets");
        WF_EACH(name, names)
            wf_find_key_reads(&reads, wf_value_get(caller->secrets, name->key), false);
        names = wf_key_reads_untested(&reads);
    }
    return names;
}

/* Warns of those `names` that `given` lacks. `kind` is "secret" or "var", which is also the flag's name.
 * `file` may hold them, or is NULL. */
static void warn_of_missing(const precheck *check, const char *kind, const wf_value *names,
                            const wf_value *given, const char *file)
{
    WF_AUTO_BUF wf_buf listed = {0};
    WF_AUTO_BUF wf_buf flags = {0};
    size_t count = 0;
    WF_EACH(name, names) {
        if (wf_find(given, name->key) || !is_new(check, kind, name->key))
            continue;
        wf_buf_printf(&listed, "%s%s%s", count++ ? ", " : "", name->key,
                      wf_key_hint(check->arena, given, name->key));
        wf_buf_printf(&flags, " --%s ", kind);
        wf_shell_quote(&flags, name->key);
        if (wf_streq(kind, "var"))
            wf_buf_puts(&flags, "=VALUE");
    }
    if (!count)
        return;
    if (file) {
        wf_buf_puts(&flags, ", or --secret-file ");
        wf_shell_quote(&flags, file);
        wf_buf_puts(&flags, ", which this run does not read unasked");
    }
    warn(check, wf_format(check->arena, "the %s%s %s will be empty. Add%s", kind, count == 1 ? "" : "s",
                          wf_buf_text(&listed), wf_buf_text(&flags)));
}

void wf_precheck_values(wf_session *session, const wf_cell *cell)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    precheck check = start(&arena, session, cell);
    if (wf_stub_for_job(&check.stubs, cell))
        return;
    warn_of_missing(&check, "secret", as_given_names(&check, used_keys(&check, "secrets")),
                    check.config->input.secrets, check.config->unread_secrets);
    warn_of_missing(&check, "var", used_keys(&check, "vars"), wf_value_get(cell->contexts, "vars"), NULL);
}

/* Gives the program that runs a step, if that is known before it starts; or NULL. */
static const char *interpreter_of(const precheck *check, const wf_frame *frame, const wf_step *step)
{
    const wf_job_run *job = frame->sequence->job;
    for (const wf_action_run *use = frame->action_runs; use; use = use->next)
        if (use->step == step && use->action && use->action->kind == WF_ACTION_JAVASCRIPT)
            return "node";
    if (!step->run || wf_kind_of(step->run) == WF_ARRAY || wf_kind_of(step->run) == WF_FUNCTION)
        return NULL;
    const char *shell = job->shell;
    wf_error unknown;
    if (wf_expand_text(&shell, check->arena, step->shell, &check->scope, &unknown) < 0 || !shell)
        return NULL;
    return wf_strndup(check->arena, shell, strcspn(shell, " "));
}

static bool has_program(const precheck *check, const wf_job_run *job, const char *name)
{
    const char *path = wf_format(check->arena, "%s:%s:%s", job->places.tool_path,
                                 wf_text_at(job->places.env, "PATH"), wf_text_at(job->sequence.env, "PATH"));
    return wf_find_program(check->arena, &job->place->fs, path, name);
}

/* Tells whether an action finds no Node.js of any version. A container gets a copy of this machine's. */
static bool lacks_node(const precheck *check, const wf_job_run *job)
{
    static const unsigned majors[] = {12, 16, 20, 24};
    if (job->places.container || has_program(check, job, "node"))
        return false;
    for (size_t i = 0; i < WF_COUNT(majors); i++)
        if (wf_node_in_tool_cache(check->arena, &job->place->fs, wf_value_get(job->contexts, "runner"),
                                  majors[i]) ||
            wf_node_on_machine(check->arena, &job->place->fs, check->config->net.env, majors[i]))
            return false;
    return true;
}

/* Tells whether a step before `last` names one of two things, and so may be there to install it. */
static bool is_named_before(const wf_step *first, const wf_step *last, const char *name,
                            const char *other_name)
{
    for (const wf_step *step = first; step < last; step++) {
        const char *text = step->uses ? step->uses : wf_value_span(step->run).ptr;
        if (wf_kind_of(step->run) == WF_FUNCTION || strstr(text, "./") || strstr(text, ".sh") ||
            strcasestr(text, name) || strcasestr(text, other_name))
            return true;
    }
    return false;
}

/* Gives the product whose program a step needs and the job lacks, or NULL. These are the ones that GitHub's
 * runners come with, so that workflows rarely install them. */
static const char *missing_product(const precheck *check, const wf_job_run *job, const char *program)
{
    if (wf_streq(program, "node") && lacks_node(check, job))
        return "Node.js";
    if (wf_streq(program, "pwsh") && !has_program(check, job, program))
        return "PowerShell";
    if (wf_streq(program, "python") && !has_program(check, job, program) &&
        !has_program(check, job, "python3"))
        return "Python";
    return NULL;
}

void wf_precheck_programs(const wf_frame *frame)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_job_run *job = frame->sequence->job;
    const wf_steps *steps = &job->cell->job->steps;
    precheck check = start(&arena, job->session, job->cell);
    for (const wf_step *step = steps->items; step < steps->items + steps->count; step++) {
        const char *program = interpreter_of(&check, frame, step);
        const char *product = missing_product(&check, job, program);
        if (!product || !is_sure_to_run(&check, step) ||
            is_named_before(steps->items, step, program, product) || !is_new(&check, "program", program))
            continue;
        const char *remedy = job->places.container ? "Use an image that has it" : "Install it";
        warn(&check,
             wf_format(&arena, "the step at %s needs %s, and the job's PATH has no %s. %s, or add --stub",
                       wf_pos_text(&arena, wf_pos_of(step->document)), product, program, remedy));
    }
}
