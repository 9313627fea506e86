#include "events/mask_table.h"

#include "base/search.h"

/* Patterns are found by a hash of their first four bytes; shorter ones by their first byte. */
enum { PREFIX = 4, BUCKETS = 1 << 10, FILTER_BITS = 15, FILTER_SIZE = 1 << FILTER_BITS, MAX_STRIDE = 12 };

typedef struct pattern {
    const struct pattern *next;
    wf_span text;
    const wf_mask_table *owner; /* to which it was added */
} pattern;

/* Passes over text without a secret by looking at one piece of `width` bytes in every `stride`. Wherever a
 * pattern stands, one such piece starts within its first `stride` bytes and lies wholly inside it. */
typedef struct piece_sieve {
    size_t width, stride;
    uint64_t piece_mask;      /* keeps `width` bytes of a word */
    bool pieces[FILTER_SIZE]; /* by hash */
} piece_sieve;

struct wf_mask_table {
    const pattern *buckets[BUCKETS];
    const pattern *by_first_byte[256]; /* those shorter than PREFIX */
    bool filter[FILTER_SIZE]; /* by the hash of a prefix: whether a pattern in `buckets` may have it */
    piece_sieve sieve;
    size_t longest;
    const wf_mask_digests *digests; /* or NULL */
};

wf_mask_table *wf_mask_table_new(wf_arena *arena, const wf_mask_table *parent)
{
    wf_mask_table *table = WF_NEW(arena, wf_mask_table);
    if (table && parent)
        *table = *parent;
    return table;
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

static void add_pieces(piece_sieve *sieve, wf_span text)
{
    for (size_t at = 0; at < sieve->stride; at++) {
        uint64_t piece = 0;
        memcpy(&piece, text.ptr + at, sieve->width);
        sieve->pieces[hash_piece(piece)] = true;
    }
}

/* Returns a place from `at` on, before which no whole pattern starts. */
static size_t sift(const piece_sieve *sieve, wf_span text, size_t at)
{
    for (uint64_t word; at + sieve->stride - 1 + sizeof word <= text.len; at += sieve->stride) {
        memcpy(&word, text.ptr + at + sieve->stride - 1, sizeof word);
        if (sieve->pieces[hash_piece(word & sieve->piece_mask)])
            break;
    }
    return at;
}

static void add_chain_pieces(piece_sieve *sieve, const pattern *chain)
{
    for (; chain; chain = chain->next)
        add_pieces(sieve, chain->text);
}

/* Makes the sieve anew for a new shortest pattern. Wide pieces are seldom met by chance, and a long stride
 * needs few: the two share that pattern's length. */
static void fit_sieve(wf_mask_table *table, size_t shortest)
{
    piece_sieve *sieve = &table->sieve;
    memset(sieve, 0, sizeof *sieve);
    size_t widest = WF_MIN(shortest, sizeof sieve->piece_mask);
    size_t half = WF_MAX(shortest / 2 + 1, (size_t)PREFIX);
    sieve->width = WF_MIN(widest, half);
    sieve->stride = WF_MIN(shortest - sieve->width + 1, (size_t)MAX_STRIDE);
    memset(&sieve->piece_mask, 0xff, sieve->width);
    for (size_t i = 0; i < BUCKETS; i++)
        add_chain_pieces(sieve, table->buckets[i]);
    for (size_t i = 0; i < WF_COUNT(table->by_first_byte); i++)
        add_chain_pieces(sieve, table->by_first_byte[i]);
}

static const pattern **chain_for(wf_mask_table *table, wf_span text)
{
    if (text.len < PREFIX)
        return &table->by_first_byte[(unsigned char)text.ptr[0]];
    return &table->buckets[hash_at(text.ptr) % BUCKETS];
}

bool wf_mask_table_add(wf_mask_table *table, wf_arena *arena, wf_span text)
{
    if (!text.len || memchr(text.ptr, '\n', text.len))
        return false;
    const pattern **chain = chain_for(table, text);
    for (const pattern *known = *chain; known; known = known->next)
        if (known->owner == table && known->text.len == text.len &&
            memcmp(known->text.ptr, text.ptr, text.len) == 0)
            return false;
    const char *copy = wf_strndup(arena, text.ptr, text.len);
    pattern *added = WF_NEW(arena, pattern);
    if (!added || arena->failed)
        return false;
    *added = (pattern){.next = *chain, .text = {copy, text.len}, .owner = table};
    *chain = added;
    table->longest = WF_MAX(table->longest, text.len);
    if (text.len >= PREFIX)
        table->filter[hash_at(text.ptr)] = true;
    if (!table->sieve.stride || text.len < table->sieve.stride - 1 + table->sieve.width)
        fit_sieve(table, text.len);
    else
        add_pieces(&table->sieve, text);
    return true;
}

void wf_mask_table_set_digests(wf_mask_table *table, const wf_mask_digests *digests)
{
    table->digests = digests;
    table->longest = WF_MAX(table->longest, wf_mask_digests_longest(digests));
}

const wf_mask_digests *wf_mask_table_digests(const wf_mask_table *table)
{
    return table->digests;
}

size_t wf_mask_table_longest(const wf_mask_table *table)
{
    return table->longest;
}

/* Gives the length of the longest match of a chain's patterns at `text`, or `best` if that is more. */
static size_t longest_in(const pattern *chain, const char *text, size_t available, size_t best)
{
    for (; chain; chain = chain->next) {
        size_t same = 0;
        while (same < chain->text.len && same < available && chain->text.ptr[same] == text[same])
            same++;
        bool is_cut = same >= PREFIX && available - same >= strlen(WF_CUT) &&
                      memcmp(text + same, WF_CUT, strlen(WF_CUT)) == 0;
        if (same == chain->text.len || is_cut)
            best = WF_MAX(best, same);
    }
    return best;
}

/* Gives the length of the longest pattern that starts `text`, or 0. */
static size_t match_at(const wf_mask_table *table, const char *text, size_t available)
{
    size_t length = longest_in(table->by_first_byte[(unsigned char)text[0]], text, available, 0);
    if (available < PREFIX || !table->filter[hash_at(text)])
        return length;
    return longest_in(table->buckets[hash_at(text) % BUCKETS], text, available, length);
}

static size_t next_cut(wf_span text, size_t from)
{
    if (from >= text.len)
        return text.len;
    return (size_t)(wf_find_pair(text.ptr + from, text.ptr + text.len, WF_CUT) - text.ptr);
}

/* Finds the next match by looking at every place, since the sieve needs pieces of the secrets, which digests
 * do not give. Returns its length, or 0. */
static size_t find_with_digests(const wf_mask_search *search, size_t *at)
{
    for (size_t i = search->from; i < search->limit; i++) {
        wf_span rest = {search->text.ptr + i, search->text.len - i};
        size_t plain = match_at(search->table, rest.ptr, rest.len);
        size_t digested = wf_mask_digests_match(search->table->digests, rest);
        if (plain || digested) {
            *at = i;
            return WF_MAX(plain, digested);
        }
    }
    return 0;
}

/* Finds the next match by looking only where the sieve stops. Returns its length, or 0. */
static size_t find_with_sieve(wf_mask_search *search, size_t *at)
{
    const wf_mask_table *table = search->table;
    wf_span text = search->text;
    size_t limit = search->limit;
    for (size_t i = search->from; i < limit;) {
        if (search->cut < i)
            search->cut = next_cut(text, i);
        /* The sieve would miss a pattern that was cut short, so it keeps its distance from the next cut. */
        size_t clear = search->cut;
        if (clear < text.len)
            clear -= WF_MIN(clear, table->longest);
        i = sift(&table->sieve, (wf_span){text.ptr, clear}, i);
        for (size_t end = WF_MIN(i + table->sieve.stride, limit); i < end; i++) {
            size_t length = match_at(table, text.ptr + i, text.len - i);
            if (length) {
                *at = i;
                return length;
            }
        }
    }
    return 0;
}

wf_mask_search wf_mask_search_start(const wf_mask_table *table, wf_span text, size_t limit)
{
    return (wf_mask_search){.table = table, .text = text, .limit = limit, .cut = next_cut(text, 0)};
}

bool wf_mask_search_next(wf_mask_search *search, size_t *at, size_t *length)
{
    if (search->table->digests)
        *length = find_with_digests(search, at);
    else
        *length = find_with_sieve(search, at);
    if (!*length)
        return false;
    search->from = *at + 1;
    return true;
}

static bool chain_has_own(const wf_mask_table *table, const pattern *chain, wf_span text)
{
    /* A table's own patterns stand before its parent's. */
    for (; chain && chain->owner == table; chain = chain->next)
        if (chain->text.len <= text.len && memcmp(chain->text.ptr, text.ptr, chain->text.len) == 0)
            return true;
    return false;
}

bool wf_mask_table_holds_own(const wf_mask_table *table, wf_span text)
{
    for (size_t i = 0; i < text.len; i++) {
        wf_span rest = {text.ptr + i, text.len - i};
        if (chain_has_own(table, table->by_first_byte[(unsigned char)rest.ptr[0]], rest))
            return true;
        if (rest.len >= PREFIX && chain_has_own(table, table->buckets[hash_at(rest.ptr) % BUCKETS], rest))
            return true;
        if (table->digests && wf_mask_digests_match(table->digests, rest))
            return true;
    }
    return false;
}
