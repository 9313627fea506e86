/* Begins a run's record and journal: what run.json and the "run.start" event say. */
#include "api/internal.h"

#include "base/json.h"
#include "schedule/given_variables.h"
#include "session/secret_refs.h"
#include "store/journal.h"

#include <inttypes.h>

/* Gives the workflow's `run-name`, or NULL if that is missing or empty. */
static const char *run_name(wf_request *request)
{
    const wf_schedule_input *input = &request->config.input;
    const char *name = NULL;
    wf_error err;
    if (wf_expand_text(&name, &request->arena, wf_value_get(input->workflow->document, "run-name"),
                       &(wf_scope){.contexts = input->contexts}, &err) < 0)
        wf_session_warn(request->session, "%s", err.message);
    return name && *name ? name : NULL;
}

/* Gives what both the record and the "run.start" event say of a run. */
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
    if (request->is_for_folder && !wf_ends_with(path, "/")) /* a rerun may not have that folder */
        path = wf_format(arena, "%s/", path);
    wf_set_text(arena, about, "path", path);
    if (request->workflows)
        wf_set(arena, about, "workflows", request->workflows);
    wf_set_text(arena, about, "range", request->range_text);
    if (request->rerun) {
        wf_set_number(arena, about, "rerun_of", (double)request->rerun_options->earlier->id);
        wf_set_number(arena, about, "attempt", wf_to_number(wf_value_get(request->github, "run_attempt")));
    }
    if (request->config.bisect_of)
        wf_set_number(arena, about, "bisect_of", (double)request->config.bisect_of);
    if (wf_value_count(request->given.tests))
        wf_set(arena, about, "only_tests", request->given.tests);
    if (request->is_nightly)
        wf_set(arena, about, "night", wf_bool(true));
    if (request->config.warm)
        wf_set(arena, about, "warm", wf_bool(true));
    if (request->config.publish)
        wf_set(arena, about, "publish", wf_bool(true));
    wf_set(arena, about, "flags", request->given.flags);
    wf_set(arena, about, "only_jobs", request->given.jobs);
    wf_set(arena, about, "only_matrix", request->given.matrix);
    return wf_mask_value(wf_session_masker(session), arena, about);
}

/* Adds the names of the jobs that are known beforehand, each after those of its callers. */
static void add_names(wf_arena *arena, wf_value *names, const wf_value *jobs, const char *callers)
{
    WF_EACH(job, jobs) {
        const wf_value *cells = wf_value_get(job->value, "cells");
        const wf_value *inner = wf_value_get(job->value, "jobs");
        WF_EACH(cell, cells) {
            const char *name = wf_format(arena, "%s%s", callers, wf_text_at(cell->value, "name"));
            if (!inner)
                wf_push(arena, names, wf_string(arena, name));
            else if (wf_value_count(names) < WF_MAX_CELLS)
                add_names(arena, names, inner, wf_format(arena, "%s / ", name));
        }
    }
}

/* Gives the `github` context without the inputs that came from the environment or a file, which a rerun reads
 * again. */
static const wf_value *storable_github(wf_request *request)
{
    wf_arena *arena = &request->arena;
    const wf_value *inputs = wf_dig(request->github, "event.inputs");
    if (!wf_value_count(inputs))
        return request->github;
    const wf_value *with_refs = wf_inputs_to_refs(arena, inputs, request->session);
    wf_value *github = wf_object_clone(arena, request->github);
    wf_value *kept = wf_object(arena);
    wf_value *event = wf_object_clone(arena, wf_value_get(github, "event"));
    WF_EACH(input, with_refs) { /* one that has become a reference is of another kind */
        if (wf_kind_of(input->value) == wf_kind_of(wf_value_get(inputs, input->key)))
            wf_set(arena, kept, input->key, input->value);
    }
    wf_set(arena, event, "inputs", kept);
    wf_set(arena, github, "event", event);
    return github;
}

/* Gives the keys of nested objects, without their values. */
static const wf_value *shape_of(wf_arena *arena, const wf_value *value)
{
    if (wf_kind_of(value) != WF_OBJECT)
        return NULL;
    wf_value *shape = wf_object(arena);
    WF_EACH(entry, value)
        wf_set(arena, shape, entry->key, shape_of(arena, entry->value));
    return shape;
}

