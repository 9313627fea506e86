#include "unit.h"

#include "base/escapes.h"
#include "events/log.h"

static wf_masker *masker_of(wf_error *err, const char *const *secrets)
{
    wf_masker *masker = wf_masker_new(NULL);
    for (; *secrets; secrets++)
        assert_ok(wf_masker_add(masker, wf_span_of(*secrets), err));
    return masker;
}

static const char *masked(wf_arena *arena, wf_masker *masker, const char *text)
{
    return wf_value_text(wf_mask_value(masker, arena, wf_string(arena, text)));
}

TEST(secrets_are_masked_at_every_split_point)
{
    const char *text = "q apple-banana-cherry, apple-bananaapple-banana and ab.";
    wf_masker *masker = masker_of(err, (const char *[]){"apple-banana", "banana-cherry", "ab", NULL});
    for (size_t first = 0; first <= strlen(text); first++) {
        for (size_t second = first; second <= strlen(text); second++) {
            WF_AUTO_BUF wf_buf out = {0};
            WF_AUTO_BUF wf_buf scratch = {0};
            wf_span rest = {text, 0};
            size_t covered = 0, ends[] = {first, second, strlen(text)};
            for (size_t i = 0; i < 3; i++) {
                rest.len = (size_t)(text + ends[i] - rest.ptr);
                wf_span piece = wf_mask_piece(masker, &scratch, &rest, &covered, i == 2);
                wf_buf_add(&out, piece.ptr, piece.len);
            }
            assert_string_equal(wf_buf_text(&out), "q ***, *** and ***.");
        }
    }
    wf_masker_free(masker);
}

TEST(a_jobs_masks_do_not_reach_the_run)
{
    wf_masker *run = masker_of(err, (const char *[]){"shared-secret", NULL}), *job = wf_masker_new(run);
    assert_ok(wf_masker_add(job, wf_span_of("own-secret"), err));
    assert_string_equal(masked(arena, job, "shared-secret own-secret"), "*** ***");
    assert_string_equal(masked(arena, run, "shared-secret own-secret"), "*** own-secret");
    wf_masker_free(job);
    wf_masker_free(run);
}

TEST(a_secret_is_masked_across_colours_and_other_lines_keep_theirs)
{
    wf_masker *masker = masker_of(err, (const char *[]){"apple-banana", NULL});
    assert_string_equal(
        masked(arena, masker, "\033[1mok\033[m\nKEY=\033[31m\033[Kapple\033[m-banana!\n\033[1mapple-banana"),
        "\033[1mok\033[m\nKEY=***!\n\033[1m***");
    wf_masker_free(masker);
}

TEST(a_secret_is_masked_across_a_control_character_at_any_offset)
{
    static const char *const controls[] = {"\a", "\b", "\r", "\177", "\302\205", "\205"};
    wf_masker *masker = masker_of(err, (const char *[]){"apple-banana", NULL});
    for (size_t i = 0; i < WF_COUNT(controls); i++) {
        for (int offset = 0; offset < 70; offset++) {
            const char *text =
                wf_format(arena, "%*sapple%s-banana%40s\t✓\nok\r\n", offset, "", controls[i], "");
            assert_string_equal(masked(arena, masker, text),
                                wf_format(arena, "%*s***%40s\t✓\nok\r\n", offset, "", ""));
        }
    }
    wf_masker_free(masker);
}

TEST(an_interrupted_secret_is_masked_wherever_its_line_is_cut)
{
    const char *text =
        "The first piece of this line has KEY=\033[1mäp\033[01;31m\033[Kp\al\033[me-pïe, and then "
        "äp\033[mple-pïe before its long and plain end";
    wf_masker *masker = masker_of(err, (const char *[]){"äpple-pïe", NULL});
    for (size_t most_waiting = 30; most_waiting < 100; most_waiting++) {
        for (size_t known = 0; known <= strlen(text); known++) {
            size_t cut = wf_mask_safe_length(masker, (wf_span){text, known}, most_waiting);
            assert_true(cut <= known && cut + 70 > known && cut + most_waiting + 1 >= known);
            const char *first = masked(arena, masker, wf_format(arena, "%.*s", (int)cut, text));
            const char *both = wf_format(arena, "%s%s", first, masked(arena, masker, text + cut));
            WF_AUTO_BUF wf_buf scratch = {0};
            assert_string_equal(
                wf_strip_controls(&scratch, wf_span_of(both)).ptr,
                "The first piece of this line has KEY=***, and then *** before its long and plain end");
        }
    }
    wf_masker_free(masker);
}

TEST(base64_is_masked_whatever_follows_the_secret)
{
    wf_masker *masker = masker_of(err, (const char *[]){"plum-orchard-77x", NULL});
    assert_string_equal(masked(arena, masker, "cGx1bS1vcmNoYXJkLTc3eAo="), "***eAo="); /* with a newline */
    wf_masker_free(masker);
}

static void gather(const wf_value *event, void *out)
{
    wf_span text = wf_value_span(wf_value_get(event, "text"));
    wf_buf_add(out, text.ptr, text.len);
}

static bool take_command(void *count, wf_span line, bool whole)
{
    bool is_command = whole && wf_span_is(wf_trim(line), "::command::");
    *(int *)count += is_command;
    return is_command;
}

TEST(a_stream_gives_the_same_output_however_it_is_cut)
{
    enum { LONG = 3 << 20 };
    WF_AUTO_BUF wf_buf input = {0};
    WF_AUTO_BUF wf_buf wanted = {0};
    wf_masker *masker = masker_of(err, (const char *[]){"top-secret", NULL});
    wf_buf_puts(&input, "a::b #1\n  ::command::\r\n::other::top-secret\n");
    wf_buf_puts(&wanted, "a::b #1\n::other::***\n");
    while (input.len < LONG) { /* one line that is too long to hold */
        wf_buf_puts(&input, "top-secret, ");
        wf_buf_puts(&wanted, "***, ");
    }
    wf_buf_puts(&input, "\n::command::\nno end");
    wf_buf_puts(&wanted, "\nno end\n");

    for (size_t largest = 7; largest < 200000; largest *= 30) {
        WF_AUTO_BUF wf_buf got = {0};
        wf_events *events;
        wf_log log;
        int commands = 0;
        assert_ok(wf_events_new(&events, err));
        assert_ok(wf_log_open(&log, events, masker, 1, NULL, err));
        wf_stream stream = {.log = &log, .step = 1, .on_line = take_command, .user = &commands};
        for (size_t at = 0, size; at < input.len; at += size) {
            size = 1 + unit_random(WF_MIN(largest, input.len - at));
            wf_stream_write(&stream, (wf_span){input.ptr + at, size});
            assert_true(stream.pending.len < LONG - 500000);
        }
        wf_stream_end(&stream);
        wf_events_dispatch(events, gather, &got);
        wf_events_free(events);
        assert_int_equal(commands, 2);
        assert_true(wf_streq(got.ptr, wanted.ptr));
    }
    wf_masker_free(masker);
}
