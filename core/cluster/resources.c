/* Which cells go to the cluster, and what they need of a node. */
#include "cluster/internal.h"

#include "job/places/devices.h"

#include <math.h>

/* GitHub's time for the steps that follow a cancel, and ours for the job's start and end. */
enum { CANCEL_MINUTES = 5, MARGIN_MINUTES = 1 };

static void add_labels(wf_arena *arena, wf_value *labels, const wf_value *runs_on)
{
    if (wf_kind_of(runs_on) == WF_STRING)
        wf_push(arena, labels, runs_on);
    WF_EACH(part, runs_on)
        add_labels(arena, labels, part->value);
}

static int read_labels(const wf_value **out, wf_arena *arena, const wf_cell *cell, wf_error *err)
{
    const wf_value *runs_on;
    wf_value *labels = wf_array(arena);
    WF_TRY(wf_expand(&runs_on, arena, cell->job->runs_on, &(wf_scope){.contexts = cell->contexts}, err));
    add_labels(arena, labels, runs_on);
    *out = labels;
    return wf_arena_check(arena, err);
}

bool wf_cluster_takes(const wf_cluster *cluster, const wf_cell *cell, const wf_kept_job *resumed)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    if (!cluster || wf_stub_for_job(&wf_session_config(cluster->session)->stubs, cell))
        return false;
    if (resumed && resumed->node)
        return true;
    const wf_value *labels;
    wf_error ignored;
    if (read_labels(&labels, &arena, cell, &ignored) < 0)
        return true; /* wf_cluster_resources reports it */
    return !cluster->executor->keeps_local(cluster->executor, labels);
}

/* Evaluates a job's time limit. Gives 0 if it has none, or a bad one, which the job itself reports. */
static double minutes_of(wf_arena *arena, const wf_cell *cell, const wf_value *written)
{
    double minutes = 0;
    wf_error ignored;
    if (wf_expand_number(&minutes, arena, written, &(wf_scope){.contexts = cell->contexts}, &ignored) < 0 ||
        !(minutes > 0))
        return 0;
    return cell->workflow->whole_minutes ? trunc(minutes) : minutes;
}

/* Gives the minutes for which a job needs its node, with its cleanup; 0 if it has no limit. */
static double minutes_on_node(wf_arena *arena, const wf_cell *cell)
{
    double limit = minutes_of(arena, cell, cell->job->timeout_minutes);
    double cleanup = minutes_of(arena, cell, cell->job->cancel_timeout_minutes);
    if (limit <= 0)
        return 0;
    if (cleanup <= 0)
        cleanup = CANCEL_MINUTES;
    return limit + cleanup + MARGIN_MINUTES;
}

int wf_cluster_resources(wf_resources *out, wf_arena *arena, const wf_cluster_job *cluster_job, wf_error *err)
{
    const wf_cell *cell = cluster_job->cell;
    wf_session *session = cluster_job->cluster->session;
    const wf_value *name = wf_mask_value(wf_session_masker(session), arena, wf_string(arena, cell->name));
    *out = (wf_resources){.name = wf_value_text(name), .minutes = minutes_on_node(arena, cell)};
    if (cluster_job->resumed)
        out->node = cluster_job->resumed->node;
    WF_TRY(read_labels(&out->labels, arena, cell, err));
    const wf_value *devices;
    WF_TRY(wf_devices_asked(&devices, arena, wf_session_config(session), cell, err));
    if (!devices)
        return WF_OK;
    out->kind = wf_text_at(devices, "kind");
    out->optional = wf_streq(wf_text_at(devices, "missing"), "skip");
    WF_TRY(wf_check_devices(out->kind, NULL, err));
    return wf_devices_count(&out->count, devices, 0, err);
}

const wf_value *wf_cluster_describe_resources(wf_arena *arena, const wf_cluster *cluster,
                                              const wf_resources *resources)
{
    wf_value *note = wf_object(arena);
    wf_set_text(arena, note, "executor", cluster->executor->name);
    wf_set(arena, note, "labels",
           wf_mask_value(wf_session_masker(cluster->session), arena, resources->labels));
    wf_set_text(arena, note, "kind", resources->kind);
    wf_set_number(arena, note, "count", (double)resources->count);
    return note;
}
