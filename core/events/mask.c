#include "events/mask.h"

#include "base/escapes.h"
#include "base/json.h"
#include "events/mask_table.h"

#include <pthread.h>
#include <stdlib.h>

struct wf_masker {
    pthread_mutex_t lock;
    wf_arena arena;
    const wf_mask_table *current; /* the parent's until something is added, and then `own`; or NULL */
    wf_mask_table *own;
    wf_value *found; /* the patterns of the secrets that steps have come by, or NULL */
    bool is_finding; /* such a secret is being added */
};

wf_masker *wf_masker_new(const wf_masker *parent)
{
    wf_masker *masker = malloc(sizeof *masker);
    if (masker)
        *masker = (wf_masker){.lock = PTHREAD_MUTEX_INITIALIZER, .current = parent ? parent->current : NULL};
    return masker;
}

void wf_masker_free(wf_masker *masker)
{
    if (masker)
        wf_arena_free(&masker->arena);
    free(masker);
}

static void add_pattern(wf_masker *masker, wf_span text)
{
    if (wf_mask_table_add(masker->own, &masker->arena, text) && masker->is_finding)
        wf_push(&masker->arena, masker->found, wf_string_copy(&masker->arena, text));
}

/* Adds what a buffer holds as a pattern, and empties the buffer. */
static void add_encoded(wf_masker *masker, wf_buf *encoded)
{
    if (encoded->failed)
        masker->arena.failed = true;
    add_pattern(masker, (wf_span){encoded->ptr, encoded->len});
    wf_buf_resize(encoded, 0);
}

static void add_base64(wf_masker *masker, wf_buf *out, wf_span text)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < text.len; i += 3) {
        size_t count = WF_MIN(text.len - i, 3);
        uint32_t group = 0;
        for (size_t j = 0; j < count; j++)
            group |= (uint32_t)(unsigned char)text.ptr[i + j] << (16 - 8 * j);
        for (size_t j = 0; j <= count; j++)
            wf_buf_putc(out, digits[group >> (18 - 6 * j) & 63]);
        for (size_t j = count; j < 3; j++)
            wf_buf_putc(out, '=');
    }
    /* Whatever follows the secret changes the last group, so the groups before it count by themselves. */
    if (text.len >= 6 && !out->failed)
        add_pattern(masker, (wf_span){out->ptr, text.len / 3 * 4});
    add_encoded(masker, out);
}

/* Adds the text with each byte of `special` replaced by its entry in `escapes`. */
static void add_escaped(wf_masker *masker, wf_buf *out, wf_span text, const char *special,
                        const char *const *escapes)
{
    for (size_t i = 0; i < text.len; i++) {
        const char *found = strchr(special, text.ptr[i]);
        if (found && *found)
            wf_buf_puts(out, escapes[found - special]);
        else
            wf_buf_putc(out, text.ptr[i]);
    }
    add_encoded(masker, out);
}

static void add_percent_encoded(wf_masker *masker, wf_buf *out, wf_span text)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (wf_is_letter(c) || wf_is_digit(c) || (c && strchr("-._~", c)))
            wf_buf_putc(out, c);
        else
            wf_buf_printf(out, "%%%02X", (unsigned char)c);
    }
    add_encoded(masker, out);
}

/* Adds the text as it stands between the quotes of a JSON string. */
static void add_json(wf_masker *masker, wf_buf *out, wf_span text)
{
    wf_json_write_string(out, text, WF_JSON_BYTES);
    wf_buf_resize(out, out->len - 1);
    wf_buf_drop(out, 1);
    add_encoded(masker, out);
}

/* Adds the text as it is, and in each encoding. */
static void add_forms(wf_masker *masker, wf_span text)
{
    WF_AUTO_BUF wf_buf out = {0};
    add_pattern(masker, text);
    if (text.len > 8 && text.ptr[0] == '"' && text.ptr[text.len - 1] == '"')
        add_pattern(masker, (wf_span){text.ptr + 1, text.len - 2});
    for (size_t shift = 0; shift < 3 && shift < text.len; shift++)
        add_base64(masker, &out, (wf_span){text.ptr + shift, text.len - shift});
    add_escaped(masker, &out, text, "\"", (const char *[]){"\\\""});
    add_escaped(masker, &out, text, "'", (const char *[]){"''"});
    add_escaped(masker, &out, text, "'", (const char *[]){"'\\''"}); /* as `set -x` shows it */
    add_escaped(masker, &out, text, "<>\"'&", (const char *[]){"&lt;", "&gt;", "&quot;", "&apos;", "&amp;"});
    add_percent_encoded(masker, &out, text);
    add_json(masker, &out, text);
}

/* Gives the masker a table of its own, with the lock held. Returns false when out of memory. */
static bool make_own_table(wf_masker *masker)
{
    if (masker->own)
        return true;
    masker->own = wf_mask_table_new(&masker->arena, masker->current);
    if (!masker->own)
        return false;
    masker->current = masker->own;
    return true;
}

