#include "schedule/stub.h"

#include <fnmatch.h>

wf_stubs wf_stubs_make(wf_arena *arena, const wf_value *defined, const wf_value *patterns)
{
    wf_stubs stubs = {WF_NEW_ARRAY(arena, wf_stub, wf_value_count(defined) + wf_value_count(patterns)), 0};
    if (!stubs.items)
        return stubs;
    WF_EACH(entry, defined)
        stubs.items[stubs.count++] =
            (wf_stub){entry->key, wf_value_get(entry->value, "outputs"), wf_value_get(entry->value, "run")};
    WF_EACH(entry, patterns) {
        if (!wf_find(defined, wf_value_text(entry->value)))
            stubs.items[stubs.count++] = (wf_stub){wf_value_text(entry->value), .from_flag = true};
    }
    return stubs;
}

/* A pattern that starts with a kind, as in "job:deploy", matches only that kind. */
static bool matches(const char *pattern, const char *kind, const char *name)
{
    if (wf_starts_with(pattern, kind))
        pattern += strlen(kind);
    return name && (wf_equal_folded(pattern, name) || fnmatch(pattern, name, FNM_CASEFOLD) == 0);
}

static bool matches_action(const char *pattern, wf_arena *scratch, const char *uses)
{
    return uses && (matches(pattern, "action:", uses) ||
                    matches(pattern, "action:", wf_strndup(scratch, uses, strcspn(uses, "@"))));
}

static const wf_stub *use(wf_stub *stub)
{
    atomic_store(&stub->used, true);
    return stub;
}

const wf_stub *wf_stub_for_job(const wf_stubs *stubs, const wf_cell *cell)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    for (size_t i = 0; i < stubs->count; i++) {
        const char *pattern = stubs->items[i].pattern;
        if (matches(pattern, "job:", cell->id) ||
            matches_action(pattern, &scratch, cell->job->uses ? cell->job->uses->text : NULL))
            return use(&stubs->items[i]);
    }
    return NULL;
}

const wf_stub *wf_stub_for_step(const wf_stubs *stubs, const wf_cell *cell, const wf_step *step)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    for (size_t i = 0; i < stubs->count && step->kind <= WF_STEP_USES; i++) {
        const char *pattern = stubs->items[i].pattern;
        const char *names[] = {wf_get_text(step->document, "id"), wf_get_text(step->document, "name")};
        bool found = matches_action(pattern, &scratch, step->uses);
        for (size_t n = 0; n < WF_COUNT(names); n++)
            found |=
                names[n] && (matches(pattern, "step:", names[n]) ||
                             matches(pattern, "step:", wf_format(&scratch, "%s/%s", cell->id, names[n])));
        if (found)
            return use(&stubs->items[i]);
    }
    return NULL;
}
