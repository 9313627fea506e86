#include "model/matrix.h"

#include "base/json.h"

#include <math.h>

/* Excludes may bring a larger product under the limit, but only so much is tried. */
enum { MAX_PRODUCT = 16 * WF_MAX_CELLS, MAX_COMPARISONS = 5000000 };

/* A strategy while its cells are made. An axis is a key of the matrix with its list of values, a combination
 * has one value of each axis, and a filter is an entry of `include` or `exclude`. */
typedef struct matrix_expansion {
    wf_arena *arena;
    wf_value *axes;
    const wf_value *include, *exclude;
    wf_value *cells;
    wf_pos pos; /* of the error, or the nearest known */
    wf_error *err;
    wf_matrix_cost cost;
} matrix_expansion;

/* Fails with a message about `value`, and keeps that value's position if it has one. */
WF_PRINTF(3, 4) static int refuse(matrix_expansion *expansion, const wf_value *value, const char *format, ...)
{
    if (wf_pos_of(value).file)
        expansion->pos = wf_pos_of(value);
    va_list args;
    va_start(args, format);
    wf_error_vset(expansion->err, WF_EINVAL, format, args);
    va_end(args);
    return WF_EINVAL;
}

static int too_many(matrix_expansion *expansion)
{
    return wf_fail(expansion->err, WF_EINVAL, "the matrix has more than the limit of 4,096 cells");
}

/* Returns whether every scalar in the filter equals what stands at the same place in the value. */
static bool matches(matrix_expansion *expansion, const wf_value *filter, const wf_value *value)
{
    expansion->cost.comparisons += 1 + (wf_value_length(filter) + wf_value_length(value)) / 32;
    if (expansion->cost.comparisons > MAX_COMPARISONS)
        return false;
    if (wf_is_scalar(filter))
        return wf_loosely_equal(filter, value);
    WF_EACH(entry, filter) {
        const wf_value *inner = NULL;
        if (entry->key)
            inner = wf_value_get(value, entry->key);
        else if (wf_kind_of(value) == WF_ARRAY)
            inner = wf_value_at(value, (size_t)(entry - filter->entries));
        if (!matches(expansion, entry->value, inner))
            return false;
    }
    return true;
}

/* Returns whether a filter selects a combination. Keys that are no axis do not filter. */
static bool selects(matrix_expansion *expansion, const wf_value *filter, const wf_value *combination)
{
    WF_EACH(entry, filter) {
        const wf_entry *axis = wf_find(combination, entry->key);
        if (!axis)
            expansion->cost.comparisons++;
        else if (!matches(expansion, entry->value, axis->value))
            return false;
    }
    return true;
}

static void add_label(wf_arena *arena, wf_buf *label, const wf_value *value)
{
    WF_EACH(entry, value)
        add_label(arena, label, entry->value);
    if (!wf_is_scalar(value) || label->len >= 100)
        return;
    const char *text = wf_to_text(arena, value);
    if (*text)
        wf_buf_printf(label, "%s%s", label->len ? ", " : "", wf_excerpt(arena, wf_span_of(text), 100));
}

/* Adds the size of a cell's values to the cost, and fails past its limits. */
static int add_cost(matrix_expansion *expansion, const char *key, const wf_value *value)
{
    if (key)
        expansion->cost.bytes += strlen(key);
    expansion->cost.bytes += wf_value_length(value);
    expansion->cost.values++;
    if (expansion->cost.values > WF_MAX_VALUES || expansion->cost.bytes > WF_MAX_TEXT)
        return wf_fail(expansion->err, WF_EINVAL,
                       "the cells of the matrices add up to more than the limit of %s",
                       expansion->cost.bytes > WF_MAX_TEXT ? "64 MiB of text" : "1,000,000 nodes");
    WF_EACH(entry, value)
        WF_TRY(add_cost(expansion, entry->key, entry->value));
    return WF_OK;
}

