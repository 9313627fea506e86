/* page_writer.h: writes an HTML page that has its style, its script and its data inside. */
#pragma once

#include "cli/cli.h"

/* Where the page goes. After the first failure nothing more is written. */
typedef struct page_sink {
    int fd;      /* -1 for standard output */
    int failure; /* an errno */
} page_sink;

void page_write(page_sink *sink, wf_span text);
/* Writes a value as JSON that cannot end the element that holds it. */
WF_MUST_USE int page_write_json(page_sink *sink, const wf_value *value, wf_error *err);

/* A page before it is written. Its HTML has blanks: {{style}} and {{script}}, their {{style-digest}} and
 * {{script-digest}}, and any others that `fill` writes. */
typedef struct page_template {
    const char *html, *style, *script;
    int (*fill)(page_sink *sink, wf_span blank, void *user, wf_error *err);
    void *user;
} page_template;

/* Writes the page to the user's path, or for "-" to standard output. A file appears whole or not at all, and
 * a device or a pipe is written to as it is. */
WF_MUST_USE int page_save(cli *c, const page_template *page, const char *output, wf_error *err);
