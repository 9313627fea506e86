/* Checks Go's build cache.
 *
 * It has an entry XX/ACTION-a for each piece of work, named by a hash of the inputs that go knows of, and the
 * entry names its output, XX/OUTPUT-d. Three kinds of work have further inputs:
 *
 *   a test                  the files outside its module, the programs that it starts, the network
 *   a package that has cgo  the headers outside its folder
 *   a linked program        C libraries. Its output is a folder */
#include "cache/lasting_checks.h"

#include "base/digest.h"

#include <unistd.h>

/* Starts the list of what a test has read, without which go does not find the test's result. */
#define TEST_LOG "# test log\n"
#define ARCHIVE "!<arch>\n"
/* The first member that a C compiler adds to a package's archive. */
#define CGO_MEMBER "_x001.o"

enum {
    HEX_SIZE = WF_DIGEST_SIZE * 2,
    OUTPUT_AT = 3 + HEX_SIZE + 1, /* in an entry: "v1 ACTION OUTPUT SIZE TIME" */
    MAX_MEMBERS = 4096,
    MAX_STANDARD_PACKAGE = 16 << 20
};

/* The header of a member of an ar archive. */
typedef struct member_header {
    char name[16], details[32], size[10], end[2];
} member_header;

static bool starts_with(int fd, const char *text)
{
    char start[16];
    size_t length = strlen(text);
    return pread(fd, start, length, 0) == (ssize_t)length && memcmp(start, text, length) == 0;
}

/* Tells whether an archive has, or may have, objects of cgo's. */
static bool has_cgo(int archive)
{
    off_t at = (off_t)strlen(ARCHIVE);
    for (int i = 0; i < MAX_MEMBERS; i++) {
        member_header header;
        uint64_t size;
        ssize_t got = pread(archive, &header, sizeof header, at);
        if (got == 0)
            return false;
        if (got != sizeof header ||
            wf_span_is(wf_trim((wf_span){header.name, sizeof header.name}), CGO_MEMBER) ||
            !wf_parse_digits(wf_trim((wf_span){header.size, sizeof header.size}), 10, &size))
            return true;
        at += (off_t)(sizeof header + size + size % 2);
    }
    return true;
}

static bool holds(const wf_buf *bytes, const char *text)
{
    return memmem(wf_buf_text(bytes), bytes->len, text, strlen(text)) != NULL;
}

/* Tells whether an archive is that of a standard package with cgo. These need only the C library, and most
 * programs have them. Each is known by a symbol that cgo defines in it, together with one of its sources. */
static bool is_standard(int archive)
{
    static const char *const packages[][2] = {{"runtime/cgo._Cgo_ptr", "runtime/cgo/iscgo.go"},
                                              {"net._Cgo_ptr", "net/cgo_unix.go"},
                                              {"os/user._Cgo_ptr", "os/user/cgo_lookup_unix.go"}};
    WF_AUTO_BUF wf_buf bytes = {0};
    if (wf_read_all(&bytes, archive, MAX_STANDARD_PACKAGE) < 0)
        return false;
    for (size_t i = 0; i < WF_COUNT(packages); i++) {
        if (holds(&bytes, packages[i][0]) && holds(&bytes, packages[i][1]))
            return true;
    }
    return false;
}

/* Opens the output that an entry names. Returns -1 if that is no plain file, or the entry has another form.
 */
static int open_output(const wf_cache_file *entry)
{
    char text[OUTPUT_AT + HEX_SIZE + 1] = "";
    WF_AUTO_FD int fd = wf_cache_open_file(entry->folder, entry->name);
    if (fd < 0 || read(fd, text, sizeof text - 1) != sizeof text - 1 || !wf_starts_with(text, "v1 "))
        return -1;
    const char *output = text + OUTPUT_AT;
    return wf_cache_open_file(entry->root, wf_format(entry->arena, "%.2s/%s-d", output, output));
}

static bool may_last(const wf_cache_file *entry)
{
    WF_AUTO_FD int output = open_output(entry);
    if (output < 0 || starts_with(output, TEST_LOG))
        return false;
    return !starts_with(output, ARCHIVE) || !has_cgo(output) || is_standard(output);
}

/* An output without an entry is never used. Go removes it in time, as it does all that is unused. */
static int check_entry(const wf_cache_file *file, void *user, wf_error *err)
{
    (void)user;
    if (!wf_ends_with(file->name, "-a") || may_last(file))
        return WF_OK;
    return wf_remove_tree(file->folder, file->name, err);
}

int wf_check_go_build(int folder, wf_error *err)
{
    return wf_cache_walk(folder, "", check_entry, NULL, err);
}