/* Adds a cell with this `matrix` context, and a label made of the scalars in `named_by`. */
static int add_cell(matrix_expansion *expansion, const wf_value *matrix, const wf_value *named_by)
{
    WF_TRY(add_cost(expansion, NULL, matrix));
    WF_AUTO_BUF wf_buf label = {0};
    add_label(expansion->arena, &label, named_by);
    wf_value *cell = wf_object(expansion->arena);
    wf_set(expansion->arena, cell, "matrix", matrix);
    wf_set(expansion->arena, cell, "label", wf_string_from(expansion->arena, &label));
    wf_push(expansion->arena, expansion->cells, cell);
    if (wf_value_count(expansion->cells) > WF_MAX_CELLS)
        return too_many(expansion);
    return wf_arena_check(expansion->arena, expansion->err);
}

static int read_filters(matrix_expansion *expansion, const wf_entry *entry, bool excluding)
{
    WF_EACH(filter, entry->value) {
        if (wf_kind_of(filter->value) != WF_OBJECT || !filter->value->count)
            return refuse(expansion, filter->value,
                          "each entry of '%s' must be a mapping with at least one key", entry->key);
        if (!excluding)
            continue;
        WF_EACH(key, filter->value) {
            if (!wf_find(expansion->axes, key->key))
                return refuse(expansion, key->written_key,
                              "'exclude' names '%s', which is no key of the matrix%s", key->key,
                              wf_key_hint(expansion->arena, expansion->axes, key->key));
        }
    }
    if (excluding)
        expansion->exclude = entry->value;
    else
        expansion->include = entry->value;
    if (wf_value_count(entry->value) > WF_MAX_CELLS)
        return too_many(expansion);
    return WF_OK;
}

static bool is_filter(const char *key)
{
    return wf_streq(key, "include") || wf_streq(key, "exclude");
}

static int read_matrix(matrix_expansion *expansion, const wf_value *matrix)
{
    if (wf_kind_of(matrix) != WF_OBJECT)
        return refuse(expansion, matrix, "the matrix must be a mapping, but is %s",
                      wf_kind_name(wf_kind_of(matrix)));
    WF_EACH(entry, matrix) {
        if (wf_kind_of(entry->value) != WF_ARRAY)
            return refuse(expansion, entry->written_key, "the matrix key '%s' must be a list, but is %s",
                          entry->key, wf_kind_name(wf_kind_of(entry->value)));
        if (!is_filter(entry->key) && !entry->value->count)
            return refuse(expansion, entry->value, "the matrix key '%s' has no values", entry->key);
        if (!is_filter(entry->key))
            wf_set(expansion->arena, expansion->axes, entry->key, entry->value);
    }
    WF_EACH(entry, matrix) {
        if (is_filter(entry->key))
            WF_TRY(read_filters(expansion, entry, wf_streq(entry->key, "exclude")));
    }
    return WF_OK;
}

/* Adds a combination's cell, unless it is excluded, with the further keys of each `include` entry that
 * selects it. Marks those entries in `used`. */
static int add_combination(matrix_expansion *expansion, const wf_value *combination, bool *used)
{
    WF_EACH(filter, expansion->exclude) {
        if (selects(expansion, filter->value, combination))
            return WF_OK;
    }
    wf_value *matrix = wf_object_clone(expansion->arena, combination);
    for (size_t i = 0; i < wf_value_count(expansion->include); i++) {
        const wf_value *entry = wf_value_at(expansion->include, i);
        if (!selects(expansion, entry, combination))
            continue;
        used[i] = true;
        WF_EACH(extra, entry) {
            if (!wf_find(expansion->axes, extra->key))
                wf_set(expansion->arena, matrix, extra->key, extra->value);
        }
    }
    return add_cell(expansion, matrix, combination);
}

