/* Packs what a run has made or pulled into a bundle: its journal, logs, timings, artifacts and images. */
#include "bundle/internal.h"

#include "base/json.h"
#include "cache/stored_archive.h"
#include "container/docker.h"
#include "image/export.h"
#include "store/journal.h"

static int save_image(wf_bundle_writer *writer, const wf_value *event, const char *archive)
{
    const char *id = wf_text_at(event, "image_id");
    const char *engine = wf_text_at(event, "engine");
    wf_net net = {.env = writer->options->environment, .offline = true};
    wf_container_host host = {
        .images = {.folder = wf_path_join(writer->arena, writer->options->store->cache, "images"),
                   .net = &net},
        .marks = wf_path_join(writer->arena, writer->options->store->state, "containers")};
    if (wf_word_in(engine, "docker podman"))
        return wf_docker_save(wf_streq(engine, "docker") ? WF_DOCKER : WF_PODMAN, &host, id, archive,
                              writer->err);
    int status = wf_image_export(&host.images, id, archive, writer->scratch, writer->err);
    if (status != WF_ENOTFOUND || !wf_get_text(writer->options->run->imported, "store"))
        return status;
    host.images.folder =
        wf_path_join(writer->arena, wf_text_at(writer->options->run->imported, "store"), "images");
    return wf_image_export(&host.images, id, archive, writer->scratch, writer->err);
}

int wf_export_images(wf_value *images, wf_bundle_writer *writer)
{
    WF_EACH(cell, writer->options->run->cells) {
        WF_EACH(event, wf_value_get(cell->value, "events")) {
            const char *name = wf_get_text(event->value, "image");
            const char *archive;
            if (!name || wf_find(images, name))
                continue;
            wf_set(writer->arena, images, name, wf_bool(writer->options->images));
            if (!writer->options->images)
                continue;
            wf_say(&writer->options->messages, false, "packing the image %s", name);
            WF_TRY(wf_export_path(
                &archive, writer,
                wf_format(writer->arena, "images/%s.tar", wf_digest_name(writer->arena, name))));
            if (save_image(writer, event->value, archive) < 0)
                return wf_wrap(writer->err, "the image %s cannot be packed", name);
        }
    }
    return WF_OK;
}

/* Replaces a JSON file of the draft, which is a link to the run's, with one whose `keys` are scrubbed. */
static int scrub_file(const wf_value **original, wf_bundle_writer *writer, const char *name, const char *keys)
{
    const char *path = wf_path_join(writer->arena, writer->draft, name);
    WF_TRY(wf_json_load(original, writer->arena, path, writer->err));
    wf_value *copy = wf_object_clone(writer->arena, *original);
    const wf_value *shown = wf_pick(writer->arena, *original, keys);
    WF_EACH(entry, shown)
        wf_set(writer->arena, copy, entry->key,
               wf_scrub_value(writer->options->scrub, writer->arena, entry->value));
    return wf_json_save(path, copy, writer->err);
}

static int add_timings(wf_bundle_writer *writer)
{
    WF_TRY(wf_export_link(writer, "timings"));
    const wf_value *names = wf_names_in(writer->arena, wf_path_join(writer->arena, writer->draft, "timings"));
    WF_EACH(name, names) {
        const char *file = wf_value_text(name->value);
        if (!wf_ends_with(file, ".json") && !wf_ends_with(file, ".splits"))
            continue;
        const wf_value *timings;
        WF_TRY(scrub_file(&timings, writer, wf_path_join(writer->arena, "timings", file), "matrix"));
        wf_leaks_search_keys(&writer->leaks, "the name of a shard's item", wf_value_get(timings, "seconds"));
    }
    return WF_OK;
}

int wf_export_artifacts(wf_value *listed, wf_bundle_writer *writer, const char *part)
{
    const wf_value *archives = wf_stored_archive_list(
        writer->arena, wf_path_join(writer->arena, writer->options->run->folder, part));
    WF_EACH(metadata, archives) {
        const char *name =
            wf_path_join(writer->arena, part, wf_path_name(wf_text_at(metadata->value, "path")));
        const wf_value *stored;
        WF_TRY(wf_export_link(writer, name));
        WF_TRY(scrub_file(&stored, writer, wf_path_join(writer->arena, name, "label.json"), "job to"));
        wf_export_search(writer, "an artifact's name", wf_text_at(stored, "name"));
        WF_TRY(wf_leaks_search_file(
            &writer->leaks, wf_format(writer->arena, "the artifact %s", wf_text_at(metadata->value, "name")),
            wf_stored_archive_file(writer->arena, wf_text_at(metadata->value, "path"), metadata->value),
            writer->err));
        wf_push(writer->arena, listed, wf_pick(writer->arena, metadata->value, "name workflow files size"));
    }
    return WF_OK;
}

static int add_assets(wf_bundle_writer *writer)
{
    const char *folder = wf_path_join(writer->arena, writer->options->run->folder, WF_ASSETS_FOLDER);
    const wf_value *names = wf_names_in(writer->arena, folder);
    WF_EACH(name, names)
        WF_TRY(wf_leaks_search_file(&writer->leaks, "a release's asset",
                                    wf_path_join(writer->arena, folder, wf_value_text(name->value)),
                                    writer->err));
    return wf_export_link(writer, WF_ASSETS_FOLDER);
}

static const wf_value *scrub_event(const void *user, wf_arena *arena, const wf_value *event)
{
    if (wf_streq(wf_text_at(event, "type"), "run.start"))
        return wf_scrub_event(user, arena, wf_pick(arena, event, "type time planned"));
    return wf_scrub_event(user, arena, event);
}

int wf_export_run_files(wf_bundle_writer *writer)
{
    wf_arena *arena = writer->arena;
    const char *folder = writer->options->run->folder;
    const char *logs = wf_path_join(arena, folder, "logs");
    const char *copy;
    const wf_value *names = wf_names_in(arena, logs);
    WF_EACH(name, names) {
        WF_TRY(wf_export_path(&copy, writer, wf_path_join(arena, "logs", wf_value_text(name->value))));
        WF_TRY(wf_scrub_log(writer->options->scrub, wf_path_join(arena, logs, wf_value_text(name->value)),
                            copy, writer->err));
    }
    WF_TRY(add_timings(writer));
    WF_TRY(add_assets(writer));
    WF_TRY(wf_export_outside_files(writer, ""));
    return wf_journal_copy(folder, writer->draft, scrub_event, writer->options->scrub, writer->err);
}
