/* secrets.h: which secrets a part of a workflow reads. */
#pragma once

#include "base/value.h"

/* Adds to `names`, as keys, each NAME of a `secrets.NAME` in a checked tree. Returns false if the tree may
 * read others too: it has a Lua function, or an expression that computes a name or takes the
 * whole context. */
bool wf_find_secret_names(wf_arena *arena, wf_value *names, const wf_value *tree);
