#include "api/tier_settings.h"

const wf_schema wf_cache_tiers_schema = {.kinds = WF_IS_LIST, .item = &wf_any_schema};

const wf_value *wf_cache_tiers_read(wf_faults *faults, const wf_value *list, const char *folder)
{
    (void)faults;
    (void)folder;
    return list;
}
