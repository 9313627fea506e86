/* Workflow commands: "::name key=value,key=value::data", and the older "##[name key=value;key=value]data". */
#include "job/internal.h"

#define COMMANDS                                                                                              \
    "add-mask add-matcher add-path debug echo endgroup error group notice remove-matcher save-state set-env " \
    "set-output stop-commands warning"

typedef struct command {
    wf_arena arena;
    const char *name; /* in lower case */
    wf_value *properties;
    const wf_value *data;
} command;

/* Undoes, once, the escapes of the characters in `escaped`. */
static const wf_value *unescape(wf_arena *arena, wf_span text, const char *escaped)
{
    WF_AUTO_BUF wf_buf plain = {0};
    for (size_t i = 0; i < text.len; i++) {
        uint64_t code = 0;
        bool is_escape = text.ptr[i] == '%' && i + 2 < text.len && text.ptr[i + 2] < 'a' &&
                         wf_parse_digits((wf_span){text.ptr + i + 1, 2}, 16, &code) && code &&
                         strchr(escaped, (int)code);
        wf_buf_putc(&plain, (char)(is_escape ? (char)code : text.ptr[i]));
        i += is_escape ? 2 : 0;
    }
    return wf_string_from(arena, &plain);
}

static const char *lower(wf_arena *arena, wf_span text)
{
    char *copy = (char *)wf_strndup(arena, text.ptr, text.len);
    for (char *c = copy; *c; c++)
        *c = (char)(wf_is_letter(*c) ? *c | 0x20 : *c);
    return copy;
}

static bool parse_form(command *c, const wf_step_run *run, wf_span rest, bool modern)
{
    const char *closer = modern ? "::" : "]", *end = memmem(rest.ptr, rest.len, closer, strlen(closer));
    if (!end)
        return false;
    wf_span head = {rest.ptr, (size_t)(end - rest.ptr)}, name = {0}, pair, key;
    wf_span data = {end + strlen(closer), rest.len - head.len - strlen(closer)};
    if (!wf_split(&head, ' ', &name))
        return false;
    c->name = lower(&c->arena, name);
    if (run->stop_token ? !wf_streq(c->name, run->stop_token) : !wf_word_in(c->name, COMMANDS))
        return false;
    c->data = unescape(&c->arena, data, modern ? "\r\n%" : "\r\n%;]");
    c->properties = wf_object(&c->arena);
    for (head = wf_trim(head); wf_split(&head, modern ? ',' : ';', &pair);)
        if (wf_split(&pair, '=', &key) && key.len && pair.len)
            wf_set(&c->arena, c->properties, wf_strndup(&c->arena, key.ptr, key.len),
                   unescape(&c->arena, pair, modern ? "\r\n%:," : "\r\n%;]"));
    return true;
}

static bool parse(command *c, const wf_step_run *run, wf_span line)
{
    const char *start = wf_trim(line).ptr, *end = line.ptr + line.len;
    if (end - start > 2 && start[0] == ':' && start[1] == ':' &&
        parse_form(c, run, (wf_span){start + 2, (size_t)(end - start - 2)}, true))
        return true;
    start = memmem(line.ptr, line.len, "##[", 3);
    return start && parse_form(c, run, (wf_span){start + 3, (size_t)(end - start - 3)}, false);
}

static bool is_enabled(const wf_step_run *run, const char *variable)
{
    return wf_equal_folded(wf_text_at(run->env, variable), "true");
}

static void stop_commands(wf_step_run *run, command *c)
{
    const char *token = lower(&run->arena, wf_value_span(c->data));
    if ((!*token || wf_word_in(token, COMMANDS " pause-logging")) &&
        !is_enabled(run, "ACTIONS_ALLOW_UNSECURE_STOPCOMMAND_TOKENS")) {
        wf_step_fail(run, "stop-commands needs a token that is not empty and is no command's name");
        return;
    }
    run->stop_token = token;
    if (strlen(token) > 6)
        wf_step_add_mask(run, wf_value_span(c->data));
}

static void set_value(wf_step_run *run, const command *c)
{
    const char *name = wf_get_text(c->properties, "name");
    wf_span value = wf_value_span(c->data);
    bool path = wf_streq(c->name, "add-path"), env = wf_streq(c->name, "set-env");
    if ((path || env) && !is_enabled(run, "ACTIONS_ALLOW_UNSECURE_COMMANDS"))
        wf_step_fail(run, "the %s command is disabled; write to $%s instead", c->name,
                     path ? "GITHUB_PATH" : "GITHUB_ENV");
    else if (path ? !value.len : !name)
        wf_step_fail(run, "the %s command needs a %s", c->name, path ? "path" : "name");
    else if (path)
        wf_step_sequence_add_path(run->sequence, value);
    else
        (env                               ? wf_step_set_env
         : wf_streq(c->name, "set-output") ? wf_step_set_output
                                           : wf_step_save_state)(run, name, value);
}

static void obey(wf_step_run *run, command *c)
{
    const char *name = c->name, *data = wf_value_text(c->data);
    wf_log *log = &run->job->log;
    if (wf_word_in(name, "set-output save-state set-env add-path")) {
        set_value(run, c);
    } else if (wf_word_in(name, "error warning notice")) {
        wf_step_annotate(run, name, data, c->properties);
    } else if (wf_streq(name, "add-mask")) {
        wf_step_add_mask(run, wf_value_span(c->data));
    } else if (wf_streq(name, "stop-commands")) {
        stop_commands(run, c);
    } else if (wf_streq(name, "group")) {
        wf_log_line(log, run->number, "--- %s", data);
    } else if (wf_streq(name, "debug") && wf_dig(run->contexts, "runner.debug")) {
        wf_log_line(log, run->number, "debug: %s", data);
    } else if (wf_streq(name, "add-matcher")) {
        wf_job_warn(run->job, "problem matchers are not applied, so no annotations come from them");
    } else if (wf_streq(name, "echo")) {
        const char *setting = lower(&c->arena, wf_trim(wf_value_span(c->data)));
        atomic_store(&run->job->echo_commands, wf_streq(setting, "on"));
        if (!wf_word_in(setting, "on off"))
            wf_step_fail(run, "the echo command takes 'on' or 'off', not '%s'", data);
    }
}

bool wf_step_take_command(void *user, wf_span line, bool whole)
{
    wf_step_run *run = user;
    command c = {0};
    bool found = parse(&c, run, line);
    if (found && run->stop_token) {
        run->stop_token = NULL;
    } else if (found && !whole) {
        wf_step_fail(run, "the %s command is longer than the limit of 2 MiB", c.name);
    } else if (found) {
        if (atomic_load(&run->job->echo_commands) &&
            !wf_word_in(c.name, "add-mask debug error warning notice stop-commands"))
            wf_log_line(&run->job->log, run->number, "%.*s", (int)line.len, line.ptr);
        obey(run, &c);
    }
    if (c.arena.failed)
        wf_step_fail(run, "out of memory");
    wf_arena_free(&c.arena);
    return found;
}
