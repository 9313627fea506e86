/* Opens a job's sandbox, with the variables and folders of a hosted runner. */
#include "container/builtin.h"
#include "container/sandbox/system.h"
#include "job/docker/builders.h"
#include "job/internal.h"
#include "job/places/packages.h"
#include "job/places/user_files.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* The hosted images, newest first, with the version of glibc that their programs need. */
static const struct {
    const char *release, *name;
    unsigned long glibc_minor;
} ubuntus[] = {{"24.04", "ubuntu24", 39}, {"22.04", "ubuntu22", 35}, {"20.04", "ubuntu20", 31}};

/* Gives the first of the job's runner labels that names one of GitHub's Ubuntu images, or else its first. */
static const char *runner_label(const wf_value *runs_on)
{
    if (wf_find(runs_on, "labels"))
        runs_on = wf_value_get(runs_on, "labels");
    WF_EACH(label, runs_on) {
        if (wf_starts_with(wf_value_text(label->value), "ubuntu-"))
            return wf_value_text(label->value);
    }
    return wf_value_text(wf_kind_of(runs_on) == WF_ARRAY ? wf_value_at(runs_on, 0) : runs_on);
}

/* Names the newest image, up to the label's, whose programs run on this machine. NULL if there is none. */
static const char *image_name(const char *label)
{
    char version[64] = "";
    confstr(_CS_GNU_LIBC_VERSION, version, sizeof version);
    if (!wf_starts_with(label, "ubuntu-") || !wf_starts_with(version, "glibc 2."))
        return NULL;
    unsigned long minor = strtoul(version + strlen("glibc 2."), NULL, 10);
    size_t first = 0;
    for (size_t i = 0; i < WF_COUNT(ubuntus); i++)
        if (strstr(label, ubuntus[i].release))
            first = i;
    for (size_t i = first; i < WF_COUNT(ubuntus); i++)
        if (minor >= ubuntus[i].glibc_minor)
            return ubuntus[i].name;
    return NULL;
}

/* Gives an ImageVersion. Cache keys have it so as to change with the installed programs. */
static const char *image_version(wf_arena *arena)
{
    struct stat programs = {0};
    struct tm day;
    stat("/usr/bin", &programs);
    gmtime_r(&programs.st_mtime, &day);
    return wf_format(arena, "%04d%02d%02d.%d.1", day.tm_year + 1900, day.tm_mon + 1, day.tm_mday,
                     day.tm_hour * 100 + day.tm_min);
}

static void set_runner_variables(wf_arena *arena, wf_value *env, const wf_job_run *job, const char *label)
{
    static const char *const always[][2] = {{"HOME", WF_RUNNER_HOME},
                                            {"USER", "runner"},
                                            {"LOGNAME", "runner"},
                                            {"SHELL", "/bin/bash"},
                                            {"XDG_CONFIG_HOME", WF_RUNNER_HOME "/.config"},
                                            {"DEBIAN_FRONTEND", "noninteractive"},
                                            {"PIP_BREAK_SYSTEM_PACKAGES", "1"}, /* there, in /etc/pip.conf */
                                            {"ACCEPT_EULA", "Y"}};
    for (size_t i = 0; i < WF_COUNT(always); i++)
        wf_set_text(arena, env, always[i][0], always[i][1]);
    if (!*wf_text_at(env, "LANG"))
        wf_set_text(arena, env, "LANG", "C.UTF-8");
    if (image_name(label))
        wf_set_text(arena, env, "ImageOS", image_name(label));
    wf_set_text(arena, env, "ImageVersion", image_version(arena));
    wf_set_text(arena, env, "PATH",
                wf_format(arena, WF_RUNNER_HOME "/.local/bin:" WF_RUNNER_HOME "/.cargo/bin:%s:" WF_BOX_TOOLS,
                          wf_text_at(env, "PATH")));
    if (wf_job_docker_applies(job))
        wf_builders_set_variables(arena, env);
    /* A wfrun that a step starts cannot write to this one's folders. */
    wf_set_text(arena, env, "WFRUN_HOME", wf_path_join(arena, job->view.work, "_wfrun/state"));
    wf_set_text(arena, env, "WFRUN_LEASES", wf_path_join(arena, job->view.work, "_wfrun/leases"));
}

static bool is_mounted(const wf_mounts *mounts, const char *real)
{
    return wf_mounts_cover(mounts, WF_WRITABLE, real) || wf_mounts_cover(mounts, WF_LAYERED, real) ||
           wf_mounts_cover(mounts, WF_READ_ONLY, real);
}

/* Covers a folder of the user's that lies in a system folder or a toolchain, unless they have granted it.
 * Some accounts have a system folder as their home, but do not own it. */
static void hide(wf_mounts *mounts, const wf_value *system, const wf_job_run *job, const char *folder)
{
    if (!folder || *folder != '/')
        return;
    const char *real = wf_real_path(mounts->arena, folder);
    if (!wf_is_folder(real) || wf_find(system, real) || wf_word_in(real, "/usr/bin /usr/sbin /usr/lib"))
        return;
    if ((wf_is_in_system(system, real) || is_mounted(mounts, wf_path_parent(mounts->arena, real))) &&
        !wf_is_granted(mounts->arena, job, real, false))
        wf_mounts_add(mounts, WF_SCRATCH, "mode=755", real);
}

