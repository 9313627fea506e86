/* Prints a night's digest, and sends it to a webhook and a command. */
#include "cli/nightly/internal.h"

#include "api/api.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "net/http.h"
#include "process/child.h"

enum { TIMEOUT_MS = 60000 };

static int post(cli *c, const char *url, const wf_value *notification, wf_error *err)
{
    wf_value *headers = wf_object(&c->arena);
    wf_set_text(&c->arena, headers, "Content-Type", "application/json");
    wf_http_request request = {
        .net = &(wf_net){.env = wf_engine_environment(c->engine), .offline = cli_has(c, "offline")},
        .stop = &(wf_stop){.reason = WF_TIMED_OUT, .time = wf_now() + TIMEOUT_MS},
        .method = "POST",
        .url = url,
        .secret_path = true, /* it is often the password, and errors are mailed */
        .headers = headers,
        .body = wf_http_body_text(wf_span_of(wf_json_text(&c->arena, notification, 0))),
        .retries = 2};
    wf_http_response response;
    WF_TRY(wf_arena_check(&c->arena, err));
    WF_TRY(wf_http_send(&response, &c->arena, &request, err));
    return wf_http_check(&response, err);
}

static int run_command(cli *c, const char *script, const wf_value *notification, wf_error *err)
{
    wf_arena *arena = &c->arena;
    wf_value *variables = wf_object_clone(arena, wf_engine_environment(c->engine));
    wf_set(arena, variables, "WFRUN_STATUS", wf_value_get(notification, "status"));
    wf_set(arena, variables, "WFRUN_SUBJECT", wf_value_get(notification, "subject"));
    wf_set(arena, variables, "WFRUN_RUN", wf_value_get(notification, "run"));
    wf_command command = {.argv = (const char *[]){"/bin/sh", "-c", script, NULL},
                          .env = wf_env_list(arena, variables, ""),
                          .cwd = "/",
                          .search_path = wf_text_at(variables, "PATH")};
    WF_TRY(wf_arena_check(arena, err));

    WF_AUTO_BUF wf_buf output = {0};
    /* A mail program may leave the delivery to a process of its own. */
    wf_helper helper = {.command = &command,
                        .stop = &(wf_stop){.reason = WF_TIMED_OUT, .time = wf_now() + TIMEOUT_MS},
                        .sink = {.write = wf_collect_output, .user = (wf_buf *[]){&output, &output}},
                        .leaves_daemons = true,
                        .input = wf_text_at(notification, "text")};
    wf_child child;
    WF_TRY(wf_run_helper(&child, &helper, err));
    if (child.stopped)
        return wf_fail(err, WF_ESTOPPED, "it did not end within a minute");
    if (!child.code)
        return WF_OK;
    wf_span last = wf_trim(wf_span_of(wf_buf_text(&output)));
    return wf_fail(err, WF_EINVAL, "it exited with status %d%s%s", child.code, last.len ? ": " : "",
                   wf_excerpt(arena, last, 500));
}

/* Sends a notification, which has the keys of the webhook's JSON. */
static void notify(cli *c, const wf_value *notification)
{
    const char *webhook = wf_get_text(wf_engine_settings(c->engine)->notify, "webhook");
    const char *command = wf_get_text(wf_engine_settings(c->engine)->notify, "command");
    wf_error err;
    if (webhook && post(c, webhook, notification, &err) < 0)
        out_notice("the notification's webhook failed: %s", night_plain_text(&c->arena, err.message));
    if (command && run_command(c, command, notification, &err) < 0)
        out_notice("the notification's command failed: %s", night_plain_text(&c->arena, err.message));
}

void night_announce(night *tonight, const char *status, const char *what, const char *body, bool printed)
{
    cli *c = tonight->c;
    wf_arena *arena = &c->arena;
    WF_AUTO_BUF wf_buf line = {0};
    wf_buf_printf(&line, "%.200s: %.200s %s", wf_path_name(c->root), tonight->file, what);
    for (size_t i = 0; i < line.len; i++)
        if ((unsigned char)line.ptr[i] < ' ')
            line.ptr[i] = ' ';
    const char *subject = night_plain_text(arena, wf_buf_text(&line));
    const char *text = wf_format(arena, "%s\n\n%s", subject, night_plain_text(arena, body));
    wf_value *notification = wf_object(arena);
    wf_set_text(arena, notification, "status", status);
    wf_set_text(arena, notification, "subject", subject);
    wf_set_text(arena, notification, "text", text);
    wf_set_text(arena, notification, "root", c->root);
    wf_set_text(arena, notification, "file", tonight->file);
    wf_extend(arena, notification, out_pick(arena, tonight->view.run, "run commit"));
    if (printed)
        out_write(wf_span_of(text));
    out_flush();
    notify(c, notification);
}
