/* What a workflow, its jobs and their steps may hold. */
#include "model/workflow_schema.h"

#define ACCESS WF_CHOICE("read write none")

static const wf_schema permissions = {
    .kinds = WF_IS_STRING | WF_IS_MAPPING,
    .choices = "read-all write-all",
    .fields = WF_FIELDS(
        {"actions", ACCESS}, {"artifact-metadata", ACCESS}, {"attestations", ACCESS}, {"checks", ACCESS},
        {"code-quality", ACCESS}, {"contents", ACCESS}, {"copilot-requests", WF_CHOICE("write none")},
        {"deployments", ACCESS}, {"discussions", ACCESS}, {"drives", ACCESS},
        {"id-token", WF_CHOICE("write none")}, {"issues", ACCESS}, {"models", WF_CHOICE("read none")},
        {"packages", ACCESS}, {"pages", ACCESS}, {"pull-requests", ACCESS}, {"repository-projects", ACCESS},
        {"security-events", ACCESS}, {"statuses", ACCESS}, {"vulnerability-alerts", WF_CHOICE("read none")})};

static const wf_schema cache_mode = {.kinds = WF_IS_STRING, .choices = "read write write-only none"};

static const wf_field concurrency_fields[] = {{"group", &wf_name_schema, WF_REQUIRED},
                                              {"cancel-in-progress", &wf_bool_schema},
                                              {"queue", WF_CHOICE("single max")},
                                              {0}};
#define CONCURRENCY(allowed_words)                                                                           \
    WF_SCHEMA(.kinds = WF_IS_STRING | WF_IS_MAPPING, .fields = concurrency_fields, .words = (allowed_words))

static const wf_field run_defaults[] = {
    {"shell", &wf_name_schema}, {"working-directory", &wf_name_schema}, {0}};
#define DEFAULTS(allowed_words)                                                                              \
    WF_RECORD({"run", WF_SCHEMA(.kinds = WF_IS_MAPPING, .fields = run_defaults, .words = (allowed_words))})

/* Steps. */

/* clang-format off */
#define STEP_LABELS \
    {"name", WF_TYPED(WF_IS_STRING, WF_STEP_CONTEXTS)}, \
    {"id", &wf_name_schema}, \
    {"continue-on-error", WF_TYPED(WF_IS_BOOL, WF_STEP_CONTEXTS)}
#define STEP_KEYS \
    STEP_LABELS, \
    {"if", WF_CONDITION(WF_RUNNER_CONTEXTS " hashFiles")}, \
    {"timeout-minutes", WF_TYPED(WF_IS_NUMBER, WF_STEP_CONTEXTS)}, \
    {"env", WF_VARIABLES(WF_STEP_CONTEXTS)}, \
    {"background", &wf_bool_schema}, \
    {"retry", &retry, WF_LUA_ONLY}
/* clang-format on */

static const wf_schema retry = {
    .kinds = WF_IS_MAPPING,
    .fields = WF_FIELDS({"attempts", &wf_number_schema, WF_REQUIRED}, {"delay-seconds", &wf_number_schema})};

static const wf_schema run_step = {
    .kinds = WF_IS_MAPPING,
    .fields =
        WF_FIELDS(STEP_KEYS,
                  {"run",
                   WF_SCHEMA(.kinds = WF_IS_STRING, .lua_kinds = WF_IS_LIST | WF_IS_FUNCTION,
                             .item = &wf_text_schema, .words = WF_STEP_CONTEXTS),
                   WF_REQUIRED},
                  {"working-directory", WF_TYPED(WF_IS_STRING, WF_STEP_CONTEXTS)}, {"shell", &wf_name_schema},
                  {"ok-exit-codes", WF_LIST_OF(&wf_number_schema), WF_LUA_ONLY},
                  {"junit",
                   WF_SCHEMA(.kinds = WF_IS_STRING | WF_IS_LIST, .non_empty = true, .item = &wf_name_schema,
                             .words = WF_STEP_CONTEXTS),
                   WF_LUA_ONLY})};

static const wf_schema steps = {.kinds = WF_IS_LIST, .item = &wf_step_schema};
static const wf_schema parallel_step = {
    .marker = "parallel", .otherwise = &run_step, .fields = WF_FIELDS({"parallel", &steps})};
static const wf_schema cancel_step = {.marker = "cancel",
                                      .otherwise = &parallel_step,
                                      .fields = WF_FIELDS(STEP_LABELS, {"cancel", &wf_name_schema})};
