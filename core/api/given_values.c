/* Reads the values of --input, --env, --var and --secret, their files, and --payload. */
#include "api/internal.h"

#include "base/json.h"
#include "git/tracked.h"
#include "options/value_file.h"

enum { MAX_PAYLOAD = 25 << 20 }; /* GitHub's */

/* Notes a value that came from the environment or a file, and so must not be stored. */
static void note_by_name(wf_values_reader *reader, const char *name, const wf_value *value)
{
    wf_value *values = wf_array(reader->arena);
    wf_extend(reader->arena, values, wf_value_get(reader->given->by_name, name));
    wf_push(reader->arena, values, value);
    wf_set(reader->arena, reader->given->by_name, name, values);
}

/* Notes, for the run's record, where some values came from. Secrets get no digest, which would let them be
 * found by trying. */
static wf_value *note_source(wf_values_reader *reader, const char *flag, const wf_value *values)
{
    wf_value *source = wf_object(reader->arena);
    wf_set_text(reader->arena, source, "flag", flag);
    if (!wf_streq(flag, "secret"))
        wf_set_text(reader->arena, source, "digest", wf_values_digest(reader->arena, values));
    wf_push(reader->arena, reader->given->sources, source);
    return source;
}

/* Notes a file as the source of some values. One without a digest is known by the time of its last change. */
static void note_file(wf_values_reader *reader, const char *flag, const char *path, const wf_value *values)
{
    wf_value *source = note_source(reader, flag, values);
    struct stat info = {0};
    wf_set_text(reader->arena, source, "file", path);
    if (stat(path, &info) == 0 && S_ISFIFO(info.st_mode))
        wf_set(reader->arena, source, "is_pipe", wf_bool(true));
    else if (!wf_find(source, "digest") && S_ISREG(info.st_mode))
        wf_set_text(
            reader->arena, source, "changed",
            wf_format(reader->arena, "%lld.%09ld", (long long)info.st_ctim.tv_sec, info.st_ctim.tv_nsec));
}

/* Refuses a path that leaves the repository by a link, which could hand its jobs any file of the user's. */
static int check_links(wf_values_reader *reader, const char *path)
{
    const char *root = reader->engine->root;
    const char *link = wf_git_link_out(reader->arena, root, path);
    if (!link)
        return WF_OK;
    return wf_fail(
        reader->err, WF_EINVAL,
        "%s is not read, since the repository's link %s leads out of it; if you mean that file, name it by its own path",
        wf_label_for(root, path), wf_label_for(root, link));
}

/* Leaves a file of values out of the snapshot. */
static void keep_from_jobs(wf_values_reader *reader, const char *path)
{
    wf_set(reader->arena, reader->given->secret_files, wf_real_path(reader->arena, path), NULL);
}

static int read_file(wf_values_reader *reader, wf_value *into, const char *flag, const char *path)
{
    const char *label = wf_label_for(reader->engine->root, path);
    wf_value *read = wf_map(reader->arena);
    WF_TRY(wf_read_value_file(read, reader->arena, path, label, reader->err));
    note_file(reader, flag, path, read);
    size_t count = 0;
    size_t bare = 0;
    WF_EACH(entry, read) {
        if (entry->value)
            wf_set(reader->arena, into, entry->key, entry->value);
        note_by_name(reader, entry->key, entry->value);
        if (entry->value)
            count++;
        else
            bare++;
    }
    keep_from_jobs(reader, path);
    const char *note = "";
    if (bare)
        note = wf_format(reader->arena,
                         "; %zu without '=' ignored, since a file cannot pass on your environment", bare);
    wf_push(reader->arena, reader->given->notices,
            wf_string(reader->arena, wf_format(reader->arena, "read %zu value%s from %s%s", count,
                                               count == 1 ? "" : "s", label, note)));
    return WF_OK;
}

/* Reads NAME=VALUE, or NAME alone. That takes the value from the environment or, for a secret, first from the
 * host. */
