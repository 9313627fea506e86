/* secret_refs.h: values that can be stored although they held secrets. */
#pragma once

#include "session/session.h"

/* What is never stored, by name: the secrets, and the values that were given by name or from a file. For
 * sealing, short ones of those are left out, as they would be found where they are not meant. For unsealing,
 * a value that is now given outright does too. */
const wf_value *wf_unstored_values(wf_arena *arena, const wf_run_config *config, bool for_sealing);
/* Seals the inputs that hold a value which was given by name or from a file; a short one only under its own
 * name. */
const wf_value *wf_inputs_to_refs(wf_arena *arena, const wf_value *inputs, wf_session *session);
/* A copy in which each of `secrets` stands by its name. A string that would still show something masked is
 * dropped. */
const wf_value *wf_secrets_to_refs(wf_arena *arena, const wf_value *value, const wf_value *secrets,
                                   wf_masker *masker);
/* The reverse. A string that cannot be had again is left out, and *missing gets its key -> the name of the
 * secret that it lacks, or null if it was dropped. */
const wf_value *wf_secrets_from_refs(wf_arena *arena, const wf_value *value, const wf_value *secrets,
                                     wf_value *missing);
