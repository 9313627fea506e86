/* require("wfrun") for a stock Lua 5.4, on wfrun.h alone. docs/lua-module.md describes it. options.c reads
 * its table of options, and module.lua has its types for editors.
 *
 * A userdata owns whatever the library hands out before any call that can raise. */
#include "options.h"

#include <string.h>

#define RUN "wfrun.Run"

/* How long Lua's hooks may have to wait, such as the one by which its interpreter answers Ctrl-C. */
enum { HOOK_DELAY_MS = 100 };

/* A run, or what a check or plan needs while it lasts. Its user value is the queue of events. */
typedef struct handle {
    wf_engine *engine;
    wf_run *run;
    wf_value *value;
    wf_verdict verdict;
    lua_Integer queued, taken;
    bool is_ending;    /* "run.end" has come, so the verdict is about to */
    lua_State *caller; /* while the library may deliver events; the handle is then at index 1 */
    bool has_raised;   /* an error from delivering one is on the caller's stack */
} handle;

static void push_value(lua_State *L, const wf_value *value)
{
    luaL_checkstack(L, 3, NULL);
    wf_type type = wf_value_type(value);
    lua_Integer whole;
    if (type == WF_TYPE_BOOLEAN) {
        lua_pushboolean(L, wf_value_truthy(value));
    } else if (type == WF_TYPE_NUMBER) {
        double number = wf_value_number(value);
        if (lua_numbertointeger(number, &whole) && (double)whole == number)
            lua_pushinteger(L, whole);
        else
            lua_pushnumber(L, number);
    } else if (type == WF_TYPE_STRING) {
        lua_pushlstring(L, wf_value_text(value), wf_value_length(value));
    } else if (type == WF_TYPE_NULL) {
        lua_pushnil(L);
    } else {
        lua_newtable(L);
        for (size_t i = 0; i < wf_value_count(value); i++) {
            if (type == WF_TYPE_OBJECT)
                lua_pushstring(L, wf_value_key(value, i));
            else
                lua_pushinteger(L, (lua_Integer)i + 1);
            push_value(L, wf_value_at(value, i));
            lua_rawset(L, -3);
        }
    }
}

/* Takes (handle, event), and adds a copy of the event to the handle's queue. */
static int enqueue(lua_State *L)
{
    handle *self = lua_touserdata(L, 1);
    lua_getiuservalue(L, 1, 1);
    push_value(L, lua_touserdata(L, 2));
    lua_rawseti(L, -2, self->queued + 1);
    self->queued++;
    return 0;
}

/* Queues an event. No error may jump through the library, so end_library_call raises it afterwards. */
static int on_event(const wf_value *event, void *user)
{
    handle *self = user;
    if (!self->caller || self->has_raised)
        return 1;
    if (strcmp(wf_value_text(wf_value_get(event, "type")), "run.end") == 0)
        self->is_ending = true;
    lua_pushcfunction(self->caller, enqueue);
    lua_pushvalue(self->caller, 1);
    lua_pushlightuserdata(self->caller, (void *)event);
    self->has_raised = lua_pcall(self->caller, 2, 0, 0) != LUA_OK;
    return self->has_raised;
}

/* Ends a call in which the library may have delivered events, and raises the error that one
 * of those caused. */
static void end_library_call(lua_State *L, handle *self)
{
    self->caller = NULL;
    if (self->has_raised) {
        self->has_raised = false;
        lua_error(L);
    }
}

static void check_status(lua_State *L, int status, const wf_error *err)
{
    if (status < 0)
        luaL_error(L, "wfrun: %s", err->message);
}

/* Gives a field of the event on top of the stack, as text that lives as long as the event; "" if
 * it has none. */
static const char *text_at(lua_State *L, const char *key)
{
    const char *text = lua_getfield(L, -1, key) == LUA_TSTRING ? lua_tostring(L, -1) : "";
    lua_pop(L, 1);
    return text;
}

static lua_Integer integer_at(lua_State *L, const char *key)
{
    lua_getfield(L, -1, key);
    lua_Integer number = lua_tointeger(L, -1);
    lua_pop(L, 1);
    return number;
}

/* Pushes a list of the queued "fault" events, and then a text with a line for each that is an error. */
static void push_diagnostics(lua_State *L, const handle *self)
{
    lua_newtable(L);
    int list = lua_gettop(L);
    lua_pushliteral(L, "");
    int lines = lua_gettop(L);
    lua_getiuservalue(L, 1, 1);
    int queue = lua_gettop(L);
    for (lua_Integer i = 1; i <= self->queued; i++) {
        lua_rawgeti(L, queue, i);
        if (strcmp(text_at(L, "severity"), "error") == 0) {
            lua_pushfstring(L, "%s\n%s:%I:%I: %s", lua_tostring(L, lines), text_at(L, "file"),
                            integer_at(L, "line"), integer_at(L, "column"), text_at(L, "message"));
            lua_replace(L, lines);
        }
        if (strcmp(text_at(L, "type"), "fault") == 0)
            lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1);
        lua_settop(L, queue);
    }
    lua_pop(L, 1);
}

/* Ends a call that loaded a workflow. The library's message leaves the diagnostics to their events. */
static void check_loaded(lua_State *L, handle *self, int status, const wf_error *err)
{
    end_library_call(L, self);
    if (status == WF_OK)
        return;
    push_diagnostics(L, self);
    luaL_error(L, "wfrun: %s%s", err->message, lua_tostring(L, -1));
}

