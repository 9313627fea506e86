#include "image/credentials.h"

#include "base/base64.h"
#include "base/json.h"
#include "process/child.h"

/* The name under which Docker files Docker Hub's credentials. */
#define HUB_KEY "https://index.docker.io/v1/"

enum { HELPER_MS = 120000 };

typedef struct search {
    wf_arena *arena;
    const wf_images *images;
    const wf_image_name *reference;
} search;

static const char *nonempty_text(const wf_value *object, const char *key)
{
    const char *text = wf_text_at(object, key);
    return *text ? text : NULL;
}

/* Ranks how well a key of a credentials file suits the image; 0 if it does not. Keys are hosts, old ones are
 * URLs, and podman's may go on to a repository. Longer matches rank higher. */
static size_t rank_key(const search *lookup, const char *key)
{
    const char *scheme_end = strstr(key, "://");
    const char *start = scheme_end ? scheme_end + 3 : key;
    size_t length = strcspn(start, "/");
    const char *host = wf_strndup(lookup->arena, start, length);
    if (!wf_equal_folded(wf_registry_name(host), lookup->reference->registry))
        return 0;
    if (scheme_end)
        return 1;
    const char *path = start + length;
    if (*path == '/')
        path++;
    if (*path && !wf_path_within(path, lookup->reference->repository))
        return 0;
    return 2 + strlen(path);
}

static const wf_entry *find_registry(const search *lookup, const wf_value *by_registry)
{
    const wf_entry *best = NULL;
    size_t best_rank = 0;
    WF_EACH(entry, by_registry) {
        if (!entry->key)
            continue;
        size_t rank = rank_key(lookup, entry->key);
        if (rank > best_rank) {
            best = entry;
            best_rank = rank;
        }
    }
    return best;
}

static int read_entry(wf_credentials *out, wf_arena *arena, const wf_entry *entry, wf_error *err)
{
    *out = (wf_credentials){.username = nonempty_text(entry->value, "username"),
                            .password = wf_text_at(entry->value, "password"),
                            .identity_token = nonempty_text(entry->value, "identitytoken")};
    const char *encoded = nonempty_text(entry->value, "auth");
    if (!encoded)
        return WF_OK;
    const char *plain = wf_base64_decode(arena, wf_span_of(encoded));
    WF_TRY(wf_arena_check(arena, err));
    const char *colon = plain ? strchr(plain, ':') : NULL;
    if (!colon)
        return wf_fail(err, WF_EINVAL, "the 'auth' of %s is not USER:PASSWORD in base64", entry->key);
    out->username = wf_strndup(arena, plain, (size_t)(colon - plain));
    out->password = colon + 1;
    return WF_OK;
}

static int run_helper(int *code, wf_buf *output, const search *lookup, const char *program, wf_error *err)
{
    const wf_value *env = lookup->images->net->env;
    wf_command command = {.argv = (const char *[]){program, "get", NULL},
                          .env = wf_env_list(lookup->arena, env, ""),
                          .cwd = "/",
                          .search_path = wf_text_at(env, "PATH")};
    WF_TRY(wf_arena_check(lookup->arena, err));

    WF_AUTO_BUF wf_buf errors = {0};
    const char *registry = lookup->reference->registry;
    wf_stop limit = {.outer = lookup->images->stop, .reason = WF_TIMED_OUT, .time = wf_now() + HELPER_MS};
    wf_helper helper = {.command = &command,
                        .stop = &limit,
                        .sink = {wf_collect_output, (wf_buf *[]){output, &errors}},
                        .leaves_daemons = true,
                        .input = wf_streq(registry, WF_DOCKER_HUB) ? HUB_KEY : registry};
    wf_child child;
    WF_TRY(wf_run_helper(&child, &helper, err));
    *code = child.code;
    return WF_OK;
}

static int ask_helper(wf_credentials *out, const search *lookup, const char *helper, wf_error *err)
{
    const char *program = wf_format(lookup->arena, "docker-credential-%s", helper);
    if (strchr(helper, '/'))
        return wf_fail(err, WF_EINVAL, "'%s' is not the name of a credential helper", helper);
    WF_AUTO_BUF wf_buf output = {0};
    int code;
    WF_TRY(run_helper(&code, &output, lookup, program, err));
    wf_span text = wf_trim(wf_span_of(wf_buf_keep(&output, lookup->arena)));
    if (code && strstr(text.ptr, "credentials not found"))
        return WF_OK;
    if (code) /* its output is then a message, unless it got as far as the secret */
        return wf_fail(err, WF_ESYSTEM, "%s exited with status %d%s%s", program, code, text.len ? ": " : "",
                       wf_excerpt(lookup->arena, (wf_span){text.ptr, strcspn(text.ptr, "{\n")}, 200));
    const wf_value *answer;
    if (wf_json_parse(&answer, lookup->arena, text, 0, err) < 0)
        return wf_fail(err, WF_EINVAL, "%s did not answer in JSON", program);
    if (wf_streq(nonempty_text(answer, "Username"), "<token>"))
        *out = (wf_credentials){.identity_token = nonempty_text(answer, "Secret"), .origin = program};
    else
        *out = (wf_credentials){.username = nonempty_text(answer, "Username"),
                                .password = wf_text_at(answer, "Secret"),
                                .origin = program};
    return WF_OK;
}

