#include "base/digest.h"

#include <errno.h>
#include <unistd.h>

void wf_hasher_start(wf_hasher *hasher)
{
    SHA256_Init(hasher);
}

void wf_hasher_add(wf_hasher *hasher, const void *bytes, size_t length)
{
    SHA256_Update(hasher, bytes, length);
}

wf_digest wf_hasher_finish(wf_hasher *hasher)
{
    static const char digits[] = "0123456789abcdef";
    wf_digest digest = {0};
    SHA256_Final(digest.bytes, hasher);
    for (size_t i = 0; i < WF_DIGEST_SIZE; i++) {
        digest.hex[i * 2] = digits[digest.bytes[i] >> 4];
        digest.hex[i * 2 + 1] = digits[digest.bytes[i] & 15];
    }
    return digest;
}

int wf_digest_fd(wf_digest *out, int fd)
{
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    char chunk[64 * 1024];
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk))) > 0)
        wf_hasher_add(&hasher, chunk, (size_t)got);
    *out = wf_hasher_finish(&hasher);
    return (int)got;
}

const char *wf_digest_name(wf_arena *arena, const char *text)
{
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    wf_hasher_add(&hasher, text, strlen(text));
    wf_digest digest = wf_hasher_finish(&hasher);
    return wf_strndup(arena, digest.hex, 32);
}

bool wf_starts_with_digest(const char *name)
{
    return strspn(name, "0123456789abcdef") >= 32;
}
