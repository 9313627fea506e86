#include "api/run_values.h"

#include "api/internal.h"
#include "base/api_scope.h"
#include "base/json.h"
#include "device/inventory.h"
#include "git/tracked.h"
#include "model/loader.h"
#include "options/options.h"
#include "options/value_file.h"

#define INHERITED                                                                                            \
    "PATH HOME USER LOGNAME SHELL TMPDIR TZ LANG LANGUAGE XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME "     \
    "XDG_STATE_HOME http_proxy https_proxy all_proxy no_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY "    \
    "SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS CUDA_VISIBLE_DEVICES " \
    "NVIDIA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ZE_AFFINITY_MASK TPU_VISIBLE_CHIPS "    \
    "CUDA_DEVICE_ORDER GPU_DEVICE_ORDINAL ZE_FLAT_DEVICE_HIERARCHY ZE_ENABLE_PCI_ID_DEVICE_ORDER "           \
    "TPU_VISIBLE_DEVICES"
/* A git hook has these, and with them a step's git would act on the user's repository. */
#define NEVER_INHERITED "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY GIT_PREFIX"

enum { MAX_PAYLOAD = 25 << 20 }; /* GitHub's */

typedef struct gatherer {
    wf_run_values *given;
    wf_arena *arena;
    const wf_engine *engine;
    wf_error *err;
} gatherer;

static void note_by_name(gatherer *g, const char *name, const wf_value *value)
{
    wf_value *values = wf_array(g->arena);
    wf_extend(g->arena, values, wf_value_get(g->given->by_name, name));
    wf_push(g->arena, values, value);
    wf_set(g->arena, g->given->by_name, name, values);
}

/* A digest would let a secret be found by trying, so it has none. */
static wf_value *note_source(gatherer *g, const char *flag, const wf_value *values)
{
    wf_value *source = wf_object(g->arena);
    wf_set_text(g->arena, source, "flag", flag);
    if (!wf_streq(flag, "secret"))
        wf_set_text(g->arena, source, "digest", wf_values_digest(g->arena, values));
    wf_push(g->arena, g->given->sources, source);
    return source;
}

static void note_file(gatherer *g, const char *flag, const char *path, const wf_value *values)
{
    wf_value *source = note_source(g, flag, values);
    struct stat info = {0};
    wf_set_text(g->arena, source, "file", path);
    if (stat(path, &info) == 0 && S_ISFIFO(info.st_mode))
        wf_set(g->arena, source, "is_pipe", wf_bool(true));
    else if (!wf_find(source, "digest") && S_ISREG(info.st_mode))
        wf_set_text(g->arena, source, "changed",
                    wf_format(g->arena, "%lld.%09ld", (long long)info.st_ctim.tv_sec, info.st_ctim.tv_nsec));
}

/* A repository could otherwise have a link hand its jobs any file of the user's. */
static int check_links(gatherer *g, const char *path)
{
    const char *root = g->engine->root, *link = wf_git_link_out(g->arena, root, path);
    if (!link)
        return WF_OK;
    return wf_fail(
        g->err, WF_EINVAL,
        "%s is not read, since the repository's link %s leads out of it; if you mean that file, name it by its own path",
        wf_label_for(root, path), wf_label_for(root, link));
}

static int read_file(gatherer *g, wf_value *into, const char *flag, const char *path)
{
    const char *label = wf_label_for(g->engine->root, path);
    wf_value *read = wf_map(g->arena);
    WF_TRY(wf_read_value_file(read, g->arena, path, label, g->err));
    note_file(g, flag, path, read);
    size_t count = 0, bare = 0;
    WF_EACH(entry, read) {
        if (entry->value)
            wf_set(g->arena, into, entry->key, entry->value);
        note_by_name(g, entry->key, entry->value);
        *(entry->value ? &count : &bare) += 1;
    }
    wf_set(g->arena, g->given->secret_files, wf_real_path(g->arena, path), NULL);
    const char *note =
        bare ? wf_format(g->arena, "; %zu without '=' ignored, since a file cannot pass on your environment",
                         bare)
             : "";
    wf_push(g->arena, g->given->notices,
            wf_string(g->arena, wf_format(g->arena, "read %zu value%s from %s%s", count,
                                          count == 1 ? "" : "s", label, note)));
    return WF_OK;
}

