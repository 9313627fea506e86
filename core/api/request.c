#include "api/internal.h"

#include "git/repo_info.h"
#include "git/snapshot.h"
#include "job/job.h"
#include "lua/scripting.h"
#include "model/inputs.h"
#include "model/lint.h"
#include "model/workflow_schema.h"
#include "schedule/payload.h"
#include "schedule/plan.h"

#include <stdlib.h>

static int read_source(wf_buf *out, void *request, const char *path, wf_error *err)
{
    return wf_source_read(out, wf_session_source(((wf_request *)request)->session), path, err);
}

static const wf_value *run_lua(void *user, wf_diagnostics *diagnostics, const char *path)
{
    wf_request *request = user;
    return wfl_load_workflow(request->session, diagnostics, path, &request->cancel);
}

static const wf_action *builtin(void *user, const char *name)
{
    wf_request *request = user;
    const wf_action *action = NULL;
    wf_error err;
    request->arena.failed |= wf_find_builtin(&action, request->session, name, &err) < 0;
    return action;
}

static void say(void *user, bool warning, const char *line)
{
    wf_request *request = user;
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *event = wf_event(&scratch, warning ? "warning" : "notice");
    wf_set_text(&scratch, event, "message", line);
    if (warning)
        wf_session_emit(request->session, event);
    else
        wf_listener_tell(wf_mask_value(wf_session_masker(request->session), &scratch, event),
                         &request->listener);
}

wf_fetch_context wf_request_fetch_context(wf_request *request, wf_error *err)
{
    return (wf_fetch_context){request->session, &request->arena, {say, request}, &request->cancel, err};
}

void wf_request_connect(wf_request *request)
{
    wf_remotes_mirrors(request->remotes)->net.offline = request->config.net.offline;
}

/* --job may name a job inside a call, which cannot be checked before that call is loaded. */
static bool is_selected(wf_request *request, const wf_remote_call *call)
{
    wf_arena *arena = &request->arena;
    wf_value *outermost = wf_array(arena);
    WF_EACH(entry, request->given.jobs) {
        const char *id = wf_value_text(entry->value);
        wf_push(arena, outermost, wf_string_copy(arena, (wf_span){id, strcspn(id, "/")}));
    }
    wf_choice *choices;
    wf_error later;
    return strchr(call->id, '/') ||
           wf_choose_jobs(&choices, arena, call->workflow, (wf_job_selection){outermost}, &later) < 0 ||
           choices[call->job - call->workflow->jobs].selected;
}

/* A failure is reported once the plan shows that the job is to run. */
static const char *find_remote(void *user, const wf_reference *reference, const wf_remote_call *call)
{
    wf_request *request = user;
    wf_stubs stubs = wf_remote_copy_stubs(&request->arena, &request->config);
    if (call && (!is_selected(request, call) ||
                 wf_stub_for_job(&stubs, &(wf_cell){.job = call->job, .id = call->id})))
        return NULL;
    wf_error later;
    wf_fetch_context fetch = wf_request_fetch_context(request, &later);
    const char *root;
    return wf_remote_mount(&root, &fetch, reference) < 0 ? NULL : root;
}

int wf_check_options_version(const wf_options *options, wf_error *err)
{
    return options && (options->version < 1 || options->version > WF_OPTIONS_VERSION)
               ? wf_fail(err, WF_EINVAL, "wf_options has the unknown version %u", options->version)
               : WF_OK;
}

static int check_options(wf_request *request, const wf_options *options, wf_error *err)
{
    WF_TRY(wf_check_options_version(options, err));
    if (options->isolation && !wf_word_in(options->isolation, "host sandbox"))
        return wf_fail(err, WF_EINVAL, "--isolation takes host or sandbox, not '%s'", options->isolation);
    for (const char *const *allowed = options->allow; allowed && *allowed; allowed++) {
        if (!wf_word_in(*allowed, "lua docker"))
            return wf_fail(err, WF_EINVAL, "--allow takes docker or lua, not '%s'", *allowed);
        request->loader.allow_lua |= wf_streq(*allowed, "lua");
        request->config.allow_docker |= wf_streq(*allowed, "docker");
    }
    request->loader.allow_lua |= request->engine->settings.allow_lua;
    request->config.allow_docker |= request->engine->settings.allow_docker;
    if (options->engine && !wf_word_in(options->engine, "builtin docker podman"))
        return wf_fail(err, WF_EINVAL, "--engine takes builtin, docker or podman, not '%s'", options->engine);
    if (options->executor && !wf_word_in(options->executor, "local slurm"))
        return wf_fail(err, WF_EINVAL, "--executor takes local or slurm, not '%s'", options->executor);
    if (options->publish && options->no_publish)
        return wf_fail(err, WF_EINVAL, "--publish contradicts --no-publish");
    return WF_OK;
}

