/* Reads and checks timings: the seconds that each item took. */
#include "shard/shard.h"

#include "base/json.h"

int wf_timings_check(const wf_value *timings, wf_error *err)
{
    if (wf_kind_of(timings) != WF_OBJECT)
        return wf_fail(err, WF_EINVAL, "timings must be a JSON object of seconds by item");
    WF_EACH(entry, timings) {
        if (wf_kind_of(entry->value) != WF_NUMBER ||
            !(entry->value->number >= 0 && entry->value->number <= 1e9))
            return wf_fail(err, WF_EINVAL, "the timing of '%s' must be a number of seconds from 0",
                           entry->key);
    }
    return WF_OK;
}

int wf_timings_parse(const wf_value **out, wf_arena *arena, wf_buf *bytes, wf_error *err)
{
    WF_TRY(wf_decode_text(bytes, err));
    WF_TRY(wf_json_parse(out, arena, (wf_span){wf_buf_text(bytes), bytes->len}, WF_JSON_EXACT_KEYS, err));
    return wf_timings_check(*out, err);
}
