#include "run/completeness.h"

#include "job/edits.h"
#include "model/matrix.h"
#include "rerun/needed_jobs.h"

#include <inttypes.h>

enum { MAX_NAMED = 3 };

wf_completeness wf_completeness_new(wf_arena *arena, wf_session *session, const wf_rerun *rerun)
{
    return (wf_completeness){.arena = arena,
                             .session = session,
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
                             .refusal = wf_session_config(session)->refusal};
}

/* The cells of one job are missing for one reason, so only the first of each kind and id is kept. */
WF_PRINTF(4, 5)
static void miss(wf_completeness *c, const char *kind, const char *id, const char *format, ...)
{
    const char *key = wf_format(c->arena, "%s %s", kind, id ? id : "");
    if (wf_find(c->missing, key))
        return;
    wf_value *item = wf_object(c->arena);
    va_list args;
    va_start(args, format);
    wf_set_text(c->arena, item, "kind", kind);
    wf_set_text(c->arena, item, "id", id);
    wf_set_text(c->arena, item, "message", wf_vformat(c->arena, format, args));
    va_end(args);
    wf_set(c->arena, c->missing, key, item);
}

static const char *quoted(wf_arena *arena, const char *word)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_shell_quote(&text, word);
    return wf_buf_keep(&text, arena);
}

static void need_flag(wf_completeness *c, const char *flag, const char *value)
{
    wf_set(c->arena, c->flags, wf_format(c->arena, "%s %s", flag, quoted(c->arena, value)), NULL);
}

/* It may have an environment of its own, which the completing command must ask for too. */
static void add_blocked(wf_completeness *c, const wf_cell *cell)
{
    const wf_value *environments =
        wf_held_environments(c->arena, &wf_session_config(c->session)->input.approval, cell->id, cell->job,
                             &(wf_scope){cell->contexts});
    const char *also = "";
    if (wf_value_count(environments))
        also = wf_format(c->arena, ", and %s", wf_held_reason(c->arena, wf_value_key(environments, 0)));
    if (cell->cause->omission == WF_HELD)
        miss(c, "held", cell->id, "%s was held back, as it needs %s%s", cell->name, cell->cause->id, also);
    else
        miss(c, "blocked", cell->id, "%s did not run, as %s%s", cell->name, cell->reason, also);
    WF_EACH(environment, environments)
        need_flag(c, "--environment", environment->key);
    wf_add_with_callers(c->arena, c->blocked, cell->id);
}

static void add_omitted(wf_completeness *c, const wf_cell *cell)
{
    if (cell->omission == WF_FOREIGN) {
        wf_set(c->arena, c->foreign, cell->id, NULL);
    } else if (cell->omission == WF_BLOCKED) {
        add_blocked(c, cell);
    } else if (cell->omission == WF_HELD && cell->follows_altered) {
        miss(c, "held", cell->id, "%s was held back, as it would deploy edits or older source", cell->name);
        need_flag(c, "--environment", cell->wanted);
    } else if (cell->omission == WF_HELD) {
        miss(c, "held", cell->id, "%s was held back, as %s (--stub job:%s does without it for good)",
             cell->name, wf_held_reason(c->arena, cell->wanted), cell->id);
        need_flag(c, "--environment", cell->wanted);
    }
}

/* A blocked job names one cause, but runs only once all the foreign jobs before it are stubbed. */
static void add_stubs(wf_completeness *c)
{
    const wf_schedule_input *input = &wf_session_config(c->session)->input;
    if (!wf_value_count(c->blocked))
        return;
    const wf_value *needed = wf_needed_jobs(c->arena, input->workflow, input->selection, c->blocked, false);
    WF_EACH(job, c->foreign) {
        if (!wf_find(c->ran, job->key) && wf_has_job_or_caller(needed, job->key))
            need_flag(c, "--stub", wf_format(c->arena, "job:%s", job->key));
    }
}

static void add_edited(wf_completeness *c, const wf_cell *cell, const char *patch)
{
    wf_patch_summary summary = wf_edits_summary(c->arena, patch);
    miss(c, "edited", cell->id, "%s passed on edits that were made in its workspace, and %s", cell->name,
         summary.has_notes ? wf_format(c->arena, "are listed in %s, as git cannot apply them all", patch)
                           : "are kept as a patch");
    if (summary.digest && !wf_find(c->patches, summary.digest))
        wf_set_text(c->arena, c->patches, summary.digest, patch);
    c->needs_current = true;
}

void wf_completeness_add(wf_completeness *c, const wf_cell *cell, const wf_value *end)
{
    add_omitted(c, cell);
    if (cell->result == WF_SKIPPED && !wf_find(c->skipped, cell->id))
        wf_set_text(c->arena, c->skipped, cell->id,
                    cell->reason ? cell->reason : "all its jobs were skipped");
    if (cell->result != WF_SKIPPED && !cell->is_call)
        wf_add_with_callers(c->arena, c->ran, cell->id);
    if (wf_flag_at(end, "older_source"))
        wf_push(c->arena, c->outdated, wf_string(c->arena, cell->name));
    const char *patch = wf_strdup(c->arena, wf_get_text(end, "patch"));
    if (patch && cell->result == WF_SUCCESS)
        add_edited(c, cell, patch);
    double cells = wf_value_number(wf_dig(cell->contexts, "strategy.job-total"));
    if (cells > WF_GITHUB_MAX_CELLS && cell->workflow->dialect == WF_YAML && !c->refusal)
        c->refusal =
            wf_format(c->arena, "the matrix of %s has %.0f cells; GitHub allows 256", cell->id, cells);
}

