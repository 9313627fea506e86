/* Chooses the user's environment variables that steps inherit. */
#include "api/internal.h"

/* The variables that steps always inherit. */
#define INHERITED                                                                                            \
    "PATH HOME USER LOGNAME SHELL TMPDIR TZ LANG LANGUAGE XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME "     \
    "XDG_STATE_HOME http_proxy https_proxy all_proxy no_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY "    \
    "SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS CUDA_VISIBLE_DEVICES " \
    "NVIDIA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ZE_AFFINITY_MASK TPU_VISIBLE_CHIPS "    \
    "CUDA_DEVICE_ORDER GPU_DEVICE_ORDINAL ZE_FLAT_DEVICE_HIERARCHY ZE_ENABLE_PCI_ID_DEVICE_ORDER "           \
    "TPU_VISIBLE_DEVICES"
/* The variables that --inherit-env leaves out. A git hook has them, and with them a step's git would act on
 * the user's repository. */
#define NEVER_INHERITED "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY GIT_PREFIX"

/* Tells whether steps inherit a variable even without --inherit-env. */
static bool is_always_inherited(const wf_engine *engine, const char *name)
{
    if (wf_word_in(name, INHERITED) || wf_starts_with(name, "LC_"))
        return true;
    if (wf_starts_with(name, "WFRUN_LEASE") || wf_starts_with(name, "WFRUN_DEVICES_"))
        return true;
    WF_EACH(listed, engine->settings.inherit_env) {
        if (wf_streq(wf_value_text(listed->value), name))
            return true;
    }
    return false;
}

void wf_read_inherited_env(wf_values_reader *reader, bool everything)
{
    const wf_engine *engine = reader->engine;
    wf_value *env = reader->given->machine_env;
    WF_EACH(entry, engine->environment) {
        bool is_by_flag = everything && !wf_word_in(entry->key, NEVER_INHERITED) &&
                          !wf_find(reader->given->secrets, entry->key);
        if (is_by_flag || is_always_inherited(engine, entry->key))
            wf_set(reader->arena, env, entry->key, entry->value);
    }
    if (*wf_text_at(engine->environment, "WFRUN_HOME"))
        wf_set_text(reader->arena, env, "WFRUN_HOME", engine->store.state);
    wf_set_text(reader->arena, env, "CI", "true");
    wf_set_text(reader->arena, env, "WFRUN", "true");
    wf_set_text(reader->arena, env, "WFRUN_BIN", engine->program);
}
