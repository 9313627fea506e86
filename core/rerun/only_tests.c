/* Finds the cells of the earlier run that had the tests of --test. */
#include "rerun/internal.h"

#include "base/file.h"
#include "junit/test_name.h"
#include "rerun/needed_jobs.h"

/* Says how well a name fits the best of some of a stored cell's tests. */
typedef wf_name_fit fit_finder(const wf_stored_run *run, const wf_value *stored, const char *name);

/* Among those that failed, were flaky or were asked for. */
static wf_name_fit fit_in_notable(const wf_stored_run *run, const wf_value *stored, const char *name)
{
    (void)run;
    wf_name_fit best = WF_FIT_NONE;
    WF_EACH(test, wf_value_get(stored, "known_tests")) {
        wf_name_fit fit = wf_test_name_fit(name, wf_value_text(test->value));
        best = WF_MAX(best, fit);
    }
    return best == WF_FIT_START ? WF_FIT_NONE : best; /* a test that passed may have just that name */
}

/* Among all, if their names were stored. */
static wf_name_fit fit_in_all(const wf_stored_run *run, const wf_value *stored, const char *name)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf names = {0};
    wf_error missing;
    wf_name_fit best = WF_FIT_NONE;
    const char *path = wf_test_names_path(&arena, run->folder, (int)wf_number_at(stored, "job"));
    if (wf_read_file(&names, path, SIZE_MAX, &missing) < 0)
        return best;
    for (size_t at = 0; at < names.len; at += strlen(names.ptr + at) + 1) {
        wf_name_fit fit = wf_test_name_fit(name, names.ptr + at);
        best = WF_MAX(best, fit);
    }
    return best;
}

/* Lists those of a run's `cells` whose tests a name fits best, or gives NULL. */
static const wf_value *cells_with(wf_arena *arena, const wf_stored_run *run, const wf_value *cells,
                                  const char *name, fit_finder *fit_in)
{
    wf_value *found = NULL;
    wf_name_fit best = WF_FIT_NONE;
    WF_EACH(entry, cells) {
        wf_name_fit fit = fit_in(run, entry->value, name);
        if (fit > best)
            found = wf_array(arena);
        best = WF_MAX(best, fit);
        if (fit == best)
            wf_push(arena, found, entry->value);
    }
    return found;
}

/* Lists the stored cells that had the tests, or gives NULL if that is not known for each name. */
static const wf_value *find_cells(const wf_rerun *rerun, const wf_stored_run *run, const wf_value *jobs)
{
    const wf_value *cells = run->cells;
    wf_arena *arena = rerun->arena;
    wf_value *candidates = wf_array(arena);
    wf_value *found = wf_array(arena);
    WF_EACH(entry, cells) {
        if (wf_is_chosen(entry->value, cells, jobs, rerun->options.matrix))
            wf_push(arena, candidates, entry->value);
    }
    WF_EACH(name, rerun->config->only_tests) {
        const wf_value *own = cells_with(arena, run, candidates, wf_value_text(name->value), fit_in_notable);
        if (!own)
            own = cells_with(arena, run, candidates, wf_value_text(name->value), fit_in_all);
        if (!own)
            return NULL;
        wf_extend(arena, found, own);
    }
    return found;
}

const wf_value *wf_rerun_find_tests(wf_rerun *rerun, const wf_stored_run *earlier, const wf_value *jobs)
{
    wf_arena *arena = rerun->arena;
    const wf_value *found = find_cells(rerun, earlier, jobs);
    rerun->options.jobs = jobs;
    if (!found)
        return jobs;
    wf_value *ids = wf_object(arena);
    rerun->has_tests = wf_map(arena);
    WF_EACH(entry, earlier->cells)
        wf_set(arena, rerun->has_tests, wf_stored_cell_key(arena, entry->value), wf_bool(false));
    WF_EACH(entry, found) {
        wf_set(arena, rerun->has_tests, wf_stored_cell_key(arena, entry->value), wf_bool(true));
        wf_set(arena, ids, wf_text_at(entry->value, "id"), wf_value_get(entry->value, "id"));
    }
    wf_value *list = wf_array(arena);
    wf_extend(arena, list, ids);
    rerun->options.jobs = list;
    return list;
}

bool wf_rerun_lacks_tests(const wf_rerun *rerun, const wf_cell *cell)
{
    if (!rerun->has_tests || !wf_is_among_jobs(cell->id, rerun->options.jobs) ||
        wf_has_job_or_caller(rerun->needed, cell->id))
        return false;
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *known = wf_value_get(rerun->has_tests, wf_rerun_cell_key(&arena, rerun, cell));
    return known && !known->boolean;
}
