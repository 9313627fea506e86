/* The parts of vendors.h that read the user's masks, and the devices that those name. */
#include "device/vendors.h"

#include <strings.h>

const char *wf_devices_mask(const char *kind, const wf_value *env)
{
    if (wf_streq(kind, "cuda"))
        return wf_get_text(env, "CUDA_VISIBLE_DEVICES");
    if (wf_streq(kind, "rocm"))
        return wf_get_text(env, "ROCR_VISIBLE_DEVICES");
    /* Intel's and Google's runtimes take an empty mask for none. */
    const char *mask = "";
    if (wf_streq(kind, "xpu"))
        mask = wf_text_at(env, "ZE_AFFINITY_MASK");
    else if (wf_streq(kind, "tpu"))
        mask = wf_text_at(env, "TPU_VISIBLE_CHIPS");
    if (!*mask || wf_streq(mask, "default"))
        return NULL;
    return mask;
}

bool wf_device_mask_lists(const char *mask, const char *entry)
{
    for (wf_span rest = wf_span_of(mask), piece; wf_split(&rest, ',', &piece);) {
        if (wf_span_is(wf_trim(piece), entry))
            return true;
    }
    return false;
}

const wf_value *wf_device_named(const wf_value *devices, const char *entry)
{
    uint64_t index;
    if (wf_parse_digits(wf_span_of(entry), 10, &index))
        return index < wf_value_count(devices) ? wf_value_at(devices, index) : NULL;
    if (strncasecmp(entry, "GPU-", 4) != 0 || !entry[4])
        return NULL;
    const wf_value *found = NULL;
    WF_EACH(device, devices) {
        if (strncasecmp(wf_text_at(device->value, "id"), entry, strlen(entry)) != 0)
            continue;
        if (found)
            return NULL;
        found = device->value;
    }
    return found;
}
