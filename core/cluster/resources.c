/* Which cells go to the cluster, and what they need of a node. */
#include "cluster/internal.h"

#include "job/places/devices.h"

#include <math.h>

/* GitHub's time for the steps that follow a cancel, and ours for the job's start and end. */
enum { CANCEL_MINUTES = 5, SPARE_MINUTES = 1 };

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
    WF_TRY(wf_expand(&runs_on, arena, cell->job->runs_on, &(wf_scope){cell->contexts}, err));
    add_labels(arena, labels, runs_on);
    *out = labels;
    return wf_arena_check(arena, err);
}

bool wf_cluster_takes(const wf_cluster *cluster, const wf_cell *cell, const wf_kept_job *resumed)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *labels;
    wf_error later;
    if (!cluster || wf_stub_for_job(&wf_session_config(cluster->session)->stubs, cell))
        return false;
    return (resumed && resumed->node) || read_labels(&labels, &arena, cell, &later) < 0 ||
           !cluster->executor->keeps_local(cluster->executor, labels);
}

/* 0 if the job gives none. The job itself reports a fault in it. */
static double minutes_of(wf_arena *arena, const wf_cell *cell, const wf_value *written)
{
    double minutes = 0;
    wf_error later;
    if (wf_expand_number(&minutes, arena, written, &(wf_scope){cell->contexts}, &later) < 0 || !(minutes > 0))
        return 0;
    return cell->workflow->whole_minutes ? trunc(minutes) : minutes;
}

int wf_cluster_resources(wf_resources *out, wf_arena *arena, const wf_cluster_job *cluster_job, wf_error *err)
{
    const wf_cell *cell = cluster_job->cell;
    const wf_value *devices;
    double limit = minutes_of(arena, cell, cell->job->timeout_minutes),
           cleanup = minutes_of(arena, cell, cell->job->cancel_timeout_minutes);
    *out = (wf_resources){
        wf_value_text(wf_mask_value(wf_session_masker(cluster_job->cluster->session), arena,
                                    wf_string(arena, cell->name))),
        .minutes = limit > 0 ? limit + (cleanup > 0 ? cleanup : CANCEL_MINUTES) + SPARE_MINUTES : 0,
        .node = cluster_job->resumed ? cluster_job->resumed->node : NULL};
    WF_TRY(read_labels(&out->labels, arena, cell, err));
    WF_TRY(wf_devices_asked(&devices, arena, wf_session_config(cluster_job->cluster->session), cell, err));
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
