#include "prefetch/fetch.h"

#include "base/digest.h"
#include "base/json.h"
#include "container/builtin.h"
#include "container/docker.h"
#include "job/job.h"
#include "job/places/runtime.h"
#include "net/url.h"
#include "schedule/plan.h"

#include <unistd.h>

enum { SEARCH_LIMIT_MS = 60000 };

static const char *key_of(const wf_prefetch *s, const char *kind, const char *key)
{
    return wf_format(s->fetch->arena, "%s %s", kind, key);
}

static bool is_settled(const wf_prefetch *s, const char *kind, const char *key)
{
    return wf_find(s->needs, key_of(s, kind, key));
}

static wf_value *add(wf_prefetch *s, const char *kind, const char *name, const char *key, wf_pos pos,
                     const char *state)
{
    wf_arena *arena = s->fetch->arena;
    wf_value *need = wf_object(arena);
    wf_set_text(arena, need, "kind", kind);
    wf_set_text(arena, need, "name", name);
    wf_set_text(arena, need, "state", state);
    if (need && !is_settled(s, kind, key)) {
        need->pos = pos;
        wf_set(arena, s->needs, key_of(s, kind, key), need);
    }
    return need;
}

wf_value *wf_need_settle(wf_prefetch *s, const char *kind, const char *name, const char *key, wf_pos pos,
                         int status)
{
    wf_arena *arena = s->fetch->arena;
    wf_value *need = add(s, kind, name, key, pos, status < 0 ? "missing" : "ready");
    wf_set_text(arena, need, "detail", status < 0 ? wf_strdup(arena, s->fetch->err->message) : NULL);
    return need;
}

static wf_value *add_unknown(wf_prefetch *s, const char *kind, const char *name, const char *key, wf_pos pos,
                             const char *why)
{
    wf_value *need = add(s, kind, name, key, pos, "unknown");
    wf_set_text(s->fetch->arena, need, "detail", why);
    return need;
}

void wf_need_unknown(wf_prefetch *s, const char *kind, const char *name, wf_pos pos, const char *why)
{
    add_unknown(s, kind, name, wf_format(s->fetch->arena, "%s?%s", name, why), pos, why);
}

const wf_value *wf_planned_job_value(wf_arena *arena, const wf_planned_job *at, const wf_value *tree)
{
    const wf_value *value = NULL;
    wf_error later;
    if (!wf_is_known(tree, at->cell.contexts) ||
        wf_expand(&value, arena, tree, &(wf_scope){at->cell.contexts}, &later) < 0)
        return NULL;
    /* An earlier step may set a variable that the workflow does not. */
    return wf_tree_reads(tree, "env") && !wf_value_truthy(value) ? NULL
           : value                                               ? value
                                                                 : wf_string(arena, "");
}

const char *wf_need_repository(wf_prefetch *s, const char *kind, const wf_value *uses,
                               const wf_reference *reference)
{
    const char *root = NULL;
    const wf_value *found = NULL;
    int status = wf_remote_mount(&root, s->fetch, reference);
    if (status == 0 && !is_settled(s, kind, uses->text))
        status = wf_remote_repository(&found, s->fetch, reference);
    wf_value *need = wf_need_settle(s, kind, uses->text, uses->text, uses->pos, status);
    wf_set_text(s->fetch->arena, need, "commit", wf_get_text(found, "commit"));
    return status < 0 ? NULL : root;
}

/* From the engine that a job would choose. */
static int get_image(wf_prefetch *s, wf_image_options options)
{
    const wf_fetch_context *fetch = s->fetch;
    const wf_run_config *config = wf_session_config(fetch->session);
    wf_arena *arena = fetch->arena;
    wf_container_host host = wf_container_host_of_run(arena, config, fetch->stop);
    host.images.messages = fetch->messages;
    wf_runtime runtime = WF_BUILTIN, other;
    wf_image image = {.hold = -1};
    wf_error ignored;
    bool is_fixed = wf_named_runtime(&runtime, config);
    if (!is_fixed && wf_builtin_probe(true, &ignored) < 0 &&
        wf_find_other_runtime(&other, config, &host, &ignored) == 0)
        runtime = other;
    int status = runtime == WF_BUILTIN ? wf_image_get(&image, arena, &host.images, &options, fetch->err)
                                       : wf_docker_image(&image, arena, runtime, &host, &options, fetch->err);
    options.pull = WF_PULL_NEVER;
    for (other = WF_DOCKER; status < 0 && !is_fixed && other <= WF_PODMAN; other++)
        if (wf_docker_is_installed(other, config->net.env) &&
            wf_docker_image(&image, arena, other, &host, &options, &ignored) == 0)
            status = WF_OK;
    if (status == 0)
        wf_close(&image.hold);
    return status;
}

