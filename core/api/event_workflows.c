/* Loads the workflows of a folder that an event starts. Several become a set (model/workflow_set.h). One
 * alone runs as if it had been named. */
#include "api/candidates.h"
#include "api/internal.h"

#include "model/inputs.h"
#include "schedule/members.h"
#include "schedule/stored_names.h"
#include "session/workflow_files.h"

#define LUA_NOT_ALLOWED "loading it runs Lua on this machine, so name that file, or add --allow lua"

static int make_candidates(wf_candidates *out, wf_request *request, const wf_value *paths, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const wf_value *ids = wf_member_ids(arena, paths);
    size_t count = wf_value_count(paths);
    wf_candidate *files = WF_NEW_ARRAY(arena, wf_candidate, count);
    WF_TRY(wf_arena_check(arena, err));
    for (size_t i = 0; i < count; i++) {
        const char *path = wf_value_text(wf_value_at(paths, i));
        files[i] = (wf_candidate){.id = wf_value_text(wf_value_at(ids, i)),
                                  .path = path,
                                  .label = wf_label_for(request->engine->root, path),
                                  .diagnostics = {.arena = arena},
                                  .loader = request->loader};
        files[i].loader.diagnostics = &files[i].diagnostics;
    }
    *out = (wf_candidates){.first = files, .end = files + count};
    return WF_OK;
}

static bool is_forbidden_lua(const wf_candidate *file)
{
    return wf_ends_with(file->path, ".lua") && !file->loader.allow_lua;
}

static void leave_to_other_event(wf_request *request, wf_candidate *file)
{
    if (wf_streq(request->event, "pull_request") &&
        wf_workflow_takes(file->workflow, "pull_request_target")) {
        file->left_out = "GitHub runs it on pull_request_target, which is another event";
        return;
    }
    file->left_out = wf_format(&request->arena, "its 'on' does not list %s", request->event);
    file->is_unrelated = true;
}

/* Tells whether a job of this workflow failed in the run that is being repeated. No filter leaves such a one
 * out, or a rerun would pass without a fix once the range or the branch is another. */
static bool failed_before(const wf_request *request, const wf_candidate *file)
{
    if (!request->rerun)
        return false;
    const wf_stored_run *earlier = request->rerun_options->earlier;
    bool was_alone = wf_streq(wf_text_at(earlier->record, "file"), file->label);
    WF_EACH(cell, earlier->cells) {
        if ((was_alone || wf_streq(wf_text_at(cell->value, "workflow"), file->id)) &&
            wf_word_in(wf_text_at(cell->value, "result"), "failure cancelled") &&
            wf_streq(wf_text_at(earlier->record, "event"), request->event))
            return true;
    }
    return false;
}

/* Reads a file, and decides whether the event starts it. GitHub reports an invalid file whatever its
 * triggers, so such a one is never left out. */
static int judge(wf_request *request, wf_candidate *file, wf_error *err)
{
    if (is_forbidden_lua(file)) {
        file->left_out = LUA_NOT_ALLOWED;
        return WF_OK;
    }
    file->workflow = wf_read_workflow(&file->loader, file->path);
    if (!file->workflow || file->diagnostics.errors)
        return WF_OK;
    if (!wf_workflow_takes(file->workflow, request->event)) {
        leave_to_other_event(request, file);
        return WF_OK;
    }
    if (!request->ignores_filters && !failed_before(request, file))
        WF_TRY(wf_request_filter(&file->left_out, request, file->workflow->triggers, err));
    file->is_filtered = file->left_out != NULL;
    return WF_OK;
}

