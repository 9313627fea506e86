#include "lua/bind/bindings.h"

#include "job/actions/extension.h"
#include "lua/scripting.h"
#include "lua/values.h"
#include "lua/workers.h"

const wf_schema wfl_lines_schema = {.kinds = WF_IS_STRING | WF_IS_LIST, .item = &wf_string_schema};

/* What call_primitive shares with its protected part. */
typedef struct primitive_call {
    const wfl_primitive *primitive;
    wfl_call call;
    int status;
} primitive_call;

void wfl_note_read(void *user, const char *path)
{
    const wfl_call *call = user;
    /* What a built-in action reads follows from the run's flags and the job's inputs. */
    if (wf_step_warm(call->step) && !wf_step_is_builtin(call->step))
        wf_warm_note_value(wf_step_warm(call->step), path);
}

/* Copies the arguments from the stack index `first` on into call->args, and checks them. */
static int read_arguments(lua_State *L, int first, const wfl_primitive *primitive, wfl_call *call)
{
    wf_diagnostics diagnostics = {.arena = call->arena};
    wfl_reading reading = {.diagnostics = &diagnostics, .on_view = wfl_note_read, .user = call};
    wf_value *given = wf_map(call->arena);
    wf_field fields[WFL_MAX_VALUES + 1] = {0};
    int count = 0;
    for (; count < WFL_MAX_VALUES && primitive->parameters[count].name; count++) {
        fields[count] = primitive->parameters[count];
        if (!lua_isnoneornil(L, first + count))
            wf_set(call->arena, given, fields[count].name,
                   wfl_read_value(L, first + count, &reading, (wf_pos){0}));
        else if (fields[count].flags & WF_REQUIRED)
            return wf_fail(call->err, WF_EINVAL, "the argument '%s' is missing", fields[count].name);
    }
    wf_schema schema = {.kinds = WF_IS_MAPPING, .is_literal = true, .fields = fields};
    const wf_value *checked = given;
    if (!(primitive->flags & WFL_API))
        checked = wf_schema_check(&diagnostics, given, &schema, WF_LUA);
    WF_TRY(wf_arena_check(call->arena, call->err));
    if (diagnostics.errors)
        return wf_fail(call->err, WF_EINVAL, "%s", wf_text_at(wf_value_at(diagnostics.list, 0), "message"));
    for (int i = 0; i < count; i++)
        call->args[i] = wf_value_get(checked, fields[i].name);
    return WF_OK;
}

/* Checks a call and runs its primitive. The arguments start at the stack index 2, with ctx if it
 * is a method. */
static int invoke(lua_State *L, const wfl_primitive *primitive, wfl_call *call)
{
    bool method = primitive->flags & WFL_METHOD;
    if (method && (!lua_istable(L, 2) || luaL_getmetafield(L, 2, "__name") != LUA_TSTRING))
        return wf_fail(call->err, WF_EINVAL, "call it with a colon, as ctx:%s(...)", primitive->name);
    if (method)
        lua_pop(L, 1); /* the name */
    if (!call->invocation->session)
        return wf_fail(call->err, WF_EINVAL, "the job has ended");
    if ((primitive->flags & WFL_API) && !call->invocation->api_call)
        return wf_fail(call->err, WF_EINVAL, "it can be used only to answer a call to GitHub's API");
    if (!call->step && !(primitive->flags & (WFL_ANYWHERE | WFL_API)))
        return wf_fail(call->err, WF_EINVAL, "it can be used only in a step");
    if (primitive->run == wfl_call_host && lua_gettop(L) > 3)
        return wf_fail(call->err, WF_EINVAL, "it takes one argument; put several in a table");
    WF_TRY(read_arguments(L, method ? 3 : 2, primitive, call));
    if (method)
        wfl_flush(call->invocation);
    int status = primitive->run(call);
    if (!call->invocation || !wfl_rejoin(call->script)) {
        call->invocation = NULL;
        return wf_fail(call->err, WF_EINVAL, "abandoned");
    }
    /* A failed arena reads as empty, so it is the true cause of whatever was then found missing. */
    if (status != WF_ESTOPPED)
        WF_TRY(wf_arena_check(call->arena, call->err));
    return status;
}

