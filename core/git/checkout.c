#include "git/checkout.h"

#include "git/tree_writer.h"

#include <git2/sys/repository.h>
#include <unistd.h>

typedef struct checkout {
    const wf_checkout *request;
    wf_arena *arena;
    wf_error *err;
    wf_checked_out result;
    const char *git_folder;
    git_repository *source; /* the user's, opened only when its refs are needed */
    git_repository *repository;
    wf_value *history; /* the commits within the depth, as keys */
} checkout;

static int open_source(checkout *c)
{
    if (!wf_get_text(c->request->snapshot, "borrowed"))
        return wf_fail(c->err, WF_EINVAL, "%s is no git repository, so it has no refs",
                       wf_text_at(c->request->snapshot, "root"));
    return c->source ? WF_OK : wf_git_open(&c->source, wf_text_at(c->request->snapshot, "root"), c->err);
}

static bool names_ref(const char *given, const char *ref)
{
    return wf_streq(given, ref) ||
           (ref && wf_starts_with(ref, "refs/heads/") && wf_streq(given, ref + strlen("refs/heads/")));
}

static int choose_commit(checkout *c)
{
    const wf_checkout *request = c->request;
    const char *given = request->ref, *own_ref = wf_get_text(request->snapshot, "ref");
    const char *own_commit = wf_get_text(request->snapshot, "commit");
    c->result = (wf_checked_out){own_commit, NULL, .with_changes = true};
    if (!given || names_ref(given, request->run_ref))
        c->result.ref = request->run_ref;
    else if (names_ref(given, own_ref))
        c->result.ref = own_ref;
    else if (wf_starts_with(given, "refs/pull/") && request->run_ref &&
             wf_streq(wf_path_parent(c->arena, given), wf_path_parent(c->arena, request->run_ref)))
        c->result.ref = given;
    else if (own_commit ? !wf_equal_folded(given, own_commit) : strspn(given, "0") != GIT_OID_HEXSZ)
        c->result.with_changes = false;
    if (c->result.with_changes)
        return WF_OK;
    WF_TRY(open_source(c));
    return wf_git_resolve(&c->result.commit, &c->result.ref, c->arena, c->source, given, c->err);
}

static int clear_target(checkout *c)
{
    const char *target = c->request->target;
    WF_TRY(wf_make_folders(target, 0777, c->err));
    WF_GIT(git_index, old);
    if (c->request->keep_untracked && wf_exists(c->git_folder) &&
        git_index_open(&old, wf_path_join(c->arena, c->git_folder, "index")) == 0) {
        for (size_t i = 0; i < git_index_entrycount(old); i++) {
            const char *path = wf_path_join(c->arena, target, git_index_get_byindex(old, i)->path);
            if (wf_path_within(target, wf_real_path(c->arena, wf_path_parent(c->arena, path))))
                unlink(path);
        }
        return wf_remove_tree(AT_FDCWD, c->git_folder, c->err);
    }
    wf_value *names = NULL;
    WF_TRY(wf_list_folder(&names, c->arena, AT_FDCWD, target, c->err));
    WF_EACH(name, names)
        WF_TRY(wf_remove_tree(AT_FDCWD, wf_path_join(c->arena, target, wf_value_text(name->value)), c->err));
    return WF_OK;
}

static int put(checkout *c, const char *name, const char *text)
{
    const char *path = wf_path_join(c->arena, c->git_folder, name);
    WF_TRY(wf_arena_check(c->arena, c->err));
    if (strchr(name, '/'))
        WF_TRY(wf_make_folders(wf_path_parent(c->arena, path), 0777, c->err));
    return wf_write_file(path, wf_span_of(text), c->err);
}

static void add_setting(wf_buf *config, const char *before, const char *value, const char *after)
{
    wf_buf_printf(config, "%s\"", before);
    for (; *value; value++) {
        if (*value == '"' || *value == '\\')
            wf_buf_putc(config, '\\');
        wf_buf_putc(config, (char)(*value == '\n' ? ' ' : *value));
    }
    wf_buf_printf(config, "\"%s\n", after);
}

static const char *branch_of(const checkout *c)
{
    return c->result.ref && wf_starts_with(c->result.ref, "refs/heads/")
               ? c->result.ref + strlen("refs/heads/")
               : NULL;
}

