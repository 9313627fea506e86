#include "bundle/values.h"

#include "base/stop.h"
#include "git/snapshot.h"
#include "model/yaml/reader.h"
#include "options/options.h"
#include "options/value_file.h"

/* Tells whether a bundle may carry an option with this argument. */
static bool is_portable(const char *flag, const char *argument)
{
    if (wf_streq(flag, "isolation"))
        return wf_streq(argument, "sandbox");
    if (!wf_option_is(flag, WF_OPTION_VALUE))
        return wf_option_is(flag, WF_OPTION_PORTABLE);
    const char *equals = strchr(argument, '=');
    if (wf_streq(flag, "secret") || !equals || strstr(argument, "***"))
        return false;
    return !wf_streq(flag, "env") || !wf_is_local_variable((wf_span){argument, (size_t)(equals - argument)});
}

const wf_value *wf_bundle_portable_flags(wf_arena *arena, const wf_value *words)
{
    wf_value *kept = wf_array(arena);
    for (wf_words_reader word = {.words = words}; wf_words_next(&word);) {
        bool is_switch = wf_option_find(word.flag)->kind == WF_OPTION_SWITCH;
        if (is_portable(word.flag, word.argument))
            wf_words_add(kept, arena, word.flag, is_switch ? NULL : word.argument);
    }
    return kept;
}

const char *wf_bundle_wanted_text(wf_arena *arena, const wf_value *wanted)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_EACH(entry, wanted)
        wf_buf_printf(&text, "%s--%s %s", text.len ? " " : "", wf_text_at(entry->value, "flag"),
                      wf_text_at(entry->value, "name"));
    return wf_buf_keep(&text, arena);
}

/* Notes that a name's value is being carried or wanted. Gives false if that was decided before: of the values
 * that one name has had, only the last counts. */
static bool claim_name(wf_bundle_values *found, const char *flag, const char *name)
{
    const char *key = wf_format(found->arena, "%s %s", flag, name);
    bool is_new = !wf_find(found->decided, key);
    wf_set(found->arena, found->decided, key, NULL);
    return is_new;
}

/* Lists a value as one that a replay must be given. Gives the new entry, or NULL if the name is decided
 * already. */
static wf_value *want(wf_bundle_values *found, const char *flag, const char *name, bool optional)
{
    wf_arena *arena = found->arena;
    if (!claim_name(found, flag, name))
        return NULL;
    if (wf_streq(flag, "input"))
        wf_set(arena, found->scrub.inputs, name, NULL);
    wf_value *entry = wf_object(arena);
    wf_set_text(arena, entry, "flag", flag);
    wf_set_text(arena, entry, "name", name);
    wf_set(arena, entry, "optional", wf_bool(optional));
    wf_push(arena, found->wanted, entry);
    return entry;
}

static bool is_asked_for(const wf_bundle_values *found, const char *name)
{
    WF_EACH(asked, found->options.asked) {
        if (wf_streq(wf_value_text(asked->value), name))
            return true;
    }
    return false;
}

/* Carries or withholds a value that came from the environment or a file. One that is `in_source` goes along
 * in any case, so the bundle does not claim to be without it. */
static void take_value(wf_bundle_values *found, const char *flag, const char *name, const char *value,
                       bool optional, bool in_source)
{
    wf_arena *arena = found->arena;
    const char *pair = wf_format(arena, "%s=%s", name, value);
    if ((in_source || is_asked_for(found, name)) && is_portable(flag, pair)) {
        if (claim_name(found, flag, name))
            wf_words_add(found->flags, arena, flag, pair);
        return;
    }
    if (!in_source)
        wf_scrub_add(&found->scrub, value, wf_format(arena, "--%s %s", flag, name));
    wf_value *entry = want(found, flag, name, optional);
    if (in_source)
        wf_set(arena, entry, "in_source", wf_bool(true));
}

static bool is_newer_than_run(const wf_bundle_values *found, const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return false;
    int64_t written = (int64_t)info.st_mtim.tv_sec * 1000 + info.st_mtim.tv_nsec / 1000000;
    return (double)written > wf_number_at(found->options.run->record, "started") &&
           written <= (int64_t)wf_wall_time();
}

/* Tells whether a value file differs from what the run read. A record of 0.1.0 has no digest. */
static bool has_changed(const wf_bundle_values *found, const wf_value *source, const wf_value *values)
{
    const char *digest = wf_get_text(source, "digest");
    if (!digest)
        return is_newer_than_run(found, wf_text_at(source, "file"));
    return !wf_streq(digest, wf_values_digest(found->arena, values));
}

