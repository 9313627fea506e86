/* A job's tokens: making them, handing them out, and recognising them in a request. */
#include "base/base64.h"
#include "base/digest.h"
#include "job/caches.h"
#include "job/internal.h"
#include "model/secrets.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <sys/random.h>

/* That of GitHub's tokens, which some actions check. */
enum { TOKEN_LENGTH = 40 };

/* Makes 128 random bits, in hexadecimal. */
static int make_random_text(const char **out, wf_arena *arena, wf_error *err)
{
    uint64_t random[2];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return wf_fail_errno(err, "make a token");
    *out = wf_format(arena, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    return WF_OK;
}

/* Makes a JSON Web Token with the claims that clients read. It is checked by comparing all of it, so random
 * text serves as its signature. */
static const char *runtime_token(wf_arena *arena, const wf_job_run *job, const char *signature)
{
    enum { LIFE_SECONDS = 7 * 24 * 3600 };
    int64_t now = wf_wall_time() / 1000;
    const char *claims = wf_format(arena,
                                   "{\"scp\":\"Actions.Results:%" PRIu64
                                   ":%d\",\"ac\":\"[]\",\"nbf\":%" PRId64 ",\"exp\":%" PRId64 "}",
                                   job->config->record.id, job->cell->number, now, now + LIFE_SECONDS);
    return wf_format(arena, "%s.%s.%s",
                     wf_base64url(arena, wf_span_of("{\"typ\":\"JWT\",\"alg\":\"HS256\"}")),
                     wf_base64url(arena, wf_span_of(claims)), signature);
}

int wf_github_make_tokens(wf_job_run *job, wf_error *err)
{
    wf_job_github *github = &job->github;
    wf_arena *arena = &job->sequence.arena;
    const char *ending = "", *signature = "";
    WF_TRY(make_random_text(&ending, arena, err));
    WF_TRY(make_random_text(&signature, arena, err));
    WF_TRY(make_random_text(&github->signing_key, arena, err));
    github->placeholder = wf_format(arena, WF_PLACEHOLDER_PREFIX "%.*s",
                                    TOKEN_LENGTH - (int)strlen(WF_PLACEHOLDER_PREFIX), ending);
    github->runtime_token = runtime_token(arena, job, signature);
    return wf_arena_check(arena, err);
}

const char *wf_github_real_token(const wf_job_run *job)
{
    const char *token = wf_text_at(job->cell->secrets, "GITHUB_TOKEN");
    return *token ? token : NULL;
}

bool wf_github_publishes(const wf_job_run *job, const char **reason)
{
    *reason = NULL;
    if (!job->config->publish)
        return false;
    if (job->config->net.offline)
        *reason = "the run is --offline";
    else if (!wf_github_real_token(job))
        *reason = "no --secret GITHUB_TOKEN was given";
    return !*reason;
}

const wf_value *wf_github_with_placeholder(wf_job_run *job, const wf_value *secrets)
{
    wf_arena *arena = &job->sequence.arena;
    wf_value *filled = wf_object_clone(arena, secrets);
    if (!wf_github_real_token(job))
        wf_set_text(arena, filled, "GITHUB_TOKEN", job->github.placeholder);
    WF_EACH(secret, secrets) {
        if (wf_streq(wf_value_text(secret->value), WF_PLACEHOLDER_PREFIX))
            wf_set_text(arena, filled, secret->key, job->github.placeholder);
    }
    return filled;
}

/* Gives the token in an Authorization header. With Basic that is the password, or else the user's name. */
static const char *token_in(wf_arena *arena, const char *header)
{
    size_t scheme_length = strcspn(header, " ");
    wf_span token = wf_trim(wf_span_of(header + scheme_length));
    if (!wf_equal_folded(wf_strndup(arena, header, scheme_length), "basic"))
        return wf_strndup(arena, token.ptr, token.len);
    const char *pair = wf_base64_decode(arena, token);
    const char *colon = pair ? strchr(pair, ':') : NULL;
    if (!colon)
        return header;
    if (colon[1])
        return colon + 1;
    return wf_strndup(arena, pair, (size_t)(colon - pair));
}

/* Compares in a time that tells nothing of where they differ. */
static bool is_same_token(const char *given, const char *known)
{
    size_t length = strlen(known);
    return strlen(given) == length && CRYPTO_memcmp(given, known, length) == 0;
}

wf_credential wf_github_credential(const wf_incoming *request, const char **token)
{
    const wf_job_run *job = request->user;
    const char *given = token_in(request->arena, wf_text_at(request->headers, "authorization"));
    if (token)
        *token = given;
    if (!*given)
        return WF_NO_CREDENTIAL;
    if (is_same_token(given, job->github.runtime_token))
        return WF_RUNTIME_TOKEN;
    if (is_same_token(given, job->github.placeholder))
        return WF_PLACEHOLDER;
    WF_EACH(secret, job->secrets) {
        if (is_same_token(given, wf_value_text(secret->value)))
            return WF_JOBS_SECRET;
    }
    return WF_UNKNOWN_TOKEN;
}

int wf_github_mask_tokens(wf_job_run *job, wf_error *err)
{
    wf_job_github *github = &job->github;
    if (atomic_load(&github->has_masked_tokens))
        return WF_OK;
    WF_TRY(wf_masker_add(job->masker, wf_span_of(github->placeholder), err));
    WF_TRY(wf_masker_add(job->masker, wf_span_of(github->runtime_token), err));
    atomic_store(&github->has_masked_tokens, true);
    return WF_OK;
}

void wf_github_add_action_variables(wf_value *env, wf_arena *arena, const wf_job_run *job)
{
    const wf_job_github *github = &job->github;
    const char *url = wf_format(arena, "%s/", github->url);
    wf_set_text(arena, env, "ACTIONS_RUNTIME_TOKEN", github->runtime_token);
    wf_set_text(arena, env, "ACTIONS_RESULTS_URL", url);
    wf_set_text(arena, env, "ACTIONS_CACHE_SERVICE_V2", "true");
    wf_set_text(arena, env, "ACTIONS_CACHE_MODE", wf_job_cache_mode(job));
    /* These two lead to the services that GitHub has closed, so a client that needs them is told so. */
    wf_set_text(arena, env, "ACTIONS_RUNTIME_URL", url);
    wf_set_text(arena, env, "ACTIONS_CACHE_URL", url);
}
