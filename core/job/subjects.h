/* subjects.h: the files and images that a job's steps declare in GITHUB_ARTIFACTS, for an attestation. Later
 * steps read them in GITHUB_ARTIFACTS_LIST. They have nothing to do with uploads. Any thread. */
#pragma once

#include "base/value.h"
#include "job/step_api.h"

#define WF_MAX_SUBJECTS_FILE (1 << 20)

/* Zero all but the lock. */
typedef struct wf_subjects {
    pthread_mutex_t lock;
    wf_arena arena;
    wf_value *by_name; /* name -> {name, digest, kind} */
} wf_subjects;

/* Adds what a step has written to GITHUB_ARTIFACTS. An error names its line. */
WF_MUST_USE int wf_step_declare_subjects(wf_step_run *run, wf_span text, wf_error *err);
/* Gives the content of GITHUB_ARTIFACTS_LIST. */
const char *wf_subjects_json(wf_arena *arena, wf_subjects *subjects);
