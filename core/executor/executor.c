/* The executors that there are. */
#include "executor/slurm.h"

#define DEVICE_MASKS                                                                                         \
    "CUDA_VISIBLE_DEVICES NVIDIA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ZE_AFFINITY_MASK " \
    "GPU_DEVICE_ORDINAL TPU_VISIBLE_CHIPS TPU_VISIBLE_DEVICES"

static int refuse(const char *name, wf_error *err)
{
    return wf_fail(err, WF_EINVAL, "there is no executor '%s'", name);
}

int wf_executor_open(wf_executor **out, const wf_executor_options *options, wf_error *err)
{
    if (wf_streq(options->name, "slurm"))
        return wf_slurm_open(out, options, err);
    return refuse(options->name, err);
}

int wf_allocation_read(wf_allocation *out, wf_arena *arena, const wf_value *request, const wf_value *env,
                       wf_error *err)
{
    const char *name = wf_text_at(request, "executor");
    if (wf_streq(name, "slurm"))
        return wf_slurm_read_allocation(out, arena, request, env, err);
    return refuse(name, err);
}

bool wf_is_of_allocation(const char *name)
{
    return wf_word_in(name, DEVICE_MASKS) || wf_starts_with(name, "WFRUN_LEASE_") ||
           wf_starts_with(name, "WFRUN_DEVICES_") || wf_starts_with(name, "SLURMD_") ||
           (wf_starts_with(name, "SLURM_") && !wf_streq(name, "SLURM_JWT"));
}
