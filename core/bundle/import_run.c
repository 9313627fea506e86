#include "bundle/import_run.h"

#include "base/json.h"
#include "base/stop.h"
#include "store/journal.h"

#include <stdio.h>
#include <stdlib.h>

int wf_new_source(const char **out, wf_arena *arena, const wf_store *store, const char *kind, wf_error *err)
{
    char *folder = (char *)wf_format(arena, "%s/sources/%s-XXXXXX", store->state, kind);
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_store_open(store, true, err));
    WF_TRY(wf_make_folders(wf_path_parent(arena, folder), 0700, err));
    if (!mkdtemp(folder) || chmod(folder, 0755) < 0) /* the users of images read it too */
        return wf_fail_errno(err, "make %s", folder);
    *out = folder;
    return WF_OK;
}

static bool is_local_key(const char *key)
{
    return wf_equal_folded(key, "workspace") || wf_equal_folded(key, "patch") ||
           wf_equal_folded(key, "command") || wf_streq(key, "reused_from");
}

/* Edits an event of the imported run. Other runs' numbers, kept folders and patches mean nothing here, and
 * nobody else's command is suggested. `start` has the new keys of "run.start". */
static const wf_value *localise(const void *start, wf_arena *arena, const wf_value *event)
{
    bool is_start = wf_streq(wf_text_at(event, "type"), "run.start");
    wf_value *copy = wf_map(arena);
    WF_EACH(entry, event) {
        bool is_kept = is_start ? wf_word_in(entry->key, "type time planned") : !is_local_key(entry->key);
        if (!is_kept)
            continue;
        if (wf_streq(entry->key, "run"))
            wf_set(arena, copy, entry->key, wf_value_get(start, "run"));
        else
            wf_set(arena, copy, entry->key, entry->value);
    }
    if (wf_find(event, "patch"))
        wf_set(arena, copy, "older_source", wf_bool(true));
    if (is_start)
        wf_extend(arena, copy, start);
    return copy;
}

static int move_parts(const wf_record *record, wf_arena *arena, const wf_run_import *import, wf_error *err)
{
    static const char *const parts[] = {"logs",    "artifacts", "replaced",
                                        "timings", "files",     WF_ASSETS_FOLDER};
    for (size_t i = 0; i < WF_COUNT(parts); i++) {
        const char *from = wf_path_join(arena, import->draft, parts[i]);
        if (wf_is_folder(from) && rename(from, wf_path_join(arena, record->folder, parts[i])) < 0)
            WF_TRY(wf_link_tree(from, wf_path_join(arena, record->folder, parts[i]), err));
    }
    wf_value *start = wf_object_clone(arena, import->about);
    wf_value *imported = wf_object_clone(arena, import->imported);
    wf_set_number(arena, start, "run", (double)record->id);
    wf_set_number(arena, imported, "run", (double)record->id);
    WF_TRY(wf_journal_copy(import->draft, record->folder, localise, start, err));
    WF_TRY(wf_arena_check(arena, err));
    return wf_json_save(wf_path_join(arena, record->folder, WF_IMPORTED), imported, err);
}

static int save_record(const wf_record *record, wf_arena *arena, const wf_run_import *import, wf_error *err)
{
    wf_value *run = wf_object(arena);
    wf_set_number(arena, run, "format", WF_STORE_FORMAT);
    wf_set_number(arena, run, "id", (double)record->id);
    wf_set_number(arena, run, "started", (double)wf_wall_time());
    wf_set_text(arena, run, "root", import->root);
    wf_extend(arena, run, import->about);
    wf_set(arena, run, "snapshot", import->snapshot);
    wf_set(arena, run, "github", import->github);
    if (import->base)
        wf_set(arena, run, "base", wf_pick(arena, import->base, "kind commit lines metrics problem"));
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_record_save(record, import->store, run, err)); /* which makes it the latest */
    wf_set_number(arena, run, "size", (double)wf_tree_size(AT_FDCWD, record->folder));
    wf_set_text(arena, run, "result", import->result);
    return wf_record_save(record, import->store, run, err);
}

int wf_import_run(uint64_t *id, wf_arena *arena, const wf_run_import *import, wf_error *err)
{
    wf_record record = {.lock = -1};
    int status = wf_record_begin(&record, arena, import->store, import->root, err);
    if (status == 0)
        status = move_parts(&record, arena, import, err);
    if (status == 0)
        status = save_record(&record, arena, import, err);
    if (status < 0 && record.lock >= 0)
        wf_discard_tree(record.folder);
    wf_record_end(&record, import->store);
    *id = record.id;
    return status;
}
