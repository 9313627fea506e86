/* Puts a request's event to a workflow's filters, and describes the range of commits that they look at. */
#include "api/internal.h"

#include "git/event_facts.h"
#include "git/ref_name.h"
#include "git/snapshot.h"
#include "model/filters.h"

static const wf_value *source_of(const wf_request *request)
{
    return request->config.snapshot ? request->config.snapshot : request->repo_info;
}

static const char *pushed_tag(const wf_request *request)
{
    const char *ref = wf_text_at(request->github, "ref");
    if (!wf_streq(wf_text_at(request->github, "event_name"), "push") || !wf_starts_with(ref, "refs/tags/"))
        return NULL;
    return ref + strlen("refs/tags/");
}

static bool has_too_many_commits(const wf_request *request)
{
    return wf_streq(wf_text_at(request->github, "event_name"), "push") &&
           wf_number_at(request->range, "commits") > WF_MAX_FILTERED_COMMITS;
}

/* Gives the files that the range changes, or NULL if they cannot be told. Only the first call compares. */
static const wf_value *changed_files(void *user)
{
    wf_request *request = user;
    wf_value *range = request->range;
    if (!range || wf_find(range, "doubt") || has_too_many_commits(request))
        return NULL;
    if (wf_find(range, "files"))
        return wf_value_get(range, "files");
    const wf_value *files = NULL;
    wf_error err;
    if (wf_git_changed_files(&files, &request->arena, source_of(request), wf_get_text(range, "from"), &err) <
        0)
        wf_set_text(&request->arena, range, "doubt", wf_strdup(&request->arena, err.message));
    wf_set(&request->arena, range, "files", files);
    return files;
}

/* Gives the branch that the event's `branches` are about, or NULL. */
static const char *filtered_branch(const wf_request *request, const char *event)
{
    const wf_value *github = request->github;
    if (wf_streq(event, "push"))
        return wf_git_branch_name(wf_get_text(github, "ref"));
    if (wf_streq(event, "merge_group"))
        return wf_git_branch_name(wf_get_text(wf_dig(github, "event.merge_group"), "base_ref"));
    if (wf_streq(event, "workflow_run"))
        return wf_get_text(wf_dig(github, "event.workflow_run"), "head_branch");
    return wf_get_text(wf_dig(github, "event.pull_request.base"), "ref");
}

/* Gives the newest commit's message. Uncommitted work has none yet, and no message calls a night off. */
static const char *last_message(const wf_request *request)
{
    const char *given = wf_get_text(wf_value_get(request->given.payload, "head_commit"), "message");
    if (given || request->is_nightly || wf_flag_at(source_of(request), "dirty"))
        return given;
    return wf_get_text(request->range, "message");
}

int wf_request_filter(const char **reason, wf_request *request, const wf_value *triggers, wf_error *err)
{
    const char *event = wf_text_at(request->github, "event_name");
    wf_filter_input input = {.event = event,
                             .action = wf_get_text(request->given.payload, "action"),
                             .branch = filtered_branch(request, event),
                             .tag = pushed_tag(request),
                             .message = last_message(request),
                             .changed_files = changed_files,
                             .user = request};
    if (!input.action && wf_word_in(event, "pull_request pull_request_target"))
        input.action = "opened";
    *reason = wf_filters_reason(&request->arena, triggers, &input);
    return wf_arena_check(&request->arena, err);
}

static const char *counted(wf_arena *arena, size_t count, const char *noun)
{
    return wf_format(arena, "%zu %s%s", count, noun, count == 1 ? "" : "s");
}

static const char *describe_commits(wf_request *request)
{
    wf_arena *arena = &request->arena;
    bool is_dirty = wf_flag_at(source_of(request), "dirty");
    size_t commits = (size_t)wf_number_at(request->range, "commits");
    const char *since = wf_get_text(request->range, "since");
    const char *text = "uncommitted work";
    if (!is_dirty && !since && wf_find(request->range, "from"))
        return "the last commit";
    if (!is_dirty)
        text = counted(arena, commits, "commit");
    else if (commits > 1)
        text = wf_format(arena, "%s and %s", counted(arena, commits - 1, "commit"), text);
    return since ? wf_format(arena, "%s since %s", text, since) : text;
}

const char *wf_request_describe_range(wf_request *request)
{
    wf_arena *arena = &request->arena;
    if (pushed_tag(request))
        return wf_format(arena, "the tag %s", pushed_tag(request));
    if (!request->range)
        return NULL;
    if (!request->engine->is_repository)
        return "a folder without git, so no filter on paths applies";
    const wf_value *files = changed_files(request);
    if (files)
        return wf_format(arena, "%s, %s", describe_commits(request),
                         counted(arena, wf_value_count(files), "file"));
    if (has_too_many_commits(request))
        return wf_format(arena, "%s, too many for GitHub to filter on paths", describe_commits(request));
    return wf_format(arena, "unknown changes, so no filter on paths applies: %s",
                     wf_text_at(request->range, "doubt"));
}
