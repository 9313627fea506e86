/* wfrun plan: a tree, JSON or Mermaid. */
#include "cli/cli.h"

#include "base/json.h"
#include "cli/console/output.h"
#include "cli/console/summary.h"

/* Tells whether a job's cells are shown apart from it. A job without a matrix is its one cell. */
static bool shows_cells(const wf_value *job)
{
    const wf_value *cells = wf_value_get(job, "cells");
    return !cells || wf_value_count(cells) != 1 || wf_value_get(wf_value_at(cells, 0), "matrix");
}

/* Says why a cell will not run, or gives "". */
static const char *why_not_run(wf_arena *arena, const wf_value *cell)
{
    if (wf_find(cell, "held_for"))
        return wf_format(arena, "  held back until --environment %s", wf_text_at(cell, "held_for"));
    if (wf_find(cell, "not_run"))
        return wf_format(arena, "  not run: %s", wf_text_at(cell, "not_run"));
    return "";
}

static const char *details(wf_arena *arena, const wf_value *job)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_EACH(need, wf_value_get(job, "needs"))
        wf_buf_printf(&text, "%s%s", text.len ? ", " : "  needs ", wf_value_text(need->value));
    if (wf_find(job, "file"))
        wf_buf_printf(&text, "  %s%s", wf_text_at(job, "file"), wf_find(job, "jobs") ? "" : " (invalid)");
    if (wf_find(job, "uses"))
        wf_buf_printf(&text, "  uses %s%s", wf_text_at(job, "uses"),
                      wf_find(job, "jobs") ? "" : " (not at hand)");
    wf_span condition = wf_trim(wf_span_of(wf_text_at(job, "if")));
    if (condition.len)
        wf_buf_printf(&text, "  if %.*s", (int)condition.len, condition.ptr);
    if (!shows_cells(job))
        wf_buf_puts(&text, why_not_run(arena, wf_value_at(wf_value_get(job, "cells"), 0)));
    return wf_buf_keep(&text, arena);
}

static void print_branch(const char *indent, bool last, out_style style, const char *name, const char *remark)
{
    out_printf("%s%s", indent, last ? "`- " : "|- ");
    out_field(style, name, 0);
    out_field(OUT_DIM, remark, 0);
    out_printf("\n");
}

static void print_cells(wf_arena *arena, const wf_value *job, const char *indent)
{
    const wf_value *cells = wf_value_get(job, "cells");
    bool jobs_follow = wf_value_get(job, "jobs") != NULL;
    if (!cells) {
        print_branch(indent, !jobs_follow, OUT_DIM, "its cells are known only during the run", "");
    } else if (!wf_value_count(cells)) {
        print_branch(indent, !jobs_follow, OUT_DIM, "no cell is selected", "");
    } else if (shows_cells(job)) {
        WF_EACH(cell, cells) {
            bool last = cell + 1 == cell_end && !jobs_follow;
            print_branch(indent, last, OUT_PLAIN, wf_text_at(cell->value, "name"),
                         why_not_run(arena, cell->value));
        }
    }
}

static void print_tree(wf_arena *arena, const wf_value *jobs, const char *indent)
{
    WF_EACH(entry, jobs) {
        const wf_value *job = entry->value;
        bool last = entry + 1 == entry_end;
        const char *below = wf_format(arena, "%s%s", indent, last ? "   " : "|  ");
        print_branch(indent, last, OUT_BOLD, wf_text_at(job, "id"), details(arena, job));
        print_cells(arena, job, below);
        print_tree(arena, wf_value_get(job, "jobs"), below);
    }
}

static void print_plan(wf_arena *arena, const wf_value *plan)
{
    const char *name = wf_text_at(plan, "name");
    const char *file = wf_text_at(plan, "file");
    bool has_jobs = wf_value_count(wf_value_get(plan, "jobs")) > 0;
    out_field(OUT_BOLD, has_jobs ? name : "No workflow would start", 0);
    if (has_jobs && wf_find(plan, "workflows") && !wf_streq(name, file))
        out_field(OUT_PLAIN, wf_format(arena, " (%s)", file), 0);
    out_printf(" on %s", wf_text_at(plan, "event"));
    if (wf_find(plan, "range"))
        out_field(OUT_PLAIN, wf_format(arena, ", for %s", wf_text_at(plan, "range")), 0);
    out_printf("\n");
    print_tree(arena, wf_value_get(plan, "jobs"), "");
    summary_print_left_out(plan, "", true);
}

