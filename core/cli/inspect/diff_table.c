/* Two runs, side by side on the console. */
#include "cli/inspect/diff.h"

#include "cli/console/output.h"

#include <math.h>

enum { MAX_WIDTH = 44, CONTEXT_WIDTH = 10, DIGEST_DIGITS = 32, SHORT_DIGEST = 12 };
/* Two times differ notably if they differ by at least 1 s and 20%. A change below 50 ms is not shown. */
enum { NOTABLE_MS = 1000, NOTABLE_PERCENT = 20, SHOWN_MS = 50 };
/* The columns. The mark is "*" if the sides differ, " " if they do not, and "" in a heading. */
enum { MARK, NAME, SIDE_A, SIDE_B, REMARK, COLUMNS };

static void add_row(wf_arena *arena, wf_value *rows, const char *mark, const char *name, const char *a,
                    const char *b, const char *remark)
{
    out_add_row(arena, rows, (const char *[]){mark, name, a, b, remark, NULL});
}

/* Cuts a digest at the start of `text` short. Gives NULL if there is none, or if it would then look like the
 * different text of the `other` side. */
static const char *with_short_digest(wf_arena *arena, const char *text, const char *other)
{
    size_t prefix = wf_starts_with(text, "sha256:") ? strlen("sha256:") : 0;
    const char *hex = text + prefix;
    size_t digits = strspn(hex, "0123456789abcdef");
    if (digits < DIGEST_DIGITS)
        return NULL;
    if (other && strncmp(text, other, prefix + SHORT_DIGEST) == 0 && !wf_streq(text, other))
        return NULL;
    const char *rest = wf_excerpt(arena, wf_span_of(hex + digits), MAX_WIDTH - SHORT_DIGEST);
    return wf_format(arena, "%.*s%s", SHORT_DIGEST, hex, rest);
}

/* Gives the offset from which to show `text`, so that its first difference from `other` is in view. */
static size_t start_near_difference(const char *text, const char *other)
{
    if (!other || wf_streq(text, other))
        return 0;
    size_t same = 0;
    while (text[same] && text[same] == other[same])
        same++;
    if (same <= MAX_WIDTH - CONTEXT_WIDTH)
        return 0;
    size_t from = same - CONTEXT_WIDTH;
    while (from && (text[from] & 0xc0) == 0x80)
        from--;
    return from;
}

/* Fits one side of a fact into its column. Either side may be NULL. */
static const char *fact_text(wf_arena *arena, const char *text, const char *other)
{
    if (!text)
        return "-";
    if (!*text)
        return "''";
    const char *digest = with_short_digest(arena, text, other);
    if (digest)
        return digest;
    size_t from = start_near_difference(text, other);
    return wf_format(arena, "%s%s", from ? WF_CUT : "",
                     wf_excerpt(arena, wf_span_of(text + from), MAX_WIDTH));
}

static void add_section(wf_arena *arena, wf_value *rows, const char *title, const wf_value *pairs)
{
    if (wf_value_count(pairs))
        add_row(arena, rows, "", title, "", "", "");
    WF_EACH(pair, pairs) {
        const char *a = wf_get_text(pair->value, "a");
        const char *b = wf_get_text(pair->value, "b");
        add_row(arena, rows, wf_streq(a, b) ? " " : "*", wf_text_at(pair->value, "name"),
                fact_text(arena, a, b), fact_text(arena, b, a), "");
    }
}

static bool was_timed(const wf_value *outcome)
{
    return wf_find(outcome, "duration_ms") && !wf_find(outcome, "reused_from") &&
           !has_result(outcome, "result", "skipped");
}

static const char *outcome_text(wf_arena *arena, const wf_value *outcome)
{
    if (!outcome)
        return "-";
    const char *result = wf_find(outcome, "result") ? wf_text_at(outcome, "result") : "unfinished";
    const char *reuse = reuse_text(arena, outcome);
    if (reuse)
        return wf_format(arena, "%s, %s", result, reuse);
    if (was_timed(outcome))
        return wf_format(arena, "%-9s %6s", result,
                         out_duration(arena, wf_number_at(outcome, "duration_ms")));
    return result;
}

