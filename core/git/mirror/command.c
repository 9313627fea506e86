#include "git/mirror/command.h"

#include "git/mirror/restricted.h"
#include "process/child.h"

#include <stdlib.h>
#include <unistd.h>

/* The variables that git is not given. They would point it at another repository, make it print credentials,
 * or open a window to ask in. */
#define DROPPED                                                                                              \
    "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY GIT_PREFIX GIT_NAMESPACE "     \
    "GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_SHALLOW_FILE GIT_GRAFT_FILE GIT_QUARANTINE_PATH GIT_CURL_VERBOSE " \
    "SSH_ASKPASS LANGUAGE"
#define PASSWORD_HELPER                                                                                      \
    "!f() { [ \"$1\" != get ] || printf 'username=%s\\npassword=%s\\n' \"$WFRUN_GIT_USER\" "                 \
    "\"$WFRUN_GIT_PASSWORD\"; }; f"

enum { PROGRESS_MS = 5000, MAX_LINE = 400, MAX_CAUSE = 4096 };

/* One run of git. */
typedef struct git_process {
    const wf_git_call *call;
    wf_arena arena;
    wf_value *env;
    int setting_count;
    int key_fd, hosts_fd; /* files in memory, for ssh */
    wf_stop silence;      /* is put off whenever git says something */
    int64_t quiet_ms, next_progress;
    wf_buf *out;
    wf_buf line, cause;
} git_process;

/* Gives git a setting, through its environment. */
static void configure(git_process *process, const char *name, const char *value)
{
    wf_arena *arena = &process->arena;
    wf_set_text(arena, process->env, wf_format(arena, "GIT_CONFIG_KEY_%d", process->setting_count), name);
    wf_set_text(arena, process->env, wf_format(arena, "GIT_CONFIG_VALUE_%d", process->setting_count), value);
    process->setting_count++;
    wf_set_text(arena, process->env, "GIT_CONFIG_COUNT", wf_format(arena, "%d", process->setting_count));
}

static void make_env(git_process *process)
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
    const wf_git_call *call = process->call;
    process->env = wf_map(&process->arena);
    WF_EACH(entry, call->env) {
        if (!wf_word_in(entry->key, DROPPED) && !wf_starts_with(entry->key, "GIT_TRACE"))
            wf_set(&process->arena, process->env, entry->key, entry->value);
    }
    for (size_t i = 0; i < WF_COUNT(fixed); i++)
        wf_set_text(&process->arena, process->env, fixed[i][0], fixed[i][1]);
    if (!wf_find(process->env, "GIT_ALLOW_PROTOCOL"))
        wf_set_text(&process->arena, process->env, "GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file");
    wf_set_text(&process->arena, process->env, "GIT_DIR", call->folder ? call->folder : "/dev/null");
    process->setting_count = (int)strtol(wf_text_at(call->env, "GIT_CONFIG_COUNT"), NULL, 10);
    for (size_t i = 0; i < WF_COUNT(settings); i++)
        configure(process, settings[i][0], settings[i][1]);
    if (call->folder)
        configure(process, "core.hooksPath", wf_path_join(&process->arena, call->folder, "hooks"));
    for (size_t i = 0; i + 1 < wf_value_count(call->settings); i += 2)
        configure(process, wf_value_text(wf_value_at(call->settings, i)),
                  wf_value_text(wf_value_at(call->settings, i + 1)));
}

/* Gives git the password through a credential helper, which unlike a header is not asked after a redirect to
 * another host. The empty helper before it shuts out the user's, which would store the password. */
static int add_password(git_process *process, const wf_git_login *login, wf_error *err)
{
    if (strpbrk(login->password, "\r\n") || strpbrk(login->user, "\r\n"))
        return wf_fail(err, WF_EINVAL, "the token for %s holds a line break", login->server);
    const char *helper = wf_format(&process->arena, "credential.%s.helper", login->server);
    configure(process, helper, "");
    configure(process, helper, PASSWORD_HELPER);
    wf_set_text(&process->arena, process->env, "WFRUN_GIT_USER", login->user);
    wf_set_text(&process->arena, process->env, "WFRUN_GIT_PASSWORD", login->password);
    return WF_OK;
}

