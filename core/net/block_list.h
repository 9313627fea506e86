/* block_list.h: reads what a client of Azure's blob storage sends: a list of blocks, and a range of bytes. */
#pragma once

#include "base/value.h"

/* The longest id of a block, which is 64 bytes in base64. */
enum { WF_MAX_BLOCK_ID = 88 };

/* Reads the XML of "Put Block List" as an array of ids, of which there may be `most`. */
WF_MUST_USE int wf_parse_block_list(const wf_value **ids, wf_arena *arena, wf_span xml, size_t most,
                                    wf_error *err);

/* Part of a file. */
typedef struct wf_byte_range {
    uint64_t start, size;
} wf_byte_range;

/* Reads a header such as "bytes=0-99", "bytes=100-" or "bytes=-100", for a file of `size` bytes. Returns
 * false if it is no single range, or has none of those bytes. */
bool wf_parse_byte_range(wf_byte_range *out, wf_span header, uint64_t size);
