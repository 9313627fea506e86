/* Fetches single objects that a partial clone has left out, as git does when it misses one. */
#include "git/mirror/mirror.h"

#include "git/mirror/store.h"
#include "git/object_links.h"

#include <stdlib.h>

static int fetch_into(wf_arena *arena, wf_git_call call, const char *url, const char *objects, wf_error *err)
{
    WF_TRY(wf_mirror_prepare(call.folder, err));
    WF_TRY(wf_git_run(NULL, &call,
                      (const char *[]){"fetch", "--progress", "--no-tags", "--no-write-fetch-head",
                                       "--no-recurse-submodules", "--stdin", "--", url, NULL},
                      err));
    return wf_git_link_objects(wf_path_join(arena, call.folder, "objects"), objects, err);
}

int wf_mirror_fetch_objects(wf_arena *arena, const wf_mirrors *mirrors, const wf_mirror_options *options,
                            const char *ids, const char *objects, wf_error *err)
{
    if (mirrors->net.offline)
        return wf_fail(err, WF_EUNREACHABLE, "%s is not asked under --offline", options->address.url);
    char *folder = (char *)wf_format(arena, "%s/fetch" WF_DRAFT_MARK "XXXXXX", objects);
    WF_TRY(wf_arena_check(arena, err));
    if (!mkdtemp(folder))
        return wf_fail_errno(err, "make %s", folder);
    wf_git_call call = wf_mirror_call(arena, mirrors, options);
    call.folder = folder;
    call.input = ids;
    wf_say(&options->messages, false, "fetching what your partial clone lacks from %s", options->address.url);
    int status = fetch_into(arena, call, options->address.url, objects, err);
    wf_discard_tree(folder);
    return status;
}
