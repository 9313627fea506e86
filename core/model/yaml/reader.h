/* reader.h: YAML 1.2 into a tree with a position on every value. */
#pragma once

#include "model/diagnostics.h"

enum { WF_MAX_FILE_SIZE = 4 << 20 };

/* Reads UTF-8 text into a document. Returns NULL after an error that ends the reading; an empty file gives a
 * value of kind WF_NULL. Aliases share their anchor's value. */
const wf_value *wf_yaml_read(wf_diagnostics *diagnostics, const char *file, wf_span text);
