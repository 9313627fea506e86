/* bundle.h: what bundle, replay and repro share. */
#pragma once

#include "bundle/values.h"
#include "cli/cli.h"

/* Prints a line on standard error. It serves as a wf_message_sink's callback. */
void cli_say(void *user, bool warning, const char *line);
