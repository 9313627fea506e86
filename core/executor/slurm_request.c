/* From what a job needs, and the settings, to srun's arguments. */
#include "executor/slurm.h"

#include <inttypes.h>
#include <math.h>

#define GPU_KINDS "cuda rocm xpu gpu"

enum { LONGEST_NAME = 100, MOST_MINUTES = 500000 };

typedef struct draft {
    wf_arena *arena;
    const wf_slurm *slurm;
    const wf_value *profile;
    wf_value *request, *arguments;
} draft;

static const wf_value *entry_for(const wf_slurm *self, const wf_value *labels)
{
    WF_EACH(label, labels) {
        const wf_value *entry =
            wf_value_get(wf_value_get(self->settings, "runners"), wf_value_text(label->value));
        if (entry)
            return entry;
    }
    return NULL;
}

bool wf_slurm_keeps_local(const wf_executor *self, const wf_value *labels)
{
    return wf_flag_at(entry_for((const wf_slurm *)self, labels), "local");
}

static wf_span take_entry(wf_span *list, wf_span *detail)
{
    size_t name = 0;
    while (name < list->len && !strchr("(,", list->ptr[name]))
        name++;
    wf_span entry = {list->ptr, name}, rest = {list->ptr + name, list->len - name}, ignored;
    *detail = wf_span_of("");
    if (rest.len && *rest.ptr == '(') {
        rest = (wf_span){rest.ptr + 1, rest.len - 1};
        wf_split(&rest, ')', detail);
    }
    wf_split(&rest, ',', &ignored);
    *list = rest;
    return entry;
}

/* scontrol gives some counts as "name(CNT:2)". */
static uint64_t count_of(wf_span entry, wf_span detail)
{
    const char *colon = memrchr(entry.ptr, ':', entry.len);
    wf_span last = colon ? (wf_span){colon + 1, (size_t)(entry.ptr + entry.len - colon - 1)} : wf_span_of("");
    if (detail.len > 4 && memcmp(detail.ptr, "CNT:", 4) == 0)
        last = (wf_span){detail.ptr + 4, detail.len - 4};
    bool is_scaled = last.len > 1 && strchr("KMGT", last.ptr[last.len - 1]);
    uint64_t count;
    return !wf_parse_digits((wf_span){last.ptr, last.len - is_scaled}, 10, &count) ? 1
           : is_scaled                                                             ? count << 10
                                                                                   : count;
}

bool wf_slurm_next_gres(wf_span *list, const char *gres, uint64_t *count, wf_span *detail)
{
    for (size_t length = strlen(gres); list->len;) {
        wf_span entry = take_entry(list, detail);
        if (entry.len >= length && memcmp(entry.ptr, gres, length) == 0 &&
            (entry.len == length || entry.ptr[length] == ':')) {
            *count = count_of(entry, *detail);
            return true;
        }
    }
    return false;
}

const wf_value *wf_slurm_job_gres(wf_arena *arena, const char *shown)
{
    static const char key[] = " GRES=";
    wf_value *lists = wf_array(arena);
    for (const char *at = shown; (at = strstr(at, key));) {
        at += strlen(key);
        wf_push(arena, lists, wf_string_copy(arena, (wf_span){at, strcspn(at, " \n")}));
    }
    return lists;
}

/* sinfo marks the default partition with a star. */
static bool is_among(const char *partition, const char *wanted)
{
    if (!*wanted)
        return wf_ends_with(partition, "*");
    for (wf_span rest = wf_span_of(wanted), name; wf_split(&rest, ',', &name);)
        if (name.len == strcspn(partition, "*") && memcmp(name.ptr, partition, name.len) == 0)
            return true;
    return false;
}

