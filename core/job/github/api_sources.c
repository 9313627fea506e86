/* What the API's Lua code answers from: the run's facts and events, and git in the run's copy. */
#include "git/origin.h"
#include "git/snapshot.h"
#include "job/internal.h"
#include "process/child.h"
#include "schedule/github_objects.h"

#include <errno.h>

/* Says whether the number of the event's pull request is one that the user gave, and not a made-up one. */
static bool is_pull_request_named(const wf_value *record, const wf_value *snapshot)
{
    const wf_value *given = wf_value_get(record, "given_payload");
    return wf_find(given, "number") || wf_find(wf_value_get(given, "pull_request"), "number") ||
           wf_starts_with(wf_text_at(snapshot, "ref"), "refs/pull/");
}

int wf_api_facts(const wf_value **out, wf_arena *arena, const wf_api_call *call, wf_error *err)
{
    const wf_job_run *job = call->job;
    const wf_value *snapshot = job->config->snapshot;
    const wf_value *record;
    WF_TRY(wf_record_load(&record, arena, &job->config->record, err));
    wf_value *facts = wf_map(arena);
    wf_set(arena, facts, "github", wf_value_get(job->cell->contexts, "github"));
    wf_set_text(arena, facts, "sha", wf_snapshot_sha(snapshot));
    wf_set_number(arena, facts, "job", job->cell->number);
    if (job->cell->member)
        wf_set_text(arena, facts, "workflow", job->cell->member->id);
    wf_set(arena, facts, "is_pull_request_named", wf_bool(is_pull_request_named(record, snapshot)));
    wf_set(arena, facts, "uncommitted", wf_git_uncommitted(arena, snapshot));
    /* A merge that GitHub has made is the snapshot's own commit. */
    if (!wf_streq(wf_text_at(snapshot, "merge"), wf_text_at(snapshot, "commit")))
        wf_set_text(arena, facts, "local_merge", wf_get_text(snapshot, "merge"));
    *out = facts;
    return WF_OK;
}

const wf_value *wf_api_user(wf_arena *arena, const wf_api_call *call, const char *login)
{
    const wf_value *github = wf_value_get(call->job->cell->contexts, "github");
    wf_github_site site = {.web = wf_text_at(github, "server_url"), .api = wf_text_at(github, "api_url")};
    wf_value *user = wf_github_user(arena, site, login);
    if (wf_ends_with(login, "[bot]"))
        wf_set_text(arena, user, "type", "Bot");
    return user;
}

const wf_value *wf_api_pull_request(wf_arena *arena, const wf_value *repository, const wf_value *number,
                                    const char *head_sha)
{
    return wf_github_pull_request(arena, repository, number, head_sha);
}

typedef struct event_list {
    wf_arena *arena;
    const wf_job_run *job;
    wf_value *events;
} event_list;

/* Gives what the API needs of an event of the run's progress. On GitHub each workflow of a set is a run of
 * its own, with its own file, and its name does not start its jobs' names. */
static const wf_value *progress_of(const event_list *list, const wf_value *event)
{
    wf_arena *arena = list->arena;
    wf_value *picked =
        wf_pick(arena, event, "type time job step name workflow file depth call result conclusion node");
    const wf_member *own = list->job->cell->member;
    if (own && !wf_find(event, "job")) {
        wf_set_text(arena, picked, "file", own->label);
    } else if (own && !wf_find(event, "step")) {
        const wf_member *member = wf_member_of(list->job->config->input.workflow, wf_text_at(event, "id"));
        wf_set_text(arena, picked, "name", wf_local_name(member, wf_text_at(event, "name")));
    }
    return picked;
}

static void add_event(const wf_value *event, void *user)
{
    const event_list *list = user;
    const char *type = wf_text_at(event, "type");
    if (wf_word_in(type, "run.start job.start job.end step.start step.end"))
        event = progress_of(list, event);
    else if (!wf_streq(type, "github.write"))
        return;
    wf_push(list->arena, list->events, wf_value_copy(list->arena, event));
}

int wf_api_new_events(const wf_value **out, wf_arena *arena, const wf_api_call *call, wf_error *err)
{
    wf_journal_reader *journal = &call->job->github.api.journal;
    if (journal->fd < 0)
        WF_TRY(wf_journal_open(journal, call->job->config->record.folder, err));
    /* On NFS, only opening a file shows for certain what another machine has added. */
    wf_journal_reader fresh;
    WF_TRY(wf_journal_open(&fresh, journal->folder, err));
    wf_journal_close(&fresh);
    event_list list = {.arena = arena, .job = call->job, .events = wf_array(arena)};
    *out = list.events;
    return wf_journal_read(journal, add_event, &list, err);
}

