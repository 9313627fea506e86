#include "options/options.h"

#include "base/digest.h"
#include "base/json.h"

#include <strings.h>

#define FIELD(kind, name) offsetof(wf_options, name), WF_OPTION_##kind

enum {
    STORED = WF_OPTION_STORED,
    NAMED = WF_OPTION_NAMED,
    VALUE = WF_OPTION_VALUE | WF_OPTION_NAMED,
    VALUE_FILE = WF_OPTION_VALUE_FILE | WF_OPTION_PATH,
    PATH = WF_OPTION_PATH,
    PORTABLE = WF_OPTION_PORTABLE,
    LOCAL = WF_OPTION_LOCAL,
    SELECTS = WF_OPTION_SELECTS,
    NEUTRAL = WF_OPTION_NEUTRAL
};

const wf_option wf_option_table[] = {
    /* The record has these three under keys of their own. A rerun never publishes unless it is asked to. */
    {"job", FIELD(LIST, jobs), SELECTS},
    {"matrix", FIELD(LIST, matrix), SELECTS},
    {"publish", FIELD(SWITCH, publish), 0},
    /* The record has this one too. A rerun is clean unless it is asked to be warm. */
    {"warm", FIELD(SWITCH, warm), 0},

    {"event", FIELD(TEXT, event), STORED | PORTABLE | SELECTS},
    {"payload", FIELD(TEXT, payload_file), STORED | PATH},
    {"ref", FIELD(TEXT, ref), STORED | SELECTS},
    {"test", FIELD(LIST, tests), STORED | PORTABLE | SELECTS},
    {"isolation", FIELD(TEXT, isolation), STORED | LOCAL},
    {"engine", FIELD(TEXT, engine), STORED | LOCAL},
    {"executor", FIELD(TEXT, executor), STORED},
    {"allow", FIELD(LIST, allow), STORED | LOCAL},
    {"device", FIELD(LIST, devices), STORED | NAMED | LOCAL},
    {"parallel", FIELD(COUNT, parallel), STORED | NEUTRAL},
    {"monitor", FIELD(SECONDS, monitor_seconds), STORED},
    {"inherit-env", FIELD(SWITCH, inherit_env), STORED | LOCAL},
    {"strict", FIELD(SWITCH, strict), STORED | PORTABLE},
    {"ignore-filters", FIELD(SWITCH, ignore_filters), STORED | PORTABLE | SELECTS},
    {"offline", FIELD(SWITCH, offline), STORED | PORTABLE},
    {"no-publish", FIELD(SWITCH, no_publish), STORED},

    {"secret-file", FIELD(LIST, secret_files), STORED | VALUE_FILE},
    {"secret", FIELD(LIST, secrets), STORED | VALUE | NEUTRAL},
    {"input-file", FIELD(LIST, input_files), STORED | VALUE_FILE | SELECTS},
    {"input", FIELD(LIST, inputs), STORED | VALUE | SELECTS},
    {"env-file", FIELD(LIST, env_files), STORED | VALUE_FILE},
    {"env", FIELD(LIST, env), STORED | VALUE},
    {"var-file", FIELD(LIST, var_files), STORED | VALUE_FILE},
    {"var", FIELD(LIST, vars), STORED | VALUE},

    {"environment", FIELD(LIST, environments), STORED | LOCAL},
    {"action", FIELD(LIST, actions), STORED | NAMED},
    {"stub", FIELD(LIST, stubs), STORED | PORTABLE},
    {"platform", FIELD(LIST, platforms), STORED | NAMED | PORTABLE},
    {"mount", FIELD(LIST, mounts), STORED | PATH | LOCAL},
    {"share", FIELD(LIST, shares), STORED | PATH | LOCAL},
    {"host-port", FIELD(LIST, host_ports), STORED | LOCAL},

    {"timeout", 0, WF_OPTION_NO_FIELD, STORED | NEUTRAL},
    {"log-limit", 0, WF_OPTION_NO_FIELD, STORED | NEUTRAL},
    {NULL}};

