/* Holds wfrun.h to what it says. `contract NAME` runs one case in the current folder; `contract` lists them.
 */
#include "host.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define YAML(steps) "on: push\njobs:\n  a:\n    runs-on: ubuntu-latest\n    steps:\n" steps
#define STEP(keys) "      - {" keys "}\n"
#define LUA(body)                                                                                            \
    "local wf = require('wfrun') return wf.workflow({ jobs = { wf.job('a', { steps = { wf.step({ run = "     \
    "function(ctx) " body " end }) } }) } })"
#define WAITING YAML(STEP("run: 'echo waiting; sleep 600'") STEP("if: always(), run: echo cleaned"))
#define FIRST_JOURNAL "../state/runs/1/events.jsonl"

static wf_engine *engine;
static wf_run *run;
static char printed[1 << 16], types[1 << 12], asked[200];
static bool (*react)(const wf_value *event); /* true fails the callback */

static void append(char *to, size_t size, const char *text, const char *end)
{
    snprintf(to + strlen(to), size - strlen(to), "%s%s", text, end);
}

static int hear(const wf_value *event, void *user)
{
    CHECK(user == &engine);
    append(types, sizeof types, text_at(event, "type"), " ");
    append(printed, sizeof printed, text_at(event, has(event, "type", "log") ? "text" : "message"), "");
    return react && react(event);
}

static wf_options options_for(const char *text)
{
    *printed = *types = '\0';
    return (wf_options){WF_OPTIONS_VERSION, hear, .user = &engine, .text = text, .isolation = "host"};
}

static void begin(const char *path, const char *text)
{
    wf_options options = options_for(text);
    wf_run_free(run);
    run = start(engine, path, &options);
}

static bool says(const char *text)
{
    return strstr(printed, text) != NULL;
}

static bool result_has(const char *json)
{
    wf_value *result = NULL, *text = NULL;
    CHECK_OK(wf_run_result(&result, run, &err));
    CHECK_OK(wf_value_json(&text, result, &err));
    bool found = strstr(wf_value_text(text), json) != NULL;
    wf_value_free(text);
    wf_value_free(result);
    return found;
}

static int nothing(wf_call *call, void *user, wf_error *failure)
{
    (void)call, (void)user, (void)failure;
    return WF_OK;
}

static void null_is_refused_by_name(void)
{
    wf_value *value;
    wf_verdict verdict;
    wf_run *other;
    CHECK_FAILS(wf_engine_new(NULL, NULL, &err), WF_EINVAL, "wf_engine_new: 'out' is NULL");
    CHECK_FAILS(wf_engine_add_action(NULL, "a/b", nothing, NULL, &err), WF_EINVAL, "'engine'");
    CHECK_FAILS(wf_engine_add_action(engine, NULL, nothing, NULL, &err), WF_EINVAL, "'name'");
    CHECK_FAILS(wf_engine_add_primitive(engine, "a", NULL, NULL, &err), WF_EINVAL, "'callback'");
    CHECK_FAILS(wf_check(NULL, "a.yml", NULL, &err), WF_EINVAL, "'engine'");
    CHECK_FAILS(wf_check(engine, NULL, NULL, &err), WF_EINVAL, "'path'");
    CHECK_FAILS(wf_plan(NULL, engine, "a.yml", NULL, &err), WF_EINVAL, "'out'");
    CHECK_FAILS(wf_plan(&value, engine, NULL, NULL, &err), WF_EINVAL, "'path'");
    CHECK_FAILS(wf_eval(&value, NULL, "1", NULL, NULL, &err), WF_EINVAL, "'engine'");
    CHECK_FAILS(wf_eval(&value, engine, NULL, NULL, NULL, &err), WF_EINVAL, "'expression'");
    CHECK_FAILS(wf_value_json(NULL, NULL, &err), WF_EINVAL, "'out'");
    CHECK_FAILS(wf_run_new(&other, engine, NULL, NULL, &err), WF_EINVAL, "'path'");
    CHECK_FAILS(wf_run_start(NULL, &err), WF_EINVAL, "'run'");
    CHECK_FAILS(wf_run_dispatch(&verdict, NULL, 0, &err), WF_EINVAL, "'run'");
    CHECK_FAILS(wf_run_result(&value, NULL, &err), WF_EINVAL, "'run'");
    CHECK_FAILS(wf_run_extract(NULL, "a", "b", &err), WF_EINVAL, "'run'");
    CHECK_FAILS(wf_call_print(NULL, "a", &err), WF_EINVAL, "'call'");
    CHECK_FAILS(wf_call_output(NULL, "a", "b", &err), WF_EINVAL, "'call'");
    CHECK_FAILS(wf_call_return_text(NULL, "a", 1, &err), WF_EINVAL, "'call'");
    CHECK_FAILS(wf_call_return_json(NULL, "1", &err), WF_EINVAL, "'call'");
    CHECK_FAILS(wf_call_wait(NULL, -1, 0, &err), WF_EINVAL, "'call'");
    CHECK(!wf_call_input(NULL) && !wf_call_contexts(NULL) && !wf_engine_info(NULL) && wf_run_fd(NULL) == -1);
    CHECK(wf_check(engine, "missing.yml", NULL, NULL) < 0);
    wf_run_cancel(NULL, NULL);
    wf_run_hurry(NULL, NULL);
    wf_run_free(NULL);
    wf_engine_free(NULL);
    wf_value_free(NULL);
    begin("a.yml", YAML(STEP("run: echo fine")));
    CHECK_FAILS(wf_run_dispatch(NULL, run, 0, &err), WF_EINVAL, "'out'");
    CHECK(finish(run) == WF_PASSED);
}

