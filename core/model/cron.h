/* cron.h: a schedule in cron's five fields. */
#pragma once

#include "base/text.h"

enum { WF_MINUTE, WF_HOUR, WF_DAY, WF_MONTH, WF_WEEKDAY, WF_CRON_FIELDS };

/* A schedule. Both arrays are indexed by WF_MINUTE to WF_WEEKDAY. */
typedef struct wf_cron {
    const char *written[WF_CRON_FIELDS];
    uint64_t values[WF_CRON_FIELDS]; /* a bit for each; Sunday is 0 */
} wf_cron;

/* Parses a schedule. Gives WF_EINVAL if it does not have five fields, and WF_ENOTFOUND if one of them is
 * wrong. */
WF_MUST_USE int wf_cron_parse(wf_cron *out, wf_arena *arena, const char *text, wf_error *err);
/* Returns whether any date fits the schedule, as none does 30 February. */
bool wf_cron_ever_comes(const wf_cron *cron);
/* Formats the five fields in a spelling that every cron takes. */
const char *wf_cron_for_cron(wf_arena *arena, const wf_cron *cron);
/* Formats the schedule as one or two of systemd's calendar events. The second may be NULL. */
void wf_cron_for_systemd(const char *out[2], wf_arena *arena, const wf_cron *cron);
