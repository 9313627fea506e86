/* Applies the formats to one line after another, in a fixed amount of memory. */
#include "failure/internal.h"

#include "base/escapes.h"
#include "base/regex.h"

#include <stdlib.h>

enum { MATCHED_BYTES = 1024, COMPLAINT_LINES = 5 };

/* A format's patterns, each NULL until its first use. */
typedef struct compiled_format {
    wf_regex *ends, *keeps, *prefers, *confirms;
} compiled_format;

struct wf_failure_finder {
    wf_regex *starts; /* of all formats, each with its index as its mark */
    wf_regex *label;
    wf_regex *complaint; /* NULL until its first use */
    wf_regex_match *match;
    wf_buf plain;
    bool has_failed; /* for want of memory */
    progress state;
    compiled_format formats[];
};

static int compile(wf_regex **out, const char *pattern, wf_error *err)
{
    WF_AUTO_BUF wf_buf anchored = {0};
    wf_buf_printf(&anchored, "^(?:%s)", pattern);
    WF_TRY(wf_buf_check(&anchored, err));
    return wf_regex_new(out, anchored.ptr, WF_REGEX_BYTES, err);
}

static int fill_finder(wf_failure_finder *finder, wf_error *err)
{
    WF_AUTO_BUF wf_buf all = {0};
    for (size_t i = 0; i < wf_failure_format_count; i++)
        wf_buf_printf(&all, "%s(?:%s)(*:%zu)", i ? "|" : "", wf_failure_formats[i].starts, i);
    WF_TRY(wf_buf_check(&all, err));
    WF_TRY(compile(&finder->starts, all.ptr, err));
    WF_TRY(compile(&finder->label, wf_line_label_pattern, err));
    return wf_regex_match_new(&finder->match, err);
}

int wf_failure_finder_new(wf_failure_finder **out, wf_error *err)
{
    wf_failure_finder *finder = calloc(1, sizeof *finder + wf_failure_format_count * sizeof(compiled_format));
    if (!finder)
        return wf_fail_memory(err);
    int status = fill_finder(finder, err);
    if (status < 0)
        wf_failure_finder_free(finder);
    else
        *out = finder;
    return status;
}

void wf_failure_finder_free(wf_failure_finder *finder)
{
    if (!finder)
        return;
    for (size_t i = 0; i < wf_failure_format_count; i++) {
        wf_regex_free(finder->formats[i].ends);
        wf_regex_free(finder->formats[i].keeps);
        wf_regex_free(finder->formats[i].prefers);
        wf_regex_free(finder->formats[i].confirms);
    }
    wf_regex_free(finder->starts);
    wf_regex_free(finder->label);
    wf_regex_free(finder->complaint);
    wf_regex_match_free(finder->match);
    wf_buf_free(&finder->plain);
    free(finder);
}

/* Tells whether a pattern, which may be NULL, fits a text. *regex caches its compiled form. */
static bool fits(wf_failure_finder *finder, wf_regex **regex, const char *pattern, wf_span text)
{
    wf_error err;
    if (!pattern)
        return false;
    if (!*regex && compile(regex, pattern, &err) < 0) {
        finder->has_failed = true;
        return false;
    }
    return wf_regex_search(finder->match, *regex, text) == WF_REGEX_MATCH;
}

/* Gives the format of the finding that a text starts, or NULL. */
static const wf_failure_format *format_of(wf_failure_finder *finder, wf_span text)
{
    if (wf_regex_search(finder->match, finder->starts, text) != WF_REGEX_MATCH)
        return NULL;
    return &wf_failure_formats[strtoul(wf_regex_mark(finder->match), NULL, 10)];
}

/* Offers a line to the open finding, and tells whether that has taken it. `starts` is the format that the
 * line would start, or NULL. */
static bool continue_finding(wf_failure_finder *finder, const line *current, wf_span text,
                             const wf_failure_format *starts)
{
    finding *open = &finder->state.open;
    const wf_failure_format *format = open->format;
    compiled_format *compiled = &finder->formats[format - wf_failure_formats];
    if (text.len < open->label_length || memcmp(text.ptr, open->label, open->label_length) != 0)
        return !starts; /* another worker's line */
    text = (wf_span){text.ptr + open->label_length, text.len - open->label_length};
    /* Held lines may never be shown, so they must not take in another tool's finding. */
    bool is_foreign = open->kind == WF_FOUND_PRELUDE && format->wraps && starts &&
                      starts->kind <= WF_FOUND_SUSPECT && starts->prelude != format->prelude;
    if (is_foreign || fits(finder, &compiled->ends, format->ends, text)) {
        wf_finding_end(&finder->state);
        return false;
    }
    if (starts && starts->may_pass && format->wraps) {
        wf_finding_add(open, *current, true);
        return true;
    }
    if (starts && starts->kind < WF_FOUND_SUSPECT && (!starts->confirms || starts->kind == WF_FOUND_TEST))
        return false;
    if (fits(finder, &compiled->confirms, format->confirms, text))
        open->is_confirmed = true;
    if (starts && starts->kind <= WF_FOUND_SUSPECT && format->confirms && !open->is_confirmed)
        return false;
    if (wf_trim(text).len && (!format->keeps || fits(finder, &compiled->keeps, format->keeps, text)))
        wf_finding_add(open, *current, fits(finder, &compiled->prefers, format->prefers, text));
    return true;
}

