#include "api/tier_settings.h"

#include "cache/tiers.h"
#include "net/url.h"

static const wf_schema tier_schema = {
    .kinds = WF_IS_STRING | WF_IS_MAPPING,
    .non_empty = true,
    .fields = WF_FIELDS({"url", &wf_name_schema, WF_REQUIRED}, {"read-only", &wf_bool_schema},
                        {"timeout-seconds", &wf_number_schema}, {"token-env", &wf_name_schema},
                        {"profile", &wf_name_schema})};

const wf_schema wf_cache_tiers_schema = {.kinds = WF_IS_LIST, .item = &tier_schema};

static void check_keys(wf_diagnostics *diagnostics, const wf_value *tier, const char *address)
{
    const wf_value *timeout = wf_value_get(tier, "timeout-seconds");
    if (timeout && !(timeout->number >= 0.001 && timeout->number <= 3600))
        wf_diagnose(diagnostics, timeout->pos, "'timeout-seconds' must be a number from 0.001 to 3600");
    if (wf_find(tier, "token-env") && !wf_is_http_url(address))
        wf_diagnose(diagnostics, wf_key_pos(wf_find(tier, "token-env")),
                    "'token-env' is only for an HTTP tier");
    if (wf_find(tier, "profile") && !wf_starts_with(address, "s3://"))
        wf_diagnose(diagnostics, wf_key_pos(wf_find(tier, "profile")), "'profile' is only for an s3:// tier");
}

const wf_value *wf_cache_tiers_read(wf_diagnostics *diagnostics, const wf_value *list, const char *folder,
                                    const char *home)
{
    wf_arena *arena = diagnostics->arena;
    wf_value *tiers = wf_array(arena);
    if (wf_value_count(list) > WF_MOST_TIERS)
        wf_diagnose(diagnostics, list->pos, "'cache-tiers' may list at most %d tiers", WF_MOST_TIERS);
    WF_EACH(entry, list) {
        const wf_value *url = entry->value;
        if (wf_kind_of(url) != WF_STRING)
            url = wf_value_get(entry->value, "url");
        const char *address;
        wf_error err;
        if (!url)
            continue;
        if (wf_object_store_locate(&address, arena, wf_value_text(url), folder, home, &err) < 0) {
            wf_diagnose(diagnostics, url->pos, "%s", err.message);
            continue;
        }
        check_keys(diagnostics, entry->value, address);
        wf_value *tier = wf_object_clone(arena, entry->value);
        wf_set_text(arena, tier, "url", address);
        wf_set_text(arena, tier, "shown", wf_is_http_url(address) ? wf_url_shown(arena, address) : address);
        wf_push(arena, tiers, tier);
    }
    return tiers;
}