static bool is_punctuation(wf_span line)
{
    for (size_t i = 0; i < line.len; i++)
        if (!strchr("{}[](),;:\"'- ", line.ptr[i]))
            return false;
    return true;
}

/* How a secret is added: by wf_masker_add, wf_masker_add_text or wf_masker_add_found. */
typedef enum addition { WHOLE, TEXT_ONLY, FOUND } addition;

/* Adds each line of a secret by itself, without the space around it. */
static void add_lines(wf_masker *masker, wf_span secret, addition kind)
{
    for (wf_span rest = secret, line; wf_split(&rest, '\n', &line);) {
        for (wf_span part; wf_split(&line, '\r', &part);) {
            part = wf_trim(part);
            bool is_all = part.len == wf_trim(secret).len;
            bool is_passed_over = kind == TEXT_ONLY && !is_all && is_punctuation(part);
            if (part.len < secret.len && !is_passed_over)
                add_forms(masker, part);
        }
    }
}

static int add_secret(wf_masker *masker, wf_span secret, addition kind, wf_error *err)
{
    if (!wf_trim(secret).len)
        return WF_OK;
    pthread_mutex_lock(&masker->lock);
    masker->is_finding = kind == FOUND;
    if (masker->is_finding && !masker->found)
        masker->found = wf_array(&masker->arena);
    if (make_own_table(masker)) {
        add_forms(masker, secret);
        add_lines(masker, secret, kind);
    }
    int status = wf_arena_check(&masker->arena, err);
    pthread_mutex_unlock(&masker->lock);
    return status;
}

int wf_masker_add(wf_masker *masker, wf_span secret, wf_error *err)
{
    return add_secret(masker, secret, WHOLE, err);
}

int wf_masker_add_text(wf_masker *masker, wf_span secret, wf_error *err)
{
    return add_secret(masker, secret, TEXT_ONLY, err);
}

int wf_masker_add_found(wf_masker *masker, wf_span secret, wf_error *err)
{
    return add_secret(masker, secret, FOUND, err);
}

/* Gives the digests that the masker was restored with, or else an empty set; NULL if none can be made. */
static const wf_mask_digests *known_digests(const wf_masker *masker, wf_arena *arena)
{
    if (masker->own && wf_mask_table_digests(masker->own))
        return wf_mask_table_digests(masker->own);
    wf_mask_digests *empty;
    wf_error ignored;
    if (wf_mask_digests_load(&empty, arena, NULL, &ignored) < 0)
        return NULL;
    return empty;
}

const wf_value *wf_masker_save(wf_masker *masker, wf_arena *arena)
{
    const wf_value *saved = NULL;
    pthread_mutex_lock(&masker->lock);
    const wf_mask_digests *known = known_digests(masker, arena);
    if (known)
        saved = wf_mask_digests_save(known, arena, masker->found);
    pthread_mutex_unlock(&masker->lock);
    return saved;
}

static int load_digests(wf_masker *masker, const wf_value *saved, wf_error *err)
{
    if (!make_own_table(masker))
        return wf_fail_memory(err);
    wf_mask_digests *digests;
    WF_TRY(wf_mask_digests_load(&digests, &masker->arena, saved, err));
    wf_mask_table_set_digests(masker->own, digests);
    return WF_OK;
}

int wf_masker_restore(wf_masker *masker, const wf_value *saved, wf_error *err)
{
    pthread_mutex_lock(&masker->lock);
    int status = load_digests(masker, saved, err);
    pthread_mutex_unlock(&masker->lock);
    return status;
}

/* Writes a search's text to `out` up to the end of its last secret, with "***" for each run of secrets.
 * *has_mask says whether there has been a mask, and *end where the latest ends; both start as the previous
 * piece left them. */
static void write_masks(wf_buf *out, wf_mask_search search, size_t *end, bool *has_mask)
{
    for (size_t at, length; wf_mask_search_next(&search, &at, &length);) {
        if (!*has_mask || at > *end) {
            wf_buf_add(out, search.text.ptr + *end, at - *end);
            wf_buf_puts(out, "***");
        }
        *has_mask = true;
        *end = WF_MAX(*end, at + length);
    }
}

wf_span wf_mask_piece(wf_masker *masker, wf_buf *scratch, wf_span *text, size_t *covered, bool last)
{
    wf_span all = *text;
    size_t limit = all.len;
    /* *covered counts from 1, as a mask may end just where the piece starts. */
    bool has_mask = *covered > 0;
    size_t end = has_mask ? *covered - 1 : 0;
    wf_buf_resize(scratch, 0);

    pthread_mutex_lock(&masker->lock);
    const wf_mask_table *table = masker->current;
    size_t longest = table ? wf_mask_table_longest(table) : 0;
    if (longest && !last) /* a secret that was cut short is known only by the mark after it */
        limit -= WF_MIN(all.len, longest + strlen(WF_CUT));
    if (longest)
        write_masks(scratch, wf_mask_search_start(table, all, limit), &end, &has_mask);
    pthread_mutex_unlock(&masker->lock);

    *text = (wf_span){all.ptr + limit, all.len - limit};
    *covered = 0;
    if (!has_mask)
        return (wf_span){all.ptr, limit};
    if (end < limit)
        wf_buf_add(scratch, all.ptr + end, limit - end);
    else
        *covered = end - limit + 1;
    return (wf_span){wf_buf_text(scratch), scratch->len};
}

