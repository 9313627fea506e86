/* libpcre2.h: the functions of PCRE2 that wfrun calls. base/shared_library.h explains their `dl_` names. */
#pragma once

#include "base/shared_library.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define WF_LIBPCRE2_FUNCTIONS(EACH)                                                                          \
    EACH(pcre2_code_free_8)                                                                                  \
    EACH(pcre2_compile_8)                                                                                    \
    EACH(pcre2_compile_context_create_8)                                                                     \
    EACH(pcre2_compile_context_free_8)                                                                       \
    EACH(pcre2_get_error_message_8)                                                                          \
    EACH(pcre2_get_mark_8)                                                                                   \
    EACH(pcre2_get_ovector_pointer_8)                                                                        \
    EACH(pcre2_jit_compile_8)                                                                                \
    EACH(pcre2_match_8)                                                                                      \
    EACH(pcre2_match_context_create_8)                                                                       \
    EACH(pcre2_match_context_free_8)                                                                         \
    EACH(pcre2_match_data_create_8)                                                                          \
    EACH(pcre2_match_data_free_8)                                                                            \
    EACH(pcre2_pattern_info_8)                                                                               \
    EACH(pcre2_set_callout_8)                                                                                \
    EACH(pcre2_set_compile_extra_options_8)                                                                  \
    EACH(pcre2_set_heap_limit_8)                                                                             \
    EACH(pcre2_set_match_limit_8)

WF_LIBPCRE2_FUNCTIONS(WF_DECLARE_SHARED)

/* Must have succeeded before any of those functions is called. */
WF_MUST_USE int wf_libpcre2_load(wf_error *err);
