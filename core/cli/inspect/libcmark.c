#include "cli/inspect/libcmark.h"

_Static_assert(sizeof WF_SONAME > 1, "libcmark-gfm-extensions.so is not in the folder that pkg-config names");

WF_LIBCMARK_FUNCTIONS(WF_DEFINE_SHARED)

static void register_extensions(void)
{
    dl_cmark_gfm_core_extensions_ensure_registered();
}

/* The soname is that of the extensions' library, which brings the parser's with it. */
int wf_libcmark_load(wf_error *err)
{
    static const wf_shared_function functions[] = {WF_LIBCMARK_FUNCTIONS(WF_LIST_SHARED)};
    static wf_shared_library library = {.soname = WF_SONAME,
                                        .functions = functions,
                                        .count = WF_COUNT(functions),
                                        .initialise = register_extensions,
                                        .lock = PTHREAD_MUTEX_INITIALIZER};
    return wf_shared_library_load(&library, err);
}