static int read_pair(wf_values_reader *reader, wf_value *into, const char *flag, const char *pair)
{
    size_t length = strcspn(pair, "=");
    const char *name = wf_strndup(reader->arena, pair, length);
    bool is_by_name = !pair[length];
    bool is_secret = into == reader->given->secrets;
    const wf_value *value;
    if (is_by_name)
        value = wf_value_get(reader->engine->environment, name);
    else
        value = wf_string_copy(reader->arena, wf_span_of(pair + length + 1));
    WF_TRY(wf_arena_check(reader->arena, reader->err));
    if (!length)
        return wf_fail(reader->err, WF_EINVAL, "--%s needs NAME=VALUE or NAME", flag);
    if (wf_check_stray_spaces(wf_span_of(name), reader->err) < 0)
        return wf_wrap(reader->err, "--%s", flag);
    const wf_value *from_host = NULL;
    if (is_by_name && is_secret && reader->given->on_secret.callback)
        WF_TRY(wf_run_values_ask_secret(&from_host, reader->given, reader->arena, name, reader->err));
    if (from_host)
        return WF_OK;
    if (!value)
        return wf_fail(reader->err, WF_EINVAL,
                       "--%s %s: the environment has no such variable; set it, or give %s=VALUE", flag, name,
                       name);
    wf_set(reader->arena, into, name, value);
    if (is_by_name) {
        note_by_name(reader, name, value);
        wf_set_text(reader->arena, note_source(reader, flag, value), "name", name);
    }
    wf_words_add(reader->given->flags, reader->arena, flag, is_secret ? name : pair);
    return WF_OK;
}

/* Reads a file that no flag names, if it is there. */
static int read_default_file(wf_values_reader *reader, wf_value *into, const char *flag, const char *name)
{
    const char *path = wf_path_resolve(reader->arena, reader->engine->root, name);
    struct stat info;
    if (reader->engine->is_guarded) {
        keep_from_jobs(reader, path);
        return WF_OK;
    }
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return WF_OK;
    if (check_links(reader, path) == 0)
        return read_file(reader, into, flag, path);
    wf_push(reader->arena, reader->given->warnings,
            wf_string_copy(reader->arena, wf_span_of(reader->err->message)));
    return WF_OK;
}

/* Reads one kind of values: the files, and then the pairs over them. The `defaults`, which are files from the
 * repository's root, are read unless others are named. */
static int read_values(wf_values_reader *reader, wf_value *into, const char *flag, const char *const *pairs,
                       const char *const *files, const char *const *defaults)
{
    bool is_named = files && *files && !reader->engine->is_guarded;
    if (!is_named) {
        for (; defaults && *defaults; defaults++)
            WF_TRY(read_default_file(reader, into, flag, *defaults));
    }
    for (; files && *files; files++) {
        const char *path = wf_path_resolve(reader->arena, reader->engine->cwd, *files);
        WF_TRY(check_links(reader, path));
        WF_TRY(read_file(reader, into, flag, path));
        wf_words_add(reader->given->flags, reader->arena, wf_format(reader->arena, "%s-file", flag), *files);
    }
    for (; pairs && *pairs; pairs++)
        WF_TRY(read_pair(reader, into, flag, *pairs));
    return WF_OK;
}

/* Reads the secrets. A file .secrets that is not read by default stays out of the snapshot all the same. */
static int read_secrets(wf_values_reader *reader, const char *const *pairs, const char *const *files)
{
    static const char *const defaults[] = {".secrets", NULL};
    const char *path = wf_path_resolve(reader->arena, reader->engine->root, *defaults);
    if (reader->only_named_secrets && !wf_is_folder(path))
        keep_from_jobs(reader, path);
    return read_values(reader, reader->given->secrets, "secret", pairs, files,
                       reader->only_named_secrets ? NULL : defaults);
}

int wf_read_given_values(wf_values_reader *reader, const wf_options *options, const wf_option *option)
{
    wf_run_values *given = reader->given;
    const char *flag = option->flag;
    const char *const *pairs = wf_option_list(options, option);
    if (wf_streq(flag, "secret"))
        return read_secrets(reader, pairs, options->secret_files);
    if (wf_streq(flag, "input"))
        return read_values(reader, given->inputs, flag, pairs, options->input_files, NULL);
    if (wf_streq(flag, "env"))
        return read_values(reader, given->env, flag, pairs, options->env_files,
                           wf_string_list(reader->arena, reader->engine->settings.env_files));
    return read_values(reader, given->vars, flag, pairs, options->var_files, (const char *[]){".vars", NULL});
}

int wf_read_payload(wf_values_reader *reader, const char *file)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_TRY(wf_read_file(&text, wf_path_resolve(reader->arena, reader->engine->cwd, file), MAX_PAYLOAD,
                        reader->err));
    if (wf_decode_text(&text, reader->err) < 0 ||
        wf_json_parse(&reader->given->payload, reader->arena, (wf_span){wf_buf_text(&text), text.len}, 0,
                      reader->err) < 0)
        return wf_wrap(reader->err, "%s", file);
    if (wf_kind_of(reader->given->payload) != WF_OBJECT)
        return wf_fail(reader->err, WF_EINVAL, "%s: the payload must be a JSON object", file);
    note_file(reader, "payload", wf_path_resolve(reader->arena, reader->engine->cwd, file),
              reader->given->payload);
    return WF_OK;
}
