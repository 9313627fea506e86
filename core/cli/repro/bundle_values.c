/* Which of a run's flags and values a bundle carries, and which it is to be without. */
#include "cli/repro/bundle.h"

#include "api/run_values.h"
#include "api/value_file.h"
#include "base/stop.h"
#include "cli/console/output.h"
#include "git/snapshot.h"
#include "model/yaml/reader.h"

#define VALUED "input env var secret"
#define SWITCHES "strict offline" /* that may go along */
#define LOCAL_VARIABLES                                                                                        \
    "PATH HOME TMPDIR XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME SSL_CERT_FILE SSL_CERT_DIR " \
    "CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS"

bool bundle_is_local_variable(wf_span name)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *text = wf_strndup(&arena, name.ptr, name.len);
    for (wf_span rest = wf_span_of(LOCAL_VARIABLES), local; wf_split(&rest, ' ', &local);)
        if (wf_compare_folded(local, name) == 0)
            return true;
    return strncasecmp(text, "WFRUN", strlen("WFRUN")) == 0;
}

/* Takes the next flag and its value off a list of words. *flag is NULL for an unknown word. */
static bool next_flag(const char **flag, const char **value, const wf_value *words, size_t *at)
{
    bool takes_value;
    if (*at >= wf_value_count(words))
        return false;
    *flag = cli_flag_name(wf_span_of(wf_value_text(wf_value_at(words, (*at)++))), &takes_value);
    *value = takes_value ? wf_value_text(wf_value_at(words, (*at)++)) : "";
    return true;
}

static bool is_portable(const char *flag, const char *value)
{
    if (wf_word_in(flag, "input env var"))
        return strchr(value, '=') && !strstr(value, "***") &&
               !(wf_streq(flag, "env") && bundle_is_local_variable((wf_span){value, strcspn(value, "=")}));
    return wf_word_in(flag, "stub platform event " SWITCHES) ||
           (wf_streq(flag, "isolation") && wf_streq(value, "sandbox"));
}

const wf_value *bundle_portable_flags(wf_arena *arena, const wf_value *words)
{
    wf_value *kept = wf_array(arena);
    const char *flag, *value;
    for (size_t at = 0; next_flag(&flag, &value, words, &at);) {
        if (!flag || !is_portable(flag, value))
            continue;
        wf_push(arena, kept, wf_string(arena, wf_format(arena, "--%s", flag)));
        if (!wf_word_in(flag, SWITCHES))
            wf_push(arena, kept, wf_string(arena, value));
    }
    return kept;
}

const char *bundle_wanted_text(wf_arena *arena, const wf_value *wanted)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_EACH(entry, wanted)
        wf_buf_printf(&text, "%s--%s %s", text.len ? " " : "", wf_text_at(entry->value, "flag"),
                      wf_text_at(entry->value, "name"));
    return wf_buf_keep(&text, arena);
}

/* Of a flag's values that one name has had, only the last counts. */
static bool is_settled(bundle_values *v, const char *flag, const char *name)
{
    const char *key = wf_format(&v->c->arena, "%s %s", flag, name);
    bool was_settled = wf_find(v->settled, key) != NULL;
    wf_set(&v->c->arena, v->settled, key, NULL);
    return was_settled;
}

