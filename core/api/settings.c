/* Reads the user's config.yml and the repository's .wfrun.yml, and refuses what a repository may not set. */
#include "api/internal.h"

#include "api/grants.h"
#include "api/tier_settings.h"
#include "base/digest.h"
#include "base/json.h"
#include "device/inventory.h"
#include "git/tracked.h"
#include "model/loader.h"
#include "model/workflow_schema.h"
#include "model/yaml/reader.h"
#include "options/value_file.h"

#include <math.h>

#define OPTIONAL_MAPPING(values)                                                                             \
    WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_MAPPING, .rest = (values), .case_sensitive = true)

static const wf_schema stub = {
    .kinds = WF_IS_NULL | WF_IS_MAPPING,
    .fields = WF_FIELDS({"outputs", OPTIONAL_MAPPING(&wf_text_schema)}, {"run", &wf_name_schema})};

static const wf_schema device_kind = {
    .kinds = WF_IS_MAPPING,
    .fields = WF_FIELDS({"ids", WF_LIST_OF(&wf_text_schema)}, {"env", OPTIONAL_MAPPING(&wf_text_schema)},
                        {"files", WF_LIST_OF(&wf_name_schema)}, {"cdi", &wf_name_schema})};
static const wf_schema runner = {.kinds = WF_IS_MAPPING, .fields = WF_DEVICE_FIELDS};

static const wf_schema notify = {
    .kinds = WF_IS_MAPPING, .fields = WF_FIELDS({"webhook", &wf_name_schema}, {"command", &wf_name_schema})};

static const wf_schema allowed = {
    .kinds = WF_IS_STRING | WF_IS_LIST, .choices = "docker lua", .item = WF_CHOICE("docker lua")};

static const wf_schema schema = {
    .kinds = WF_IS_NULL | WF_IS_MAPPING,
    .is_literal = true,
    .as_typed = true,
    .fields = WF_FIELDS(
        {"parallel", &wf_number_schema}, {"log-limit", &wf_number_schema},
        {"env", OPTIONAL_MAPPING(&wf_text_schema)}, {"vars", OPTIONAL_MAPPING(&wf_text_schema)},
        {"stubs", OPTIONAL_MAPPING(&stub)}, {"actions", OPTIONAL_MAPPING(&wf_name_schema)},
        {"junit", OPTIONAL_MAPPING(&wf_names_schema)}, {"devices", OPTIONAL_MAPPING(&device_kind)},
        {"runners", OPTIONAL_MAPPING(&runner)}, {"isolation", WF_CHOICE("host sandbox")},
        {"inherit-env", WF_LIST_OF(&wf_name_schema)}, {"keep-days", &wf_number_schema},
        {"keep-size", &wf_name_schema}, {"cache-size", &wf_name_schema}, {"history-size", &wf_name_schema},
        {"cache-tiers", &wf_cache_tiers_schema}, {"github-server", &wf_name_schema}, {"notify", &notify},
        {"slurm", &wf_slurm_schema}, {"engine", WF_CHOICE("builtin docker podman")},
        {"platforms", OPTIONAL_MAPPING(&wf_name_schema)}, {"env-file", &wf_names_schema}, {"allow", &allowed},
        {"share", &wf_names_schema}, {"mounts", &wf_names_schema}, {"host-ports", &wf_host_ports_schema},
        {"repositories", &wf_names_schema}, {"lasting-caches", &wf_names_schema},
        {"reuse", OPTIONAL_MAPPING(&wf_bool_schema)})};

/* The keys that a cloned repository must not set for the person who runs it. */
#define USER_ONLY                                                                                            \
    "inherit-env keep-days keep-size cache-size history-size cache-tiers github-server engine notify allow " \
    "share mounts host-ports repositories lasting-caches"

