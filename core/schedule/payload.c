#include "schedule/payload.h"

#include "base/path.h"
#include "base/timestamp.h"
#include "schedule/github_objects.h"

#include <stdlib.h>

#define PUBLIC_SERVER "https://github.com"
#define NO_COMMIT "0000000000000000000000000000000000000000"

const char *wf_default_event(const wf_workflow *workflow, bool has_inputs)
{
    bool callable_only =
        !wf_workflow_takes(workflow, "workflow_dispatch") && wf_workflow_takes(workflow, "workflow_call");
    if (has_inputs)
        return callable_only ? "workflow_call" : "workflow_dispatch";
    if (wf_workflow_takes(workflow, "push") || !wf_value_count(workflow->triggers))
        return "push";
    return wf_value_key(workflow->triggers, 0);
}

/* Sets a value at a dotted path, copying the objects on the way. */
static void put(wf_arena *arena, wf_value *object, const char *path, const wf_value *value)
{
    const char *dot = strchr(path, '.');
    if (!dot) {
        wf_set(arena, object, path, value);
        return;
    }
    const char *key = wf_strndup(arena, path, (size_t)(dot - path));
    wf_value *inner = wf_object_clone(arena, wf_value_get(object, key));
    put(arena, inner, dot + 1, value);
    wf_set(arena, object, key, inner);
}

static void put_text(wf_arena *arena, wf_value *object, const char *path, const char *text)
{
    put(arena, object, path, wf_string(arena, text));
}

/* Merges `top` into a copy of `base`, object by object. */
static const wf_value *overlay(wf_arena *arena, const wf_value *base, const wf_value *top)
{
    if (wf_kind_of(base) != WF_OBJECT || wf_kind_of(top) != WF_OBJECT)
        return top;
    wf_value *merged = wf_object_clone(arena, base);
    WF_EACH(entry, top)
        wf_set(arena, merged, entry->key, overlay(arena, wf_value_get(base, entry->key), entry->value));
    return merged;
}

static const char *text_or(const wf_value *value, const char *otherwise)
{
    return wf_value_length(value) ? value->text : otherwise;
}

/* Gives a text of the repository's facts, or `otherwise` if it is missing or empty. */
static const char *fact(const wf_trigger *trigger, const char *path, const char *otherwise)
{
    return text_or(wf_dig(trigger->facts, path), otherwise);
}

/* Gives a ref without its start, such as "refs/heads/". */
static const char *short_ref(const char *ref)
{
    if (!wf_starts_with(ref, "refs/"))
        return ref;
    const char *slash = strchr(ref + strlen("refs/"), '/');
    return slash ? slash + 1 : ref;
}

static const char *owner_of(wf_arena *arena, const char *full_name)
{
    return wf_strndup(arena, full_name, strcspn(full_name, "/"));
}

/* Gives a text of the given payload, or `otherwise`. */
static const char *given_text(const wf_trigger *trigger, const char *path, const char *otherwise)
{
    return text_or(wf_dig(trigger->given, path), otherwise);
}

/* Gives the value that --env has for a default variable, or `otherwise`. */
static const char *variable(const wf_trigger *trigger, const char *name, const char *otherwise)
{
    return text_or(wf_value_get(trigger->env, name), otherwise);
}

const char *wf_default_branch(const wf_trigger *trigger)
{
    return given_text(trigger, "repository.default_branch", fact(trigger, "default_branch", "main"));
}

const char *wf_base_branch(const wf_trigger *trigger)
{
    return variable(trigger, "GITHUB_BASE_REF",
                    given_text(trigger, "pull_request.base.ref", wf_default_branch(trigger)));
}

static wf_github_site site_of(wf_arena *arena, const wf_trigger *trigger)
{
    const char *server = fact(trigger, "server_url", PUBLIC_SERVER);
    if (wf_streq(server, PUBLIC_SERVER))
        return (wf_github_site){.web = server, .api = "https://api.github.com"};
    return (wf_github_site){.web = server, .api = wf_format(arena, "%s/api/v3", server)};
}

static const wf_value *describe_repository(wf_arena *arena, const wf_trigger *trigger)
{
    const char *folder = wf_path_name(trigger->root);
    if (!*folder)
        folder = "root";
    const char *name = fact(trigger, "repository", wf_format(arena, "local/%s", folder));
    name = variable(trigger, "GITHUB_REPOSITORY", given_text(trigger, "repository.full_name", name));
    const char *time = wf_timestamp(arena, wf_value_number(wf_dig(trigger->facts, "head.time")));
    wf_value *repository =
        wf_github_repository_object(arena, site_of(arena, trigger), name, wf_default_branch(trigger), time);
    /* A pull request's head and base repeat this object, and would pass for a fork with another id. */
    wf_extend(arena, repository, wf_pick(arena, wf_value_get(trigger->given, "repository"), "id"));
    return repository;
}

