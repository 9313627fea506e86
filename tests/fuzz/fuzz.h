/* fuzz.h: what the fuzz targets share. Each file in targets/ defines fuzz_one and becomes a program. */
#pragma once

#include "base/value.h"

/* Tries one input, which has no NUL after it. The arena is freed afterwards. */
void fuzz_one(wf_arena *arena, wf_span input);

WF_PRINTF(3, 4) _Noreturn void fuzz_fail(const char *file, int line, const char *format, ...);
/* Ends the program, and so reports the input, unless `condition` holds. A format and its values follow. */
#define EXPECT(condition, ...) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, __VA_ARGS__))

/* Whether `status` is a success. A failure must blame the input and say why. */
bool fuzz_accepted(int status, const wf_error *err);
bool fuzz_same_text(wf_span a, wf_span b);
/* Compares kinds, bytes and the order of keys. NaN equals NaN. */
bool fuzz_same_value(const wf_value *a, const wf_value *b);
/* For messages. */
const char *fuzz_show(wf_arena *arena, const wf_value *value);

/* Takes the first byte off the input; 0 if there is none. */
unsigned fuzz_take_byte(wf_span *input);
/* Takes off what comes before `separator`, and that too; everything if there is none. */
wf_span fuzz_take_until(wf_span *input, const char *separator);
/* A copy with nothing readable after it. */
wf_span fuzz_exact_copy(wf_arena *arena, wf_span text);

/* A path in the one folder that this process may touch, which is removed when it exits. */
const char *fuzz_path(wf_arena *arena, const char *name);
/* Writes a file there and gives its path. */
const char *fuzz_write(wf_arena *arena, const char *name, wf_span content);
