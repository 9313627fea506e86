/* wfrun cron: a crontab line or a systemd timer for a workflow. */
#include "cli/nightly/nightly.h"

#include "api/api.h"
#include "cli/console/output.h"
#include "model/cron.h"
#include "options/options.h"

#include <unistd.h>

/* The longest command that Debian's cron takes. */
enum { LONGEST_COMMAND = 998 };

/* The command that is to be scheduled, and when. */
typedef struct scheduled_command {
    cli *c;
    const char *file;    /* the workflow's absolute path, or an event that starts several */
    wf_value *schedules; /* {cron, timezone}; the zone is absent for this machine's */
    wf_value *variables; /* name -> value */
    wf_value *words;     /* of the command */
} scheduled_command;

/* Takes the schedules of --schedule, or else the workflow's own. */
static int read_schedules(scheduled_command *scheduled, wf_request *request, wf_error *err)
{
    wf_arena *arena = &scheduled->c->arena;
    const wf_value *own = NULL;
    if (!wf_event_starts_all(scheduled->file)) {
        wf_request_connect(request);
        if (cli_has(scheduled->c, "ref"))
            WF_TRY(wf_request_snapshot(request, err));
        WF_TRY(wf_request_load(request, scheduled->file, false, err));
        own = wf_value_get(wf_request_workflow(request)->triggers, "schedule");
    }
    WF_EACH(given, wf_value_get(scheduled->c->flags, "schedule")) {
        wf_value *schedule = wf_object(arena);
        wf_set(arena, schedule, "cron", given->value);
        wf_push(arena, scheduled->schedules, schedule);
    }
    if (!cli_has(scheduled->c, "schedule")) {
        WF_EACH(entry, own) {
            wf_value *schedule = wf_object_clone(arena, wf_value_copy(arena, entry->value));
            if (!wf_find(schedule, "timezone"))
                wf_set_text(arena, schedule, "timezone", "UTC");
            wf_push(arena, scheduled->schedules, schedule);
        }
    }
    if (!wf_value_count(scheduled->schedules))
        return wf_fail(err, WF_EINVAL, "%s has no schedule; give one, such as --schedule '17 3 * * *'",
                       scheduled->file);
    return WF_OK;
}

static int parse_schedule(wf_cron *out, wf_arena *arena, const wf_value *schedule, wf_error *err)
{
    const char *text = wf_text_at(schedule, "cron");
    const char *zone = wf_text_at(schedule, "timezone");
    int status = wf_cron_parse(out, arena, text, err);
    if (status == WF_ENOTFOUND)
        return wf_fail(err, WF_EINVAL, "cron refuses %s", wf_strdup(arena, err->message));
    WF_TRY(status);
    if (strpbrk(zone, " \t\r\n\\"))
        return wf_fail(err, WF_EINVAL, "'%s' is no time zone", zone);
    if (!wf_cron_ever_comes(out))
        return wf_fail(err, WF_EINVAL, "the schedule '%s' never comes", text);
    return WF_OK;
}

static int add_flag(scheduled_command *scheduled, const char *name, const char *value, wf_error *err)
{
    wf_arena *arena = &scheduled->c->arena;
    bool takes_value;
    const char *written = wf_format(arena, "--%s", name);
    cli_flag_name(wf_span_of(written), &takes_value);
    if (wf_streq(name, "secret"))
        return wf_fail(err, WF_EINVAL,
                       "others could read a --secret in a scheduled command; use --secret-file");
    if (wf_option_is(name, WF_OPTION_VALUE) && !strchr(value, '='))
        return wf_fail(err, WF_EINVAL, "cron will not have your %s; give --%s NAME=VALUE, or --%s-file",
                       value, name, name);
    wf_push(arena, scheduled->words, wf_string(arena, written));
    if (takes_value)
        wf_push(arena, scheduled->words, wf_string(arena, value));
    return WF_OK;
}

static int make_command(scheduled_command *scheduled, wf_error *err)
{
    cli *c = scheduled->c;
    const char *start[] = {wf_engine_program(c->engine), "-C", c->cwd, scheduled->file, "--cron"};
    for (size_t i = 0; i < WF_COUNT(start); i++)
        wf_push(&c->arena, scheduled->words, wf_string(&c->arena, start[i]));
    WF_EACH(flag, c->flags) {
        if (wf_word_in(flag->key, "schedule systemd output directory cron"))
            continue;
        WF_EACH(value, flag->value)
            WF_TRY(add_flag(scheduled, flag->key, wf_value_text(value->value), err));
    }
    WF_EACH(variable, wf_engine_environment(c->engine)) {
        if (wf_word_in(variable->key,
                       "PATH XDG_CONFIG_HOME XDG_STATE_HOME XDG_CACHE_HOME WFRUN_GITHUB_SERVER SLURM_CONF"))
            wf_set(&c->arena, scheduled->variables, variable->key, variable->value);
    }
    if (*wf_text_at(wf_engine_environment(c->engine), "WFRUN_HOME"))
        wf_set_text(&c->arena, scheduled->variables, "WFRUN_HOME", wf_engine_store(c->engine)->state);
    wf_value *all = wf_array(&c->arena);
    wf_extend(&c->arena, all, scheduled->words);
    wf_extend(&c->arena, all, scheduled->variables);
    WF_EACH(word, all) {
        if (strpbrk(wf_value_text(word->value), "\r\n"))
            return wf_fail(err, WF_EINVAL, "a scheduled command cannot hold the line break in '%s'",
                           wf_value_text(word->value));
    }
    return wf_arena_check(&c->arena, err);
}

