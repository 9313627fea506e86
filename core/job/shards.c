/* A job's share of some items, and the time that each of them turns out to take. */
#include "job/test_parts.h"
#include "junit/test_name.h"
#include "session/timings.h"
#include "shard/shard.h"

#include <math.h>

/* Notes what a test report may call each item. An item's own name beats another item's alias. */
static void add_aliases(wf_job_items *own, const wf_value *items)
{
    wf_arena *arena = &own->arena;
    if (!own->aliases)
        own->aliases = wf_map(arena);
    WF_EACH(entry, items) {
        const wf_value *item = wf_stringify(arena, wf_value_copy(arena, entry->value));
        const char *name = wf_value_text(item);
        const char *aliases[] = {wf_dotted_test_name(arena, name), wf_path_name(name)};
        wf_set(arena, own->aliases, name, item);
        for (size_t i = 0; i < WF_COUNT(aliases); i++) {
            if (!wf_find(own->aliases, aliases[i]))
                wf_set(arena, own->aliases, aliases[i], item);
        }
    }
}

/* Notes the items that a split of `all` items has given the step's job. */
static void note_split(wf_step_run *run, const wf_value *mine, size_t all)
{
    wf_job_items *own = &run->job->items;
    pthread_mutex_lock(&own->lock);
    add_aliases(own, mine);
    bool had_work = own->split_by == run->number && !own->is_idle; /* from an earlier split in this step */
    own->is_idle = !had_work && all > 0 && !wf_value_count(mine);
    own->split_by = run->number;
    pthread_mutex_unlock(&own->lock);
}

static void announce(wf_step_run *run, const wf_shard_plan *plan, size_t shard, size_t total, size_t own,
                     size_t all)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *event = wf_job_event(&scratch, run->job, "shard");
    wf_set_number(&scratch, event, "step", run->number);
    wf_set_number(&scratch, event, "items", (double)own);
    wf_set_number(&scratch, event, "all_items", (double)all);
    wf_set_text(&scratch, event, "digest", plan->digest);
    if (plan->known)
        wf_set_number(&scratch, event, "planned_ms", round(plan->seconds[shard - 1] * 1000));
    /* A step that is tried again makes its splits again, but its job has no more items for that. */
    if (wf_session_is_first(run->job->session, wf_format(&scratch, "split %d %d %u", run->job->cell->number,
                                                         run->number, run->splits)))
        wf_job_emit(run->job, event);
    wf_log_line(&run->job->log, run->number,
                "shard %zu of %zu has %zu of the %zu items (split %s, %zu timed)", shard, total, own, all,
                plan->digest, plan->known);
}

int wf_step_shard(const wf_value **out, wf_arena *arena, wf_step_run *run, const wf_value *items,
                  wf_error *err)
{
    wf_job_run *job = run->job;
    const wf_value *matrix = wf_value_get(job->contexts, "matrix");
    bool sharded = wf_find(matrix, "shard") || wf_find(matrix, "num_shards");
    double shard = 1;
    double total = 1;
    if (sharded) {
        shard = wf_to_number(wf_value_get(matrix, "shard"));
        total = wf_to_number(wf_value_get(matrix, "num_shards"));
    }
    bool in_range = shard >= 1 && shard <= total && total <= WF_MAX_SHARDS;
    if (!in_range || shard != floor(shard) || total != floor(total))
        return wf_fail(err, WF_EINVAL, "matrix.shard must be a whole number from 1 to matrix.num_shards");

    wf_value *names = wf_array(arena);
    wf_value *mine = wf_array(arena);
    WF_EACH(item, items)
        wf_push(arena, names, wf_stringify(arena, item->value));
    WF_TRY(wf_arena_check(arena, err));
    const wf_value *timings;
    WF_TRY(wf_timings_get(&timings, job->session, job->cell, err));
    wf_warm_note(job->warm, WF_INPUT_TIMINGS, "", NULL);
    wf_shard_plan plan;
    WF_TRY(wf_shard_split(&plan, arena, names, timings, (size_t)total, err));
    for (size_t i = 0; i < items->count; i++) {
        if (plan.shards[i] == (size_t)shard)
            wf_push(arena, mine, wf_value_at(items, i));
    }
    announce(run, &plan, (size_t)shard, (size_t)total, wf_value_count(mine), items->count);
    note_split(run, mine, items->count);

    const char *split = wf_format(arena, "%s %u", run->step->id, run->splits);
    run->splits++;
    if (sharded) {
        WF_TRY(wf_timings_agree(job->session, job->cell, split, plan.digest, err));
        wf_warm_note_split(job->warm, split, plan.digest);
    }
    if (!items->count)
        wf_job_warn(job, "ctx:shard was given no items at all");
    *out = mine;
    return WF_OK;
}

bool wf_job_is_idle(wf_job_run *job)
{
    pthread_mutex_lock(&job->items.lock);
    bool idle = job->items.is_idle;
    pthread_mutex_unlock(&job->items.lock);
    WF_AUTO_ARENA wf_arena scratch = {0};
    struct stat info;
    const char *mark =
        wf_path_join(&scratch, wf_value_text(wf_dig(job->contexts, "runner.temp")), WF_IDLE_MARK);
    return idle || wf_fs_stat(&job->place->fs, mark, false, &info) == 0;
}

/* Finds the item for "CLASS.NAME", or else for the longest part of that which ends before a dot. */
static const wf_value *item_by_dotted_name(const wf_value *aliases, const wf_test *test)
{
    WF_AUTO_BUF wf_buf name = {0};
    wf_buf_printf(&name, "%s.%s", test->class_name, test->name);
    if (!aliases || !name.ptr)
        return NULL;
    for (;;) {
        const wf_value *item = wf_value_get(aliases, name.ptr);
        const char *dot = strrchr(name.ptr, '.');
        if (item || !dot)
            return item;
        wf_buf_resize(&name, (size_t)(dot - name.ptr));
    }
}

const char *wf_job_item_of(wf_job_run *job, const wf_test *test, const char *report)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *file = wf_path_name(report);
    size_t stem_length = strlen(file);
    if (wf_ends_with(file, ".xml"))
        stem_length -= strlen(".xml");
    const char *other_names[] = {test->file, test->name, wf_strndup(&scratch, file, stem_length)};

    pthread_mutex_lock(&job->items.lock);
    const wf_value *item = item_by_dotted_name(job->items.aliases, test);
    for (size_t i = 0; i < WF_COUNT(other_names) && !item; i++)
        item = wf_value_get(job->items.aliases, other_names[i]);
    pthread_mutex_unlock(&job->items.lock);
    return item ? item->text : NULL;
}

void wf_step_record_timing(wf_step_run *run, const char *item, double seconds)
{
    wf_job_items *own = &run->job->items;
    pthread_mutex_lock(&own->lock);
    if (!own->measured)
        own->measured = wf_map(&own->arena);
    double rounded = round(WF_MIN(seconds, 1e9) * 1000) / 1000;
    double longest = WF_MAX(rounded, wf_number_at(own->measured, item));
    if (!wf_holds_secret(run->job->masker, wf_span_of(item)))
        wf_set_number(&own->arena, own->measured, wf_strdup(&own->arena, item), longest);
    pthread_mutex_unlock(&own->lock);
}
