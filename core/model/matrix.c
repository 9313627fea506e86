#include "model/matrix.h"

#include "base/json.h"

#include <math.h>

/* Excludes may bring a larger product under the limit, but only so much is tried. */
enum { MAX_PRODUCT = 16 * WF_MAX_CELLS, MAX_COMPARISONS = 5000000 };

typedef struct expansion {
    wf_arena *arena;
    wf_value *axes;
    const wf_value *include, *exclude;
    wf_value *cells;
    wf_pos pos; /* of the fault, or the nearest known */
    wf_error *err;
    wf_matrix_cost cost;
} expansion;

#define refuse(x, node, ...)                                                                                 \
    ((x)->pos = wf_pos_of(node).file ? wf_pos_of(node) : (x)->pos, wf_fail((x)->err, WF_EINVAL, __VA_ARGS__))

static int too_many(expansion *x)
{
    return wf_fail(x->err, WF_EINVAL, "the matrix has more than the limit of 4,096 cells");
}

/* Every scalar in the filter must equal what stands at the same place in the value. */
static bool agrees(expansion *x, const wf_value *filter, const wf_value *value)
{
    x->cost.comparisons += 1 + (wf_value_length(filter) + wf_value_length(value)) / 32;
    if (x->cost.comparisons > MAX_COMPARISONS)
        return false;
    if (wf_is_scalar(filter))
        return wf_loosely_equal(filter, value);
    WF_EACH(entry, filter) {
        size_t index = (size_t)(entry - filter->entries);
        const wf_value *inner = entry->key                      ? wf_value_get(value, entry->key)
                                : wf_kind_of(value) == WF_ARRAY ? wf_value_at(value, index)
                                                                : NULL;
        if (!agrees(x, entry->value, inner))
            return false;
    }
    return true;
}

/* Keys that are no axis do not filter. */
static bool selects(expansion *x, const wf_value *filter, const wf_value *combination)
{
    WF_EACH(entry, filter) {
        const wf_entry *axis = wf_find(combination, entry->key);
        x->cost.comparisons += !axis;
        if (axis && !agrees(x, entry->value, axis->value))
            return false;
    }
    return true;
}

static void add_label(wf_arena *arena, wf_buf *label, const wf_value *value)
{
    WF_EACH(entry, value)
        add_label(arena, label, entry->value);
    const char *text = wf_is_scalar(value) && label->len < 100 ? wf_to_text(arena, value) : "";
    if (*text)
        wf_buf_printf(label, "%s%s", label->len ? ", " : "", wf_excerpt(arena, wf_span_of(text), 100));
}

static int weigh(expansion *x, const char *key, const wf_value *value)
{
    x->cost.bytes += (key ? strlen(key) : 0) + wf_value_length(value);
    if (++x->cost.nodes > WF_MAX_VALUES || x->cost.bytes > WF_MAX_TEXT)
        return wf_fail(x->err, WF_EINVAL, "the cells of the matrices add up to more than the limit of %s",
                       x->cost.bytes > WF_MAX_TEXT ? "64 MiB of text" : "1,000,000 nodes");
    WF_EACH(entry, value)
        WF_TRY(weigh(x, entry->key, entry->value));
    return WF_OK;
}

static int add_cell(expansion *x, const wf_value *matrix, const wf_value *named_by)
{
    WF_TRY(weigh(x, NULL, matrix));
    WF_AUTO_BUF wf_buf label = {0};
    add_label(x->arena, &label, named_by);
    wf_value *cell = wf_object(x->arena);
    wf_set(x->arena, cell, "matrix", matrix);
    wf_set(x->arena, cell, "label", wf_string_from(x->arena, &label));
    wf_push(x->arena, x->cells, cell);
    return wf_value_count(x->cells) > WF_MAX_CELLS ? too_many(x) : wf_arena_check(x->arena, x->err);
}

static int read_filters(expansion *x, const wf_entry *entry, bool excluding)
{
    WF_EACH(filter, entry->value) {
        if (wf_kind_of(filter->value) != WF_OBJECT || !filter->value->count)
            return refuse(x, filter->value, "each entry of '%s' must be a mapping with at least one key",
                          entry->key);
        WF_EACH(key, excluding ? filter->value : NULL) {
            if (!wf_find(x->axes, key->key))
                return refuse(x, key->written_key, "'exclude' names '%s', which is no key of the matrix%s",
                              key->key, wf_key_hint(x->arena, x->axes, key->key));
        }
    }
    *(excluding ? &x->exclude : &x->include) = entry->value;
    return wf_value_count(entry->value) > WF_MAX_CELLS ? too_many(x) : WF_OK;
}

static bool is_filter(const char *key)
{
    return wf_streq(key, "include") || wf_streq(key, "exclude");
}