static void an_unknown_version_is_refused(void)
{
    for (unsigned version = 0; version <= WF_OPTIONS_VERSION + 1; version += WF_OPTIONS_VERSION + 1) {
        wf_engine *other = NULL;
        wf_value *value = NULL;
        wf_options options = {version};
        CHECK_FAILS(wf_engine_new(&other, &(wf_engine_options){version}, &err), WF_EINVAL, "unknown version");
        CHECK_FAILS(wf_check(engine, "a.yml", &options, &err), WF_EINVAL, "unknown version");
        CHECK_FAILS(wf_plan(&value, engine, "a.yml", &options, &err), WF_EINVAL, "unknown version");
        CHECK_FAILS(wf_eval(&value, engine, "1", "{}", &options, &err), WF_EINVAL, "unknown version");
        CHECK_FAILS(wf_run_new(&run, engine, "a.yml", &options, &err), WF_EINVAL, "unknown version");
        CHECK(!other && !value && !run);
    }
    CHECK(strcmp(wf_version(), WF_VERSION) == 0);
}

#define DEPLOYING                                                                                            \
    YAML(STEP("run: echo built"))                                                                            \
    "  b: {runs-on: ubuntu-latest, environment: live, steps: [{run: echo shipped}]}\n"

static void a_held_job_makes_the_run_incomplete(void)
{
    begin("a.yml", DEPLOYING);
    CHECK(finish(run) == WF_INCOMPLETE && says("built") && !says("shipped"));
    CHECK(result_has("\"result\":\"incomplete\"") && result_has("--environment live"));
    wf_run_free(run);
    wf_options options = options_for(DEPLOYING);
    options.environments = (const char *[]){"live", NULL};
    run = start(engine, "a.yml", &options);
    CHECK(finish(run) == WF_PASSED && says("shipped"));
}

static void options_of_version_1_end_before_the_newer_fields(void)
{
    wf_options options = options_for(DEPLOYING);
    options.version = 1;
    options.environments = (const char *[]){"live", NULL};
    run = start(engine, "a.yml", &options);
    CHECK(finish(run) == WF_INCOMPLETE && says("built") && !says("shipped"));
}

static void options_of_version_2_end_before_the_grants(void)
{
    wf_options options = options_for(DEPLOYING);
    options.environments = (const char *[]){"live", NULL};
    options.host_ports = (const char *[]){"none", NULL};
    CHECK(wf_check(engine, "a.yml", &options, &err) == WF_EINVAL);
    options.version = 2;
    run = start(engine, "a.yml", &options);
    CHECK(finish(run) == WF_PASSED && says("shipped"));
}

