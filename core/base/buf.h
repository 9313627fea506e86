/* buf.h: a growing run of bytes, always followed by a NUL. Running out of memory is sticky. */
#pragma once

#include "base/arena.h"

/* A zeroed buffer is empty and ready for use. */
typedef struct wf_buf {
    char *ptr; /* NULL until something is added: read through wf_buf_text */
    size_t len;
    size_t capacity;
    bool failed;
} wf_buf;

#define WF_AUTO_BUF __attribute__((cleanup(wf_buf_free)))

/* Makes room for `size` more bytes at the end and returns it, or NULL. Follow with wf_buf_resize. */
char *wf_buf_reserve(wf_buf *buf, size_t size);
/* Sets the length, within what has been reserved. */
void wf_buf_resize(wf_buf *buf, size_t length);
void wf_buf_add(wf_buf *buf, const void *bytes, size_t length);
void wf_buf_puts(wf_buf *buf, const char *text);
void wf_buf_putc(wf_buf *buf, char byte);
/* Appends `byte` `count` times. */
void wf_buf_repeat(wf_buf *buf, char byte, size_t count);
WF_PRINTF(2, 3) void wf_buf_printf(wf_buf *buf, const char *format, ...);
/* Removes the first `count` bytes. */
void wf_buf_drop(wf_buf *buf, size_t count);

/* Returns the buffer's content, which is "" if nothing was added. */
const char *wf_buf_text(const wf_buf *buf);
/* Copies the content into the arena, which inherits the buffer's failure. */
const char *wf_buf_keep(const wf_buf *buf, wf_arena *arena);
/* Fails if the buffer ever ran out of memory. */
WF_MUST_USE int wf_buf_check(const wf_buf *buf, wf_error *err);
/* Frees the content, and leaves the buffer empty and usable. */
void wf_buf_free(wf_buf *buf);
