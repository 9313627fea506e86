#include "base/search.h"

/* Compilers turn a loop of a fixed length without branches into vector instructions. */
enum { BLOCK = 128 };

/* Returns whether `second` follows `first` anywhere in the block. Reads one byte past the block. */
static bool block_has_pair(const char *block, char first, char second)
{
    unsigned char found = 0;
    for (size_t i = 0; i < BLOCK; i++)
        found |= (block[i] == first) & (block[i + 1] == second);
    return found;
}

const char *wf_find_pair(const char *from, const char *end, const char *pair)
{
    const char *at = memchr(from, pair[0], (size_t)(end - from));
    if (!at)
        return end;
    while (end - at > BLOCK && !block_has_pair(at, pair[0], pair[1]))
        at += BLOCK;
    for (; end - at > 1; at++)
        if (at[0] == pair[0] && at[1] == pair[1])
            return at;
    return end;
}

static unsigned char lines_in_block(const char *block)
{
    unsigned char count = 0;
    for (size_t i = 0; i < BLOCK; i++)
        count = (unsigned char)(count + (block[i] == '\n'));
    return count;
}

size_t wf_count_lines(wf_span text)
{
    size_t count = 0;
    size_t at = 0;
    for (; text.len - at >= BLOCK; at += BLOCK)
        count += lines_in_block(text.ptr + at);
    for (; at < text.len; at++)
        count += text.ptr[at] == '\n';
    return count;
}
