#include "schedule/given_variables.h"

void wf_take_variables(wf_arena *arena, wf_value *context, const char *prefix, const char *keys,
                       const wf_value *env)
{
    WF_EACH(entry, env) {
        if (!wf_starts_with(entry->key, prefix))
            continue;
        const char *key = wf_lower_ascii(arena, wf_span_of(entry->key + strlen(prefix)));
        if (!wf_word_in(key, keys))
            continue;
        const wf_value *value = wf_stringify(arena, entry->value);
        if (wf_kind_of(wf_value_get(context, key)) == WF_BOOL)
            value = wf_bool(wf_streq(wf_value_text(value), "true"));
        wf_set(arena, context, key, value);
    }
}
