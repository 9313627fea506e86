/* report.h: wfrun report, a run as one HTML page. The files in page/ draw it from the run's JSON. */
#pragma once

#include "cli/inspect/page_writer.h"
#include "cli/run_view.h"

/* report_log.c */

/* Writes the elements that hold a job's log, in memory that does not depend on its size. */
WF_MUST_USE int page_write_log(page_sink *sink, int job, int fd, wf_error *err);

/* report_summary.c */

/* Gives each of the view's summaries `html` in place of `markdown`, unless it is too costly to render. */
WF_MUST_USE int page_render_summaries(run_view *view, wf_error *err);