/* Describes a commit of event_facts.h as a push has it. GitHub leaves out the lists of its files in a run. */
static const wf_value *describe_commit(wf_arena *arena, const wf_value *payload, const wf_value *facts)
{
    const char *id = text_or(wf_value_get(facts, "id"), NO_COMMIT);
    wf_value *commit = wf_object(arena);
    put_text(arena, commit, "id", id);
    put_text(arena, commit, "tree_id", text_or(wf_value_get(facts, "tree"), NO_COMMIT));
    put(arena, commit, "distinct", wf_bool(true));
    put_text(arena, commit, "message", wf_text_at(facts, "message"));
    put_text(arena, commit, "timestamp", wf_timestamp(arena, wf_number_at(facts, "time")));
    put_text(arena, commit, "url",
             wf_format(arena, "%s/commit/%s", wf_value_text(wf_dig(payload, "repository.html_url")), id));
    wf_extend(arena, commit, wf_pick(arena, facts, "author committer"));
    return commit;
}

static void describe_push(wf_arena *arena, wf_value *payload, const wf_trigger *trigger, const char *ref)
{
    const char *web = wf_value_text(wf_dig(payload, "repository.html_url"));
    const char *after = fact(trigger, "sha", NO_COMMIT);
    const char *known = given_text(trigger, "before", trigger->before);
    const char *before = known && *known ? known : fact(trigger, "before", NO_COMMIT);
    const wf_value *pushed = wf_value_get(trigger->facts, "commits");
    /* A new tag is taken to be on a known commit. */
    if (wf_starts_with(ref, "refs/tags/") && (!known || wf_streq(known, NO_COMMIT))) {
        before = NO_COMMIT;
        pushed = NULL;
    }
    bool is_created = wf_streq(before, NO_COMMIT);
    wf_value *commits = wf_array(arena);
    WF_EACH(commit, pushed)
        wf_push(arena, commits, describe_commit(arena, payload, commit->value));
    put_text(arena, payload, "before", before);
    put_text(arena, payload, "after", after);
    put(arena, payload, "created", wf_bool(is_created));
    put(arena, payload, "deleted", wf_bool(false));
    put(arena, payload, "forced", wf_bool(wf_flag_at(trigger->facts, "forced")));
    put(arena, payload, "base_ref", NULL);
    if (is_created)
        put_text(arena, payload, "compare", wf_format(arena, "%s/compare/%s", web, short_ref(ref)));
    else
        put_text(arena, payload, "compare", wf_format(arena, "%s/compare/%.12s...%.12s", web, before, after));
    put(arena, payload, "head_commit", describe_commit(arena, payload, wf_value_get(trigger->facts, "head")));
    put(arena, payload, "commits", commits);
    put(arena, payload, "pusher", wf_dig(trigger->facts, "head.author"));
}

static const wf_value *pull_request_number(wf_arena *arena, const wf_trigger *trigger, const char *ref)
{
    const wf_value *number = wf_dig(trigger->given, "pull_request.number");
    if (!number)
        number = wf_value_get(trigger->given, "number");
    if (number)
        return number;
    if (wf_starts_with(ref, "refs/pull/"))
        return wf_number(arena, (double)strtol(short_ref(ref), NULL, 10));
    return wf_number(arena, 1);
}

/* Describes the head or the base of a pull request. */
static const wf_value *describe_branch(wf_arena *arena, const wf_value *repository, const char *name,
                                       const char *commit)
{
    wf_value *branch = wf_object(arena);
    put_text(arena, branch, "label",
             wf_format(arena, "%s:%s", wf_value_text(wf_dig(repository, "owner.login")), name));
    put_text(arena, branch, "ref", name);
    put_text(arena, branch, "sha", commit);
    put(arena, branch, "user", wf_value_get(repository, "owner"));
    put(arena, branch, "repo", repository);
    return branch;
}

/* Describes a pull request of the current branch, with the title and body of its last commit. */
static void describe_pull_request(wf_arena *arena, wf_value *payload, const wf_trigger *trigger,
                                  const char *ref)
{
    const wf_value *repository = wf_value_get(payload, "repository");
    const char *head = fact(trigger, "head.id", NO_COMMIT);
    const char *message = fact(trigger, "head.message", "");
    size_t title = strcspn(message, "\n");
    const wf_value *number = pull_request_number(arena, trigger, variable(trigger, "GITHUB_REF", ref));
    wf_value *pull = wf_github_pull_request(arena, repository, number, head);
    put_text(arena, pull, "title", wf_strndup(arena, message, title));
    put(arena, pull, "body", wf_string_copy(arena, wf_trim(wf_span_of(message + title))));
    put(arena, pull, "user", wf_value_get(payload, "sender"));
    put(arena, pull, "head",
        describe_branch(arena, repository, variable(trigger, "GITHUB_HEAD_REF", short_ref(ref)), head));
    put(arena, pull, "base",
        describe_branch(arena, repository, wf_base_branch(trigger), fact(trigger, "base", head)));
    put(arena, pull, "merge_commit_sha", wf_value_get(trigger->facts, "merge"));
    wf_extend(arena, pull, wf_value_get(trigger->facts, "size"));
    put(arena, payload, "number", number);
    put(arena, payload, "pull_request", pull);
}

