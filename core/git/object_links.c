#include "git/object_links.h"

#include "base/digest.h"
#include "base/file.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

enum { MAX_ALTERNATES_DEPTH = 5 };

static bool is_object_file(const char *name, bool among_packs)
{
    if (among_packs)
        return wf_ends_with(name, ".pack") || wf_ends_with(name, ".idx");
    return wf_hex_digit(name[0]) >= 0;
}

/* Links, or else copies, the packs or the loose objects in one folder into another. */
static int link_folder(const char *from, const char *to, bool packs, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *names = wf_names_in(&arena, from);
    WF_TRY(wf_make_folders(to, 0755, err));
    /* Backwards, so that a pack is there before its index announces it. */
    for (size_t i = wf_value_count(names); i--;) {
        const char *name = wf_value_text(wf_value_at(names, i));
        if (!is_object_file(name, packs))
            continue;
        const char *source = wf_path_join(&arena, from, name);
        const char *target = wf_path_join(&arena, to, name);
        if (link(source, target) < 0 && errno != EEXIST && errno != ENOENT && !wf_exists(target))
            WF_TRY(wf_copy_file(source, target, err));
    }
    return wf_arena_check(&arena, err);
}

/* Makes a line that differs whenever a name has come into a folder, or gives NULL if none can. */
static const char *stamp_of(wf_arena *arena, const char *folder)
{
    time_t now = time(NULL);
    struct stat info;
    if (stat(folder, &info) < 0 || !wf_is_settled(&info, now))
        return NULL;
    return wf_format(arena, "%s %ju %jd.%09ld\n", wf_path_name(folder), (uintmax_t)info.st_ino,
                     (intmax_t)info.st_ctime, info.st_ctim.tv_nsec);
}

/* Links the folders of `from` but those whose stamps are in `known`, and adds all their stamps to `stamps`.
 * The packs come last, so that an object which git packs meanwhile is found in one of its places. */
static int link_folders(wf_buf *stamps, const char *from, const char *to, const char *known, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *names = wf_names_in(&arena, from);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        bool packs = wf_streq(name, "pack");
        if (!packs && strlen(name) != 2)
            continue;
        const char *folder = wf_path_join(&arena, from, name);
        const char *stamp = stamp_of(&arena, folder);
        if (!stamp || !strstr(known, stamp))
            WF_TRY(link_folder(folder, wf_path_join(&arena, to, name), packs, err));
        if (stamp)
            wf_buf_puts(stamps, stamp);
    }
    WF_TRY(wf_buf_check(stamps, err));
    return wf_arena_check(&arena, err);
}

/* Links the objects in `from` itself. An object folder only grows, so whichever process writes the stamps
 * last, they hold. */
static int link_own(const char *from, const char *to, bool is_lasting, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf known = {0};
    WF_AUTO_BUF wf_buf stamps = {0};
    const char *folder = wf_path_join(&arena, to, "linked");
    const char *file = wf_path_join(&arena, folder, wf_digest_name(&arena, from));
    WF_TRY(wf_arena_check(&arena, err));
    wf_error absent;
    if (wf_read_file(&known, file, SIZE_MAX, &absent) < 0)
        wf_buf_free(&known);
    WF_TRY(link_folders(&stamps, from, to, wf_buf_text(&known), err));
    if (!is_lasting || wf_streq(wf_buf_text(&stamps), wf_buf_text(&known)))
        return WF_OK;
    WF_TRY(wf_make_folders(folder, 0700, err));
    return wf_replace_file(file, (wf_span){wf_buf_text(&stamps), stamps.len}, err);
}

static int link_objects(const char *from, const char *to, bool is_lasting, int depth, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf alternates = {0};
    WF_TRY(link_own(from, to, is_lasting, err));
    wf_error absent;
    if (depth < MAX_ALTERNATES_DEPTH &&
        wf_read_file(&alternates, wf_path_join(&arena, from, "info/alternates"), SIZE_MAX, &absent) ==
            WF_ESYSTEM)
        wf_note_resource_error(&arena); /* or the borrowed objects would be left out */
    for (wf_span rest = {alternates.ptr, alternates.len}, line;
         alternates.len && wf_split(&rest, '\n', &line);)
        if (line.len && line.ptr[0] != '#')
            WF_TRY(link_objects(wf_path_resolve(&arena, from, wf_strndup(&arena, line.ptr, line.len)), to,
                                is_lasting, depth + 1, err));
    return wf_arena_check(&arena, err);
}

int wf_git_link_objects(const char *from, const char *to, wf_error *err)
{
    return link_objects(from, to, false, 0, err);
}

int wf_git_link_new_objects(const char *from, const char *to, wf_error *err)
{
    return link_objects(from, to, true, 0, err);
}
