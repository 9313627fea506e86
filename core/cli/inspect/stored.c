#include "cli/inspect/stored.h"

#include "api/api.h"
#include "cli/console/output.h"
#include "options/options.h"
#include "schedule/selection.h"
#include "schedule/stored_names.h"

#include <errno.h>

static void add_event(const wf_value *event, void *view)
{
    run_view_add(view, event);
}

int stored_refresh(stored_run *run, cli *c, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_value *record;
    WF_TRY(wf_store_read_run(&record, &scratch, wf_engine_store(c->engine), run->id, err));
    WF_TRY(wf_journal_read(&run->journal, add_event, &run->view, err));
    run_view *view = &run->view;
    if (!wf_streq(wf_text_at(view->run, "result"), wf_text_at(record, "result")))
        wf_set(&view->arena, view->run, "result",
               wf_value_copy(&view->arena, wf_value_get(record, "result")));
    return wf_arena_check(&view->arena, err);
}

int stored_open(stored_run *run, cli *c, const char *named, wf_error *err)
{
    const wf_store *store = wf_engine_store(c->engine);
    const wf_value *record;
    *run = (stored_run){.journal = WF_NO_JOURNAL, .only_matrix = wf_object(&c->arena)};
    run_view_init(&run->view, store);
    WF_TRY(wf_read_matrix_filter(run->only_matrix, &c->arena,
                                 wf_string_list(&c->arena, wf_value_get(c->flags, "matrix")), err));
    WF_TRY(wf_store_find_run(&run->id, store, c->root, named, err));
    WF_TRY(wf_store_read_run(&record, &c->arena, store, run->id, err));
    run->record = record;
    wf_extend(&run->view.arena, run->view.run,
              out_pick(&run->view.arena, record, "started rerun_of attempt"));
    run->folder = wf_store_path(&c->arena, store, "runs", run->id);
    WF_TRY(wf_journal_open(&run->journal, run->folder, err));
    WF_TRY(stored_refresh(run, c, err));
    run->only_jobs = wf_names_in_stored_run(&c->arena, record, run->view.jobs, wf_value_get(c->flags, "job"));
    return wf_arena_check(&c->arena, err);
}

void stored_close(stored_run *run)
{
    wf_journal_close(&run->journal);
    run_view_free(&run->view);
}

int stored_command(cli *c, int (*body)(cli *c, stored_run *run, wf_error *err))
{
    stored_run run;
    wf_error err;
    int status = stored_open(&run, c, cli_operand(c, 0), &err);
    if (status == 0)
        status = body(c, &run, &err);
    stored_close(&run);
    if (status >= 0)
        return 0;
    return out_fail(status == WF_ESYSTEM ? EXIT_FAILED : EXIT_UNUSABLE, "%s", err.message);
}

int stored_open_log(int *fd, const char **path, wf_arena *arena, const stored_run *run, const wf_value *job,
                    wf_error *err)
{
    *path = wf_format(arena, "%s/logs/%.0f.log", run->folder, wf_number_at(job, "job"));
    bool may_have_none = !wf_value_count(wf_value_get(job, "steps")) || wf_find(job, "reused_from");
    *fd = open(*path, O_RDONLY | O_CLOEXEC);
    if (*fd >= 0 || (errno == ENOENT && may_have_none))
        return WF_OK;
    return wf_fail_errno(err, "read %s", *path);
}

bool stored_selects(const stored_run *run, const wf_value *job)
{
    return wf_is_chosen(job, run->view.jobs, run->only_jobs, run->only_matrix);
}

int stored_check_selection(const stored_run *run, wf_error *err)
{
    int status = wf_check_chosen(run->view.jobs, run->only_jobs, run->only_matrix, run->id, err);
    if (status < 0)
        WF_TRY(wf_check_not_left_out(run->record, run->only_jobs, err));
    return status;
}
