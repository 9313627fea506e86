/* What a rerun takes over from the earlier run: its repository's settings, and its stored options. */
#include "api/internal.h"

#include "options/options.h"

/* Adds those of the settings in a bundle's source that describe its jobs, and no others. */
static int read_bundled_settings(wf_engine *engine, const char *folder, wf_error *err)
{
    const char *root = engine->root;
    wf_settings own = engine->settings;
    engine->root = folder;
    int status = wf_settings_read(engine, err);
    wf_settings bundled = engine->settings;
    engine->root = root;
    engine->settings = own;
    WF_TRY(status);
    WF_EACH(variable, bundled.env) {
        if (!wf_is_local_variable(wf_span_of(variable->key)))
            wf_set(&engine->arena, own.env, variable->key, variable->value);
    }
    wf_extend(&engine->arena, own.vars, bundled.vars);
    wf_extend(&engine->arena, own.stubs, bundled.stubs);
    wf_extend(&engine->arena, own.junit, bundled.junit);
    wf_extend(&engine->arena, own.runners, bundled.runners);
    wf_extend(&engine->arena, own.platforms, bundled.platforms);
    return wf_arena_check(&engine->arena, err);
}

/* Guards the engine against a run from someone else, and adds the settings that came in its bundle. */
static int apply_import(wf_engine *engine, const wf_rerun_options *options, wf_error *err)
{
    const wf_value *imported = options->earlier->imported;
    const wf_value *record = options->earlier->record;
    engine->is_guarded = imported && !wf_flag_at(imported, "trusted");
    if (!wf_streq(wf_get_text(imported, "from"), "bundle"))
        return WF_OK;
    const char *path =
        wf_path_resolve(&engine->arena, wf_text_at(record, "directory"), wf_text_at(record, "path"));
    if (options->current && !wf_path_within(engine->root, path))
        return wf_fail(err, WF_EINVAL,
                       "the bundle's workflow, %s, is outside the repository, so it has no current form here",
                       path);
    bool is_bundled =
        wf_streq(wf_value_text(wf_dig(record, "snapshot.objects")), wf_text_at(imported, "store"));
    if (!is_bundled || options->current)
        return WF_OK;
    return read_bundled_settings(engine, wf_value_text(wf_dig(record, "snapshot.root")), err);
}

/* Replaces *engine by one for `root`, with the same current folder and state folder. */
static int change_root(wf_engine **engine, const char *root, bool needs_files, wf_error *err)
{
    wf_engine *old = *engine;
    bool exists = wf_is_folder(root);
    if (!exists && needs_files)
        return wf_fail(err, WF_ENOTFOUND, "%s is gone, so there is no current source", root);
    wf_engine_options options = {
        .version = WF_ENGINE_OPTIONS_VERSION, .directory = exists ? root : "/", .program = old->program};
    wf_engine *other;
    WF_TRY(wf_engine_new(&other, &options, err));
    wf_arena *arena = &other->arena;
    if (!wf_streq(other->root, root))
        other->is_repository = false;
    other->store =
        (wf_store){.state = wf_strdup(arena, old->store.state), .cache = wf_strdup(arena, old->store.cache)};
    other->cwd = wf_strdup(arena, old->cwd);
    other->root = wf_strdup(arena, root);
    wf_engine_free(old);
    *engine = other;
    return wf_arena_check(arena, err);
}

int wf_engine_enter_run(wf_engine **engine, const wf_rerun_options *options, wf_error *err)
{
    const char *root = wf_text_at(options->earlier->record, "root");
    if (!wf_streq(root, (*engine)->root))
        WF_TRY(change_root(engine, root, options->current, err));
    return apply_import(*engine, options, err);
}

/* The flags of a rerun, each a map of flag -> list of arguments. */
typedef struct flag_merge {
    const wf_value *typed; /* given now */
    wf_value *stored;      /* taken from the earlier run so far */
    wf_arena *arena;
    const wf_engine *engine;
    const wf_rerun_options *options;
} flag_merge;

static bool is_typed(const flag_merge *merge, const char *flag)
{
    return wf_find(merge->typed, flag) != NULL;
}

static bool has_flag(const flag_merge *merge, const char *flag)
{
    return is_typed(merge, flag) || wf_find(merge->stored, flag);
}

static void add_stored(flag_merge *merge, const char *flag, const char *argument)
{
    if (!wf_find(merge->stored, flag))
        wf_set(merge->arena, merge->stored, flag, wf_array(merge->arena));
    wf_push(merge->arena, (wf_value *)wf_value_get(merge->stored, flag), wf_string(merge->arena, argument));
}

static bool is_name_typed(const flag_merge *merge, const char *flag, const char *pair)
{
    size_t length = strcspn(pair, "=");
    WF_EACH(given, wf_value_get(merge->typed, flag)) {
        const char *text = wf_value_text(given->value);
        if (strcspn(text, "=") == length && strncmp(text, pair, length) == 0)
            return true;
    }
    return false;
}

