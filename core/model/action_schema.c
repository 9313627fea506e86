/* What an action's manifest may hold. */
#include "model/workflow_schema.h"

/* A mapping with these keys, and any others, which are ignored. */
#define LOOSE(...)                                                                                           \
    WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_MAPPING, .rest = &ignored, .fields = WF_FIELDS(__VA_ARGS__))
/* clang-format off */
#define STEP_KEYS \
    {"name", WF_TYPED(WF_IS_STRING, WF_ACTION_CONTEXTS)}, \
    {"id", &wf_name_schema}, \
    {"if", WF_CONDITION(WF_ACTION_CONTEXTS)}, \
    {"env", WF_VARIABLES(WF_ACTION_CONTEXTS)}, \
    {"continue-on-error", WF_TYPED(WF_IS_BOOL, WF_ACTION_CONTEXTS)}
/* clang-format on */

static const wf_schema ignored = {.kinds = WF_IS_NULL | WF_IS_SCALAR | WF_IS_LIST | WF_IS_MAPPING,
                                  .is_literal = true,
                                  .rest = &wf_any_schema,
                                  .item = &wf_any_schema};
static const wf_schema text = {.kinds = WF_IS_STRING, .words = WF_ACTION_CONTEXTS};
static const wf_schema entry = {.kinds = WF_IS_STRING, .lua_kinds = WF_IS_FUNCTION, .non_empty = true};

static const wf_schema run_step = {.kinds = WF_IS_MAPPING,
                                   .fields = WF_FIELDS(STEP_KEYS, {"run", &text, WF_REQUIRED},
                                                       {"shell", &text, WF_REQUIRED},
                                                       {"working-directory", &text})};
static const wf_schema step = {
    .kinds = WF_IS_MAPPING,
    .marker = "uses",
    .otherwise = &run_step,
    .fields = WF_FIELDS(STEP_KEYS, {"uses", &wf_name_schema}, {"with", WF_STRINGS(WF_ACTION_CONTEXTS)})};

static const wf_schema runs = {
    .kinds = WF_IS_MAPPING,
    .fields = WF_FIELDS(
        {"using", &wf_name_schema, WF_REQUIRED}, {"steps", WF_LIST_OF(&step)}, {"pre", &entry},
        {"main", &entry}, {"post", &entry}, {"pre-if", WF_HOOK_CONDITION}, {"post-if", WF_HOOK_CONDITION},
        {"image", &wf_name_schema}, {"entrypoint", &wf_name_schema}, {"pre-entrypoint", &wf_name_schema},
        {"post-entrypoint", &wf_name_schema},
        {"args", WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_LIST, .item = &wf_text_schema, .words = "inputs")},
        {"env", WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_MAPPING, .rest = &wf_text_schema,
                          .case_sensitive = true, .words = "inputs")})};

const wf_schema wf_action_schema = {
    .kinds = WF_IS_MAPPING,
    .rest = &ignored,
    .fields = WF_FIELDS(
        {"runs", &runs, WF_REQUIRED},
        {"inputs",
         WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_MAPPING,
                   .rest = LOOSE(
                       {"default", WF_SCHEMA(.kinds = WF_IS_STRING, .any_scalar = true,
                                             .words = "github strategy matrix job runner hashFiles")}))},
        {"outputs", WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_MAPPING, .rest = LOOSE({"value", &text}))})};