/* Finds the format that a line starts, with or without a label, and sets *label to that. */
static const wf_failure_format *recognise(wf_span *label, wf_failure_finder *finder, wf_span text)
{
    *label = (wf_span){"", 0};
    const wf_failure_format *whole = format_of(finder, text);
    if (whole && whole->kind != WF_FOUND_SUSPECT && !whole->confirms)
        return whole;
    if (wf_regex_search(finder->match, finder->label, text) != WF_REGEX_MATCH)
        return whole;
    wf_span found = wf_regex_group(finder->match, 0);
    const wf_failure_format *labelled =
        format_of(finder, (wf_span){text.ptr + found.len, text.len - found.len});
    if (!labelled)
        return whole;
    *label = found;
    return labelled;
}

/* Readies the held lines for a format that adds to them or drops them. */
static void prepare_prelude(progress *state, const wf_failure_format *format)
{
    wf_finding_end(state);
    /* Only Go's messages add up. */
    if (format->kind == WF_FOUND_PRELUDE_END || format->prelude != state->prelude_tool ||
        format->prelude != WF_OF_GO)
        state->prelude.count = 0;
    state->prelude_tool = format->prelude;
}

static void apply_format(progress *state, const wf_failure_format *format, const line *current, wf_span label)
{
    if (format->kind == WF_FOUND_IGNORED) {
        wf_finding_end(state);
        if (!state->found[WF_FOUND_TEST].count && !state->found[WF_FOUND_TEST_NAME].count)
            state->is_explained = false;
        return;
    }
    if (format->kind == WF_FOUND_PRELUDE || format->kind == WF_FOUND_PRELUDE_END)
        prepare_prelude(state, format);
    if (format->kind == WF_FOUND_PRELUDE_END)
        return;
    wf_finding_start(state, format, current, label);
    if (!format->ends)
        wf_finding_end(state);
}

/* Tells whether a format applies only to held lines, and its tool has none. */
static bool lacks_prelude(const progress *state, const wf_failure_format *format)
{
    if (!format->needs_prelude && format->kind != WF_FOUND_PRELUDE_END)
        return false;
    bool is_being_read = state->open.format && state->open.kind == WF_FOUND_PRELUDE;
    return format->prelude != state->prelude_tool || !(state->prelude.count || is_being_read);
}

static void add_output(wf_failure_finder *finder, const line *current, wf_span text)
{
    progress *state = &finder->state;
    wf_span label;
    const wf_failure_format *format = recognise(&label, finder, text);
    if (format && lacks_prelude(state, format))
        format = NULL;
    if (format && format->kind == WF_FOUND_RETRY) {
        wf_findings_forget(state);
    } else if (format && format->kind == WF_FOUND_EXPECTED) {
        if (state->open.format && !state->open.format->wraps)
            wf_finding_end(state);
        wf_findings_withdraw(state, wf_regex_group(finder->match, 0));
    } else if (!(state->open.format && continue_finding(finder, current, text, format)) && format) {
        apply_format(state, format, current, label);
    }
}

wf_span wf_failure_last_state(wf_span text)
{
    for (;;) {
        const char *carriage_return = memrchr(text.ptr, '\r', text.len);
        if (!carriage_return)
            return text;
        size_t before = (size_t)(carriage_return - text.ptr);
        wf_span last = {carriage_return + 1, text.len - before - 1};
        if (wf_trim(last).len)
            return last;
        text.len = before;
    }
}

/* Gives the part of a line that counts, without colours. */
static wf_span as_shown(wf_failure_finder *finder, wf_span text)
{
    text = wf_failure_last_state(wf_strip_escapes(&finder->plain, text));
    text.len = WF_MIN(text.len, (size_t)MATCHED_BYTES);
    return text;
}

void wf_failure_finder_add(wf_failure_finder *finder, wf_span bytes, uint64_t number, wf_line_role role)
{
    progress *state = &finder->state;
    wf_span text = as_shown(finder, bytes);
    line *current = &state->recent[state->recent_count++ % RECENT_LINES];
    current->number = number;
    current->is_complaint = false;
    current->length = WF_MIN(text.len, sizeof current->text);
    memcpy(current->text, text.ptr, current->length);
    if (role == WF_LINE_VERDICT) {
        wf_finding_end(state);
        state->verdict = *current;
        return;
    }
    if (role != WF_LINE_OUTPUT)
        wf_findings_add_annotation(state, current, role);
    add_output(finder, current, text);
}

/* Marks the complaints among the last lines before the verdict. */
static void mark_complaints(wf_failure_finder *finder)
{
    progress *state = &finder->state;
    size_t left = COMPLAINT_LINES;
    for (size_t back = 1; left && back <= WF_MIN(state->recent_count, (size_t)RECENT_LINES); back++) {
        line *each = &state->recent[(state->recent_count - back) % RECENT_LINES];
        if (state->verdict.number && each->number >= state->verdict.number)
            continue;
        left--;
        each->is_complaint =
            each->number > state->explained_at &&
            fits(finder, &finder->complaint, wf_complaint_pattern, (wf_span){each->text, each->length});
    }
}

wf_value *wf_failure_finder_finish(bool *is_partial, wf_arena *arena, wf_failure_finder *finder,
                                   wf_excerpt_options options)
{
    progress *state = &finder->state;
    wf_finding_end(state);
    mark_complaints(finder);
    wf_value *excerpt = wf_failure_excerpt(arena, state, options);
    if (finder->has_failed || finder->plain.failed)
        arena->failed = true;
    *is_partial = state->is_partial;
    wf_findings_forget(state);
    state->recent_count = 0;
    return excerpt;
}
