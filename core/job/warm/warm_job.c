/* A job's state in a warm run: read from its record, carried through its attempts, and stored again. */
#include "job/warm/internal.h"

#include "base/json.h"
#include "git/snapshot.h"
#include "job/only_tests.h"
#include "store/warm_record.h"

#include <stdlib.h>

void wf_warm_differs(wf_warm_job *warm, bool needs_clean, const char *format, ...)
{
    if (warm->change.needs_clean || (warm->change.reason && !needs_clean))
        return;
    va_list args;
    va_start(args, format);
    warm->change =
        (wf_warm_change){.reason = wf_vformat(&warm->arena, format, args), .needs_clean = needs_clean};
    va_end(args);
}

void wf_warm_put(wf_warm_job *warm, wf_value *map, const char *key, const wf_value *value)
{
    pthread_mutex_lock(&warm->lock);
    wf_set(&warm->arena, map, wf_strdup(&warm->arena, key), wf_value_copy(&warm->arena, value));
    pthread_mutex_unlock(&warm->lock);
}

const wf_value *wf_warm_shared(const wf_warm_job *warm, const char *key, wf_warm_maker *make,
                               const void *user)
{
    wf_warm_cache *cache = wf_session_warm(warm->session);
    pthread_mutex_lock(&cache->lock);
    if (!cache->values)
        cache->values = wf_map(&cache->arena);
    const wf_value *value = wf_value_get(cache->values, key);
    if (!value) {
        value = make(&cache->arena, warm, user);
        wf_set(&cache->arena, cache->values, wf_strdup(&cache->arena, key), value);
    }
    if (cache->arena.failed || !*key)
        value = NULL;
    pthread_mutex_unlock(&cache->lock);
    return value;
}

void wf_warm_forbid_reuse(wf_warm_job *warm, const char *reason)
{
    if (!warm)
        return;
    pthread_mutex_lock(&warm->lock);
    if (!warm->attempt.why_not_reused)
        warm->attempt.why_not_reused = reason;
    pthread_mutex_unlock(&warm->lock);
}

void wf_warm_note_effect(wf_warm_job *warm, const char *reason)
{
    if (!warm)
        return;
    pthread_mutex_lock(&warm->lock);
    warm->attempt.why_not_reused = reason;
    warm->attempt.has_effects = true;
    pthread_mutex_unlock(&warm->lock);
}

void wf_warm_spoil_machine(wf_warm_job *warm)
{
    if (!warm)
        return;
    pthread_mutex_lock(&warm->lock);
    warm->attempt.is_spoilt = true;
    pthread_mutex_unlock(&warm->lock);
}

void wf_warm_note_stub(wf_warm_job *warm, const wf_stub *stub)
{
    if (warm)
        wf_warm_put(warm, warm->attempt.stubs, stub->pattern, NULL);
}

void wf_warm_note_split(wf_warm_job *warm, const char *split, const char *digest)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (warm)
        wf_warm_put(warm, warm->attempt.splits, split, wf_string(&scratch, digest));
}

void wf_warm_begin_attempt(wf_warm_job *warm)
{
    wf_arena *arena = &warm->arena;
    int64_t now = wf_file_clock();
    wf_open_watch_free(warm->attempt.watch);
    warm->attempt = (wf_warm_attempt){.born = now / WF_SECOND_NS,
                                      .began = now,
                                      .inputs = wf_map(arena),
                                      .downloads = wf_map(arena),
                                      .cache_keys = wf_map(arena),
                                      .cache_entries = wf_map(arena),
                                      .artifacts = wf_array(arena),
                                      .reports = wf_map(arena),
                                      .toolchains = wf_map(arena),
                                      .stubs = wf_map(arena),
                                      .splits = wf_map(arena),
                                      .folders = wf_map(arena),
                                      .opened = wf_map(arena)};
    atomic_store(&warm->is_abandoned, false);
    for (wf_input_kind kind = WF_INPUT_DEFINITION; kind <= WF_INPUT_EVENT; kind++)
        wf_warm_note(warm, kind, "", NULL);
}

/* Tells one cell from every other that the state folder may know. Someone else's pull request must not leave
 * anything in the machines of the user's own work, and nor must a bisect. */
static const char *identity_of(wf_arena *arena, const wf_run_config *config, const wf_cell *cell)
{
    const char *ref = wf_text_at(config->snapshot, "ref");
    const char *owner = wf_starts_with(ref, "refs/pull/") ? ref : "";
    if (config->search)
        owner = wf_text_at(config->search, "id");
    return wf_format(arena, "%s\n%s\n%s\n%s\n%s\n%s", wf_repository_identity(arena, config), owner,
                     wf_started_workflow(cell->member, config->input.workflow)->path,
                     wf_cell_caller_names(arena, cell), wf_local_id(cell->member, cell->id),
                     wf_json_text(arena, wf_value_get(cell->contexts, "matrix"), WF_JSON_BYTES));
}

static bool is_false(const wf_value *value)
{
    return wf_kind_of(value) == WF_BOOL && !value->boolean;
}

