/* flags.h: the table of flags, and what is made from it and from main.c's table of commands. */
#pragma once

#include "cli/cli.h"

/* A row of the table of flags. */
typedef struct cli_flag {
    const char *name;
    char letter;          /* 0 for none */
    const char *value;    /* its name in the help text; NULL for a switch */
    const char *commands; /* that take it, with spaces between; cli_flag_applies adds some */
    const char *help;     /* NULL hides it */
} cli_flag;

/* The table of commands. */
typedef struct cli_commands {
    const cli_command *first, *end;
} cli_commands;

/* flags.c */

/* Gives a row of the table of flags, or NULL past the last. */
const cli_flag *cli_flag_at(size_t index);
/* Finds a flag by the way it is written ("-j", "--job"), or gives NULL. */
const cli_flag *cli_find_flag(wf_span written);
/* Tells whether the command with this name takes the flag. */
bool cli_flag_applies(const cli_flag *flag, const char *command);
/* Prints a line of help for each flag of a command. */
void cli_print_flags(const char *command);

/* help.c */

/* Finds a command by its name, or gives NULL. */
const cli_command *cli_find_command(cli_commands commands, const char *name);
/* Prints the help of one command, or with NULL that of the program. */
void cli_print_help(cli_commands commands, const cli_command *command);
/* Prints docs/commands.md, from which the man page is made. */
void cli_print_reference(cli_commands commands);

/* complete.c */

/* Answers a shell's completion script. `words` follow the program's name, and the last is being typed. The
 * first line says what the shell adds: "files", "folders" or "nothing". Each further one is a candidate, a
 * tab and its description. For `--flag=text`, the candidates stand for `text` alone. */
void cli_complete(cli *c, cli_commands commands, const char *const *words);