static const char *platform_in(wf_arena *arena, const wf_value *options)
{
    wf_value *words = wf_array(arena);
    wf_split_arguments(arena, words, wf_value_text(options), NULL);
    for (size_t i = 0; i < wf_value_count(words); i++) {
        const char *word = wf_value_text(wf_value_at(words, i));
        if (wf_streq(word, "--platform") || wf_starts_with(word, "--platform="))
            return strchr(word, '=') ? strchr(word, '=') + 1 : wf_value_text(wf_value_at(words, i + 1));
    }
    return NULL;
}

const wf_value *wf_need_image(wf_prefetch *s, const wf_planned_job *at, const wf_value *container)
{
    wf_arena *arena = s->fetch->arena;
    const wf_value *written =
        wf_kind_of(container) == WF_OBJECT ? wf_value_get(container, "image") : container;
    const wf_value *value = written ? wf_planned_job_value(arena, at, written) : NULL, *whole = container;
    if (written && !value) {
        wf_need_unknown(s, "image", wf_value_text(written), written->pos, "it is chosen during the run");
        return written;
    }
    if (wf_kind_of(value) == WF_OBJECT)
        value = wf_value_get(whole = value, "image");
    const char *name = wf_value_text(value);
    name += wf_starts_with(name, "docker://") ? strlen("docker://") : 0;
    const wf_value *login = wf_planned_job_value(arena, at, wf_value_get(whole, "credentials"));
    wf_image_options options = {
        name, platform_in(arena, wf_planned_job_value(arena, at, wf_value_get(whole, "options")))};
    if (*wf_text_at(login, "username")) {
        options.username = wf_text_at(login, "username");
        options.password = wf_text_at(login, "password");
    }
    const char *key = wf_format(arena, "%s %s", name, options.platform ? options.platform : "");
    if (*name && !is_settled(s, "image", key))
        wf_need_settle(s, "image", name, key, wf_pos_of(written), get_image(s, options));
    return *name ? value : NULL;
}

/* The step's inputs as text. `unknown` gets the names of those that only the run can tell, as keys. */
static wf_value *known_inputs(wf_arena *arena, const wf_planned_job *at, const wf_step *step,
                              wf_value *unknown)
{
    wf_value *inputs = wf_object(arena);
    WF_EACH(input, step->with) {
        const wf_value *value = wf_planned_job_value(arena, at, input->value);
        wf_set(arena, value ? inputs : unknown, input->key, value ? wf_stringify(arena, value) : NULL);
    }
    return inputs;
}

static const char *scratch_name(const wf_fetch_context *fetch)
{
    const char *unique =
        wf_format(fetch->arena, "%d %p %lld", getpid(), (const void *)fetch, (long long)wf_wall_time());
    return wf_format(fetch->arena, "%s/.scratch-%s",
                     wf_remotes_mirrors(wf_session_remotes(fetch->session))->store,
                     wf_digest_name(fetch->arena, unique));
}

void wf_need_checkout(wf_prefetch *s, const wf_planned_job *at, const wf_step *step)
{
    wf_arena *arena = s->fetch->arena;
    const wf_value *github = wf_value_get(at->cell.contexts, "github");
    wf_pos pos = wf_pos_of(wf_value_get(step->document, "uses"));
    wf_value *unknown = wf_object(arena), *inputs = known_inputs(arena, at, step, unknown);
    const char *repository = wf_text_at(inputs, "repository"), *ref = wf_text_at(inputs, "ref");
    const char *name = wf_format(
        arena, "%s%s%s", *repository ? wf_url_shown(arena, repository) : wf_text_at(github, "repository"),
        *ref ? "@" : "", ref);
    bool open = false;
    WF_EACH(input, unknown) {
        if (wf_word_in(
                input->key,
                "repository github-server-url ref merge merge-repository submodules lfs fetch-depth")) {
            wf_need_unknown(
                s, "repository",
                wf_find(unknown, "repository") ? wf_value_text(wf_value_get(step->with, "repository")) : name,
                pos, wf_format(arena, "its '%s' is chosen during the run", input->key));
            open = true;
        }
    }
    const char *key = wf_json_text(arena, inputs, 0);
    if (is_settled(s, "repository", key) || (open && s->goal != WF_PREFETCH_POSSIBLE) ||
        wf_find(unknown, "repository") || wf_find(unknown, "github-server-url"))
        return;
    wf_checked_out result = {0};
    wf_checkout_request order = {inputs,
                                 github,
                                 at->on_host ? &wf_host_fs : NULL,
                                 wf_session_masker(s->fetch->session),
                                 -1,
                                 scratch_name(s->fetch),
                                 open};
    s->fetch->used = NULL;
    int status = wf_remote_checkout(&result, s->fetch, &order);
    if (status == WF_EEXISTS)
        wf_need_unknown(s, "repository", name, pos, "only the job can tell whether it may read that folder");
    else if (status < 0 || s->fetch->used) /* the run's own files are no need */
        wf_set_text(arena, wf_need_settle(s, "repository", name, key, pos, status), "commit",
                    status < 0 ? NULL : result.commit);
}

