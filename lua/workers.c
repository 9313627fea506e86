#include "lua/workers.h"

enum { MAX_WORKERS = 1024 };

typedef struct pool_locks {
    pthread_mutex_t lua, step; /* taken in this order */
} pool_locks;

/* One thread of a pool. */
typedef struct worker {
    pool_locks *locks;
    lua_State *thread;
    pthread_t id;
    int status;     /* of its lua_pcall */
    int step_depth; /* how many wfl_take_step calls are open */
    bool paused;
    const wf_value *env;
    const char *label;
} worker;

/* NULL on a thread that is no worker. */
static _Thread_local worker *self;

static void *work(void *argument)
{
    self = argument;
    pthread_mutex_lock(&self->locks->lua);
    self->status = lua_pcall(self->thread, 1, 0, 0);
    pthread_mutex_unlock(&self->locks->lua);
    return NULL;
}

int wfl_run_workers(lua_State *L)
{
    lua_Integer count = luaL_checkinteger(L, 1);
    if (self)
        return luaL_error(L, "a pool's worker cannot start a pool");
    if (count < 1 || count > MAX_WORKERS)
        return luaL_error(L, "a pool may have from 1 to %d workers", (int)MAX_WORKERS);
    luaL_checkstack(L, (int)count + 4, NULL);
    pool_locks shared = {.lua = PTHREAD_MUTEX_INITIALIZER, .step = PTHREAD_MUTEX_INITIALIZER};
    worker *workers = lua_newuserdatauv(L, (size_t)count * sizeof *workers, 0);
    for (lua_Integer i = 0; i < count; i++) {
        workers[i] = (worker){.locks = &shared, .thread = lua_newthread(L)};
        lua_pushvalue(L, 2);
        lua_pushinteger(L, i + 1);
        lua_xmove(L, workers[i].thread, 2);
    }
    wf_error err;
    lua_Integer started = 0;
    while (started < count && wf_thread_start(&workers[started].id, work, &workers[started], &err) == 0)
        started++;
    for (lua_Integer i = 0; i < started; i++)
        pthread_join(workers[i].id, NULL);
    for (lua_Integer i = 0; i < started; i++) {
        if (workers[i].status != LUA_OK) {
            lua_xmove(workers[i].thread, L, 1);
            return lua_error(L);
        }
    }
    if (started < count)
        return luaL_error(L, "%s", err.message);
    return 0;
}

bool wfl_is_worker(void)
{
    return self != NULL;
}

void wfl_take_step(void)
{
    if (!self)
        return;
    if (!self->step_depth)
        pthread_mutex_lock(&self->locks->step);
    self->step_depth++;
}

void wfl_leave_step(void)
{
    if (!self || !self->step_depth)
        return;
    self->step_depth--;
    if (!self->step_depth)
        pthread_mutex_unlock(&self->locks->step);
}

static bool take_command(void *run, wf_span line, bool whole)
{
    wfl_take_step();
    bool taken = wf_step_take_command(run, line, whole);
    wfl_leave_step();
    return taken;
}

void wfl_pause(wf_stream *output)
{
    /* Deeper, a finaliser has interrupted another primitive, which still needs the step. */
    if (!self || self->step_depth != 1)
        return;
    if (output)
        output->on_line = take_command;
    self->paused = true;
    wfl_leave_step();
    pthread_mutex_unlock(&self->locks->lua);
}

bool wfl_rejoin(wf_script *script)
{
    if (!self || !self->paused)
        return true;
    self->paused = false;
    wfl_release(script); /* the worker that has the state may be stuck */
    pthread_mutex_lock(&self->locks->lua);
    return wfl_acquire(script) != NULL;
}

void wfl_bind_worker(const wf_value *env, const char *label)
{
    if (!self)
        return;
    if (env)
        self->env = env;
    self->label = label;
}

const wf_value *wfl_worker_env(void)
{
    return self ? self->env : NULL;
}

const char *wfl_worker_label(void)
{
    return self ? self->label : NULL;
}