/* Gives the reason for which a cell runs whatever its record says, or NULL. */
static const char *why_always_run(const wf_run_config *config, const wf_cell *cell)
{
    if (is_false(wf_value_get(cell->job->document, "reuse")))
        return "it says reuse = false";
    if (is_false(wf_value_get(config->reuse, cell->id)) ||
        is_false(wf_value_get(config->reuse, wf_local_id(cell->member, cell->id))))
        return "the settings say that it is not to be reused";
    if (wf_find(cell->job->document, "environment"))
        return "it deploys";
    if (cell->follows_altered)
        return "a job that it needs rests on edits or older source";
    if (wf_value_count(config->debugger.breaks))
        return "the run has --break";
    if (config->is_repeated)
        return "the run is being repeated";
    if (wf_value_count(config->only_tests) &&
        wf_job_has_tests(config, cell->job, wf_local_id(cell->member, cell->id)))
        return "the run has --test";
    return NULL;
}

/* Gives the digest of the names of --test, or NULL without any. */
static const char *only_tests_digest(wf_warm_job *warm)
{
    if (!wf_value_count(warm->config->only_tests))
        return NULL;
    return wf_warm_digest(&warm->arena, warm, warm->config->only_tests);
}

static void compare(wf_warm_job *warm)
{
    if (!warm->record) {
        wf_warm_differs(warm, true, "it has no earlier warm run");
        return;
    }
    wf_warm_compare_inputs(warm);
    if (!warm->change.needs_clean)
        wf_warm_compare_files(warm);
    if (!warm->change.needs_clean)
        wf_warm_compare_downloads(warm);
    const char *reason = why_always_run(warm->config, warm->cell);
    if (!reason)
        reason = wf_get_text(warm->record, "why_not_reused");
    const char *only_tests = wf_get_text(warm->record, "only_tests"); /* any step may have gone by them */
    if (!reason && only_tests && !wf_streq(only_tests, only_tests_digest(warm)))
        reason = "it ran under --test last time";
    if (reason)
        wf_warm_differs(warm, false, "%s", reason);
    if (warm->arena.failed)
        warm->change = (wf_warm_change){.reason = "memory ran out", .needs_clean = true};
}

/* Takes over what earlier failures have shown, which holds for as long as the job's definition does. */
static void recall_failures(wf_warm_job *warm)
{
    const wf_value *known = wf_value_get(warm->record, "steps");
    if (!wf_streq(wf_get_text(wf_value_get(warm->record, "inputs"), "definition "),
                  wf_text_at(warm->attempt.inputs, "definition ")))
        known = NULL;
    warm->repeatable = wf_map(&warm->arena);
    warm->own_failures = wf_map(&warm->arena);
    wf_extend(&warm->arena, warm->repeatable, wf_value_get(known, "repeatable"));
    wf_extend(&warm->arena, warm->own_failures, wf_value_get(known, "own_failures"));
    warm->unrepeatable = wf_get_text(known, "unrepeatable");
    warm->clean_starts = (int)wf_number_at(known, "clean_starts");
    warm->earlier_reports = known ? wf_value_get(warm->record, "reports") : NULL;
}

wf_warm_job *wf_warm_job_new(wf_session *session, const wf_cell *cell, wf_alarm *cancel)
{
    const wf_run_config *config = wf_session_config(session);
    wf_warm_job *warm = config->warm ? malloc(sizeof *warm) : NULL;
    if (!warm)
        return NULL;
    *warm = (wf_warm_job){.session = session,
                          .config = config,
                          .cell = cell,
                          .stop = {.reason = WF_CANCELLED, .alarm = cancel},
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .earlier_steps = -1};
    warm->path = wf_warm_record_path(&warm->arena, &config->store, identity_of(&warm->arena, config, cell));
    warm->record = wf_warm_record_load(&warm->arena, warm->path);
    warm->is_isolated = wf_flag_at(warm->record, "isolated");
    wf_warm_begin_attempt(warm);
    recall_failures(warm);
    compare(warm);
    return warm;
}

bool wf_warm_is_unchanged(wf_session *session, const wf_cell *cell)
{
    wf_warm_job *warm = wf_warm_job_new(session, cell, wf_session_cancel_alarm(session));
    bool is_unchanged = warm && !warm->change.reason;
    wf_warm_job_free(warm, NULL);
    return is_unchanged;
}

bool wf_warm_end_attempt(wf_job_run *job, const wf_job_outcome *outcome)
{
    wf_warm_job *warm = job->warm;
    if (!warm)
        return false;
    wf_warm_attempt *attempt = &warm->attempt;
    wf_warm_complete_files(job);
    wf_warm_complete_caches(warm);
    wf_warm_complete_inputs(warm);
    WF_EACH(output, outcome->outputs) {
        if (wf_warm_names_commit(warm, wf_value_span(output->value)))
            wf_warm_note_value(warm, "github.sha");
        if (wf_holds_secret(job->masker, wf_value_span(output->value)))
            attempt->why_not_reused = "an output of its holds a secret";
    }
    if (job->checkpoints.is_altered)
        attempt->why_not_reused = "it ran on edits or older source last time";
    if (outcome->result != WF_SUCCESS)
        attempt->why_not_reused = job->failed ? "it failed last time" : "it was cancelled last time";
    attempt->keeps_machine = !attempt->is_spoilt && !warm->unrepeatable && !job->checkpoints.is_altered &&
                             !job->stable.obstacle && !wf_warm_is_abandoned(warm);
    return attempt->keeps_machine;
}

