#include "expr/functions.h"

#include "base/json.h"

/* Nested calls can double a string at every level. */
enum { MAX_RESULT = 16 << 20 };

static const wf_value *arg(const wf_function_call *call, size_t index)
{
    return wf_value_at(call->args, index);
}

static wf_span text_of(const wf_function_call *call, const wf_value *value)
{
    return wf_value_span(wf_stringify(call->arena, value));
}

static int set_result(wf_function_call *call, const wf_value *result)
{
    call->result = result;
    return WF_OK;
}

/* Fails if a result is too large, and then counts it against the scope's budget all the same. */
static int check_size(const wf_function_call *call, const wf_buf *text)
{
    if (text->len <= MAX_RESULT)
        return WF_OK;
    call->scope->made->text += text->len;
    return wf_fail(call->err, WF_EINVAL, "the result is larger than the limit of 16 MiB");
}

static int add_text(const wf_function_call *call, wf_buf *out, const wf_value *value)
{
    wf_span text = text_of(call, value);
    wf_buf_add(out, text.ptr, text.len);
    return check_size(call, out);
}

/* Evaluates the argument at `index`, for a lazy function. */
static int eval_lazily(const wf_value **out, wf_function_call *call, size_t index)
{
    const wf_expr *operand = call->expr->first;
    while (index--)
        operand = operand->next;
    int status = wf_expr_eval(out, call->arena, operand, call->scope, call->err);
    call->has_column = status < 0;
    return status;
}

typedef enum place { ANYWHERE, AT_START, AT_END } place;

static int find_text(wf_function_call *call, place where)
{
    if (!wf_is_scalar(arg(call, 0)) || !wf_is_scalar(arg(call, 1)))
        return set_result(call, wf_bool(false));
    WF_AUTO_BUF wf_buf text = {0};
    WF_AUTO_BUF wf_buf part = {0};
    wf_fold(&text, text_of(call, arg(call, 0)));
    wf_fold(&part, text_of(call, arg(call, 1)));
    if (text.failed || part.failed)
        call->arena->failed = true;
    if (part.len > text.len)
        return set_result(call, wf_bool(false));
    const char *from = wf_buf_text(&text);
    if (where == AT_END)
        from += text.len - part.len;
    size_t length = where == ANYWHERE ? text.len : part.len;
    return set_result(call, wf_bool(memmem(from, length, wf_buf_text(&part), part.len) != NULL));
}

static int contains(wf_function_call *call)
{
    if (wf_kind_of(arg(call, 0)) != WF_ARRAY)
        return find_text(call, ANYWHERE);
    WF_EACH(item, arg(call, 0)) {
        if (wf_loosely_equal(item->value, arg(call, 1)))
            return set_result(call, wf_bool(true));
    }
    return set_result(call, wf_bool(false));
}

static int starts_with(wf_function_call *call)
{
    return find_text(call, AT_START);
}

static int ends_with(wf_function_call *call)
{
    return find_text(call, AT_END);
}

/* Reads "{N}" or "{N:}" at `at`; gives its length, or 0 if it is malformed. */
static size_t read_placeholder(const char *at, uint64_t *index)
{
    size_t digits = strspn(at + 1, "0123456789");
    size_t end = 1 + digits;
    if (at[end] == ':')
        end++;
    if (at[0] != '{' || at[end] != '}')
        return 0;
    if (!wf_parse_digits((wf_span){at + 1, digits}, 10, index) || *index >= 256)
        return 0;
    return end + 1;
}

static int format(wf_function_call *call)
{
    const wf_value *pattern = NULL;
    const wf_value *values[256] = {0}; /* the arguments that have been evaluated, as strings */
    WF_TRY(eval_lazily(&pattern, call, 0));
    const char *text = wf_to_text(call->arena, pattern);
    WF_AUTO_BUF wf_buf out = {0};
    for (const char *c = text; *c;) {
        bool brace = *c == '{' || *c == '}';
        if (!brace || c[1] == *c) {
            wf_buf_putc(&out, *c);
            c += brace ? 2 : 1;
            continue;
        }
        uint64_t index = 0;
        size_t length = read_placeholder(c, &index);
        if (!length)
            return wf_fail(call->err, WF_EINVAL, "a stray '%c' in '%s'; write it twice", *c, text);
        if (index + 1 >= call->expr->count)
            return wf_fail(call->err, WF_EINVAL, "no argument for {%u} in '%s'", (unsigned)index, text);
        if (!values[index]) {
            WF_TRY(eval_lazily(&values[index], call, index + 1));
            values[index] = wf_stringify(call->arena, values[index]);
        }
        WF_TRY(add_text(call, &out, values[index]));
        c += length;
    }
    return set_result(call, wf_string_from(call->arena, &out));
}

static int join(wf_function_call *call)
{
    const wf_value *items = arg(call, 0);
    if (wf_is_scalar(items))
        return set_result(call, wf_stringify(call->arena, items));
    const wf_value *separator = arg(call, 1);
    if (call->expr->count < 2 || !wf_is_scalar(separator))
        separator = wf_string(call->arena, ",");
    WF_AUTO_BUF wf_buf out = {0};
    for (size_t i = 0; wf_kind_of(items) == WF_ARRAY && i < items->count; i++) {
        if (i)
            WF_TRY(add_text(call, &out, separator));
        WF_TRY(add_text(call, &out, wf_value_at(items, i)));
    }
    return set_result(call, wf_string_from(call->arena, &out));
}

