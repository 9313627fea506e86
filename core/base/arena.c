#include "base/arena.h"

#include <errno.h>
#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* AddressSanitizer sees only whole blocks, unless it is told what has been handed out and there are gaps. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GAP = 8 };
#define poison __asan_poison_memory_region
#define unpoison __asan_unpoison_memory_region
#else
enum { GAP = 0 };
#define poison(memory, size) ((void)0)
#define unpoison(memory, size) ((void)0)
#endif

struct wf_arena_block {
    struct wf_arena_block *next;
    max_align_t data[];
};

#ifndef WF_LARGEST_BLOCK /* a test makes every allocation a block */
#define WF_LARGEST_BLOCK (64 * 1024)
#endif

enum { FIRST_BLOCK = 1000, LARGEST_BLOCK = WF_LARGEST_BLOCK };

_Thread_local unsigned wf_failed_allocations;

static void *fail(wf_arena *arena)
{
    wf_failed_allocations++;
    arena->failed = true;
    return NULL;
}

/* Allocates `wanted` bytes without zeroing them, or returns NULL. */
static char *take(wf_arena *arena, size_t wanted)
{
    /* Nothing is built on what is missing: a path without one of its parts would name another file. */
    if (wanted > SIZE_MAX / 2 || (arena->failed && !arena->resource_errno))
        return fail(arena);
    size_t size = (WF_MAX(wanted, 1) + GAP + alignof(void *) - 1) & ~(alignof(void *) - 1);
    if (size > arena->left) {
        size_t usual = WF_MIN(WF_MAX(arena->total, (size_t)FIRST_BLOCK), (size_t)LARGEST_BLOCK);
        size_t capacity = WF_MAX(size, usual);
        struct wf_arena_block *block = malloc(sizeof *block + capacity);
        if (!block)
            return fail(arena);
        block->next = arena->blocks;
        arena->blocks = block;
        arena->total += capacity;
        poison((char *)block->data + wanted, capacity - wanted);
        if (capacity == size) /* a block of its own: the current one still has room */
            return (char *)block->data;
        arena->next = (char *)block->data;
        arena->left = capacity;
    }
    char *memory = arena->next;
    arena->next += size;
    arena->left -= size;
    unpoison(memory, wanted);
    return memory;
}

void *wf_alloc(wf_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return fail(arena);
    char *memory = take(arena, bytes);
    if (!memory)
        return NULL;
    return memset(memory, 0, bytes);
}

const char *wf_strndup(wf_arena *arena, const char *text, size_t length)
{
    if (!length)
        return "";
    char *copy = take(arena, length + 1);
    if (!copy)
        return "";
    memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

const char *wf_strdup(wf_arena *arena, const char *text)
{
    if (!text)
        return NULL;
    return wf_strndup(arena, text, strlen(text));
}

const char *wf_vformat(wf_arena *arena, const char *format, va_list args)
{
    char small[256];
    va_list args_copy;
    va_copy(args_copy, args);
    int length = vsnprintf(small, sizeof small, format, args);
    char *text = NULL;
    if (length < 0)
        fail(arena);
    else
        text = take(arena, (size_t)length + 1);
    if (text && (size_t)length < sizeof small)
        memcpy(text, small, (size_t)length + 1);
    else if (text)
        vsnprintf(text, (size_t)length + 1, format, args_copy);
    va_end(args_copy);
    return text ? text : "";
}

const char *wf_format(wf_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = wf_vformat(arena, format, args);
    va_end(args);
    return text;
}

int wf_arena_check(const wf_arena *arena, wf_error *err)
{
    if (arena->resource_errno) {
        errno = arena->resource_errno;
        return wf_fail_errno(err, "read a folder");
    }
    if (arena->failed)
        return wf_fail_memory(err);
    return WF_OK;
}

void wf_arena_free(wf_arena *arena)
{
    struct wf_arena_block *block = arena->blocks;
    while (block) {
        struct wf_arena_block *next = block->next;
        free(block);
        block = next;
    }
    *arena = (wf_arena){0};
}
