#include "run/completeness.h"

#include "job/edits.h"
#include "model/matrix.h"
#include "remote/remote.h"
#include "rerun/needed_jobs.h"

#include <inttypes.h>

enum { MAX_NAMED = 3 };

wf_completeness wf_completeness_new(wf_arena *arena, wf_session *session, const wf_rerun *rerun)
{
    const wf_run_config *config = wf_session_config(session);
    return (wf_completeness){.arena = arena,
                             .session = session,
                             .config = config,
                             .rerun = rerun,
                             .missing = wf_map(arena),
                             .ran = wf_object(arena),
                             .skipped = wf_object(arena),
                             .foreign = wf_object(arena),
                             .blocked = wf_object(arena),
                             .flags = wf_map(arena),
                             .patches = wf_map(arena),
                             .outdated = wf_array(arena),
                             .without_devices = wf_object(arena),
                             .refusal = config->refusal};
}

/* Notes something that is missing, unless something with this key is noted already. */
static void add_keyed(wf_completeness *self, const char *key, const char *kind, const char *id,
                      const char *message)
{
    if (wf_find(self->missing, key))
        return;
    wf_value *item = wf_object(self->arena);
    wf_set_text(self->arena, item, "kind", kind);
    wf_set_text(self->arena, item, "id", id);
    wf_set_text(self->arena, item, "message", message);
    wf_set(self->arena, self->missing, key, item);
}

/* Notes something that is missing. The cells of one job are missing for one reason, so only the first of each
 * kind and id is kept. */
WF_PRINTF(4, 5)
static void add_missing(wf_completeness *self, const char *kind, const char *id, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_keyed(self, wf_format(self->arena, "%s %s", kind, id ? id : ""), kind, id,
              wf_vformat(self->arena, format, args));
    va_end(args);
}

static const char *quoted(wf_arena *arena, const char *word)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_shell_quote(&text, word);
    return wf_buf_keep(&text, arena);
}

/* Adds a flag to the completing command. */
static void need_flag(wf_completeness *self, const char *flag, const char *value)
{
    wf_set(self->arena, self->flags, wf_format(self->arena, "%s %s", flag, quoted(self->arena, value)), NULL);
}

/* Notes a blocked cell. It may have an environment of its own, which the completing command must ask
 * for too. */
static void add_blocked(wf_completeness *self, const wf_cell *cell)
{
    const wf_value *environments = wf_held_environments(self->arena, &self->config->input.approval, cell->id,
                                                        cell->job, &(wf_scope){.contexts = cell->contexts});
    const char *also = "";
    if (wf_value_count(environments))
        also = wf_format(self->arena, ", and %s", wf_held_reason(self->arena, wf_value_key(environments, 0)));
    if (cell->cause->omission == WF_HELD)
        add_missing(self, "held", cell->id, "%s was held back, as it needs %s%s", cell->name, cell->cause->id,
                    also);
    else
        add_missing(self, "blocked", cell->id, "%s did not run, as %s%s", cell->name, cell->reason, also);
    WF_EACH(environment, environments)
        need_flag(self, "--environment", environment->key);
    wf_add_with_callers(self->arena, self->blocked, cell->id);
}

static void add_omitted(wf_completeness *self, const wf_cell *cell)
{
    if (cell->omission == WF_FOREIGN) {
        wf_set(self->arena, self->foreign, cell->id, NULL);
    } else if (cell->omission == WF_BLOCKED) {
        add_blocked(self, cell);
    } else if (cell->omission == WF_HELD && cell->follows_altered) {
        add_missing(self, "held", cell->id, "%s was held back, as it would deploy edits or older source",
                    cell->name);
        need_flag(self, "--environment", cell->wanted);
    } else if (cell->omission == WF_HELD) {
        add_missing(self, "held", cell->id,
                    "%s was held back, as %s (--stub job:%s does without it for good)", cell->name,
                    wf_held_reason(self->arena, cell->wanted), cell->id);
        need_flag(self, "--environment", cell->wanted);
    }
}

/* Asks for a --stub of every foreign job that a blocked one needs: that names one cause, but runs only once
 * all are stubbed. */
static void add_stubs(wf_completeness *self)
{
    const wf_schedule_input *input = &self->config->input;
    if (!wf_value_count(self->blocked))
        return;
    const wf_value *needed =
        wf_needed_jobs(self->arena, input->workflow, input->selection, self->blocked, false);
    WF_EACH(job, self->foreign) {
        if (!wf_find(self->ran, job->key) && wf_has_job_or_caller(needed, job->key))
            need_flag(self, "--stub", wf_format(self->arena, "job:%s", job->key));
    }
}

static void add_edited(wf_completeness *self, const wf_cell *cell, const char *patch)
{
    wf_patch_summary summary = wf_edits_summary(self->arena, patch);
    const char *where = "are kept as a patch";
    if (summary.has_notes)
        where = wf_format(self->arena, "are listed in %s, as git cannot apply them all", patch);
    add_missing(self, "edited", cell->id, "%s passed on edits that were made in its workspace, and %s",
                cell->name, where);
    if (summary.digest && !wf_find(self->patches, summary.digest))
        wf_set_text(self->arena, self->patches, summary.digest, patch);
    self->needs_current = true;
}