int wf_run_values_ask_secret(const wf_value **out, wf_run_values *given, wf_arena *arena, const char *name,
                             wf_error *err)
{
    const char *text = NULL;
    wf_error said = {0};
    wf_callback_scope callback_scope = wf_callback_begin();
    int status = given->keeper.callback(&text, name, given->keeper.user, &said);
    wf_callback_end(callback_scope);
    if (wf_callback_check(status, &said, "the host's callback failed", err) < 0)
        return wf_wrap(err, "the secret %s", name);
    if (text) {
        wf_set(arena, given->secrets, name, *out = wf_string_copy(arena, wf_span_of(text)));
        wf_words_add(given->flags, arena, "secret", name);
    }
    return wf_arena_check(arena, err);
}

static int read_pair(gatherer *g, wf_value *into, const char *flag, const char *pair)
{
    size_t length = strcspn(pair, "=");
    const char *name = wf_strndup(g->arena, pair, length);
    const wf_value *value = pair[length] ? wf_string_copy(g->arena, wf_span_of(pair + length + 1))
                                         : wf_value_get(g->engine->environment, name);
    WF_TRY(wf_arena_check(g->arena, g->err));
    if (!length)
        return wf_fail(g->err, WF_EINVAL, "--%s needs NAME=VALUE or NAME", flag);
    if (wf_check_stray_spaces(wf_span_of(name), g->err) < 0)
        return wf_wrap(g->err, "--%s", flag);
    const wf_value *kept = NULL;
    if (!pair[length] && into == g->given->secrets && g->given->keeper.callback)
        WF_TRY(wf_run_values_ask_secret(&kept, g->given, g->arena, name, g->err));
    if (kept)
        return WF_OK;
    if (!value)
        return wf_fail(g->err, WF_EINVAL,
                       "--%s %s: the environment has no such variable; set it, or give %s=VALUE", flag, name,
                       name);
    wf_set(g->arena, into, name, value);
    if (!pair[length]) {
        note_by_name(g, name, value);
        wf_set_text(g->arena, note_source(g, flag, value), "name", name);
    }
    wf_words_add(g->given->flags, g->arena, flag, into == g->given->secrets ? name : pair);
    return WF_OK;
}

/* Reads a file that no flag names, if it is there. */
static int read_usual_file(gatherer *g, wf_value *into, const char *flag, const char *name)
{
    const char *path = wf_path_resolve(g->arena, g->engine->root, name);
    struct stat info;
    if (g->engine->is_guarded) {
        wf_set(g->arena, g->given->secret_files, wf_real_path(g->arena, path), NULL);
        return WF_OK;
    }
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return WF_OK;
    if (check_links(g, path) == 0)
        return read_file(g, into, flag, path);
    wf_push(g->arena, g->given->warnings, wf_string_copy(g->arena, wf_span_of(g->err->message)));
    return WF_OK;
}

/* The `usual` files, from the repository's root, are read unless others are named. */
static int read_values(gatherer *g, wf_value *into, const char *flag, const char *const *pairs,
                       const char *const *files, const char *const *usual)
{
    bool is_named = files && *files && !g->engine->is_guarded;
    for (; !is_named && usual && *usual; usual++)
        WF_TRY(read_usual_file(g, into, flag, *usual));
    for (; files && *files; files++) {
        const char *path = wf_path_resolve(g->arena, g->engine->cwd, *files);
        WF_TRY(check_links(g, path));
        WF_TRY(read_file(g, into, flag, path));
        wf_words_add(g->given->flags, g->arena, wf_format(g->arena, "%s-file", flag), *files);
    }
    for (; pairs && *pairs; pairs++)
        WF_TRY(read_pair(g, into, flag, *pairs));
    return WF_OK;
}