/* Finds the folder's workflows, and which of them the event starts. */
static int choose(wf_candidates *out, wf_request *request, const char *folder, wf_error *err)
{
    const wf_value *paths;
    const char *label = wf_label_for(request->engine->root, folder);
    WF_TRY(wf_find_workflows(&paths, &request->arena, wf_session_source(request->session), folder, err));
    WF_TRY(make_candidates(out, request, paths, err));
    bool has_loadable = false;
    for (wf_candidate *file = out->first; file < out->end; file++) {
        WF_TRY(wf_stop_fail(&request->cancel, err));
        WF_TRY(judge(request, file, err));
        if (!is_forbidden_lua(file))
            has_loadable = true;
    }
    /* A commit may well have no workflow. Anywhere else, the user is looking in the wrong place. */
    bool is_empty = out->first == out->end;
    if (is_empty && !(request->engine->is_repository && wf_streq(label, WF_WORKFLOWS_FOLDER)))
        return wf_fail(err, WF_ENOTFOUND, "there is no workflow in %s", label);
    if (!is_empty && !has_loadable)
        return wf_fail(err, WF_ENOTFOUND, "%s: " LUA_NOT_ALLOWED, out->first->label);
    request->range_text = wf_request_describe_range(request);
    return WF_OK;
}

/* Takes the choice over that an earlier run or the submitter has made, as `describe` gives it. */
static int take_over(wf_candidates *out, wf_request *request, const wf_value *listed, wf_error *err)
{
    wf_arena *arena = &request->arena;
    wf_value *paths = wf_array(arena);
    WF_EACH(entry, listed)
        wf_push(arena, paths,
                wf_string(arena,
                          wf_path_resolve(arena, request->engine->root, wf_text_at(entry->value, "file"))));
    WF_TRY(make_candidates(out, request, paths, err));
    for (wf_candidate *file = out->first; file < out->end; file++) {
        const wf_value *entry = wf_value_at(listed, (size_t)(file - out->first));
        file->left_out = wf_get_text(entry, "left_out");
        file->is_filtered = wf_flag_at(entry, "filtered");
        file->is_unrelated = wf_flag_at(entry, "unrelated");
        if (file->left_out)
            continue;
        if (is_forbidden_lua(file))
            return wf_fail(err, WF_EINVAL, "%s is among the run's workflows, and is Lua; --allow lua runs it",
                           file->label);
        file->workflow = wf_read_workflow(&file->loader, file->path);
    }
    return WF_OK;
}

/* Gives a file's errors as lines, or NULL if it has none. */
static const char *fault_of(wf_arena *arena, const wf_candidate *file)
{
    wf_error errors;
    if (wf_diagnostics_check(&file->diagnostics, &errors) == 0)
        return NULL;
    return wf_strdup(arena, errors.message);
}

/* Loads what the selected workflows call, and emits their diagnostics. */
static int complete(wf_request *request, wf_candidates candidates, wf_error *err)
{
    for (wf_candidate *file = candidates.first; file < candidates.end; file++) {
        /* The calls of jobs that are stubbed or not selected are not fetched. */
        request->config.input.selection.jobs = file->jobs;
        request->config.stubs.lone_workflow = file->id;
        if (file->is_selected && file->workflow)
            wf_load_calls(&file->loader, file->workflow);
        /* As an invalid file does, one that GitHub refuses fails the push whatever its triggers. */
        if (!file->is_selected && (!file->diagnostics.refusal || wf_value_count(request->given.jobs)))
            continue;
        WF_TRY(wf_request_emit_diagnostics(request, &file->diagnostics, err));
        if (!request->config.refusal)
            request->config.refusal = file->diagnostics.refusal;
    }
    request->config.stubs.lone_workflow = NULL;
    return WF_OK;
}

/* Gives the name that a file's jobs start with: the workflow's, with the id if another that starts has it
 * too.
 */
static const char *shown_name(wf_arena *arena, wf_candidates candidates, const wf_candidate *file)
{
    if (!file->workflow || wf_streq(file->workflow->name, file->label))
        return file->id;
    const char *name = file->workflow->name;
    for (const wf_candidate *other = candidates.first; other < candidates.end; other++)
        if (other != file && !other->left_out && other->workflow && wf_streq(other->workflow->name, name))
            return wf_format(arena, "%s (%s)", name, file->id);
    return name;
}

