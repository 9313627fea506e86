/* An outcome as text, for the terminal and for a night's digest. */
#include "cli/bisect/internal.h"

#include "cli/console/output.h"

enum { MAX_NAMED_TESTS = 3, LONGEST_TEXT = 200 };

wf_value *bisect_new_outcome(wf_arena *arena, const bisect_options *options, const wf_value *tests)
{
    wf_value *outcome = wf_object(arena);
    wf_value *names = wf_array(arena);
    WF_EACH(test, tests)
        wf_push(arena, names, wf_string(arena, test->key));
    wf_set_number(arena, outcome, "run", (double)options->run);
    wf_set(arena, outcome, "job", wf_value_get(options->failure, "name"));
    wf_set(arena, outcome, "tests", names);
    return outcome;
}

static const char *shortened(wf_arena *arena, const wf_value *text)
{
    return wf_excerpt(arena, wf_value_span(text), LONGEST_TEXT);
}

const char *bisect_subject(wf_arena *arena, const wf_value *outcome)
{
    const wf_value *tests = wf_value_get(outcome, "tests");
    size_t count = wf_value_count(tests);
    if (!count)
        return wf_format(arena, "the job %s", wf_text_at(outcome, "job"));
    WF_AUTO_BUF wf_buf text = {0};
    wf_buf_puts(&text, count == 1 ? "the test " : "the tests ");
    for (size_t i = 0; i < WF_MIN(count, (size_t)MAX_NAMED_TESTS); i++)
        wf_buf_printf(&text, "%s%s", i ? ", " : "", shortened(arena, wf_value_at(tests, i)));
    if (count > MAX_NAMED_TESTS)
        wf_buf_printf(&text, " and %zu more", count - MAX_NAMED_TESTS);
    wf_buf_printf(&text, " of the job %s", wf_text_at(outcome, "job"));
    return wf_buf_keep(&text, arena);
}

const char *bisect_title(wf_arena *arena, const wf_value *commit)
{
    if (wf_find(commit, "made_up"))
        return wf_format(arena, "(the %s)", wf_text_at(commit, "made_up"));
    return shortened(arena, wf_value_get(commit, "subject"));
}

/* Prints one line, whatever line breaks a name in it has. */
WF_PRINTF(2, 0) static void print_line_list(out_style style, const char *format, va_list args)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    out_field(style, wf_vformat(&arena, format, args), 0);
    out_printf("\n");
}

WF_PRINTF(2, 3) static void print_line(out_style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line_list(style, format, args);
    va_end(args);
}

void bisect_say(const bisect *self, const char *format, ...)
{
    if (!self->options->shows_progress)
        return;
    va_list args;
    va_start(args, format);
    print_line_list(OUT_PLAIN, format, args);
    va_end(args);
    out_flush();
}

static void print_candidates(wf_arena *arena, const wf_value *outcome)
{
    const wf_value *described = wf_value_get(outcome, "described");
    size_t count = wf_value_count(wf_value_get(outcome, "candidates"));
    print_line(OUT_PLAIN, "Bisect could not tell which commit broke %s, since %s.",
               bisect_subject(arena, outcome), wf_text_at(outcome, "reason"));
    if (count == 1)
        print_line(OUT_PLAIN, "One candidate is left, which is not confirmed:");
    else
        print_line(OUT_PLAIN, "%zu candidates are left:", count);
    WF_EACH(entry, described) {
        const wf_value *commit = entry->value;
        const char *author = "";
        if (wf_find(commit, "author") && !wf_find(commit, "made_up"))
            author = wf_format(arena, " (%s)", shortened(arena, wf_value_get(commit, "author")));
        print_line(OUT_PLAIN, "  %.8s %s%s", wf_text_at(commit, "commit"), bisect_title(arena, commit),
                   author);
    }
    if (count > wf_value_count(described))
        print_line(OUT_PLAIN, "  and %zu more", count - wf_value_count(described));
}

static void print_commit(wf_arena *arena, const wf_value *outcome)
{
    print_line(OUT_PLAIN, "The commit that broke %s is", bisect_subject(arena, outcome));
    print_line(OUT_BOLD, "  %s %s", wf_text_at(outcome, "commit"), bisect_title(arena, outcome));
    print_line(OUT_PLAIN, "  by %s <%s>", shortened(arena, wf_value_get(outcome, "author")),
               shortened(arena, wf_value_get(outcome, "email")));
}

void bisect_print(wf_arena *arena, const wf_value *outcome)
{
    const char *subject = bisect_subject(arena, outcome);
    if (wf_find(outcome, "error"))
        print_line(OUT_PLAIN, "Bisect found no commit for %s: %s", subject, wf_text_at(outcome, "error"));
    else if (wf_find(outcome, "candidates"))
        print_candidates(arena, outcome);
    else if (wf_find(outcome, "cause"))
        print_line(OUT_PLAIN, "No commit broke %s: the cause is the %s.", subject,
                   wf_text_at(outcome, "cause"));
    else
        print_commit(arena, outcome);
    if (wf_find(outcome, "failed_in"))
        print_line(OUT_PLAIN, "`wfrun show %.0f` has the failure there.", wf_number_at(outcome, "failed_in"));
}

const wf_value *bisect_other_tests(wf_arena *arena, const wf_value *tests, const wf_value *outcome)
{
    wf_value *covered = wf_map(arena);
    wf_value *others = wf_map(arena);
    WF_EACH(name, wf_value_get(outcome, "tests"))
        wf_set(arena, covered, wf_value_text(name->value), NULL);
    WF_EACH(test, tests) {
        if (!wf_find(covered, test->key))
            wf_set(arena, others, test->key, test->value);
    }
    return others;
}
