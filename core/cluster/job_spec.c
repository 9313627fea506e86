#include "cluster/job_spec.h"

#include "job/actions/extension.h"
#include "job/job.h"
#include "remote/remote.h"

typedef enum field_kind { VALUE, TEXT, FLAG, NUMBER } field_kind;

#define FIELD(kind, member)                                                                                  \
    {                                                                                                        \
#member, offsetof(wf_run_config, member), kind                                                       \
    }

/* What a job reads of the configuration, unless the node finds it out for itself. */
static const struct field {
    const char *name;
    size_t offset;
    field_kind kind;
} fields[] = {FIELD(VALUE, snapshot),       FIELD(VALUE, base),          FIELD(VALUE, search),
              FIELD(VALUE, input.contexts), FIELD(VALUE, input.secrets), FIELD(VALUE, input.privacy.by_name),
              FIELD(VALUE, machine_env),    FIELD(VALUE, given_env),     FIELD(VALUE, outside_env),
              FIELD(VALUE, folders),        FIELD(VALUE, junit),         FIELD(VALUE, only_tests),
              FIELD(VALUE, runners),        FIELD(VALUE, platforms),     FIELD(VALUE, mounts),
              FIELD(VALUE, shares),         FIELD(VALUE, host_ports),    FIELD(VALUE, repositories),
              FIELD(VALUE, cache_tiers),    FIELD(TEXT, isolation),      FIELD(TEXT, engine),
              FIELD(TEXT, github_server),   FIELD(TEXT, record.folder),  FIELD(TEXT, record.work),
              FIELD(TEXT, cache_folder),    FIELD(TEXT, tools_parent),   FIELD(TEXT, carried_images),
              FIELD(FLAG, allow_docker),    FIELD(FLAG, net.offline),    FIELD(FLAG, publish),
              FIELD(FLAG, no_publish),      FIELD(FLAG, strict),         FIELD(NUMBER, monitor_seconds)};

static const wf_value *field_value(wf_arena *arena, const wf_run_config *config, const struct field *field)
{
    const void *place = (const char *)config + field->offset;
    if (field->kind == VALUE)
        return *(const wf_value *const *)place;
    if (field->kind == TEXT)
        return wf_string(arena, *(const char *const *)place);
    if (field->kind == FLAG)
        return wf_bool(*(const bool *)place);
    return wf_number(arena, *(const double *)place);
}

static void set_field(wf_run_config *config, const struct field *field, const wf_value *spec)
{
    void *place = (char *)config + field->offset;
    if (field->kind == VALUE)
        *(const wf_value **)place = wf_value_get(spec, field->name);
    else if (field->kind == TEXT)
        *(const char **)place = wf_get_text(spec, field->name);
    else if (field->kind == FLAG)
        *(bool *)place = wf_flag_at(spec, field->name);
    else
        *(double *)place = wf_number_at(spec, field->name);
}

static const wf_value *stubs_of(wf_arena *arena, const wf_stubs *stubs)
{
    wf_value *all = wf_map(arena);
    for (const wf_stub *stub = stubs->items; stub < stubs->items + stubs->count; stub++) {
        wf_value *one = wf_object(arena);
        wf_set(arena, one, "outputs", stub->outputs);
        wf_set(arena, one, "run", stub->run);
        wf_set(arena, all, stub->pattern, one);
    }
    return all;
}

static const wf_value *extensions_of(wf_arena *arena, const wf_extension *list)
{
    wf_value *all = wf_array(arena);
    for (; list; list = list->next) {
        wf_value *one = wf_object(arena);
        wf_set_text(arena, one, "name", list->name);
        wf_set(arena, one, "is_action", wf_bool(list->is_action));
        wf_push(arena, all, one);
    }
    return all;
}

static void add_source(wf_value *spec, wf_arena *arena, wf_source *source)
{
    wf_set(arena, spec, "source.snapshot", source->snapshot);
    wf_set_text(arena, spec, "source.stored", source->stored);
    wf_set_text(arena, spec, "source.folder", source->folder);
    wf_set(arena, spec, "source.committed_only", wf_bool(source->committed_only));
    pthread_mutex_lock(&source->lock);
    wf_set(arena, spec, "files", wf_object_clone(arena, source->files));
    pthread_mutex_unlock(&source->lock);
}

static int read_source(wf_source *source, const wf_value *spec, wf_error *err)
{
    source->snapshot = wf_value_get(spec, "source.snapshot");
    source->stored = wf_get_text(spec, "source.stored");
    source->folder = wf_get_text(spec, "source.folder");
    source->committed_only = wf_flag_at(spec, "source.committed_only");
    wf_extend(&source->arena, source->files, wf_value_get(spec, "files"));
    return wf_arena_check(&source->arena, err);
}

