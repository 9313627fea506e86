/* The inputs that have a name and a digest: how each is worked out, and what a change of it means. */
#include "job/warm/internal.h"

#include "base/digest.h"
#include "base/json.h"
#include "cache/toolchains.h"
#include "git/base.h"
#include "git/origin.h"
#include "git/snapshot.h"
#include "remote/remote.h"
#include "session/history.h"
#include "session/timings.h"

/* A job's keys that decide whether and when it runs, or that it can read as values. */
#define NOT_IN_DEFINITION "name if needs concurrency strategy reuse"

static void add_value(wf_hasher *hasher, const wf_value *value)
{
    size_t shape[] = {wf_kind_of(value), wf_value_count(value)};
    wf_hasher_add(hasher, shape, sizeof shape);
    wf_span text = wf_value_span(value);
    if (wf_kind_of(value) == WF_FUNCTION)
        text = wf_span_of(value->digest ? value->digest : value->text);
    else if (wf_kind_of(value) == WF_BOOL)
        text = wf_span_of(value->boolean ? "true" : "false");
    else if (wf_kind_of(value) == WF_NUMBER)
        text = (wf_span){(const char *)&value->number, sizeof value->number};
    wf_hasher_add(hasher, &text.len, sizeof text.len);
    wf_hasher_add(hasher, text.ptr, text.len);
    WF_EACH(entry, value) {
        if (entry->key)
            wf_hasher_add(hasher, entry->key, strlen(entry->key) + 1);
        add_value(hasher, entry->value);
    }
}

/* The record's path goes in too, so that equal secrets of two cells have different digests. */
const char *wf_warm_digest(wf_arena *arena, const wf_warm_job *warm, const wf_value *value)
{
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    wf_hasher_add(&hasher, wf_path_name(warm->path), strlen(wf_path_name(warm->path)));
    add_value(&hasher, value);
    wf_digest digest = wf_hasher_finish(&hasher);
    return wf_strndup(arena, digest.hex, WF_DIGEST_SIZE);
}

static wf_value *without_keys(wf_arena *arena, const wf_value *object, const char *keys)
{
    wf_value *rest = wf_map(arena);
    WF_EACH(entry, object) {
        if (!wf_word_in(entry->key, keys))
            wf_set(arena, rest, entry->key, entry->value);
    }
    return rest;
}

static const char *definition(wf_arena *arena, const wf_warm_job *warm, const char *name)
{
    (void)name;
    const wf_cell *cell = warm->cell;
    wf_value *parts = wf_array(arena);
    wf_push(arena, parts, without_keys(arena, cell->job->document, NOT_IN_DEFINITION));
    wf_push(arena, parts, wf_pick(arena, cell->workflow->document, "env defaults"));
    return wf_warm_digest(arena, warm, parts);
}

static const char *settings(wf_arena *arena, const wf_warm_job *warm, const char *name)
{
    (void)name;
    const wf_run_config *config = warm->config;
    const wf_cell *cell = warm->cell;
    wf_cache_access caches = wf_workflow_cache_access(
        config->input.workflow, cell->id, wf_value_text(wf_dig(cell->contexts, "github.event_name")));
    const char *isolation = config->isolation ? config->isolation : cell->isolation;
    const wf_value *const used[] = {wf_bool(wf_streq(isolation, "sandbox")),
                                    wf_string(arena, config->engine),
                                    wf_string(arena, config->github_server),
                                    wf_bool(config->allow_docker),
                                    wf_bool(config->net.offline),
                                    wf_bool(caches.may_restore),
                                    config->platforms,
                                    config->runners,
                                    config->folders,
                                    config->mounts,
                                    config->shares,
                                    config->host_ports,
                                    config->repositories,
                                    wf_value_get(config->junit, wf_local_id(cell->member, cell->id)),
                                    wf_value_get(wf_runner_context(arena, config, NULL), "debug")};
    wf_value *parts = wf_array(arena);
    for (size_t i = 0; i < WF_COUNT(used); i++)
        wf_push(arena, parts, used[i]);
    for (const wf_stub *stub = config->stubs.items; stub < config->stubs.items + config->stubs.count;
         stub++) {
        wf_push(arena, parts, wf_string(arena, stub->pattern));
        wf_push(arena, parts, stub->outputs);
        wf_push(arena, parts, stub->run);
    }
    return wf_warm_digest(arena, warm, parts);
}

