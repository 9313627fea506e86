/* Turns the flags into a run's options, by the table in options/options.c. */
#include "cli/cli.h"

#include "api/api.h"
#include "options/options.h"

static int read_count(unsigned *out, const cli *c, const char *flag, wf_error *err)
{
    uint64_t count = 0;
    WF_TRY(cli_count(&count, c, flag, 1, err));
    *out = (unsigned)count;
    return WF_OK;
}

static int read_seconds(double *out, const cli *c, const char *flag, wf_error *err)
{
    const char *text = cli_value(c, flag);
    if (text && (!wf_parse_decimal(wf_span_of(text), out) || !(*out > 0)))
        return wf_fail(err, WF_EINVAL, "--%s takes a number of seconds above 0, not '%s'", flag, text);
    return WF_OK;
}

static int read_option(wf_options *options, cli *c, const wf_option *option, wf_error *err)
{
    void *field = (char *)options + option->offset;
    switch (option->kind) {
    case WF_OPTION_SWITCH:
        *(bool *)field = cli_has(c, option->flag);
        break;
    case WF_OPTION_TEXT:
        *(const char **)field = cli_value(c, option->flag);
        break;
    case WF_OPTION_LIST:
        *(const char *const **)field = wf_string_list(&c->arena, wf_value_get(c->flags, option->flag));
        break;
    case WF_OPTION_COUNT:
        return read_count(field, c, option->flag, err);
    case WF_OPTION_SECONDS:
        return read_seconds(field, c, option->flag, err);
    case WF_OPTION_NO_FIELD:
        break;
    }
    return WF_OK;
}

int cli_options(wf_options *out, cli *c, wf_error *err)
{
    *out = (wf_options){.version = WF_OPTIONS_VERSION, .on_event = cli_print_message};
    for (const wf_option *option = wf_option_table; option->flag; option++)
        WF_TRY(read_option(out, c, option, err));
    return wf_arena_check(&c->arena, err);
}

/* Gives the options that the library never sees as words, so that they are stored and a rerun has them. */
static const wf_value *cli_only_words(cli *c)
{
    wf_value *words = wf_array(&c->arena);
    for (const wf_option *option = wf_option_table; option->flag; option++)
        if (option->kind == WF_OPTION_NO_FIELD && cli_has(c, option->flag))
            wf_words_add(words, &c->arena, option->flag, cli_value(c, option->flag));
    return words;
}

void cli_set_private_options(cli *c, wf_run *run, const wf_rerun_options *rerun, const wf_debugger *debugger,
                             const cli_listener *listener, void (*before_storing)(wf_run *run))
{
    wf_private_options options = {.rerun = rerun,
                                  .debugger = *debugger,
                                  .is_nightly = cli_has(c, "cron"),
                                  .push = c->push,
                                  .last_green = c->last_green,
                                  .probe = c->probe,
                                  .flags = cli_only_words(c),
                                  .before_storing = before_storing};
    if (listener) {
        options.source = listener->source;
        options.failed_before = listener->failed_before;
        options.after_snapshot = listener->on_progress;
        options.user = listener->user;
    }
    wf_run_set_private_options(run, &options);
}
