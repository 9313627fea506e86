#include "git/address.h"

#include "base/path.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

/* Measures the HOST at the start of HOST[:PORT]. An IPv6 address is in brackets. */
static size_t host_length(const char *host)
{
    if (*host == '[')
        return strcspn(host, "]") + 1;
    return strcspn(host, ":");
}

/* Reads [USER[:PASSWORD]@]HOST[:PORT], which the rest of the address follows. Returns whether it is valid. */
static bool read_authority(wf_git_address *out, wf_arena *arena, const char *scheme, wf_span authority)
{
    const char *at = memrchr(authority.ptr, '@', authority.len);
    const char *host = authority.ptr;
    const char *colon = NULL; /* before the password */
    if (at) {
        host = at + 1;
        colon = memchr(authority.ptr, ':', (size_t)(at - authority.ptr));
    }
    size_t length = authority.len - (size_t)(host - authority.ptr);
    out->host = wf_strndup(arena, host, WF_MIN(length, host_length(host)));
    if (wf_word_in(scheme, "http https")) {
        out->server = wf_format(arena, "%s://%.*s", scheme, (int)length, host);
        out->url = wf_format(arena, "%s://%s", scheme, host);
        const char *user_end = colon ? colon : at;
        if (user_end)
            out->user =
                wf_percent_decode(arena, (wf_span){authority.ptr, (size_t)(user_end - authority.ptr)});
        if (colon)
            out->password = wf_percent_decode(arena, (wf_span){colon + 1, (size_t)(at - colon - 1)});
    } else if (colon) {
        out->url = wf_format(arena, "%.*s%s", (int)(colon - out->url), out->url, at);
    }
    return length && *host != '-' && *authority.ptr != '-' && strspn(host, NAME_LETTERS ":[]") >= length;
}

/* Reads a folder, a URL or [USER@]HOST:PATH. Returns whether it is valid. */
static bool read_address(wf_git_address *out, wf_arena *arena, const char *text)
{
    if (*text == '/') {
        out->folder = wf_path_resolve(arena, "/", text);
        return true;
    }
    if (wf_starts_with(text, "file:///")) {
        const char *path = strchr(text, '/');
        out->folder = wf_path_resolve(arena, "/", wf_percent_decode(arena, wf_span_of(path)));
        return true;
    }
    const char *scheme_end = strstr(text, "://");
    if (scheme_end) {
        const char *scheme = wf_strndup(arena, text, (size_t)(scheme_end - text));
        if (!wf_word_in(scheme, "http https ssh git"))
            return false;
        const char *authority = scheme_end + strlen("://");
        return read_authority(out, arena, scheme, (wf_span){authority, strcspn(authority, "/")});
    }
    size_t colon = strcspn(text, ":/");
    if (text[colon] != ':' || !text[colon + 1] || strchr(":-", text[colon + 1]))
        return false;
    return read_authority(out, arena, "ssh", (wf_span){text, colon});
}

static bool has_control_character(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ')
            return true;
    return false;
}

int wf_git_address_parse(wf_git_address *out, wf_arena *arena, const char *text, wf_error *err)
{
    *out = (wf_git_address){.url = text};
    bool valid = read_address(out, arena, text);
    if (out->folder && (strstr(text, "..") || strchr(text, '%'))) /* git must go where `folder` says */
        out->url = out->folder;
    WF_TRY(wf_arena_check(arena, err));
    if (valid && !has_control_character(text))
        return WF_OK;
    const char *shown = out->url;
    if (strstr(text, "://") && strchr(shown, '@'))
        shown = strrchr(shown, '@') + 1;
    return wf_fail(
        err, WF_EINVAL,
        "'%s' is no repository: give OWNER/REPO, an https, http, ssh, git or file URL, USER@HOST:PATH or "
        "an absolute path",
        shown);
}

/* Whether the first `length` bytes, and no more, are a name's letters, and not all of them dots. */
static bool is_name(const char *text, size_t length)
{
    return strspn(text, NAME_LETTERS) == length && strspn(text, ".") < length;
}

bool wf_git_is_short_name(const char *text)
{
    const char *slash = strchr(text, '/');
    return slash && is_name(text, (size_t)(slash - text)) && is_name(slash + 1, strlen(slash + 1));
}

/* Finds where the path starts in an address. */
static size_t path_offset(const char *address)
{
    const char *scheme_end = strstr(address, "://");
    if (scheme_end) {
        const char *authority = scheme_end + strlen("://");
        return (size_t)(authority - address) + strcspn(authority, "/");
    }
    if (*address == '/')
        return 0;
    const char *colon = strchr(address, ':');
    if (colon)
        return (size_t)(colon + 1 - address);
    return strlen(address);
}

bool wf_git_address_needs_ssh(const wf_git_address *address)
{
    return address->host && !address->server && !wf_starts_with(address->url, "git://");
}

const char *wf_git_address_path(const wf_git_address *address)
{
    return address->url + path_offset(address->url);
}

const char *wf_git_address_join(wf_arena *arena, const char *parent, const char *url)
{
    if (!parent || (!wf_starts_with(url, "./") && !wf_starts_with(url, "../")))
        return url;
    size_t start = path_offset(parent);
    const char *path = wf_path_resolve(arena, wf_path_resolve(arena, "/", parent + start), url);
    bool was_relative = !strstr(parent, "://") && parent[start] != '/';
    if (was_relative && *path)
        path++;
    return wf_format(arena, "%.*s%s", (int)start, parent, path);
}
