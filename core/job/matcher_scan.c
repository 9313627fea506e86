/* Applies a job's problem matchers to one stream of a step's output, as GitHub's runner does. */
#include "job/matchers.h"

#include "base/escapes.h"
#include "job/internal.h"

#include <limits.h>
#include <stdlib.h>

/* What the patterns that have matched so far say of a problem. */
typedef struct problem {
    bool is_found;
    wf_buf fields[WF_PROBLEM_FIELDS];
} problem;

typedef struct matcher_state {
    wf_matcher *matcher;
    problem *after; /* for each pattern: the problem, if the lines so far have matched up to that one */
} matcher_state;

/* The state of one stream. */
typedef struct scan {
    unsigned changes; /* of the job's matchers, when they were copied */
    wf_arena arena;
    matcher_state *states;
    size_t count;
    wf_regex_match *match;
    wf_buf plain;
} scan;

static void forget_matchers(scan *self)
{
    for (size_t index = 0; index < self->count; index++) {
        const matcher_state *state = &self->states[index];
        for (size_t i = 0; i < state->matcher->pattern_count; i++)
            for (size_t field = 0; field < WF_PROBLEM_FIELDS; field++)
                wf_buf_free(&state->after[i].fields[field]);
    }
    self->count = 0;
    wf_arena_free(&self->arena);
}

static void copy_matchers(scan *self, wf_matchers *matchers)
{
    forget_matchers(self);
    pthread_mutex_lock(&matchers->lock);
    self->changes = matchers->changes;
    self->states = WF_NEW_ARRAY(&self->arena, matcher_state, matchers->active_count);
    for (size_t i = 0; self->states && i < matchers->active_count; i++) {
        wf_matcher *matcher = matchers->active[i];
        problem *after = WF_NEW_ARRAY(&self->arena, problem, matcher->pattern_count);
        if (after)
            self->states[self->count++] = (matcher_state){.matcher = matcher, .after = after};
    }
    pthread_mutex_unlock(&matchers->lock);
}

static void reset(matcher_state *state)
{
    for (size_t i = 0; i < state->matcher->pattern_count; i++)
        state->after[i].is_found = false;
}

/* Records a pattern's match, with the fields that the patterns before it gave. */
static void record_match(matcher_state *state, size_t index, const wf_regex_match *match)
{
    const int *groups = state->matcher->patterns[index].groups;
    problem *found = &state->after[index];
    found->is_found = true;
    for (size_t field = 0; field < WF_PROBLEM_FIELDS; field++) {
        wf_span text = {"", 0};
        if (groups[field] >= 0)
            text = wf_regex_group(match, (size_t)groups[field]);
        else if (index)
            text = (wf_span){found[-1].fields[field].ptr, found[-1].fields[field].len};
        if (found->fields[field].len)
            wf_buf_resize(&found->fields[field], 0);
        if (text.len)
            wf_buf_add(&found->fields[field], text.ptr, text.len);
    }
}

/* Offers a line to a matcher. If that completes a problem, it is the one after the last pattern. */
static wf_regex_result advance(matcher_state *state, wf_regex_match *match, wf_span line)
{
    const wf_matcher *matcher = state->matcher;
    size_t last = matcher->pattern_count - 1;
    for (size_t i = last + 1; i--;) {
        if (i && !state->after[i - 1].is_found)
            continue;
        wf_regex_result result = wf_regex_search(match, matcher->patterns[i].regex, line);
        if (result == WF_REGEX_GAVE_UP)
            return result;
        if (result == WF_REGEX_NO_MATCH) {
            state->after[i && i == last ? i - 1 : i].is_found = false;
            continue;
        }
        record_match(state, i, match);
        if (i < last)
            continue;
        reset(state);
        if (matcher->patterns[i].loops)
            state->after[i - 1].is_found = true;
        return WF_REGEX_MATCH;
    }
    return WF_REGEX_NO_MATCH;
}

/* Gives a field's text, or `otherwise` if that is blank. */
static const char *field_or(const problem *found, wf_problem_field field, const char *otherwise)
{
    const char *text = wf_buf_text(&found->fields[field]);
    return wf_trim(wf_span_of(text)).len ? text : otherwise;
}

/* Gives a line's or column's number, or NULL if the field holds anything else. */
static const char *number_in(wf_arena *arena, const problem *found, wf_problem_field field)
{
    uint64_t number;
    if (!wf_parse_digits(wf_span_of(field_or(found, field, "")), 10, &number) || number > INT_MAX)
        return NULL;
    return wf_format(arena, "%d", (int)number);
}

