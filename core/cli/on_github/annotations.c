/* Passes a run's failures, annotations and warnings on to GitHub. It keeps the first ten of each level, so
 * they wait for the run's end, when the failures can go first. */
#include "cli/on_github/on_github.h"

#include "base/json.h"
#include "cli/console/summary.h"
#include "store/store.h"

#include <stdlib.h>

enum { MAX_OF_LEVEL = 10, MAX_MESSAGE = 4000 };

typedef struct annotator {
    wf_arena arena;
    const char *folder; /* that goes before a file's path; may be "" */
    wf_value *seen;     /* the annotations so far, as keys */
    wf_value *counts;   /* level -> how many have it */
} annotator;

/* GitHub looks for an annotation's file from the root of its own repository, wherever that is checked out.
 * For any other repository, gives its folder in the outer workspace. */
static const char *folder_of(wf_arena *arena, const run_view *view, const char *root)
{
    const char *workspace = getenv("GITHUB_WORKSPACE");
    const char *repository = getenv("GITHUB_REPOSITORY");
    const wf_value *record;
    wf_error unknown;
    if (!workspace || !*workspace)
        return "";
    if (repository &&
        wf_store_read_run(&record, arena, view->store, (uint64_t)wf_number_at(view->run, "run"), &unknown) ==
            0 &&
        wf_equal_folded(wf_value_text(wf_dig(record, "github.repository")), repository))
        return "";
    const char *inside = wf_path_within(wf_real_path(arena, workspace), wf_real_path(arena, root));
    return inside ? inside : "";
}

static void start_annotator(annotator *self, const run_view *view, const char *root)
{
    *self = (annotator){0};
    self->folder = folder_of(&self->arena, view, root);
    self->seen = wf_map(&self->arena);
    self->counts = wf_map(&self->arena);
}

/* Prints an annotation, unless it repeats one, as a matrix's cells do, or GitHub would drop it. `place` has
 * the keys of an "annotation" event, or is NULL. */
static void annotate(annotator *self, const char *level, const char *title, const char *message,
                     const wf_value *place)
{
    wf_arena *arena = &self->arena;
    double count = wf_number_at(self->counts, level);
    if (count >= MAX_OF_LEVEL)
        return;
    wf_value *properties = wf_pick(arena, place, "file line col");
    const char *file = wf_text_at(place, "file");
    if (*file && *file != '/')
        wf_set_text(arena, properties, "file", wf_path_join(arena, self->folder, file));
    wf_set_text(arena, properties, "endLine", wf_get_text(place, "end_line"));
    wf_set_text(arena, properties, "endColumn", wf_get_text(place, "end_col"));
    const char *identity =
        wf_format(arena, "%s %s %s", level, *file ? wf_json_text(arena, properties, 0) : title, message);
    if (wf_find(self->seen, identity))
        return;
    wf_set(arena, self->seen, identity, NULL);
    wf_set_number(arena, self->counts, level, count + 1);
    if (*title)
        wf_set_text(arena, properties, "title", title);
    on_github_command(level, properties, wf_excerpt(arena, wf_span_of(message), MAX_MESSAGE));
}

static void pass_on(annotator *self, const run_view *view, const wf_value *note)
{
    const char *title = wf_text_at(run_view_job(view, note), "name");
    if (wf_find(note, "title"))
        title = wf_text_at(note, "title");
    const char *level = wf_find(note, "level") ? wf_text_at(note, "level") : "warning";
    annotate(self, level, title, wf_text_at(note, "message"), note);
}

/* Annotates a failed step with its errors that name a file, or else with its excerpt, and with the
 * failed tests of its report. */
static void annotate_step(annotator *self, const run_view *view, const wf_value *job, const wf_value *step)
{
    bool has_own = false;
    WF_EACH(entry, view->notes) {
        const wf_value *note = entry->value;
        if (run_view_is_of_step(note, step) && has_result(note, "level", "error") && wf_find(note, "file")) {
            pass_on(self, view, note);
            has_own = true;
        }
    }
    wf_value *lines = wf_array(&self->arena);
    if (!has_own)
        wf_push(&self->arena, lines, wf_string(&self->arena, run_view_excerpt_text(&self->arena, step)));
    WF_EACH(test, wf_dig(step, "tests.failures")) {
        const char *line =
            wf_format(&self->arena, "Failed test %s", summary_failed_test(&self->arena, test->value));
        wf_push(&self->arena, lines, wf_string(&self->arena, line));
    }
    if (wf_value_count(lines))
        annotate(self, "error",
                 wf_format(&self->arena, "%s: %s", wf_text_at(job, "name"), wf_text_at(step, "name")),
                 wf_join_lines(&self->arena, lines), NULL);
}

static void annotate_job(annotator *self, run_view *view, const wf_value *job)
{
    bool is_explained = false;
    run_view_read_log(view, job);
    WF_EACH(step, wf_value_get(job, "steps")) {
        if (run_view_is_cause(step->value)) {
            annotate_step(self, view, job, step->value);
            is_explained = true;
        }
    }
    if (!is_explained)
        annotate(self, "error", wf_text_at(job, "name"), wf_text_at(job, "reason"), NULL);
}

void on_github_annotate(run_view *view, const char *root)
{
    annotator self;
    start_annotator(&self, view, root);
    WF_EACH(job, view->jobs) {
        if (summary_is_failed(job->value) && wf_number_at(self.counts, "error") < MAX_OF_LEVEL)
            annotate_job(&self, view, job->value);
    }
    if (!wf_value_count(self.seen) && has_result(view->run, "result", "failure incomplete"))
        annotate(&self, "error", summary_verdict(view), wf_text_at(view->run, "reason"), NULL);
    WF_EACH(note, view->notes) {
        if (wf_find(note->value, "level"))
            pass_on(&self, view, note->value);
    }
    WF_EACH(note, view->notes) {
        if (!wf_find(note->value, "level") && !summary_is_routine(note->value))
            pass_on(&self, view, note->value);
    }
    wf_arena_free(&self.arena);
}

void on_github_annotate_fault(const run_view *view, const wf_value *fault, const char *root)
{
    annotator self;
    start_annotator(&self, view, root);
    wf_value *place = wf_pick(&self.arena, fault, "file");
    if (wf_number_at(fault, "line") > 0)
        wf_set_text(&self.arena, place, "line", wf_to_text(&self.arena, wf_value_get(fault, "line")));
    annotate(&self, wf_text_at(fault, "severity"), "", wf_text_at(fault, "message"), place);
    wf_arena_free(&self.arena);
}
