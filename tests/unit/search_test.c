/* The fast ways through output, against the plain ones. */
#include "unit.h"

#include "base/search.h"
#include "events/mask.h"

#include <stdlib.h>

enum { LONGEST = 400 };

/* In memory of exactly its size, so that a sanitizer sees a read past the end. */
static char *filled(size_t length, char byte)
{
    return memset(malloc(WF_MAX(length, 1)), byte, length);
}

TEST(a_pair_is_found_at_every_place_and_never_past_the_end)
{
    for (size_t length = 1; length < LONGEST; length++) {
        char *text = filled(length, ':');
        assert_ptr_equal(wf_find_pair(text, text + length, ":#"), text + length);
        for (size_t at = length - 1; at--;) {
            text[at + 1] = '#';
            assert_ptr_equal(wf_find_pair(text, text + length, ":#"), text + at);
            assert_ptr_equal(wf_find_pair(text, text + at + 1, ":#"), text + at + 1);
        }
        free(text);
    }
}

TEST(lines_are_counted_in_text_of_any_length)
{
    for (size_t length = 0; length < LONGEST; length++) {
        char *text = filled(length, '\n');
        size_t count = length;
        assert_int_equal(wf_count_lines((wf_span){text, length}), count);
        for (size_t i = 0; i < length; i += 1 + unit_random(5), count--)
            text[i] = 'x';
        assert_int_equal(wf_count_lines((wf_span){text, length}), count);
        free(text);
    }
}

static void check_masked(wf_masker *masker, wf_span shown, size_t hidden, size_t before, size_t after)
{
    WF_AUTO_BUF wf_buf wanted = {0};
    WF_AUTO_BUF wf_buf scratch = {0};
    char *text = filled(before + shown.len + after, '.');
    memcpy(text + before, shown.ptr, shown.len);
    wf_buf_repeat(&wanted, '.', before);
    wf_buf_puts(&wanted, "***");
    wf_buf_add(&wanted, shown.ptr + hidden, shown.len - hidden);
    wf_buf_repeat(&wanted, '.', after);
    assert_true(
        wf_span_is(wf_mask(masker, &scratch, (wf_span){text, before + shown.len + after}), wanted.ptr));
    free(text);
}

/* Each shorter secret changes how far the masker strides. */
TEST(secrets_of_every_length_are_found_at_every_place)
{
    enum { MOST = 30 };
    const char *secrets[MOST + 1];
    wf_masker *masker = wf_masker_new(NULL);
    for (size_t shortest = MOST; shortest; shortest--) {
        char *secret = wf_alloc(arena, shortest + 1, 1);
        for (size_t i = 0; i < shortest; i++)
            secret[i] = (char)('a' + unit_random(26));
        assert_ok(wf_masker_add(masker, wf_span_of(secrets[shortest] = secret), err));
        for (size_t length = shortest; length <= MOST; length++)
            for (size_t before = 0; before < MOST; before++)
                check_masked(masker, wf_span_of(secrets[length]), length, before, unit_random(MOST));
    }
    wf_masker_free(masker);
}

TEST(a_secret_that_was_cut_short_is_found_at_every_place)
{
    const char *secret = "the-quick-brown-fox-jumps-over-the-lazy-dog";
    wf_masker *masker = wf_masker_new(NULL);
    assert_ok(wf_masker_add(masker, wf_span_of(secret), err));
    for (size_t kept = 4; kept < strlen(secret); kept++) {
        wf_span cut = wf_span_of(wf_format(arena, "%.*s" WF_CUT, (int)kept, secret));
        for (size_t before = 0; before < 100; before++)
            check_masked(masker, cut, kept, before, unit_random(100));
    }
    const char *twice =
        wf_format(arena, WF_CUT "%200s" WF_CUT "%200s" WF_CUT "%200s", "the-q", "the-quick", secret);
    assert_string_equal(wf_value_text(wf_mask_value(masker, arena, wf_string(arena, twice))),
                        wf_format(arena, WF_CUT "%198s" WF_CUT "%194s" WF_CUT "%160s", "***", "***", "***"));
    wf_masker_free(masker);
}
