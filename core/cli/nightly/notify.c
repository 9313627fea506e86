/* A night's news, sent to a webhook and a command. */
#include "cli/nightly/nightly.h"

#include "api/private.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "net/http.h"
#include "process/child.h"

enum { PATIENCE_MS = 60000 };

static int post(cli *c, const char *url, const wf_value *news, wf_error *err)
{
    wf_value *headers = wf_object(&c->arena);
    wf_set_text(&c->arena, headers, "Content-Type", "application/json");
    wf_http_request request = {.net = &(wf_net){wf_engine_environment(c->engine), cli_has(c, "offline")},
                               .stop = &(wf_stop){NULL, WF_TIMED_OUT, .time = wf_now() + PATIENCE_MS},
                               .method = "POST",
                               .url = url,
                               .secret_path = true, /* it is often the password, and errors are mailed */
                               .headers = headers,
                               .body = wf_http_body_text(wf_span_of(wf_json_text(&c->arena, news, 0))),
                               .retries = 2};
    wf_http_response response;
    WF_TRY(wf_arena_check(&c->arena, err));
    WF_TRY(wf_http_send(&response, &c->arena, &request, err));
    return wf_http_check(&response, err);
}

static int run_command(cli *c, const char *script, const wf_value *news, wf_error *err)
{
    wf_arena *arena = &c->arena;
    wf_value *variables = wf_object_clone(arena, wf_engine_environment(c->engine));
    wf_set(arena, variables, "WFRUN_STATUS", wf_value_get(news, "status"));
    wf_set(arena, variables, "WFRUN_SUBJECT", wf_value_get(news, "subject"));
    wf_set(arena, variables, "WFRUN_RUN", wf_value_get(news, "run"));
    wf_command command = {(const char *[]){"/bin/sh", "-c", script, NULL}, wf_env_list(arena, variables, ""),
                          "/", wf_text_at(variables, "PATH")};
    WF_TRY(wf_arena_check(arena, err));

    WF_AUTO_BUF wf_buf said = {0};
    /* A mail program may leave the delivery to a process of its own. */
    wf_helper helper = {&command,
                        &(wf_stop){NULL, WF_TIMED_OUT, .time = wf_now() + PATIENCE_MS},
                        {wf_collect_output, (wf_buf *[]){&said, &said}},
                        .leaves_daemons = true,
                        .input = wf_text_at(news, "text")};
    wf_child child;
    WF_TRY(wf_run_helper(&child, &helper, err));
    if (child.stopped)
        return wf_fail(err, WF_ESTOPPED, "it did not end within a minute");
    wf_span last = wf_trim(wf_span_of(wf_buf_text(&said)));
    return child.code ? wf_fail(err, WF_EINVAL, "it exited with status %d%s%s", child.code,
                                last.len ? ": " : "", wf_excerpt(arena, last, 500))
                      : WF_OK;
}

void night_notify(cli *c, const wf_value *news)
{
    const char *webhook = wf_get_text(wf_engine_settings(c->engine)->notify, "webhook"),
               *command = wf_get_text(wf_engine_settings(c->engine)->notify, "command");
    wf_error err;
    if (webhook && post(c, webhook, news, &err) < 0)
        out_fail(0, "the notification's webhook failed: %s", night_plain_text(&c->arena, err.message));
    if (command && run_command(c, command, news, &err) < 0)
        out_fail(0, "the notification's command failed: %s", night_plain_text(&c->arena, err.message));
}
