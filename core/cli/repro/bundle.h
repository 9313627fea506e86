/* bundle.h: what bundle, replay, repro and rerun share. */
#pragma once

#include "bundle/values.h"
#include "cli/cli.h"

/* Prints a line on standard error. It serves as a wf_message_sink's callback. */
void cli_say(void *user, bool warning, const char *line);
/* Reads the run that the first operand names, and puts its repository's settings in c->engine. */
WF_MUST_USE int cli_enter_run(wf_stored_run *out, cli *c, wf_error *err);
