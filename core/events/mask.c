#include "events/mask.h"

#include "base/json.h"
#include "base/search.h"
#include "events/mask_digests.h"

#include <pthread.h>
#include <stdlib.h>

/* Patterns are found by a hash of their first four bytes; shorter ones by their first byte. */
enum { PREFIX = 4, BUCKETS = 1 << 10, FILTER_BITS = 15, FILTER_SIZE = 1 << FILTER_BITS, MAX_STRIDE = 12 };

typedef struct pattern {
    const struct pattern *next;
    wf_span text;
    const wf_masker *owner; /* to which it was added */
} pattern;

/* Passes over text without a secret by looking at one piece of `width` bytes in every `stride`. Wherever a
 * pattern stands, one such piece starts within its first `stride` bytes and lies wholly inside it. */
typedef struct sieve {
    size_t width, stride;
    uint64_t piece_mask;      /* keeps `width` bytes of a word */
    bool pieces[FILTER_SIZE]; /* by hash */
} sieve;

/* A child copies its parent's table on the first addition, and shares the patterns behind it. */
typedef struct table {
    const pattern *buckets[BUCKETS];
    const pattern *brief[256];
    bool filter[FILTER_SIZE];
    sieve sieve;
    size_t longest;
    const wf_mask_digests *digests; /* or NULL */
} table;

struct wf_masker {
    pthread_mutex_t lock;
    wf_arena arena;
    const table *current;
    table *own;
    wf_value *found; /* the patterns of the secrets that steps have come by, or NULL */
    bool is_finding; /* such a secret is being added */
};

wf_masker *wf_masker_new(const wf_masker *parent)
{
    wf_masker *masker = malloc(sizeof *masker);
    if (masker)
        *masker = (wf_masker){PTHREAD_MUTEX_INITIALIZER, .current = parent ? parent->current : NULL};
    return masker;
}

void wf_masker_free(wf_masker *masker)
{
    if (masker)
        wf_arena_free(&masker->arena);
    free(masker);
}

static inline size_t hash_at(const char *text)
{
    uint32_t word;
    memcpy(&word, text, sizeof word);
    return word * 2654435761U >> (32 - FILTER_BITS);
}

static inline size_t hash_piece(uint64_t piece)
{
    return (size_t)(piece * 0x9e3779b97f4a7c15U >> (64 - FILTER_BITS));
}

static void add_pieces(sieve *s, wf_span text)
{
    for (size_t at = 0; at < s->stride; at++) {
        uint64_t piece = 0;
        memcpy(&piece, text.ptr + at, s->width);
        s->pieces[hash_piece(piece)] = true;
    }
}

/* Wide pieces are seldom met by chance, and a long stride needs few: they share the shortest pattern's
 * length. */
static void fit_sieve(table *patterns, size_t shortest)
{
    sieve *s = &patterns->sieve;
    memset(s, 0, sizeof *s);
    s->width = WF_MIN(WF_MIN(shortest, sizeof s->piece_mask), WF_MAX(shortest / 2 + 1, (size_t)PREFIX));
    s->stride = WF_MIN(shortest - s->width + 1, (size_t)MAX_STRIDE);
    memset(&s->piece_mask, 0xff, s->width);
    for (size_t i = 0; i < BUCKETS + WF_COUNT(patterns->brief); i++)
        for (const pattern *p = i < BUCKETS ? patterns->buckets[i] : patterns->brief[i - BUCKETS]; p;
             p = p->next)
            add_pieces(s, p->text);
}

/* Returns a place from `at` on, before which no whole pattern starts. */
static size_t sift(const sieve *s, wf_span text, size_t at)
{
    for (uint64_t word; at + s->stride - 1 + sizeof word <= text.len; at += s->stride) {
        memcpy(&word, text.ptr + at + s->stride - 1, sizeof word);
        if (s->pieces[hash_piece(word & s->piece_mask)])
            break;
    }
    return at;
}

static void add_pattern(wf_masker *masker, wf_span text)
{
    table *own = masker->own;
    if (!text.len || memchr(text.ptr, '\n', text.len))
        return;
    bool brief = text.len < PREFIX;
    const pattern **chain =
        brief ? &own->brief[(unsigned char)text.ptr[0]] : &own->buckets[hash_at(text.ptr) % BUCKETS];
    for (const pattern *known = *chain; known; known = known->next)
        if (known->owner == masker && known->text.len == text.len &&
            memcmp(known->text.ptr, text.ptr, text.len) == 0)
            return;
    const char *copy = wf_strndup(&masker->arena, text.ptr, text.len);
    pattern *added = WF_NEW(&masker->arena, pattern);
    if (!added || masker->arena.failed)
        return;
    *added = (pattern){*chain, {copy, text.len}, masker};
    *chain = added;
    if (masker->is_finding)
        wf_push(&masker->arena, masker->found, wf_string_copy(&masker->arena, text));
    own->longest = WF_MAX(own->longest, text.len);
    if (!brief)
        own->filter[hash_at(text.ptr)] = true;
    if (!own->sieve.stride || text.len < own->sieve.stride - 1 + own->sieve.width)
        fit_sieve(own, text.len);
    else
        add_pieces(&own->sieve, text);
}

