#include "base/escapes.h"

size_t wf_escape_length(wf_span text)
{
    if (text.len < 2 || text.ptr[1] == '\n')
        return 1;
    if (text.ptr[1] == '(' && text.len > 2 && text.ptr[2] != '\n') /* as in `tput sgr0` */
        return 3;
    bool is_control_sequence = text.ptr[1] == '[';
    bool is_string = text.ptr[1] && strchr("]P^_X", text.ptr[1]);
    if (!is_control_sequence && !is_string)
        return 2;
    size_t at = 2;
    for (; at < text.len && text.ptr[at] != '\n'; at++) {
        char c = text.ptr[at];
        if (is_control_sequence && c >= '@' && c <= '~')
            return at + 1;
        if (is_string && (c == '\a' || (c == '\\' && text.ptr[at - 1] == '\033')))
            return at + 1;
    }
    return at;
}

wf_span wf_strip_escapes(wf_buf *scratch, wf_span text)
{
    const char *escape = memchr(text.ptr, '\033', text.len);
    if (!escape)
        return text;
    const char *end = text.ptr + text.len;
    const char *at = text.ptr;
    wf_buf_resize(scratch, 0);
    for (; escape; escape = memchr(at, '\033', (size_t)(end - at))) {
        wf_buf_add(scratch, at, (size_t)(escape - at));
        at = escape + wf_escape_length((wf_span){escape, (size_t)(end - escape)});
    }
    wf_buf_add(scratch, at, (size_t)(end - at));
    return (wf_span){wf_buf_text(scratch), scratch->len};
}
