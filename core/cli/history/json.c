/* Writes the history as JSON. The tests are written one at a time: as one tree they would take ten times the
 * memory of all the rest. */
#include "cli/history/history.h"

/* How many results a test has, unless it has become slower. It then has enough to show that. */
enum { RECENT = 20 };

typedef struct json_writer {
    page_sink *sink;
    const char *separator; /* before the next item of a list */
} json_writer;

static void write_text(const json_writer *self, const char *text)
{
    page_write(self->sink, wf_span_of(text));
}

static wf_value *describe_test(wf_arena *arena, const char *name, const recent_outcomes *recent)
{
    wf_value *test = wf_object(arena);
    wf_value *seconds = wf_array(arena);
    for (size_t i = 0; i < recent->count; i++) {
        bool has_run = wf_outcome_state(recent->outcomes[i]) >= WF_STATE_PASSED;
        wf_push(arena, seconds, has_run ? wf_number(arena, wf_outcome_seconds(recent->outcomes[i])) : NULL);
    }
    wf_set_text(arena, test, "name", name);
    wf_set_text(arena, test, "results", recent->marks);
    wf_set(arena, test, "seconds", seconds);
    return test;
}

static int write_tests(json_writer *self, const job_history *job, wf_error *err)
{
    const wf_timeline *timeline = job->whole.subject ? &job->whole : &job->timeline;
    wf_value *slower = wf_map(job->arena);
    WF_EACH(finding, wf_value_get(job->about, "slower"))
        wf_set(job->arena, slower, wf_text_at(finding->value, "name"), NULL);
    for (size_t i = 0; i < timeline->test_count && !self->sink->failure; i++) {
        WF_AUTO_ARENA wf_arena arena = {0};
        const char *name = timeline->tests[i];
        recent_outcomes recent;
        bool has_run = history_recent(&recent, timeline, i, wf_find(slower, name) ? WF_WINDOW : RECENT);
        wf_value *test = describe_test(&arena, name, &recent);
        if (job->whole.subject)
            wf_set(&arena, test, "history", history_of_test(&arena, timeline, i));
        WF_TRY(wf_arena_check(&arena, err));
        if (!has_run && !wf_value_count(wf_value_get(test, "history")))
            continue;
        write_text(self, self->separator);
        WF_TRY(page_write_json(self->sink, test, err));
        self->separator = ",\n";
    }
    return WF_OK;
}

static int write_job(const job_history *job, void *user, wf_error *err)
{
    json_writer *self = user;
    write_text(self, self->separator);
    write_text(self, "{");
    WF_EACH(entry, job->about) {
        write_text(self, wf_format(job->arena, "\"%s\":", entry->key));
        WF_TRY(page_write_json(self->sink, entry->value, err));
        write_text(self, ",\n");
    }
    write_text(self, "\"tests\":[");
    WF_TRY(write_tests(&(json_writer){.sink = self->sink, .separator = "\n"}, job, err));
    write_text(self, "]}");
    self->separator = ",\n";
    return WF_OK;
}

int history_write_json(page_sink *sink, const history_request *request, wf_error *err)
{
    json_writer self = {.sink = sink, .separator = "\n"};
    write_text(&self, "{\"jobs\":[");
    WF_TRY(history_each_job(request, write_job, &self, err));
    write_text(&self, "]}\n");
    return WF_OK;
}
