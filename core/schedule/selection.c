#include "schedule/selection.h"

#include <inttypes.h>

static int unknown_job(wf_arena *arena, const wf_workflow *workflow, const char *id, wf_error *err)
{
    const wf_value *jobs = wf_value_get(workflow->document, "jobs");
    return wf_fail(err, WF_EINVAL, "%s has no job '%s'%s; its jobs are %s", workflow->label, id,
                   wf_key_hint(arena, jobs, id), wf_key_list(arena, jobs));
}

static int choose_named(wf_choice *choices, wf_arena *arena, const wf_workflow *workflow, const char *path,
                        wf_error *err)
{
    size_t length = strcspn(path, "/");
    const char *id = wf_strndup(arena, path, length);
    const wf_job *job = wf_workflow_job(workflow, id);
    if (!job)
        return unknown_job(arena, workflow, id, err);
    if (path[length] && !job->called)
        return wf_fail(err, WF_EINVAL, "the job '%s' calls no workflow that is at hand, so there is no '%s'",
                       id, path);
    wf_choice *choice = &choices[job - workflow->jobs];
    bool whole = !path[length] || (choice->selected && !choice->inner.jobs);
    wf_value *inner = NULL;
    if (!whole) {
        inner = wf_array(arena);
        wf_extend(arena, inner, choice->inner.jobs);
        wf_push(arena, inner, wf_string(arena, path + length + 1));
    }
    *choice = (wf_choice){.selected = true, .narrow = true, .inner = {.jobs = inner, .narrow = true}};
    return WF_OK;
}

int wf_choose_jobs(wf_choice **out, wf_arena *arena, const wf_workflow *workflow, wf_job_selection selection,
                   wf_error *err)
{
    wf_choice *choices = WF_NEW_ARRAY(arena, wf_choice, workflow->job_count);
    size_t *pending = WF_NEW_ARRAY(arena, size_t, workflow->job_count);
    size_t count = 0;
    if (!choices || !pending)
        return wf_fail_memory(err);
    WF_EACH(path, selection.jobs)
        WF_TRY(choose_named(choices, arena, workflow, wf_value_text(path->value), err));
    for (size_t i = 0; i < workflow->job_count; i++) {
        if (!wf_value_count(selection.jobs))
            choices[i] =
                (wf_choice){.selected = true, .narrow = selection.narrow, .inner.narrow = selection.narrow};
        if (choices[i].selected)
            pending[count++] = i;
    }
    while (count) {
        const wf_job *job = &workflow->jobs[pending[--count]];
        for (size_t i = 0; i < job->need_count; i++) {
            wf_choice *need = &choices[job->needs[i]];
            if (!need->selected)
                pending[count++] = job->needs[i];
            need->selected = true;
            need->has_dependants = true;
            need->inner.jobs = NULL; /* a call that is needed runs whole */
        }
    }
    *out = choices;
    return wf_arena_check(arena, err);
}

bool wf_is_among_jobs(const char *id, const wf_value *jobs)
{
    WF_EACH(job, jobs) {
        wf_span name = wf_value_span(job->value);
        if (strlen(id) >= name.len && wf_compare_folded((wf_span){id, name.len}, name) == 0 &&
            (!id[name.len] || id[name.len] == '/'))
            return true;
    }
    return !wf_value_count(jobs);
}

void wf_add_with_callers(wf_arena *arena, wf_value *ids, const char *id)
{
    for (wf_span rest = wf_span_of(id), part; wf_split(&rest, '/', &part);)
        wf_set(arena, ids, wf_strndup(arena, id, (size_t)(part.ptr - id) + part.len), NULL);
}

/* Looks up a key of --matrix, which may be a dotted path into an object and may have any case. Stored objects
 * tell cases apart, so wf_dig will not do. */
static const wf_value *matrix_value(const wf_value *matrix, const char *key)
{
    WF_EACH(entry, matrix) {
        if (entry->key && wf_equal_folded(entry->key, key))
            return entry->value;
    }
    const char *dot = strchr(key, '.');
    if (!dot)
        return NULL;
    WF_EACH(entry, matrix) {
        if (entry->key && !wf_compare_folded(wf_span_of(entry->key), (wf_span){key, (size_t)(dot - key)}))
            return matrix_value(entry->value, dot + 1);
    }
    return NULL;
}

