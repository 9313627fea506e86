#include "git/tree_writer.h"

#include "git/file_writer.h"
#include "git/lfs.h"

typedef struct writing {
    wf_tree_writer *options;
    wf_arena *arena;
    git_odb *objects;
    git_index *index;
    wf_file_writer files;
    bool has_attributes;
    wf_buf plain;    /* pointers to the entries whose content git has */
    wf_value *large; /* the objects in Git LFS, each with its `entry` in the index */
    wf_error *err;
} writing;

/* Only what does not order an entry is changed, and in place: adding it again would drop the index's record
 * of its trees, which keeps `git status` quick. */
static git_index_entry *entry_at(const writing *w, size_t place)
{
    return (git_index_entry *)git_index_get_byindex(w->index, place);
}

/* A pattern for at least the files that a line of .gitattributes converts, in any folder; or "". */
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

static int add_converted(writing *w, const git_index_entry *attributes)
{
    WF_GIT(git_odb_object, blob);
    WF_TRY(wf_git_try(git_odb_read(&blob, w->objects, &attributes->id), w->err, "read %s", attributes->path));
    bool ignore_case = wf_git_flag(w->options->repository, "core.ignoreCase", false);
    for (wf_span rest = {git_odb_object_data(blob), git_odb_object_size(blob)}, line;
         wf_split(&rest, '\n', &line);)
        w->files.converted = wf_ignore_add(w->arena, w->files.converted, "",
                                           wf_span_of(converted_by(w->arena, line)), ignore_case);
    return WF_OK;
}

/* Asking libgit2 for a file's attributes takes longer than writing it, so it is asked only about the files
 * that some line may convert. */
static int read_attributes(writing *w)
{
    for (size_t i = 0; i < git_index_entrycount(w->index); i++) {
        const git_index_entry *entry = entry_at(w, i);
        if (entry->mode != GIT_FILEMODE_COMMIT && wf_streq(wf_path_name(entry->path), ".gitattributes")) {
            w->has_attributes = true;
            WF_TRY(add_converted(w, entry));
        }
    }
    if (!w->has_attributes)
        return WF_OK;
    const char *line_ends = wf_git_setting(w->arena, w->options->repository, "core.eol");
    if (line_ends && wf_equal_folded(line_ends, "crlf"))
        w->files.converted = wf_ignore_add(w->arena, NULL, "", wf_span_of("*"), false);
    WF_TRY(wf_arena_check(w->arena, w->err));
    /* libgit2 finds the attributes in the index, since the files are not there. */
    return wf_git_try(git_index_write(w->index), w->err, "write the index");
}

/* Notes a file whose content is in Git LFS. These are written last, once all have been fetched together. */
static bool defer_large(writing *w, const git_index_entry *entry, size_t place)
{
    const char *filter = NULL;
    WF_GIT(git_odb_object, blob);
    if (!w->options->find_large || !w->has_attributes || !S_ISREG(entry->mode) ||
        git_attr_get(&filter, w->options->repository, GIT_ATTR_CHECK_INDEX_ONLY, entry->path, "filter") < 0 ||
        git_attr_value(filter) != GIT_ATTR_VALUE_STRING || !wf_streq(filter, "lfs") ||
        git_odb_read(&blob, w->objects, &entry->id) < 0)
        return false;
    wf_value *object =
        wf_lfs_parse_pointer(w->arena, (wf_span){git_odb_object_data(blob), git_odb_object_size(blob)});
    if (object) {
        wf_set_number(w->arena, object, "entry", (double)place);
        wf_push(w->arena, w->large, object);
    }
    return object;
}

/* Files are only noted, to be written together. */
static int take_entry(writing *w, git_index_entry *entry, size_t place)
{
    bool pretend = w->options->target < 0;
    if (entry->mode == GIT_FILEMODE_COMMIT) {
        wf_set_text(w->arena, w->options->submodules, wf_strdup(w->arena, entry->path),
                    wf_git_hex(w->arena, &entry->id));
        return pretend ? WF_OK : wf_file_writer_enter(&w->files, wf_span_of(entry->path));
    }
    w->options->files++;
    if (!defer_large(w, entry, place) && !pretend)
        wf_buf_add(&w->plain, &entry, sizeof(git_index_entry *));
    return wf_buf_check(&w->plain, w->err);
}

static int write_large(writing *w)
{
    WF_TRY(w->options->find_large(w->options->user, w->large, w->err));
    WF_EACH(object, w->options->target < 0 ? NULL : w->large)
        WF_TRY(wf_file_writer_write_large(
            &w->files, entry_at(w, (size_t)wf_number_at(object->value, "entry")), object->value));
    return WF_OK;
}

/* The deepest rule that speaks of the path or a folder above it decides. */
static bool is_wanted(const wf_ignore *sparse, const char *path)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    bool wanted = false;
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        wanted = wf_ignore_matches(sparse, wf_strndup(&scratch, path, (size_t)(slash - path)), true, wanted);
    return wf_ignore_matches(sparse, path, false, wanted);
}

static int write_entries(writing *w)
{
    const wf_tree_writer *options = w->options;
    size_t count = git_index_entrycount(w->index);
    if (options->index_path)
        WF_TRY(read_attributes(w));
    for (size_t i = 0; i < count; i++) {
        WF_TRY(wf_stop_fail(options->stop, w->err));
        git_index_entry *entry = entry_at(w, i);
        if (options->only && !wf_find(options->only, entry->path))
            continue;
        if (options->sparse && !is_wanted(options->sparse, entry->path))
            entry->flags_extended |= GIT_INDEX_ENTRY_SKIP_WORKTREE;
        else
            WF_TRY(take_entry(w, entry, i));
    }
    WF_TRY(wf_file_writer_write(&w->files, (git_index_entry **)w->plain.ptr,
                                w->plain.len / sizeof(git_index_entry *)));
    if (wf_value_count(w->large))
        WF_TRY(write_large(w));
    return options->index_path ? wf_git_try(git_index_write(w->index), w->err, "write the index") : WF_OK;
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
    writing w = {writer,
                 arena,
                 objects,
                 index,
                 {writer->repository, writer->target, NULL, writer->stop, err, .at = -1},
                 .large = wf_array(arena),
                 .err = err};
    int status = write_entries(&w);
    wf_file_writer_free(&w.files);
    wf_buf_free(&w.plain);
    return status;
}