static int open_private_file(git_process *process, const char *text)
{
    WF_AUTO_FD int fd = wf_memory_file(wf_span_of(wf_format(&process->arena, "%s\n", text ? text : "")));
    if (fd < 0 || fchmod(fd, 0600) < 0)
        return -1;
    return wf_take_fd(&fd);
}

static int add_ssh_options(git_process *process, const wf_git_login *login, wf_error *err)
{
    process->key_fd = open_private_file(process, login->ssh_key);
    if (process->key_fd >= 0)
        process->hosts_fd = open_private_file(process, login->known_hosts);
    if (process->key_fd < 0 || process->hosts_fd < 0)
        return wf_fail_errno(err, "pass the key to ssh");
    const char *own = wf_get_text(process->env, "GIT_SSH_COMMAND");
    if (login->is_restricted && login->ssh_key)
        own = "ssh -F /dev/null -o IdentityAgent=none -o PreferredAuthentications=publickey";
    const char *files =
        wf_format(&process->arena, "/proc/%s/fd", wf_path_name(wf_real_path(&process->arena, "/proc/self")));
    const char *strict = "yes";
    const char *user_hosts = " ~/.ssh/known_hosts";
    if (login->trusts_any_host) {
        strict = "no";
        user_hosts = "";
    }
    WF_AUTO_BUF wf_buf command = {0};
    wf_buf_printf(&command,
                  "%s -o StrictHostKeyChecking=%s -o 'UserKnownHostsFile=%s/%d%s' -o UpdateHostKeys=no",
                  own ? own : "ssh", strict, files, process->hosts_fd, user_hosts);
    wf_buf_puts(&command, " -o ForwardAgent=no"); /* only the workflow may have vouched for this host */
    if (login->ssh_key)
        wf_buf_printf(&command, " -o IdentitiesOnly=yes -i %s/%d", files, process->key_fd);
    wf_set_text(&process->arena, process->env, "GIT_SSH_COMMAND", wf_buf_keep(&command, &process->arena));
    return WF_OK;
}

/* Removes the user and password from each URL in a line. git names the user of a URL when it lacks a
 * password, and that name may be a token. */
static void drop_logins(wf_buf *line)
{
    if (!line->len)
        return;
    for (char *host = strstr(line->ptr, "://"); host; host = strstr(host, "://")) {
        host += strlen("://");
        size_t length = strcspn(host, "/ ");
        const char *at = memrchr(host, '@', length);
        bool is_cut = line->len >= MAX_LINE && !host[length];
        size_t dropped = 0;
        if (is_cut)
            dropped = length;
        else if (at)
            dropped = (size_t)(at + 1 - host);
        memmove(host, host + dropped, strlen(host + dropped) + 1);
        line->len -= dropped;
    }
}

/* Whether a line of git's says nothing about why it failed. */
static bool is_noise(const char *line)
{
    static const char *const starts[] = {"From ",
                                         " * ",
                                         "hint: ",
                                         "remote: Total",
                                         "Please make sure you have",
                                         "fatal: Could not read from remote",
                                         "and the repository exists"};
    for (size_t i = 0; i < WF_COUNT(starts); i++)
        if (wf_starts_with(line, starts[i]))
            return true;
    return false;
}

static void add_to_cause(wf_buf *cause, const char *line)
{
    if (wf_starts_with(line, "fatal: ") || wf_starts_with(line, "error: "))
        line += strlen("fatal: ");
    wf_span text = wf_trim(wf_span_of(line));
    if (text.len && cause->len < MAX_CAUSE)
        wf_buf_printf(cause, "%s%.*s", cause->len ? "; " : "", (int)text.len, text.ptr);
}

