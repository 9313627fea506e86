/* From a run's URL to its API, and to the token that is meant for that. */
#include "net/github.h"

#include "net/url.h"
#include "process/child.h"

#define PUBLIC_SERVER "https://github.com"
#define TOKENS "GH_TOKEN GITHUB_TOKEN GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN"

enum { GH_WAIT_MS = 20000, MOST_NAMES = 9 };

static bool is_same_server(wf_arena *arena, const char *a, const char *b)
{
    wf_url first, second;
    wf_error ignored;
    return a && wf_url_parse(&first, arena, NULL, a, &ignored) == 0 &&
           wf_url_parse(&second, arena, NULL, b, &ignored) == 0 &&
           wf_equal_folded(first.origin, second.origin);
}

static bool is_plain(const char *name)
{
    return *name &&
           !name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-")] &&
           !wf_word_in(name, ". ..");
}

/* OWNER/REPO, and then pairs of a word and a number: actions/runs/1/attempts/2/job/3, or the older runs/3. */
static bool read_path(wf_github *github, wf_span path)
{
    const char *names[MOST_NAMES + 1] = {0};
    size_t count = 0;
    for (wf_span name; count < MOST_NAMES && wf_split(&path, '/', &name);)
        if (name.len)
            names[count++] = wf_strndup(github->arena, name.ptr, name.len);
    if (count < 4 || !is_plain(names[0]) || !is_plain(names[1]))
        return false;
    github->repository = wf_format(github->arena, "%s/%s", names[0], names[1]);
    bool is_actions = wf_streq(names[2], "actions");
    for (size_t i = 2 + is_actions; i + 1 < count; i += 2) {
        uint64_t *number = wf_streq(names[i], "runs")         ? (is_actions ? &github->run : &github->job)
                           : wf_streq(names[i], "attempts")   ? &github->attempt
                           : wf_word_in(names[i], "job jobs") ? &github->job
                                                              : NULL;
        if (!number || !wf_parse_digits(wf_span_of(names[i + 1]), 10, number))
            return false;
    }
    return github->run || github->job;
}

/* gh would answer with a variable's token whatever the host, so it is not shown those. */
static const char *ask_gh(const wf_github *github)
{
    wf_arena *arena = github->arena;
    wf_command command = {
        (const char *[]){"gh", "auth", "token", "--hostname", strstr(github->server, "://") + 3, NULL},
        wf_env_list(arena, github->net.env, TOKENS), "/", wf_text_at(github->net.env, "PATH")};
    WF_AUTO_BUF wf_buf answer = {0};
    wf_error none;
    if (!command.env ||
        wf_capture(&answer, &command, &(wf_stop){NULL, WF_TIMED_OUT, NULL, wf_now() + GH_WAIT_MS}, &none) < 0)
        return NULL;
    return wf_buf_keep(&answer, arena);
}

static void find_token(wf_github *github, bool is_public)
{
    const char *names = !github->is_named ? ""
                        : is_public       ? "GH_TOKEN GITHUB_TOKEN"
                                    : "GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN GH_TOKEN GITHUB_TOKEN",
               *token = "";
    for (wf_span rest = wf_span_of(names), name; !*token && wf_split(&rest, ' ', &name);)
        token = wf_text_at(github->net.env, wf_strndup(github->arena, name.ptr, name.len));
    if (!*token && (github->is_named || wf_starts_with(github->server, "https:")))
        token = ask_gh(github);
    wf_span text = wf_trim(wf_span_of(token ? token : ""));
    github->token = text.len ? wf_strndup(github->arena, text.ptr, text.len) : NULL;
}

/* GITHUB_API_URL belongs to GITHUB_SERVER_URL, as in a job. */
static void find_api(wf_github *github)
{
    wf_arena *arena = github->arena;
    const wf_value *env = github->net.env;
    const char *server = github->server, *host = strstr(server, "://") + 3,
               *api = wf_text_at(env, "GITHUB_API_URL"),
               *usual = *wf_text_at(env, "GITHUB_SERVER_URL") ? wf_text_at(env, "GITHUB_SERVER_URL")
                                                              : PUBLIC_SERVER;
    bool is_public = is_same_server(arena, PUBLIC_SERVER, server),
         is_usual = is_same_server(arena, usual, server) || is_same_server(arena, api, server);
    github->is_named =
        is_usual || (!is_public && is_same_server(arena, github->home, server)) ||
        is_same_server(arena, wf_format(arena, "https://%s", wf_text_at(env, "GH_HOST")), server);
    github->api = is_usual && *api ? wf_strndup(arena, api, strlen(api) - wf_ends_with(api, "/"))
                  : is_public || wf_ends_with(host, ".ghe.com") ? wf_format(arena, "https://api.%s", host)
                                                                : wf_format(arena, "%s/api/v3", server);
    find_token(github, is_public);
}

int wf_github_locate(wf_github *github, const char *url, wf_error *err)
{
    wf_arena *arena = github->arena;
    wf_url parsed = {0};
    const char *text = wf_starts_with(url, "github.com/") ? wf_format(arena, "https://%s", url) : url;
    bool is_url = wf_is_http_url(text) && wf_url_parse(&parsed, arena, NULL, text, err) == 0;
    const char *path = is_url ? strchr(strstr(parsed.text, "://") + 3, '/') : NULL;
    if (!path || !read_path(github, (wf_span){path, strcspn(path, "?#")}))
        return wf_fail(
            err, WF_EINVAL,
            "'%s' is not the URL of a run or a job, such as https://github.com/OWNER/REPO/actions/runs/123",
            is_url ? wf_url_shown(arena, text) : url);
    github->server = wf_strndup(arena, parsed.text, (size_t)(path - parsed.text));
    const char *pull = strstr(path, "?pr=");
    if (pull && !wf_parse_digits((wf_span){pull + 4, strcspn(pull + 4, "&#")}, 10, &github->pull))
        github->pull = 0;
    find_api(github);
    return wf_arena_check(arena, err);
}
