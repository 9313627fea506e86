/* workflow_schema.h: the schemas of workflows and actions. Which contexts a key may read follows GitHub's
 * schema. */
#pragma once

#include "model/schema.h"

extern const wf_schema wf_workflow_schema;
extern const wf_schema wf_triggers_schema;
extern const wf_schema wf_action_schema;
/* A job's step: one that `uses` an action, and through its variants every other kind. */
extern const wf_schema wf_step_schema;

/* What an expression may name outside any job. */
#define WF_GIVEN_CONTEXTS "github inputs vars"
/* What an expression may name in a composite action. */
#define WF_ACTION_CONTEXTS "github inputs strategy matrix steps job runner env hashFiles"

/* An `if`. In Lua it may also be a function, or a function behind a status check: {gate, ask}. */
#define WF_CONDITION(allowed_words)                                                                          \
    WF_SCHEMA(.kinds = WF_IS_STRING, .lua_kinds = WF_IS_FUNCTION | WF_IS_MAPPING, .is_condition = true,      \
              .words = allowed_words " status",                                                              \
              .fields =                                                                                      \
                  WF_FIELDS({"gate", WF_SCHEMA(.kinds = WF_IS_STRING, .is_condition = true), WF_REQUIRED},   \
                            {"ask", WF_SCHEMA(.kinds = WF_IS_FUNCTION), WF_REQUIRED}))
/* An action's pre-if or post-if. */
#define WF_HOOK_CONDITION WF_CONDITION(WF_RUNNER_CONTEXTS " hashFiles")
/* A value of these kinds, or an expression. */
#define WF_TYPED(kind, allowed_words) WF_SCHEMA(.kinds = (kind), .words = (allowed_words))
/* A mapping of scalars, which become strings. */
#define WF_STRINGS(allowed_words)                                                                            \
    WF_SCHEMA(.kinds = WF_IS_MAPPING, .rest = &wf_text_schema, .words = (allowed_words))
#define WF_DEVICE_COUNT WF_SCHEMA(.kinds = WF_IS_NUMBER | WF_IS_STRING, .choices = "all")
#define WF_DEVICE_FIELDS                                                                                     \
    WF_FIELDS({"kind", &wf_name_schema, WF_REQUIRED}, {"count", WF_DEVICE_COUNT},                            \
              {"missing", WF_CHOICE("fail skip")})
/* Environment variables: a mapping of scalars with case-sensitive keys. */
#define WF_VARIABLES(allowed_words)                                                                          \
    WF_SCHEMA(.kinds = WF_IS_MAPPING, .rest = &wf_text_schema, .case_sensitive = true,                       \
              .words = (allowed_words))
/* Text for people, in which ${{ }} means nothing. */
#define WF_PROSE WF_SCHEMA(.kinds = WF_IS_STRING, .is_literal = true)