static void read_machine_env(gatherer *g, bool everything)
{
    const wf_engine *engine = g->engine;
    wf_value *env = g->given->machine_env;
    WF_EACH(entry, engine->environment) {
        bool listed = wf_word_in(entry->key, INHERITED) || wf_starts_with(entry->key, "LC_") ||
                      wf_starts_with(entry->key, "WFRUN_LEASE") ||
                      wf_starts_with(entry->key, "WFRUN_DEVICES_");
        WF_EACH(name, engine->settings.inherit_env)
            listed |= wf_streq(wf_value_text(name->value), entry->key);
        if (listed || (everything && !wf_word_in(entry->key, NEVER_INHERITED) &&
                       !wf_find(g->given->secrets, entry->key)))
            wf_set(g->arena, env, entry->key, entry->value);
    }
    wf_set_text(g->arena, env, "WFRUN_HOME",
                *wf_text_at(engine->environment, "WFRUN_HOME") ? engine->store.state : NULL);
    wf_set_text(g->arena, env, "CI", "true");
    wf_set_text(g->arena, env, "WFRUN", "true");
    wf_set_text(g->arena, env, "WFRUN_BIN", engine->program);
}

static int read_selection(gatherer *g, const wf_options *options)
{
    for (const char *const *job = options->jobs; job && *job; job++)
        wf_push(g->arena, g->given->jobs, wf_string_copy(g->arena, wf_span_of(*job)));
    for (const char *const *name = options->environments; name && *name; name++) {
        wf_push(g->arena, g->given->environments, wf_string_copy(g->arena, wf_span_of(*name)));
    }
    return wf_read_matrix_filter(g->given->matrix, g->arena, options->matrix, g->err);
}

static int read_stand_ins(gatherer *g, const wf_options *options)
{
    for (const char *const *pair = options->actions; pair && *pair; pair++) {
        size_t length = strcspn(*pair, "=");
        const char *name = wf_strndup(g->arena, *pair, length), *slash = strchr(name, '/');
        if (!(*pair)[length] || !slash || slash[1 + strcspn(slash + 1, "/@")] == '/')
            return wf_fail(g->err, WF_EINVAL,
                           "--action needs OWNER/REPO@REF=DIR, where DIR is the repository's root, not '%s'",
                           *pair);
        const char *folder = wf_path_resolve(g->arena, g->engine->cwd, *pair + length + 1);
        if (!wf_is_folder(folder))
            return wf_fail(g->err, WF_ENOTFOUND, "--action %s: %s is not a folder", name, folder);
        wf_set_text(g->arena, g->given->folders, name, folder);
    }
    for (const char *const *pattern = options->stubs; pattern && *pattern; pattern++) {
        wf_push(g->arena, g->given->stubs, wf_string_copy(g->arena, wf_span_of(*pattern)));
    }
    return WF_OK;
}

static int read_places(gatherer *g, const wf_options *options)
{
    for (const char *const *pair = options->platforms; pair && *pair; pair++) {
        size_t length = strcspn(*pair, "=");
        if (!length || !(*pair)[length])
            return wf_fail(g->err, WF_EINVAL, "-P needs LABEL=IMAGE, not '%s'", *pair);
        if (wf_check_stray_spaces((wf_span){*pair, length}, g->err) < 0)
            return wf_wrap(g->err, "-P");
        wf_set_text(g->arena, g->given->platforms, wf_strndup(g->arena, *pair, length),
                    wf_strdup(g->arena, *pair + length + 1));
    }
    for (const char *const *path = options->mounts; path && *path; path++) {
        const char *folder = wf_path_resolve(g->arena, g->engine->cwd, *path);
        if (!wf_exists(folder))
            return wf_fail(g->err, WF_ENOTFOUND, "--mount %s: there is no such folder", *path);
        wf_push(g->arena, g->given->mounts, wf_string(g->arena, folder));
    }
    return WF_OK;
}

int wf_declared_devices(const wf_value **out, wf_arena *arena, const wf_engine *engine,
                        const char *const *pairs, wf_error *err)
{
    wf_value *declared = wf_object_clone(arena, engine->settings.devices), *given = wf_map(arena);
    for (; pairs && *pairs; pairs++) {
        size_t length = strcspn(*pairs, "=");
        if (!(*pairs)[length])
            return wf_fail(err, WF_EINVAL, "--device needs KIND=ID,ID, not '%s'", *pairs);
        const char *kind = wf_strndup(arena, *pairs, length);
        wf_value *entry = wf_object_clone(arena, wf_value_get(declared, kind)), *ids = wf_array(arena);
        wf_extend(arena, ids, wf_value_get(given, kind));
        wf_extend(arena, ids, wf_split_device_ids(arena, *pairs + length + 1));
        if (wf_check_devices(kind, ids, err) < 0)
            return wf_wrap(err, "--device %s", *pairs);
        wf_set(arena, given, kind, ids);
        wf_set(arena, entry, "ids", ids);
        wf_set(arena, declared, kind, entry);
    }
    *out = declared;
    return wf_arena_check(arena, err);
}

