#include "net/url.h"

#include "net/libcurl.h"

#include <strings.h>

bool wf_is_http_url(const char *text)
{
    return strncasecmp(text, "http://", 7) == 0 || strncasecmp(text, "https://", 8) == 0;
}

static const char *part_of(wf_arena *arena, CURLU *url, CURLUPart part, unsigned flags)
{
    char *text = NULL;
    if (dl_curl_url_get(url, part, &text, flags) != CURLUE_OK)
        return NULL;
    const char *kept = wf_strdup(arena, text);
    dl_curl_free(text);
    return kept;
}

static CURLUcode read_url(wf_url *out, wf_arena *arena, CURLU *url, const char *base, const char *text)
{
    CURLUcode code = CURLUE_OK;
    if (base)
        code = dl_curl_url_set(url, CURLUPART_URL, base, 0);
    if (code == CURLUE_OK)
        code = dl_curl_url_set(url, CURLUPART_URL, wf_url_escape(arena, text, "!#$%&'()*+,/:;=?@[]"), 0);
    if (code != CURLUE_OK)
        return code;
    out->user = part_of(arena, url, CURLUPART_USER, CURLU_URLDECODE);
    out->password = part_of(arena, url, CURLUPART_PASSWORD, CURLU_URLDECODE);
    dl_curl_url_set(url, CURLUPART_USER, NULL, 0);
    dl_curl_url_set(url, CURLUPART_PASSWORD, NULL, 0);
    out->text = part_of(arena, url, CURLUPART_URL, 0);
    if (!out->text || !wf_is_http_url(out->text))
        return CURLUE_UNSUPPORTED_SCHEME;
    out->origin = wf_format(arena, "%s://%s:%s", part_of(arena, url, CURLUPART_SCHEME, 0),
                            part_of(arena, url, CURLUPART_HOST, 0),
                            part_of(arena, url, CURLUPART_PORT, CURLU_DEFAULT_PORT));
    return CURLUE_OK;
}

int wf_url_parse(wf_url *out, wf_arena *arena, const char *base, const char *text, wf_error *err)
{
    CURLUcode code = CURLUE_UNSUPPORTED_SCHEME;
    if (base || wf_is_http_url(text)) {
        WF_TRY(wf_libcurl_load(err));
        CURLU *url = dl_curl_url();
        if (!url)
            return wf_fail_memory(err);
        code = read_url(out, arena, url, base, text);
        dl_curl_url_cleanup(url);
    }
    if (code == CURLUE_UNSUPPORTED_SCHEME)
        return wf_fail(err, WF_EINVAL, "'%s' is not an http:// or https:// URL", wf_url_shown(arena, text));
    if (code != CURLUE_OK)
        return wf_fail(err, WF_EINVAL, "'%s' is not a valid URL: %s", wf_url_shown(arena, text),
                       dl_curl_url_strerror(code));
    return wf_arena_check(arena, err);
}

/* Gives what follows a URL's "://", or all of a text without one. */
static const char *after_scheme(const char *text)
{
    const char *slashes = strstr(text, "://");
    return slashes ? slashes + strlen("://") : text;
}

const char *wf_url_shown(wf_arena *arena, const char *text)
{
    const char *start = after_scheme(text);
    size_t length = strcspn(start, "/?#");
    const char *at = memrchr(start, '@', length);
    const char *colon = memrchr(start, ':', length);
    /* What stands where a port should, and is none, is a password with an unescaped `/`, `?` or `#` in it. */
    if (!at && colon && *start != '[' && colon + 1 + strspn(colon + 1, "0123456789") < start + length)
        at = strrchr(start, '@');
    const char *host = at ? at + 1 : start;
    return wf_format(arena, "%.*s%.*s", (int)(start - text), text, (int)strcspn(host, "?#"), host);
}

const char *wf_url_server(wf_arena *arena, const char *text)
{
    const char *shown = wf_url_shown(arena, text);
    const char *host = after_scheme(shown);
    return wf_strndup(arena, shown, (size_t)(host - shown) + strcspn(host, "/"));
}

const char *wf_url_escape(wf_arena *arena, const char *text, const char *keep)
{
    WF_AUTO_BUF wf_buf out = {0};
    for (; *text; text++) {
        if (wf_is_letter(*text) || wf_is_digit(*text) || strchr("-._~", *text) || strchr(keep, *text))
            wf_buf_putc(&out, *text);
        else
            wf_buf_printf(&out, "%%%02X", (unsigned char)*text);
    }
    return wf_buf_keep(&out, arena);
}