/* Runs a primitive and pushes its results. It is under lua_pcall, so that the caller can clean up after an
 * error. */
static int protected_part(lua_State *L)
{
    primitive_call *current = lua_touserdata(L, 1);
    current->status = invoke(L, current->primitive, &current->call);
    if (current->status < 0)
        return 0;
    int count = WFL_MAX_VALUES;
    while (count > 1 && !current->call.results[count - 1])
        count--;
    for (int i = 0; i < count; i++) {
        if (current->primitive->flags & WFL_API)
            wfl_push_json(L, current->call.results[i]);
        else
            wfl_push_value(L, current->call.results[i]);
    }
    return count;
}

/* Calls the primitive in the closure's upvalue from Lua. */
static int call_primitive(lua_State *L)
{
    const wfl_primitive *primitive = lua_touserdata(L, lua_upvalueindex(1));
    wf_script *script = wfl_script_of(L);
    wf_arena arena = {0};
    wf_error err;
    primitive_call current = {.primitive = primitive,
                              .call = {.script = script,
                                       .arena = &arena,
                                       .pos = wfl_user_position(L),
                                       .err = &err,
                                       .name = primitive->name}};
    lua_pushcfunction(L, protected_part);
    lua_pushlightuserdata(L, &current);
    lua_rotate(L, 1, 2);

    wfl_invocation *invocation = wfl_acquire(script);
    if (!invocation)
        return luaL_error(L, "abandoned");
    current.call.invocation = invocation;
    current.call.step = wfl_running_step(invocation);
    int status = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0);
    if (current.status == WF_ESTOPPED && wf_stop_check(invocation->stop))
        atomic_store(&script->interrupted, true);
    if (current.status == WF_ENOMEM || arena.failed)
        atomic_store(&script->out_of_memory, true);
    if (current.call.invocation)
        wfl_release(script);
    wf_arena_free(&arena);

    if (status != LUA_OK)
        return lua_error(L);
    if (current.status == 0)
        return lua_gettop(L);
    wf_pos pos = current.call.pos;
    if (!pos.file)
        lua_pushstring(L, err.message);
    else if (primitive->flags & WFL_METHOD)
        lua_pushfstring(L, "%s:%d: ctx:%s: %s", pos.file, pos.line, primitive->name, err.message);
    else
        lua_pushfstring(L, "%s:%d: %s", pos.file, pos.line, err.message);
    return lua_error(L);
}

/* Calls the constructor in the upvalue, and marks its result with the caller's position. Being a C function,
 * it sees its caller even in a tail call. */
static int call_located(lua_State *L)
{
    wf_pos pos = wfl_user_position(L);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, 1);
    wfl_mark_position(L, pos);
    return 1;
}

/* Wraps a constructor in call_located. */
static int make_located(lua_State *L)
{
    lua_settop(L, 1);
    lua_pushcclosure(L, call_located, 1);
    return 1;
}

/* Compiles a file's bytes, as loadfile would: (bytes, name) -> function, or nil and a message. */
static int compile(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    const char *file = luaL_checkstring(L, 2);
    const char *chunk_name = lua_pushfstring(L, "@%s", file);
    wf_buf source = {0};
    wf_error err;
    wf_buf_add(&source, text, length);
    bool is_decoded = wf_decode_text(&source, &err) >= 0 && wf_buf_check(&source, &err) >= 0;
    bool is_compiled = false;
    if (is_decoded) {
        const char *code = wf_buf_text(&source);
        size_t shebang = *code == '#' ? strcspn(code, "\n") : 0;
        is_compiled = luaL_loadbufferx(L, code + shebang, source.len - shebang, chunk_name, "t") == LUA_OK;
    }
    if (source.failed)
        atomic_store(&wfl_script_of(L)->out_of_memory, true);
    wf_buf_free(&source);
    if (is_compiled)
        return 1;
    if (!is_decoded)
        lua_pushfstring(L, "%s:1: %s", file, err.message);
    lua_pushnil(L);
    lua_insert(L, -2);
    return 2;
}

