/* wfrun check. */
#include "cli/cli.h"

#include "base/json.h"
#include "base/path.h"
#include "cli/console/output.h"

/* The diagnostics so far. */
typedef struct findings {
    cli *c;
    wf_value *diagnostics; /* by their printed line, so that a called workflow's are reported once */
    size_t errors;
} findings;

static int add_diagnostic(const wf_value *event, void *user)
{
    findings *found = user;
    cli *c = found->c;
    wf_arena *arena = &c->arena;
    if (!wf_streq(wf_text_at(event, "type"), "fault"))
        return cli_print_message(event, NULL);
    wf_value *diagnostic =
        wf_object_clone(arena, out_pick(arena, event, "file line column severity message"));
    /* An editor looks for the file from where the command was started. */
    const char *file = wf_text_at(diagnostic, "file");
    if (*file != '/')
        file = wf_path_relative(arena, c->cwd, wf_path_resolve(arena, c->root, file));
    wf_set_text(arena, diagnostic, "file", file);
    const char *line = cli_diagnostic_line(arena, diagnostic);
    if (wf_streq(wf_text_at(diagnostic, "severity"), "error"))
        found->errors++;
    if (!c->json && !wf_find(found->diagnostics, line))
        out_text(wf_span_of(line));
    wf_set(arena, found->diagnostics, line, diagnostic);
    return 0;
}

int cli_check(cli *c)
{
    findings found = {.c = c, .diagnostics = wf_map(&c->arena)};
    wf_options options;
    wf_error err;
    if (cli_options(&options, c, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    options.on_event = add_diagnostic;
    options.user = &found;
    /* The files of values make no difference to a check, so none is read. */
    const char *none[] = {"/dev/null", NULL};
    options.env_files = none;
    options.var_files = none;
    options.secret_files = none;
    bool any_invalid = false;
    WF_EACH(file, c->operands) {
        size_t errors_before = found.errors;
        if (wf_check(c->engine, wf_value_text(file->value), &options, &err) >= 0)
            continue;
        any_invalid = true;
        if (found.errors == errors_before) /* no diagnostic has said why */
            out_notice("%s", err.message);
    }
    if (c->json) {
        wf_value *list = wf_array(&c->arena);
        wf_extend(&c->arena, list, found.diagnostics);
        out_json(list, WF_JSON_INDENT);
    }
    if (any_invalid)
        return EXIT_UNUSABLE;
    return wf_value_count(found.diagnostics) ? EXIT_FAILED : 0;
}
