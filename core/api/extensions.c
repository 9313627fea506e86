/* Adds the host's actions and primitives to an engine. */
#include "api/internal.h"

#include "base/api_scope.h"
#include "job/actions/extension.h"
#include "lua/scripting.h"

#include <stdlib.h>

/* Puts an extension at the head of the engine's list, which other threads may read or add to meanwhile. */
static int add(wf_engine *engine, const char *name, const wf_extension *fields, wf_error *err)
{
    size_t size = strlen(name) + 1;
    wf_extension *added = malloc(sizeof *added + size);
    if (!added)
        return wf_fail_memory(err);
    *added = *fields;
    memcpy(added->name, name, size);
    added->next = atomic_load(&engine->extensions);
    while (!wf_extension_find(added->next, name, added->is_action))
        if (atomic_compare_exchange_weak(&engine->extensions, &added->next, added))
            return WF_OK;
    free(added);
    return wf_fail(err, WF_EEXISTS, "the engine has '%s' already", name);
}

int wf_engine_add_action(wf_engine *engine, const char *name, wf_call_cb callback, void *user, wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, engine);
    WF_NEED(err, name);
    WF_NEED(err, callback);
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_reference as_used;
    bool fits = wf_reference_parse(&as_used, &arena, wf_format(&arena, "%s@ref", name)) &&
                as_used.repository && wf_streq(name, wf_path_join(&arena, as_used.repository, as_used.path));
    WF_TRY(wf_arena_check(&arena, err));
    if (!fits)
        return wf_fail(err, WF_EINVAL, "an action's name is OWNER/NAME, without a ref, not '%s'", name);
    return add(engine, name, &(wf_extension){.is_action = true, .callback = callback, .user = user}, err);
}

int wf_engine_add_primitive(wf_engine *engine, const char *name, wf_call_cb callback, void *user,
                            wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, engine);
    WF_NEED(err, name);
    WF_NEED(err, callback);
    WF_TRY(wfl_check_primitive_name(name, err));
    return add(engine, name, &(wf_extension){.is_action = false, .callback = callback, .user = user}, err);
}
