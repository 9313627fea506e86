/* Finds the action that a step's `uses` names: an image, a local or remote one, or a built-in one. */
#include "job/actions/internal.h"
#include "model/loader.h"
#include "model/yaml/reader.h"
#include "remote/remote.h"

/* A name that has been looked up, in the session's cache. */
typedef struct wf_builtin {
    struct wf_builtin *next;
    const char *name;
    const wf_action *action; /* NULL if no built-in action has this name */
} wf_builtin;

static const wf_action *make_builtin(wf_session *session, wf_diagnostics *diagnostics, const char *name)
{
    const wf_run_config *config = wf_session_config(session);
    const wf_extension *extension = wf_extension_find(config->extensions, name, true);
    if (extension) {
        wf_action *action = WF_NEW(diagnostics->arena, wf_action);
        if (action)
            *action = (wf_action){.kind = WF_ACTION_HOST, .takes_any_input = true, .extension = extension};
        return action;
    }
    const wf_value *document = config->scripting->builtin(session, diagnostics, name);
    if (!document)
        return NULL;
    return wf_action_build(diagnostics, document, WF_LUA);
}

/* Looks up a name that is not in the cache, and enters it unless that fails. */
static const wf_action *add_builtin(wf_builtin_cache *cache, wf_session *session, wf_diagnostics *diagnostics,
                                    const char *name)
{
    wf_builtin *builtin = WF_NEW(&cache->arena, wf_builtin);
    if (!builtin)
        return NULL;
    builtin->name = wf_strdup(&cache->arena, name);
    builtin->action = make_builtin(session, diagnostics, name);
    if (!diagnostics->errors) {
        builtin->next = cache->first;
        cache->first = builtin;
    }
    return builtin->action;
}

int wf_find_builtin(const wf_action **out, wf_session *session, const char *name, wf_error *err)
{
    wf_builtin_cache *cache = wf_session_builtins(session);
    pthread_mutex_lock(&cache->lock);
    const wf_builtin *known = cache->first;
    while (known && !wf_streq(known->name, name))
        known = known->next;
    wf_diagnostics diagnostics = {.arena = &cache->arena};
    if (known)
        *out = known->action;
    else
        *out = add_builtin(cache, session, &diagnostics, name);
    int status = wf_diagnostics_check(&diagnostics, err);
    pthread_mutex_unlock(&cache->lock);
    return status;
}

static int read_in_job(wf_buf *out, void *job, const char *path, wf_error *err)
{
    return wf_fs_read(out, &((wf_job_run *)job)->place->fs, path, WF_MAX_FILE_SIZE, err);
}

/* Loads the action in a folder, as the job sees that. `is_local` is for one in the workspace. */
static int load_manifest(const wf_action **out, wf_step_sequence *sequence, const char *folder,
                         const char *uses, bool is_local, wf_error *err)
{
    wf_diagnostics diagnostics = {.arena = &sequence->arena};
    wf_loader loader = {.diagnostics = &diagnostics,
                        .root = sequence->job->workspace,
                        .read = read_in_job,
                        .user = sequence->job};
    bool missing;
    *out = wf_load_action(&loader, folder, &missing);
    if (!missing)
        return wf_diagnostics_check(&diagnostics, err);
    *out = wf_bare_docker_action(sequence, folder);
    if (*out)
        return WF_OK;
    return wf_fail(err, WF_ENOTFOUND, "the action %s has no action.yml in %s%s", uses, folder,
                   is_local ? "; has an earlier step checked out the repository?" : "");
}

/* Turns the error of getting an action's repository into one that says what the user can do. */
static int unavailable(wf_step_sequence *sequence, const wf_reference *reference, const char *uses,
                       wf_error *err)
{
    const char *name = wf_strndup(&sequence->arena, uses, strcspn(uses, "@"));
    const char *cause = wf_excerpt(&sequence->arena, wf_span_of(err->message), sizeof err->message / 2);
    return wf_fail(err, WF_ENOTFOUND,
                   "the action %s is not available: %s\n%s it with --action %s@%s=DIR, stand in for it with "
                   "--stub %s, or add to .wfrun.yml:\n  stubs:\n    %s: {outputs: {}}",
                   uses, cause,
                   sequence->job->config->net.offline ? "Get it with `wfrun fetch`, supply" : "Supply",
                   reference->repository, reference->ref, name, name);
}