wf_span wf_mask(wf_masker *masker, wf_buf *scratch, wf_span text)
{
    size_t covered = 0;
    return wf_mask_piece(masker, scratch, &text, &covered, true);
}

static bool has_secrets(wf_masker *masker)
{
    pthread_mutex_lock(&masker->lock);
    bool has_any = masker->current != NULL;
    pthread_mutex_unlock(&masker->lock);
    return has_any;
}

wf_span wf_mask_across_controls(wf_masker *masker, wf_buf *scratch, wf_span text)
{
    if (!text.len || !has_secrets(masker))
        return text;
    WF_AUTO_BUF wf_buf plain = {0};
    wf_span shown = wf_strip_controls(&plain, text);
    if (shown.ptr == text.ptr || (!wf_holds_secret(masker, shown) && !plain.failed))
        return text;
    WF_AUTO_BUF wf_buf masked = {0};
    WF_AUTO_BUF wf_buf lines = {0};
    for (const char *at = text.ptr, *end = at + text.len; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        wf_span line = {at, (size_t)((newline ? newline + 1 : end) - at)};
        at += line.len;
        wf_span stripped = wf_strip_controls(&plain, line);
        wf_span hidden = stripped.ptr == line.ptr ? line : wf_mask(masker, &masked, stripped);
        if (hidden.ptr != stripped.ptr)
            line = hidden;
        wf_buf_add(&lines, line.ptr, line.len);
    }
    wf_buf_resize(scratch, 0);
    if (plain.failed || masked.failed || lines.failed)
        scratch->failed = true;
    wf_buf_add(scratch, lines.ptr, lines.len);
    return (wf_span){wf_buf_text(scratch), scratch->len};
}

/* Gives a place outside the secrets of `text`: the last where none is cut, whatever follows the text, or the
 * first from `earliest` on, if that is later. */
static size_t safe_cut(const wf_mask_table *table, wf_span text, size_t earliest)
{
    size_t cut = text.len - WF_MIN(text.len, wf_mask_table_longest(table) + strlen(WF_CUT));
    cut = WF_MAX(cut, earliest);
    size_t start = 0, end = 0; /* of the latest run of overlapping secrets */
    wf_mask_search search = wf_mask_search_start(table, text, cut);
    for (size_t at, length; wf_mask_search_next(&search, &at, &length);) {
        if (at >= end)
            start = at;
        end = WF_MAX(end, at + length);
    }
    if (end <= cut)
        return cut;
    return start >= earliest ? start : end;
}

size_t wf_mask_safe_length(wf_masker *masker, wf_span text, size_t most_waiting)
{
    if (!has_secrets(masker))
        return text.len;
    WF_AUTO_BUF wf_buf plain = {0};
    wf_span too_old = {text.ptr, text.len - WF_MIN(text.len, most_waiting)};
    size_t earliest = wf_strip_controls(&plain, too_old).len;
    wf_span shown = wf_strip_controls(&plain, text);
    pthread_mutex_lock(&masker->lock);
    const wf_mask_table *table = masker->current;
    size_t cut =
        wf_mask_table_longest(table) ? safe_cut(table, shown, WF_MIN(earliest, shown.len)) : shown.len;
    pthread_mutex_unlock(&masker->lock);
    return wf_offset_with_controls(text, cut);
}

const wf_value *wf_mask_value(wf_masker *masker, wf_arena *arena, const wf_value *value)
{
    wf_kind kind = wf_kind_of(value);
    if (kind == WF_STRING) {
        WF_AUTO_BUF wf_buf scratch = {0};
        wf_span masked = wf_mask(masker, &scratch, wf_value_span(value));
        return wf_string_copy(arena, wf_mask_across_controls(masker, &scratch, masked));
    }
    if (kind != WF_ARRAY && kind != WF_OBJECT)
        return wf_value_copy(arena, value);
    wf_value *copy = kind == WF_ARRAY ? wf_array(arena) : wf_map(arena);
    WF_EACH(entry, value) {
        if (entry->key)
            wf_set(arena, copy, wf_strdup(arena, entry->key), wf_mask_value(masker, arena, entry->value));
        else
            wf_push(arena, copy, wf_mask_value(masker, arena, entry->value));
    }
    return copy;
}

bool wf_holds_secret(wf_masker *masker, wf_span text)
{
    WF_AUTO_BUF wf_buf scratch = {0};
    return wf_mask(masker, &scratch, text).ptr != text.ptr;
}

bool wf_holds_own_secret(wf_masker *masker, wf_span text)
{
    pthread_mutex_lock(&masker->lock);
    bool holds = masker->own && wf_mask_table_holds_own(masker->own, text);
    pthread_mutex_unlock(&masker->lock);
    return holds;
}
