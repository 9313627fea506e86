#include "rerun/needed_outputs.h"

/* Tells whether the text after `needs` or `jobs` may lead to that job's outputs. What is in doubt does. */
static bool leads_to_outputs(const char *rest, const char *id)
{
    if (*rest != '.')
        return true;
    rest++;
    size_t length = strcspn(rest, ".[ )}],=!<>&|\n");
    if (*rest != '*' && wf_compare_folded((wf_span){rest, length}, wf_span_of(id)) != 0)
        return false;
    return strncasecmp(rest + length, ".result", strlen(".result")) != 0;
}

static bool is_name_part(char c)
{
    return wf_is_letter(c) || wf_is_digit(c) || c == '_' || c == '-';
}

/* Tells whether a template's text may read the outputs of the job `id` in a context, `needs` or `jobs`. */
static bool text_reads(const char *text, const char *context, const char *id)
{
    size_t length = strlen(context);
    for (const char *at = strcasestr(text, context); at; at = strcasestr(at + length, context)) {
        bool starts_path = at == text || (!is_name_part(at[-1]) && at[-1] != '.');
        if (starts_path && !is_name_part(at[length]) && leads_to_outputs(at + length, id))
            return true;
    }
    return false;
}

/* Tells whether anything in a tree may read the outputs of the job `id`. A function may read anything. */
static bool reads(const wf_value *tree, const char *context, const char *id)
{
    if (wf_kind_of(tree) == WF_FUNCTION)
        return true;
    if (wf_kind_of(tree) == WF_TEMPLATE)
        return text_reads(tree->text, context, id);
    WF_EACH(entry, tree) {
        if (reads(entry->value, context, id) || reads(entry->written_key, context, id))
            return true;
    }
    return false;
}

/* Tells whether a job may read the outputs of its need `id`. Some of its keys are evaluated only if it
 * `runs`. */
static bool job_reads(const wf_job *job, bool runs, const char *id)
{
    WF_EACH(entry, job->document) {
        if ((runs || !wf_word_in(entry->key, "steps env outputs container services defaults")) &&
            reads(entry->value, "needs", id))
            return true;
    }
    return false;
}

/* Notes that `reader` reads the outputs of `job`. A call's outputs are those of the jobs inside it. */
static void note_read(wf_needed_outputs *needed, const wf_job *job, const char *id, const char *reader)
{
    for (size_t i = 0; job->called && i < job->called->job_count; i++) {
        const wf_job *inner = &job->called->jobs[i];
        if (reads(job->called->outputs, "jobs", inner->id))
            note_read(needed, inner, wf_format(needed->arena, "%s/%s", id, inner->id), reader);
    }
    if (wf_value_count(job->outputs) && wf_find(needed->unknown, id) && !wf_find(needed->read, id))
        wf_set_text(needed->arena, needed->read, id, reader);
}

/* Tells whether the job, or one inside it, runs. */
static bool has_running(const wf_needed_outputs *needed, const char *id)
{
    WF_EACH(entry, needed->running) {
        if (wf_starts_with(entry->key, id) && strchr("/", entry->key[strlen(id)]))
            return true;
    }
    return false;
}

static int search_workflow(wf_needed_outputs *needed, const wf_workflow *workflow, wf_job_selection selection,
                           const char *callers, bool caller_follows, wf_error *err)
{
    wf_choice *choices;
    WF_TRY(wf_choose_jobs(&choices, needed->arena, workflow, selection, err));
    for (size_t i = 0; i < workflow->job_count; i++) {
        const wf_job *job = &workflow->jobs[i];
        const char *id = wf_format(needed->arena, "%s%s", callers, job->id);
        if (!choices[i].selected)
            continue;
        wf_set(needed->arena, needed->selected, id, NULL);
        bool follows = caller_follows;
        bool runs = wf_find(needed->running, id) || wf_find(needed->read, id);
        for (size_t n = 0; n < job->need_count; n++) {
            const wf_job *need = &workflow->jobs[job->needs[n]];
            const char *need_id = wf_format(needed->arena, "%s%s", callers, need->id);
            if (needed->spreads && has_running(needed, need_id))
                follows = true;
            if (job_reads(job, runs, need->id))
                note_read(needed, need, need_id, id);
        }
        if (follows)
            wf_set(needed->arena, needed->running, id, NULL);
        if (job->called)
            WF_TRY(search_workflow(needed, job->called, choices[i].inner, wf_format(needed->arena, "%s/", id),
                                   follows, err));
    }
    return WF_OK;
}

static void note_cell(wf_needed_outputs *needed, const wf_value *cell, const wf_rerun_options *rerun)
{
    const wf_value *ids = wf_value_get(cell, "ids");
    bool runs = !wf_streq(wf_text_at(cell, "result"), "success") || wf_flag_at(cell, "must_run") ||
                (!rerun->failed_only && wf_is_among_jobs(wf_text_at(cell, "id"), rerun->jobs));
    needed->spreads = !wf_flag_at(cell, "by_name");
    for (size_t i = 0; i < WF_MAX(wf_value_count(ids), 1); i++) {
        const char *id = wf_text_at(cell, "id");
        if (ids)
            id = wf_value_text(wf_value_at(ids, i));
        if (runs)
            wf_set(needed->arena, needed->running, id, NULL);
        if (wf_flag_at(cell, "outputs_unknown"))
            wf_set(needed->arena, needed->unknown, id, NULL);
    }
}

static size_t count_found(const wf_needed_outputs *needed)
{
    return wf_value_count(needed->read) + wf_value_count(needed->running);
}

int wf_find_needed_outputs(wf_needed_outputs *out, wf_arena *arena, const wf_value *cells,
                           const wf_rerun_options *rerun, const wf_workflow *workflow,
                           wf_job_selection selection, wf_error *err)
{
    *out = (wf_needed_outputs){.read = wf_object(arena),
                               .selected = wf_object(arena),
                               .arena = arena,
                               .running = wf_object(arena),
                               .unknown = wf_object(arena)};
    WF_EACH(cell, cells)
        note_cell(out, cell->value, rerun);
    /* A job that has to run for its outputs may read further ones. */
    for (bool changed = wf_value_count(out->unknown) > 0; changed;) {
        size_t before = count_found(out);
        WF_TRY(search_workflow(out, workflow, selection, "", false, err));
        changed = count_found(out) != before;
    }
    return wf_arena_check(arena, err);
}
