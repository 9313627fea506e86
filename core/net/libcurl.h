/* libcurl.h: the functions of libcurl that wfrun calls. base/shared_library.h explains their `dl_` names. */
#pragma once

#include "base/shared_library.h"

#include <curl/curl.h>

#define WF_LIBCURL_FUNCTIONS(EACH)                                                                           \
    EACH(curl_easy_cleanup)                                                                                  \
    EACH(curl_easy_getinfo)                                                                                  \
    EACH(curl_easy_init)                                                                                     \
    EACH(curl_easy_setopt)                                                                                   \
    EACH(curl_easy_strerror)                                                                                 \
    EACH(curl_easy_unescape)                                                                                 \
    EACH(curl_free)                                                                                          \
    EACH(curl_getdate)                                                                                       \
    EACH(curl_global_init)                                                                                   \
    EACH(curl_multi_add_handle)                                                                              \
    EACH(curl_multi_cleanup)                                                                                 \
    EACH(curl_multi_info_read)                                                                               \
    EACH(curl_multi_init)                                                                                    \
    EACH(curl_multi_perform)                                                                                 \
    EACH(curl_multi_poll)                                                                                    \
    EACH(curl_multi_remove_handle)                                                                           \
    EACH(curl_multi_strerror)                                                                                \
    EACH(curl_slist_append)                                                                                  \
    EACH(curl_slist_free_all)                                                                                \
    EACH(curl_url)                                                                                           \
    EACH(curl_url_cleanup)                                                                                   \
    EACH(curl_url_get)                                                                                       \
    EACH(curl_url_set)                                                                                       \
    EACH(curl_url_strerror)

WF_LIBCURL_FUNCTIONS(WF_DECLARE_SHARED)

/* Must have succeeded before any of those functions is called. */
WF_MUST_USE int wf_libcurl_load(wf_error *err);