/* One run of git. Its output goes to `fd`, or is searched for `wanted`, or else is kept. */
typedef struct git_run {
    int fd;
    const char *wanted;
    wf_buf output, errors;
    int write_errno;
    bool is_cut;  /* it was stopped, as the rest of its output is of no use */
    wf_stop stop; /* holds from then on */
    wf_child child;
} git_run;

static void cut(git_run *run)
{
    run->is_cut = true;
    run->stop.time = 0;
}

static void search_output(git_run *run)
{
    size_t length = strlen(run->wanted);
    if (memmem(wf_buf_text(&run->output), run->output.len, run->wanted, length))
        cut(run);
    else if (run->output.len > length)
        wf_buf_drop(&run->output, run->output.len - length);
}

static void take_output(void *user, int stream, wf_span bytes)
{
    enum { MAX_OUTPUT = 16 << 20, MAX_ERRORS = 4096 };
    git_run *run = user;
    if (run->is_cut)
        return;
    if (stream == WF_STDERR) {
        wf_buf_add(&run->errors, bytes.ptr, WF_MIN(bytes.len, MAX_ERRORS - run->errors.len));
    } else if (run->fd < 0) {
        wf_buf_add(&run->output, bytes.ptr, bytes.len);
        if (run->wanted)
            search_output(run);
        else if (run->output.len > MAX_OUTPUT)
            cut(run);
    } else if (wf_write_all(run->fd, bytes.ptr, bytes.len) < 0) {
        run->write_errno = errno;
        cut(run);
    }
}

static int run_git(git_run *run, wf_arena *arena, const wf_api_call *call, const wf_value *given,
                   wf_error *err)
{
    const char *repository;
    WF_TRY(wf_github_repository(&repository, arena, call->job, err));
    wf_value *words = wf_array(arena);
    wf_push(arena, words, wf_string(arena, "git"));
    wf_extend(arena, words, wf_value_get(given, "args"));
    wf_value *env = wf_map(arena);
    wf_set_text(arena, env, "GIT_LITERAL_PATHSPECS", "1");
    wf_set_text(arena, env, "GIT_NO_REPLACE_OBJECTS", "1");
    wf_set_text(arena, env, "TZ", "UTC");
    wf_extend(arena, env, wf_value_get(given, "env"));
    wf_command command =
        wf_github_git_command(arena, call->job, repository, wf_string_list(arena, words), env);
    WF_TRY(wf_arena_check(arena, err));

    run->stop = (wf_stop){.outer = call->request->stop, .reason = WF_KILLED, .time = WF_NEVER};
    wf_span input = wf_value_span(wf_value_get(given, "input"));
    wf_helper helper = {.command = &command,
                        .stop = &run->stop,
                        .sink = {.write = take_output, .user = run},
                        .input = input.len ? input.ptr : NULL,
                        .input_size = input.len};
    int status = wf_run_helper(&run->child, &helper, err);
    if (status == WF_ENOTFOUND)
        return wf_fail(err, WF_ESYSTEM, "that needs the git program, which is not on the PATH");
    if (run->write_errno) {
        errno = run->write_errno;
        return wf_fail_errno(err, "store the answer");
    }
    if (status != WF_ESTOPPED || !run->is_cut)
        WF_TRY(status);
    return wf_buf_check(&run->output, err);
}

static const char *failure_of(wf_arena *arena, const git_run *run)
{
    if (run->is_cut || !run->child.code)
        return NULL;
    wf_span cause = wf_trim(wf_span_of(wf_buf_text(&run->errors)));
    return wf_format(arena, "git exited with status %d: %.*s", run->child.code, (int)cause.len, cause.ptr);
}

int wf_api_git(const wf_value **out, wf_arena *arena, const wf_api_call *call, const wf_value *command,
               wf_error *err)
{
    git_run run = {.fd = -1, .wanted = wf_get_text(command, "find")};
    int status = run_git(&run, arena, call, command, err);
    wf_value *result = wf_map(arena);
    wf_set(arena, result, "output", wf_string_from(arena, &run.output));
    wf_set(arena, result, "is_cut", wf_bool(run.is_cut));
    wf_set_text(arena, result, "failure", failure_of(arena, &run));
    *out = result;
    wf_buf_free(&run.output);
    wf_buf_free(&run.errors);
    return status;
}

int wf_api_git_to_file(int fd, const wf_api_call *call, const wf_value *command, wf_error *err)
{
    git_run run = {.fd = fd};
    int status = run_git(&run, call->request->arena, call, command, err);
    const char *failure = failure_of(call->request->arena, &run);
    wf_buf_free(&run.errors);
    if (status == WF_OK && failure)
        return wf_fail(err, WF_ESYSTEM, "%s", failure);
    return status;
}
