#include "store/ownership.h"

#include "base/digest.h"
#include "git/mirror/store.h"
#include "image/images.h"

#define RUN_PARTS                                                                                            \
    "run.json events.jsonl logs artifacts replaced files imported.json timings edits report.html"

/* The store's folders in which each name starts with a digest. */
#define DIGEST_FOLDERS "cache node sources nights toolchains packages lasting skeletons warm"

enum { RANDOM_LENGTH = 6 }; /* of the ending that mkstemp and mkdtemp give a name */

/* Tells whether `name` is a digest or one of the words, then `mark`, then a random ending. */
static bool is_temporary_name(const char *name, const char *words, const char *mark)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *found = strstr(name, mark);
    if (!found || strlen(found) != strlen(mark) + RANDOM_LENGTH)
        return false;
    return wf_starts_with_digest(name) || wf_word_in(wf_strndup(&arena, name, (size_t)(found - name)), words);
}

bool wf_is_own_draft(const char *name)
{
    return is_temporary_name(name, "format last-run tally.json", WF_DRAFT_MARK);
}

bool wf_is_own_source(wf_arena *arena, const char *folder)
{
    const char *name = wf_path_name(folder);
    if (!wf_starts_with_digest(name) && !is_temporary_name(name, "bundle draft github", "-"))
        return false;
    const wf_value *parts = wf_names_in(arena, folder);
    WF_EACH(part, parts) {
        const char *part_name = wf_value_text(part->value);
        if (wf_word_in(part_name, "pack root draft bundle") || wf_starts_with_digest(part_name))
            return true;
    }
    return parts && !wf_value_count(parts);
}

bool wf_is_own_run(wf_arena *arena, const char *folder)
{
    const wf_value *parts = wf_names_in(arena, folder);
    WF_EACH(part, parts) {
        const char *name = wf_value_text(part->value);
        if (!wf_word_in(name, RUN_PARTS) && !is_temporary_name(name, RUN_PARTS, WF_DRAFT_MARK))
            return false;
    }
    return parts != NULL;
}

/* Tells whether wfrun could have made `name` in this folder of the store's. */
static bool belongs_in(const char *folder, const char *name)
{
    if (wf_word_in(folder, DIGEST_FOLDERS))
        return wf_starts_with_digest(name);
    if (wf_streq(folder, "downloads"))
        return wf_word_in(name, "sha256 partial notes locks");
    if (wf_streq(folder, "history"))
        return wf_word_in(name, "lock history.sqlite history.sqlite-journal damaged.sqlite");
    if (wf_streq(folder, "images"))
        return wf_images_owns(name);
    return wf_streq(folder, "git") && (wf_streq(name, "locks") || wf_mirrors_owns(name));
}

/* Gives an entry's path, or that of something in it, if it is not wfrun's; else NULL. The store's folders may
 * be there before `format` is: a disk may be mounted on one, and `plan` fills `git` in a folder that
 * is new. */
static const char *find_foreign(wf_arena *arena, const char *store, const char *name)
{
    if (wf_word_in(name, "format tools tools.trusted tools-0.1.0 lost+found") || wf_is_own_draft(name))
        return NULL;
    const char *path = wf_path_join(arena, store, name);
    if (!wf_word_in(name, DIGEST_FOLDERS " runs work downloads git history images") || !wf_is_folder(path))
        return name;
    const wf_value *inner = wf_names_in(arena, path);
    WF_EACH(entry, inner) {
        const char *inner_name = wf_value_text(entry->value);
        if (!wf_streq(inner_name, "lost+found") && !belongs_in(name, inner_name))
            return wf_path_join(arena, name, inner_name);
    }
    return NULL;
}

static bool has_stored_runs(wf_arena *arena, const char *folder)
{
    return wf_exists(wf_path_join(arena, folder, "last-run")) &&
           wf_is_folder(wf_path_join(arena, folder, "repositories"));
}

int wf_check_own_folder(const char *folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *names = NULL;
    if (has_stored_runs(&arena, folder))
        return WF_OK;
    int status = wf_list_folder(&names, &arena, AT_FDCWD, folder, err);
    if (status == WF_ENOTFOUND)
        return WF_OK;
    WF_TRY(status);
    WF_EACH(name, names) {
        const char *foreign = find_foreign(&arena, folder, wf_value_text(name->value));
        if (foreign)
            return wf_fail(err, WF_EINVAL, "%s is not wfrun's folder: it holds %s. " WF_HOME_ADVICE, folder,
                           foreign);
    }
    return wf_arena_check(&arena, err);
}
