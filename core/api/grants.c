#include "api/grants.h"

#include "api/internal.h"

#include <errno.h>

#define RUNNER_WORK "/home/runner/work"

enum { MAX_PORT = 65535 };

const wf_schema wf_host_ports_schema = {.kinds = WF_IS_SCALAR | WF_IS_LIST, .item = &wf_text_schema};

/* Gives a setting that may be one item or a list of them as a list. */
static const wf_value *items_of(wf_arena *arena, const wf_value *document, const char *key)
{
    const wf_value *value = wf_value_get(document, key);
    if (!value || value->kind == WF_ARRAY)
        return value;
    wf_value *list = wf_array(arena);
    wf_push(arena, list, value);
    return list;
}

/* Gives the port that `text` names, or 0. */
static unsigned parse_port(const char *text)
{
    uint64_t port;
    if (!wf_parse_digits(wf_span_of(text), 10, &port) || port > MAX_PORT)
        return 0;
    return (unsigned)port;
}

/* Gives the setting's paths made absolute, each with the position at which it is written. */
static const wf_value *read_paths(wf_diagnostics *diagnostics, const wf_value *document, const char *key,
                                  const char *home)
{
    wf_arena *arena = diagnostics->arena;
    wf_value *paths = wf_array(arena);
    const wf_value *items = items_of(arena, document, key);
    WF_EACH(item, items) {
        const char *text = wf_value_text(item->value);
        if (wf_streq(text, "~") || wf_starts_with(text, "~/"))
            text = wf_format(arena, "%s%s", home, text + 1);
        if (*text != '/') {
            wf_diagnose(diagnostics, wf_pos_of(item->value),
                        "'%s' needs a path that starts with / or ~/, not '%s'", key, text);
            continue;
        }
        wf_value *path = wf_string(arena, wf_path_resolve(arena, "/", text));
        if (path)
            path->pos = wf_pos_of(item->value);
        wf_push(arena, paths, path);
    }
    return paths;
}

static const wf_value *read_ports(wf_diagnostics *diagnostics, const wf_value *document)
{
    wf_arena *arena = diagnostics->arena;
    wf_value *ports = wf_array(arena);
    const wf_value *items = items_of(arena, document, "host-ports");
    WF_EACH(item, items) {
        const char *text = wf_to_text(arena, item->value);
        if (parse_port(text))
            wf_push(arena, ports, wf_number(arena, parse_port(text)));
        else
            wf_diagnose(diagnostics, wf_pos_of(item->value),
                        "'host-ports' needs port numbers from 1 to %d, not '%s'", MAX_PORT, text);
    }
    return ports;
}

/* Tells whether `text` is OWNER/REPO, or a URL in either of git's forms. */
static bool names_repositories(const char *text)
{
    if (text[strcspn(text, " \t\n")])
        return false;
    if (strchr(text, ':'))
        return true;
    const char *slash = strchr(text, '/');
    return slash && slash != text && slash[1] && !strchr(slash + 1, '/') && !strchr(text, '@');
}

static const wf_value *read_repositories(wf_diagnostics *diagnostics, const wf_value *document)
{
    const wf_value *items = items_of(diagnostics->arena, document, "repositories");
    WF_EACH(item, items) {
        if (!names_repositories(wf_value_text(item->value)))
            wf_diagnose(diagnostics, wf_pos_of(item->value),
                        "'repositories' needs OWNER/REPO, a pattern such as OWNER/*, or a URL, not '%s'",
                        wf_value_text(item->value));
    }
    return items;
}

static const wf_value *read_lasting_caches(wf_diagnostics *diagnostics, const wf_value *document,
                                           const char *home)
{
    const wf_value *folders = read_paths(diagnostics, document, "lasting-caches", home);
    WF_EACH(folder, folders) {
        const char *path = wf_value_text(folder->value);
        if (strchr(path, '*') && !wf_exists(path))
            wf_diagnose(diagnostics, wf_pos_of(folder->value),
                        "'lasting-caches' takes no patterns such as '%s'; a folder stands for all the "
                        "repositories below it",
                        path);
    }
    return folders;
}

void wf_read_grant_settings(wf_engine *engine, wf_diagnostics *diagnostics, const wf_value *document)
{
    const char *home = wf_text_at(engine->environment, "HOME");
    engine->settings.shares = read_paths(diagnostics, document, "share", home);
    engine->settings.mounts = read_paths(diagnostics, document, "mounts", home);
    engine->settings.host_ports = read_ports(diagnostics, document);
    engine->settings.repositories = read_repositories(diagnostics, document);
    engine->settings.lasting_caches = read_lasting_caches(diagnostics, document, home);
}

