#include "net/libcurl.h"

_Static_assert(sizeof WF_SONAME > 1, "libcurl.so is not in the folder that pkg-config names");

WF_LIBCURL_FUNCTIONS(WF_DEFINE_SHARED)

static void initialise(void)
{
    dl_curl_global_init(CURL_GLOBAL_DEFAULT);
}

int wf_libcurl_load(wf_error *err)
{
    static const wf_shared_function functions[] = {WF_LIBCURL_FUNCTIONS(WF_LIST_SHARED)};
    static wf_shared_library library = {.soname = WF_SONAME,
                                        .functions = functions,
                                        .count = WF_COUNT(functions),
                                        .initialise = initialise,
                                        .lock = PTHREAD_MUTEX_INITIALIZER};
    return wf_shared_library_load(&library, err);
}
