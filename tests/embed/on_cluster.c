/* Sends a workflow from memory to Slurm, with a secret and an action of the host's, and prints what happens.
 * Its argument is the wfrun program; without one it names none. */
#include <wfrun.h>

#include <stdio.h>

static const char workflow[] = "on: push\n"
                               "jobs:\n"
                               "  a:\n"
                               "    runs-on: linux\n"
                               "    steps:\n"
                               "      - run: echo on $SLURMD_NODENAME with ${#WORD} letters\n"
                               "        env: {WORD: '${{ secrets.WORD }}'}\n"
                               "      - uses: acme/notify@v1\n";

static const char *text_at(const wf_value *event, const char *key)
{
    return wf_value_text(wf_value_get(event, key));
}

static int show(const wf_value *event, void *user)
{
    (void)user;
    printf("%s %s%s\n", text_at(event, "type"), text_at(event, "result"), text_at(event, "text"));
    return WF_OK;
}

static int notify(wf_call *call, void *user, wf_error *err)
{
    (void)user;
    return wf_call_print(call, "notified", err);
}

static int run_it(wf_engine *engine, wf_error *err)
{
    wf_options options = {WF_OPTIONS_VERSION, show, .text = workflow, .executor = "slurm",
                          .secrets = (const char *[]){"WORD=hidden", NULL}};
    wf_run *run = NULL;
    int status = wf_run_new(&run, engine, "memory.yml", &options, err);
    if (status == WF_OK)
        status = wf_run_start(run, err);
    for (wf_verdict verdict = WF_RUNNING; status == WF_OK && verdict == WF_RUNNING;)
        status = wf_run_dispatch(&verdict, run, -1, err);
    wf_run_free(run);
    return status;
}

int main(int argc, char **argv)
{
    wf_engine *engine = NULL;
    wf_error err;
    if (wf_engine_new(&engine,
                      &(wf_engine_options){WF_ENGINE_OPTIONS_VERSION, .program = argc > 1 ? argv[1] : NULL},
                      &err) < 0 ||
        wf_engine_add_action(engine, "acme/notify", notify, NULL, &err) < 0 || run_it(engine, &err) < 0)
        puts(err.message);
    wf_engine_free(engine);
    return 0;
}