static int fill_config(wf_request *request, const wf_options *options, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const wf_settings *settings = &request->engine->settings;
    const wf_run_values *given = &request->given;
    wf_session *session = request->session;
    wf_value *outside_env = wf_object_clone(arena, given->machine_env);
    wf_extend(arena, outside_env, given->env);
    request->filter = (wf_filter){given->matrix, wf_object(arena)};
    request->loader.folders = request->config.folders = given->folders;
    request->config.input =
        (wf_schedule_input){.secrets = given->secrets,
                            .selection = {given->jobs, true},
                            .filter = &request->filter,
                            .privacy = {wf_session_masker(session), given->by_name},
                            .approval = {options->publish, given->environments, given->jobs}};
    request->config.machine_env = given->machine_env;
    request->config.given_env = given->env;
    request->config.outside_env = outside_env;
    request->config.stubs = wf_stubs_make(arena, settings->stubs, given->stubs);
    request->config.isolation =
        options->isolation ? wf_strdup(arena, options->isolation) : settings->isolation;
    request->config.parallel = options->parallel ? options->parallel : settings->parallel;
    request->config.engine = options->engine ? wf_strdup(arena, options->engine) : settings->engine;
    request->config.platforms = given->platforms;
    request->config.mounts = given->mounts;
    request->config.net = (wf_net){request->engine->environment, options->offline};
    request->config.github_server = settings->github_server;
    request->config.cache_tiers = settings->cache_tiers;
    request->config.publish = options->publish;
    request->config.no_publish = options->no_publish;
    request->config.strict = options->strict;
    request->config.monitor_seconds =
        options->monitor_seconds > 0 ? WF_MAX(options->monitor_seconds, 0.01) : 0;
    request->config.junit = settings->junit;
    request->config.runners = settings->runners;
    WF_TRY(wf_declared_devices(&wf_session_devices(session)->declared, arena, request->engine,
                               options->devices, err));
    WF_EACH(secret, given->secrets)
        WF_TRY(wf_masker_add_text(wf_session_masker(session), wf_value_span(secret->value), err));
    return wf_arena_check(arena, err);
}

/* A host's struct ends where its version does. */
static wf_options widen(const wf_options *options)
{
    wf_options whole = {WF_OPTIONS_VERSION};
    if (options)
        memcpy(&whole, options,
               options->version == WF_OPTIONS_VERSION ? sizeof whole : offsetof(wf_options, environments));
    return whole;
}

static int allocate_request(wf_request **out, const wf_engine *engine, wf_error *err)
{
    wf_request *request = malloc(sizeof *request);
    if (!request)
        return wf_fail_memory(err);
    *request =
        (wf_request){.engine = engine,
                     .config = {.scripting = &wfl_scripting,
                                .extensions = atomic_load(&engine->extensions),
                                .root = engine->root,
                                .net.env = engine->environment,
                                .store = engine->store,
                                .tools_parent = engine->store.cache,
                                .bounds = engine->settings.bounds,
                                .record.lock = -1},
                     .diagnostics = {&request->arena},
                     .loader = {&request->diagnostics, engine->root, .read = read_source, .run_lua = run_lua,
                                .builtin = builtin, .user = request, .find_remote = find_remote}};
    request->remotes = wf_remotes_new(&request->arena, &request->config, engine->is_repository);
    int status = request->remotes ? wf_session_new(&request->session, &request->config, request->remotes, err)
                                  : wf_fail_memory(err);
    if (status < 0) {
        wf_remotes_free(request->remotes);
        wf_arena_free(&request->arena);
        free(request);
        return status;
    }
    request->cancel = (wf_stop){NULL, WF_CANCELLED, wf_session_cancel_alarm(request->session), 0};
    *out = request;
    return WF_OK;
}

int wf_request_new(wf_request **out, const wf_engine *engine, const wf_options *options, wf_error *err)
{
    wf_options whole = widen(options);
    options = &whole;
    *out = NULL;
    WF_TRY(allocate_request(out, engine, err));
    wf_request *request = *out;
    WF_TRY(check_options(request, options, err));
    request->listener = (wf_listener){options->on_event, options->user};
    request->text = wf_strdup(&request->arena, options->text);
    request->event = wf_strdup(&request->arena, options->event);
    request->ref = wf_strdup(&request->arena, options->ref);
    request->executor = wf_strdup(&request->arena, options->executor);
    request->parallel = options->parallel;
    WF_TRY(wf_run_values_read(&request->given, &request->arena, engine, options, err));
    return fill_config(request, options, err);
}

