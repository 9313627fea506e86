/* Gives a run a cell's result from the run that its record names: the outputs, artifacts, events and log. */
#include "job/warm/internal.h"

#include "base/json.h"
#include "cache/artifact.h"
#include "session/timings.h"
#include "store/journal.h"

#include <unistd.h>

#define REPEATED_EVENTS                                                                                      \
    "step.start step.end annotation summary metric metric.base shard container warning cache.restore"

enum { LOG_BLOCK = 1 << 20, LONGEST_SECRET = 64 * 1024 };

/* A result while it is taken over. */
typedef struct reuse {
    wf_warm_job *warm;
    wf_arena *arena;
    const char *folder; /* of the run that has it */
    const wf_value *result;
    const wf_value *events;
    wf_value *artifacts; /* the labels of this run's copies */
    wf_error *err;
} reuse;

/* A journal while its events are sorted by job. */
typedef struct sorted_journal {
    wf_arena *arena;
    wf_value *jobs;
} sorted_journal;

static void take_event(const wf_value *event, void *user)
{
    const sorted_journal *sorted = user;
    const char *type = wf_text_at(event, "type");
    const char *job = wf_to_text(sorted->arena, wf_value_get(event, "job"));
    if (wf_word_in(type, "job.start job.restart"))
        wf_set(sorted->arena, sorted->jobs, wf_strdup(sorted->arena, job), wf_array(sorted->arena));
    else if (wf_word_in(type, REPEATED_EVENTS " job.end") && !wf_flag_at(event, "early"))
        wf_push(sorted->arena, (wf_value *)wf_value_get(sorted->jobs, job),
                wf_value_copy(sorted->arena, event));
}

/* Maps the number of each job of a run to the events of its last attempt. */
static const wf_value *read_journal(wf_arena *arena, const wf_warm_job *warm, const void *folder)
{
    (void)warm;
    sorted_journal sorted = {.arena = arena, .jobs = wf_map(arena)};
    wf_journal_reader journal;
    wf_error err;
    int status = wf_journal_open(&journal, folder, &err);
    if (status == 0)
        status = wf_journal_read(&journal, take_event, &sorted, &err);
    wf_journal_close(&journal);
    return status == 0 ? sorted.jobs : NULL;
}

static int fail_gone(const reuse *self)
{
    return wf_fail(self->err, WF_ENOTFOUND, "its result in run %.0f is gone",
                   wf_number_at(self->warm->record, "run"));
}

/* Reads the job's events, which must end in its success, and tell of nothing that it lacked. */
static int read_events(reuse *self)
{
    const char *job = wf_to_text(self->arena, wf_value_get(self->warm->record, "job"));
    self->events = wf_value_get(wf_warm_shared(self->warm, self->folder, read_journal, self->folder), job);
    const wf_value *last = wf_value_at(self->events, wf_value_count(self->events) - 1);
    if (!wf_streq(wf_text_at(last, "type"), "job.end") || !wf_streq(wf_text_at(last, "result"), "success"))
        return fail_gone(self);
    WF_EACH(event, self->events) {
        const char *gap = wf_get_text(event->value, "gap");
        if (gap && !wf_streq(gap, WF_GAP_STUBBED_STEP))
            return wf_fail(self->err, WF_EINVAL, "it lacked something last time");
    }
    return WF_OK;
}

/* Fails if the log or an event shows something that has become a secret since. */
static int check_log(const reuse *self, const char *path)
{
    const wf_warm_job *warm = self->warm;
    const wf_value *secrets = warm->config->input.secrets;
    if (wf_streq(wf_warm_digest(self->arena, warm, secrets), wf_text_at(self->result, "secrets")))
        return WF_OK;
    if (wf_holds_secret(wf_session_masker(warm->session),
                        wf_span_of(wf_json_text(self->arena, self->events, WF_JSON_BYTES))))
        return wf_fail(self->err, WF_EINVAL, "its summary or outputs hold what is now a secret");
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    WF_AUTO_BUF wf_buf buffer = {0};
    char *block = wf_buf_reserve(&buffer, LOG_BLOCK + LONGEST_SECRET);
    ssize_t got = -1;
    for (off_t offset = 0; block && (got = pread(fd, block, LOG_BLOCK + LONGEST_SECRET, offset)) > 0;
         offset += LOG_BLOCK) {
        if (wf_holds_secret(wf_session_masker(warm->session), (wf_span){block, (size_t)got}))
            return wf_fail(self->err, WF_EINVAL, "its log holds what is now a secret");
    }
    return got < 0 ? fail_gone(self) : WF_OK;
}

/* Tells whether an output may name an artifact by this id: it has that number, and no dot beside it. */
static bool is_in_outputs(const reuse *self, double id)
{
    const char *digits = wf_format(self->arena, "%.0f", id);
    WF_EACH(output, wf_value_get(self->result, "outputs")) {
        for (const char *at = wf_value_text(output->value); *at;) {
            size_t length = strspn(at, "0123456789.");
            if (wf_span_is((wf_span){at, length}, digits))
                return true;
            at += WF_MAX(length, 1U);
        }
    }
    return false;
}

/* Gives a copy the artifact's own id if this run has not yet come to that, and else a new one. */
static int choose_id(double *id, const reuse *self)
{
    wf_warm_job *warm = self->warm;
    if (wf_session_reserve_artifact_ids(warm->session, (unsigned)*id))
        return WF_OK;
    if (is_in_outputs(self, *id))
        return wf_fail(self->err, WF_EEXISTS, "the id of its artifact is taken");
    *id = wf_next_artifact_id(warm->session, warm->cell->number);
    return WF_OK;
}

