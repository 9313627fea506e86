#include "image/credentials.h"

#include "base/json.h"
#include "process/child.h"

#include <openssl/evp.h>

/* The name under which Docker files Docker Hub's credentials. */
#define HUB_KEY "https://index.docker.io/v1/"

enum { HELPER_MS = 120000 };

typedef struct search {
    wf_arena *arena;
    const wf_images *images;
    const wf_image_name *reference;
} search;

static const char *filled(const wf_value *object, const char *key)
{
    const char *text = wf_text_at(object, key);
    return *text ? text : NULL;
}

/* Keys are hosts, old ones are URLs, and podman's may go on to a repository. Longer matches rank higher. */
static size_t rank_key(const search *s, const char *key)
{
    const char *scheme_end = strstr(key, "://"), *start = scheme_end ? scheme_end + 3 : key;
    size_t length = strcspn(start, "/");
    const char *host = wf_strndup(s->arena, start, length), *path = start + length + (start[length] == '/');
    if (!wf_equal_folded(wf_registry_name(host), s->reference->registry))
        return 0;
    if (scheme_end || !*path)
        return scheme_end ? 1 : 2;
    return wf_path_within(path, s->reference->repository) ? 2 + strlen(path) : 0;
}

static const wf_entry *find_registry(const search *s, const wf_value *by_registry)
{
    const wf_entry *best = NULL;
    size_t best_rank = 0;
    WF_EACH(entry, by_registry) {
        size_t rank = entry->key ? rank_key(s, entry->key) : 0;
        if (rank > best_rank) {
            best = entry;
            best_rank = rank;
        }
    }
    return best;
}

static int read_entry(wf_credentials *out, wf_arena *arena, const wf_entry *entry, wf_error *err)
{
    *out = (wf_credentials){filled(entry->value, "username"), wf_text_at(entry->value, "password"),
                            filled(entry->value, "identitytoken")};
    const char *encoded = filled(entry->value, "auth");
    if (!encoded)
        return WF_OK;
    size_t length = strlen(encoded);
    char *plain = wf_alloc(arena, length + 1, 1), *colon = NULL;
    if (!plain)
        return wf_fail_memory(err);
    if (EVP_DecodeBlock((unsigned char *)plain, (const unsigned char *)encoded, (int)length) < 0 ||
        !(colon = strchr(plain, ':')))
        return wf_fail(err, WF_EINVAL, "the 'auth' of %s is not USER:PASSWORD in base64", entry->key);
    *colon = '\0';
    out->username = plain;
    out->password = colon + 1;
    return WF_OK;
}

static int run_helper(int *code, wf_buf *output, const search *s, const char *program, wf_error *err)
{
    const wf_value *env = s->images->net->env;
    wf_command command = {(const char *[]){program, "get", NULL}, wf_env_list(s->arena, env, ""), "/",
                          wf_text_at(env, "PATH")};
    WF_TRY(wf_arena_check(s->arena, err));

    WF_AUTO_BUF wf_buf errors = {0};
    const char *registry = s->reference->registry;
    wf_helper helper = {&command,
                        &(wf_stop){s->images->stop, WF_TIMED_OUT, .time = wf_now() + HELPER_MS},
                        {wf_collect_output, (wf_buf *[]){output, &errors}},
                        .leaves_daemons = true,
                        .input = wf_streq(registry, WF_DOCKER_HUB) ? HUB_KEY : registry};
    wf_child child;
    WF_TRY(wf_run_helper(&child, &helper, err));
    *code = child.code;
    return WF_OK;
}

static int ask_helper(wf_credentials *out, const search *s, const char *helper, wf_error *err)
{
    const char *program = wf_format(s->arena, "docker-credential-%s", helper);
    if (strchr(helper, '/'))
        return wf_fail(err, WF_EINVAL, "'%s' is not the name of a credential helper", helper);
    WF_AUTO_BUF wf_buf output = {0};
    int code;
    WF_TRY(run_helper(&code, &output, s, program, err));
    wf_span text = wf_trim(wf_span_of(wf_buf_keep(&output, s->arena)));
    if (code && strstr(text.ptr, "credentials not found"))
        return WF_OK;
    if (code) /* its output is then a message, unless it got as far as the secret */
        return wf_fail(err, WF_ESYSTEM, "%s exited with status %d%s%s", program, code, text.len ? ": " : "",
                       wf_excerpt(s->arena, (wf_span){text.ptr, strcspn(text.ptr, "{\n")}, 200));
    const wf_value *answer;
    if (wf_json_parse(&answer, s->arena, text, 0, err) < 0)
        return wf_fail(err, WF_EINVAL, "%s did not answer in JSON", program);
    if (wf_streq(filled(answer, "Username"), "<token>"))
        *out = (wf_credentials){.identity_token = filled(answer, "Secret"), .origin = program};
    else
        *out = (wf_credentials){filled(answer, "Username"), wf_text_at(answer, "Secret"), .origin = program};
    return WF_OK;
}

static bool has_any(const wf_credentials *credentials)
{
    return credentials->username || credentials->identity_token;
}

static int search_file(wf_credentials *out, const search *s, const char *path, wf_error *err)
{
    WF_AUTO_BUF wf_buf text = {0};
    const wf_value *file;
    int status = wf_read_file(&text, path, 16 << 20, err);
    if (status < 0 || !wf_trim(wf_span_of(wf_buf_text(&text))).len)
        return status == WF_ENOTFOUND ? WF_OK : status;
    if (wf_json_parse(&file, s->arena, wf_span_of(wf_buf_keep(&text, s->arena)), 0, err) < 0)
        return wf_fail(err, WF_EINVAL, "it is not JSON"); /* the parser's message might quote a secret */
    const wf_entry *own = find_registry(s, wf_value_get(file, "credHelpers"));
    const char *helper = own ? wf_to_text(s->arena, own->value) : wf_text_at(file, "credsStore");
    status = *helper ? ask_helper(out, s, helper, err) : WF_OK;
    const wf_entry *entry = find_registry(s, wf_value_get(file, "auths"));
    if (has_any(out) || !entry)
        return status;
    WF_TRY(read_entry(out, s->arena, entry, err));
    out->origin = path;
    return has_any(out) ? WF_OK : status;
}

/* `name` in the folder that a variable gives, or else `fallback` in the home folder. May be NULL. */
static const char *locate(const search *s, const char *variable, const char *fallback, const char *name)
{
    const wf_value *env = s->images->net->env;
    const char *folder = filled(env, variable), *home = filled(env, "HOME");
    if (!folder && home && fallback)
        folder = wf_path_join(s->arena, home, fallback);
    return folder ? wf_path_join(s->arena, folder, name) : NULL;
}

int wf_credentials_find(wf_credentials *out, wf_arena *arena, const wf_images *images,
                        const wf_image_name *reference, wf_error *err)
{
    const search s = {arena, images, reference};
    const char *paths[] = {filled(images->net->env, "REGISTRY_AUTH_FILE"),
                           locate(&s, "DOCKER_CONFIG", ".docker", "config.json"),
                           locate(&s, "XDG_RUNTIME_DIR", NULL, "containers/auth.json"),
                           locate(&s, "XDG_CONFIG_HOME", ".config", "containers/auth.json")};
    for (size_t i = 0; i < WF_COUNT(paths); i++) {
        *out = (wf_credentials){0};
        int status = paths[i] ? search_file(out, &s, paths[i], err) : WF_OK;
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
