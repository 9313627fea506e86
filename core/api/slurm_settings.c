/* Checks and merges the setting `slurm`. */
#include "api/internal.h"

#include <math.h>

#define REQUEST_FIELDS                                                                                       \
    {"partition", &wf_name_schema}, {"constraint", &wf_name_schema}, {"account", &wf_name_schema},           \
        {"cpus", &wf_number_schema}, {"memory", &wf_name_schema},                                            \
    {                                                                                                        \
        "args", WF_LIST_OF(&wf_name_schema)                                                                  \
    }

/* The keys that a repository must not set, since each can name a command or a folder on the
 * user's machines. */
#define USER_ONLY "args program workspaces"

const wf_schema wf_slurm_schema = {
    .kinds = WF_IS_MAPPING,
    .fields = WF_FIELDS(REQUEST_FIELDS,
                        {"runners", WF_MAPPING_OF(WF_RECORD(REQUEST_FIELDS, {"local", &wf_bool_schema}))},
                        {"gres", WF_MAPPING_OF(&wf_name_schema)}, {"workspaces", &wf_name_schema},
                        {"program", &wf_name_schema}, {"silence-seconds", &wf_number_schema},
                        {"patience-seconds", &wf_number_schema})};

static bool is_memory(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits && (!text[digits] || (strchr("KMGT", text[digits]) && !text[digits + 1]));
}

/* Tells whether an option of srun changes its standard streams. The job spec, with its secrets, and the job's
 * events travel over them. */
static bool changes_streams(const char *option)
{
    static const char *const names[] = {"--input",      "--output", "--error",     "--label",
                                        "--unbuffered", "--pty",    "--multi-prog"};
    size_t length = strcspn(option, "=");
    for (size_t i = 0; i < WF_COUNT(names); i++)
        if (length > 3 && strncmp(option, names[i], length) == 0) /* srun takes abbreviations */
            return true;
    return *option && option[1] && strchr("ioelu", option[1]);
}

static void check_args(wf_diagnostics *diagnostics, const wf_value *args)
{
    WF_EACH(word, args) {
        const char *option = wf_value_text(word->value);
        if (*option != '-' || wf_streq(option, "--"))
            wf_diagnose(diagnostics, wf_pos_of(word->value),
                        "each of 'args' must be one option with its value, such as --qos=high");
        else if (changes_streams(option))
            wf_diagnose(diagnostics, wf_pos_of(word->value),
                        "'args' cannot have %s, since wfrun talks to the node over srun's streams", option);
    }
}

static void check_value(wf_diagnostics *diagnostics, const char *key, const wf_value *value)
{
    double number = wf_value_number(value);
    double least = wf_streq(key, "silence-seconds") ? 5 : 1;
    if (wf_word_in(key, "cpus silence-seconds patience-seconds") &&
        (!(number >= least && number <= 1e6) || number != floor(number)))
        wf_diagnose(diagnostics, wf_pos_of(value), "'%s' must be a whole number from %.0f", key, least);
    if (wf_word_in(key, "program workspaces") && *wf_value_text(value) != '/')
        wf_diagnose(diagnostics, wf_pos_of(value), "'%s' must be an absolute path", key);
    if (wf_streq(key, "memory") && !is_memory(wf_value_text(value)))
        wf_diagnose(diagnostics, wf_pos_of(value),
                    "'memory' must be a size as Slurm takes it, such as 500M or 16G");
    if (wf_streq(key, "args"))
        check_args(diagnostics, value);
}

static void check_section(wf_diagnostics *diagnostics, const wf_value *section, bool trusted)
{
    WF_EACH(entry, section) {
        if (!trusted && wf_word_in(entry->key, USER_ONLY))
            wf_diagnose(diagnostics, wf_key_pos(entry),
                        "a repository cannot set Slurm's '%s'; put it in your own wfrun/config.yml",
                        entry->key);
        check_value(diagnostics, entry->key, entry->value);
    }
}

const wf_value *wf_slurm_settings_read(wf_diagnostics *diagnostics, const wf_value *base,
                                       const wf_value *written, bool trusted)
{
    wf_arena *arena = diagnostics->arena;
    wf_value *merged = wf_object_clone(arena, base);
    wf_value *gres = wf_object_clone(arena, wf_value_get(base, "gres"));
    wf_value *runners = wf_object_clone(arena, wf_value_get(base, "runners"));
    check_section(diagnostics, written, trusted);
    WF_EACH(runner, wf_value_get(written, "runners")) {
        wf_value *entry = wf_object_clone(arena, wf_value_get(runners, runner->key));
        check_section(diagnostics, runner->value, trusted);
        wf_extend(arena, entry, runner->value);
        wf_set(arena, runners, runner->key, entry);
    }
    wf_extend(arena, gres, wf_value_get(written, "gres"));
    wf_extend(arena, merged, written);
    wf_set(arena, merged, "gres", gres);
    wf_set(arena, merged, "runners", runners);
    return merged;
}
