#include "model/workflow.h"

#include "model/inputs.h"
#include "model/matrix.h"
#include "model/workflow_schema.h"

const wf_job *wf_workflow_job(const wf_workflow *workflow, const char *id)
{
    const wf_value *jobs = wf_value_get(workflow->document, "jobs");
    const wf_entry *entry = wf_find(jobs, id);
    if (!entry)
        return NULL;
    return &workflow->jobs[entry - wf_entries(jobs)];
}

bool wf_workflow_takes(const wf_workflow *workflow, const char *event)
{
    return !workflow->triggers || wf_find(workflow->triggers, event);
}

const wf_value *wf_workflow_inputs(const wf_workflow *workflow, const char *event)
{
    if (workflow->inputs)
        return workflow->inputs;
    return wf_value_get(wf_value_get(workflow->triggers, event), "inputs");
}

/* Whether a job without a cache-mode may save. On any other event, someone without write access can start a
 * run in the default branch's scope. */
static bool saves_by_default(const char *event)
{
    return wf_word_in(event, "push schedule workflow_dispatch repository_dispatch delete registry_package "
                             "page_build pull_request pull_request_review pull_request_review_comment "
                             "merge_group release create deployment deployment_status workflow_call");
}

wf_cache_access wf_workflow_cache_access(const wf_workflow *workflow, const char *job_path, const char *event)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_cache_access access = {.may_restore = true, .may_save = true};
    bool is_declared = false;
    for (wf_span rest = wf_span_of(job_path), id; workflow && wf_split(&rest, '/', &id);) {
        const wf_job *job = wf_workflow_job(workflow, wf_strndup(&arena, id.ptr, id.len));
        if (!job)
            break;
        const char *mode = wf_get_text(job->document, "cache-mode");
        if (!mode)
            mode = wf_text_at(workflow->document, "cache-mode");
        if (*mode)
            is_declared = true;
        if (wf_word_in(mode, "write-only none"))
            access.may_restore = false;
        if (wf_word_in(mode, "read none"))
            access.may_save = false;
        workflow = job->called;
    }
    if (!is_declared)
        access.may_save = saves_by_default(event);
    return access;
}

static const wf_value *build_outputs(wf_arena *arena, const wf_workflow *workflow)
{
    const wf_value *declared = wf_value_get(workflow->document, "outputs");
    if (!declared)
        declared = wf_dig(workflow->triggers, "workflow_call.outputs");
    wf_value *outputs = wf_object(arena);
    WF_EACH(entry, declared) {
        const wf_value *value = entry->value;
        if (wf_kind_of(value) == WF_OBJECT)
            value = wf_value_get(value, "value");
        wf_set(arena, outputs, entry->key, value);
    }
    return outputs;
}

static void build_needs(wf_diagnostics *diagnostics, const wf_workflow *workflow, wf_job *job)
{
    const wf_value *needs = wf_value_get(job->document, "needs");
    bool is_single = wf_kind_of(needs) == WF_STRING;
    size_t count = is_single ? 1 : wf_value_count(needs);
    job->needs = WF_NEW_ARRAY(diagnostics->arena, size_t, count);
    wf_value *seen = wf_object(diagnostics->arena);
    for (size_t i = 0; job->needs && i < count; i++) {
        const wf_value *name = is_single ? needs : wf_value_at(needs, i);
        const wf_job *needed = wf_workflow_job(workflow, name->text);
        if (!needed)
            wf_diagnose(
                diagnostics, name->pos, "job '%s' needs '%s', but there is no such job%s", job->id,
                name->text,
                wf_key_hint(diagnostics->arena, wf_value_get(workflow->document, "jobs"), name->text));
        else if (!wf_find(seen, name->text))
            job->needs[job->need_count++] = (size_t)(needed - workflow->jobs);
        wf_set(diagnostics->arena, seen, name->text, NULL);
    }
}

