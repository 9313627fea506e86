#include "job/github/pushes.h"

#include "git/mirror/command.h"
#include "git/snapshot.h"
#include "job/internal.h"
#include "process/child.h"
#include "remote/remote.h"

/* Runs git in the run's copy. An exit status other than 0 is an error. */
static int run_git(wf_buf *out, const wf_push_context *push, const char *const *argv, wf_error *err)
{
    wf_command command = wf_github_git_command(push->arena, push->job, push->repository, argv, NULL);
    WF_TRY(wf_arena_check(push->arena, err));
    WF_TRY(wf_capture(out, &command, push->stop, err));
    return wf_buf_check(out, err);
}

static int read_refs(const wf_value **out, const wf_push_context *push, wf_error *err)
{
    WF_AUTO_BUF wf_buf lines = {0};
    WF_TRY(run_git(&lines, push,
                   (const char *[]){"git", "for-each-ref", "--format=%(objectname) %(refname)", NULL}, err));
    wf_value *refs = wf_map(push->arena);
    for (wf_span rest = wf_span_of(wf_buf_text(&lines)), line, id; wf_split(&rest, '\n', &line);) {
        if (line.len && wf_split(&line, ' ', &id))
            wf_set(push->arena, refs, wf_strndup(push->arena, line.ptr, line.len),
                   wf_string_copy(push->arena, id));
    }
    *out = refs;
    return wf_arena_check(push->arena, err);
}

int wf_push_begin(wf_push_context *push, wf_error *err)
{
    return read_refs(&push->before, push, err);
}

/* Lists the refs that differ, each as {ref, before, after}. One of the ids is absent if the ref was. */
static const wf_value *changes_between(wf_arena *arena, const wf_value *before, const wf_value *after)
{
    wf_value *names = wf_object_clone(arena, after);
    wf_extend(arena, names, before);
    wf_value *changes = wf_array(arena);
    WF_EACH(name, names) {
        if (wf_streq(wf_get_text(before, name->key), wf_get_text(after, name->key)))
            continue;
        wf_value *change = wf_object(arena);
        wf_set_text(arena, change, "ref", name->key);
        wf_set_text(arena, change, "before", wf_get_text(before, name->key));
        wf_set_text(arena, change, "after", wf_get_text(after, name->key));
        wf_push(arena, changes, change);
    }
    return changes;
}

/* Finds whether a commit is in the history of another, or of a tag. */
static int find_in_history(bool *out, const wf_push_context *push, const char *commit, const char *tip,
                           wf_error *err)
{
    WF_AUTO_BUF wf_buf missing = {0};
    WF_TRY(
        run_git(&missing, push, (const char *[]){"git", "rev-list", "-1", commit, "--not", tip, NULL}, err));
    *out = !missing.len;
    return WF_OK;
}

static int find_uncommitted_work(bool *out, const wf_push_context *push, const wf_value *changes,
                                 wf_error *err)
{
    const wf_value *snapshot = push->job->config->snapshot;
    *out = false;
    if (!wf_flag_at(snapshot, "dirty"))
        return WF_OK;
    WF_EACH(change, changes) {
        const char *after = wf_get_text(change->value, "after");
        if (after && !*out)
            WF_TRY(find_in_history(out, push, wf_snapshot_tip(snapshot), after, err));
    }
    return WF_OK;
}

/* Adds the arguments of `git push` for one change. One that the job has forced replaces only the commit that
 * the job has seen there. */
static int add_refspec(wf_value *words, const wf_push_context *push, const wf_value *change, wf_error *err)
{
    wf_arena *arena = push->arena;
    const char *ref = wf_text_at(change, "ref");
    const char *before = wf_get_text(change, "before");
    const char *after = wf_text_at(change, "after");
    bool is_fast_forward = !before;
    if (before && *after && wf_starts_with(ref, "refs/heads/"))
        WF_TRY(find_in_history(&is_fast_forward, push, before, after, err));
    if (!is_fast_forward)
        wf_push(arena, words, wf_string(arena, wf_format(arena, "--force-with-lease=%s:%s", ref, before)));
    wf_push(arena, words, wf_string(arena, wf_format(arena, "%s:%s", after, ref)));
    return WF_OK;
}

