/* aws.h: an S3 client's settings, from the AWS variables and profile files and from nowhere else. */
#pragma once

#include "base/value.h"

/* The credentials and the server for S3. */
typedef struct wf_aws {
    const char *key, *secret;
    const char *token; /* or NULL */
    const char *region;
    const char *endpoint; /* NULL for Amazon's own */
} wf_aws;

/* Reads the settings. A `profile` (may be NULL) beats the variables' keys and AWS_PROFILE. Fails if there are
 * no credentials. */
WF_MUST_USE int wf_aws_read(wf_aws *out, wf_arena *arena, const wf_value *env, const char *profile,
                            wf_error *err);
bool wf_aws_is_region(const char *text);
