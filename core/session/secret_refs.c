#include "session/secret_refs.h"

/* A string with refs is stored as an object with only this key. That holds text and secrets' names in turns,
 * or false if the string was dropped. */
#define MARK "(sealed)"

enum { SHORTEST_VALUE = 8 };

const wf_value *wf_unstored_values(wf_arena *arena, const wf_run_config *config, bool for_storing)
{
    const wf_schedule_input *input = &config->input;
    wf_value *all = wf_map(arena);
    if (!for_storing) {
        wf_extend(arena, all, wf_value_get(input->contexts, "inputs"));
        wf_extend(arena, all, wf_value_get(input->contexts, "vars"));
        wf_extend(arena, all, config->given_env);
        wf_set_text(arena, all, WF_PLACEHOLDER_REF, WF_PLACEHOLDER_REF);
        wf_set_text(arena, all, WF_SERVER_REF, WF_SERVER_REF);
    }
    wf_extend(arena, all, input->secrets);
    WF_EACH(entry, input->privacy.by_name) {
        /* A secret, a variable and an input may share a name. The later ones get a number. */
        const wf_value *secret = wf_value_get(input->secrets, entry->key);
        size_t taken = secret ? 1 : 0;
        for (size_t i = wf_value_count(entry->value); i--;) {
            const wf_value *value = wf_value_at(entry->value, i);
            if (secret && wf_streq(wf_value_text(secret), wf_value_text(value)))
                continue;
            const char *name = entry->key;
            taken++;
            if (taken > 1)
                name = wf_format(arena, "%s (%zu)", entry->key, taken);
            if (!for_storing || wf_value_length(value) >= SHORTEST_VALUE)
                wf_set(arena, all, name, value);
        }
    }
    return all;
}

/* Finds the first secret in the text, and of those that start there the longest. Sets *at to its place. */
static const wf_entry *next_secret(const char **at, wf_span text, const wf_value *secrets)
{
    const wf_entry *best = NULL;
    WF_EACH(secret, secrets) {
        wf_span value = wf_value_span(secret->value);
        if (!value.len)
            continue;
        const char *found = memmem(text.ptr, text.len, value.ptr, value.len);
        if (!found)
            continue;
        if (!best || found < *at || (found == *at && value.len > wf_value_length(best->value))) {
            best = secret;
            *at = found;
        }
    }
    return best;
}

static const wf_value *text_to_refs(wf_arena *arena, wf_span text, const wf_value *secrets, wf_masker *masker)
{
    wf_value *stored = wf_object(arena);
    wf_value *pieces = wf_array(arena);
    wf_set(arena, stored, MARK, pieces);
    for (;;) {
        const char *at = text.ptr + text.len;
        const wf_entry *secret = next_secret(&at, text, secrets);
        wf_span plain = {text.ptr, (size_t)(at - text.ptr)};
        if (wf_holds_secret(masker, plain)) {
            wf_set(arena, stored, MARK, wf_bool(false));
            return stored;
        }
        wf_push(arena, pieces, wf_string_copy(arena, plain));
        if (!secret)
            return stored;
        wf_push(arena, pieces, wf_string(arena, secret->key));
        size_t used = plain.len + wf_value_length(secret->value);
        text = (wf_span){text.ptr + used, text.len - used};
    }
}

static wf_value *empty_like(wf_arena *arena, const wf_value *collection)
{
    return collection->kind == WF_ARRAY ? wf_array(arena) : wf_map(arena);
}

static void add_entry(wf_arena *arena, wf_value *collection, const wf_entry *entry, const wf_value *value)
{
    if (entry->key)
        wf_set(arena, collection, entry->key, value);
    else
        wf_push(arena, collection, value);
}

const wf_value *wf_secrets_to_refs(wf_arena *arena, const wf_value *value, const wf_value *secrets,
                                   wf_masker *masker)
{
    const char *at = NULL;
    if (wf_kind_of(value) == WF_STRING &&
        (wf_holds_secret(masker, wf_value_span(value)) || next_secret(&at, wf_value_span(value), secrets)))
        return text_to_refs(arena, wf_value_span(value), secrets, masker);
    if (!wf_value_count(value))
        return value;
    wf_value *copy = empty_like(arena, value);
    WF_EACH(entry, value) {
        if (!entry->key || !wf_holds_secret(masker, wf_span_of(entry->key)))
            add_entry(arena, copy, entry, wf_secrets_to_refs(arena, entry->value, secrets, masker));
    }
    return copy;
}

const wf_value *wf_inputs_to_refs(wf_arena *arena, const wf_value *inputs, wf_session *session)
{
    const wf_run_config *config = wf_session_config(session);
    if (!wf_value_count(inputs) || !wf_value_count(config->input.privacy.by_name))
        return inputs;
    const wf_value *all = wf_unstored_values(arena, config, false);
    const wf_value *long_ones = wf_unstored_values(arena, config, true);
    wf_value *stored = wf_object(arena);
    WF_EACH(input, inputs) {
        wf_value *hidden = wf_object_clone(arena, long_ones);
        WF_EACH(given, config->input.privacy.by_name) {
            const wf_value *value = wf_value_get(all, given->key);
            if (wf_equal_folded(given->key, input->key) &&
                wf_streq(wf_value_text(value), wf_value_text(input->value)))
                wf_set(arena, hidden, given->key, value);
        }
        wf_set(arena, stored, input->key,
               wf_secrets_to_refs(arena, input->value, hidden, wf_session_masker(session)));
    }
    return stored;
}

static const wf_value *text_from_refs(wf_arena *arena, const char *key, const wf_value *pieces,
                                      const wf_value *secrets, wf_value *missing)
{
    if (!wf_value_count(pieces)) {
        wf_set(arena, missing, key, NULL);
        return NULL;
    }
    WF_AUTO_BUF wf_buf text = {0};
    for (size_t i = 0; i < wf_value_count(pieces); i++) {
        const wf_value *piece = wf_value_at(pieces, i);
        if (i % 2) {
            const wf_value *secret = wf_value_get(secrets, wf_value_text(piece));
            if (!wf_value_length(secret)) {
                wf_set(arena, missing, key, piece);
                return NULL;
            }
            piece = secret;
        }
        wf_buf_add(&text, wf_value_text(piece), wf_value_length(piece));
    }
    return wf_string_from(arena, &text);
}

static const wf_value *value_from_refs(wf_arena *arena, const char *key, const wf_value *value,
                                       const wf_value *secrets, wf_value *missing)
{
    const wf_value *pieces = wf_value_get(value, MARK);
    if (pieces && pieces->kind != WF_STRING)
        return text_from_refs(arena, key, pieces, secrets, missing);
    if (!wf_value_count(value))
        return value;
    wf_value *copy = empty_like(arena, value);
    WF_EACH(entry, value) {
        const char *inner_key = entry->key ? entry->key : key;
        const wf_value *inner = value_from_refs(arena, inner_key, entry->value, secrets, missing);
        if (inner || !entry->value)
            add_entry(arena, copy, entry, inner);
    }
    return copy;
}

const wf_value *wf_secrets_from_refs(wf_arena *arena, const wf_value *value, const wf_value *secrets,
                                     wf_value *missing)
{
    /* The one list without a key above it is that of the added paths. */
    return value_from_refs(arena, "PATH", value, secrets, missing);
}
