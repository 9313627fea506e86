#include "api/run_inputs.h"

#include "api/internal.h"
#include "git/folder_list.h"

/* Adds paths from `folder` to a list. `paths` ends in NULL, or is NULL. */
static void add_paths(wf_arena *arena, wf_value *list, const char *folder, const char *const *paths)
{
    for (; paths && *paths; paths++)
        wf_push(arena, list, wf_string(arena, wf_path_resolve(arena, folder, *paths)));
}

const wf_value *wf_settings_files(wf_arena *arena, const wf_engine *engine)
{
    wf_value *files = wf_array(arena);
    add_paths(arena, files, engine->config_home,
              (const char *[]){"wfrun/config.yml", "wfrun/config.yaml", NULL});
    add_paths(arena, files, engine->root, (const char *[]){".wfrun.yml", ".wfrun.yaml", NULL});
    return files;
}

/* Adds the files that the user has named, or else the defaults, which are paths from the root. */
static void add_value_files(wf_arena *arena, wf_value *files, const wf_engine *engine,
                            const char *const *named, const char *const *defaults)
{
    if (named && *named)
        add_paths(arena, files, engine->cwd, named);
    else
        add_paths(arena, files, engine->root, defaults);
}

const wf_value *wf_value_files(wf_arena *arena, const wf_engine *engine, const wf_options *options)
{
    wf_value *files = wf_array(arena);
    add_value_files(arena, files, engine, options->input_files, NULL);
    add_value_files(arena, files, engine, options->env_files,
                    wf_string_list(arena, engine->settings.env_files));
    add_value_files(arena, files, engine, options->var_files, (const char *[]){".vars", NULL});
    add_value_files(arena, files, engine, options->secret_files, (const char *[]){".secrets", NULL});
    add_value_files(arena, files, engine, (const char *[]){options->payload_file, NULL}, NULL);
    return files;
}

int wf_preview_source(const wf_value **out, wf_arena *arena, const wf_engine *engine, const char *path,
                      const wf_options *options, const wf_stop *stop, wf_error *err)
{
    wf_options quiet = *options;
    quiet.on_event = NULL;
    wf_request *request = NULL;
    int status = wf_request_new_for(&request, engine, path, &quiet, err);
    if (status == 0) {
        request->cancel.outer = stop;
        status = wf_request_snapshot(request, err);
    }
    if (status == 0) {
        wf_value *source = wf_object(arena);
        wf_set(arena, source, "snapshot", wf_value_copy(arena, request->config.snapshot));
        wf_set(arena, source, "repo_info", wf_value_copy(arena, request->repo_info));
        *out = source;
    }
    wf_request_free(request);
    WF_TRY(status);
    return wf_arena_check(arena, err);
}

const wf_value *wf_run_snapshot(const wf_run *run)
{
    return run->request->config.snapshot;
}

/* Adds a folder to the list, unless the snapshot has it or is inside it. */
static void add_if_outside(wf_arena *arena, wf_value *folders, const wf_run *run, const char *folder)
{
    const char *real = wf_resolve_links(arena, wf_path_resolve(arena, run->engine->cwd, folder));
    const char *inside = wf_path_within(run->engine->root, real);
    const wf_value *snapshot = wf_run_snapshot(run);
    const wf_value *names;
    wf_error absent;
    if (wf_path_within(real, run->engine->root))
        return;
    if (inside && (!snapshot || wf_snapshot_list(&names, arena, snapshot, inside, &absent) == 0))
        return;
    wf_push(arena, folders, wf_string(arena, real));
}

const wf_value *wf_run_outside_folders(wf_arena *arena, const wf_run *run)
{
    wf_value *folders = wf_array(arena);
    WF_EACH(folder, run->request->config.folders)
        add_if_outside(arena, folders, run, wf_value_text(folder->value));
    if (run->request->is_for_folder)
        add_if_outside(arena, folders, run, run->path);
    return folders;
}

const wf_value *wf_run_outside_files(wf_arena *arena, const wf_run *run)
{
    wf_source *source = wf_session_source(run->request->session);
    wf_value *files = wf_map(arena);
    pthread_mutex_lock(&source->lock);
    WF_EACH(file, source->files) {
        bool is_outside = !file->value || wf_find(source->outside, file->key);
        if (is_outside && !wf_path_within(WF_REMOTE_ROOT, file->key))
            wf_set(arena, files, wf_strdup(arena, file->key), wf_value_copy(arena, file->value));
    }
    pthread_mutex_unlock(&source->lock);
    return files;
}
