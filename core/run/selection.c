#include "run/selection.h"

static int unknown_job(wf_arena *arena, const wf_workflow *workflow, const char *id, wf_error *err)
{
    const char *hint = wf_key_hint(arena, wf_value_get(workflow->document, "jobs"), id);
    WF_AUTO_BUF wf_buf all = {0};
    for (size_t i = 0; i < workflow->job_count && all.len < 500; i++)
        wf_buf_printf(&all, "%s%s", i ? ", " : "; its jobs are ", workflow->jobs[i].id);
    return wf_fail(err, WF_EINVAL, "%s has no job '%s'%s", workflow->label, id,
                   *hint ? hint : wf_buf_text(&all));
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
    wf_value *inner = whole ? NULL : wf_array(arena);
    if (inner) {
        wf_extend(arena, inner, choice->inner.jobs);
        wf_push(arena, inner, wf_string(arena, path + length + 1));
    }
    *choice = (wf_choice){.selected = true, .narrow = true, .inner = {inner, true}};
    return WF_OK;
}

int wf_choose_jobs(wf_choice **out, wf_arena *arena, const wf_workflow *workflow, wf_wish wish, wf_error *err)
{
    wf_choice *choices = WF_NEW_ARRAY(arena, wf_choice, workflow->job_count);
    size_t *pending = WF_NEW_ARRAY(arena, size_t, workflow->job_count), count = 0;
    if (!choices || !pending)
        return wf_fail_memory(err);
    WF_EACH(path, wish.jobs)
        WF_TRY(choose_named(choices, arena, workflow, wf_value_text(path->value), err));
    for (size_t i = 0; i < workflow->job_count; i++) {
        if (!wf_value_count(wish.jobs))
            choices[i] = (wf_choice){.selected = true, .narrow = wish.narrow, .inner = {NULL, wish.narrow}};
        if (choices[i].selected)
            pending[count++] = i;
    }
    while (count) {
        const wf_job *job = &workflow->jobs[pending[--count]];
        for (size_t i = 0; i < job->need_count; i++) {
            wf_choice *need = &choices[job->needs[i]];
            if (!need->selected)
                pending[count++] = job->needs[i];
            need->selected = need->has_dependants = true;
            need->inner.jobs = NULL; /* a call that is needed runs whole */
        }
    }
    *out = choices;
    return wf_arena_check(arena, err);
}

static const wf_value *value_in(const wf_value *cell, const char *key)
{
    const wf_value *matrix = wf_value_get(cell, "matrix");
    return wf_find(matrix, key) ? wf_value_get(matrix, key) : wf_dig(matrix, key);
}

static const wf_value *matching(wf_arena *arena, const wf_entry *wanted, const wf_value *cell)
{
    const wf_value *actual = value_in(cell, wanted->key);
    WF_EACH(value, actual && wf_is_scalar(actual) ? wanted->value : NULL) {
        if (wf_loosely_equal(wf_stringify(arena, actual), value->value) ||
            (actual->kind == WF_NUMBER && wf_value_length(value->value) &&
             wf_loosely_equal(actual, value->value)))
            return value->value;
    }
    return NULL;
}

const wf_value *wf_filter_cells(wf_filter *filter, wf_arena *arena, const wf_strategy *strategy, bool narrow)
{
    wf_value *relevant = wf_object(arena), *indexes = wf_array(arena);
    WF_EACH(wanted, narrow ? filter->wanted : NULL) {
        WF_EACH(cell, strategy->cells) {
            if (value_in(cell->value, wanted->key))
                wf_set(arena, relevant, wanted->key, wanted->value);
        }
    }
    for (size_t i = 0; i < wf_value_count(strategy->cells); i++) {
        const wf_value *cell = wf_value_at(strategy->cells, i);
        bool kept = true;
        WF_EACH(wanted, relevant)
            kept &= matching(arena, wanted, cell) != NULL;
        if (!kept)
            continue;
        wf_push(arena, indexes, wf_number(arena, (double)i));
        WF_EACH(wanted, relevant)
            wf_set(arena, filter->found,
                   wf_format(arena, "%s=%s", wanted->key, wf_value_text(matching(arena, wanted, cell))),
                   NULL);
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
    name = *name ? name : job->id;
    *out = *label && !self_describing ? wf_format(arena, "%s (%s)", name, label) : name;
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

/* A label names a system by one of its words: "windows-2022", "self-hosted-macos", "windows.g5.xlarge". */
static bool is_foreign(const char *label)
{
    bool foreign = false;
    for (const char *word = label; *word;) {
        size_t length = 0;
        while (wf_is_letter(word[length]))
            length++;
        wf_span span = {word, length};
        if (!wf_compare_folded(span, wf_span_of("linux")) || !wf_compare_folded(span, wf_span_of("ubuntu")))
            return false;
        foreign |=
            !wf_compare_folded(span, wf_span_of("windows")) || !wf_compare_folded(span, wf_span_of("macos"));
        word += WF_MAX(length, 1);
    }
    return foreign;
}

int wf_foreign_label(const char **label, wf_arena *arena, const wf_job *job, const wf_scope *scope,
                     wf_error *err)
{
    const wf_value *runs_on;
    *label = NULL;
    WF_TRY(wf_expand(&runs_on, arena, job->runs_on, scope, err));
    const wf_value *labels = wf_kind_of(runs_on) == WF_OBJECT ? wf_value_get(runs_on, "labels") : runs_on;
    if (job->runs_on && !wf_value_count(runs_on) &&
        !*wf_to_text(arena, wf_is_scalar(runs_on) ? runs_on : NULL)) {
        wf_error_set(err, WF_EINVAL, "'runs-on' names no runner");
        return wf_wrap_pos(err, job->runs_on->pos);
    }
    if (is_foreign(wf_value_text(labels)))
        *label = wf_value_text(labels);
    WF_EACH(entry, labels) {
        if (is_foreign(wf_value_text(entry->value)))
            *label = wf_value_text(entry->value);
    }
    return WF_OK;
}
