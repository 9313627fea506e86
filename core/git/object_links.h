/* object_links.h: gives an object folder its own links to the objects of a repository. Any thread, and any
 * number of processes. */
#pragma once

#include "base/error.h"

/* Links, or else copies, all objects in `from` and in its alternates into the object folder `to`. */
WF_MUST_USE int wf_git_link_objects(const char *from, const char *to, wf_error *err);
/* Does the same for a lasting `from`. It notes in `to` what it has been over, so that the next call lists
 * only the folders of objects that have changed since. */
WF_MUST_USE int wf_git_link_new_objects(const char *from, const char *to, wf_error *err);