/* Lists the files as "run.start" has them in `workflows`. */
static const wf_value *describe(wf_arena *arena, wf_candidates candidates)
{
    wf_value *list = wf_array(arena);
    for (const wf_candidate *file = candidates.first; file < candidates.end; file++) {
        wf_value *entry = wf_object(arena);
        wf_set_text(arena, entry, "id", file->id);
        wf_set_text(arena, entry, "name", file->workflow ? file->workflow->name : file->label);
        wf_set_text(arena, entry, "file", file->label);
        wf_set_text(arena, entry, "left_out", file->left_out);
        if (file->is_filtered)
            wf_set(arena, entry, "filtered", wf_bool(true));
        if (file->is_unrelated)
            wf_set(arena, entry, "unrelated", wf_bool(true));
        if (file->is_selected)
            wf_set_text(arena, entry, "invalid", fault_of(arena, file));
        else if (!file->left_out)
            wf_set(arena, entry, "unselected", wf_bool(true));
        wf_push(arena, list, entry);
    }
    return list;
}

/* Adds the ids, as in a set, of what --job selects of a file. */
static void add_selection(wf_value *ids, wf_arena *arena, const wf_candidate *file)
{
    if (!file->jobs || file->diagnostics.errors) {
        wf_push(arena, ids, wf_string(arena, file->id));
        return;
    }
    WF_EACH(job, file->jobs)
        wf_push(arena, ids, wf_string(arena, wf_format(arena, "%s/%s", file->id, wf_value_text(job->value))));
}

static int run_as_set(wf_request *request, wf_candidates candidates, const char *folder, wf_error *err)
{
    wf_arena *arena = &request->arena;
    wf_member *members = WF_NEW_ARRAY(arena, wf_member, (size_t)(candidates.end - candidates.first));
    wf_value *selection = wf_array(arena);
    size_t count = 0;
    for (const wf_candidate *file = candidates.first; members && file < candidates.end; file++) {
        if (!file->is_selected)
            continue;
        const char *fault = fault_of(arena, file);
        members[count++] = (wf_member){.id = file->id,
                                       .name = shown_name(arena, candidates, file),
                                       .label = file->label,
                                       .number = (unsigned)(file - candidates.first) + 1,
                                       .workflow = fault ? NULL : file->workflow,
                                       .fault = fault};
        if (wf_value_count(request->given.jobs))
            add_selection(selection, arena, file);
    }
    wf_workflow *set = wf_workflow_set_build(arena, members, count);
    if (!set)
        return wf_fail_memory(err);
    set->path = folder;
    set->label = wf_label_for(request->engine->root, folder);
    request->config.input.workflow = set;
    request->config.input.selection.jobs = selection;
    return WF_OK;
}

static void run_alone(wf_request *request, const wf_candidate *file)
{
    wf_schedule_input *input = &request->config.input;
    wf_value *approved = wf_array(&request->arena);
    WF_EACH(id, input->approval.jobs)
        wf_push(&request->arena, approved,
                wf_string(&request->arena, wf_value_text(id->value) + strlen(file->id) + 1));
    input->workflow = file->workflow;
    input->selection.jobs = file->jobs;
    input->approval.jobs = approved;
    request->config.stubs.lone_workflow = file->id;
    wf_github_name_workflow(&request->arena, request->github, file->workflow);
}

/* Makes the request's workflow of the selected files. One alone is no set if its label is `plain`, or that is
 * NULL. */
static int load_selected(wf_request *request, wf_candidates candidates, const char *folder, const char *plain,
                         wf_error *err)
{
    WF_TRY(wf_select_candidates(request, candidates, err));
    WF_TRY(complete(request, candidates, err));
    request->workflows = describe(&request->arena, candidates);
    const wf_candidate *last = NULL;
    size_t selected = 0;
    size_t invalid = 0;
    for (const wf_candidate *file = candidates.first; file < candidates.end; file++) {
        if (!file->is_selected)
            continue;
        last = file;
        selected++;
        if (file->diagnostics.errors)
            invalid++;
    }
    if (last && invalid == selected)
        return wf_request_fail_invalid(request, &last->diagnostics, last->label, err);
    if (selected != 1 || (plain && !wf_streq(plain, last->label)))
        return run_as_set(request, candidates, folder, err);
    run_alone(request, last);
    return wf_arena_check(&request->arena, err);
}

