/* The part of vendors.h that sets each vendor's variables for a lease. */
#include "device/vendors.h"

typedef struct binding {
    wf_value *env;
    wf_arena *arena;
    const wf_value *user_env;
    const char *ids;       /* joined by commas */
    const char *positions; /* "0,1,...": all of them, for a mask that counts inside `ids` */
    size_t count;
} binding;

static void set(const binding *self, const char *name, const char *text)
{
    wf_set_text(self->arena, self->env, name, text);
}

static void replace_inherited(const binding *self, const char *name, const char *text)
{
    if (wf_find(self->user_env, name))
        set(self, name, text);
}

static void bind_cuda(const binding *self)
{
    set(self, "CUDA_VISIBLE_DEVICES", self->ids);
    /* An index means what nvidia-smi shows, whereas CUDA would put the fastest GPU first. */
    for (wf_span rest = wf_span_of(self->ids), id; wf_split(&rest, ',', &id);) {
        if (id.len && wf_is_digit(id.ptr[0]))
            set(self, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    }
}

static void bind_rocm(const binding *self)
{
    set(self, "ROCR_VISIBLE_DEVICES", self->ids);
    /* Always, or HIP would read a CUDA_VISIBLE_DEVICES that is meant for NVIDIA GPUs. */
    set(self, "HIP_VISIBLE_DEVICES", self->positions);
    replace_inherited(self, "GPU_DEVICE_ORDINAL", self->positions);
    if (!wf_find(self->env, "CUDA_VISIBLE_DEVICES")) /* a cuda binding stays */
        replace_inherited(self, "CUDA_VISIBLE_DEVICES", self->positions);
}

static void bind_xpu(const binding *self)
{
    set(self, "ZE_AFFINITY_MASK", self->ids);
    replace_inherited(self, "ZE_ENABLE_PCI_ID_DEVICE_ORDER", "0");
    /* Only the composite hierarchy reads "<card>.<tile>", and there a plain number would be a whole card. The
     * default depends on the model of the first card. */
    bool combined = wf_streq(wf_get_text(self->user_env, "ZE_FLAT_DEVICE_HIERARCHY"), "COMBINED");
    const char *hierarchy = combined ? "COMBINED" : "FLAT";
    if (strchr(self->ids, '.'))
        hierarchy = "COMPOSITE";
    set(self, "ZE_FLAT_DEVICE_HIERARCHY", hierarchy);
    /* SYCL's device numbers count inside the mask. */
    if (strpbrk(wf_text_at(self->user_env, "ONEAPI_DEVICE_SELECTOR"), "0123456789"))
        set(self, "ONEAPI_DEVICE_SELECTOR", "level_zero:*");
}

static void bind_tpu(const binding *self)
{
    static const char *const shapes[] = {[1] = "1,1,1", [2] = "1,2,1", [4] = "2,2,1", [8] = "2,4,1"};
    set(self, "TPU_VISIBLE_CHIPS", self->ids);
    replace_inherited(self, "TPU_VISIBLE_DEVICES", self->ids);
    /* Otherwise libtpu takes a lock that admits one process per host. */
    set(self, "ALLOW_MULTIPLE_LIBTPU_LOAD", "1");
    const char *shape = self->count < WF_COUNT(shapes) ? shapes[self->count] : NULL;
    if (!shape)
        return;
    set(self, "TPU_CHIPS_PER_PROCESS_BOUNDS", shape);
    set(self, "TPU_PROCESS_BOUNDS", "1,1,1");
    /* Older versions of libtpu read the bounds under these names. */
    replace_inherited(self, "TPU_CHIPS_PER_HOST_BOUNDS", shape);
    replace_inherited(self, "TPU_HOST_BOUNDS", "1,1,1");
}

void wf_devices_bind(wf_value *env, wf_arena *arena, const char *kind, const wf_value *ids,
                     const wf_value *user_env)
{
    WF_AUTO_BUF wf_buf list = {0};
    WF_AUTO_BUF wf_buf positions = {0};
    size_t count = wf_value_count(ids);
    for (size_t i = 0; i < count; i++) {
        const char *separator = i ? "," : "";
        wf_buf_printf(&list, "%s%s", separator, wf_to_text(arena, wf_value_at(ids, i)));
        wf_buf_printf(&positions, "%s%zu", separator, i);
    }
    binding self = {.env = env,
                    .arena = arena,
                    .user_env = user_env,
                    .ids = wf_buf_keep(&list, arena),
                    .positions = wf_buf_keep(&positions, arena),
                    .count = count};
    if (wf_streq(kind, "cuda"))
        bind_cuda(&self);
    else if (wf_streq(kind, "rocm"))
        bind_rocm(&self);
    else if (wf_streq(kind, "xpu"))
        bind_xpu(&self);
    else if (wf_streq(kind, "tpu"))
        bind_tpu(&self);
}