static void hide_private_folders(wf_mounts *mounts, const wf_job_run *job)
{
    const wf_run_config *config = job->config;
    wf_arena *arena = mounts->arena;
    const wf_value *system = wf_system_folders(arena);
    const char *const folders[] = {wf_get_text(config->machine_env, "HOME"), config->root,
                                   wf_path_join(arena, config->root, ".git"), config->store.state,
                                   config->store.cache};
    for (size_t i = 0; i < WF_COUNT(folders); i++)
        hide(mounts, system, job, folders[i]);
}

static int provide_packages(void *job, wf_box *box, wf_error *err)
{
    return wf_packages_provide(job, box, err);
}

static wf_sudo_spec describe_sudo(wf_arena *arena, wf_job_run *job, const wf_value *env, const char *label)
{
    const char *advice = wf_format(arena,
                                   "this machine has no apt. Run the job in an Ubuntu image instead, with "
                                   "-P %s=buildpack-deps:24.04",
                                   *label ? label : "ubuntu-latest");
    return (wf_sudo_spec){.search_path = wf_text_at(env, "PATH"),
                          .without_apt = advice,
                          .prepare = provide_packages,
                          .user = job};
}

/* Turns the error of opening a sandbox into one that says what the user can do. */
static int explain(wf_arena *arena, bool ran_out, wf_error *err)
{
    const char *advice = ran_out ? NULL : wf_builtin_advice(arena);
    const char *separator = advice ? "; " : "";
    return wf_fail(err, WF_ESYSTEM,
                   "the job cannot have a sandbox: %s%s%s. `wfrun doctor` checks this machine; "
                   "--isolation host runs the job on it unprotected",
                   wf_strdup(arena, err->message), separator, advice ? advice : "");
}

static int add_mounts(wf_box_spec *spec, wf_value *env, wf_job_run *job, wf_error *err)
{
    WF_TRY(wf_show_user_files(&spec->mounts, env, job, err));
    WF_TRY(wf_mount_job(&spec->mounts, job, err));
    hide_private_folders(&spec->mounts, job);
    WF_TRY(wf_tool_cache_mount(spec, job, err));
    wf_mount_engines(&spec->mounts, env, job->config, false);
    if (wf_job_docker_applies(job))
        WF_TRY(wf_job_docker_cover_client(&spec->mounts, job, err));
    wf_mounts_mask_sockets(&spec->mounts, "/", "/");
    if (!job->lease)
        return WF_OK;
    wf_device_set held = wf_device_set_of(job->lease);
    return wf_add_device_access(&(wf_device_access){.mounts = &spec->mounts, .env = env}, job->session, &held,
                                err);
}

static int open_sandbox(const wf_step_ref *caller, const wf_scope *scope, const wf_container_host *host,
                        wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_job_places *places = &job->places;
    wf_arena *arena = &job->sequence.arena;
    const wf_value *runs_on;
    WF_TRY(wf_expand(&runs_on, arena, job->cell->job->runs_on, scope, err));
    wf_value *env = wf_object_clone(arena, places->env);
    wf_box_spec spec = {.runtime = WF_BUILTIN,
                        .layer = wf_path_join(arena, places->layers, "job"),
                        .mounts = {.arena = arena},
                        .scripts = job->commands,
                        .script_use = WF_SCRIPTS_OWN,
                        .job_folder = job->folder};
    WF_TRY(wf_give_network(&spec, NULL, caller, err));
    WF_TRY(add_mounts(&spec, env, job, err));
    spec.sudo = describe_sudo(arena, job, env, runner_label(runs_on));
    set_runner_variables(arena, env, job, runner_label(runs_on));
    wf_lasting_caches_provide(&spec, env, job);
    const wf_kept_job *resumed = job->checkpoints.resumed;
    if (resumed && !wf_find(resumed->state, "hosted_paths"))
        WF_TRY(wf_box_migrate_layer(&spec, wf_text_at(places->env, "HOME"), err));
    bool ran_out;
    int status = wf_box_open(&places->box, &ran_out, host, &spec, err);
    if (status == WF_ESTOPPED)
        return status;
    if (status < 0)
        return explain(arena, ran_out, err);
    places->env = env;
    places->box_mounts = spec.mounts;
    return WF_OK;
}

/* What the thread needs that makes a sandbox's network. */
typedef struct network_order {
    wf_network *network;
    wf_container_host host;
} network_order;

static void *make_network(void *argument)
{
    network_order *order = argument;
    wf_network_prepare(order->network, &order->host.images);
    return NULL;
}

/* The network takes about as long to make as the mounts take to plan, so the two are done side by side. */
int wf_job_open_sandbox(const wf_step_ref *caller, const wf_scope *scope, wf_error *err)
{
    wf_job_run *job = caller->job;
    network_order order = {.network = &job->places.network,
                           .host = wf_container_host_of_step(&job->sequence.arena, caller)};
    pthread_t thread;
    WF_TRY(wf_thread_start(&thread, make_network, &order, err));
    int status = open_sandbox(caller, scope, &order.host, err);
    pthread_join(thread, NULL);
    WF_TRY(status);
    return wf_job_docker_applies(job) ? wf_builders_configure(job->places.box, err) : WF_OK;
}
