#include "schedule/stub.h"

#include <fnmatch.h>

wf_stubs wf_stubs_make(wf_arena *arena, const wf_value *defined, const wf_value *patterns)
{
    wf_stubs stubs = {.items =
                          WF_NEW_ARRAY(arena, wf_stub, wf_value_count(defined) + wf_value_count(patterns))};
    if (!stubs.items)
        return stubs;
    WF_EACH(entry, defined)
        stubs.items[stubs.count++] = (wf_stub){.pattern = entry->key,
                                               .outputs = wf_value_get(entry->value, "outputs"),
                                               .run = wf_value_get(entry->value, "run")};
    WF_EACH(entry, patterns) {
        if (!wf_find(defined, wf_value_text(entry->value)))
            stubs.items[stubs.count++] = (wf_stub){.pattern = wf_value_text(entry->value), .from_flag = true};
    }
    return stubs;
}

/* Tells whether a pattern matches `name`, which may be NULL. One that starts with a kind, as in "job:deploy",
 * matches only that kind. */
static bool matches(const char *pattern, const char *kind, const char *name)
{
    if (wf_starts_with(pattern, kind))
        pattern += strlen(kind);
    return name && (wf_equal_folded(pattern, name) || fnmatch(pattern, name, FNM_CASEFOLD) == 0);
}

/* Tells whether a pattern matches `uses`, with or without its ref. */
static bool matches_action(const char *pattern, wf_arena *scratch, const char *uses)
{
    return uses && (matches(pattern, "action:", uses) ||
                    matches(pattern, "action:", wf_strndup(scratch, uses, strcspn(uses, "@"))));
}

static const wf_stub *mark_used(wf_stub *stub)
{
    atomic_store(&stub->used, true);
    return stub;
}

/* Gives the cell's id as it would be if its workflow ran in a set rather than alone, or the other way round.
 * Which of the two it does depends on the files that have changed, and a stub must not. */
static const char *other_id(const wf_stubs *stubs, wf_arena *scratch, const wf_cell *cell)
{
    if (stubs->lone_workflow)
        return wf_format(scratch, "%s/%s", stubs->lone_workflow, cell->id);
    return wf_local_id(cell->member, cell->id);
}

const wf_stub *wf_stub_for_job(const wf_stubs *stubs, const wf_cell *cell)
{
    if (cell->job->member) /* a pattern that was meant for a job must not stand in for a whole workflow */
        return NULL;
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *uses = cell->job->uses ? cell->job->uses->text : NULL;
    for (size_t i = 0; i < stubs->count; i++) {
        const char *pattern = stubs->items[i].pattern;
        if (matches(pattern, "job:", cell->id) || matches(pattern, "job:", other_id(stubs, &scratch, cell)) ||
            matches_action(pattern, &scratch, uses))
            return mark_used(&stubs->items[i]);
    }
    return NULL;
}

/* Tells whether a pattern matches a step's id or name (may be NULL), alone or after either id of its job. */
static bool matches_step(const char *pattern, wf_arena *scratch, const char *const ids[2], const char *name)
{
    return name && (matches(pattern, "step:", name) ||
                    matches(pattern, "step:", wf_format(scratch, "%s/%s", ids[0], name)) ||
                    matches(pattern, "step:", wf_format(scratch, "%s/%s", ids[1], name)));
}

const wf_stub *wf_stub_for_step(const wf_stubs *stubs, const wf_cell *cell, const wf_step *step)
{
    if (step->kind > WF_STEP_USES || !stubs->count)
        return NULL;
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *const ids[] = {cell->id, other_id(stubs, &scratch, cell)};
    for (size_t i = 0; i < stubs->count; i++) {
        const char *pattern = stubs->items[i].pattern;
        if (matches_action(pattern, &scratch, step->uses) ||
            matches_step(pattern, &scratch, ids, wf_get_text(step->document, "id")) ||
            matches_step(pattern, &scratch, ids, wf_get_text(step->document, "name")))
            return mark_used(&stubs->items[i]);
    }
    return NULL;
}