static void values_have_types_and_read_as_nothing_otherwise(void)
{
    wf_value *value = NULL, *json = NULL;
    CHECK_OK(wf_eval(&value, engine, "x", "{\"x\": [null, true, 1.5, \"a\\u0000b\", [], {\"k\": 1}]}", NULL,
                     &err));
    for (size_t i = 0; i < 6; i++)
        CHECK(wf_value_type(wf_value_at(value, i)) == (wf_type)i);
    CHECK(wf_value_length(wf_value_at(value, 3)) == 3 && wf_value_number(wf_value_at(value, 2)) == 1.5);
    CHECK(!wf_value_at(value, 6) && !wf_value_key(value, 0) && !wf_value_get(value, "k") &&
          !*wf_value_text(value));
    CHECK(!wf_value_get(wf_value_at(value, 5), NULL) && !wf_value_key(wf_value_at(value, 5), 1));
    CHECK_OK(wf_value_json(&json, value, &err));
    CHECK(strcmp(wf_value_text(json), "[null,true,1.5,\"a\\u0000b\",[],{\"k\":1}]") == 0);
    wf_value_free(json);
    wf_value_free(value);
}

/* Waits up to a minute for a file to hold a text within its first 64 KiB. */
static void wait_for_text(const char *path, const char *text)
{
    static char content[1 << 16];
    for (int tries = 0;; tries++) {
        FILE *file = fopen(path, "re");
        content[file ? fread(content, 1, sizeof content - 1, file) : 0] = '\0';
        if (file)
            fclose(file);
        if (strstr(content, text))
            return;
        CHECK(tries < 6000);
        usleep(10000);
    }
}

static bool reenter(const wf_value *event)
{
    wf_verdict verdict;
    wf_value *result;
    if (has(event, "type", "run.start")) /* so that the job has ended before the later events */
        wait_for_text(FIRST_JOURNAL, "\"job.end\"");
    CHECK_FAILS(wf_run_dispatch(&verdict, run, 0, &err), WF_ESTATE, "in use");
    CHECK_FAILS(wf_run_result(&result, run, &err), WF_ESTATE, "no verdict");
    CHECK_FAILS(wf_run_extract(run, "a", "b", &err), WF_ESTATE, "no verdict");
    return false;
}

static void a_call_from_the_wrong_state_leaves_the_run_usable(void)
{
    wf_options options = options_for(YAML(STEP("run: echo fine")));
    wf_verdict verdict;
    wf_value *result;
    CHECK_OK(wf_run_new(&run, engine, "a.yml", &options, &err));
    CHECK_FAILS(wf_run_dispatch(&verdict, run, 0, &err), WF_ESTATE, "has not started");
    CHECK_OK(wf_run_start(run, &err));
    CHECK_FAILS(wf_run_start(run, &err), WF_ESTATE, "only once");
    CHECK_FAILS(wf_run_result(&result, run, &err), WF_ESTATE, "no verdict");
    CHECK_FAILS(wf_run_extract(run, "a", "b", &err), WF_ESTATE, "no verdict");
    react = reenter;
    CHECK(finish(run) == WF_PASSED && says("fine"));
    wf_run_cancel(run, "too late");
    CHECK(finish(run) == WF_PASSED && result_has("\"result\":\"success\""));
}

static bool always(const wf_value *event)
{
    return event != NULL;
}

static void a_failing_event_callback_loses_no_event(void)
{
    char calm[sizeof types];
    const char *text = YAML(STEP("run: echo one") STEP("run: echo two"));
    begin("a.yml", text);
    CHECK(finish(run) == WF_PASSED);
    memcpy(calm, types, sizeof calm);

    begin("a.yml", text);
    react = always;
    size_t failures = 0;
    for (wf_verdict verdict = WF_RUNNING; verdict == WF_RUNNING;) {
        CHECK(poll(&(struct pollfd){wf_run_fd(run), POLLIN, 0}, 1, 60000) == 1);
        int status = wf_run_dispatch(&verdict, run, 0, &err);
        CHECK(status == WF_OK || status == WF_ECALLBACK);
        failures += status != WF_OK;
    }
    CHECK(strcmp(types, calm) == 0 && result_has("\"result\":\"success\""));
    for (const char *space = calm; (space = strchr(space, ' ')); space++)
        failures--;
    CHECK(failures == 0);

    wf_options options = options_for("on: push\njobs: {a: {bad: 1}, b: {worse: 2}}");
    CHECK_FAILS(wf_check(engine, "a.yml", &options, &err), WF_ECALLBACK, "callback failed");
    CHECK(strcmp(types, "fault ") == 0);
}

