/* Runs a workflow that uses a primitive of ours.
 *   cc host.c $(pkg-config --cflags --libs wfrun) -o host && ./host */
#include <stdio.h>
#include <string.h>
#include <wfrun.h>

static const char workflow[] = "local wf = require('wfrun')\n"
                               "local function hello(ctx) print(ctx:greet('world')) end\n"
                               "local job = wf.job('hello', { steps = { wf.step({ run = hello }) } })\n"
                               "return wf.workflow({ jobs = { job } })\n";

/* ctx:greet(name) */
static int greet(wf_call *call, void *user, wf_error *err)
{
    char text[100];
    snprintf(text, sizeof text, "%s, %s", (const char *)user, wf_value_text(wf_call_input(call)));
    return wf_call_return_text(call, text, strlen(text), err);
}

static int show(const wf_value *event, void *out)
{
    const char *type = wf_value_text(wf_value_get(event, "type"));
    if (strcmp(type, "log") == 0)
        fputs(wf_value_text(wf_value_get(event, "text")), out);
    else if (strcmp(type, "fault") == 0)
        fprintf(out, "%s\n", wf_value_text(wf_value_get(event, "message")));
    return 0;
}

int main(void)
{
    char greeting[] = "hello";
    wf_options options = {.version = WF_OPTIONS_VERSION, .on_event = show, .user = stdout, .text = workflow};
    wf_engine *engine = NULL;
    wf_run *run = NULL;
    wf_verdict verdict = WF_RUNNING;
    wf_error err;

    bool ok = wf_engine_new(&engine, NULL, &err) == WF_OK &&
              wf_engine_add_primitive(engine, "greet", greet, greeting, &err) == WF_OK &&
              wf_run_new(&run, engine, "hello.lua", &options, &err) == WF_OK &&
              wf_run_start(run, &err) == WF_OK;
    while (ok && verdict == WF_RUNNING)
        ok = wf_run_dispatch(&verdict, run, -1, &err) == WF_OK;
    if (!ok)
        fprintf(stderr, "host: %s\n", err.message);

    wf_run_free(run);
    wf_engine_free(engine);
    return verdict == WF_PASSED ? 0 : 1;
}