/* Tells whether a stored option is to be dropped. */
static bool is_overridden(const flag_merge *merge, const char *flag, const char *argument)
{
    if (wf_option_is(flag, WF_OPTION_NAMED))
        return is_name_typed(merge, flag, argument);
    if (wf_option_is(flag, WF_OPTION_VALUE_FILE) || wf_streq(flag, "test"))
        return is_typed(merge, flag);
    if (wf_word_in(flag, "event payload")) /* the stored context has all that they gave */
        return !merge->options->current;
    if (wf_streq(flag, "timeout")) /* a person takes their own time */
        return merge->options->reopened || is_typed(merge, "break") || is_typed(merge, "shell-on-failure");
    if (wf_streq(flag, "parallel")) /* a cluster's number does not suit this machine */
        return is_typed(merge, "executor");
    if (wf_streq(flag, "no-publish"))
        return is_typed(merge, "publish");
    return wf_streq(flag, "ref");
}

/* Makes the path in a stored argument absolute. */
static const char *resolve_paths(const flag_merge *merge, const char *flag, const char *argument)
{
    wf_arena *arena = merge->arena;
    const char *directory = wf_text_at(merge->options->earlier->record, "directory");
    if (wf_option_is(flag, WF_OPTION_PATH))
        return wf_path_resolve(arena, directory, argument);
    const char *equals = strchr(argument, '=');
    if (wf_streq(flag, "action") && equals)
        return wf_format(arena, "%.*s=%s", (int)(equals - argument), argument,
                         wf_path_resolve(arena, directory, equals + 1));
    return argument;
}

static bool is_by_name(const char *flag, const char *argument)
{
    return wf_option_is(flag, WF_OPTION_VALUE) && !strchr(argument, '=');
}

/* Tells whether what a stored option gave can be had again. A secret in its argument was stored as stars. */
static bool is_available(const flag_merge *merge, const char *flag, const char *argument)
{
    if (is_by_name(flag, argument))
        return wf_find(merge->engine->environment, argument) != NULL;
    if (wf_option_is(flag, WF_OPTION_VALUE_FILE))
        return wf_exists(argument);
    return !strstr(argument, "***");
}

static int fail_unavailable(const char *flag, const char *argument, wf_error *err)
{
    if (wf_option_is(flag, WF_OPTION_VALUE_FILE))
        return wf_fail(err, WF_ENOTFOUND, "the run read %s, which is gone; name another with --%s", argument,
                       flag);
    int length = (int)strcspn(argument, "=");
    return wf_fail(
        err, WF_EINVAL,
        "the run was given --%s %.*s, whose value is not stored. Give it again with --%s %.*s=VALUE%s", flag,
        length, argument, flag, length, argument,
        is_by_name(flag, argument) ? ", or in the environment" : "");
}

static int take_words(flag_merge *merge, wf_error *err)
{
    wf_words_reader word = {.words = wf_value_get(merge->options->earlier->record, "flags")};
    while (wf_words_next(&word)) {
        if (is_overridden(merge, word.flag, word.argument))
            continue;
        const char *argument = resolve_paths(merge, word.flag, word.argument);
        if (is_available(merge, word.flag, argument))
            add_stored(merge, word.flag, argument);
        else if (!merge->options->reopened) /* a shell can do without */
            return fail_unavailable(word.flag, argument, err);
    }
    return WF_OK;
}

/* Takes the earlier run's --job and --matrix, unless the user has chosen others. */
static void take_selection(flag_merge *merge)
{
    const wf_rerun_options *options = merge->options;
    const wf_value *record = options->earlier->record;
    /* What repro selected were the failures, and a run of new source is to be whole. */
    bool is_whole = options->current && !options->failed_only &&
                    wf_streq(wf_get_text(options->earlier->imported, "from"), "github");
    if (!has_flag(merge, "job") && !is_whole) {
        WF_EACH(job, wf_value_get(record, "only_jobs"))
            add_stored(merge, "job", wf_value_text(job->value));
    }
    if (is_typed(merge, "job") || is_typed(merge, "matrix"))
        return;
    WF_EACH(key, wf_value_get(record, "only_matrix")) {
        WF_EACH(value, key->value)
            add_stored(merge, "matrix",
                       wf_format(merge->arena, "%s=%s", key->key, wf_value_text(value->value)));
    }
}

int wf_add_stored_flags(wf_value *flags, wf_arena *arena, const wf_engine *engine,
                        const wf_rerun_options *options, wf_error *err)
{
    flag_merge merge = {
        .typed = flags, .stored = wf_map(arena), .arena = arena, .engine = engine, .options = options};
    WF_TRY(take_words(&merge, err));
    if (options->current && !has_flag(&merge, "event"))
        add_stored(&merge, "event", wf_text_at(options->earlier->record, "event"));
    if (options->earlier->imported && !has_flag(&merge, "publish") && !has_flag(&merge, "no-publish"))
        add_stored(&merge, "no-publish", "");
    take_selection(&merge);
    /* The typed arguments go last, since a later one beats an earlier one. */
    WF_EACH(flag, merge.stored) {
        wf_extend(arena, (wf_value *)flag->value, wf_value_get(flags, flag->key));
        wf_set(arena, flags, flag->key, flag->value);
    }
    return wf_arena_check(arena, err);
}
