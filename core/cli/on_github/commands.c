/* Writes workflow commands for the outer runner. */
#include "cli/on_github/on_github.h"

#include "cli/console/output.h"

/* Appends text in which a percent sign, a line's end and the characters of `special` are written as %XX. */
static void add_escaped(wf_buf *line, const char *text, const char *special)
{
    for (; *text; text++) {
        if (strchr("%\r\n", *text) || strchr(special, *text))
            wf_buf_printf(line, "%%%02X", *text);
        else
            wf_buf_putc(line, *text);
    }
}

void on_github_command(const char *name, const wf_value *properties, const char *data)
{
    WF_AUTO_BUF wf_buf line = {0};
    wf_buf_printf(&line, "::%s", name);
    WF_EACH(property, properties) {
        wf_buf_printf(&line, "%c%s=", property == properties->entries ? ' ' : ',', property->key);
        add_escaped(&line, wf_value_text(property->value), ":,");
    }
    wf_buf_puts(&line, "::");
    add_escaped(&line, data, "");
    wf_buf_putc(&line, '\n');
    if (!line.failed)
        out_write_unguarded((wf_span){line.ptr, line.len});
}