int wf_action_run_load_remote(wf_action_run *action_run, const wf_action_waiter *waiter,
                              const wf_reference *reference, wf_error *err)
{
    wf_step_sequence *sequence = waiter->sequence;
    int status = wf_job_copy_repository(&action_run->foreign_root, sequence, reference, waiter->step,
                                        waiter->stop, err);
    if (status == WF_ESTOPPED)
        return status;
    if (status < 0)
        return unavailable(sequence, reference, action_run->step->uses, err);
    return load_manifest(&action_run->action, sequence,
                         wf_path_resolve(&sequence->arena, action_run->foreign_root, reference->path),
                         action_run->step->uses, false, err);
}

/* Gives the folder that a reference's path starts from, or NULL if the action is built in or
 * must be fetched. */
static int find_base(const char **out, const wf_action_run *action_run, const wf_action_waiter *waiter,
                     const wf_reference *reference, wf_error *err)
{
    wf_step_sequence *sequence = waiter->sequence;
    if (reference->kind == WF_USES_LOCAL) {
        *out = sequence->job->workspace;
    } else if (reference->kind == WF_USES_SELF && !action_run->foreign_root) {
        if (!sequence->own_source)
            WF_TRY(wf_job_copy_repository(&sequence->own_source, sequence, NULL, waiter->step,
                                          &sequence->job->limit, err));
        *out = sequence->own_source;
    } else {
        *out = action_run->foreign_root;
    }
    return WF_OK;
}

/* Tells whether a repository's root (may be NULL) is a folder that --action or the settings name. */
static bool is_users_folder(const wf_job_run *job, const char *root)
{
    WF_EACH(folder, job->config->folders) {
        if (wf_streq(wf_value_text(folder->value), root))
            return true;
    }
    return false;
}

int wf_action_run_load(wf_action_run *action_run, const wf_action_waiter *waiter, wf_error *err)
{
    wf_step_sequence *sequence = waiter->sequence;
    wf_arena *arena = &sequence->arena;
    const char *uses = action_run->step->uses;
    wf_reference reference;
    if (!wf_reference_parse(&reference, arena, uses) || reference.kind == WF_USES_IMAGE) {
        action_run->action = wf_image_action(arena, uses);
        if (!action_run->action)
            return wf_fail_memory(err);
        return WF_OK;
    }
    if (reference.repository)
        action_run->foreign_root = wf_folder_for(arena, sequence->job->config->folders, &reference);
    else
        action_run->foreign_root = action_run->frame->foreign_root;
    if (is_users_folder(sequence->job, action_run->foreign_root)) {
        wf_warm_note(sequence->job->warm, WF_INPUT_FOLDER, action_run->foreign_root, NULL);
        wf_warm_watch_action(sequence->job, action_run->foreign_root, false);
    }

    /* In a workflow from another repository, $/ means that one. */
    wf_reference of_workflow;
    if (reference.kind == WF_USES_SELF && wf_remote_of_root(&of_workflow, arena, action_run->foreign_root)) {
        of_workflow.path = reference.path;
        return wf_action_run_load_remote(action_run, waiter, &of_workflow, err);
    }
    const char *base;
    WF_TRY(find_base(&base, action_run, waiter, &reference, err));
    if (base)
        return load_manifest(&action_run->action, sequence, wf_path_resolve(arena, base, reference.path),
                             uses, reference.kind == WF_USES_LOCAL, err);
    WF_TRY(wf_find_builtin(&action_run->action, sequence->job->session,
                           wf_path_join(arena, reference.repository, reference.path), err));
    if (action_run->action)
        return WF_OK;
    return wf_action_run_load_remote(action_run, waiter, &reference, err);
}
