/* The lists under a heading in a run's summary: tests, annotations, warnings, caches, artifacts and
 * writes to GitHub. */
#include "cli/console/summary.h"

#include "cache/artifact.h"
#include "cli/console/output.h"
#include "events/events.h"

/* Adds a line for an event's job. `lines` maps each text to its jobs' names, so that a line that several jobs
 * have in common is printed once. */
static void add_line(run_view *view, wf_value *lines, const wf_value *event, const char *text)
{
    wf_value *jobs = (wf_value *)wf_value_get(lines, text);
    if (!jobs) {
        jobs = wf_map(&view->arena);
        wf_set(&view->arena, lines, text, jobs);
    }
    const wf_value *job = run_view_job(view, event);
    if (job)
        wf_set(&view->arena, jobs, wf_text_at(job, "name"), NULL);
}

/* Gives what stands before a line: "build: ", "build and 2 more: ", or "" if it is no job's. */
static const char *jobs_prefix(wf_arena *arena, const wf_value *jobs)
{
    size_t count = wf_value_count(jobs);
    if (!count)
        return "";
    if (count == 1)
        return wf_format(arena, "%s: ", wf_value_key(jobs, 0));
    return wf_format(arena, "%s and %zu more: ", wf_value_key(jobs, 0), count - 1);
}

static void print_lines(run_view *view, const char *heading, const wf_value *lines, size_t most)
{
    if (!wf_value_count(lines))
        return;
    out_printf("\n");
    out_field(OUT_YELLOW, heading, 0);
    for (size_t i = 0; i < WF_MIN(lines->count, most); i++) {
        const char *prefix = jobs_prefix(&view->arena, wf_value_at(lines, i));
        out_printf("\n  ");
        out_field(OUT_PLAIN, wf_format(&view->arena, "%s%s", prefix, wf_value_key(lines, i)), 0);
    }
    if (lines->count > most)
        out_printf("\n  and %zu more; see `wfrun show --json`", lines->count - most);
    out_printf("\n");
}

const char *summary_failed_test(wf_arena *arena, const wf_value *test)
{
    WF_AUTO_BUF wf_buf message = {0};
    for (wf_span rest = wf_span_of(wf_text_at(test, "message")), line; wf_split(&rest, '\n', &line);) {
        line = wf_trim(line);
        if (line.len)
            wf_buf_printf(&message, "%s%.*s", message.len ? " | " : ": ", (int)line.len, line.ptr);
    }
    return wf_format(arena, "%s%s", wf_text_at(test, "name"),
                     wf_excerpt(arena, wf_span_of(wf_buf_text(&message)), 300));
}

void summary_print_tests(run_view *view)
{
    wf_value *failed = wf_map(&view->arena);
    wf_value *flaky = wf_map(&view->arena);
    WF_EACH(job, view->jobs) {
        WF_EACH(step, wf_value_get(job->value, "steps")) {
            WF_EACH(test, wf_dig(step->value, "tests.failures"))
                add_line(view, failed, step->value, summary_failed_test(&view->arena, test->value));
            WF_EACH(test, wf_dig(step->value, "tests.flaky"))
                add_line(view, flaky, step->value, wf_value_text(test->value));
        }
    }
    print_lines(view, "Failed tests", failed, SUMMARY_MAX_LISTED);
    print_lines(view, "Flaky tests, which passed only on a retry", flaky, SUMMARY_MAX_LISTED);
}

static const char *describe_artifact(wf_arena *arena, const wf_value *artifact)
{
    const char *where = "";
    if (wf_flag_at(artifact, "published"))
        where = ", published to ";
    else if (wf_find(artifact, "to"))
        where = ", kept local instead of going to ";
    return wf_format(arena, "%s (%s, %s)%s%s", wf_artifact_full_name(arena, artifact),
                     out_plural(arena, wf_number_at(artifact, "files"), "file"),
                     out_size(arena, wf_number_at(artifact, "size")), where, wf_text_at(artifact, "to"));
}

static const char *describe_annotation(wf_arena *arena, const wf_value *annotation)
{
    const char *file = wf_get_text(annotation, "file");
    const char *line = wf_get_text(annotation, "line");
    const char *place = "";
    if (file && line)
        place = wf_format(arena, "%s:%s: ", file, line);
    else if (file)
        place = wf_format(arena, "%s: ", file);
    return wf_format(arena, "%s: %s%s", wf_text_at(annotation, "level"), place,
                     wf_excerpt(arena, wf_span_of(wf_text_at(annotation, "message")), 300));
}

