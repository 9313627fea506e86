/* system.h: the list of what a sandbox shows of this machine's system. */
#pragma once

#include "base/value.h"

/* How a sandbox shows a system folder. */
typedef enum wf_system_kind {
    WF_SYSTEM_READ_ONLY, /* until the first sudo */
    WF_SYSTEM_OPEN,      /* every step may write at its top, as on a hosted runner */
    WF_SYSTEM_WITH_SUDO, /* only from the first sudo on: what installing a package needs */
    WF_SYSTEM_STORE,     /* a package manager's store, which anybody may read and which stays read-only */
    WF_SYSTEM_LINK
} wf_system_kind;

/* Lists those that this machine has, a folder before the ones inside it: path -> wf_system_kind. No link
 * leads to a listed folder. */
const wf_value *wf_system_folders(wf_arena *arena);
/* Says whether a real path is in one of the folders on that list. */
bool wf_is_in_system(const wf_value *system, const char *real);

static inline wf_system_kind wf_system_kind_of(const wf_entry *entry)
{
    return (wf_system_kind)wf_value_number(entry->value);
}
