#include "lua/values.h"

#include "base/json.h"
#include "lua/digest.h"

#include <math.h>

/* The registry's weak table of positions: table -> "LINE:FILE". */
#define POSITIONS "wfrun.positions"

void wfl_mark_position(lua_State *L, wf_pos pos)
{
    if (!lua_istable(L, -1) || !pos.file)
        return;
    if (!luaL_getsubtable(L, LUA_REGISTRYINDEX, POSITIONS)) {
        lua_createtable(L, 0, 1);
        lua_pushliteral(L, "k");
        lua_setfield(L, -2, "__mode");
        lua_setmetatable(L, -2);
    }
    lua_pushvalue(L, -2);
    lua_pushfstring(L, "%d:%s", pos.line, pos.file);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

/* Gives the position that a table is marked with, or `otherwise`. */
static wf_pos position_of(lua_State *L, int table, wf_arena *arena, wf_pos otherwise)
{
    int top = lua_gettop(L);
    if (lua_getfield(L, LUA_REGISTRYINDEX, POSITIONS) == LUA_TTABLE) {
        lua_pushvalue(L, table);
        const char *mark = lua_rawget(L, -2) == LUA_TSTRING ? lua_tostring(L, -1) : "";
        wf_span file = wf_span_of(mark);
        wf_span digits;
        uint64_t line;
        if (wf_split(&file, ':', &digits) && wf_parse_digits(digits, 10, &line))
            otherwise = (wf_pos){.file = wf_strdup(arena, file.ptr), .line = (int)line};
    }
    lua_settop(L, top);
    return otherwise;
}

/* Where a value stands in its document. */
typedef struct location {
    const struct location *up;
    const char *key; /* NULL in a list */
    size_t index;
    int depth;
    wf_pos pos;
} location;

static const char *path_of(wf_arena *arena, const location *at)
{
    if (!at->up)
        return "";
    const char *above = path_of(arena, at->up);
    if (!at->key)
        return wf_format(arena, "%s[%zu]", above, at->index);
    return wf_format(arena, "%s%s%s", above, *above ? "." : "", at->key);
}

/* Diagnoses a value that cannot be read, and gives NULL. */
static wf_value *refuse(wfl_reading *reading, const location *at, const char *cause)
{
    const char *subject = "a table";
    if (at->depth <= 20)
        subject = path_of(reading->diagnostics->arena, at);
    if (!*subject)
        subject = "the value";
    wf_diagnose(reading->diagnostics, at->pos, "%s %s", subject, cause);
    return NULL;
}

static const wf_value *read_at(lua_State *L, int index, wfl_reading *reading, location at);

static wf_value *read_function(lua_State *L, int index, wfl_reading *reading, const location *at)
{
    wf_arena *arena = reading->diagnostics->arena;
    if (!reading->module)
        return refuse(reading, at, "is a function, which cannot be passed here");
    lua_Debug defined;
    lua_pushvalue(L, index);
    lua_getinfo(L, ">S", &defined);
    const char *file = defined.source;
    if (*file == '@')
        file++;
    wf_pos pos = {.file = wf_strdup(arena, file), .line = WF_MAX(defined.linedefined, 0)};
    if (lua_iscfunction(L, index)) /* it has no place of its own */
        pos = at->pos;
    wf_value *function =
        wf_string(arena, wf_format(arena, "%s (%s)", path_of(arena, at), wf_pos_text(arena, pos)));
    if (!function)
        return NULL;
    function->kind = WF_FUNCTION;
    function->code = reading->module;
    function->pos = pos;
    if (reading->digests)
        function->digest = wfl_function_digest(L, index, arena);
    lua_pushvalue(L, index);
    lua_setfield(L, reading->functions, function->text);
    return function;
}

static wf_value *read_list(lua_State *L, int table, wfl_reading *reading, const location *at, size_t count)
{
    wf_value *list = wf_array(reading->diagnostics->arena);
    for (size_t i = 1; i <= count; i++) {
        location inner = {.up = at, .index = i, .depth = at->depth + 1, .pos = at->pos};
        if (lua_rawgeti(L, table, (lua_Integer)i) == LUA_TNIL)
            return refuse(reading, &inner, "is nil, which leaves a hole in the list");
        wf_push(reading->diagnostics->arena, list, read_at(L, lua_gettop(L), reading, inner));
        lua_pop(L, 1);
    }
    return list;
}

static wf_value *read_record(lua_State *L, int table, wfl_reading *reading, const location *at,
                             const wf_value *keys)
{
    wf_arena *arena = reading->diagnostics->arena;
    wf_value *record = wf_map(arena);
    WF_EACH(key, keys) {
        if (reading->is_json && strlen(wf_value_text(key->value)) < wf_value_length(key->value))
            return refuse(reading, at, "has a key with a NUL");
        lua_pushlstring(L, wf_value_text(key->value), wf_value_length(key->value));
        lua_rawget(L, table);
        location inner = {.up = at, .key = wf_value_text(key->value), .depth = at->depth + 1, .pos = at->pos};
        const wf_value *value = read_at(L, lua_gettop(L), reading, inner);
        wf_entry *entry = wf_set(arena, record, inner.key, value);
        if (entry && key->value) {
            ((wf_value *)key->value)->pos = wf_kind_of(value) == WF_OBJECT ? value->pos : at->pos;
            entry->written_key = key->value;
        }
        lua_pop(L, 1);
    }
    return record;
}

static wf_value *read_string(lua_State *L, int index, wf_arena *arena)
{
    wf_span text;
    text.ptr = lua_tolstring(L, index, &text.len);
    return wf_string_copy(arena, text);
}

static wf_value *read_table(lua_State *L, int table, wfl_reading *reading, const location *at)
{
    wf_arena *arena = reading->diagnostics->arena;
    wf_value *keys = wf_array(arena);
    if (reading->on_view && luaL_getmetafield(L, table, "__path") == LUA_TSTRING)
        reading->on_view(reading->user, lua_tostring(L, -1));
    if (luaL_getmetafield(L, table, "__target") == LUA_TTABLE)
        table = lua_gettop(L);
    if (luaL_getmetafield(L, table, "__order") == LUA_TTABLE) {
        for (lua_Integer i = 1; lua_rawgeti(L, -1, i) == LUA_TSTRING; i++) {
            wf_push(arena, keys, read_string(L, -1, arena));
            lua_pop(L, 1);
        }
        return read_record(L, table, reading, at, keys);
    }
    size_t items = 0;
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
        if (lua_type(L, -2) == LUA_TSTRING)
            wf_push(arena, keys, read_string(L, -2, arena));
        else if (lua_isinteger(L, -2) && lua_tointeger(L, -2) > 0)
            items++;
        else
            return refuse(reading, at, "has a key that is neither a string nor a position in a list");
    }
    if (items && wf_value_count(keys))
        return refuse(
            reading, at,
            wf_format(arena, "mixes list items with keys such as '%s'", wf_value_text(wf_value_at(keys, 0))));
    wf_sort_strings(keys);
    if (wf_value_count(keys) || luaL_getmetafield(L, table, "__object") != LUA_TNIL)
        return read_record(L, table, reading, at, keys);
    return read_list(L, table, reading, at, items);
}