static bool free_the_run(const wf_value *event)
{
    if (has(event, "type", "log"))
        wf_run_free(run);
    return false;
}

static void handles_may_be_freed_at_any_time(void)
{
    wf_options options = options_for(WAITING);
    CHECK_OK(wf_run_new(&run, engine, "a.yml", &options, &err));
    begin("a.yml", WAITING);
    begin("a.yml", WAITING);
    wf_engine_free(engine);
    engine = NULL;
    react = free_the_run;
    wf_verdict verdict;
    int status;
    while ((status = wf_run_dispatch(&verdict, run, -1, &err)) == WF_OK)
        CHECK(verdict == WF_RUNNING);
    CHECK(status == WF_ESTOPPED && !says("cleaned"));
    run = NULL;
}

static void text_stands_in_for_the_file(void)
{
    wf_value *plan = NULL;
    wf_options options = options_for("on: push\njobs:\n  a:\n    runs-on: x\n    stepz: []\n");
    CHECK_FAILS(wf_check(engine, "ci.yml", &options, &err), WF_EINVAL, "not a valid workflow");
    CHECK(says("stepz"));
    CHECK_OK(wf_run_new(&run, engine, "ci.yml", &options, &err));
    *printed = '\0';
    CHECK_FAILS(wf_run_start(run, &err), WF_EINVAL, "not a valid workflow");
    CHECK(says("stepz"));
    options = options_for(LUA("print('from memory, with ' .. require('beside'))"));
    CHECK_OK(wf_plan(&plan, engine, "ci.lua", &options, &err));
    CHECK(has(plan, "file", "ci.lua") && has(wf_value_at(wf_value_get(plan, "jobs"), 0), "id", "a"));
    wf_value_free(plan);
    begin("ci.lua", options.text);
    CHECK(finish(run) == WF_PASSED && says("from memory, with a module"));
}

static void outputs_and_artifacts_can_be_read(void)
{
    begin(
        "a.yml",
        "on: push\njobs:\n  a:\n    runs-on: ubuntu-latest\n    outputs: {x: '${{ steps.s.outputs.x }}'}\n"
        "    steps:\n" STEP("id: s, run: 'echo x=42 >> $GITHUB_OUTPUT; echo inside > f'") STEP(
            "uses: actions/upload-artifact@v4, with: {name: parcel, path: f}") "  b: {runs-on: macos-14, steps: [run: x]}\n");
    CHECK(finish(run) == WF_PASSED);
    CHECK(result_has("\"outputs\":{\"x\":\"42\"}") && result_has("\"name\":\"parcel\""));
    CHECK(result_has("\"warnings\":[\"b was not run"));
    CHECK_FAILS(wf_run_extract(run, "other", "out", &err), WF_ENOTFOUND, "parcel");
    CHECK_OK(wf_run_extract(run, "parcel", "out/deep", &err));
    char line[20] = "";
    FILE *file = fopen("out/deep/f", "re");
    CHECK(file && fgets(line, sizeof line, file) && strcmp(line, "inside\n") == 0);
    fclose(file);
}

static void write_workflow(const char *path, const char *on)
{
    FILE *file = fopen(path, "we");
    CHECK(file != NULL);
    fprintf(file, "on: %s\njobs:\n  a:\n    runs-on: ubuntu-latest\n    steps:\n%s", on,
            STEP("run: echo $GITHUB_WORKFLOW > f")
                STEP("uses: actions/upload-artifact@v4, with: {name: parcel, path: f}"));
    fclose(file);
}

static void a_folder_runs_what_the_event_starts(void)
{
    CHECK(mkdir("all", 0777) == 0);
    write_workflow("all/one.yml", "push");
    write_workflow("all/two.yml", "{push: {tags: [v1]}}");
    wf_options options = options_for(NULL);
    wf_value *plan = NULL;
    CHECK_FAILS(wf_plan(&plan, engine, "all", &options, &err), WF_EINVAL, "is a folder");
    options.event = "push";
    options.ignore_filters = true;
    options.version = 3; /* which ends before that field */
    CHECK_OK(wf_plan(&plan, engine, "all", &options, &err));
    CHECK(has(plan, "file", "all/one.yml"));
    wf_value_free(plan);
    options.version = WF_OPTIONS_VERSION;
    run = start(engine, "all", &options);
    CHECK(finish(run) == WF_PASSED && result_has("\"id\":\"two/a\""));
    CHECK_OK(wf_run_extract(run, "two/parcel", "out", &err));
    char line[20] = "";
    FILE *file = fopen("out/f", "re");
    CHECK(file && fgets(line, sizeof line, file) && strcmp(line, "all/two.yml\n") == 0);
    fclose(file);
}

