#include "cli/inspect/report.h"

#include "base/embed.h"
#include "base/file.h"
#include "cli/console/output.h"
#include "cli/inspect/stored.h"
#include "cli/inspect/why.h"

#include <unistd.h>

/* clang-format off */
#define PART(file) EMBED_FILE("core/cli/inspect/page/" file)

EMBED(page_html, PART("page.html"));
EMBED(page_style, PART("base.css") PART("markdown.css") PART("report.css") PART("log.css"));
/* One script, in which a part may use what those before it define. base.js says what each is for. */
EMBED(page_script, PART("base.js") PART("emoji.js") PART("markdown.js") PART("run.js") PART("address.js")
                   PART("graph.js") PART("charts.js") PART("failures.js") PART("terminal.js") PART("log.js")
                   PART("folds.js") PART("log_view.js") PART("log_tools.js") PART("jobs.js") PART("main.js"));
/* clang-format on */

static int write_logs(page_sink *sink, const stored_run *run, wf_error *err)
{
    WF_EACH(job, run->view.jobs) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        const char *path;
        WF_AUTO_FD int fd = -1;
        WF_TRY(stored_open_log(&fd, &path, &scratch, run, job->value, err));
        if (fd >= 0 && page_write_log(sink, (int)wf_number_at(job->value, "job"), fd, err) < 0)
            return wf_wrap(err, "%s", path);
    }
    return WF_OK;
}

/* Writes what stands for one blank of page.html. */
static int fill_blank(page_sink *sink, wf_span blank, void *user, wf_error *err)
{
    stored_run *run = user;
    if (wf_span_is(blank, "logs"))
        return write_logs(sink, run, err);
    const wf_value *all = run_view_value(&run->view);
    WF_TRY(wf_arena_check(&run->view.arena, err));
    return page_write_json(sink, all, err);
}

static int write_report(cli *c, stored_run *run, wf_error *err)
{
    const char *output = cli_value(c, "output");
    page_template page = {
        .html = page_html, .style = page_style, .script = page_script, .fill = fill_blank, .user = run};
    why_annotate(&run->view);
    WF_TRY(page_render_summaries(&run->view, err));
    if (output || !isatty(STDOUT_FILENO))
        return page_save(c, &page, output ? output : "-", err);
    const char *path = wf_path_join(&c->arena, run->folder, "report.html");
    WF_TRY(page_save(c, &page, path, err));
    out_text(wf_span_of(wf_format(&c->arena, "%s\n", path)));
    return WF_OK;
}

int cli_report(cli *c)
{
    return stored_command(c, write_report);
}