static void add_encoded(wf_masker *masker, wf_buf *encoded)
{
    masker->arena.failed |= encoded->failed;
    add_pattern(masker, (wf_span){encoded->ptr, encoded->len});
    wf_buf_resize(encoded, 0);
}

static void add_base64(wf_masker *masker, wf_buf *out, wf_span text)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < text.len; i += 3) {
        size_t count = WF_MIN(text.len - i, 3);
        uint32_t group = 0;
        for (size_t j = 0; j < 3; j++)
            group = group << 8 | (j < count ? (unsigned char)text.ptr[i + j] : 0U);
        for (size_t j = 0; j < 4; j++)
            wf_buf_putc(out, (char)(j <= count ? digits[group >> (18 - 6 * j) & 63] : '='));
    }
    /* Whatever follows the secret changes the last group, so the groups before it count by themselves. */
    if (text.len >= 6 && !out->failed)
        add_pattern(masker, (wf_span){out->ptr, text.len / 3 * 4});
    add_encoded(masker, out);
}

static void add_escaped(wf_masker *masker, wf_buf *out, wf_span text, const char *special,
                        const char *const *escapes)
{
    for (size_t i = 0; i < text.len; i++) {
        const char *found = text.ptr[i] ? strchr(special, text.ptr[i]) : NULL;
        if (found)
            wf_buf_puts(out, escapes[found - special]);
        else
            wf_buf_putc(out, text.ptr[i]);
    }
    add_encoded(masker, out);
}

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
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (wf_is_letter(c) || wf_is_digit(c) || (c && strchr("-._~", c)))
            wf_buf_putc(&out, c);
        else
            wf_buf_printf(&out, "%%%02X", (unsigned char)c);
    }
    add_encoded(masker, &out);
    wf_json_write_string(&out, text, WF_JSON_BYTES);
    wf_buf_resize(&out, out.len - 1);
    wf_buf_drop(&out, 1);
    add_encoded(masker, &out);
}

/* Call it with the lock held. False when out of memory. */
static bool make_own_table(wf_masker *masker)
{
    if (!masker->own && (masker->own = WF_NEW(&masker->arena, table))) {
        if (masker->current)
            *masker->own = *masker->current;
        masker->current = masker->own;
    }
    return masker->own != NULL;
}

static bool is_punctuation(wf_span line)
{
    for (size_t i = 0; i < line.len; i++)
        if (!strchr("{}[](),;:\"'- ", line.ptr[i]))
            return false;
    return true;
}

typedef enum addition { WHOLE, TEXT_ONLY, FOUND } addition;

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
        for (wf_span rest = secret, line; wf_split(&rest, '\n', &line);) {
            for (wf_span part; wf_split(&line, '\r', &part);) {
                part = wf_trim(part);
                bool is_all = part.len == wf_trim(secret).len;
                if (part.len < secret.len && (kind != TEXT_ONLY || is_all || !is_punctuation(part)))
                    add_forms(masker, part);
            }
        }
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

const wf_value *wf_masker_save(wf_masker *masker, wf_arena *arena)
{
    pthread_mutex_lock(&masker->lock);
    const wf_mask_digests *known = masker->own ? masker->own->digests : NULL;
    wf_mask_digests *empty = NULL;
    const wf_value *saved = NULL;
    wf_error ignored;
    if (known || wf_mask_digests_load(&empty, arena, NULL, &ignored) == 0)
        saved = wf_mask_digests_save(known ? known : empty, arena, masker->found);
    pthread_mutex_unlock(&masker->lock);
    return saved;
}

int wf_masker_restore(wf_masker *masker, const wf_value *saved, wf_error *err)
{
    wf_mask_digests *digests = NULL;
    pthread_mutex_lock(&masker->lock);
    int status = make_own_table(masker) ? wf_mask_digests_load(&digests, &masker->arena, saved, err)
                                        : wf_fail_memory(err);
    if (status == 0) {
        masker->own->digests = digests;
        masker->own->longest = WF_MAX(masker->own->longest, wf_mask_digests_longest(digests));
    }
    pthread_mutex_unlock(&masker->lock);
    return status;
}

static size_t longest_in(const pattern *chain, const char *text, size_t available, size_t best)
{
    for (; chain; chain = chain->next) {
        size_t same = 0;
        while (same < chain->text.len && same < available && chain->text.ptr[same] == text[same])
            same++;
        bool cut = same >= PREFIX && available - same >= strlen(WF_CUT) &&
                   memcmp(text + same, WF_CUT, strlen(WF_CUT)) == 0;
        best = same == chain->text.len || cut ? WF_MAX(best, same) : best;
    }
    return best;
}

