/* Applies the formats to one line after another, in a fixed amount of memory. */
#include "failure/internal.h"

#include "base/escapes.h"
#include "base/regex.h"

#include <stdlib.h>

enum { MATCHED_BYTES = 1024, SUSPECT_LINES = 8, PRELUDE_LINES = 5 };

/* A finding is shown only while those of its kind have fewer lines than this. */
static const size_t budgets[WF_FOUND_SUSPECT] = {
    [WF_FOUND_TEST] = 24, [WF_FOUND_TEST_NAME] = 10, [WF_FOUND_ERROR] = 12, [WF_FOUND_ANNOTATION] = 10};

/* A format's patterns, each NULL until its first use. */
typedef struct compiled_format {
    wf_regex *ends, *keeps, *prefers, *confirms;
} compiled_format;

struct wf_failure_finder {
    wf_regex *starts; /* of all formats, each with its index as its mark */
    wf_regex *label;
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

static void remove_lines(line_list *list, size_t first, size_t count)
{
    list->count -= count;
    memmove(&list->lines[first], &list->lines[first + count], (list->count - first) * sizeof(line));
}

static void append_line(line_list *list, const line *added)
{
    if (list->count < LIST_LINES)
        list->lines[list->count++] = *added;
}

static void append_lines(line_list *list, const line_list *added)
{
    for (size_t i = 0; i < added->count; i++)
        append_line(list, &added->lines[i]);
}

static bool have_same_text(const line *a, const line *b)
{
    return a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
}

/* Tells whether a list has these very lines already, as when a header's error comes once for each source. */
static bool has_lines(const line_list *list, const line_list *part)
{
    for (size_t start = 0; start + part->count <= list->count; start++) {
        size_t same = 0;
        while (same < part->count && have_same_text(&list->lines[start + same], &part->lines[same]))
            same++;
        if (same == part->count)
            return true;
    }
    return false;
}

/* Appends a finding, and drops whole earlier ones while the list has more than `most` lines. */
static void keep_latest(line_list *list, const line_list *added, size_t most)
{
    append_lines(list, added);
    while (list->count > WF_MAX(most, added->count)) {
        size_t length = 1;
        while (length < list->count - added->count && !list->lines[length].is_marked)
            length++;
        remove_lines(list, 0, length);
    }
}

static void keep_if_room(progress *state, const finding *ended)
{
    line_list *list = &state->found[ended->kind];
    if (ended->kind != WF_FOUND_ANNOTATION) {
        state->is_explained = true;
        state->explained_at = ended->list.lines[0].number;
    }
    if (has_lines(list, &ended->list))
        return;
    if (list->count < budgets[ended->kind]) {
        append_lines(list, &ended->list);
        return;
    }
    state->is_partial = true;
    line_list *names = &state->found[WF_FOUND_TEST_NAME];
    if (ended->format->is_only_mention && names->count < budgets[WF_FOUND_TEST_NAME])
        append_line(names, &ended->list.lines[ended->head - 1]);
}

static void end_finding(progress *state)
{
    finding *open = &state->open;
    if (!open->format)
        return;
    if (open->format->confirms && !open->is_confirmed)
        open->kind = WF_FOUND_SUSPECT;
    if (open->kind == WF_FOUND_PRELUDE)
        keep_latest(&state->prelude, &open->list, PRELUDE_LINES);
    else if (open->kind != WF_FOUND_SUSPECT)
        keep_if_room(state, open);
    else if (!state->verdict.number)
        keep_latest(&state->found[WF_FOUND_SUSPECT], &open->list, SUSPECT_LINES);
    open->format = NULL;
}

static void forget_findings(progress *state)
{
    for (size_t kind = 0; kind < WF_COUNT(state->found); kind++)
        state->found[kind].count = 0;
    state->open.format = NULL;
    state->prelude.count = 0;
    state->is_partial = false;
    state->is_explained = false;
    state->explained_at = 0;
    state->verdict.number = 0;
}

/* Starts a finding at a line. One that the open finding wraps joins that, in place of its message. */
static void start_finding(progress *state, const wf_failure_format *format, const line *first, wf_span label)
{
    finding *open = &state->open;
    if (open->format && open->format->wraps) {
        open->list.count = open->head;
        open->is_confirmed = true;
    } else {
        end_finding(state);
        open->list.count = 0;
        open->kind = format->kind;
        open->is_confirmed = false;
    }
    if (format->has_prelude) {
        for (size_t i = 0; i < state->prelude.count; i++)
            state->prelude.lines[i].is_marked = false;
        append_lines(&open->list, &state->prelude);
        state->prelude.count = 0;
    }
    append_line(&open->list, first);
    open->list.lines[open->list.count - 1].is_marked = true;
    open->format = format;
    open->head = open->list.count;
    open->label_length = WF_MIN(label.len, sizeof open->label);
    memcpy(open->label, label.ptr, open->label_length);
}

/* Makes room for a line in a message that is full, if the format lets it replace another. */
static void make_room(finding *open, bool is_preferred)
{
    if (open->format->keeps_last) {
        remove_lines(&open->list, open->head, 1);
        return;
    }
    for (size_t i = open->list.count; is_preferred && i-- > open->head;) {
        if (!open->list.lines[i].is_preferred) {
            remove_lines(&open->list, i, 1);
            return;
        }
    }
}

static void add_to_message(finding *open, line added, bool is_preferred)
{
    added.is_preferred = is_preferred;
    if (open->list.count - open->head == open->format->most)
        make_room(open, is_preferred);
    if (open->list.count - open->head < open->format->most)
        append_line(&open->list, &added);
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
    if (fits(finder, &compiled->ends, format->ends, text)) {
        end_finding(&finder->state);
        return false;
    }
    if (starts && starts->kind < WF_FOUND_SUSPECT && (!starts->confirms || starts->kind == WF_FOUND_TEST))
        return false;
    if (fits(finder, &compiled->confirms, format->confirms, text))
        open->is_confirmed = true;
    if (wf_trim(text).len && (!format->keeps || fits(finder, &compiled->keeps, format->keeps, text)))
        add_to_message(open, *current, fits(finder, &compiled->prefers, format->prefers, text));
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

static void add_output(wf_failure_finder *finder, const line *current, wf_span text)
{
    progress *state = &finder->state;
    wf_span label;
    const wf_failure_format *format = recognise(&label, finder, text);
    if (format && format->kind == WF_FOUND_RETRY) {
        forget_findings(state);
        return;
    }
    if ((state->open.format && continue_finding(finder, current, text, format)) || !format)
        return;
    if (format->kind == WF_FOUND_PRELUDE_END || (format->kind == WF_FOUND_PRELUDE && !format->ends)) {
        end_finding(state);
        state->prelude.count = 0;
    }
    if (format->kind == WF_FOUND_PRELUDE_END)
        return;
    start_finding(state, format, current, label);
    if (!format->ends)
        end_finding(state);
}

/* Keeps a line of an annotation. It may be part of a finding too, and is then shown once. */
static void add_annotation(progress *state, const line *current, wf_line_role role)
{
    line_list *list = &state->found[WF_FOUND_ANNOTATION];
    if (role == WF_LINE_FILE_ANNOTATION) {
        state->is_explained = true;
        state->explained_at = current->number;
    }
    if (list->count >= budgets[WF_FOUND_ANNOTATION]) {
        state->is_partial = true;
        return;
    }
    append_line(list, current);
    list->lines[list->count - 1].is_marked = role != WF_LINE_ANNOTATION_REST;
}

/* Gives what a terminal would show of a line, without colours: of a progress bar, the last state. */
static wf_span as_shown(wf_failure_finder *finder, wf_span text)
{
    text = wf_strip_escapes(&finder->plain, text);
    while (text.len && text.ptr[text.len - 1] == '\r')
        text.len--;
    const char *carriage_return = memrchr(text.ptr, '\r', text.len);
    if (carriage_return)
        text = (wf_span){carriage_return + 1, text.len - (size_t)(carriage_return + 1 - text.ptr)};
    text.len = WF_MIN(text.len, (size_t)MATCHED_BYTES);
    return text;
}

void wf_failure_finder_add(wf_failure_finder *finder, wf_span bytes, uint64_t number, wf_line_role role)
{
    progress *state = &finder->state;
    wf_span text = as_shown(finder, bytes);
    line *current = &state->recent[state->recent_count++ % RECENT_LINES];
    current->number = number;
    current->length = WF_MIN(text.len, sizeof current->text);
    memcpy(current->text, text.ptr, current->length);
    if (role == WF_LINE_VERDICT) {
        end_finding(state);
        state->verdict = *current;
        return;
    }
    if (role != WF_LINE_OUTPUT)
        add_annotation(state, current, role);
    add_output(finder, current, text);
}

wf_value *wf_failure_finder_finish(bool *is_partial, wf_arena *arena, wf_failure_finder *finder,
                                   wf_excerpt_options options)
{
    progress *state = &finder->state;
    end_finding(state);
    wf_value *excerpt = wf_failure_excerpt(arena, state, options);
    if (finder->has_failed || finder->plain.failed)
        arena->failed = true;
    *is_partial = state->is_partial;
    forget_findings(state);
    state->recent_count = 0;
    return excerpt;
}