static int write_config(checkout *c)
{
    WF_AUTO_BUF wf_buf config = {0};
    wf_buf_printf(&config,
                  "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n"
                  "\tautocrlf = false\n%s[gc]\n\tauto = 0\n",
                  c->request->sparse ? "\tsparseCheckout = true\n" : "");

    const char *origin = wf_get_text(c->request->snapshot, "origin");
    if (origin) {
        bool local = !strchr(origin, ':');
        add_setting(&config, "[remote \"origin\"]\n\turl = ",
                    local ? wf_path_resolve(c->arena, wf_text_at(c->request->snapshot, "root"), origin)
                          : origin,
                    "\n\tfetch = +refs/heads/*:refs/remotes/origin/*");
    }
    if (origin && branch_of(c)) {
        add_setting(&config, "[branch ", branch_of(c), "]\n\tremote = origin");
        add_setting(&config, "\tmerge = ", c->result.ref, "");
    }
    return put(c, "config", wf_buf_keep(&config, c->arena));
}

static int create_repository(checkout *c)
{
    const wf_value *snapshot = c->request->snapshot;
    const char *borrowed = wf_text_at(snapshot, "borrowed"), *commit = c->result.commit;
    WF_TRY(put(c, "objects/info/alternates",
               wf_format(c->arena, "%s\n%s\n", wf_text_at(snapshot, "objects"),
                         wf_is_folder(borrowed) ? borrowed : "")));
    static const char *const folders[] = {"objects/pack", "refs/heads", "refs/tags", "hooks", "info"};
    for (size_t i = 0; i < WF_COUNT(folders); i++)
        WF_TRY(wf_make_folders(wf_path_join(c->arena, c->git_folder, folders[i]), 0777, c->err));
    WF_TRY(put(c, "HEAD",
               branch_of(c) || !commit
                   ? wf_format(c->arena, "ref: refs/heads/%s\n", branch_of(c) ? branch_of(c) : "main")
                   : wf_format(c->arena, "%s\n", commit)));
    WF_TRY(write_config(c));
    return wf_git_open(&c->repository, c->request->target, c->err);
}

/* Walks back level by level, and marks where the history is cut. */
static int write_shallow(checkout *c)
{
    const char *inherited = wf_text_at(c->request->snapshot, "shallow");
    WF_AUTO_BUF wf_buf boundary = {0};
    c->history = wf_map(c->arena);
    if (!c->request->depth || !c->result.commit)
        return *inherited ? put(c, "shallow", inherited) : WF_OK;
    wf_set_number(c->arena, c->history, c->result.commit, 1);
    for (size_t i = 0; i < wf_value_count(c->history); i++) {
        const char *hex = wf_value_key(c->history, i);
        double depth = wf_value_number(wf_value_at(c->history, i));
        git_oid id;
        WF_GIT(git_commit, commit);
        if (git_oid_fromstr(&id, hex) < 0 || git_commit_lookup(&commit, c->repository, &id) < 0)
            return wf_git_try(-1, c->err, "read the commit %s", hex);
        if (depth >= c->request->depth || strstr(inherited, hex)) {
            wf_buf_printf(&boundary, "%s\n", hex);
            continue;
        }
        for (unsigned parent = 0; parent < git_commit_parentcount(commit); parent++) {
            const char *next = wf_git_hex(c->arena, git_commit_parent_id(commit, parent));
            if (!wf_find(c->history, next))
                wf_set_number(c->arena, c->history, next, depth + 1);
        }
    }
    return boundary.len ? put(c, "shallow", wf_buf_keep(&boundary, c->arena)) : WF_OK;
}