static bool has_any(const wf_credentials *credentials)
{
    return credentials->username || credentials->identity_token;
}

static int search_file(wf_credentials *out, const search *lookup, const char *path, wf_error *err)
{
    WF_AUTO_BUF wf_buf text = {0};
    const wf_value *file;
    int status = wf_read_file(&text, path, 16 << 20, err);
    if (status == WF_ENOTFOUND)
        return WF_OK;
    if (status < 0 || !wf_trim(wf_span_of(wf_buf_text(&text))).len)
        return status;
    if (wf_json_parse(&file, lookup->arena, wf_span_of(wf_buf_keep(&text, lookup->arena)), 0, err) < 0)
        return wf_fail(err, WF_EINVAL, "it is not JSON"); /* the parser's message might quote a secret */
    const wf_entry *own = find_registry(lookup, wf_value_get(file, "credHelpers"));
    const char *helper = own ? wf_to_text(lookup->arena, own->value) : wf_text_at(file, "credsStore");
    if (*helper)
        status = ask_helper(out, lookup, helper, err);
    const wf_entry *entry = find_registry(lookup, wf_value_get(file, "auths"));
    if (has_any(out) || !entry)
        return status;
    WF_TRY(read_entry(out, lookup->arena, entry, err));
    out->origin = path;
    if (has_any(out))
        return WF_OK;
    return status;
}

/* Gives the path of `name` in the folder that a variable names, or else in `fallback` under the home folder.
 * Returns NULL if there is neither. */
static const char *locate(const search *lookup, const char *variable, const char *fallback, const char *name)
{
    const wf_value *env = lookup->images->net->env;
    const char *folder = nonempty_text(env, variable);
    const char *home = nonempty_text(env, "HOME");
    if (!folder && home && fallback)
        folder = wf_path_join(lookup->arena, home, fallback);
    if (!folder)
        return NULL;
    return wf_path_join(lookup->arena, folder, name);
}

int wf_credentials_find(wf_credentials *out, wf_arena *arena, const wf_images *images,
                        const wf_image_name *reference, wf_error *err)
{
    const search lookup = {.arena = arena, .images = images, .reference = reference};
    const char *paths[] = {nonempty_text(images->net->env, "REGISTRY_AUTH_FILE"),
                           locate(&lookup, "DOCKER_CONFIG", ".docker", "config.json"),
                           locate(&lookup, "XDG_RUNTIME_DIR", NULL, "containers/auth.json"),
                           locate(&lookup, "XDG_CONFIG_HOME", ".config", "containers/auth.json")};
    for (size_t i = 0; i < WF_COUNT(paths); i++) {
        *out = (wf_credentials){0};
        int status = WF_OK;
        if (paths[i])
            status = search_file(out, &lookup, paths[i], err);
        if (status == WF_OK && has_any(out))
            return wf_arena_check(arena, err);
        if (status < 0 && !wf_stop_check(images->stop))
            wf_say(&images->messages, true, "going on without the credentials of %s: %s", paths[i],
                   err->message);
        WF_TRY(wf_stop_fail(images->stop, err));
    }
    *out = (wf_credentials){0};
    return WF_OK;
}

int wf_credentials_pick(wf_credentials *out, wf_arena *arena, const wf_value *by_registry,
                        const wf_image_name *reference, wf_error *err)
{
    const wf_entry *entry = find_registry(&(search){.arena = arena, .reference = reference}, by_registry);
    *out = (wf_credentials){0};
    if (!entry)
        return WF_OK;
    return read_entry(out, arena, entry, err);
}

const char *wf_credentials_docker_file(wf_arena *arena, const wf_images *images,
                                       const wf_image_name *reference)
{
    const char *home = nonempty_text(images->net->env, "HOME");
    if (!home)
        return NULL;
    const char *path = wf_path_join(arena, home, ".docker/config.json");
    const wf_value *file;
    wf_credentials found;
    wf_error ignored;
    if (wf_json_load(&file, arena, path, &ignored) < 0 ||
        wf_credentials_pick(&found, arena, wf_value_get(file, "auths"), reference, &ignored) < 0)
        return NULL;
    return has_any(&found) ? path : NULL;
}
