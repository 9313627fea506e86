/* PCRE2 can count a search's steps, but not its time. So each pattern is compiled twice: to machine code, for
 * short texts and a few steps, and for the interpreter, which looks at the clock as it goes. */
#include "base/regex.h"

#include "base/libpcre2.h"
#include "base/stop.h"

#include <stdlib.h>

enum {
    QUICK_BYTES = 1024,
    QUICK_STEPS = 10000,
    TIME_LIMIT_MS = 1000,
    MEMORY_LIMIT_KB = 64 << 10,
    STEPS_PER_CLOCK_READING = 64
};

struct wf_regex {
    pcre2_code *quick, *timed;
    size_t groups;
    unsigned char numbers[WF_REGEX_MAX_GROUPS]; /* a group's number in its syntax -> PCRE2's */
};

struct wf_regex_match {
    pcre2_match_data *data;
    pcre2_match_context *quick, *timed;
    int64_t deadline;
    unsigned steps, slow_searches;
    const wf_regex *regex; /* of the last search */
    const char *text;
};

/* Escapes the hyphen in a class such as [\w-.], which .NET takes literally and PCRE2 refuses. */
static void translate_dotnet(wf_buf *out, const char *pattern)
{
    for (const char *at = pattern; *at; at++) {
        wf_buf_putc(out, *at);
        if (*at != '\\' || !at[1])
            continue;
        at++;
        wf_buf_putc(out, *at);
        if (strchr("dDsSwW", *at) && at[1] == '-') /* outside a class, that changes nothing */
            wf_buf_putc(out, '\\');
    }
}

