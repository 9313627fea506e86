/* wfrun why. */
#include "cli/inspect/why.h"

#include "base/json.h"
#include "cli/console/console.h"
#include "cli/console/output.h"
#include "cli/inspect/stored.h"

/* The keys that --json prints. */
#define RUN_KEYS "run result reason missing command rerun_of attempt warm warnings workflows range"
#define JOB_KEYS                                                                                             \
    "job id name workflow matrix caller call result conclusion because cause needed condition omitted reused_from older_source patch warm warnings"
#define STEP_KEYS "step id name depth outcome conclusion because condition reused_from older_source"

enum { RESULT_WIDTH = 11, MAX_OPERAND_WIDTH = 56 };
/* The columns of an operand's row. */
enum { OPERAND_TEXT, OPERAND_VALUE, OPERAND_NOTE };

static void print_line(int indent, out_style style, const char *text)
{
    out_printf("%*s", indent, "");
    out_field(style, text, 0);
    out_printf("\n");
}

/* Gives an operand's value as an expression would write it, or what stands in its place. */
static const char *value_text(wf_arena *arena, const wf_value *operand)
{
    if (wf_streq(wf_text_at(operand, "hidden"), "secret"))
        return "***";
    if (wf_find(operand, "hidden"))
        return "(not stored: from the environment or a file)";
    if (!wf_find(operand, "value"))
        return wf_find(operand, "excerpt") ? wf_text_at(operand, "excerpt") : "?";
    const wf_value *value = wf_value_get(operand, "value");
    const char *json = wf_json_text(arena, value, 0);
    if (wf_kind_of(value) == WF_STRING && !strpbrk(json, "\\'"))
        return wf_format(arena, "'%s'", value->text);
    return json;
}

static void add_row(wf_arena *arena, wf_value *rows, const char *text, const char *value, const char *note)
{
    out_add_row(arena, rows, (const char *[]){text, value, note, NULL});
}

static const wf_value *operand_rows(wf_arena *arena, const wf_value *condition)
{
    wf_value *rows = wf_array(arena);
    if (wf_find(condition, "implicit_success"))
        add_row(arena, rows, "success()", wf_flag_at(condition, "implicit_success") ? "true" : "false",
                "implicit");
    WF_EACH(entry, wf_value_get(condition, "operands")) {
        const wf_value *operand = entry->value;
        int depth = (int)WF_MAX(0, WF_MIN(wf_number_at(operand, "depth"), 50));
        add_row(arena, rows, wf_format(arena, "%*s%s", 2 * depth, "", wf_text_at(operand, "text")),
                value_text(arena, operand), wf_flag_at(operand, "unreached") ? "not reached" : "");
    }
    return rows;
}

static void print_operands(wf_arena *arena, int indent, const wf_value *rows)
{
    size_t width = 0;
    WF_EACH(row, rows) {
        size_t length = wf_utf8_count(wf_value_span(wf_value_at(row->value, OPERAND_TEXT)));
        if (length <= MAX_OPERAND_WIDTH)
            width = WF_MAX(width, length);
    }
    WF_EACH(row, rows) {
        const char *note = wf_value_text(wf_value_at(row->value, OPERAND_NOTE));
        out_printf("%*s", indent, "");
        out_field(OUT_PLAIN, wf_value_text(wf_value_at(row->value, OPERAND_TEXT)), width);
        out_printf("  ->  ");
        out_field(OUT_CYAN, wf_value_text(wf_value_at(row->value, OPERAND_VALUE)), 0);
        print_line(0, OUT_DIM, *note ? wf_format(arena, "  (%s)", note) : "");
    }
}

static void print_condition(wf_arena *arena, int indent, const wf_value *condition)
{
    bool has_function = wf_flag_at(condition, "function");
    wf_span text = wf_trim(wf_span_of(wf_text_at(condition, "text")));
    if (!text.len && !has_function)
        return;
    const char *function = "";
    if (has_function)
        function = text.len ? ", then a function" : "a function";
    const char *place = "";
    if (wf_find(condition, "line"))
        place =
            wf_format(arena, "  (%s:%.0f)", wf_text_at(condition, "file"), wf_number_at(condition, "line"));
    out_printf("%*sif: ", indent, "");
    out_field(OUT_PLAIN, wf_format(arena, "%.*s%s", (int)text.len, text.ptr, function), 0);
    print_line(0, OUT_DIM, place);
    print_operands(arena, indent + 2, operand_rows(arena, condition));
}

/* Prints the result, the name and the reason of a job or step on one line. `key` is that of its result. */
static void print_subject(wf_arena *arena, int indent, const wf_value *subject, const char *key)
{
    const char *result = wf_get_text(subject, key);
    if (!result)
        result = "unfinished";
    const char *because = wf_get_text(subject, "because");
    out_printf("%*s", indent, "");
    out_field(out_result_style(result), summary_result_word(result), RESULT_WIDTH);
    out_field(indent ? OUT_PLAIN : OUT_BOLD, wf_text_at(subject, "name"), 0);
    print_line(0, OUT_PLAIN, because ? wf_format(arena, ": %s", because) : "");
}

/* Prints a job's steps. Without `all`, those that passed with nothing to explain are only counted. */
static void print_steps(wf_arena *arena, const wf_value *job, bool all)
{
    size_t plain = 0;
    WF_EACH(entry, wf_value_get(job, "steps")) {
        const wf_value *step = entry->value;
        int indent = 2 + 2 * (int)WF_MAX(0, WF_MIN(wf_number_at(step, "depth"), 20));
        if (!all && !wf_find(step, "because") && has_result(step, "outcome", "success")) {
            plain++;
            continue;
        }
        print_subject(arena, indent, step, "outcome");
        print_condition(arena, indent + RESULT_WIDTH, wf_value_get(step, "condition"));
    }
    if (plain) {
        out_field(OUT_GREEN, "  ok", 2 + RESULT_WIDTH);
        print_line(0, OUT_DIM,
                   wf_format(arena, "%s without a condition", out_plural(arena, (double)plain, "step")));
    }
}

