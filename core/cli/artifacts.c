/* wfrun artifacts. */
#include "base/json.h"
#include "cache/parcel.h"
#include "cli/output.h"
#include "cli/stored.h"

/* One artifact that was asked for by its very name goes straight into the folder; others get one each. */
static int extract(cli *c, const wf_value *label, wf_error *err)
{
    const char *name = wf_text_at(label, "name"), *folder = cli_value(c, "output");
    bool alone = wf_value_count(wf_value_get(c->flags, "name")) == 1 && wf_streq(cli_value(c, "name"), name);
    if (strchr(name, '/') || wf_word_in(name, ". .."))
        return wf_fail(err, WF_EINVAL, "the artifact '%s' is damaged: that is no valid name", name);
    const char *target = alone ? folder : wf_path_join(&c->arena, folder, name);
    if (wf_parcel_unpack(wf_text_at(label, "path"),
                         &(wf_unpacking){&wf_host_fs, NULL, wf_path_resolve(&c->arena, c->cwd, target)},
                         err) < 0)
        return wf_wrap(err, "artifact '%s'", name);
    if (!c->json)
        out_text(wf_span_of(wf_format(&c->arena, "extracted %s to %s\n", name, target)));
    return WF_OK;
}

static int artifacts(cli *c, stored_run *run, wf_error *err)
{
    wf_arena *arena = &c->arena;
    const wf_value *labels = wf_parcel_list(arena, wf_path_join(arena, run->folder, "artifacts"));
    WF_TRY(wf_arena_check(arena, err));
    wf_value *chosen = wf_array(arena), *rows = wf_array(arena);
    out_add_row(arena, rows, (const char *[]){"NAME", "FILES", "SIZE", "JOB", NULL});
    WF_EACH(entry, labels) {
        const wf_value *label = entry->value;
        const char *name = wf_text_at(label, "name");
        bool wanted = !cli_has(c, "name");
        WF_EACH(pattern, wf_value_get(c->flags, "name"))
            wanted |= wf_streq(wf_value_text(pattern->value), name) ||
                      wf_name_matches(wf_value_text(pattern->value), name);
        if (!wanted)
            continue;
        if (cli_has(c, "output"))
            WF_TRY(extract(c, label, err));
        wf_push(arena, chosen, out_pick(arena, label, "name id job files size sha256 created"));
        out_add_row(arena, rows,
                    (const char *[]){name, wf_to_text(arena, wf_value_get(label, "files")),
                                     out_size(arena, wf_number_at(label, "size")), wf_text_at(label, "job"),
                                     NULL});
    }
    if (!wf_value_count(chosen) && (cli_has(c, "name") || cli_has(c, "output")))
        return wf_fail(err, WF_ENOTFOUND, "run %.0f has no %sartifact", (double)run->id,
                       cli_has(c, "name") ? "matching " : "");
    if (c->json)
        out_json(chosen, WF_JSON_INDENT);
    else if (!wf_value_count(chosen))
        out_printf("Run %.0f has no artifacts.\n", (double)run->id);
    else if (!cli_has(c, "output"))
        out_table(rows);
    return WF_OK;
}

int cli_artifacts(cli *c)
{
    return stored_command(c, artifacts);
}
