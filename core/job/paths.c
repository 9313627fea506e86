#include "job/paths.h"

#include "job/internal.h"

bool wf_job_is_trusted(const wf_job_run *job)
{
    return !wf_streq(job->config->isolation ? job->config->isolation : job->cell->isolation, "sandbox");
}

/* Evaluates something that cannot depend on the job's paths. Gives NULL on an error, which is reported when
 * the job's places are opened. */
static const wf_value *evaluate_early(wf_job_run *job, const wf_value *written)
{
    const wf_value *value;
    wf_error ignored;
    wf_scope scope = {.contexts = job->cell->contexts};
    if (wf_expand(&value, &job->sequence.arena, written, &scope, &ignored) < 0)
        return NULL;
    return value;
}

static bool names_container(wf_job_run *job)
{
    const wf_value *written = wf_value_get(job->cell->job->document, "container");
    if (wf_value_get(written, "image"))
        written = wf_value_get(written, "image");
    const wf_value *container = evaluate_early(job, written);
    if (wf_kind_of(container) == WF_OBJECT)
        return *wf_text_at(container, "image");
    return *wf_value_text(container);
}

static bool has_runner_image(wf_job_run *job)
{
    const wf_value *platforms = job->config->platforms;
    return wf_value_count(platforms) &&
           wf_image_for_runner(platforms, evaluate_early(job, job->cell->job->runs_on));
}

static wf_job_view choose_view(wf_job_run *job)
{
    wf_arena *arena = &job->sequence.arena;
    const char *folder = job->folder;
    wf_job_view as_it_is = {
        .source = folder, .target = folder, .work = wf_path_join(arena, folder, WF_HOST_WORK_FOLDER)};
    /* The files of a kept job hold the paths at which they were made. The user's own Docker takes a job's
     * paths for this machine's. */
    const wf_kept_job *resumed = job->checkpoints.resumed;
    if (resumed ? !wf_flag_at(resumed->state, "hosted_paths") : job->config->allow_docker)
        return as_it_is;
    if (!job->stub && names_container(job))
        return (wf_job_view){
            .source = wf_path_join(arena, folder, WF_BOX_WORK_FOLDER), .target = "/__w", .work = "/__w"};
    if (wf_job_is_trusted(job) && (job->stub || !has_runner_image(job)))
        return as_it_is;
    return (wf_job_view){
        .source = folder, .target = WF_RUNNER_HOME, .work = WF_RUNNER_HOME "/" WF_BOX_WORK_FOLDER};
}

/* Gives the name of the workspace's folder. */
static const char *repository_name(const wf_cell *cell)
{
    const char *name = wf_path_name(wf_value_text(wf_dig(cell->contexts, "github.repository")));
    if (!*name || wf_word_in(name, ". .. _temp"))
        return "project";
    return name;
}

void wf_job_choose_paths(wf_job_run *job)
{
    wf_arena *arena = &job->sequence.arena;
    const char *repository = repository_name(job->cell);
    job->view = choose_view(job);
    job->workspace = wf_format(arena, "%s/%s/%s", job->view.work, repository, repository);
    job->commands = job->config->commands;
    if (!job->commands)
        job->commands = wf_path_join(arena, job->view.work, WF_COMMANDS_FOLDER);
}

const char *wf_job_host_path(wf_arena *arena, const wf_job_run *job, const char *path)
{
    if (wf_streq(path, job->config->commands))
        return path;
    const char *inside = wf_path_within(job->view.target, path);
    if (!inside)
        return path;
    return wf_path_resolve(arena, job->view.source, inside);
}

const char *wf_job_printed_path(wf_arena *arena, const wf_job_run *job, const char *path)
{
    const char *temp = wf_value_text(wf_dig(job->contexts, "runner.temp"));
    const struct {
        const char *in_container, *in_job;
    } folders[] = {{"/__w", job->view.work},
                   {"/github/workspace", job->workspace},
                   {"/github/runner_temp", temp},
                   {"/github/home", wf_path_join(arena, temp, "_github_home")},
                   {"/github/workflow", wf_path_join(arena, temp, "_github_workflow")}};
    if (wf_path_within(job->view.target, path)) /* wfrun itself may run in such a container */
        return path;
    for (size_t i = 0; i < WF_COUNT(folders); i++) {
        const char *inside = wf_path_within(folders[i].in_container, path);
        if (inside)
            return wf_path_join(arena, folders[i].in_job, inside);
    }
    return path;
}

const char *wf_job_path_in_checkout(wf_arena *arena, wf_job_run *job, const char *path)
{
    const char *host_path = wf_job_host_path(arena, job, path);
    const char *shortest = NULL;
    pthread_mutex_lock(&job->places.lock);
    wf_span checkouts = wf_span_of(wf_buf_text(&job->checkpoints.checkouts));
    for (wf_span line; wf_split(&checkouts, '\n', &line) && line.len > 2;) {
        const char *root = wf_format(arena, "%s/%.*s", job->folder, (int)line.len - 2, line.ptr + 2);
        const char *inside = wf_path_within(root, host_path);
        if (inside && (!shortest || inside > shortest))
            shortest = inside;
    }
    pthread_mutex_unlock(&job->places.lock);
    return shortest;
}