/* The length of the longest secret that starts `text`, or 0. */
static size_t match_at(const table *patterns, const char *text, size_t available)
{
    const pattern *brief = patterns->brief[(unsigned char)text[0]];
    size_t length = brief ? longest_in(brief, text, available, 0) : 0;
    return available >= PREFIX && patterns->filter[hash_at(text)]
               ? longest_in(patterns->buckets[hash_at(text) % BUCKETS], text, available, length)
               : length;
}

static size_t next_cut(wf_span text, size_t from)
{
    return from < text.len ? (size_t)(wf_find_pair(text.ptr + from, text.ptr + text.len, WF_CUT) - text.ptr)
                           : text.len;
}

/* The sieve needs pieces of the secrets, which digests do not give, so this looks at every place. */
static size_t next_match_with_digests(const table *patterns, wf_span text, size_t *at, size_t limit)
{
    for (size_t i = *at; i < limit; i++) {
        size_t plain = match_at(patterns, text.ptr + i, text.len - i),
               digested = wf_mask_digests_match(patterns->digests, (wf_span){text.ptr + i, text.len - i});
        if (plain || digested) {
            *at = i;
            return WF_MAX(plain, digested);
        }
    }
    return 0;
}

/* Finds the next secret that starts in [*at, limit). Returns its length, or 0. The sieve would miss one that
 * was cut short, so it keeps its distance from the next *cut. */
static size_t next_match(const table *patterns, wf_span text, size_t *at, size_t limit, size_t *cut)
{
    if (patterns->digests)
        return next_match_with_digests(patterns, text, at, limit);
    for (size_t i = *at; i < limit;) {
        *cut = *cut < i ? next_cut(text, i) : *cut;
        size_t clear = *cut == text.len ? text.len : *cut - WF_MIN(*cut, patterns->longest);
        i = sift(&patterns->sieve, (wf_span){text.ptr, clear}, i);
        for (size_t end = WF_MIN(i + patterns->sieve.stride, limit); i < end; i++) {
            size_t length = match_at(patterns, text.ptr + i, text.len - i);
            if (length) {
                *at = i;
                return length;
            }
        }
    }
    return 0;
}

wf_span wf_mask_piece(wf_masker *masker, wf_buf *scratch, wf_span *text, size_t *covered, bool last)
{
    wf_span all = *text;
    pthread_mutex_lock(&masker->lock);
    const table *patterns = masker->current && masker->current->longest ? masker->current : NULL;
    size_t cut = patterns ? next_cut(all, 0) : 0;
    /* A secret that was cut short is known only by the mark after it. */
    size_t limit =
        last || !patterns ? all.len : all.len - WF_MIN(all.len, patterns->longest + strlen(WF_CUT));
    bool masking = *covered > 0;
    size_t end =
        *covered - masking; /* of the latest mask; *covered counts from 1, as one may end just at the cut */
    wf_buf_resize(scratch, 0);
    for (size_t at = 0, length; patterns && (length = next_match(patterns, all, &at, limit, &cut)); at++) {
        if (!masking || at > end) {
            wf_buf_add(scratch, all.ptr + end, at - end);
            wf_buf_puts(scratch, "***");
        }
        masking = true;
        end = WF_MAX(end, at + length);
    }
    pthread_mutex_unlock(&masker->lock);

    *text = (wf_span){all.ptr + limit, all.len - limit};
    *covered = masking && end >= limit ? end - limit + 1 : 0;
    if (!masking)
        return (wf_span){all.ptr, limit};
    if (end < limit)
        wf_buf_add(scratch, all.ptr + end, limit - end);
    return (wf_span){wf_buf_text(scratch), scratch->len};
}

wf_span wf_mask(wf_masker *masker, wf_buf *scratch, wf_span text)
{
    size_t covered = 0;
    return wf_mask_piece(masker, scratch, &text, &covered, true);
}

const wf_value *wf_mask_value(wf_masker *masker, wf_arena *arena, const wf_value *value)
{
    wf_kind kind = wf_kind_of(value);
    if (kind == WF_STRING) {
        WF_AUTO_BUF wf_buf scratch = {0};
        return wf_string_copy(arena, wf_mask(masker, &scratch, wf_value_span(value)));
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

static bool starts_with_own(const wf_masker *masker, const pattern *chain, wf_span text)
{
    /* A masker's own patterns stand before its parent's. */
    for (; chain && chain->owner == masker; chain = chain->next)
        if (chain->text.len <= text.len && memcmp(chain->text.ptr, text.ptr, chain->text.len) == 0)
            return true;
    return false;
}

bool wf_holds_own_secret(wf_masker *masker, wf_span text)
{
    bool holds = false;
    pthread_mutex_lock(&masker->lock);
    const table *own = masker->own;
    for (; own && text.len && !holds; text = (wf_span){text.ptr + 1, text.len - 1})
        holds = starts_with_own(masker, own->brief[(unsigned char)text.ptr[0]], text) ||
                (text.len >= PREFIX &&
                 starts_with_own(masker, own->buckets[hash_at(text.ptr) % BUCKETS], text)) ||
                (own->digests && wf_mask_digests_match(own->digests, text));
    pthread_mutex_unlock(&masker->lock);
    return holds;
}
