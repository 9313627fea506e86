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

/* Of a flag's values that one name has had, only the last counts. */
static bool is_settled(wf_bundle_values *v, const char *flag, const char *name)
{
    const char *key = wf_format(v->arena, "%s %s", flag, name);
    bool was_settled = wf_find(v->settled, key) != NULL;
    wf_set(v->arena, v->settled, key, NULL);
    return was_settled;
}

/* Gives the new entry, or NULL. */
static wf_value *want(wf_bundle_values *v, const char *flag, const char *name, bool optional)
{
    wf_arena *arena = v->arena;
    if (is_settled(v, flag, name))
        return NULL;
    if (wf_streq(flag, "input"))
        wf_set(arena, v->scrub.inputs, name, NULL);
    wf_value *entry = wf_object(arena);
    wf_set_text(arena, entry, "flag", flag);
    wf_set_text(arena, entry, "name", name);
    wf_set(arena, entry, "optional", wf_bool(optional));
    wf_push(arena, v->wanted, entry);
    return entry;
}

static bool is_asked_for(const wf_bundle_values *v, const char *name)
{
    WF_EACH(asked, v->options.asked) {
        if (wf_streq(wf_value_text(asked->value), name))
            return true;
    }
    return false;
}

/* A value that is `in_source` goes along in any case, so the bundle does not claim to be without it. */
static void take_value(wf_bundle_values *v, const char *flag, const char *name, const char *value,
                       bool optional, bool in_source)
{
    wf_arena *arena = v->arena;
    const char *pair = wf_format(arena, "%s=%s", name, value);
    if ((in_source || is_asked_for(v, name)) && is_portable(flag, pair)) {
        if (is_settled(v, flag, name))
            return;
        wf_words_add(v->flags, arena, flag, pair);
        return;
    }
    if (!in_source)
        wf_scrub_add(&v->scrub, value, wf_format(arena, "--%s %s", flag, name));
    wf_value *entry = want(v, flag, name, optional);
    if (in_source)
        wf_set(arena, entry, "in_source", wf_bool(true));
}

static bool is_newer_than_run(const wf_bundle_values *v, const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return false;
    int64_t written = (int64_t)info.st_mtim.tv_sec * 1000 + info.st_mtim.tv_nsec / 1000000;
    return (double)written > wf_number_at(v->options.run->record, "started") &&
           written <= (int64_t)wf_wall_time();
}

/* A file's values are known only from the file, so without it they could not be taken out. Secrets were
 * masked when they were stored, and are read only to be named and searched for. */
