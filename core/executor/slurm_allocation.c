/* On the node: what Slurm has allocated, from the variables that it set. */
#include "executor/slurm.h"

#include "device/inventory.h"

#include <inttypes.h>

enum { MOST_INDEX = 4096 };

static const char *mask_variable(const char *kind)
{
    if (wf_streq(kind, "rocm"))
        return "ROCR_VISIBLE_DEVICES";
    if (wf_streq(kind, "xpu"))
        return "ZE_AFFINITY_MASK";
    return "CUDA_VISIBLE_DEVICES";
}

/* Gives the ids of the job's GPUs, or "". Under a device cgroup the masks count from 0 within the job, so
 * they go before the node-wide numbers. */
static const char *allocated_gpus(const wf_value *env, const char *kind)
{
    const char *const names[] = {mask_variable(kind), "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK",
                                 "SLURM_STEP_GPUS"};
    for (size_t i = 0; i < WF_COUNT(names); i++)
        if (*wf_text_at(env, names[i]) && !wf_streq(wf_text_at(env, names[i]), "NoDevFiles"))
            return wf_text_at(env, names[i]);
    return "";
}

/* Appends ranges such as "0-1,3" as "0,1,3". */
static void add_ranges(wf_buf *ids, wf_span ranges)
{
    for (wf_span range, from; wf_split(&ranges, ',', &range);) {
        uint64_t first, last;
        if (!wf_split(&range, '-', &from) || !wf_parse_digits(from, 10, &first) ||
            !wf_parse_digits(range.len ? range : from, 10, &last))
            continue;
        for (; first <= last && first < MOST_INDEX; first++)
            wf_buf_printf(ids, "%s%" PRIu64, ids->len ? "," : "", first);
    }
}

/* Gives the ids of a GRES other than GPUs. Slurm sets no variable for those, so the controller is asked. For
 * a job on several nodes its answer would need matching to ours, and gives nothing. */
static int allocated_others(const char **out, wf_arena *arena, const wf_value *env, const char *gres,
                            wf_error *err)
{
    WF_AUTO_BUF wf_buf shown = {0};
    WF_AUTO_BUF wf_buf ids = {0};
    const char *argv[] = {
        "scontrol", "--details", "--oneliner", "show", "job", wf_text_at(env, "SLURM_JOB_ID"), NULL};
    if (wf_slurm_call(&shown, NULL, argv, wf_variable_list(arena, env), wf_text_at(env, "PATH"), NULL, err) <
        0)
        return wf_wrap(err, "cannot learn which %s Slurm has granted", gres);
    const wf_value *lists = wf_slurm_job_gres(arena, wf_buf_text(&shown));
    uint64_t count;
    wf_span list = wf_span_of("");
    if (wf_value_count(lists) == 1)
        list = wf_span_of(wf_value_text(wf_value_at(lists, 0)));
    for (wf_span detail; wf_slurm_next_gres(&list, gres, &count, &detail);)
        if (detail.len > 4 && memcmp(detail.ptr, "IDX:", 4) == 0)
            add_ranges(&ids, (wf_span){detail.ptr + 4, detail.len - 4});
    *out = wf_buf_keep(&ids, arena);
    return WF_OK;
}

/* Presents the allocated devices of one kind as an enclosing lease. Steps that may have been given the same
 * devices lease them within their job. Where Slurm only counts the devices that were asked for, those of the
 * node are leased as on any machine. */
static int add_devices(wf_allocation *allocation, wf_arena *arena, const wf_value *request,
                       const wf_value *env, const wf_entry *kind, wf_error *err)
{
    const char *gres = wf_value_text(kind->value);
    const char *ids = "";
    bool is_gpu = wf_streq(gres, "gpu") || wf_starts_with(gres, "gpu:");
    bool is_asked = wf_streq(wf_text_at(request, "kind"), kind->key);
    if (is_gpu)
        ids = allocated_gpus(env, kind->key);
    else if (is_asked)
        WF_TRY(allocated_others(&ids, arena, env, gres, err));
    bool is_shared = wf_flag_at(request, "overlaps") || (!is_gpu && wf_flag_at(request, "is_step"));
    const char *within = wf_format(arena, "slurm-%s-%s", allocation->node,
                                   is_shared ? wf_text_at(env, "SLURM_JOB_ID") : allocation->id);
    if (*ids || !is_asked)
        wf_inventory_enclose(allocation->variables, arena, kind->key, within, ids);
    return WF_OK;
}

int wf_slurm_read_allocation(wf_allocation *out, wf_arena *arena, const wf_value *request,
                             const wf_value *env, wf_error *err)
{
    const char *job = wf_text_at(env, "SLURM_JOB_ID");
    const char *cpus = wf_get_text(env, "SLURM_CPUS_PER_TASK");
    if (!cpus)
        cpus = wf_text_at(env, "SLURM_CPUS_ON_NODE");
    uint64_t processors = 0;
    wf_parse_digits(wf_span_of(cpus), 10, &processors);
    const char *id = job;
    if (wf_flag_at(request, "is_step"))
        id = wf_format(arena, "%s.%s", job, wf_text_at(env, "SLURM_STEP_ID"));
    *out = (wf_allocation){.node = wf_text_at(env, "SLURMD_NODENAME"),
                           .id = id,
                           .processors = (unsigned)processors,
                           .variables = wf_map(arena)};
    if (!*job || !*out->node)
        return wf_fail(err, WF_EINVAL, "Slurm has not set SLURM_JOB_ID and SLURMD_NODENAME");
    WF_EACH(variable, env) {
        if (wf_is_of_allocation(variable->key))
            wf_set(arena, out->variables, variable->key, variable->value);
    }
    WF_EACH(kind, wf_value_get(request, "kinds"))
        WF_TRY(add_devices(out, arena, request, env, kind, err));
    return wf_arena_check(arena, err);
}