static const char *what_happened(const char *result)
{
    if (wf_streq(result, "incomplete"))
        return "is incomplete";
    if (wf_streq(result, "success"))
        return "passed";
    if (wf_streq(result, "failure"))
        return "failed";
    if (wf_streq(result, "skipped"))
        return "was skipped";
    return "was cancelled";
}

static void print_needs(wf_arena *arena, const wf_value *job)
{
    WF_AUTO_BUF wf_buf needs = {0};
    const wf_value *cause = wf_value_get(job, "cause");
    WF_EACH(need, wf_value_get(job, "needed"))
        wf_buf_printf(&needs, "%s%s %s", needs.len ? ", " : "needs: ", need->key,
                      what_happened(wf_value_text(need->value)));
    if (needs.len)
        print_line(RESULT_WIDTH, OUT_PLAIN, needs.ptr);
    if (cause)
        print_line(RESULT_WIDTH, OUT_PLAIN,
                   wf_format(arena, "it goes back to %s, which %s: %s", wf_text_at(cause, "name"),
                             what_happened(wf_text_at(cause, "result")), wf_text_at(cause, "because")));
}

/* Prints how a job of a warm run started, and why. */
static void print_start(wf_arena *arena, const wf_value *warm)
{
    const char *start = wf_text_at(warm, "start");
    const char *words = "it started clean";
    if (wf_streq(start, "reused"))
        words = "it did not run";
    else if (wf_streq(start, "warm"))
        words = "it ran warm";
    if (warm)
        print_line(RESULT_WIDTH, OUT_PLAIN,
                   wf_format(arena, "%s, since %s", words, wf_text_at(warm, "reason")));
}

static void print_warnings(wf_arena *arena, int indent, const wf_value *subject)
{
    WF_EACH(warning, wf_value_get(subject, "warnings"))
        print_line(indent, OUT_YELLOW, wf_format(arena, "warning: %s", wf_value_text(warning->value)));
}

static void print_run(cli *c, const run_view *view, const wf_value *all)
{
    console_print_heading(view->run);
    if (wf_find(all, "reason"))
        print_line(0, OUT_PLAIN,
                   wf_format(&c->arena, "It %s: %s", what_happened(wf_text_at(all, "result")),
                             wf_text_at(all, "reason")));
    print_warnings(&c->arena, 0, all);
    if (wf_find(all, "range"))
        print_line(0, OUT_PLAIN, wf_format(&c->arena, "Changes: %s", wf_text_at(all, "range")));
    if (!cli_has(c, "job"))
        summary_print_left_out(all, "", true);
    WF_EACH(entry, wf_value_get(all, "jobs")) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        out_printf("\n");
        print_subject(&scratch, 0, entry->value, "result");
        print_start(&scratch, wf_value_get(entry->value, "warm"));
        print_needs(&scratch, entry->value);
        print_condition(&scratch, RESULT_WIDTH, wf_value_get(entry->value, "condition"));
        print_steps(&scratch, entry->value, cli_has(c, "job"));
        print_warnings(&scratch, 2, entry->value);
    }
}

/* Gives each warning to its job, or else to the run. */
static void assign_warnings(run_view *view)
{
    WF_EACH(note, view->notes) {
        if (wf_find(note->value, "level")) /* an annotation */
            continue;
        wf_value *owner = (wf_value *)run_view_job(view, note->value);
        if (!owner)
            owner = view->run;
        if (!wf_find(owner, "warnings"))
            wf_set(&view->arena, owner, "warnings", wf_array(&view->arena));
        wf_push(&view->arena, (wf_value *)wf_value_get(owner, "warnings"),
                wf_value_get(note->value, "message"));
    }
}

static const wf_value *pick_job(wf_arena *arena, const wf_value *job)
{
    wf_value *steps = wf_array(arena);
    wf_value *picked = (wf_value *)out_pick(arena, job, JOB_KEYS);
    WF_EACH(step, wf_value_get(job, "steps"))
        wf_push(arena, steps, out_pick(arena, step->value, STEP_KEYS));
    wf_set(arena, picked, "steps", steps);
    return picked;
}

static int why(cli *c, stored_run *run, wf_error *err)
{
    run_view *view = &run->view;
    why_annotate(view);
    assign_warnings(view);
    wf_value *jobs = wf_array(&view->arena);
    wf_value *all = (wf_value *)out_pick(&view->arena, view->run, RUN_KEYS);
    const wf_value *in_order = summary_jobs_by_workflow(view);
    WF_EACH(job, in_order) {
        bool is_whole_workflow = wf_flag_at(job->value, "call") &&
                                 wf_streq(wf_text_at(job->value, "id"), wf_get_text(job->value, "workflow"));
        if (!is_whole_workflow && stored_selects(run, job->value))
            wf_push(&view->arena, jobs, pick_job(&view->arena, job->value));
    }
    wf_set(&view->arena, all, "jobs", jobs);
    WF_TRY(wf_arena_check(&view->arena, err));
    WF_TRY(stored_check_selection(run, err));
    if (c->json)
        out_json(all, WF_JSON_INDENT);
    else
        print_run(c, view, all);
    return WF_OK;
}

int cli_why(cli *c)
{
    return stored_command(c, why);
}
