/* Packs a run's source into a bundle: its snapshot, other repositories, and the files that git does not
 * track. */
#include "bundle/internal.h"

#include "git/changes.h"
#include "git/libgit2.h"
#include "git/mirror/mirror.h"
#include "git/pack.h"
#include "git/snapshot.h"
#include "git/work_commit.h"
#include "model/loader.h"

/* Packs the objects of a snapshot and of its submodules, and gives the manifest's description of it. */
static int add_snapshot(wf_value **out, wf_bundle_writer *writer, const wf_value *snapshot)
{
    const char *path;
    const char *shallow = NULL;
    WF_TRY(wf_export_path(&path, writer, wf_format(writer->arena, "git/%zu.pack", writer->packs++)));
    WF_TRY(wf_git_pack_write(&shallow, writer->arena, snapshot, writer->history, path, writer->err));
    wf_value *described =
        wf_pick(writer->arena, snapshot, WF_SNAPSHOT_COMMITS " ref origin tree tested_tree dirty renamed");
    wf_value *submodules = wf_map(writer->arena);
    *out = described;
    wf_set_text(writer->arena, described, "shallow", shallow);
    wf_set(writer->arena, described, "is_repository", wf_bool(wf_find(snapshot, "borrowed")));
    WF_EACH(submodule, wf_value_get(snapshot, "submodules")) {
        wf_value *inner = NULL;
        WF_TRY(add_snapshot(&inner, writer, submodule->value));
        wf_set(writer->arena, submodules, submodule->key, inner);
    }
    wf_set(writer->arena, described, "submodules", submodules);
    return WF_OK;
}

/* Gives the OWNER/REPO at the end of a URL. */
static const char *short_name(wf_arena *arena, const char *url)
{
    const char *owner = wf_path_name(url);
    if (owner > url)
        owner--;
    while (owner > url && owner[-1] != '/' && owner[-1] != ':')
        owner--;
    return wf_strdup(arena, owner);
}

/* Finds the commit of a "remote" event: in the bundle that the run itself came in, or else in a mirror. */
static int find_commit(const wf_value **out, wf_bundle_writer *writer, const wf_value *event)
{
    const char *commit = wf_text_at(event, "commit");
    WF_EACH(carried, wf_value_get(writer->options->run->imported, "repositories")) {
        if (wf_streq(wf_text_at(carried->value, "commit"), commit)) {
            *out = carried->value;
            return WF_OK;
        }
    }
    wf_mirror_options options = {.ref = commit};
    wf_mirrors mirrors;
    WF_TRY(wf_git_address_parse(&options.address, writer->arena, wf_text_at(event, "url"), writer->err));
    wf_mirrors_init(&mirrors, wf_path_join(writer->arena, writer->options->store->cache, "git"), NULL,
                    (wf_net){.env = writer->options->environment, .offline = true});
    int status = wf_mirror_get(out, writer->arena, &mirrors, &options, writer->err);
    wf_mirrors_free(&mirrors);
    return status;
}

static int add_remote(wf_value *repositories, wf_bundle_writer *writer, const wf_value *event)
{
    const wf_value *found = NULL;
    wf_value *described = NULL;
    const char *url = wf_text_at(event, "url");
    const char *name = wf_text_at(event, "name");
    if (find_commit(&found, writer, event) < 0 || add_snapshot(&described, writer, found) < 0)
        return wf_wrap(writer->err, "%s at %s is no longer stored (`wfrun rerun` gets it again)", url, name);
    wf_set_text(writer->arena, described, "origin", url);
    wf_set_text(writer->arena, described, "repository", short_name(writer->arena, url));
    wf_set_text(writer->arena, described, "name", name);
    wf_set(writer->arena, described, "ref", wf_value_get(event, "ref"));
    wf_push(writer->arena, repositories, described);
    return WF_OK;
}

/* What wf_git_each_change is searching. */
typedef struct changed_files {
    wf_bundle_writer *writer;
    const char *whose;
} changed_files;

static void search_change(void *user, const char *path, wf_span before, wf_span after)
{
    const changed_files *files = user;
    wf_leaks_search_text(&files->writer->leaks, wf_format(files->writer->arena, "%s %s", files->whose, path),
                         before, after);
}

/* Searches what a snapshot has beyond its commit for withheld values. */
static int search_changes(wf_bundle_writer *writer, const wf_value *snapshot, const char *whose)
{
    if (!wf_value_count(writer->options->scrub->texts))
        return WF_OK;
    return wf_git_each_change(snapshot, search_change, &(changed_files){.writer = writer, .whose = whose},
                              writer->err);
}

/* Packs a folder that stood in for the repository `name`, which is OWNER/REPO with or without @REF. */
static int add_folder(wf_value *repositories, wf_bundle_writer *writer, const char *name, const char *folder)
{
    const wf_value *snapshot = NULL;
    wf_value *described = NULL;
    const char *at = strchr(name, '@');
    if (wf_git_commit_folder(&snapshot, writer->arena, folder, writer->scratch, writer->err) < 0 ||
        add_snapshot(&described, writer, snapshot) < 0)
        return wf_wrap(writer->err, "the folder of %s", name);
    wf_value *files = wf_pick(writer->arena, snapshot, "objects tree"); /* without a commit, all are new */
    WF_TRY(search_changes(writer, files, wf_format(writer->arena, "%s's file", name)));
    wf_set_text(writer->arena, described, "repository", wf_strndup(writer->arena, name, strcspn(name, "@")));
    if (at)
        wf_set_text(writer->arena, described, "name", at + 1);
    wf_push(writer->arena, repositories, described);
    return WF_OK;
}