static const wf_value *value_in(const wf_value *cell, const char *key)
{
    return matrix_value(wf_value_get(cell, "matrix"), key);
}

/* Gives the one of `values` that `actual` equals, or NULL. The number 3.1 also equals the text "3.10". */
static const wf_value *find_equal(const wf_value *actual, const wf_value *values)
{
    if (!actual || !wf_is_scalar(actual))
        return NULL;
    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_EACH(value, values) {
        if (wf_loosely_equal(wf_stringify(&scratch, actual), value->value) ||
            (actual->kind == WF_NUMBER && wf_value_length(value->value) &&
             wf_loosely_equal(actual, value->value)))
            return value->value;
    }
    return NULL;
}

/* Gives the one of a key's wanted values that the cell has, or NULL. */
static const wf_value *matching(const wf_entry *wanted, const wf_value *cell)
{
    return find_equal(value_in(cell, wanted->key), wanted->value);
}

bool wf_matrix_matches(const wf_value *matrix, const char *key, const wf_value *values)
{
    return find_equal(matrix_value(matrix, key), values) != NULL;
}

/* Tells whether one of the cells has the key. With an `id`, only that job's cells count. */
static bool any_has_key(const wf_value *cells, const char *id, const char *key)
{
    WF_EACH(cell, cells) {
        if ((!id || wf_streq(wf_text_at(cell->value, "id"), id)) && value_in(cell->value, key))
            return true;
    }
    return false;
}

/* Tells whether `name` is what follows a workflow's name in that of a job of a set. */
static bool is_local_name(const char *whole, const char *name)
{
    for (const char *rest = whole; (rest = strstr(rest, " / ")); rest++)
        if (wf_equal_folded(rest + strlen(" / "), name))
            return true;
    return false;
}

static bool is_named(const wf_value *cell, const wf_value *jobs)
{
    const char *id = wf_text_at(cell, "id");
    const char *name = wf_text_at(cell, "name");
    bool is_in_set = wf_find(cell, "workflow") && strchr(id, '/');
    WF_EACH(job, jobs) {
        const char *wanted = wf_value_text(job->value);
        if (wf_equal_folded(name, wanted) || (is_in_set && is_local_name(name, wanted)))
            return true;
    }
    return wf_is_among_jobs(id, jobs) || (is_in_set && wf_is_among_jobs(strchr(id, '/') + 1, jobs));
}

static const wf_value *caller_of(const wf_value *cell, const wf_value *cells)
{
    char number[WF_NUMBER_SIZE];
    double caller = wf_number_at(cell, "caller");
    if (caller <= 0 || caller >= wf_number_at(cell, "job"))
        return NULL;
    return wf_value_get(cells, wf_number_text(number, caller, 15));
}

bool wf_is_chosen(const wf_value *cell, const wf_value *cells, const wf_value *jobs, const wf_value *matrix)
{
    if (!is_named(cell, jobs))
        return false;
    bool has_a_key = false;
    for (const wf_value *level = cell; level; level = caller_of(level, cells)) {
        if (!wf_value_count(wf_value_get(level, "matrix")))
            continue;
        WF_EACH(wanted, matrix) {
            if (matching(wanted, level))
                has_a_key = true;
            else if (value_in(level, wanted->key) || any_has_key(cells, wf_text_at(level, "id"), wanted->key))
                return false;
        }
    }
    if (has_a_key)
        return true;
    WF_EACH(wanted, matrix) {
        if (!wf_value_count(jobs) || !any_has_key(cells, NULL, wanted->key))
            return false;
    }
    return true;
}

static bool names_a_cell(wf_arena *arena, const wf_value *name, const wf_value *cells)
{
    wf_value *only = wf_array(arena);
    wf_push(arena, only, name);
    WF_EACH(cell, cells) {
        if (is_named(cell->value, only))
            return true;
    }
    return false;
}