/* Pushes the changes to GitHub, all or none, with the token and none of the user's own credentials. */
static int send_changes(const wf_push_context *push, const wf_value *changes, wf_error *err)
{
    enum { QUIET_SECONDS = 120 };
    wf_job_run *job = push->job;
    wf_arena *arena = push->arena;
    const char *url = wf_format(arena, "%s/%s", wf_remote_home(arena, job->session),
                                wf_value_text(wf_dig(job->contexts, "github.repository")));
    wf_git_address address;
    WF_TRY(wf_git_address_parse(&address, arena, url, err));
    wf_value *words = wf_array(arena);
    wf_split_arguments(arena, words, "push --atomic --progress --no-follow-tags", NULL);
    wf_push(arena, words, wf_string(arena, address.url));
    WF_EACH(change, changes)
        WF_TRY(add_refspec(words, push, change->value, err));
    const char *const *args = wf_string_list(arena, words);
    WF_TRY(wf_arena_check(arena, err));
    wf_git_login login = {.server = address.server,
                          .user = "x-access-token",
                          .password = wf_github_real_token(job),
                          .is_restricted = true,
                          .how_to_grant = "let GITHUB_TOKEN write to it"};
    wf_git_call call = {.env = job->config->net.env,
                        .login = &login,
                        .folder = push->repository,
                        .quiet_seconds = QUIET_SECONDS,
                        .stop = push->stop};
    if (wf_git_run(NULL, &call, args, err) < 0)
        return wf_fail(err, WF_EUNREACHABLE, "the push to %s failed: %s", address.url,
                       wf_strdup(arena, err->message));
    return WF_OK;
}

static void set_back(const wf_push_context *push, const wf_value *changes)
{
    WF_EACH(change, changes) {
        WF_AUTO_BUF wf_buf out = {0};
        wf_error err;
        const char *ref = wf_text_at(change->value, "ref");
        const char *before = wf_get_text(change->value, "before");
        const char *const update[] = {"git", "update-ref", ref, before, NULL};
        const char *const delete[] = {"git", "update-ref", "-d", ref, NULL};
        if (run_git(&out, push, before ? update : delete, &err) < 0)
            wf_job_warn(push->job, "%s was not set back after its push failed: %s", ref, err.message);
    }
}

static const char *describe(wf_arena *arena, const wf_value *change)
{
    const char *ref = wf_text_at(change, "ref");
    if (!wf_find(change, "after"))
        return wf_format(arena, "delete %s", ref);
    return wf_format(arena, "push %.8s to %s", wf_text_at(change, "after"), ref);
}

/* Sends the changes to GitHub if the run publishes them, and notes in `write` what became of them. */
static int publish(wf_github_write *write, const wf_push_context *push, const wf_value *changes,
                   wf_error *err)
{
    if (push->is_sent || !wf_github_publishes(push->job, &write->reason))
        return WF_OK;
    bool holds_work;
    WF_TRY(find_uncommitted_work(&holds_work, push, changes, err));
    if (holds_work) {
        write->reason = "it holds uncommitted work";
        return WF_OK;
    }
    write->is_sent = true;
    return send_changes(push, changes, err);
}

int wf_push_end(const wf_push_context *push, wf_error *err)
{
    const wf_value *after;
    WF_TRY(read_refs(&after, push, err));
    const wf_value *changes = changes_between(push->arena, push->before, after);
    WF_TRY(wf_arena_check(push->arena, err));
    wf_github_write write = {.kind = "push", .is_sent = push->is_sent};
    if (wf_value_count(changes) && publish(&write, push, changes, err) < 0) {
        set_back(push, changes);
        return wf_error_code(err);
    }
    WF_EACH(change, changes) {
        write.description = describe(push->arena, change->value);
        write.details = change->value;
        wf_github_store_write(push->job, write);
    }
    return WF_OK;
}
