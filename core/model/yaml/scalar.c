#include "model/yaml/scalar.h"

#include <math.h>

static bool is_one_of(wf_span text, const char *words)
{
    return text.len && wf_word_in(text.ptr, words);
}

static bool read_number(wf_span text, double *out)
{
    uint64_t digits;
    if (is_one_of(text, ".inf .Inf .INF +.inf +.Inf +.INF -.inf -.Inf -.INF"))
        *out = text.ptr[0] == '-' ? -HUGE_VAL : HUGE_VAL;
    else if (is_one_of(text, ".nan .NaN .NAN"))
        *out = (double)NAN;
    else if ((wf_starts_with(text.ptr, "0x") || wf_starts_with(text.ptr, "0o")) &&
             wf_parse_digits((wf_span){text.ptr + 2, text.len - 2}, text.ptr[1] == 'x' ? 16 : 8, &digits))
        *out = (double)digits;
    else
        return wf_parse_decimal(text, out);
    return true;
}

wf_value *wf_yaml_plain_scalar(wf_arena *arena, wf_span text)
{
    double number;
    if (!text.len || is_one_of(text, "~ null Null NULL"))
        return wf_value_new(arena, WF_NULL);
    if (read_number(text, &number))
        return wf_number(arena, number);
    if (!is_one_of(text, "true True TRUE false False FALSE"))
        return wf_string_copy(arena, text);
    wf_value *boolean = wf_value_new(arena, WF_BOOL);
    if (boolean)
        boolean->boolean = (text.ptr[0] | 0x20) == 't';
    return boolean;
}