/* Reads the arguments (path, options), and puts a handle with an engine below them. */
static handle *begin(lua_State *L, const char **path, module_options *options)
{
    *path = module_check_text(L, 1, "the workflow's path");
    lua_settop(L, 2);
    handle *self = lua_newuserdatauv(L, sizeof *self, 1);
    *self = (handle){0};
    luaL_setmetatable(L, RUN);
    lua_newtable(L);
    lua_setiuservalue(L, -2, 1);
    lua_insert(L, 1);
    module_read_options(options, L, 3);
    options->run.on_event = on_event;
    options->run.user = self;
    wf_error err;
    check_status(L, wf_engine_new(&self->engine, &options->engine, &err), &err);
    return self;
}

static void release(handle *self)
{
    wf_run_free(self->run);
    wf_value_free(self->value);
    wf_engine_free(self->engine);
    self->run = NULL;
    self->value = NULL;
    self->engine = NULL;
}

static int module_check(lua_State *L)
{
    const char *path;
    module_options options;
    wf_error err;
    handle *self = begin(L, &path, &options);
    lua_toclose(L, 1);
    self->caller = L;
    int status = wf_check(self->engine, path, &options.run, &err);
    end_library_call(L, self);
    lua_pushboolean(L, status == WF_OK);
    push_diagnostics(L, self);
    if (status != WF_EINVAL || !lua_rawlen(L, -1))
        check_status(L, status, &err);
    lua_pop(L, 1);
    return 2;
}

static int module_plan(lua_State *L)
{
    const char *path;
    module_options options;
    wf_error err;
    handle *self = begin(L, &path, &options);
    lua_toclose(L, 1);
    self->caller = L;
    check_loaded(L, self, wf_plan(&self->value, self->engine, path, &options.run, &err), &err);
    push_value(L, self->value);
    return 1;
}

static int module_run(lua_State *L)
{
    const char *path;
    module_options options;
    wf_error err;
    handle *self = begin(L, &path, &options);
    self->caller = L;
    int status = wf_run_new(&self->run, self->engine, path, &options.run, &err);
    if (status == WF_OK)
        status = wf_run_start(self->run, &err);
    if (status == WF_OK) /* the first dispatch starts the jobs */
        status = wf_run_dispatch(&self->verdict, self->run, 0, &err);
    if (status < 0 || self->has_raised)
        release(self);
    check_loaded(L, self, status, &err);
    lua_settop(L, 1);
    return 1;
}

/* Gives the handle at index 1, unless it is delivering events: a finalizer or a hook can reach it then. */
static handle *check_idle(lua_State *L)
{
    handle *self = luaL_checkudata(L, 1, RUN);
    if (self->caller)
        luaL_error(L, "wfrun: the run is busy");
    return self;
}

static handle *check_open(lua_State *L)
{
    handle *self = check_idle(L);
    if (!self->run)
        luaL_error(L, "wfrun: the run is closed");
    return self;
}

static int do_nothing(lua_State *L)
{
    (void)L;
    return 0;
}

/* Returns the next event, or nothing after the last. "run.end" waits for the verdict, so that whoever has
 * read it can extract. */
static int next_event(lua_State *L)
{
    handle *self = check_open(L);
    while (self->verdict == WF_RUNNING && (self->taken == self->queued || self->is_ending)) {
        wf_error err;
        self->caller = L;
        int status = wf_run_dispatch(&self->verdict, self->run, HOOK_DELAY_MS, &err);
        end_library_call(L, self);
        check_status(L, status, &err);
        lua_pushcfunction(L, do_nothing); /* a call is where a hook gets its turn */
        lua_call(L, 0, 0);
        check_open(L);
    }
    if (self->taken == self->queued)
        return 0;
    lua_getiuservalue(L, 1, 1);
    self->taken++;
    lua_rawgeti(L, -1, self->taken);
    lua_pushnil(L);
    lua_rawseti(L, -3, self->taken);
    if (self->taken == self->queued) {
        self->taken = 0;
        self->queued = 0;
    }
    return 1;
}

static int call_next_event(lua_State *L)
{
    lua_settop(L, 0);
    lua_pushvalue(L, lua_upvalueindex(1));
    return next_event(L);
}

static int run_events(lua_State *L)
{
    check_open(L);
    lua_settop(L, 1);
    lua_pushcclosure(L, call_next_event, 1);
    return 1;
}

static int run_result(lua_State *L)
{
    handle *self = check_open(L);
    wf_error err;
    while (next_event(L))
        lua_settop(L, 1);
    if (!self->value)
        check_status(L, wf_run_result(&self->value, self->run, &err), &err);
    push_value(L, self->value);
    lua_pushboolean(L, self->verdict == WF_PASSED);
    lua_setfield(L, -2, "passed");
    return 1;
}

static int run_extract(lua_State *L)
{
    handle *self = check_open(L);
    wf_error err;
    const char *name = module_check_text(L, 2, "the artifact's name");
    check_status(L, wf_run_extract(self->run, name, module_check_text(L, 3, "the folder"), &err), &err);
    return 0;
}

static int run_cancel(lua_State *L)
{
    const handle *self = luaL_checkudata(L, 1, RUN);
    wf_run_cancel(self->run, NULL);
    return 0;
}

static int run_close(lua_State *L)
{
    release(check_idle(L));
    return 0;
}

WF_API int luaopen_wfrun(lua_State *L);

int luaopen_wfrun(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"check", module_check}, {"plan", module_plan}, {"run", module_run}, {0}};
    static const luaL_Reg methods[] = {{"events", run_events},   {"result", run_result},
                                       {"extract", run_extract}, {"cancel", run_cancel},
                                       {"close", run_close},     {0}};
    static const luaL_Reg endings[] = {{"__close", run_close}, {"__gc", run_close}, {0}};
    luaL_newmetatable(L, RUN);
    luaL_setfuncs(L, endings, 0);
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    luaL_newlib(L, functions);
    lua_pushstring(L, wf_version());
    lua_setfield(L, -2, "version");
    return 1;
}