static wf_value *read_number(lua_State *L, int index, wfl_reading *reading, const location *at)
{
    wf_arena *arena = reading->diagnostics->arena;
    double number = lua_tonumber(L, index);
    if (reading->is_json && !isfinite(number))
        return refuse(reading, at, "is NaN or infinite, which JSON cannot hold");
    if (!lua_isinteger(L, index) || fabs(number) < 1e15)
        return wf_number(arena, number);
    /* As a plain number it would be rounded to 15 digits on its way into text. */
    const char *digits = wf_format(arena, "%lld", (long long)lua_tointeger(L, index));
    if (!reading->is_json)
        return wf_string(arena, digits);
    wf_value *value = wf_number(arena, number);
    if (value)
        value->written = digits;
    return value;
}

static wf_value *read_plain(lua_State *L, int index, wfl_reading *reading, const location *at)
{
    wf_arena *arena = reading->diagnostics->arena;
    wf_value *value;
    if (lua_islightuserdata(L, index) && !lua_touserdata(L, index))
        return wf_value_new(arena, WF_NULL);
    switch (lua_type(L, index)) {
    case LUA_TNONE:
    case LUA_TNIL:
        return wf_value_new(arena, WF_NULL);
    case LUA_TBOOLEAN:
        value = wf_value_new(arena, WF_BOOL);
        if (value)
            value->boolean = lua_toboolean(L, index);
        return value;
    case LUA_TNUMBER:
        return read_number(L, index, reading, at);
    case LUA_TSTRING:
        return read_string(L, index, arena);
    case LUA_TTABLE:
        return read_table(L, index, reading, at);
    default:
        return refuse(reading, at,
                      wf_format(arena, "is a %s, which cannot be used here", luaL_typename(L, index)));
    }
}

