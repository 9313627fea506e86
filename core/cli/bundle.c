/* wfrun bundle. */
#include "cli/bundle.h"

#include "api/engine.h"
#include "api/value_file.h"
#include "bundle/bundle.h"
#include "cli/output.h"
#include "git/snapshot.h"
#include "model/yaml/reader.h"

#include <inttypes.h>

#define VALUED "input env var secret"
#define SWITCHES "strict offline" /* that may go along */
#define LOCAL_VARIABLES                                                                                        \
    "PATH HOME TMPDIR XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME SSL_CERT_FILE SSL_CERT_DIR " \
    "CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS"

enum { MOST_LISTED = 200 };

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

/* What the run was given and a bundle does not hold. */
typedef struct withheld {
    cli *c;
    const wf_earlier *run;
    wf_scrub scrub;
    wf_value *wanted, *folders;
    wf_value *dropped; /* the flags that grant or name something here, as keys */
    wf_value *tracked; /* the value files that the run's snapshot has, as keys */
    wf_value *typed;   /* "FLAG NAME" of the values that stand in the flags, as keys */
} withheld;

static void withhold(withheld *w, const char *flag, const char *name, const char *value, bool optional)
{
    wf_arena *arena = &w->c->arena;
    const char *key = wf_format(arena, "%s %s", flag, name);
    if (value)
        wf_scrub_add(&w->scrub, value);
    if (wf_find(w->typed, key))
        return;
    wf_set(arena, w->typed, key, NULL);
    if (wf_streq(flag, "input"))
        wf_set(arena, w->scrub.inputs, name, NULL);
    wf_value *entry = wf_object(arena);
    wf_set_text(arena, entry, "flag", flag);
    wf_set_text(arena, entry, "name", name);
    wf_set(arena, entry, "optional", wf_bool(optional));
    wf_push(arena, w->wanted, entry);
}

static bool has_changed(const withheld *w, const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return false;
    int64_t written = (int64_t)info.st_mtim.tv_sec * 1000 + info.st_mtim.tv_nsec / 1000000;
    return (double)written > wf_number_at(w->run->record, "started") && written <= (int64_t)wf_wall_time();
}

static void note_if_tracked(withheld *w, const char *path)
{
    const char *inside = wf_path_within(wf_text_at(w->run->record, "root"), path);
    WF_AUTO_BUF wf_buf text = {0};
    wf_error absent;
    if (inside && wf_snapshot_read(&text, wf_value_get(w->run->record, "snapshot"), inside, WF_MAX_FILE_SIZE,
                                   &absent) == 0)
        wf_set(&w->c->arena, w->tracked, inside, NULL);
}

/* A file's values are known only from the file, so without it they could not be taken out. */
static int withhold_file(withheld *w, const char *flag, const char *path, wf_error *err)
{
    wf_value *values = wf_map(&w->c->arena);
    note_if_tracked(w, path);
    if (!wf_streq(flag, "secret") && has_changed(w, path))
        return wf_fail(
            err, WF_EINVAL,
            "%s has changed since the run, so the values that it had cannot be kept out of a bundle; "
            "use `wfrun rerun`, and bundle that run",
            path);
    if (wf_streq(flag, "secret") && !wf_exists(path)) {
        out_fail(0, "the run read secrets from %s, which is gone, so the bundle cannot name them", path);
        return WF_OK;
    }
    if (wf_read_value_file(values, &w->c->arena, path, path, err) < 0)
        return wf_wrap(
            err, "the values that the run read from a file cannot be kept out of a bundle without that file");
    WF_EACH(entry, values) {
        if (entry->value)
            withhold(w, flag, entry->key, wf_value_text(entry->value), true);
    }
    return WF_OK;
}

static void withhold_by_name(withheld *w, const char *flag, const char *name, bool was_typed)
{
    const char *value = was_typed ? NULL : wf_get_text(w->c->engine->environment, name);
    if (!was_typed && !value && !wf_streq(flag, "secret"))
        out_fail(
            0,
            "the run took --%s %s from the environment. It is not set now, so its value stays in logs and outputs; "
            "set it and bundle again",
            flag, name);
    withhold(w, flag, name, value, wf_streq(flag, "env") && bundle_is_local_variable(wf_span_of(name)));
}