/* Whether this machine or the tool cache has the version. See toolchain.lua for the answer. */
static int search_toolchain(bool *found, wf_prefetch *s, const wf_action *action, const wf_value *inputs)
{
    wf_fetch_context *fetch = s->fetch;
    wf_session *session = fetch->session;
    const wf_run_config *config = wf_session_config(session);
    wf_value *contexts = wf_object(fetch->arena);
    wf_set(fetch->arena, contexts, "asked", inputs);
    wf_set(fetch->arena, contexts, "runner", wf_runner_context(fetch->arena, config, NULL));
    wf_stop limit = {fetch->stop, WF_TIMED_OUT, NULL, wf_now() + SEARCH_LIMIT_MS};
    wf_script *script = NULL;
    wf_script_call call = {WF_CALL_CONDITION, action->entry[WF_MAIN], NULL, &(wf_scope){contexts}, &limit};
    int status = config->scripting->call(&script, session, &call, fetch->err);
    config->scripting->close(script);
    *found = call.answer;
    return status;
}

static const wf_value *installing_job(wf_arena *arena, const wf_planned_job *at, const wf_step *step,
                                      const wf_value *inputs)
{
    wf_value *job = wf_object(arena), *steps = wf_array(arena), *checkout = wf_object(arena),
             *session = wf_object(arena);
    wf_value *with = wf_object(arena);
    bool names_version = false;
    WF_EACH(input, inputs) {
        names_version |= wf_ends_with(input->key, "-version") && wf_value_length(input->value);
        if (!wf_starts_with(input->key, "cache") && !strstr(input->key, "token") &&
            !wf_starts_with(input->key, "gpg-") &&
            !wf_tree_reads(wf_value_get(step->with, input->key), "secrets") &&
            !wf_has_expression(input->value))
            wf_set(arena, with, input->key, input->value);
    }
    wf_set_text(arena, checkout, "uses", "actions/checkout@v4");
    if (!names_version)
        wf_push(arena, steps, checkout);
    wf_set_text(arena, session, "uses", step->uses);
    wf_set(arena, session, "with", with);
    wf_push(arena, steps, session);
    wf_set_text(arena, job, "runs-on", "wfrun-fetch");
    if (at->image) {
        wf_value *container = wf_object(arena);
        wf_set_text(arena, container, "image", wf_value_text(at->image));
        wf_set_text(arena, container, "options",
                    "--user 0"); /* another user's tool cache ends with the job */
        wf_set(arena, job, "container", container);
    }
    wf_set(arena, job, "steps", steps);
    return job;
}

void wf_need_toolchain(wf_prefetch *s, const wf_planned_job *at, const wf_step *step, const wf_action *action)
{
    wf_arena *arena = s->fetch->arena;
    wf_pos pos = wf_pos_of(wf_value_get(step->document, "uses"));
    wf_value *unknown = wf_object(arena), *inputs = known_inputs(arena, at, step, unknown);
    const char *tool =
        wf_strndup(arena, strchr(step->uses, '-') + 1, strcspn(strchr(step->uses, '-') + 1, "@"));
    const char *version = wf_format(arena, "%s-version", tool), *file = wf_format(arena, "%s-file", version);
    if (wf_find(unknown, version) || wf_find(unknown, file) || wf_kind_of(at->image) == WF_TEMPLATE) {
        wf_need_unknown(s, "toolchain", tool, pos,
                        "its version, or the job's image, is chosen during the run");
        return;
    }
    const char *wanted = wf_text_at(inputs, *wf_text_at(inputs, version) ? version : file);
    const char *name = wf_format(arena, "%s%s%s", tool, *wanted ? " " : "", wanted);
    const wf_value *job = installing_job(arena, at, step, inputs);
    const char *key = wf_json_text(arena, job, 0);
    if (is_settled(s, "toolchain", key))
        return;
    bool found = false;
    int status = at->image ? WF_OK : search_toolchain(&found, s, action, inputs);
    wf_value *need = found || (status < 0 && !*at->tools_may_change)
                         ? wf_need_settle(s, "toolchain", name, key, pos, status)
                         : add_unknown(s, "toolchain", name, key, pos,
                                       "only the job can tell whether it has that version");
    if (!found && (at->image || status < 0)) {
        wf_set(arena, need, "job", job);
        wf_set(arena, need, "on_host", wf_bool(at->on_host));
    }
}