/* Gives the values that a file has in the run's snapshot, and notes the file if it is there. */
static const wf_value *read_from_snapshot(wf_bundle_values *found, const char *path)
{
    const wf_value *record = found->options.run->record;
    const char *inside = wf_path_within(wf_text_at(record, "root"), path);
    WF_AUTO_BUF wf_buf committed = {0};
    wf_error ignored;
    if (inside && wf_snapshot_read(&committed, wf_value_get(record, "snapshot"), inside, WF_MAX_FILE_SIZE,
                                   &ignored) == 0)
        wf_set(found->arena, found->tracked, inside, NULL);
    wf_value *values = wf_map(found->arena);
    if (committed.len && wf_parse_value_text(values, found->arena, path, path, &committed, &ignored) < 0)
        return NULL;
    return values;
}

/* Takes the values of a file that the run read. They are known only from the file, so without it they could
 * not be taken out. Secrets were masked when they were stored, and are read only to be named and searched
 * for. */
static int take_file(wf_bundle_values *found, const wf_value *source, wf_error *err)
{
    wf_arena *arena = found->arena;
    const char *flag = wf_text_at(source, "flag");
    const char *path = wf_text_at(source, "file");
    bool is_secret = wf_streq(flag, "secret");
    bool is_gone = wf_flag_at(source, "is_pipe") || !wf_exists(path);
    if (is_gone && is_secret) {
        wf_say(&found->options.messages, true,
               "the run read secrets from %s, which is gone, so the bundle cannot name them", path);
        return WF_OK;
    }
    if (is_gone)
        return wf_fail(
            err, WF_ENOTFOUND,
            "the values that the run read from a file cannot be kept out of a bundle without that file: %s is gone",
            path);
    wf_value *values = wf_map(arena);
    WF_TRY(wf_read_value_file(values, arena, path, path, err));
    if (!is_secret && has_changed(found, source, values))
        return wf_fail(
            err, WF_EINVAL,
            "%s has changed since the run, so the values that it had cannot be kept out of a bundle; "
            "use `wfrun rerun`, and bundle that run",
            path);
    const wf_value *in_source = read_from_snapshot(found, path);
    WF_EACH(entry, values) {
        const char *value = wf_value_text(entry->value);
        if (entry->value)
            take_value(found, flag, entry->key, value, true,
                       wf_streq(wf_get_text(in_source, entry->key), value));
    }
    return WF_OK;
}

/* Takes a value that the run had from the environment. */
static int take_variable(wf_bundle_values *found, const wf_value *source, wf_error *err)
{
    const char *flag = wf_text_at(source, "flag");
    const char *name = wf_text_at(source, "name");
    const char *digest = wf_get_text(source, "digest");
    const wf_value *value = wf_value_get(found->options.environment, name);
    bool is_secret = wf_streq(flag, "secret");
    if (!is_secret && (!value || (digest && !wf_streq(digest, wf_values_digest(found->arena, value)))))
        return wf_fail(err, WF_EINVAL,
                       "the run took --%s %s from the environment, where it %s, so that value cannot be kept "
                       "out of a bundle; set it as it was, or use `wfrun rerun` and bundle that run",
                       flag, name, value ? "has changed since" : "is not set now");
    bool optional = wf_streq(flag, "env") && wf_is_local_variable(wf_span_of(name));
    take_value(found, flag, name, wf_value_text(value), optional, false);
    return WF_OK;
}

static void add_source(wf_arena *arena, wf_value *sources, const char *flag, const char *key,
                       const char *where)
{
    wf_value *source = wf_object(arena);
    wf_set_text(arena, source, "flag", flag);
    wf_set_text(arena, source, key, where);
    wf_push(arena, sources, source);
}

/* Tells whether a run of release 0.1.0 read a file that no flag named. This is a migration: those records say
 * so only in the wording of a notice, "read 2 values from .env". A secret may have masked that, so a file
 * that was there counts too. */
static bool was_read(const wf_bundle_values *found, const char *name, const char *path)
{
    const char *end = wf_format(found->arena, " from %s", name);
    WF_EACH(notice, found->options.run->notices) {
        const char *message = wf_text_at(notice->value, "message");
        if (wf_starts_with(message, "read ") &&
            wf_ends_with(wf_strndup(found->arena, message, strcspn(message, ";")), end))
            return true;
    }
    return wf_exists(path) && !wf_is_folder(path) && !is_newer_than_run(found, path);
}

/* Works out the `values` that a record of 0.1.0 lacks. That release read three files unless others were
 * named. */