static int read_payload(gatherer *g, const char *file)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_TRY(wf_read_file(&text, wf_path_resolve(g->arena, g->engine->cwd, file), MAX_PAYLOAD, g->err));
    if (wf_decode_text(&text, g->err) < 0 ||
        wf_json_parse(&g->given->payload, g->arena, (wf_span){wf_buf_text(&text), text.len}, 0, g->err) < 0)
        return wf_wrap(g->err, "%s", file);
    if (wf_kind_of(g->given->payload) != WF_OBJECT)
        return wf_fail(g->err, WF_EINVAL, "%s: the payload must be a JSON object", file);
    note_file(g, "payload", wf_path_resolve(g->arena, g->engine->cwd, file), g->given->payload);
    return WF_OK;
}

/* Reads the values of one option, such as --env, and of its files. */
static int read_option_values(gatherer *g, const wf_options *options, const wf_option *option)
{
    wf_run_values *given = g->given;
    const char *flag = option->flag;
    const char *const *pairs = wf_option_list(options, option);
    if (wf_streq(flag, "secret"))
        return read_values(g, given->secrets, flag, pairs, options->secret_files,
                           (const char *[]){".secrets", NULL});
    if (wf_streq(flag, "input"))
        return read_values(g, given->inputs, flag, pairs, options->input_files, NULL);
    if (wf_streq(flag, "env"))
        return read_values(g, given->env, flag, pairs, options->env_files,
                           wf_string_list(g->arena, g->engine->settings.env_files));
    return read_values(g, given->vars, flag, pairs, options->var_files, (const char *[]){".vars", NULL});
}

/* Reads the values, and notes every option that is stored. A value's words depend on where it came from, so
 * read_values notes those and their files. */
static int read_options(gatherer *g, const wf_options *options)
{
    for (const wf_option *option = wf_option_table; option->flag; option++) {
        if (option->traits & WF_OPTION_VALUE)
            WF_TRY(read_option_values(g, options, option));
        else if ((option->traits & WF_OPTION_STORED) && !(option->traits & WF_OPTION_VALUE_FILE))
            wf_words_add_option(g->given->flags, g->arena, options, option);
    }
    return WF_OK;
}

int wf_run_values_read(wf_run_values *out, wf_arena *arena, const wf_engine *engine,
                       const wf_options *options, wf_error *err)
{
    *out = (wf_run_values){.inputs = wf_object(arena),
                           .env = wf_object_clone(arena, engine->settings.env),
                           .vars = wf_object_clone(arena, engine->settings.vars),
                           .secrets = wf_object(arena),
                           .machine_env = wf_map(arena),
                           .folders = wf_object_clone(arena, engine->settings.actions),
                           .stubs = wf_array(arena),
                           .platforms = wf_object_clone(arena, engine->settings.platforms),
                           .mounts = wf_array(arena),
                           .jobs = wf_array(arena),
                           .matrix = wf_object(arena),
                           .environments = wf_array(arena),
                           .secret_files = wf_map(arena),
                           .by_name = wf_map(arena),
                           .sources = wf_array(arena),
                           .warnings = wf_array(arena),
                           .notices = wf_array(arena),
                           .flags = wf_array(arena),
                           .keeper = {options->on_secret, options->user},
                           .no_token = wf_string(arena, "")};
    gatherer g = {out, arena, engine, err};
    WF_TRY(wf_arena_check(arena, err));

    wf_set(arena, out->secrets, "GITHUB_TOKEN", out->no_token);
    WF_TRY(read_options(&g, options));
    WF_TRY(read_selection(&g, options));
    WF_TRY(read_stand_ins(&g, options));
    WF_TRY(read_places(&g, options));
    if (options->payload_file)
        WF_TRY(read_payload(&g, options->payload_file));
    read_machine_env(&g, options->inherit_env);
    return wf_arena_check(arena, err);
}