static int fetch_ref(wf_request *request, wf_error *err)
{
    wf_fetch_context fetch = wf_request_fetch_context(request, err);
    const wf_value *found = NULL;
    if (!request->ref || !wf_remote_tracks(&request->arena, request->session, request->ref))
        return WF_OK;
    if (wf_remote_own(&found, &fetch, request->ref, (wf_mirror_options){.extent = WF_GIT_HISTORY}) < 0) {
        err->code = err->code == WF_EUNREACHABLE ? WF_ENOTFOUND : err->code;
        return wf_wrap(err, "--ref %s", request->ref);
    }
    request->fetched = wf_find(found, "mirror") ? found : NULL;
    /* Without a mirror, the user's own copy stood in. With --offline, that is what was asked for. */
    if (!request->config.net.offline && (!request->fetched || wf_value_get(found, "cause")))
        request->config.stale_ref = request->ref;
    return WF_OK;
}

int wf_request_snapshot(wf_request *request, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const wf_engine *engine = request->engine;
    wf_session *session = request->session;
    if (request->ref && !engine->is_repository)
        return wf_fail(err, WF_EINVAL, "--ref needs a git repository, and %s is none", engine->root);
    if (wf_streq(engine->store.state, engine->root))
        return wf_fail(err, WF_EINVAL, "WFRUN_HOME must not be the repository's own root");
    wf_value *excluded = wf_object_clone(arena, request->given.secret_files);
    wf_set(arena, excluded, engine->store.state, NULL);
    wf_set(arena, excluded, engine->store.cache, NULL);
    wf_snapshot_options options = {wf_path_join(arena, engine->store.state, "sources"),
                                   engine->root,
                                   engine->is_repository,
                                   request->ref,
                                   excluded,
                                   wf_get_text(engine->environment, "HOME"),
                                   engine->config_home,
                                   wf_text_at(engine->environment, "PATH")};
    WF_TRY(wf_store_open(&engine->store, true, err));
    WF_TRY(fetch_ref(request, err));
    options.fetched = request->fetched;
    options.stop = &request->cancel;
    options.repo_info = &request->facts;
    WF_TRY(wf_snapshot_take(&request->config.snapshot, arena, &options, err));
    wf_session_source(session)->snapshot = request->config.snapshot;
    wf_session_source(session)->committed_only = request->ref != NULL;
    request->config.cache_folder =
        wf_store_cache(arena, &engine->store, wf_get_text(request->config.snapshot, "origin"), engine->root);
    return wf_arena_check(arena, err);
}

int wf_request_load(wf_request *request, const char *path, bool lint, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const char *whole = wf_path_resolve(arena, request->engine->cwd, path);
    whole = wf_path_join(arena, wf_real_path(arena, wf_path_parent(arena, whole)), wf_path_name(whole));
    if (request->text)
        WF_TRY(wf_source_supply(wf_session_source(request->session), whole, wf_span_of(request->text), err));
    else if (wf_is_folder(whole))
        return wf_fail(err, WF_EINVAL, "%s is a folder, not a workflow file", path);
    const wf_workflow *workflow = request->config.input.workflow = wf_load_workflow(&request->loader, whole);
    if (workflow && lint)
        wf_lint(&request->loader, workflow);
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_arena_check(&wf_session_source(request->session)->arena, err));
    WF_TRY(wf_stop_fail(&request->cancel, err));
    request->config.refusal = request->diagnostics.refusal;
    wf_diagnostics_sort(&request->diagnostics);
    WF_EACH(diagnostic, request->diagnostics.list) {
        wf_value *event = wf_event(arena, "fault");
        wf_extend(arena, event, diagnostic->value);
        wf_session_emit(request->session, event);
    }
    WF_TRY(wf_events_check(wf_session_events(request->session), err));
    if (request->diagnostics.errors && wf_session_has_flag(request->session, WF_SCRIPT_OUT_OF_MEMORY))
        return wf_fail(err, WF_ENOMEM, "out of memory while loading %s", path);
    if (!request->listener.callback &&
        wf_diagnostics_check(&request->diagnostics, err) < 0) /* nobody hears them */
        return wf_wrap(err, "%s is not a valid workflow", path);
    if (request->diagnostics.errors || !workflow)
        return wf_fail(err, WF_EINVAL, "%s is not a valid workflow", path);
    return WF_OK;
}

static int choose_event(const char **out, wf_request *request, bool has_inputs, wf_error *err)
{
    const wf_workflow *workflow = request->config.input.workflow;
    const char *event = workflow ? wf_default_event(workflow, has_inputs) : "push";
    if (request->is_night && workflow && wf_workflow_takes(workflow, "schedule"))
        event = "schedule";
    event = *out = request->event ? request->event : event;
    bool listed = !workflow || wf_workflow_takes(workflow, event);
    wf_nearest nearest = {.name = event};
    for (const wf_field *known = wf_triggers_schema.fields; known->name; known++)
        wf_nearest_offer(&nearest, known->name);
    if (!wf_streq(nearest.best, event) && (nearest.best || !listed))
        return wf_fail(err, WF_EINVAL, "unknown event '%s'%s", event,
                       wf_nearest_hint(&nearest, &request->arena));
    if (request->event && !listed) /* a run that was asked for by name is not refused */
        wf_session_warn(request->session, "GitHub would not run %s on %s, which its 'on' does not list",
                        workflow->label, event);
    return WF_OK;
}

