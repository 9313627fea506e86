#include "git/origin.h"

#include "git/object_list.h"
#include "git/ref_name.h"
#include "git/snapshot.h"

WF_GIT_CLEANUP(git_reference_iterator)

const char *wf_git_origin_url(wf_arena *arena, const wf_value *github)
{
    return wf_format(arena, "%s/%s", wf_text_at(github, "server_url"), wf_text_at(github, "repository"));
}

const char *wf_git_users_remote(wf_arena *arena, const wf_value *snapshot)
{
    const char *origin = wf_get_text(snapshot, "origin");
    if (!origin || strchr(origin, ':'))
        return origin;
    return wf_path_resolve(arena, wf_text_at(snapshot, "root"), origin);
}

const wf_value *wf_git_uncommitted(wf_arena *arena, const wf_value *snapshot)
{
    wf_value *ids = wf_array(arena);
    if (wf_flag_at(snapshot, "dirty"))
        wf_extend(arena, ids, wf_pick(arena, snapshot, "tip merge"));
    WF_EACH(submodule, wf_value_get(snapshot, "submodules"))
        wf_extend(arena, ids, wf_git_uncommitted(arena, submodule->value));
    return ids;
}

/* Sets a ref whose name has come from a payload, and so may be none that git accepts. */
static void set_ref(wf_arena *arena, wf_value *refs, const char *name, const char *commit)
{
    if (wf_starts_with(name, "refs/") && wf_git_is_ref_name(name))
        wf_set_text(arena, refs, name, commit);
}

static void add_pull_request_refs(wf_arena *arena, wf_value *refs, const wf_value *snapshot,
                                  const wf_value *pull)
{
    const char *number = wf_to_text(arena, wf_value_get(pull, "number"));
    const char *tip = wf_snapshot_tip(snapshot);
    set_ref(arena, refs, wf_format(arena, "refs/pull/%s/head", number), tip);
    set_ref(arena, refs, wf_format(arena, "refs/pull/%s/merge", number), wf_get_text(snapshot, "merge"));
    set_ref(arena, refs, wf_format(arena, "refs/heads/%s", wf_value_text(wf_dig(pull, "head.ref"))), tip);
    /* Where head and base are one branch, a comparison with the base must still show the change. */
    set_ref(arena, refs, wf_format(arena, "refs/heads/%s", wf_value_text(wf_dig(pull, "base.ref"))),
            wf_get_text(snapshot, "base"));
}

const wf_value *wf_git_run_refs(wf_arena *arena, const wf_value *snapshot, const wf_value *github)
{
    wf_value *refs = wf_map(arena);
    const wf_value *pull = wf_dig(github, "event.pull_request");
    if (wf_git_branch_name(wf_get_text(snapshot, "ref")))
        set_ref(arena, refs, wf_text_at(snapshot, "ref"), wf_snapshot_tip(snapshot));
    /* A run that came from GitHub may have a pull request of which the snapshot knows nothing. */
    if (pull && (wf_find(snapshot, "base") ||
                 wf_streq(wf_value_text(wf_dig(pull, "head.sha")), wf_get_text(snapshot, "commit"))))
        add_pull_request_refs(arena, refs, snapshot, pull);
    set_ref(arena, refs, wf_text_at(github, "ref"), wf_snapshot_sha(snapshot));
    return refs;
}

/* The refs so far. git cannot have both a ref and others below its name, so the first of those wins. */
typedef struct ref_list {
    wf_arena *arena;
    wf_value *ids;     /* name -> object */
    wf_value *folders; /* the names that have refs below them, as keys */
} ref_list;

static void add_ref(ref_list *list, const char *name, const char *id)
{
    if (wf_find(list->ids, name) || wf_find(list->folders, name))
        return;
    const char *folder = wf_path_parent(list->arena, name);
    for (const char *above = folder; strchr(above, '/'); above = wf_path_parent(list->arena, above))
        if (wf_find(list->ids, above))
            return;
    for (; strchr(folder, '/') && !wf_find(list->folders, folder);
         folder = wf_path_parent(list->arena, folder))
        wf_set(list->arena, list->folders, folder, NULL);
    wf_set_text(list->arena, list->ids, name, id);
}

/* Adds the repository's refs whose names start with `from`, with `to` in its place. */
static int add_refs_under(ref_list *list, git_repository *repository, const char *from, const char *to,
                          wf_error *err)
{
    WF_GIT(git_reference_iterator, refs);
    WF_GIT(git_odb, objects);
    int status = git_repository_odb(&objects, repository);
    if (status == 0)
        status = git_reference_iterator_glob_new(&refs, repository, wf_format(list->arena, "%s*", from));
    while (status == 0) {
        WF_GIT(git_reference, ref);
        status = git_reference_next(&ref, refs);
        if (status < 0 || !git_reference_target(ref) || !wf_starts_with(git_reference_name(ref), from))
            continue;
        if (git_odb_exists(objects, git_reference_target(ref)))
            add_ref(list, wf_format(list->arena, "%s%s", to, git_reference_name(ref) + strlen(from)),
                    wf_git_hex(list->arena, git_reference_target(ref)));
    }
    if (status == GIT_ITEROVER)
        return WF_OK;
    return wf_git_try(status, err, "list the refs");
}

