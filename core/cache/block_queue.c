#include "cache/block_queue.h"

#include <stdlib.h>

int wf_block_queue_start(wf_block_queue *queue, void *(*body)(void *), void *argument, wf_error *err)
{
    *queue = (wf_block_queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .blocks = malloc((size_t)WF_QUEUE_BLOCKS * WF_QUEUE_BLOCK_SIZE)};
    if (!queue->blocks)
        return wf_fail_memory(err);
    int status = wf_thread_start(&queue->helper, body, argument, err);
    if (status < 0)
        free(queue->blocks);
    return status;
}

static char *block_at(const wf_block_queue *queue, size_t count)
{
    return queue->blocks + count % WF_QUEUE_BLOCKS * WF_QUEUE_BLOCK_SIZE;
}

/* Passes on the current block, and waits until the next is free. */
static bool pass_block(wf_block_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    if (!queue->ended) {
        queue->lengths[queue->filled % WF_QUEUE_BLOCKS] = queue->pending;
        queue->filled++;
    }
    pthread_cond_signal(&queue->changed);
    while (!queue->ended && queue->filled - queue->emptied == WF_QUEUE_BLOCKS)
        pthread_cond_wait(&queue->changed, &queue->lock);
    bool open = !queue->ended;
    pthread_mutex_unlock(&queue->lock);
    queue->pending = open ? 0 : WF_QUEUE_BLOCK_SIZE; /* after the end, nothing more is written to a block */
    return open;
}

bool wf_block_queue_give(wf_block_queue *queue, wf_span bytes)
{
    while (bytes.len) {
        size_t count = WF_MIN(bytes.len, WF_QUEUE_BLOCK_SIZE - queue->pending);
        memcpy(block_at(queue, queue->filled) + queue->pending, bytes.ptr, count);
        queue->pending += count;
        bytes = (wf_span){bytes.ptr + count, bytes.len - count};
        if (queue->pending == WF_QUEUE_BLOCK_SIZE && !pass_block(queue))
            return false;
    }
    return true;
}

void wf_block_queue_flush(wf_block_queue *queue)
{
    if (queue->pending)
        pass_block(queue);
}

wf_span wf_block_queue_take(wf_block_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    if (queue->taking)
        queue->emptied++;
    pthread_cond_signal(&queue->changed);
    while (!queue->ended && queue->filled == queue->emptied)
        pthread_cond_wait(&queue->changed, &queue->lock);
    queue->taking = queue->filled > queue->emptied;
    wf_span bytes = {block_at(queue, queue->emptied), 0};
    if (queue->taking)
        bytes.len = queue->lengths[queue->emptied % WF_QUEUE_BLOCKS];
    pthread_mutex_unlock(&queue->lock);
    return bytes;
}

void wf_block_queue_end(wf_block_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->ended = true;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

void wf_block_queue_finish(wf_block_queue *queue)
{
    wf_block_queue_end(queue);
    pthread_join(queue->helper, NULL);
    free(queue->blocks);
}
