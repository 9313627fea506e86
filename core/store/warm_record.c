#include "store/warm_record.h"

#include "base/digest.h"
#include "base/json.h"
#include "store/internal.h"
#include "store/kept_job.h"

#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define FOLDER "warm"

enum { RETRY_MS = 10 };

const char *wf_warm_record_path(wf_arena *arena, const wf_store *store, const char *identity)
{
    return wf_format(arena, "%s/" FOLDER "/%s.json", store->state, wf_digest_name(arena, identity));
}

static const wf_value *load_any(wf_arena *arena, const char *path)
{
    const wf_value *record;
    wf_error err;
    return wf_json_load(&record, arena, path, &err) == 0 ? record : NULL;
}

/* Gives the digest that shows a record to be whole. It covers all but itself. */
static const char *checksum_of(wf_arena *arena, const wf_value *record)
{
    wf_value *covered = wf_object_clone(arena, record);
    wf_set(arena, covered, "checksum", NULL);
    return wf_digest_name(arena, wf_json_text(arena, covered, WF_JSON_BYTES));
}

const wf_value *wf_warm_record_load(wf_arena *arena, const char *path)
{
    const wf_value *record = load_any(arena, path);
    if (wf_number_at(record, "format") != WF_STORE_FORMAT ||
        !wf_streq(wf_get_text(record, "checksum"), checksum_of(arena, record)))
        return NULL;
    return record;
}

int wf_warm_record_save(wf_arena *arena, const char *path, wf_value *record, wf_error *err)
{
    if (wf_number_at(load_any(arena, path), "format") > WF_STORE_FORMAT)
        return wf_fail(err, WF_EEXISTS, "a newer wfrun has written %s", path);
    wf_set_number(arena, record, "format", WF_STORE_FORMAT);
    wf_set_text(arena, record, "checksum", checksum_of(arena, record));
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_make_folders(wf_path_parent(arena, path), 0700, err));
    return wf_json_save(path, record, err);
}

void wf_warm_records_collect(const wf_store *store, bool all)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *folder = wf_path_join(&arena, store->state, FOLDER);
    const wf_value *names = wf_names_in(&arena, folder);
    WF_EACH(name, names) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        const char *path = wf_path_join(&scratch, folder, wf_value_text(name->value));
        if (!wf_starts_with_digest(wf_path_name(path)) || !wf_ends_with(path, ".json"))
            continue;
        const wf_value *record = load_any(&scratch, path);
        const char *run = wf_store_path(&scratch, store, "runs", (uint64_t)wf_number_at(record, "run"));
        if (wf_number_at(record, "format") <= WF_STORE_FORMAT && !scratch.failed && (all || !wf_exists(run)))
            unlink(path);
    }
}

int wf_machine_move(const wf_store *store, const char *from, const char *to, const wf_stop *stop,
                    wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int collection = -1; /* one that began before the caller had its lock may be removing it */
    const char *lock = wf_path_join(&arena, store->state, WF_GC_LOCK);
    const char *old_layers = wf_format(&arena, "%s" WF_LAYERS_SUFFIX, from);
    const char *layers = wf_format(&arena, "%s" WF_LAYERS_SUFFIX, to);
    const char *state = wf_kept_job_file(&arena, to, WF_KEPT_STATE);
    WF_TRY(wf_arena_check(&arena, err));
    while (wf_lock(&collection, lock, LOCK_SH | LOCK_NB, err) == WF_EEXISTS)
        WF_TRY(wf_stop_wait(stop, -1, 0, wf_now() + RETRY_MS, err));
    WF_TRY(wf_make_folders(wf_path_parent(&arena, to), 0700, err));
    if (rename(from, to) < 0 || rename(old_layers, layers) < 0)
        return wf_fail_errno(err, "move %s", from);
    unlink(state);
    rmdir(wf_path_parent(&arena, from));
    return WF_OK;
}