/* Adds the run's refs. An annotated tag stays what it is, if it leads to the commit that the run has for it.
 * `repository` may be NULL. */
static void add_run_refs(ref_list *list, git_repository *repository, const wf_value *refs)
{
    WF_EACH(ref, refs) {
        const char *name = ref->key;
        const char *id = wf_value_text(ref->value);
        git_oid own;
        if (repository && git_reference_name_to_id(&own, repository, name) == 0 &&
            wf_streq(wf_git_peel(list->arena, repository, name), id))
            id = wf_git_hex(list->arena, &own);
        add_ref(list, name, id);
    }
}

static const wf_value *sorted_by_key(wf_arena *arena, const wf_value *map)
{
    wf_value *keys = wf_array(arena);
    wf_value *sorted = wf_map(arena);
    WF_EACH(entry, map)
        wf_push(arena, keys, wf_string(arena, entry->key));
    wf_sort_strings(keys);
    WF_EACH(key, keys)
        wf_set(arena, sorted, wf_value_text(key->value), wf_value_get(map, wf_value_text(key->value)));
    return sorted;
}

static int list_refs(const wf_value **out, wf_arena *arena, const wf_value *snapshot, const wf_value *github,
                     wf_error *err)
{
    ref_list list = {.arena = arena, .ids = wf_map(arena), .folders = wf_map(arena)};
    WF_GIT(git_repository, repository);
    if (wf_is_folder(wf_text_at(snapshot, "borrowed")))
        WF_TRY(wf_git_open(&repository, wf_text_at(snapshot, "root"), err));
    add_run_refs(&list, repository, wf_git_run_refs(arena, snapshot, github));
    if (repository) {
        const char *tracking = wf_format(arena, "refs/remotes/%s/", wf_git_main_remote(arena, repository));
        WF_TRY(add_refs_under(&list, repository, tracking, "refs/heads/", err));
        WF_TRY(add_refs_under(&list, repository, "refs/heads/", "refs/heads/", err));
        WF_TRY(add_refs_under(&list, repository, "refs/tags/", "refs/tags/", err));
    }
    *out = sorted_by_key(arena, list.ids);
    return WF_OK;
}

int wf_git_copy_refs(const wf_value **out, wf_arena *arena, const char *copy, wf_error *err)
{
    ref_list list = {.arena = arena, .ids = wf_map(arena), .folders = wf_map(arena)};
    WF_GIT(git_repository, repository);
    WF_TRY(wf_git_open(&repository, copy, err));
    WF_TRY(add_refs_under(&list, repository, "refs/", "refs/", err));
    *out = sorted_by_key(arena, list.ids);
    return wf_arena_check(arena, err);
}

int wf_git_origin(const wf_value **out, wf_arena *arena, const wf_value *snapshot, const wf_value *github,
                  wf_error *err)
{
    const wf_value *refs = NULL;
    WF_TRY(list_refs(&refs, arena, snapshot, github, err));
    const char *borrowed = wf_text_at(snapshot, "borrowed");
    wf_value *objects = wf_array(arena);
    wf_push(arena, objects, wf_value_get(snapshot, "objects"));
    if (wf_is_folder(borrowed) && !wf_streq(borrowed, wf_text_at(snapshot, "objects")))
        wf_push(arena, objects, wf_string(arena, borrowed));

    wf_value *origin = wf_object(arena);
    wf_set_text(arena, origin, "url", wf_git_origin_url(arena, github));
    wf_set_text(arena, origin, "default_branch",
                wf_value_text(wf_dig(github, "event.repository.default_branch")));
    wf_set(arena, origin, "refs", refs);
    wf_set(arena, origin, "objects", objects);
    wf_set_text(arena, origin, "shallow", wf_text_at(snapshot, "shallow"));
    wf_set(arena, origin, "uncommitted", wf_git_uncommitted(arena, snapshot));
    *out = origin;
    return wf_arena_check(arena, err);
}

int wf_git_complete_origin(const wf_value *snapshot, const wf_value *github, const wf_promisor *promisor,
                           bool history, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf roots = {0};
    WF_GIT(git_repository, repository);
    const wf_value *refs = NULL;
    WF_TRY(list_refs(&refs, &arena, snapshot, github, err));
    WF_EACH(ref, refs) {
        if (history || !wf_starts_with(ref->key, "refs/tags/"))
            wf_buf_printf(&roots, "%s\n", wf_value_text(ref->value));
    }
    WF_TRY(wf_buf_check(&roots, err));
    WF_TRY(wf_git_open_store(&repository, wf_text_at(snapshot, "objects"), wf_get_text(snapshot, "borrowed"),
                             err));
    WF_AUTO_OBJECT_LIST wf_object_list objects = {0};
    wf_object_walk walk = {.repository = repository,
                           .shallow = history ? wf_text_at(snapshot, "shallow") : wf_buf_text(&roots),
                           .may_lack = true,
                           .promisor = promisor};
    return wf_list_objects(&objects, &walk, wf_buf_text(&roots), err);
}
