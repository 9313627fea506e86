#include "base/buf.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *wf_buf_reserve(wf_buf *buf, size_t size)
{
    if (size > SIZE_MAX / 4 - buf->len)
        buf->failed = true;
    if (buf->failed)
        return NULL;
    if (!buf->ptr || buf->len + size >= buf->capacity) {
        size_t capacity = WF_MAX(buf->len + size + 64, buf->capacity * 2);
        char *grown = realloc(buf->ptr, capacity);
        if (!grown) {
            wf_failed_allocations++;
            buf->failed = true;
            return NULL;
        }
        buf->ptr = grown;
        buf->capacity = capacity;
        buf->ptr[buf->len] = '\0';
    }
    return buf->ptr + buf->len;
}

void wf_buf_resize(wf_buf *buf, size_t length)
{
    if (!buf->ptr || length >= buf->capacity)
        return;
    buf->len = length;
    buf->ptr[length] = '\0';
}

void wf_buf_add(wf_buf *buf, const void *bytes, size_t length)
{
    if (!length)
        return;
    char *end = wf_buf_reserve(buf, length);
    if (!end)
        return;
    memcpy(end, bytes, length);
    wf_buf_resize(buf, buf->len + length);
}

void wf_buf_puts(wf_buf *buf, const char *text)
{
    wf_buf_add(buf, text, strlen(text));
}

void wf_buf_putc(wf_buf *buf, char byte)
{
    wf_buf_add(buf, &byte, 1);
}

void wf_buf_repeat(wf_buf *buf, char byte, size_t count)
{
    char *end = wf_buf_reserve(buf, count);
    if (!end)
        return;
    memset(end, byte, count);
    wf_buf_resize(buf, buf->len + count);
}

void wf_buf_printf(wf_buf *buf, const char *format, ...)
{
    for (size_t room = 128;;) {
        char *end = wf_buf_reserve(buf, room);
        if (!end)
            return;
        va_list args;
        va_start(args, format);
        int length = vsnprintf(end, room + 1, format, args);
        va_end(args);
        if (length >= 0 && (size_t)length <= room) {
            buf->len += (size_t)length;
            return;
        }
        *end = '\0';
        room = length < 0 ? SIZE_MAX : (size_t)length;
    }
}

void wf_buf_drop(wf_buf *buf, size_t count)
{
    count = WF_MIN(count, buf->len);
    if (!count)
        return;
    memmove(buf->ptr, buf->ptr + count, buf->len - count);
    wf_buf_resize(buf, buf->len - count);
}

const char *wf_buf_text(const wf_buf *buf)
{
    return buf->ptr ? buf->ptr : "";
}

const char *wf_buf_keep(const wf_buf *buf, wf_arena *arena)
{
    if (buf->failed)
        arena->failed = true;
    return wf_strndup(arena, wf_buf_text(buf), buf->len);
}

int wf_buf_check(const wf_buf *buf, wf_error *err)
{
    if (buf->failed)
        return wf_fail_memory(err);
    return WF_OK;
}

void wf_buf_free(wf_buf *buf)
{
    free(buf->ptr);
    *buf = (wf_buf){0};
}