/* Describes the files under test as the machine has them. Gives NULL if it has never had any. */
static const wf_value *describe_source(wf_warm_job *warm)
{
    wf_arena *arena = &warm->arena;
    const wf_warm_attempt *attempt = &warm->attempt;
    if (!attempt->has_source)
        return attempt->is_warm ? wf_value_get(warm->record, "source") : NULL;
    wf_value *source = wf_object(arena);
    wf_set_text(arena, source, "commit", wf_snapshot_sha(warm->config->snapshot));
    wf_set_text(arena, source, "objects", wf_text_at(warm->config->snapshot, "objects"));
    if (!attempt->opened_all)
        wf_set(arena, source, "opened", attempt->opened);
    return source;
}

static const wf_value *describe_failures(wf_warm_job *warm)
{
    wf_value *steps = wf_object(&warm->arena);
    wf_set(&warm->arena, steps, "repeatable", warm->repeatable);
    wf_set(&warm->arena, steps, "own_failures", warm->own_failures);
    wf_set_text(&warm->arena, steps, "unrepeatable", warm->unrepeatable);
    wf_set_number(&warm->arena, steps, "clean_starts", warm->clean_starts);
    return steps;
}

static const wf_value *describe_result(wf_warm_job *warm, const wf_job_outcome *outcome)
{
    wf_arena *arena = &warm->arena;
    wf_value *result = wf_object(arena);
    wf_set(arena, result, "outputs", outcome->outputs);
    wf_set(arena, result, "artifacts", warm->attempt.artifacts);
    wf_set(arena, result, "stubs", warm->attempt.stubs);
    wf_set(arena, result, "splits", warm->attempt.splits);
    wf_set_text(arena, result, "secrets", wf_warm_digest(arena, warm, warm->config->input.secrets));
    return result;
}

/* An attempt that ended early has not asked for all that the machine has had. */
static const wf_value *all_downloads(wf_warm_job *warm, bool is_whole)
{
    wf_value *downloads = wf_map(&warm->arena);
    if (warm->attempt.is_warm && !is_whole)
        wf_extend(&warm->arena, downloads, wf_value_get(warm->record, "downloads"));
    wf_extend(&warm->arena, downloads, warm->attempt.downloads);
    return downloads;
}

void wf_warm_save(wf_job_run *job, const wf_job_outcome *outcome)
{
    wf_warm_job *warm = job->warm;
    if (!warm)
        return;
    wf_arena *arena = &warm->arena;
    wf_value *record = wf_object(arena);
    wf_set_number(arena, record, "run", (double)warm->config->record.id);
    wf_set_number(arena, record, "job", warm->cell->number);
    wf_set(arena, record, "isolated", wf_bool(!job->places.trusted || job->places.box));
    wf_set(arena, record, "cancelled", wf_bool(outcome->result == WF_RESULT_CANCELLED));
    wf_set(arena, record, "inputs", warm->attempt.inputs);
    wf_set(arena, record, "source", describe_source(warm));
    wf_set(arena, record, "downloads", all_downloads(warm, outcome->result == WF_SUCCESS));
    wf_set(arena, record, "steps", describe_failures(warm));
    wf_set(arena, record, "reports", wf_warm_known_reports(job, outcome->result == WF_SUCCESS));
    wf_set(arena, record, "machine", wf_warm_describe_machine(job, outcome->result == WF_SUCCESS));
    wf_set_text(arena, record, "only_tests", only_tests_digest(warm));
    wf_set_text(arena, record, "why_not_reused", warm->attempt.why_not_reused);
    if (!warm->attempt.why_not_reused)
        wf_set(arena, record, "result", describe_result(warm, outcome));
    wf_error err;
    if (wf_warm_record_save(arena, warm->path, record, &err) < 0)
        wf_job_warn(job, "the next warm run cannot go on from this one: %s", err.message);
}

static const char *start_of(const wf_warm_job *warm)
{
    if (warm->is_reused)
        return "reused";
    return warm->attempt.is_warm ? "warm" : "clean";
}

void wf_warm_job_free(wf_warm_job *warm, wf_job_outcome *outcome)
{
    if (!warm)
        return;
    if (outcome) {
        wf_value *described = wf_object(&outcome->arena);
        const char *reason = warm->is_reused ? "nothing that it depends on has changed" : warm->change.reason;
        wf_set_text(&outcome->arena, described, "start", start_of(warm));
        wf_set_text(&outcome->arena, described, "reason", wf_strdup(&outcome->arena, reason));
        outcome->warm = described;
    }
    wf_open_watch_free(warm->attempt.watch);
    wf_arena_free(&warm->arena);
    free(warm);
}
