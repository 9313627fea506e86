/* fetch.h: a URL's content, through the store of downloads. */
#pragma once

#include "net/downloads.h"

enum { WF_USUAL_RETRIES = -1 };

/* Gets a URL's content as a stored file. `request` is a GET without a sink, whose `retries` may be
 * WF_USUAL_RETRIES. With a `sha256` (may be NULL) a stored file needs no request. Without one the server is
 * asked, and what it last gave stands in if it cannot be reached. */
WF_MUST_USE int wf_fetch_url(wf_download *out, const wf_downloads *store, const wf_http_request *request,
                             const char *sha256, wf_error *err);