void wf_job_spec_add_session(wf_value *spec, wf_arena *arena, wf_session *session)
{
    const wf_run_config *config = wf_session_config(session);
    for (size_t i = 0; i < WF_COUNT(fields); i++)
        wf_set(arena, spec, fields[i].name, field_value(arena, config, &fields[i]));
    wf_set_number(arena, spec, "run", (double)config->record.id);
    wf_set_number(arena, spec, "artifacts", wf_session_last_artifact_id(session));
    wf_set_number(arena, spec, "tier_faults", atomic_load(wf_session_tier_failures(session)));
    wf_set(arena, spec, "stubs", stubs_of(arena, &config->stubs));
    wf_set_text(arena, spec, "lone_workflow", config->stubs.lone_workflow);
    wf_set(arena, spec, "extensions", extensions_of(arena, config->extensions));
    wf_remotes *remotes = wf_session_remotes(session);
    wf_set(arena, spec, "pins", wf_remotes_recorded(arena, remotes));
    wf_set(arena, spec, "carried", wf_remotes_carried(remotes));
    wf_set_text(arena, spec, "own_repository", wf_remotes_mirrors(remotes)->root);
    wf_set(arena, spec, "devices.declared", wf_session_devices(session)->declared);
    add_source(spec, arena, wf_session_source(session));
}

static int refuse_extension(wf_call *call, void *user, wf_error *err)
{
    (void)user;
    return wf_fail(
        err, WF_EINVAL,
        "%s is part of the program that started the run, so it cannot be used on a cluster's node. Keep "
        "this job local with 'local: true' for its runner label in the settings",
        call->extension->name);
}

/* Registers, for each of the host's extensions, one that fails. Otherwise an action of that name would be
 * fetched and run in its place. */
static void stand_in_for_extensions(wf_run_config *config, wf_arena *arena, const wf_value *listed)
{
    wf_extension *list = NULL;
    WF_EACH(entry, listed) {
        wf_span name = wf_span_of(wf_text_at(entry->value, "name"));
        wf_extension *one = wf_alloc(arena, 1, sizeof *one + name.len + 1);
        if (!one)
            return;
        *one = (wf_extension){
            .next = list, .is_action = wf_flag_at(entry->value, "is_action"), .callback = refuse_extension};
        memcpy(one->name, name.ptr, name.len + 1);
        list = one;
        config->extensions = list;
    }
}

int wf_job_spec_read_session(wf_run_config *config, wf_session *session, wf_arena *arena,
                             const wf_value *spec, wf_error *err)
{
    for (size_t i = 0; i < WF_COUNT(fields); i++)
        set_field(config, &fields[i], spec);
    WF_EACH(secret, config->input.secrets)
        WF_TRY(wf_masker_add_text(wf_session_masker(session), wf_value_span(secret->value), err));
    config->record.id = (uint64_t)wf_number_at(spec, "run");
    wf_session_reserve_artifact_ids(session, (unsigned)wf_number_at(spec, "artifacts"));
    atomic_store(wf_session_tier_failures(session), (unsigned)wf_number_at(spec, "tier_faults"));
    config->stubs = wf_stubs_make(arena, wf_value_get(spec, "stubs"), NULL);
    config->stubs.lone_workflow = wf_get_text(spec, "lone_workflow");
    stand_in_for_extensions(config, arena, wf_value_get(spec, "extensions"));
    wf_remotes *remotes = wf_session_remotes(session);
    wf_remotes_set_carried(remotes, wf_value_get(spec, "carried"));
    wf_remotes_mirrors(remotes)->root = wf_get_text(spec, "own_repository");
    wf_remotes_pin(session, wf_value_get(spec, "pins"));
    wf_session_devices(session)->declared = wf_value_get(spec, "devices.declared");
    WF_TRY(read_source(wf_session_source(session), spec, err));
    return wf_arena_check(arena, err);
}

static const wf_value *digests_of(wf_arena *arena, const wf_steps *steps)
{
    wf_value *digests = wf_map(arena);
    for (size_t i = 0; i < steps->count; i++)
        wf_set_text(arena, digests, wf_format(arena, "%zu %s", i, steps->items[i].id),
                    wf_step_digest(arena, &steps->items[i]));
    return digests;
}

