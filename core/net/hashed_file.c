#include "net/hashed_file.h"

#include "base/file.h"

#include <unistd.h>

int wf_intake_start(wf_intake *intake, int fd, const wf_stop *stop, wf_error *err)
{
    *intake = (wf_intake){fd};
    wf_hasher_start(&intake->hasher);
    char chunk[128 * 1024];
    for (ssize_t got; (got = pread(fd, chunk, sizeof chunk, (off_t)intake->size));) {
        if (got < 0)
            return wf_fail_errno(err, "read a file to hash it");
        wf_hasher_add(&intake->hasher, chunk, (size_t)got);
        intake->size += (uint64_t)got;
        WF_TRY(wf_stop_fail(stop, err));
    }
    return WF_OK;
}

static int take(void *user, wf_span bytes, wf_error *err)
{
    wf_intake *intake = user;
    if (lseek(intake->fd, (off_t)intake->size, SEEK_SET) < 0 ||
        wf_write_all(intake->fd, bytes.ptr, bytes.len) < 0)
        return wf_fail_errno(err, "store what arrives");
    wf_hasher_add(&intake->hasher, bytes.ptr, bytes.len);
    intake->size += bytes.len;
    return WF_OK;
}

static int restart(void *user, wf_error *err)
{
    wf_intake *intake = user;
    if (ftruncate(intake->fd, 0) < 0)
        return wf_fail_errno(err, "start the transfer again");
    return wf_intake_start(intake, intake->fd, NULL, err);
}

wf_http_sink wf_intake_sink(wf_intake *intake, bool verified)
{
    return (wf_http_sink){take, restart, intake, verified, intake->size};
}

wf_digest wf_intake_digest(const wf_intake *intake)
{
    wf_hasher copy = intake->hasher;
    return wf_hasher_finish(&copy);
}

int wf_intake_check(const wf_intake *intake, const char *sha256, wf_error *err)
{
    wf_digest digest = wf_intake_digest(intake);
    if (wf_streq(digest.hex, sha256))
        return WF_OK;
    return wf_fail(err, WF_EDAMAGED, "checksum mismatch: its sha256 digest is %s, but should be %s",
                   digest.hex, sha256);
}

int wf_check_file(int fd, const char *sha256, const wf_stop *stop, wf_error *err)
{
    wf_intake intake;
    WF_TRY(wf_intake_start(&intake, fd, stop, err));
    return wf_intake_check(&intake, sha256, err);
}

bool wf_is_sha256(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");
    return length == (size_t)WF_DIGEST_SIZE * 2 && !text[length];
}
