#include "model/workflow_set.h"

#include "base/path.h"

static const char *stem_of(wf_arena *arena, const char *path)
{
    const char *name = wf_path_name(path);
    const char *dot = strrchr(name, '.');
    if (!dot || *name == '.') /* an id is a folder's name too, so it must not be dots alone */
        return name;
    return wf_strndup(arena, name, (size_t)(dot - name));
}

/* Counts one more use of a key, and gives the count. */
static double count_use(wf_arena *arena, wf_value *counts, const char *key)
{
    double count = wf_number_at(counts, key) + 1;
    wf_set_number(arena, counts, key, count);
    return count;
}

const wf_value *wf_member_ids(wf_arena *arena, const wf_value *paths)
{
    wf_value *stems = wf_object(arena);
    wf_value *taken = wf_object(arena); /* ids ignore case, which the names of files do not */
    wf_value *ids = wf_array(arena);
    WF_EACH(path, paths)
        count_use(arena, stems, stem_of(arena, wf_value_text(path->value)));
    WF_EACH(path, paths) {
        const char *wanted = stem_of(arena, wf_value_text(path->value));
        if (wf_number_at(stems, wanted) > 1)
            wanted = wf_path_name(wf_value_text(path->value));
        const char *id = wanted;
        for (unsigned number = 2; count_use(arena, taken, id) > 1 && !arena->failed; number++)
            id = wf_format(arena, "%s-%u", wanted, number);
        wf_push(arena, ids, wf_string(arena, id));
    }
    return ids;
}

wf_workflow *wf_workflow_set_build(wf_arena *arena, wf_member *members, size_t count)
{
    wf_workflow *set = WF_NEW(arena, wf_workflow);
    wf_job *jobs = WF_NEW_ARRAY(arena, wf_job, count);
    if (!set || !jobs)
        return NULL;
    wf_value *document = wf_object(arena);
    wf_value *ids = wf_object(arena);
    for (size_t i = 0; i < count; i++) {
        wf_member *member = &members[i];
        jobs[i] = (wf_job){.id = member->id,
                           .name = wf_string(arena, member->name),
                           .known_cells = 1,
                           .uses = wf_string(arena, member->label),
                           .secrets = wf_string(arena, "inherit"),
                           .called = member->workflow,
                           .member = member};
        wf_set(arena, ids, member->id, NULL);
    }
    wf_set(arena, document, "jobs", ids);
    /* In Lua's dialect, a call leaves it to the called workflow whether its jobs are sandboxed. */
    *set = (wf_workflow){.document = document,
                         .dialect = WF_LUA,
                         .is_set = true,
                         .name = count ? wf_format(arena, "%zu workflow%s", count, count == 1 ? "" : "s")
                                       : "no workflow",
                         .jobs = jobs,
                         .job_count = count};
    return arena->failed ? NULL : set;
}

const wf_member *wf_member_of(const wf_workflow *workflow, const char *id)
{
    if (!workflow->is_set)
        return NULL;
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_job *job = wf_workflow_job(workflow, wf_strndup(&scratch, id, strcspn(id, "/")));
    return job ? job->member : NULL;
}

const wf_workflow *wf_started_workflow(const wf_member *member, const wf_workflow *of_run)
{
    return member ? member->workflow : of_run;
}

const char *wf_local_id(const wf_member *member, const char *id)
{
    const char *slash = strchr(id, '/');
    return member && slash ? slash + 1 : id;
}

const char *wf_local_name(const wf_member *member, const char *name)
{
    if (!member || !wf_starts_with(name, member->name) || !wf_starts_with(name + strlen(member->name), " / "))
        return name;
    return name + strlen(member->name) + strlen(" / ");
}
