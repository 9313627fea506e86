/* bundle.h: what bundle, replay, repro and rerun share. */
#pragma once

#include "cli/cli.h"

/* Whether a variable says where things are on one machine, so that wfrun would read or mount what it names.
 */
bool bundle_is_local_variable(wf_span name);
/* Those of a run's flags, as words, that mean the same anywhere and grant nothing. */
const wf_value *bundle_portable_flags(wf_arena *arena, const wf_value *words);
/* "--secret TOKEN --env MODE", for the entries of a bundle's `wanted`. */
const char *bundle_wanted_text(wf_arena *arena, const wf_value *wanted);
/* For a wf_voice: prints on standard error. */
void cli_say(void *user, bool warning, const char *line);
/* Reads the run that the first operand names, and puts its repository's settings in c->engine. */
struct wf_earlier;
WF_MUST_USE int cli_enter_run(struct wf_earlier *out, cli *c, wf_error *err);
