/* Starts and stops one of a job's containers. */
#include "container/builtin.h"
#include "job/command_parts.h"
#include "process/subids.h"

#include <stdio.h>
#include <stdlib.h>

wf_container *wf_container_new(wf_job_run *job, wf_role role, const char *label)
{
    wf_job_places *places = &job->places;
    wf_container *c = malloc(sizeof *c);
    if (!c)
        return NULL;
    *c = (wf_container){
        .role = role, .image.hold = -1, .network = WF_NETWORK_INIT(false), .control = -1, .output = -1};
    c->options = wf_container_options_new(&c->arena);
    c->label = wf_strdup(&c->arena, label);
    pthread_mutex_lock(&places->lock);
    c->next = places->containers;
    c->number = c->next ? c->next->number + 1 : 1;
    c->layer = role == WF_FOR_JOB ? wf_path_join(&c->arena, places->layers, "job")
                                  : wf_format(&c->arena, "%s/%d", places->layers, c->number);
    places->containers = c;
    pthread_mutex_unlock(&places->lock);
    return c;
}

static void announce(wf_container *c, const wf_step_ref *caller)
{
    wf_arena *arena = &c->arena;
    wf_value *event = wf_job_event(arena, caller->job, "container");
    wf_set_text(arena, event, "role", (const char *[]){"job", "service", "action", "function"}[c->role]);
    wf_set_text(arena, event, "name", c->name);
    wf_set_text(arena, event, "image", c->options.image.reference);
    wf_set_text(arena, event, "image_id", c->image.id);
    wf_set_text(arena, event, "engine", wf_runtime_name(c->runtime));
    wf_job_emit(caller->job, event);
    wf_log_line(&caller->job->log, caller->step, "%s: %s (engine: %s)", c->label, c->options.image.reference,
                wf_runtime_name(c->runtime));
}

/* An engine sets them for what it starts itself. */
static void complete_env(wf_container *c)
{
    WF_AUTO_BUF wf_buf name = {0};
    wf_error ignored;
    if (!wf_find(c->env, "HOME"))
        wf_set_text(&c->arena, c->env, "HOME", c->box->home);
    if (!wf_find(c->env, "HOSTNAME") &&
        wf_fs_read(&name, &c->box->place.fs, "/etc/hostname", 4096, &ignored) == 0)
        wf_set(&c->arena, c->env, "HOSTNAME",
               wf_string_copy(&c->arena, wf_trim(wf_span_of(wf_buf_text(&name)))));
}

int wf_container_start(wf_container *c, const wf_step_ref *caller, wf_error *err)
{
    wf_job_places *places = &caller->job->places;
    wf_container_host host = wf_container_host_of_step(&c->arena, caller);
    wf_box_spec spec;
    if (wf_container_describe(&spec, c, caller, err) < 0)
        return wf_wrap(err, "%s", c->label);
    bool ran_out;
    if (wf_box_open(&c->box, &ran_out, &host, &spec, err) < 0) {
        const char *advice = NULL;
        if (c->runtime == WF_BUILTIN && err->code == WF_ESYSTEM && !ran_out)
            advice = wf_builtin_advice(&c->arena);
        return wf_fail(err, err->code, "cannot start %s: %s%s%s", c->label,
                       wf_strdup(&c->arena, err->message), advice ? "; " : "", advice ? advice : "");
    }
    wf_job_pin_leases(caller->job, &c->box->place);
    if (c->role <= WF_FOR_SERVICE && c->runtime != WF_BUILTIN && spec.network && !*places->network.first)
        snprintf(places->network.first, sizeof places->network.first, "%s", c->box->name);
    if (c->role == WF_FOR_JOB)
        places->box_mounts = spec.mounts;
    complete_env(c);
    const char *workdir = c->options.workdir ? c->options.workdir : wf_text_at(c->image.config, "WorkingDir");
    c->workdir = *workdir ? wf_path_resolve(&c->arena, "/", workdir) : NULL;
    if (c->workdir && c->role != WF_FOR_JOB)
        wf_box_make_folder(c->box, c->workdir);
    bool has_bash = wf_find_program(&c->arena, &c->box->place.fs, wf_text_at(c->env, "PATH"), "bash") != NULL;
    c->shell = has_bash ? WF_LUA_SHELL : WF_LUA_SHELL_WITHOUT_BASH;
    announce(c, caller);
    return wf_arena_check(&c->arena, err);
}

int wf_container_stop(wf_container *c, wf_error *err)
{
    if (c->box)
        WF_TRY(wf_box_stop(c->box, err));
    wf_network_free(&c->network);
    wf_close(&c->image.hold);
    return c->role == WF_FOR_JOB ? WF_OK : wf_remove_owned(c->layer, err);
}

void wf_container_free(wf_container *c)
{
    wf_error ignored;
    if (c->box)
        c->box->place.close(&c->box->place, &ignored);
    wf_network_free(&c->network);
    wf_close(&c->image.hold);
    wf_close(&c->control);
    wf_close(&c->output);
    wf_arena_free(&c->arena);
    free(c);
}
