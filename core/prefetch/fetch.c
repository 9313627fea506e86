#include "prefetch/fetch.h"

#include "base/digest.h"
#include "base/json.h"
#include "container/builtin.h"
#include "container/docker.h"
#include "job/actions/pinned.h"
#include "job/job.h"
#include "job/places/runtime.h"
#include "job/places/tool_cache.h"
#include "net/url.h"
#include "schedule/plan.h"

#include <unistd.h>

enum { SEARCH_LIMIT_MS = 60000 };

static const char *key_of(const wf_prefetch *prefetch, const char *kind, const char *key)
{
    return wf_format(prefetch->fetch->arena, "%s %s", kind, key);
}

static bool is_listed(const wf_prefetch *prefetch, const char *kind, const char *key)
{
    return wf_find(prefetch->requirements, key_of(prefetch, kind, key));
}

static wf_value *add_requirement(wf_prefetch *prefetch, const char *kind, const char *name, const char *key,
                                 wf_pos pos, const char *state)
{
    wf_arena *arena = prefetch->fetch->arena;
    wf_value *requirement = wf_object(arena);
    wf_set_text(arena, requirement, "kind", kind);
    wf_set_text(arena, requirement, "name", name);
    wf_set_text(arena, requirement, "state", state);
    if (requirement && !is_listed(prefetch, kind, key)) {
        requirement->pos = pos;
        wf_set(arena, prefetch->requirements, key_of(prefetch, kind, key), requirement);
    }
    return requirement;
}

wf_value *wf_prefetch_add(wf_prefetch *prefetch, const char *kind, const char *name, const char *key,
                          wf_pos pos, int status)
{
    wf_arena *arena = prefetch->fetch->arena;
    if (status >= 0)
        return add_requirement(prefetch, kind, name, key, pos, "ready");
    wf_value *requirement = add_requirement(prefetch, kind, name, key, pos, "missing");
    wf_set_text(arena, requirement, "detail", wf_strdup(arena, prefetch->fetch->err->message));
    return requirement;
}

static wf_value *add_unknown(wf_prefetch *prefetch, const char *kind, const char *name, const char *key,
                             wf_pos pos, const char *why)
{
    wf_value *requirement = add_requirement(prefetch, kind, name, key, pos, "unknown");
    wf_set_text(prefetch->fetch->arena, requirement, "detail", why);
    return requirement;
}

void wf_prefetch_add_unknown(wf_prefetch *prefetch, const char *kind, const char *name, wf_pos pos,
                             const char *why)
{
    add_unknown(prefetch, kind, name, wf_format(prefetch->fetch->arena, "%s?%s", name, why), pos, why);
}

const wf_value *wf_planned_job_value(wf_arena *arena, const wf_planned_job *planned, const wf_value *tree)
{
    const wf_value *value = NULL;
    wf_error ignored;
    if (!wf_is_known(tree, planned->cell.contexts) ||
        wf_expand(&value, arena, tree, &(wf_scope){.contexts = planned->cell.contexts}, &ignored) < 0)
        return NULL;
    /* An earlier step may set a variable that the workflow does not. */
    if (wf_tree_reads(tree, "env") && !wf_value_truthy(value))
        return NULL;
    if (!value)
        return wf_string(arena, "");
    return value;
}

/* Gives the key of something from a repository. An isolated job may be refused what another gets. */
static const char *key_by_access(const wf_prefetch *prefetch, const char *name)
{
    return wf_format(prefetch->fetch->arena, "%d %s", prefetch->fetch->is_isolated, name);
}

const char *wf_prefetch_repository(wf_prefetch *prefetch, const char *kind, const wf_value *uses,
                                   const wf_reference *reference)
{
    const char *root = NULL;
    const wf_value *found = NULL;
    const char *key = key_by_access(prefetch, uses->text);
    int status = wf_remote_mount(&root, prefetch->fetch, reference);
    if (status == 0 && !is_listed(prefetch, kind, key))
        status = wf_remote_repository(&found, prefetch->fetch, reference);
    wf_value *requirement = wf_prefetch_add(prefetch, kind, uses->text, key, uses->pos, status);
    wf_set_text(prefetch->fetch->arena, requirement, "commit", wf_get_text(found, "commit"));
    return status < 0 ? NULL : root;
}

