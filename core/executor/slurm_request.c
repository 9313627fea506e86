/* From what a job needs, and the settings, to srun's arguments. */
#include "executor/slurm.h"

#include <inttypes.h>
#include <math.h>

#define GPU_KINDS "cuda rocm xpu gpu"

enum { LONGEST_NAME = 100, MOST_MINUTES = 500000 };

/* A request that is being put together. `profile` is the settings' entry for the job's labels, or NULL. */
typedef struct request_draft {
    wf_arena *arena;
    const wf_slurm *slurm;
    const wf_value *profile;
    wf_value *request, *arguments;
} request_draft;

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

/* Takes the first entry off a GRES list. *detail is what stands in its brackets. */
static wf_span take_entry(wf_span *list, wf_span *detail)
{
    size_t name = 0;
    while (name < list->len && !strchr("(,", list->ptr[name]))
        name++;
    wf_span entry = {list->ptr, name};
    wf_span rest = {list->ptr + name, list->len - name};
    wf_span ignored;
    *detail = wf_span_of("");
    if (rest.len && *rest.ptr == '(') {
        rest = (wf_span){rest.ptr + 1, rest.len - 1};
        wf_split(&rest, ')', detail);
    }
    wf_split(&rest, ',', &ignored);
    *list = rest;
    return entry;
}

