#include "history/libsqlite.h"

_Static_assert(sizeof WF_SONAME > 1, "libsqlite3.so is not in the folder that pkg-config names");

WF_LIBSQLITE_FUNCTIONS(WF_DEFINE_SHARED)

int wf_libsqlite_load(wf_error *err)
{
    static const wf_shared_function functions[] = {WF_LIBSQLITE_FUNCTIONS(WF_LIST_SHARED)};
    static wf_shared_library library = {.soname = WF_SONAME,
                                        .functions = functions,
                                        .count = WF_COUNT(functions),
                                        .lock = PTHREAD_MUTEX_INITIALIZER};
    return wf_shared_library_load(&library, err);
}
