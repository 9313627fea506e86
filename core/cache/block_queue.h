/* block_queue.h: a few blocks of memory that one thread fills and another empties, so that zstd works beside
 * the reading and writing of files. Each side waits only for the other, which must end the queue when it
 * stops. */
#pragma once

#include "base/stop.h"
#include "base/text.h"

enum { WF_QUEUE_BLOCKS = 8, WF_QUEUE_BLOCK_SIZE = 256 << 10 };

/* A queue between one giver and one taker. Its fields are private. */
typedef struct wf_block_queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t helper;
    char *blocks;
    size_t lengths[WF_QUEUE_BLOCKS];
    size_t filled, emptied; /* counts of blocks */
    size_t pending;         /* bytes in the block that is being filled */
    bool taking, ended;
} wf_block_queue;

/* Starts `body` on a thread, as one of the two sides. */
WF_MUST_USE int wf_block_queue_start(wf_block_queue *queue, void *(*body)(void *), void *argument,
                                     wf_error *err);
/* Adds bytes, and waits while all blocks are full. False once the taker has ended the queue. */
bool wf_block_queue_give(wf_block_queue *queue, wf_span bytes);
/* Hands on what wf_block_queue_give still holds. */
void wf_block_queue_flush(wf_block_queue *queue);
/* Waits for the next bytes, which last until the next call. Gives none at the end. */
wf_span wf_block_queue_take(wf_block_queue *queue);
/* Ends the queue, from either side. */
void wf_block_queue_end(wf_block_queue *queue);
/* Ends the queue, waits for the thread, and frees the blocks. */
void wf_block_queue_finish(wf_block_queue *queue);
