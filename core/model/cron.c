#include "model/cron.h"

typedef struct cron_field {
    const char *name;
    uint64_t least, most;
    const char *words; /* the names of its values, from the least */
} cron_field;

static const cron_field fields[] = {{"minute", 0, 59, ""},
                                    {"hour", 0, 23, ""},
                                    {"day", 1, 31, ""},
                                    {"month", 1, 12, "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"},
                                    {"weekday", 0, 7, "Sun Mon Tue Wed Thu Fri Sat"}};

static bool read_value(uint64_t *out, wf_span text, const cron_field *field)
{
    *out = field->least;
    for (wf_span words = wf_span_of(field->words), word; wf_split(&words, ' ', &word); ++*out)
        if (wf_compare_folded(word, text) == 0)
            return true;
    return wf_parse_digits(text, 10, out) && *out >= field->least && *out <= field->most;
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

/* Adds the values of one item of a field's list: `*`, a value or a range, with an optional step. Returns
 * false if it is malformed. */
static bool add_part(uint64_t *values, wf_span part, const cron_field *field)
{
    wf_span step = cut_at(&part, '/');
    wf_span end = cut_at(&part, '-');
    bool is_weekday = field == &fields[WF_WEEKDAY];
    uint64_t first = field->least;
    uint64_t last = field->most;
    uint64_t size = 1;
    if (step.ptr && (!wf_parse_digits(step, 10, &size) || !size || size > UINT32_MAX))
        return false;
    if (end.ptr) {
        if (!read_value(&first, part, field) || !read_value(&last, end, field))
            return false;
        if (is_weekday && last == 0 && first) /* as in Fri-Sun */
            last = 7;
    } else if (!wf_span_is(part, "*")) {
        if (!read_value(&first, part, field))
            return false;
        if (!step.ptr)
            last = first;
    }
    for (uint64_t value = first; value <= last; value += size) {
        uint64_t bit = is_weekday ? value % 7 : value;
        *values |= UINT64_C(1) << bit;
    }
    return first <= last;
}

/* Parses a field's list into a bit for each value. Returns false if it is malformed. */
static bool parse_field(uint64_t *values, const char *text, const cron_field *field)
{
    if (wf_ends_with(text, ","))
        return false;
    for (wf_span rest = wf_span_of(text), part; wf_split(&rest, ',', &part);)
        if (!add_part(values, part, field))
            return false;
    return true;
}

int wf_cron_parse(wf_cron *out, wf_arena *arena, const char *text, wf_error *err)
{
    *out = (wf_cron){0};
    size_t count = 0;
    static const char blanks[] = " \t\n";
    for (const char *at = text + strspn(text, blanks); *at; at += strspn(at, blanks)) {
        size_t length = strcspn(at, blanks);
        if (count < WF_CRON_FIELDS)
            out->written[count] = wf_strndup(arena, at, length);
        count++;
        at += length;
    }
    if (count != WF_CRON_FIELDS)
        return wf_fail(err, WF_EINVAL,
                       "the schedule '%s' needs five fields: minute, hour, day, month and weekday", text);
    for (size_t i = 0; i < WF_CRON_FIELDS; i++) {
        if (!parse_field(&out->values[i], out->written[i], &fields[i]))
            return wf_fail(err, WF_ENOTFOUND, "'%s' as a schedule's %s", out->written[i], fields[i].name);
    }
    return WF_OK;
}

/* Returns whether a date need only fit one of the day and the weekday, as it does unless either starts with
 * `*`. */
static bool is_either_day(const wf_cron *cron)
{
    return *cron->written[WF_DAY] != '*' && *cron->written[WF_WEEKDAY] != '*';
}

bool wf_cron_ever_comes(const wf_cron *cron)
{
    static const int days[] = {0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    for (int month = 1; month <= 12; month++)
        if (cron->values[WF_MONTH] >> month & 1 && cron->values[WF_DAY] & ((UINT64_C(2) << days[month]) - 1))
            return true;
    return is_either_day(cron);
}

/* Formats every value of one field, with commas between: as numbers, or by name. */
static const char *list_values(wf_arena *arena, const wf_cron *cron, size_t index, bool by_name)
{
    WF_AUTO_BUF wf_buf list = {0};
    for (size_t value = 0; value <= fields[index].most; value++) {
        if (!(cron->values[index] >> value & 1))
            continue;
        if (list.len)
            wf_buf_putc(&list, ',');
        if (by_name)
            wf_buf_add(&list, fields[index].words + value * strlen("Sun "), strlen("Sun"));
        else
            wf_buf_printf(&list, "%zu", value);
    }
    return wf_buf_keep(&list, arena);
}

const char *wf_cron_for_cron(wf_arena *arena, const wf_cron *cron)
{
    WF_AUTO_BUF wf_buf text = {0};
    for (size_t i = 0; i < WF_CRON_FIELDS; i++) {
        /* Not every cron takes `20/15`, or names in lists and ranges. */
        const char *written = cron->written[i];
        bool is_plain =
            *written == '*' || (!written[strspn(written, "0123456789,-")] && !strstr(written, "-0"));
        if (!is_plain)
            written = list_values(arena, cron, i, false);
        wf_buf_printf(&text, "%s%s", i ? " " : "", written);
    }
    return wf_buf_keep(&text, arena);
}

void wf_cron_for_systemd(const char *out[2], wf_arena *arena, const wf_cron *cron)
{
    const char *parts[WF_CRON_FIELDS];
    for (size_t i = 0; i < WF_CRON_FIELDS; i++) {
        parts[i] = "*";
        if (!wf_streq(cron->written[i], "*"))
            parts[i] = list_values(arena, cron, i, i == WF_WEEKDAY);
    }
    const char *time = wf_format(arena, "%s:%s:00", parts[WF_HOUR], parts[WF_MINUTE]);
    const char *weekdays = "";
    if (*parts[WF_WEEKDAY] != '*')
        weekdays = wf_format(arena, "%s ", parts[WF_WEEKDAY]);
    if (is_either_day(cron)) {
        out[0] = wf_format(arena, "*-%s-%s %s", parts[WF_MONTH], parts[WF_DAY], time);
        out[1] = wf_format(arena, "%s*-%s-* %s", weekdays, parts[WF_MONTH], time);
    } else {
        out[0] = wf_format(arena, "%s*-%s-%s %s", weekdays, parts[WF_MONTH], parts[WF_DAY], time);
        out[1] = NULL;
    }
}
