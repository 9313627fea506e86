/* wfrun check, convert and eval. */
#include "cli/cli.h"

#include "api/request.h"
#include "base/json.h"
#include "cli/output.h"
#include "model/convert.h"

const char *cli_fault_line(wf_arena *arena, const wf_value *fault)
{
    wf_pos pos = wf_fault_pos(fault);
    pos.column = pos.line && !pos.column ? 1 : pos.column; /* Lua knows only lines */
    return wf_format(arena, "%s: %s: %s\n", wf_pos_text(arena, pos), wf_text_at(fault, "severity"),
                     wf_text_at(fault, "message"));
}

void cli_print_message(const wf_value *event, void *user)
{
    (void)user;
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *type = wf_text_at(event, "type");
    if (wf_streq(type, "fault"))
        out_error_text(cli_fault_line(&arena, event));
    else if (wf_streq(type, "log"))
        out_error_text(wf_text_at(event, "text"));
    else if (wf_find(event, "message"))
        out_fail(0, "%s", wf_text_at(event, "message"));
}

typedef struct findings {
    cli *c;
    wf_value *faults; /* by their line: a called workflow is reported once */
    size_t errors;
} findings;

static void add_fault(const wf_value *event, void *user)
{
    findings *found = user;
    cli *c = found->c;
    if (!wf_streq(wf_text_at(event, "type"), "fault")) {
        cli_print_message(event, NULL);
        return;
    }
    wf_value *fault =
        wf_object_clone(&c->arena, out_pick(&c->arena, event, "file line column severity message"));
    /* An editor looks for the file from where the command was started. */
    const char *file = wf_text_at(fault, "file");
    wf_set_text(
        &c->arena, fault, "file",
        *file == '/' ? file : wf_path_relative(&c->arena, c->cwd, wf_path_resolve(&c->arena, c->root, file)));
    const char *line = cli_fault_line(&c->arena, fault);
    found->errors += wf_streq(wf_text_at(fault, "severity"), "error");
    if (!c->json && !wf_find(found->faults, line))
        out_text(wf_span_of(line));
    wf_set(&c->arena, found->faults, line, fault);
}

int cli_check(cli *c)
{
    findings found = {c, wf_map(&c->arena), 0};
    wf_options options;
    wf_error err;
    if (cli_options(&options, c, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    options.on_event = add_fault;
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
        wf_extend(&c->arena, list, found.faults);
        out_json(list, WF_JSON_INDENT);
    }
    return status ? status : wf_value_count(found.faults) ? EXIT_FAILED : 0;
}

static int convert(cli *c, wf_request **request, wf_error *err)
{
    const char *path = cli_operand(c, 0), *output = cli_value(c, "output");
    wf_options options;
    WF_AUTO_BUF wf_buf text = {0};
    if (wf_ends_with(path, ".lua"))
        return wf_fail(err, WF_EINVAL, "%s is Lua already", path);
    WF_TRY(cli_options(&options, c, err));
    WF_TRY(wf_request_new(request, c->engine, &options, err));
    WF_TRY(wf_request_load(*request, path, false, err));
    WF_TRY(wf_convert(&text, (*request)->setup.input.workflow, err));
    if (!output) {
        out_write((wf_span){text.ptr, text.len});
        return WF_OK;
    }
    const char *target = wf_path_resolve(&c->arena, c->cwd, output);
    if (wf_exists(target))
        return wf_fail(err, WF_EEXISTS, "%s exists already", output);
    WF_TRY(wf_make_folders(wf_path_parent(&c->arena, target), 0777, err));
    return wf_write_file(target, (wf_span){text.ptr, text.len}, err);
}

int cli_convert(cli *c)
{
    wf_request *request = NULL;
    wf_error err;
    int status = convert(c, &request, &err);
    wf_request_free(request);
    return status < 0 ? out_fail(EXIT_UNUSABLE, "%s", err.message) : 0;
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