/* Reads a GRES entry's count, which is 1 if it has none. scontrol gives some counts as "name(CNT:2)". */
static uint64_t count_of(wf_span entry, wf_span detail)
{
    const char *colon = memrchr(entry.ptr, ':', entry.len);
    wf_span last = wf_span_of("");
    if (colon)
        last = (wf_span){colon + 1, (size_t)(entry.ptr + entry.len - colon - 1)};
    if (detail.len > 4 && memcmp(detail.ptr, "CNT:", 4) == 0)
        last = (wf_span){detail.ptr + 4, detail.len - 4};
    bool is_scaled = last.len > 1 && strchr("KMGT", last.ptr[last.len - 1]);
    if (is_scaled)
        last.len--;
    uint64_t count;
    if (!wf_parse_digits(last, 10, &count))
        return 1;
    return is_scaled ? count << 10 : count;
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

/* Returns whether a partition is in the list `wanted`, or for "" is the default, which sinfo marks with a
 * star. */
static bool is_among(const char *partition, const char *wanted)
{
    if (!*wanted)
        return wf_ends_with(partition, "*");
    for (wf_span rest = wf_span_of(wanted), name; wf_split(&rest, ',', &name);)
        if (name.len == strcspn(partition, "*") && memcmp(name.ptr, partition, name.len) == 0)
            return true;
    return false;
}

/* Gives the most of a GRES that one node has. For `partitions`, NULL stands for any, and "" for the default
 * one. */
static uint64_t most_of(const wf_slurm *self, const char *gres, const char *partitions)
{
    uint64_t most = 0;
    WF_EACH(type, self->node_types) {
        uint64_t total = 0;
        uint64_t count;
        for (wf_span list = wf_span_of(wf_text_at(type->value, "gres")), detail;
             wf_slurm_next_gres(&list, gres, &count, &detail);)
            total += count;
        if (!partitions || is_among(wf_text_at(type->value, "partition"), partitions))
            most = WF_MAX(most, total);
    }
    return most;
}

/* Names the GRES of a kind of device, or returns NULL for a kind that Slurm does not manage. */
static const char *gres_for(wf_arena *arena, const wf_slurm *self, const char *kind)
{
    const char *named = wf_get_text(wf_value_get(self->settings, "gres"), kind);
    const char *typed = wf_format(arena, "gpu:%s", kind);
    if (named)
        return wf_streq(named, "none") ? NULL : named;
    if (most_of(self, kind, NULL))
        return kind;
    if (most_of(self, typed, NULL))
        return typed;
    return wf_word_in(kind, GPU_KINDS) ? "gpu" : kind;
}

/* Adds an argument, unless `value` is NULL. */
static void add(request_draft *draft, const char *flag, const char *value)
{
    if (value)
        wf_push(draft->arena, draft->arguments,
                wf_string(draft->arena, wf_format(draft->arena, "%s%s", flag, value)));
}

static const char *setting(const request_draft *draft, const char *key)
{
    const wf_value *source = wf_find(draft->profile, key) ? draft->profile : draft->slurm->settings;
    const wf_value *value = wf_value_get(source, key);
    return value ? wf_to_text(draft->arena, value) : NULL;
}

/* Maps the kinds whose devices on the node are only those that Slurm allocates, each to its GRES. */
static wf_value *gpu_kinds(const request_draft *draft)
{
    wf_value *kinds = wf_map(draft->arena);
    for (wf_span rest = wf_span_of(GPU_KINDS), word; wf_split(&rest, ' ', &word);) {
        const char *kind = wf_strndup(draft->arena, word.ptr, word.len);
        const char *gres = gres_for(draft->arena, draft->slurm, kind);
        if (gres && most_of(draft->slurm, gres, NULL))
            wf_set_text(draft->arena, kinds, kind, gres);
    }
    return kinds;
}

/* Asks for the job's devices. A step that overlaps the one around us gets all that the job has on its node,
 * and leases its part there. */
static int add_devices(request_draft *draft, const wf_resources *resources, wf_error *err)
{
    const wf_slurm *self = draft->slurm;
    const char *gres = NULL;
    if (resources->kind)
        gres = gres_for(draft->arena, self, resources->kind);
    const char *partition = setting(draft, "partition");
    wf_value *kinds = gpu_kinds(draft);
    wf_set(draft->arena, draft->request, "kinds", kinds);
    if (!gres) {
        if (self->allocation)
            add(draft, "--gres=", "none");
        return WF_OK;
    }
    uint64_t most = most_of(self, gres, NULL);
    uint64_t count = resources->count;
    if (!count) { /* all that one node has, preferably of the job's partition */
        uint64_t in_partition = most_of(self, gres, partition ? partition : "");
        count = in_partition ? in_partition : WF_MAX(most, 1);
    }
    if (count > most && resources->optional) {
        const char *plural = count == 1 ? "" : "s";
        const char *where = self->allocation ? " of the allocation" : "";
        return wf_fail(err, WF_ENOTFOUND,
                       "it needs %" PRIu64 " %s device%s, but no node%s has more than %" PRIu64
                       " of the GRES %s",
                       count, resources->kind, plural, where, most, gres);
    }
    if (self->is_in_step)
        count = WF_MAX(most, count);
    add(draft, "--gres=", wf_format(draft->arena, "%s:%" PRIu64, gres, count));
    wf_set_text(draft->arena, kinds, resources->kind, gres);
    wf_set_text(draft->arena, draft->request, "kind", resources->kind);
    return WF_OK;
}

/* Adds the arguments of a step inside an allocation. Without them it takes all of the job's processors and
 * memory, and the next one waits. */
static void add_for_step(request_draft *draft)
{
    add(draft, "--exact", "");
    if (draft->slurm->is_in_step)
        add(draft, "--overlap", "");
    if (!setting(draft, "cpus"))
        add(draft, "--cpus-per-task=", "1");
    if (!setting(draft, "memory"))
        add(draft, "--mem=", "0");
    wf_set(draft->arena, draft->request, "is_step", wf_bool(true));
    wf_set(draft->arena, draft->request, "overlaps", wf_bool(draft->slurm->is_in_step));
}

static bool has_feature(const char *features, wf_span wanted)
{
    for (wf_span rest = wf_span_of(features), one; wf_split(&rest, ',', &one);)
        if (wf_span_equal(one, wanted))
            return true;
    return false;
}

/* Returns whether a node's features meet a constraint, read from left to right as Slurm does. */
static bool meets(const char *features, const char *constraint)
{
    bool is_met = true;
    for (char joint = '&'; joint; joint = *constraint++) {
        wf_span name = {constraint, strcspn(constraint, "&,|")};
        if (joint == '|')
            is_met = is_met || has_feature(features, name);
        else
            is_met = is_met && has_feature(features, name);
        constraint += name.len;
    }
    return is_met;
}

/* Adds the constraint on the node's features. For a step Slurm takes only a single feature, and with any
 * other constraint, or one that no node of the job meets, the step waits for ever. */
static int add_constraint(request_draft *draft, wf_error *err)
{
    const char *constraint = setting(draft, "constraint");
    const wf_value *nodes = draft->slurm->features;
    if (!constraint || !wf_value_count(nodes)) {
        add(draft, "--constraint=", constraint);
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
                       draft->slurm->allocation, constraint);
    if (!strpbrk(constraint, "&,|"))
        add(draft, "--constraint=", constraint);
    else if (others.len)
        add(draft, "--exclude=", wf_buf_text(&others));
    return wf_buf_check(&others, err);
}

static const char *job_name(wf_arena *arena, const char *name)
{
    WF_AUTO_BUF wf_buf plain = {0};
    for (const char *c = wf_excerpt(arena, wf_span_of(name), LONGEST_NAME); *c; c++) {
        if ((unsigned char)*c < ' ' || *c == '|')
            wf_buf_putc(&plain, ' ');
        else
            wf_buf_putc(&plain, *c);
    }
    return wf_buf_keep(&plain, arena);
}

int wf_slurm_request(const wf_value **out, wf_arena *arena, const wf_executor *executor,
                     const wf_resources *resources, wf_error *err)
{
    const wf_slurm *self = (const wf_slurm *)executor;
    request_draft draft = {.arena = arena,
                           .slurm = self,
                           .profile = entry_for(self, resources->labels),
                           .request = wf_object(arena),
                           .arguments = wf_array(arena)};
    wf_set_text(arena, draft.request, "executor", executor->name);
    wf_set(arena, draft.request, "arguments", draft.arguments);
    add(&draft, "--job-name=", job_name(arena, resources->name));
    if (!self->allocation) {
        add(&draft, "--partition=", setting(&draft, "partition"));
        add(&draft, "--account=", setting(&draft, "account"));
    }
    WF_TRY(add_constraint(&draft, err));
    add(&draft, "--cpus-per-task=", setting(&draft, "cpus"));
    add(&draft, "--mem=", setting(&draft, "memory"));
    if (self->allocation)
        add_for_step(&draft);
    WF_TRY(add_devices(&draft, resources, err));
    wf_extend(arena, draft.arguments, wf_value_get(self->settings, "args"));
    wf_extend(arena, draft.arguments, wf_value_get(draft.profile, "args"));
    if (resources->minutes > 0)
        add(&draft, "--time=", wf_format(arena, "%.0f", ceil(WF_MIN(resources->minutes, MOST_MINUTES))));
    add(&draft, "--nodelist=", resources->node);
    *out = draft.request;
    return wf_arena_check(arena, err);
}