/* The most that one node has. NULL stands for any partition, and "" for the default one. */
static uint64_t most_of(const wf_slurm *self, const char *gres, const char *partitions)
{
    uint64_t most = 0;
    WF_EACH(sort, self->device_set) {
        uint64_t total = 0, count;
        for (wf_span list = wf_span_of(wf_text_at(sort->value, "gres")), detail;
             wf_slurm_next_gres(&list, gres, &count, &detail);)
            total += count;
        if (!partitions || is_among(wf_text_at(sort->value, "partition"), partitions))
            most = WF_MAX(most, total);
    }
    return most;
}

/* NULL for a kind that Slurm does not manage. */
static const char *gres_for(wf_arena *arena, const wf_slurm *self, const char *kind)
{
    const char *named = wf_get_text(wf_value_get(self->settings, "gres"), kind),
               *typed = wf_format(arena, "gpu:%s", kind);
    if (named)
        return wf_streq(named, "none") ? NULL : named;
    return most_of(self, kind, NULL)     ? kind
           : most_of(self, typed, NULL)  ? typed
           : wf_word_in(kind, GPU_KINDS) ? "gpu"
                                         : kind;
}

static void add(draft *d, const char *flag, const char *value)
{
    if (value)
        wf_push(d->arena, d->arguments, wf_string(d->arena, wf_format(d->arena, "%s%s", flag, value)));
}

static const char *setting(const draft *d, const char *key)
{
    const wf_value *value = wf_value_get(wf_find(d->profile, key) ? d->profile : d->slurm->settings, key);
    return value ? wf_to_text(d->arena, value) : NULL;
}

/* The kinds whose devices on the node are only those that Slurm grants, each with its GRES. */
static wf_value *gpu_kinds(const draft *d)
{
    wf_value *kinds = wf_map(d->arena);
    for (wf_span rest = wf_span_of(GPU_KINDS), word; wf_split(&rest, ' ', &word);) {
        const char *kind = wf_strndup(d->arena, word.ptr, word.len),
                   *gres = gres_for(d->arena, d->slurm, kind);
        if (gres && most_of(d->slurm, gres, NULL))
            wf_set_text(d->arena, kinds, kind, gres);
    }
    return kinds;
}

/* A step that overlaps the one around us gets all that the job has on its node, and leases its part there. */
static int add_devices(draft *d, const wf_resources *resources, wf_error *err)
{
    const wf_slurm *self = d->slurm;
    const char *gres = resources->kind ? gres_for(d->arena, self, resources->kind) : NULL,
               *partition = setting(d, "partition");
    wf_value *kinds = gpu_kinds(d);
    wf_set(d->arena, d->request, "kinds", kinds);
    if (!gres) {
        add(d, "--gres=", self->allocation ? "none" : NULL);
        return WF_OK;
    }
    uint64_t most = most_of(self, gres, NULL), near = most_of(self, gres, partition ? partition : ""),
             count = resources->count ? resources->count : WF_MAX(near ? near : most, 1);
    if (count > most && resources->optional)
        return wf_fail(
            err, WF_ENOTFOUND,
            "it needs %" PRIu64 " %s device%s, but no node%s has more than %" PRIu64 " of the GRES %s", count,
            resources->kind, count == 1 ? "" : "s", self->allocation ? " of the allocation" : "", most, gres);
    add(d,
        "--gres=", wf_format(d->arena, "%s:%" PRIu64, gres, self->is_in_step ? WF_MAX(most, count) : count));
    wf_set_text(d->arena, kinds, resources->kind, gres);
    wf_set_text(d->arena, d->request, "kind", resources->kind);
    return WF_OK;
}

/* Without these a step takes all of the job's processors and memory, and the next one waits. */
static void add_for_step(draft *d)
{
    add(d, "--exact", "");
    add(d, "--overlap", d->slurm->is_in_step ? "" : NULL);
    add(d, "--cpus-per-task=", setting(d, "cpus") ? NULL : "1");
    add(d, "--mem=", setting(d, "memory") ? NULL : "0");
    wf_set(d->arena, d->request, "is_step", wf_bool(true));
    wf_set(d->arena, d->request, "overlaps", wf_bool(d->slurm->is_in_step));
}

