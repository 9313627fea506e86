/* Two runs, side by side on the console. */
#include "cli/inspect/diff.h"

#include "cli/console/output.h"

#include <math.h>

enum { MAX_WIDTH = 44, NOTABLE_MS = 1000, NOTABLE_PERCENT = 20 };

/* A row is its mark ("*" if the sides differ), a name, the two sides and a remark. A heading has no mark. */
static void add_row(wf_arena *arena, wf_value *rows, const char *mark, const char *name, const char *a,
                    const char *b, const char *remark)
{
    out_add_row(arena, rows, (const char *[]){mark, name, a, b, remark, NULL});
}

static const char *shown(wf_arena *arena, const char *text, const char *other)
{
    if (!text)
        return "-";
    /* A digest is cut to 12 digits, and long text starts near where it parts from the other side's. */
    const char *hex = text + (wf_starts_with(text, "sha256:") ? 7 : 0);
    size_t digits = strspn(hex, "0123456789abcdef"), same = 0;
    if (digits >= 32 && other && strncmp(text, other, (size_t)(hex - text) + 12) == 0 &&
        !wf_streq(text, other))
        digits = 0;
    if (digits >= 32)
        return wf_format(arena, "%.12s%s", hex, wf_excerpt(arena, wf_span_of(hex + digits), MAX_WIDTH - 12));
    while (other && text[same] && text[same] == other[same])
        same++;
    size_t from = same > MAX_WIDTH - 10 && !wf_streq(text, other) ? same - 10 : 0;
    while (from && (text[from] & 0xc0) == 0x80)
        from--;
    return *text ? wf_format(arena, "%s%s", from ? WF_CUT : "",
                             wf_excerpt(arena, wf_span_of(text + from), MAX_WIDTH))
                 : "''";
}

static void add_section(wf_arena *arena, wf_value *rows, const char *title, const wf_value *pairs)
{
    if (wf_value_count(pairs))
        add_row(arena, rows, "", title, "", "", "");
    WF_EACH(pair, pairs) {
        const char *a = wf_get_text(pair->value, "a"), *b = wf_get_text(pair->value, "b");
        add_row(arena, rows, wf_streq(a, b) ? " " : "*", wf_text_at(pair->value, "name"), shown(arena, a, b),
                shown(arena, b, a), "");
    }
}

static bool was_timed(const wf_value *outcome)
{
    return wf_find(outcome, "duration_ms") && !wf_find(outcome, "reused_from") &&
           !has_result(outcome, "result", "skipped");
}

static const char *outcome_text(wf_arena *arena, const wf_value *outcome)
{
    const char *result = wf_find(outcome, "result") ? wf_text_at(outcome, "result")
                         : outcome                  ? "unfinished"
                                                    : "-",
               *reuse = reuse_text(arena, outcome);
    return reuse                ? wf_format(arena, "%s, %s", result, reuse)
           : was_timed(outcome) ? wf_format(arena, "%-9s %6s", result,
                                            out_duration(arena, wf_number_at(outcome, "duration_ms")))
                                : result;
}

/* Without `always`, only if the results differ or the times differ much. */
static void add_work(wf_arena *arena, wf_value *rows, const char *name, const wf_value *pair, bool always)
{
    const wf_value *a = wf_value_get(pair, "a"), *b = wf_value_get(pair, "b");
    double before = wf_number_at(a, "duration_ms"),
           change = was_timed(a) && was_timed(b) ? wf_number_at(b, "duration_ms") - before : 0;
    bool differs = !a != !b || !wf_streq(wf_text_at(a, "result"), wf_text_at(b, "result")),
         notable = fabs(change) >= NOTABLE_MS && fabs(change) * 100 >= before * NOTABLE_PERCENT;
    if (always || differs || notable)
        add_row(arena, rows, differs || notable ? "*" : " ", name, outcome_text(arena, a),
                outcome_text(arena, b),
                fabs(change) < 50
                    ? ""
                    : wf_format(arena, "%c%s", change < 0 ? '-' : '+', out_duration(arena, fabs(change))));
}

static bool ran_on_both_sides(const wf_value *job)
{
    return was_timed(wf_value_get(job, "a")) && was_timed(wf_value_get(job, "b"));
}

static void print_rows(const wf_value *rows)
{
    size_t widths[5] = {0};
    WF_EACH(row, rows)
        for (size_t i = 1; i < 4; i++)
            widths[i] = WF_MAX(widths[i], WF_MIN(wf_utf8_count(wf_value_span(wf_value_at(row->value, i))),
                                                 (size_t)MAX_WIDTH + 2));
    WF_EACH(row, rows) {
        const char *mark = wf_value_text(wf_value_at(row->value, 0));
        size_t count = 5;
        while (count > 2 && !wf_value_length(wf_value_at(row->value, count - 1)))
            count--;
        for (size_t i = !*mark; i < count; i++) {
            out_field(!*mark         ? OUT_BOLD
                      : *mark == '*' ? OUT_YELLOW
                                     : OUT_PLAIN,
                      wf_value_text(wf_value_at(row->value, i)), i + 1 < count ? widths[i] : 0);
            out_printf(i + 1 == count ? "\n" : i ? "   " : " ");
        }
    }
}

void diff_print(wf_arena *arena, const wf_value *all)
{
    wf_value *rows = wf_array(arena);
    add_row(arena, rows, " ", "", wf_format(arena, "Run %.0f", wf_value_number(wf_dig(all, "a.run"))),
            wf_format(arena, "Run %.0f", wf_value_number(wf_dig(all, "b.run"))), "");
    for (size_t i = 0; i < DIFF_SECTIONS; i++)
        add_section(arena, rows, diff_sections[i][1], wf_value_get(all, diff_sections[i][0]));
    add_row(arena, rows, "", "Results and times", "", "", "");
    add_work(arena, rows, "the run", all, true);
    WF_EACH(job, wf_value_get(all, "jobs")) {
        add_work(arena, rows, wf_text_at(job->value, "name"), job->value, true);
        WF_EACH(step, ran_on_both_sides(job->value) ? wf_value_get(job->value, "steps") : NULL)
            add_work(arena, rows,
                     wf_format(arena, "  %s",
                               wf_excerpt(arena, wf_span_of(wf_text_at(step->value, "name")), MAX_WIDTH - 2)),
                     step->value, false);
    }
    print_rows(rows);
}
