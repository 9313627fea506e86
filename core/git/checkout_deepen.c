/* Gets the history that a checkout wants and its source lacks, as a shallow clone or a bundle does. */
#include "git/checkout_parts.h"

#include "git/ref_name.h"

/* Walks back from the commits in `tips`, as far as the checkout's depth. Gives those at which the source ends
 * before that, each with the list of its parents. */
static const wf_value *find_edges(const wf_checkout_work *work, const wf_value *tips)
{
    wf_arena *arena = work->arena;
    unsigned wanted = work->request->depth ? work->request->depth : WF_WHOLE_HISTORY;
    wf_value *edges = wf_map(arena);
    wf_value *depths = wf_map(arena);
    wf_extend(arena, depths, tips);
    for (size_t i = 0; *work->shallow && i < wf_value_count(depths); i++) {
        const char *hex = wf_value_key(depths, i);
        double depth = wf_value_number(wf_value_at(depths, i));
        WF_GIT(git_commit, commit);
        wf_error unreadable; /* copying the objects reports it */
        if (depth >= wanted || wf_git_find_commit(&commit, work->repository, hex, &unreadable) < 0)
            continue;
        wf_value *parents = strstr(work->shallow, hex) ? wf_array(arena) : NULL;
        for (unsigned n = 0; n < git_commit_parentcount(commit); n++) {
            const char *parent = wf_git_hex(arena, git_commit_parent_id(commit, n));
            if (parents)
                wf_push(arena, parents, wf_string(arena, parent));
            else if (!wf_find(depths, parent))
                wf_set_number(arena, depths, parent, depth + 1);
        }
        if (wf_value_count(parents))
            wf_set(arena, edges, hex, parents);
    }
    return edges;
}

/* Adds a mirror's edges to work->shallow, and takes out those that have been passed. */
static void update_edges(wf_checkout_work *work, const char *mirrors_edges)
{
    WF_AUTO_BUF wf_buf kept = {0};
    const char *all = wf_format(work->arena, "%s\n%s", work->shallow, mirrors_edges);
    for (wf_span rest = wf_span_of(all), line; wf_split(&rest, '\n', &line);) {
        const char *commit = wf_strndup(work->arena, line.ptr, line.len);
        if (!wf_find(work->passed_edges, commit) && !strstr(wf_buf_text(&kept), commit))
            wf_buf_printf(&kept, "%s\n", commit);
    }
    work->shallow = wf_buf_keep(&kept, work->arena);
}

/* Gets all that comes before an edge. Adds the refs that come with it to `remote`, under those that it has.
 */
static int get_past_edge(wf_checkout_work *work, wf_value *remote, const wf_entry *edge)
{
    const wf_checkout *request = work->request;
    const wf_value *found = NULL;
    WF_EACH(parent, edge->value) {
        WF_TRY(request->supplier->history(&found, request->supplier->user, request->snapshot,
                                          wf_value_text(parent->value), !request->depth || request->tags,
                                          work->err));
        WF_TRY(wf_dot_git_borrow(work, wf_text_at(found, "objects")));
        WF_EACH(ref, wf_value_get(found, "refs")) {
            if (wf_git_is_branch_or_tag(ref->key) && !wf_find(remote, ref->key))
                wf_set(work->arena, remote, ref->key, ref->value);
        }
    }
    wf_set(work->arena, work->passed_edges, edge->key, NULL);
    update_edges(work, wf_text_at(found, "shallow"));
    return WF_OK;
}

int wf_checkout_deepen(bool *has_grown, wf_checkout_work *work, wf_value *remote, const wf_value *tips)
{
    *has_grown = false;
    if (!work->request->supplier || work->result.short_history)
        return WF_OK;
    if (!work->passed_edges)
        work->passed_edges = wf_map(work->arena);
    const wf_value *edges = find_edges(work, tips);
    WF_EACH(edge, edges) {
        int status = get_past_edge(work, remote, edge);
        if (status == WF_ESTOPPED || status == WF_ENOMEM)
            return status;
        if (status < 0) {
            work->result.short_history =
                wf_format(work->arena, "the commits before %.12s could not be fetched (%s)", edge->key,
                          work->err->message);
            break;
        }
        *has_grown = true;
    }
    return wf_arena_check(work->arena, work->err);
}
