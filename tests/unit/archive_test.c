#include "unit.h"

#include "cache/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

/* Entries are "name", "name/" or "name>link target", and end in NULL. */
static int archive_of(wf_arena *arena, const char *const *entries)
{
    int fd = wf_memory_file(wf_span_of(""));
    struct archive *archive = archive_write_new();
    archive_write_set_format_pax(archive);
    archive_write_open_fd(archive, fd);
    for (; *entries; entries++) {
        const char *arrow = strchr(*entries, '>');
        struct archive_entry *entry = archive_entry_new();
        archive_entry_copy_pathname(entry, wf_strndup(arena, *entries, strcspn(*entries, ">")));
        archive_entry_set_mode(entry, (arrow                         ? S_IFLNK
                                       : wf_ends_with(*entries, "/") ? S_IFDIR
                                                                     : S_IFREG) |
                                          0755);
        archive_entry_copy_symlink(entry, arrow ? arrow + 1 : NULL);
        archive_entry_set_size(entry, 0);
        assert_int_equal(archive_write_header(archive, entry), ARCHIVE_OK);
        archive_entry_free(entry);
    }
    archive_write_free(archive);
    lseek(fd, 0, SEEK_SET);
    return fd;
}

static int unpack(wf_arena *arena, bool by_root, const char *const *entries, wf_error *err)
{
    const char *target = wf_path_join(arena, unit_folder(), "target");
    wf_value *roots = wf_array(arena);
    wf_push(arena, roots, wf_string(arena, target));
    wf_discard_tree(target);
    WF_AUTO_FD int fd = archive_of(arena, entries);
    return wf_unpack(fd, &(wf_unpacking){&wf_host_fs, NULL, by_root ? NULL : target, roots}, err);
}

TEST(no_entry_lands_outside_its_target)
{
    const char *outside = wf_path_join(arena, unit_folder(), "outside");
    assert_fails(unpack(arena, false, (const char *[]){"../outside", NULL}, err), "points outside");
    assert_fails(unpack(arena, false, (const char *[]){"a/../../outside", NULL}, err), "points outside");
    assert_fails(unpack(arena, false, (const char *[]){outside, NULL}, err), "points outside");
    assert_fails(unpack(arena, false, (const char *[]){"up>..", "up/outside", NULL}, err), "is a link");
    assert_fails(unpack(arena, true, (const char *[]){"0>.", "0/outside", NULL}, err), "points outside");
    assert_fails(unpack(arena, true, (const char *[]){"1/outside", NULL}, err), "points outside");
    assert_ok(unpack(arena, false,
                     (const char *[]){"file>../outside", "file", "up>..", "up/", "up/outside", NULL}, err));
    assert_true(wf_exists(wf_path_join(arena, unit_folder(), "target/up/outside")));
    assert_false(wf_exists(outside));
}

TEST(a_cut_archive_is_an_error_and_leaves_no_half_file)
{
    const char *source = wf_path_join(arena, unit_folder(), "data"),
               *target = wf_path_join(arena, unit_folder(), "out");
    WF_AUTO_BUF wf_buf noise = {0};
    while (noise.len < 1000000)
        wf_buf_putc(&noise, (char)unit_random(256));
    assert_ok(wf_write_file(source, (wf_span){noise.ptr, noise.len}, err));
    wf_glob glob = {&wf_host_fs, unit_folder()};
    wf_packed packed;
    WF_AUTO_FD int fd = wf_memory_file(wf_span_of(""));
    assert_ok(wf_glob_compile(&glob, arena, "data", err));
    assert_ok(wf_pack(&packed, fd, &(wf_packing){&glob, unit_folder()}, err));
    assert_int_equal(ftruncate(fd, (off_t)packed.size / 2), 0);
    lseek(fd, 0, SEEK_SET);
    assert_fails(wf_unpack(fd, &(wf_unpacking){&wf_host_fs, NULL, target}, err), "damaged");
    assert_false(wf_exists(wf_path_join(arena, target, "data")));
}
