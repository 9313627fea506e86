/* An archive that a client has uploaded, as an artifact and as a cache entry. It is stored whole or not at
 * all, and unpacking it writes only inside its folder. */
#include "tests/fuzz/fuzz.h"

#include "cache/artifact.h"
#include "cache/cache_files.h"

/* Ends the work on an archive that expands without end. */
static wf_stop time_limit(void)
{
    return (wf_stop){.reason = WF_TIMED_OUT, .time = wf_now() + 200};
}

static wf_received_file receive(wf_arena *arena, wf_span input)
{
    wf_received_file file;
    wf_error err;
    EXPECT(wf_received_file_read(&file, fuzz_write(arena, "upload", input), NULL, &err) == 0, "%s",
           err.message);
    return file;
}

static void try_artifact(wf_arena *arena, wf_span input, const char *target)
{
    const char *folder = fuzz_path(arena, "store/artifacts");
    wf_received_file file = receive(arena, input);
    wf_upload upload = {.name = "a", .shown_name = "a", .id = 1};
    const wf_value *label;
    wf_error err;
    bool is_stored = fuzz_accepted(wf_artifact_receive(&label, arena, folder, &upload, &file, &err), &err);
    EXPECT(wf_value_count(wf_names_in(arena, folder)) == is_stored, "a part of the upload is left");
    if (!is_stored)
        return;
    wf_stop stop = time_limit();
    wf_unpacking into = {.fs = &wf_host_fs, .stop = &stop, .base = target};
    label = wf_value_at(wf_stored_archive_list(arena, folder), 0);
    EXPECT(wf_artifact_download(arena, label, &into, true, &err) == 0 || *err.message,
           "it fails without a message");
}

static int take_upload(void *file, const char *path, wf_value *label, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    return wf_stored_archive_take(path, &arena, wf_object_clone(&arena, label), file, false, err);
}

/* The version is a client's for the path `out`. */
static void try_cache(wf_arena *arena, wf_span input, const char *workspace)
{
    atomic_uint failures = 0;
    wf_value *scopes = wf_array(arena);
    wf_push(arena, scopes, wf_string(arena, "refs/heads/main"));
    wf_cache cache = {.folder = fuzz_path(arena, "store/cache"),
                      .tiers.layout = "isolated",
                      .repository = "a/b",
                      .server = "",
                      .scopes = scopes,
                      .changes = "",
                      .tiers.failures = &failures};
    wf_received_file file = receive(arena, input);
    wf_cache_query query = {.version = "834384885291aec0b89b50d113dde965aa7ad05c10fb9c5e4105a81dc8566d0d",
                            .key = "k",
                            .write = take_upload,
                            .user = &file};
    wf_cache_result result;
    wf_error err;
    EXPECT(wf_cache_add(&result, arena, &cache, &query, &err) == 0, "%s", err.message);
    wf_stop stop = time_limit();
    wf_cache_request request = {.glob = {.fs = &wf_host_fs, .base = workspace, .stop = &stop},
                                .paths = "out",
                                .work_folder = workspace,
                                .workspace = workspace,
                                .key = "k",
                                .lookup_only = true};
    EXPECT(wf_cache_restore(&result, arena, &cache, &request, &err) == 0 && result.key,
           "the entry is not found");
    request.lookup_only = false;
    EXPECT(wf_cache_restore(&result, arena, &cache, &request, &err) == 0 || *err.message,
           "it fails without a message");
}

/* Checks that a folder holds nothing, or only this. */
static void expect_only(wf_arena *arena, const char *folder, const char *names)
{
    const wf_value *found = wf_names_in(arena, fuzz_path(arena, folder));
    WF_EACH(name, found)
        EXPECT(wf_word_in(name->value->text, names), "%s is written in '%s'", name->value->text, folder);
}

void fuzz_one(wf_arena *arena, wf_span input)
{
    if (fuzz_take_byte(&input) % 2)
        try_artifact(arena, input, fuzz_path(arena, "work/repo/out"));
    else
        try_cache(arena, input, fuzz_path(arena, "work/repo"));
    expect_only(arena, "", "upload store work");
    expect_only(arena, "work", "repo");
    expect_only(arena, "work/repo", "out");
    wf_discard_tree(fuzz_path(arena, "store"));
    wf_discard_tree(fuzz_path(arena, "work"));
}
