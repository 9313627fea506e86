/* Which repositories an isolated job gets with the user's git credentials. */
#include "remote/internal.h"

#include "base/pattern.h"
#include "git/repo_info.h"

/* An address in the form in which two spellings of one repository are equal. */
typedef struct location {
    const char *server; /* HOST, with the port of a web URL; "" for a folder */
    const char *path;   /* without slashes around it, or a final .git */
} location;

static const char *without_ending(wf_arena *arena, const char *text, const char *ending)
{
    if (!wf_ends_with(text, ending))
        return text;
    return wf_strndup(arena, text, strlen(text) - strlen(ending));
}

static location location_of(wf_arena *arena, const wf_git_address *address)
{
    location found = {.server = "", .path = address->folder};
    if (!address->folder)
        found = (location){.server = address->host, .path = wf_git_address_path(address)};
    if (address->server)
        found.server = without_ending(arena, strstr(address->server, "://") + strlen("://"), ":443");
    found.path += strspn(found.path, "/");
    found.path = without_ending(arena, without_ending(arena, found.path, "/"), ".git");
    return found;
}

static bool parse_location(location *out, wf_arena *arena, const char *url)
{
    wf_git_address address;
    wf_error ignored;
    if (!url || wf_git_address_parse(&address, arena, url, &ignored) < 0)
        return false;
    *out = location_of(arena, &address);
    return true;
}

static bool is_at(wf_arena *arena, location wanted, const char *url)
{
    location other;
    if (!parse_location(&other, arena, url) || !wf_equal_folded(other.server, wanted.server))
        return false;
    return *wanted.server ? wf_equal_folded(other.path, wanted.path) : wf_streq(other.path, wanted.path);
}

/* Whether it is the origin of a snapshot or of a submodule in that. */
static bool is_origin_in(wf_arena *arena, location wanted, const wf_value *snapshot)
{
    WF_EACH(submodule, wf_value_get(snapshot, "submodules")) {
        if (is_origin_in(arena, wanted, submodule->value))
            return true;
    }
    return is_at(arena, wanted, wf_get_text(snapshot, "origin"));
}

/* Whether it matches a URL, which may have wildcards in its path, or lies below that. */
static bool matches(wf_arena *arena, location wanted, const char *url)
{
    location granted;
    wf_pattern pattern;
    if (!parse_location(&granted, arena, url) || !wf_equal_folded(granted.server, wanted.server) ||
        !wf_pattern_compile(&pattern, arena, wf_span_of(granted.path)))
        return false;
    pattern.ignore_case = *wanted.server;
    return wf_pattern_match(&pattern, wanted.path) & (WF_MATCH_PATH | WF_MATCH_ABOVE);
}

/* Whether a server, or a rule of the user's that rewrites URLs, could take the path for another. */
static bool is_ambiguous(const char *path)
{
    return strstr(path, "../") || wf_ends_with(path, "..") || strpbrk(path, "?#\\") ||
           strcasestr(path, "%2e") || strcasestr(path, "%2f") || strcasestr(path, "%5c");
}

bool wf_remote_is_granted(const wf_fetch_context *fetch, const wf_git_address *address)
{
    wf_arena *arena = fetch->arena;
    const wf_run_config *config = wf_session_config(fetch->session);
    location wanted = location_of(arena, address);
    if (is_ambiguous(wanted.path))
        return false;
    /* The origins in a bundle are its maker's word, and not the user's. */
    bool is_from_bundle = wf_session_remotes(fetch->session)->carried != NULL;
    const char *home = config->github_server;
    if (is_from_bundle) {
        if (is_at(arena, wanted, wf_git_remote_url(arena, config->root, NULL)))
            return true;
    } else {
        if (is_origin_in(arena, wanted, config->snapshot))
            return true;
        home = wf_remote_home(arena, fetch->session);
    }
    WF_EACH(entry, config->repositories) {
        const char *name = wf_value_text(entry->value);
        if (strchr(name, ':') && matches(arena, wanted, name))
            return true;
        if (!strchr(name, ':') && (matches(arena, wanted, wf_path_join(arena, home, name)) ||
                                   matches(arena, wanted, wf_path_join(arena, config->github_server, name))))
            return true;
    }
    return false;
}

const char *wf_remote_how_to_grant(const wf_fetch_context *fetch, const wf_git_address *address)
{
    wf_arena *arena = fetch->arena;
    const char *path = location_of(arena, address).path;
    const char *home = wf_remote_home(arena, fetch->session);
    const char *name = address->url;
    if (address->folder)
        name = wf_format(arena, "file://%s", address->folder);
    else if (wf_git_is_short_name(path) &&
             is_at(arena, location_of(arena, address), wf_path_join(arena, home, path)))
        name = path;
    return wf_format(
        arena,
        "to let a job in the sandbox or a container have it as you do, add `repositories: [\"%s\"]` "
        "to your own settings, ~/.config/wfrun/config.yml",
        name);
}

/* Turns git@HOST:PATH into https://HOST/PATH, as actions/checkout does where it has no key. */
static int prefer_https(wf_git_address *address, const wf_fetch_context *fetch)
{
    wf_arena *arena = fetch->arena;
    if (!wf_starts_with(address->url, wf_format(arena, "git@%s:", address->host)) &&
        !wf_starts_with(address->url, wf_format(arena, "ssh://git@%s/", address->host)))
        return WF_OK;
    const char *path = wf_git_address_path(address);
    return wf_git_address_parse(address, arena,
                                wf_format(arena, "https://%s/%s", address->host, path + strspn(path, "/")),
                                fetch->err);
}

int wf_remote_restrict(wf_mirror_options *options, const wf_fetch_context *fetch, const char *endpoint,
                       bool is_users_url)
{
    wf_git_address *address = &options->address;
    wf_git_address asked = *address;
    if (!fetch->is_isolated)
        return WF_OK;
    if (endpoint) {
        const char *repository =
            without_ending(fetch->arena, without_ending(fetch->arena, endpoint, "/"), "/info/lfs");
        WF_TRY(wf_git_address_parse(&asked, fetch->arena, repository, fetch->err));
    }
    if (asked.folder || wf_remote_is_granted(fetch, &asked))
        return WF_OK;
    if (is_ambiguous(wf_git_address_path(&asked)))
        return wf_fail(
            fetch->err, WF_EINVAL,
            "%s: for a job in the sandbox or a container, write the address without '..', '?', '#', "
            "backslashes, or escaped dots and slashes",
            asked.url);
    options->is_own = false;
    options->login.is_restricted = true;
    options->login.how_to_grant = wf_remote_how_to_grant(fetch, &asked);
    if (is_users_url) {
        address->user = NULL;
        address->password = NULL;
    }
    if (options->login.ssh_key || !wf_git_address_needs_ssh(address))
        return WF_OK;
    return prefer_https(address, fetch);
}

bool wf_remote_call_is_isolated(const wf_run_config *config, const wf_workflow *caller, const wf_job *job)
{
    if (config->isolation)
        return wf_streq(config->isolation, "sandbox");
    return caller->dialect == WF_YAML || wf_streq(wf_get_text(job->document, "isolation"), "sandbox");
}
