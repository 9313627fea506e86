#include "base/shared_library.h"

#include <dlfcn.h>
#include <string.h>

static int load(const wf_shared_library *library, wf_error *err)
{
    void *handle = dlopen(library->soname, RTLD_LAZY | RTLD_LOCAL);
    if (!handle)
        return wf_fail(err, WF_ESYSTEM, "cannot load %s: %s", library->soname, dlerror());
    for (size_t i = 0; i < library->count; i++) {
        const wf_shared_function *function = &library->functions[i];
        void *address = dlsym(handle, function->name);
        if (!address) {
            dlclose(handle);
            return wf_fail(err, WF_ESYSTEM, "cannot use %s: it is too old to have %s", library->soname,
                           function->name);
        }
        memcpy(function->pointer, &address, sizeof address);
    }
    if (library->initialise)
        library->initialise();
    return WF_OK;
}

int wf_shared_library_load(wf_shared_library *library, wf_error *err)
{
    int status = WF_OK;
    pthread_mutex_lock(&library->lock);
    if (!library->is_loaded)
        status = load(library, err);
    library->is_loaded = status == WF_OK;
    pthread_mutex_unlock(&library->lock);
    return status;
}
