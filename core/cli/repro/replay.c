/* wfrun replay: stores a bundle as a run, and repeats that. */
#include "cli/repro/bundle.h"

#include "api/api.h"
#include "bundle/bundle.h"
#include "cli/console/output.h"

#include <inttypes.h>

static bool is_supplied(const cli *c, wf_arena *arena, const wf_value *entry)
{
    const char *flag = wf_text_at(entry, "flag");
    WF_EACH(given, wf_value_get(c->flags, flag)) {
        const char *pair = wf_value_text(given->value);
        if (wf_equal_folded(wf_strndup(arena, pair, strcspn(pair, "=")), wf_text_at(entry, "name")))
            return true;
    }
    return cli_has(c, wf_format(arena, "%s-file", flag));
}

/* Fails unless the user has supplied the values that the bundle is without. Only a flag that was typed here
 * can take a value from this environment. */
static int check_wanted(cli *c, const wf_value *manifest, wf_error *err)
{
    wf_arena *arena = &c->arena;
    wf_value *needed = wf_array(arena);
    wf_value *optional = wf_array(arena);
    WF_EACH(entry, wf_value_get(manifest, "wanted")) {
        if (!is_supplied(c, arena, entry->value))
            wf_push(arena, wf_flag_at(entry->value, "optional") ? optional : needed, entry->value);
    }
    if (wf_value_count(needed))
        return wf_fail(
            err, WF_EINVAL,
            "its run was given values that it does not hold. Supply each as NAME=VALUE, or as NAME to "
            "take it from your environment: %s",
            wf_bundle_wanted_text(arena, needed));
    if (wf_value_count(optional))
        out_notice("the bundle's run also had these values, which you have not supplied: %s",
                   wf_bundle_wanted_text(arena, optional));
    return WF_OK;
}

/* Prints a list of names after `what`, unless it is empty. */
static void mention(cli *c, const char *what, const wf_value *names)
{
    WF_AUTO_BUF wf_buf list = {0};
    WF_EACH(name, names)
        wf_buf_printf(&list, "%s%s", list.len ? ", " : "", wf_value_text(name->value));
    if (list.len)
        out_notice("%s: %s", what, wf_excerpt(&c->arena, wf_span_of(wf_buf_text(&list)), 300));
}

static int import(uint64_t *id, wf_bundle_reader *reader, cli *c, const char *path, wf_error *err)
{
    WF_TRY(wf_bundle_open(reader, &c->arena, wf_engine_store(c->engine), path, err));
    const wf_value *manifest = reader->manifest;
    WF_TRY(check_wanted(c, manifest, err));
    mention(c, "the bundle's run also had these untracked files", wf_value_get(manifest, "left_out"));
    mention(c, "the bundle has stars for values in", wf_value_get(manifest, "starred"));
    WF_TRY(wf_bundle_store(id, &c->arena, reader, c->root,
                           wf_bundle_portable_flags(&c->arena, wf_value_get(manifest, "flags")), err));
    if (cli_has(c, "quiet") || c->json)
        return WF_OK;
    const char *caution = "";
    if (wf_ends_with(wf_text_at(manifest, "path"), ".lua"))
        caution = "; its workflow is Lua, which is trusted code and runs on this machine";
    out_notice("stored the bundle as run %" PRIu64 "%s", *id, caution);
    return WF_OK;
}

int cli_replay(cli *c)
{
    wf_bundle_reader reader;
    wf_error err;
    uint64_t id = 0;
    const char *given = cli_operand(c, 0);
    if (cli_has(c, "from-step"))
        return out_fail(EXIT_UNUSABLE,
                        "a bundle holds no workspace to go on in; replay it with --failed, and then "
                        "use `wfrun rerun --from-step`");
    int status = import(&id, &reader, c, wf_path_resolve(&c->arena, c->cwd, given), &err);
    wf_bundle_close(&reader);
    if (status < 0)
        return out_fail(EXIT_UNUSABLE, "%s: %s", given, err.message);
    return cli_rerun_stored(c, id, wf_value_get(c->flags, "job"));
}
