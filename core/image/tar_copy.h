/* tar_copy.h: copies a tar archive, entry by entry. Nothing is unpacked. */
#pragma once

#include "base/stop.h"

/* Reads an archive, compressed or not, from where `from` stands. Writes it to `to` uncompressed and with
 * every entry root's. Unless `folder` is NULL, the copy begins with a folder of that name, such as "out/",
 * and has the entries in it. */
WF_MUST_USE int wf_tar_copy_as_root(int from, int to, const char *folder, const wf_stop *stop, wf_error *err);
