#include "git/address.h"

#include "base/path.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

static const char *decode(wf_arena *arena, const char *text, size_t length)
{
    WF_AUTO_BUF wf_buf plain = {0};
    for (size_t i = 0; i < length; i++) {
        bool escape = text[i] == '%' && i + 2 < length && wf_hex_digit(text[i + 1]) >= 0 &&
                      wf_hex_digit(text[i + 2]) >= 0;
        wf_buf_putc(&plain,
                    (char)(escape ? wf_hex_digit(text[i + 1]) * 16 + wf_hex_digit(text[i + 2]) : text[i]));
        i += escape ? 2 : 0;
    }
    return wf_buf_keep(&plain, arena);
}

/* `authority` is [USER[:PASSWORD]@]HOST[:PORT], and the rest of the address follows it. */
static bool read_authority(wf_git_address *out, wf_arena *arena, const char *scheme, wf_span authority)
{
    const char *at = memrchr(authority.ptr, '@', authority.len), *host = at ? at + 1 : authority.ptr;
    size_t length = authority.len - (size_t)(host - authority.ptr);
    const char *colon = at ? memchr(authority.ptr, ':', (size_t)(at - authority.ptr)) : NULL;
    out->host =
        wf_strndup(arena, host, WF_MIN(length, *host == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":")));
    if (wf_word_in(scheme, "http https")) {
        out->server = wf_format(arena, "%s://%.*s", scheme, (int)length, host);
        out->url = wf_format(arena, "%s://%s", scheme, host);
        out->user = at ? decode(arena, authority.ptr, (size_t)((colon ? colon : at) - authority.ptr)) : NULL;
        out->password = colon ? decode(arena, colon + 1, (size_t)(at - colon - 1)) : NULL;
    } else if (colon) {
        out->url = wf_format(arena, "%.*s%s", (int)(colon - out->url), out->url, at);
    }
    return length && *host != '-' && *authority.ptr != '-' && strspn(host, NAME_LETTERS ":[]") >= length;
}

int wf_git_address_parse(wf_git_address *out, wf_arena *arena, const char *text, wf_error *err)
{
    *out = (wf_git_address){text};
    const char *scheme_end = strstr(text, "://");
    const char *scheme = scheme_end ? wf_strndup(arena, text, (size_t)(scheme_end - text)) : "";
    size_t first = strcspn(text, ":/");
    bool valid = true;
    if (*text == '/')
        out->folder = wf_path_resolve(arena, "/", text);
    else if (wf_starts_with(text, "file:///"))
        out->folder =
            wf_path_resolve(arena, "/", decode(arena, strchr(text, '/'), strlen(strchr(text, '/'))));
    else if (scheme_end)
        valid = wf_word_in(scheme, "http https ssh git") &&
                read_authority(out, arena, scheme, (wf_span){scheme_end + 3, strcspn(scheme_end + 3, "/")});
    else
        valid = text[first] == ':' && text[first + 1] && !strchr(":-", text[first + 1]) &&
                read_authority(out, arena, "ssh", (wf_span){text, first});
    if (out->folder && (strstr(text, "..") || strchr(text, '%'))) /* git must go where `folder` says */
        out->url = out->folder;
    for (const char *c = text; *c; c++)
        valid &= (unsigned char)*c >= ' ';
    WF_TRY(wf_arena_check(arena, err));
    if (valid)
        return WF_OK;
    return wf_fail(
        err, WF_EINVAL,
        "'%s' is no repository: give OWNER/REPO, an https, http, ssh, git or file URL, USER@HOST:PATH or "
        "an absolute path",
        scheme_end && strchr(out->url, '@') ? strrchr(out->url, '@') + 1 : out->url);
}

bool wf_git_is_short_name(const char *text)
{
    size_t owner = strspn(text, NAME_LETTERS);
    const char *name = text + owner + (text[owner] == '/');
    return owner > strspn(text, ".") && text[owner] == '/' && !name[strspn(name, NAME_LETTERS)] &&
           name[strspn(name, ".")];
}

const char *wf_git_address_join(wf_arena *arena, const char *parent, const char *url)
{
    if (!parent || (!wf_starts_with(url, "./") && !wf_starts_with(url, "../")))
        return url;
    const char *scheme_end = strstr(parent, "://");
    size_t start = scheme_end       ? (size_t)(scheme_end + 3 - parent) + strcspn(scheme_end + 3, "/")
                   : *parent == '/' ? 0
                                    : strcspn(parent, ":") + (strchr(parent, ':') != NULL);
    const char *path = wf_path_resolve(arena, wf_path_resolve(arena, "/", parent + start), url);
    return wf_format(arena, "%.*s%s", (int)start, parent,
                     path + (!scheme_end && *path && parent[start] != '/'));
}