/* Returns a job's strategy: YAML's `strategy`, or one made of the keys that Lua puts on the job itself. */
static const wf_value *gather_strategy(wf_arena *arena, const wf_value *job)
{
    static const char *const keys[] = {"matrix", "shards", "fail-fast", "max-parallel"};
    wf_value *strategy = wf_object(arena);
    for (size_t i = 0; i < WF_COUNT(keys); i++)
        if (wf_value_get(job, keys[i]))
            wf_set(arena, strategy, keys[i], wf_value_get(job, keys[i]));
    if (!wf_value_count(strategy))
        return wf_value_get(job, "strategy");
    strategy->pos = job->pos;
    return strategy;
}

static void build_job(wf_diagnostics *diagnostics, const wf_workflow *workflow, wf_job *job,
                      const wf_entry *entry)
{
    const wf_value *document = entry->value;
    *job = (wf_job){.document = document,
                    .pos = wf_key_pos(entry),
                    .id = entry->key,
                    .condition = wf_condition_of(wf_value_get(document, "if")),
                    .name = wf_value_get(document, "name"),
                    .strategy = gather_strategy(diagnostics->arena, document),
                    .concurrency = wf_value_get(document, "concurrency"),
                    .runs_on = wf_value_get(document, "runs-on"),
                    .timeout_minutes = wf_value_get(document, "timeout-minutes"),
                    .cancel_timeout_minutes = wf_value_get(document, "cancel-timeout-minutes"),
                    .continue_on_error = wf_value_get(document, "continue-on-error"),
                    .env = wf_value_get(document, "env"),
                    .outputs = wf_value_get(document, "outputs"),
                    .defaults = wf_dig(document, "defaults.run"),
                    .steps = wf_steps_build(diagnostics, wf_value_get(document, "steps")),
                    .uses = wf_value_get(document, "uses"),
                    .with = wf_value_get(document, "with"),
                    .secrets = wf_value_get(document, "secrets")};
    wf_check_id(diagnostics, job->pos, "job", job->id);
    build_needs(diagnostics, workflow, job);
    job->known_cells = wf_strategy_check(diagnostics, job->strategy);
}

/* How far the search for cycles has got with one job. */
typedef struct job_mark {
    size_t next_need; /* index into the job's needs */
    size_t from;      /* the job from which the search reached it */
    enum { UNSEEN, OPEN, DONE } state;
} job_mark;

/* Reports a cycle with its path. `start` is the job whose need closes it. */
static void report_cycle(wf_diagnostics *diagnostics, const wf_workflow *workflow, const job_mark *marks,
                         size_t start)
{
    WF_AUTO_BUF wf_buf path = {0};
    size_t at = start;
    do {
        wf_buf_printf(&path, "%s -> ", workflow->jobs[at].id);
        at = workflow->jobs[at].needs[marks[at].next_need - 1];
    } while (at != start && path.len < 500);
    const wf_job *job = &workflow->jobs[start];
    wf_diagnose(diagnostics, wf_pos_of(wf_value_get(job->document, "needs")),
                "jobs need each other in a cycle: %s%s", wf_buf_text(&path), at == start ? job->id : "...");
}

/* Reports jobs that need each other. Searches depth first, without recursion: a chain may be as long as the
 * file allows. */
static void check_cycles(wf_diagnostics *diagnostics, const wf_workflow *workflow)
{
    job_mark *marks = WF_NEW_ARRAY(diagnostics->arena, job_mark, workflow->job_count);
    for (size_t root = 0; marks && root < workflow->job_count; root++) {
        for (size_t at = root; marks[root].state != DONE;) {
            const wf_job *job = &workflow->jobs[at];
            marks[at].state = OPEN;
            if (marks[at].next_need == job->need_count) {
                marks[at].state = DONE;
                at = marks[at].from;
                continue;
            }
            size_t need = job->needs[marks[at].next_need++];
            if (marks[need].state == OPEN) {
                report_cycle(diagnostics, workflow, marks, at);
            } else if (marks[need].state == UNSEEN) {
                marks[need].from = at;
                at = need;
            }
        }
    }
}

/* Reports a workflow in which every job needs another. The cycle or unknown job behind that is reported too,
 * at its own place. */