static int flash(wf_call *call, void *user, wf_error *failure)
{
    const wf_value *contexts = wf_call_contexts(call);
    const char *board = text_at(wf_call_input(call), "board");
    CHECK(user == types && has(wf_value_get(contexts, "github"), "job", "a"));
    CHECK_FAILS(wf_call_return_json(call, "1", &err), WF_ESTATE, "returns nothing");
    CHECK_OK(wf_call_print(call, "::add-mask::hunter2", &err));
    CHECK_OK(wf_call_print(call, "the key is hunter2", &err));
    CHECK_OK(wf_call_output(call, "flashed", board, &err));
    snprintf(failure->message, sizeof failure->message, "no board has hunter2");
    return *board ? WF_OK : 7;
}

static void an_action_can_be_added(void)
{
    const char *text = YAML(STEP("id: s, uses: Lab/Flash@v1, with: {board: '${{ github.event_name }}'}") STEP(
        "run: 'echo got ${{ steps.s.outputs.flashed }}'") STEP("uses: actions/cache@v4"));
    CHECK_FAILS(wf_engine_add_action(engine, "flash", flash, NULL, &err), WF_EINVAL, "OWNER/NAME");
    CHECK_FAILS(wf_engine_add_action(engine, "lab/flash@v1", flash, NULL, &err), WF_EINVAL, "OWNER/NAME");
    CHECK_FAILS(wf_engine_add_action(engine, "./flash", flash, NULL, &err), WF_EINVAL, "OWNER/NAME");
    CHECK_OK(wf_engine_add_action(engine, "lab/flash", flash, types, &err));
    CHECK_FAILS(wf_engine_add_action(engine, "LAB/flash", flash, NULL, &err), WF_EEXISTS, "already");
    CHECK_OK(wf_engine_add_action(engine, "actions/cache", flash, types, &err));
    wf_options options = options_for(text);
    options.offline = true;
    CHECK_OK(wf_check(engine, "a.yml", &options, &err));
    CHECK(!*types);
    run = start(engine, "a.yml", &options);
    CHECK(finish(run) == WF_FAILED);
    CHECK(says("the key is ***\ngot push\n") && says("error: no board has ***") && !says("hunter2"));
}

static int echo(wf_call *call, void *user, wf_error *failure)
{
    wf_value *json = NULL;
    (void)user;
    if (wf_value_type(wf_call_input(call)) == WF_TYPE_STRING)
        return wf_call_return_json(call, wf_value_text(wf_call_input(call)), failure);
    CHECK_OK(wf_value_json(&json, wf_call_input(call), &err));
    CHECK_OK(wf_call_return_text(call, wf_value_text(json), wf_value_length(json), &err));
    wf_value_free(json);
    return WF_OK;
}

static void a_primitive_can_be_added(void)
{
    static const char *const taken[] = {"sh", "each", "defer", "secrets", "echo"}, *const bad[] = {"", "1a",
                                                                                                   "a-b",
                                                                                                   "end"};
    CHECK_OK(wf_engine_add_primitive(engine, "echo", echo, NULL, &err));
    CHECK_OK(wf_engine_add_primitive(engine, "nothing", nothing, NULL, &err));
    for (size_t i = 0; i < COUNT(taken); i++)
        CHECK_FAILS(wf_engine_add_primitive(engine, taken[i], echo, NULL, &err), WF_EEXISTS, taken[i]);
    for (size_t i = 0; i < COUNT(bad); i++)
        CHECK_FAILS(wf_engine_add_primitive(engine, bad[i], echo, NULL, &err), WF_EINVAL, "Lua name");
    begin(
        "a.lua",
        LUA("print(ctx:echo({ a_b = { 1, true }, A_B = 2.5 }), ctx:echo('{\"k\": [7]}').k[1], ctx:nothing())\n"
            "print(pcall(function() ctx:echo(1, 2) end))\n"
            "print(pcall(function() ctx:echo(print) end))\n"
            "ctx:echo('{')"));
    CHECK(finish(run) == WF_FAILED);
    CHECK(says("{\"A_B\":2.5,\"a_b\":[1,true]}\t7\tnil\n") &&
          says("a.lua:2: ctx:echo: it takes one argument"));
    CHECK(says("false\ta.lua:3: ctx:echo: ") && says("error: a.lua:4: ctx:echo: "));
}