static int expand_matrix(matrix_expansion *expansion, const wf_value *matrix)
{
    WF_TRY(read_matrix(expansion, matrix));
    size_t product = wf_value_count(expansion->axes) ? 1 : 0;
    WF_EACH(axis, expansion->axes) {
        product *= wf_value_count(axis->value);
        if (product > MAX_PRODUCT)
            return too_many(expansion);
    }
    if (product > WF_MAX_CELLS && !wf_value_count(expansion->exclude))
        return too_many(expansion);
    bool *used = WF_NEW_ARRAY(expansion->arena, bool, wf_value_count(expansion->include));
    wf_value *combination = wf_object(expansion->arena);
    if (!used)
        return wf_fail_memory(expansion->err);
    for (size_t i = 0; i < product; i++) {
        size_t block = product; /* the first axis varies slowest */
        WF_EACH(axis, expansion->axes) {
            block /= axis->value->count;
            wf_set(expansion->arena, combination, axis->key,
                   wf_value_at(axis->value, i / block % axis->value->count));
        }
        WF_TRY(add_combination(expansion, combination, used));
        expansion->cost.comparisons += expansion->axes->count;
        if (expansion->cost.comparisons > MAX_COMPARISONS)
            return wf_fail(expansion->err, WF_EINVAL,
                           "the matrix's 'include' and 'exclude' take more than the limit of "
                           "5,000,000 comparisons");
    }
    for (size_t i = 0; i < wf_value_count(expansion->include); i++)
        if (!used[i])
            WF_TRY(
                add_cell(expansion, wf_value_at(expansion->include, i), wf_value_at(expansion->include, i)));
    if (!wf_value_count(expansion->cells))
        return refuse(expansion, matrix, "the matrix has no cells");
    return WF_OK;
}

static int read_count(matrix_expansion *expansion, size_t *out, const wf_value *value, const char *key)
{
    double number = wf_value_number(value);
    if (!(number >= 1) || number != floor(number))
        return refuse(expansion, value, "'%s' must be a whole number from 1, but is %s ('%s')", key,
                      wf_kind_name(wf_kind_of(value)), wf_to_text(expansion->arena, value));
    *out = (size_t)WF_MIN(number, 1e9);
    return WF_OK;
}

/* Divides each cell into shards, those that `include` added too. */
static int add_shards(matrix_expansion *expansion, const wf_value *count)
{
    size_t shards = 0;
    WF_TRY(read_count(expansion, &shards, count, "shards"));
    const wf_value *undivided = expansion->cells;
    expansion->cells = wf_array(expansion->arena);
    WF_EACH(cell, undivided) {
        const wf_value *base = wf_value_get(cell->value, "matrix");
        if (wf_find(base, "shard") || wf_find(base, "num_shards"))
            return refuse(expansion, count,
                          "'shards' sets matrix.shard and matrix.num_shards, which the matrix has already");
        for (size_t shard = 1; shard <= shards; shard++) {
            wf_value *matrix = wf_object_clone(expansion->arena, base);
            wf_value *name = wf_array(expansion->arena);
            wf_set_number(expansion->arena, matrix, "shard", (double)shard);
            wf_set_number(expansion->arena, matrix, "num_shards", (double)shards);
            wf_push(expansion->arena, name, wf_value_get(cell->value, "label"));
            wf_push(expansion->arena, name,
                    wf_string(expansion->arena, wf_format(expansion->arena, "%zu/%zu", shard, shards)));
            WF_TRY(add_cell(expansion, matrix, name));
        }
    }
    return WF_OK;
}

static int expand(wf_strategy *out, matrix_expansion *expansion, const wf_value *strategy)
{
    expansion->axes = wf_object(expansion->arena);
    expansion->cells = wf_array(expansion->arena);
    if (strategy && strategy->kind != WF_OBJECT)
        return refuse(expansion, strategy, "the strategy must be a mapping, but is %s",
                      wf_kind_name(strategy->kind));
    WF_EACH(entry, strategy) {
        if (!wf_word_in(entry->key, "matrix shards fail-fast max-parallel"))
            return refuse(expansion, entry->written_key, "unknown key '%s' in the strategy", entry->key);
    }
    if (wf_find(strategy, "matrix"))
        WF_TRY(expand_matrix(expansion, wf_value_get(strategy, "matrix")));
    else
        WF_TRY(add_cell(expansion, NULL, NULL));
    if (wf_find(strategy, "shards"))
        WF_TRY(add_shards(expansion, wf_value_get(strategy, "shards")));

    const wf_entry *fail_fast = wf_find(strategy, "fail-fast");
    const wf_entry *parallel = wf_find(strategy, "max-parallel");
    if (fail_fast && wf_kind_of(fail_fast->value) != WF_BOOL)
        return refuse(expansion, fail_fast->value, "'fail-fast' must be a boolean, but is %s",
                      wf_kind_name(wf_kind_of(fail_fast->value)));
    *out = (wf_strategy){.cells = expansion->cells,
                         .fail_fast = !fail_fast || wf_value_truthy(fail_fast->value),
                         .max_parallel = wf_value_count(expansion->cells)};
    bool unlimited = !parallel || (wf_kind_of(parallel->value) == WF_NUMBER && parallel->value->number == 0);
    if (unlimited)
        return WF_OK;
    return read_count(expansion, &out->max_parallel, parallel->value, "max-parallel");
}

