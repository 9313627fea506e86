#include "git/mirror/command.h"

#include "process/child.h"

#include <stdlib.h>
#include <unistd.h>

/* These would point git at another repository, make it print credentials, or open a window to ask in. */
#define DROPPED                                                                                              \
    "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY GIT_PREFIX GIT_NAMESPACE "     \
    "GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_SHALLOW_FILE GIT_GRAFT_FILE GIT_QUARANTINE_PATH GIT_CURL_VERBOSE " \
    "SSH_ASKPASS LANGUAGE"
#define PASSWORD_HELPER                                                                                      \
    "!f() { [ \"$1\" != get ] || printf 'username=%s\\npassword=%s\\n' \"$WFRUN_GIT_USER\" "                 \
    "\"$WFRUN_GIT_PASSWORD\"; }; f"

enum { PROGRESS_MS = 5000, MAX_LINE = 400, MAX_CAUSE = 4096 };

typedef struct running {
    const wf_git_call *call;
    wf_arena arena;
    wf_value *env;
    int setting_count;
    int key, hosts;
    wf_stop silence;
    int64_t quiet_ms, next_progress;
    wf_buf *out;
    wf_buf line, cause;
} running;

static void configure(running *r, const char *name, const char *value)
{
    wf_arena *arena = &r->arena;
    wf_set_text(arena, r->env, wf_format(arena, "GIT_CONFIG_KEY_%d", r->setting_count), name);
    wf_set_text(arena, r->env, wf_format(arena, "GIT_CONFIG_VALUE_%d", r->setting_count), value);
    wf_set_text(arena, r->env, "GIT_CONFIG_COUNT", wf_format(arena, "%d", ++r->setting_count));
}

static void make_env(running *r)
{
    static const char *const fixed[][2] = {{"LC_ALL", "C"},
                                           {"GIT_TERMINAL_PROMPT", "0"},
                                           {"SSH_ASKPASS_REQUIRE", "never"},
                                           {"GCM_INTERACTIVE", "never"},
                                           {"GIT_NO_LAZY_FETCH", "1"},
                                           {"GIT_LFS_FORCE_PROGRESS", "1"}};
    /* Packs, unlike loose objects, report their progress and arrive whole or not at all. */
    static const char *const settings[][2] = {{"fetch.unpackLimit", "1"},
                                              {"gc.auto", "0"},
                                              {"maintenance.auto", "false"},
                                              {"fetch.writeCommitGraph", "false"}};
    const wf_git_call *call = r->call;
    r->env = wf_map(&r->arena);
    WF_EACH(entry, call->env) {
        if (!wf_word_in(entry->key, DROPPED) && !wf_starts_with(entry->key, "GIT_TRACE"))
            wf_set(&r->arena, r->env, entry->key, entry->value);
    }
    for (size_t i = 0; i < WF_COUNT(fixed); i++)
        wf_set_text(&r->arena, r->env, fixed[i][0], fixed[i][1]);
    if (!wf_find(r->env, "GIT_ALLOW_PROTOCOL"))
        wf_set_text(&r->arena, r->env, "GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file");
    wf_set_text(&r->arena, r->env, "GIT_DIR", call->folder ? call->folder : "/dev/null");
    r->setting_count = (int)strtol(wf_text_at(call->env, "GIT_CONFIG_COUNT"), NULL, 10);
    for (size_t i = 0; i < WF_COUNT(settings); i++)
        configure(r, settings[i][0], settings[i][1]);
    if (call->folder)
        configure(r, "core.hooksPath", wf_path_join(&r->arena, call->folder, "hooks"));
    for (size_t i = 0; i + 1 < wf_value_count(call->settings); i += 2)
        configure(r, wf_value_text(wf_value_at(call->settings, i)),
                  wf_value_text(wf_value_at(call->settings, i + 1)));
}

/* A helper, unlike a header, is not asked after a redirect to another host. The empty one before it shuts out
 * the user's helpers, which would store the password. */
static int add_password(running *r, const wf_git_login *login, wf_error *err)
{
    if (strpbrk(login->password, "\r\n") || strpbrk(login->user, "\r\n"))
        return wf_fail(err, WF_EINVAL, "the token for %s holds a line break", login->server);
    const char *helper = wf_format(&r->arena, "credential.%s.helper", login->server);
    configure(r, helper, "");
    configure(r, helper, PASSWORD_HELPER);
    wf_set_text(&r->arena, r->env, "WFRUN_GIT_USER", login->user);
    wf_set_text(&r->arena, r->env, "WFRUN_GIT_PASSWORD", login->password);
    return WF_OK;
}

static int open_private_file(running *r, const char *text)
{
    WF_AUTO_FD int fd = wf_memory_file(wf_span_of(wf_format(&r->arena, "%s\n", text ? text : "")));
    return fd < 0 || fchmod(fd, 0600) < 0 ? -1 : wf_take_fd(&fd);
}