void wf_completeness_add(wf_completeness *self, const wf_cell *cell, const wf_value *end)
{
    add_omitted(self, cell);
    if (cell->result == WF_SKIPPED && !wf_find(self->skipped, cell->id))
        wf_set_text(self->arena, self->skipped, cell->id,
                    cell->reason ? cell->reason : "all its jobs were skipped");
    if (cell->result != WF_SKIPPED && !cell->is_call)
        wf_add_with_callers(self->arena, self->ran, cell->id);
    if (wf_flag_at(end, "older_source"))
        wf_push(self->arena, self->outdated, wf_string(self->arena, cell->name));
    if (wf_flag_at(end, "stale_download")) {
        add_missing(self, "stale_download", cell->id,
                    "%s used the stored copy of a download, as its server could not be reached", cell->name);
        self->lacked_server = true;
    }
    if (wf_flag_at(end, WF_GAP_SHORT_HISTORY)) {
        add_missing(self, WF_GAP_SHORT_HISTORY, cell->id, "%s checked out less history than it asks for",
                    cell->name);
        self->lacked_server = true;
    }
    const char *patch = wf_strdup(self->arena, wf_get_text(end, "patch"));
    if (patch && cell->result == WF_SUCCESS)
        add_edited(self, cell, patch);
    double cells = wf_value_number(wf_dig(cell->contexts, "strategy.job-total"));
    if (cells > WF_GITHUB_MAX_CELLS && cell->workflow->dialect == WF_YAML && !self->refusal)
        self->refusal =
            wf_format(self->arena, "the matrix of %s has %.0f cells; GitHub allows 256", cell->id, cells);
}

/* Tells whether the job, or one inside it, is known to be missing already. */
static bool is_explained(const wf_completeness *self, const char *id)
{
    wf_value *job = wf_array(self->arena);
    wf_push(self->arena, job, wf_string(self->arena, id));
    WF_EACH(item, self->missing) {
        if (wf_is_among_jobs(wf_text_at(item->value, "id"), job))
            return true;
    }
    return false;
}

/* Says why a job did not run. One inside a call that was skipped has no cell, so the call's reason stands for
 * it. */
static const char *why_skipped(const wf_completeness *self, const char *id)
{
    if (wf_find(self->skipped, id))
        return wf_text_at(self->skipped, id);
    if (wf_find(self->ran, id))
        return "--matrix or its job's matrix leaves it out";
    const char *slash = strrchr(id, '/');
    if (!slash)
        return "it was not reached";
    return why_skipped(self, wf_strndup(self->arena, id, (size_t)(slash - id)));
}

/* Notes the cells that failed in the earlier run, and did not run now. */
static void add_unrepeated(wf_completeness *self)
{
    const wf_value *unrepeated = wf_rerun_unrepeated(self->rerun);
    WF_EACH(cell, unrepeated) {
        const char *id = wf_text_at(cell->value, "id");
        const char *name = wf_text_at(cell->value, "name");
        if (!*id)
            add_missing(self, "not_run", name, "%s failed before, but no job of the workflow has that name",
                        name);
        else if (!is_explained(self, id))
            add_missing(self, "not_run", id, "%s failed before, and did not run now, as %s", name,
                        why_skipped(self, id));
    }
    /* The change may have removed the job that failed. */
    if (wf_value_count(unrepeated) && wf_rerun_has_newer_source(self->rerun))
        self->needs_current = true;
}

/* Notes the jobs that --job named, and that did not run. */
static void add_named_jobs(wf_completeness *self)
{
    /* `repro` selects every job that a failed one's name could mean. */
    if (wf_rerun_is_from_github(self->rerun))
        return;
    /* --test selects every job that could have its tests, and is content if one has. */
    if (self->config->input.selection.is_by_tests && wf_value_count(self->ran))
        return;
    WF_EACH(job, self->config->input.selection.jobs) {
        const char *id = wf_value_text(job->value);
        if (!wf_find(self->ran, id) && !is_explained(self, id))
            add_missing(self, "not_run", id, "%s was asked for, and did not run, as %s", id,
                        why_skipped(self, id));
    }
}

static const char *device_kind(const wf_completeness *self, const char *id)
{
    const wf_workflow *workflow = self->config->input.workflow;
    const wf_job *job = wf_job_by_path(&workflow, id);
    if (!job)
        return "KIND";
    const wf_value *kind = wf_dig(job->document, "devices.kind");
    return wf_kind_of(kind) == WF_STRING ? kind->text : "KIND";
}

/* Notes the jobs that were skipped for want of devices, if no job ran at all. */
static void add_without_devices(wf_completeness *self)
{
    WF_EACH(job, self->without_devices) {
        if (!wf_value_count(self->ran) && !is_explained(self, job->key))
            add_missing(self, "devices", job->key, "%s did not run, as %s", job->key,
                        why_skipped(self, job->key));
        if (is_explained(self, job->key))
            need_flag(self, "--device", wf_format(self->arena, "%s=ID", device_kind(self, job->key)));
    }
}