/* Tells whether Docker or podman has the image already. */
static bool is_in_other_engine(wf_image *image, const wf_fetch_context *fetch, wf_container_host *host,
                               wf_image_options options)
{
    const wf_run_config *config = wf_session_config(fetch->session);
    options.pull = WF_PULL_NEVER;
    for (wf_runtime runtime = WF_DOCKER; runtime <= WF_PODMAN; runtime++) {
        wf_error ignored;
        if (wf_docker_is_installed(runtime, config->net.env) &&
            wf_docker_image(image, fetch->arena, runtime, host, &options, &ignored) == 0)
            return true;
    }
    return false;
}

/* Gets an image into the engine that a job would choose. */
static int get_image(const wf_fetch_context *fetch, wf_image_options options)
{
    const wf_run_config *config = wf_session_config(fetch->session);
    wf_arena *arena = fetch->arena;
    wf_container_host host = wf_container_host_of_run(arena, config, fetch->stop);
    host.images.messages = fetch->messages;
    wf_runtime runtime = WF_BUILTIN;
    wf_runtime other;
    wf_error ignored;
    bool is_named = wf_named_runtime(&runtime, config);
    if (!is_named && wf_builtin_probe(true, &ignored) < 0 &&
        wf_find_other_runtime(&other, config, &host, &ignored) == 0)
        runtime = other;

    wf_image image = {.hold = -1};
    int status;
    if (runtime == WF_BUILTIN)
        status = wf_image_get(&image, arena, &host.images, &options, fetch->err);
    else
        status = wf_docker_image(&image, arena, runtime, &host, &options, fetch->err);
    if (status < 0 && (is_named || !is_in_other_engine(&image, fetch, &host, options)))
        return status;
    wf_close(&image.hold);
    return WF_OK;
}

/* Gives the value of --platform in a container's `options`, or NULL. */
static const char *platform_in(wf_arena *arena, const wf_value *options)
{
    wf_value *words = wf_array(arena);
    wf_split_arguments(arena, words, wf_value_text(options), NULL);
    for (size_t i = 0; i < wf_value_count(words); i++) {
        const char *word = wf_value_text(wf_value_at(words, i));
        if (wf_streq(word, "--platform"))
            return wf_value_text(wf_value_at(words, i + 1));
        if (wf_starts_with(word, "--platform="))
            return word + strlen("--platform=");
    }
    return NULL;
}

static wf_image_options image_options(wf_arena *arena, const wf_planned_job *planned, const char *name,
                                      const wf_value *container)
{
    const wf_value *login = wf_planned_job_value(arena, planned, wf_value_get(container, "credentials"));
    const wf_value *arguments = wf_planned_job_value(arena, planned, wf_value_get(container, "options"));
    wf_image_options options = {.reference = name, .platform = platform_in(arena, arguments)};
    if (*wf_text_at(login, "username")) {
        options.username = wf_text_at(login, "username");
        options.password = wf_text_at(login, "password");
    }
    return options;
}

const wf_value *wf_prefetch_image(wf_prefetch *prefetch, const wf_planned_job *planned,
                                  const wf_value *container)
{
    wf_arena *arena = prefetch->fetch->arena;
    const wf_value *written = container;
    if (wf_kind_of(container) == WF_OBJECT)
        written = wf_value_get(container, "image");
    if (!written)
        return NULL;
    const wf_value *value = wf_planned_job_value(arena, planned, written);
    if (!value) {
        wf_prefetch_add_unknown(prefetch, "image", wf_value_text(written), written->pos,
                                "it is chosen during the run");
        return written;
    }
    if (wf_kind_of(value) == WF_OBJECT) { /* one expression gave the whole container */
        container = value;
        value = wf_value_get(container, "image");
    }
    const char *name = wf_value_text(value);
    if (wf_starts_with(name, "docker://"))
        name += strlen("docker://");
    if (!*name)
        return NULL;
    wf_image_options options = image_options(arena, planned, name, container);
    const char *key = wf_format(arena, "%s %s", name, options.platform ? options.platform : "");
    if (!is_listed(prefetch, "image", key))
        wf_prefetch_add(prefetch, "image", name, key, wf_pos_of(written),
                        get_image(prefetch->fetch, options));
    return value;
}