const wf_option *wf_option_find(const char *flag)
{
    for (const wf_option *option = wf_option_table; option->flag; option++)
        if (wf_streq(option->flag, flag))
            return option;
    return NULL;
}

bool wf_option_is(const char *flag, unsigned traits)
{
    const wf_option *option = wf_option_find(flag);
    return option && (option->traits & traits);
}

const char *const *wf_option_list(const wf_options *options, const wf_option *option)
{
    return *(const char *const *const *)((const char *)options + option->offset);
}

void wf_words_add(wf_value *words, wf_arena *arena, const char *flag, const char *argument)
{
    wf_push(arena, words, wf_string(arena, wf_format(arena, "--%s", flag)));
    if (argument)
        wf_push(arena, words, wf_string(arena, wf_strdup(arena, argument)));
}

static void add_number(wf_value *words, wf_arena *arena, const char *flag, double number)
{
    char text[WF_NUMBER_SIZE];
    if (number > 0)
        wf_words_add(words, arena, flag, wf_number_text(text, number, 15));
}

void wf_words_add_option(wf_value *words, wf_arena *arena, const wf_options *options, const wf_option *option)
{
    const void *field = (const char *)options + option->offset;
    switch (option->kind) {
    case WF_OPTION_SWITCH:
        if (*(const bool *)field)
            wf_words_add(words, arena, option->flag, NULL);
        break;
    case WF_OPTION_TEXT:
        if (*(const char *const *)field)
            wf_words_add(words, arena, option->flag, *(const char *const *)field);
        break;
    case WF_OPTION_LIST:
        for (const char *const *item = wf_option_list(options, option); item && *item; item++)
            wf_words_add(words, arena, option->flag, *item);
        break;
    case WF_OPTION_COUNT:
        add_number(words, arena, option->flag, *(const unsigned *)field);
        break;
    case WF_OPTION_SECONDS:
        add_number(words, arena, option->flag, *(const double *)field);
        break;
    case WF_OPTION_NO_FIELD:
        break;
    }
}

static const char *take_word(wf_words_reader *reader)
{
    return wf_value_text(wf_value_at(reader->words, reader->next++));
}

bool wf_words_next(wf_words_reader *reader)
{
    while (reader->next < wf_value_count(reader->words)) {
        const char *word = take_word(reader);
        if (!wf_starts_with(word, "--"))
            continue;
        const wf_option *option = wf_option_find(word + 2);
        if (!option)
            continue;
        reader->flag = option->flag;
        reader->argument = "";
        if (option->kind != WF_OPTION_SWITCH)
            reader->argument = take_word(reader);
        return true;
    }
    return false;
}

const char *wf_values_digest(wf_arena *arena, const wf_value *values)
{
    return wf_digest_name(arena, wf_json_text(arena, values, WF_JSON_BYTES));
}

int wf_read_matrix_filter(wf_value *filter, wf_arena *arena, const char *const *pairs, wf_error *err)
{
    for (const char *const *pair = pairs; pair && *pair; pair++) {
        size_t length = strcspn(*pair, "=:");
        if (!length || !(*pair)[length])
            return wf_fail(err, WF_EINVAL, "--matrix needs KEY=VALUE, not '%s'", *pair);
        const char *key = wf_strndup(arena, *pair, length);
        wf_value *values = wf_array(arena);
        wf_extend(arena, values, wf_value_get(filter, key));
        wf_push(arena, values, wf_string_copy(arena, wf_span_of(*pair + length + 1)));
        wf_set(arena, filter, key, values);
    }
    return WF_OK;
}

#define LOCAL_VARIABLES                                                                                        \
    "PATH HOME TMPDIR XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME SSL_CERT_FILE SSL_CERT_DIR " \
    "CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS"

bool wf_is_local_variable(wf_span name)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *text = wf_strndup(&arena, name.ptr, name.len);
    for (wf_span rest = wf_span_of(LOCAL_VARIABLES), local; wf_split(&rest, ' ', &local);)
        if (wf_compare_folded(local, name) == 0)
            return true;
    return strncasecmp(text, "WFRUN", strlen("WFRUN")) == 0;
}