/* Gives the warning for a step that counts as passed although something failed in it, or NULL. */
static const char *step_warning(wf_arena *arena, const wf_value *step)
{
    const char *name = wf_text_at(step, "name");
    if (has_result(step, "outcome", "failure") && has_result(step, "conclusion", "success"))
        return wf_format(arena, "the step '%s' failed, which continue-on-error excuses", name);
    if (!has_result(step, "outcome", "success"))
        return NULL;
    if (wf_find(step, "attempts"))
        return wf_format(arena, "the step '%s' passed only on attempt %.0f", name,
                         wf_number_at(step, "attempts"));
    if (wf_find(step, "exit_code"))
        return wf_format(arena, "the step '%s' exited with status %.0f, which it accepts", name,
                         wf_number_at(step, "exit_code"));
    return NULL;
}

static void add_step_lines(run_view *view, wf_value *reused, wf_value *warnings, const wf_value *job)
{
    wf_arena *arena = &view->arena;
    WF_EACH(entry, wf_value_get(job, "steps")) {
        const wf_value *step = entry->value;
        const char *reuse = reuse_text(arena, step);
        if (reuse && !reuse_text(arena, job))
            add_line(view, reused, step, wf_format(arena, "%s (%s)", wf_text_at(step, "name"), reuse));
        const char *warning = step_warning(arena, step);
        if (warning)
            add_line(view, warnings, step, warning);
    }
}

bool summary_is_routine(const wf_value *warning)
{
    return wf_flag_at(warning, "routine") || wf_flag_at(warning, "early") ||
           has_result(warning, "gap", WF_GAP_STUBBED_JOB " " WF_GAP_STUBBED_STEP);
}

/* Adds the annotations, the gravest first, so that a list that is cut keeps its errors. */
static void add_annotations(run_view *view, wf_value *lines)
{
    static const char *const levels[] = {"error", "warning", "notice"};
    for (size_t i = 0; i < WF_COUNT(levels); i++) {
        WF_EACH(note, view->notes) {
            if (has_result(note->value, "level", levels[i]))
                add_line(view, lines, note->value, describe_annotation(&view->arena, note->value));
        }
    }
}

void summary_print_notes(run_view *view, bool with_routine)
{
    wf_arena *arena = &view->arena;
    wf_value *warnings = wf_map(arena);
    wf_value *annotations = wf_map(arena);
    wf_value *caches = wf_map(arena);
    wf_value *artifacts = wf_map(arena);
    wf_value *reused = wf_map(arena);
    WF_EACH(entry, view->notes) {
        const wf_value *note = entry->value;
        if (!wf_find(note, "level") && (with_routine || !summary_is_routine(note)))
            add_line(view, warnings, note, wf_text_at(note, "message"));
    }
    add_annotations(view, annotations);
    WF_EACH(job, view->jobs)
        add_step_lines(view, reused, warnings, job->value);
    WF_EACH(entry, view->caches)
        add_line(view, caches, entry->value, wf_text_at(entry->value, "key"));
    WF_EACH(entry, view->artifacts)
        add_line(view, artifacts, NULL, describe_artifact(arena, entry->value));
    print_lines(view, "Annotations", annotations, SUMMARY_MAX_LISTED);
    print_lines(view, "Warnings", warnings, SIZE_MAX);
    print_lines(view, "Steps that did not run again", reused, SIZE_MAX);
    print_lines(view, "Restored caches", caches, SIZE_MAX);
    print_lines(view, "Artifacts", artifacts, SUMMARY_MAX_LISTED);
}

void summary_print_writes(run_view *view)
{
    wf_value *held = wf_map(&view->arena);
    wf_value *sent = wf_map(&view->arena);
    wf_value *images = wf_map(&view->arena);
    WF_EACH(entry, view->writes) {
        const wf_value *write = entry->value;
        const char *text = wf_text_at(write, "description");
        if (wf_find(write, "reason"))
            text = wf_format(&view->arena, "%s (%s)", text, wf_text_at(write, "reason"));
        if (wf_streq(wf_get_text(write, "kind"), "image"))
            add_line(view, images, write, text);
        else
            add_line(view, wf_flag_at(write, "sent") ? sent : held, write, text);
    }
    print_lines(view, "Held, and not sent to GitHub", held, SUMMARY_MAX_LISTED);
    print_lines(view, "Held, and not sent to a registry", images, SUMMARY_MAX_LISTED);
    print_lines(view, "Sent to GitHub", sent, SUMMARY_MAX_LISTED);
}
