/* unit.h: what the unit tests share. */
#pragma once

#include "base/json.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

/* Defines and registers a test. Its body has an `arena` that is freed afterwards, and an `err`. */
#define TEST(name)                                                                                           \
    static void name(wf_arena *arena, wf_error *err);                                                        \
    __attribute__((constructor)) static void register_##name(void)                                           \
    {                                                                                                        \
        unit_register(#name, name);                                                                          \
    }                                                                                                        \
    static void name(wf_arena *arena __attribute__((unused)), wf_error *err __attribute__((unused)))

#define assert_ok(call) unit_check_ok(call, err, __FILE__, __LINE__)
#define assert_fails(call, text) unit_check_fails(call, err, text, __FILE__, __LINE__)

void unit_register(const char *name, void (*body)(wf_arena *, wf_error *));
void unit_check_ok(int status, const wf_error *err, const char *file, int line);
void unit_check_fails(int status, const wf_error *err, const char *text, const char *file, int line);
/* Parses lenient JSON. */
const wf_value *unit_json(wf_arena *arena, const char *text);
/* A folder that is removed after the test. */
const char *unit_folder(void);
/* The next of a fixed sequence of numbers below `bound`. */
size_t unit_random(size_t bound);
