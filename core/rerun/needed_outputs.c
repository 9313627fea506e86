#include "rerun/needed_outputs.h"

/* Whether the text after `needs` or `jobs` may lead to that job's outputs. What is in doubt does. */
static bool leads_to_outputs(const char *rest, const char *id)
{
    if (*rest != '.')
        return true;
    size_t length = strcspn(++rest, ".[ )}],=!<>&|\n");
    if (*rest != '*' && wf_compare_folded((wf_span){rest, length}, wf_span_of(id)) != 0)
        return false;
    return strncasecmp(rest + length, ".result", strlen(".result")) != 0;
}

static bool is_name_part(char c)
{
    return wf_is_letter(c) || wf_is_digit(c) || c == '_' || c == '-';
}

static bool reads(const wf_value *tree, const char *context, const char *id)
{
    if (wf_kind_of(tree) == WF_FUNCTION)
        return true;
    size_t length = strlen(context);
    const char *text = wf_kind_of(tree) == WF_TEMPLATE ? tree->text : "";
    for (const char *at = text; (at = strcasestr(at, context)); at += length)
        if ((at == text || (!is_name_part(at[-1]) && at[-1] != '.')) && !is_name_part(at[length]) &&
            leads_to_outputs(at + length, id))
            return true;
    WF_EACH(entry, tree) {
        if (reads(entry->value, context, id) || reads(entry->written_key, context, id))
            return true;
    }
    return false;
}

static bool job_reads(const wf_job *job, bool runs, const char *id)
{
    WF_EACH(entry, job->document) {
        if ((runs || !wf_word_in(entry->key, "steps env outputs container services defaults")) &&
            reads(entry->value, "needs", id))
            return true;
    }
    return false;
}

/* A call's outputs are those of the jobs inside it. */
static void note_read(wf_needed_outputs *r, const wf_job *job, const char *id, const char *reader)
{
    for (size_t i = 0; job->called && i < job->called->job_count; i++) {
        const wf_job *inner = &job->called->jobs[i];
        if (reads(job->called->outputs, "jobs", inner->id))
            note_read(r, inner, wf_format(r->arena, "%s/%s", id, inner->id), reader);
    }
    if (wf_value_count(job->outputs) && wf_find(r->unknown, id) && !wf_find(r->read, id))
        wf_set_text(r->arena, r->read, id, reader);
}

static bool has_running(const wf_needed_outputs *r, const char *id)
{
    WF_EACH(entry, r->running) {
        if (wf_starts_with(entry->key, id) && strchr("/", entry->key[strlen(id)]))
            return true;
    }
    return false;
}

static int visit(wf_needed_outputs *r, const wf_workflow *workflow, wf_job_selection selection,
                 const char *callers, bool outdated, wf_error *err)
{
    wf_choice *choices;
    WF_TRY(wf_choose_jobs(&choices, r->arena, workflow, selection, err));
    for (size_t i = 0; i < workflow->job_count; i++) {
        const wf_job *job = &workflow->jobs[i];
        const char *id = wf_format(r->arena, "%s%s", callers, job->id);
        if (!choices[i].selected)
            continue;
        wf_set(r->arena, r->selected, id, NULL);
        bool follows = outdated, runs = wf_find(r->running, id) || wf_find(r->read, id);
        for (const size_t *need = job->needs; need < job->needs + job->need_count; need++) {
            const wf_job *needed = &workflow->jobs[*need];
            const char *needed_id = wf_format(r->arena, "%s%s", callers, needed->id);
            follows |= r->spreads && has_running(r, needed_id);
            if (job_reads(job, runs, needed->id))
                note_read(r, needed, needed_id, id);
        }
        if (follows)
            wf_set(r->arena, r->running, id, NULL);
        if (job->called)
            WF_TRY(visit(r, job->called, choices[i].inner, wf_format(r->arena, "%s/", id), follows, err));
    }
    return WF_OK;
}

static void note_cell(wf_needed_outputs *r, const wf_value *cell, const wf_rerun_options *rerun)
{
    const wf_value *ids = wf_value_get(cell, "ids");
    bool runs = !wf_streq(wf_text_at(cell, "result"), "success") || wf_flag_at(cell, "must_run") ||
                (!rerun->failed_only && wf_is_among_jobs(wf_text_at(cell, "id"), rerun->jobs));
    r->spreads = !wf_flag_at(cell, "by_name");
    for (size_t i = 0; i < WF_MAX(wf_value_count(ids), 1); i++) {
        const char *id = ids ? wf_value_text(wf_value_at(ids, i)) : wf_text_at(cell, "id");
        if (runs)
            wf_set(r->arena, r->running, id, NULL);
        if (wf_flag_at(cell, "outputs_unknown"))
            wf_set(r->arena, r->unknown, id, NULL);
    }
}

int wf_find_needed_outputs(wf_needed_outputs *out, wf_arena *arena, const wf_value *cells,
                           const wf_rerun_options *rerun, const wf_workflow *workflow,
                           wf_job_selection selection, wf_error *err)
{
    *out = (wf_needed_outputs){wf_object(arena), wf_object(arena), arena, wf_object(arena), wf_object(arena)};
    WF_EACH(cell, cells)
        note_cell(out, cell->value, rerun);
    for (size_t before = SIZE_MAX, now;
         wf_value_count(out->unknown) &&
         (now = wf_value_count(out->read) + wf_value_count(out->running)) != before;
         before = now)
        WF_TRY(visit(out, workflow, selection, "", false, err));
    return wf_arena_check(arena, err);
}
