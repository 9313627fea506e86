#include "run/again.h"

#include "base/file.h"
#include "base/json.h"
#include "cache/artifact.h"
#include "cache/parcel.h"
#include "git/snapshot.h"
#include "run/outputs_read.h"
#include "run/sealed.h"
#include "run/setup.h"

#include <inttypes.h>

/* Numbers depend on the order in which jobs became ready, so a cell is known by this. Stored events are
 * masked. */
static const char *key_of(wf_arena *arena, const char *id, const char *name, const wf_value *matrix)
{
    return wf_format(arena, "%s\n%s\n%s", id, name, wf_json_text(arena, matrix, 0));
}

static bool passed(const wf_value *stored)
{
    return wf_streq(wf_text_at(stored, "result"), "success");
}

static bool is_from_github(const wf_again *again)
{
    return wf_flag_at(wf_value_at(again->wish.earlier->cells, 0), "by_name");
}

/* A caller's name is cut by itself, and the name of the job inside follows. */
bool wf_is_github_name(const char *theirs, const char *name)
{
    for (const char *cut; !wf_streq(theirs, name); theirs = cut + strlen("...")) {
        if (!(cut = strstr(theirs, "... / ")) && wf_ends_with(theirs, "..."))
            return strncmp(theirs, name, strlen(theirs) - strlen("...")) == 0;
        if (!cut || strncmp(theirs, name, (size_t)(cut - theirs)) != 0 ||
            !(name = strstr(name + (cut - theirs), " / ")))
            return false;
    }
    return true;
}

/* GitHub gives only names. Of several with one name, one that did not pass decides. */
static const wf_value *find_by_name(const wf_again *again, const char *name)
{
    const wf_value *found = NULL;
    WF_EACH(entry, again->wish.earlier->cells) {
        if (wf_is_github_name(wf_text_at(entry->value, "name"), name) &&
            (!found || passed(found) || (wf_flag_at(found, "left_out") && !passed(entry->value))))
            found = entry->value;
    }
    return found;
}

static const wf_value *find_earlier(const wf_again *again, const wf_setup *setup, const wf_cell *cell)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *name = wf_value_text(wf_mask_value(setup->masker, &arena, wf_string(&arena, cell->name)));
    if (is_from_github(again))
        return find_by_name(again, cell->name);
    const wf_value *matrix = wf_mask_value(setup->masker, &arena, wf_value_get(cell->contexts, "matrix"));
    const wf_value *alike = wf_value_get(again->by_key, key_of(&arena, cell->id, name, matrix)),
                   *found = NULL;
    if (wf_value_count(alike) == 1)
        return wf_value_at(alike, 0);
    /* Calls that share a name differ in their inputs. What is still in doubt runs again. */
    const char *inputs =
        wf_json_text(&arena,
                     wf_mask_value(setup->masker, &arena,
                                   wf_seal_inputs(&arena, wf_value_get(cell->contexts, "inputs"), setup)),
                     0);
    WF_EACH(entry, alike) {
        if (!wf_streq(wf_json_text(&arena, wf_value_get(entry->value, "inputs"), 0), inputs))
            continue;
        if (found)
            return NULL;
        found = entry->value;
    }
    return found;
}

/* Of a cell that --job and --matrix have left to run: whether they name it, rather than something that needs
 * it. */
static bool is_named(const wf_again *again, const wf_value *stored)
{
    const wf_again_wish *wish = &again->wish;
    bool has_key = !wf_value_count(wish->matrix);
    WF_EACH(key, wish->matrix)
        has_key |= wf_dig(wf_value_get(stored, "matrix"), key->key) != NULL;
    return wf_value_count(wish->jobs) ? wf_is_among_jobs(wf_text_at(stored, "id"), wish->jobs) : has_key;
}

/* `prefix` is the ids of the workflow's callers, each with a slash. */
static bool needs_fresh(const wf_again *again, wf_arena *arena, const wf_workflow *workflow,
                        const wf_job *job, const char *prefix, bool *seen)
{
    for (size_t i = 0; i < job->need_count; i++) {
        const wf_job *need = &workflow->jobs[job->needs[i]];
        if (seen[job->needs[i]])
            continue;
        seen[job->needs[i]] = true;
        if (wf_find(again->fresh, wf_format(arena, "%s%s", prefix, need->id)) ||
            needs_fresh(again, arena, workflow, need, prefix, seen))
            return true;
    }
    return false;
}

