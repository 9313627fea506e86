/* wfrun artifacts. */
#include "base/json.h"
#include "cache/stored_archive.h"
#include "cli/console/output.h"
#include "cli/inspect/stored.h"

#include <errno.h>

/* One artifact that was asked for by its very name goes straight into the folder; others get one each. */
static bool is_alone(const cli *c, const char *name)
{
    return wf_value_count(wf_value_get(c->flags, "name")) == 1 && wf_streq(cli_value(c, "name"), name);
}

/* What stands where the artifacts' entries would go. */
typedef struct obstacles {
    cli *c;
    const char *output; /* absolute */
    const char *inside; /* the current artifact's folder in it, or "." */
    const char *first;  /* the first of the files that only --force replaces */
    size_t count;
} obstacles;

/* Files are only ever replaced by files. No link is followed, and no folder or file gives way to the other.
 */
static int check_entry(void *user, const char *name, bool is_folder, wf_error *err)
{
    obstacles *o = user;
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = o->output;
    for (wf_span rest = wf_span_of(wf_path_join(&arena, o->inside, name)), part;
         wf_split(&rest, '/', &part);) {
        struct stat info;
        if (!part.len || wf_span_is(part, "."))
            continue;
        path = wf_path_join(&arena, path, wf_strndup(&arena, part.ptr, part.len));
        WF_TRY(wf_arena_check(&arena, err));
        if (lstat(path, &info) < 0)
            return errno == ENOENT ? WF_OK : wf_fail_errno(err, "write %s", path);
        bool needs_folder = is_folder || rest.len;
        if (needs_folder && !S_ISDIR(info.st_mode))
            return wf_fail(err, WF_EEXISTS, "%s is a file or link where a folder has to go; move it away",
                           path);
        if (!needs_folder && S_ISDIR(info.st_mode))
            return wf_fail(err, WF_EEXISTS, "%s is a folder where a file has to go; move it away", path);
    }
    if (!is_folder && !o->count++)
        o->first = wf_strdup(&o->c->arena, path);
    return WF_OK;
}

static int check_artifact(obstacles *o, const wf_value *label, wf_error *err)
{
    const char *name = wf_text_at(label, "name");
    if (strchr(name, '/') || wf_word_in(name, ". .."))
        return wf_fail(err, WF_EINVAL, "it is damaged: that is no valid name");
    if (!wf_exists(o->output))
        return WF_OK;
    WF_AUTO_FD int archive = -1;
    const wf_value *stored;
    o->inside = is_alone(o->c, name) ? "." : name;
    WF_TRY(wf_stored_archive_open(&archive, &stored, &o->c->arena, wf_text_at(label, "path"), err));
    return wf_archive_list(archive, check_entry, o, err);
}

/* All are checked before any is written, so that a refusal leaves the folder as it was. */
static int check_output(cli *c, const wf_value *labels, wf_error *err)
{
    obstacles found = {c, wf_path_resolve(&c->arena, c->cwd, cli_value(c, "output"))};
    WF_EACH(label, labels) {
        if (check_artifact(&found, label->value, err) < 0)
            return wf_wrap(err, "nothing was extracted: artifact '%s'", wf_text_at(label->value, "name"));
    }
    if (!found.count || cli_has(c, "force"))
        return WF_OK;
    if (found.count == 1)
        return wf_fail(err, WF_EEXISTS, "nothing was extracted: %s exists; --force replaces it", found.first);
    return wf_fail(err, WF_EEXISTS, "nothing was extracted: %s and %s exist; --force replaces them",
                   found.first, out_plural(&c->arena, (double)found.count - 1, "other file"));
}

static int extract(cli *c, const wf_value *labels, wf_error *err)
{
    WF_TRY(check_output(c, labels, err));
    WF_EACH(label, labels) {
        const char *name = wf_text_at(label->value, "name"), *folder = cli_value(c, "output");
        const char *target = is_alone(c, name) ? folder : wf_path_join(&c->arena, folder, name);
        wf_unpacking unpacking = {&wf_host_fs, NULL, wf_path_resolve(&c->arena, c->cwd, target),
                                  .keep_files = !cli_has(c, "force"), .keep_folders = true};
        if (wf_stored_archive_unpack(wf_text_at(label->value, "path"), &unpacking, err) < 0)
            return wf_wrap(err, "artifact '%s'", name);
        if (!c->json)
            out_text(wf_span_of(wf_format(&c->arena, "extracted %s to %s\n", name, target)));
    }
    return WF_OK;
}

static int artifacts(cli *c, stored_run *run, wf_error *err)
{
    wf_arena *arena = &c->arena;
    const wf_value *labels = wf_stored_archive_list(arena, wf_path_join(arena, run->folder, "artifacts"));
    WF_TRY(wf_arena_check(arena, err));
    wf_value *chosen = wf_array(arena), *listed = wf_array(arena), *rows = wf_array(arena);
    out_add_row(arena, rows, (const char *[]){"NAME", "FILES", "SIZE", "JOB", NULL});
    WF_EACH(entry, labels) {
        const wf_value *label = entry->value;
        const char *name = wf_text_at(label, "name");
        bool wanted = !cli_has(c, "name");
        WF_EACH(pattern, wf_value_get(c->flags, "name"))
            wanted |= wf_streq(wf_value_text(pattern->value), name) ||
                      wf_name_matches(wf_value_text(pattern->value), name);
        if (!wanted)
            continue;
        wf_push(arena, chosen, label);
        wf_push(arena, listed, out_pick(arena, label, "name id job files size sha256 created"));
        out_add_row(arena, rows,
                    (const char *[]){name, wf_to_text(arena, wf_value_get(label, "files")),
                                     out_size(arena, wf_number_at(label, "size")), wf_text_at(label, "job"),
                                     NULL});
    }
    if (!wf_value_count(chosen) && (cli_has(c, "name") || cli_has(c, "output")))
        return wf_fail(err, WF_ENOTFOUND, "run %.0f has no %sartifact", (double)run->id,
                       cli_has(c, "name") ? "matching " : "");
    WF_TRY(wf_arena_check(arena, err));
    if (cli_has(c, "output"))
        WF_TRY(extract(c, chosen, err));
    if (c->json)
        out_json(listed, WF_JSON_INDENT);
    else if (!wf_value_count(chosen))
        out_printf("Run %.0f has no artifacts.\n", (double)run->id);
    else if (!cli_has(c, "output"))
        out_table(rows);
    return WF_OK;
}

int cli_artifacts(cli *c)
{
    return stored_command(c, artifacts);
}
