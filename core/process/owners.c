#include "process/owners.h"

int wf_remove_owned(const char *path, wf_error *err)
{
    return wf_remove_tree(AT_FDCWD, path, err);
}
