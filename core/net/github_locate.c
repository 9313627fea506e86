/* Finds the API that a run's URL belongs to, and the token that is meant for that. */
#include "net/github.h"

#include "net/libcurl.h"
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

/* Gives the field for the number that follows `word` in a URL's path, or NULL. */
static uint64_t *field_for(wf_github *github, const char *word, bool is_actions)
{
    if (wf_streq(word, "runs"))
        return is_actions ? &github->run : &github->job;
    if (wf_streq(word, "attempts"))
        return &github->attempt;
    if (wf_word_in(word, "job jobs"))
        return &github->job;
    return NULL;
}

/* Reads OWNER/REPO, and then pairs of a word and a number: actions/runs/1/attempts/2/job/3, or the older
 * runs/3. */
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
    size_t first = is_actions ? 3 : 2;
    for (size_t i = first; i + 1 < count; i += 2) {
        uint64_t *number = field_for(github, names[i], is_actions);
        if (!number || !wf_parse_digits(wf_span_of(names[i + 1]), 10, number))
            return false;
    }
    return github->run || github->job;
}

/* Asks gh for the server's token, or gives "". gh would answer with a variable's token whatever the host, so
 * it is not shown those. */
static const char *ask_gh(const wf_github *github)
{
    wf_arena *arena = github->arena;
    const char *argv[] = {"gh", "auth", "token", "--hostname", strstr(github->server, "://") + 3, NULL};
    wf_command command = {.argv = argv,
                          .env = wf_env_list(arena, github->net.env, TOKENS),
                          .cwd = "/",
                          .search_path = wf_text_at(github->net.env, "PATH")};
    wf_stop deadline = {.reason = WF_TIMED_OUT, .time = wf_now() + GH_WAIT_MS};
    WF_AUTO_BUF wf_buf answer = {0};
    wf_error none;
    if (!command.env || wf_capture(&answer, &command, &deadline, &none) < 0)
        return "";
    return wf_buf_keep(&answer, arena);
}

/* Gives the token that the variables have for the server, or "". */
static const char *token_from_variables(const wf_github *github, bool is_public)
{
    if (!github->is_named)
        return "";
    const char *names = "GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN GH_TOKEN GITHUB_TOKEN";
    if (is_public)
        names = "GH_TOKEN GITHUB_TOKEN";
    for (wf_span rest = wf_span_of(names), name; wf_split(&rest, ' ', &name);) {
        const char *token = wf_text_at(github->net.env, wf_strndup(github->arena, name.ptr, name.len));
        if (*token)
            return token;
    }
    return "";
}

static void find_token(wf_github *github, bool is_public)
{
    const char *token = token_from_variables(github, is_public);
    if (!*token && (github->is_named || wf_starts_with(github->server, "https:")))
        token = ask_gh(github);
    wf_span text = wf_trim(wf_span_of(token));
    github->token = NULL;
    if (text.len)
        github->token = wf_strndup(github->arena, text.ptr, text.len);
}

/* Finds the server's API and token. GITHUB_API_URL belongs to GITHUB_SERVER_URL, as in a job. */
static void find_api(wf_github *github)
{
    wf_arena *arena = github->arena;
    const wf_value *env = github->net.env;
    const char *server = github->server;
    const char *host = strstr(server, "://") + 3;
    const char *api = wf_text_at(env, "GITHUB_API_URL");
    const char *usual = wf_text_at(env, "GITHUB_SERVER_URL");
    if (!*usual)
        usual = PUBLIC_SERVER;
    bool is_public = is_same_server(arena, PUBLIC_SERVER, server);
    bool is_usual = is_same_server(arena, usual, server) || is_same_server(arena, api, server);
    github->is_named =
        is_usual || (!is_public && is_same_server(arena, github->home, server)) ||
        is_same_server(arena, wf_format(arena, "https://%s", wf_text_at(env, "GH_HOST")), server);
    if (is_usual && *api) {
        size_t length = strlen(api);
        if (wf_ends_with(api, "/"))
            length--;
        github->api = wf_strndup(arena, api, length);
    } else if (is_public || wf_ends_with(host, ".ghe.com")) {
        github->api = wf_format(arena, "https://api.%s", host);
    } else {
        github->api = wf_format(arena, "%s/api/v3", server);
    }
    find_token(github, is_public);
}

int wf_github_locate(wf_github *github, const char *url, wf_error *err)
{
    wf_arena *arena = github->arena;
    WF_TRY(wf_libcurl_load(err)); /* so that its absence is not blamed on the URL */
    wf_url parsed = {0};
    const char *text = url;
    if (wf_starts_with(url, "github.com/"))
        text = wf_format(arena, "https://%s", url);
    bool is_url = wf_is_http_url(text) && wf_url_parse(&parsed, arena, NULL, text, err) == 0;
    const char *path = NULL;
    if (is_url)
        path = strchr(strstr(parsed.text, "://") + 3, '/');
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
