/* tier_settings.h: the setting `cache-tiers`. */
#pragma once

#include "model/schema.h"

extern const wf_schema wf_cache_tiers_schema;

/* Gives the tiers of a list that fits the schema, and reports what else is wrong with them. Relative paths
 * start at `folder`. */
const wf_value *wf_cache_tiers_read(wf_diagnostics *diagnostics, const wf_value *list, const char *folder,
                                    const char *home);