/* Gives the new entry, or NULL. */
static wf_value *want(bundle_values *v, const char *flag, const char *name, bool optional)
{
    wf_arena *arena = &v->c->arena;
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

static bool is_asked_for(const bundle_values *v, const char *name)
{
    WF_EACH(asked, wf_value_get(v->c->flags, "with-value")) {
        if (wf_streq(wf_value_text(asked->value), name))
            return true;
    }
    return false;
}

/* A value that is `in_source` goes along in any case, so the bundle does not claim to be without it. */
static void take_value(bundle_values *v, const char *flag, const char *name, const char *value, bool optional,
                       bool in_source)
{
    wf_arena *arena = &v->c->arena;
    const char *pair = wf_format(arena, "%s=%s", name, value);
    if ((in_source || is_asked_for(v, name)) && is_portable(flag, pair)) {
        if (is_settled(v, flag, name))
            return;
        wf_push(arena, v->flags, wf_string(arena, wf_format(arena, "--%s", flag)));
        wf_push(arena, v->flags, wf_string(arena, pair));
        return;
    }
    if (!in_source)
        wf_scrub_add(&v->scrub, value, wf_format(arena, "--%s %s", flag, name));
    wf_value *entry = want(v, flag, name, optional);
    if (in_source)
        wf_set(arena, entry, "in_source", wf_bool(true));
}

static bool is_newer_than_run(const bundle_values *v, const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return false;
    int64_t written = (int64_t)info.st_mtim.tv_sec * 1000 + info.st_mtim.tv_nsec / 1000000;
    return (double)written > wf_number_at(v->run->record, "started") && written <= (int64_t)wf_wall_time();
}

/* A file's values are known only from the file, so without it they could not be taken out. Secrets were
 * masked when they were stored, and are read only to be named and searched for. */
static int take_file(bundle_values *v, const wf_value *source, wf_error *err)
{
    wf_arena *arena = &v->c->arena;
    const char *flag = wf_text_at(source, "flag"), *path = wf_text_at(source, "file"),
               *digest = wf_get_text(source, "digest");
    bool is_secret = wf_streq(flag, "secret"), is_gone = wf_flag_at(source, "is_pipe") || !wf_exists(path);
    if (is_gone && is_secret) {
        out_fail(0, "the run read secrets from %s, which is gone, so the bundle cannot name them", path);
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
    const char *inside = wf_path_within(wf_text_at(v->run->record, "root"), path);
    WF_AUTO_BUF wf_buf committed = {0};
    wf_error absent;
    if (inside && wf_snapshot_read(&committed, wf_value_get(v->run->record, "snapshot"), inside,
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

static int take_variable(bundle_values *v, const wf_value *source, wf_error *err)
{
    const char *flag = wf_text_at(source, "flag"), *name = wf_text_at(source, "name"),
               *digest = wf_get_text(source, "digest");
    const wf_value *value = wf_value_get(v->c->engine->environment, name);
    if (!wf_streq(flag, "secret") &&
        (!value || (digest && !wf_streq(digest, wf_values_digest(&v->c->arena, value)))))
        return wf_fail(err, WF_EINVAL,
                       "the run took --%s %s from the environment, where it %s, so that value cannot be kept "
                       "out of a bundle; set it as it was, or use `wfrun rerun` and bundle that run",
                       flag, name, value ? "has changed since" : "is not set now");
    bool optional = wf_streq(flag, "env") && bundle_is_local_variable(wf_span_of(name));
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
static bool was_read(const bundle_values *v, const char *name, const char *path)
{
    const char *end = wf_format(&v->c->arena, " from %s", name);
    WF_EACH(notice, v->run->notices) {
        const char *message = wf_text_at(notice->value, "message");
        if (wf_starts_with(message, "read ") &&
            wf_ends_with(wf_strndup(&v->c->arena, message, strcspn(message, ";")), end))
            return true;
    }
    return wf_exists(path) && !wf_is_folder(path) && !is_newer_than_run(v, path);
}

/* Works out the `values` that a record of 0.1.0 lacks. That release read three files unless others were
 * named. */
static const wf_value *migrate_sources(const bundle_values *v)
{
    static const char *const usual[][2] = {{"secret", ".secrets"}, {"env", ".env"}, {"var", ".vars"}};
    wf_arena *arena = &v->c->arena;
    const wf_value *record = v->run->record;
    wf_value *sources = wf_array(arena), *named = wf_map(arena);
    const char *flag, *value;
    for (size_t at = 0; next_flag(&flag, &value, wf_value_get(record, "flags"), &at);) {
        if (flag && wf_word_in(flag, VALUED) && !strchr(value, '='))
            add_source(arena, sources, flag, "name", value);
        if (!flag || !wf_ends_with(flag, "-file"))
            continue;
        const char *kind = wf_strndup(arena, flag, strcspn(flag, "-"));
        wf_set(arena, named, kind, NULL);
        add_source(arena, sources, kind, "file",
                   wf_path_resolve(arena, wf_text_at(record, "directory"), value));
    }
    for (size_t i = 0; i < WF_COUNT(usual) && !v->c->engine->is_guarded; i++) {
        const char *path = wf_path_join(arena, wf_text_at(record, "root"), usual[i][1]);
        if (!wf_find(named, usual[i][0]) && was_read(v, usual[i][1], path))
            add_source(arena, sources, usual[i][0], "file", path);
    }
    return sources;
}

static void take_flag(bundle_values *v, const char *flag, const char *value)
{
    wf_arena *arena = &v->c->arena;
    const char *name = wf_strndup(arena, value, strcspn(value, "=")), *given = strchr(value, '=');
    if (wf_word_in(flag, VALUED) && is_portable(flag, value))
        is_settled(v, flag, name);
    else if (wf_streq(flag, "secret") || (wf_word_in(flag, VALUED) && given))
        want(v, flag, name, wf_streq(flag, "env") && bundle_is_local_variable(wf_span_of(name)));
    else if (wf_streq(flag, "action") && given)
        wf_set_text(arena, v->folders, name,
                    wf_path_resolve(arena, wf_text_at(v->run->record, "directory"), given + 1));
    else if (wf_word_in(flag, "mount allow isolation inherit-env device engine environment") &&
             !is_portable(flag, value))
        wf_set(arena, v->dropped, wf_format(arena, "--%s", flag), NULL);
}

int bundle_find_values(bundle_values *out, cli *c, const wf_stored_run *run, wf_error *err)
{
    wf_arena *arena = &c->arena;
    const wf_value *words = wf_value_get(run->record, "flags");
    *out = (bundle_values){.c = c,
                           .run = run,
                           .scrub = {arena, wf_map(arena), wf_object(arena)},
                           .flags = wf_array(arena),
                           .wanted = wf_array(arena),
                           .folders = wf_object_clone(arena, c->engine->settings.actions),
                           .dropped = wf_map(arena),
                           .tracked = wf_map(arena),
                           .settled = wf_map(arena)};
    wf_extend(arena, out->flags, bundle_portable_flags(arena, words));
    const char *flag, *value;
    for (size_t at = 0; next_flag(&flag, &value, words, &at);)
        if (flag)
            take_flag(out, flag, value);
    const wf_value *sources =
        wf_find(run->record, "values") ? wf_value_get(run->record, "values") : migrate_sources(out);
    /* Backwards, since a later value beats an earlier one. */
    for (size_t i = wf_value_count(sources); i--;) {
        const wf_value *source = wf_value_at(sources, i);
        if (wf_word_in(wf_text_at(source, "flag"), VALUED))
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