/* Appends a word, quoted for a crontab. Crons differ over two backslashes in a row, so none are written. A
 * `%` is escaped outside the quotes, so that the command also works in a shell. */
static void add_cron_word(wf_buf *line, const char *word)
{
    WF_AUTO_BUF wf_buf quoted = {0};
    wf_shell_quote(&quoted, word);
    if (!strpbrk(word, "%\\")) {
        wf_buf_puts(line, wf_buf_text(&quoted));
        return;
    }
    wf_buf_putc(line, '\'');
    for (; *word; word++) {
        if (*word == '%' || *word == '\'')
            wf_buf_printf(line, "'\\%c'", *word);
        else if (*word == '\\')
            wf_buf_puts(line, "\\''");
        else
            wf_buf_putc(line, *word);
    }
    wf_buf_putc(line, '\'');
}

static int print_crontab(const scheduled_command *scheduled, wf_error *err)
{
    WF_AUTO_BUF wf_buf command = {0};
    WF_AUTO_BUF wf_buf text = {0};
    WF_EACH(variable, scheduled->variables) {
        wf_buf_printf(&command, " %s=", variable->key);
        add_cron_word(&command, wf_value_text(variable->value));
    }
    WF_EACH(word, scheduled->words) {
        wf_buf_putc(&command, ' ');
        add_cron_word(&command, wf_value_text(word->value));
    }
    WF_TRY(wf_buf_check(&command, err));
    WF_EACH(entry, scheduled->schedules) {
        wf_cron cron;
        WF_TRY(parse_schedule(&cron, &scheduled->c->arena, entry->value, err));
        const char *zone = wf_get_text(entry->value, "timezone");
        wf_buf_puts(&text, "# cron goes by this machine's time zone; ");
        if (zone)
            wf_buf_printf(&text, "GitHub's schedule is in %s.\n", zone);
        else
            wf_buf_puts(&text, "GitHub's schedules are in UTC.\n");
        wf_buf_printf(&text, "%s%s\n", wf_cron_for_cron(&scheduled->c->arena, &cron), command.ptr);
    }
    if (command.len > LONGEST_COMMAND)
        out_notice("the command has %zu bytes, and some crons take only %d; shorten PATH, or use --systemd",
                   command.len, LONGEST_COMMAND);
    out_write(wf_span_of(wf_buf_text(&text)));
    return wf_buf_check(&text, err);
}

/* Appends a word, quoted for a unit. systemd doubles `%` everywhere, and `$` in a command's arguments. */
static void add_unit_word(wf_buf *unit, const char *word, bool is_argument)
{
    wf_buf_putc(unit, '"');
    for (; *word; word++) {
        if (*word == '%' || (*word == '$' && is_argument))
            wf_buf_putc(unit, *word);
        else if (*word == '"' || *word == '\\')
            wf_buf_putc(unit, '\\');
        wf_buf_putc(unit, *word);
    }
    wf_buf_putc(unit, '"');
}

/* Gives the text of the service. Only wfrun gets the signal to stop, and it has the time to clean up. */
static const char *service_text(const scheduled_command *scheduled, const char *name)
{
    WF_AUTO_BUF wf_buf unit = {0};
    wf_buf_printf(&unit,
                  "[Unit]\nDescription=%s\n\n[Service]\nType=oneshot\nKillMode=mixed\nTimeoutStopSec=6min\n",
                  name);
    WF_EACH(variable, scheduled->variables) {
        wf_buf_puts(&unit, "Environment=");
        add_unit_word(&unit,
                      wf_format(&scheduled->c->arena, "%s=%s", variable->key, wf_value_text(variable->value)),
                      false);
        wf_buf_putc(&unit, '\n');
    }
    WF_EACH(word, scheduled->words) {
        bool is_program = word == wf_entries(scheduled->words);
        wf_buf_puts(&unit, is_program ? "ExecStart=" : " ");
        add_unit_word(&unit, wf_value_text(word->value), !is_program);
    }
    wf_buf_putc(&unit, '\n');
    return wf_buf_keep(&unit, &scheduled->c->arena);
}

