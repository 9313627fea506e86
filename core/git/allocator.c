/* The allocator that libgit2 is given.
 *
 * libgit2 does not survive every failed allocation: 1.5 crashes while it copies a configuration. So when
 * malloc fails, its small blocks come from a static fallback area, and it is our own next allocation that
 * reports the shortage. */
#include "git/libgit2.h"

#include <git2/sys/alloc.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

typedef union header {
    size_t size;
    max_align_t alignment;
} header;

/* The fallback area takes no memory while untouched. It is reused once all its blocks are free. */
static header fallback[(1 << 20) / sizeof(header)];
static size_t used, blocks;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_fallback(const void *block)
{
    return (uintptr_t)block - (uintptr_t)fallback < sizeof fallback;
}

static void *allocate_fallback(size_t size)
{
    size_t cells = 2 + size / sizeof(header);
    header *block = NULL;
    pthread_mutex_lock(&lock);
    if (size < sizeof fallback / 4 && cells <= WF_COUNT(fallback) - used) {
        fallback[used].size = size;
        block = &fallback[used + 1];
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
    if (!is_fallback(block)) {
        free(block);
        return;
    }
    pthread_mutex_lock(&lock);
    blocks--;
    if (!blocks)
        used = 0;
    pthread_mutex_unlock(&lock);
}

static void *allocate(size_t size, const char *file, int line)
{
    (void)file;
    (void)line;
    void *block = malloc(size);
    if (!block)
        return allocate_fallback(size);
    return block;
}

static void *resize(void *old, size_t size, const char *file, int line)
{
    if (!is_fallback(old)) {
        void *resized = realloc(old, WF_MAX(size, 1));
        if (resized)
            return resized;
    }
    void *block = allocate(size, file, line);
    if (!block || !old)
        return block;
    size_t old_size = is_fallback(old) ? ((header *)old)[-1].size : malloc_usable_size(old);
    memcpy(block, old, WF_MIN(old_size, size));
    release(old);
    return block;
}

#if LIBGIT2_VER_MAJOR == 1 && LIBGIT2_VER_MINOR < 7 /* later ones need only malloc, realloc and free */
static void *resize_array(void *old, size_t count, size_t size, const char *file, int line)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return allocate_fallback(SIZE_MAX); /* fails, and sets libgit2's error */
    return resize(old, bytes, file, line);
}

static void *allocate_array(size_t count, size_t size, const char *file, int line)
{
    return resize_array(NULL, count, size, file, line);
}

static void *allocate_zeroed(size_t count, size_t size, const char *file, int line)
{
    void *block = calloc(count, size);
    if (block)
        return block;
    block = allocate_array(count, size, file, line);
    if (block)
        memset(block, 0, count * size);
    return block;
}

static char *copy_bytes(const char *text, size_t length, const char *file, int line)
{
    if (length == SIZE_MAX)
        return allocate_fallback(SIZE_MAX); /* fails, and sets libgit2's error */
    char *copy = allocate(length + 1, file, line);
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

static git_allocator allocator = {.gmalloc = allocate,
                                  .gcalloc = allocate_zeroed,
                                  .gstrdup = copy_text,
                                  .gstrndup = copy_start,
                                  .gsubstrdup = copy_bytes,
                                  .grealloc = resize,
                                  .greallocarray = resize_array,
                                  .gmallocarray = allocate_array,
                                  .gfree = release};
#else
static git_allocator allocator = {.gmalloc = allocate, .grealloc = resize, .gfree = release};
#endif

void wf_git_use_allocator(void)
{
    git_libgit2_opts(GIT_OPT_SET_ALLOCATOR, &allocator);
}