static const char *mermaid_text(wf_arena *arena, const char *text)
{
    WF_AUTO_BUF wf_buf out = {0};
    for (const char *c = text; *c; c++) {
        if ((unsigned char)*c < ' ' || strchr("\"#<>&`", *c))
            wf_buf_printf(&out, "#%d;", *c);
        else
            wf_buf_putc(&out, *c);
    }
    return wf_buf_keep(&out, arena);
}

/* Prints jobs as part of a flowchart. They go by `numbers`, since a job may be called "end", which Mermaid
 * reserves. */
static void print_mermaid(wf_arena *arena, wf_value *numbers, const wf_value *jobs, int depth)
{
    WF_EACH(entry, jobs)
        wf_set_number(arena, numbers, wf_text_at(entry->value, "id"), (double)wf_value_count(numbers) + 1);
    WF_EACH(entry, jobs) {
        const wf_value *job = entry->value;
        const wf_value *cells = wf_value_get(job, "cells");
        const char *id = wf_text_at(job, "id");
        double number = wf_number_at(numbers, id);
        bool group = wf_find(job, "jobs") || (cells && shows_cells(job));
        const char *keyword = group ? "subgraph " : "";
        const char *remark = cells ? "" : " (matrix)";
        out_printf("%*s%sj%.0f[\"%s%s\"]\n", depth * 2, "", keyword, number, mermaid_text(arena, id), remark);
        for (size_t i = 0; shows_cells(job) && i < wf_value_count(cells); i++)
            out_printf("%*s  j%.0fc%zu[\"%s\"]\n", depth * 2, "", number, i + 1,
                       mermaid_text(arena, wf_text_at(wf_value_at(cells, i), "name")));
        print_mermaid(arena, numbers, wf_value_get(job, "jobs"), depth + 1);
        if (group)
            out_printf("%*send\n", depth * 2, "");
    }
    WF_EACH(entry, jobs) {
        WF_EACH(need, wf_value_get(entry->value, "needs"))
            out_printf("%*sj%.0f --> j%.0f\n", depth * 2, "",
                       wf_number_at(numbers, wf_value_text(need->value)),
                       wf_number_at(numbers, wf_text_at(entry->value, "id")));
    }
}

static const char *chosen_format(const cli *c)
{
    if (c->json)
        return "json";
    return cli_has(c, "format") ? cli_value(c, "format") : "tree";
}

int cli_plan(cli *c)
{
    const char *format = chosen_format(c);
    WF_AUTO_VALUE wf_value *plan = NULL;
    wf_options options;
    wf_error err;
    if (!wf_word_in(format, "tree json mermaid"))
        return out_fail(EXIT_UNUSABLE, "--format takes tree, json or mermaid, not '%s'", format);
    const char *path = cli_choose_workflow(c);
    if (!path)
        return EXIT_UNUSABLE;
    if (cli_options(&options, c, &err) < 0 || wf_plan(&plan, c->engine, path, &options, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);

    if (wf_streq(format, "json")) {
        out_json(plan, WF_JSON_INDENT);
    } else if (wf_streq(format, "mermaid")) {
        out_printf("flowchart LR\n");
        print_mermaid(&c->arena, wf_object(&c->arena), wf_value_get(plan, "jobs"), 1);
    } else {
        print_plan(&c->arena, plan);
    }
    WF_EACH(workflow, wf_value_get(plan, "workflows")) {
        if (wf_find(workflow->value, "invalid"))
            return out_fail(EXIT_UNUSABLE, "%s is not a valid workflow", wf_text_at(workflow->value, "file"));
    }
    return 0;
}
