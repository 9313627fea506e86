/* Tells the user which grant a failed step may have lacked.
 *
 * The hints are warnings, which go to the summary and not to the job's log, so no step learns from them what
 * this machine has. */
#include "job/internal.h"

#include <errno.h>

/* What ends a path in a message. */
#define DELIMITERS " \t\r\n'\"`:;,()[]<>|&="
/* The part of a line of /proc/net/tcp that says that a port is listened on. */
#define LISTENING ":%04X %0*d:0000 0A"

enum { MAX_HINTS = 3, MAX_LOOKUPS = 200, MAX_TABLE = 64 << 20, IPV4_DIGITS = 8, IPV6_DIGITS = 32 };

/* The search for one step's hints. */
typedef struct search {
    wf_step_run *run;
    wf_job_run *job;
    wf_arena *arena;
    const wf_user_files *files;
    const char *box; /* for messages */
    wf_value *hinted;
    int lookups;
} search;

static bool has_any(wf_arena *arena, wf_span text, const char *const *phrases)
{
    const char *lower = wf_lower_ascii(arena, text);
    for (; *phrases; phrases++)
        if (strstr(lower, *phrases))
            return true;
    return false;
}

static const char *quoted(wf_arena *arena, const char *word)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_shell_quote(&text, word);
    return wf_buf_keep(&text, arena);
}

/* Tells whether to give a hint about something, which is once and for only a few. */
static bool is_new(search *self, const char *subject)
{
    if (wf_find(self->hinted, subject) || wf_value_count(self->hinted) == MAX_HINTS)
        return false;
    wf_set(self->arena, self->hinted, subject, NULL);
    return true;
}

static bool may_hold_credentials(const search *self, const char *real)
{
    static const char *const signs[] = {"/.ssh",    "/.gnupg", "/.aws",       "/.azure",    "/.kube",
                                        "/.docker", "/gcloud", "/.config/gh", "/wfrun/",    "netrc",
                                        "npmrc",    "pypirc",  "/.m2",        "/.gradle",   "credential",
                                        "secret",   "token",   "password",    "keyring",    "/.env",
                                        ".pem",     ".key",    "id_rsa",      "id_ed25519", NULL};
    if (has_any(self->arena, wf_span_of(real), signs) || wf_find(self->files->credentials, real))
        return true;
    const char *in_checkout = wf_path_within(self->files->checkout, real);
    if (in_checkout && *in_checkout)
        return wf_path_within(".git", in_checkout) != NULL;
    return wf_is_private_path(self->arena, self->files, real);
}

static void hint_at_path(search *self, const char *path)
{
    if (!is_new(self, path))
        return;
    const char *grant = quoted(self->arena, path);
    if (may_hold_credentials(self, path))
        wf_job_warn(self->job,
                    "the step '%s' may have failed because %s hides %s. That may hold credentials, and with "
                    "--share %s every step and action could read them; prefer --secret",
                    self->run->name, self->box, path, grant);
    else
        wf_job_warn(self->job, "the step '%s' may have failed because %s hides %s; --share %s shows it",
                    self->run->name, self->box, path, grant);
}

/* Tells whether this machine has `path`, a grant could show it, and the box has nothing at `seen_as`. */
static bool is_hidden(search *self, const char *path, const char *seen_as)
{
    struct stat info;
    if (self->lookups++ > MAX_LOOKUPS || wf_path_within("/proc", path) || wf_path_within("/sys", path) ||
        wf_path_within("/dev", path) || wf_path_within(path, WF_RUNNER_HOME "/work"))
        return false;
    if (stat(path, &info) < 0 || (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode)))
        return false;
    const char *real = wf_real_path(self->arena, path);
    if (wf_is_system_path(self->files, real) || wf_path_within(self->files->state, real))
        return false;
    /* What was in sight is gone because a step has removed it. */
    bool was_shown = !self->job->places.container && wf_is_shown(self->files, real);
    if (wf_streq(path, seen_as) && (was_shown || wf_is_granted(self->arena, self->job, real, false)))
        return false;
    WF_EACH(share, self->job->config->shares) {
        if (wf_streq(wf_value_text(share->value), path))
            return false;
    }
    return wf_fs_stat(&self->job->place->fs, seen_as, true, &info) < 0 && errno == ENOENT;
}

