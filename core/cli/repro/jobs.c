/* Matches the names of GitHub's jobs to the workflow's jobs, and chooses those that must run. */
#include "cli/repro/repro.h"

#include "rerun/needed_outputs.h"

#include <fnmatch.h>

const char *repro_pattern(wf_arena *arena, const char *name)
{
    WF_AUTO_BUF wf_buf pattern = {0};
    for (; *name; name++) {
        if (wf_starts_with(name, "${{") && strstr(name, "}}")) {
            wf_buf_putc(&pattern, '*');
            name = strstr(name, "}}") + 1;
            continue;
        }
        if (strchr("*?[\\", *name))
            wf_buf_putc(&pattern, '\\');
        wf_buf_putc(&pattern, *name);
    }
    return wf_buf_keep(&pattern, arena);
}

/* The jobs that a name could be of: those that spell out the most of it. */
typedef struct name_match {
    wf_arena *arena;
    const char *name;
    wf_value *ids;
    size_t best; /* the score of those, or 0 */
} name_match;

/* Adds a job to the match if the name fits its pattern, and none with more fixed characters. */
static void offer(name_match *match, const char *id, const char *pattern)
{
    size_t score = 1;
    for (const char *at = pattern; *at; at++)
        if (*at != '*')
            score++;
    if (score < match->best || fnmatch(pattern, match->name, 0) != 0)
        return;
    if (score > match->best)
        match->ids = wf_array(match->arena);
    match->best = score;
    wf_push(match->arena, match->ids, wf_string(match->arena, id));
}

static void offer_jobs(name_match *match, const wf_workflow *workflow, const char *ids, const char *names);

/* Offers a job under one pattern for its name, and then the jobs of the workflow that it calls. */
static void offer_job(name_match *match, const wf_job *job, const char *id, const char *pattern)
{
    if (job->uses && !job->called) { /* the jobs inside it are not known */
        offer(match, id, wf_format(match->arena, "%s / *", pattern));
        return;
    }
    offer(match, id, pattern);
    if (job->called)
        offer_jobs(match, job->called, wf_format(match->arena, "%s/", id),
                   wf_format(match->arena, "%s / ", pattern));
}

/* Offers a workflow's jobs. `ids` and `names` are the prefixes that its callers add. */
static void offer_jobs(name_match *match, const wf_workflow *workflow, const char *ids, const char *names)
{
    for (const wf_job *job = workflow->jobs; job < workflow->jobs + workflow->job_count; job++) {
        const char *id = wf_format(match->arena, "%s%s", ids, job->id);
        const char *name = *wf_value_text(job->name) ? job->name->text : job->id;
        const char *pattern = wf_format(match->arena, "%s%s", names, repro_pattern(match->arena, name));
        offer_job(match, job, id, pattern);
        if (job->strategy) /* GitHub may add the matrix's values */
            offer_job(match, job, id, wf_format(match->arena, "%s (*", pattern));
    }
}

/* Gives our result for one of GitHub's conclusions. */
static const char *result_of(const char *conclusion)
{
    if (wf_word_in(conclusion, "success skipped"))
        return conclusion;
    if (wf_word_in(conclusion, "failure timed_out startup_failure"))
        return "failure";
    return "cancelled";
}

static const char *reason_of(wf_arena *arena, const wf_value *job)
{
    WF_EACH(step, wf_value_get(job, "steps")) {
        if (wf_streq(wf_text_at(step->value, "conclusion"), "failure"))
            return wf_format(arena, "the step '%s' failed on GitHub", wf_text_at(step->value, "name"));
    }
    const char *state = wf_text_at(job, "conclusion");
    if (!*state)
        state = wf_text_at(job, "status");
    return wf_format(arena, "on GitHub: %s", state);
}

static wf_value *make_cell(repro *r, const wf_value *job)
{
    wf_arena *arena = r->arena;
    const char *result = result_of(wf_text_at(job, "conclusion"));
    name_match match = {.arena = arena, .name = wf_text_at(job, "name"), .ids = wf_array(arena)};
    offer_jobs(&match, wf_request_workflow(r->request), "", "");
    wf_value *cell = wf_event(arena, "job.end");
    wf_set_number(arena, cell, "job", (double)wf_value_count(r->cells) + 1);
    wf_set_text(arena, cell, "id", match.best ? wf_value_text(wf_value_at(match.ids, 0)) : "");
    wf_set(arena, cell, "ids", match.ids);
    wf_set_text(arena, cell, "name", match.name);
    wf_set_text(arena, cell, "result", result);
    wf_set_text(arena, cell, "conclusion", result);
    if (!wf_streq(result, "success"))
        wf_set_text(arena, cell, "reason", reason_of(arena, job));
    wf_set(arena, cell, "by_name", wf_bool(true));
    return cell;
}