bool wf_parse_size(const char *text, uint64_t *out)
{
    static const char units[] = "KMGT";
    size_t digits = strspn(text, "0123456789.");
    const char *unit = text + digits + strspn(text + digits, " ");
    const char *prefix = NULL;
    if (*unit)
        prefix = strchr(units, *unit & ~0x20); /* in upper case */
    double factor = 1;
    if (prefix) {
        double base = 1000;
        unit++;
        if (*unit == 'i') {
            base = 1024;
            unit++;
        }
        factor = pow(base, (double)(prefix - units + 1));
    }
    double number;
    if (!wf_parse_decimal((wf_span){text, digits}, &number) || (*unit && !wf_equal_folded(unit, "B")))
        return false;
    *out = (uint64_t)WF_MIN(number * factor, 1e18);
    return true;
}

/* Gives the whole number at `key`, or `otherwise` if it is missing or wrong. */
static double count_of(wf_diagnostics *diagnostics, const wf_value *document, const char *key, double least,
                       double otherwise)
{
    const wf_value *value = wf_value_get(document, key);
    if (!value)
        return otherwise;
    if (value->number >= least && value->number <= 1e9 && value->number == floor(value->number))
        return value->number;
    wf_diagnose(diagnostics, value->pos, "'%s' must be a whole number from %.0f", key, least);
    return otherwise;
}

static void read_size(wf_diagnostics *diagnostics, const wf_value *document, const char *key, uint64_t *out)
{
    const wf_value *value = wf_value_get(document, key);
    if (value && !wf_parse_size(value->text, out))
        wf_diagnose(diagnostics, value->pos, "'%s' must be a size such as 500M or 5G, but is '%s'", key,
                    value->text);
}

static void read_text(const wf_value *document, const char *key, const char **out)
{
    if (wf_get_text(document, key))
        *out = wf_get_text(document, key);
}

static const wf_value *as_list(wf_arena *arena, const wf_value *value)
{
    if (wf_kind_of(value) != WF_STRING)
        return value;
    wf_value *list = wf_array(arena);
    wf_push(arena, list, value);
    return list;
}

/* Lays one file's settings over those so far. Relative paths start at `folder`. */
static void apply(wf_settings *settings, wf_diagnostics *diagnostics, const wf_value *document,
                  const char *folder, const char *home)
{
    wf_arena *arena = diagnostics->arena;
    settings->parallel = (unsigned)count_of(diagnostics, document, "parallel", 1, settings->parallel);
    if (wf_find(document, "parallel"))
        settings->names_parallel = true;
    settings->log_limit =
        (size_t)count_of(diagnostics, document, "log-limit", 0, (double)settings->log_limit);
    settings->bounds.days = count_of(diagnostics, document, "keep-days", 0, settings->bounds.days);
    read_size(diagnostics, document, "keep-size", &settings->bounds.run_bytes);
    read_size(diagnostics, document, "cache-size", &settings->bounds.cache_bytes);
    read_size(diagnostics, document, "history-size", &settings->bounds.history_bytes);
    read_text(document, "isolation", &settings->isolation);
    read_text(document, "engine", &settings->engine);
    read_text(document, "github-server", &settings->github_server);
    if (wf_find(document, "inherit-env"))
        settings->inherit_env = wf_value_get(document, "inherit-env");
    if (wf_find(document, "env-file"))
        settings->env_files = as_list(arena, wf_value_get(document, "env-file"));
    const wf_value *allow = as_list(arena, wf_value_get(document, "allow"));
    WF_EACH(word, allow) {
        if (wf_streq(wf_value_text(word->value), "lua"))
            settings->allow_lua = true;
        if (wf_streq(wf_value_text(word->value), "docker"))
            settings->allow_docker = true;
    }
    settings->digest =
        wf_digest_name(arena, wf_format(arena, "%s\n%s", settings->digest, wf_json_text(arena, document, 0)));
    if (wf_find(document, "notify"))
        settings->notify = wf_value_get(document, "notify");
    if (wf_find(document, "cache-tiers"))
        settings->cache_tiers =
            wf_cache_tiers_read(diagnostics, wf_value_get(document, "cache-tiers"), folder, home);
    wf_extend(arena, settings->platforms, wf_value_get(document, "platforms"));
    wf_extend(arena, settings->env, wf_value_get(document, "env"));
    wf_extend(arena, settings->vars, wf_value_get(document, "vars"));
    wf_extend(arena, settings->junit, wf_value_get(document, "junit"));
    wf_extend(arena, settings->reuse, wf_value_get(document, "reuse"));
    wf_extend(arena, settings->runners, wf_value_get(document, "runners"));
    WF_EACH(kind, wf_value_get(document, "devices")) {
        wf_error err;
        if (wf_check_devices(kind->key, wf_value_get(kind->value, "ids"), &err) < 0)
            wf_diagnose(diagnostics, wf_key_pos(kind), "%s", err.message);
        wf_set(arena, settings->devices, kind->key, kind->value);
    }
    wf_extend(arena, settings->stubs, wf_value_get(document, "stubs"));
    WF_EACH(entry, wf_value_get(document, "actions"))
        wf_set_text(arena, settings->actions, entry->key,
                    wf_path_resolve(arena, folder, wf_value_text(entry->value)));
}