static const wf_value *migrate_sources(const wf_bundle_values *found)
{
    static const struct {
        const char *flag, *name;
    } defaults[] = {{"secret", ".secrets"}, {"env", ".env"}, {"var", ".vars"}};
    wf_arena *arena = found->arena;
    const wf_value *record = found->options.run->record;
    wf_value *sources = wf_array(arena);
    wf_value *named = wf_map(arena);
    for (wf_words_reader word = {.words = wf_value_get(record, "flags")}; wf_words_next(&word);) {
        const char *flag = word.flag;
        const char *value = word.argument;
        if (wf_option_is(flag, WF_OPTION_VALUE) && !strchr(value, '='))
            add_source(arena, sources, flag, "name", value);
        if (!wf_option_is(flag, WF_OPTION_VALUE_FILE))
            continue;
        const char *kind = wf_strndup(arena, flag, strcspn(flag, "-"));
        wf_set(arena, named, kind, NULL);
        add_source(arena, sources, kind, "file",
                   wf_path_resolve(arena, wf_text_at(record, "directory"), value));
    }
    for (size_t i = 0; i < WF_COUNT(defaults) && !found->options.is_guarded; i++) {
        const char *path = wf_path_join(arena, wf_text_at(record, "root"), defaults[i].name);
        if (!wf_find(named, defaults[i].flag) && was_read(found, defaults[i].name, path))
            add_source(arena, sources, defaults[i].flag, "file", path);
    }
    return sources;
}

/* Sorts one of the run's stored options. */
static void take_flag(wf_bundle_values *found, const char *flag, const char *value)
{
    wf_arena *arena = found->arena;
    const char *name = wf_strndup(arena, value, strcspn(value, "="));
    const char *equals = strchr(value, '=');
    if (wf_option_is(flag, WF_OPTION_VALUE) && is_portable(flag, value))
        claim_name(found, flag, name);
    else if (wf_streq(flag, "secret") || (wf_option_is(flag, WF_OPTION_VALUE) && equals))
        want(found, flag, name, wf_streq(flag, "env") && wf_is_local_variable(wf_span_of(name)));
    else if (wf_streq(flag, "action") && equals)
        wf_set_text(arena, found->folders, name,
                    wf_path_resolve(arena, wf_text_at(found->options.run->record, "directory"), equals + 1));
    else if (wf_option_is(flag, WF_OPTION_LOCAL) && !is_portable(flag, value))
        wf_set(arena, found->dropped, wf_format(arena, "--%s", flag), NULL);
}

/* Has the withheld inputs hidden also as the workflow's types made them, which is how the stored context has
 * them. */
static void scrub_typed_inputs(wf_bundle_values *found)
{
    WF_EACH(cell, found->options.run->cells) {
        if (wf_find(cell->value, "caller"))
            continue;
        WF_EACH(input, wf_value_get(cell->value, "inputs")) {
            if (input->key && wf_find(found->scrub.inputs, input->key) && wf_is_scalar(input->value))
                wf_scrub_add(&found->scrub, wf_to_text(found->arena, input->value),
                             wf_format(found->arena, "--input %s", input->key));
        }
    }
}

int wf_bundle_find_values(wf_bundle_values *out, wf_arena *arena, const wf_bundle_values_options *options,
                          wf_error *err)
{
    const wf_stored_run *run = options->run;
    const wf_value *words = wf_value_get(run->record, "flags");
    *out = (wf_bundle_values){.arena = arena,
                              .options = *options,
                              .scrub = {.arena = arena, .texts = wf_map(arena), .inputs = wf_object(arena)},
                              .flags = wf_array(arena),
                              .wanted = wf_array(arena),
                              .folders = wf_object_clone(arena, options->folders),
                              .dropped = wf_map(arena),
                              .tracked = wf_map(arena),
                              .decided = wf_map(arena)};
    wf_extend(arena, out->flags, wf_bundle_portable_flags(arena, words));
    for (wf_words_reader word = {.words = words}; wf_words_next(&word);)
        take_flag(out, word.flag, word.argument);
    const wf_value *sources = wf_value_get(run->record, "values");
    if (!wf_find(run->record, "values"))
        sources = migrate_sources(out);
    /* Backwards, since a later value beats an earlier one. */
    for (size_t i = wf_value_count(sources); i--;) {
        const wf_value *source = wf_value_at(sources, i);
        if (!wf_option_is(wf_text_at(source, "flag"), WF_OPTION_VALUE))
            continue;
        if (wf_find(source, "file"))
            WF_TRY(take_file(out, source, err));
        else
            WF_TRY(take_variable(out, source, err));
    }
    scrub_typed_inputs(out);
    return wf_arena_check(arena, err);
}
