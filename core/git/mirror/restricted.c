#include "git/mirror/restricted.h"

#include "git/address.h"

#define KEPT_VARIABLES                                                                                       \
    "PATH TMPDIR LD_LIBRARY_PATH GIT_EXEC_PATH GIT_ALLOW_PROTOCOL GIT_PROXY_COMMAND SSL_CERT_FILE "          \
    "SSL_CERT_DIR NIX_SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO GIT_SSL_CAPATH GIT_SSL_NO_VERIFY "         \
    "GIT_SSL_VERSION GIT_SSL_CIPHER_LIST http_proxy https_proxy all_proxy no_proxy HTTP_PROXY HTTPS_PROXY "  \
    "ALL_PROXY NO_PROXY"
#define KEPT_HTTP_SETTINGS                                                                                   \
    "sslcainfo sslcapath sslverify sslbackend sslversion sslcipherlist pinnedpubkey version curloptresolve " \
    "followredirects lowspeedlimit lowspeedtime postbuffer useragent"

wf_value *wf_restricted_env(wf_arena *arena, const wf_value *env)
{
    /* Without a HOME, curl would look up the user's to read its .netrc. */
    static const char *const fixed[][2] = {{"HOME", "/dev/null"},
                                           {"GIT_CONFIG_NOSYSTEM", "1"},
                                           {"KRB5CCNAME", "MEMORY:"},
                                           {"GIT_SSH_COMMAND", "false"}};
    wf_value *kept = wf_map(arena);
    WF_EACH(entry, env) {
        if (wf_word_in(entry->key, KEPT_VARIABLES) || wf_starts_with(entry->key, "GIT_HTTP_") ||
            wf_starts_with(entry->key, "GIT_PROXY_SSL_"))
            wf_set(arena, kept, entry->key, entry->value);
    }
    for (size_t i = 0; i < WF_COUNT(fixed); i++)
        wf_set_text(arena, kept, fixed[i][0], fixed[i][1]);
    return kept;
}

/* Gives the name of a url.BASE.insteadOf without any login in BASE; or NULL if BASE needs ssh. */
static const char *kept_rewrite(wf_arena *arena, const char *name)
{
    const char *start = name + strlen("url.");
    const char *end = strrchr(name, '.');
    if (end <= start)
        return NULL;
    const char *base = wf_strndup(arena, start, (size_t)(end - start));
    if (wf_word_in(base, "https:// http:// git://"))
        return name;
    wf_git_address address;
    wf_error ignored;
    if (wf_git_address_parse(&address, arena, base, &ignored) < 0 || wf_git_address_needs_ssh(&address))
        return NULL;
    return wf_format(arena, "url.%s.insteadof", address.url);
}

/* Gives the name under which a setting is kept, or NULL. */
static const char *kept_name(wf_arena *arena, const char *name)
{
    const char *dot = strrchr(name, '.');
    if (!dot)
        return NULL;
    const char *key = dot + 1;
    if (wf_starts_with(name, "url.") && wf_streq(key, "insteadof"))
        return kept_rewrite(arena, name);
    if (wf_starts_with(name, "http.") &&
        (wf_starts_with(key, "proxy") || wf_word_in(key, KEPT_HTTP_SETTINGS)))
        return name;
    if (wf_starts_with(name, "protocol.") || wf_starts_with(name, "fetch.fsck") ||
        wf_word_in(name, "transfer.fsckobjects safe.directory core.gitproxy"))
        return name;
    return NULL;
}

wf_value *wf_restricted_settings(wf_arena *arena, wf_span listed, const char *home)
{
    wf_value *kept = wf_array(arena);
    for (wf_span entry; wf_split(&listed, '\0', &entry);) {
        const char *text = wf_strndup(arena, entry.ptr, entry.len);
        size_t length = strcspn(text, "\n");
        const char *name = kept_name(arena, wf_strndup(arena, text, length));
        if (!name)
            continue;
        const char *value = text[length] ? text + length + 1 : "true";
        if (wf_starts_with(value, "~/"))
            value = wf_format(arena, "%s%s", home, value + 1);
        wf_push(arena, kept, wf_string(arena, name));
        wf_push(arena, kept, wf_string(arena, value));
    }
    return kept;
}
