/* A request's life: checks the options, makes a run's configuration from them, and frees it all. */
#include "api/internal.h"

#include "api/grants.h"
#include "lua/scripting.h"
#include "schedule/plan.h"

#include <stdlib.h>

static void on_fetch_message(void *user, bool warning, const char *line)
{
    wf_request *request = user;
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *event = wf_event(&scratch, warning ? "warning" : "notice");
    wf_set_text(&scratch, event, "message", line);
    if (warning)
        wf_session_emit(request->session, event);
    else
        wf_listener_send(wf_mask_value(wf_session_masker(request->session), &scratch, event),
                         &request->listener);
}

wf_fetch_context wf_request_fetch_context(wf_request *request, wf_error *err)
{
    return (wf_fetch_context){.session = request->session,
                              .arena = &request->arena,
                              .messages = {.say = on_fetch_message, .user = request},
                              .stop = &request->cancel,
                              .err = err};
}

void wf_request_connect(wf_request *request)
{
    wf_remotes_mirrors(request->remotes)->net.offline = request->config.net.offline;
}

int wf_check_options_version(const wf_options *options, wf_error *err)
{
    if (options && (options->version < 1 || options->version > WF_OPTIONS_VERSION))
        return wf_fail(err, WF_EINVAL, "wf_options has the unknown version %u", options->version);
    return WF_OK;
}

/* Reads --allow, which adds to the setting of that name. */
static int read_allow(wf_request *request, const char *const *words, wf_error *err)
{
    request->loader.allow_lua = request->engine->settings.allow_lua;
    request->config.allow_docker = request->engine->settings.allow_docker;
    for (; words && *words; words++) {
        if (wf_streq(*words, "lua"))
            request->loader.allow_lua = true;
        else if (wf_streq(*words, "docker"))
            request->config.allow_docker = true;
        else
            return wf_fail(err, WF_EINVAL, "--allow takes docker or lua, not '%s'", *words);
    }
    return WF_OK;
}

static int check_options(wf_request *request, const wf_options *options, wf_error *err)
{
    WF_TRY(wf_check_options_version(options, err));
    if (options->isolation && !wf_word_in(options->isolation, "host sandbox"))
        return wf_fail(err, WF_EINVAL, "--isolation takes host or sandbox, not '%s'", options->isolation);
    WF_TRY(read_allow(request, options->allow, err));
    if (options->engine && !wf_word_in(options->engine, "builtin docker podman"))
        return wf_fail(err, WF_EINVAL, "--engine takes builtin, docker or podman, not '%s'", options->engine);
    if (options->executor && !wf_word_in(options->executor, "local slurm"))
        return wf_fail(err, WF_EINVAL, "--executor takes local or slurm, not '%s'", options->executor);
    if (options->publish && options->no_publish)
        return wf_fail(err, WF_EINVAL, "--publish contradicts --no-publish");
    return WF_OK;
}

static const char *option_or_setting(wf_arena *arena, const char *option, const char *setting)
{
    return option ? wf_strdup(arena, option) : setting;
}

static int fill_config(wf_request *request, const wf_options *options, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const wf_settings *settings = &request->engine->settings;
    const wf_run_values *given = &request->given;
    wf_session *session = request->session;
    wf_run_config *config = &request->config;
    wf_value *outside_env = wf_object_clone(arena, given->machine_env);
    wf_extend(arena, outside_env, given->env);
    request->filter = (wf_filter){.wanted = given->matrix, .found = wf_object(arena)};
    request->loader.folders = given->folders;
    config->folders = given->folders;
    config->input = (wf_schedule_input){
        .secrets = given->secrets,
        .selection = {.jobs = given->jobs, .narrow = true},
        .filter = &request->filter,
        .privacy = {.masker = wf_session_masker(session), .by_name = given->by_name},
        .approval = {.all = options->publish, .environments = given->environments, .jobs = given->jobs}};
    config->machine_env = given->machine_env;
    config->given_env = given->env;
    config->outside_env = outside_env;
    config->stubs = wf_stubs_make(arena, settings->stubs, given->stubs);
    config->isolation = option_or_setting(arena, options->isolation, settings->isolation);
    config->parallel = options->parallel ? options->parallel : settings->parallel;
    config->engine = option_or_setting(arena, options->engine, settings->engine);
    config->platforms = given->platforms;
    config->mounts = given->mounts;
    config->shares = given->shares;
    config->host_ports = given->host_ports;
    config->repositories = settings->repositories;
    config->lasting_caches = wf_grants_lasting_caches(request->engine);
    config->net = (wf_net){.env = request->engine->environment, .offline = options->offline};
    config->github_server = settings->github_server;
    config->cache_tiers = settings->cache_tiers;
    config->publish = options->publish;
    config->no_publish = options->no_publish;
    config->strict = options->strict;
    config->warm = options->warm;
    config->only_tests = given->tests;
    if (options->monitor_seconds > 0)
        config->monitor_seconds = WF_MAX(options->monitor_seconds, 0.01);
    config->junit = settings->junit;
    config->reuse = settings->reuse;
    config->runners = settings->runners;
    WF_TRY(wf_declared_devices(&wf_session_devices(session)->declared, arena, request->engine,
                               options->devices, err));
    WF_EACH(secret, given->secrets)
        WF_TRY(wf_masker_add_text(wf_session_masker(session), wf_value_span(secret->value), err));
    return wf_arena_check(arena, err);
}

/* Copies the host's options into a struct of the newest version. The host's struct ends where its version
 * does. */
