/* libcmark.h: the functions of cmark-gfm, GitHub's Markdown library, that wfrun calls. base/shared_library.h
 * explains their `dl_` names. */
#pragma once

#include "base/shared_library.h"

#include <cmark-gfm-core-extensions.h>
#include <cmark-gfm.h>

#define WF_LIBCMARK_FUNCTIONS(EACH)                                                                          \
    EACH(cmark_find_syntax_extension)                                                                        \
    EACH(cmark_gfm_core_extensions_ensure_registered)                                                        \
    EACH(cmark_parser_attach_syntax_extension)                                                               \
    EACH(cmark_parser_feed)                                                                                  \
    EACH(cmark_parser_finish)                                                                                \
    EACH(cmark_parser_get_syntax_extensions)                                                                 \
    EACH(cmark_parser_new_with_mem)                                                                          \
    EACH(cmark_render_html_with_mem)

WF_LIBCMARK_FUNCTIONS(WF_DECLARE_SHARED)

/* Must have succeeded before any of those functions is called. It also registers GitHub's extensions. */
WF_MUST_USE int wf_libcmark_load(wf_error *err);