static int is_stopping(lua_State *L)
{
    const wf_script *script = wfl_script_of(L);
    lua_pushboolean(L, atomic_load(&script->interrupted) || script->exiting);
    return 1;
}

static const wfl_primitive *const lists[] = {
    wfl_command_primitives,   wfl_step_primitives,   wfl_cache_primitives,  wfl_artifact_primitives,
    wfl_checkout_primitives,  wfl_system_primitives, wfl_pool_primitives,   wfl_net_primitives,
    wfl_container_primitives, wfl_setup_primitives,  wfl_github_primitives, wfl_history_primitives};

int wfl_check_primitive_name(const char *name, wf_error *err)
{
    static const char letters[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    static const char keywords[] =
        "and break do else elseif end false for function goto if in local nil not or "
        "repeat return then true until while";
    if (!*name || name[strspn(name, letters)] || (*name >= '0' && *name <= '9') || wf_word_in(name, keywords))
        return wf_fail(err, WF_EINVAL, "a primitive's name must be a Lua name, not '%s'", name);
    /* This list must not grow, since a host may have any other name: its primitive then hides ours. */
    static const char taken[] =
        "github env inputs matrix needs steps secrets vars job runner strategy sh output setenv mask summary eval "
        "glob shard devices device container each defer cache_restore cache_save checkout upload download fetch http";
    if (wf_word_in(name, taken))
        return wf_fail(err, WF_EEXISTS, "ctx has '%s' already", name);
    return WF_OK;
}

/* Any value, with the case of its keys kept. */
static const wf_schema exact_schema = {.kinds = WF_IS_NULL | WF_IS_SCALAR | WF_IS_LIST | WF_IS_MAPPING,
                                       .case_sensitive = true,
                                       .rest = &exact_schema,
                                       .item = &exact_schema};

/* Adds the host's primitives to the table on top of the stack. Each lives in the state, which may outlast the
 * engine if it is abandoned. */
static void add_host_primitives(lua_State *L, const wf_extension *extension)
{
    for (; extension; extension = extension->next) {
        if (extension->is_action)
            continue;
        size_t size = strlen(extension->name) + 1;
        wfl_primitive *primitive = lua_newuserdatauv(L, sizeof *primitive + size, 0);
        *primitive = (wfl_primitive){.name = memcpy(primitive + 1, extension->name, size),
                                     .run = wfl_call_host,
                                     .flags = WFL_METHOD,
                                     .parameters = {{"argument", &exact_schema}}};
        lua_pushcclosure(L, call_primitive, 1);
        lua_setfield(L, -2, primitive->name);
    }
}

int wfl_open_core(lua_State *L)
{
    wf_session *session = lua_touserdata(L, 1);
    static const luaL_Reg functions[] = {{"checkpoint", wfl_raise_if_stopping}, {"compile", compile},
                                         {"is_stopping", is_stopping},          {"located", make_located},
                                         {"run_workers", wfl_run_workers},      {0}};
    lua_newtable(L);
    int module = lua_gettop(L);
    luaL_setfuncs(L, functions, 0);
    wfl_add_file_functions(L);
    wfl_push_json(L, NULL);
    lua_setfield(L, module, "null");
    lua_newtable(L);
    int methods = lua_gettop(L);
    for (size_t i = 0; i < WF_COUNT(lists); i++) {
        for (const wfl_primitive *primitive = lists[i]; primitive->name; primitive++) {
            lua_pushlightuserdata(L, (void *)primitive);
            lua_pushcclosure(L, call_primitive, 1);
            lua_setfield(L, (primitive->flags & WFL_METHOD) ? methods : module, primitive->name);
        }
    }
    lua_setfield(L, module, "methods");
    lua_newtable(L);
    add_host_primitives(L, wf_session_config(session)->extensions);
    lua_setfield(L, module, "host_methods");
    return 1;
}
