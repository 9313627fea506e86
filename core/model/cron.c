#include "model/cron.h"

typedef struct field {
    const char *name;
    uint64_t least, most;
    const char *words;
} field;

static const field fields[] = {{"minute", 0, 59, ""},
                               {"hour", 0, 23, ""},
                               {"day", 1, 31, ""},
                               {"month", 1, 12, "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"},
                               {"weekday", 0, 7, "Sun Mon Tue Wed Thu Fri Sat"}};

static bool read_value(uint64_t *out, wf_span text, const field *f)
{
    *out = f->least;
    for (wf_span words = wf_span_of(f->words), word; wf_split(&words, ' ', &word); ++*out)
        if (wf_compare_folded(word, text) == 0)
            return true;
    return wf_parse_digits(text, 10, out) && *out >= f->least && *out <= f->most;
}

/* Takes off the end of `text` what follows `mark`. Its `ptr` is NULL if there is no mark. */
static wf_span cut_at(wf_span *text, char mark)
{
    const char *found = memchr(text->ptr, mark, text->len);
    if (!found)
        return (wf_span){0};
    wf_span rest = {found + 1, text->len - (size_t)(found - text->ptr) - 1};
    text->len -= rest.len + 1;
    return rest;
}

/* `*`, a value or a range, with an optional step. */
static bool add_part(uint64_t *values, wf_span part, const field *f)
{
    wf_span step = cut_at(&part, '/'), end = cut_at(&part, '-');
    uint64_t first = f->least, last = f->most, size = 1;
    if (step.ptr && (!wf_parse_digits(step, 10, &size) || !size || size > UINT32_MAX))
        return false;
    if (end.ptr || !wf_span_is(part, "*")) {
        if (!read_value(&first, part, f) || (end.ptr && !read_value(&last, end, f)))
            return false;
        last = !end.ptr && !step.ptr ? first : f == &fields[WF_WEEKDAY] && last == 0 && first ? 7 : last;
    }
    for (uint64_t value = first; value <= last; value += size)
        *values |= UINT64_C(1) << (f == &fields[WF_WEEKDAY] ? value % 7 : value);
    return first <= last;
}

int wf_cron_parse(wf_cron *out, wf_arena *arena, const char *text, wf_error *err)
{
    *out = (wf_cron){0};
    size_t count = 0;
    for (const char *at = text; *(at += strspn(at, " \t\n")); at += strcspn(at, " \t\n"))
        if (count++ < WF_CRON_FIELDS)
            out->written[count - 1] = wf_strndup(arena, at, strcspn(at, " \t\n"));
    if (count != WF_CRON_FIELDS)
        return wf_fail(err, WF_EINVAL,
                       "the schedule '%s' needs five fields: minute, hour, day, month and weekday", text);
    for (size_t i = 0; i < WF_CRON_FIELDS; i++) {
        bool valid = !wf_ends_with(out->written[i], ",");
        for (wf_span rest = wf_span_of(out->written[i]), part; wf_split(&rest, ',', &part);)
            valid = valid && add_part(&out->values[i], part, &fields[i]);
        if (!valid)
            return wf_fail(err, WF_ENOTFOUND, "'%s' as a schedule's %s", out->written[i], fields[i].name);
    }
    return WF_OK;
}

/* Unless either starts with `*`, a day need only fit one of the two. */
static bool is_either_day(const wf_cron *table)
{
    return *table->written[WF_DAY] != '*' && *table->written[WF_WEEKDAY] != '*';
}

bool wf_cron_ever_comes(const wf_cron *table)
{
    static const int days[] = {0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    for (int month = 1; month <= 12; month++)
        if (table->values[WF_MONTH] >> month & 1 &&
            table->values[WF_DAY] & ((UINT64_C(2) << days[month]) - 1))
            return true;
    return is_either_day(table);
}

static const char *listed(wf_arena *arena, const wf_cron *table, size_t index, bool by_name)
{
    WF_AUTO_BUF wf_buf list = {0};
    for (size_t value = 0; value <= fields[index].most; value++) {
        if (!(table->values[index] >> value & 1))
            continue;
        wf_buf_puts(&list, list.len ? "," : "");
        if (by_name)
            wf_buf_add(&list, fields[index].words + value * strlen("Sun "), strlen("Sun"));
        else
            wf_buf_printf(&list, "%zu", value);
    }
    return wf_buf_keep(&list, arena);
}

const char *wf_cron_for_cron(wf_arena *arena, const wf_cron *table)
{
    WF_AUTO_BUF wf_buf text = {0};
    for (size_t i = 0; i < WF_CRON_FIELDS; i++) {
        /* Not every cron takes `20/15`, or names in lists and ranges. */
        const char *written = table->written[i];
        bool is_plain =
            *written == '*' || (!written[strspn(written, "0123456789,-")] && !strstr(written, "-0"));
        wf_buf_printf(&text, "%s%s", i ? " " : "", is_plain ? written : listed(arena, table, i, false));
    }
    return wf_buf_keep(&text, arena);
}

void wf_cron_for_systemd(const char *out[2], wf_arena *arena, const wf_cron *table)
{
    const char *parts[WF_CRON_FIELDS];
    for (size_t i = 0; i < WF_CRON_FIELDS; i++)
        parts[i] = wf_streq(table->written[i], "*") ? "*" : listed(arena, table, i, i == WF_WEEKDAY);
    const char *time = wf_format(arena, "%s:%s:00", parts[WF_HOUR], parts[WF_MINUTE]),
               *weekdays = *parts[WF_WEEKDAY] == '*' ? "" : wf_format(arena, "%s ", parts[WF_WEEKDAY]);
    bool either = is_either_day(table);
    out[0] = wf_format(arena, "%s*-%s-%s %s", either ? "" : weekdays, parts[WF_MONTH], parts[WF_DAY], time);
    out[1] = either ? wf_format(arena, "%s*-%s-* %s", weekdays, parts[WF_MONTH], time) : NULL;
}