/* Lists where the run's values came from. */
static const wf_value *value_sources(wf_request *request)
{
    wf_arena *arena = &request->arena;
    const wf_rerun_options *options = request->rerun_options;
    wf_value *values = wf_array(arena);
    wf_extend(arena, values, request->given.sources);
    if (!options || !wf_rerun_keeps_results(request->rerun))
        return values;
    /* The results that a rerun reuses may hold what only the earlier run was given. */
    wf_value *known = wf_map(arena);
    WF_EACH(source, request->given.sources)
        wf_set(arena, known, wf_json_text(arena, source->value, 0), NULL);
    WF_EACH(source, wf_value_get(options->earlier->record, "values")) {
        if (!wf_find(known, wf_json_text(arena, source->value, 0)))
            wf_push(arena, values, source->value);
    }
    return values;
}

/* Gives the keys of the event's payload that came from --payload. */
static const wf_value *given_payload_shape(wf_request *request)
{
    const wf_rerun_options *options = request->rerun_options;
    if (options && !options->current)
        return wf_value_get(options->earlier->record, "given_payload");
    if (!request->given.payload)
        return wf_object(&request->arena);
    return shape_of(&request->arena, request->given.payload);
}

/* Records where the run's values and definition came from, which `bundle` and --if-changed go by. */
static void add_origins(wf_value *stored, wf_request *request)
{
    wf_arena *arena = &request->arena;
    wf_set(arena, stored, "values", value_sources(request));
    wf_set(arena, stored, "given_payload", given_payload_shape(request));
    wf_value *loaded = wf_array(arena);
    WF_EACH(file, wf_session_source(request->session)->files) {
        if (file->value)
            wf_push(arena, loaded, wf_string(arena, file->key));
    }
    wf_set(arena, stored, "loaded", loaded);
}

static wf_value *make_record(wf_request *request, const wf_value *about)
{
    wf_arena *arena = &request->arena;
    wf_value *stored = wf_object(arena);
    wf_set_number(arena, stored, "format", WF_STORE_FORMAT);
    wf_set_number(arena, stored, "id", (double)request->config.record.id);
    wf_set_number(arena, stored, "started", (double)wf_wall_time());
    wf_set_text(arena, stored, "root", request->config.root);
    wf_extend(arena, stored, about);
    wf_set(arena, stored, "snapshot", request->config.snapshot);
    if (request->config.base)
        wf_set(arena, stored, "base", request->config.base);
    wf_set_text(arena, stored, "given_ref", request->config.given_ref);
    wf_set_text(arena, stored, "stale_ref", request->config.stale_ref);
    if (request->push)
        wf_set(arena, stored, "push", request->push);
    add_origins(stored, request);
    wf_set(arena, stored, "github",
           wf_mask_value(wf_session_masker(request->session), arena, storable_github(request)));
    return stored;
}

static const wf_value *make_start_event(wf_request *request, const wf_value *about, const wf_value *plan)
{
    wf_arena *arena = &request->arena;
    wf_value *event = wf_event(arena, "run.start");
    wf_set_number(arena, event, "schema", 1); /* of docs/events.schema.json */
    wf_set_number(arena, event, "run", (double)request->config.record.id);
    wf_extend(arena, event, about);
    wf_value *planned = wf_array(arena);
    add_names(arena, planned, plan, "");
    wf_set(arena, event, "planned", planned);
    return event;
}

int wf_run_begin_record(wf_run *run, const wf_value *plan, wf_error *err)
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
    wf_take_variables(arena, request->github, "GITHUB_", "run_id run_number run_attempt", request->given.env);
    WF_TRY(wf_source_keep(wf_session_source(session), wf_path_join(arena, record->folder, "files"), err));

    const wf_value *about = describe(request, run->path);
    run->description = make_record(request, about);
    const wf_value *event = make_start_event(request, about, plan);
    WF_TRY(wf_arena_check(arena, err));

    int journal;
    WF_TRY(wf_journal_create(&journal, record->folder, err));
    wf_events_store(wf_session_events(session), journal);
    wf_session_emit(session, event);
    return wf_record_save(record, &request->config.store, run->description, err);
}
