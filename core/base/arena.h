/* arena.h: memory that is freed all at once. One thread at a time.
 *
 * Running out of memory is sticky: the string functions then give "", and whoever owns the arena calls
 * wf_arena_check before trusting what was built in it. */
#pragma once

#include "base/error.h"

#include <stdarg.h>

typedef struct wf_arena {
    struct wf_arena_block *blocks;
    char *next;
    size_t left;
    size_t total;
    bool failed;
    int resource_errno; /* the errno, if it failed for want of something else that a listing in it needed */
} wf_arena;

/* How often an arena or a buffer has failed on this thread, for code that is given values without their
 * arena. */
extern _Thread_local unsigned wf_failed_allocations;

#define WF_AUTO_ARENA __attribute__((cleanup(wf_arena_free)))

/* Zeroed, or NULL. */
void *wf_alloc(wf_arena *arena, size_t count, size_t size);
#define WF_NEW(arena, type) ((type *)wf_alloc(arena, 1, sizeof(type)))
#define WF_NEW_ARRAY(arena, type, count) ((type *)wf_alloc(arena, count, sizeof(type)))

const char *wf_strndup(wf_arena *arena, const char *text, size_t length);
/* NULL stays NULL. */
const char *wf_strdup(wf_arena *arena, const char *text);
WF_PRINTF(2, 3) const char *wf_format(wf_arena *arena, const char *format, ...);
WF_PRINTF(2, 0) const char *wf_vformat(wf_arena *arena, const char *format, va_list args);

WF_MUST_USE int wf_arena_check(const wf_arena *arena, wf_error *err);
/* Leaves the arena empty and usable. */
void wf_arena_free(wf_arena *arena);