/* Whether something that the cell or one of its callers needs, however indirectly, has run anew. */
static bool is_outdated(const wf_again *again, const wf_workflow *workflow, const char *id)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    for (wf_span rest = wf_span_of(id), part; workflow && wf_split(&rest, '/', &part);) {
        const wf_job *job = wf_workflow_job(workflow, wf_strndup(&arena, part.ptr, part.len));
        bool *seen = WF_NEW_ARRAY(&arena, bool, workflow->job_count);
        if (!job || !seen ||
            needs_fresh(again, &arena, workflow, job, wf_strndup(&arena, id, (size_t)(part.ptr - id)), seen))
            return true;
        workflow = job->called;
    }
    return arena.failed;
}

static void note_fresh(wf_again *again, const char *id)
{
    for (wf_span rest = wf_span_of(id), part; wf_split(&rest, '/', &part);)
        wf_set(again->arena, again->fresh, wf_strndup(again->arena, id, (size_t)(part.ptr - id) + part.len),
               NULL);
}

/* Repeats a cell's events under its new number, and links its artifacts up to the one with the id `last`. */
static int carry_over(const wf_again *again, wf_setup *setup, const wf_value *stored, const wf_cell *cell,
                      double last, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *from = wf_path_join(&arena, again->wish.earlier->folder, "artifacts");
    wf_value *labels = NULL;
    WF_EACH(entry, wf_value_get(stored, "events")) {
        bool is_artifact = wf_streq(wf_text_at(entry->value, "type"), "artifact"),
             is_kept = !is_artifact && last < 0;
        if (is_artifact && !labels) {
            labels = wf_parcel_list(&arena, from);
            wf_extend(&arena, labels, wf_parcel_list(&arena, wf_replaced_artifacts(&arena, from)));
        }
        double id = wf_number_at(entry->value, "id");
        WF_EACH(label, is_artifact && (last < 0 || id <= last) ? labels : NULL) {
            if (wf_number_at(label->value, "id") != id)
                continue;
            is_kept = true;
            WF_TRY(wf_artifact_adopt(&arena, wf_path_join(&arena, setup->record.folder, "artifacts"),
                                     label->value, err));
        }
        wf_value *event = wf_object_clone(&arena, entry->value);
        wf_set_number(&arena, event, "job", cell->number);
        wf_set_number(&arena, event, "time", (double)wf_wall_time());
        if (is_kept)
            wf_emit(&setup->events, setup->masker, event);
    }
    if (!wf_is_folder(again->wish.earlier->folder))
        return wf_fail(err, WF_ENOTFOUND, "run %" PRIu64 " was collected, so the artifacts of %s are gone",
                       (uint64_t)again->wish.earlier->id, cell->name);
    return wf_arena_check(&arena, err);
}

int wf_again_decide(const wf_value **outputs, wf_again *again, wf_setup *setup, const wf_cell *cell,
                    wf_error *err)
{
    const wf_value *stored = find_earlier(again, setup, cell);
    const char *number = wf_format(again->arena, "%d", cell->number);
    bool is_current =
        stored && (is_from_github(again) || !is_outdated(again, setup->input.workflow, cell->id));
    if (!stored && is_from_github(again))
        wf_emit_message(&setup->events, setup->masker, "notice", "GitHub had no job named %s, so it runs",
                        cell->name);
    if (wf_flag_at(stored, "left_out") && again->wish.failed_only && !wf_value_count(again->wish.jobs)) {
        wf_set(again->arena, again->reused, number, stored);
        return wf_fail(err, WF_ELEFT_OUT, "it is not among the failures on GitHub that were asked for");
    }
    if (is_current && passed(stored) && (again->wish.failed_only || !is_named(again, stored))) {
        /* It runs for what it leaves behind, which outdates nothing. */
        if (wf_flag_at(stored, "must_run") ||
            (wf_flag_at(stored, "outputs_unknown") && wf_find(again->read, cell->id)))
            return WF_OK;
        WF_TRY(carry_over(again, setup, stored, cell, -1, err));
        wf_set(again->arena, again->reused, number, stored);
        *outputs = wf_kind_of(wf_value_get(stored, "outputs")) == WF_OBJECT
                       ? wf_ignoring_case(again->arena, wf_value_get(stored, "outputs"))
                       : wf_object(again->arena);
        return wf_arena_check(again->arena, err);
    }
    note_fresh(again, cell->id);
    for (wf_resumed *kept = again->resumed; kept; kept = kept->next) {
        if (kept->stored == stored && !is_current)
            wf_emit_message(&setup->events, setup->masker, "notice",
                            "%s starts anew, since a job that it needs has", cell->name);
        if (kept->stored != stored || !is_current)
            continue;
        kept->cell = cell;
        return carry_over(again, setup, stored, cell, wf_number_at(kept->point, "artifacts"), err);
    }
    return wf_arena_check(again->arena, err);
}

