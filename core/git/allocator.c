/* libgit2 does not survive every failed allocation: 1.5 crashes while it copies a configuration. So when
 * malloc fails, its small blocks come from a reserve, and it is our own next allocation that reports the
 * shortage. */
#include "git/libgit2.h"

#include <git2/sys/alloc.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

typedef union header {
    size_t size;
    max_align_t alignment;
} header;

/* Untouched, it takes no memory. It is used from the start again once all its blocks are free. */
static header reserve[(1 << 20) / sizeof(header)];
static size_t used, blocks;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_reserved(const void *block)
{
    return (uintptr_t)block - (uintptr_t)reserve < sizeof reserve;
}

static void *draw(size_t size)
{
    size_t cells = 2 + size / sizeof(header);
    header *block = NULL;
    pthread_mutex_lock(&lock);
    if (size < sizeof reserve / 4 && cells <= WF_COUNT(reserve) - used) {
        reserve[used].size = size;
        block = &reserve[used + 1];
        used += cells;
        blocks++;
    }
    pthread_mutex_unlock(&lock);
    if (!block)
        git_error_set_oom();
    return block;
}

static void release(void *block)
{
    if (!is_reserved(block)) {
        free(block);
        return;
    }
    pthread_mutex_lock(&lock);
    used = --blocks ? used : 0;
    pthread_mutex_unlock(&lock);
}

static void *allocate(size_t size, const char *file, int line)
{
    (void)file, (void)line;
    void *block = malloc(size);
    return block ? block : draw(size);
}

static void *resize(void *old, size_t size, const char *file, int line)
{
    void *block = is_reserved(old) ? NULL : realloc(old, WF_MAX(size, 1));
    if (block || !(block = allocate(size, file, line)) || !old)
        return block;
    size_t had = is_reserved(old) ? ((header *)old)[-1].size : malloc_usable_size(old);
    memcpy(block, old, WF_MIN(had, size));
    release(old);
    return block;
}

#if LIBGIT2_VER_MAJOR == 1 && LIBGIT2_VER_MINOR < 7 /* later ones make these from the three above */
static void *resize_array(void *old, size_t count, size_t size, const char *file, int line)
{
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? draw(SIZE_MAX) : resize(old, bytes, file, line);
}

static void *allocate_array(size_t count, size_t size, const char *file, int line)
{
    return resize_array(NULL, count, size, file, line);
}

static void *allocate_zeroed(size_t count, size_t size, const char *file, int line)
{
    void *block = calloc(count, size);
    if (!block && (block = allocate_array(count, size, file, line)))
        memset(block, 0, count * size);
    return block;
}

static char *copy_bytes(const char *text, size_t length, const char *file, int line)
{
    char *copy = length < SIZE_MAX ? allocate(length + 1, file, line) : draw(SIZE_MAX);
    if (copy)
        *(char *)mempcpy(copy, text, length) = '\0';
    return copy;
}

static char *copy_start(const char *text, size_t limit, const char *file, int line)
{
    return copy_bytes(text, strnlen(text, limit), file, line);
}

static char *copy_text(const char *text, const char *file, int line)
{
    return copy_bytes(text, strlen(text), file, line);
}

static git_allocator allocator = {allocate, allocate_zeroed, copy_text,      copy_start, copy_bytes,
                                  resize,   resize_array,    allocate_array, release};
#else
static git_allocator allocator = {.gmalloc = allocate, .grealloc = resize, .gfree = release};
#endif

void wf_git_use_allocator(void)
{
    git_libgit2_opts(GIT_OPT_SET_ALLOCATOR, &allocator);
}