static int compile(pcre2_code **out, const char *pattern, wf_regex_syntax syntax, uint32_t options,
                   wf_error *err)
{
    pcre2_compile_context *context = dl_pcre2_compile_context_create_8(NULL);
    if (!context)
        return wf_fail_memory(err);
    if (syntax == WF_REGEX_DOTNET) {
        options |= PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_ALT_BSUX | PCRE2_MATCH_UNSET_BACKREF |
                   PCRE2_NEVER_BACKSLASH_C;
        dl_pcre2_set_compile_extra_options_8(context, PCRE2_EXTRA_BAD_ESCAPE_IS_LITERAL);
    }
    int code;
    PCRE2_SIZE offset;
    *out = dl_pcre2_compile_8((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options, &code, &offset, context);
    dl_pcre2_compile_context_free_8(context);
    if (*out)
        return WF_OK;
    if (code == PCRE2_ERROR_HEAP_FAILED)
        return wf_fail_memory(err);
    PCRE2_UCHAR message[200] = "";
    dl_pcre2_get_error_message_8(code, message, sizeof message);
    return wf_fail(err, code == PCRE2_ERROR_LOOKBEHIND_NOT_FIXED_LENGTH ? WF_EUNSUPPORTED : WF_EINVAL,
                   "%s, near character %zu", (const char *)message, offset + 1);
}

/* Fills regex->numbers. .NET counts the named groups after all the others. */
static int number_groups(wf_regex *regex, wf_regex_syntax syntax, wf_error *err)
{
    uint32_t count = 0, names = 0, entry_size = 0;
    PCRE2_SPTR table = NULL;
    dl_pcre2_pattern_info_8(regex->quick, PCRE2_INFO_CAPTURECOUNT, &count);
    if (count >= WF_REGEX_MAX_GROUPS)
        return wf_fail(err, WF_EUNSUPPORTED, "it has more than %d groups", WF_REGEX_MAX_GROUPS - 1);
    if (syntax == WF_REGEX_DOTNET)
        dl_pcre2_pattern_info_8(regex->quick, PCRE2_INFO_NAMECOUNT, &names);
    dl_pcre2_pattern_info_8(regex->quick, PCRE2_INFO_NAMEENTRYSIZE, &entry_size);
    dl_pcre2_pattern_info_8(regex->quick, PCRE2_INFO_NAMETABLE, (void *)&table);
    bool is_named[WF_REGEX_MAX_GROUPS] = {0};
    for (size_t i = 0; i < names; i++)
        is_named[table[i * entry_size + 1]] = true; /* an entry starts with a number in two bytes */
    for (int named = 0; named < 2; named++) {
        for (uint32_t group = 0; group <= count; group++)
            if (is_named[group] == named)
                regex->numbers[regex->groups++] = (unsigned char)group;
    }
    return WF_OK;
}

static int fill_regex(wf_regex *regex, const char *pattern, wf_regex_syntax syntax, wf_error *err)
{
    WF_AUTO_BUF wf_buf translated = {0};
    if (syntax == WF_REGEX_DOTNET) {
        translate_dotnet(&translated, pattern);
        WF_TRY(wf_buf_check(&translated, err));
        pattern = wf_buf_text(&translated);
    }
    WF_TRY(compile(&regex->quick, pattern, syntax, 0, err));
    WF_TRY(compile(&regex->timed, pattern, syntax, PCRE2_AUTO_CALLOUT, err));
    dl_pcre2_jit_compile_8(regex->quick, PCRE2_JIT_COMPLETE); /* where that fails, PCRE2 interprets */
    return number_groups(regex, syntax, err);
}

int wf_regex_new(wf_regex **out, const char *pattern, wf_regex_syntax syntax, wf_error *err)
{
    WF_TRY(wf_libpcre2_load(err));
    wf_regex *regex = calloc(1, sizeof *regex);
    if (!regex)
        return wf_fail_memory(err);
    int status = fill_regex(regex, pattern, syntax, err);
    if (status < 0)
        wf_regex_free(regex);
    else
        *out = regex;
    return status;
}

void wf_regex_free(wf_regex *regex)
{
    if (!regex)
        return;
    dl_pcre2_code_free_8(regex->quick);
    dl_pcre2_code_free_8(regex->timed);
    free(regex);
}

size_t wf_regex_groups(const wf_regex *regex)
{
    return regex->groups;
}

static int check_clock(pcre2_callout_block *block, void *user)
{
    (void)block;
    wf_regex_match *match = user;
    match->steps++;
    if (match->steps % STEPS_PER_CLOCK_READING == 0 && wf_now() > match->deadline)
        return PCRE2_ERROR_CALLOUT;
    return 0;
}

int wf_regex_match_new(wf_regex_match **out, wf_error *err)
{
    WF_TRY(wf_libpcre2_load(err));
    wf_regex_match *match = calloc(1, sizeof *match);
    if (!match)
        return wf_fail_memory(err);
    match->data = dl_pcre2_match_data_create_8(WF_REGEX_MAX_GROUPS, NULL);
    match->quick = dl_pcre2_match_context_create_8(NULL);
    match->timed = dl_pcre2_match_context_create_8(NULL);
    if (!match->data || !match->quick || !match->timed) {
        wf_regex_match_free(match);
        return wf_fail_memory(err);
    }
    dl_pcre2_set_match_limit_8(match->quick, QUICK_STEPS);
    dl_pcre2_set_match_limit_8(match->timed, UINT32_MAX);
    dl_pcre2_set_heap_limit_8(match->timed, MEMORY_LIMIT_KB);
    dl_pcre2_set_callout_8(match->timed, check_clock, match);
    *out = match;
    return WF_OK;
}

void wf_regex_match_free(wf_regex_match *match)
{
    if (!match)
        return;
    dl_pcre2_match_data_free_8(match->data);
    dl_pcre2_match_context_free_8(match->quick);
    dl_pcre2_match_context_free_8(match->timed);
    free(match);
}

wf_regex_result wf_regex_search(wf_regex_match *match, const wf_regex *regex, wf_span text)
{
    PCRE2_SPTR subject = (PCRE2_SPTR)text.ptr;
    match->regex = regex;
    match->text = text.ptr;
    int found = PCRE2_ERROR_MATCHLIMIT;
    if (text.len <= QUICK_BYTES)
        found = dl_pcre2_match_8(regex->quick, subject, text.len, 0, 0, match->data, match->quick);
    if (found < PCRE2_ERROR_NOMATCH) {
        match->slow_searches++;
        match->deadline = wf_now() + TIME_LIMIT_MS;
        found = dl_pcre2_match_8(regex->timed, subject, text.len, 0, 0, match->data, match->timed);
    }
    if (found == PCRE2_ERROR_NOMATCH)
        return WF_REGEX_NO_MATCH;
    return found < 0 ? WF_REGEX_GAVE_UP : WF_REGEX_MATCH;
}

unsigned wf_regex_slow_searches(const wf_regex_match *match)
{
    return match->slow_searches;
}

wf_span wf_regex_group(const wf_regex_match *match, size_t group)
{
    const PCRE2_SIZE *ends =
        dl_pcre2_get_ovector_pointer_8(match->data) + (size_t)2 * match->regex->numbers[group];
    if (ends[0] == PCRE2_UNSET || ends[1] < ends[0])
        return (wf_span){"", 0};
    return (wf_span){match->text + ends[0], ends[1] - ends[0]};
}

const char *wf_regex_mark(const wf_regex_match *match)
{
    return (const char *)dl_pcre2_get_mark_8(match->data);
}
