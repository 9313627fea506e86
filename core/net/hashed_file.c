#include "net/hashed_file.h"

#include "base/file.h"

#include <unistd.h>

int wf_hashed_file_start(wf_hashed_file *hashed_file, int fd, const wf_stop *stop, wf_error *err)
{
    *hashed_file = (wf_hashed_file){.fd = fd};
    wf_hasher_start(&hashed_file->hasher);
    return wf_hashed_file_catch_up(hashed_file, stop, err);
}

int wf_hashed_file_catch_up(wf_hashed_file *hashed_file, const wf_stop *stop, wf_error *err)
{
    char chunk[128 * 1024];
    for (;;) {
        ssize_t got = pread(hashed_file->fd, chunk, sizeof chunk, (off_t)hashed_file->size);
        if (got == 0)
            return WF_OK;
        if (got < 0)
            return wf_fail_errno(err, "read a file to hash it");
        wf_hasher_add(&hashed_file->hasher, chunk, (size_t)got);
        hashed_file->size += (uint64_t)got;
        WF_TRY(wf_stop_fail(stop, err));
    }
}

static int take(void *user, wf_span bytes, wf_error *err)
{
    wf_hashed_file *hashed_file = user;
    if (lseek(hashed_file->fd, (off_t)hashed_file->size, SEEK_SET) < 0 ||
        wf_write_all(hashed_file->fd, bytes.ptr, bytes.len) < 0)
        return wf_fail_errno(err, "store what arrives");
    wf_hasher_add(&hashed_file->hasher, bytes.ptr, bytes.len);
    hashed_file->size += bytes.len;
    return WF_OK;
}

static int restart(void *user, wf_error *err)
{
    wf_hashed_file *hashed_file = user;
    if (ftruncate(hashed_file->fd, 0) < 0)
        return wf_fail_errno(err, "start the transfer again");
    return wf_hashed_file_start(hashed_file, hashed_file->fd, NULL, err);
}

wf_http_sink wf_hashed_file_sink(wf_hashed_file *hashed_file, bool verified)
{
    return (wf_http_sink){.write = take,
                          .restart = restart,
                          .user = hashed_file,
                          .verified = verified,
                          .held = hashed_file->size};
}

wf_digest wf_hashed_file_digest(const wf_hashed_file *hashed_file)
{
    wf_hasher copy = hashed_file->hasher;
    return wf_hasher_finish(&copy);
}

int wf_hashed_file_check(const wf_hashed_file *hashed_file, const char *sha256, wf_error *err)
{
    wf_digest digest = wf_hashed_file_digest(hashed_file);
    if (wf_streq(digest.hex, sha256))
        return WF_OK;
    return wf_fail(err, WF_EDAMAGED, "checksum mismatch: its sha256 digest is %s, but should be %s",
                   digest.hex, sha256);
}

int wf_check_file(int fd, const char *sha256, const wf_stop *stop, wf_error *err)
{
    wf_hashed_file hashed_file;
    WF_TRY(wf_hashed_file_start(&hashed_file, fd, stop, err));
    return wf_hashed_file_check(&hashed_file, sha256, err);
}

bool wf_is_sha256(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");
    return length == (size_t)WF_DIGEST_SIZE * 2 && !text[length];
}