static bool has_result(const wf_value *cell, const char *results)
{
    return wf_word_in(wf_text_at(cell, "result"), results);
}

static void select_job(repro *r, const char *id)
{
    if (!wf_find(r->running, id))
        wf_push(r->arena, r->only_jobs, wf_string(r->arena, id));
    wf_set(r->arena, r->running, id, NULL);
}

/* Tells whether the URL and --job leave a job of GitHub's, whose cell is `cell`. */
static bool is_asked_for(const repro *r, const wf_value *job, const wf_value *cell)
{
    if (r->github.job && wf_number_at(job, "id") != (double)r->github.job)
        return false;
    return wf_is_among_jobs(wf_text_at(cell, "id"), wf_value_get(r->c->flags, "job"));
}

/* Selects the jobs that were asked for and have ended in one of these results. */
static void take_failures(repro *r, const char *results)
{
    for (size_t i = 0; i < wf_value_count(r->cells); i++) {
        const wf_value *cell = wf_value_at(r->cells, i);
        const wf_value *job = wf_value_at(r->jobs, i);
        if (!has_result(cell, results) || !*wf_text_at(job, "conclusion") || !is_asked_for(r, job, cell))
            continue;
        if (*wf_text_at(cell, "id")) {
            wf_push(r->arena, r->failed, cell);
        } else {
            wf_push(r->arena, r->unmatched, cell);
            repro_guess(r, "%s failed, but no job of the workflow has that name, so it is left out",
                        wf_text_at(cell, "name"));
        }
        WF_EACH(id, wf_value_get(cell, "ids"))
            select_job(r, wf_value_text(id->value));
    }
}

static bool holds(const wf_value *cells, const wf_value *cell)
{
    WF_EACH(entry, cells) {
        if (entry->value == cell)
            return true;
    }
    return false;
}

/* Marks what did not pass and was not asked for: other cells of the same jobs, and names that fit no job. */
static void leave_out_others(repro *r)
{
    WF_EACH(cell, r->cells) {
        const char *id = wf_text_at(cell->value, "id");
        if (!has_result(cell->value, "success") && (!*id || wf_find(r->running, id)) &&
            !holds(r->failed, cell->value) && !holds(r->unmatched, cell->value))
            wf_set(r->arena, (wf_value *)cell->value, "left_out", wf_bool(true));
    }
}

static int find_job(const wf_job **out, repro *r, const char *flag, const char *id)
{
    const wf_workflow *workflow = wf_request_workflow(r->request);
    const wf_value *jobs = wf_value_get(workflow->document, "jobs");
    *out = wf_job_by_path(&workflow, id);
    if (!*out)
        return wf_fail(r->err, WF_EINVAL, "--%s: the workflow has no job '%s'; its jobs are %s", flag, id,
                       wf_key_list(r->arena, jobs));
    return WF_OK;
}

/* Adds one --job-output to a map of job id -> outputs. */
static int take_output(repro *r, wf_value *outputs, const char *text)
{
    size_t dot = strcspn(text, ".=");
    size_t equals = strcspn(text, "=");
    if (text[dot] != '.' || !text[equals])
        return wf_fail(r->err, WF_EINVAL, "--job-output needs JOB.NAME=VALUE, not '%s'", text);
    const char *id = wf_strndup(r->arena, text, dot);
    const char *name = wf_strndup(r->arena, text + dot + 1, equals - dot - 1);
    const wf_job *job;
    WF_TRY(find_job(&job, r, "job-output", id));
    if (!wf_find(job->outputs, name)) {
        const char *hint = "; name the job inside it, as CALLER/ID";
        if (!job->uses)
            hint = wf_key_hint(r->arena, job->outputs, name);
        return wf_fail(r->err, WF_EINVAL, "--job-output: %s has no output '%s'%s", id, name, hint);
    }
    wf_value *given = wf_object_clone(r->arena, wf_value_get(outputs, id));
    wf_set_text(r->arena, given, name, text + equals + 1);
    wf_set(r->arena, outputs, id, given);
    return WF_OK;
}

