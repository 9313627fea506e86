/* wfrun convert. */
#include "cli/cli.h"

#include "api/api.h"
#include "cli/console/output.h"
#include "model/convert.h"

static int convert(cli *c, wf_request **request, wf_error *err)
{
    const char *path = cli_operand(c, 0);
    const char *output = cli_value(c, "output");
    wf_options options;
    WF_AUTO_BUF wf_buf text = {0};
    if (wf_ends_with(path, ".lua"))
        return wf_fail(err, WF_EINVAL, "%s is Lua already", path);
    WF_TRY(cli_options(&options, c, err));
    WF_TRY(wf_request_new(request, c->engine, &options, err));
    WF_TRY(wf_request_load(*request, path, false, err));
    WF_TRY(wf_convert(&text, wf_request_workflow(*request), err));
    if (!output) {
        out_write((wf_span){text.ptr, text.len});
        return WF_OK;
    }
    const char *target = wf_path_resolve(&c->arena, c->cwd, output);
    WF_TRY(wf_make_folders(wf_path_parent(&c->arena, target), 0777, err));
    return wf_create_file(target, (wf_span){text.ptr, text.len}, err);
}

int cli_convert(cli *c)
{
    wf_request *request = NULL;
    wf_error err;
    int status = convert(c, &request, &err);
    wf_request_free(request);
    if (status < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    return 0;
}
