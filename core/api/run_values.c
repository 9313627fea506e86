#include "api/run_values.h"

#include "api/grants.h"
#include "api/internal.h"
#include "device/inventory.h"
#include "options/value_file.h"

/* Reads --job, --test, --environment and --matrix. */
static int read_selection(wf_values_reader *reader, const wf_options *options)
{
    for (const char *const *job = options->jobs; job && *job; job++)
        wf_push(reader->arena, reader->given->jobs, wf_string_copy(reader->arena, wf_span_of(*job)));
    for (const char *const *test = options->tests; test && *test; test++)
        wf_push(reader->arena, reader->given->tests, wf_string_copy(reader->arena, wf_span_of(*test)));
    for (const char *const *name = options->environments; name && *name; name++)
        wf_push(reader->arena, reader->given->environments, wf_string_copy(reader->arena, wf_span_of(*name)));
    return wf_read_matrix_filter(reader->given->matrix, reader->arena, options->matrix, reader->err);
}

/* Tells whether a name is OWNER/REPO, with or without @REF, and has no path inside the repository. */
static bool names_repository(const char *name)
{
    const char *slash = strchr(name, '/');
    if (!slash)
        return false;
    const char *repository = slash + 1;
    return repository[strcspn(repository, "/@")] != '/';
}

static int read_actions_and_stubs(wf_values_reader *reader, const wf_options *options)
{
    for (const char *const *pair = options->actions; pair && *pair; pair++) {
        size_t length = strcspn(*pair, "=");
        const char *name = wf_strndup(reader->arena, *pair, length);
        if (!(*pair)[length] || !names_repository(name))
            return wf_fail(reader->err, WF_EINVAL,
                           "--action needs OWNER/REPO@REF=DIR, where DIR is the repository's root, not '%s'",
                           *pair);
        const char *folder = wf_path_resolve(reader->arena, reader->engine->cwd, *pair + length + 1);
        if (!wf_is_folder(folder))
            return wf_fail(reader->err, WF_ENOTFOUND, "--action %s: %s is not a folder", name, folder);
        wf_set_text(reader->arena, reader->given->folders, name, folder);
    }
    for (const char *const *pattern = options->stubs; pattern && *pattern; pattern++)
        wf_push(reader->arena, reader->given->stubs, wf_string_copy(reader->arena, wf_span_of(*pattern)));
    return WF_OK;
}

static int read_platforms(wf_values_reader *reader, const wf_options *options)
{
    for (const char *const *pair = options->platforms; pair && *pair; pair++) {
        size_t length = strcspn(*pair, "=");
        if (!length || !(*pair)[length])
            return wf_fail(reader->err, WF_EINVAL, "-P needs LABEL=IMAGE, not '%s'", *pair);
        if (wf_check_stray_spaces((wf_span){*pair, length}, reader->err) < 0)
            return wf_wrap(reader->err, "-P");
        wf_set_text(reader->arena, reader->given->platforms, wf_strndup(reader->arena, *pair, length),
                    wf_strdup(reader->arena, *pair + length + 1));
    }
    return WF_OK;
}

int wf_declared_devices(const wf_value **out, wf_arena *arena, const wf_engine *engine,
                        const char *const *pairs, wf_error *err)
{
    wf_value *declared = wf_object_clone(arena, engine->settings.devices);
    wf_value *given = wf_map(arena);
    for (; pairs && *pairs; pairs++) {
        size_t length = strcspn(*pairs, "=");
        if (!(*pairs)[length])
            return wf_fail(err, WF_EINVAL, "--device needs KIND=ID,ID, not '%s'", *pairs);
        const char *kind = wf_strndup(arena, *pairs, length);
        wf_value *entry = wf_object_clone(arena, wf_value_get(declared, kind));
        wf_value *ids = wf_array(arena);
        wf_extend(arena, ids, wf_value_get(given, kind));
        wf_extend(arena, ids, wf_split_device_ids(arena, *pairs + length + 1));
        if (wf_check_devices(kind, ids, err) < 0)
            return wf_wrap(err, "--device %s", *pairs);
        wf_set(arena, given, kind, ids);
        wf_set(arena, entry, "ids", ids);
        wf_set(arena, declared, kind, entry);
    }
    *out = declared;
    return wf_arena_check(arena, err);
}

/* Reads the values, and notes every option that is stored. A value's words depend on where it came from, so
 * wf_read_given_values notes those and their files. */
static int read_options(wf_values_reader *reader, const wf_options *options)
{
    for (const wf_option *option = wf_option_table; option->flag; option++) {
        if (option->traits & WF_OPTION_VALUE)
            WF_TRY(wf_read_given_values(reader, options, option));
        else if ((option->traits & WF_OPTION_STORED) && !(option->traits & WF_OPTION_VALUE_FILE))
            wf_words_add_option(reader->given->flags, reader->arena, options, option);
    }
    return WF_OK;
}

int wf_run_values_read(wf_run_values *out, wf_arena *arena, const wf_engine *engine,
                       const wf_options *options, bool only_named_secrets, wf_error *err)
{
    *out = (wf_run_values){.inputs = wf_object(arena),
                           .env = wf_object_clone(arena, engine->settings.env),
                           .vars = wf_object_clone(arena, engine->settings.vars),
                           .secrets = wf_object(arena),
                           .machine_env = wf_map(arena),
                           .folders = wf_object_clone(arena, engine->settings.actions),
                           .stubs = wf_array(arena),
                           .platforms = wf_object_clone(arena, engine->settings.platforms),
                           .mounts = wf_array(arena),
                           .shares = wf_array(arena),
                           .host_ports = wf_array(arena),
                           .jobs = wf_array(arena),
                           .tests = wf_array(arena),
                           .matrix = wf_object(arena),
                           .environments = wf_array(arena),
                           .secret_files = wf_map(arena),
                           .by_name = wf_map(arena),
                           .sources = wf_array(arena),
                           .warnings = wf_array(arena),
                           .notices = wf_array(arena),
                           .flags = wf_array(arena),
                           .on_secret = {.callback = options->on_secret, .user = options->user},
                           .no_token = wf_string(arena, "")};
    wf_values_reader reader = {
        .given = out, .arena = arena, .engine = engine, .only_named_secrets = only_named_secrets, .err = err};
    WF_TRY(wf_arena_check(arena, err));

    wf_set(arena, out->secrets, "GITHUB_TOKEN", out->no_token);
    WF_TRY(read_options(&reader, options));
    WF_TRY(read_selection(&reader, options));
    WF_TRY(read_actions_and_stubs(&reader, options));
    WF_TRY(read_platforms(&reader, options));
    WF_TRY(wf_read_grants(&reader, options));
    if (options->payload_file)
        WF_TRY(wf_read_payload(&reader, options->payload_file));
    wf_read_inherited_env(&reader, options->inherit_env);
    return wf_arena_check(arena, err);
}
