#include "image/reference.h"

#include <arpa/inet.h>
#include <sys/utsname.h>

#define SHA256_PREFIX "sha256:"
#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { MAX_NAME = 255, MAX_TAG = 128 };

static bool is_made_of(const char *text, const char *allowed)
{
    return *text && !text[strspn(text, allowed)];
}

bool wf_is_digest(const char *text)
{
    return text && wf_starts_with(text, SHA256_PREFIX) &&
           strlen(wf_digest_hex(text)) == (size_t)WF_DIGEST_SIZE * 2 &&
           is_made_of(wf_digest_hex(text), DIGITS "abcdef");
}

const char *wf_digest_text(wf_arena *arena, wf_digest digest)
{
    return wf_format(arena, SHA256_PREFIX "%s", digest.hex);
}

const char *wf_digest_of(wf_arena *arena, wf_span bytes)
{
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    wf_hasher_add(&hasher, bytes.ptr, bytes.len);
    return wf_digest_text(arena, wf_hasher_finish(&hasher));
}

const char *wf_digest_hex(const char *digest)
{
    return digest + strnlen(digest, strlen(SHA256_PREFIX));
}

int wf_digest_expect(const char *what, const char *expected, const char *actual, wf_error *err)
{
    if (wf_streq(expected, actual))
        return WF_OK;
    return wf_fail(err, WF_EINVAL, "%s has the wrong digest: expected %s, got %s", what, expected, actual);
}

/* Measures the host in "host", "host:port" or "[address]:port". */
static size_t host_length(wf_span registry)
{
    bool bracketed = registry.len && *registry.ptr == '[';
    const char *end = memchr(registry.ptr, bracketed ? ']' : ':', registry.len);
    if (!end)
        return registry.len;
    size_t length = (size_t)(end - registry.ptr);
    return bracketed ? length + 1 : length;
}

bool wf_registry_is_loopback(wf_span registry)
{
    char host[INET6_ADDRSTRLEN] = "";
    size_t length = host_length(registry);
    if (length >= sizeof host)
        return false;
    if (length < registry.len) {
        wf_span digits = {registry.ptr + length + 1, registry.len - length - 1};
        uint64_t port;
        if (!wf_parse_digits(digits, 10, &port))
            return false;
    }
    memcpy(host, registry.ptr, length);
    unsigned char address[4];
    return wf_equal_folded(host, "localhost") || wf_streq(host, "[::1]") ||
           (inet_pton(AF_INET, host, address) == 1 && address[0] == 127);
}

/* Returns whether the first `length` bytes are a host's name, or an IPv6 address in brackets. */
static bool is_host(const char *text, size_t length)
{
    if (*text == '[')
        return length > 2 && strspn(text + 1, DIGITS "abcdefABCDEF:.") == length - 2 &&
               text[length - 1] == ']';
    return length && strspn(text, DIGITS LOWER UPPER ".-") == length && !strchr(".-", *text);
}

static bool is_registry(const char *text)
{
    size_t length = host_length(wf_span_of(text));
    if (!is_host(text, length))
        return false;
    return !text[length] || (text[length] == ':' && is_made_of(text + length + 1, DIGITS));
}

/* Accepts runs of lower-case letters and digits, joined by `/`, `.`, `_`, `__` or dashes. */
static bool is_repository(const char *text)
{
    for (size_t run; (run = strspn(text, DIGITS LOWER));) {
        text += run;
        if (!*text)
            return true;
        if (*text == '-')
            text += strspn(text, "-");
        else if (wf_starts_with(text, "__"))
            text += 2;
        else if (strchr("/._", *text))
            text++;
    }
    return false;
}

static bool is_tag(const char *text)
{
    return is_made_of(text, DIGITS LOWER UPPER "_.-") && !strchr(".-", *text) && strlen(text) <= MAX_TAG;
}

const char *wf_registry_name(const char *host)
{
    return wf_word_in(host, "index.docker.io registry-1.docker.io") ? WF_DOCKER_HUB : host;
}

/* Takes the registry off the front: a first part that could not be part of a repository's name. */
static const char *take_registry(wf_arena *arena, const char **text)
{
    size_t length = strcspn(*text, "/");
    const char *first = wf_strndup(arena, *text, length);
    if (!(*text)[length] || (!strpbrk(first, ".:" UPPER) && !wf_streq(first, "localhost")))
        return WF_DOCKER_HUB;
    *text += length + 1;
    return wf_registry_name(first);
}

