/* hashed_file.h: a file that is filled by a transfer and hashed on the way. */
#pragma once

#include "base/digest.h"
#include "net/http.h"

/* An open file, and the hash of its bytes so far. */
typedef struct wf_hashed_file {
    int fd; /* not owned; open for reading and writing */
    uint64_t size;
    wf_hasher hasher;
} wf_hashed_file;

/* Starts the hash with all that the file holds already. */
WF_MUST_USE int wf_hashed_file_start(wf_hashed_file *hashed_file, int fd, const wf_stop *stop, wf_error *err);
/* Adds what the file holds beyond the bytes so far. */
WF_MUST_USE int wf_hashed_file_catch_up(wf_hashed_file *hashed_file, const wf_stop *stop, wf_error *err);
/* Gives a sink that appends to the file. `verified` promises that the digest will be compared with a known
 * one. */
wf_http_sink wf_hashed_file_sink(wf_hashed_file *hashed_file, bool verified);
/* Gives the digest of the bytes so far. */
wf_digest wf_hashed_file_digest(const wf_hashed_file *hashed_file);
/* Fails with WF_EDAMAGED unless the bytes so far have this digest. */
WF_MUST_USE int wf_hashed_file_check(const wf_hashed_file *hashed_file, const char *sha256, wf_error *err);
/* Fails with WF_EDAMAGED unless a whole file has this digest. Its position stays as it is. */
WF_MUST_USE int wf_check_file(int fd, const char *sha256, const wf_stop *stop, wf_error *err);
/* Whether `text` is 64 hexadecimal digits in lower case. */
bool wf_is_sha256(const char *text);