static void withhold_flag(withheld *w, const char *flag, const char *value)
{
    wf_arena *arena = &w->c->arena;
    const char *name = wf_strndup(arena, value, strcspn(value, "=")), *given = strchr(value, '=');
    if (wf_word_in(flag, VALUED) && is_portable(flag, value))
        wf_set(arena, w->typed, wf_format(arena, "%s %s", flag, name), NULL);
    else if (wf_word_in(flag, VALUED))
        withhold_by_name(w, flag, name, given != NULL);
    else if (wf_streq(flag, "action") && given)
        wf_set_text(arena, w->folders, name,
                    wf_path_resolve(arena, wf_text_at(w->run->record, "directory"), given + 1));
    else if (wf_word_in(flag, "mount allow isolation inherit-env device engine") && !is_portable(flag, value))
        wf_set(arena, w->dropped, wf_format(arena, "--%s", flag), NULL);
}

/* A file that no flag names is known by the run's notice, "read 2 values from .env". */
static bool was_read(const withheld *w, const char *usual)
{
    const char *end = wf_format(&w->c->arena, " from %s", usual);
    WF_EACH(notice, w->c->engine->is_guarded ? NULL : w->run->notices) {
        const char *message = wf_text_at(notice->value, "message");
        if (wf_starts_with(message, "read ") &&
            wf_ends_with(wf_strndup(&w->c->arena, message, strcspn(message, ";")), end))
            return true;
    }
    return false;
}

static int withhold_files(withheld *w, const char *kind, const char *usual, wf_error *err)
{
    wf_arena *arena = &w->c->arena;
    const wf_value *record = w->run->record;
    const char *flag, *value, *wanted = wf_format(arena, "%s-file", kind);
    for (size_t at = 0; next_flag(&flag, &value, wf_value_get(record, "flags"), &at);) {
        if (!wf_streq(flag, wanted))
            continue;
        usual = NULL;
        WF_TRY(withhold_file(w, kind, wf_path_resolve(arena, wf_text_at(record, "directory"), value), err));
    }
    const char *path =
        usual && !w->c->engine->is_guarded ? wf_path_join(arena, wf_text_at(record, "root"), usual) : "";
    bool is_there = wf_exists(path) && !wf_is_folder(path);
    /* A secret may mask the notice. */
    return usual && (was_read(w, usual) || (is_there && !has_changed(w, path)))
               ? withhold_file(w, kind, path, err)
               : WF_OK;
}

/* The stored context has the inputs' values as they were then. */
static int find_withheld(withheld *w, wf_error *err)
{
    static const char *const files[][2] = {
        {"secret", ".secrets"}, {"env", ".env"}, {"var", ".vars"}, {"input"}};
    const char *flag, *value;
    for (size_t at = 0; next_flag(&flag, &value, wf_value_get(w->run->record, "flags"), &at);)
        if (flag)
            withhold_flag(w, flag, value);
    for (size_t i = 0; i < WF_COUNT(files); i++)
        WF_TRY(withhold_files(w, files[i][0], files[i][1], err));
    WF_EACH(cell, w->run->cells) {
        WF_EACH(input, wf_find(cell->value, "caller") ? NULL : wf_value_get(cell->value, "inputs")) {
            if (input->key && wf_find(w->scrub.inputs, input->key))
                wf_scrub_add(&w->scrub, wf_to_text(&w->c->arena, input->value));
        }
    }
    return wf_arena_check(&w->c->arena, err);
}

static void print_list(wf_arena *arena, const char *heading, const wf_value *lines)
{
    size_t count = wf_value_count(lines);
    if (count)
        out_printf("\n%s:\n", heading);
    for (size_t i = 0; i < WF_MIN(count, (size_t)MOST_LISTED); i++) {
        out_field(OUT_PLAIN, wf_format(arena, "  %s", wf_value_text(wf_value_at(lines, i))), 0);
        out_printf("\n");
    }
    if (count > MOST_LISTED)
        out_printf("  and %zu more, which --json lists\n", count - MOST_LISTED);
}

