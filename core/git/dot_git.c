/* A checkout's private .git, which borrows its objects. */
#include "git/checkout_parts.h"

static int put(wf_checkout_work *c, const char *name, const char *text)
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

static const char *branch_of(const wf_checkout_work *c)
{
    return c->result.ref && wf_starts_with(c->result.ref, "refs/heads/")
               ? c->result.ref + strlen("refs/heads/")
               : NULL;
}

const char *wf_checkout_origin(wf_arena *arena, const wf_value *snapshot)
{
    const char *origin = wf_get_text(snapshot, "origin");
    return origin && !strchr(origin, ':') ? wf_path_resolve(arena, wf_text_at(snapshot, "root"), origin)
                                          : origin;
}

static int write_config(wf_checkout_work *c)
{
    const wf_checkout *request = c->request;
    WF_AUTO_BUF wf_buf config = {0};
    wf_buf_printf(
        &config,
        "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n\tautocrlf = false\n%s",
        request->sparse ? "\tsparseCheckout = true\n" : "");
    /* A job's `git fetch` must not count on the history behind a mirror's refs. */
    if (wf_find(request->snapshot, "mirror") || wf_find(request->base, "mirror"))
        wf_buf_puts(&config, "\talternateRefsPrefixes = refs/none\n");
    wf_buf_puts(&config, "[gc]\n\tauto = 0\n");
    if (request->lfs)
        wf_buf_puts(&config,
                    "[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n\tsmudge = git-lfs smudge -- %f\n");
    const char *origin = wf_checkout_origin(c->arena, request->snapshot);
    if (origin)
        add_setting(&config, "[remote \"origin\"]\n\turl = ", origin,
                    "\n\tfetch = +refs/heads/*:refs/remotes/origin/*");
    if (origin && branch_of(c)) {
        add_setting(&config, "[branch ", branch_of(c), "]\n\tremote = origin");
        add_setting(&config, "\tmerge = ", c->result.ref, "");
    }
    return put(c, "config", wf_buf_keep(&config, c->arena));
}

int wf_dot_git_create(wf_checkout_work *c)
{
    static const char *const folders[] = {"objects/pack", "refs/heads", "refs/tags", "hooks", "info"};
    const wf_value *snapshot = c->request->snapshot;
    const char *const stores[] = {wf_text_at(snapshot, "objects"), wf_text_at(snapshot, "borrowed"),
                                  wf_text_at(c->request->base, "objects")};
    WF_AUTO_BUF wf_buf alternates = {0};
    for (size_t i = 0; i < WF_COUNT(stores); i++)
        if (wf_is_folder(stores[i]) && (!i || !wf_streq(stores[i], stores[0])))
            wf_buf_printf(&alternates, "%s\n", stores[i]);
    WF_TRY(put(c, "objects/info/alternates", wf_buf_keep(&alternates, c->arena)));
    for (size_t i = 0; i < WF_COUNT(folders); i++)
        WF_TRY(wf_make_folders(wf_path_join(c->arena, c->git_folder, folders[i]), 0777, c->err));
    WF_TRY(put(c, "HEAD",
               branch_of(c) || !c->result.commit
                   ? wf_format(c->arena, "ref: refs/heads/%s\n", branch_of(c) ? branch_of(c) : "main")
                   : wf_format(c->arena, "%s\n", c->result.commit)));
    WF_TRY(write_config(c));
    return wf_git_open(&c->repository, c->request->scratch, c->err);
}

static bool is_whole(const wf_checkout *request)
{
    return !request->depth || request->depth == WF_WHOLE_HISTORY;
}

