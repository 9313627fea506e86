/* The parts of value.h for owned values, which have an arena of their own. */
#include "base/value.h"

#include <stdlib.h>

/* An owned value. Callers hold a pointer to `root`, which must therefore come first. */
typedef struct owned {
    wf_value root;
    wf_arena arena;
} owned;

wf_value *wf_owned_new(void)
{
    owned *box = calloc(1, sizeof *box);
    if (!box)
        return NULL;
    box->root.kind = WF_OBJECT;
    return &box->root;
}

wf_arena *wf_owned_arena(wf_value *value)
{
    return &((owned *)value)->arena;
}

int wf_owned_copy(wf_value **out, const wf_value *value, wf_error *err)
{
    wf_value *root = wf_owned_new();
    if (!root)
        return wf_fail_memory(err);
    const wf_value *copy = wf_value_copy(wf_owned_arena(root), value);
    if (wf_owned_arena(root)->failed) {
        wf_value_free(root);
        return wf_fail_memory(err);
    }
    *root = copy ? *copy : (wf_value){.kind = WF_NULL};
    *out = root;
    return WF_OK;
}

void wf_value_free(wf_value *value)
{
    if (!value)
        return;
    wf_arena_free(wf_owned_arena(value));
    free(value);
}

void wf_value_release(wf_value **value)
{
    wf_value_free(*value);
}
