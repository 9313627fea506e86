/* Any output has a short excerpt whose lines are in order and its own, also for a finder that is used again.
 * The first line is also tried as a list of problem matchers, for the others. */
#include "base/json.h"
#include "failure/finder.h"
#include "tests/fuzz/step.h"

static const wf_value *excerpt_of(wf_arena *arena, wf_failure_finder *finder, wf_value *lines, wf_span text)
{
    for (wf_span line; wf_split(&text, '\n', &line);) {
        wf_line_role role = WF_LINE_OUTPUT;
        if (line.len && (unsigned char)*line.ptr <= WF_LINE_VERDICT)
            role = (wf_line_role)*line.ptr;
        wf_push(arena, lines, wf_string_copy(arena, line));
        wf_failure_finder_add(finder, fuzz_exact_copy(arena, line), wf_value_count(lines), role);
    }
    bool is_partial;
    return wf_failure_finder_finish(&is_partial, arena, finder, (wf_excerpt_options){.tail_lines = 20});
}

static void check_excerpt(wf_arena *arena, wf_span text)
{
    static wf_failure_finder *finder;
    wf_error err;
    EXPECT(finder || wf_failure_finder_new(&finder, &err) == 0, "%s", err.message);
    wf_value *lines = wf_array(arena);
    const wf_value *excerpt = excerpt_of(arena, finder, lines, text);
    EXPECT(!arena->failed && wf_value_count(excerpt) <= 200 && (wf_value_count(excerpt) || !text.len), "%s",
           fuzz_show(arena, excerpt));
    size_t last = 0;
    WF_EACH(entry, excerpt) {
        size_t number = (size_t)wf_number_at(entry->value, "log_line");
        EXPECT(number > last && number <= wf_value_count(lines), "%s", fuzz_show(arena, excerpt));
        wf_span line = wf_value_span(wf_value_at(lines, number - 1));
        bool is_plain = line.len <= 300 && strcspn(line.ptr, "\r\033") == line.len;
        EXPECT(!is_plain || wf_span_is(line, wf_text_at(entry->value, "text")), "%s",
               fuzz_show(arena, excerpt));
        last = number;
    }
    EXPECT(fuzz_same_value(excerpt, excerpt_of(arena, finder, wf_array(arena), text)), "%s",
           fuzz_show(arena, excerpt));
}

static void try_matchers(wf_arena *arena, wf_span text)
{
    const wf_value *documents;
    wf_error err;
    if (wf_json_parse(&documents, arena, fuzz_take_until(&text, "\n"), WF_JSON_LENIENT, &err) < 0)
        return;
    fuzz_step *step = fuzz_step_begin(arena, false);
    step->run.name = "step";
    wf_stream stream = wf_step_output_stream(&step->run);
    if (fuzz_accepted(wf_step_add_matchers(&step->run, documents, &err), &err))
        wf_stream_write(&stream, text);
    wf_stream_end(&stream);
    fuzz_step_end(arena, step);
}

void fuzz_one(wf_arena *arena, wf_span input)
{
    check_excerpt(arena, input);
    try_matchers(arena, input);
}
