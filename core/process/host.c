/* The host as a place. */
#include "process/supervisor.h"

#include <stdlib.h>

typedef struct host {
    wf_place place;
    wf_supervisors *pool;
    pthread_mutex_t lock;
    wf_supervisor supervisor;
    const char *scripts; /* may be NULL */
} host;

static bool take_idle(wf_supervisor *out, wf_supervisors *pool)
{
    pthread_mutex_lock(&pool->lock);
    bool found = pool->idle.len > 0;
    if (found) {
        memcpy(out, pool->idle.ptr + pool->idle.len - sizeof *out, sizeof *out);
        wf_buf_resize(&pool->idle, pool->idle.len - sizeof *out);
    }
    pthread_mutex_unlock(&pool->lock);
    return found;
}

static bool put_idle(wf_supervisors *pool, const wf_supervisor *supervisor)
{
    pthread_mutex_lock(&pool->lock);
    size_t before = pool->idle.len;
    wf_buf_add(&pool->idle, supervisor, sizeof *supervisor);
    bool kept = pool->idle.len > before;
    pthread_mutex_unlock(&pool->lock);
    return kept;
}

void wf_supervisors_free(wf_supervisors *supervisors)
{
    for (wf_supervisor supervisor; take_idle(&supervisor, supervisors);)
        wf_supervisor_end(&supervisor);
    wf_buf_free(&supervisors->idle);
}

static int take_supervisor(host *self, wf_error *err)
{
    if (!take_idle(&self->supervisor, self->pool))
        WF_TRY(wf_supervisor_start(&self->supervisor, err));
    atomic_store(&self->place.root, self->supervisor.server);
    if (!self->scripts)
        return WF_OK;
    return wf_supervisor_guard_scripts(&self->supervisor, self->scripts, WF_SCRIPTS_OWN, err);
}

void wf_host_guard_scripts(wf_place *place, const char *folder)
{
    host *self = (host *)place;
    wf_error later; /* the next command tries again, and reports it */
    pthread_mutex_lock(&self->lock);
    self->scripts = folder;
    if (take_supervisor(self, &later) < 0)
        wf_supervisor_end(&self->supervisor);
    pthread_mutex_unlock(&self->lock);
}

static int spawn_locked(int *control, host *self, const wf_command *command, const int fds[3], wf_error *err)
{
    if (self->supervisor.child) {
        int status = wf_supervisor_spawn(control, &self->supervisor, command, fds, err);
        if (status == 0 || !wf_supervisor_is_gone(&self->supervisor))
            return status;
        wf_supervisor_end(&self->supervisor); /* someone killed it; cleanup steps still need one */
    }
    WF_TRY(take_supervisor(self, err));
    return wf_supervisor_spawn(control, &self->supervisor, command, fds, err);
}

static int host_spawn(int *control, wf_place *place, const wf_command *command, const int fds[3],
                      wf_error *err)
{
    host *self = (host *)place;
    pthread_mutex_lock(&self->lock);
    int status = spawn_locked(control, self, command, fds, err);
    pthread_mutex_unlock(&self->lock);
    return status;
}

static void host_hold(wf_place *place, int fd)
{
    host *self = (host *)place;
    wf_error later; /* the next command meets the same failure */
    pthread_mutex_lock(&self->lock);
    if (self->supervisor.child || take_supervisor(self, &later) == 0)
        wf_supervisor_try(&self->supervisor, WF_DO_HOLD, fd);
    pthread_mutex_unlock(&self->lock);
}

static int host_close(wf_place *place, wf_error *err)
{
    host *self = (host *)place;
    int status = WF_OK;
    if (self->supervisor.child)
        status = wf_supervisor_sweep(&self->supervisor, err);
    if (status < 0 || !self->supervisor.child || !put_idle(self->pool, &self->supervisor))
        wf_supervisor_end(&self->supervisor);
    free(self);
    return status;
}

void wf_host_leave(wf_place *place)
{
    host *self = (host *)place;
    wf_supervisor_try(&self->supervisor, WF_DO_LEAVE, -1);
    wf_supervisor_end(&self->supervisor);
    free(self);
}

int wf_host_open(wf_place **out, wf_supervisors *supervisors, wf_error *err)
{
    host *self = malloc(sizeof *self);
    if (!self)
        return wf_fail_memory(err);
    *self = (host){.place = {.fs = wf_host_fs, .spawn = host_spawn, .close = host_close, .hold = host_hold},
                   .pool = supervisors,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .supervisor = WF_NO_SUPERVISOR};
    *out = &self->place;
    return WF_OK;
}