static const wf_value *read_at(lua_State *L, int index, wfl_reading *reading, location at)
{
    luaL_checkstack(L, 8, NULL);
    if (lua_isfunction(L, index))
        return read_function(L, index, reading, &at);
    int top = lua_gettop(L);
    if (lua_istable(L, index) && reading->module)
        at.pos = position_of(L, index, reading->diagnostics->arena, at.pos);
    wf_value *value = read_plain(L, index, reading, &at);
    if (value)
        value->pos = at.pos;
    lua_settop(L, top);
    return value;
}

/* Counts the value at `index` without what it holds. Gives the limit that it is past, or NULL. */
static const char *count_value(lua_State *L, int index, wfl_reading *reading, int depth)
{
    reading->values++;
    if (lua_type(L, index) == LUA_TSTRING)
        reading->bytes += lua_rawlen(L, index);
    if (reading->values > WF_MAX_VALUES)
        return "is past the limit of 1,000,000 values";
    if (reading->bytes > WF_MAX_TEXT)
        return "is past the limit of 64 MiB of text";
    if (lua_istable(L, index) && depth >= WF_MAX_DEPTH)
        return "is nested deeper than the limit of 100 levels, or holds itself";
    return NULL;
}

/* Counts the value on top of the stack with all that it holds, and pops it. Gives the limit that it is past,
 * or NULL; *pos then becomes that of the innermost marked table. */
static const char *measure(lua_State *L, wfl_reading *reading, int depth, wf_pos *pos)
{
    int value = lua_gettop(L);
    const char *cause = count_value(L, value, reading, depth);
    luaL_checkstack(L, 8, NULL);
    if (lua_istable(L, value)) {
        int table = value;
        if (luaL_getmetafield(L, value, "__target") == LUA_TTABLE)
            table = lua_gettop(L);
        lua_pushnil(L);
        while (!cause && lua_next(L, table)) {
            if (lua_type(L, -2) == LUA_TSTRING)
                reading->bytes += lua_rawlen(L, -2);
            cause = measure(L, reading, depth + 1, pos);
        }
        if (cause && reading->module && !pos->file)
            *pos = position_of(L, value, reading->diagnostics->arena, *pos);
    }
    lua_settop(L, value - 1);
    return cause;
}

/* A few tables can hold each other a billion times, so nothing is copied before all is counted. */
const wf_value *wfl_read_value(lua_State *L, int index, wfl_reading *reading, wf_pos pos)
{
    index = lua_absindex(L, index);
    luaL_checkstack(L, 8, NULL);
    lua_pushvalue(L, index);
    wf_pos marked = {0};
    const char *cause = measure(L, reading, 0, &marked);
    location top = {.pos = marked.file ? marked : pos};
    if (cause)
        return refuse(reading, &top, cause);
    return read_at(L, index, reading, top);
}

/* Marks the table on top of the stack as an object, which an empty one would otherwise not be read as. */
static void mark_as_object(lua_State *L)
{
    if (!luaL_getsubtable(L, LUA_REGISTRYINDEX, "wfrun.object")) {
        lua_pushboolean(L, true);
        lua_setfield(L, -2, "__object");
    }
    lua_setmetatable(L, -2);
}

static void push(lua_State *L, const wf_value *value, bool is_json)
{
    luaL_checkstack(L, 4, NULL);
    switch (wf_kind_of(value)) {
    case WF_NULL:
        if (is_json)
            lua_pushlightuserdata(L, NULL);
        else
            lua_pushnil(L);
        break;
    case WF_BOOL:
        lua_pushboolean(L, value->boolean);
        break;
    case WF_NUMBER:
        if (is_json && value->written && lua_stringtonumber(L, value->written))
            break;
        if (fabs(value->number) <= 0x1p53 && value->number == floor(value->number))
            lua_pushinteger(L, (lua_Integer)value->number);
        else
            lua_pushnumber(L, value->number);
        break;
    case WF_ARRAY:
    case WF_OBJECT:
        lua_newtable(L);
        if (is_json && value->kind == WF_OBJECT)
            mark_as_object(L);
        WF_EACH(entry, value) {
            push(L, entry->value, is_json);
            if (entry->key)
                lua_setfield(L, -2, entry->key);
            else
                lua_rawseti(L, -2, entry - value->entries + 1);
        }
        break;
    default:
        lua_pushlstring(L, value->text, value->count);
    }
}

void wfl_push_value(lua_State *L, const wf_value *value)
{
    push(L, value, false);
}

void wfl_push_json(lua_State *L, const wf_value *value)
{
    push(L, value, true);
}
