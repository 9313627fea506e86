/* What a step sets: its error, annotations and outputs, and variables, paths and masks for later steps. */
#include "job/internal.h"

/* As on GitHub. Further annotations of a level are only logged. */
enum { MAX_ANNOTATIONS = 10, MAX_MESSAGE = 4096, MAX_SUMMARY = 1 << 20 };
enum { MAX_GROUPS = 1000 };

void wf_step_fail(wf_step_run *run, const char *format, ...)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    va_list args;
    va_start(args, format);
    const char *message = wf_vformat(&scratch, format, args);
    va_end(args);
    wf_log_line(&run->job->log, run->number, "error: %s", message);
    if (!run->error)
        run->error = wf_strdup(&run->arena, message);
}

/* Logs an annotation as "LEVEL: FILE:LINE: TITLE: MESSAGE", without the parts that it lacks. */
static uint64_t log_annotation(wf_step_run *run, const char *level, const char *message,
                               const wf_value *properties)
{
    const char *file = wf_get_text(properties, "file");
    const char *line = wf_get_text(properties, "line");
    const char *title = wf_get_text(properties, "title");
    WF_AUTO_BUF wf_buf prefix = {0};
    if (file && line)
        wf_buf_printf(&prefix, "%s:%s: ", file, line);
    else if (file)
        wf_buf_printf(&prefix, "%s: ", file);
    if (title)
        wf_buf_printf(&prefix, "%s: ", title);
    return wf_log_line(&run->job->log, run->number, "%s: %s%s", level, wf_buf_text(&prefix), message);
}

static atomic_uint *annotation_count(wf_step_run *run, const char *level)
{
    if (wf_streq(level, "error"))
        return &run->annotations[0];
    return &run->annotations[wf_streq(level, "warning") ? 1 : 2];
}

bool wf_step_may_annotate(wf_step_run *run, const char *level)
{
    return atomic_load(annotation_count(run, level)) < MAX_ANNOTATIONS;
}

void wf_step_emit_annotation(wf_step_run *run, const char *level, wf_span message, const wf_value *properties,
                             uint64_t log_offset)
{
    if (atomic_fetch_add(annotation_count(run, level), 1) >= MAX_ANNOTATIONS)
        return;
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *event = wf_job_event(&scratch, run->job, "annotation");
    wf_set_number(&scratch, event, "step", run->number);
    wf_set_text(&scratch, event, "level", level);
    wf_set_text(&scratch, event, "message", wf_excerpt(&scratch, message, MAX_MESSAGE));
    wf_extend(&scratch, event, wf_pick(&scratch, properties, "title file line col end_line end_col code"));
    wf_set_number(&scratch, event, "log_offset", (double)log_offset);
    wf_job_emit(run->job, event);
}

void wf_step_annotate(wf_step_run *run, const char *level, const char *message, const wf_value *properties)
{
    uint64_t log_offset = log_annotation(run, level, message, properties);
    wf_step_emit_annotation(run, level, wf_span_of(message), properties, log_offset);
}

void wf_step_end_group(wf_step_run *run)
{
    wf_value *last = (wf_value *)wf_value_at(run->groups, wf_value_count(run->groups) - 1);
    if (last && !wf_find(last, "log_end"))
        wf_set_number(&run->arena, last, "log_end", (double)wf_log_size(&run->job->log));
}

void wf_step_start_group(wf_step_run *run, const char *title)
{
    wf_step_end_group(run);
    uint64_t log_offset = wf_log_line(&run->job->log, run->number, "--- %s", title);
    if (wf_value_count(run->groups) >= MAX_GROUPS)
        return;
    if (!run->groups)
        run->groups = wf_array(&run->arena);
    wf_value *group = wf_object(&run->arena);
    wf_set_number(&run->arena, group, "log_offset", (double)log_offset);
    wf_push(&run->arena, run->groups, group);
}

/* Sets a key to a copy of `text` that lasts as long as the job. It keeps an equal one, since a command that
 * is printed again and again must not use more and more memory. */
static void store(wf_step_run *run, wf_value *object, const char *name, wf_span text)
{
    wf_arena *arena = &run->sequence->arena;
    const wf_entry *known = wf_find(object, name);
    if (known && wf_value_length(known->value) == text.len &&
        memcmp(wf_value_text(known->value), text.ptr, text.len) == 0)
        return;
    const wf_value *value = wf_string_copy(arena, text);
    const char *key = known ? known->key : wf_strdup(arena, name);
    wf_set(arena, object, key, value);
}

void wf_step_set_output(wf_step_run *run, const char *name, wf_span value)
{
    store(run, run->outputs, name, value);
}

void wf_step_set_env(wf_step_run *run, const char *name, wf_span value)
{
    if (wf_equal_folded(name, "NODE_OPTIONS")) {
        wf_step_annotate(run, "error", "a step cannot set NODE_OPTIONS for later steps; use 'env'", NULL);
        return;
    }
    store(run, run->sequence->env, name, value);
    if (run->sequence->exported)
        store(run, run->sequence->exported, name, value);
}

void wf_step_set_env_now(wf_step_run *run, const char *name, wf_span value)
{
    wf_step_set_env(run, name, value);
    wf_set(&run->arena, run->env, wf_strdup(&run->arena, name), wf_value_get(run->sequence->env, name));
}

void wf_step_save_state(wf_step_run *run, const char *name, wf_span value)
{
    if (run->action_run)
        store(run, run->action_run->state, name, value);
}

void wf_step_sequence_add_path(wf_step_sequence *sequence, wf_span folder)
{
    wf_value *paths = wf_array(&sequence->arena);
    WF_EACH(entry, sequence->paths) {
        if (!wf_span_is(folder, wf_value_text(entry->value)))
            wf_push(&sequence->arena, paths, entry->value);
    }
    wf_push(&sequence->arena, paths, wf_string_copy(&sequence->arena, folder));
    sequence->paths = paths;
}

void wf_step_add_path(wf_step_run *run, wf_span folder)
{
    wf_tool_cache_use(run, folder);
    wf_step_sequence_add_path(run->sequence, folder);
}

void wf_step_add_mask(wf_step_run *run, wf_span secret)
{
    wf_error err;
    if (!wf_trim(secret).len)
        wf_step_annotate(run, "warning", "an empty value cannot be masked", NULL);
    else if (wf_masker_add_found(run->job->masker, secret, &err) < 0)
        wf_step_fail(run, "%s", err.message);
    else
        run->job->checkpoints.has_masked = true;
}

void wf_step_add_summary(wf_step_run *run, wf_span markdown)
{
    if (markdown.len > MAX_SUMMARY) {
        wf_step_annotate(run, "error",
                         "the step's summary is larger than the limit of 1 MiB, and was dropped", NULL);
        return;
    }
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *event = wf_job_event(&scratch, run->job, "summary");
    wf_set_number(&scratch, event, "step", run->number);
    wf_set(&scratch, event, "markdown", wf_string_copy(&scratch, markdown));
    wf_job_emit(run->job, event);
}
