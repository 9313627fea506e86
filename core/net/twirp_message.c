#include "net/twirp_message.h"

#include "base/json.h"

/* The largest whole number that a value holds exactly. */
#define MAX_INTEGER ((uint64_t)1 << 53)

static const char *without_underscores(wf_arena *arena, const char *name)
{
    WF_AUTO_BUF wf_buf joined = {0};
    for (const char *c = name; *c; c++) {
        if (*c != '_')
            wf_buf_putc(&joined, *c);
    }
    return wf_buf_keep(&joined, arena);
}

static bool is_text(const wf_value *value)
{
    return wf_kind_of(value) == WF_STRING && strlen(value->text) == value->count;
}

static int read_field(const wf_value **out, wf_arena *arena, const wf_twirp_field *field,
                      const wf_value *given, wf_error *err)
{
    *out = given;
    if (field->type == WF_TWIRP_TEXT && !is_text(given))
        return wf_fail(err, WF_EINVAL, "'%s' must be text", field->name);
    if (field->type == WF_TWIRP_TEXTS) {
        bool are_texts = wf_kind_of(given) == WF_ARRAY;
        WF_EACH(item, given)
            are_texts = are_texts && is_text(item->value);
        if (!are_texts)
            return wf_fail(err, WF_EINVAL, "'%s' must be a list of texts", field->name);
    }
    if (field->type == WF_TWIRP_INTEGER) {
        uint64_t number;
        if (!wf_parse_digits(wf_span_of(wf_to_text(arena, given)), 10, &number) || number > MAX_INTEGER)
            return wf_fail(err, WF_EINVAL, "'%s' must be a whole number from 0 to 2^53", field->name);
        *out = wf_number(arena, (double)number);
    }
    return WF_OK;
}

int wf_twirp_read_json(const wf_value **out, wf_arena *arena, wf_span body, const wf_twirp_field *fields,
                       wf_error *err)
{
    const wf_value *message;
    if (wf_json_parse(&message, arena, body, 0, err) < 0)
        return wf_wrap(err, "the request is not valid JSON");
    if (wf_kind_of(message) != WF_OBJECT)
        return wf_fail(err, WF_EINVAL, "the request must be a JSON object");
    wf_value *known = wf_object(arena);
    for (const wf_twirp_field *field = fields; field < fields + WF_MAX_TWIRP_FIELDS && field->name; field++) {
        const wf_value *given = wf_value_get(message, field->name);
        if (wf_kind_of(given) == WF_NULL) /* the object ignores case */
            given = wf_value_get(message, without_underscores(arena, field->name));
        if (wf_kind_of(given) == WF_NULL)
            continue;
        WF_TRY(read_field(&given, arena, field, given, err));
        wf_set(arena, known, field->name, given);
    }
    *out = known;
    return wf_arena_check(arena, err);
}