static const wf_schema wait_all_step = {
    .marker = "wait-all",
    .otherwise = &cancel_step,
    .fields = WF_FIELDS(STEP_LABELS, {"wait-all", WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_BOOL)})};
static const wf_schema wait_step = {.marker = "wait",
                                    .otherwise = &wait_all_step,
                                    .fields = WF_FIELDS(STEP_LABELS, {"wait", &wf_names_schema})};

const wf_schema wf_step_schema = {
    .kinds = WF_IS_MAPPING,
    .marker = "uses",
    .otherwise = &wait_step,
    .fields = WF_FIELDS(STEP_KEYS, {"uses", &wf_name_schema}, {"with", WF_STRINGS(WF_STEP_CONTEXTS)})};

/* Jobs. */

static const wf_schema filters = {.kinds = WF_IS_LIST, .item = WF_MAPPING_OF(&wf_any_schema)};
static const wf_schema matrix = {.kinds = WF_IS_MAPPING,
                                 .words = WF_JOB_CONTEXTS,
                                 .fields = WF_FIELDS({"include", &filters}, {"exclude", &filters}),
                                 .rest = WF_LIST_OF(&wf_any_schema)};
static const wf_schema strategy = {
    .kinds = WF_IS_MAPPING,
    .words = WF_JOB_CONTEXTS,
    .fields =
        WF_FIELDS({"fail-fast", &wf_bool_schema}, {"max-parallel", &wf_number_schema}, {"matrix", &matrix})};

static const wf_schema credentials = {
    .kinds = WF_IS_MAPPING,
    .words = WF_CELL_CONTEXTS " secrets env",
    .fields = WF_FIELDS({"username", &wf_name_schema}, {"password", &wf_name_schema})};
#define CONTAINER(...)                                                                                       \
    WF_SCHEMA(.kinds = WF_IS_STRING | WF_IS_MAPPING, .words = WF_CELL_CONTEXTS,                              \
              .fields = WF_FIELDS({"image", &wf_string_schema, WF_REQUIRED}, {"options", &wf_string_schema}, \
                                  {"env", WF_VARIABLES(WF_RUNNER_CONTEXTS " secrets")},                      \
                                  {"ports", WF_LIST_OF(&wf_text_schema)},                                    \
                                  {"volumes", WF_LIST_OF(&wf_name_schema)}, __VA_ARGS__))

/* clang-format off */
#define JOB_KEYS \
    {"name", WF_TYPED(WF_IS_STRING, WF_CELL_CONTEXTS)}, \
    {"needs", &wf_names_schema}, \
    {"if", WF_CONDITION(WF_JOB_CONTEXTS)}, \
    {"permissions", &permissions}, \
    {"cache-mode", &cache_mode}, \
    {"concurrency", CONCURRENCY(WF_CELL_CONTEXTS)}, \
    {"strategy", &strategy, WF_YAML_ONLY}, \
    {"matrix", &matrix, WF_LUA_ONLY}, \
    {"fail-fast", WF_TYPED(WF_IS_BOOL, WF_JOB_CONTEXTS), WF_LUA_ONLY}, \
    {"max-parallel", WF_TYPED(WF_IS_NUMBER, WF_JOB_CONTEXTS), WF_LUA_ONLY}, \
    {"shards", WF_TYPED(WF_IS_NUMBER, WF_JOB_CONTEXTS), WF_LUA_ONLY}, \
    {"isolation", WF_CHOICE("host sandbox"), WF_LUA_ONLY}
/* clang-format on */

