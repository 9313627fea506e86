/* loader.h: loads a workflow, and those that it calls, from files of either kind. */
#pragma once

#include "model/action.h"

/* A repository that is read from a mirror seems to be in the folder OWNER/REPO@REF under this one. */
#define WF_REMOTE_ROOT "/:remote"

/* A job that calls a workflow in another repository. */
typedef struct wf_remote_call {
    const wf_workflow *workflow;
    const wf_job *job;
    const char *id; /* with its callers */
} wf_remote_call;

/* How to load, and the callbacks through which files are read. */
typedef struct wf_loader {
    wf_diagnostics *diagnostics;
    const char *root;        /* what ./ means, and what labels are relative to */
    const wf_value *folders; /* OWNER/REPO@REF -> the folder that stands in for it */
    bool allow_lua;          /* also where YAML or someone else's workflow calls it */
    bool skips_lua;          /* a job that calls Lua is left unresolved, without an error */
    bool is_guarded;         /* the first file counts as another repository's, unless it is Lua */

    /* Gives a file's bytes. A missing file is WF_ENOTFOUND. */
    int (*read)(wf_buf *out, void *user, const char *path, wf_error *err);
    /* Runs a Lua file and gives the document that it returns; NULL after an error. */
    const wf_value *(*run_lua)(void *user, wf_diagnostics *diagnostics, const char *path);
    /* Finds a built-in action by its name, or gives NULL. Needed only by wf_lint. */
    const wf_action *(*builtin)(void *user, const char *name);
    void *user;
    /* Makes another repository readable and gives its root, or NULL. `call` is NULL for an action. May be
     * NULL. */
    const char *(*find_remote)(void *user, const wf_reference *reference, const wf_remote_call *call);

    struct wf_loaded *loaded; /* private */
} wf_loader;

/* Loads the workflow at an absolute path. The result is usable only if no error was reported; NULL implies
 * that one was. */
const wf_workflow *wf_load_workflow(wf_loader *loader, const char *path);
/* These are the two halves of wf_load_workflow, for a caller that may stop once it knows the triggers. The
 * second needs the same loader, and a workflow from the first. */
wf_workflow *wf_read_workflow(wf_loader *loader, const char *path);
void wf_load_calls(wf_loader *loader, wf_workflow *workflow);
/* Reads action.yml or action.yaml in `folder`. Sets *missing, without an error, if there is neither. */
const wf_action *wf_load_action(wf_loader *loader, const char *folder, bool *missing);
/* Reads a YAML file into a document. Returns NULL after an error, or after setting *missing. */
const wf_value *wf_load_yaml(wf_loader *loader, const char *path, bool *missing);
/* Returns the folder that stands in for a remote reference's repository, or NULL. */
const char *wf_folder_for(wf_arena *arena, const wf_value *folders, const wf_reference *reference);
/* Returns whether the reference's path is absolute or has a `..`. */
bool wf_leaves_repository(wf_arena *arena, const wf_reference *reference);
/* Returns a path as messages show it: relative to the root if it is inside, or OWNER/REPO@REF/PATH. */
const char *wf_label_for(const char *root, const char *path);
