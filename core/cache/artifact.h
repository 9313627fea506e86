/* artifact.h: the files that a run's jobs hand on, by name.
 *
 * What a client uploads as a zip archive is stored as it came. Any other artifact is a tar archive, from
 * which a client's download is made when it asks. */
#pragma once

#include "cache/stored_archive.h"

/* An artifact to upload. */
typedef struct wf_upload {
    wf_glob glob; /* its settings; not yet compiled */
    const char *name;
    const char *shown_name; /* as it is stored and listed: with secrets masked */
    const char *paths;
    const char *job;
    const char *workflow; /* see wf_artifact_list */
    double id;
    bool plain; /* see wf_packing */
    bool overwrite;
    bool is_part;          /* other uploads may have its name, and a download takes them all */
    bool is_provisional;   /* it gives way to a job that makes it anew */
    double retention_days; /* 0 to last as long as runs do */
    bool single;           /* the paths must match one file, whose name the artifact takes */
    const char *to;        /* the object store that it is meant for, or NULL. Each has names of its own */
    const char *shown_to;  /* with secrets masked */
    bool withheld;         /* it is not going to be sent there */
    const char *file;      /* set by wf_artifact_prepare: that one file, or NULL */
} wf_upload;

/* Checks an artifact's name. A `published` one must also keep clear of an object store's own names. */
WF_MUST_USE int wf_artifact_check_name(const char *name, bool published, wf_error *err);
/* Compiles the paths, and chooses and checks the name. */
WF_MUST_USE int wf_artifact_prepare(wf_upload *upload, wf_arena *arena, wf_error *err);
/* Gives the folder, beside `folder`, of the artifacts that were overwritten. A rerun needs them if it repeats
 * the job that overwrote them. */
const char *wf_replaced_artifacts(wf_arena *arena, const char *folder);
/* Links another run's artifact, as wf_stored_archive_list gives it, into `folder`. Of two with one name the
 * later counts. */
WF_MUST_USE int wf_artifact_adopt(wf_arena *arena, const char *folder, const wf_value *label, wf_error *err);
/* Gives this run a copy of another run's artifact, after checking its digest. `upload` has the copy's id, job
 * and workflow, and *copy is its label with its `path`. WF_EEXISTS if the name is taken. */
WF_MUST_USE int wf_artifact_copy(const wf_value **copy, wf_arena *arena, const char *folder,
                                 const wf_value *label, wf_upload upload, wf_error *err);
/* Lists the labels of one workflow's artifacts. In a run of several workflows each has artifacts and names of
 * its own, and `workflow` is its id. Otherwise that is NULL. */
const wf_value *wf_artifact_list(wf_arena *arena, const char *folder, const char *workflow);
/* Gives the name by which the user knows an artifact: with several workflows, WORKFLOW/NAME. */
const char *wf_artifact_full_name(wf_arena *arena, const wf_value *label);
/* Gives the path of an artifact's stored archive. `to` may be NULL. */
const char *wf_artifact_path(wf_arena *arena, const char *folder, const char *workflow, const char *name,
                             const char *to);
/* Stores a prepared upload. Names are relative to the deepest folder that holds all the patterns' roots.
 * *label is NULL if no file matched, and then nothing is stored. */
WF_MUST_USE int wf_artifact_upload(const wf_value **label, wf_arena *arena, const char *folder,
                                   wf_upload *upload, wf_error *err);
/* Stores a client's upload, which it moves. A zip archive must hold only plain files and folders that stay
 * inside it. What is `single` or no zip archive becomes the artifact's one file. Of the upload's glob it
 * needs only the stop. */
WF_MUST_USE int wf_artifact_receive(const wf_value **label, wf_arena *arena, const char *folder,
                                    const wf_upload *upload, const wf_received_file *file, wf_error *err);
/* Fails with WF_EEXISTS if an upload with this name would. */
WF_MUST_USE int wf_artifact_check_unused(wf_arena *arena, const char *folder, const char *workflow,
                                         const char *name, wf_error *err);
/* Takes an artifact out of its run, but keeps it among the replaced ones. */
WF_MUST_USE int wf_artifact_delete(wf_arena *arena, const wf_value *label, wf_error *err);
/* Removes the artifacts, replaced ones too, whose retention is over in a run that is `age` days old. Those
 * without one last `usual_days`. Returns whether any is left, and adds the freed bytes to *freed. */
bool wf_artifacts_expire(wf_arena *arena, const char *folder, double age, double usual_days, uint64_t *freed);

/* An artifact as GitHub serves it: a zip archive, or the one file that was uploaded with `archive: false`. */
typedef struct wf_served_artifact {
    const char *file; /* in the stored archive, or in the draft folder */
    const char *name;
    bool is_zip;
} wf_served_artifact;

/* Whether GitHub would serve the artifact as a zip archive. */
bool wf_artifact_is_zip(wf_arena *arena, const wf_value *label);
/* Checks an artifact's digest, and gives it in the form that GitHub serves. */
WF_MUST_USE int wf_artifact_serve(wf_served_artifact *out, wf_arena *arena, const wf_value *label,
                                  const wf_draft_folder *drafts, const wf_stop *stop, wf_error *err);
/* Does what GitHub's download does: unpacks the served form if that is a zip archive and `unzip` is set, and
 * otherwise writes it as one file. */
WF_MUST_USE int wf_artifact_download(wf_arena *arena, const wf_value *label, const wf_unpacking *into,
                                     bool unzip, wf_error *err);

/* Finds the label of the artifact with this name, or else of the latest so named that is a part or is meant
 * for an object store. The error lists the names that there are. */
WF_MUST_USE int wf_artifact_find(const wf_value **label, wf_arena *arena, const char *folder,
                                 const char *workflow, const char *name, wf_error *err);
