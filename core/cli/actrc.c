/* Reads act's .actrc files, which hold flags for every run. */
#include "cli/cli.h"

#include "api/api.h"
#include "cli/console/output.h"
#include "git/tracked.h"
#include "model/loader.h"

/* The flags that are taken from an .actrc. */
#define USABLE_FLAGS                                                                                         \
    "platform env var secret input env-file var-file secret-file input-file payload workflows matrix"

enum { MAX_ACTRC = 1 << 20 };

/* An .actrc that is being read. */
typedef struct actrc {
    const char *label; /* its name in messages */
    int line_number;
    bool trusted; /* it is the user's, and not the repository's */
} actrc;

bool cli_allows_lua(const cli *c)
{
    WF_EACH(allowed, wf_value_get(c->flags, "allow")) {
        if (wf_streq(wf_value_text(allowed->value), "lua"))
            return true;
    }
    return wf_engine_settings(c->engine)->allow_lua;
}

/* Tells whether a value ends where `rest` starts: at blanks before a flag, a comment or the line's end. */
static bool ends_value(wf_span rest)
{
    wf_span after = wf_trim(rest);
    return wf_is_space(rest.ptr[0]) && (!after.len || after.ptr[0] == '-' || after.ptr[0] == '#');
}

/* Tells whether `rest` starts with a quote that it also closes. */
static bool opens_quote(wf_span rest)
{
    char first = rest.ptr[0];
    return (first == '"' || first == '\'') && memchr(rest.ptr + 1, first, rest.len - 1);
}

/* Takes a flag's value off a line. It may hold blanks, and be quoted in whole or in part. */
static const char *take_value(wf_arena *arena, wf_span *line)
{
    WF_AUTO_BUF wf_buf value = {0};
    char quote = 0;
    wf_span rest = *line;
    for (; rest.len; rest = (wf_span){rest.ptr + 1, rest.len - 1}) {
        if (!quote && ends_value(rest))
            break;
        if (quote && rest.ptr[0] == quote)
            quote = 0;
        else if (!quote && opens_quote(rest))
            quote = rest.ptr[0];
        else
            wf_buf_putc(&value, rest.ptr[0]);
    }
    *line = wf_trim(rest);
    return wf_buf_keep(&value, arena);
}

static bool takes_path(const char *flag)
{
    return wf_ends_with(flag, "-file") || wf_word_in(flag, "payload workflows");
}

static bool is_in_repository(cli *c, const char *path)
{
    return wf_path_within(c->root, wf_real_path(&c->arena, wf_path_resolve(&c->arena, c->root, path))) !=
           NULL;
}

/* Says why one of USABLE_FLAGS cannot have this value in this file, or gives NULL. */
static const char *why_ignored(cli *c, const actrc *file, const char *flag, const char *value)
{
    if (!*value)
        return "it has no value";
    if (file->trusted)
        return NULL;
    if (wf_word_in(flag, "env var secret input") && !strchr(value, '='))
        return "a repository cannot pass on your environment";
    if (takes_path(flag) && !wf_streq(value, "/dev/null") && !is_in_repository(c, value))
        return "a repository cannot name a file outside itself";
    if (wf_streq(flag, "workflows") && wf_ends_with(value, ".lua") && !cli_allows_lua(c))
        return "loading Lua runs it on this machine, so name that file yourself, or add --allow lua";
    return NULL;
}

/* Takes the first flag off a line, and adds {NAME: value} to `found` or says why it is ignored. */
static void take_flag(cli *c, wf_value *found, const actrc *file, wf_span *line)
{
    wf_arena *arena = &c->arena;
    wf_span written = {line->ptr, 0};
    while (written.len < line->len && !wf_is_space(line->ptr[written.len]) && line->ptr[written.len] != '=')
        written.len++;
    bool has_equals = written.len < line->len && line->ptr[written.len] == '=';
    size_t skipped = WF_MIN(written.len + 1, line->len);
    *line = wf_trim((wf_span){line->ptr + skipped, line->len - skipped});

    bool takes_value;
    const char *name = written.ptr[0] == '-' ? cli_flag_name(written, &takes_value) : NULL;
    bool usable = name && wf_word_in(name, USABLE_FLAGS);
    const char *value = "";
    if (usable || has_equals || (line->len && line->ptr[0] != '-'))
        value = take_value(arena, line);
    const char *why = "wfrun does not take it from .actrc";
    if (usable)
        why = why_ignored(c, file, name, value);
    if (why) {
        if (!cli_has(c, "quiet"))
            out_notice("%s:%d: ignoring %.*s: %s", file->label, file->line_number, (int)written.len,
                       written.ptr, why);
        return;
    }
    if (takes_path(name))
        value = wf_path_resolve(arena, c->root, value);
    wf_value *pair = wf_object(arena);
    wf_set_text(arena, pair, name, value);
    wf_push(arena, found, pair);
}

static int read_actrc(cli *c, wf_value *found, const char *path, bool trusted, wf_error *err)
{
    actrc file = {.label = wf_label_for(c->root, path), .trusted = trusted};
    WF_AUTO_BUF wf_buf text = {0};
    if (!wf_exists(path))
        return WF_OK;
    const char *link = trusted ? NULL : wf_git_link_out(&c->arena, c->root, path);
    if (link)
        return wf_fail(err, WF_EINVAL, "%s is not read, since the repository's link %s leads out of it",
                       file.label, wf_label_for(c->root, link));
    WF_TRY(wf_read_file(&text, path, MAX_ACTRC, err));
    if (wf_decode_text(&text, err) < 0)
        return wf_wrap(err, "%s", file.label);
    if (!cli_has(c, "quiet"))
        out_notice("read %s", file.label);
    for (wf_span rest = {text.ptr, text.len}, line; wf_split(&rest, '\n', &line);) {
        file.line_number++;
        line = wf_trim(line);
        while (line.len && line.ptr[0] != '#')
            take_flag(c, found, &file, &line);
    }
    return WF_OK;
}

int cli_read_actrc(cli *c, wf_error *err)
{
    wf_arena *arena = &c->arena;
    const char *home = wf_text_at(wf_engine_environment(c->engine), "HOME");
    wf_value *found = wf_array(arena);
    WF_TRY(
        read_actrc(c, found, wf_path_join(arena, wf_engine_config_home(c->engine), "act/actrc"), true, err));
    if (!wf_streq(home, c->root))
        WF_TRY(read_actrc(c, found, wf_path_join(arena, home, ".actrc"), true, err));
    WF_TRY(read_actrc(c, found, wf_path_join(arena, c->root, ".actrc"), false, err));
    /* Later values win, so these go in front. */
    for (size_t i = wf_value_count(found); i--;) {
        const wf_value *pair = wf_value_at(found, i);
        if (wf_value_count(pair))
            cli_add_flag(c, wf_value_key(pair, 0), wf_value_text(wf_value_at(pair, 0)), true);
    }
    return wf_arena_check(arena, err);
}