/* Gives a line "NAME=DIGEST" for each variable. A shell passes them on in no fixed order. */
static const char *variables(wf_arena *arena, const wf_warm_job *warm, const char *name)
{
    (void)name;
    wf_value *lines = wf_array(arena);
    WF_EACH(entry, warm->config->outside_env) {
        if (!wf_word_in(entry->key, WF_NEW_AT_EACH_START))
            wf_push(arena, lines,
                    wf_string(arena, wf_format(arena, "%s=%s", entry->key,
                                               wf_warm_digest(arena, warm, entry->value))));
    }
    wf_sort_strings(lines);
    return wf_format(arena, "\n%s\n", wf_join_lines(arena, lines));
}

/* Gives the name of a variable that has a line in `lines` and not the same one in `others`, or NULL. */
static const char *variable_only_in(wf_arena *arena, const char *lines, const char *others)
{
    for (wf_span rest = wf_span_of(lines), line; wf_split(&rest, '\n', &line);) {
        if (line.len && !strstr(others, wf_format(arena, "\n%.*s\n", (int)line.len, line.ptr)))
            return wf_strndup(arena, line.ptr, strcspn(line.ptr, "="));
    }
    return NULL;
}

static const char *system_digest(wf_arena *arena, const wf_warm_job *warm, const char *name)
{
    (void)name;
    return wf_strdup(arena, wf_value_text(wf_warm_shared(warm, "system", wf_warm_describe_system, NULL)));
}

/* Any program can read these from its variables. */
static const char *event(wf_arena *arena, const wf_warm_job *warm, const char *name)
{
    (void)name;
    return wf_warm_digest(arena, warm,
                          without_keys(arena, wf_value_get(warm->cell->contexts, "github"), WF_RUN_VALUES));
}

static const wf_value *read_refs(wf_arena *arena, const wf_warm_job *warm, const void *user)
{
    (void)user;
    const wf_value *origin;
    wf_error err;
    if (wf_git_origin(&origin, arena, warm->config->snapshot, wf_value_get(warm->cell->contexts, "github"),
                      &err) < 0)
        return NULL;
    return wf_pick(arena, origin, "refs shallow");
}

/* A checkout's .git also has the tags and branches. */
static const char *commit(wf_arena *arena, const wf_warm_job *warm, const char *name)
{
    (void)name;
    const wf_value *refs = wf_warm_shared(warm, "refs", read_refs, NULL);
    if (!refs)
        return NULL;
    return wf_format(arena, "%s %s", wf_snapshot_sha(warm->config->snapshot),
                     wf_warm_digest(arena, warm, refs));
}

static const char *value(wf_arena *arena, const wf_warm_job *warm, const char *path)
{
    return wf_warm_digest(arena, warm, wf_warm_value(arena, warm, path));
}

static const char *module(wf_arena *arena, const wf_warm_job *warm, const char *path)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error err;
    int status = wf_source_read(&text, wf_session_source(warm->session), path, &err);
    if (status == WF_ENOTFOUND)
        return "absent";
    return status < 0 ? NULL : wf_warm_digest(arena, warm, wf_string_from(arena, &text));
}

static const char *action(wf_arena *arena, const wf_warm_job *warm, const char *uses)
{
    wf_error err;
    wf_fetch_context fetch = {.session = warm->session,
                              .arena = arena,
                              .stop = &warm->stop,
                              .err = &err,
                              .is_isolated = warm->is_isolated};
    wf_reference reference;
    const wf_value *found;
    if (!wf_reference_parse(&reference, arena, uses) || wf_remote_repository(&found, &fetch, &reference) < 0)
        return NULL;
    return wf_get_text(found, "commit");
}

static const char *folder(wf_arena *arena, const wf_warm_job *warm, const char *path)
{
    (void)warm;
    return wf_warm_folder_digest(arena, path);
}

static const char *image(wf_arena *arena, const wf_warm_job *warm, const char *name)
{
    size_t length = strcspn(name, " ");
    return wf_stored_image_id(arena, warm->config, wf_strndup(arena, name, length),
                              name + length + strspn(name + length, " "), &warm->stop);
}