/* Walks back level by level, and marks where the history is cut. `history` gets the commits as keys. */
static int write_shallow(wf_checkout_work *c, wf_value *history)
{
    const char *inherited = wf_format(c->arena, "%s%s", wf_text_at(c->request->snapshot, "shallow"),
                                      wf_text_at(c->request->base, "shallow"));
    WF_AUTO_BUF wf_buf boundary = {0};
    if (is_whole(c->request) || !c->result.commit)
        return *inherited ? put(c, "shallow", inherited) : WF_OK;
    wf_set_number(c->arena, history, c->result.commit, 1);
    for (size_t i = 0; i < wf_value_count(history); i++) {
        const char *hex = wf_value_key(history, i);
        double depth = wf_value_number(wf_value_at(history, i));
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
            if (!wf_find(history, next))
                wf_set_number(c->arena, history, next, depth + 1);
        }
    }
    return boundary.len ? put(c, "shallow", wf_buf_keep(&boundary, c->arena)) : WF_OK;
}

/* The user's remote branches, and the local ones that the remote lacks, stand for the remote's. */
static int list_own_refs(wf_checkout_work *c, wf_value *refs)
{
    static const char remote[] = "refs/remotes/origin/";
    WF_GIT(git_repository, source);
    git_strarray names = {0};
    WF_TRY(wf_git_open(&source, wf_text_at(c->request->snapshot, "root"), c->err));
    WF_TRY(wf_git_try(git_reference_list(&names, source), c->err, "list the refs"));
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.strings[i];
        bool tracks = wf_starts_with(name, remote) && !wf_ends_with(name, "/HEAD");
        const char *theirs =
            tracks ? wf_format(c->arena, "refs/heads/%s", name + strlen(remote)) : wf_strdup(c->arena, name);
        git_oid id;
        if ((tracks || !wf_find(refs, theirs)) && git_reference_name_to_id(&id, source, name) == 0)
            wf_set_text(c->arena, refs, theirs, wf_git_hex(c->arena, &id));
    }
    git_strarray_dispose(&names);
    return WF_OK;
}

static int gather_refs(wf_checkout_work *c, wf_value *refs, const wf_value *history)
{
    const wf_checkout *request = c->request;
    wf_value *remote = wf_map(c->arena);
    wf_extend(c->arena, remote, wf_value_get(request->snapshot, "refs"));
    if (wf_is_folder(wf_text_at(request->snapshot, "borrowed")))
        WF_TRY(list_own_refs(c, remote));
    WF_EACH(entry, remote) {
        if (!request->depth && wf_starts_with(entry->key, "refs/heads/"))
            wf_set(c->arena, refs,
                   wf_format(c->arena, "refs/remotes/origin/%s", entry->key + strlen("refs/heads/")),
                   entry->value);
        if (!wf_starts_with(entry->key, "refs/tags/") ||
            (request->depth && !request->tags && !wf_streq(entry->key, c->result.ref)))
            continue;
        const char *commit =
            is_whole(request) ? NULL : wf_git_peel_id(c->arena, c->repository, wf_value_text(entry->value));
        if (is_whole(request) || (commit && wf_find(history, commit)))
            wf_set(c->arena, refs, entry->key, entry->value);
    }
    return WF_OK;
}

static int write_refs(wf_checkout_work *c, const wf_value *history)
{
    const char *ref = c->result.ref, *commit = branch_of(c) ? c->result.commit : c->unmerged;
    bool is_tag = ref && wf_starts_with(ref, "refs/tags/");
    wf_value *refs = wf_map(c->arena);
    if (!c->request->depth || c->request->tags || is_tag)
        WF_TRY(gather_refs(c, refs, history));
    if (branch_of(c))
        wf_set_text(c->arena, refs, wf_format(c->arena, "refs/remotes/origin/%s", branch_of(c)), c->unmerged);
    if (ref && wf_starts_with(ref, "refs/pull/"))
        wf_set_text(c->arena, refs, wf_format(c->arena, "refs/remotes/%s", ref + strlen("refs/")),
                    c->result.commit);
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

int wf_dot_git_finish(wf_checkout_work *c, const char *sparse)
{
    wf_value *history = wf_map(c->arena);
    if (!branch_of(c) && c->result.commit != c->unmerged)
        WF_TRY(put(c, "HEAD", wf_format(c->arena, "%s\n", c->result.commit)));
    WF_TRY(write_shallow(c, history));
    WF_TRY(write_refs(c, history));
    return sparse ? put(c, "info/sparse-checkout", sparse) : WF_OK;
}