/* Whether the job, or one inside it, is known to be missing already. */
static bool is_explained(const wf_completeness *c, const char *id)
{
    wf_value *job = wf_array(c->arena);
    wf_push(c->arena, job, wf_string(c->arena, id));
    WF_EACH(item, c->missing) {
        if (wf_is_among_jobs(wf_text_at(item->value, "id"), job))
            return true;
    }
    return false;
}

/* A job inside a call that was skipped has no cell, so the call's reason stands for it. */
static const char *why_skipped(const wf_completeness *c, const char *id)
{
    const char *slash = strrchr(id, '/');
    if (wf_find(c->skipped, id))
        return wf_text_at(c->skipped, id);
    if (wf_find(c->ran, id))
        return "--matrix or its job's matrix leaves it out";
    return slash ? why_skipped(c, wf_strndup(c->arena, id, (size_t)(slash - id))) : "it was not reached";
}

static const char *device_kind(const wf_completeness *c, const char *id)
{
    const wf_workflow *workflow = wf_session_config(c->session)->input.workflow;
    const wf_job *job = wf_job_by_path(&workflow, id);
    const wf_value *kind = job ? wf_dig(job->document, "devices.kind") : NULL;
    return wf_kind_of(kind) == WF_STRING ? kind->text : "KIND";
}

static void add_unrun(wf_completeness *c)
{
    wf_session *session = c->session;
    const wf_value *unrepeated = wf_rerun_unrepeated(c->rerun);
    WF_EACH(cell, unrepeated) {
        const char *id = wf_text_at(cell->value, "id"), *name = wf_text_at(cell->value, "name");
        if (!*id)
            miss(c, "not_run", name, "%s failed before, but no job of the workflow has that name", name);
        else if (!is_explained(c, id))
            miss(c, "not_run", id, "%s failed before, and did not run now, as %s", name, why_skipped(c, id));
    }
    /* The change may have removed the job that failed. */
    c->needs_current |= wf_value_count(unrepeated) && wf_rerun_has_newer_source(c->rerun);
    /* `repro` selects every job that a failed one's name could mean. */
    WF_EACH(job,
            wf_rerun_is_from_github(c->rerun) ? NULL : wf_session_config(session)->input.selection.jobs) {
        const char *id = wf_value_text(job->value);
        if (!wf_find(c->ran, id) && !is_explained(c, id))
            miss(c, "not_run", id, "%s was asked for, and did not run, as %s", id, why_skipped(c, id));
    }
    WF_EACH(job, c->without_devices) {
        if (!wf_value_count(c->ran) && !is_explained(c, job->key))
            miss(c, "devices", job->key, "%s did not run, as %s", job->key, why_skipped(c, job->key));
        if (is_explained(c, job->key))
            need_flag(c, "--device", wf_format(c->arena, "%s=ID", device_kind(c, job->key)));
    }
}

/* "a; b; c; and 2 more". */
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

static void add_source(wf_completeness *c)
{
    const wf_run_config *config = wf_session_config(c->session);
    size_t outdated = wf_value_count(c->outdated);
    if (outdated)
        miss(c, "older_source", NULL, "the result%s of %s rest%s on older source", outdated > 1 ? "s" : "",
             first_few(c->arena, c->outdated, ", "), outdated > 1 ? "" : "s");
    if (config->stale_ref)
        miss(c, "stale_ref", NULL, "%s could not be fetched, so an older commit, %.12s, was tested",
             config->stale_ref, wf_text_at(config->snapshot, "commit"));
    if (c->refusal)
        miss(c, "refused", NULL, "GitHub would not start this workflow until this is mended: %s", c->refusal);
}

static const char *completing_command(const wf_completeness *c)
{
    const wf_run_config *config = wf_session_config(c->session);
    bool needs_current = c->refusal || c->needs_current;
    if (!needs_current && !config->stale_ref && !wf_value_count(c->flags) && !wf_value_count(c->outdated))
        return wf_format(c->arena, "wfrun why %" PRIu64, config->record.id);
    WF_AUTO_BUF wf_buf text = {0};
    WF_EACH(patch, c->patches)
        wf_buf_printf(&text, "git -C %s apply %s && ", quoted(c->arena, config->root),
                      quoted(c->arena, wf_value_text(patch->value)));
    wf_buf_printf(&text, "wfrun rerun %" PRIu64, config->record.id);
    if (needs_current)
        wf_buf_puts(&text, " --current");
    else if (config->stale_ref)
        wf_buf_printf(&text, " --ref %s", quoted(c->arena, config->stale_ref));
    else
        wf_buf_puts(&text, " --failed");
    WF_EACH(flag, c->flags)
        wf_buf_printf(&text, " %s", flag->key);
    return wf_buf_keep(&text, c->arena);
}

const wf_value *wf_completeness_finish(wf_completeness *c)
{
    add_stubs(c);
    add_unrun(c);
    add_source(c);
    if (!wf_value_count(c->missing))
        return NULL;
    wf_value *result = wf_object(c->arena), *items = wf_array(c->arena), *messages = wf_array(c->arena);
    WF_EACH(item, c->missing) {
        wf_push(c->arena, items, item->value);
        wf_push(c->arena, messages, wf_value_get(item->value, "message"));
    }
    wf_set_text(c->arena, result, "reason", first_few(c->arena, messages, "; "));
    wf_set(c->arena, result, "missing", items);
    wf_set_text(c->arena, result, "command", completing_command(c));
    return result;
}
