/* All that comes before a run's first job: the snapshot, the workflow, the plan and the record. */
#include "api/internal.h"

#include "api/fetch.h"
#include "base/json.h"
#include "job/breakpoints.h"
#include "session/secret_refs.h"
#include "store/journal.h"

#include <inttypes.h>

static const char *run_name(wf_request *request)
{
    const wf_schedule_input *input = &request->config.input;
    const char *name = NULL;
    wf_error err;
    if (wf_expand_text(&name, &request->arena, wf_value_get(input->workflow->document, "run-name"),
                       &(wf_scope){input->contexts}, &err) < 0)
        wf_session_warn(request->session, "%s", err.message);
    return name && *name ? name : NULL;
}

/* What both the record and the "run.start" event say of a run. */
static const wf_value *describe(wf_request *request, const char *path)
{
    wf_arena *arena = &request->arena;
    wf_session *session = request->session;
    wf_value *about = wf_object(arena);
    wf_set_text(arena, about, "workflow", request->config.input.workflow->name);
    wf_set_text(arena, about, "name", run_name(request));
    wf_set_text(arena, about, "file", request->config.input.workflow->label);
    wf_set(arena, about, "event", wf_value_get(request->github, "event_name"));
    wf_set(arena, about, "ref", wf_value_get(request->github, "ref"));
    wf_set(arena, about, "commit", wf_value_get(request->config.snapshot, "commit"));
    wf_set(arena, about, "dirty", wf_value_get(request->config.snapshot, "dirty"));
    wf_set_text(arena, about, "directory", request->engine->cwd);
    wf_set_text(arena, about, "path", path);
    if (request->rerun) {
        wf_set_number(arena, about, "rerun_of", (double)request->rerun_options->earlier->id);
        wf_set_number(arena, about, "attempt", wf_to_number(wf_value_get(request->github, "run_attempt")));
    }
    if (request->is_night)
        wf_set(arena, about, "night", wf_bool(true));
    if (request->config.publish)
        wf_set(arena, about, "publish", wf_bool(true));
    wf_set(arena, about, "flags", request->given.flags);
    wf_set(arena, about, "only_jobs", request->given.jobs);
    wf_set(arena, about, "only_matrix", request->given.matrix);
    return wf_mask_value(wf_session_masker(session), arena, about);
}

/* The names of the jobs that are known beforehand. */
static void add_names(wf_arena *arena, wf_value *names, const wf_value *jobs, const char *callers)
{
    WF_EACH(job, jobs) {
        const wf_value *cells = wf_value_get(job->value, "cells"), *inner = wf_value_get(job->value, "jobs");
        WF_EACH(cell, cells) {
            const char *name = wf_format(arena, "%s%s", callers, wf_text_at(cell->value, "name"));
            if (!inner)
                wf_push(arena, names, wf_string(arena, name));
            else if (wf_value_count(names) < WF_MAX_CELLS)
                add_names(arena, names, inner, wf_format(arena, "%s / ", name));
        }
    }
}

/* Without the inputs that came from the environment or a file, which a rerun reads again. */
static const wf_value *storable_github(wf_request *request)
{
    wf_arena *arena = &request->arena;
    const wf_value *inputs = wf_dig(request->github, "event.inputs");
    if (!wf_value_count(inputs))
        return request->github;
    const wf_value *sealed = wf_inputs_to_refs(arena, inputs, request->session);
    wf_value *github = wf_object_clone(arena, request->github), *kept = wf_object(arena),
             *event = wf_object_clone(arena, wf_value_get(github, "event"));
    WF_EACH(input, sealed) {
        if (wf_kind_of(input->value) == wf_kind_of(wf_value_get(inputs, input->key)))
            wf_set(arena, kept, input->key, input->value);
    }
    wf_set(arena, event, "inputs", kept);
    wf_set(arena, github, "event", event);
    return github;
}

/* The keys of nested objects, without their values. */
static const wf_value *shape_of(wf_arena *arena, const wf_value *value)
{
    if (wf_kind_of(value) != WF_OBJECT)
        return NULL;
    wf_value *shape = wf_object(arena);
    WF_EACH(entry, value)
        wf_set(arena, shape, entry->key, shape_of(arena, entry->value));
    return shape;
}

/* Records where the run's values and definition came from, which `bundle` and --if-changed go by. */
static void add_origins(wf_value *stored, wf_request *request)
{
    wf_arena *arena = &request->arena;
    wf_session *session = request->session;
    const wf_rerun_options *options = request->rerun_options;
    wf_value *values = wf_array(arena), *loaded = wf_array(arena);
    wf_extend(arena, values, request->given.sources);
    /* The results that a rerun reuses may hold what only the earlier run was given. */
    if (options &&
        (options->failed_only || wf_value_count(options->jobs) || wf_value_count(options->matrix))) {
        wf_value *known = wf_map(arena);
        WF_EACH(source, request->given.sources)
            wf_set(arena, known, wf_json_text(arena, source->value, 0), NULL);
        WF_EACH(source, wf_value_get(options->earlier->record, "values")) {
            if (!wf_find(known, wf_json_text(arena, source->value, 0)))
                wf_push(arena, values, source->value);
        }
    }
    wf_set(arena, stored, "values", values);
    if (!options || options->current)
        wf_set(arena, stored, "given_payload",
               request->given.payload ? shape_of(arena, request->given.payload) : wf_object(arena));
    else
        wf_set(arena, stored, "given_payload", wf_value_get(options->earlier->record, "given_payload"));
    WF_EACH(file, wf_session_source(session)->files) {
        if (file->value)
            wf_push(arena, loaded, wf_string(arena, file->key));
    }
    wf_set(arena, stored, "loaded", loaded);
}

