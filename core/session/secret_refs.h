/* secret_refs.h: values that can be stored although they held secrets. In the stored copy each secret is
 * replaced by its name, a ref, so that a later run which is given the secret again can put it back. */
#pragma once

#include "session/session.h"

/* The names for what is new each time that a job starts: its placeholder token, and its server's address. */
#define WF_PLACEHOLDER_REF "(placeholder)"
#define WF_SERVER_REF "(server)"

/* Gives what is never stored, by name: the secrets, and the values that were given by name or from a file.
 * With `for_storing`, short ones of those are not listed, as they would be found where they are not meant.
 * Without, the values that are now given outright are listed too, and those two names, for a job to fill. */
const wf_value *wf_unstored_values(wf_arena *arena, const wf_run_config *config, bool for_storing);
/* Puts refs into the inputs that hold a value which was given by name or from a file; for a short value only
 * into the input of its own name. */
const wf_value *wf_inputs_to_refs(wf_arena *arena, const wf_value *inputs, wf_session *session);
/* Gives a copy in which each of `secrets` stands by its name. A string that would still show something masked
 * is dropped. */
const wf_value *wf_secrets_to_refs(wf_arena *arena, const wf_value *value, const wf_value *secrets,
                                   wf_masker *masker);
/* Gives a copy in which each ref is replaced by its value in `secrets`. A string that cannot be restored is
 * not copied, and `missing` gets its key -> the name of the secret that it lacks, or null if it
 * was dropped. */
const wf_value *wf_secrets_from_refs(wf_arena *arena, const wf_value *value, const wf_value *secrets,
                                     wf_value *missing);