static const char *change_text(wf_arena *arena, double milliseconds)
{
    if (fabs(milliseconds) < SHOWN_MS)
        return "";
    return wf_format(arena, "%c%s", milliseconds < 0 ? '-' : '+', out_duration(arena, fabs(milliseconds)));
}

/* Adds the row of two outcomes. Without `always`, only if the results differ or the times do notably. */
static void add_outcomes(wf_arena *arena, wf_value *rows, const char *name, const wf_value *pair, bool always)
{
    const wf_value *a = wf_value_get(pair, "a");
    const wf_value *b = wf_value_get(pair, "b");
    double before = wf_number_at(a, "duration_ms");
    double change = 0;
    if (was_timed(a) && was_timed(b))
        change = wf_number_at(b, "duration_ms") - before;
    bool is_one_sided = (a == NULL) != (b == NULL);
    bool is_notable = fabs(change) >= NOTABLE_MS && fabs(change) * 100 >= before * NOTABLE_PERCENT;
    bool differs = is_one_sided || is_notable || !wf_streq(wf_text_at(a, "result"), wf_text_at(b, "result"));
    if (always || differs)
        add_row(arena, rows, differs ? "*" : " ", name, outcome_text(arena, a), outcome_text(arena, b),
                change_text(arena, change));
}

static bool ran_on_both_sides(const wf_value *job)
{
    return was_timed(wf_value_get(job, "a")) && was_timed(wf_value_get(job, "b"));
}

static void print_row(const wf_value *row, const size_t widths[COLUMNS])
{
    const char *mark = wf_value_text(wf_value_at(row, MARK));
    out_style style = OUT_BOLD;
    if (*mark) {
        style = *mark == '*' ? OUT_YELLOW : OUT_PLAIN;
        out_field(style, mark, 0);
        out_printf(" ");
    }
    size_t last = REMARK;
    while (last > NAME && !wf_value_length(wf_value_at(row, last)))
        last--;
    for (size_t i = NAME; i < last; i++) {
        out_field(style, wf_value_text(wf_value_at(row, i)), widths[i]);
        out_printf("   ");
    }
    out_field(style, wf_value_text(wf_value_at(row, last)), 0);
    out_printf("\n");
}

static void print_rows(const wf_value *rows)
{
    size_t widths[COLUMNS] = {0};
    WF_EACH(row, rows) {
        for (size_t i = NAME; i <= SIDE_B; i++) {
            size_t width = wf_utf8_count(wf_value_span(wf_value_at(row->value, i)));
            widths[i] = WF_MAX(widths[i], WF_MIN(width, (size_t)MAX_WIDTH + 2));
        }
    }
    WF_EACH(row, rows)
        print_row(row->value, widths);
}

void diff_print(wf_arena *arena, const wf_value *comparison)
{
    wf_value *rows = wf_array(arena);
    add_row(arena, rows, " ", "", wf_format(arena, "Run %.0f", wf_value_number(wf_dig(comparison, "a.run"))),
            wf_format(arena, "Run %.0f", wf_value_number(wf_dig(comparison, "b.run"))), "");
    for (size_t i = 0; i < DIFF_SECTIONS; i++)
        add_section(arena, rows, diff_sections[i].title, wf_value_get(comparison, diff_sections[i].key));
    add_row(arena, rows, "", "Results and times", "", "", "");
    add_outcomes(arena, rows, "the run", comparison, true);
    WF_EACH(job, wf_value_get(comparison, "jobs")) {
        add_outcomes(arena, rows, wf_text_at(job->value, "name"), job->value, true);
        if (!ran_on_both_sides(job->value))
            continue;
        WF_EACH(step, wf_value_get(job->value, "steps")) {
            const char *name = wf_excerpt(arena, wf_span_of(wf_text_at(step->value, "name")), MAX_WIDTH - 2);
            add_outcomes(arena, rows, wf_format(arena, "  %s", name), step->value, false);
        }
    }
    print_rows(rows);
}