static int read_from_disk(wf_buf *out, void *user, const char *path, wf_error *err)
{
    (void)user;
    if (!wf_exists(path))
        return WF_ENOTFOUND;
    return wf_read_file(out, path, WF_MAX_FILE_SIZE, err);
}

/* Tells whether an entry of `devices` names files of this machine. */
static bool names_files(const wf_value *kind)
{
    WF_EACH(id, wf_value_get(kind, "ids")) {
        if (*wf_value_text(id->value) == '/')
            return true;
    }
    return wf_find(kind, "files") || wf_find(kind, "cdi");
}

/* Reports the keys, at any depth, that have stray spaces. */
static void check_names(wf_diagnostics *diagnostics, const wf_value *tree)
{
    WF_EACH(entry, tree) {
        wf_error err;
        if (entry->key && wf_check_stray_spaces(wf_span_of(entry->key), &err) < 0)
            wf_diagnose(diagnostics, wf_key_pos(entry), "%s", err.message);
        check_names(diagnostics, entry->value);
    }
}

static void check_env_files(wf_diagnostics *diagnostics, const wf_value *paths)
{
    WF_EACH(path, paths) {
        const char *text = wf_value_text(path->value);
        const char *parts = wf_format(diagnostics->arena, "/%s/", text);
        if (*text == '/' || strstr(parts, "/../") || strstr(parts, "/.git/"))
            wf_diagnose(diagnostics, wf_pos_of(path->value),
                        "a repository cannot name a file outside itself");
    }
}

/* Reports the `actions` whose folder would show a job more than the repository or an action. */
static void check_action_folders(const wf_engine *engine, wf_diagnostics *diagnostics,
                                 const wf_value *actions)
{
    wf_arena *arena = diagnostics->arena;
    WF_EACH(action, actions) {
        const char *folder =
            wf_real_path(arena, wf_path_resolve(arena, engine->root, wf_value_text(action->value)));
        const char *inside = wf_path_within(wf_real_path(arena, engine->root), folder);
        if (!wf_exists(folder) || (inside && !strstr(wf_format(arena, "/%s/", inside), "/.git/")))
            continue;
        if (inside || !(wf_exists(wf_path_join(arena, folder, "action.yml")) ||
                        wf_exists(wf_path_join(arena, folder, "action.yaml"))))
            wf_diagnose(diagnostics, wf_pos_of(action->value),
                        "a repository cannot name a folder outside its files unless that has an action.yml; "
                        "put it in %s/wfrun/config.yml",
                        engine->config_home);
    }
}

/* Reports what only the user's own file may set. */
static void check_repository_settings(const wf_engine *engine, wf_diagnostics *diagnostics,
                                      const wf_value *document)
{
    check_env_files(diagnostics, as_list(diagnostics->arena, wf_value_get(document, "env-file")));
    check_action_folders(engine, diagnostics, wf_value_get(document, "actions"));
    WF_EACH(entry, document) {
        bool is_host_isolation =
            wf_streq(entry->key, "isolation") && wf_streq(wf_value_text(entry->value), "host");
        if (wf_word_in(entry->key, USER_ONLY) || is_host_isolation)
            wf_diagnose(diagnostics, wf_key_pos(entry),
                        "a repository cannot set '%s%s'; put it in %s/wfrun/config.yml", entry->key,
                        is_host_isolation ? ": host" : "", engine->config_home);
    }
    WF_EACH(kind, wf_value_get(document, "devices")) {
        if (names_files(kind->value))
            wf_diagnose(diagnostics, wf_key_pos(kind),
                        "a repository cannot name device files; put them in %s/wfrun/config.yml",
                        engine->config_home);
    }
}

