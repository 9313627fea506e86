/* Chooses and downloads the artifacts of the jobs that passed. The API does not say which job made one, so
 * that is guessed from the names in the workflow, and then from the times. */
#include "cli/repro/repro.h"

#include "cache/artifact.h"

#include <fnmatch.h>
#include <unistd.h>

/* Gives a pattern for the names of the artifacts that a step uploads or downloads. */
static const char *step_pattern(wf_arena *arena, const wf_step *step, bool uploads)
{
    const char *name = wf_value_text(wf_value_get(step->with, "name"));
    const char *pattern = wf_value_text(wf_value_get(step->with, "pattern"));
    if (*name)
        return repro_pattern(arena, name);
    if (uploads)
        return "artifact";
    if (*pattern && !strchr(pattern, '{'))
        return pattern;
    return "*";
}

/* Tells whether one of a job's own steps uploads, or downloads, an artifact of this name. */
static bool handles(const repro *r, const char *id, bool uploads, const char *name)
{
    if (!*id)
        return false;
    const wf_workflow *workflow = wf_request_workflow(r->request);
    const wf_job *job = wf_job_by_path(&workflow, id);
    const char *action = uploads ? "/upload-artifact@" : "/download-artifact@";
    for (size_t i = 0; job && i < job->steps.count; i++) {
        const wf_step *step = &job->steps.items[i];
        if (!step->uses || !strstr(step->uses, action))
            continue;
        if (fnmatch(step_pattern(r->arena, step, uploads), name, 0) == 0)
            return true;
    }
    return false;
}

/* Tells whether a job was running when an artifact was made. */
static bool was_running(const wf_value *job, const wf_value *artifact)
{
    const char *created = wf_text_at(artifact, "created_at");
    return *wf_text_at(job, "started_at") && strcmp(wf_text_at(job, "started_at"), created) <= 0 &&
           (!*wf_text_at(job, "completed_at") || strcmp(created, wf_text_at(job, "completed_at")) <= 0);
}

/* Gives the cells that most likely made an artifact. A step that names it counts for more than the times. */
static const wf_value *find_makers(const repro *r, const wf_value *artifact)
{
    wf_value *makers = wf_array(r->arena);
    int best = 0;
    for (size_t i = 0; i < wf_value_count(r->cells); i++) {
        const wf_value *cell = wf_value_at(r->cells, i);
        int fit = 0;
        if (handles(r, wf_text_at(cell, "id"), true, wf_text_at(artifact, "name")))
            fit += 2;
        if (was_running(wf_value_at(r->jobs, i), artifact))
            fit += 1;
        if (fit < best || wf_streq(wf_text_at(cell, "result"), "skipped"))
            continue;
        if (fit > best)
            makers = wf_array(r->arena);
        best = fit;
        wf_push(r->arena, makers, cell);
    }
    return makers;
}

/* Gives the id of a job that may have made an artifact and will not run, or NULL. The job must be a needed
 * one unless a step downloads the artifact, which it may do from any job. */
static const char *kept_maker(const repro *r, const wf_value *artifact, bool is_downloaded)
{
    const wf_value *makers = find_makers(r, artifact);
    WF_EACH(maker, makers) {
        const char *id = wf_text_at(maker->value, "id");
        if (wf_streq(wf_text_at(maker->value, "result"), "success") && !wf_find(r->repeated, id) &&
            (is_downloaded || wf_find(r->selected, id)))
            return id;
    }
    return NULL;
}

/* Adds an artifact to the downloads if its maker will not run. Fails if it has expired and a job downloads
 * it. */
static int consider(repro *r, const wf_value *artifact)
{
    const char *name = wf_text_at(artifact, "name");
    const char *reader = NULL;
    WF_EACH(job, r->running) {
        if (handles(r, job->key, false, name))
            reader = job->key;
    }
    const char *maker = kept_maker(r, artifact, reader != NULL);
    if (!maker)
        return WF_OK;
    WF_TRY(wf_artifact_check_name(name, false, r->err));
    wf_value *download = wf_object_clone(r->arena, artifact);
    wf_set_text(r->arena, download, "maker", maker);
    if (!wf_flag_at(artifact, "expired"))
        wf_push(r->arena, r->downloads, download);
    else if (!reader)
        repro_guess(
            r, "the artifact %s has expired, and no job seems to download it; --with-job %s makes it anew",
            name, maker);
    else
        return wf_fail(r->err, WF_ENOTFOUND,
                       "the artifact %s, which %s downloads, has expired; --with-job %s makes it anew", name,
                       reader, maker);
    return WF_OK;
}

/* Gives the time at which the attempt's last job ended. Times are ISO 8601, and so compare as text. */
static const char *end_of_attempt(const repro *r)
{
    const char *end = "";
    WF_EACH(job, r->jobs) {
        const char *completed = wf_text_at(job->value, "completed_at");
        if (!*completed)
            completed = "9"; /* later than any time */
        if (strcmp(completed, end) > 0)
            end = completed;
    }
    return end;
}

/* Tells whether an artifact made at `created` takes the place of one of its name made at `other`, which may
 * be NULL. The last that an attempt ending at `end` could have seen stands. */
static bool supersedes(const char *created, const char *other, const char *end)
{
    if (!other)
        return true;
    if (strcmp(created, end) > 0)
        return false;
    return strcmp(other, end) > 0 || strcmp(created, other) >= 0;
}

int repro_choose_artifacts(repro *r)
{
    wf_value *latest = wf_map(r->arena);
    const char *end = end_of_attempt(r);
    WF_EACH(entry, r->artifacts) { /* of all attempts */
        const char *name = wf_text_at(entry->value, "name");
        const char *other = wf_get_text(wf_value_get(latest, name), "created_at");
        if (supersedes(wf_text_at(entry->value, "created_at"), other, end))
            wf_set(r->arena, latest, name, entry->value);
    }
    r->downloads = wf_array(r->arena);
    WF_EACH(entry, latest)
        WF_TRY(consider(r, entry->value));
    return wf_arena_check(r->arena, r->err);
}

static int download(repro *r, const wf_value *artifact, double number, const char *folder)
{
    wf_arena *arena = r->arena;
    const char *name = wf_text_at(artifact, "name");
    const char *expected = wf_text_at(artifact, "digest");
    const char *path = wf_path_join(arena, wf_path_parent(arena, folder), "download");
    WF_AUTO_FD int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return wf_fail_errno(r->err, "write %s", path);
    WF_TRY(wf_github_download(&r->github,
                              wf_format(arena, "actions/artifacts/%.0f/zip", wf_number_at(artifact, "id")),
                              fd, name, r->err));
    wf_received_file file;
    WF_TRY(wf_received_file_read(&file, path, NULL, r->err));
    if (wf_starts_with(expected, "sha256:") &&
        !wf_equal_folded(expected + strlen("sha256:"), file.digest.hex))
        return wf_fail(r->err, WF_EINVAL, "the download does not match its digest");
    wf_upload upload = {.name = name,
                        .shown_name = name,
                        .id = number,
                        .job = wf_text_at(artifact, "maker"),
                        .is_provisional = true};
    const wf_value *label;
    return wf_artifact_receive(&label, arena, folder, &upload, &file, r->err);
}

int repro_download(repro *r, const char *folder)
{
    double number = 0;
    WF_EACH(entry, r->downloads) {
        number++;
        if (download(r, entry->value, number, folder) < 0)
            return wf_wrap(r->err, "the artifact %s (--with-job %s makes it anew)",
                           wf_text_at(entry->value, "name"), wf_text_at(entry->value, "maker"));
    }
    return WF_OK;
}