/* Adds what a pull request's payload has only for some kinds of activity. */
static void describe_activity(wf_arena *arena, wf_value *payload, const char *action)
{
    const wf_value *repository = wf_value_get(payload, "repository");
    const wf_value *sender = wf_value_get(payload, "sender");
    put_text(arena, payload, "action", action);
    if (wf_streq(action, "synchronize")) {
        put(arena, payload, "before", wf_dig(payload, "pull_request.base.sha"));
        put(arena, payload, "after", wf_dig(payload, "pull_request.head.sha"));
    } else if (wf_streq(action, "closed")) {
        put_text(arena, payload, "pull_request.state", "closed");
        put(arena, payload, "pull_request.closed_at", wf_dig(payload, "pull_request.updated_at"));
    } else if (wf_streq(action, "converted_to_draft")) {
        put(arena, payload, "pull_request.draft", wf_bool(true));
    } else if (wf_streq(action, "edited")) {
        put(arena, payload, "changes", wf_object(arena));
    } else if (wf_word_in(action, "labeled unlabeled")) {
        put(arena, payload, "label", wf_github_label(arena, repository));
    } else if (wf_word_in(action, "assigned unassigned")) {
        put(arena, payload, "assignee", sender);
    } else if (wf_word_in(action, "review_requested review_request_removed")) {
        put(arena, payload, "requested_reviewer", sender);
    } else if (wf_word_in(action, "milestoned demilestoned")) {
        put(arena, payload, "milestone", wf_github_milestone(arena, repository, sender));
        if (wf_streq(action, "milestoned"))
            put(arena, payload, "pull_request.milestone", wf_value_get(payload, "milestone"));
    } else if (wf_word_in(action, "dequeued auto_merge_enabled auto_merge_disabled")) {
        put_text(arena, payload, "reason", "MANUAL");
    }
}

/* Gives the first of the `types` in an event's settings, or NULL. */
static const char *first_type(const wf_value *settings)
{
    const wf_value *types = wf_value_get(settings, "types");
    return text_or(wf_value_count(types) ? wf_value_at(types, 0) : types, NULL);
}

static const wf_value *make_payload(wf_arena *arena, const wf_trigger *trigger, const char *ref)
{
    const char *event = trigger->event;
    const wf_value *settings = NULL;
    if (trigger->workflow)
        settings = wf_value_get(trigger->workflow->triggers, event);
    const char *action = given_text(trigger, "action", first_type(settings));
    const char *login = given_text(trigger, "sender.login", fact(trigger, "user", trigger->login));
    wf_value *payload = wf_object(arena);
    put(arena, payload, "repository", describe_repository(arena, trigger));
    put(arena, payload, "sender",
        wf_github_user(arena, site_of(arena, trigger), variable(trigger, "GITHUB_ACTOR", login)));
    wf_set_text(arena, payload, "action", action);
    const char *pushed_ref = variable(trigger, "GITHUB_REF", ref);
    if (wf_word_in(event, "push workflow_dispatch"))
        put_text(arena, payload, "ref", pushed_ref);
    if (wf_streq(event, "push")) {
        describe_push(arena, payload, trigger, given_text(trigger, "ref", pushed_ref));
    } else if (wf_starts_with(event, "pull_request")) {
        describe_pull_request(arena, payload, trigger, ref);
        if (wf_word_in(event, "pull_request pull_request_target") || !action)
            describe_activity(arena, payload, action ? action : "opened");
    } else if (wf_streq(event, "schedule")) {
        put_text(arena, payload, "schedule", wf_text_at(wf_value_at(settings, 0), "cron"));
    } else if (wf_streq(event, "workflow_dispatch") && trigger->workflow) {
        put_text(arena, payload, "workflow", trigger->workflow->label);
    }
    if (!trigger->given)
        return payload;
    return overlay(arena, payload, trigger->given);
}