static int timer_text(const char **out, const scheduled_command *scheduled, const char *name, wf_error *err)
{
    WF_AUTO_BUF wf_buf unit = {0};
    wf_buf_printf(&unit, "[Unit]\nDescription=%s\n\n[Timer]\n", name);
    wf_buf_puts(&unit, "# GitHub's schedules are in UTC. A time without a zone is this machine's.\n");
    WF_EACH(entry, scheduled->schedules) {
        wf_cron cron;
        const char *events[2];
        const char *zone = wf_text_at(entry->value, "timezone");
        WF_TRY(parse_schedule(&cron, &scheduled->c->arena, entry->value, err));
        wf_cron_for_systemd(events, &scheduled->c->arena, &cron);
        for (size_t i = 0; i < 2 && events[i]; i++)
            wf_buf_printf(&unit, "OnCalendar=%s%s%s\n", events[i], *zone ? " " : "", zone);
    }
    wf_buf_puts(&unit, "Persistent=true\n\n[Install]\nWantedBy=timers.target\n");
    *out = wf_buf_keep(&unit, &scheduled->c->arena);
    return wf_arena_check(&scheduled->c->arena, err);
}

static const char *unit_name(const scheduled_command *scheduled)
{
    WF_AUTO_BUF wf_buf name = {0};
    const char *file = wf_path_name(scheduled->file);
    wf_buf_printf(&name, "wfrun-%.80s-%.*s", wf_path_name(scheduled->c->root),
                  (int)WF_MIN(strcspn(file, "."), 80U), file);
    for (size_t i = 0; i < name.len; i++)
        if (!wf_is_letter(name.ptr[i]) && !wf_is_digit(name.ptr[i]))
            name.ptr[i] = '-';
    return wf_buf_keep(&name, &scheduled->c->arena);
}

/* Prints the service and the timer, or writes them to the folder of --output. */
static int output_units(const scheduled_command *scheduled, wf_error *err)
{
    wf_arena *arena = &scheduled->c->arena;
    const char *name = unit_name(scheduled);
    const char *output = cli_value(scheduled->c, "output");
    const char *files[] = {wf_format(arena, "%s.service", name), wf_format(arena, "%s.timer", name)};
    const char *texts[] = {service_text(scheduled, name), NULL};
    WF_TRY(timer_text(&texts[1], scheduled, name, err));
    if (!output) {
        out_printf("# %s\n%s\n# %s\n%s", files[0], texts[0], files[1], texts[1]);
        return WF_OK;
    }
    const char *folder = wf_path_resolve(arena, scheduled->c->cwd, output);
    for (size_t i = 0; i < 2; i++)
        if (wf_exists(wf_path_join(arena, folder, files[i])))
            return wf_fail(err, WF_EEXISTS, "%s/%s exists; remove it first", folder, files[i]);
    WF_TRY(wf_make_folders(folder, 0777, err));
    for (size_t i = 0; i < 2; i++)
        WF_TRY(wf_create_file(wf_path_join(arena, folder, files[i]), wf_span_of(texts[i]), err));
    out_printf("Wrote %s and %s. From ~/.config/systemd/user, this starts them:\n"
               "  systemctl --user enable --now %s\n",
               files[0], files[1], files[1]);
    return WF_OK;
}

static int output_schedule(cli *c, wf_error *err)
{
    wf_arena *arena = &c->arena;
    scheduled_command scheduled = {.c = c,
                                   .file = wf_path_resolve(arena, c->cwd, cli_operand(c, 0)),
                                   .schedules = wf_array(arena),
                                   .variables = wf_map(arena),
                                   .words = wf_array(arena)};
    if (wf_event_starts_all(cli_operand(c, 0)) && !wf_exists(scheduled.file))
        scheduled.file = cli_operand(c, 0);
    wf_options options;
    double timeout;
    if (cli_has(c, "output") && !cli_has(c, "systemd"))
        return wf_fail(err, WF_EINVAL, "--output goes with --systemd");
    if (cli_has(c, "warm"))
        return wf_fail(err, WF_EINVAL, "a night runs clean; leave out --warm");
    WF_TRY(cli_need_repository(c, err));
    WF_TRY(make_command(&scheduled, err));
    WF_TRY(cli_duration(&timeout, c, "timeout", err));
    WF_TRY(night_bisect_limit(&timeout, c, err));
    WF_TRY(cli_options(&options, c, err));
    wf_request *request = NULL;
    int status = wf_request_new(&request, c->engine, &options, err);
    if (status == 0)
        status = read_schedules(&scheduled, request, err);
    wf_request_free(request);
    WF_TRY(status);
    if (cli_has(c, "systemd"))
        return output_units(&scheduled, err);
    return print_crontab(&scheduled, err);
}

int cli_cron(cli *c)
{
    wf_error err;
    if (output_schedule(c, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    return 0;
}
