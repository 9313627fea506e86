/* Keeps the lines of findings, within a budget for each kind. */
#include "failure/internal.h"

#include <stdio.h>

enum { SUSPECT_LINES = 8, PRELUDE_LINES = 5 };

/* A finding is shown while those of its kind have fewer lines than this, or if it is their last. */
static const size_t budgets[WF_FOUND_SUSPECT] = {
    [WF_FOUND_TEST] = 24, [WF_FOUND_TEST_NAME] = 10, [WF_FOUND_ERROR] = 12, [WF_FOUND_ANNOTATION] = 10};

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
    return wf_span_equal(wf_trim((wf_span){a->text, a->length}), wf_trim((wf_span){b->text, b->length}));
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

/* Removes one of the `count` lines at `first`. The first third and the end remain, and if possible the
 * preferred lines. */
static void remove_from_middle(line_list *list, size_t first, size_t count)
{
    size_t at = count / 3;
    while (at + 2 < count && list->lines[first + at].is_preferred)
        at++;
    remove_lines(list, first + at, 1);
}

/* Shortens the messages that have grown most, until the list has `most` lines or none is spare. */
static void share(line_list *list, size_t most)
{
    while (list->count > most) {
        line *longest = list->lines;
        for (line *each = list->lines; each < list->lines + list->count; each++) {
            if (each->spare > longest->spare)
                longest = each;
        }
        if (!longest->spare)
            return;
        remove_from_middle(list, (size_t)(longest + 1 - list->lines), longest->message);
        longest->message--;
        longest->spare--;
    }
}

static void keep(progress *state, finding *ended)
{
    line_list *list = &state->found[ended->kind];
    size_t *last_at = &state->last_at[ended->kind];
    line *marked = &ended->list.lines[ended->head - 1];
    if (!ended->format->may_pass) {
        state->is_explained = true;
        state->explained_at = ended->list.lines[0].number;
    }
    if (has_lines(list, &ended->list))
        return;
    share(list, budgets[ended->kind] - 1);
    if (*last_at) {
        list->count = *last_at;
        state->is_partial = true;
    } else if (list->count >= budgets[ended->kind]) {
        *last_at = list->count;
    }
    line_list *names = &state->found[WF_FOUND_TEST_NAME];
    if (*last_at && ended->format->is_only_mention && names->count < budgets[WF_FOUND_TEST_NAME])
        append_line(names, marked);
    if (list->count + ended->list.count > LIST_LINES)
        return;
    marked->message = ended->list.count - ended->head;
    marked->spare = marked->message - WF_MIN(marked->message, (size_t)ended->format->most);
    append_lines(list, &ended->list);
    share(list, budgets[ended->kind]);
}

void wf_finding_end(progress *state)
{
    finding *open = &state->open;
    if (!open->format)
        return;
    if (open->format->confirms && !open->is_confirmed)
        open->kind = WF_FOUND_SUSPECT;
    if (open->kind == WF_FOUND_PRELUDE)
        keep_latest(&state->prelude, &open->list, PRELUDE_LINES);
    else if (open->kind != WF_FOUND_SUSPECT)
        keep(state, open);
    else if (!state->verdict.number)
        keep_latest(&state->found[WF_FOUND_SUSPECT], &open->list, SUSPECT_LINES);
    open->format = NULL;
}

void wf_findings_forget(progress *state)
{
    for (size_t kind = 0; kind < WF_COUNT(state->found); kind++)
        state->found[kind].count = 0;
    memset(state->last_at, 0, sizeof state->last_at);
    state->open.format = NULL;
    state->prelude.count = 0;
    state->is_partial = false;
    state->is_explained = false;
    state->explained_at = 0;
    state->verdict.number = 0;
}

void wf_findings_withdraw(progress *state, wf_span name)
{
    line_list *list = &state->found[WF_FOUND_TEST];
    char quoted[SHOWN_BYTES];
    snprintf(quoted, sizeof quoted, "'%.*s'", (int)name.len, name.ptr);
    for (size_t i = list->count; i-- > 0;) {
        const line *each = &list->lines[i];
        if (!each->is_marked || !memmem(each->text, each->length, quoted, strlen(quoted)))
            continue;
        remove_lines(list, i, 1 + each->message);
        state->last_at[WF_FOUND_TEST] = 0;
        if (!list->count && !state->found[WF_FOUND_TEST_NAME].count && !state->found[WF_FOUND_ERROR].count)
            state->is_explained = false;
        return;
    }
}

void wf_finding_start(progress *state, const wf_failure_format *format, const line *first, wf_span label)
{
    finding *open = &state->open;
    if (open->format && open->format->wraps) {
        open->list.count = open->head;
        open->is_confirmed = true;
    } else {
        wf_finding_end(state);
        open->list.count = 0;
        open->kind = format->kind;
        open->is_confirmed = false;
    }
    if (format->kind != WF_FOUND_PRELUDE && format->prelude == state->prelude_tool) {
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
    if (open->format->grows) {
        remove_from_middle(&open->list, open->head, GROWN_LINES);
        return;
    }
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

void wf_finding_add(finding *open, line added, bool is_preferred)
{
    size_t most = open->format->grows ? GROWN_LINES : open->format->most;
    added.is_preferred = is_preferred;
    if (open->list.count - open->head == most)
        make_room(open, is_preferred);
    if (open->list.count - open->head < most)
        append_line(&open->list, &added);
}

void wf_findings_add_annotation(progress *state, const line *current, wf_line_role role)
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