/* Shows the line that has been gathered as progress, or keeps it for the message of a failure. */
static void end_line(git_process *process)
{
    drop_logins(&process->line);
    const char *line = wf_buf_text(&process->line);
    bool is_progress = strstr(line, "% (") || strstr(line, "ing objects: ");
    if (is_progress && wf_now() >= process->next_progress) {
        process->next_progress = wf_now() + PROGRESS_MS;
        wf_say(&process->call->messages, false, "%s", line);
    }
    if (!is_progress && !is_noise(line))
        add_to_cause(&process->cause, line);
    wf_buf_drop(&process->line, process->line.len);
}

static void take_output(void *user, int stream, wf_span bytes)
{
    git_process *process = user;
    if (process->quiet_ms && wf_now() < process->silence.time)
        process->silence.time = wf_now() + process->quiet_ms;
    if (stream == WF_STDOUT && process->out) {
        wf_buf_add(process->out, bytes.ptr, bytes.len);
        return;
    }
    for (size_t i = 0; i < bytes.len; i++) {
        if (bytes.ptr[i] == '\n' || bytes.ptr[i] == '\r')
            end_line(process);
        else if (process->line.len < MAX_LINE)
            wf_buf_putc(&process->line, bytes.ptr[i]);
    }
}

static bool mentions(const char *text, const char *const *phrases)
{
    for (; *phrases; phrases++)
        if (strcasestr(text, *phrases))
            return true;
    return false;
}

/* Fails with the code that git's words call for. */
static int fail_by_cause(const char *cause, const wf_git_login *used, wf_error *err)
{
    const char *const local[] = {
        "No space left",        "Disk quota", "File too large", "Read-only file system",
        "is not a git command", "bad config", "unknown option", NULL};
    const char *const login[] = {"Authentication failed",   "could not read Username",
                                 "could not read Password", "error: 401",
                                 "credentials for",         NULL};
    const char *const no_access[] = {
        "error: 403",          "error: 404", "' not found", "Repository not found",
        "Permission denied (", "[404]",      NULL};
    const char *const refusal[] = {"Host key verification failed", "not our ref", "unadvertised object",
                                   "not allowed", NULL};
    if (mentions(cause, local))
        return wf_fail(err, WF_ESYSTEM, "%s", cause);
    if (used && used->is_restricted && (mentions(cause, login) || mentions(cause, no_access)))
        return wf_fail(
            err, WF_ENOTFOUND,
            "there is no such repository, or it needs other credentials: pass a token; or, %s (%s)",
            used->how_to_grant, cause);
    if (mentions(cause, login))
        return wf_fail(
            err, WF_ENOTFOUND,
            "there is no such repository, or it needs other credentials: a token (--secret GITHUB_TOKEN) "
            "or git's credential helper (%s)",
            cause);
    if (mentions(cause, no_access) || mentions(cause, refusal))
        return wf_fail(err, WF_ENOTFOUND, "%s", cause);
    return wf_fail(err, WF_EUNREACHABLE, "%s", *cause ? cause : "git failed");
}