/* Another version of a tool may be the one that an action now chooses. */
static const char *tool(wf_arena *arena, const wf_warm_job *warm, const char *path)
{
    const char *prefix = wf_format(arena, "%s/", wf_path_name(path));
    const char *const folders[] = {wf_path_parent(arena, path), wf_tool_cache_folder(arena, warm->config)};
    wf_value *versions = wf_array(arena);
    for (size_t i = 0; i < WF_COUNT(folders); i++) {
        const wf_value *names = wf_toolchains_list(arena, AT_FDCWD, folders[i]);
        WF_EACH(name, names) {
            if (wf_starts_with(wf_value_text(name->value), prefix))
                wf_push(arena, versions, name->value);
        }
    }
    return wf_warm_digest(arena, warm, versions);
}

static const char *timings(wf_arena *arena, const wf_warm_job *warm, const char *name)
{
    (void)name;
    const wf_value *seconds;
    wf_error err;
    if (wf_timings_get(&seconds, warm->session, warm->cell, &err) < 0)
        return NULL;
    return wf_warm_digest(arena, warm, seconds);
}

static const char *base(wf_arena *arena, const wf_warm_job *warm, const char *name)
{
    (void)name;
    const char *found = NULL;
    wf_error err;
    if (wf_base_commit(&found, arena, warm->config->base, warm->config->snapshot, &err) < 0)
        return NULL;
    return found ? found : "none";
}

static const char *changed_lines(wf_arena *arena, const wf_warm_job *warm, const char *name)
{
    (void)name;
    const wf_value *lines = NULL;
    wf_error err;
    if (wf_base_changed_lines(&lines, arena, warm->config->base, warm->config->snapshot, &err) < 0)
        return NULL;
    return wf_warm_digest(arena, warm, lines);
}

static const char *base_metrics(wf_arena *arena, const wf_warm_job *warm, const char *name)
{
    (void)name;
    const char *found = NULL;
    const wf_value *metrics = NULL;
    wf_error err;
    if (wf_base_commit(&found, arena, warm->config->base, warm->config->snapshot, &err) < 0 ||
        (found && wf_session_metrics_at(&metrics, arena, warm->session, warm->cell, found, &err) < 0))
        return NULL;
    return wf_warm_digest(arena, warm, metrics);
}

/* One kind of input. */
typedef struct input_kind {
    const char *word; /* as it is stored */
    /* Gives an input's digest as it is now, or NULL if that cannot be known. */
    const char *(*digest)(wf_arena *arena, const wf_warm_job *warm, const char *name);
    bool needs_clean;                /* when it has changed */
    const char *subject, *predicate; /* before and after the name, in the reason; NULL leaves the name out */
} input_kind;

static const input_kind kinds[WF_INPUT_KIND_COUNT] = {
    [WF_INPUT_DEFINITION] = {"definition", definition, true, "its definition has changed"},
    [WF_INPUT_SETTINGS] = {"settings", settings, true,
                           "the flags or settings that it runs under have changed"},
    [WF_INPUT_VARIABLES] = {"variables", variables, true, "the variable ", " has changed"},
    [WF_INPUT_SYSTEM] = {"system", system_digest, true, "this machine's tools have changed"},
    [WF_INPUT_EVENT] = {"event", event, false, "the branch or the event has changed"},
    [WF_INPUT_COMMIT] = {"commit", commit, false, "it uses the commit or its refs, and those have changed"},
    [WF_INPUT_VALUE] = {"value", value, true, "", " has changed"},
    [WF_INPUT_RUN_VALUE] = {"run-value", value, false, "it uses ", ", which has changed"},
    [WF_INPUT_MODULE] = {"module", module, true, "the module ", " has changed"},
    [WF_INPUT_ACTION] = {"action", action, true, "the action ", " has changed"},
    [WF_INPUT_FOLDER] = {"folder", folder, true, "the action in ", " has changed"},
    [WF_INPUT_IMAGE] = {"image", image, true, "the image for ", " has changed"},
    [WF_INPUT_TOOL] = {"tool", tool, true, "the versions of its toolchains have changed"},
    [WF_INPUT_TIMINGS] = {"timings", timings, false, "the timings that its shards are split by have changed"},
    [WF_INPUT_CACHES] = {"caches", wf_warm_caches_digest, false,
                         "the cache entries that it asks for have changed"},
    [WF_INPUT_BASE] = {"base", base, false, "it uses the base, which has changed"},
    [WF_INPUT_CHANGED_LINES] = {"changed-lines", changed_lines, false, "other lines differ from the base"},
    [WF_INPUT_BASE_METRICS] = {"base-metrics", base_metrics, false, "its metrics at the base have changed"},
};

