/* Turns the layer of a sandbox that version 0.1.0 kept into one of today's.
 *
 * Under root that had an overlay of each of the machine's mounts. The changes to `/` lie where today's root
 * folder does.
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

/* Moves the changes to `folder` out of whichever overlay had it, unless a job has put a link on the way or
 * they have been moved before. */
static int move(wf_arena *arena, const char *layer, const char *folder, const char *to, wf_error *err)
{
    if (!wf_streq(wf_resolve_links(arena, to), to) || wf_exists(to))
        return WF_OK;
    for (const char *mount = folder;; mount = wf_path_parent(arena, mount)) {
        WF_TRY(wf_arena_check(arena, err));
        const char *from =
            wf_path_resolve(arena, changes_of(arena, layer, mount), wf_path_within(mount, folder));
        if (wf_is_folder(from) && wf_streq(wf_resolve_links(arena, from), from)) {
            WF_TRY(wf_make_folders(wf_path_parent(arena, to), 0755, err));
            if (rename(from, to) < 0)
                return wf_fail_errno(err, "move %s", from);
            return WF_OK;
        }
        if (wf_streq(mount, "/"))
            return WF_OK;
    }
}

int wf_box_migrate_layer(wf_box_spec *spec, const char *home, wf_error *err)
{
    wf_arena *arena = spec->mounts.arena;
    const char *layer = wf_real_path(arena, spec->layer);
    const char *root = changes_of(arena, layer, "/");
    const char *done = wf_path_join(arena, layer, "migrated");
    if (wf_exists(done) || !wf_exists(layer))
        return WF_OK;
    const wf_value *system = wf_system_folders(arena);
    for (size_t i = wf_value_count(system); i--;) {
        const char *changes = changes_of(arena, layer, system->entries[i].key);
        WF_TRY(move(arena, layer, system->entries[i].key, changes, err));
        if (wf_exists(changes))
            WF_TRY(wf_write_file(wf_path_join(arena, layer, WF_WRITABLE_MARK), wf_span_of(""), err));
    }
    const char *own_home = wf_resolve_links(arena, wf_path_resolve(arena, "/", home));
    if (!wf_streq(own_home, "/"))
        WF_TRY(move(arena, layer, own_home, wf_format(arena, "%s" WF_RUNNER_HOME, root), err));
    static const char *const temporary[] = {"/tmp", "/var/tmp"};
    for (size_t i = 0; i < WF_COUNT(temporary); i++)
        WF_TRY(move(arena, layer, temporary[i], wf_format(arena, "%s%s", root, temporary[i]), err));
    return wf_write_file(done, wf_span_of(""), err);
}
