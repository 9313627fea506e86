/* reader.h: YAML 1.2 into a tree with a position on every node. */
#pragma once

#include "model/diagnostics.h"

enum { WF_MAX_FILE_SIZE = 4 << 20 };

/* Takes UTF-8. Returns NULL after a fault that ends the reading; an empty file is a null node. Aliases
 * share their anchor's node. */
const wf_value *wf_yaml_read(wf_diagnostics *diagnostics, const char *file, wf_span text);