static void a_primitive_with_a_newer_name_hides_ours_only_from_the_workflow(void)
{
    static const char *const names[] = {"metric", "base", "base_metric", "changed_lines"};
    for (size_t i = 0; i < COUNT(names); i++)
        CHECK_OK(wf_engine_add_primitive(engine, names[i], echo, NULL, &err));
    begin("a.lua", LUA("print(ctx:metric('\"mine\"'))\n"
                       "ctx:sh([[printf 'SF:a.js\\nDA:1,1\\nend_of_record\\n' > lcov.info]])\n"
                       "local coverage = require('wfrun.coverage')\n"
                       "coverage.collect().run(ctx) coverage.report({ html = false }).run(ctx)"));
    CHECK(finish(run) == WF_PASSED && says("mine\n") && says("metric coverage: 100%"));
}

static int meet(wf_call *call, void *user, wf_error *failure)
{
    atomic_int *present = user;
    atomic_fetch_add(present, 1);
    int status = wf_call_print(call, "here", failure);
    while (status == WF_OK && atomic_load(present) < 3)
        status = wf_call_wait(call, -1, 5, failure);
    return status ? status : wf_call_output(call, wf_value_text(wf_call_input(call)), "met", failure);
}

static void workers_are_in_a_primitive_at_once(void)
{
    atomic_int present = 0;
    CHECK_OK(wf_engine_add_primitive(engine, "meet", meet, &present, &err));
    begin("a.lua",
          LUA("ctx:each({ 'x', 'y', 'z' }, { workers = 3 }, function(worker, item) worker:meet(item) end)"));
    CHECK(finish(run) == WF_PASSED && atomic_load(&present) == 3);
}

static int wait_for_ever(wf_call *call, void *user, wf_error *failure)
{
    (void)user;
    CHECK_OK(wf_call_print(call, "waiting", failure));
    CHECK_FAILS(wf_call_wait(call, -1, -1, &err), WF_ESTOPPED, "timed out");
    return WF_OK;
}

static void a_timeout_reaches_a_callback(void)
{
    CHECK_OK(wf_engine_add_action(engine, "lab/wait", wait_for_ever, NULL, &err));
    begin("a.lua", "local wf = require('wfrun') return wf.workflow({ jobs = { wf.job('a', { steps = {"
                   "wf.step({ uses = 'lab/wait@v1', timeout_minutes = 0.005 }) } }) } })");
    CHECK(finish(run) == WF_FAILED && says("timed out"));
}

static int keep_secrets(const char **value, const char *name, void *user, wf_error *failure)
{
    CHECK(user == &engine);
    append(asked, sizeof asked, name, " ");
    *value = strcmp(name, "ABSENT") == 0 || strcmp(name, "HOME") == 0 ? NULL : "hunter2";
    snprintf(failure->message, sizeof failure->message, "the vault is locked");
    return strcmp(name, "LOCKED") == 0;
}

static void secrets_come_from_a_callback(void)
{
    wf_options options = options_for(YAML(
        STEP(
            "run: 'echo ${{ secrets.USED }} ${{ secrets.GIVEN }} [${{ secrets.ABSENT }}] ${{ secrets.used }}'")
            STEP(
                "run: 'test ${{ github.token }} = ${{ secrets[''GITHUB_TOKEN''] }}'")) "  b: {runs-on: x, steps: [run: '${{ secrets.LOCKED }}']}\n");
    options.on_secret = keep_secrets;
    options.secrets = LIST("LISTED", "HOME", "GIVEN=given");
    options.jobs = LIST("a");
    run = start(engine, "a.yml", &options);
    CHECK(strcmp(asked, "LISTED HOME USED ABSENT GITHUB_TOKEN ") == 0);
    CHECK(finish(run) == WF_PASSED && says("*** *** [] ***\n"));
    wf_run_free(run);
    options.jobs = NULL;
    CHECK_OK(wf_run_new(&run, engine, "a.yml", &options, &err));
    CHECK_FAILS(wf_run_start(run, &err), WF_ECALLBACK, "the secret LOCKED: the vault is locked");
}

