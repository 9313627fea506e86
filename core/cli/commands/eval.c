/* wfrun eval. */
#include "cli/cli.h"

#include "base/file.h"
#include "base/json.h"
#include "cli/console/output.h"

enum { MAX_CONTEXT = 64 << 20 };

static int evaluate(wf_value **out, cli *c, wf_error *err)
{
    const char *file = cli_value(c, "context");
    WF_AUTO_BUF wf_buf text = {0};
    const char *context = NULL;
    if (file) {
        WF_TRY(wf_read_file(&text, wf_path_resolve(&c->arena, c->cwd, file), MAX_CONTEXT, err));
        WF_TRY(wf_decode_text(&text, err));
        context = wf_buf_text(&text);
    }
    wf_options options;
    WF_TRY(cli_options(&options, c, err));
    return wf_eval(out, c->engine, cli_operand(c, 0), context, &options, err);
}

int cli_eval(cli *c)
{
    WF_AUTO_VALUE wf_value *value = NULL;
    wf_error err;
    if (evaluate(&value, c, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    out_json(value, WF_JSON_INDENT | WF_JSON_GITHUB);
    return 0;
}