static wf_pos start_of(const wf_engine *engine, const char *path)
{
    return (wf_pos){.file = wf_label_for(engine->root, path), .line = 1, .column = 1};
}

/* Gives STEM.yml or STEM.yaml, whichever there is. */
static const char *find_file(const wf_engine *engine, wf_diagnostics *diagnostics, const char *stem)
{
    const char *path = wf_format(diagnostics->arena, "%s.yml", stem);
    const char *other = wf_format(diagnostics->arena, "%s.yaml", stem);
    if (!wf_exists(other))
        return path;
    if (wf_exists(path))
        wf_diagnose(diagnostics, start_of(engine, other),
                    "there is also %s; keep the settings in one of them", wf_path_name(path));
    return other;
}

/* Reads one settings file, if it is there. Only the user's own is `trusted`. */
static void read_file(wf_engine *engine, wf_diagnostics *diagnostics, const char *stem, bool trusted)
{
    wf_loader loader = {.diagnostics = diagnostics, .root = engine->root, .read = read_from_disk};
    const char *path = find_file(engine, diagnostics, stem);
    const char *link = NULL;
    if (!trusted)
        link = wf_git_link_out(diagnostics->arena, engine->root, path);
    if (link && wf_exists(path)) {
        wf_diagnose(diagnostics, start_of(engine, path),
                    "it is not read, since the repository's link %s leads out of it",
                    wf_label_for(engine->root, link));
        return;
    }
    bool missing;
    const wf_value *written = wf_load_yaml(&loader, path, &missing);
    check_names(diagnostics, written);
    const wf_value *document = wf_schema_check(diagnostics, written, &schema, WF_YAML);
    if (trusted)
        wf_read_grant_settings(engine, diagnostics, document);
    else
        check_repository_settings(engine, diagnostics, document);
    if (wf_find(document, "slurm"))
        engine->settings.slurm = wf_slurm_settings_read(diagnostics, engine->settings.slurm,
                                                        wf_value_get(document, "slurm"), trusted);
    apply(&engine->settings, diagnostics, document, wf_path_parent(diagnostics->arena, path),
          wf_text_at(engine->environment, "HOME"));
}

int wf_settings_read(wf_engine *engine, wf_error *err)
{
    wf_arena *arena = &engine->arena;
    int count = (int)wf_count_processors();
    engine->settings = (wf_settings){
        .parallel = (unsigned)WF_MAX(count, 2),
        .log_limit = 20000,
        .digest = "",
        .env = wf_map(arena),
        .vars = wf_object(arena),
        .stubs = wf_object(arena),
        .junit = wf_object(arena),
        .reuse = wf_object(arena),
        .devices = wf_map(arena),
        .runners = wf_object(arena),
        .actions = wf_object(arena),
        .platforms = wf_object(arena),
        .github_server = "https://github.com",
        .bounds = {
            .days = 30, .run_bytes = 10000000000, .cache_bytes = 10000000000, .history_bytes = 500000000}};
    wf_diagnostics diagnostics = {.arena = arena};
    read_file(engine, &diagnostics, wf_path_join(arena, engine->config_home, "wfrun/config"), true);
    read_file(engine, &diagnostics, wf_path_join(arena, engine->root, ".wfrun"), false);
    if (*wf_text_at(engine->environment, "WFRUN_GITHUB_SERVER"))
        engine->settings.github_server = wf_text_at(engine->environment, "WFRUN_GITHUB_SERVER");
    return wf_diagnostics_check(&diagnostics, err);
}
