/* libmicrohttpd.h: the functions of libmicrohttpd that wfrun calls. base/shared_library.h explains their
 * `dl_` names. */
#pragma once

#include "base/shared_library.h"

#include <microhttpd.h>

#define WF_LIBMICROHTTPD_FUNCTIONS(EACH)                                                                     \
    EACH(MHD_add_connection)                                                                                 \
    EACH(MHD_add_response_header)                                                                            \
    EACH(MHD_create_response_from_buffer)                                                                    \
    EACH(MHD_create_response_from_callback)                                                                  \
    EACH(MHD_create_response_from_fd_at_offset64)                                                            \
    EACH(MHD_destroy_response)                                                                               \
    EACH(MHD_get_connection_values)                                                                          \
    EACH(MHD_queue_response)                                                                                 \
    EACH(MHD_start_daemon)                                                                                   \
    EACH(MHD_stop_daemon)

WF_LIBMICROHTTPD_FUNCTIONS(WF_DECLARE_SHARED)

/* Must have succeeded before any of those functions is called. */
WF_MUST_USE int wf_libmicrohttpd_load(wf_error *err);