/* Gives what follows the job's home in a path as a script or a message writes it, or NULL. */
static const char *after_home(const char *written)
{
    static const char *const homes[] = {"~/", "$HOME/", WF_RUNNER_HOME "/", "/github/home/"};
    for (size_t i = 0; i < WF_COUNT(homes); i++)
        if (wf_starts_with(written, homes[i]))
            return written + strlen(homes[i]);
    return NULL;
}

/* Hints at one written path, and tells whether it did. The job's home stands for the user's if `with_home`.
 */
static bool check_path(search *self, const char *written, bool with_home)
{
    wf_arena *arena = self->arena;
    const char *relative = after_home(written);
    const char *path = wf_path_resolve(arena, "/", written);
    const char *seen_as = path;
    if (relative) {
        const char *home = wf_text_at(self->job->places.env, "HOME");
        if (!with_home || !self->files->home || *home != '/' || wf_path_within("work", relative))
            return false;
        path = wf_path_resolve(arena, wf_text_at(self->files->env, "HOME"), relative);
        seen_as = wf_path_resolve(arena, home, relative);
    }
    if (!relative && !wf_exists(path)) { /* a file that was to be made */
        path = seen_as = wf_path_parent(arena, path);
        if (wf_is_private_path(arena, self->files, wf_real_path(arena, path)))
            return false;
    }
    if (!is_hidden(self, path, seen_as))
        return false;
    hint_at_path(self, path);
    return true;
}

/* Looks at each path in a line. One with blanks ends at a quote, at ": " or with the line. */
static void check_line(search *self, const char *line, bool with_home)
{
    for (const char *start = line; *start; start++) {
        bool begins_word = start == line || strchr(DELIMITERS, start[-1]) || (start[-1] & 0x80);
        if (!begins_word || (*start != '/' && !after_home(start)))
            continue;
        size_t length = strcspn(start, DELIMITERS);
        size_t with_blanks = strcspn(start, "'\"`:\r");
        const char *longest = wf_strndup(self->arena, start, with_blanks);
        if (with_blanks > length && (after_home(longest) || wf_exists(longest)) &&
            check_path(self, longest, with_home))
            continue;
        const char *word = wf_strndup(self->arena, start, length);
        if (wf_ends_with(word, "’"))
            length -= strlen("’");
        else if (length > 1 && start[length - 1] == '.')
            length--;
        check_path(self, wf_strndup(self->arena, start, length), with_home);
    }
}

/* Looks for a program that a shell has not found in the folders that were dropped from the PATH. */
static void check_command(search *self, const char *line)
{
    const char *end = strstr(line, ": command not found");
    if (!end)
        end = strstr(line, ": not found");
    if (!end || self->job->places.container)
        return;
    const char *start = end;
    while (start > line && start[-1] != ' ')
        start--;
    const char *name = wf_strndup(self->arena, start, (size_t)(end - start));
    if (!*name || strchr(name, '/'))
        return;
    const char *program =
        wf_find_program(self->arena, &wf_host_fs, wf_text_at(self->files->inherited, "PATH"), name);
    if (!program || !is_hidden(self, program, program))
        return;
    const char *folder = wf_path_parent(self->arena, program);
    const char *prefix = wf_path_parent(self->arena, folder);
    bool is_virtualenv = wf_exists(wf_path_join(self->arena, prefix, "pyvenv.cfg"));
    hint_at_path(self, is_virtualenv ? prefix : program);
}

/* Python looks for what `pip install --user` has installed in the home, and so in the job's. */
static void check_user_packages(search *self, const char *output)
{
    const char *local = wf_path_join(self->arena, wf_text_at(self->files->env, "HOME"), ".local");
    const char *packages = wf_path_join(self->arena, local, "lib");
    if (strstr(output, "No module named") && strstr(output, wf_path_join(self->arena, local, "bin/")) &&
        is_hidden(self, packages, WF_RUNNER_HOME "/.local/lib"))
        hint_at_path(self, packages);
}

static void check_output(search *self, const char *output)
{
    static const char *const misses[] = {"no such", "not found", "enoent", "not exist", "n't exist", "cannot",
                                         "can't",   "could not", "unable", "missing",   "failed",    NULL};
    for (wf_span rest = wf_span_of(output), span; wf_split(&rest, '\n', &span);) {
        const char *line = wf_strndup(self->arena, span.ptr, span.len);
        check_line(self, line, has_any(self->arena, span, misses));
        check_command(self, line);
    }
    check_user_packages(self, output);
}

