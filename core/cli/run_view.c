#include "cli/run_view.h"

#include "base/text.h"
#include "cache/artifact.h"
#include "events/events.h"
#include "failure/finder.h"

void run_view_init(run_view *view, const struct wf_store *store)
{
    *view = (run_view){.store = store};
    view->run = wf_object(&view->arena);
    view->jobs = wf_map(&view->arena);
    view->open_steps = wf_map(&view->arena);
    view->notes = wf_array(&view->arena);
    view->artifacts = wf_map(&view->arena);
    view->caches = wf_array(&view->arena);
    view->summaries = wf_array(&view->arena);
    view->remotes = wf_array(&view->arena);
    view->writes = wf_array(&view->arena);
}

void run_view_free(run_view *view)
{
    wf_failure_finder_free(view->finder);
    wf_arena_free(&view->arena);
}

const wf_value *run_view_job(const run_view *view, const wf_value *event)
{
    char number[WF_NUMBER_SIZE];
    return wf_value_get(view->jobs, wf_number_text(number, wf_number_at(event, "job"), 15));
}

/* Copies an event's keys into an object, but for those that no reader needs. Gives that object. */
static wf_value *merge(run_view *view, wf_value *into, const wf_value *event)
{
    WF_EACH(entry, event) {
        if (!wf_word_in(entry->key, "type time needs inputs strategy planned"))
            wf_set(&view->arena, into, wf_strdup(&view->arena, entry->key),
                   wf_value_copy(&view->arena, entry->value));
    }
    return into;
}

/* Gives an event's job, and adds it if it is new: a reused job has events without having started. */
static wf_value *job_for(run_view *view, const wf_value *event)
{
    wf_value *job = (wf_value *)run_view_job(view, event);
    if (job)
        return job;
    job = wf_object(&view->arena);
    wf_set(&view->arena, view->jobs, wf_to_text(&view->arena, wf_value_get(event, "job")), job);
    wf_set(&view->arena, job, "steps", wf_array(&view->arena));
    return job;
}

static void add_job(run_view *view, wf_value *job, const wf_value *event)
{
    bool starts = wf_streq(wf_text_at(event, "type"), "job.start");
    merge(view, job, event);
    wf_set_number(&view->arena, job, starts ? "started" : "ended", wf_number_at(event, "time"));
    if (!view->inputs && !wf_find(event, "caller"))
        view->inputs = wf_value_copy(&view->arena, wf_value_get(event, "inputs"));
}

/* Keeps a step in `open_steps` from its start, and moves it to its job's `steps` at its end. */
static void add_step(run_view *view, const wf_value *job, const wf_value *event)
{
    wf_arena *arena = &view->arena;
    const char *key = wf_format(arena, "%.0f.%.0f", wf_number_at(event, "job"), wf_number_at(event, "step"));
    wf_value *step = (wf_value *)wf_value_get(view->open_steps, key);
    if (!step)
        step = wf_object(arena);
    merge(view, step, event);
    if (wf_streq(wf_text_at(event, "type"), "step.start")) {
        wf_set(arena, view->open_steps, key, step);
        wf_set_number(arena, step, "started", wf_number_at(event, "time"));
    } else {
        wf_set(arena, view->open_steps, key, NULL);
        wf_push(arena, (wf_value *)wf_value_get(job, "steps"), step);
    }
}

static wf_value *copy_event(run_view *view, const wf_value *event)
{
    return merge(view, wf_object(&view->arena), event);
}

/* Appends the event to one of the job's lists. */
static void add_detail(run_view *view, wf_value *job, const char *list, const wf_value *event)
{
    wf_value *entry = copy_event(view, event);
    wf_set_number(&view->arena, entry, "time", wf_number_at(event, "time"));
    if (!wf_find(job, list))
        wf_set(&view->arena, job, list, wf_array(&view->arena));
    wf_push(&view->arena, (wf_value *)wf_value_get(job, list), entry);
}

/* Gives a list without the events that a job's steps have made. */
static wf_value *without_job(run_view *view, const wf_value *list, const wf_value *job)
{
    wf_value *others = wf_array(&view->arena);
    WF_EACH(event, list) {
        if (wf_number_at(event->value, "job") != wf_number_at(job, "job") ||
            wf_flag_at(event->value, "early"))
            wf_push(&view->arena, others, event->value);
    }
    return others;
}