int wf_check_chosen(const wf_value *cells, const wf_value *jobs, const wf_value *matrix, uint64_t run,
                    wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *ids = wf_object(&arena);
    wf_value *names = wf_map(&arena);
    bool is_any_chosen = !wf_value_count(matrix);
    WF_EACH(cell, cells) {
        wf_set(&arena, ids, wf_text_at(cell->value, "id"), NULL);
        if (is_named(cell->value, jobs))
            wf_set(&arena, names, wf_format(&arena, "'%s'", wf_text_at(cell->value, "name")), NULL);
        if (!is_any_chosen)
            is_any_chosen = wf_is_chosen(cell->value, cells, jobs, matrix);
    }
    WF_EACH(job, jobs) {
        const char *name = wf_value_text(job->value);
        if (!names_a_cell(&arena, job->value, cells))
            return wf_fail(err, WF_ENOTFOUND, "run %" PRIu64 " has no job '%s'%s; its jobs are %s", run, name,
                           wf_key_hint(&arena, ids, name), wf_key_list(&arena, ids));
    }
    if (!is_any_chosen)
        return wf_fail(err, WF_ENOTFOUND, "no job of run %" PRIu64 " matches --matrix; it has %s", run,
                       wf_key_list(&arena, names));
    return WF_OK;
}

/* Gives those of the wanted keys that some cell of the matrix has, with their wanted values. */
static const wf_value *keys_in_matrix(const wf_filter *filter, wf_arena *arena, const wf_strategy *strategy)
{
    wf_value *keys = wf_object(arena);
    WF_EACH(wanted, filter->wanted) {
        WF_EACH(cell, strategy->cells) {
            if (value_in(cell->value, wanted->key))
                wf_set(arena, keys, wanted->key, wanted->value);
        }
    }
    return keys;
}

static bool matches_all(const wf_value *keys, const wf_value *cell)
{
    WF_EACH(wanted, keys) {
        if (!matching(wanted, cell))
            return false;
    }
    return true;
}

const wf_value *wf_filter_cells(wf_filter *filter, wf_arena *arena, const wf_strategy *strategy, bool narrow)
{
    const wf_value *keys = NULL;
    if (narrow)
        keys = keys_in_matrix(filter, arena, strategy);
    wf_value *indexes = wf_array(arena);
    for (size_t i = 0; i < wf_value_count(strategy->cells); i++) {
        const wf_value *cell = wf_value_at(strategy->cells, i);
        if (!matches_all(keys, cell))
            continue;
        wf_push(arena, indexes, wf_number(arena, (double)i));
        WF_EACH(wanted, keys)
            wf_set(arena, filter->found,
                   wf_format(arena, "%s=%s", wanted->key, wf_value_text(matching(wanted, cell))), NULL);
    }
    return indexes;
}

int wf_filter_check(const wf_filter *filter, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_EACH(wanted, filter->wanted) {
        WF_EACH(value, wanted->value) {
            const char *pair = wf_format(&scratch, "%s=%s", wanted->key, wf_value_text(value->value));
            if (!wf_find(filter->found, pair))
                return wf_fail(err, WF_EINVAL, "--matrix %s selects no cell%s; `wfrun plan` lists the cells",
                               pair,
                               wf_value_count(filter->wanted) > 1 ? " together with the other values" : "");
        }
    }
    return WF_OK;
}

int wf_cell_name(const char **out, wf_arena *arena, const wf_job *job, const wf_value *cell,
                 const wf_scope *scope, wf_error *err)
{
    const char *name = "", *label = wf_text_at(cell, "label");
    int status = wf_expand_text(&name, arena, job->name, scope, err);
    bool self_describing = *name && wf_kind_of(job->name) == WF_TEMPLATE;
    if (!*name)
        name = job->id;
    if (*label && !self_describing)
        name = wf_format(arena, "%s (%s)", name, label);
    *out = name;
    return status;
}

wf_value *wf_cell_contexts(wf_arena *arena, const wf_value *job_contexts, const wf_strategy *strategy,
                           size_t index)
{
    wf_value *contexts = wf_object_clone(arena, job_contexts);
    wf_set(arena, contexts, "matrix", wf_value_get(wf_value_at(strategy->cells, index), "matrix"));
    wf_set(arena, contexts, "strategy", wf_strategy_context(arena, strategy, index));
    return contexts;
}