/* The user's remote branches, and the local ones that the remote lacks, stand for the remote's. */
static int gather_refs(checkout *c, wf_value *refs)
{
    bool all = !c->request->depth;
    git_strarray names = {0};
    WF_TRY(open_source(c));
    WF_TRY(wf_git_try(git_reference_list(&names, c->source), c->err, "list the refs"));
    for (size_t i = 0; i < names.count; i++) {
        const char *name = wf_strdup(c->arena, names.strings[i]);
        bool local = wf_starts_with(name, "refs/heads/"), wanted;
        if (wf_starts_with(name, "refs/tags/")) {
            const char *commit = all ? NULL : wf_git_peel(c->arena, c->source, name);
            wanted = all || (commit && wf_find(c->history, commit) &&
                             (c->request->tags || wf_streq(name, c->result.ref)));
        } else {
            wanted = all && (local ||
                             (wf_starts_with(name, "refs/remotes/origin/") && !wf_ends_with(name, "/HEAD")));
        }
        const char *ours =
            local ? wf_format(c->arena, "refs/remotes/origin/%s", name + strlen("refs/heads/")) : name;
        git_oid id;
        if (wanted && (!local || !wf_find(refs, ours)) && git_reference_name_to_id(&id, c->source, name) == 0)
            wf_set_text(c->arena, refs, ours, wf_git_hex(c->arena, &id));
    }
    git_strarray_dispose(&names);
    return WF_OK;
}

static int write_refs(checkout *c)
{
    const char *ref = c->result.ref, *commit = c->result.commit;
    bool is_tag = ref && wf_starts_with(ref, "refs/tags/");
    wf_value *refs = wf_map(c->arena);
    if ((!c->request->depth || c->request->tags || is_tag) &&
        wf_is_folder(wf_text_at(c->request->snapshot, "borrowed")))
        WF_TRY(gather_refs(c, refs));
    if (branch_of(c))
        wf_set_text(c->arena, refs, wf_format(c->arena, "refs/remotes/origin/%s", branch_of(c)), commit);
    if (ref && wf_starts_with(ref, "refs/pull/"))
        wf_set_text(c->arena, refs, wf_format(c->arena, "refs/remotes/%s", ref + strlen("refs/")), commit);
    else if (ref && !wf_find(refs, ref))
        wf_set_text(c->arena, refs, ref, commit);
    WF_AUTO_BUF wf_buf packed = {0};
    WF_EACH(entry, refs) {
        int valid = 0;
        if (git_reference_name_is_valid(&valid, entry->key) < 0 || !valid)
            return wf_fail(c->err, WF_EINVAL, "'%s' is not a valid name for a ref", entry->key);
        wf_buf_printf(&packed, "%s %s\n", wf_value_text(entry->value), entry->key);
    }
    return packed.len ? put(c, "packed-refs", wf_buf_keep(&packed, c->arena)) : WF_OK;
}

/* In cone mode each line is a folder: all of it is wanted, and the files directly in the folders above it. */
static const char *sparse_patterns(wf_arena *arena, const wf_checkout *request)
{
    if (!request->cone)
        return request->sparse;
    WF_AUTO_BUF wf_buf above = {0};
    WF_AUTO_BUF wf_buf whole = {0};
    wf_value *parents = wf_array(arena);
    for (wf_span rest = wf_span_of(request->sparse), line; wf_split(&rest, '\n', &line);) {
        line = wf_trim(line);
        const char *folder = wf_path_resolve(arena, "/", wf_strndup(arena, line.ptr, line.len));
        if (strlen(folder) > 1)
            wf_buf_printf(&whole, "%s\n%s/**\n", folder, folder);
        while (strlen(folder = wf_path_parent(arena, folder)) > 1)
            wf_push(arena, parents, wf_string(arena, folder));
    }
    wf_sort_strings(parents);
    WF_EACH(parent, parents)
        wf_buf_printf(&above, "%s/\n!%s/*/\n", wf_value_text(parent->value), wf_value_text(parent->value));
    return wf_format(arena, "/*\n!/*/\n%s%s", wf_buf_keep(&above, arena), wf_buf_keep(&whole, arena));
}

static int copy_url(const git_config_entry *entry, void *config)
{
    bool is_url =
        wf_starts_with(entry->name, "submodule.") && wf_ends_with(entry->name, ".url") && entry->value;
    return is_url ? git_config_set_string(config, entry->name, entry->value) : 0;
}