static void on_signal(int number)
{
    (void)number;
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it says that it is safe */
    wf_run_cancel(run, "by the alarm");
}

static bool raise_when_waiting(const wf_value *event)
{
    return has(event, "text", "waiting\n") && raise(SIGALRM) != 0;
}

static void a_signal_handler_can_cancel(void)
{
    begin("a.yml", WAITING);
    signal(SIGALRM, on_signal);
    react = raise_when_waiting;
    CHECK(finish(run) == WF_FAILED && says("cleaned"));
    CHECK(result_has("\"result\":\"cancelled\"") && result_has("cancelled by the alarm"));
}

static void *cancel_once_loading(void *unused)
{
    wait_for_text("../loading", "yes");
    wf_run_cancel(run, NULL);
    return unused;
}

static void *cancel_once_running(void *unused)
{
    wait_for_text(FIRST_JOURNAL, "\"step.start\"");
    wf_run_cancel(run, NULL);
    return unused;
}

static void another_thread_can_cancel_even_the_start(void)
{
    pthread_t thread;
    wf_options options = options_for("io.open('../loading', 'w'):write('yes'):close() while true do end");
    CHECK_OK(wf_run_new(&run, engine, "a.lua", &options, &err));
    CHECK(pthread_create(&thread, NULL, cancel_once_loading, NULL) == 0);
    CHECK_FAILS(wf_run_start(run, &err), WF_ESTOPPED, "cancelled");
    pthread_join(thread, NULL);
    begin("a.yml", WAITING);
    CHECK(pthread_create(&thread, NULL, cancel_once_running, NULL) == 0);
    CHECK(finish(run) == WF_FAILED && result_has("\"result\":\"cancelled\""));
    pthread_join(thread, NULL);
}

/* Ours then take their numbers. */
static void standard_descriptors_may_be_closed(void)
{
    for (int fd = 0; fd < 3; fd++)
        close(fd);
    begin("a.yml",
          YAML(STEP("uses: actions/checkout@v4") STEP("run: 'cat; cat beside.lua; echo errors >&2'")));
    CHECK(finish(run) == WF_PASSED && says("a module") && says("errors"));
}

static void a_file_size_limit_raises_no_signal(void)
{
    wf_options options = options_for(WAITING);
    struct rlimit before;
    CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){10, before.rlim_max}) == 0);
    CHECK_OK(wf_run_new(&run, engine, "a.yml", &options, &err));
    int status = wf_run_start(run, &err);
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
    CHECK_FAILS(status, WF_ESYSTEM, "File too large");
}

static void without_a_callback_the_message_has_the_faults(void)
{
    wf_value *plan = NULL;
    wf_options options = {WF_OPTIONS_VERSION, .text = YAML(STEP("rnu: x")), .secrets = LIST("KEY=hunter2")};
    CHECK_FAILS(wf_check(engine, "a.yml", &options, &err), WF_EINVAL, "a.yml:6:10: unknown key 'rnu'");
    CHECK_FAILS(wf_check(engine, "missing.yml", NULL, &err), WF_EINVAL, "no such file");
    options.text = "error('it is hunter2')";
    CHECK_FAILS(wf_plan(&plan, engine, "a.lua", &options, &err), WF_EINVAL, "it is ***");
    options.text = NULL;
    CHECK_OK(wf_run_new(&run, engine, "ci.lua", &options, &err));
    CHECK_FAILS(wf_run_start(run, &err), WF_EINVAL, "from the file");
    wf_run_free(run);
    CHECK_OK(wf_run_new(&run, engine, "missing.yml", NULL, &err));
    CHECK_FAILS(wf_run_start(run, &err), WF_EINVAL, "no such file");
}