static int add_folders(wf_value *repositories, wf_bundle_writer *writer, bool with_ref)
{
    WF_EACH(folder, writer->options->folders) {
        bool has_ref = strchr(folder->key, '@') != NULL;
        if (has_ref == with_ref)
            WF_TRY(add_folder(repositories, writer, folder->key, wf_value_text(folder->value)));
    }
    return WF_OK;
}

int wf_export_repositories(wf_value *repositories, wf_bundle_writer *writer)
{
    /* A replay takes the first that suits, so a folder for one ref comes before a folder for all. */
    WF_TRY(add_folders(repositories, writer, true));
    WF_TRY(add_folders(repositories, writer, false));
    WF_EACH(event, writer->options->run->remotes) {
        if (!wf_flag_at(event->value, "own"))
            WF_TRY(add_remote(repositories, writer, event->value));
    }
    return WF_OK;
}

/* Packs the snapshot, and the other commits of its repository that the run has checked out or merged. A merge
 * needs history. */
static int add_source(wf_value **out, wf_bundle_writer *writer, const wf_value *snapshot)
{
    WF_AUTO_BUF wf_buf shallow = {0};
    WF_EACH(event, writer->options->run->remotes) {
        if (!wf_flag_at(event->value, "own"))
            continue;
        wf_value *other = wf_pick(writer->arena, snapshot, "objects shallow");
        writer->history = true;
        WF_TRY(wf_git_describe_commit(other, writer->arena, wf_text_at(snapshot, "objects"),
                                      wf_text_at(event->value, "commit"), writer->err));
        WF_TRY(add_snapshot(out, writer, other));
        wf_buf_puts(&shallow, wf_text_at(*out, "shallow"));
    }
    WF_TRY(add_snapshot(out, writer, snapshot));
    wf_buf_puts(&shallow, wf_text_at(*out, "shallow"));
    wf_set_text(writer->arena, *out, "shallow", wf_buf_keep(&shallow, writer->arena));
    writer->history = writer->options->history;
    return WF_OK;
}

/* Tells whether a file is the workflow, one of its modules or its settings. Those are what a bundle is for,
 * so they go along even if they are untracked. */
static bool is_definition(wf_bundle_writer *writer, const char *path)
{
    const wf_value *record = writer->options->run->record;
    const char *inside = wf_path_within(wf_text_at(record, "root"), path);
    if (wf_streq(path, writer->workflow))
        return true;
    if (!wf_ends_with(path, ".lua") && !wf_ends_with(path, ".yml") && !wf_ends_with(path, ".yaml"))
        return false;
    WF_EACH(loaded, wf_value_get(record, "loaded")) {
        if (wf_streq(wf_value_text(loaded->value), path))
            return true;
    }
    return inside && wf_word_in(inside, ".wfrun.yml .wfrun.yaml");
}

/* Decides whether an untracked file goes along, and lists it under the name `shown`. */
static bool choose_untracked(wf_bundle_writer *writer, const char *path, const char *shown)
{
    bool is_taken = writer->options->untracked || is_definition(writer, path);
    wf_push(writer->arena, is_taken ? writer->untracked : writer->left_out, wf_string(writer->arena, shown));
    return is_taken;
}

/* Gives the run's snapshot without the untracked files that do not go along. */
static int choose_source(const wf_value **out, wf_bundle_writer *writer)
{
    const wf_value *record = writer->options->run->record;
    const wf_value *snapshot = wf_value_get(record, "snapshot");
    wf_value *untracked = wf_array(writer->arena);
    WF_TRY(wf_git_list_untracked(untracked, writer->arena, snapshot, writer->err));
    WF_EACH(path, untracked)
        choose_untracked(writer,
                         wf_path_join(writer->arena, wf_text_at(record, "root"), wf_value_text(path->value)),
                         wf_value_text(path->value));
    WF_TRY(wf_git_without_files(out, writer->arena, snapshot, writer->left_out, writer->err));
    WF_TRY(wf_snapshot_remake(out, writer->arena, *out, writer->err));
    return search_changes(writer, *out, "the uncommitted file");
}

int wf_export_source(wf_value **out, wf_bundle_writer *writer)
{
    const wf_value *snapshot = NULL;
    if (choose_source(&snapshot, writer) < 0 || add_source(out, writer, snapshot) < 0)
        return wf_wrap(writer->err, "the run's source");
    return WF_OK;
}

int wf_export_outside_files(wf_bundle_writer *writer, const char *path)
{
    const char *name = wf_format(writer->arena, "files%s", path);
    const char *stored = wf_path_join(writer->arena, writer->options->run->folder, name);
    const char *copy;
    if (wf_streq(path, WF_REMOTE_ROOT)) {
        WF_TRY(wf_export_path(&copy, writer, name));
        return wf_export_link(writer, name);
    }
    const wf_value *names = wf_names_in(writer->arena, stored);
    WF_EACH(inner, names)
        WF_TRY(wf_export_outside_files(writer,
                                       wf_format(writer->arena, "%s/%s", path, wf_value_text(inner->value))));
    if (!*path || wf_is_folder(stored) || !choose_untracked(writer, path, path))
        return WF_OK;
    WF_TRY(wf_leaks_search_file(&writer->leaks, wf_format(writer->arena, "the file %s", path), stored,
                                writer->err));
    WF_TRY(wf_export_path(&copy, writer, name));
    return wf_copy_file(stored, copy, writer->err);
}