static const wf_value *with_id(const wf_value *labels, double id)
{
    WF_EACH(label, labels) {
        if (wf_number_at(label->value, "id") == id)
            return label->value;
    }
    return NULL;
}

/* Lists the labels of a run's artifacts, the replaced ones too. */
static const wf_value *list_artifacts(wf_arena *arena, const wf_warm_job *warm, const void *folder)
{
    (void)warm;
    wf_value *labels = wf_stored_archive_list(arena, folder);
    wf_extend(arena, labels, wf_stored_archive_list(arena, wf_replaced_artifacts(arena, folder)));
    return labels;
}

static int copy_artifacts(reuse *self)
{
    wf_arena *arena = self->arena;
    const wf_warm_job *warm = self->warm;
    const wf_cell *cell = warm->cell;
    const char *from = wf_path_join(arena, self->folder, "artifacts");
    const char *to = wf_path_join(arena, warm->config->record.folder, "artifacts");
    const wf_value *name =
        wf_mask_value(wf_session_masker(warm->session), arena, wf_string(arena, cell->name));
    WF_EACH(id, wf_value_get(self->result, "artifacts")) {
        wf_upload upload = {.glob.stop = &warm->stop,
                            .id = wf_value_number(id->value),
                            .job = wf_value_text(name),
                            .workflow = cell->member ? cell->member->id : NULL};
        const wf_value *label = with_id(wf_warm_shared(warm, from, list_artifacts, from), upload.id);
        const wf_value *copy;
        if (!label)
            return fail_gone(self);
        WF_TRY(choose_id(&upload.id, self));
        WF_TRY(wf_artifact_copy(&copy, arena, to, label, upload, self->err));
        wf_push(arena, self->artifacts, copy);
    }
    return WF_OK;
}

static void remove_copies(const reuse *self)
{
    WF_EACH(copy, self->artifacts) {
        wf_error err;
        if (wf_stored_archive_remove(wf_text_at(copy->value, "path"), &err) < 0)
            wf_session_warn(self->warm->session, "%s", err.message);
    }
}

/* Does all that can fail. */
static int take_over(reuse *self)
{
    const wf_warm_job *warm = self->warm;
    const char *log =
        wf_format(self->arena, "%s/logs/%.0f.log", self->folder, wf_number_at(warm->record, "job"));
    const char *own_log =
        wf_format(self->arena, "%s/logs/%d.log", warm->config->record.folder, warm->cell->number);
    WF_TRY(read_events(self));
    WF_TRY(check_log(self, log));
    WF_EACH(split, wf_value_get(self->result, "splits"))
        WF_TRY(
            wf_timings_agree(warm->session, warm->cell, split->key, wf_value_text(split->value), self->err));
    WF_TRY(copy_artifacts(self));
    WF_TRY(wf_arena_check(self->arena, self->err));
    if (wf_link_tree(log, own_log, self->err) < 0)
        return fail_gone(self);
    return WF_OK;
}

static void emit(const reuse *self, const char *type, const wf_value *keys)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *event = wf_event(&arena, type);
    WF_EACH(key, keys) {
        if (!wf_find(event, key->key))
            wf_set(&arena, event, key->key, key->value);
    }
    wf_set_number(&arena, event, "job", self->warm->cell->number);
    if (wf_starts_with(type, "step."))
        wf_set(&arena, event, "reused_from", wf_value_get(self->warm->record, "run"));
    wf_session_emit(self->warm->session, event);
}

static void announce(const reuse *self)
{
    WF_EACH(event, self->events) {
        if (wf_word_in(wf_text_at(event->value, "type"), REPEATED_EVENTS))
            emit(self, wf_text_at(event->value, "type"), event->value);
    }
    WF_EACH(copy, self->artifacts)
        emit(self, "artifact", wf_pick(self->arena, copy->value, "name id files size sha256 workflow"));
    const wf_stubs *stubs = &self->warm->config->stubs;
    for (wf_stub *stub = stubs->items; stub < stubs->items + stubs->count; stub++)
        if (wf_find(wf_value_get(self->result, "stubs"), stub->pattern))
            atomic_store(&stub->used, true);
}

bool wf_warm_reuse(wf_job_outcome *out, wf_warm_job *warm)
{
    if (!warm || warm->change.reason)
        return false;
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_error err;
    double run = wf_number_at(warm->record, "run");
    reuse self = {.warm = warm,
                  .arena = &arena,
                  .folder = wf_store_path(&arena, &warm->config->store, "runs", (uint64_t)run),
                  .result = wf_value_get(warm->record, "result"),
                  .artifacts = wf_array(&arena),
                  .err = &err};
    wf_job_outcome reused = {.result = WF_SUCCESS, .reused_from = (uint64_t)run};
    reused.outputs =
        wf_ignoring_case(&reused.arena, wf_value_copy(&reused.arena, wf_value_get(self.result, "outputs")));
    if (wf_arena_check(&reused.arena, &err) < 0 || take_over(&self) < 0) {
        remove_copies(&self);
        wf_arena_free(&reused.arena);
        wf_warm_differs(warm, false, "%s", err.message);
        return false;
    }
    announce(&self);
    warm->is_reused = true;
    *out = reused;
    return true;
}