bool wf_again_left_all_out(const wf_again *again)
{
    bool any = false;
    WF_EACH(stored, again && !wf_value_count(again->fresh) ? again->reused : NULL)
        any |= wf_flag_at(stored->value, "left_out");
    return any;
}

bool wf_again_had_failed(const wf_again *again, const wf_setup *setup, const wf_cell *cell)
{
    return again && wf_streq(wf_text_at(find_earlier(again, setup, cell), "result"), "failure");
}

const wf_resumed *wf_again_resumed(const wf_again *again, const wf_cell *cell)
{
    const wf_resumed *kept = again ? again->resumed : NULL;
    while (kept && kept->cell != cell)
        kept = kept->next;
    return kept;
}

void wf_again_describe(wf_value *event, wf_arena *arena, const wf_again *again, const wf_cell *cell)
{
    const wf_value *stored = again ? wf_value_get(again->reused, wf_format(arena, "%d", cell->number)) : NULL;
    if (wf_flag_at(stored, "left_out"))
        wf_set(arena, event, "left_out", wf_bool(true));
    if (!stored || wf_flag_at(stored, "left_out"))
        return;
    if (wf_flag_at(stored, "outputs_unknown"))
        wf_set(arena, event, "outputs_unknown", wf_bool(true));
    wf_set_number(arena, event, "reused_from",
                  wf_find(stored, "reused_from") ? wf_number_at(stored, "reused_from")
                                                 : (double)again->wish.earlier->id);
    if (again->is_newer || wf_flag_at(stored, "older_source"))
        wf_set(arena, event, "older_source", wf_bool(true));
}

static int take_over(wf_again *again, wf_setup *setup, const wf_value *stored, wf_error *err)
{
    wf_resumed *kept = WF_NEW(again->arena, wf_resumed);
    if (!kept)
        return wf_fail_memory(err);
    *kept = (wf_resumed){again->resumed, stored, .lock = -1};
    again->resumed = kept;
    WF_TRY(wf_resumed_open(kept, again->arena, setup, again->wish.earlier, err));
    return again->wish.visited ? WF_OK
                               : wf_resumed_choose(kept, again->arena, setup, again->wish.from_step, err);
}

/* A failed job without such a step starts anew. */
static int take_over_failed(wf_again *again, wf_setup *setup, wf_error *err)
{
    const char *step = again->wish.from_step;
    wf_nearest nearest = {.name = step};
    WF_EACH(entry, again->wish.earlier->cells) {
        const wf_value *stored = entry->value;
        const wf_workflow *workflow = setup->input.workflow;
        const wf_job *job = wf_job_by_path(&workflow, wf_text_at(stored, "id"));
        if (!job || !wf_get_text(stored, "workspace") || !is_named(again, stored) ||
            !wf_is_in_matrix(again->arena, wf_value_get(stored, "matrix"), again->wish.matrix))
            continue;
        for (size_t i = 0; i < job->steps.count; i++)
            wf_nearest_offer(&nearest, job->steps.items[i].id);
        if (wf_step_index(&job->steps, step) < job->steps.count && take_over(again, setup, stored, err) < 0)
            return wf_wrap(err, "%s cannot go on from '%s'", wf_text_at(stored, "name"), step);
    }
    if (!again->resumed)
        return wf_fail(err, WF_ENOTFOUND,
                       "no job that failed in run %" PRIu64 " has a step '%s'%s; name it by its id, its name "
                       "or its number in the job",
                       again->wish.earlier->id, step, wf_nearest_hint(&nearest, again->arena));
    return WF_OK;
}