/* Gives the step's script as it is written, and the values of its variables, a line each. */
static const char *written_text(const search *self)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_buf_printf(&text, "%s\n", wf_value_text(self->run->step->run));
    WF_EACH(variable, self->run->env) {
        const char *value = wf_value_text(variable->value);
        if (!wf_streq(variable->key, "PATH"))
            wf_buf_printf(&text, "%s\n", value);
    }
    return wf_buf_keep(&text, self->arena);
}

/* Reads the kernel's tables of this machine's TCP sockets. */
static const char *read_sockets(wf_arena *arena)
{
    WF_AUTO_BUF wf_buf tables = {0};
    wf_error ignored;
    if (wf_read_file(&tables, "/proc/self/net/tcp", MAX_TABLE, &ignored) < 0)
        return "";
    size_t ipv4_length = tables.len;
    if (wf_read_file(&tables, "/proc/self/net/tcp6", MAX_TABLE, &ignored) < 0)
        tables.len = ipv4_length;
    return wf_buf_keep(&tables, arena);
}

static bool has_listener(wf_arena *arena, const char *sockets, const char *port)
{
    uint64_t number;
    return wf_parse_digits(wf_span_of(port), 10, &number) && number <= UINT16_MAX &&
           (strstr(sockets, wf_format(arena, LISTENING, (unsigned)number, IPV4_DIGITS, 0)) ||
            strstr(sockets, wf_format(arena, LISTENING, (unsigned)number, IPV6_DIGITS, 0)));
}

static bool is_granted_port(const search *self, const char *port)
{
    WF_EACH(granted, self->job->config->host_ports) {
        if (wf_streq(wf_to_text(self->arena, granted->value), port))
            return true;
    }
    return false;
}

/* Hints at each port in `text` on which something listens on this machine. */
static void check_ports(search *self, const char *text, const char *sockets)
{
    static const char *const before[] = {":", "port ", "port=", "-p ", "\", ", "', ", "localhost/", "0.1/"};
    const char *lower = wf_lower_ascii(self->arena, wf_span_of(text));
    for (size_t i = 0; i < WF_COUNT(before); i++) {
        for (const char *at = lower; (at = strstr(at, before[i]));) {
            at += strlen(before[i]);
            const char *port = wf_strndup(self->arena, at, strspn(at, "0123456789"));
            if (has_listener(self->arena, sockets, port) && !is_granted_port(self, port) &&
                is_new(self, port))
                wf_job_warn(self->job,
                            "the step '%s' may have failed because port %s of your loopback is out of its "
                            "reach; --host-port %s lets it connect",
                            self->run->name, port, port);
        }
    }
}

static void check_connections(search *self, const char *output, const char *written)
{
    static const char *const refusals[] = {"connection refused", "econnrefused", "failed to connect", NULL};
    static const char *const loopbacks[] = {"localhost", "127.0.0.1", "::1", NULL};
    if (!has_any(self->arena, wf_span_of(output), refusals))
        return;
    const char *sockets = read_sockets(self->arena);
    if (has_any(self->arena, wf_span_of(output), loopbacks))
        check_ports(self, output, sockets);
    if (!wf_value_count(self->hinted) && has_any(self->arena, wf_span_of(written), loopbacks))
        check_ports(self, written, sockets);
}

void wf_hint_at_grants(wf_step_run *run)
{
    wf_job_run *job = run->job;
    if (run->conclusion != WF_FAILURE || run->inherits_result || !job->places.box || !job->place)
        return;
    WF_AUTO_ARENA wf_arena arena = {0};
    search self = {.run = run,
                   .job = job,
                   .arena = &arena,
                   .files = wf_user_files_of(job),
                   .box = job->places.container ? "the container" : "the sandbox",
                   .hinted = wf_map(&arena)};
    if (!self.files)
        return;
    const char *output = wf_value_text(wf_log_tail(&job->log, &arena, run->log_offset));
    const char *written = written_text(&self);
    check_connections(&self, output, written);
    check_output(&self, output);
    if (run->cwd)
        check_path(&self, run->cwd, true);
    if (wf_value_count(self.hinted))
        return;
    /* A test such as `test -f PATH` fails without a word. */
    bool is_silent = wf_starts_with(output, "error: ");
    for (wf_span rest = wf_span_of(written), line; wf_split(&rest, '\n', &line);)
        check_line(&self, wf_strndup(&arena, line.ptr, line.len), is_silent);
}