int wf_request_load_listed(wf_request *request, const char *folder, const wf_value *listed, wf_error *err)
{
    wf_candidates candidates;
    WF_TRY(take_over(&candidates, request, listed, err));
    return load_selected(request, candidates, folder, "", err);
}

/* Loads the workflows of a rerun. Its jobs must have the ids that they had, or no result can be reused. */
static int load_again(wf_request *request, const char *folder, wf_error *err)
{
    const wf_rerun_options *rerun = request->rerun_options;
    const wf_value *record = rerun->earlier->record;
    wf_candidates candidates;
    if (rerun->current && !rerun->from_step) {
        WF_TRY(choose(&candidates, request, folder, err));
    } else {
        WF_TRY(take_over(&candidates, request, wf_value_get(record, "workflows"), err));
        request->range_text = wf_get_text(record, "range");
    }
    if (rerun->reopened) { /* its --job has chosen that job, perhaps by name */
        request->given.jobs = wf_array(&request->arena);
        wf_extend(&request->arena, request->given.jobs, wf_value_get(record, "only_jobs"));
    }
    WF_TRY(load_selected(request, candidates, folder, wf_text_at(record, "file"), err));
    if (wf_value_count(rerun->jobs))
        wf_rerun_set_jobs(request->rerun, request->config.input.selection.jobs);
    if (wf_lone_workflow(record) && request->config.input.workflow->is_set)
        wf_rerun_forget_results(request->rerun);
    return WF_OK;
}

int wf_request_load_folder(wf_request *request, const char *path, wf_error *err)
{
    /* The user may name a folder through a link. The repository's own is never followed out of it. */
    const char *folder = wf_path_resolve(&request->arena, request->engine->cwd, path);
    if (!wf_streq(wf_path_within(request->engine->root, folder), WF_WORKFLOWS_FOLDER))
        folder = wf_real_path(&request->arena, folder);
    if (request->github)
        request->event = wf_text_at(request->github, "event_name");
    if (!wf_event_starts_all(request->event))
        return wf_fail(
            err, WF_EINVAL,
            "%s is a folder, not a workflow file; only push and pull_request run several workflows", path);
    WF_TRY(wf_request_choose_commit(request, request->event, err));
    wf_request_explain_commit(request, path);
    WF_TRY(wf_request_make_github(request, err));
    if (request->rerun)
        return load_again(request, folder, err);
    wf_candidates candidates;
    WF_TRY(choose(&candidates, request, folder, err));
    return load_selected(request, candidates, folder, NULL, err);
}

bool wf_event_starts_all(const char *event)
{
    return event && wf_word_in(event, "push pull_request");
}

int wf_request_give_inputs(wf_request *request, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const wf_schedule_input *input = &request->config.input;
    wf_value *used = wf_object(arena);
    for (const wf_job *job = input->workflow->jobs; job < input->workflow->jobs + input->workflow->job_count;
         job++) {
        if (!job->called)
            continue;
        wf_value *texts = wf_object(arena);
        WF_EACH(declared, wf_workflow_inputs(job->called, request->event))
            wf_set_text(arena, texts, declared->key, wf_get_text(request->given.inputs, declared->key));
        wf_extend(arena, used, texts);
        wf_scope scope = {.contexts = wf_member_contexts(arena, job->member, input->contexts)};
        wf_error refused;
        if (wf_inputs_from_text(&job->member->inputs, arena, job->called, request->event, texts, &scope,
                                &refused) < 0)
            job->member->fault = wf_strdup(arena, refused.message);
    }
    WF_EACH(given, request->given.inputs) {
        if (!wf_find(used, given->key))
            return wf_fail(err, WF_EINVAL, "no workflow that would start has an input '%s'", given->key);
    }
    return wf_arena_check(arena, err);
}
