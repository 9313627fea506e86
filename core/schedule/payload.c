#include "schedule/payload.h"

#include "base/path.h"

#include <stdlib.h>
#include <time.h>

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

static const wf_value *describe_repository(wf_arena *arena, const wf_trigger *trigger)
{
    const char *folder = wf_path_name(trigger->root);
    if (!*folder)
        folder = "root";
    const char *name = fact(trigger, "repository", wf_format(arena, "local/%s", folder));
    const char *url = wf_format(arena, "%s/%s", fact(trigger, "server_url", "https://github.com"), name);
    wf_value *repository = wf_object(arena);
    put_text(arena, repository, "name", wf_path_name(name));
    put_text(arena, repository, "full_name", name);
    put_text(arena, repository, "owner.login", owner_of(arena, name));
    put_text(arena, repository, "default_branch", fact(trigger, "default_branch", "main"));
    put_text(arena, repository, "html_url", url);
    put_text(arena, repository, "clone_url", wf_format(arena, "%s.git", url));
    put(arena, repository, "fork", wf_bool(false));
    return repository;
}

static void describe_push(wf_arena *arena, wf_value *payload, const wf_trigger *trigger)
{
    char timestamp[32] = "";
    struct tm parts;
    time_t committed = (time_t)wf_number_at(trigger->facts, "time");
    if (gmtime_r(&committed, &parts))
        strftime(timestamp, sizeof timestamp, "%Y-%m-%dT%H:%M:%SZ", &parts);
    wf_value *commit = wf_object(arena);
    wf_value *commits = wf_array(arena);
    put_text(arena, commit, "id", fact(trigger, "commit", NO_COMMIT));
    put_text(arena, commit, "tree_id", fact(trigger, "tree", NO_COMMIT));
    put_text(arena, commit, "message", fact(trigger, "message", ""));
    put_text(arena, commit, "timestamp", wf_strdup(arena, timestamp));
    put(arena, commit, "author", wf_value_get(trigger->facts, "author"));
    wf_push(arena, commits, commit);
    put_text(arena, payload, "before", fact(trigger, "parent", NO_COMMIT));
    put_text(arena, payload, "after", fact(trigger, "commit", NO_COMMIT));
    put(arena, payload, "created", wf_bool(!wf_find(trigger->facts, "parent")));
    put(arena, payload, "deleted", wf_bool(false));
    put(arena, payload, "forced", wf_bool(false));
    put(arena, payload, "head_commit", commit);
    put(arena, payload, "commits", commits);
    put(arena, payload, "pusher", wf_value_get(trigger->facts, "author"));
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

/* Describes a pull request of the current branch against the default one. On the default branch itself, the
 * last commit is the change. */
static void describe_pull_request(wf_arena *arena, wf_value *payload, const wf_trigger *trigger,
                                  const char *ref)
{
    const char *head = fact(trigger, "commit", NO_COMMIT);
    const char *base = fact(trigger, "base", head);
    if (wf_streq(base, head))
        base = fact(trigger, "parent", head);
    const char *message = fact(trigger, "message", "");
    size_t title = strcspn(message, "\n");
    const wf_value *number = pull_request_number(arena, trigger, ref);
    if (wf_starts_with(ref, "refs/pull/") && wf_ends_with(ref, "/merge")) {
        base = fact(trigger, "parent", base);
        head = fact(trigger, "second_parent", head);
    }
    wf_value *pull = wf_object(arena);
    put(arena, pull, "number", number);
    put_text(arena, pull, "state", "open");
    put_text(arena, pull, "title", wf_strndup(arena, message, title));
    put(arena, pull, "body", wf_string_copy(arena, wf_trim(wf_span_of(message + title))));
    put(arena, pull, "draft", wf_bool(false));
    put(arena, pull, "merged", wf_bool(false));
    put(arena, pull, "labels", wf_array(arena));
    put(arena, pull, "user", wf_value_get(payload, "sender"));
    put_text(arena, pull, "head.ref", short_ref(ref));
    put_text(arena, pull, "head.sha", head);
    put(arena, pull, "head.repo", wf_value_get(payload, "repository"));
    put_text(arena, pull, "base.ref", fact(trigger, "default_branch", "main"));
    put_text(arena, pull, "base.sha", base);
    put(arena, pull, "base.repo", wf_value_get(payload, "repository"));
    put_text(arena, payload, "action", "opened");
    put(arena, payload, "number", number);
    put(arena, payload, "pull_request", pull);
}

static const wf_value *make_payload(wf_arena *arena, const wf_trigger *trigger, const char *ref)
{
    const char *event = trigger->event;
    const wf_value *settings = NULL;
    if (trigger->workflow)
        settings = wf_value_get(trigger->workflow->triggers, event);
    wf_value *payload = wf_object(arena);
    put(arena, payload, "repository", describe_repository(arena, trigger));
    put_text(arena, payload, "sender.login", fact(trigger, "user", trigger->login));
    if (wf_word_in(event, "push workflow_dispatch"))
        put_text(arena, payload, "ref", ref);
    if (wf_streq(event, "push"))
        describe_push(arena, payload, trigger);
    else if (wf_starts_with(event, "pull_request"))
        describe_pull_request(arena, payload, trigger, ref);
    else if (wf_streq(event, "schedule"))
        put_text(arena, payload, "schedule", wf_text_at(wf_value_at(settings, 0), "cron"));
    else if (wf_streq(event, "workflow_dispatch") && trigger->workflow)
        put_text(arena, payload, "workflow", trigger->workflow->label);
    const wf_value *types = wf_value_get(settings, "types");
    if (wf_value_count(types))
        put(arena, payload, "action", wf_value_at(types, 0));
    else if (wf_value_length(types))
        put(arena, payload, "action", types);
    if (!trigger->given)
        return payload;
    return overlay(arena, payload, trigger->given);
}

/* Gives github.ref for an event. `own` is the ref that is checked out. */
static const char *ref_of(wf_arena *arena, const char *event, const wf_value *payload, const char *own)
{
    const char *named = text_or(wf_value_get(payload, "ref"), "");
    const char *tag = text_or(wf_dig(payload, "release.tag_name"), NULL);
    if (wf_streq(event, "pull_request_target") ||
        (wf_streq(event, "pull_request") && wf_value_truthy(wf_dig(payload, "pull_request.merged"))))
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
    const char *own_ref =
        fact(trigger, "ref", wf_format(arena, "refs/heads/%s", fact(trigger, "default_branch", "main")));
    const wf_value *payload = make_payload(arena, trigger, own_ref);
    const char *ref = ref_of(arena, trigger->event, payload, own_ref);
    const char *sha = fact(trigger, "commit", NO_COMMIT);
    const char *repository = text_or(wf_dig(payload, "repository.full_name"), "local/project");
    const char *server = fact(trigger, "server_url", "https://github.com");
    const char *actor = wf_value_text(wf_dig(payload, "sender.login"));
    const char *label = trigger->workflow ? trigger->workflow->label : "";
    const char *api_url = "https://api.github.com";
    const char *graphql_url = "https://api.github.com/graphql";
    if (!wf_streq(server, "https://github.com")) {
        api_url = wf_format(arena, "%s/api/v3", server);
        graphql_url = wf_format(arena, "%s/api/graphql", server);
    }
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
        {"api_url", api_url},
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