/* Gives the step's inputs as text. `unknown` gets the names of those that only the run can tell, as keys. */
static wf_value *known_inputs(wf_arena *arena, const wf_planned_job *planned, const wf_step *step,
                              wf_value *unknown)
{
    wf_value *inputs = wf_object(arena);
    WF_EACH(input, step->with) {
        const wf_value *value = wf_planned_job_value(arena, planned, input->value);
        if (value)
            wf_set(arena, inputs, input->key, wf_stringify(arena, value));
        else
            wf_set(arena, unknown, input->key, NULL);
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

/* Gives REPOSITORY or REPOSITORY@REF. */
static const char *checkout_name(wf_arena *arena, const wf_value *inputs, const wf_value *github)
{
    const char *repository = wf_text_at(github, "repository");
    if (*wf_text_at(inputs, "repository"))
        repository = wf_url_shown(arena, wf_text_at(inputs, "repository"));
    const char *ref = wf_text_at(inputs, "ref");
    return wf_format(arena, "%s%s%s", repository, *ref ? "@" : "", ref);
}

/* Lists each of a checkout's `unknown` inputs that changes what is fetched. Returns whether there was one. */
static bool add_unknown_inputs(wf_prefetch *prefetch, const wf_step *step, const wf_value *unknown,
                               const char *name, wf_pos pos)
{
    static const char deciding[] =
        "repository github-server-url ref merge merge-repository submodules lfs fetch-depth";
    if (wf_find(unknown, "repository"))
        name = wf_value_text(wf_value_get(step->with, "repository"));
    bool any = false;
    WF_EACH(input, unknown) {
        if (!wf_word_in(input->key, deciding))
            continue;
        const char *why = wf_format(prefetch->fetch->arena, "its '%s' is chosen during the run", input->key);
        wf_prefetch_add_unknown(prefetch, "repository", name, pos, why);
        any = true;
    }
    return any;
}

void wf_prefetch_checkout(wf_prefetch *prefetch, const wf_planned_job *planned, const wf_step *step)
{
    wf_fetch_context *fetch = prefetch->fetch;
    wf_arena *arena = fetch->arena;
    const wf_value *github = wf_value_get(planned->cell.contexts, "github");
    wf_pos pos = wf_pos_of(wf_value_get(step->document, "uses"));
    wf_value *unknown = wf_object(arena);
    wf_value *inputs = known_inputs(arena, planned, step, unknown);
    const char *name = checkout_name(arena, inputs, github);
    bool is_uncertain = add_unknown_inputs(prefetch, step, unknown, name, pos);
    const char *key = key_by_access(prefetch, wf_json_text(arena, inputs, 0));
    if (is_listed(prefetch, "repository", key) || (is_uncertain && prefetch->goal != WF_PREFETCH_POSSIBLE))
        return;
    if (wf_find(unknown, "repository") || wf_find(unknown, "github-server-url"))
        return;

    wf_checked_out result = {0};
    wf_checkout_request request = {.options = inputs,
                                   .github = github,
                                   .fs = planned->on_host ? &wf_host_fs : NULL,
                                   .masker = wf_session_masker(fetch->session),
                                   .target = -1,
                                   .scratch = scratch_name(fetch),
                                   .any_ref = is_uncertain};
    fetch->used = NULL;
    int status = wf_remote_checkout(&result, fetch, &request);
    if (status == WF_EEXISTS) {
        wf_prefetch_add_unknown(prefetch, "repository", name, pos,
                                "only the job can tell whether it may read that folder");
    } else if (status < 0) {
        wf_prefetch_add(prefetch, "repository", name, key, pos, status);
    } else if (fetch->used) { /* the run's own files are no requirement */
        wf_value *requirement = wf_prefetch_add(prefetch, "repository", name, key, pos, status);
        wf_set_text(arena, requirement, "commit", result.commit);
    }
}

/* Asks a built-in setup action whether this machine or the tool cache has the version. See toolchain.lua for
 * the answer. */
static int search_toolchain(bool *found, wf_prefetch *prefetch, const wf_step *step, const wf_action *action,
                            const wf_value *inputs, bool on_host)
{
    wf_fetch_context *fetch = prefetch->fetch;
    wf_session *session = fetch->session;
    const wf_run_config *config = wf_session_config(session);
    wf_value *contexts = wf_object(fetch->arena);
    wf_set(fetch->arena, contexts, "asked", inputs);
    wf_set(fetch->arena, contexts, "pin", wf_describe_pin(fetch->arena, session, step, NULL, NULL));
    wf_value *runner = wf_object_clone(fetch->arena, wf_runner_context(fetch->arena, config, NULL));
    const char *tool_cache = scratch_name(fetch);
    wf_set_text(fetch->arena, runner, "tool_cache", tool_cache);
    wf_set(fetch->arena, contexts, "runner", runner);
    wf_stop limit = {.outer = fetch->stop, .reason = WF_TIMED_OUT, .time = wf_now() + SEARCH_LIMIT_MS};
    wf_script *script = NULL;
    wf_script_call call = {.kind = WF_CALL_CONDITION,
                           .function = action->entry[WF_MAIN],
                           .scope = &(wf_scope){.contexts = contexts},
                           .stop = &limit};
    int status = wf_tool_cache_preview(tool_cache, config, on_host, fetch->err);
    if (status == 0)
        status = config->scripting->call(&script, session, &call, fetch->err);
    config->scripting->close(script);
    wf_discard_tree(tool_cache);
    *found = call.answer;
    return status;
}

/* Tells whether an input of a setup action goes into the job that only installs. */
static bool is_for_installing(const wf_step *step, const wf_entry *input)
{
    if (wf_starts_with(input->key, "cache") || wf_starts_with(input->key, "gpg-") ||
        wf_starts_with(input->key, "pip-") || strstr(input->key, "token"))
        return false;
    return !wf_tree_reads(wf_value_get(step->with, input->key), "secrets") &&
           !wf_has_expression(input->value);
}

static const wf_value *installing_steps(wf_arena *arena, const wf_step *step, const wf_value *inputs)
{
    wf_value *with = wf_object(arena);
    bool names_version = false;
    WF_EACH(input, inputs) {
        if (wf_ends_with(input->key, "-version") && wf_value_length(input->value))
            names_version = true;
        if (is_for_installing(step, input))
            wf_set(arena, with, input->key, input->value);
    }
    wf_value *steps = wf_array(arena);
    if (!names_version) { /* then a file of the repository does */
        wf_value *checkout = wf_object(arena);
        wf_set_text(arena, checkout, "uses", "actions/checkout@v4");
        wf_push(arena, steps, checkout);
    }
    wf_value *setup = wf_object(arena);
    wf_set_text(arena, setup, "uses", step->uses);
    wf_set(arena, setup, "with", with);
    wf_push(arena, steps, setup);
    return steps;
}

/* Makes the document of a job that only installs a step's toolchain. */
static const wf_value *installing_job(wf_arena *arena, const wf_planned_job *planned, const wf_step *step,
                                      const wf_value *inputs)
{
    wf_value *job = wf_object(arena);
    wf_set_text(arena, job, "runs-on", "wfrun-fetch");
    wf_set_text(arena, job, "cache-mode", "none"); /* some setup actions cache unless told not to */
    if (planned->image) {
        wf_value *container = wf_object(arena);
        wf_set_text(arena, container, "image", wf_value_text(planned->image));
        wf_set(arena, job, "container", container);
    }
    wf_set(arena, job, "steps", installing_steps(arena, step, inputs));
    return job;
}

void wf_prefetch_toolchain(wf_prefetch *prefetch, const wf_planned_job *planned, const wf_step *step,
                           const wf_action *action)
{
    wf_arena *arena = prefetch->fetch->arena;
    wf_pos pos = wf_pos_of(wf_value_get(step->document, "uses"));
    wf_value *unknown = wf_object(arena);
    wf_value *inputs = known_inputs(arena, planned, step, unknown);
    const char *after_dash = strchr(step->uses, '-') + 1;
    const char *tool = wf_strndup(arena, after_dash, strcspn(after_dash, "@"));
    const char *version_key = wf_format(arena, "%s-version", tool);
    const char *file_key = wf_format(arena, "%s-file", version_key);
    if (wf_find(unknown, version_key) || wf_find(unknown, file_key) ||
        wf_kind_of(planned->image) == WF_TEMPLATE) {
        wf_prefetch_add_unknown(prefetch, "toolchain", tool, pos,
                                "its version, or the job's image, is chosen during the run");
        return;
    }
    const char *wanted = wf_text_at(inputs, version_key);
    if (!*wanted)
        wanted = wf_text_at(inputs, file_key);
    const char *name = wf_format(arena, "%s%s%s", tool, *wanted ? " " : "", wanted);
    const wf_value *job = installing_job(arena, planned, step, inputs);
    const char *key = wf_json_text(arena, job, 0);
    if (is_listed(prefetch, "toolchain", key))
        return;

    bool found = false;
    int status = WF_OK;
    if (!planned->image)
        status = search_toolchain(&found, prefetch, step, action, inputs, planned->on_host);
    wf_value *requirement;
    if (found || (status < 0 && !*planned->tools_may_change))
        requirement = wf_prefetch_add(prefetch, "toolchain", name, key, pos, status);
    else
        requirement = add_unknown(prefetch, "toolchain", name, key, pos,
                                  "only the job can tell whether it has that version");
    if (!found && (planned->image || status < 0)) {
        wf_set(arena, requirement, "job", job);
        wf_set(arena, requirement, "on_host", wf_bool(planned->on_host));
    }
}
