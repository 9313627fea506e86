/* require("wfrun") for a stock Lua 5.4, on wfrun.h alone. docs/lua-module.md describes it.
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

static int enqueue(lua_State *L)
{
    handle *h = lua_touserdata(L, 1);
    lua_getiuservalue(L, 1, 1);
    push_value(L, lua_touserdata(L, 2));
    lua_rawseti(L, -2, h->queued + 1);
    h->queued++;
    return 0;
}

/* No error may jump through the library, so `leave` raises it afterwards. */
static int on_event(const wf_value *event, void *user)
{
    handle *h = user;
    if (!h->caller || h->has_raised)
        return 1;
    h->is_ending |= strcmp(wf_value_text(wf_value_get(event, "type")), "run.end") == 0;
    lua_pushcfunction(h->caller, enqueue);
    lua_pushvalue(h->caller, 1);
    lua_pushlightuserdata(h->caller, (void *)event);
    h->has_raised = lua_pcall(h->caller, 2, 0, 0) != LUA_OK;
    return h->has_raised;
}

static void leave(lua_State *L, handle *h)
{
    h->caller = NULL;
    if (h->has_raised) {
        h->has_raised = false;
        lua_error(L);
    }
}

static void check_status(lua_State *L, int status, const wf_error *err)
{
    if (status < 0)
        luaL_error(L, "wfrun: %s", err->message);
}

/* The field of the event on top of the stack, as text that lives as long as the event; "" if it has none. */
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

/* Pushes a list of the queued faults, and then a text with a line for each that is an error. */
static void push_diagnostics(lua_State *L, const handle *h)
{
    lua_newtable(L);
    int list = lua_gettop(L), lines = list + 1, queue = list + 2;
    lua_pushliteral(L, "");
    lua_getiuservalue(L, 1, 1);
    for (lua_Integer i = 1; i <= h->queued; i++, lua_settop(L, queue)) {
        lua_rawgeti(L, queue, i);
        if (strcmp(text_at(L, "severity"), "error") == 0) {
            lua_pushfstring(L, "%s\n%s:%I:%I: %s", lua_tostring(L, lines), text_at(L, "file"),
                            integer_at(L, "line"), integer_at(L, "column"), text_at(L, "message"));
            lua_replace(L, lines);
        }
        if (strcmp(text_at(L, "type"), "fault") == 0)
            lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1);
    }
    lua_pop(L, 1);
}

/* Ends a call that loaded a workflow. The library's message leaves the faults to their events. */
static void check_loaded(lua_State *L, handle *h, int status, const wf_error *err)
{
    leave(L, h);
    if (status == WF_OK)
        return;
    push_diagnostics(L, h);
    luaL_error(L, "wfrun: %s%s", err->message, lua_tostring(L, -1));
}

/* Reads the arguments (path, options), and puts a handle with an engine below them. */
static handle *begin(lua_State *L, const char **path, module_options *options)
{
    *path = module_check_text(L, 1, "the workflow's path");
    lua_settop(L, 2);
    handle *h = lua_newuserdatauv(L, sizeof *h, 1);
    *h = (handle){0};
    luaL_setmetatable(L, RUN);
    lua_newtable(L);
    lua_setiuservalue(L, -2, 1);
    lua_insert(L, 1);
    module_read_options(options, L, 3);
    options->run.on_event = on_event;
    options->run.user = h;
    wf_error err;
    check_status(L, wf_engine_new(&h->engine, &options->engine, &err), &err);
    return h;
}

static void release(handle *h)
{
    wf_run_free(h->run);
    wf_value_free(h->value);
    wf_engine_free(h->engine);
    h->run = NULL;
    h->value = NULL;
    h->engine = NULL;
}

static int module_check(lua_State *L)
{
    const char *path;
    module_options options;
    wf_error err;
    handle *h = begin(L, &path, &options);
    lua_toclose(L, 1);
    h->caller = L;
    int status = wf_check(h->engine, path, &options.run, &err);
    leave(L, h);
    lua_pushboolean(L, status == WF_OK);
    push_diagnostics(L, h);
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
    handle *h = begin(L, &path, &options);
    lua_toclose(L, 1);
    h->caller = L;
    check_loaded(L, h, wf_plan(&h->value, h->engine, path, &options.run, &err), &err);
    push_value(L, h->value);
    return 1;
}

static int module_run(lua_State *L)
{
    const char *path;
    module_options options;
    wf_error err;
    handle *h = begin(L, &path, &options);
    h->caller = L;
    int status = wf_run_new(&h->run, h->engine, path, &options.run, &err);
    if (status == WF_OK)
        status = wf_run_start(h->run, &err);
    if (status == WF_OK) /* the first dispatch starts the jobs */
        status = wf_run_dispatch(&h->verdict, h->run, 0, &err);
    if (status < 0 || h->has_raised)
        release(h);
    check_loaded(L, h, status, &err);
    lua_settop(L, 1);
    return 1;
}

/* A finalizer or a hook can reach a run while it delivers events. */
static handle *check_idle(lua_State *L)
{
    handle *h = luaL_checkudata(L, 1, RUN);
    if (h->caller)
        luaL_error(L, "wfrun: the run is busy");
    return h;
}

static handle *check_open(lua_State *L)
{
    handle *h = check_idle(L);
    if (!h->run)
        luaL_error(L, "wfrun: the run is closed");
    return h;
}

static int nothing(lua_State *L)
{
    (void)L;
    return 0;
}

/* "run.end" waits for the verdict, so that whoever has read it can extract. */
static int next_event(lua_State *L)
{
    handle *h = check_open(L);
    while (h->verdict == WF_RUNNING && (h->taken == h->queued || h->is_ending)) {
        wf_error err;
        h->caller = L;
        int status = wf_run_dispatch(&h->verdict, h->run, HOOK_DELAY_MS, &err);
        leave(L, h);
        check_status(L, status, &err);
        lua_pushcfunction(L, nothing); /* a call is where a hook gets its turn */
        lua_call(L, 0, 0);
        check_open(L);
    }
    if (h->taken == h->queued)
        return 0;
    lua_getiuservalue(L, 1, 1);
    lua_rawgeti(L, -1, ++h->taken);
    lua_pushnil(L);
    lua_rawseti(L, -3, h->taken);
    if (h->taken == h->queued)
        h->taken = h->queued = 0;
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
    handle *h = check_open(L);
    wf_error err;
    while (next_event(L))
        lua_settop(L, 1);
    if (!h->value)
        check_status(L, wf_run_result(&h->value, h->run, &err), &err);
    push_value(L, h->value);
    lua_pushboolean(L, h->verdict == WF_PASSED);
    lua_setfield(L, -2, "passed");
    return 1;
}

static int run_extract(lua_State *L)
{
    handle *h = check_open(L);
    wf_error err;
    const char *name = module_check_text(L, 2, "the artifact's name");
    check_status(L, wf_run_extract(h->run, name, module_check_text(L, 3, "the folder"), &err), &err);
    return 0;
}

static int run_cancel(lua_State *L)
{
    const handle *h = luaL_checkudata(L, 1, RUN);
    wf_run_cancel(h->run, NULL);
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
