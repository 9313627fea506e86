/* block_queue.h: a few blocks of memory that one thread fills and another empties, so that zstd works beside
 * the reading and writing of files. Each side waits only for the other, which must end the relay when it
 * stops.
 */
#pragma once

#include "base/stop.h"
#include "base/text.h"

enum { WF_RELAY_BLOCKS = 8, WF_RELAY_BLOCK_SIZE = 256 << 10 };

typedef struct wf_relay {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t helper;
    char *blocks;
    size_t lengths[WF_RELAY_BLOCKS];
    size_t filled, emptied; /* counts of blocks */
    size_t pending;         /* bytes in the block that is being filled */
    bool taking, ended;
} wf_relay;

/* Starts `body` on a thread, as one of the two sides. */
WF_MUST_USE int wf_relay_start(wf_relay *relay, void *(*body)(void *), void *argument, wf_error *err);
/* False once the taker has ended the relay. */
bool wf_relay_give(wf_relay *relay, wf_span bytes);
/* Hands on what wf_relay_give still holds. */
void wf_relay_flush(wf_relay *relay);
/* The next bytes, which last until the next call; none at the end. */
wf_span wf_relay_take(wf_relay *relay);
/* Either side. */
void wf_relay_end(wf_relay *relay);
/* Ends the relay, waits for the thread, and frees the blocks. */
void wf_relay_finish(wf_relay *relay);
