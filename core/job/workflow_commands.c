/* Workflow commands: "::name key=value,key=value::data", and the older "##[name key=value;key=value]data". */
#include "job/internal.h"

#define COMMANDS                                                                                              \
    "add-mask add-matcher add-path debug echo endgroup error group notice remove-matcher save-state set-env " \
    "set-output stop-commands warning"

/* A line that has been parsed as a command. */
typedef struct workflow_command {
    wf_arena arena;
    const char *name; /* in lower case */
    wf_value *properties;
    const wf_value *data;
} workflow_command;

/* How one of the two forms of a command is written. */
typedef struct syntax {
    const char *closer; /* ends the name and the properties */
    char separator;     /* between properties */
    const char *escaped_in_data, *escaped_in_properties;
} syntax;

static const syntax current_syntax = {
    .closer = "::", .separator = ',', .escaped_in_data = "\r\n%", .escaped_in_properties = "\r\n%:,"};
static const syntax old_syntax = {
    .closer = "]", .separator = ';', .escaped_in_data = "\r\n%;]", .escaped_in_properties = "\r\n%;]"};

/* Gives the character that an escape such as %0A at text[at] stands for, if it is one of
 * `escaped`; else 0. */
static char escape_at(wf_span text, size_t at, const char *escaped)
{
    uint64_t code = 0;
    if (text.ptr[at] != '%' || at + 2 >= text.len || text.ptr[at + 2] >= 'a') /* only upper case counts */
        return 0;
    if (!wf_parse_digits((wf_span){text.ptr + at + 1, 2}, 16, &code) || !strchr(escaped, (int)code))
        return 0;
    return (char)code;
}

/* Undoes, once, the escapes of the characters in `escaped`. */
static const wf_value *unescape(wf_arena *arena, wf_span text, const char *escaped)
{
    WF_AUTO_BUF wf_buf plain = {0};
    for (size_t i = 0; i < text.len; i++) {
        char meant = escape_at(text, i, escaped);
        if (meant) {
            wf_buf_putc(&plain, meant);
            i += 2;
        } else {
            wf_buf_putc(&plain, text.ptr[i]);
        }
    }
    return wf_string_from(arena, &plain);
}

/* Says whether a name is a command's now. After stop-commands, only its token is. */
static bool is_command(const wf_step_run *run, const char *name)
{
    if (run->stop_token)
        return wf_streq(name, run->stop_token);
    return wf_word_in(name, COMMANDS);
}

/* Parses what follows a command's opening "::" or "##[". Returns false if it is no command. */
static bool parse_form(workflow_command *command, const wf_step_run *run, wf_span rest, const syntax *form)
{
    wf_arena *arena = &command->arena;
    size_t closer_length = strlen(form->closer);
    const char *end = memmem(rest.ptr, rest.len, form->closer, closer_length);
    if (!end)
        return false;
    wf_span head = {rest.ptr, (size_t)(end - rest.ptr)};
    wf_span data = {end + closer_length, rest.len - head.len - closer_length};
    wf_span name = {0};
    if (!wf_split(&head, ' ', &name))
        return false;
    command->name = wf_lower_ascii(arena, name);
    if (!is_command(run, command->name))
        return false;
    command->data = unescape(arena, data, form->escaped_in_data);
    command->properties = wf_object(arena);
    head = wf_trim(head);
    wf_span pair, key;
    while (wf_split(&head, form->separator, &pair)) {
        if (wf_split(&pair, '=', &key) && key.len && pair.len)
            wf_set(arena, command->properties, wf_strndup(arena, key.ptr, key.len),
                   unescape(arena, pair, form->escaped_in_properties));
    }
    return true;
}

/* Parses a line, and returns whether it is a command. The old form may start anywhere in it. */
static bool parse(workflow_command *command, const wf_step_run *run, wf_span line)
{
    const char *start = wf_trim(line).ptr;
    const char *end = line.ptr + line.len;
    if (end - start > 2 && start[0] == ':' && start[1] == ':') {
        wf_span rest = {start + 2, (size_t)(end - start - 2)};
        if (parse_form(command, run, rest, &current_syntax))
            return true;
    }
    start = memmem(line.ptr, line.len, "##[", 3);
    if (!start)
        return false;
    wf_span rest = {start + 3, (size_t)(end - start - 3)};
    return parse_form(command, run, rest, &old_syntax);
}

static bool is_enabled(const wf_step_run *run, const char *variable)
{
    return wf_equal_folded(wf_text_at(run->env, variable), "true");
}

static void stop_commands(wf_step_run *run, workflow_command *command)
{
    const char *token = wf_lower_ascii(&run->arena, wf_value_span(command->data));
    if ((!*token || wf_word_in(token, COMMANDS " pause-logging")) &&
        !is_enabled(run, "ACTIONS_ALLOW_UNSECURE_STOPCOMMAND_TOKENS")) {
        wf_step_fail(run, "stop-commands needs a token that is not empty and is no command's name");
        return;
    }
    run->stop_token = token;
    if (strlen(token) > 6)
        wf_step_add_mask(run, wf_value_span(command->data));
}

