#include "lua/json.h"

#include "base/json.h"
#include "lua/bind/bindings.h"
#include "lua/values.h"

#define SCRATCH "wfrun.json.scratch"

/* The memory of one call. Lua owns it, so that it is freed also when the call raises. */
typedef struct scratch {
    wf_arena arena;
    wf_buf text;
} scratch;

static int free_scratch(lua_State *L)
{
    scratch *memory = luaL_checkudata(L, 1, SCRATCH);
    if (memory->arena.failed || memory->text.failed)
        atomic_store(&wfl_script_of(L)->out_of_memory, true);
    wf_arena_free(&memory->arena);
    wf_buf_free(&memory->text);
    *memory = (scratch){0};
    return 0;
}

/* Pushes empty memory, which is freed when the running C function ends. */
static scratch *push_scratch(lua_State *L)
{
    static const luaL_Reg methods[] = {{"__close", free_scratch}, {"__gc", free_scratch}, {0}};
    scratch *memory = lua_newuserdatauv(L, sizeof *memory, 0);
    *memory = (scratch){0};
    luaL_newmetatable(L, SCRATCH);
    luaL_setfuncs(L, methods, 0);
    lua_setmetatable(L, -2);
    lua_toclose(L, -1);
    return memory;
}

static int return_failure(lua_State *L, const wf_error *err)
{
    lua_pushnil(L);
    lua_pushstring(L, err->message);
    return 2;
}

/* (text) -> its value, or nil and a message */
static int decode(lua_State *L)
{
    size_t length;
    const char *bytes = luaL_checklstring(L, 1, &length);
    scratch *memory = push_scratch(L);
    wf_error err;
    wf_buf_add(&memory->text, bytes, length);
    if (wf_decode_text(&memory->text, &err) < 0 || wf_buf_check(&memory->text, &err) < 0)
        return return_failure(L, &err);
    const wf_value *value;
    wf_span text = {wf_buf_text(&memory->text), memory->text.len};
    if (wf_json_parse(&value, &memory->arena, text, WF_JSON_EXACT_KEYS | WF_JSON_LOSSLESS, &err) < 0)
        return return_failure(L, &err);
    wfl_push_json(L, value);
    return 1;
}

/* Notes for a warm run that a part of a context is being written. */
static void note_view(void *script, const char *path)
{
    wfl_invocation *invocation = wfl_acquire(script);
    if (!invocation)
        return;
    wfl_note_read(&(wfl_call){.step = wfl_running_step(invocation)}, path);
    wfl_release(script);
}

/* (value, indents) -> its JSON, or nil and a message */
static int encode(lua_State *L)
{
    unsigned flags = WF_JSON_LOSSLESS | (lua_toboolean(L, 2) ? WF_JSON_INDENT : 0);
    lua_settop(L, 1);
    scratch *memory = push_scratch(L);
    wf_diagnostics diagnostics = {.arena = &memory->arena};
    wfl_reading reading = {
        .diagnostics = &diagnostics, .is_json = true, .on_view = note_view, .user = wfl_script_of(L)};
    const wf_value *value = wfl_read_value(L, 1, &reading, (wf_pos){0});
    wf_error err;
    if (wf_arena_check(&memory->arena, &err) < 0)
        return return_failure(L, &err);
    if (diagnostics.errors) {
        wf_error_set(&err, WF_EINVAL, "%s", wf_text_at(wf_value_at(diagnostics.list, 0), "message"));
        return return_failure(L, &err);
    }
    wf_json_write(&memory->text, value, flags);
    if (wf_buf_check(&memory->text, &err) < 0)
        return return_failure(L, &err);
    lua_pushlstring(L, wf_buf_text(&memory->text), memory->text.len);
    return 1;
}

void wfl_add_json_functions(lua_State *L)
{
    static const luaL_Reg functions[] = {{"json_decode", decode}, {"json_encode", encode}, {0}};
    luaL_setfuncs(L, functions, 0);
}