static const wf_schema steps_job = {
    .kinds = WF_IS_MAPPING,
    .fields = WF_FIELDS(
        JOB_KEYS,
        {"runs-on",
         WF_SCHEMA(.kinds = WF_IS_STRING | WF_IS_LIST | WF_IS_MAPPING, .non_empty = true,
                   .words = WF_CELL_CONTEXTS, .item = &wf_name_schema,
                   .fields = WF_FIELDS({"group", &wf_name_schema}, {"labels", &wf_names_schema})),
         WF_REQUIRED_IN_YAML},
        {"timeout-minutes", WF_TYPED(WF_IS_NUMBER, WF_CELL_CONTEXTS)},
        {"cancel-timeout-minutes", WF_TYPED(WF_IS_NUMBER, WF_CELL_CONTEXTS)},
        {"continue-on-error", WF_TYPED(WF_IS_BOOL, WF_CELL_CONTEXTS)},
        {"container", CONTAINER({"credentials", &credentials})},
        {"services",
         WF_SCHEMA(.kinds = WF_IS_MAPPING, .words = WF_CELL_CONTEXTS,
                   .rest = CONTAINER({"credentials", &credentials}, {"entrypoint", &wf_string_schema},
                                     {"command", &wf_string_schema}))},
        {"env", WF_VARIABLES(WF_CELL_CONTEXTS " secrets")},
        {"environment", WF_SCHEMA(.kinds = WF_IS_STRING | WF_IS_MAPPING, .words = WF_CELL_CONTEXTS,
                                  .fields = WF_FIELDS({"name", &wf_string_schema, WF_REQUIRED},
                                                      {"url", WF_TYPED(WF_IS_STRING, WF_RUNNER_CONTEXTS)},
                                                      {"deployment", &wf_bool_schema}))},
        {"outputs", WF_MAPPING_OF(WF_SCHEMA(.kinds = WF_IS_STRING, .any_scalar = true,
                                            .words = WF_RUNNER_CONTEXTS " secrets"))},
        {"timings", &wf_name_schema, WF_LUA_ONLY}, {"reuse", &wf_bool_schema, WF_LUA_ONLY},
        {"devices", WF_SCHEMA(.kinds = WF_IS_MAPPING, .words = WF_CELL_CONTEXTS, .fields = WF_DEVICE_FIELDS),
         WF_LUA_ONLY},
        {"defaults", DEFAULTS(WF_CELL_CONTEXTS " env")}, {"steps", &steps, WF_REQUIRED},
        {"snapshot",
         WF_SCHEMA(.kinds = WF_IS_STRING | WF_IS_MAPPING, .non_empty = true, .words = WF_CELL_CONTEXTS,
                   .fields = WF_FIELDS({"image-name", &wf_name_schema, WF_REQUIRED},
                                       {"if", WF_CONDITION(WF_RUNNER_CONTEXTS " hashFiles")},
                                       {"version", &wf_name_schema}))})};

static const wf_schema job = {
    .kinds = WF_IS_MAPPING,
    .marker = "uses",
    .otherwise = &steps_job,
    .fields = WF_FIELDS(JOB_KEYS, {"uses", &wf_name_schema},
                        {"with", WF_MAPPING_OF(WF_TYPED(WF_IS_SCALAR, WF_CELL_CONTEXTS))},
                        {"secrets", WF_SCHEMA(.kinds = WF_IS_STRING | WF_IS_MAPPING, .choices = "inherit",
                                              .rest = WF_TYPED(WF_IS_SCALAR, WF_CELL_CONTEXTS " secrets"))})};

/* Workflows. */

static const wf_schema lua_input = {
    .kinds = WF_IS_MAPPING,
    .fields = WF_FIELDS({"description", WF_PROSE}, {"type", WF_CHOICE("string boolean number choice")},
                        {"required", &wf_bool_schema}, {"default", WF_TYPED(WF_IS_SCALAR, WF_GIVEN_CONTEXTS)},
                        {"options", WF_LIST_OF(&wf_text_schema)})};

static const wf_schema lua_output = {
    .kinds = WF_IS_STRING | WF_IS_MAPPING,
    .words = WF_GIVEN_CONTEXTS " jobs",
    .fields = WF_FIELDS({"description", WF_PROSE}, {"value", &wf_text_schema, WF_REQUIRED})};

const wf_schema wf_workflow_schema = {
    .kinds = WF_IS_MAPPING,
    .fields = WF_FIELDS({"name", WF_PROSE}, {"description", WF_PROSE},
                        {"run-name", WF_TYPED(WF_IS_STRING, WF_GIVEN_CONTEXTS)},
                        {"on", &wf_triggers_schema, WF_REQUIRED_IN_YAML}, {"defaults", DEFAULTS("")},
                        {"env", WF_VARIABLES(WF_GIVEN_CONTEXTS " secrets")}, {"permissions", &permissions},
                        {"cache-mode", &cache_mode}, {"concurrency", CONCURRENCY(WF_GIVEN_CONTEXTS)},
                        {"jobs", WF_MAPPING_OF(&job), WF_REQUIRED},
                        {"whole-minute-timeouts", &wf_bool_schema, WF_LUA_ONLY},
                        {"inputs", WF_MAPPING_OF(&lua_input), WF_LUA_ONLY},
                        {"outputs", WF_MAPPING_OF(&lua_output), WF_LUA_ONLY})};
