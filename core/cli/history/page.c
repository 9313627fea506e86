/* Writes the history as one HTML page, which the files in page/ draw from its JSON. */
#include "cli/history/history.h"

#include "base/embed.h"

/* clang-format off */
#define BASE(file) EMBED_FILE("core/cli/inspect/page/" file)
#define PART(file) EMBED_FILE("core/cli/history/page/" file)

EMBED(history_html, PART("page.html"));
EMBED(history_style, BASE("base.css") PART("history.css"));
EMBED(history_script, BASE("base.js") PART("plots.js") PART("tests.js") PART("main.js"));
/* clang-format on */

static int fill_blank(page_sink *sink, wf_span blank, void *user, wf_error *err)
{
    (void)blank;
    return history_write_json(sink, user, err);
}

int history_save_page(history_request *request, const char *output, wf_error *err)
{
    page_template page = {.html = history_html,
                          .style = history_style,
                          .script = history_script,
                          .fill = fill_blank,
                          .user = request};
    return page_save(request->c, &page, output, err);
}
