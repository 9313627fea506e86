#include "events/mask_digests.h"

#include "base/digest.h"

#include <inttypes.h>
#include <sys/random.h>

enum { HASHED_BYTES = 4, BUCKETS = 1 << 10, MAX_ENTRIES = 2000, MAX_LENGTH = 16 << 20 };

typedef struct entry {
    const struct entry *next;
    size_t length;
    const char *digest;
} entry;

struct wf_mask_digests {
    const char *salt;
    const wf_value *saved; /* a list of [bucket, length, digest] */
    const entry *buckets[BUCKETS];
    size_t longest;
    bool has_short; /* some text has fewer than HASHED_BYTES */
};

/* Hashes a text's start. The result is stored, so it must not depend on the machine's byte order. */
static size_t bucket_of(wf_span text)
{
    uint32_t word = 0;
    for (size_t i = 0; i < WF_MIN(text.len, (size_t)HASHED_BYTES); i++)
        word = word << 8 | (unsigned char)text.ptr[i];
    return word * 2654435761U >> 22;
}

static wf_digest digest_of(const wf_mask_digests *digests, wf_span text)
{
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    wf_hasher_add(&hasher, digests->salt, strlen(digests->salt));
    wf_hasher_add(&hasher, text.ptr, text.len);
    return wf_hasher_finish(&hasher);
}

static int add_entry(wf_mask_digests *digests, wf_arena *arena, const wf_value *saved, wf_error *err)
{
    double bucket = wf_value_number(wf_value_at(saved, 0));
    double length = wf_value_number(wf_value_at(saved, 1));
    if (!(bucket >= 0 && bucket < BUCKETS && length >= 1 && length <= MAX_LENGTH))
        return wf_fail(err, WF_EINVAL, "the stored masks are damaged");
    entry *added = WF_NEW(arena, entry);
    if (!added)
        return wf_fail_memory(err);
    *added = (entry){.next = digests->buckets[(size_t)bucket],
                     .length = (size_t)length,
                     .digest = wf_value_text(wf_value_at(saved, 2))};
    digests->buckets[(size_t)bucket] = added;
    digests->longest = WF_MAX(digests->longest, added->length);
    if (added->length < HASHED_BYTES)
        digests->has_short = true;
    return WF_OK;
}

static int make_salt(const char **out, wf_arena *arena, wf_error *err)
{
    uint64_t random[2];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return wf_fail_errno(err, "make a salt");
    *out = wf_format(arena, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    return WF_OK;
}

int wf_mask_digests_load(wf_mask_digests **out, wf_arena *arena, const wf_value *saved, wf_error *err)
{
    wf_mask_digests *digests = WF_NEW(arena, wf_mask_digests);
    if (!digests)
        return wf_fail_memory(err);
    if (saved)
        digests->salt = wf_strdup(arena, wf_text_at(saved, "salt"));
    else
        WF_TRY(make_salt(&digests->salt, arena, err));
    digests->saved = wf_value_copy(arena, wf_value_get(saved, "digests"));
    WF_EACH(one, digests->saved)
        WF_TRY(add_entry(digests, arena, one->value, err));
    *out = digests;
    return wf_arena_check(arena, err);
}

const wf_value *wf_mask_digests_save(const wf_mask_digests *digests, wf_arena *arena, const wf_value *texts)
{
    wf_value *saved = wf_object(arena);
    wf_value *entries = wf_array(arena);
    wf_extend(arena, entries, wf_value_copy(arena, digests->saved));
    WF_EACH(one, texts) {
        wf_span text = wf_value_span(one->value);
        if (wf_mask_digests_match(digests, text) == text.len)
            continue;
        if (wf_value_count(entries) >= MAX_ENTRIES || text.len > MAX_LENGTH)
            return NULL;
        wf_value *fields = wf_array(arena);
        wf_push(arena, fields, wf_number(arena, (double)bucket_of(text)));
        wf_push(arena, fields, wf_number(arena, (double)text.len));
        wf_digest digest = digest_of(digests, text);
        wf_push(arena, fields, wf_string_copy(arena, wf_span_of(digest.hex)));
        wf_push(arena, entries, fields);
    }
    wf_set_text(arena, saved, "salt", wf_strdup(arena, digests->salt));
    wf_set(arena, saved, "digests", entries);
    return saved;
}

size_t wf_mask_digests_match(const wf_mask_digests *digests, wf_span text)
{
    size_t best = 0;
    size_t fewest = digests->has_short ? 1 : HASHED_BYTES;
    size_t most = WF_MIN(text.len, (size_t)HASHED_BYTES);
    for (size_t hashed = fewest; hashed <= most; hashed++) {
        for (const entry *known = digests->buckets[bucket_of((wf_span){text.ptr, hashed})]; known;
             known = known->next) {
            if (known->length <= best || known->length > text.len ||
                WF_MIN(known->length, (size_t)HASHED_BYTES) != hashed)
                continue;
            wf_digest digest = digest_of(digests, (wf_span){text.ptr, known->length});
            if (wf_streq(digest.hex, known->digest))
                best = known->length;
        }
    }
    return best;
}

size_t wf_mask_digests_longest(const wf_mask_digests *digests)
{
    return digests->longest;
}
