/* value_file.h: reads value files, such as .env and .secrets. No message shows a value, which may be a
 * secret. */
#pragma once

#include "base/value.h"

/* Refuses a name that could pass for another: one that starts or ends with a space, or holds an invisible
 * character. */
WF_MUST_USE int wf_check_stray_spaces(wf_span name, wf_error *err);

/* Reads NAME=VALUE lines into `into`: with `export`, `:` for `=`, comments, and quotes that may span lines.
 * Nothing is expanded. A name alone is added with the value null. */
WF_MUST_USE int wf_parse_value_file(wf_value *into, wf_arena *arena, const char *label, wf_span text,
                                    wf_error *err);
/* Reads a value file of any encoding into `into`. One that ends in .yml or .yaml is read as a YAML mapping.
 * Messages call the file `label`. */
WF_MUST_USE int wf_read_value_file(wf_value *into, wf_arena *arena, const char *path, const char *label,
                                   wf_error *err);
/* Reads bytes as wf_read_value_file would if they were at `path`. It decodes them in place. */
WF_MUST_USE int wf_parse_value_text(wf_value *into, wf_arena *arena, const char *path, const char *label,
                                    wf_buf *bytes, wf_error *err);
