#include "options.h"

#include <stdlib.h>
#include <string.h>

/* The kind of Lua value that an option takes. */
typedef enum shape {
    TEXT,
    LIST,    /* a string, or a list of them */
    PAIRS,   /* the same, and NAME = value for "NAME=value" */
    NUMBERS, /* a whole number, or a list of them */
    SWITCH,
    COUNT,
    SECONDS
} shape;

typedef struct option {
    const char *name;
    shape shape;
    size_t offset;
} option;

/* clang-format off */
#define ENGINE(name, shape) {#name, shape, offsetof(module_options, engine.name)}
#define RUN(name, shape) {#name, shape, offsetof(module_options, run.name)}
static const option options[] = {
    ENGINE(directory, TEXT), ENGINE(environment, PAIRS), ENGINE(program, TEXT),
    RUN(text, TEXT), RUN(jobs, LIST), RUN(matrix, PAIRS), RUN(event, TEXT), RUN(payload_file, TEXT), RUN(ref, TEXT),
    RUN(inputs, PAIRS), RUN(env, PAIRS), RUN(vars, PAIRS), RUN(secrets, PAIRS), RUN(inherit_env, SWITCH),
    RUN(input_files, LIST), RUN(env_files, LIST), RUN(var_files, LIST), RUN(secret_files, LIST),
    RUN(actions, PAIRS), RUN(stubs, LIST), RUN(allow, LIST), RUN(isolation, TEXT), RUN(parallel, COUNT),
    RUN(strict, SWITCH), RUN(devices, PAIRS), RUN(monitor_seconds, SECONDS), RUN(engine, TEXT),
    RUN(platforms, PAIRS), RUN(mounts, LIST), RUN(offline, SWITCH), RUN(publish, SWITCH), RUN(no_publish, SWITCH), RUN(ignore_filters, SWITCH),
    RUN(executor, TEXT), RUN(environments, LIST), RUN(shares, LIST), RUN(host_ports, NUMBERS), RUN(warm, SWITCH),
    RUN(tests, LIST), {0},
};
/* clang-format on */

/* Raises unless `holds`, saying that the value at `index` is not what is `wanted`. */
static void expect(lua_State *L, bool holds, int index, const char *what, const char *wanted)
{
    if (holds)
        return;
    if (lua_isnoneornil(L, index))
        luaL_error(L, "wfrun: %s must be %s, not nil", what, wanted);
    else
        luaL_error(L, "wfrun: %s must be %s, not this %s", what, wanted, luaL_typename(L, index));
}

const char *module_check_text(lua_State *L, int index, const char *what)
{
    size_t length;
    expect(L, lua_type(L, index) == LUA_TSTRING, index, what, "a string");
    const char *text = lua_tolstring(L, index, &length);
    if (strlen(text) != length)
        luaL_error(L, "wfrun: %s must not hold a NUL byte", what);
    return text;
}

/* Moves the top of the stack into the table `owner`. */
static void keep(lua_State *L, int owner)
{
    lua_rawseti(L, owner, (lua_Integer)lua_rawlen(L, owner) + 1);
}

/* Pops a string, and gives its text, which the table `owner` keeps. */
static const char *keep_text(lua_State *L, int owner, const char *what)
{
    const char *text = module_check_text(L, -1, what);
    keep(L, owner);
    return text;
}

/* Pops the value of a key and value, and gives "KEY=value", which the table `owner` keeps. */
static const char *keep_pair(lua_State *L, int owner, const char *what)
{
    const char *name = module_check_text(L, -2, what);
    if (!*name || strchr(name, '='))
        luaL_error(L, "wfrun: '%s' in %s is no name", name, what);
    if (!lua_isstring(L, -1) && !lua_isboolean(L, -1))
        luaL_error(L, "wfrun: '%s' in %s must be a string, number or boolean", name, what);
    lua_pushfstring(L, "%s=", name);
    luaL_tolstring(L, -2, NULL);
    lua_concat(L, 2);
    lua_remove(L, -2);
    return keep_text(L, owner, what);
}

