/* page.h: wfrun report, a run as one HTML page. The files in page/ draw it from the run's JSON. */
#pragma once

#include "cli/cli.h"

/* Where the page goes. The first failure sticks. */
typedef struct page_sink {
    int fd;      /* -1 for standard output */
    int failure; /* an errno */
} page_sink;

void page_write(page_sink *sink, wf_span text);
/* As JSON that cannot end the element that holds it. */
WF_MUST_USE int page_write_json(page_sink *sink, const wf_value *value, wf_error *err);
/* Writes the elements that hold a job's log, in memory that does not depend on its size. */
WF_MUST_USE int page_write_log(page_sink *sink, int job, int fd, wf_error *err);

int cli_report(cli *c);
