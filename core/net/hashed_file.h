/* hashed_file.h: a file that is filled by a transfer and hashed on the way. */
#pragma once

#include "base/digest.h"
#include "net/http.h"

typedef struct wf_hashed_file {
    int fd; /* not owned; open for reading and writing */
    uint64_t size;
    wf_hasher hasher;
} wf_hashed_file;

/* Starts with all that the file holds already. */
WF_MUST_USE int wf_hashed_file_start(wf_hashed_file *hashed_file, int fd, const wf_stop *stop, wf_error *err);
/* `verified` promises that the digest will be compared with a known one. */
wf_http_sink wf_hashed_file_sink(wf_hashed_file *hashed_file, bool verified);
/* Of the bytes so far. */
wf_digest wf_hashed_file_digest(const wf_hashed_file *hashed_file);
/* WF_EDAMAGED unless they have this digest. */
WF_MUST_USE int wf_hashed_file_check(const wf_hashed_file *hashed_file, const char *sha256, wf_error *err);
/* The same for a whole file, whose position stays as it is. */
WF_MUST_USE int wf_check_file(int fd, const char *sha256, const wf_stop *stop, wf_error *err);
/* Whether `text` is 64 hexadecimal digits in lower case. */
bool wf_is_sha256(const char *text);
