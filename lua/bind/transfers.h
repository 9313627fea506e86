/* transfers.h: what the primitives that move files have in common. Those that wait call wfl_pause, after
 * which they may still use all of this but wfl_net and wfl_guard_address. */
#pragma once

#include "lua/bind/bindings.h"
#include "net/downloads.h"

/* Speaks in the step's log. Its warnings are annotations. */
wf_message_sink wfl_messages(wfl_call *call);
void wfl_warn(wfl_call *call, const char *message);
/* The run's, with the step's `env` over the user's variables. NULL when out of memory. */
const wf_net *wfl_net(wfl_call *call);
/* If an address is itself a secret, masks the shortened form in which messages show it too. */
void wfl_guard_address(wfl_call *call, const char *address, const char *shown);
/* The store, which is trimmed at the run's end. */
wf_downloads wfl_downloads(wfl_call *call);
const char *wfl_locks_folder(const wfl_call *call);
/* A path as the step means it, with `~` for its home. */
const char *wfl_resolve(const wfl_call *call, const char *path);
/* Whether an option is given, and false. */
bool wfl_is_false(const wf_value *options, const char *key);