static int run(git_process *process, bool with_password, const char *const *args, wf_error *err)
{
    wf_arena *arena = &process->arena;
    const wf_git_login *login = process->call->login;
    make_env(process);
    if (with_password)
        WF_TRY(add_password(process, login, err));
    else if (login && login->name_only)
        configure(process, wf_format(arena, "credential.%s.username", login->server), login->user);
    if (login && (login->ssh_key || login->known_hosts || login->trusts_any_host))
        WF_TRY(add_ssh_options(process, login, err));
    wf_value *words = wf_array(arena);
    wf_push(arena, words, wf_string(arena, "git"));
    for (; *args; args++)
        wf_push(arena, words, wf_string(arena, *args));
    wf_command command = {.argv = wf_string_list(arena, words),
                          .env = wf_variable_list(arena, process->env),
                          .cwd = process->call->folder ? process->call->folder : "/",
                          .search_path = wf_text_at(process->env, "PATH")};
    WF_TRY(wf_arena_check(arena, err));
    wf_child child = {0};
    wf_helper helper = {.command = &command,
                        .stop = &process->silence,
                        .sink = {.write = take_output, .user = process},
                        .input = process->call->input};
    int status = wf_run_helper(&child, &helper, err);
    if (status == WF_ENOTFOUND)
        return wf_fail(err, WF_ESYSTEM, "that needs the git program, which is not on the PATH");
    if (status != WF_ESTOPPED)
        WF_TRY(status);
    WF_TRY(wf_stop_fail(process->call->stop, err));
    end_line(process);
    if (child.stopped)
        return wf_fail(err, WF_EUNREACHABLE, "the server stalled: nothing came for %d s",
                       (int)(process->quiet_ms / 1000));
    if (child.code)
        return fail_by_cause(wf_buf_text(&process->cause), login, err);
    if (!process->out)
        return WF_OK;
    return wf_buf_check(process->out, err);
}

static int attempt(wf_buf *out, const wf_git_call *call, bool with_password, const char *const *args,
                   wf_error *err)
{
    uint64_t seconds = (uint64_t)call->quiet_seconds;
    uint64_t own;
    if (seconds && wf_parse_digits(wf_span_of(wf_text_at(call->env, "GIT_HTTP_LOW_SPEED_TIME")), 10, &own))
        seconds = WF_MIN(own, 86400);
    git_process process = {.call = call,
                           .key_fd = -1,
                           .hosts_fd = -1,
                           .quiet_ms = (int64_t)seconds * 1000,
                           .next_progress = wf_now() + PROGRESS_MS,
                           .out = out};
    process.silence = (wf_stop){.outer = call->stop, .reason = WF_KILLED, .time = WF_NEVER};
    if (seconds)
        process.silence.time = wf_now() + process.quiet_ms;
    if (out)
        wf_buf_free(out);
    int status = run(&process, with_password, args, err);
    wf_close(&process.key_fd);
    wf_close(&process.hosts_fd);
    wf_buf_free(&process.line);
    wf_buf_free(&process.cause);
    wf_arena_free(&process.arena);
    return status;
}

/* Whether a failure may pass by itself. A server that is down or silent is not asked again. */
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
    if (status == WF_ENOTFOUND && with_password && call->login->is_optional) {
        with_password = false;
        status = attempt(out, call, with_password, args, err);
    }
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

/* Replaces a call's variables and settings with those that hold no credentials of the user's. */
static int restrict_call(wf_git_call *call, wf_arena *arena, wf_error *err)
{
    WF_AUTO_BUF wf_buf listed = {0};
    wf_git_call reader = {.env = call->env, .settings = call->settings, .stop = call->stop};
    WF_TRY(attempt(&listed, &reader, false, (const char *[]){"config", "--list", "-z", NULL}, err));
    wf_value *settings = wf_restricted_settings(arena, (wf_span){wf_buf_text(&listed), listed.len},
                                                wf_text_at(call->env, "HOME"));
    for (size_t i = 0; i + 1 < wf_value_count(call->settings); i += 2) {
        if (wf_starts_with(wf_value_text(wf_value_at(call->settings, i)), "url."))
            continue; /* it was in the list */
        wf_push(arena, settings, wf_value_at(call->settings, i));
        wf_push(arena, settings, wf_value_at(call->settings, i + 1));
    }
    call->settings = settings;
    call->env = wf_restricted_env(arena, call->env);
    return wf_arena_check(arena, err);
}

int wf_git_run(wf_buf *out, const wf_git_call *call, const char *const *args, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_git_call effective = *call;
    if (call->login && call->login->is_restricted)
        WF_TRY(restrict_call(&effective, &arena, err));
    int status = run_with_retries(out, &effective, args, err);
    if (status < 0 && call->failure)
        *call->failure = classify_failure(err->message);
    return status;
}
