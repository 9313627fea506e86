/* config_text.h: text for git's configuration files. */
#pragma once

#include "base/arena.h"

/* Quotes a value or a subsection's name. A line break becomes a space. */
const char *wf_git_quoted(wf_arena *arena, const char *text);