/* Reads a key of `inputs`. Returns false for one that this release does not know. */
static bool split_key(wf_input_kind *kind, const char **name, const char *key)
{
    for (*kind = 0; *kind < WF_INPUT_KIND_COUNT; ++*kind) {
        size_t length = strlen(kinds[*kind].word);
        *name = key + length + 1;
        if (wf_starts_with(key, kinds[*kind].word) && key[length] == ' ')
            return true;
    }
    return false;
}

/* Gives an input's digest, or "" if that cannot be known. */
static const char *digest_now(wf_arena *arena, const wf_warm_job *warm, wf_input_kind kind, const char *name)
{
    const char *digest = kinds[kind].digest(arena, warm, name);
    return digest && !arena->failed ? digest : "";
}

void wf_warm_note(wf_warm_job *warm, wf_input_kind kind, const char *name, const char *digest)
{
    if (!warm)
        return;
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *key = wf_format(&scratch, "%s %s", kinds[kind].word, name);
    pthread_mutex_lock(&warm->lock);
    bool is_known = wf_find(warm->attempt.inputs, key);
    pthread_mutex_unlock(&warm->lock);
    if (!is_known)
        wf_warm_put(warm, warm->attempt.inputs, key,
                    wf_string(&scratch, digest ? digest : digest_now(&scratch, warm, kind, name)));
}

static void compare_input(wf_warm_job *warm, const wf_entry *recorded)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_input_kind kind;
    const char *name;
    if (!split_key(&kind, &name, recorded->key)) {
        wf_warm_differs(warm, true, "it had an input that cannot be compared");
        return;
    }
    const input_kind *about = &kinds[kind];
    if (warm->change.reason && !about->needs_clean)
        return;
    const char *digest = wf_get_text(warm->attempt.inputs, recorded->key);
    if (!digest)
        digest = digest_now(&scratch, warm, kind, name);
    if (*digest && wf_streq(digest, wf_value_text(recorded->value)))
        return;
    if (kind == WF_INPUT_VARIABLES) {
        const char *gone = variable_only_in(&scratch, wf_value_text(recorded->value), digest);
        const char *added = variable_only_in(&scratch, digest, wf_value_text(recorded->value));
        name = gone ? gone : added ? added : name;
    }
    if (about->predicate)
        wf_warm_differs(warm, about->needs_clean, "%s%s%s", about->subject, name, about->predicate);
    else
        wf_warm_differs(warm, about->needs_clean, "%s", about->subject);
}

void wf_warm_compare_inputs(wf_warm_job *warm)
{
    WF_EACH(recorded, wf_value_get(warm->record, "inputs")) {
        if (!warm->change.needs_clean)
            compare_input(warm, recorded);
    }
}

void wf_warm_inherit_inputs(wf_warm_job *warm)
{
    WF_EACH(recorded, wf_value_get(warm->record, "inputs")) {
        wf_input_kind kind;
        const char *name;
        if (split_key(&kind, &name, recorded->key) && kind != WF_INPUT_CACHES)
            wf_warm_note(warm, kind, name, kinds[kind].needs_clean ? wf_value_text(recorded->value) : NULL);
    }
}

void wf_warm_complete_inputs(wf_warm_job *warm)
{
    WF_EACH(input, warm->attempt.inputs) {
        wf_input_kind kind;
        const char *name;
        if (split_key(&kind, &name, input->key) && kind == WF_INPUT_TOOL)
            wf_set_text(&warm->arena, warm->attempt.inputs, input->key,
                        digest_now(&warm->arena, warm, kind, name));
    }
}
