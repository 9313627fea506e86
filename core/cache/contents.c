/* Describes what an archive holds, apart from the order and times of its entries. */
#include "cache/archive.h"

#include "cache/archive_reader.h"

typedef struct contents_state {
    wf_arena *arena;
    wf_value *lines; /* the digest of each entry */
    wf_value *names;
} contents_state;

static void add_text(wf_hasher *hasher, const char *text)
{
    if (text)
        wf_hasher_add(hasher, text, strlen(text));
    wf_hasher_add(hasher, "", 1);
}

static int add_entry(void *user, struct archive *archive, struct archive_entry *entry, wf_error *err)
{
    const contents_state *state = user;
    const char *name = dl_archive_entry_pathname(entry);
    const char *link = dl_archive_entry_symlink(entry);
    mode_t mode = dl_archive_entry_mode(entry);
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    wf_hasher_add(&hasher, &mode, sizeof mode);
    add_text(&hasher, name);
    add_text(&hasher, link);
    add_text(&hasher, dl_archive_entry_hardlink(entry));
    char chunk[128 * 1024];
    for (la_ssize_t got; (got = dl_archive_read_data(archive, chunk, sizeof chunk)) != 0;) {
        if (got < 0)
            return wf_archive_fail_damaged(archive, err);
        wf_hasher_add(&hasher, chunk, (size_t)got);
    }
    wf_digest digest = wf_hasher_finish(&hasher);
    wf_push(state->arena, state->lines, wf_string_copy(state->arena, wf_span_of(digest.hex)));
    if (!S_ISDIR(mode))
        wf_set(state->arena, state->names, wf_strdup(state->arena, name),
               link ? wf_string_copy(state->arena, wf_span_of(link)) : NULL);
    return WF_OK;
}

int wf_archive_contents(const wf_value **out, wf_arena *arena, int fd, const wf_stop *stop, wf_error *err)
{
    contents_state state = {.arena = arena, .lines = wf_array(arena), .names = wf_map(arena)};
    WF_TRY(wf_archive_read(fd, stop, add_entry, &state, err));
    wf_sort_strings(state.lines);
    wf_value *contents = wf_object(arena);
    wf_set_text(arena, contents, "digest", wf_digest_name(arena, wf_join_lines(arena, state.lines)));
    wf_set(arena, contents, "names", state.names);
    *out = contents;
    return wf_arena_check(arena, err);
}
