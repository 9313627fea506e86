#include "base/libarchive.h"

_Static_assert(sizeof WF_SONAME > 1, "libarchive.so is not in the folder that pkg-config names");

WF_LIBARCHIVE_FUNCTIONS(WF_DEFINE_SHARED)

int wf_libarchive_load(wf_error *err)
{
    static const wf_shared_function functions[] = {WF_LIBARCHIVE_FUNCTIONS(WF_LIST_SHARED)};
    static wf_shared_library library = {.soname = WF_SONAME,
                                        .functions = functions,
                                        .count = WF_COUNT(functions),
                                        .lock = PTHREAD_MUTEX_INITIALIZER};
    return wf_shared_library_load(&library, err);
}

locale_t wf_enter_utf8_locale(void)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    return utf8 ? uselocale(utf8) : utf8;
}

void wf_leave_utf8_locale(const locale_t *before)
{
    if (*before)
        freelocale(uselocale(*before));
}
