/* What may stand under `on`. */
#include "model/workflow_schema.h"

#define OPTIONAL(...) WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_MAPPING, .fields = WF_FIELDS(__VA_ARGS__))
/* clang-format off */
#define TYPES(names) \
    {"types", WF_SCHEMA(.kinds = WF_IS_STRING | WF_IS_LIST, .choices = (names), .item = WF_CHOICE(names))}
#define FILTER(name) {name, &filter}, {name "-ignore", &filter}
/* clang-format on */

static const wf_schema filter = {
    .kinds = WF_IS_NULL | WF_IS_STRING | WF_IS_LIST, .non_empty = true, .item = &wf_name_schema};
static const wf_schema plain = {.kinds = WF_IS_NULL | WF_IS_MAPPING};
static const wf_schema edits = {.kinds = WF_IS_NULL | WF_IS_MAPPING,
                                .fields = WF_FIELDS(TYPES("created edited deleted"))};
static const wf_schema pull_request = {
    .kinds = WF_IS_NULL | WF_IS_MAPPING,
    .fields =
        WF_FIELDS(TYPES("assigned unassigned labeled unlabeled opened edited closed reopened synchronize "
                        "converted_to_draft locked unlocked enqueued dequeued milestoned demilestoned "
                        "ready_for_review review_requested review_request_removed auto_merge_enabled "
                        "auto_merge_disabled stacked"),
                  FILTER("branches"), FILTER("paths"))};

static const wf_schema dispatch_input = {
    .kinds = WF_IS_NULL | WF_IS_MAPPING,
    .is_literal = true,
    .fields = WF_FIELDS({"description", &wf_string_schema},
                        {"type", WF_CHOICE("string boolean number choice environment")},
                        {"required", &wf_bool_schema}, {"default", WF_SCHEMA(.kinds = WF_IS_SCALAR)},
                        {"options", WF_LIST_OF(&wf_text_schema)})};

static const wf_schema call = {
    .kinds = WF_IS_NULL | WF_IS_MAPPING,
    .fields = WF_FIELDS(
        {"inputs", WF_MAPPING_OF(WF_RECORD({"description", WF_PROSE},
                                           {"type", WF_CHOICE("string boolean number"), WF_REQUIRED},
                                           {"required", &wf_bool_schema},
                                           {"default", WF_TYPED(WF_IS_SCALAR, WF_GIVEN_CONTEXTS)}))},
        {"secrets", WF_MAPPING_OF(OPTIONAL({"description", WF_PROSE}, {"required", &wf_bool_schema}))},
        {"outputs", WF_MAPPING_OF(WF_RECORD(
                        {"description", WF_PROSE},
                        {"value", WF_TYPED(WF_IS_STRING, WF_GIVEN_CONTEXTS " jobs"), WF_REQUIRED}))})};

static const wf_field events[] = {
    {"branch_protection_rule", &edits},
    {"check_run", OPTIONAL(TYPES("completed created rerequested requested_action"))},
    {"check_suite", OPTIONAL(TYPES("completed requested rerequested"))},
    {"create", &plain},
    {"delete", &plain},
    {"deployment", &plain},
    {"deployment_status", &plain},
    {"discussion",
     OPTIONAL(TYPES("created edited deleted transferred pinned unpinned labeled unlabeled locked "
                    "unlocked category_changed answered unanswered closed reopened"))},
    {"discussion_comment", &edits},
    {"fork", &plain},
    {"gollum", &plain},
    {"image_version", OPTIONAL(TYPES("created ready deleted"), {"names", &filter}, {"versions", &filter})},
    {"issue_comment", &edits},
    {"issues", OPTIONAL(TYPES("opened edited deleted transferred pinned unpinned closed reopened assigned "
                              "unassigned labeled unlabeled locked unlocked milestoned demilestoned "
                              "field_added field_removed typed untyped"))},
    {"label", &edits},
    {"member", OPTIONAL(TYPES("added edited deleted"))},
    {"merge_group", OPTIONAL(TYPES("checks_requested"), FILTER("branches"))},
    {"milestone", OPTIONAL(TYPES("created closed opened edited deleted"))},
    {"page_build", &plain},
    {"project", OPTIONAL(TYPES("created closed reopened edited deleted"))},
    {"project_card", OPTIONAL(TYPES("created moved converted edited deleted"))},
    {"project_column", OPTIONAL(TYPES("created updated moved deleted"))},
    {"public", &plain},
    {"pull_request", &pull_request},
    {"pull_request_comment", &edits},
    {"pull_request_review", OPTIONAL(TYPES("submitted edited dismissed"))},
    {"pull_request_review_comment", &edits},
    {"pull_request_target", &pull_request},
    {"push", OPTIONAL(FILTER("branches"), FILTER("tags"), FILTER("paths"))},
    {"registry_package", OPTIONAL(TYPES("published updated"))},
    {"release", OPTIONAL(TYPES("published unpublished created edited deleted prereleased released"))},
    {"repository_dispatch", OPTIONAL({"types", &filter})},
    {"schedule",
     WF_LIST_OF(WF_RECORD({"cron", &wf_name_schema, WF_REQUIRED}, {"timezone", &wf_name_schema}))},
    {"status", &plain},
    {"watch", OPTIONAL(TYPES("started"))},
    {"workflow_call", &call},
    {"workflow_dispatch",
     WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_MAPPING,
               .fields = WF_FIELDS(
                   {"inputs", WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_MAPPING, .rest = &dispatch_input)}))},
    {"workflow_run",
     OPTIONAL(TYPES("requested completed in_progress"), {"workflows", &filter}, FILTER("branches"))},
    {0},
};

/* Events given as a name or a list of names are checked against `fields` when the workflow is built. */
const wf_schema wf_triggers_schema = {.kinds = WF_IS_STRING | WF_IS_LIST | WF_IS_MAPPING,
                                      .non_empty = true,
                                      .item = &wf_name_schema,
                                      .fields = events};
