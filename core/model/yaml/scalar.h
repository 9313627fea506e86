/* scalar.h: what an unquoted scalar means in YAML 1.2's core schema. */
#pragma once

#include "base/value.h"

/* Makes null, a boolean, a number or a string of `text`, which a NUL must follow. `no`, `on`, dates and 1_000
 * are strings. Returns NULL when out of memory. */
wf_value *wf_yaml_plain_scalar(wf_arena *arena, wf_span text);
