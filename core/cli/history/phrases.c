/* Puts the history's findings into words. */
#include "cli/history/history.h"

#include "base/json.h"
#include "cli/console/output.h"

#include <math.h>

const char *history_job_name(wf_arena *arena, const wf_value *job)
{
    WF_AUTO_BUF wf_buf name = {0};
    const char *separator = " (";
    wf_buf_puts(&name, wf_text_at(job, "job"));
    WF_EACH(entry, wf_value_get(job, "matrix")) {
        const wf_value *value = entry->value;
        wf_buf_printf(&name, "%s%s", separator,
                      wf_is_scalar(value) ? wf_to_text(arena, value) : wf_json_text(arena, value, 0));
        separator = ", ";
    }
    if (wf_value_count(wf_value_get(job, "matrix")))
        wf_buf_putc(&name, ')');
    return wf_buf_keep(&name, arena);
}

const char *history_seconds(wf_arena *arena, double seconds)
{
    if (seconds < 0.0995)
        return wf_format(arena, "%.0fms", seconds * 1000);
    return out_duration(arena, seconds * 1000);
}

const char *history_metric_name(wf_arena *arena, const wf_value *metric)
{
    if (!wf_find(metric, "shard"))
        return wf_text_at(metric, "name");
    return wf_format(arena, "%s (shard %s)", wf_text_at(metric, "name"), wf_text_at(metric, "shard"));
}

const char *history_metric_value(wf_arena *arena, const wf_value *metric, double value)
{
    const char *unit = wf_text_at(metric, "unit");
    char number[WF_NUMBER_SIZE];
    if (fabs(value) >= 1000)
        value = round(value);
    return wf_format(arena, "%s%s%s", wf_number_text(number, value, 4), *unit && *unit != '%' ? " " : "",
                     unit);
}

static const char *percent(wf_arena *arena, double share)
{
    if (share < 0.005)
        return "under 1%";
    return wf_format(arena, "%.0f%%", 100 * share);
}

/* Gives a failure's name with a remark, and its rate if it is known to be flaky. */
static const char *failure_with(wf_arena *arena, const wf_value *failure, const char *remark)
{
    if (wf_find(failure, "flaky_rate"))
        remark = wf_format(arena, "%s; flaky in %s of its runs", remark,
                           percent(arena, wf_number_at(failure, "flaky_rate")));
    return wf_format(arena, "%s: %s", wf_text_at(failure, "name"), remark);
}

const char *history_new_failure(wf_arena *arena, const wf_value *finding)
{
    if (!wf_find(finding, "last_passed_run"))
        return failure_with(arena, finding, "a new test");
    return failure_with(
        arena, finding,
        wf_format(arena, "last passed in run %.0f", wf_number_at(finding, "last_passed_run")));
}

const char *history_other_failure(wf_arena *arena, const wf_value *finding)
{
    return failure_with(arena, finding,
                        wf_format(arena, "since run %.0f", wf_number_at(finding, "since_run")));
}

const char *history_rate(wf_arena *arena, const wf_value *finding)
{
    double times = wf_number_at(finding, "flakes") + wf_number_at(finding, "failures");
    return wf_format(arena, "%s: %s (%.0f of %s, last in run %.0f)", wf_text_at(finding, "name"),
                     percent(arena, wf_number_at(finding, "rate")), times,
                     out_plural(arena, wf_number_at(finding, "runs"), "run"),
                     wf_number_at(finding, "last_run"));
}

const char *history_slowdown(wf_arena *arena, const wf_value *finding)
{
    return wf_format(arena, "%s: from %s to %s, since run %.0f", wf_text_at(finding, "name"),
                     history_seconds(arena, wf_number_at(finding, "from")),
                     history_seconds(arena, wf_number_at(finding, "to")), wf_number_at(finding, "since_run"));
}

const char *history_decline(wf_arena *arena, const wf_value *finding)
{
    const wf_value *worse = wf_value_get(finding, "worse");
    const char *verb = wf_streq(wf_text_at(finding, "better"), "higher") ? "fell" : "rose";
    return wf_format(arena, "%s: %s from %s to %s, since run %.0f", history_metric_name(arena, finding), verb,
                     history_metric_value(arena, finding, wf_number_at(worse, "from")),
                     history_metric_value(arena, finding, wf_number_at(worse, "to")),
                     wf_number_at(worse, "since_run"));
}
