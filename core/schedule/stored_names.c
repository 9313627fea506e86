#include "schedule/stored_names.h"

#include "base/error.h"

const char *wf_lone_workflow(const wf_value *record)
{
    WF_EACH(workflow, wf_value_get(record, "workflows")) {
        if (wf_streq(wf_text_at(workflow->value, "file"), wf_text_at(record, "file")))
            return wf_text_at(workflow->value, "id");
    }
    return NULL;
}

static bool starts_with_id(const char *path, const char *id)
{
    return wf_compare_folded((wf_span){path, strcspn(path, "/")}, wf_span_of(id)) == 0;
}

/* Lists the ids of the jobs whose local id is `name`. */
static const wf_value *jobs_with_local_id(wf_arena *arena, const wf_value *cells, const char *name)
{
    wf_value *ids = wf_object(arena);
    WF_EACH(cell, cells) {
        const char *id = wf_text_at(cell->value, "id");
        const char *local_id = id;
        if (wf_find(cell->value, "workflow"))
            local_id = strchr(id, '/') ? strchr(id, '/') + 1 : "";
        if (wf_equal_folded(local_id, name))
            wf_set_text(arena, ids, id, id);
    }
    return ids;
}

const wf_value *wf_names_in_stored_run(wf_arena *arena, const wf_value *record, const wf_value *cells,
                                       const wf_value *names)
{
    if (!wf_find(record, "workflows"))
        return names;
    const char *lone = wf_lone_workflow(record);
    wf_value *meant = wf_array(arena);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        const char *slash = strchr(name, '/');
        const wf_value *jobs = jobs_with_local_id(arena, cells, name);
        if (wf_value_count(jobs))
            wf_extend(arena, meant, jobs);
        else if (!lone || !starts_with_id(name, lone))
            wf_push(arena, meant, entry->value);
        else if (slash)
            wf_push(arena, meant, wf_string(arena, slash + 1));
        else
            return NULL; /* the whole workflow */
    }
    return meant;
}

int wf_check_not_left_out(const wf_value *record, const wf_value *names, wf_error *err)
{
    WF_EACH(workflow, wf_value_get(record, "workflows")) {
        const char *reason = wf_get_text(workflow->value, "left_out");
        WF_EACH(name, names) {
            if (reason && starts_with_id(wf_value_text(name->value), wf_text_at(workflow->value, "id")))
                return wf_fail(err, WF_ENOTFOUND, "%s was left out (%s)", wf_text_at(workflow->value, "file"),
                               reason);
        }
    }
    return WF_OK;
}