static bool has_feature(const char *features, wf_span wanted)
{
    for (wf_span rest = wf_span_of(features), one; wf_split(&rest, ',', &one);)
        if (one.len == wanted.len && memcmp(one.ptr, wanted.ptr, one.len) == 0)
            return true;
    return false;
}

/* From left to right, as Slurm does. */
static bool meets(const char *features, const char *constraint)
{
    bool is_met = true;
    for (char joint = '&'; joint; joint = *constraint++) {
        wf_span name = {constraint, strcspn(constraint, "&,|")};
        is_met = joint == '|' ? is_met || has_feature(features, name) : is_met && has_feature(features, name);
        constraint += name.len;
    }
    return is_met;
}

/* For a step Slurm takes only a single feature, and with any other constraint, or one that no node of the job
 * meets, the step waits for ever. */
static int add_constraint(draft *d, wf_error *err)
{
    const char *constraint = setting(d, "constraint");
    const wf_value *nodes = d->slurm->features;
    if (!constraint || !wf_value_count(nodes)) {
        add(d, "--constraint=", constraint);
        return WF_OK;
    }
    if (strpbrk(constraint, "()[]*"))
        return wf_fail(err, WF_EINVAL,
                       "inside an allocation the constraint '%s' can only be features joined by & or |",
                       constraint);
    WF_AUTO_BUF wf_buf others = {0};
    size_t fitting = 0;
    WF_EACH(node, nodes) {
        if (meets(wf_value_text(node->value), constraint))
            fitting++;
        else
            wf_buf_printf(&others, "%s%s", others.len ? "," : "", node->key);
    }
    if (!fitting)
        return wf_fail(err, WF_EINVAL, "no node of Slurm's job %s meets the constraint '%s'",
                       d->slurm->allocation, constraint);
    if (!strpbrk(constraint, "&,|"))
        add(d, "--constraint=", constraint);
    else if (others.len)
        add(d, "--exclude=", wf_buf_text(&others));
    return wf_buf_check(&others, err);
}

static const char *job_name(wf_arena *arena, const char *name)
{
    WF_AUTO_BUF wf_buf plain = {0};
    for (const char *c = wf_excerpt(arena, wf_span_of(name), LONGEST_NAME); *c; c++)
        wf_buf_add(&plain, (unsigned char)*c < ' ' || *c == '|' ? " " : c, 1);
    return wf_buf_keep(&plain, arena);
}

int wf_slurm_request(const wf_value **out, wf_arena *arena, const wf_executor *executor,
                     const wf_resources *resources, wf_error *err)
{
    const wf_slurm *self = (const wf_slurm *)executor;
    draft d = {arena, self, entry_for(self, resources->labels), wf_object(arena), wf_array(arena)};
    wf_set_text(arena, d.request, "executor", executor->name);
    wf_set(arena, d.request, "arguments", d.arguments);
    add(&d, "--job-name=", job_name(arena, resources->name));
    add(&d, "--partition=", self->allocation ? NULL : setting(&d, "partition"));
    add(&d, "--account=", self->allocation ? NULL : setting(&d, "account"));
    WF_TRY(add_constraint(&d, err));
    add(&d, "--cpus-per-task=", setting(&d, "cpus"));
    add(&d, "--mem=", setting(&d, "memory"));
    if (self->allocation)
        add_for_step(&d);
    WF_TRY(add_devices(&d, resources, err));
    wf_extend(arena, d.arguments, wf_value_get(self->settings, "args"));
    wf_extend(arena, d.arguments, wf_value_get(d.profile, "args"));
    add(&d, "--time=",
        resources->minutes > 0 ? wf_format(arena, "%.0f", ceil(WF_MIN(resources->minutes, MOST_MINUTES)))
                               : NULL);
    add(&d, "--nodelist=", resources->node);
    *out = d.request;
    return wf_arena_check(arena, err);
}
