/* YAML into the model, then lint, plan and convert. Each fault has its place, a valid workflow's graph is
 * sound, and its conversion is Lua that compiles. The input is w.yml, called.yml and action.yml, with "===\n"
 * between. */
#include "tests/fuzz/fuzz.h"

#include "base/json.h"
#include "base/path.h"
#include "model/convert.h"
#include "model/lint.h"
#include "schedule/plan.h"

#include <lauxlib.h>

static int read_file(wf_buf *out, void *files, const char *path, wf_error *err)
{
    const wf_value *file = wf_value_get(files, wf_path_name(path));
    wf_buf_add(out, wf_value_text(file), wf_value_length(file));
    return wf_value_length(file) ? WF_OK : wf_fail(err, WF_ENOTFOUND, "no such file");
}

static const wf_value *refuse_lua(void *user, wf_diagnostics *diagnostics, const char *path)
{
    (void)user;
    wf_diagnose(diagnostics, (wf_pos){path, 1, 1}, "no Lua runs here");
    return NULL;
}

static const wf_action *no_builtin(void *user, const char *name)
{
    (void)user, (void)name;
    return NULL;
}

static const char *find_remote(void *user, const wf_reference *reference, const wf_remote_call *call)
{
    (void)user, (void)call;
    return wf_streq(reference->ref, "v1") ? WF_REMOTE_ROOT "/o/r@v1" : NULL;
}

static void check_places(wf_arena *arena, const wf_diagnostics *diagnostics)
{
    WF_EACH(fault, diagnostics->list) {
        wf_pos pos = wf_diagnostic_pos(fault->value);
        EXPECT(pos.file && pos.line > 0 && *wf_text_at(fault->value, "message"), "no place for %s",
               fuzz_show(arena, fault->value));
    }
}

/* Jobs can be taken off one by one, each after those that it needs. */
static void check_graph(wf_arena *arena, const wf_workflow *workflow)
{
    bool *done = WF_NEW_ARRAY(arena, bool, workflow->job_count);
    for (size_t left = workflow->job_count, before = 0; left != before;) {
        before = left;
        for (size_t i = 0; i < workflow->job_count; i++) {
            const wf_job *job = &workflow->jobs[i];
            bool ready = !done[i];
            for (size_t n = 0; n < job->need_count; n++)
                ready &= done[job->needs[n]];
            done[i] |= ready;
            left -= ready;
            EXPECT(!job->uses != !job->steps.count && wf_workflow_job(workflow, job->id) == job, "job %s",
                   job->id);
        }
        EXPECT(!left || left < before, "the jobs need each other");
    }
}

static void check_conversion(const wf_workflow *workflow)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error err = {0};
    if (!fuzz_accepted(wf_convert(&text, workflow, &err), &err))
        return;
    lua_State *L = luaL_newstate();
    EXPECT(luaL_loadbufferx(L, text.ptr, text.len, "=converted", "t") == LUA_OK, "%s\n%s",
           lua_tostring(L, -1), text.ptr);
    lua_close(L);
}

static void plan(wf_arena *arena, const wf_workflow *workflow)
{
    static const char json[] = "{github: {event_name: 'push'}, vars: {LIST: '[1,2]'}, inputs: {n: 2}}";
    const wf_value *contexts, *jobs;
    wf_error err = {0};
    EXPECT(wf_json_parse(&contexts, arena, wf_span_of(json), WF_JSON_LENIENT, &err) == 0, "%s", err.message);
    wf_filter filter = {wf_object(arena), wf_map(arena)};
    wf_schedule_input input = {workflow, contexts, .secrets = wf_object(arena), .filter = &filter};
    if (fuzz_accepted(wf_plan_jobs(&jobs, arena, &input, &err), &err))
        EXPECT(wf_value_count(jobs) == workflow->job_count, "a job is not planned");
}

void fuzz_one(wf_arena *arena, wf_span input)
{
    static const char *const names[] = {"w.yml", "called.yml", "action.yml"};
    wf_value *files = wf_map(arena);
    for (size_t i = 0; i < WF_COUNT(names); i++)
        wf_set(arena, files, names[i], wf_string_copy(arena, fuzz_take_until(&input, "===\n")));
    if (!*wf_text_at(files, "w.yml"))
        return;
    wf_diagnostics diagnostics = {arena};
    wf_loader loader = {
        &diagnostics,          "/repo",       .read = read_file,         .run_lua = refuse_lua,
        .builtin = no_builtin, .user = files, .find_remote = find_remote};
    const wf_workflow *workflow = wf_load_workflow(&loader, "/repo/w.yml");
    EXPECT(workflow || diagnostics.errors, "it is refused without a fault");
    if (!diagnostics.errors) {
        wf_lint(&loader, workflow);
        EXPECT(!diagnostics.errors, "lint gives an error");
        check_graph(arena, workflow);
        check_conversion(workflow);
        plan(arena, workflow);
    }
    wf_diagnostics_sort(&diagnostics);
    check_places(arena, &diagnostics);
    EXPECT(!arena->failed, "out of memory");
}