static int add_ssh_options(running *r, const wf_git_login *login, wf_error *err)
{
    if ((r->key = open_private_file(r, login->ssh_key)) < 0 ||
        (r->hosts = open_private_file(r, login->known_hosts)) < 0)
        return wf_fail_errno(err, "pass the key to ssh");
    const char *own = wf_get_text(r->env, "GIT_SSH_COMMAND");
    const char *files =
        wf_format(&r->arena, "/proc/%s/fd", wf_path_name(wf_real_path(&r->arena, "/proc/self")));
    WF_AUTO_BUF wf_buf command = {0};
    wf_buf_printf(&command,
                  "%s -o StrictHostKeyChecking=%s -o 'UserKnownHostsFile=%s/%d%s' -o UpdateHostKeys=no",
                  own ? own : "ssh", login->trusts_any_host ? "no" : "yes", files, r->hosts,
                  login->trusts_any_host ? "" : " ~/.ssh/known_hosts");
    wf_buf_puts(&command, " -o ForwardAgent=no"); /* only the workflow may have vouched for this host */
    if (login->ssh_key)
        wf_buf_printf(&command, " -o IdentitiesOnly=yes -i %s/%d", files, r->key);
    wf_set_text(&r->arena, r->env, "GIT_SSH_COMMAND", wf_buf_keep(&command, &r->arena));
    return WF_OK;
}

/* git names the user of a URL when it lacks a password, and that name may be a token. */
static void drop_logins(wf_buf *line)
{
    for (char *host = line->len ? line->ptr : NULL; host && (host = strstr(host, "://"));) {
        host += strlen("://");
        size_t length = strcspn(host, "/ ");
        const char *at = memrchr(host, '@', length);
        bool is_cut = line->len >= MAX_LINE && !host[length];
        size_t dropped = is_cut ? length : at ? (size_t)(at + 1 - host) : 0;
        memmove(host, host + dropped, strlen(host + dropped) + 1);
        line->len -= dropped;
    }
}

static void end_line(running *r)
{
    static const char *const chatter[] = {"From ",
                                          " * ",
                                          "hint: ",
                                          "remote: Total",
                                          "Please make sure you have",
                                          "fatal: Could not read from remote",
                                          "and the repository exists"};
    drop_logins(&r->line);
    const char *line = wf_buf_text(&r->line);
    bool progress = strstr(line, "% (") || strstr(line, "ing objects: "), wanted = !progress && *line;
    for (size_t i = 0; i < WF_COUNT(chatter); i++)
        wanted &= !wf_starts_with(line, chatter[i]);
    if (progress && wf_now() >= r->next_progress) {
        r->next_progress = wf_now() + PROGRESS_MS;
        wf_say(&r->call->messages, false, "%s", line);
    }
    wf_span text = wf_trim(
        wf_span_of(line + (wf_starts_with(line, "fatal: ") || wf_starts_with(line, "error: ") ? 7 : 0)));
    if (wanted && text.len && r->cause.len < MAX_CAUSE)
        wf_buf_printf(&r->cause, "%s%.*s", r->cause.len ? "; " : "", (int)text.len, text.ptr);
    wf_buf_drop(&r->line, r->line.len);
}

static void take_output(void *user, int stream, wf_span bytes)
{
    running *r = user;
    if (r->quiet_ms && wf_now() < r->silence.time)
        r->silence.time = wf_now() + r->quiet_ms;
    if (stream == WF_STDOUT && r->out) {
        wf_buf_add(r->out, bytes.ptr, bytes.len);
        return;
    }
    for (size_t i = 0; i < bytes.len; i++) {
        if (bytes.ptr[i] == '\n' || bytes.ptr[i] == '\r')
            end_line(r);
        else if (r->line.len < MAX_LINE)
            wf_buf_putc(&r->line, bytes.ptr[i]);
    }
}

static bool mentions(const char *text, const char *const *phrases)
{
    for (; *phrases; phrases++)
        if (strcasestr(text, *phrases))
            return true;
    return false;
}

static int explain(const char *cause, wf_error *err)
{
    const char *const local[] = {
        "No space left",        "Disk quota", "File too large", "Read-only file system",
        "is not a git command", "bad config", "unknown option", NULL};
    const char *const login[] = {"Authentication failed",   "could not read Username",
                                 "could not read Password", "error: 401",
                                 "credentials for",         NULL};
    const char *const refusal[] = {"error: 403",
                                   "error: 404",
                                   "' not found",
                                   "Repository not found",
                                   "Permission denied (",
                                   "Host key verification failed",
                                   "not our ref",
                                   "unadvertised object",
                                   "not allowed",
                                   "[404]",
                                   NULL};
    if (mentions(cause, local))
        return wf_fail(err, WF_ESYSTEM, "%s", cause);
    if (mentions(cause, login))
        return wf_fail(
            err, WF_ENOTFOUND,
            "there is no such repository, or it needs other credentials: a token (--secret GITHUB_TOKEN) "
            "or git's credential helper (%s)",
            cause);
    return wf_fail(err, mentions(cause, refusal) ? WF_ENOTFOUND : WF_EUNREACHABLE, "%s",
                   *cause ? cause : "git failed");
}

