/* Lets test_properties.py drive the scheduler. It reads "run WORKFLOW", "finish CELL RESULT" and "cancel",
 * and answers each with a line of what happened, in the words of job_model.py. */
#include "model/yaml/reader.h"
#include "schedule/schedule.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct driver {
    wf_arena arena;
    wf_schedule *schedule;
    wf_cell *started[64];
    size_t count;
} driver;

static const char *name_of(driver *d, const wf_cell *cell)
{
    return wf_format(&d->arena, "%s.%.0f", cell->id, wf_value_number(wf_dig(cell->contexts, "matrix.n")));
}

static bool is_stubbed(void *user, const wf_cell *cell)
{
    (void)user, (void)cell;
    return false;
}

/* A cell may be told again, for another reason. */
static void stop(void *user, wf_cell *cell)
{
    if (!cell->user)
        printf("stop %s;", name_of(user, cell));
    cell->user = user;
}

static void ended(void *user, wf_cell *cell)
{
    if (cell->job)
        printf("end %s %s %s;", name_of(user, cell), wf_result_name(cell->result),
               wf_result_name(cell->conclusion));
    else
        printf("overall %s;", wf_result_name(cell->result));
}

static int start(driver *d, wf_span text, wf_error *err)
{
    wf_arena_free(&d->arena);
    d->count = 0;
    wf_diagnostics diagnostics = {&d->arena};
    const wf_workflow *workflow =
        wf_workflow_build(&diagnostics, wf_yaml_read(&diagnostics, "ci.yml", text), WF_YAML);
    WF_TRY(wf_diagnostics_check(&diagnostics, err));
    wf_schedule_input input = {workflow, .filter = WF_NEW(&d->arena, wf_filter)};
    d->schedule = wf_schedule_start(
        &d->arena, &input, &(wf_schedule_hooks){d, .is_stubbed = is_stubbed, .stop = stop, .ended = ended});
    return wf_arena_check(&d->arena, err);
}

static int finish(driver *d, wf_span words, wf_error *err)
{
    for (size_t i = 0; i < d->count; i++) {
        for (wf_result result = WF_SUCCESS; result <= WF_FAILURE; result++) {
            if (!wf_span_is(words,
                            wf_format(&d->arena, "%s %s", name_of(d, d->started[i]), wf_result_name(result))))
                continue;
            wf_schedule_finish(d->schedule, d->started[i], result, NULL, NULL);
            d->started[i] = d->started[--d->count];
            return WF_OK;
        }
    }
    return wf_fail(err, WF_EINVAL, "no such cell is running: %.*s", (int)words.len, words.ptr);
}

static int obey(driver *d, wf_span line, wf_error *err)
{
    wf_span command = {0};
    wf_split(&line, ' ', &command);
    if (wf_span_is(command, "cancel"))
        wf_schedule_cancel(d->schedule, wf_schedule_root(d->schedule), "cancelled");
    else
        WF_TRY((wf_span_is(command, "run") ? start : finish)(d, line, err));
    for (wf_cell *cell; d->count < WF_COUNT(d->started) && (cell = wf_schedule_next(d->schedule));)
        printf("start %s;", name_of(d, d->started[d->count++] = cell));
    putchar('\n');
    return WF_OK;
}

int main(void)
{
    driver d = {0};
    wf_error err = {0};
    char *line = NULL;
    size_t size = 0;
    int status = WF_OK;
    while (status == 0 && getline(&line, &size, stdin) > 0)
        status = obey(&d, wf_trim(wf_span_of(line)), &err);
    fputs(status < 0 ? err.message : "", stderr);
    free(line);
    wf_arena_free(&d.arena);
    return status < 0;
}
