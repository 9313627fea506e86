/* The masker leaves no secret, gives the same text however that is cut, and agrees with a naive one.
 * The input is a byte that chooses the cuts, secrets with `|` between them, a tab, and the text. */
#include "tests/fuzz/fuzz.h"

#include "events/mask.h"

static const wf_value *mask_in_pieces(wf_arena *arena, wf_masker *masker, wf_span text, size_t largest)
{
    WF_AUTO_BUF wf_buf out = {0};
    WF_AUTO_BUF wf_buf scratch = {0};
    size_t covered = 0, held = 0, end = 0;
    do {
        size_t start = end - held;
        end = WF_MIN(end + 1 + end * 7 % largest, text.len);
        wf_span rest = fuzz_exact_copy(arena, (wf_span){text.ptr + start, end - start});
        wf_span piece = wf_mask_piece(masker, &scratch, &rest, &covered, end == text.len);
        wf_buf_add(&out, piece.ptr, piece.len);
        held = rest.len;
    } while (end < text.len);
    EXPECT(!held, "%zu bytes are still held", held);
    return wf_string_from(arena, &out);
}

/* The first secret is a run's, and the others are its job's. */
static const wf_value *mask(wf_arena *arena, const wf_value *secrets, wf_span text, size_t largest)
{
    wf_error err;
    wf_masker *run = wf_masker_new(NULL);
    EXPECT(wf_masker_add(run, wf_value_span(wf_value_at(secrets, 0)), &err) == 0, "%s", err.message);
    wf_masker *job = wf_masker_new(run);
    for (size_t i = 1; i < wf_value_count(secrets); i++)
        EXPECT(wf_masker_add(job, wf_value_span(wf_value_at(secrets, i)), &err) == 0, "%s", err.message);
    WF_AUTO_BUF wf_buf scratch = {0};
    const wf_value *whole = wf_string_copy(arena, wf_mask(job, &scratch, fuzz_exact_copy(arena, text)));
    const wf_value *cut = mask_in_pieces(arena, job, text, largest);
    EXPECT(fuzz_same_value(whole, cut), "whole: %s\ncut: %s", fuzz_show(arena, whole), fuzz_show(arena, cut));
    EXPECT(wf_holds_secret(job, text) || fuzz_same_text(wf_value_span(whole), text), "a secret is denied");
    wf_masker_free(job);
    wf_masker_free(run);
    return whole;
}

/* A mask may spell a secret that has a star. */
static void check_hidden(wf_span secret, wf_span masked)
{
    while (secret.len) {
        wf_span line = wf_trim(fuzz_take_until(&secret, "\n"));
        EXPECT(!line.len || memchr(line.ptr, '*', line.len) ||
                   !memmem(masked.ptr, masked.len, line.ptr, line.len),
               "'%.*s' shows", (int)line.len, line.ptr);
    }
}

/* Spells text with bytes that no encoding of it has. */
static wf_span respell(wf_arena *arena, wf_span text)
{
    char *copy = wf_alloc(arena, text.len, 1);
    for (size_t i = 0; i < text.len; i++)
        copy[i] = (char)(0x80 | (text.ptr[i] & 0x3f));
    return (wf_span){copy, text.len};
}

static const wf_value *mask_naively(wf_arena *arena, const wf_value *secrets, wf_span text)
{
    bool *hidden = WF_NEW_ARRAY(arena, bool, text.len);
    WF_EACH(entry, secrets) {
        wf_span secret = wf_value_span(entry->value);
        for (size_t at = 0; at + secret.len <= text.len; at++)
            if (fuzz_same_text(secret, (wf_span){text.ptr + at, secret.len}))
                memset(hidden + at, true, secret.len);
    }
    WF_AUTO_BUF wf_buf out = {0};
    for (size_t at = 0; at < text.len; at++) {
        if (!hidden[at])
            wf_buf_putc(&out, text.ptr[at]);
        else if (!at || !hidden[at - 1])
            wf_buf_puts(&out, "***");
    }
    return wf_string_from(arena, &out);
}

void fuzz_one(wf_arena *arena, wf_span input)
{
    size_t largest = 1 + fuzz_take_byte(&input) % 64;
    wf_value *secrets = wf_array(arena), *respelt = wf_array(arena);
    for (wf_span list = fuzz_take_until(&input, "\t"); list.len;) {
        wf_span secret = fuzz_take_until(&list, "|");
        wf_push(arena, secrets, wf_string_copy(arena, secret));
        wf_push(arena, respelt, wf_string_copy(arena, respell(arena, secret)));
    }
    const wf_value *masked = mask(arena, secrets, input, largest);
    WF_EACH(secret, secrets)
        check_hidden(wf_value_span(secret->value), wf_value_span(masked));
    wf_span text = respell(arena, input);
    EXPECT(fuzz_same_value(mask(arena, respelt, text, largest), mask_naively(arena, respelt, text)),
           "the naive masker disagrees");
}