static int run(running *r, bool with_password, const char *const *args, wf_error *err)
{
    wf_arena *arena = &r->arena;
    const wf_git_login *login = r->call->login;
    make_env(r);
    if (with_password)
        WF_TRY(add_password(r, login, err));
    else if (login && login->name_only)
        configure(r, wf_format(arena, "credential.%s.username", login->server), login->user);
    if (login && (login->ssh_key || login->known_hosts || login->trusts_any_host))
        WF_TRY(add_ssh_options(r, login, err));
    wf_value *words = wf_array(arena);
    wf_push(arena, words, wf_string(arena, "git"));
    for (; *args; args++)
        wf_push(arena, words, wf_string(arena, *args));
    wf_command command = {wf_string_list(arena, words), wf_variable_list(arena, r->env),
                          r->call->folder ? r->call->folder : "/", wf_text_at(r->env, "PATH")};
    WF_TRY(wf_arena_check(arena, err));
    wf_child child = {0};
    int status = wf_run_helper(
        &child, &(wf_helper){&command, &r->silence, {take_output, r}, .input = r->call->input}, err);
    if (status == WF_ENOTFOUND)
        return wf_fail(err, WF_ESYSTEM, "that needs the git program, which is not on the PATH");
    if (status != WF_ESTOPPED)
        WF_TRY(status);
    WF_TRY(wf_stop_fail(r->call->stop, err));
    end_line(r);
    if (child.stopped)
        return wf_fail(err, WF_EUNREACHABLE, "the server stalled: nothing came for %d s",
                       (int)(r->quiet_ms / 1000));
    if (child.code)
        return explain(wf_buf_text(&r->cause), err);
    return r->out ? wf_buf_check(r->out, err) : WF_OK;
}

static int attempt(wf_buf *out, const wf_git_call *call, bool with_password, const char *const *args,
                   wf_error *err)
{
    uint64_t seconds = (uint64_t)call->quiet_seconds, own;
    if (seconds && wf_parse_digits(wf_span_of(wf_text_at(call->env, "GIT_HTTP_LOW_SPEED_TIME")), 10, &own))
        seconds = WF_MIN(own, 86400);
    running r = {call,
                 .key = -1,
                 .hosts = -1,
                 .quiet_ms = (int64_t)seconds * 1000,
                 .next_progress = wf_now() + PROGRESS_MS,
                 .out = out};
    r.silence = (wf_stop){call->stop, WF_KILLED, NULL, seconds ? wf_now() + r.quiet_ms : WF_NEVER};
    if (out)
        wf_buf_free(out);
    int status = run(&r, with_password, args, err);
    wf_close(&r.key);
    wf_close(&r.hosts);
    wf_buf_free(&r.line);
    wf_buf_free(&r.cause);
    wf_arena_free(&r.arena);
    return status;
}

/* Faults that pass. A server that is down or silent is not asked again. */
static bool is_transient(int status, const wf_error *err)
{
    return status == WF_EUNREACHABLE &&
           mentions(err->message,
                    (const char *[]){"error: 5", "error: 429", "RPC failed", "early EOF", "Empty reply",
                                     "transfer closed", "unexpected disconnect", NULL});
}

static int run_with_retries(wf_buf *out, const wf_git_call *call, const char *const *args, wf_error *err)
{
    enum { RETRIES = 2, FIRST_DELAY_MS = 500 };
    bool with_password = call->login && call->login->password && call->login->server;
    int status = attempt(out, call, with_password, args, err);
    if (status == WF_ENOTFOUND && with_password && call->login->is_optional)
        status = attempt(out, call, with_password = false, args, err);
    for (int retry = 0; retry < RETRIES && is_transient(status, err); retry++) {
        wf_say(&call->messages, false, "trying again after: %s", err->message);
        WF_TRY(wf_stop_wait(call->stop, -1, 0, wf_now() + (FIRST_DELAY_MS << retry), err));
        status = attempt(out, call, with_password, args, err);
    }
    return status;
}

static wf_git_failure classify_failure(const char *message)
{
    return (wf_git_failure){.stalled = strstr(message, "stalled") != NULL,
                            .in_transport =
                                strstr(message, "unable to access") || strstr(message, "RPC failed"),
                            .lacks_shallow = strstr(message, "support shallow") != NULL,
                            .unknown_command = strstr(message, "is not a git command") != NULL};
}

int wf_git_run(wf_buf *out, const wf_git_call *call, const char *const *args, wf_error *err)
{
    int status = run_with_retries(out, call, args, err);
    if (status < 0 && call->failure)
        *call->failure = classify_failure(err->message);
    return status;
}
