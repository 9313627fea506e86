#include "session/secret_refs.h"

#include "session/session.h"

/* A sealed string is an object with only this key. It holds false, or text and secrets' names in turns. */
#define MARK "(sealed)"

enum { SHORTEST_VALUE = 8 };

const wf_value *wf_unstored_values(wf_arena *arena, const wf_run_config *config, bool for_sealing)
{
    const wf_schedule_input *input = &config->input;
    wf_value *all = wf_map(arena);
    if (!for_sealing) {
        wf_extend(arena, all, wf_value_get(input->contexts, "inputs"));
        wf_extend(arena, all, wf_value_get(input->contexts, "vars"));
        wf_extend(arena, all, config->given_env);
    }
    wf_extend(arena, all, input->secrets);
    WF_EACH(entry, input->privacy.by_name) {
        /* A secret, a variable and an input may share a name. The later ones get a number. */
        const wf_value *secret = wf_value_get(input->secrets, entry->key);
        size_t taken = secret != NULL;
        for (size_t i = wf_value_count(entry->value); i--;) {
            const wf_value *value = wf_value_at(entry->value, i);
            if (secret && wf_streq(wf_value_text(secret), wf_value_text(value)))
                continue;
            const char *name = ++taken > 1 ? wf_format(arena, "%s (%zu)", entry->key, taken) : entry->key;
            if (!for_sealing || wf_value_length(value) >= SHORTEST_VALUE)
                wf_set(arena, all, name, value);
        }
    }
    return all;
}

/* The first secret in the text, and of those the longest. */
static const wf_entry *next_secret(const char **at, wf_span text, const wf_value *secrets)
{
    const wf_entry *best = NULL;
    WF_EACH(secret, secrets) {
        wf_span value = wf_value_span(secret->value);
        const char *found = value.len ? memmem(text.ptr, text.len, value.ptr, value.len) : NULL;
        if (found && (!best || found < *at || (found == *at && value.len > wf_value_length(best->value)))) {
            best = secret;
            *at = found;
        }
    }
    return best;
}

static const wf_value *seal_text(wf_arena *arena, wf_span text, const wf_value *secrets, wf_masker *masker)
{
    wf_value *sealed = wf_object(arena), *pieces = wf_array(arena);
    wf_set(arena, sealed, MARK, pieces);
    for (const wf_entry *secret = wf_entries(sealed); secret;) {
        const char *at = text.ptr + text.len;
        secret = next_secret(&at, text, secrets);
        wf_span plain = {text.ptr, (size_t)(at - text.ptr)};
        if (wf_holds_secret(masker, plain)) {
            wf_set(arena, sealed, MARK, wf_bool(false));
            break;
        }
        wf_push(arena, pieces, wf_string_copy(arena, plain));
        if (secret) {
            size_t used = plain.len + wf_value_length(secret->value);
            wf_push(arena, pieces, wf_string(arena, secret->key));
            text = (wf_span){text.ptr + used, text.len - used};
        }
    }
    return sealed;
}

static wf_value *alike(wf_arena *arena, const wf_value *collection)
{
    return collection->kind == WF_ARRAY ? wf_array(arena) : wf_map(arena);
}

static void add(wf_arena *arena, wf_value *collection, const wf_entry *entry, const wf_value *value)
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
        return seal_text(arena, wf_value_span(value), secrets, masker);
    if (!wf_value_count(value))
        return value;
    wf_value *copy = alike(arena, value);
    WF_EACH(entry, value) {
        if (!entry->key || !wf_holds_secret(masker, wf_span_of(entry->key)))
            add(arena, copy, entry, wf_secrets_to_refs(arena, entry->value, secrets, masker));
    }
    return copy;
}

const wf_value *wf_inputs_to_refs(wf_arena *arena, const wf_value *inputs, wf_session *session)
{
    const wf_run_config *config = wf_session_config(session);
    if (!wf_value_count(inputs) || !wf_value_count(config->input.privacy.by_name))
        return inputs;
    const wf_value *all = wf_unstored_values(arena, config, false),
                   *long_ones = wf_unstored_values(arena, config, true);
    wf_value *sealed = wf_object(arena);
    WF_EACH(input, inputs) {
        wf_value *hidden = wf_object_clone(arena, long_ones);
        WF_EACH(given, config->input.privacy.by_name) {
            const wf_value *value = wf_value_get(all, given->key);
            if (wf_equal_folded(given->key, input->key) &&
                wf_streq(wf_value_text(value), wf_value_text(input->value)))
                wf_set(arena, hidden, given->key, value);
        }
        wf_set(arena, sealed, input->key,
               wf_secrets_to_refs(arena, input->value, hidden, wf_session_masker(session)));
    }
    return sealed;
}

static const wf_value *unseal_text(wf_arena *arena, const char *key, const wf_value *pieces,
                                   const wf_value *secrets, wf_value *missing)
{
    WF_AUTO_BUF wf_buf text = {0};
    for (size_t i = 0; i < wf_value_count(pieces); i++) {
        const wf_value *piece = wf_value_at(pieces, i),
                       *value = i % 2 ? wf_value_get(secrets, wf_value_text(piece)) : piece;
        if (i % 2 && !wf_value_length(value)) {
            wf_set(arena, missing, key, piece);
            return NULL;
        }
        wf_buf_add(&text, wf_value_text(value), wf_value_length(value));
    }
    if (!wf_value_count(pieces))
        wf_set(arena, missing, key, NULL);
    return wf_value_count(pieces) ? wf_string_from(arena, &text) : NULL;
}

static const wf_value *unseal(wf_arena *arena, const char *key, const wf_value *value,
                              const wf_value *secrets, wf_value *missing)
{
    const wf_value *pieces = wf_value_get(value, MARK);
    if (pieces && pieces->kind != WF_STRING)
        return unseal_text(arena, key, pieces, secrets, missing);
    if (!wf_value_count(value))
        return value;
    wf_value *copy = alike(arena, value);
    WF_EACH(entry, value) {
        const wf_value *inner = unseal(arena, entry->key ? entry->key : key, entry->value, secrets, missing);
        if (inner || !entry->value)
            add(arena, copy, entry, inner);
    }
    return copy;
}

/* The one list without a key above it is that of the added paths. */
const wf_value *wf_secrets_from_refs(wf_arena *arena, const wf_value *value, const wf_value *secrets,
                                     wf_value *missing)
{
    return unseal(arena, "PATH", value, secrets, missing);
}