/* Joins the first few texts, as in "a; b; c; and 2 more". */
static const char *first_few(wf_arena *arena, const wf_value *texts, const char *separator)
{
    WF_AUTO_BUF wf_buf text = {0};
    size_t count = wf_value_count(texts);
    for (size_t i = 0; i < WF_MIN(count, (size_t)MAX_NAMED); i++)
        wf_buf_printf(&text, "%s%s", i ? separator : "", wf_value_text(wf_value_at(texts, i)));
    if (count > MAX_NAMED)
        wf_buf_printf(&text, "%sand %zu more", separator, count - MAX_NAMED);
    return wf_buf_keep(&text, arena);
}

/* Notes the refs of other repositories, and the bases of merges, for which a stored commit stood in. */
static void add_stale_remotes(wf_completeness *self)
{
    const wf_run_config *config = self->config;
    const wf_value *events = wf_remotes_recorded(self->arena, wf_session_remotes(self->session));
    WF_EACH(entry, events) {
        const char *commit = wf_text_at(entry->value, "commit");
        const char *url = wf_text_at(entry->value, "url");
        const char *name = wf_text_at(entry->value, "name");
        bool is_source = config->stale_ref && wf_streq(commit, wf_text_at(config->snapshot, "commit"));
        if (!wf_flag_at(entry->value, "stale") || is_source)
            continue;
        if (!wf_streq(url, "."))
            name = wf_format(self->arena, "%s of %s", name, url);
        add_keyed(self, entry->key, "stale_ref", NULL,
                  wf_format(self->arena, "%s could not be fetched, so a stored commit, %.12s, stood in", name,
                            commit));
        self->has_stale_remote = true;
    }
}

/* Notes what is amiss with the source that was tested. */
static void add_source(wf_completeness *self)
{
    const wf_run_config *config = self->config;
    size_t outdated = wf_value_count(self->outdated);
    if (outdated == 1)
        add_missing(self, "older_source", NULL, "the result of %s rests on older source",
                    first_few(self->arena, self->outdated, ", "));
    else if (outdated > 1)
        add_missing(self, "older_source", NULL, "the results of %s rest on older source",
                    first_few(self->arena, self->outdated, ", "));
    if (config->stale_ref)
        add_missing(self, "stale_ref", NULL, "%s could not be fetched, so an older commit, %.12s, was tested",
                    config->stale_ref, wf_text_at(config->snapshot, "commit"));
    if (self->refusal)
        add_missing(self, "refused", NULL, "GitHub would not start this workflow until this is mended: %s",
                    self->refusal);
}

static const char *completing_command(const wf_completeness *self)
{
    const wf_run_config *config = self->config;
    /* A rerun keeps the commits of other repositories, unless it takes its source anew. */
    const char *ref = config->stale_ref;
    if (!ref && self->has_stale_remote)
        ref = config->given_ref;
    bool needs_current = self->refusal || self->needs_current || (self->has_stale_remote && !ref);
    if (!needs_current && !ref && !self->lacked_server && !wf_value_count(self->flags) &&
        !wf_value_count(self->outdated))
        return wf_format(self->arena, "wfrun why %" PRIu64, config->record.id);
    WF_AUTO_BUF wf_buf text = {0};
    WF_EACH(patch, self->patches)
        wf_buf_printf(&text, "git -C %s apply %s && ", quoted(self->arena, config->root),
                      quoted(self->arena, wf_value_text(patch->value)));
    wf_buf_printf(&text, "wfrun rerun %" PRIu64, config->record.id);
    if (needs_current)
        wf_buf_puts(&text, " --current");
    else if (ref)
        wf_buf_printf(&text, " --ref %s", quoted(self->arena, ref));
    else
        wf_buf_puts(&text, " --failed");
    if (config->warm)
        wf_buf_puts(&text, " --warm");
    WF_EACH(flag, self->flags)
        wf_buf_printf(&text, " %s", flag->key);
    return wf_buf_keep(&text, self->arena);
}

const wf_value *wf_completeness_finish(wf_completeness *self)
{
    add_stubs(self);
    add_unrepeated(self);
    add_named_jobs(self);
    add_without_devices(self);
    add_source(self);
    add_stale_remotes(self);
    if (!wf_value_count(self->missing))
        return NULL;
    wf_value *result = wf_object(self->arena);
    wf_value *items = wf_array(self->arena);
    wf_value *messages = wf_array(self->arena);
    WF_EACH(item, self->missing) {
        wf_push(self->arena, items, item->value);
        wf_push(self->arena, messages, wf_value_get(item->value, "message"));
    }
    wf_set_text(self->arena, result, "reason", first_few(self->arena, messages, "; "));
    wf_set(self->arena, result, "missing", items);
    wf_set_text(self->arena, result, "command", completing_command(self));
    return result;
}