/* Gives github.ref for an event. `own` is the ref that is checked out. */
static const char *ref_of(wf_arena *arena, const char *event, const wf_value *payload, const char *own)
{
    const char *named = text_or(wf_value_get(payload, "ref"), "");
    const char *tag = text_or(wf_dig(payload, "release.tag_name"), NULL);
    if (wf_streq(event, "pull_request_target"))
        return wf_format(arena, "refs/heads/%s", wf_value_text(wf_dig(payload, "repository.default_branch")));
    if (wf_streq(event, "pull_request") && wf_value_truthy(wf_dig(payload, "pull_request.merged")))
        return wf_format(arena, "refs/heads/%s", wf_value_text(wf_dig(payload, "pull_request.base.ref")));
    if (wf_starts_with(event, "pull_request"))
        return wf_format(arena, "refs/pull/%s/merge",
                         wf_to_text(arena, wf_dig(payload, "pull_request.number")));
    if (wf_streq(event, "release") && tag)
        return wf_format(arena, "refs/tags/%s", tag);
    if (wf_streq(event, "merge_group"))
        return text_or(wf_dig(payload, "merge_group.head_ref"), own);
    if (!*named || !wf_word_in(event, "push workflow_dispatch workflow_call create"))
        return own;
    if (wf_starts_with(named, "refs/"))
        return named;
    if (wf_streq(wf_text_at(payload, "ref_type"), "tag"))
        return wf_format(arena, "refs/tags/%s", named);
    return wf_format(arena, "refs/heads/%s", named);
}

/* Gives the branch at `path` in the payload, or "" for an event that has no head and base. */
static const char *pull_request_branch(const char *event, const wf_value *payload, const char *path)
{
    if (!wf_word_in(event, "pull_request pull_request_target"))
        return "";
    return wf_value_text(wf_dig(payload, path));
}

wf_value *wf_github_context(wf_arena *arena, const wf_trigger *trigger)
{
    const char *own_ref = fact(trigger, "ref", wf_format(arena, "refs/heads/%s", wf_default_branch(trigger)));
    const wf_value *payload = make_payload(arena, trigger, own_ref);
    const char *ref = variable(trigger, "GITHUB_REF", ref_of(arena, trigger->event, payload, own_ref));
    const char *sha = fact(trigger, "sha", NO_COMMIT);
    const char *repository = text_or(wf_dig(payload, "repository.full_name"), "local/project");
    wf_github_site site = site_of(arena, trigger);
    const char *server = site.web;
    const char *actor = wf_value_text(wf_dig(payload, "sender.login"));
    const char *label = trigger->workflow ? trigger->workflow->label : "";
    const char *graphql_url = "https://api.github.com/graphql";
    if (!wf_streq(server, PUBLIC_SERVER))
        graphql_url = wf_format(arena, "%s/api/graphql", server);
    const char *const texts[][2] = {
        {"event_name", trigger->event},
        {"ref", ref},
        {"ref_name", short_ref(ref)},
        {"ref_type", wf_starts_with(ref, "refs/tags/") ? "tag" : "branch"},
        {"sha", sha},
        {"head_ref", pull_request_branch(trigger->event, payload, "pull_request.head.ref")},
        {"base_ref", pull_request_branch(trigger->event, payload, "pull_request.base.ref")},
        {"repository", repository},
        {"repository_owner", owner_of(arena, repository)},
        {"repository_id", wf_to_text(arena, wf_dig(payload, "repository.id"))},
        {"repository_owner_id", wf_to_text(arena, wf_dig(payload, "repository.owner.id"))},
        {"repositoryUrl", wf_format(arena, "git%s/%s.git", strchr(server, ':'), repository)},
        {"actor", actor},
        {"actor_id", wf_to_text(arena, wf_dig(payload, "sender.id"))},
        {"triggering_actor", actor},
        {"workflow", trigger->workflow ? trigger->workflow->name : ""},
        {"workflow_ref", wf_format(arena, "%s/%s@%s", repository, label, ref)},
        {"workflow_sha", sha},
        {"server_url", server},
        {"api_url", site.api},
        {"graphql_url", graphql_url},
        {"run_id", "0"},
        {"run_number", "0"},
        {"run_attempt", "1"},
        {"retention_days", "90"},
        {"secret_source", "Actions"},
    };
    wf_value *github = wf_object(arena);
    for (size_t i = 0; i < WF_COUNT(texts); i++)
        wf_set_text(arena, github, texts[i][0], texts[i][1]);
    wf_set(arena, github, "ref_protected", wf_bool(false));
    wf_set(arena, github, "event", payload);
    return github;
}

void wf_github_add_inputs(wf_arena *arena, wf_value *github, const wf_value *inputs)
{
    wf_value *texts = wf_object(arena);
    WF_EACH(input, inputs)
        wf_set(arena, texts, input->key, wf_stringify(arena, input->value));
    put(arena, github, "event.inputs", texts);
}