static int begin_record(wf_run *run, const char *path, const wf_value *plan, wf_error *err)
{
    wf_request *request = run->request;
    wf_arena *arena = &request->arena;
    wf_session *session = request->session;
    wf_record *record = &request->config.record;
    WF_TRY(wf_record_begin(record, arena, &request->config.store, request->config.root, err));
    if (request->rerun) {
        wf_request_number_attempt(request);
        WF_TRY(wf_rerun_inherit(request->rerun, err));
    } else {
        wf_set_text(arena, request->github, "run_id", wf_format(arena, "%" PRIu64, record->id));
        wf_set_text(arena, request->github, "run_number", wf_format(arena, "%" PRIu64, record->number));
    }
    WF_TRY(wf_source_keep(wf_session_source(session), wf_path_join(arena, record->folder, "files"), err));

    const wf_value *about = describe(request, path);
    wf_value *stored = run->description = wf_object(arena), *event = wf_event(arena, "run.start");
    wf_set_number(arena, stored, "format", WF_STORE_FORMAT);
    wf_set_number(arena, stored, "id", (double)record->id);
    wf_set_number(arena, stored, "started", (double)wf_wall_time());
    wf_set_text(arena, stored, "root", request->config.root);
    wf_extend(arena, stored, about);
    wf_set(arena, stored, "snapshot", request->config.snapshot);
    wf_set_text(arena, stored, "stale_ref", request->config.stale_ref);
    add_origins(stored, request);
    wf_set(arena, stored, "github",
           wf_mask_value(wf_session_masker(session), arena, storable_github(request)));
    wf_set_number(arena, event, "schema", 1); /* of docs/events.schema.json */
    wf_set_number(arena, event, "run", (double)record->id);
    wf_extend(arena, event, about);
    wf_value *planned = wf_array(arena);
    add_names(arena, planned, plan, "");
    wf_set(arena, event, "planned", planned);
    WF_TRY(wf_arena_check(arena, err));

    int journal;
    WF_TRY(wf_journal_create(&journal, record->folder, err));
    wf_events_store(wf_session_events(session), journal);
    wf_session_emit(session, event);
    return wf_record_save(record, &request->config.store, stored, err);
}

bool wf_run_reopens_job(const wf_run *run)
{
    return run->private_options.rerun && run->private_options.rerun->reopened;
}

int wf_run_prepare(wf_run *run, wf_error *err)
{
    const char *path = run->path;
    const wf_private_options *private_options = &run->private_options;
    wf_request *request = run->request;
    wf_session *session = request->session;
    const wf_value *jobs;
    bool is_stored = private_options->rerun && !private_options->rerun->current;
    request->config.debugger = private_options->debugger;
    request->is_night = private_options->is_night;
    wf_extend(&request->arena, request->given.flags, private_options->flags);
    request->config.is_rerun = private_options->rerun != NULL;
    request->rerun_options = private_options->rerun;
    if (private_options->rerun) {
        request->rerun = wf_rerun_new(&request->arena, session, private_options->rerun);
        if (!request->rerun)
            return wf_fail_memory(err);
    }
    WF_TRY(wf_stop_fail(&request->cancel, err));
    if (!is_stored && !request->ref && !request->text &&
        !wf_exists(wf_path_resolve(&request->arena, request->engine->cwd, path)))
        return wf_fail(err, WF_EINVAL, "%s: no such file", path);
    WF_EACH(notice, request->given.notices)
        wf_session_notice(session, "%s", wf_value_text(notice->value));
    WF_EACH(warning, request->given.warnings)
        wf_session_warn(session, "%s", wf_value_text(warning->value));
    wf_request_connect(request);
    WF_TRY(is_stored ? wf_request_use_earlier_source(request, err) : wf_request_snapshot(request, err));
    if (private_options->rerun)
        WF_TRY(wf_request_guard(request, private_options->rerun->earlier->imported, err));
    WF_TRY(wf_request_load(request, path, false, err));
    WF_TRY(wf_request_ask_secrets(request, err));
    WF_TRY(wf_request_trigger(request, !wf_run_reopens_job(run), err));
    WF_TRY(wf_debugger_check(&request->config.debugger, request->config.input.workflow, err));
    if (wf_run_reopens_job(run)) {
        request->config.record.id = request->rerun_options->earlier->id;
        request->config.record.work =
            wf_store_path(&request->arena, &request->config.store, "work", request->config.record.id);
        return wf_rerun_prepare(request->rerun, err);
    }
    WF_TRY(wf_request_check_needs(request, path, false, err));
    WF_TRY(wf_request_plan(&jobs, request, err));
    WF_TRY(wf_request_open_executor(request, path, err));
    if (request->rerun)
        WF_TRY(wf_rerun_prepare(request->rerun, err));
    WF_TRY(wf_stop_fail(&request->cancel, err));
    WF_TRY(wf_listener_check(&request->listener, err));
    if (private_options->before_storing)
        private_options->before_storing(run);
    return begin_record(run, path, jobs, err);
}
