/* Writes a night's digest: the run's own summary, with what was left out and the commits since the last green
 * night. */
#include "cli/nightly/internal.h"

#include "api/api.h"
#include "cli/console/output.h"
#include "git/history.h"

enum { MAX_COMMITS = 20 };
enum { LONGEST_LINE = 900 }; /* mail carries lines of 998 bytes */

/* Prints the commits between the last `green` night, which may be NULL, and this one. */
static void print_commits(cli *c, const run_view *view, const wf_value *green)
{
    const char *older = wf_text_at(green, "commit");
    const char *newer = wf_text_at(view->run, "commit");
    const wf_value *record;
    const wf_value *commits = NULL;
    wf_error err;
    if (!green) {
        out_printf("\nNo earlier night was green.\n");
        return;
    }
    out_printf("\n%s since the last green night (run %.0f, at %.8s)\n",
               wf_streq(older, newer) ? "No commits" : "Commits", wf_number_at(green, "run"), older);
    if (wf_flag_at(view->run, "dirty"))
        out_printf("  (uncommitted changes)\n");
    if (wf_streq(older, newer))
        return;
    if (wf_store_read_run(&record, &c->arena, wf_engine_store(c->engine),
                          (uint64_t)wf_number_at(view->run, "run"), &err) < 0 ||
        wf_git_commits_between(&commits, &c->arena, wf_value_get(record, "snapshot"), older, newer,
                               MAX_COMMITS + 1, &err) < 0)
        out_printf("  not known: %s\n", err.message);
    else if (!wf_value_count(commits))
        out_printf("  none: the branch was moved back, to %.8s\n", newer);
    for (size_t i = 0; i < WF_MIN(wf_value_count(commits), (size_t)MAX_COMMITS); i++) {
        const wf_value *commit = wf_value_at(commits, i);
        out_field(OUT_PLAIN,
                  wf_format(&c->arena, "  %.8s %s (%s)", wf_text_at(commit, "commit"),
                            wf_excerpt(&c->arena, wf_span_of(wf_text_at(commit, "subject")), 200),
                            wf_text_at(commit, "author")),
                  0);
        out_printf("\n");
    }
    if (wf_value_count(commits) > MAX_COMMITS)
        out_printf("  and more: git log %.12s..%.12s\n", older, newer);
}

const char *night_plain_text(wf_arena *arena, const char *text)
{
    WF_AUTO_BUF wf_buf plain = {0};
    size_t line_start = 0;
    for (wf_span rest = wf_span_of(text); rest.len;) {
        uint32_t code = 0;
        size_t length = wf_utf8_decode(rest, &code);
        if (!length) {
            code = 0xFFFD;
            length = 1;
        }
        if (code != '\n' && plain.len - line_start >= LONGEST_LINE) {
            line_start = plain.len;
            wf_buf_puts(&plain, "\n  ");
        }
        if (code == '\n' || code == '\t' || (code >= ' ' && (code < 0x7F || code > 0x9F)))
            wf_utf8_encode(&plain, code);
        if (code == '\n')
            line_start = plain.len;
        rest = (wf_span){rest.ptr + length, rest.len - length};
    }
    return wf_buf_keep(&plain, arena);
}

static void print_paragraph(wf_arena *arena, const char *start, const char *rest)
{
    out_field(OUT_PLAIN, wf_format(arena, "%s%s", start, rest), 0);
    out_printf("\n");
}

const char *night_digest(night *tonight, const wf_value *gaps, bool has_failed)
{
    cli *c = tonight->c;
    const wf_value *green = wf_value_get(tonight->history, "green");
    WF_AUTO_BUF wf_buf text = {0};
    out_capture(&text);
    if (tonight->stale)
        print_paragraph(&c->arena, "The newest commit may not have been tested: ", tonight->stale);
    if (!has_failed && !night_ran_a_job(&tonight->view))
        out_printf("No job ran on the event %s; `wfrun why %.0f` says what skipped each.\n",
                   wf_text_at(tonight->view.run, "event"), wf_number_at(tonight->view.run, "run"));
    if (wf_value_count(gaps))
        out_printf("%sLess was run than on the last green night (run %.0f)\n", text.len ? "\n" : "",
                   wf_number_at(green, "run"));
    WF_EACH(gap, gaps)
        print_paragraph(&c->arena, "  ", wf_value_text(gap->value));
    if (wf_value_count(gaps))
        out_printf("If that is as it should be, remove %s.\n", tonight->history_path);
    if (text.len && has_failed)
        out_printf("\n");
    summary_print_digest(&tonight->view);
    out_write(wf_span_of(tonight->news));
    if (has_failed)
        print_commits(c, &tonight->view, green);
    out_capture(NULL);
    const char *body = wf_buf_keep(&text, &c->arena);
    return body + strspn(body, "\n"); /* the verdict comes after an empty line, even if nothing is above */
}