void wf_job_spec_add_cell(wf_value *spec, wf_arena *arena, const wf_cell *cell, const wf_kept_job *resumed)
{
    wf_set_number(arena, spec, "job", cell->number);
    wf_set_number(arena, spec, "caller", cell->caller);
    wf_set_text(arena, spec, "id", cell->id);
    wf_set_text(arena, spec, "name", cell->name);
    wf_set_text(arena, spec, "own_isolation", cell->isolation);
    wf_set(arena, spec, "contexts", cell->contexts);
    wf_set(arena, spec, "secrets", cell->secrets);
    wf_set(arena, spec, "follows_altered", wf_bool(cell->follows_altered));
    wf_set(arena, spec, "steps", digests_of(arena, &cell->job->steps));
    if (!resumed)
        return;
    wf_set_text(arena, spec, "kept_folder", resumed->folder);
    wf_set(arena, spec, "kept_state", resumed->state);
    wf_set_number(arena, spec, "first_step", (double)resumed->first_step);
}

/* Compares a job's steps (`job` may be NULL) with their digests on the submitter. A Lua workflow is run again
 * to load it, and may make something else of another machine or moment. */
static int compare_steps(bool *differs, wf_arena *arena, const wf_job *job, const wf_value *planned,
                         wf_error *err)
{
    const wf_value *loaded = NULL;
    if (job)
        loaded = digests_of(arena, &job->steps);
    WF_TRY(wf_arena_check(arena, err));
    bool has_same_steps = job && wf_value_count(loaded) == wf_value_count(planned);
    WF_EACH(step, planned) {
        if (!wf_find(loaded, step->key))
            has_same_steps = false;
        if (!wf_streq(wf_text_at(loaded, step->key), wf_value_text(step->value)))
            *differs = true;
    }
    if (!has_same_steps)
        return wf_fail(err, WF_EINVAL,
                       "the workflow gives this job other steps when it is loaded there; "
                       "its top level must not depend on the machine or on chance");
    return WF_OK;
}

int wf_job_spec_read_cell(wf_cell *cell, wf_kept_job *resumed, bool *differs, wf_arena *arena,
                          const wf_run_config *config, const wf_value *spec, wf_error *err)
{
    *cell = (wf_cell){.number = (int)wf_number_at(spec, "job"),
                      .workflow = config->input.workflow,
                      .id = wf_text_at(spec, "id"),
                      .name = wf_text_at(spec, "name"),
                      .contexts = wf_value_get(spec, "contexts"),
                      .secrets = wf_value_get(spec, "secrets"),
                      .isolation = wf_get_text(spec, "own_isolation"),
                      .caller = (int)wf_number_at(spec, "caller"),
                      .follows_altered = wf_flag_at(spec, "follows_altered")};
    cell->member = wf_member_of(cell->workflow, cell->id);
    cell->job = wf_job_by_path(&cell->workflow, cell->id);
    *resumed = (wf_kept_job){.lock = -1,
                             .folder = wf_get_text(spec, "kept_folder"),
                             .state = wf_value_get(spec, "kept_state"),
                             .first_step = (size_t)wf_number_at(spec, "first_step"),
                             .cell = cell};
    resumed->checkpoint = wf_value_at(wf_value_get(resumed->state, "points"), resumed->first_step);
    return compare_steps(differs, arena, cell->job, wf_value_get(spec, "steps"), err);
}

const wf_value *wf_job_spec_session_changes(wf_arena *arena, wf_session *session)
{
    const wf_run_config *config = wf_session_config(session);
    wf_value *changes = wf_object(arena);
    wf_value *stubs = wf_map(arena);
    for (const wf_stub *stub = config->stubs.items; stub < config->stubs.items + config->stubs.count; stub++)
        wf_set(arena, stubs, stub->pattern, wf_bool(atomic_load(&stub->used)));
    wf_set(arena, changes, "stubs", stubs);
    wf_set(arena, changes, "left_out", wf_bool(wf_session_has_flag(session, WF_WORK_LEFT_OUT)));
    wf_set(arena, changes, "cache_grew", wf_bool(wf_session_has_flag(session, WF_CACHE_GREW)));
    wf_set_number(arena, changes, "tier_faults", atomic_load(wf_session_tier_failures(session)));
    return changes;
}

void wf_job_spec_apply_changes(wf_session *session, const wf_value *changes)
{
    const wf_run_config *config = wf_session_config(session);
    for (wf_stub *stub = config->stubs.items; stub < config->stubs.items + config->stubs.count; stub++)
        if (wf_flag_at(wf_value_get(changes, "stubs"), stub->pattern))
            atomic_store(&stub->used, true);
    if (wf_flag_at(changes, "left_out"))
        wf_session_set_flag(session, WF_WORK_LEFT_OUT);
    if (wf_flag_at(changes, "cache_grew"))
        wf_session_set_flag(session, WF_CACHE_GREW);
    atomic_fetch_or(wf_session_tier_failures(session), (unsigned)wf_number_at(changes, "tier_faults"));
}
