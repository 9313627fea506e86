/* bundle.h: what bundle, replay, repro and rerun share. */
#pragma once

#include "bundle/scrub.h"
#include "cli/cli.h"

/* What a run was given, parted into what its bundle carries and what it is to be without. */
typedef struct bundle_values {
    cli *c;
    const wf_stored_run *run;
    wf_scrub scrub;
    wf_value *flags, *wanted, *folders; /* as wf_bundle_options takes them */
    wf_value *dropped;                  /* the flags that grant or name something here, as keys */
    wf_value *tracked;                  /* the value files that the run's snapshot has, as keys */
    wf_value *settled;                  /* "FLAG NAME" of the values that are carried or wanted, as keys */
} bundle_values;

/* Fails if a value cannot be had again as the run had it, since it could then not be taken out. */
WF_MUST_USE int bundle_find_values(bundle_values *out, cli *c, const wf_stored_run *run, wf_error *err);
/* Whether a variable says where things are on one machine, so that wfrun would read or mount what it names.
 */
bool bundle_is_local_variable(wf_span name);
/* Those of a run's flags, as words, that mean the same anywhere and grant nothing. */
const wf_value *bundle_portable_flags(wf_arena *arena, const wf_value *words);
/* "--secret TOKEN --env MODE", for the entries of a bundle's `wanted`. */
const char *bundle_wanted_text(wf_arena *arena, const wf_value *wanted);
/* For a wf_message_sink: prints on standard error. */
void cli_say(void *user, bool warning, const char *line);
/* Reads the run that the first operand names, and puts its repository's settings in c->engine. */
WF_MUST_USE int cli_enter_run(wf_stored_run *out, cli *c, wf_error *err);
