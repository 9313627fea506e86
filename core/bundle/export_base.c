/* Packs what a run knew of its base (git/base.h), since the commits and the history stay behind. */
#include "bundle/internal.h"

#include "git/base.h"
#include "store/journal.h"

/* The metrics of the base that a journal has shown so far. */
typedef struct base_metrics {
    wf_arena *arena;
    const wf_scrub *scrub;
    wf_value *by_job;
} base_metrics;

static void take_metric(const wf_value *event, void *user)
{
    const base_metrics *metrics = user;
    if (!wf_streq(wf_text_at(event, "type"), "metric.base"))
        return;
    wf_arena *arena = metrics->arena;
    event = wf_scrub_event(metrics->scrub, arena, event);
    const char *job = wf_text_at(event, "job_name");
    if (!wf_find(metrics->by_job, job))
        wf_set(arena, metrics->by_job, wf_strdup(arena, job), wf_map(arena));
    wf_set_number(arena, (wf_value *)wf_value_get(metrics->by_job, job),
                  wf_strdup(arena, wf_text_at(event, "name")), wf_number_at(event, "value"));
}

static bool has_lua(const wf_bundle_writer *writer)
{
    WF_EACH(path, wf_value_get(writer->options->run->record, "loaded")) {
        if (wf_ends_with(wf_value_text(path->value), ".lua"))
            return true;
    }
    return wf_ends_with(writer->workflow, ".lua");
}

int wf_export_base(wf_value *manifest, wf_bundle_writer *writer)
{
    wf_arena *arena = writer->arena;
    const wf_stored_run *run = writer->options->run;
    const wf_value *stored = wf_value_get(run->record, "base");
    if (!stored || !has_lua(writer)) /* YAML cannot ask for it */
        return WF_OK;
    wf_value *base =
        wf_base_for_export(arena, stored, wf_value_get(run->record, "snapshot"), writer->left_out);
    base_metrics metrics = {.arena = arena, .scrub = writer->options->scrub, .by_job = wf_map(arena)};
    wf_journal_reader journal;
    int status = wf_journal_open(&journal, run->folder, writer->err);
    if (status == 0)
        status = wf_journal_read(&journal, take_metric, &metrics, writer->err);
    wf_journal_close(&journal);
    wf_set(arena, base, "metrics", metrics.by_job);
    wf_set(arena, manifest, "base", base);
    return status;
}