static int to_json(wf_function_call *call)
{
    WF_AUTO_BUF wf_buf out = {0};
    wf_json_write_start(&out, arg(call, 0), WF_JSON_INDENT | WF_JSON_GITHUB | WF_JSON_BYTES, MAX_RESULT);
    WF_TRY(check_size(call, &out));
    return set_result(call, wf_string_from(call->arena, &out));
}

static int from_json(wf_function_call *call)
{
    wf_span text = text_of(call, arg(call, 0));
    if (!wf_trim(text).len)
        return wf_fail(call->err, WF_EINVAL, "its argument is empty");
    wf_expr_budget *made = call->scope->made;
    int status =
        wf_json_parse_more(&call->result, call->arena, text, WF_JSON_LENIENT, made->values, call->err);
    if (status < 0) /* the most that it may have read */
        made->values += text.len / 2;
    return status;
}

static int case_of(wf_function_call *call)
{
    size_t last = call->expr->count - 1;
    for (size_t i = 0; i < last; i += 2) {
        const wf_value *predicate = NULL;
        WF_TRY(eval_lazily(&predicate, call, i));
        if (wf_kind_of(predicate) != WF_BOOL)
            return wf_fail(call->err, WF_EINVAL, "argument %zu must be a boolean, but is %s", i + 1,
                           wf_kind_name(wf_kind_of(predicate)));
        if (predicate->boolean)
            return eval_lazily(&call->result, call, i + 1);
    }
    return eval_lazily(&call->result, call, last);
}

static int hash_files(wf_function_call *call)
{
    if (!call->scope->hash_files)
        return wf_fail(call->err, WF_EINVAL, "there is no workspace here");
    const char *option = wf_value_text(arg(call, 0));
    bool follow = wf_equal_folded(option, "--follow-symbolic-links");
    if (!follow && wf_starts_with(option, "--"))
        return wf_fail(call->err, WF_EINVAL, "unknown option '%s'", option);
    WF_AUTO_BUF wf_buf patterns = {0};
    for (size_t i = follow ? 1 : 0; i < call->expr->count; i++)
        wf_buf_printf(&patterns, "%s\n", wf_to_text(call->arena, arg(call, i)));
    const char *digest;
    WF_TRY(call->scope->hash_files(&digest, call->scope, call->arena, wf_buf_keep(&patterns, call->arena),
                                   follow, call->err));
    return set_result(call, wf_string(call->arena, digest));
}

/* Counts the jobs, of those that the arguments name, that ended with `result`. */
static size_t count_results(const wf_function_call *call, const char *result)
{
    const wf_value *needs = wf_value_get(call->scope->contexts, "needs");
    size_t count = 0;
    WF_EACH(id, call->args) {
        const wf_value *job = wf_value_get(needs, wf_to_text(call->arena, id->value));
        if (wf_streq(wf_text_at(job, "result"), result))
            count++;
    }
    return count;
}

static int success(wf_function_call *call)
{
    size_t named = call->expr->count;
    if (!named)
        return set_result(call, wf_bool(call->scope->success));
    return set_result(call, wf_bool(!call->scope->cancelled && count_results(call, "success") == named));
}

static int failure(wf_function_call *call)
{
    if (!call->expr->count)
        return set_result(call, wf_bool(call->scope->failure));
    return set_result(call, wf_bool(count_results(call, "failure") > 0));
}

static int cancelled(wf_function_call *call)
{
    return set_result(call, wf_bool(call->scope->cancelled));
}

static int always(wf_function_call *call)
{
    return set_result(call, wf_bool(true));
}

static const wf_function functions[] = {
    {"always", 0, 0, "status", false, always},
    {"cancelled", 0, 0, "status", false, cancelled},
    {"case", 3, 255, NULL, true, case_of},
    {"contains", 2, 2, NULL, false, contains},
    {"endsWith", 2, 2, NULL, false, ends_with},
    {"failure", 0, 255, "status", false, failure},
    {"format", 1, 255, NULL, true, format},
    {"fromJSON", 1, 1, NULL, false, from_json},
    {"hashFiles", 1, 255, "hashFiles", false, hash_files},
    {"join", 1, 2, NULL, false, join},
    {"startsWith", 2, 2, NULL, false, starts_with},
    {"success", 0, 255, "status", false, success},
    {"toJSON", 1, 1, NULL, false, to_json},
};

const wf_function *wf_function_find(const char *name)
{
    for (size_t i = 0; i < WF_COUNT(functions); i++)
        if (wf_equal_folded(functions[i].name, name))
            return &functions[i];
    return NULL;
}

void wf_function_offer_names(wf_nearest *nearest)
{
    for (size_t i = 0; i < WF_COUNT(functions); i++)
        wf_nearest_offer(nearest, functions[i].name);
}
