/* What a function knows of the past, and leaves for later runs: the base, the changed lines and metrics. */
#include "job/history.h"
#include "git/base.h"
#include "lua/bind/bindings.h"

#include <math.h>

enum { LONGEST_METRIC_TEXT = 200 };

static int base(wfl_call *call)
{
    const wf_run_config *config = wf_step_config(call->step);
    const char *commit = NULL;
    wf_warm_note(wf_step_warm(call->step), WF_INPUT_BASE, "", NULL);
    WF_TRY(wf_base_commit(&commit, call->arena, config->base, config->snapshot, call->err));
    if (!commit)
        return WF_OK;
    wf_value *found = wf_pick(call->arena, config->base, "kind");
    wf_set_text(call->arena, found, "commit", commit);
    call->results[0] = found;
    return WF_OK;
}

static int changed_lines(wfl_call *call)
{
    const wf_run_config *config = wf_step_config(call->step);
    wf_warm_note(wf_step_warm(call->step), WF_INPUT_CHANGED_LINES, "", NULL);
    return wf_base_changed_lines(&call->results[0], call->arena, config->base, config->snapshot, call->err);
}

static int check_metric_text(const char *what, wf_span text, wf_error *err)
{
    if (text.len > LONGEST_METRIC_TEXT)
        return wf_fail(err, WF_EINVAL, "a metric's %s has at most %d bytes", what, LONGEST_METRIC_TEXT);
    for (size_t i = 0; i < text.len; i++)
        if ((unsigned char)text.ptr[i] < ' ')
            return wf_fail(err, WF_EINVAL, "a metric's %s cannot hold a line break or control character",
                           what);
    return WF_OK;
}

static int metric(wfl_call *call)
{
    const wf_value *name = call->args[0];
    const wf_value *value = call->args[1];
    const char *unit = wf_text_at(call->args[2], "unit");
    WF_TRY(check_metric_text("name", wf_value_span(name), call->err));
    WF_TRY(check_metric_text("unit", wf_span_of(unit), call->err));
    if (!isfinite(value->number))
        return wf_fail(call->err, WF_EINVAL, "the metric '%s' must be a finite number", name->text);
    wf_value *event = wf_step_job_event(call->arena, call->step, "metric");
    wf_set_number(call->arena, event, "step", wf_step_number(call->step));
    wf_set(call->arena, event, "name", name);
    wf_set(call->arena, event, "value", value);
    wf_extend(call->arena, event, call->args[2]);
    wf_step_record_metric(call->step, event);
    wf_step_emit(call->step, event);
    wfl_log(call, "metric %s: %.10g%s%s", name->text, value->number, *unit && *unit != '%' ? " " : "", unit);
    return WF_OK;
}

/* Gives name -> value of the job's metrics at the base: from this machine's history, or from a bundle. */
static int base_metrics(const wf_value **out, wfl_call *call)
{
    const wf_run_config *config = wf_step_config(call->step);
    const char *commit = NULL;
    WF_TRY(wf_base_commit(&commit, call->arena, config->base, config->snapshot, call->err));
    if (wf_find(config->base, "metrics"))
        *out = wf_value_get(wf_value_get(config->base, "metrics"), wf_step_cell(call->step)->name);
    else if (commit)
        WF_TRY(wf_step_metrics_at(out, call->arena, call->step, commit, call->err));
    return WF_OK;
}

static int base_metric(wfl_call *call)
{
    const wf_value *metrics = NULL;
    wf_warm_note(wf_step_warm(call->step), WF_INPUT_BASE_METRICS, "", NULL);
    WF_TRY(base_metrics(&metrics, call));
    const wf_value *value = wf_value_get(metrics, call->args[0]->text);
    if (wf_kind_of(value) != WF_NUMBER)
        return WF_OK;
    wf_value *event = wf_step_job_event(call->arena, call->step, "metric.base");
    wf_set_text(call->arena, event, "job_name", wf_step_cell(call->step)->name);
    wf_set(call->arena, event, "name", call->args[0]);
    wf_set(call->arena, event, "value", value);
    wf_step_emit(call->step, event);
    call->results[0] = value;
    return WF_OK;
}

const wfl_primitive wfl_history_primitives[] = {
    {"base", base, WFL_METHOD},
    {"changed_lines", changed_lines, WFL_METHOD},
    {"base_metric", base_metric, WFL_METHOD, {{"name", &wf_name_schema, WF_REQUIRED}}},
    {"metric",
     metric,
     WFL_METHOD,
     {{"name", &wf_name_schema, WF_REQUIRED},
      {"value", &wf_number_schema, WF_REQUIRED},
      {"options", WF_RECORD({"unit", &wf_string_schema}, {"better", WF_CHOICE("higher lower")})}}},
    {0},
};
