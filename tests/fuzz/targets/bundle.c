/* A bundle is stored whole or leaves nothing, writes only to the store, and damage never changes what it
 * holds. The input is a line that says how to damage the archive, then entries: a name, a newline, content
 * and "===\n". The target adds their digests, which the fuzzer could not guess. */
#include "tests/fuzz/fuzz.h"

#include "base/digest.h"
#include "base/json.h"
#include "bundle/bundle.h"
#include "image/tar_writer.h"

#include <stdlib.h>
#include <unistd.h>

/* A name that starts with `@` makes a link. False if tar cannot hold the entry. */
static bool add_entry(wf_tar_writer *tar, const char *name, wf_span content)
{
    wf_error ignored;
    if (*name != '@')
        return wf_tar_add_text(tar, name, content, &ignored) == 0;
    struct archive_entry *entry = wf_tar_begin(tar, name + 1, 0);
    dl_archive_entry_set_filetype(entry, AE_IFLNK);
    dl_archive_entry_copy_symlink(entry, "../../../..");
    return wf_tar_put_header(tar, &ignored) == 0;
}

static bool pack(wf_arena *arena, int fd, const wf_value *entries, bool compress)
{
    WF_AUTO_TAR_WRITER wf_tar_writer tar = {0};
    wf_value *digests = wf_map(arena);
    wf_error err;
    EXPECT(wf_tar_writer_open(&tar, fd, compress, &err) == 0, "%s", err.message);
    WF_EACH(entry, entries) {
        if (!add_entry(&tar, entry->key, wf_value_span(entry->value)))
            return false;
        wf_hasher hasher;
        wf_hasher_start(&hasher);
        wf_hasher_add(&hasher, entry->value->text, entry->value->count);
        wf_digest digest = wf_hasher_finish(&hasher);
        wf_set_text(arena, digests, entry->key, wf_strdup(arena, digest.hex));
    }
    return add_entry(&tar, "digests.json", wf_span_of(wf_json_text(arena, digests, WF_JSON_BYTES))) &&
           wf_tar_writer_finish(&tar, &err) == 0;
}

/* Each three bytes give an offset and what to write there, or `/` to cut. */
static void damage(int fd, wf_span edits)
{
    off_t size = lseek(fd, 0, SEEK_END);
    for (; edits.len >= 3; edits = (wf_span){edits.ptr + 3, edits.len - 3}) {
        off_t at = ((unsigned char)edits.ptr[0] << 8 | (unsigned char)edits.ptr[1]) % size;
        EXPECT(edits.ptr[2] == '/' ? ftruncate(fd, at) == 0 : pwrite(fd, edits.ptr + 2, 1, at) == 1,
               "cannot write");
    }
}

static void check_unpacked(wf_arena *arena, const char *folder, const wf_value *entries)
{
    WF_EACH(entry, entries) {
        WF_AUTO_BUF wf_buf content = {0};
        wf_error err;
        EXPECT(wf_read_file(&content, wf_path_join(arena, folder, entry->key), SIZE_MAX, &err) == 0, "%s",
               err.message);
        EXPECT(fuzz_same_text((wf_span){content.ptr, content.len}, wf_value_span(entry->value)),
               "%s has changed", entry->key);
    }
}

/* Gives the run's id, or 0. */
static uint64_t import(wf_arena *arena, const wf_store *store, const char *path, const wf_value *entries)
{
    wf_bundle_reader arrival;
    wf_error err = {0};
    uint64_t id = 0;
    int status = wf_bundle_open(&arrival, arena, store, path, &err);
    if (status == 0) {
        check_unpacked(arena, arrival.draft, entries);
        status = wf_bundle_store(&id, arena, &arrival, fuzz_path(arena, "root"), wf_array(arena), &err);
    }
    wf_bundle_close(&arrival);
    EXPECT(status == 0 || *err.message, "it is refused without a message");
    return status == 0 ? id : 0;
}

static void check_store(wf_arena *arena, const wf_store *store, uint64_t id)
{
    size_t expected = id > 0;
    EXPECT(wf_value_count(wf_store_run_ids(arena, store)) == expected &&
               wf_value_count(wf_names_in(arena, wf_path_join(arena, store->state, "sources"))) == expected,
           "the store does not hold %zu of a run and its source", expected);
    EXPECT(wf_value_count(wf_names_in(arena, fuzz_path(arena, ""))) == 2,
           "something is written beside the store");
    wf_stored_run run;
    wf_error err;
    EXPECT(!id || wf_stored_run_read(&run, arena, store, id, &err) == 0, "%s", err.message);
}

void fuzz_one(wf_arena *arena, wf_span input)
{
    wf_span edits = fuzz_take_until(&input, "\n");
    wf_value *entries = wf_map(arena);
    while (input.len) {
        wf_span content = fuzz_take_until(&input, "===\n"), name = fuzz_take_until(&content, "\n");
        wf_set(arena, entries, wf_strndup(arena, name.ptr, name.len), wf_string_copy(arena, content));
    }
    const char *path = fuzz_write(arena, "bundle", wf_span_of(""));
    WF_AUTO_FD int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (!pack(arena, fd, entries, edits.len % 3 == 1))
        return;
    damage(fd, edits);
    wf_store store = {fuzz_path(arena, "state"), fuzz_path(arena, "state/cache")};
    check_store(arena, &store, import(arena, &store, path, entries));
    wf_discard_tree(store.state);
}