static int by_bytes(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Makes room for `count` strings and a NULL, which the table `owner` keeps. */
static const char **new_list(lua_State *L, int owner, size_t count)
{
    const char **list = lua_newuserdatauv(L, (count + 1) * sizeof *list, 0);
    keep(L, owner);
    return list;
}

/* Reads the string on top of the stack as a list of one. */
static const char **read_single(lua_State *L, int owner, const char *what)
{
    const char **list = new_list(L, owner, 1);
    list[0] = keep_text(L, owner, what);
    list[1] = NULL;
    return list;
}

/* Reads the table or string on top of the stack: the items in their order, and then the pairs, sorted because
 * Lua's order is by chance. */
static const char **read_list(lua_State *L, int owner, const char *what, bool with_pairs)
{
    int table = lua_gettop(L);
    if (lua_type(L, table) == LUA_TSTRING)
        return read_single(L, owner, what);
    expect(L, lua_istable(L, table), table, what, "a table or a string");
    size_t items = lua_rawlen(L, table);
    size_t room = 0;
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1))
        room++;
    if (items > room)
        items = room;
    const char **list = new_list(L, owner, room);
    lua_pushfstring(L, "an item of %s", what);
    const char *item = keep_text(L, owner, what);
    for (size_t i = 0; i < items; i++) {
        lua_rawgeti(L, table, (lua_Integer)i + 1);
        list[i] = keep_text(L, owner, item);
    }
    size_t count = items;
    lua_pushnil(L);
    while (count < room && lua_next(L, table)) {
        if (lua_isinteger(L, -2) && (lua_Unsigned)lua_tointeger(L, -2) - 1 < items)
            lua_pop(L, 1);
        else if (with_pairs && lua_type(L, -2) == LUA_TSTRING)
            list[count++] = keep_pair(L, owner, what);
        else
            luaL_error(L, "wfrun: %s has the key '%s', but is a list", what, luaL_tolstring(L, -2, NULL));
    }
    qsort(list + items, count - items, sizeof *list, by_bytes);
    list[count] = NULL;
    return list;
}

/* Replaces the whole number or list of them on top of the stack by a list of strings. */
static void spell_numbers(lua_State *L, const char *what)
{
    if (!lua_istable(L, -1)) {
        lua_newtable(L);
        lua_insert(L, -2);
        lua_rawseti(L, -2, 1);
    }
    int numbers = lua_gettop(L);
    lua_newtable(L);
    for (lua_pushnil(L); lua_next(L, numbers); lua_pop(L, 1)) {
        int is_whole;
        lua_Integer number = lua_tointegerx(L, -1, &is_whole);
        expect(L, is_whole, -1, what, "a whole number or a list of them");
        lua_pushvalue(L, -2);
        lua_pushfstring(L, "%I", number);
        lua_rawset(L, numbers + 1);
    }
    lua_replace(L, numbers);
}

/* Reads the value on top of the stack into an option's field. */
static void read_option(void *field, lua_State *L, int owner, const option *known)
{
    const char *what = lua_pushfstring(L, "the option '%s'", known->name);
    lua_insert(L, -2);
    switch (known->shape) {
    case TEXT:
        *(const char **)field = keep_text(L, owner, what);
        break;
    case LIST:
    case PAIRS:
        *(const char *const **)field = read_list(L, owner, what, known->shape == PAIRS);
        break;
    case NUMBERS:
        spell_numbers(L, what);
        *(const char *const **)field = read_list(L, owner, what, false);
        break;
    case SWITCH:
        expect(L, lua_isboolean(L, -1), -1, what, "a boolean");
        *(bool *)field = lua_toboolean(L, -1);
        break;
    case COUNT:
        expect(L,
               lua_type(L, -1) == LUA_TNUMBER && lua_tointeger(L, -1) > 0 && lua_tointeger(L, -1) <= INT_MAX,
               -1, what, "a whole number from 1");
        *(unsigned *)field = (unsigned)lua_tointeger(L, -1);
        break;
    case SECONDS:
        expect(L, lua_type(L, -1) == LUA_TNUMBER && lua_tonumber(L, -1) > 0, -1, what, "a number above 0");
        *(double *)field = lua_tonumber(L, -1);
        break;
    }
}

void module_read_options(module_options *out, lua_State *L, int index)
{
    *out = (module_options){.engine.version = WF_ENGINE_OPTIONS_VERSION, .run.version = WF_OPTIONS_VERSION};
    lua_newtable(L);
    int owner = lua_gettop(L);
    if (lua_isnil(L, index))
        return;
    expect(L, lua_istable(L, index), index, "the options", "a table");
    for (lua_pushnil(L); lua_next(L, index); lua_settop(L, owner + 1)) {
        const char *name = module_check_text(L, -2, "an option's name");
        const option *known = options;
        while (known->name && strcmp(known->name, name) != 0)
            known++;
        if (!known->name)
            luaL_error(L, "wfrun: there is no option '%s'", name);
        read_option((char *)out + known->offset, L, owner, known);
    }
}
