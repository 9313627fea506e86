#include "container/sandbox/sandbox.h"

#include "container/sandbox/system.h"

#include <stdlib.h>

int wf_sandbox_new(wf_box *box, const wf_container_host *host, const wf_box_spec *spec, wf_error *err)
{
    wf_sandbox *sandbox = malloc(sizeof *sandbox);
    if (!sandbox)
        return wf_fail_memory(err);
    *sandbox = (wf_sandbox){.box = box, .spec = *spec, .memory = -1, .requests = -1, .answers = -1};
    box->sandbox = sandbox;
    sandbox->skeletons = wf_strdup(&sandbox->arena, host->skeletons);
    sandbox->system = wf_system_folders(&sandbox->arena);
    return wf_arena_check(&sandbox->arena, err);
}

bool wf_sandbox_has_many_ids(uint32_t id_count)
{
    return id_count > WF_RUNNER_ID + 1;
}

uint32_t wf_sandbox_outer_id(uint32_t id, uint32_t own, uint32_t id_count)
{
    if (!wf_sandbox_has_many_ids(id_count) || (id == own && id != 0))
        return 0;
    if (id < WF_RUNNER_ID)
        return id + 1;
    if (id > WF_RUNNER_ID && id < WF_MIN(id_count, WF_SANDBOX_MOST_IDS))
        return id;
    return 1;
}

const char *wf_sandbox_id_map(wf_arena *arena, uint32_t id_count, uint32_t runner)
{
    uint32_t above = WF_RUNNER_ID + 1;
    return wf_format(arena, "0 1 %d\n%d %u 1\n%u %u %u\n", WF_RUNNER_ID, WF_RUNNER_ID, runner, above, above,
                     WF_MIN(id_count, WF_SANDBOX_MOST_IDS) - above);
}

static void add_inner_namespace(wf_buf *ops, wf_arena *arena, uint32_t id_count)
{
    const char *runner = wf_format(arena, "%d 0 1", WF_RUNNER_ID);
    if (wf_sandbox_has_many_ids(id_count))
        wf_setup_op_add(ops, (wf_setup_op){.kind = WF_DO_MAP_USERS}, wf_sandbox_id_map(arena, id_count, 0),
                        NULL);
    else
        wf_setup_op_add(ops, (wf_setup_op){.kind = WF_DO_MAP_USER}, runner, runner);
}

int wf_sandbox_start(wf_sandbox *sandbox, wf_error *err)
{
    wf_box *box = sandbox->box;
    WF_AUTO_BUF wf_buf ops = {0};
    add_inner_namespace(&ops, &sandbox->arena, box->id_count);
    WF_TRY(wf_supervisor_do(NULL, &box->supervisor, &ops, -1, err));
    return wf_sandbox_await_sudo(sandbox, err);
}

void wf_sandbox_free(wf_sandbox *sandbox)
{
    if (!sandbox)
        return;
    wf_close(&sandbox->memory);
    wf_close(&sandbox->requests);
    wf_close(&sandbox->answers);
    wf_arena_free(&sandbox->arena);
    free(sandbox);
}
