/* value_file.h: .env, .secrets and their kind. No message shows a value, which may be a secret. */
#pragma once

#include "base/value.h"

/* Reads NAME=VALUE lines into `into`: with `export`, `:` for `=`, comments, and quotes that may span lines.
 * Nothing is expanded. A name alone is added with the value null. */
WF_MUST_USE int wf_parse_value_file(wf_value *into, wf_arena *arena, const char *label, wf_span text,
                                    wf_error *err);
/* Reads a file of any encoding; one that ends in .yml or .yaml as a YAML mapping. */
WF_MUST_USE int wf_read_value_file(wf_value *into, wf_arena *arena, const char *path, const char *label,
                                   wf_error *err);