/* Returns where a strategy's matrix was written, or else the strategy. */
static wf_pos matrix_pos(const wf_value *strategy)
{
    const wf_value *matrix = wf_value_get(strategy, "matrix");
    return wf_pos_of(matrix ? matrix : strategy);
}

int wf_strategy_expand(wf_strategy *out, wf_arena *arena, const wf_value *strategy, const wf_scope *scope,
                       wf_error *err)
{
    const wf_value *expanded;
    WF_TRY(wf_expand(&expanded, arena, strategy, scope, err));
    matrix_expansion expansion = {.arena = arena, .pos = matrix_pos(strategy), .err = err};
    if (expand(out, &expansion, expanded) < 0)
        return wf_wrap_pos(err, expansion.pos);
    return WF_OK;
}

/* Returns whether a tree holds no expression, and lacks nothing that the schema has reported and removed. */
static bool is_constant(const wf_value *tree)
{
    WF_EACH(entry, tree) {
        if (!is_constant(entry->value) || wf_kind_of(entry->written_key) == WF_TEMPLATE)
            return false;
    }
    return tree && tree->kind != WF_TEMPLATE;
}

static bool is_past_a_limit(wf_matrix_cost cost)
{
    return cost.cells > WF_MAX_JOBS || cost.comparisons > MAX_COMPARISONS || cost.values > WF_MAX_VALUES ||
           cost.bytes > WF_MAX_TEXT;
}

/* Reports the axes without values in a matrix that cannot be expanded yet. */
static void check_empty_axes(wf_diagnostics *diagnostics, const wf_value *matrix)
{
    WF_EACH(axis, matrix) {
        if (!is_filter(axis->key) && wf_kind_of(axis->value) == WF_ARRAY && !axis->value->count)
            wf_diagnose(diagnostics, axis->value->pos, "the matrix key '%s' has no values", axis->key);
    }
}

size_t wf_strategy_check(wf_diagnostics *diagnostics, const wf_value *strategy)
{
    if (!strategy || is_past_a_limit(diagnostics->matrices))
        return 1;
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *constant = wf_object(&scratch);
    WF_EACH(entry, strategy) {
        if (is_constant(entry->value) && wf_kind_of(entry->written_key) != WF_TEMPLATE)
            wf_set(&scratch, constant, entry->key, entry->value);
    }
    wf_error err;
    wf_strategy result = {0};
    matrix_expansion expansion = {
        .arena = &scratch, .pos = matrix_pos(strategy), .err = &err, .cost = diagnostics->matrices};
    int status = expand(&result, &expansion, constant);
    expansion.cost.cells += wf_value_count(result.cells);
    diagnostics->matrices = expansion.cost;
    if (status < 0)
        wf_diagnose(diagnostics, expansion.pos, "%s", err.message);
    else if (expansion.cost.cells > WF_MAX_JOBS)
        wf_diagnose(diagnostics, expansion.pos, "the matrices add up to more than the limit of 100,000 jobs");
    else if (wf_value_count(result.cells) > WF_GITHUB_MAX_CELLS)
        wf_diagnose_refusal(diagnostics, expansion.pos, "the matrix has %zu cells; GitHub allows 256",
                            wf_value_count(result.cells));
    const wf_value *matrix = wf_value_get(strategy, "matrix");
    if (!is_constant(matrix))
        check_empty_axes(diagnostics, matrix);
    if (scratch.failed)
        diagnostics->arena->failed = true;
    return WF_MAX(wf_value_count(result.cells), 1);
}

const wf_value *wf_strategy_context(wf_arena *arena, const wf_strategy *strategy, size_t index)
{
    wf_value *context = wf_object(arena);
    wf_set(arena, context, "fail-fast", wf_bool(strategy->fail_fast));
    wf_set_number(arena, context, "job-index", (double)index);
    wf_set_number(arena, context, "job-total", (double)wf_value_count(strategy->cells));
    wf_set_number(arena, context, "max-parallel", (double)strategy->max_parallel);
    return context;
}
