#include "session/workflow_files.h"

#include "base/file.h"
#include "git/folder_list.h"

/* Lists a folder as the snapshot has it. One that is outside the snapshot, or is reached through a link, is
 * listed from the disk. */
static int list_folder(const wf_value **names, wf_arena *arena, const wf_source *source, const char *folder,
                       wf_error *err)
{
    const char *inside = wf_path_within(source->root, folder);
    if (inside && source->snapshot) {
        int status = wf_snapshot_list(names, arena, source->snapshot, inside, err);
        if (status != WF_ENOTFOUND)
            return status;
        *names = NULL;
        if (source->committed_only || wf_find(source->snapshot, "tested_tree"))
            return WF_OK;
    }
    *names = wf_names_in(arena, folder);
    return WF_OK;
}

/* Tells a Lua workflow, which calls `.workflow`, from the modules beside it. */
static bool defines_workflow(wf_source *source, const char *path)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error unreadable;
    if (wf_source_peek(&text, source, path, &unreadable) < 0)
        return false;
    for (const char *rest = wf_buf_text(&text); (rest = strstr(rest, ".workflow"));) {
        rest += strlen(".workflow");
        char next = rest[strspn(rest, " \t\r\n")];
        if (next == '(' || next == '{')
            return true;
    }
    return false;
}

/* Adds the names of the files in a folder that were supplied beside the snapshot. */
static const wf_value *with_supplied(wf_arena *arena, const wf_source *source, const char *folder,
                                     const wf_value *names)
{
    wf_value *known = wf_map(arena);
    wf_value *all = wf_array(arena);
    wf_extend(arena, all, names);
    WF_EACH(name, names)
        wf_set(arena, known, wf_value_text(name->value), NULL);
    WF_EACH(file, source->outside) {
        const char *name = wf_path_within(folder, file->key);
        if (name && !strchr(name, '/') && !wf_find(known, name))
            wf_push(arena, all, wf_string(arena, name));
    }
    wf_sort_strings(all);
    return all;
}

static int add_files(wf_value *paths, wf_arena *arena, wf_source *source, const char *folder, bool with_yaml,
                     wf_error *err)
{
    const wf_value *names;
    WF_TRY(list_folder(&names, arena, source, folder, err));
    names = with_supplied(arena, source, folder, names);
    WF_EACH(name, names) {
        const char *path = wf_path_join(arena, folder, wf_value_text(name->value));
        bool is_yaml = wf_ends_with(path, ".yml") || wf_ends_with(path, ".yaml");
        if ((is_yaml && with_yaml) || (wf_ends_with(path, ".lua") && defines_workflow(source, path)))
            wf_push(arena, paths, wf_string(arena, path));
    }
    return WF_OK;
}

int wf_find_workflows(const wf_value **paths, wf_arena *arena, wf_source *source, const char *folder,
                      wf_error *err)
{
    wf_value *found = wf_array(arena);
    WF_TRY(add_files(found, arena, source, folder, true, err));
    if (wf_streq(wf_path_within(source->root, folder), WF_WORKFLOWS_FOLDER))
        WF_TRY(add_files(found, arena, source, wf_path_join(arena, source->root, "ci"), false, err));
    *paths = found;
    return wf_arena_check(arena, err);
}
