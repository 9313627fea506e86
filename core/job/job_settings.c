/* What a workflow says about a job as a whole: its secrets, `env`, `defaults` and timeouts. */
#include "job/actions/extension.h"
#include "job/context_parts.h"
#include "model/secrets.h"
#include "session/secret_refs.h"

#include <math.h>

/* GitHub's. */
enum { DEFAULT_CANCEL_MINUTES = 5 };

/* Says whether the host has added an action. One gets the step's contexts whole, so it may
 * read any secret. */
static bool has_host_actions(const wf_run_config *config)
{
    for (const wf_extension *extension = config->extensions; extension; extension = extension->next)
        if (extension->is_action)
            return true;
    return false;
}

/* Gives the secrets that a job gets: as on GitHub, those that it names, and the token. */
static const wf_value *choose_secrets(wf_job_run *job)
{
    const wf_cell *cell = job->cell;
    wf_arena *arena = &job->sequence.arena;
    wf_value *names = wf_object(arena);
    wf_value *chosen = wf_object(arena);
    if (has_host_actions(job->config) || !wf_find_secret_names(arena, names, cell->workflow->env) ||
        !wf_find_secret_names(arena, names, cell->job->document))
        return cell->secrets;
    wf_set(arena, names, "GITHUB_TOKEN", NULL);
    WF_EACH(secret, cell->secrets) {
        if (wf_find(names, secret->key))
            wf_set(arena, chosen, secret->key, secret->value);
    }
    return chosen;
}

/* Sets and masks the job's secrets. Masking slows all output, so a placeholder that the job's own steps do
 * not read is left until an action runs. */
static int read_secrets(wf_job_run *job, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    job->secrets = wf_github_with_placeholder(job, choose_secrets(job));
    bool reads_token = wf_may_read_token(arena, job->cell->workflow->env) ||
                       wf_may_read_token(arena, job->cell->job->document);
    WF_EACH(secret, job->secrets) {
        if (reads_token || wf_github_real_token(job) || !wf_equal_folded(secret->key, "GITHUB_TOKEN"))
            WF_TRY(wf_masker_add(job->masker, wf_value_span(secret->value), err));
    }
    return WF_OK;
}

const wf_value *wf_job_unstored_values(wf_arena *arena, const wf_job_run *job, bool for_storing)
{
    wf_value *all = wf_object_clone(arena, wf_unstored_values(arena, job->config, for_storing));
    wf_set_text(arena, all, WF_PLACEHOLDER_REF, job->github.placeholder);
    wf_set_text(arena, all, WF_SERVER_REF, job->github.url);
    return all;
}

static int read_env(wf_job_run *job, wf_error *err)
{
    const wf_cell *cell = job->cell;
    wf_arena *arena = &job->sequence.arena;
    wf_scope scope = wf_job_scope(job, job->contexts);
    wf_value *env = job->sequence.env;
    wf_extend(arena, env, job->config->given_env);
    WF_TRY(wf_expand_strings(env, arena, cell->workflow->env, &scope, err));
    if (wf_find(cell->job->document, "shards")) {
        wf_set(arena, env, "SHARD_NUMBER", wf_stringify(arena, wf_dig(job->contexts, "matrix.shard")));
        wf_set(arena, env, "NUM_TEST_SHARDS",
               wf_stringify(arena, wf_dig(job->contexts, "matrix.num_shards")));
    }
    return wf_expand_strings(env, arena, cell->job->env, &scope, err);
}

/* Warns of the job's and the workflow's keys that have no effect here. */
static void mention_unhonoured(wf_job_run *job)
{
    static const struct {
        const char *key, *consequence;
    } unhonoured[] = {{"environment", "its protection rules, secrets and variables do not apply"},
                      {"permissions", "the token may make any call"},
                      {"snapshot", "no runner image is made"}};
    for (size_t i = 0; i < WF_COUNT(unhonoured); i++) {
        const char *key = unhonoured[i].key;
        if (wf_find(job->cell->job->document, key) || wf_find(job->cell->workflow->document, key))
            wf_job_warn_routinely(job, "'%s' is not honoured: %s", key, unhonoured[i].consequence);
    }
}

static int read_defaults(wf_job_run *job, const wf_scope *scope, wf_error *err)
{
    wf_arena *arena = &job->sequence.arena;
    wf_value *defaults = wf_object(arena);
    WF_TRY(wf_expand_strings(defaults, arena, job->cell->workflow->defaults, scope, err));
    WF_TRY(wf_expand_strings(defaults, arena, job->cell->job->defaults, scope, err));
    job->shell = wf_get_text(defaults, "shell");
    job->working_directory = wf_text_at(defaults, "working-directory");
    return WF_OK;
}

/* Evaluates a timeout. Leaves *out alone unless that is above 0. */
static int read_minutes(double *out, wf_job_run *job, const wf_value *written, const wf_scope *scope,
                        wf_error *err)
{
    double minutes = 0;
    WF_TRY(wf_expand_number(&minutes, &job->sequence.arena, written, scope, err));
    if (job->cell->workflow->whole_minutes)
        minutes = trunc(minutes);
    if (minutes > 0)
        *out = minutes;
    return WF_OK;
}

int wf_job_read_settings(double *timeout_minutes, wf_frame *frame, wf_error *err)
{
    wf_job_run *job = frame->sequence->job;
    const wf_cell *cell = job->cell;
    wf_arena *arena = &job->sequence.arena;
    WF_TRY(read_secrets(job, err));
    wf_job_describe(job, arena);
    WF_TRY(read_env(job, err));
    wf_scope scope = wf_frame_scope(frame, arena);
    double cancel_minutes = DEFAULT_CANCEL_MINUTES;
    if (!job->stub)
        mention_unhonoured(job);
    WF_TRY(read_defaults(job, &scope, err));
    WF_TRY(read_minutes(timeout_minutes, job, cell->job->timeout_minutes, &scope, err));
    WF_TRY(read_minutes(&cancel_minutes, job, cell->job->cancel_timeout_minutes, &scope, err));
    job->limit.time = wf_later(0, WF_MIN(cancel_minutes, 1e6) * 60000);
    return wf_arena_check(arena, err);
}
