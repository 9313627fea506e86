/* Random secrets, in each encoding, are masked wherever a read cuts them. */
#include "unit.h"

#include "events/log.h"

#include <openssl/evp.h>

static const char *random_secret(wf_arena *arena)
{
    static const char *const pieces[] = {"a", "ab", "Z9", "'",  "\"", "&",
                                         "%", "/",  "\\", "::", "#",  "\xc3\xa9"};
    const char *secret = "k";
    for (size_t count = unit_random(12); count--;)
        secret = wf_format(arena, "%s%s", secret, pieces[unit_random(WF_COUNT(pieces))]);
    return secret;
}

static const char *encode(wf_arena *arena, const char *secret, size_t form)
{
    WF_AUTO_BUF wf_buf out = {0};
    if (form == 0)
        return secret;
    if (form == 1) {
        unsigned char *base64 = wf_alloc(arena, strlen(secret) + 3, 2);
        EVP_EncodeBlock(base64, (const unsigned char *)secret, (int)strlen(secret));
        return (const char *)base64;
    }
    for (const char *c = secret; *c; c++) {
        if (form == 2) /* a URL */
            wf_buf_printf(&out, wf_is_letter(*c) || wf_is_digit(*c) ? "%c" : "%%%02X", (unsigned char)*c);
        else if (form == 3) /* JSON */
            wf_buf_printf(&out, strchr("\"\\", *c) ? "\\%c" : "%c", *c);
        else /* XML */
            wf_buf_printf(&out,
                          *c == '&'    ? "&amp;"
                          : *c == '"'  ? "&quot;"
                          : *c == '\'' ? "&apos;"
                                       : "%c",
                          *c);
    }
    return wf_buf_keep(&out, arena);
}

static void gather(const wf_value *event, void *out)
{
    wf_span text = wf_value_span(wf_value_get(event, "text"));
    wf_buf_add(out, text.ptr, text.len);
}

/* Prints `margin` dots, the text and a dot, in two writes. */
static void check_split(wf_masker *masker, size_t margin, const char *text, size_t split, wf_error *err)
{
    WF_AUTO_BUF wf_buf line = {0};
    WF_AUTO_BUF wf_buf got = {0};
    wf_buf_repeat(&line, '.', margin);
    wf_buf_printf(&line, "%s.\n", text);
    wf_events *events;
    wf_log log;
    assert_ok(wf_events_new(&events, err));
    assert_ok(wf_log_open(&log, events, masker, 1, NULL, err));
    wf_stream stream = {&log, 1};
    wf_stream_write(&stream, (wf_span){line.ptr, margin + split});
    wf_stream_write(&stream, (wf_span){line.ptr + margin + split, line.len - margin - split});
    wf_stream_end(&stream);
    assert_ok(wf_log_close(&log, err));
    wf_events_dispatch(events, gather, &got);
    wf_events_free(events);
    assert_int_equal(strspn(wf_buf_text(&got), "."), margin);
    assert_string_equal(wf_buf_text(&got) + margin, "***.\n");
}

static void check_secrets(wf_arena *arena, size_t count, size_t margin, wf_error *err)
{
    for (size_t round = 0; round < count; round++) {
        const char *secret = random_secret(arena), *text = encode(arena, secret, round % 5);
        wf_masker *masker = wf_masker_new(NULL);
        assert_ok(wf_masker_add(masker, wf_span_of(secret), err));
        for (size_t split = 0; split <= strlen(text); split++)
            check_split(masker, margin + unit_random(70), text, split, err);
        wf_masker_free(masker);
    }
}

TEST(random_secrets_are_masked_at_every_split_of_a_short_line)
{
    check_secrets(arena, 500, 0, err);
}

TEST(random_secrets_are_masked_at_every_split_of_a_line_too_long_to_hold)
{
    check_secrets(arena, 5, 2 << 20, err);
}
