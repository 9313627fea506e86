#include "device/vendors.h"

typedef struct binding {
    wf_value *env;
    wf_arena *arena;
    const wf_value *user_env;
    const char *ids;       /* joined by commas */
    const char *positions; /* "0,1,...": all of them, for a mask that counts inside `ids` */
    size_t count;
} binding;

static void set(const binding *b, const char *name, const char *text)
{
    wf_set_text(b->arena, b->env, name, text);
}

static void replace_inherited(const binding *b, const char *name, const char *text)
{
    if (wf_find(b->user_env, name))
        set(b, name, text);
}

static void bind_cuda(const binding *b)
{
    set(b, "CUDA_VISIBLE_DEVICES", b->ids);
    /* An index means what nvidia-smi shows, whereas CUDA would put the fastest GPU first. */
    for (wf_span rest = wf_span_of(b->ids), id; wf_split(&rest, ',', &id);) {
        if (id.len && wf_is_digit(id.ptr[0]))
            set(b, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    }
}

static void bind_rocm(const binding *b)
{
    set(b, "ROCR_VISIBLE_DEVICES", b->ids);
    /* Always, or HIP would read a CUDA_VISIBLE_DEVICES that is meant for NVIDIA GPUs. */
    set(b, "HIP_VISIBLE_DEVICES", b->positions);
    replace_inherited(b, "GPU_DEVICE_ORDINAL", b->positions);
    if (!wf_find(b->env, "CUDA_VISIBLE_DEVICES")) /* a cuda binding stays */
        replace_inherited(b, "CUDA_VISIBLE_DEVICES", b->positions);
}

static void bind_xpu(const binding *b)
{
    set(b, "ZE_AFFINITY_MASK", b->ids);
    replace_inherited(b, "ZE_ENABLE_PCI_ID_DEVICE_ORDER", "0");
    /* Only the composite hierarchy reads "<card>.<tile>", and there a plain number would be a whole card. The
     * default depends on the model of the first card. */
    bool combined = wf_streq(wf_get_text(b->user_env, "ZE_FLAT_DEVICE_HIERARCHY"), "COMBINED");
    set(b, "ZE_FLAT_DEVICE_HIERARCHY", strchr(b->ids, '.') ? "COMPOSITE" : combined ? "COMBINED" : "FLAT");
    /* SYCL's device numbers count inside the mask. */
    if (strpbrk(wf_text_at(b->user_env, "ONEAPI_DEVICE_SELECTOR"), "0123456789"))
        set(b, "ONEAPI_DEVICE_SELECTOR", "level_zero:*");
}

static void bind_tpu(const binding *b)
{
    static const char *const shapes[] = {[1] = "1,1,1", [2] = "1,2,1", [4] = "2,2,1", [8] = "2,4,1"};
    set(b, "TPU_VISIBLE_CHIPS", b->ids);
    replace_inherited(b, "TPU_VISIBLE_DEVICES", b->ids);
    /* Otherwise libtpu takes a lock that admits one process per host. */
    set(b, "ALLOW_MULTIPLE_LIBTPU_LOAD", "1");
    const char *shape = b->count < WF_COUNT(shapes) ? shapes[b->count] : NULL;
    if (!shape)
        return;
    set(b, "TPU_CHIPS_PER_PROCESS_BOUNDS", shape);
    set(b, "TPU_PROCESS_BOUNDS", "1,1,1");
    /* The older names of the same two. */
    replace_inherited(b, "TPU_CHIPS_PER_HOST_BOUNDS", shape);
    replace_inherited(b, "TPU_HOST_BOUNDS", "1,1,1");
}

void wf_devices_bind(wf_value *env, wf_arena *arena, const char *kind, const wf_value *ids,
                     const wf_value *user_env)
{
    WF_AUTO_BUF wf_buf list = {0};
    WF_AUTO_BUF wf_buf positions = {0};
    size_t count = wf_value_count(ids);
    for (size_t i = 0; i < count; i++) {
        wf_buf_printf(&list, "%s%s", i ? "," : "", wf_to_text(arena, wf_value_at(ids, i)));
        wf_buf_printf(&positions, "%s%zu", i ? "," : "", i);
    }
    binding b = {env, arena, user_env, wf_buf_keep(&list, arena), wf_buf_keep(&positions, arena), count};
    if (wf_streq(kind, "cuda"))
        bind_cuda(&b);
    else if (wf_streq(kind, "rocm"))
        bind_rocm(&b);
    else if (wf_streq(kind, "xpu"))
        bind_xpu(&b);
    else if (wf_streq(kind, "tpu"))
        bind_tpu(&b);
}
