/* open_beneath.h: paths inside a folder that a job can change while we work in it. No link and no `..` is
 * followed, and no mount is entered. */
#pragma once

#include "base/file.h"

/* What wf_open_beneath does about a folder that is missing. */
typedef enum wf_beneath {
    WF_BENEATH_FIND, /* fails */
    WF_BENEATH_MAKE  /* makes it, also in place of a file or link that stands there */
} wf_beneath;

/* Opens the folder `path` ("" for `root` itself) for the *at functions. Sets errno and returns -1 on failure;
 * EBUSY means that something is mounted on the way. */
int wf_open_beneath(int root, wf_span path, wf_beneath mode);
/* Fills `err` for a folder that wf_open_beneath has just failed to make, and returns its code. */
WF_MUST_USE int wf_fail_beneath(wf_error *err, const char *path);
/* Returns the part of a relative path before its last name. */
wf_span wf_folder_part(const char *path);
