/* skeleton.h: the layers that let a sandbox's root write in a system folder.
 *
 * An overlay gives a folder the owner that its topmost layer has, and the machine's root has no id in a
 * sandbox. A skeleton goes above the machine's folder and has the same folders, empty, with owners that the
 * sandbox does have. It also hides what not everybody may read: such a file is empty in it, and such a folder
 * is a file in a second layer, `stops`, where the overlay then stops looking.
 *
 * Skeletons are stored and never changed. Each system folder has, in a folder of its own:
 *
 *   lock         held while the rest is read or changed
 *   list         what the current skeleton holds, as protocol.h describes
 *   stamps       the list's digest, and each listed folder's time of change, by which a stale list is known
 *   DIGEST/      a skeleton; sandboxes that use it hold a shared lock on it */
#pragma once

#include "container/root.h"

/* Sets plan->skeleton to one for a system folder, which is made if the machine has changed. */
WF_MUST_USE int wf_skeleton_use(wf_root_plan *plan, const char *folder, wf_error *err);