static int read_matrix(expansion *x, const wf_value *matrix)
{
    if (wf_kind_of(matrix) != WF_OBJECT)
        return refuse(x, matrix, "the matrix must be a mapping, but is %s", wf_kind_name(wf_kind_of(matrix)));
    WF_EACH(entry, matrix) {
        if (wf_kind_of(entry->value) != WF_ARRAY)
            return refuse(x, entry->written_key, "the matrix key '%s' must be a list, but is %s", entry->key,
                          wf_kind_name(wf_kind_of(entry->value)));
        if (!is_filter(entry->key) && !entry->value->count)
            return refuse(x, entry->value, "the matrix key '%s' has no values", entry->key);
        if (!is_filter(entry->key))
            wf_set(x->arena, x->axes, entry->key, entry->value);
    }
    WF_EACH(entry, matrix) {
        if (is_filter(entry->key))
            WF_TRY(read_filters(x, entry, wf_streq(entry->key, "exclude")));
    }
    return WF_OK;
}

static int add_combination(expansion *x, const wf_value *combination, bool *used)
{
    WF_EACH(filter, x->exclude) {
        if (selects(x, filter->value, combination))
            return WF_OK;
    }
    wf_value *matrix = wf_object_clone(x->arena, combination);
    for (size_t i = 0; i < wf_value_count(x->include); i++) {
        const wf_value *entry = wf_value_at(x->include, i);
        if (!selects(x, entry, combination))
            continue;
        used[i] = true;
        WF_EACH(extra, entry) {
            if (!wf_find(x->axes, extra->key))
                wf_set(x->arena, matrix, extra->key, extra->value);
        }
    }
    return add_cell(x, matrix, combination);
}

static int expand_matrix(expansion *x, const wf_value *matrix)
{
    WF_TRY(read_matrix(x, matrix));
    size_t product = wf_value_count(x->axes) > 0;
    WF_EACH(axis, x->axes) {
        if ((product *= wf_value_count(axis->value)) > MAX_PRODUCT)
            return too_many(x);
    }
    if (product > WF_MAX_CELLS && !wf_value_count(x->exclude))
        return too_many(x);
    bool *used = WF_NEW_ARRAY(x->arena, bool, wf_value_count(x->include));
    wf_value *combination = wf_object(x->arena);
    if (!used)
        return wf_fail_memory(x->err);
    for (size_t i = 0; i < product; i++) {
        size_t block = product; /* the first axis varies slowest */
        WF_EACH(axis, x->axes) {
            block /= axis->value->count;
            wf_set(x->arena, combination, axis->key,
                   wf_value_at(axis->value, i / block % axis->value->count));
        }
        WF_TRY(add_combination(x, combination, used));
        if ((x->cost.comparisons += x->axes->count) > MAX_COMPARISONS)
            return wf_fail(x->err, WF_EINVAL,
                           "the matrix's 'include' and 'exclude' take more than the limit of "
                           "5,000,000 comparisons");
    }
    for (size_t i = 0; i < wf_value_count(x->include); i++)
        if (!used[i])
            WF_TRY(add_cell(x, wf_value_at(x->include, i), wf_value_at(x->include, i)));
    return wf_value_count(x->cells) ? WF_OK : refuse(x, matrix, "the matrix has no cells");
}

static int read_count(expansion *x, size_t *out, const wf_value *value, const char *key)
{
    double number = wf_value_number(value);
    if (!(number >= 1) || number != floor(number))
        return refuse(x, value, "'%s' must be a whole number from 1, but is %s ('%s')", key,
                      wf_kind_name(wf_kind_of(value)), wf_to_text(x->arena, value));
    *out = (size_t)WF_MIN(number, 1e9);
    return WF_OK;
}

/* Shards divide each cell, those that `include` added too. */
static int add_shards(expansion *x, const wf_value *count)
{
    size_t shards = 0;
    WF_TRY(read_count(x, &shards, count, "shards"));
    const wf_value *undivided = x->cells;
    x->cells = wf_array(x->arena);
    WF_EACH(cell, undivided) {
        const wf_value *base = wf_value_get(cell->value, "matrix");
        if (wf_find(base, "shard") || wf_find(base, "num_shards"))
            return refuse(x, count,
                          "'shards' sets matrix.shard and matrix.num_shards, which the matrix has already");
        for (size_t shard = 1; shard <= shards; shard++) {
            wf_value *matrix = wf_object_clone(x->arena, base), *name = wf_array(x->arena);
            wf_set_number(x->arena, matrix, "shard", (double)shard);
            wf_set_number(x->arena, matrix, "num_shards", (double)shards);
            wf_push(x->arena, name, wf_value_get(cell->value, "label"));
            wf_push(x->arena, name, wf_string(x->arena, wf_format(x->arena, "%zu/%zu", shard, shards)));
            WF_TRY(add_cell(x, matrix, name));
        }
    }
    return WF_OK;
}

