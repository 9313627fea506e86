/* grants.h: what the user lets isolated jobs have of this machine: --share, --mount and --host-port, and the
 * settings `share`, `mounts`, `host-ports`, `repositories` and `lasting-caches`. */
#pragma once

#include "api/run_values.h"
#include "model/schema.h"

extern const wf_schema wf_host_ports_schema;

/* Reads the grants of the user's own settings file, and reports those that are badly written. Whether a path
 * exists is left to wf_read_grants, so that commands which run nothing work without it. */
void wf_read_grant_settings(wf_engine *engine, wf_diagnostics *diagnostics, const wf_value *document);
/* Fills the reader's `shares`, `mounts` and `host_ports` from the settings and the options. */
WF_MUST_USE int wf_read_grants(wf_values_reader *reader, const wf_options *options);
/* Tells whether the setting `lasting-caches` names the engine's repository, or a folder above it. */
bool wf_grants_lasting_caches(const wf_engine *engine);