static int take_file(wf_bundle_values *v, const wf_value *source, wf_error *err)
{
    wf_arena *arena = v->arena;
    const char *flag = wf_text_at(source, "flag"), *path = wf_text_at(source, "file"),
               *digest = wf_get_text(source, "digest");
    bool is_secret = wf_streq(flag, "secret"), is_gone = wf_flag_at(source, "is_pipe") || !wf_exists(path);
    if (is_gone && is_secret) {
        wf_say(&v->options.messages, true,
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
    if (!is_secret &&
        (digest ? !wf_streq(digest, wf_values_digest(arena, values)) : is_newer_than_run(v, path)))
        return wf_fail(
            err, WF_EINVAL,
            "%s has changed since the run, so the values that it had cannot be kept out of a bundle; "
            "use `wfrun rerun`, and bundle that run",
            path);
    const char *inside = wf_path_within(wf_text_at(v->options.run->record, "root"), path);
    WF_AUTO_BUF wf_buf committed = {0};
    wf_error absent;
    if (inside && wf_snapshot_read(&committed, wf_value_get(v->options.run->record, "snapshot"), inside,
                                   WF_MAX_FILE_SIZE, &absent) == 0)
        wf_set(arena, v->tracked, inside, NULL);
    wf_value *in_source = wf_map(arena);
    if (committed.len && wf_parse_value_text(in_source, arena, path, path, &committed, &absent) < 0)
        in_source = NULL;
    WF_EACH(entry, values) {
        const char *value = wf_value_text(entry->value);
        if (entry->value)
            take_value(v, flag, entry->key, value, true, wf_streq(wf_get_text(in_source, entry->key), value));
    }
    return WF_OK;
}

static int take_variable(wf_bundle_values *v, const wf_value *source, wf_error *err)
{
    const char *flag = wf_text_at(source, "flag"), *name = wf_text_at(source, "name"),
               *digest = wf_get_text(source, "digest");
    const wf_value *value = wf_value_get(v->options.environment, name);
    if (!wf_streq(flag, "secret") &&
        (!value || (digest && !wf_streq(digest, wf_values_digest(v->arena, value)))))
        return wf_fail(err, WF_EINVAL,
                       "the run took --%s %s from the environment, where it %s, so that value cannot be kept "
                       "out of a bundle; set it as it was, or use `wfrun rerun` and bundle that run",
                       flag, name, value ? "has changed since" : "is not set now");
    bool optional = wf_streq(flag, "env") && wf_is_local_variable(wf_span_of(name));
    take_value(v, flag, name, wf_value_text(value), optional, false);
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

/* A secret may have masked the notice, "read 2 values from .env", so a file that was there counts too. */
static bool was_read(const wf_bundle_values *v, const char *name, const char *path)
{
    const char *end = wf_format(v->arena, " from %s", name);
    WF_EACH(notice, v->options.run->notices) {
        const char *message = wf_text_at(notice->value, "message");
        if (wf_starts_with(message, "read ") &&
            wf_ends_with(wf_strndup(v->arena, message, strcspn(message, ";")), end))
            return true;
    }
    return wf_exists(path) && !wf_is_folder(path) && !is_newer_than_run(v, path);
}

/* Works out the `values` that a record of 0.1.0 lacks. That release read three files unless others were
 * named. */
static const wf_value *migrate_sources(const wf_bundle_values *v)
{
    static const char *const usual[][2] = {{"secret", ".secrets"}, {"env", ".env"}, {"var", ".vars"}};
    wf_arena *arena = v->arena;
    const wf_value *record = v->options.run->record;
    wf_value *sources = wf_array(arena), *named = wf_map(arena);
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
    for (size_t i = 0; i < WF_COUNT(usual) && !v->options.is_guarded; i++) {
        const char *path = wf_path_join(arena, wf_text_at(record, "root"), usual[i][1]);
        if (!wf_find(named, usual[i][0]) && was_read(v, usual[i][1], path))
            add_source(arena, sources, usual[i][0], "file", path);
    }
    return sources;
}

static void take_flag(wf_bundle_values *v, const char *flag, const char *value)
{
    wf_arena *arena = v->arena;
    const char *name = wf_strndup(arena, value, strcspn(value, "=")), *given = strchr(value, '=');
    if (wf_option_is(flag, WF_OPTION_VALUE) && is_portable(flag, value))
        is_settled(v, flag, name);
    else if (wf_streq(flag, "secret") || (wf_option_is(flag, WF_OPTION_VALUE) && given))
        want(v, flag, name, wf_streq(flag, "env") && wf_is_local_variable(wf_span_of(name)));
    else if (wf_streq(flag, "action") && given)
        wf_set_text(arena, v->folders, name,
                    wf_path_resolve(arena, wf_text_at(v->options.run->record, "directory"), given + 1));
    else if (wf_option_is(flag, WF_OPTION_LOCAL) && !is_portable(flag, value))
        wf_set(arena, v->dropped, wf_format(arena, "--%s", flag), NULL);
}

int wf_bundle_find_values(wf_bundle_values *out, wf_arena *arena, const wf_bundle_values_options *options,
                          wf_error *err)
{
    const wf_stored_run *run = options->run;
    const wf_value *words = wf_value_get(run->record, "flags");
    *out = (wf_bundle_values){.arena = arena,
                              .options = *options,
                              .scrub = {arena, wf_map(arena), wf_object(arena)},
                              .flags = wf_array(arena),
                              .wanted = wf_array(arena),
                              .folders = wf_object_clone(arena, options->folders),
                              .dropped = wf_map(arena),
                              .tracked = wf_map(arena),
                              .settled = wf_map(arena)};
    wf_extend(arena, out->flags, wf_bundle_portable_flags(arena, words));
    for (wf_words_reader word = {.words = words}; wf_words_next(&word);)
        take_flag(out, word.flag, word.argument);
    const wf_value *sources =
        wf_find(run->record, "values") ? wf_value_get(run->record, "values") : migrate_sources(out);
    /* Backwards, since a later value beats an earlier one. */
    for (size_t i = wf_value_count(sources); i--;) {
        const wf_value *source = wf_value_at(sources, i);
        if (wf_option_is(wf_text_at(source, "flag"), WF_OPTION_VALUE))
            WF_TRY(wf_find(source, "file") ? take_file(out, source, err) : take_variable(out, source, err));
    }
    /* The stored context has the inputs' values as the workflow's types made them. */
    WF_EACH(cell, run->cells) {
        WF_EACH(input, wf_find(cell->value, "caller") ? NULL : wf_value_get(cell->value, "inputs")) {
            if (input->key && wf_find(out->scrub.inputs, input->key) && wf_is_scalar(input->value))
                wf_scrub_add(&out->scrub, wf_to_text(arena, input->value),
                             wf_format(arena, "--input %s", input->key));
        }
    }
    return wf_arena_check(arena, err);
}
