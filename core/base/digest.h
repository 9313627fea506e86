/* digest.h: SHA-256. */
#pragma once

#include "base/text.h"

/* The plain functions need none of the start-up that OpenSSL 3's EVP interface does. */
#define OPENSSL_API_COMPAT 0x10100000L
#include <openssl/sha.h>

enum { WF_DIGEST_SIZE = 32 };

/* A digest, as bytes and in hexadecimal. */
typedef struct wf_digest {
    unsigned char bytes[WF_DIGEST_SIZE];
    char hex[WF_DIGEST_SIZE * 2 + 1];
} wf_digest;

typedef SHA256_CTX wf_hasher;

void wf_hasher_start(wf_hasher *hasher);
void wf_hasher_add(wf_hasher *hasher, const void *bytes, size_t length);
wf_digest wf_hasher_finish(wf_hasher *hasher);
/* Hashes what `fd` holds, to its end. Sets errno and returns -1 on failure. */
WF_MUST_USE int wf_digest_fd(wf_digest *out, int fd);
/* Makes a safe file name for any text: 128 bits of its digest, in hexadecimal. */
const char *wf_digest_name(wf_arena *arena, const char *text);
/* Returns whether a file's name starts as those of wf_digest_name do. This distinguishes wfrun's files from a
 * user's. */
bool wf_starts_with_digest(const char *name);
