/* --help, and the reference that says the same in Markdown. */
#include "cli/flags.h"

#include "cli/console/output.h"

#define PURPOSE                                                                                              \
    "Runs Lua and GitHub Actions workflows on this machine. With no arguments, lists the repository's."

static const struct {
    const char *status, *meaning;
} statuses[] = {
    {"0", "all that was asked for, and can run on this system, ran on this source and passed"},
    {"1", "a job failed or was cancelled (check: warnings only)"},
    {"2", "nothing could be run as asked"},
    {"3", "nothing failed, but the run is incomplete; its last line says what completes it"},
    {"128+N", "ended by signal N, after cleanup"},
};

const cli_command *cli_find_command(cli_commands commands, const char *name)
{
    for (const cli_command *command = commands.first; command < commands.end; command++)
        if (wf_streq(command->name, name))
            return command;
    return NULL;
}

static const char *capitalised(wf_arena *arena, const char *text)
{
    if (*text < 'a' || *text > 'z')
        return text;
    return wf_format(arena, "%c%s", *text - 'a' + 'A', text + 1);
}

void cli_print_help(cli_commands commands, const cli_command *command)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    if (command) {
        out_printf("Usage: wfrun %s [FLAGS] %s\n\n%s.\n\nFlags:\n", command->name, command->operands,
                   capitalised(&arena, command->summary));
        cli_print_flags(command->name);
        return;
    }
    out_printf(
        "Usage: wfrun EVENT [FLAGS]\n       wfrun FILE [FLAGS]\n       wfrun COMMAND [FLAGS] ...\n\n" PURPOSE
        "\n\nCommands:\n");
    for (command = commands.first; command < commands.end; command++) {
        out_field(OUT_PLAIN, wf_format(&arena, "  %s %s", command->name, command->operands), 29);
        out_printf(" %s\n", command->summary);
    }
    out_printf("\nFlags of run (see `wfrun COMMAND --help` for the others):\n");
    cli_print_flags("run");
    out_printf("\nExit status:\n");
    for (size_t i = 0; i < WF_COUNT(statuses); i++)
        out_printf("  %-6s %s\n", statuses[i].status, statuses[i].meaning);
}

/* Prints a row of a Markdown table. `cells` ends in NULL. */
static void print_row(const char *const *cells)
{
    for (; *cells; cells++) {
        out_printf("| ");
        for (const char *c = *cells; *c; c++)
            out_printf("%s%c", *c == '|' ? "\\" : "", *c);
        out_printf(" ");
    }
    out_printf("|\n");
}

/* Lists the names of the commands that take a flag. */
static const char *commands_taking(wf_arena *arena, cli_commands commands, const cli_flag *flag)
{
    WF_AUTO_BUF wf_buf names = {0};
    bool all = true;
    for (const cli_command *command = commands.first; command < commands.end; command++) {
        if (cli_flag_applies(flag, command->name))
            wf_buf_printf(&names, "%s%s", names.len ? ", " : "", command->name);
        else
            all = false;
    }
    return all ? "all" : wf_buf_keep(&names, arena);
}

/* Gives a flag in Markdown: "`-j`, `--job ID`". */
static const char *flag_usage(wf_arena *arena, const cli_flag *flag)
{
    const char *letter = flag->letter ? wf_format(arena, "`-%c`, ", flag->letter) : "";
    if (!flag->value)
        return wf_format(arena, "%s`--%s`", letter, flag->name);
    return wf_format(arena, "%s`--%s %s`", letter, flag->name, flag->value);
}

static void print_flag_rows(wf_arena *arena, cli_commands commands)
{
    for (size_t i = 0; cli_flag_at(i); i++) {
        const cli_flag *flag = cli_flag_at(i);
        if (flag->help)
            print_row((const char *[]){flag_usage(arena, flag), capitalised(arena, flag->help),
                                       commands_taking(arena, commands, flag), NULL});
    }
}

void cli_print_reference(cli_commands commands)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    out_printf(
        "# Commands and flags\n\n"
        "<!-- `make docs` writes this page from the tables in core/cli. -->\n\n"
        "## Synopsis\n\n    wfrun EVENT [FLAGS]\n    wfrun FILE [FLAGS]\n    wfrun COMMAND [FLAGS] ...\n\n"
        "## Description\n\n" PURPOSE "\n"
        "Flags may come before or after the operands. `wfrun COMMAND --help` lists a command's.\n\n"
        "## Commands\n\n| Command | Does |\n| --- | --- |\n");
    for (const cli_command *command = commands.first; command < commands.end; command++) {
        const char *usage =
            wf_format(&arena, "`%s%s%s`", command->name, *command->operands ? " " : "", command->operands);
        print_row((const char *[]){usage, capitalised(&arena, command->summary), NULL});
    }
    out_printf("\n## Flags\n\n| Flag | Meaning | Commands |\n| --- | --- | --- |\n");
    print_flag_rows(&arena, commands);
    out_printf("\n## Exit status\n\n| Status | Meaning |\n| --- | --- |\n");
    for (size_t i = 0; i < WF_COUNT(statuses); i++)
        print_row((const char *[]){statuses[i].status, capitalised(&arena, statuses[i].meaning), NULL});
}
