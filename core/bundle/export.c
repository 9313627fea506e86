/* Writes a bundle: fills a draft with the manifest and the other parts, and packs that. */
#include "bundle/internal.h"

#include "base/json.h"
#include "bundle/file.h"
#include "bundle/import_run.h"

int wf_export_path(const char **path, wf_bundle_writer *writer, const char *name)
{
    *path = wf_path_join(writer->arena, writer->draft, name);
    return wf_make_folders(wf_path_parent(writer->arena, *path), 0700, writer->err);
}

int wf_export_link(wf_bundle_writer *writer, const char *name)
{
    const char *path = wf_path_join(writer->arena, writer->options->run->folder, name);
    if (!wf_exists(path))
        return WF_OK;
    return wf_link_tree(path, wf_path_join(writer->arena, writer->draft, name), writer->err);
}

void wf_export_search(wf_bundle_writer *writer, const char *place, const char *text)
{
    wf_leaks_search_text(&writer->leaks, place, wf_span_of(""), wf_span_of(text));
}

static const char *workflow_path(wf_bundle_writer *writer)
{
    const wf_value *record = writer->options->run->record;
    const char *path =
        wf_path_resolve(writer->arena, wf_text_at(record, "directory"), wf_text_at(record, "path"));
    return wf_path_join(writer->arena, wf_real_path(writer->arena, wf_path_parent(writer->arena, path)),
                        wf_path_name(path));
}

/* Searches where stars cannot stand: the keys that --payload gave, and the refs that were taken from it. */
static void search_payload(wf_bundle_writer *writer, const wf_value *starred)
{
    const wf_value *record = writer->options->run->record;
    const wf_value *github = wf_value_get(record, "github");
    const char *place = "a key of the payload";
    WF_EACH(given, wf_value_get(record, "given_payload")) {
        wf_export_search(writer, place, given->key);
        wf_leaks_search_keys(&writer->leaks, place, wf_value_get(wf_value_get(github, "event"), given->key));
    }
    if (!wf_value_count(starred))
        return;
    WF_EACH(entry, github) {
        if (wf_word_in(entry->key, "ref head_ref base_ref"))
            wf_leaks_search_text(&writer->leaks, "the ref that the payload names",
                                 wf_value_span(wf_dig(record, "snapshot.ref")), wf_value_span(entry->value));
    }
}

/* Starts the manifest, with what the run's record and options say. */
static wf_value *start_manifest(wf_bundle_writer *writer)
{
    wf_arena *arena = writer->arena;
    const wf_value *record = writer->options->run->record;
    const char *inside = wf_path_within(wf_text_at(record, "root"), writer->workflow);
    wf_value *manifest = wf_object(arena);
    wf_value *starred = wf_array(arena);
    wf_set_number(arena, manifest, "format", WF_BUNDLE_FORMAT);
    wf_set_text(arena, manifest, "wfrun", WF_VERSION);
    wf_extend(arena, manifest, wf_pick(arena, record, WF_BUNDLE_ABOUT " root result"));
    wf_set(arena, manifest, "name",
           wf_scrub_value(writer->options->scrub, arena, wf_value_get(record, "name")));
    const char *path = inside ? inside : writer->workflow;
    if (wf_find(record, "workflows"))
        path = wf_format(arena, "%s/", *path ? path : ".");
    wf_set_text(arena, manifest, "path", path);
    wf_set(arena, manifest, "github", wf_scrub_github(writer->options->scrub, record, starred));
    wf_set(arena, manifest, "starred", starred);
    WF_EACH(word, writer->options->flags)
        wf_export_search(writer, "another of the run's flags", wf_value_text(word->value));
    wf_export_search(writer, "--matrix",
                     wf_json_text(arena, wf_value_get(record, "only_matrix"), WF_JSON_BYTES));
    search_payload(writer, starred);
    wf_set(arena, manifest, "flags", writer->options->flags);
    wf_set(arena, manifest, "wanted", writer->options->wanted);
    return manifest;
}

/* Fills the draft, and completes and saves the manifest. Fails if a withheld value was found. */
static int fill_draft(wf_value *manifest, wf_bundle_writer *writer)
{
    wf_arena *arena = writer->arena;
    wf_value *described = NULL;
    wf_value *repositories = wf_array(arena);
    wf_value *images = wf_map(arena);
    wf_value *artifacts = wf_array(arena);
    WF_TRY(wf_make_folders(writer->draft, 0700, writer->err));
    WF_TRY(wf_export_source(&described, writer));
    WF_TRY(wf_export_repositories(repositories, writer));
    WF_TRY(wf_export_images(images, writer));
    WF_TRY(wf_export_artifacts(artifacts, writer, "artifacts"));
    /* The job that overwrote an artifact may need it again. */
    WF_TRY(wf_export_artifacts(artifacts, writer, "replaced"));
    WF_TRY(wf_export_run_files(writer));
    WF_TRY(wf_leaks_check(&writer->leaks, writer->err));
    wf_set(arena, manifest, "snapshot", described);
    WF_TRY(wf_export_base(manifest, writer));
    wf_set(arena, manifest, "repositories", repositories);
    wf_set(arena, manifest, "images", images);
    wf_set(arena, manifest, "artifacts", artifacts);
    wf_set(arena, manifest, "untracked", writer->untracked);
    wf_set(arena, manifest, "left_out", writer->left_out);
    WF_TRY(wf_arena_check(arena, writer->err));
    return wf_json_save(wf_path_join(arena, writer->draft, WF_BUNDLE_MANIFEST), manifest, writer->err);
}

int wf_bundle_write(const wf_value **manifest, wf_arena *arena, const wf_bundle_options *options,
                    const char *path, wf_error *err)
{
    wf_bundle_writer writer = {.options = options,
                               .arena = arena,
                               .history = options->history,
                               .leaks = {.scrub = options->scrub, .found = wf_map(arena)},
                               .untracked = wf_array(arena),
                               .left_out = wf_array(arena),
                               .err = err};
    writer.workflow = workflow_path(&writer);
    WF_TRY(wf_new_source(&writer.scratch, arena, options->store, "draft", err));
    writer.draft = wf_path_join(arena, writer.scratch, "bundle");
    wf_value *described = start_manifest(&writer);
    int status = fill_draft(described, &writer);
    if (status == 0)
        status = wf_bundle_pack(path, writer.draft, err);
    wf_discard_tree(writer.scratch);
    *manifest = described;
    return status;
}
