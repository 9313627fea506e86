/* skeleton.h: the layers that let a sandbox's root write in a system folder.
 *
 * An overlay gives a folder the owner that its topmost layer has, and the machine's root has no id in a
 * sandbox. A skeleton goes above the machine's folder and has the same folders, empty, with owners that the
 * sandbox does have. It also hides what not everybody may read: such a file is empty in it, and such a folder
 * is a file in a second layer, `stops`, where the overlay then stops looking.
 *
 * Each sandbox builds its skeletons in memory. On disk, subordinate ids would own them, and the user could
 * not remove them. Only the list that one is built from is stored, until something in it changes. */
#pragma once

#include "container/root.h"

/* Plans a skeleton for a system folder, and sets plan->skeleton to it. It covers the one before. */
WF_MUST_USE int wf_skeleton_use(wf_root_plan *plan, const char *folder, wf_error *err);