static void check_start(wf_diagnostics *diagnostics, const wf_workflow *workflow)
{
    for (size_t i = 0; i < workflow->job_count; i++) {
        const wf_value *needs = wf_value_get(workflow->jobs[i].document, "needs");
        if (wf_kind_of(needs) != WF_STRING && !wf_value_count(needs))
            return;
    }
    if (workflow->job_count)
        wf_diagnose(diagnostics, workflow->jobs[0].pos,
                    "no job can start: the workflow must contain at least one job with no dependencies");
}

wf_workflow *wf_workflow_build(wf_diagnostics *diagnostics, const wf_value *document, wf_dialect dialect)
{
    const wf_value *checked = wf_schema_check(diagnostics, document, &wf_workflow_schema, dialect);
    const wf_value *jobs = wf_value_get(checked, "jobs");
    wf_workflow *workflow = WF_NEW(diagnostics->arena, wf_workflow);
    wf_job *list = WF_NEW_ARRAY(diagnostics->arena, wf_job, wf_value_count(jobs));
    if (!checked || !workflow || !list)
        return NULL;
    *workflow =
        (wf_workflow){.document = checked,
                      .dialect = dialect,
                      .name = wf_get_text(checked, "name"),
                      .triggers = wf_triggers_build(diagnostics, wf_value_get(checked, "on")),
                      .env = wf_value_get(checked, "env"),
                      .concurrency = wf_value_get(checked, "concurrency"),
                      .defaults = wf_dig(checked, "defaults.run"),
                      .inputs = wf_value_get(checked, "inputs"),
                      .whole_minutes = dialect == WF_YAML || wf_flag_at(checked, "whole-minute-timeouts"),
                      .jobs = list,
                      .job_count = wf_value_count(jobs)};
    workflow->outputs = build_outputs(diagnostics->arena, workflow);
    wf_inputs_check_definitions(diagnostics, workflow);
    if (jobs && !jobs->count)
        wf_diagnose(diagnostics, jobs->pos, "the workflow needs at least one job");
    for (size_t i = 0; i < workflow->job_count; i++)
        build_job(diagnostics, workflow, &list[i], &wf_entries(jobs)[i]);
    check_start(diagnostics, workflow);
    check_cycles(diagnostics, workflow);
    return workflow;
}

size_t wf_step_index(const wf_steps *steps, const char *name)
{
    for (size_t i = 0; i < steps->count; i++)
        if (wf_equal_folded(steps->items[i].id, name))
            return i;
    for (size_t i = 0; i < steps->count; i++)
        if (wf_equal_folded(wf_value_text(steps->items[i].name), name))
            return i;
    uint64_t number;
    if (wf_parse_digits(wf_span_of(name), 10, &number) && number && number <= steps->count)
        return (size_t)number - 1;
    return steps->count;
}

void wf_add_step_names(wf_arena *arena, wf_value *names, const wf_steps *steps)
{
    for (size_t i = 0; i < steps->count; i++) {
        const wf_step *step = &steps->items[i];
        const char *name = wf_get_text(step->document, "id");
        if (!name && step->name)
            name = wf_value_text(step->name);
        if (name) {
            wf_set(arena, names, wf_format(arena, "'%s'", name), NULL);
            continue;
        }
        const char *work = step->uses;
        if (!work)
            work = wf_kind_of(step->run) == WF_FUNCTION ? "a function" : wf_join_lines(arena, step->run);
        work = wf_excerpt(arena, (wf_span){work, strcspn(work, "\n")}, 30);
        wf_set(arena, names, wf_format(arena, *work ? "%zu (%s)" : "%zu%s", i + 1, work), NULL);
    }
}

const wf_job *wf_job_by_path(const wf_workflow **workflow, const char *id)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_job *job = NULL;
    for (wf_span rest = wf_span_of(id), part; wf_split(&rest, '/', &part);) {
        if (job)
            *workflow = job->called;
        if (!*workflow)
            return NULL;
        job = wf_workflow_job(*workflow, wf_strndup(&arena, part.ptr, part.len));
        if (!job)
            return NULL;
    }
    return job;
}
