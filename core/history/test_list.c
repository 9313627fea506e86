#include "history/test_list.h"

#include "history/name_index.h"

#include <endian.h>

wf_outcome wf_outcome_of(wf_test_state state, double seconds)
{
    double ticks = WF_MIN(seconds * WF_TICKS_PER_SECOND + 0.5, (double)(UINT32_MAX >> WF_STATE_BITS));
    return (wf_outcome)ticks << WF_STATE_BITS | state;
}

wf_outcome wf_outcome_sum(wf_outcome a, wf_outcome b)
{
    if (!a)
        return b;
    return wf_outcome_of(WF_MAX(wf_outcome_state(a), wf_outcome_state(b)),
                         wf_outcome_seconds(a) + wf_outcome_seconds(b));
}

wf_outcome wf_outcome_at(wf_span bytes, size_t index)
{
    wf_outcome outcome = 0;
    if (index < bytes.len / sizeof outcome)
        memcpy(&outcome, bytes.ptr + index * sizeof outcome, sizeof outcome);
    return le32toh(outcome);
}

bool wf_next_name(wf_span *names, wf_span *name)
{
    const char *end = memchr(names->ptr, '\0', names->len);
    if (!end)
        return false;
    *name = (wf_span){names->ptr, (size_t)(end - names->ptr)};
    *names = (wf_span){end + 1, names->len - name->len - 1};
    return true;
}

wf_packed_tests wf_test_list_packed(const wf_test_list *list)
{
    return (wf_packed_tests){.names = {wf_buf_text(&list->names), list->names.len},
                             .outcomes = {wf_buf_text(&list->outcomes), list->outcomes.len}};
}

void wf_test_list_add(wf_test_list *list, wf_span name, wf_outcome outcome)
{
    wf_outcome stored = htole32(outcome);
    wf_buf_add(&list->names, name.ptr, name.len);
    wf_buf_putc(&list->names, '\0');
    wf_buf_add(&list->outcomes, &stored, sizeof stored);
}

static bool has_failed(const wf_test_list *list)
{
    return list->names.failed || list->outcomes.failed;
}

void wf_test_list_take(wf_test_list *list, wf_test_list *more)
{
    if (!list->names.ptr && !list->outcomes.ptr && !has_failed(list)) {
        *list = *more;
        *more = (wf_test_list){0};
        return;
    }
    wf_packed_tests tests = wf_test_list_packed(more);
    wf_buf_add(&list->names, tests.names.ptr, tests.names.len);
    wf_buf_add(&list->outcomes, tests.outcomes.ptr, tests.outcomes.len);
    list->names.failed |= has_failed(more);
    wf_test_list_free(more);
}

/* Numbers the names of the tests that are at least in the state `least`. */
static void index_tests(wf_name_index *index, const wf_test_list *list, wf_test_state least)
{
    wf_packed_tests tests = wf_test_list_packed(list);
    wf_span name;
    for (size_t i = 0; wf_next_name(&tests.names, &name); i++)
        if (wf_outcome_state(wf_outcome_at(tests.outcomes, i)) >= least)
            wf_name_index_add(index, wf_name_hash(name));
}

static bool has_name(const wf_name_index *index, wf_span name)
{
    return wf_name_index_find(index, wf_name_hash(name)) != WF_NO_NAME;
}

void wf_test_list_retry(wf_test_list *list, wf_test_list *attempt)
{
    if (!list->names.len) {
        wf_test_list_take(list, attempt);
        return;
    }
    WF_AUTO_NAME_INDEX wf_name_index failed = {0};
    WF_AUTO_NAME_INDEX wf_name_index repeated = {0};
    index_tests(&failed, list, WF_STATE_FLAKY);
    index_tests(&repeated, attempt, WF_STATE_PASSED);
    wf_test_list merged = {0};
    wf_span name;
    wf_packed_tests tests = wf_test_list_packed(list);
    for (size_t i = 0; wf_next_name(&tests.names, &name); i++)
        if (!has_name(&repeated, name))
            wf_test_list_add(&merged, name, wf_outcome_at(tests.outcomes, i));
    tests = wf_test_list_packed(attempt);
    for (size_t i = 0; wf_next_name(&tests.names, &name); i++) {
        wf_outcome outcome = wf_outcome_at(tests.outcomes, i);
        if (wf_outcome_state(outcome) == WF_STATE_PASSED && has_name(&failed, name))
            outcome = wf_outcome_of(WF_STATE_FLAKY, wf_outcome_seconds(outcome));
        wf_test_list_add(&merged, name, outcome);
    }
    merged.names.failed |=
        has_failed(list) || has_failed(attempt) || failed.hashes.failed || repeated.hashes.failed;
    wf_test_list_free(attempt);
    wf_test_list_free(list);
    *list = merged;
}

int wf_test_list_check(const wf_test_list *list, wf_error *err)
{
    if (has_failed(list))
        return wf_fail_memory(err);
    return WF_OK;
}

void wf_test_list_free(wf_test_list *list)
{
    wf_buf_free(&list->names);
    wf_buf_free(&list->outcomes);
}