/* Gives the cells the outputs of --job-output. Those of the other cells are unknown. */
static int take_outputs(repro *r)
{
    wf_value *outputs = wf_object(r->arena);
    WF_EACH(given, wf_value_get(r->c->flags, "job-output"))
        WF_TRY(take_output(r, outputs, wf_value_text(given->value)));
    WF_EACH(given, outputs) {
        const wf_job *job;
        WF_TRY(find_job(&job, r, "job-output", given->key));
        WF_EACH(output, job->outputs) {
            if (!wf_find(given->value, output->key))
                repro_guess(r, "the output %s.%s is empty, since --job-output gives only others", given->key,
                            output->key);
        }
    }
    WF_EACH(cell, r->cells) {
        const wf_value *given = wf_value_get(outputs, wf_text_at(cell->value, "id"));
        wf_set(r->arena, (wf_value *)cell->value, "outputs", given ? given : wf_object(r->arena));
        wf_set(r->arena, (wf_value *)cell->value, "outputs_unknown", wf_bool(!given));
    }
    return WF_OK;
}

/* Selects the jobs that passed and that --with-job names. */
static int take_extra_jobs(repro *r)
{
    const wf_value *asked = wf_value_get(r->c->flags, "with-job");
    if (!asked)
        return WF_OK;
    const wf_job *job;
    WF_EACH(id, asked)
        WF_TRY(find_job(&job, r, "with-job", wf_value_text(id->value)));
    WF_EACH(cell, r->cells) {
        const char *id = wf_text_at(cell->value, "id");
        if (!has_result(cell->value, "success") || !wf_is_among_jobs(id, asked))
            continue;
        wf_set(r->arena, (wf_value *)cell->value, "must_run", wf_bool(true));
        wf_set_text(r->arena, r->repeated, id, "as --with-job asks");
        select_job(r, id);
    }
    return WF_OK;
}

/* Finds the jobs that passed but must run again for their outputs, as the rerun will find them. */
static int find_repeated(repro *r)
{
    wf_needed_outputs needed;
    WF_TRY(wf_find_needed_outputs(&needed, r->arena, r->cells, &(wf_rerun_options){.failed_only = true},
                                  wf_request_workflow(r->request), (wf_job_selection){.jobs = r->only_jobs},
                                  r->err));
    r->selected = needed.selected;
    WF_EACH(read, needed.read) {
        if (wf_find(r->running, read->key))
            continue;
        wf_set(r->arena, r->running, read->key, NULL);
        wf_set_text(r->arena, r->repeated, read->key,
                    wf_format(r->arena,
                              "for its outputs, which %s reads; --job-output %s.NAME=VALUE spares that",
                              wf_value_text(read->value), read->key));
    }
    return WF_OK;
}

static const char *why_nothing_failed(const repro *r)
{
    if (r->github.job)
        return "that job has not failed";
    if (cli_has(r->c, "job"))
        return "no such job has failed in that run";
    return "no job has failed in that run";
}

int repro_choose_jobs(repro *r)
{
    wf_arena *arena = r->arena;
    r->cells = wf_array(arena);
    r->failed = wf_array(arena);
    r->unmatched = wf_array(arena);
    r->only_jobs = wf_array(arena);
    r->running = wf_object(arena);
    r->repeated = wf_object(arena);
    size_t guesses = wf_value_count(r->guesses);
    WF_EACH(job, r->jobs)
        wf_push(arena, r->cells, make_cell(r, job->value));
    take_failures(r, "failure");
    if (!wf_value_count(r->failed)) /* a job that runs out of time is cancelled */
        take_failures(r, "cancelled");
    if (!wf_value_count(r->failed) && wf_value_count(r->guesses) > guesses)
        return wf_fail(r->err, WF_EINVAL, "%s", wf_value_text(wf_value_at(r->guesses, guesses)));
    if (!wf_value_count(r->failed))
        return wf_fail(r->err, WF_EINVAL, "%s; `wfrun %s --ref %.12s` runs the whole workflow",
                       why_nothing_failed(r), r->path, wf_text_at(r->run, "head_sha"));
    leave_out_others(r);
    WF_TRY(take_outputs(r));
    WF_TRY(take_extra_jobs(r));
    WF_TRY(find_repeated(r));
    return wf_arena_check(arena, r->err);
}
