#include "git/lfs.h"

#include "base/digest.h"
#include "base/file.h"

#include <errno.h>
#include <unistd.h>

enum { OID_SIZE = WF_DIGEST_SIZE * 2, MAX_POINTER = 1024 };

wf_value *wf_lfs_parse_pointer(wf_arena *arena, wf_span content)
{
    size_t start = strlen(WF_LFS_POINTER_START);
    if (content.len >= MAX_POINTER || content.len < start ||
        memcmp(content.ptr, WF_LFS_POINTER_START, start) != 0)
        return NULL;
    const char *oid = wf_strndup(arena, content.ptr + start, content.len - start);
    uint64_t size;
    if (strspn(oid, "0123456789abcdef") != OID_SIZE || !wf_starts_with(oid + OID_SIZE, "\nsize ") ||
        !wf_parse_digits(wf_trim(wf_span_of(oid + OID_SIZE + strlen("\nsize "))), 10, &size))
        return NULL;
    wf_value *object = wf_object(arena);
    wf_set_text(arena, object, "oid", wf_strndup(arena, oid, OID_SIZE));
    wf_set_number(arena, object, "size", (double)size);
    return object;
}

const char *wf_lfs_path(wf_arena *arena, const char *git_folder, const wf_value *object)
{
    const char *oid = wf_text_at(object, "oid");
    return wf_format(arena, "%s/lfs/objects/%.2s/%.2s/%s", git_folder, oid, oid + strnlen(oid, 2), oid);
}

int wf_lfs_copy(int to, const char *from, const wf_value *object, const wf_stop *stop, wf_error *err)
{
    WF_AUTO_FD int source = open(from, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return wf_fail_errno(err, "copy %s", from);
    char chunk[64 * 1024];
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    for (;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(source, chunk, sizeof chunk));
        if (got == 0)
            break;
        if (got < 0 || (to >= 0 && wf_write_all(to, chunk, (size_t)got) < 0))
            return wf_fail_errno(err, "copy %s", from);
        wf_hasher_add(&hasher, chunk, (size_t)got);
        WF_TRY(wf_stop_fail(stop, err));
    }
    if (!wf_streq(wf_hasher_finish(&hasher).hex, wf_text_at(object, "oid")))
        return wf_fail(err, WF_EINVAL, "the Git LFS object %s is damaged", from);
    return WF_OK;
}
