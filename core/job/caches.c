#include "job/caches.h"

#include "job/internal.h"
#include "net/downloads.h"

static const wf_value *github_of(const wf_job_run *job)
{
    return wf_value_get(job->contexts, "github");
}

wf_cache_access wf_job_cache_access(const wf_job_run *job)
{
    return wf_workflow_cache_access(job->config->input.workflow, job->cell->id,
                                    wf_text_at(github_of(job), "event_name"));
}

const char *wf_job_cache_mode(const wf_job_run *job)
{
    static const char *const modes[2][2] = {{"none", "write-only"}, {"read", "write"}};
    wf_cache_access access = wf_job_cache_access(job);
    return modes[access.may_restore][access.may_save];
}

const char *wf_job_why_not_shared(const wf_job_run *job)
{
    if (job->checkpoints.is_altered || wf_flag_at(job->config->snapshot, "dirty"))
        return "there are uncommitted changes";
    if (wf_starts_with(wf_text_at(job->config->snapshot, "ref"), "refs/pull/"))
        return "the source is a pull request's";
    if (job->config->warm)
        return "the run is warm";
    if (job->config->no_publish)
        return "the run does not publish";
    return NULL;
}

static const char *changes_of(wf_arena *arena, const wf_job_run *job)
{
    /* Edits leave github.sha as it is, so a key does not tell one run's from another's. */
    if (job->checkpoints.is_altered)
        return wf_format(arena, "edits of run %.0f", (double)job->config->record.id);
    if (job->config->search) /* by its key, an old commit's entry could pass for the newest */
        return wf_format(arena, "%s%s", wf_text_at(job->config->search, "id"),
                         job->config->warm ? " warm" : "");
    if (job->config->warm) /* no plain run may take what a warm one has built */
        return "warm";
    return wf_flag_at(job->config->snapshot, "dirty") ? WF_UNCOMMITTED : "";
}

/* Names the scope that the job saves in. That is github.ref, as long as this tells the user's branches apart.
 */
static const char *own_scope(wf_arena *arena, const wf_job_run *job, const char *default_ref)
{
    const wf_value *github = github_of(job);
    const char *ref = wf_text_at(github, "ref");
    /* Every branch's pull request has the same number here. */
    if (wf_starts_with(ref, "refs/pull/")) {
        const char *head = wf_value_text(wf_dig(github, "event.pull_request.head.ref"));
        if (!wf_find(job->config->snapshot, "ref")) /* a detached HEAD has only borrowed that name */
            head = "HEAD";
        return *head ? wf_format(arena, "%s (%s)", ref, head) : ref;
    }
    if (!wf_streq(ref, default_ref))
        return ref;
    /* A detached HEAD, and some events, have the default branch's name whatever source is run. */
    const char *source_ref = wf_get_text(job->config->snapshot, "ref");
    return source_ref ? source_ref : "HEAD";
}

static const wf_value *scopes_of(wf_arena *arena, const wf_job_run *job)
{
    const wf_value *github = github_of(job);
    const char *base = wf_value_text(wf_dig(github, "event.pull_request.base.ref"));
    const char *default_ref =
        wf_format(arena, "refs/heads/%s", wf_value_text(wf_dig(github, "event.repository.default_branch")));
    wf_value *names = wf_map(arena);
    wf_set(arena, names, own_scope(arena, job, default_ref), NULL);
    if (*base)
        wf_set(arena, names, wf_format(arena, "refs/heads/%s", base), NULL);
    wf_set(arena, names, default_ref, NULL);
    wf_value *scopes = wf_array(arena);
    WF_EACH(name, names)
        wf_push(arena, scopes, wf_string(arena, name->key));
    return scopes;
}

/* Sandboxes and containers share their clients' entries, as runners and containers do on GitHub. A job on the
 * host must not unpack those, since they may name any of the user's files. */
static const char *layout_of(wf_arena *arena, const wf_job_run *job)
{
    if (job->places.box)
        return "isolated";
    const char *home = wf_path_resolve(arena, "/", wf_text_at(job->places.env, "HOME"));
    return wf_digest_name(arena, wf_format(arena, "%s\n%s", wf_path_relative(arena, job->workspace, home),
                                           wf_path_relative(arena, job->workspace, "/")));
}

wf_cache wf_job_cache(wf_arena *arena, const wf_job_run *job, wf_message_sink messages)
{
    const wf_run_config *config = job->config;
    wf_cache cache = {.folder = config->cache_folder,
                      .repository = wf_text_at(github_of(job), "repository"),
                      .server = wf_text_at(github_of(job), "server_url"),
                      .scopes = scopes_of(arena, job),
                      .changes = changes_of(arena, job)};
    cache.tiers = (wf_tiers){.list = config->cache_tiers,
                             .failures = wf_session_tier_failures(job->session),
                             .net = &config->net,
                             .messages = messages,
                             .locks = wf_downloads_locks(arena, config->store.cache),
                             .may_write = !wf_job_why_not_shared(job),
                             .layout = layout_of(arena, job)};
    return cache;
}

const char *wf_job_storable_key(wf_arena *arena, const wf_job_run *job, const char *key)
{
    if (!wf_holds_secret(job->masker, wf_span_of(key)))
        return key;
    WF_AUTO_BUF wf_buf masked = {0};
    wf_span hidden = wf_mask(job->masker, &masked, wf_span_of(key));
    return wf_format(arena, "%.*s-%.16s", (int)hidden.len, hidden.ptr, wf_digest_name(arena, key));
}

wf_cache_request wf_step_cache_request(const wf_step_run *run, const char *paths)
{
    return (wf_cache_request){.glob = wf_step_glob(run),
                              .paths = paths,
                              .has_secret = wf_holds_secret(run->job->masker, wf_span_of(paths)),
                              .work_folder = run->job->view.work,
                              .workspace = run->job->workspace};
}

void wf_job_report_restored(const wf_job_run *job, const char *key)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *event = wf_job_event(&arena, job, "cache.restore");
    wf_set_text(&arena, event, "key", key);
    wf_job_emit(job, event);
}

const wf_value *wf_job_cache_entries(wf_arena *arena, const wf_job_run *job)
{
    wf_value *labels = wf_cache_list(arena, job->config->cache_folder);
    WF_EACH(entry, labels) {
        wf_value *label = (wf_value *)entry->value;
        const char *scope = wf_text_at(label, "scope");
        wf_set_text(arena, label, "ref", wf_strndup(arena, scope, strcspn(scope, " ")));
        wf_set_number(arena, label, "id", wf_cache_entry_id(arena, wf_text_at(label, "path")));
    }
    return labels;
}

int wf_job_delete_cache_entry(const wf_job_run *job, const wf_value *label, wf_error *err)
{
    if (!wf_job_cache_access(job).may_save)
        return wf_fail(err, WF_EINVAL, "the job's cache-mode does not allow it to change the cache");
    return wf_stored_archive_remove(wf_text_at(label, "path"), err);
}