static void a_relative_program_is_found_by_steps(void)
{
    wf_engine_free(engine);
    CHECK_OK(wf_engine_new(&engine,
                           &(wf_engine_options){WF_ENGINE_OPTIONS_VERSION, .program = "./beside.lua"}, &err));
    CHECK(chdir("/") == 0);
    begin("a.yml", YAML(STEP("run: cat \"$WFRUN_BIN\"")));
    CHECK(finish(run) == WF_PASSED && says("a module"));
}

static void sigchld_may_be_ignored(void)
{
    signal(SIGCHLD, SIG_IGN);
    begin("a.lua", LUA("print('status ' .. ctx:sh('exit 3', { check = false }).code)"));
    CHECK(finish(run) == WF_PASSED && says("status 3"));
}

static void a_small_default_stack_does_not_reach_our_threads(void)
{
    pthread_attr_t small;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 1 << 17) == 0);
    CHECK(pthread_setattr_default_np(&small) == 0 && pthread_attr_destroy(&small) == 0);
    begin("a.lua", LUA("local function sink() return (('a'):gsub('a', sink)) end print(pcall(sink))"));
    CHECK(finish(run) == WF_PASSED && says("stack overflow"));
}

/* Each limit in turn, up to the first that is enough. */
static void too_few_descriptors_are_an_error(void)
{
    struct rlimit before;
    CHECK(getrlimit(RLIMIT_NOFILE, &before) == 0);
    size_t open_before = count_entries("/proc/self/fd");
    wf_verdict verdict = WF_RUNNING;
    for (rlim_t limit = open_before + 2; verdict != WF_PASSED; limit++) {
        wf_options options = options_for(YAML(STEP("uses: actions/checkout@v4") STEP("run: cat beside.lua")));
        CHECK(limit < 100 && setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, before.rlim_max}) == 0);
        if (wf_run_new(&run, engine, "a.yml", &options, &err) == WF_OK && wf_run_start(run, &err) == WF_OK)
            verdict = finish(run);
        wf_run_free(run);
        run = NULL;
        CHECK(setrlimit(RLIMIT_NOFILE, &before) == 0 && count_entries("/proc/self/fd") == open_before);
    }
    CHECK(says("a module"));
}

#define CASE(name)                                                                                           \
    {                                                                                                        \
#name, name                                                                                          \
    }

static const struct {
    const char *name;
    void (*body)(void);
} cases[] = {
    CASE(null_is_refused_by_name),
    CASE(an_unknown_version_is_refused),
    CASE(a_held_job_makes_the_run_incomplete),
    CASE(options_of_version_1_end_before_the_newer_fields),
    CASE(options_of_version_2_end_before_the_grants),
    CASE(values_have_types_and_read_as_nothing_otherwise),
    CASE(a_call_from_the_wrong_state_leaves_the_run_usable),
    CASE(a_failing_event_callback_loses_no_event),
    CASE(handles_may_be_freed_at_any_time),
    CASE(text_stands_in_for_the_file),
    CASE(outputs_and_artifacts_can_be_read),
    CASE(a_folder_runs_what_the_event_starts),
    CASE(an_action_can_be_added),
    CASE(a_primitive_can_be_added),
    CASE(a_primitive_with_a_newer_name_hides_ours_only_from_the_workflow),
    CASE(workers_are_in_a_primitive_at_once),
    CASE(a_timeout_reaches_a_callback),
    CASE(secrets_come_from_a_callback),
    CASE(a_signal_handler_can_cancel),
    CASE(another_thread_can_cancel_even_the_start),
    CASE(standard_descriptors_may_be_closed),
    CASE(a_file_size_limit_raises_no_signal),
    CASE(without_a_callback_the_message_has_the_faults),
    CASE(a_relative_program_is_found_by_steps),
    CASE(sigchld_may_be_ignored),
    CASE(a_small_default_stack_does_not_reach_our_threads),
    CASE(too_few_descriptors_are_an_error),
};

int main(int argc, char **argv)
{
    for (size_t i = 0; i < COUNT(cases); i++) {
        if (argc < 2) {
            puts(cases[i].name);
        } else if (strcmp(argv[1], cases[i].name) == 0) {
            CHECK_OK(wf_engine_new(&engine, NULL, &err));
            cases[i].body();
            wf_run_free(run);
            wf_engine_free(engine);
            return 0;
        }
    }
    return argc > 1;
}
