/* Writes a checkout's private .git. It borrows its objects until checkout_objects.c has copied them. */
#include "git/checkout_parts.h"

#include "git/ref_name.h"

static int write_git_file(wf_checkout_work *work, const char *name, const char *text)
{
    const char *path = wf_path_join(work->arena, work->git_folder, name);
    WF_TRY(wf_arena_check(work->arena, work->err));
    if (strchr(name, '/'))
        WF_TRY(wf_make_folders(wf_path_parent(work->arena, path), 0777, work->err));
    return wf_write_file(path, wf_span_of(text), work->err);
}

/* Adds a line of git's configuration, with `value` quoted between `before` and `after`. */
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

const char *wf_checkout_origin(wf_arena *arena, const wf_value *snapshot)
{
    const char *origin = wf_get_text(snapshot, "origin");
    if (!origin || strchr(origin, ':'))
        return origin;
    return wf_path_resolve(arena, wf_text_at(snapshot, "root"), origin);
}

static int write_config(wf_checkout_work *work)
{
    const wf_checkout *request = work->request;
    WF_AUTO_BUF wf_buf config = {0};
    wf_buf_puts(
        &config,
        "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n\tautocrlf = false\n");
    if (request->sparse)
        wf_buf_puts(&config, "\tsparseCheckout = true\n");
    wf_buf_puts(&config, "[gc]\n\tauto = 0\n");
    if (request->lfs)
        wf_buf_puts(&config,
                    "[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n\tsmudge = git-lfs smudge -- %f\n");
    const char *origin = wf_checkout_origin(work->arena, request->snapshot);
    if (origin)
        add_setting(&config, "[remote \"origin\"]\n\turl = ", origin,
                    "\n\tfetch = +refs/heads/*:refs/remotes/origin/*");
    const char *branch = wf_git_branch_name(work->result.ref);
    if (origin && branch) {
        add_setting(&config, "[branch ", branch, "]\n\tremote = origin");
        add_setting(&config, "\tmerge = ", work->result.ref, "");
    }
    return write_git_file(work, "config", wf_buf_keep(&config, work->arena));
}

static const char *head_text(const wf_checkout_work *work)
{
    const char *branch = wf_git_branch_name(work->result.ref);
    if (branch)
        return wf_format(work->arena, "ref: refs/heads/%s\n", branch);
    if (!work->result.commit)
        return "ref: refs/heads/main\n";
    return wf_format(work->arena, "%s\n", work->result.commit);
}

int wf_dot_git_create(wf_checkout_work *work)
{
    static const char *const folders[] = {"objects/pack", "refs/heads", "refs/tags", "hooks", "info"};
    const wf_value *snapshot = work->request->snapshot;
    const char *const stores[] = {wf_text_at(snapshot, "objects"), wf_text_at(snapshot, "borrowed"),
                                  wf_text_at(work->request->base, "objects")};
    wf_value *present = wf_map(work->arena);
    for (size_t i = 0; i < WF_COUNT(stores); i++)
        if (wf_is_folder(stores[i]))
            wf_set(work->arena, present, stores[i], NULL);
    work->stores = present;
    WF_AUTO_BUF wf_buf alternates = {0};
    WF_EACH(store, present)
        wf_buf_printf(&alternates, "%s\n", store->key);
    WF_TRY(write_git_file(work, "objects/info/alternates", wf_buf_keep(&alternates, work->arena)));
    for (size_t i = 0; i < WF_COUNT(folders); i++)
        WF_TRY(wf_make_folders(wf_path_join(work->arena, work->git_folder, folders[i]), 0777, work->err));
    WF_TRY(write_git_file(work, "HEAD", head_text(work)));
    WF_TRY(write_config(work));
    return wf_git_open(&work->repository, work->request->scratch, work->err);
}

static bool has_whole_history(const wf_checkout *request)
{
    return !request->depth || request->depth == WF_WHOLE_HISTORY;
}

/* Walks back level by level, and sets work->shallow to where the history is cut. `history` gets the commits
 * as keys. */
static int cut_history(wf_checkout_work *work, wf_value *history)
{
    const char *inherited = wf_format(work->arena, "%s%s", wf_text_at(work->request->snapshot, "shallow"),
                                      wf_text_at(work->request->base, "shallow"));
    work->shallow = inherited;
    if (has_whole_history(work->request) || !work->result.commit)
        return WF_OK;
    WF_AUTO_BUF wf_buf boundary = {0};
    wf_set_number(work->arena, history, work->result.commit, 1);
    for (size_t i = 0; i < wf_value_count(history); i++) {
        const char *hex = wf_value_key(history, i);
        double depth = wf_value_number(wf_value_at(history, i));
        git_oid id;
        WF_GIT(git_commit, commit);
        if (git_oid_fromstr(&id, hex) < 0 || git_commit_lookup(&commit, work->repository, &id) < 0)
            return wf_git_try(-1, work->err, "read the commit %s", hex);
        if (depth >= work->request->depth || strstr(inherited, hex)) {
            wf_buf_printf(&boundary, "%s\n", hex);
            continue;
        }
        for (unsigned parent = 0; parent < git_commit_parentcount(commit); parent++) {
            const char *next = wf_git_hex(work->arena, git_commit_parent_id(commit, parent));
            if (!wf_find(history, next))
                wf_set_number(work->arena, history, next, depth + 1);
        }
    }
    /* A ref still leads to the commit before a merge, which may lie past the depth. */
    if (!wf_find(history, work->unmerged))
        wf_buf_printf(&boundary, "%s\n", work->unmerged);
    work->shallow = wf_buf_keep(&boundary, work->arena);
    return WF_OK;
}