static int expand(wf_strategy *out, expansion *x, const wf_value *strategy)
{
    x->axes = wf_object(x->arena);
    x->cells = wf_array(x->arena);
    if (strategy && strategy->kind != WF_OBJECT)
        return refuse(x, strategy, "the strategy must be a mapping, but is %s", wf_kind_name(strategy->kind));
    WF_EACH(entry, strategy) {
        if (!wf_word_in(entry->key, "matrix shards fail-fast max-parallel"))
            return refuse(x, entry->written_key, "unknown key '%s' in the strategy", entry->key);
    }
    WF_TRY(wf_find(strategy, "matrix") ? expand_matrix(x, wf_value_get(strategy, "matrix"))
                                       : add_cell(x, NULL, NULL));
    if (wf_find(strategy, "shards"))
        WF_TRY(add_shards(x, wf_value_get(strategy, "shards")));

    const wf_entry *fail_fast = wf_find(strategy, "fail-fast"), *parallel = wf_find(strategy, "max-parallel");
    if (fail_fast && wf_kind_of(fail_fast->value) != WF_BOOL)
        return refuse(x, fail_fast->value, "'fail-fast' must be a boolean, but is %s",
                      wf_kind_name(wf_kind_of(fail_fast->value)));
    *out = (wf_strategy){x->cells, !fail_fast || wf_value_truthy(fail_fast->value), wf_value_count(x->cells)};
    bool unlimited = !parallel || (wf_kind_of(parallel->value) == WF_NUMBER && parallel->value->number == 0);
    return !unlimited ? read_count(x, &out->max_parallel, parallel->value, "max-parallel") : WF_OK;
}

int wf_strategy_expand(wf_strategy *out, wf_arena *arena, const wf_value *strategy, const wf_scope *scope,
                       wf_error *err)
{
    const wf_value *expanded;
    WF_TRY(wf_expand(&expanded, arena, strategy, scope, err));
    const wf_value *matrix = wf_value_get(strategy, "matrix");
    expansion x = {.arena = arena, .pos = wf_pos_of(matrix ? matrix : strategy), .err = err};
    return expand(out, &x, expanded) < 0 ? wf_wrap_pos(err, x.pos) : WF_OK;
}

/* Also false where the schema has already reported and removed something. */
static bool is_settled(const wf_value *tree)
{
    WF_EACH(entry, tree) {
        if (!is_settled(entry->value) || wf_kind_of(entry->written_key) == WF_TEMPLATE)
            return false;
    }
    return tree && tree->kind != WF_TEMPLATE;
}

static bool is_past_a_limit(wf_matrix_cost cost)
{
    return cost.cells > WF_MAX_JOBS || cost.comparisons > MAX_COMPARISONS || cost.nodes > WF_MAX_VALUES ||
           cost.bytes > WF_MAX_TEXT;
}

size_t wf_strategy_check(wf_diagnostics *diagnostics, const wf_value *strategy)
{
    if (!strategy || is_past_a_limit(diagnostics->matrices))
        return 1;
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *settled = wf_object(&scratch);
    WF_EACH(entry, strategy) {
        if (is_settled(entry->value) && wf_kind_of(entry->written_key) != WF_TEMPLATE)
            wf_set(&scratch, settled, entry->key, entry->value);
    }
    wf_error err;
    wf_strategy result = {0};
    const wf_value *matrix = wf_value_get(strategy, "matrix");
    expansion x = {.arena = &scratch,
                   .pos = wf_pos_of(matrix ? matrix : strategy),
                   .err = &err,
                   .cost = diagnostics->matrices};
    int status = expand(&result, &x, settled);
    x.cost.cells += wf_value_count(result.cells);
    diagnostics->matrices = x.cost;
    if (status < 0)
        wf_diagnose(diagnostics, x.pos, "%s", err.message);
    else if (x.cost.cells > WF_MAX_JOBS)
        wf_diagnose(diagnostics, x.pos, "the matrices add up to more than the limit of 100,000 jobs");
    else if (wf_value_count(result.cells) > WF_GITHUB_MAX_CELLS)
        wf_diagnose_refusal(diagnostics, x.pos, "the matrix has %zu cells; GitHub allows 256",
                            wf_value_count(result.cells));
    WF_EACH(axis, is_settled(matrix) ? NULL : matrix) {
        if (!is_filter(axis->key) && wf_kind_of(axis->value) == WF_ARRAY && !axis->value->count)
            wf_diagnose(diagnostics, axis->value->pos, "the matrix key '%s' has no values", axis->key);
    }
    diagnostics->arena->failed |= scratch.failed;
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