static int make_github(wf_request *request, bool has_inputs, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const wf_engine *engine = request->engine;
    wf_trigger trigger = {.workflow = request->config.input.workflow,
                          .given = request->given.payload,
                          .root = engine->root,
                          .login = engine->login};
    WF_TRY(choose_event(&trigger.event, request, has_inputs, err));
    /* A snapshot has read them already, and HEAD may have moved since. */
    if (engine->is_repository && !request->facts)
        WF_TRY(
            wf_git_repo_info_as(&request->facts, arena, engine->root, request->ref, request->fetched, err));
    trigger.facts = request->facts;
    request->github = wf_github_context(arena, &trigger);
    return WF_OK;
}

int wf_request_trigger(wf_request *request, bool need_inputs, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const wf_run_values *given = &request->given;
    const wf_workflow *workflow = request->config.input.workflow;
    const wf_value *payload = request->github ? wf_value_get(request->github, "event") : given->payload;
    wf_value *texts = wf_object_clone(arena, wf_value_get(payload, "inputs"));
    wf_extend(arena, texts, given->inputs);
    if (!request->github) /* a rerun has its own */
        WF_TRY(make_github(request, wf_value_count(texts) > 0, err));
    const char *event = wf_text_at(request->github, "event_name");
    wf_value *contexts = wf_object(arena);
    wf_set(arena, contexts, "github", request->github);
    wf_set(arena, contexts, "vars", given->vars);
    request->config.input.contexts = contexts;
    const wf_value *inputs = texts;
    if (workflow && !wf_workflow_inputs(workflow, event))
        texts = given->inputs; /* those in a payload are then only part of the event */
    int status = workflow
                     ? wf_inputs_from_text(&inputs, arena, workflow, event, texts, &(wf_scope){contexts}, err)
                     : WF_OK;
    if (status < 0) /* a plan can do without the required inputs that were not given */
        return need_inputs || wf_value_count(texts) ? status : wf_arena_check(arena, err);
    wf_set(arena, contexts, "inputs", inputs);
    if (wf_streq(event, "workflow_dispatch") && wf_value_count(inputs))
        wf_github_add_inputs(arena, request->github, inputs);
    return wf_arena_check(arena, err);
}

int wf_request_plan(const wf_value **jobs, wf_request *request, wf_error *err)
{
    return wf_plan_jobs(jobs, &request->arena, &request->config.input, err);
}

void wf_request_skip_lua(wf_request *request)
{
    request->loader.skips_lua = true;
}

const wf_workflow *wf_request_workflow(const wf_request *request)
{
    return request->config.input.workflow;
}

const wf_value *wf_request_get_snapshot(const wf_request *request)
{
    return request->config.snapshot;
}

wf_mirrors *wf_request_mirrors(wf_request *request)
{
    return wf_remotes_mirrors(request->remotes);
}

const wf_value *wf_request_payload(const wf_request *request)
{
    return request->given.payload;
}

void wf_request_use_commit(wf_request *request, const char *commit, const wf_value *fetched)
{
    request->ref = commit;
    request->fetched = fetched;
    request->loader.is_guarded = request->engine->is_guarded;
}

void wf_request_use_snapshot(wf_request *request, const wf_value *snapshot)
{
    wf_source *source = wf_session_source(request->session);
    request->config.snapshot = snapshot;
    source->snapshot = snapshot;
    source->committed_only = true;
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
    wf_events_dispatch(wf_session_events(request->session), wf_listener_tell, &request->listener);
    WF_TRY(wf_listener_check(&request->listener, err));
    WF_TRY(wf_arena_check(&request->arena, err)); /* any other failure may only follow from that */
    return status < 0 ? mask_failure(request, err)
                      : wf_events_check(wf_session_events(request->session), err);
}

void wf_request_free(wf_request *request)
{
    if (!request)
        return;
    wf_session *session = request->session;
    wf_cluster_close(request->cluster);
    wf_events_dispatch(wf_session_events(session), wf_listener_tell, &request->listener);
    wf_listener_free(&request->listener);
    wf_session_end_jobs(session);
    wf_record_end(&request->config.record, &request->config.store);
    wf_session_free(session);
    wf_remotes_free(request->remotes);
    wf_rerun_free(request->rerun);
    wf_arena_free(&request->arena);
    free(request);
}