static int check_out_submodules(checkout *c, const wf_value *commits)
{
    const wf_checkout *request = c->request;
    WF_GIT(git_config, declared);
    WF_GIT(git_config, config);
    if (git_config_open_ondisk(&declared, wf_path_join(c->arena, request->target, ".gitmodules")) < 0 ||
        git_config_open_ondisk(&config, wf_path_join(c->arena, c->git_folder, "config")) < 0 ||
        git_config_foreach(declared, copy_url, config) < 0)
        return wf_git_try(-1, c->err, "register the submodules");
    WF_EACH(entry, commits) {
        wf_checkout inner = {
            .snapshot = wf_value_get(wf_value_get(request->snapshot, "submodules"), entry->key),
            .target = wf_path_join(c->arena, request->target, entry->key),
            .ref = wf_value_text(entry->value),
            .depth = request->depth,
            .submodules = request->submodules == WF_ALL_SUBMODULES ? WF_ALL_SUBMODULES : WF_NO_SUBMODULES,
            .stop = request->stop};
        if (!inner.snapshot)
            return wf_fail(
                c->err, WF_ENOTFOUND,
                "the submodule %s is not checked out in %s; run `git submodule update --init --recursive` there",
                entry->key, wf_text_at(request->snapshot, "root"));
        wf_value *committed = c->result.with_changes ? NULL : wf_object_clone(c->arena, inner.snapshot);
        if (committed) { /* another commit of the parent gets none of the submodule's changes */
            wf_set(c->arena, committed, "commit", NULL);
            inner.snapshot = committed;
        }
        wf_checked_out result;
        if (wf_git_checkout(&result, c->arena, &inner, c->err) < 0)
            return wf_wrap(c->err, "submodule %s", entry->key);
        c->result.files += result.files;
    }
    return WF_OK;
}

static int find_tree(git_oid *out, checkout *c)
{
    WF_GIT(git_commit, commit);
    if (c->result.with_changes)
        return wf_git_try(git_oid_fromstr(out, wf_text_at(c->request->snapshot, "tree")), c->err,
                          "read the snapshot");
    if (git_oid_fromstr(out, c->result.commit) < 0 || git_commit_lookup(&commit, c->repository, out) < 0)
        return wf_git_try(-1, c->err, "read the commit %s", c->result.commit);
    *out = *git_commit_tree_id(commit);
    return WF_OK;
}

static int run_checkout(checkout *c)
{
    const wf_checkout *request = c->request;
    wf_tree_writer writer = {.target = request->target, .stop = request->stop};
    const char *sparse = request->sparse ? sparse_patterns(c->arena, request) : NULL;
    WF_TRY(wf_git_start(c->err));
    WF_TRY(choose_commit(c));
    WF_TRY(clear_target(c));
    if (wf_get_text(request->snapshot, "borrowed")) {
        WF_TRY(create_repository(c));
        WF_TRY(write_shallow(c));
        WF_TRY(write_refs(c));
        if (sparse)
            WF_TRY(put(c, "info/sparse-checkout", sparse));
        writer.index_path = wf_path_join(c->arena, c->git_folder, "index");
    } else {
        WF_GIT(git_odb, objects);
        WF_TRY(wf_git_open_objects(&objects, wf_text_at(request->snapshot, "objects"), NULL, c->err));
        WF_TRY(wf_git_try(git_repository_wrap_odb(&c->repository, objects), c->err, "read the snapshot"));
    }
    git_oid tree;
    WF_TRY(find_tree(&tree, c));
    writer.repository = c->repository;
    writer.sparse = sparse ? wf_ignore_add(c->arena, NULL, "", wf_span_of(sparse), false) : NULL;
    WF_TRY(wf_write_tree(&writer, c->arena, &tree, c->err));
    c->result.files = writer.files;
    if (request->submodules && wf_value_count(writer.submodules))
        WF_TRY(check_out_submodules(c, writer.submodules));
    return wf_arena_check(c->arena, c->err);
}

int wf_git_checkout(wf_checked_out *out, wf_arena *arena, const wf_checkout *request, wf_error *err)
{
    checkout c = {request, arena, err, .git_folder = wf_path_join(arena, request->target, ".git")};
    int status = run_checkout(&c);
    git_repository_free(c.source);
    git_repository_free(c.repository);
    c.result.with_changes &= wf_flag_at(request->snapshot, "dirty");
    *out = c.result;
    return status;
}