int wf_again_prepare(wf_again *again, wf_setup *setup, wf_error *err)
{
    wf_arena *arena = again->arena;
    const wf_earlier *earlier = again->wish.earlier;
    bool has_failed =
        !wf_streq(wf_text_at(earlier->record, "result"), "success") && !wf_value_count(again->wish.jobs);
    again->by_key = wf_map(arena);
    again->fresh = wf_object(arena);
    again->reused = wf_map(arena);
    again->is_newer = !wf_snapshot_is_same(setup->snapshot, wf_value_get(earlier->record, "snapshot"));
    WF_EACH(entry, earlier->cells) {
        const wf_value *stored = entry->value;
        const char *key = key_of(arena, wf_text_at(stored, "id"), wf_text_at(stored, "name"),
                                 wf_value_get(stored, "matrix"));
        if (!wf_find(again->by_key, key))
            wf_set(arena, again->by_key, key, wf_array(arena));
        wf_push(arena, (wf_value *)wf_value_get(again->by_key, key), stored);
        has_failed |= is_named(again, stored) && !wf_word_in(wf_text_at(stored, "result"), "success skipped");
        WF_EACH(event, wf_value_get(stored, "events"))
            setup->artifacts = WF_MAX(setup->artifacts, (unsigned)wf_number_at(event->value, "id"));
    }
    if (again->wish.visited)
        return take_over(again, setup, again->wish.visited, err);
    wf_reading reading;
    WF_TRY(wf_find_outputs_read(&reading, arena, earlier->cells, &again->wish, setup->input.workflow,
                                setup->input.wish, err));
    again->read = reading.read;
    if (again->wish.failed_only && !has_failed)
        return wf_fail(
            err, WF_EINVAL,
            "run %" PRIu64
            " has no %sfailed job; without --failed and --from-step, rerun repeats what passed too",
            earlier->id, wf_value_count(again->wish.jobs) ? "such " : "");
    return again->wish.from_step ? take_over_failed(again, setup, err) : wf_arena_check(arena, err);
}

/* Those from GitHub belong to no job, so they go along whenever results do. */
static int inherit_provisional(const wf_again *again, wf_arena *arena, wf_setup *setup, wf_error *err)
{
    const wf_again_wish *wish = &again->wish;
    if (!(wish->failed_only || wf_value_count(wish->jobs) || wf_value_count(wish->matrix)))
        return WF_OK;
    const wf_value *labels = wf_parcel_list(arena, wf_path_join(arena, wish->earlier->folder, "artifacts"));
    WF_EACH(label, labels) {
        const char *path = wf_text_at(label->value, "path");
        if (!wf_flag_at(label->value, "provisional"))
            continue;
        setup->artifacts = WF_MAX(setup->artifacts, (unsigned)wf_number_at(label->value, "id"));
        WF_TRY(wf_link_tree(
            path, wf_format(arena, "%s/artifacts/%s", setup->record.folder, wf_path_name(path)), err));
    }
    return WF_OK;
}

int wf_again_inherit(const wf_again *again, wf_setup *setup, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    setup->timings.are_inherited = true;
    WF_TRY(inherit_provisional(again, &arena, setup, err));
    for (const char *const *name =
             (const char *[]){"timings", WF_IMPORTED, again->wish.current ? NULL : "files", NULL};
         *name; name++) {
        const char *from = wf_path_join(&arena, again->wish.earlier->folder, *name);
        if (wf_exists(from))
            WF_TRY(wf_link_tree(from, wf_path_join(&arena, setup->record.folder, *name), err));
    }
    return wf_arena_check(&arena, err);
}

void wf_again_free(wf_again *again)
{
    for (wf_resumed *kept = again->resumed; kept; kept = kept->next)
        wf_close(&kept->lock);
}