/* Returns whether add-path and set-env are allowed. If not, fails the step and names the file
 * to use instead. */
static bool check_unsecure(wf_step_run *run, const workflow_command *command, const char *variable)
{
    if (is_enabled(run, "ACTIONS_ALLOW_UNSECURE_COMMANDS"))
        return true;
    wf_step_fail(run, "the %s command is disabled; write to $%s instead", command->name, variable);
    return false;
}

static void add_path(wf_step_run *run, const workflow_command *command)
{
    wf_span folder = wf_value_span(command->data);
    if (!check_unsecure(run, command, "GITHUB_PATH"))
        return;
    if (folder.len)
        wf_step_add_path(run, folder);
    else
        wf_step_fail(run, "the %s command needs a path", command->name);
}

/* Obeys set-env, set-output or save-state. */
static void set_value(wf_step_run *run, const workflow_command *command)
{
    const char *name = wf_get_text(command->properties, "name");
    wf_span value = wf_value_span(command->data);
    bool is_env = wf_streq(command->name, "set-env");
    if (is_env && !check_unsecure(run, command, "GITHUB_ENV"))
        return;
    if (!name)
        wf_step_fail(run, "the %s command needs a name", command->name);
    else if (is_env)
        wf_step_set_env(run, name, value);
    else if (wf_streq(command->name, "set-output"))
        wf_step_set_output(run, name, value);
    else
        wf_step_save_state(run, name, value);
}

/* Obeys error, warning or notice. As on GitHub, a file in the workspace is named from there. */
static void annotate(wf_step_run *run, workflow_command *command)
{
    wf_arena *arena = &command->arena;
    const wf_value *given = command->properties;
    wf_value *properties = wf_pick(arena, given, "title file line col");
    wf_set_text(arena, properties, "end_line", wf_get_text(given, "endLine"));
    wf_set_text(arena, properties, "end_col", wf_get_text(given, "endColumn"));
    const char *file = wf_job_printed_path(arena, run->job, wf_text_at(given, "file"));
    wf_set_text(arena, properties, "file", wf_path_within(run->job->workspace, file));
    wf_step_annotate(run, command->name, wf_value_text(command->data), properties);
}

static void obey(wf_step_run *run, workflow_command *command)
{
    const char *name = command->name;
    const char *data = wf_value_text(command->data);
    wf_log *log = &run->job->log;
    if (wf_word_in(name, "set-output save-state set-env")) {
        set_value(run, command);
    } else if (wf_streq(name, "add-path")) {
        add_path(run, command);
    } else if (wf_word_in(name, "error warning notice")) {
        annotate(run, command);
    } else if (wf_streq(name, "add-mask")) {
        wf_step_add_mask(run, wf_value_span(command->data));
    } else if (wf_streq(name, "stop-commands")) {
        stop_commands(run, command);
    } else if (wf_streq(name, "group")) {
        wf_step_start_group(run, data);
    } else if (wf_streq(name, "endgroup")) {
        wf_step_end_group(run);
    } else if (wf_streq(name, "debug") && wf_dig(run->contexts, "runner.debug")) {
        wf_log_line(log, run->number, "debug: %s", data);
    } else if (wf_streq(name, "add-matcher")) {
        wf_step_add_matcher_file(run, data);
    } else if (wf_streq(name, "remove-matcher")) {
        wf_step_remove_matchers(run, wf_text_at(command->properties, "owner"), data);
    } else if (wf_streq(name, "echo")) {
        const char *setting = wf_lower_ascii(&command->arena, wf_trim(wf_value_span(command->data)));
        atomic_store(&run->job->echo_commands, wf_streq(setting, "on"));
        if (!wf_word_in(setting, "on off"))
            wf_step_fail(run, "the echo command takes 'on' or 'off', not '%s'", data);
    }
}

bool wf_step_take_command(void *user, wf_span line, bool whole)
{
    wf_step_run *run = user;
    workflow_command command = {0};
    bool found = parse(&command, run, line);
    if (found && run->stop_token) {
        run->stop_token = NULL;
    } else if (found && !whole) {
        wf_step_fail(run, "the %s command is longer than the limit of 2 MiB", command.name);
    } else if (found) {
        if (atomic_load(&run->job->echo_commands) &&
            !wf_word_in(command.name, "add-mask debug error warning notice stop-commands"))
            wf_log_line(&run->job->log, run->number, "%.*s", (int)line.len, line.ptr);
        obey(run, &command);
    }
    if (command.arena.failed)
        wf_step_fail(run, "out of memory");
    wf_arena_free(&command.arena);
    return found;
}
