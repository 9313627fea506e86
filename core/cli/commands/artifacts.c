/* wfrun artifacts. */
#include "base/json.h"
#include "cache/artifact.h"
#include "cli/console/output.h"
#include "cli/inspect/stored.h"

#include <errno.h>

/* Gives the folder of one of the chosen artifacts, inside that of --output. An artifact that alone was asked
 * for, by its very name, goes straight into that. */
static const char *folder_for(cli *c, const wf_value *artifact, const wf_value *chosen)
{
    const char *name = wf_text_at(artifact, "name");
    const char *full_name = wf_artifact_full_name(&c->arena, artifact);
    const char *asked = wf_value_count(wf_value_get(c->flags, "name")) == 1 ? cli_value(c, "name") : "";
    if (wf_streq(asked, full_name) || (wf_streq(asked, name) && wf_value_count(chosen) == 1))
        return "";
    return full_name;
}

/* The files that exist where the artifacts' entries would go. */
typedef struct conflicts {
    cli *c;
    const char *output; /* absolute */
    const char *inside; /* the current artifact's folder in it */
    const char *first;  /* the first of the files that only --force replaces */
    size_t count;
} conflicts;

/* Checks the place of one entry of an archive. Files are only ever replaced by files: no link is followed,
 * and no folder or file gives way to the other. */
static int check_entry(void *user, const char *name, bool is_folder, wf_error *err)
{
    conflicts *found = user;
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = found->output;
    wf_span rest = wf_span_of(wf_path_join(&arena, found->inside, name));
    for (wf_span part; wf_split(&rest, '/', &part);) {
        struct stat info;
        if (!part.len || wf_span_is(part, "."))
            continue;
        path = wf_path_join(&arena, path, wf_strndup(&arena, part.ptr, part.len));
        WF_TRY(wf_arena_check(&arena, err));
        if (lstat(path, &info) < 0) {
            if (errno == ENOENT)
                return WF_OK;
            return wf_fail_errno(err, "write %s", path);
        }
        bool needs_folder = is_folder || rest.len;
        if (needs_folder && !S_ISDIR(info.st_mode))
            return wf_fail(err, WF_EEXISTS, "%s is a file or link where a folder has to go; move it away",
                           path);
        if (!needs_folder && S_ISDIR(info.st_mode))
            return wf_fail(err, WF_EEXISTS, "%s is a folder where a file has to go; move it away", path);
    }
    if (is_folder)
        return WF_OK;
    if (!found->count)
        found->first = wf_strdup(&found->c->arena, path);
    found->count++;
    return WF_OK;
}

static int check_artifact(conflicts *found, const wf_value *artifact, const wf_value *chosen, wf_error *err)
{
    const char *name = wf_text_at(artifact, "name");
    if (strchr(name, '/') || !wf_path_stays_inside(wf_artifact_full_name(&found->c->arena, artifact)))
        return wf_fail(err, WF_EINVAL, "it is damaged: that is no valid name");
    if (!wf_exists(found->output))
        return WF_OK;
    WF_AUTO_FD int archive = -1;
    const wf_value *stored;
    found->inside = folder_for(found->c, artifact, chosen);
    WF_TRY(wf_stored_archive_open(&archive, &stored, &found->c->arena, wf_text_at(artifact, "path"), err));
    return wf_archive_list(archive, check_entry, found, err);
}

/* Checks all the artifacts before any is written, so that a refusal leaves the folder as it was. */
static int check_output(cli *c, const wf_value *artifacts, wf_error *err)
{
    conflicts found = {.c = c, .output = wf_path_resolve(&c->arena, c->cwd, cli_value(c, "output"))};
    WF_EACH(artifact, artifacts) {
        if (check_artifact(&found, artifact->value, artifacts, err) < 0)
            return wf_wrap(err, "nothing was extracted: artifact '%s'", wf_text_at(artifact->value, "name"));
    }
    if (!found.count || cli_has(c, "force"))
        return WF_OK;
    if (found.count == 1)
        return wf_fail(err, WF_EEXISTS, "nothing was extracted: %s exists; --force replaces it", found.first);
    return wf_fail(err, WF_EEXISTS, "nothing was extracted: %s and %s exist; --force replaces them",
                   found.first, out_plural(&c->arena, (double)found.count - 1, "other file"));
}

static int extract(cli *c, const wf_value *artifacts, wf_error *err)
{
    WF_TRY(check_output(c, artifacts, err));
    WF_EACH(artifact, artifacts) {
        const char *name = wf_artifact_full_name(&c->arena, artifact->value);
        const char *inside = folder_for(c, artifact->value, artifacts);
        const char *target = cli_value(c, "output");
        if (*inside)
            target = wf_path_join(&c->arena, target, inside);
        wf_unpacking unpacking = {.fs = &wf_host_fs,
                                  .base = wf_path_resolve(&c->arena, c->cwd, target),
                                  .keep_files = !cli_has(c, "force"),
                                  .keep_folders = true};
        if (wf_stored_archive_unpack(wf_text_at(artifact->value, "path"), &unpacking, err) < 0)
            return wf_wrap(err, "artifact '%s'", name);
        if (!c->json)
            out_text(wf_span_of(wf_format(&c->arena, "extracted %s to %s\n", name, target)));
    }
    return WF_OK;
}

/* Tells whether --name, if it is given, selects the artifact with this name. */
static bool is_wanted(const cli *c, const char *name)
{
    WF_EACH(entry, wf_value_get(c->flags, "name")) {
        const char *pattern = wf_value_text(entry->value);
        if (wf_streq(pattern, name) || wf_name_matches(pattern, name))
            return true;
    }
    return !cli_has(c, "name");
}

static int list_or_extract(cli *c, stored_run *run, wf_error *err)
{
    wf_arena *arena = &c->arena;
    const wf_value *artifacts = wf_stored_archive_list(arena, wf_path_join(arena, run->folder, "artifacts"));
    WF_TRY(wf_arena_check(arena, err));
    wf_value *chosen = wf_array(arena);
    wf_value *listed = wf_array(arena);
    wf_value *rows = wf_array(arena);
    out_add_row(arena, rows, (const char *[]){"NAME", "FILES", "SIZE", "JOB", NULL});
    WF_EACH(entry, artifacts) {
        const wf_value *artifact = entry->value;
        const char *name = wf_artifact_full_name(arena, artifact);
        if (!is_wanted(c, name) && !is_wanted(c, wf_text_at(artifact, "name")))
            continue;
        wf_push(arena, chosen, artifact);
        wf_push(arena, listed,
                out_pick(arena, artifact, "name workflow id job files size sha256 created retention_days"));
        out_add_row(arena, rows,
                    (const char *[]){name, wf_to_text(arena, wf_value_get(artifact, "files")),
                                     out_size(arena, wf_number_at(artifact, "size")),
                                     wf_text_at(artifact, "job"), NULL});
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
    return stored_command(c, list_or_extract);
}
