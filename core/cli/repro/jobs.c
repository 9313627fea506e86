/* From the names of GitHub's jobs to the workflow's, and which of them must run. */
#include "cli/repro/repro.h"

#include "rerun/needed_outputs.h"

#include <fnmatch.h>

const char *repro_pattern(wf_arena *arena, const char *name)
{
    WF_AUTO_BUF wf_buf pattern = {0};
    for (const char *end; *name; name++) {
        if (wf_starts_with(name, "${{") && (end = strstr(name, "}}"))) {
            wf_buf_putc(&pattern, '*');
            name = end + 1;
        } else {
            wf_buf_printf(&pattern, "%s%c", strchr("*?[\\", *name) ? "\\" : "", *name);
        }
    }
    return wf_buf_keep(&pattern, arena);
}

/* The jobs that a name could be of: those that spell out the most of it. */
typedef struct guess {
    wf_arena *arena;
    const char *name;
    wf_value *ids;
    size_t best;
} guess;

static void offer(guess *g, const char *id, const char *pattern)
{
    size_t score = 1;
    for (const char *at = pattern; *at; at++)
        score += *at != '*';
    if (score < g->best || fnmatch(pattern, g->name, 0) != 0)
        return;
    if (score > g->best)
        g->ids = wf_array(g->arena);
    g->best = score;
    wf_push(g->arena, g->ids, wf_string(g->arena, id));
}

static void offer_jobs(guess *g, const wf_workflow *workflow, const char *ids, const char *names)
{
    for (const wf_job *job = workflow->jobs; job < workflow->jobs + workflow->job_count; job++) {
        const char *id = wf_format(g->arena, "%s%s", ids, job->id),
                   *name = repro_pattern(g->arena, *wf_value_text(job->name) ? job->name->text : job->id);
        for (int has_values = 0; has_values <= (job->strategy != NULL); has_values++) {
            const char *pattern = wf_format(g->arena, "%s%s%s", names, name, has_values ? " (*" : "");
            offer(g, id, job->uses && !job->called ? wf_format(g->arena, "%s / *", pattern) : pattern);
            if (job->called)
                offer_jobs(g, job->called, wf_format(g->arena, "%s/", id),
                           wf_format(g->arena, "%s / ", pattern));
        }
    }
}

static const char *reason_of(wf_arena *arena, const wf_value *job)
{
    WF_EACH(step, wf_value_get(job, "steps")) {
        if (wf_streq(wf_text_at(step->value, "conclusion"), "failure"))
            return wf_format(arena, "the step '%s' failed on GitHub", wf_text_at(step->value, "name"));
    }
    return wf_format(arena, "on GitHub: %s",
                     wf_text_at(job, *wf_text_at(job, "conclusion") ? "conclusion" : "status"));
}

static wf_value *make_cell(repro *r, const wf_value *job)
{
    wf_arena *arena = r->arena;
    const char *conclusion = wf_text_at(job, "conclusion"),
               *result = wf_word_in(conclusion, "success skipped")                     ? conclusion
                         : wf_word_in(conclusion, "failure timed_out startup_failure") ? "failure"
                                                                                       : "cancelled";
    guess g = {arena, wf_text_at(job, "name"), wf_array(arena)};
    offer_jobs(&g, wf_request_workflow(r->request), "", "");
    wf_value *cell = wf_event(arena, "job.end");
    wf_set_number(arena, cell, "job", (double)wf_value_count(r->cells) + 1);
    wf_set_text(arena, cell, "id", g.best ? wf_value_text(wf_value_at(g.ids, 0)) : "");
    wf_set(arena, cell, "ids", g.ids);
    wf_set_text(arena, cell, "name", g.name);
    wf_set_text(arena, cell, "result", result);
    wf_set_text(arena, cell, "conclusion", result);
    wf_set_text(arena, cell, "reason", wf_streq(result, "success") ? NULL : reason_of(arena, job));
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

static void take_failures(repro *r, const char *results)
{
    for (size_t i = 0; i < wf_value_count(r->cells); i++) {
        const wf_value *cell = wf_value_at(r->cells, i), *job = wf_value_at(r->jobs, i);
        if (!has_result(cell, results) || !*wf_text_at(job, "conclusion") ||
            (r->github.job && wf_number_at(job, "id") != (double)r->github.job) ||
            !wf_is_among_jobs(wf_text_at(cell, "id"), wf_value_get(r->c->flags, "job")))
            continue;
        wf_push(r->arena, *wf_text_at(cell, "id") ? r->failed : r->unmatched, cell);
        if (!*wf_text_at(cell, "id"))
            repro_guess(r, "%s failed, but no job of the workflow has that name, so it is left out",
                        wf_text_at(cell, "name"));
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
    if (!(*out = wf_job_by_path(&workflow, id)))
        return wf_fail(r->err, WF_EINVAL, "--%s: the workflow has no job '%s'", flag, id);
    return WF_OK;
}

static int take_output(repro *r, wf_value *outputs, const char *text)
{
    size_t dot = strcspn(text, ".="), equals = strcspn(text, "=");
    if (text[dot] != '.' || !text[equals])
        return wf_fail(r->err, WF_EINVAL, "--job-output needs JOB.NAME=VALUE, not '%s'", text);
    const char *id = wf_strndup(r->arena, text, dot),
               *name = wf_strndup(r->arena, text + dot + 1, equals - dot - 1);
    const wf_job *job;
    WF_TRY(find_job(&job, r, "job-output", id));
    if (!wf_find(job->outputs, name))
        return wf_fail(r->err, WF_EINVAL, "--job-output: %s has no output '%s'%s", id, name,
                       job->uses ? "; name the job inside it, as CALLER/ID"
                                 : wf_key_hint(r->arena, job->outputs, name));
    wf_value *given = wf_object_clone(r->arena, wf_value_get(outputs, id));
    wf_set_text(r->arena, given, name, text + equals + 1);
    wf_set(r->arena, outputs, id, given);
    return WF_OK;
}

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

static int take_extra_jobs(repro *r)
{
    const wf_value *asked = wf_value_get(r->c->flags, "with-job");
    const wf_job *job;
    WF_EACH(id, asked)
        WF_TRY(find_job(&job, r, "with-job", wf_value_text(id->value)));
    WF_EACH(cell, asked ? r->cells : NULL) {
        const char *id = wf_text_at(cell->value, "id");
        if (!has_result(cell->value, "success") || !wf_is_among_jobs(id, asked))
            continue;
        wf_set(r->arena, (wf_value *)cell->value, "must_run", wf_bool(true));
        wf_set_text(r->arena, r->repeated, id, "as --with-job asks");
        select_job(r, id);
    }
    return WF_OK;
}

/* As the rerun will find it. */
static int find_repeated(repro *r)
{
    wf_needed_outputs reading;
    WF_TRY(wf_find_needed_outputs(&reading, r->arena, r->cells, &(wf_rerun_options){.failed_only = true},
                                  wf_request_workflow(r->request), (wf_job_selection){r->only_jobs}, r->err));
    r->selected = reading.selected;
    WF_EACH(read, reading.read) {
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
                       r->github.job          ? "that job has not failed"
                       : cli_has(r->c, "job") ? "no such job has failed in that run"
                                              : "no job has failed in that run",
                       r->path, wf_text_at(r->run, "head_sha"));
    leave_out_others(r);
    WF_TRY(take_outputs(r));
    WF_TRY(take_extra_jobs(r));
    WF_TRY(find_repeated(r));
    return wf_arena_check(arena, r->err);
}
