/* workflow_schema.h: the schemas of workflows and actions. Which contexts a key may read follows GitHub's
 * schema. */
#pragma once

#include "model/schema.h"

extern const wf_schema wf_workflow_schema;
extern const wf_schema wf_triggers_schema;
extern const wf_schema wf_action_schema;
/* A step that `uses` an action. */
extern const wf_schema wf_step_schema;

#define WF_GIVEN_WORDS "github inputs vars"
#define WF_ACTION_WORDS "github inputs strategy matrix steps job runner env hashFiles"

/* A Lua condition may also be a function, or a function behind a status check: {gate, ask}. */
#define WF_CONDITION(vocabulary)                                                                             \
    WF_SCHEMA(.kinds = WF_IS_STRING, .lua_kinds = WF_IS_FUNCTION | WF_IS_MAPPING, .is_condition = true,      \
              .words = vocabulary " status",                                                                 \
              .fields =                                                                                      \
                  WF_FIELDS({"gate", WF_SCHEMA(.kinds = WF_IS_STRING, .is_condition = true), WF_REQUIRED},   \
                            {"ask", WF_SCHEMA(.kinds = WF_IS_FUNCTION), WF_REQUIRED}))
#define WF_TYPED(kind, vocabulary) WF_SCHEMA(.kinds = (kind), .words = (vocabulary))
#define WF_STRINGS(vocabulary)                                                                               \
    WF_SCHEMA(.kinds = WF_IS_MAPPING, .rest = &wf_text_schema, .words = (vocabulary))
#define WF_DEVICE_COUNT WF_SCHEMA(.kinds = WF_IS_NUMBER | WF_IS_STRING, .choices = "all")
#define WF_DEVICE_FIELDS                                                                                     \
    WF_FIELDS({"kind", &wf_name_schema, WF_REQUIRED}, {"count", WF_DEVICE_COUNT},                            \
              {"missing", WF_CHOICE("fail skip")})
#define WF_VARIABLES(vocabulary)                                                                             \
    WF_SCHEMA(.kinds = WF_IS_MAPPING, .rest = &wf_text_schema, .case_sensitive = true, .words = (vocabulary))
#define WF_PROSE WF_SCHEMA(.kinds = WF_IS_STRING, .is_literal = true)
