/* transfers.h: what the primitives that move files have in common.
 *
 * Those that wait call wfl_pause. After that they may still use all these functions but wfl_guard_address. */
#pragma once

#include "lua/bind/bindings.h"
#include "net/downloads.h"

/* Gives a sink that logs for the call's step. Its warnings become annotations. */
wf_message_sink wfl_messages(wfl_call *call);
/* Annotates the call's step with a warning. */
void wfl_warn(wfl_call *call, const char *message);
/* Masks `shown`, the shortened form in which messages show an address, if the address is itself a secret. */
void wfl_guard_address(wfl_call *call, const char *address, const char *shown);
/* Gives the store of downloads, and has it trimmed at the run's end. */
wf_downloads wfl_downloads(wfl_call *call);
/* Makes a path absolute as the step means it, with `~` for its home. */
const char *wfl_resolve(const wfl_call *call, const char *path);
/* Says whether an option is given, and false. */
bool wfl_is_false(const wf_value *options, const char *key);
