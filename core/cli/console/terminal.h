/* terminal.h: lets the user work inside a job that has paused. Only on the main thread. */
#pragma once

#include "job/breakpoints.h"

/* Tells whether both standard input and standard output are a terminal. */
bool terminal_is_there(void);
/* Runs `argv`, or with NULL an interactive shell, on our input and output. Sets *code to its exit status. */
WF_MUST_USE int terminal_run(int *code, const wf_pause *pause, const char *const *argv, wf_error *err);
/* Asks for one of the letters in `choices`. Gives 0 at the end of input, or once `stop` holds. */
char terminal_ask(const char *question, const char *choices, const wf_stop *stop);