/* Gives a problem's file from the root of its checkout, or NULL if it is no file in the workspace. */
static const char *file_of(wf_arena *arena, wf_job_run *job, const wf_matcher *matcher, const problem *found)
{
    const char *file = field_or(found, WF_PROBLEM_FILE, NULL);
    const char *from_path = field_or(found, WF_PROBLEM_FROM_PATH, matcher->from_path);
    struct stat info;
    if (!file)
        return NULL;
    if (*file != '/' && *from_path)
        file = wf_path_join(arena, wf_path_parent(arena, from_path), file);
    file = wf_path_resolve(arena, job->workspace, wf_job_printed_path(arena, job, file));
    const char *in_workspace = wf_path_within(job->workspace, file);
    if (!in_workspace || wf_fs_stat(&job->place->fs, file, true, &info) < 0 || S_ISDIR(info.st_mode))
        return NULL;
    const char *in_checkout = wf_job_path_in_checkout(arena, job, file);
    return in_checkout ? in_checkout : in_workspace;
}

/* Makes an annotation of a matcher's problem. Returns false if that has no message or an unknown severity. */
static bool annotate(wf_step_run *run, const matcher_state *state, uint64_t log_offset)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_matcher *matcher = state->matcher;
    const problem *found = &state->after[matcher->pattern_count - 1];
    const char *message = field_or(found, WF_PROBLEM_MESSAGE, NULL);
    const char *level =
        wf_lower_ascii(&arena, wf_span_of(field_or(found, WF_PROBLEM_SEVERITY, matcher->severity)));
    if (!*level)
        level = "error";
    if (!message || !wf_word_in(level, "error warning notice"))
        return false;
    wf_value *properties = wf_object(&arena);
    wf_span code = wf_trim(wf_span_of(field_or(found, WF_PROBLEM_CODE, "")));
    if (code.len)
        wf_set_text(&arena, properties, "code", wf_excerpt(&arena, code, 200));
    wf_set_text(&arena, properties, "line", number_in(&arena, found, WF_PROBLEM_LINE));
    wf_set_text(&arena, properties, "col", number_in(&arena, found, WF_PROBLEM_COLUMN));
    if (wf_step_may_annotate(run, level))
        wf_set_text(&arena, properties, "file", file_of(&arena, run->job, matcher, found));
    wf_step_emit_annotation(run, level, wf_span_of(message), properties, log_offset);
    return true;
}

static void scan_line(scan *self, wf_step_run *run, wf_span line, uint64_t log_offset)
{
    line = wf_strip_escapes(&self->plain, line);
    for (matcher_state *state = self->states; state < self->states + self->count; state++) {
        wf_matcher *matcher = state->matcher;
        if (atomic_load_explicit(&matcher->too_slow_in, memory_order_relaxed) == run->number)
            continue;
        wf_regex_result result = advance(state, self->match, line);
        if (result == WF_REGEX_GAVE_UP && atomic_exchange(&matcher->too_slow_in, run->number) != run->number)
            wf_step_warn(
                run,
                "the problem matcher '%s' took too long on a line, and was left out of the rest of the step '%s'",
                matcher->owner, run->name);
        if (result != WF_REGEX_MATCH)
            continue;
        for (matcher_state *other = self->states; other < self->states + self->count; other++)
            if (other != state)
                reset(other);
        if (annotate(run, state, log_offset))
            return;
    }
}

static void end_scan(void *state)
{
    scan *self = state;
    forget_matchers(self);
    wf_regex_match_free(self->match);
    wf_buf_free(&self->plain);
    free(self);
}

/* Gives a stream's state with the job's current matchers, or NULL if there are none or memory ran out. */
static scan *current_scan(wf_stream *stream, wf_matchers *matchers)
{
    unsigned changes = atomic_load(&matchers->changes);
    wf_error ignored;
    if (changes && !stream->observer_state)
        stream->observer_state = calloc(1, sizeof(scan));
    scan *self = stream->observer_state;
    if (self && self->changes != changes)
        copy_matchers(self, matchers);
    if (!self || !self->count || (!self->match && wf_regex_match_new(&self->match, &ignored) < 0))
        return NULL;
    return self;
}

static void scan_lines(wf_stream *stream, wf_span lines, uint64_t log_offset)
{
    wf_step_run *run = stream->user;
    scan *self = current_scan(stream, &run->job->matchers);
    if (!self)
        return;
    size_t label_length = stream->label ? strlen(stream->label) : 0;
    const char *start = lines.ptr;
    unsigned slow_searches = wf_regex_slow_searches(self->match);
    for (wf_span line; wf_split(&lines, '\n', &line);) {
        uint64_t line_offset = log_offset + (uint64_t)(line.ptr - start);
        if (label_length && line.len >= label_length && memcmp(line.ptr, stream->label, label_length) == 0)
            line = (wf_span){line.ptr + label_length, line.len - label_length};
        do { /* as on GitHub, a carriage return ends a line too */
            wf_span part = line;
            wf_split(&line, '\r', &part);
            scan_line(self, run, part, line_offset);
            if (slow_searches != wf_regex_slow_searches(self->match) && wf_stop_check(run->stop))
                return;
        } while (line.len);
    }
}

const wf_stream_observer wf_matcher_observer = {.see = scan_lines, .end = end_scan};
