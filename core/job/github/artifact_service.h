/* artifact_service.h: what the API shares with ArtifactService. */
#pragma once

#include "net/server.h"

/* Gives a signed URL from which the request's job can download a listed artifact, as GitHub serves it. */
WF_MUST_USE int wf_artifact_download_url(const char **url, wf_incoming *request, const wf_value *label,
                                         wf_error *err);
