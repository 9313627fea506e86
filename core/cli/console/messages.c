/* Prints the diagnostics and messages of the commands that run no step. */
#include "cli/cli.h"

#include "cli/console/output.h"

const char *cli_diagnostic_line(wf_arena *arena, const wf_value *diagnostic)
{
    double line = wf_number_at(diagnostic, "line");
    double column = wf_number_at(diagnostic, "column");
    const char *place = "";
    if (line > 0)
        place = wf_format(arena, ":%.0f:%.0f", line, column > 0 ? column : 1); /* Lua knows only lines */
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
        out_notice("%s", wf_text_at(event, "message"));
    return 0;
}
