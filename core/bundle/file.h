/* file.h: a bundle as a file: a folder's plain files and their digests. docs/repro.md gives the format. */
#pragma once

#include "base/file.h"

enum { WF_BUNDLE_FORMAT = 1 };

#define WF_BUNDLE_MANIFEST "bundle.json"

/* Packs a folder into a bundle at `path`, which appears whole or not at all. */
WF_MUST_USE int wf_bundle_pack(const char *path, const char *folder, wf_error *err);
/* Fills the new `folder` with plain files, and checks them. After a failure the caller removes it. */
WF_MUST_USE int wf_bundle_unpack(const wf_value **manifest, wf_arena *arena, const char *path,
                                 const char *folder, wf_error *err);
