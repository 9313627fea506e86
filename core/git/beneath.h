/* beneath.h: paths inside a folder that a job can change while we work in it. No link and no `..` is
 * followed. */
#pragma once

#include "base/file.h"

typedef enum wf_beneath {
    WF_BENEATH_FIND,
    WF_BENEATH_MAKE /* also in place of a file or link that stands there */
} wf_beneath;

/* Opens the folder `path` ("" for `root` itself) for the *at functions. Sets errno and returns -1 on failure.
 */
int wf_open_beneath(int root, wf_span path, wf_beneath mode);
/* The part of a relative path before its last name. */
wf_span wf_folder_part(const char *path);
