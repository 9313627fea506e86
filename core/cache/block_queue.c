#include "cache/block_queue.h"

#include <stdlib.h>

int wf_relay_start(wf_relay *relay, void *(*body)(void *), void *argument, wf_error *err)
{
    *relay = (wf_relay){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                        .blocks = malloc((size_t)WF_RELAY_BLOCKS * WF_RELAY_BLOCK_SIZE)};
    int status = relay->blocks ? wf_thread_start(&relay->helper, body, argument, err) : wf_fail_memory(err);
    if (status < 0)
        free(relay->blocks);
    return status;
}

static char *block_at(const wf_relay *relay, size_t count)
{
    return relay->blocks + count % WF_RELAY_BLOCKS * WF_RELAY_BLOCK_SIZE;
}

/* Passes on the current block, and waits until the next is free. */
static bool pass_block(wf_relay *relay)
{
    pthread_mutex_lock(&relay->lock);
    if (!relay->ended)
        relay->lengths[relay->filled++ % WF_RELAY_BLOCKS] = relay->pending;
    pthread_cond_signal(&relay->changed);
    while (!relay->ended && relay->filled - relay->emptied == WF_RELAY_BLOCKS)
        pthread_cond_wait(&relay->changed, &relay->lock);
    bool open = !relay->ended;
    pthread_mutex_unlock(&relay->lock);
    relay->pending = open ? 0 : WF_RELAY_BLOCK_SIZE; /* after the end, nothing more is written to a block */
    return open;
}

bool wf_relay_give(wf_relay *relay, wf_span bytes)
{
    while (bytes.len) {
        size_t count = WF_MIN(bytes.len, WF_RELAY_BLOCK_SIZE - relay->pending);
        memcpy(block_at(relay, relay->filled) + relay->pending, bytes.ptr, count);
        relay->pending += count;
        bytes = (wf_span){bytes.ptr + count, bytes.len - count};
        if (relay->pending == WF_RELAY_BLOCK_SIZE && !pass_block(relay))
            return false;
    }
    return true;
}

void wf_relay_flush(wf_relay *relay)
{
    if (relay->pending)
        pass_block(relay);
}

wf_span wf_relay_take(wf_relay *relay)
{
    pthread_mutex_lock(&relay->lock);
    relay->emptied += relay->taking;
    pthread_cond_signal(&relay->changed);
    while (!relay->ended && relay->filled == relay->emptied)
        pthread_cond_wait(&relay->changed, &relay->lock);
    relay->taking = relay->filled > relay->emptied;
    wf_span bytes = {block_at(relay, relay->emptied),
                     relay->taking ? relay->lengths[relay->emptied % WF_RELAY_BLOCKS] : 0};
    pthread_mutex_unlock(&relay->lock);
    return bytes;
}

void wf_relay_end(wf_relay *relay)
{
    pthread_mutex_lock(&relay->lock);
    relay->ended = true;
    pthread_cond_signal(&relay->changed);
    pthread_mutex_unlock(&relay->lock);
}

void wf_relay_finish(wf_relay *relay)
{
    wf_relay_end(relay);
    pthread_join(relay->helper, NULL);
    free(relay->blocks);
}