/* Drops all that a job's abandoned attempt has reported. */
static void restart_job(run_view *view, wf_value *job)
{
    static const char *const lists[] = {"steps", "shards", "metrics", "containers"};
    for (size_t i = 0; i < WF_COUNT(lists); i++)
        if (wf_find(job, lists[i]))
            wf_set(&view->arena, job, lists[i], wf_array(&view->arena));
    view->notes = without_job(view, view->notes, job);
    view->summaries = without_job(view, view->summaries, job);
    view->caches = without_job(view, view->caches, job);
}

void run_view_add(run_view *view, const wf_value *event)
{
    wf_arena *arena = &view->arena;
    const char *type = wf_text_at(event, "type");
    if (wf_streq(type, "log"))
        return;
    if (wf_word_in(type, "run.start run.end")) {
        merge(view, view->run, event);
    } else if (wf_word_in(type, "job.start job.end")) {
        add_job(view, job_for(view, event), event);
    } else if (wf_streq(type, "job.restart")) {
        restart_job(view, job_for(view, event));
    } else if (wf_word_in(type, "step.start step.end")) {
        add_step(view, job_for(view, event), event);
    } else if (wf_streq(type, "shard")) {
        add_detail(view, job_for(view, event), "shards", event);
    } else if (wf_streq(type, "sample")) {
        add_detail(view, job_for(view, event), "samples", event);
    } else if (wf_streq(type, "metric")) {
        add_detail(view, job_for(view, event), "metrics", event);
    } else if (wf_streq(type, "container")) {
        add_detail(view, job_for(view, event), "containers", event);
    } else if (wf_streq(type, "artifact")) {
        const char *key =
            wf_format(arena, "%s\n%s", wf_artifact_full_name(arena, event), wf_text_at(event, "to"));
        wf_set(arena, view->artifacts, key, copy_event(view, event));
    } else if (wf_streq(type, "artifact.delete")) {
        view->artifacts = wf_artifacts_left(arena, view->artifacts, event);
    } else if (wf_streq(type, "remote")) {
        wf_push(arena, view->remotes, copy_event(view, event));
    } else if (wf_streq(type, "github.write")) {
        wf_push(arena, view->writes, copy_event(view, event));
    } else if (wf_streq(type, "summary")) {
        wf_push(arena, view->summaries, copy_event(view, event));
    } else if (wf_streq(type, "cache.restore")) {
        wf_push(arena, view->caches, copy_event(view, event));
    } else if (wf_word_in(type, "warning annotation")) {
        wf_push(arena, view->notes, copy_event(view, event));
    }
}

static const wf_value *as_list(run_view *view, const wf_value *collection)
{
    wf_value *list = wf_array(&view->arena);
    wf_extend(&view->arena, list, collection);
    return list;
}

const wf_value *run_view_value(run_view *view)
{
    WF_EACH(job, view->jobs)
        run_view_read_log(view, job->value);
    wf_value *all = wf_object_clone(&view->arena, view->run);
    wf_set(&view->arena, all, "jobs", as_list(view, view->jobs));
    wf_set(&view->arena, all, "notes", view->notes);
    wf_set(&view->arena, all, "artifacts", as_list(view, view->artifacts));
    wf_set(&view->arena, all, "caches", view->caches);
    wf_set(&view->arena, all, "summaries", view->summaries);
    wf_set(&view->arena, all, "remotes", view->remotes);
    wf_set(&view->arena, all, "writes", view->writes);
    return all;
}

bool has_result(const wf_value *subject, const char *key, const char *results)
{
    return wf_word_in(wf_text_at(subject, key), results);
}

bool run_view_has_failed(const wf_value *job)
{
    /* Of the jobs that are cancelled, only one that timed out keeps its workspace. */
    return has_result(job, "result", "failure") ||
           (has_result(job, "result", "cancelled") && wf_find(job, "workspace"));
}

bool run_view_is_cause(const wf_value *step)
{
    return wf_find(step, "tail") && has_result(step, "conclusion", "failure cancelled");
}

bool run_view_is_of_step(const wf_value *event, const wf_value *step)
{
    return wf_number_at(event, "step") == wf_number_at(step, "step") &&
           wf_number_at(event, "job") == wf_number_at(step, "job");
}

const char *reuse_text(wf_arena *arena, const wf_value *subject)
{
    const wf_value *run = wf_value_get(subject, "reused_from");
    if (!run)
        return NULL;
    const char *remark = wf_flag_at(subject, "older_source") ? ", on older source" : "";
    return wf_format(arena, "reused from run %s%s", wf_to_text(arena, run), remark);
}
