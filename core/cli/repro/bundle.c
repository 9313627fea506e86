/* wfrun bundle: writes a run's bundle, and says what is in it and what is not. */
#include "cli/repro/bundle.h"

#include "api/api.h"
#include "bundle/bundle.h"
#include "cache/artifact.h"
#include "cli/commands/rerun.h"
#include "cli/console/output.h"

#include <inttypes.h>

enum { MOST_LISTED = 200 };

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

static void print_unscrubbed(const wf_bundle_values *values, const wf_value *manifest)
{
    wf_arena *arena = values->arena;
    wf_value *lines = wf_array(arena);
    WF_EACH(artifact, wf_value_get(manifest, "artifacts"))
        add_line(arena, lines,
                 wf_format(arena, "artifact %s (%s, %s)", wf_artifact_full_name(arena, artifact->value),
                           out_plural(arena, wf_number_at(artifact->value, "files"), "file"),
                           out_size(arena, wf_number_at(artifact->value, "size"))));
    WF_EACH(folder, values->folders)
        add_line(arena, lines,
                 wf_format(arena, "folder %s, for %s", wf_value_text(folder->value), folder->key));
    WF_EACH(path, wf_value_get(manifest, "untracked"))
        add_line(arena, lines, wf_format(arena, "untracked file %s", wf_value_text(path->value)));
    WF_EACH(file, values->tracked)
        add_line(arena, lines, wf_format(arena, "value file %s, which the run's source has", file->key));
    print_list(arena, "Not scrubbed, so look at these before you pass it on", lines);
}

static void print_withheld(const wf_bundle_values *values)
{
    wf_arena *arena = values->arena;
    wf_value *lines = wf_array(arena);
    wf_value *withheld = wf_array(arena);
    WF_EACH(entry, values->wanted) {
        if (!wf_flag_at(entry->value, "in_source"))
            wf_push(arena, withheld, entry->value);
    }
    if (wf_value_count(withheld))
        add_line(arena, lines, wf_bundle_wanted_text(arena, withheld));
    print_list(arena, "Without their values, which a replay must supply", lines);
}

static void print_left_out(const wf_bundle_values *values, const wf_value *manifest)
{
    wf_arena *arena = values->arena;
    wf_value *lines = wf_array(arena);
    WF_EACH(flag, values->dropped)
        add_line(arena, lines, wf_format(arena, "%s: whoever replays it decides that", flag->key));
    WF_EACH(image, wf_value_get(manifest, "images")) {
        if (!wf_value_truthy(image->value))
            add_line(arena, lines, wf_format(arena, "image %s: --images packs it", image->key));
    }
    WF_EACH(path, wf_value_get(manifest, "left_out"))
        add_line(arena, lines,
                 wf_format(arena, "untracked file %s: --untracked packs it", wf_value_text(path->value)));
    WF_EACH(key, wf_value_get(manifest, "starred"))
        add_line(arena, lines,
                 wf_format(arena, "a value in %s, where a replay finds stars", wf_value_text(key->value)));
    print_list(arena, "Left out", lines);
}

void cli_say(void *user, bool warning, const char *line)
{
    (void)user;
    (void)warning;
    out_notice("%s", line);
}

static int write_bundle(cli *c, const char *output, wf_error *err)
{
    wf_arena *arena = &c->arena;
    wf_stored_run run;
    const char *path = wf_path_resolve(arena, c->cwd, output);
    WF_TRY(cli_enter_run(&run, c, err));
    wf_bundle_values values;
    wf_bundle_values_options origin = {.run = &run,
                                       .environment = wf_engine_environment(c->engine),
                                       .folders = wf_engine_settings(c->engine)->actions,
                                       .asked = wf_value_get(c->flags, "with-value"),
                                       .is_guarded = wf_engine_is_guarded(c->engine),
                                       .messages = {.say = cli_say}};
    WF_TRY(wf_bundle_find_values(&values, arena, &origin, err));
    wf_bundle_options options = {.store = wf_engine_store(c->engine),
                                 .run = &run,
                                 .flags = values.flags,
                                 .wanted = values.wanted,
                                 .folders = values.folders,
                                 .scrub = &values.scrub,
                                 .environment = wf_engine_environment(c->engine),
                                 .images = cli_has(c, "images"),
                                 .history = cli_has(c, "history"),
                                 .untracked = cli_has(c, "untracked"),
                                 .messages = {.say = cli_say}};
    const wf_value *manifest = NULL;
    struct stat info = {0};
    WF_TRY(wf_bundle_write(&manifest, arena, &options, path, err));
    stat(path, &info);
    if (c->json) {
        WF_EACH(file, values.tracked)
            out_notice("the run's source has the value file %s, which is not scrubbed", file->key);
        out_json(out_pick(arena, manifest,
                          "format workflow commit result wanted artifacts untracked left_out starred images"),
                 0);
        return WF_OK;
    }
    out_printf("Wrote run %" PRIu64 " to %s (%s). `wfrun replay %s%s` runs it anywhere.\n", run.id, output,
               out_size(arena, (double)info.st_size), wf_path_name(output),
               wf_streq(wf_text_at(run.record, "result"), "success") ? "" : " --failed");
    print_unscrubbed(&values, manifest);
    print_withheld(&values);
    print_left_out(&values, manifest);
    return WF_OK;
}

int cli_bundle(cli *c)
{
    wf_error err;
    if (!cli_has(c, "output"))
        return out_fail(EXIT_UNUSABLE, "bundle needs --output FILE");
    if (write_bundle(c, cli_value(c, "output"), &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    return 0;
}
