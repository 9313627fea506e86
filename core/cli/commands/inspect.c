/* wfrun check and eval. */
#include "cli/cli.h"

#include "base/file.h"
#include "base/json.h"
#include "cli/console/output.h"

const char *cli_diagnostic_line(wf_arena *arena, const wf_value *diagnostic)
{
    double line = wf_number_at(diagnostic, "line"), column = wf_number_at(diagnostic, "column");
    const char *place = line > 0 ? wf_format(arena, ":%.0f:%.0f", line, column > 0 ? column : 1)
                                 : ""; /* Lua knows only lines */
    return wf_format(arena, "%s%s: %s: %s\n", wf_text_at(diagnostic, "file"), place,
                     wf_text_at(diagnostic, "severity"), wf_text_at(diagnostic, "message"));
}

int cli_print_message(const wf_value *event, void *user)
{
    (void)user;
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *type = wf_text_at(event, "type");
    if (wf_streq(type, "fault"))
        out_error_text(cli_diagnostic_line(&arena, event));
    else if (wf_streq(type, "log"))
        out_error_text(wf_text_at(event, "text"));
    else if (wf_find(event, "message"))
        out_fail(0, "%s", wf_text_at(event, "message"));
    return 0;
}

typedef struct findings {
    cli *c;
    wf_value *diagnostics; /* by their line: a called workflow is reported once */
    size_t errors;
} findings;

static int add_diagnostic(const wf_value *event, void *user)
{
    findings *found = user;
    cli *c = found->c;
    if (!wf_streq(wf_text_at(event, "type"), "fault"))
        return cli_print_message(event, NULL);
    wf_value *diagnostic =
        wf_object_clone(&c->arena, out_pick(&c->arena, event, "file line column severity message"));
    /* An editor looks for the file from where the command was started. */
    const char *file = wf_text_at(diagnostic, "file");
    wf_set_text(
        &c->arena, diagnostic, "file",
        *file == '/' ? file : wf_path_relative(&c->arena, c->cwd, wf_path_resolve(&c->arena, c->root, file)));
    const char *line = cli_diagnostic_line(&c->arena, diagnostic);
    found->errors += wf_streq(wf_text_at(diagnostic, "severity"), "error");
    if (!c->json && !wf_find(found->diagnostics, line))
        out_text(wf_span_of(line));
    wf_set(&c->arena, found->diagnostics, line, diagnostic);
    return 0;
}

int cli_check(cli *c)
{
    findings found = {c, wf_map(&c->arena), 0};
    wf_options options;
    wf_error err;
    if (cli_options(&options, c, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    options.on_event = add_diagnostic;
    options.user = &found;
    /* What these hold makes no difference to a check. */
    options.env_files = options.var_files = options.secret_files = (const char *[]){"/dev/null", NULL};
    int status = 0;
    WF_EACH(file, c->operands) {
        size_t before = found.errors;
        if (wf_check(c->engine, wf_value_text(file->value), &options, &err) < 0)
            status = found.errors > before ? EXIT_UNUSABLE : out_fail(EXIT_UNUSABLE, "%s", err.message);
    }
    if (c->json) {
        wf_value *list = wf_array(&c->arena);
        wf_extend(&c->arena, list, found.diagnostics);
        out_json(list, WF_JSON_INDENT);
    }
    return status ? status : wf_value_count(found.diagnostics) ? EXIT_FAILED : 0;
}

int cli_eval(cli *c)
{
    const char *file = cli_value(c, "context");
    WF_AUTO_BUF wf_buf context = {0};
    WF_AUTO_VALUE wf_value *value = NULL;
    wf_options options;
    wf_error err;
    if ((file && (wf_read_file(&context, wf_path_resolve(&c->arena, c->cwd, file), 64 << 20, &err) < 0 ||
                  wf_decode_text(&context, &err) < 0)) ||
        cli_options(&options, c, &err) < 0 ||
        wf_eval(&value, c->engine, cli_operand(c, 0), file ? wf_buf_text(&context) : NULL, &options, &err) <
            0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    out_json(value, WF_JSON_INDENT | WF_JSON_GITHUB);
    return 0;
}
