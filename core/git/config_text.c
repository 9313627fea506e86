#include "git/config_text.h"

#include "base/buf.h"

const char *wf_git_quoted(wf_arena *arena, const char *text)
{
    WF_AUTO_BUF wf_buf out = {0};
    wf_buf_putc(&out, '"');
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            wf_buf_putc(&out, '\\');
        wf_buf_putc(&out, (char)(*text == '\n' ? ' ' : *text));
    }
    wf_buf_putc(&out, '"');
    return wf_buf_keep(&out, arena);
}
