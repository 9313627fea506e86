#include "job/actions/pinned.h"

#include "git/snapshot.h"
#include "model/loader.h"
#include "model/yaml/reader.h"
#include "remote/remote.h"

enum { COMMIT_DIGITS = 40 };

static bool is_commit(const char *ref)
{
    return strlen(ref) == COMMIT_DIGITS && strspn(ref, "0123456789abcdefABCDEF") == COMMIT_DIGITS;
}

/* Reads the file that a position's label names: one of the run's source, or of a called repository. */
static int read_labelled(wf_buf *out, wf_arena *arena, wf_session *session, const char *label, wf_error *err)
{
    wf_source *source = wf_session_source(session);
    const char *own = wf_path_resolve(arena, wf_session_config(session)->root, label);
    if (wf_source_read(out, source, own, err) == 0)
        return WF_OK;
    return wf_source_read(out, source, wf_path_join(arena, WF_REMOTE_ROOT, label), err);
}

static const wf_value *line_of(wf_arena *arena, wf_span text, wf_pos pos)
{
    wf_span line;
    for (long number = 1; wf_split(&text, '\n', &line); number++) {
        if (number == (long)pos.line)
            return wf_string_copy(arena, line);
    }
    return NULL;
}

static void add_stored_file(wf_arena *arena, wf_value *pin, const char *key, const wf_value *commit,
                            const char *path)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error absent;
    if (wf_snapshot_read(&text, commit, path, WF_MAX_FILE_SIZE, &absent) == 0)
        wf_set(arena, pin, key, wf_string_from(arena, &text));
}

/* Looks through a view of the mirrors of its own, which is offline and records nothing in the run. */
static void add_stored_files(wf_arena *arena, wf_value *pin, wf_session *session,
                             const wf_reference *reference)
{
    const wf_run_config *config = wf_session_config(session);
    const char *url = wf_path_join(arena, config->github_server, reference->repository);
    wf_mirror_options options = {.ref = reference->ref};
    wf_error absent;
    if (wf_git_address_parse(&options.address, arena, url, &absent) < 0)
        return;
    wf_mirrors stored;
    wf_mirrors_init(&stored, wf_remotes_mirrors(wf_session_remotes(session))->store, NULL,
                    (wf_net){.env = config->net.env, .offline = true});
    const wf_value *commit;
    if (wf_mirror_get(&commit, arena, &stored, &options, &absent) == 0) {
        add_stored_file(arena, pin, "package_json", commit, "package.json");
        add_stored_file(arena, pin, "manifest", commit, "action.yml");
    }
    wf_mirrors_free(&stored);
}

const wf_value *wf_describe_pin(wf_arena *arena, wf_session *session, const wf_step *step, const wf_fs *fs,
                                const char *workspace)
{
    wf_value *pin = wf_object(arena);
    wf_reference reference;
    if (!step->uses || !wf_reference_parse(&reference, arena, step->uses) || !reference.repository)
        return pin;
    wf_set_text(arena, pin, "ref", reference.ref);
    if (!is_commit(reference.ref))
        return pin;
    add_stored_files(arena, pin, session, &reference);

    wf_pos pos = wf_pos_of(wf_value_get(step->document, "uses"));
    if (!pos.file)
        return pin;
    WF_AUTO_BUF wf_buf text = {0};
    wf_error unreadable;
    int status;
    if (fs)
        status =
            wf_fs_read(&text, fs, wf_path_resolve(arena, workspace, pos.file), WF_MAX_FILE_SIZE, &unreadable);
    else
        status = read_labelled(&text, arena, session, pos.file, &unreadable);
    if (status == 0)
        wf_set(arena, pin, "line", line_of(arena, wf_span_of(wf_buf_text(&text)), pos));
    return pin;
}