bool wf_grants_lasting_caches(const wf_engine *engine)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_EACH(folder, engine->settings.lasting_caches) {
        const char *granted = wf_real_path(&arena, wf_value_text(folder->value));
        if (wf_path_within(granted, wf_real_path(&arena, engine->root)))
            return !arena.failed;
    }
    return false;
}

/* One way to grant paths. */
typedef struct grant_kind {
    const char *flag, *setting;
    bool is_writable;
} grant_kind;

/* Tells whether mounting `path` would hide the folders in which a job works. */
static bool covers_job(const wf_values_reader *reader, const char *path)
{
    const char *name = wf_path_name(reader->engine->root);
    return wf_path_within(path, RUNNER_WORK "/_temp") ||
           wf_path_within(path, wf_format(reader->arena, RUNNER_WORK "/%s/%s", name, name));
}

/* Fails unless the absolute `path` can be granted. `remedy` says what to do if it is missing. */
static int check_path(wf_values_reader *reader, const grant_kind *kind, const char *path, const char *remedy)
{
    struct stat info;
    if (stat(path, &info) < 0) {
        if (errno == ENOENT || errno == ENOTDIR)
            return wf_fail(reader->err, WF_ENOTFOUND, "there is no such folder or file; %s", remedy);
        return wf_fail_errno(reader->err, "reach it");
    }
    const char *real = wf_real_path(reader->arena, path);
    if (covers_job(reader, path) || covers_job(reader, real))
        return wf_fail(reader->err, WF_EINVAL,
                       "it would cover the job's own folders in " RUNNER_WORK
                       "; name the folders in it that jobs need");
    if (kind->is_writable)
        return WF_OK;
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return wf_fail(
            reader->err, WF_EINVAL,
            "only a folder or a plain file can be shared; --mount passes a socket, pipe or device on");
    if (wf_path_within("/proc", real) || wf_path_within("/sys", real) || wf_streq(real, "/dev"))
        return wf_fail(reader->err, WF_EINVAL,
                       "a job has a /proc, /sys and /dev of its own; --device gives it a device");
    return WF_OK;
}

static void add_once(wf_arena *arena, wf_value *list, const wf_value *item)
{
    WF_EACH(earlier, list) {
        if (wf_streq(wf_to_text(arena, earlier->value), wf_to_text(arena, item)))
            return;
    }
    wf_push(arena, list, item);
}

static int add_paths(wf_value *out, wf_values_reader *reader, const grant_kind *kind,
                     const wf_value *settings, const char *const *arguments)
{
    wf_arena *arena = reader->arena;
    WF_EACH(item, settings) {
        const char *path = wf_value_text(item->value);
        if (check_path(reader, kind, path, "create it, or take it out of the setting") < 0)
            return wf_wrap(reader->err, "%s: '%s' names %s", wf_pos_text(arena, wf_pos_of(item->value)),
                           kind->setting, path);
        add_once(arena, out, item->value);
    }
    for (; arguments && *arguments; arguments++) {
        if (!**arguments)
            return wf_fail(reader->err, WF_EINVAL, "--%s needs a path, but its argument is empty",
                           kind->flag);
        const char *path = wf_path_resolve(arena, reader->engine->cwd, *arguments);
        if (check_path(reader, kind, path, "create it, or correct the path") < 0)
            return wf_wrap(reader->err, "--%s %s", kind->flag, *arguments);
        add_once(arena, out, wf_string(arena, path));
    }
    return WF_OK;
}

int wf_read_grants(wf_values_reader *reader, const wf_options *options)
{
    static const grant_kind share = {.flag = "share", .setting = "share"};
    static const grant_kind mount = {.flag = "mount", .setting = "mounts", .is_writable = true};
    const wf_settings *settings = &reader->engine->settings;
    wf_run_values *given = reader->given;
    WF_TRY(add_paths(given->shares, reader, &share, settings->shares, options->shares));
    WF_TRY(add_paths(given->mounts, reader, &mount, settings->mounts, options->mounts));
    WF_EACH(port, settings->host_ports)
        add_once(reader->arena, given->host_ports, port->value);
    for (const char *const *text = options->host_ports; text && *text; text++) {
        if (!parse_port(*text))
            return wf_fail(reader->err, WF_EINVAL, "--host-port needs a port number from 1 to %d, not '%s'",
                           MAX_PORT, *text);
        add_once(reader->arena, given->host_ports, wf_number(reader->arena, parse_port(*text)));
    }
    return WF_OK;
}