static wf_options widen(const wf_options *options)
{
    wf_options whole = {.version = WF_OPTIONS_VERSION};
    if (!options)
        return whole;
    if (options->version == WF_OPTIONS_VERSION)
        return *options;
    /* Any other version is refused later, and has at least the first one's fields. */
    size_t size = offsetof(wf_options, environments);
    if (options->version == 2)
        size = offsetof(wf_options, shares);
    else if (options->version == 3)
        size = offsetof(wf_options, ignore_filters);
    else if (options->version == 4)
        size = offsetof(wf_options, warm);
    else if (options->version == 5)
        size = offsetof(wf_options, tests);
    memcpy(&whole, options, size);
    return whole;
}

static int open_session(wf_request *request, wf_error *err)
{
    request->remotes = wf_remotes_new(&request->arena, &request->config, request->engine->is_repository);
    if (!request->remotes)
        return wf_fail_memory(err);
    return wf_session_new(&request->session, &request->config, request->remotes, err);
}

static int allocate_request(wf_request **out, const wf_engine *engine, wf_error *err)
{
    wf_request *request = malloc(sizeof *request);
    if (!request)
        return wf_fail_memory(err);
    *request = (wf_request){.engine = engine,
                            .config = {.scripting = &wfl_scripting,
                                       .extensions = atomic_load(&engine->extensions),
                                       .root = engine->root,
                                       .net.env = engine->environment,
                                       .store = engine->store,
                                       .tools_parent = engine->store.cache,
                                       .bounds = engine->settings.bounds,
                                       .record.lock = -1},
                            .diagnostics = {.arena = &request->arena}};
    request->loader = wf_request_loader(request);
    int status = open_session(request, err);
    if (status < 0) {
        wf_remotes_free(request->remotes);
        wf_arena_free(&request->arena);
        free(request);
        return status;
    }
    request->cancel = (wf_stop){.reason = WF_CANCELLED, .alarm = wf_session_cancel_alarm(request->session)};
    *out = request;
    return WF_OK;
}

static bool is_folder_path(wf_arena *arena, const wf_engine *engine, const char *path)
{
    return wf_ends_with(path, "/") || wf_is_folder(wf_path_resolve(arena, engine->cwd, path));
}

int wf_request_new_for(wf_request **out, const wf_engine *engine, const char *path, const wf_options *options,
                       wf_error *err)
{
    wf_options whole = widen(options);
    options = &whole;
    *out = NULL;
    WF_TRY(allocate_request(out, engine, err));
    wf_request *request = *out;
    WF_TRY(check_options(request, options, err));
    request->listener = (wf_listener){.callback = options->on_event, .user = options->user};
    request->text = wf_strdup(&request->arena, options->text);
    request->event = wf_strdup(&request->arena, options->event);
    request->ref = wf_strdup(&request->arena, options->ref);
    request->executor = wf_strdup(&request->arena, options->executor);
    request->parallel = options->parallel;
    request->ignores_filters = options->ignore_filters;
    request->is_for_folder = path && !request->text && is_folder_path(&request->arena, engine, path);
    /* A folder may have a release workflow that the user was not thinking of. */
    bool only_named_secrets = request->is_for_folder;
    WF_TRY(wf_run_values_read(&request->given, &request->arena, engine, options, only_named_secrets, err));
    return fill_config(request, options, err);
}

int wf_request_new(wf_request **out, const wf_engine *engine, const wf_options *options, wf_error *err)
{
    return wf_request_new_for(out, engine, NULL, options, err);
}

int wf_request_plan(const wf_value **jobs, wf_request *request, wf_error *err)
{
    return wf_plan_jobs(jobs, &request->arena, &request->config.input, err);
}

wf_mirrors *wf_request_mirrors(wf_request *request)
{
    return wf_remotes_mirrors(request->remotes);
}

const wf_value *wf_request_payload(const wf_request *request)
{
    return request->given.payload;
}

void wf_request_pin(wf_request *request, const wf_value *events)
{
    wf_remotes_pin(request->session, events);
}

void wf_request_mute(wf_request *request)
{
    request->listener.callback = NULL;
}

static int mask_failure(const wf_request *request, wf_error *err)
{
    WF_AUTO_BUF wf_buf scratch = {0};
    wf_error plain = *err;
    wf_span text = wf_mask(wf_session_masker(request->session), &scratch, wf_span_of(plain.message));
    return wf_fail(err, plain.code, "%.*s", (int)text.len, text.ptr);
}

int wf_request_finish(wf_request *request, int status, wf_error *err)
{
    if (!request)
        return status;
    wf_events_dispatch(wf_session_events(request->session), wf_listener_send, &request->listener);
    WF_TRY(wf_listener_check(&request->listener, err));
    WF_TRY(wf_arena_check(&request->arena, err)); /* any other failure may only follow from that */
    if (status < 0)
        return mask_failure(request, err);
    return wf_events_check(wf_session_events(request->session), err);
}

void wf_request_free(wf_request *request)
{
    if (!request)
        return;
    wf_session *session = request->session;
    wf_cluster_close(request->cluster);
    wf_events_dispatch(wf_session_events(session), wf_listener_send, &request->listener);
    wf_listener_free(&request->listener);
    wf_session_end_jobs(session);
    wf_record_end(&request->config.record, &request->config.store);
    wf_session_free(session);
    wf_remotes_free(request->remotes);
    wf_rerun_free(request->rerun);
    wf_arena_free(&request->arena);
    free(request);
}
