#include "git/tree_writer.h"

#include "git/lfs.h"
#include "git/manifest_parts.h"

typedef struct write_state {
    wf_tree_writer *options;
    wf_arena *arena;
    git_odb *objects;
    git_index *index;
    wf_file_writer files;
    wf_tree_update update;
    bool has_attributes;
    wf_buf plain;    /* pointers to the entries whose content git has */
    wf_value *large; /* the objects in Git LFS, each with its `entry` in the index */
    wf_error *err;
} write_state;

/* Gives an index entry to change in place, though not in what orders it. Adding it again would drop the
 * index's record of its trees, which keeps `git status` quick. */
static git_index_entry *entry_at(const write_state *state, size_t position)
{
    return (git_index_entry *)git_index_get_byindex(state->index, position);
}

/* Gives a pattern for at least the files that a line of .gitattributes converts, in any folder; or "". */
static const char *converted_by(wf_arena *arena, wf_span line)
{
    line = wf_trim(line);
    if ((!memmem(line.ptr, line.len, "crlf", 4) && !memmem(line.ptr, line.len, "ident", 5)) ||
        *line.ptr == '#')
        return "";
    const char *text = wf_strndup(arena, line.ptr, line.len);
    if (*text & 0x80 || wf_starts_with(text, "[attr]")) /* a byte order mark or a macro */
        return "*";
    return wf_format(arena, "**/%s", wf_path_name(wf_strndup(arena, text, strcspn(text, " \t\r"))));
}

static int add_converted(write_state *state, const git_index_entry *attributes)
{
    WF_GIT(git_odb_object, blob);
    WF_TRY(wf_git_try(git_odb_read(&blob, state->objects, &attributes->id), state->err, "read %s",
                      attributes->path));
    bool ignore_case = wf_git_flag(state->options->repository, "core.ignoreCase", false);
    for (wf_span rest = {git_odb_object_data(blob), git_odb_object_size(blob)}, line;
         wf_split(&rest, '\n', &line);)
        state->files.converted = wf_ignore_add(state->arena, state->files.converted, "",
                                               wf_span_of(converted_by(state->arena, line)), ignore_case);
    return WF_OK;
}

/* Finds the files that some line of a .gitattributes may convert. libgit2 is asked only about those, since
 * asking it for a file's attributes takes longer than writing the file. */
static int read_attributes(write_state *state)
{
    for (size_t i = 0; i < git_index_entrycount(state->index); i++) {
        const git_index_entry *entry = entry_at(state, i);
        if (entry->mode != GIT_FILEMODE_COMMIT && wf_streq(wf_path_name(entry->path), ".gitattributes")) {
            state->has_attributes = true;
            WF_TRY(add_converted(state, entry));
        }
    }
    if (!state->has_attributes)
        return WF_OK;
    const char *line_ends = wf_git_setting(state->arena, state->options->repository, "core.eol");
    if (line_ends && wf_equal_folded(line_ends, "crlf"))
        state->files.converted = wf_ignore_add(state->arena, NULL, "", wf_span_of("*"), false);
    WF_TRY(wf_arena_check(state->arena, state->err));
    /* libgit2 finds the attributes in the index, since the files are not there. */
    return wf_git_try(git_index_write(state->index), state->err, "write the index");
}

static bool has_lfs_filter(const write_state *state, const git_index_entry *entry)
{
    const char *filter = NULL;
    if (!state->has_attributes || !S_ISREG(entry->mode))
        return false;
    if (git_attr_get(&filter, state->options->repository, GIT_ATTR_CHECK_INDEX_ONLY, entry->path, "filter") <
        0)
        return false;
    return git_attr_value(filter) == GIT_ATTR_VALUE_STRING && wf_streq(filter, "lfs");
}

/* Notes a file if its content is in Git LFS, and returns whether it is. Such files are written last, once all
 * have been fetched together. */
static bool defer_large(write_state *state, const git_index_entry *entry, size_t position)
{
    if (!state->options->find_large || !has_lfs_filter(state, entry))
        return false;
    WF_GIT(git_odb_object, blob);
    if (git_odb_read(&blob, state->objects, &entry->id) < 0)
        return false;
    wf_value *object =
        wf_lfs_parse_pointer(state->arena, (wf_span){git_odb_object_data(blob), git_odb_object_size(blob)});
    if (!object)
        return false;
    wf_set_number(state->arena, object, "entry", (double)position);
    wf_push(state->arena, state->large, object);
    return true;
}

