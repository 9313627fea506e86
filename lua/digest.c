#include "lua/digest.h"

#include "base/digest.h"

#include <stdlib.h>

enum { MAX_DEPTH = 150 };

/* A walk through the values that a function can reach. */
typedef struct walk {
    lua_State *L;
    wf_hasher hasher;
    int seen; /* the index of a table: table or function -> its stand-in or number */
    lua_Integer count;
    int depth;
} walk;

static void add_value(walk *self);

static void add_number(walk *self, int64_t number)
{
    wf_hasher_add(&self->hasher, &number, sizeof number);
}

static void add_text(walk *self, const char *text, size_t length)
{
    add_number(self, (int64_t)length);
    wf_hasher_add(&self->hasher, text, length);
}

static int add_code(lua_State *L, const void *bytes, size_t length, void *self)
{
    (void)L;
    wf_hasher_add(&((walk *)self)->hasher, bytes, length);
    return 0;
}

/* Gives a C function's distance from a function of the same library, which is the same in every process. */
static int64_t offset_of(lua_CFunction function)
{
    int64_t in_lua = (intptr_t)function - (intptr_t)lua_gettop;
    int64_t in_wfrun = (intptr_t)function - (intptr_t)add_value;
    return llabs(in_lua) < llabs(in_wfrun) ? in_lua : in_wfrun;
}

static bool is_own_function(lua_State *L, int index)
{
    lua_Debug defined;
    if (!lua_isfunction(L, index))
        return false;
    lua_pushvalue(L, index);
    lua_getinfo(L, ">S", &defined);
    return wf_starts_with(defined.source, "@stdlib/");
}

static void add_function(walk *self, int function)
{
    lua_State *L = self->L;
    if (lua_iscfunction(L, function)) {
        add_number(self, offset_of(lua_tocfunction(L, function)));
        return;
    }
    lua_pushvalue(L, function);
    lua_dump(L, add_code, self, true);
    lua_pop(L, 1);
    bool is_ours = is_own_function(L, function); /* and so uses none of the user's globals */
    const char *name;
    for (int i = 1; (name = lua_getupvalue(L, function, i)); i++) {
        if (is_ours && wf_streq(name, "_ENV"))
            lua_pop(L, 1);
        else
            add_value(self);
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const wf_span *)a)->ptr, ((const wf_span *)b)->ptr);
}

/* Pushes a table of a table's keys, each under a name by which they can be sorted, and gives their number. A
 * key that is no plain value is named by its address, which only makes the digest differ more often. */
static size_t push_named_keys(lua_State *L, int table)
{
    size_t count = 0;
    lua_newtable(L);
    for (lua_pushnil(L); lua_next(L, table); count++) {
        lua_pop(L, 1);
        int key = lua_gettop(L);
        lua_pushstring(L, luaL_typename(L, key));
        if (lua_isstring(L, key))
            lua_pushvalue(L, key);
        else
            lua_pushfstring(L, "%d%p", lua_toboolean(L, key), lua_topointer(L, key));
        lua_concat(L, 2);
        lua_pushvalue(L, key);
        lua_rawset(L, key - 1);
    }
    return count;
}

static void add_table(walk *self, int table)
{
    lua_State *L = self->L;
    size_t count = push_named_keys(L, table);
    int keys = lua_gettop(L);
    wf_span *names = lua_newuserdatauv(L, count * sizeof *names, 0);
    count = 0;
    for (lua_pushnil(L); lua_next(L, keys); count++) {
        lua_pop(L, 1);
        names[count].ptr = lua_tolstring(L, -1, &names[count].len);
    }
    qsort(names, count, sizeof *names, compare_names);
    add_number(self, (int64_t)count);
    for (size_t i = 0; i < count; i++) {
        lua_pushlstring(L, names[i].ptr, names[i].len);
        lua_rawget(L, keys);
        lua_pushvalue(L, -1);
        add_value(self);
        lua_rawget(L, table);
        add_value(self);
    }
    if (lua_getmetatable(L, table))
        add_value(self);
}

/* Adds a table or function the first time that it is met, and afterwards only its number. */
static void add_object(walk *self, int object)
{
    lua_State *L = self->L;
    lua_pushvalue(L, object);
    if (lua_rawget(L, self->seen) != LUA_TNIL) {
        add_value(self);
        return;
    }
    lua_pushvalue(L, object);
    lua_pushinteger(L, ++self->count);
    lua_rawset(L, self->seen);
    if (self->depth > MAX_DEPTH)
        add_number(self, wf_wall_time()); /* what is not looked at counts as changed */
    else if (lua_istable(L, object))
        add_table(self, object);
    else
        add_function(self, object);
}

/* Adds the value on top of the stack, and pops it. */
static void add_value(walk *self)
{
    lua_State *L = self->L;
    int value = lua_gettop(L);
    luaL_checkstack(L, 12, NULL);
    add_number(self, lua_type(L, value));
    self->depth++;
    if (lua_istable(L, value) || lua_isfunction(L, value)) {
        add_object(self, value);
    } else if (lua_type(L, value) == LUA_TSTRING) {
        add_text(self, lua_tostring(L, value), lua_rawlen(L, value));
    } else if (lua_isinteger(L, value)) {
        add_number(self, lua_tointeger(L, value));
    } else if (lua_isnumber(L, value)) {
        lua_Number number = lua_tonumber(L, value);
        add_text(self, (const char *)&number, sizeof number);
    } else {
        add_number(self, lua_toboolean(L, value));
    }
    self->depth--;
    lua_settop(L, value - 1);
}

/* Pushes a table of the name of one of the stdlib's modules, and of what a user may have put in it: any
 * member but its own functions and its tables. */
static void push_additions(lua_State *L, int name, int module)
{
    lua_newtable(L);
    lua_pushvalue(L, name);
    lua_rawseti(L, -2, 0);
    if (!lua_istable(L, module))
        return;
    for (lua_pushnil(L); lua_next(L, module); lua_pop(L, 1)) {
        if (lua_istable(L, -1) || lua_iscfunction(L, -1) || is_own_function(L, -1))
            continue;
        lua_pushvalue(L, -2);
        lua_pushvalue(L, -2);
        lua_rawset(L, -5);
    }
}

/* Pushes a table that has a stand-in for each of the stdlib's modules. They change only with wfrun itself. */
static void push_own_modules(lua_State *L)
{
    lua_newtable(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    for (lua_pushnil(L); lua_next(L, -2);) {
        const char *name = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
        if (wf_streq(name, "wfrun") || wf_starts_with(name, "wfrun.")) {
            push_additions(L, lua_absindex(L, -2), lua_absindex(L, -1));
            lua_rawset(L, -5);
        } else {
            lua_pop(L, 1);
        }
    }
    lua_pop(L, 1);
}

const char *wfl_function_digest(lua_State *L, int index, wf_arena *arena)
{
    index = lua_absindex(L, index);
    luaL_checkstack(L, 12, NULL);
    push_own_modules(L);
    walk self = {.L = L, .seen = lua_gettop(L)};
    wf_hasher_start(&self.hasher);
    lua_pushvalue(L, index);
    add_value(&self);
    lua_pop(L, 1);
    wf_digest digest = wf_hasher_finish(&self.hasher);
    return wf_strdup(arena, digest.hex);
}
