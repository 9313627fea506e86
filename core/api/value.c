/* What wfrun.h has for values beyond the readers in base/value.c. */
#include "base/api_scope.h"
#include "base/json.h"

wf_type wf_value_type(const wf_value *value)
{
    static const wf_type types[] = {
        [WF_BOOL] = WF_TYPE_BOOLEAN, [WF_NUMBER] = WF_TYPE_NUMBER, [WF_STRING] = WF_TYPE_STRING,
        [WF_ARRAY] = WF_TYPE_ARRAY,  [WF_OBJECT] = WF_TYPE_OBJECT, [WF_TEMPLATE] = WF_TYPE_STRING,
        [WF_FUNCTION] = WF_TYPE_NULL};
    return types[wf_kind_of(value)];
}

int wf_value_json(wf_value **out, const wf_value *value, wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, out);
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *text = wf_string(&arena, wf_json_text(&arena, value, 0));
    WF_TRY(wf_arena_check(&arena, err));
    return wf_owned_copy(out, text, err);
}