/* Makes a submodule's folder, or notes a file, to be written together with the others. */
static int take_entry(write_state *state, git_index_entry *entry, size_t position)
{
    bool dry_run = state->options->target < 0;
    if (entry->mode == GIT_FILEMODE_COMMIT) {
        if (dry_run)
            return WF_OK;
        return wf_file_writer_enter(&state->files, wf_span_of(entry->path));
    }
    state->options->files++;
    bool is_current = false;
    if (state->options->update)
        WF_TRY(wf_tree_update_check(&is_current, &state->update, entry));
    if (!is_current && !defer_large(state, entry, position) && !dry_run)
        wf_buf_add(&state->plain, &entry, sizeof(git_index_entry *));
    return wf_buf_check(&state->plain, state->err);
}

static int write_large(write_state *state)
{
    WF_TRY(state->options->find_large(state->options->user, state->large, state->err));
    if (state->options->target < 0)
        return WF_OK;
    WF_EACH(object, state->large)
        WF_TRY(wf_file_writer_write_large(
            &state->files, entry_at(state, (size_t)wf_number_at(object->value, "entry")), object->value));
    return WF_OK;
}

/* Whether a sparse checkout has this path. The deepest rule that matches it or a folder above it decides. */
static bool is_wanted(const wf_ignore *sparse, const char *path)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    bool wanted = false;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        wanted = wf_ignore_matches(sparse, wf_strndup(&scratch, path, (size_t)(slash - path)), true, wanted);
    return wf_ignore_matches(sparse, path, false, wanted);
}

static int write_entries(write_state *state)
{
    const wf_tree_writer *options = state->options;
    size_t count = git_index_entrycount(state->index);
    if (options->index_path)
        WF_TRY(read_attributes(state));
    for (size_t i = 0; i < count; i++) {
        WF_TRY(wf_stop_fail(options->stop, state->err));
        git_index_entry *entry = entry_at(state, i);
        if (options->only && !wf_find(options->only, entry->path))
            continue;
        if (entry->mode == GIT_FILEMODE_COMMIT)
            wf_set_text(state->arena, options->submodules, wf_strdup(state->arena, entry->path),
                        wf_git_hex(state->arena, &entry->id));
        if (options->sparse && !is_wanted(options->sparse, entry->path))
            entry->flags_extended |= GIT_INDEX_ENTRY_SKIP_WORKTREE;
        else
            WF_TRY(take_entry(state, entry, i));
    }
    WF_TRY(wf_file_writer_write(&state->files, (git_index_entry **)state->plain.ptr,
                                state->plain.len / sizeof(git_index_entry *)));
    if (wf_value_count(state->large))
        WF_TRY(write_large(state));
    if (options->update)
        WF_TRY(wf_tree_update_finish(&state->update, state->index));
    if (!options->index_path)
        return WF_OK;
    return wf_git_try(git_index_write(state->index), state->err, "write the index");
}

int wf_write_tree(wf_tree_writer *writer, wf_arena *arena, const git_oid *tree_id, wf_error *err)
{
    WF_GIT(git_odb, objects);
    WF_GIT(git_tree, tree);
    WF_GIT(git_index, index);
    if (git_repository_odb(&objects, writer->repository) < 0 ||
        git_tree_lookup(&tree, writer->repository, tree_id) < 0 ||
        git_index_open(&index, writer->index_path) < 0 || git_index_read_tree(index, tree) < 0)
        return wf_git_try(-1, err, "read the tree to check out");
    writer->submodules = wf_map(arena);
    write_state state = {.options = writer,
                         .arena = arena,
                         .objects = objects,
                         .index = index,
                         .files = {.repository = writer->repository,
                                   .target = writer->target,
                                   .stop = writer->stop,
                                   .err = err,
                                   .folder_fd = -1},
                         .large = wf_array(arena),
                         .err = err};
    state.update = (wf_tree_update){
        .update = writer->update, .prefix = writer->prefix, .arena = arena, .files = &state.files};
    int status = write_entries(&state);
    wf_buf_free(&state.update.outdated);
    wf_file_writer_free(&state.files);
    wf_buf_free(&state.plain);
    return status;
}
