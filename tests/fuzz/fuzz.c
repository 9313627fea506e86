#include "tests/fuzz/fuzz.h"

#include "base/file.h"
#include "base/json.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    fuzz_one(&arena, (wf_span){(const char *)data, size});
    return 0;
}

void fuzz_fail(const char *file, int line, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    abort();
}

bool fuzz_accepted(int status, const wf_error *err)
{
    EXPECT(status == WF_OK || (status == WF_EINVAL && err->code == status && *err->message), "code %d: %s",
           status, err->message);
    return status == WF_OK;
}

bool fuzz_same_text(wf_span a, wf_span b)
{
    return a.len == b.len && (!a.len || memcmp(a.ptr, b.ptr, a.len) == 0);
}

bool fuzz_same_value(const wf_value *a, const wf_value *b)
{
    wf_kind kind = wf_kind_of(a);
    if (kind != wf_kind_of(b) || wf_value_count(a) != wf_value_count(b))
        return false;
    if (kind == WF_BOOL)
        return a->boolean == b->boolean;
    if (kind == WF_NUMBER)
        return a->number == b->number || (isnan(a->number) && isnan(b->number));
    for (size_t i = 0; i < wf_value_count(a); i++)
        if ((kind == WF_OBJECT && !wf_streq(wf_value_key(a, i), wf_value_key(b, i))) ||
            !fuzz_same_value(wf_value_at(a, i), wf_value_at(b, i)))
            return false;
    return fuzz_same_text(wf_value_span(a), wf_value_span(b));
}

const char *fuzz_show(wf_arena *arena, const wf_value *value)
{
    return wf_json_text(arena, value, WF_JSON_GITHUB | WF_JSON_BYTES);
}

unsigned fuzz_take_byte(wf_span *input)
{
    if (!input->len)
        return 0;
    input->len--;
    return (unsigned char)*input->ptr++;
}

wf_span fuzz_take_until(wf_span *input, const char *separator)
{
    const char *found = memmem(input->ptr, input->len, separator, strlen(separator));
    wf_span before = {input->ptr, found ? (size_t)(found - input->ptr) : input->len};
    size_t taken = before.len + (found ? strlen(separator) : 0);
    *input = (wf_span){input->ptr + taken, input->len - taken};
    return before;
}

wf_span fuzz_exact_copy(wf_arena *arena, wf_span text)
{
    char *copy = wf_alloc(arena, text.len, 1);
    if (text.len)
        memcpy(copy, text.ptr, text.len);
    return (wf_span){copy, text.len};
}

static char scratch[PATH_MAX];

static void remove_scratch(void)
{
    wf_discard_tree(scratch);
}

const char *fuzz_path(wf_arena *arena, const char *name)
{
    if (!*scratch) {
        const char *parent = getenv("TMPDIR");
        snprintf(scratch, sizeof scratch, "%s/wfrun-fuzz-XXXXXX", parent && *parent == '/' ? parent : "/tmp");
        EXPECT(mkdtemp(scratch), "cannot make %s", scratch);
        atexit(remove_scratch);
    }
    return wf_path_join(arena, scratch, name);
}

const char *fuzz_write(wf_arena *arena, const char *name, wf_span content)
{
    const char *path = fuzz_path(arena, name);
    wf_error err;
    EXPECT(wf_write_file(path, content, &err) == 0, "%s", err.message);
    return path;
}