static void add_line(wf_arena *arena, wf_value *lines, const char *line)
{
    wf_push(arena, lines, wf_string(arena, line));
}

static void print_contents(const withheld *w, const wf_value *manifest)
{
    wf_arena *arena = &w->c->arena;
    wf_value *open = wf_array(arena), *wanted = wf_array(arena), *absent = wf_array(arena);
    WF_EACH(artifact, wf_value_get(manifest, "artifacts"))
        add_line(arena, open,
                 wf_format(arena, "artifact %s (%s, %s)", wf_text_at(artifact->value, "name"),
                           out_plural(arena, wf_number_at(artifact->value, "files"), "file"),
                           out_size(arena, wf_number_at(artifact->value, "size"))));
    WF_EACH(folder, w->folders)
        add_line(arena, open,
                 wf_format(arena, "folder %s, for %s", wf_value_text(folder->value), folder->key));
    WF_EACH(path, wf_value_get(manifest, "untracked"))
        add_line(arena, open, wf_format(arena, "untracked file %s", wf_value_text(path->value)));
    WF_EACH(file, w->tracked)
        add_line(arena, open, wf_format(arena, "value file %s, which the run's source has", file->key));
    if (wf_value_count(w->wanted))
        add_line(arena, wanted, bundle_wanted_text(arena, w->wanted));
    WF_EACH(flag, w->dropped)
        add_line(arena, absent, wf_format(arena, "%s: whoever replays it decides that", flag->key));
    WF_EACH(image, wf_value_get(manifest, "images")) {
        if (!wf_value_truthy(image->value))
            add_line(arena, absent, wf_format(arena, "image %s: --images packs it", image->key));
    }
    print_list(arena, "Not scrubbed, so look at these before you pass it on", open);
    print_list(arena, "Without their values, which a replay must supply", wanted);
    print_list(arena, "Left out", absent);
}

void cli_say(void *user, bool warning, const char *line)
{
    (void)user;
    (void)warning;
    out_fail(0, "%s", line);
}

static int write_bundle(cli *c, const char *output, wf_error *err)
{
    wf_arena *arena = &c->arena;
    wf_earlier run;
    const char *path = wf_path_resolve(arena, c->cwd, output);
    WF_TRY(cli_enter_run(&run, c, err));
    withheld w = {c,
                  &run,
                  {arena, wf_map(arena), wf_object(arena)},
                  wf_array(arena),
                  wf_object_clone(arena, c->engine->settings.actions),
                  wf_map(arena),
                  wf_map(arena),
                  wf_map(arena)};
    WF_TRY(find_withheld(&w, err));
    wf_bundling bundling = {&c->engine->store,
                            &run,
                            bundle_portable_flags(arena, wf_value_get(run.record, "flags")),
                            w.wanted,
                            w.folders,
                            &w.scrub,
                            c->engine->environment,
                            cli_has(c, "images"),
                            cli_has(c, "history"),
                            {cli_say}};
    const wf_value *manifest = NULL;
    struct stat info = {0};
    WF_TRY(wf_bundle_write(&manifest, arena, &bundling, path, err));
    stat(path, &info);
    if (c->json) {
        WF_EACH(file, w.tracked)
            out_fail(0, "the run's source has the value file %s, which is not scrubbed", file->key);
        out_json(out_pick(arena, manifest, "format workflow commit result wanted artifacts untracked images"),
                 0);
        return WF_OK;
    }
    out_printf("Wrote run %" PRIu64 " to %s (%s). `wfrun replay %s%s` runs it anywhere.\n", run.id, output,
               out_size(arena, (double)info.st_size), wf_path_name(output),
               wf_streq(wf_text_at(run.record, "result"), "success") ? "" : " --failed");
    print_contents(&w, manifest);
    return WF_OK;
}

int cli_bundle(cli *c)
{
    wf_error err;
    if (!cli_has(c, "output"))
        return out_fail(EXIT_UNUSABLE, "bundle needs --output FILE");
    return write_bundle(c, cli_value(c, "output"), &err) < 0 ? out_fail(EXIT_UNUSABLE, "%s", err.message) : 0;
}
