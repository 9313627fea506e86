/* arena.h: memory that is freed all at once. One thread at a time.
 *
 * Running out of memory is sticky: the string functions then give "", and whoever owns the arena calls
 * wf_arena_check before trusting what was built in it. */
#pragma once

#include "base/error.h"

#include <stdarg.h>

/* A zeroed arena is empty and ready for use. */
typedef struct wf_arena {
    struct wf_arena_block *blocks;
    char *next;   /* the free part of the current block */
    size_t left;  /* bytes at `next` */
    size_t total; /* bytes in all blocks */
    bool failed;
    int resource_errno; /* why it failed, if wf_note_resource_error failed it; else 0 */
} wf_arena;

/* How often an arena or a buffer has failed on this thread, for code that is given values without their
 * arena. */
extern _Thread_local unsigned wf_failed_allocations;

#define WF_AUTO_ARENA __attribute__((cleanup(wf_arena_free)))

/* Allocates `count` zeroed items of `size` bytes. Returns NULL when out of memory. */
void *wf_alloc(wf_arena *arena, size_t count, size_t size);
#define WF_NEW(arena, type) ((type *)wf_alloc(arena, 1, sizeof(type)))
#define WF_NEW_ARRAY(arena, type, count) ((type *)wf_alloc(arena, count, sizeof(type)))

/* Copies `length` bytes into the arena, and adds a NUL. */
const char *wf_strndup(wf_arena *arena, const char *text, size_t length);
/* Copies a string into the arena. NULL stays NULL. */
const char *wf_strdup(wf_arena *arena, const char *text);
/* Formats a string in the arena, as printf does. */
WF_PRINTF(2, 3) const char *wf_format(wf_arena *arena, const char *format, ...);
WF_PRINTF(2, 0) const char *wf_vformat(wf_arena *arena, const char *format, va_list args);

/* Fails if anything that was to be built in the arena is missing. */
WF_MUST_USE int wf_arena_check(const wf_arena *arena, wf_error *err);
/* Frees all that the arena holds, and leaves it empty and usable. */
void wf_arena_free(wf_arena *arena);