/* Takes a reference apart into *out. Returns what is wrong with it, or NULL. */
static const char *split_reference(wf_image_name *out, wf_arena *arena, const char *text)
{
    const char *digest = strchr(text, '@');
    const char *rest = wf_strndup(arena, text, strcspn(text, "@"));
    const char *registry = take_registry(arena, &rest);
    const char *tag = strchr(rest, ':');
    const char *repository = wf_strndup(arena, rest, strcspn(rest, ":"));
    if (strstr(text, "://"))
        return "it must not have a scheme";
    if (!is_registry(registry))
        return "its registry must be HOST or HOST:PORT";
    if (!is_repository(repository) || strlen(repository) > MAX_NAME)
        return "its repository must be lower-case letters and digits, joined by '/', '.', '_' or '-'";
    if (tag && !is_tag(tag + 1))
        return "its tag must be up to 128 letters, digits, '_', '.' and '-'";
    if (digest && !wf_is_digest(digest + 1))
        return "its digest must be 'sha256:' and 64 hexadecimal digits";
    if (wf_streq(registry, WF_DOCKER_HUB) && !strchr(repository, '/'))
        repository = wf_format(arena, "library/%s", repository);
    const char *version = "latest";
    if (digest)
        version = wf_strdup(arena, digest + 1);
    else if (tag)
        version = tag + 1;
    const char *name = wf_format(arena, "%s/%s%c%s", registry, repository, digest ? '@' : ':', version);
    *out = (wf_image_name){.name = name,
                           .registry = registry,
                           .repository = repository,
                           .version = version,
                           .pinned = digest != NULL};
    return NULL;
}

int wf_image_name_parse(wf_image_name *out, wf_arena *arena, const char *text, wf_error *err)
{
    *out = (wf_image_name){.name = wf_strdup(arena, text)};
    const char *problem = NULL;
    if (!wf_is_digest(text))
        problem = split_reference(out, arena, text);
    WF_TRY(wf_arena_check(arena, err));
    if (problem)
        return wf_fail(err, WF_EINVAL, "'%s' is not an image's name: %s", text, problem);
    return WF_OK;
}

const char *wf_platform_name(wf_arena *arena, const char *os, const char *architecture, const char *variant)
{
    static const char *const aliases[][2] = {{"x86_64 x86-64", "amd64"},     {"aarch64", "arm64"},
                                             {"i386 i486 i586 i686", "386"}, {"armv7l armv8l armhf", "arm"},
                                             {"armv6l", "arm/v6"},           {"loongarch64", "loong64"}};
    for (size_t i = 0; i < WF_COUNT(aliases); i++)
        if (*architecture && wf_word_in(architecture, aliases[i][0]))
            architecture = aliases[i][1];
    const char *whole = wf_format(arena, "%s/%s", architecture, variant);
    bool plain = !*variant || wf_word_in(whole, "amd64/v1 arm64/v8 arm/v7");
    return wf_format(arena, "%s/%s", os, plain ? architecture : whole);
}

int wf_platform_parse(const char **out, wf_arena *arena, const char *text, wf_error *err)
{
    struct utsname machine;
    if (!text && uname(&machine) < 0)
        return wf_fail_errno(err, "find this machine's architecture");
    const char *parts[3] = {"", "", ""};
    const char *whole = text ? text : machine.machine;
    if (!strchr(whole, '/'))
        whole = wf_format(arena, "linux/%s", whole);
    wf_span rest = wf_span_of(whole);
    wf_span piece;
    for (size_t i = 0; i < WF_COUNT(parts) && wf_split(&rest, '/', &piece); i++)
        parts[i] = wf_strndup(arena, piece.ptr, piece.len);
    if (rest.len || !*parts[0] || !*parts[1] || !is_made_of(whole, DIGITS LOWER "/_.-"))
        return wf_fail(err, WF_EINVAL, "'%s' is not a platform such as linux/amd64 or linux/arm/v7", whole);
    *out = wf_platform_name(arena, parts[0], parts[1], parts[2]);
    return wf_arena_check(arena, err);
}

bool wf_platform_serves(const char *offered, const char *wanted)
{
    return wf_starts_with(offered, wanted) && (!offered[strlen(wanted)] || offered[strlen(wanted)] == '/');
}
