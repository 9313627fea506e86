/* Chooses an excerpt's lines from the findings and the tail. */
#include "failure/internal.h"

#include <stdlib.h>

enum { SHORT_TAIL = 5 };

/* The lines of an excerpt, in any order, and some of them twice. */
typedef struct choice {
    size_t count;
    const line *lines[(WF_FOUND_SUSPECT + 1) * LIST_LINES + RECENT_LINES + 1];
} choice;

static void choose_findings(choice *chosen, const progress *state)
{
    for (size_t kind = 0; kind < WF_COUNT(state->found); kind++) {
        const line_list *list = &state->found[kind];
        for (const line *each = list->lines; each < list->lines + list->count; each++) {
            /* Before a sure finding, a suspect was no cause, since the program went on. */
            if (kind != WF_FOUND_SUSPECT || each->number > state->explained_at)
                chosen->lines[chosen->count++] = each;
        }
    }
}

/* Chooses the last `count` lines of the output, any complaint, and the verdict with what follows it: further
 * errors, and hints. A verdict that much output follows was given along the way, and is chosen alone. */
static void choose_end(choice *chosen, const progress *state, size_t count)
{
    size_t kept = WF_MIN(state->recent_count, (size_t)RECENT_LINES);
    uint64_t verdict = state->verdict.number;
    if (verdict)
        chosen->lines[chosen->count++] = &state->verdict;
    for (size_t back = 1; back <= kept; back++) {
        const line *each = &state->recent[(state->recent_count - back) % RECENT_LINES];
        bool is_ours = verdict && each->number >= verdict;
        if (is_ours && each->number - verdict >= RECENT_LINES / 2)
            return;
        if (is_ours || count || each->is_complaint)
            chosen->lines[chosen->count++] = each;
        if (!is_ours && count)
            count--;
    }
}

/* Orders lines by number, and a marked one before its copies. */
static int compare_lines(const void *a, const void *b)
{
    const line *first = *(const line *const *)a;
    const line *second = *(const line *const *)b;
    if (first->number != second->number)
        return first->number < second->number ? -1 : 1;
    return second->is_marked - first->is_marked;
}

static const wf_value *line_value(wf_arena *arena, const line *shown)
{
    wf_value *value = wf_object(arena);
    wf_set_number(arena, value, "log_line", (double)shown->number);
    wf_set_text(arena, value, "text", wf_excerpt(arena, (wf_span){shown->text, shown->length}, SHOWN_BYTES));
    if (shown->is_marked)
        wf_set(arena, value, "marked", wf_bool(true));
    return value;
}

/* Gives how many of the last lines are shown. */
static size_t tail_length(const progress *state, wf_excerpt_options options)
{
    if (!state->is_explained)
        return options.tail_lines;
    return options.was_cut_off ? WF_MIN(options.tail_lines, (size_t)SHORT_TAIL) : 0;
}

wf_value *wf_failure_excerpt(wf_arena *arena, const progress *state, wf_excerpt_options options)
{
    choice chosen = {0};
    choose_findings(&chosen, state);
    choose_end(&chosen, state, tail_length(state, options));
    qsort((void *)chosen.lines, chosen.count, sizeof(const line *), compare_lines);
    wf_value *excerpt = wf_array(arena);
    for (size_t i = 0; i < chosen.count; i++) {
        if (!i || chosen.lines[i]->number != chosen.lines[i - 1]->number)
            wf_push(arena, excerpt, line_value(arena, chosen.lines[i]));
    }
    return excerpt;
}