/* Adds the user's refs under the names that the remote would have. The user's remote branches, and the local
 * ones that the remote lacks, stand for the remote's. */
static int list_own_refs(wf_checkout_work *work, wf_value *refs)
{
    static const char remote[] = "refs/remotes/origin/";
    WF_GIT(git_repository, source);
    git_strarray names = {0};
    WF_TRY(wf_git_open(&source, wf_text_at(work->request->snapshot, "root"), work->err));
    WF_TRY(wf_git_try(git_reference_list(&names, source), work->err, "list the refs"));
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.strings[i];
        bool tracks = wf_starts_with(name, remote) && !wf_ends_with(name, "/HEAD");
        const char *remote_name;
        if (tracks)
            remote_name = wf_format(work->arena, "refs/heads/%s", name + strlen(remote));
        else
            remote_name = wf_strdup(work->arena, name);
        git_oid id;
        if ((tracks || !wf_find(refs, remote_name)) && git_reference_name_to_id(&id, source, name) == 0)
            wf_set_text(work->arena, refs, remote_name, wf_git_hex(work->arena, &id));
    }
    git_strarray_dispose(&names);
    return WF_OK;
}

/* Whether the checkout gets a tag: it must be asked for, and lead to a commit that the checkout has. */
static bool wants_tag(const wf_checkout_work *work, const char *ref, const char *id, const wf_value *history)
{
    const wf_checkout *request = work->request;
    if (request->depth && !request->tags && !wf_streq(ref, work->result.ref))
        return false;
    if (has_whole_history(request))
        return true;
    const char *commit = wf_git_peel_id(work->arena, work->repository, id);
    return commit && wf_find(history, commit);
}

/* Adds the remote's branches and tags that the checkout gets. */
static int gather_refs(wf_checkout_work *work, wf_value *refs, const wf_value *history)
{
    const wf_checkout *request = work->request;
    wf_value *remote = wf_map(work->arena);
    wf_extend(work->arena, remote, wf_value_get(request->snapshot, "refs"));
    if (wf_is_folder(wf_text_at(request->snapshot, "borrowed")))
        WF_TRY(list_own_refs(work, remote));
    WF_EACH(entry, remote) {
        const char *branch = wf_git_branch_name(entry->key);
        if (branch && !request->depth)
            wf_set(work->arena, refs, wf_format(work->arena, "refs/remotes/origin/%s", branch), entry->value);
        if (wf_starts_with(entry->key, "refs/tags/") &&
            wants_tag(work, entry->key, wf_value_text(entry->value), history))
            wf_set(work->arena, refs, entry->key, entry->value);
    }
    return WF_OK;
}

static int write_refs(wf_checkout_work *work, const wf_value *history)
{
    const char *ref = work->result.ref;
    const char *branch = wf_git_branch_name(ref);
    const char *commit = branch ? work->result.commit : work->unmerged;
    bool is_tag = ref && wf_starts_with(ref, "refs/tags/");
    wf_value *refs = wf_map(work->arena);
    if (!work->request->depth || work->request->tags || is_tag)
        WF_TRY(gather_refs(work, refs, history));
    if (branch)
        wf_set_text(work->arena, refs, wf_format(work->arena, "refs/remotes/origin/%s", branch),
                    work->unmerged);
    if (ref && wf_starts_with(ref, "refs/pull/"))
        wf_set_text(work->arena, refs, wf_format(work->arena, "refs/remotes/%s", ref + strlen("refs/")),
                    work->result.commit);
    else if (ref && !wf_find(refs, ref))
        wf_set_text(work->arena, refs, ref, commit);
    WF_AUTO_BUF wf_buf packed = {0};
    WF_EACH(entry, refs) {
        int valid = 0;
        if (git_reference_name_is_valid(&valid, entry->key) < 0 || !valid)
            return wf_fail(work->err, WF_EINVAL, "'%s' is not a valid name for a ref", entry->key);
        wf_buf_printf(&packed, "%s %s\n", wf_value_text(entry->value), entry->key);
    }
    work->refs = wf_buf_keep(&packed, work->arena);
    if (!packed.len)
        return WF_OK;
    return write_git_file(work, "packed-refs", work->refs);
}

int wf_dot_git_finish(wf_checkout_work *work, const char *sparse)
{
    wf_value *history = wf_map(work->arena);
    if (!wf_git_branch_name(work->result.ref) && work->result.commit != work->unmerged)
        WF_TRY(write_git_file(work, "HEAD", wf_format(work->arena, "%s\n", work->result.commit)));
    WF_TRY(cut_history(work, history));
    if (*work->shallow)
        WF_TRY(write_git_file(work, "shallow", work->shallow));
    WF_TRY(write_refs(work, history));
    if (!sparse)
        return WF_OK;
    return write_git_file(work, "info/sparse-checkout", sparse);
}
