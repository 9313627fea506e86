#include "net/twirp_message.h"

#include "base/json.h"

/* The largest whole number that a value holds exactly. */
#define MAX_INTEGER ((uint64_t)1 << 53)

/* The wire types of Protocol Buffers. */
enum { VARINT = 0, FIXED_64 = 1, DELIMITED = 2, FIXED_32 = 5 };

/* Whether a list of fields goes on at `field`. */
static bool is_listed(const wf_twirp_field *field, const wf_twirp_field *fields)
{
    return field < fields + WF_MAX_TWIRP_FIELDS && field->name;
}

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

/* Checks the fields of a message, which ignores the case of its keys, and leaves the others out. */
static int read_fields(const wf_value **out, wf_arena *arena, const wf_value *message,
                       const wf_twirp_field *fields, wf_error *err)
{
    wf_value *known = wf_object(arena);
    for (const wf_twirp_field *field = fields; is_listed(field, fields); field++) {
        const wf_value *given = wf_value_get(message, field->name);
        if (wf_kind_of(given) == WF_NULL)
            given = wf_value_get(message, without_underscores(arena, field->name));
        if (wf_kind_of(given) == WF_NULL)
            continue;
        WF_TRY(read_field(&given, arena, field, given, err));
        wf_set(arena, known, field->name, given);
    }
    *out = known;
    return wf_arena_check(arena, err);
}

int wf_twirp_read_json(const wf_value **out, wf_arena *arena, wf_span body, const wf_twirp_field *fields,
                       wf_error *err)
{
    const wf_value *message;
    if (wf_json_parse(&message, arena, body, 0, err) < 0)
        return wf_wrap(err, "the request is not valid JSON");
    if (wf_kind_of(message) != WF_OBJECT)
        return wf_fail(err, WF_EINVAL, "the request must be a JSON object");
    return read_fields(out, arena, message, fields, err);
}

static bool take_varint(uint64_t *out, wf_span *rest)
{
    *out = 0;
    for (int shift = 0; shift < 64 && rest->len; shift += 7) {
        unsigned char byte = (unsigned char)rest->ptr[0];
        *rest = (wf_span){rest->ptr + 1, rest->len - 1};
        *out |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Takes a field's value off `rest`: a number for a varint, and else its bytes. */
static bool take_value(const wf_value **out, wf_arena *arena, wf_span *rest, uint64_t wire_type)
{
    uint64_t number = wire_type == FIXED_32 ? 4 : 8;
    bool is_fixed = wire_type == FIXED_32 || wire_type == FIXED_64;
    if (!is_fixed && ((wire_type != VARINT && wire_type != DELIMITED) || !take_varint(&number, rest)))
        return false;
    if (wire_type == VARINT) {
        *out = wf_number(arena, (double)number);
        return true;
    }
    if (number > rest->len)
        return false;
    *out = wf_string_copy(arena, (wf_span){rest->ptr, number});
    *rest = (wf_span){rest->ptr + number, rest->len - number};
    return true;
}

int wf_twirp_read_protobuf(const wf_value **out, wf_arena *arena, wf_span body, const wf_twirp_field *fields,
                           wf_error *err)
{
    wf_value *message = wf_object(arena);
    while (body.len) {
        uint64_t tag;
        const wf_value *value;
        if (!take_varint(&tag, &body) || !take_value(&value, arena, &body, tag & 7))
            return wf_fail(err, WF_EINVAL, "the request is no valid message of Protocol Buffers");
        for (const wf_twirp_field *field = fields; is_listed(field, fields); field++) {
            if (field->number != tag >> 3)
                continue;
            if (field->type == WF_TWIRP_TEXTS && !wf_find(message, field->name))
                wf_set(arena, message, field->name, wf_array(arena));
            if (field->type == WF_TWIRP_TEXTS)
                wf_push(arena, (wf_value *)wf_value_get(message, field->name), value);
            else
                wf_set(arena, message, field->name, value);
        }
    }
    return read_fields(out, arena, message, fields, err);
}

static void put_varint(wf_buf *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        wf_buf_putc(out, (char)(number | 0x80));
    wf_buf_putc(out, (char)number);
}

wf_span wf_twirp_write_protobuf(wf_arena *arena, const wf_value *message, const wf_twirp_field *fields)
{
    WF_AUTO_BUF wf_buf out = {0};
    for (const wf_twirp_field *field = fields; is_listed(field, fields); field++) {
        const char *text = wf_text_at(message, field->name);
        uint64_t number = wf_flag_at(message, field->name);
        if (field->type == WF_TWIRP_TEXT) {
            put_varint(&out, field->number << 3 | DELIMITED);
            put_varint(&out, strlen(text));
            wf_buf_puts(&out, text);
        } else if (field->type == WF_TWIRP_FLAG || wf_parse_digits(wf_span_of(text), 10, &number)) {
            put_varint(&out, field->number << 3 | VARINT);
            put_varint(&out, number);
        }
    }
    return wf_value_span(wf_string_from(arena, &out));
}
