/* Turns the layer of a sandbox that version 0.1.0 kept into one of today's.
 *
 * Under root that had one overlay of the whole machine, whose changes lie where today's root folder does.
 * Under any other user it had an overlay of their home, and folders for /tmp and /var/tmp. */
#include "base/digest.h"
#include "container/sandbox/sandbox.h"
#include "container/sandbox/system.h"

#include <errno.h>
#include <stdio.h>

static const char *changes_of(wf_arena *arena, const char *layer, const char *target)
{
    return wf_format(arena, "%s/%s/root", layer, wf_digest_name(arena, target));
}

/* Moves a folder, unless it is missing, a job has put a link on the way, or it has been moved before. */
static int move(bool *has_moved, wf_arena *arena, const char *from, const char *to, wf_error *err)
{
    if (!wf_is_folder(from) || !wf_streq(wf_resolve_links(arena, from), from) ||
        !wf_streq(wf_resolve_links(arena, to), to) || wf_exists(to))
        return WF_OK;
    WF_TRY(wf_make_folders(wf_path_parent(arena, to), 0755, err));
    if (rename(from, to) < 0)
        return wf_fail_errno(err, "move %s", from);
    *has_moved = true;
    return WF_OK;
}

int wf_box_migrate_layer(wf_box_spec *spec, const char *home, wf_error *err)
{
    wf_arena *arena = spec->mounts.arena;
    const char *layer = wf_real_path(arena, spec->layer);
    const char *root = changes_of(arena, layer, "/");
    const char *done = wf_path_join(arena, layer, "migrated");
    if (wf_exists(done) || !wf_exists(layer))
        return WF_OK;
    bool has_moved = false;
    const wf_value *system = wf_system_folders(arena);
    for (size_t i = wf_value_count(system); i--;) {
        const char *folder = system->entries[i].key;
        WF_TRY(move(&has_moved, arena, wf_format(arena, "%s%s", root, folder),
                    changes_of(arena, layer, folder), err));
    }
    if (has_moved)
        WF_TRY(wf_write_file(wf_path_join(arena, layer, WF_WRITABLE_MARK), wf_span_of(""), err));
    const char *own_home = wf_resolve_links(arena, wf_path_resolve(arena, "/", home));
    const char *new_home = wf_format(arena, "%s" WF_RUNNER_HOME, root);
    WF_TRY(move(&has_moved, arena, changes_of(arena, layer, own_home), new_home, err));
    if (own_home[1])
        WF_TRY(move(&has_moved, arena, wf_format(arena, "%s%s", root, own_home), new_home, err));
    static const char *const temporary[] = {"/tmp", "/var/tmp"};
    for (size_t i = 0; i < WF_COUNT(temporary); i++)
        WF_TRY(move(&has_moved, arena, changes_of(arena, layer, temporary[i]),
                    wf_format(arena, "%s%s", root, temporary[i]), err));
    return wf_write_file(done, wf_span_of(""), err);
}
