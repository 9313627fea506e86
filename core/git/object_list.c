#include "git/object_list.h"

#include <stdlib.h>

enum { FIRST_SLOTS = 256 };

void wf_object_list_free(wf_object_list *list)
{
    free(list->items);
    free(list->slots);
    *list = (wf_object_list){0};
}

/* Gives the slot that has the id, or the free one where it belongs. */
static uint32_t *slot_for(const wf_object_list *list, const git_oid *id)
{
    size_t at;
    memcpy(&at, id->id, sizeof at);
    for (;; at++) {
        uint32_t *slot = &list->slots[at & (list->slot_count - 1)];
        if (!*slot || git_oid_equal(&list->items[*slot - 1].id, id))
            return slot;
    }
}

size_t wf_object_list_find(const wf_object_list *list, const git_oid *id)
{
    return list->count ? *slot_for(list, id) : 0;
}

/* Doubles the room. The table stays at most half full. */
static bool grow(wf_object_list *list)
{
    size_t slot_count = WF_MAX(list->slot_count * 2, (size_t)FIRST_SLOTS);
    wf_listed_object *items = reallocarray(list->items, slot_count / 2, sizeof *items);
    if (!items)
        return false;
    list->items = items;
    uint32_t *slots = calloc(slot_count, sizeof *slots);
    if (!slots)
        return false;
    free(list->slots);
    list->slots = slots;
    list->slot_count = slot_count;
    for (size_t i = 0; i < list->count; i++)
        *slot_for(list, &items[i].id) = (uint32_t)i + 1;
    return true;
}

void wf_object_list_add(wf_object_list *list, const git_oid *id, git_object_t type)
{
    if (list->failed || wf_object_list_find(list, id))
        return;
    if (list->count == list->slot_count / 2 && !grow(list)) {
        list->failed = true;
        return;
    }
    list->items[list->count++] = (wf_listed_object){.id = *id, .type = type};
    *slot_for(list, id) = (uint32_t)list->count;
}

void wf_object_list_add_lines(wf_object_list *list, const char *text)
{
    for (wf_span rest = wf_span_of(text), line; wf_split(&rest, '\n', &line);) {
        git_oid id;
        if (line.len >= GIT_OID_HEXSZ && git_oid_fromstrn(&id, line.ptr, GIT_OID_HEXSZ) == 0)
            wf_object_list_add(list, &id, GIT_OBJECT_ANY);
    }
}

void wf_object_list_write(wf_buf *out, const wf_object_list *list)
{
    char hex[GIT_OID_HEXSZ + 1];
    for (size_t i = 0; i < list->count; i++)
        wf_buf_printf(out, "%s\n", git_oid_tostr(hex, sizeof hex, &list->items[i].id));
}

static void add_from_commit(wf_object_list *list, const git_commit *commit, const wf_object_list *shallow)
{
    wf_object_list_add(list, git_commit_tree_id(commit), GIT_OBJECT_TREE);
    if (wf_object_list_find(shallow, git_commit_id(commit)))
        return;
    for (unsigned i = 0; i < git_commit_parentcount(commit); i++)
        wf_object_list_add(list, git_commit_parent_id(commit, i), GIT_OBJECT_COMMIT);
}

static void add_from_tree(wf_object_list *list, const git_tree *tree)
{
    for (size_t i = 0; i < git_tree_entrycount(tree); i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(tree, i);
        if (git_tree_entry_type(entry) != GIT_OBJECT_COMMIT) /* a submodule's */
            wf_object_list_add(list, git_tree_entry_id(entry), git_tree_entry_type(entry));
    }
}

/* One call of wf_list_objects. */
typedef struct walk_state {
    wf_object_walk *walk;
    git_odb *objects;
    wf_object_list *found;
    wf_object_list shallow, seen;
    wf_object_list lacking; /* those that the promisor has not been asked for yet */
    wf_error *err;
} walk_state;

/* Adds the objects that one names to those that are seen. Returns libgit2's status. */
static int add_named_by(walk_state *state, wf_listed_object item)
{
    WF_GIT(git_object, object);
    size_t size;
    if (item.type == GIT_OBJECT_ANY && git_odb_read_header(&size, &item.type, state->objects, &item.id) < 0)
        return -1;
    if (item.type == GIT_OBJECT_BLOB)
        return 0;
    int status = git_object_lookup(&object, state->walk->repository, &item.id, item.type);
    if (status < 0)
        return status;
    if (item.type == GIT_OBJECT_COMMIT)
        add_from_commit(&state->seen, (const git_commit *)object, &state->shallow);
    else if (item.type == GIT_OBJECT_TREE)
        add_from_tree(&state->seen, (const git_tree *)object);
    else
        wf_object_list_add(&state->seen, git_tag_target_id((const git_tag *)object), GIT_OBJECT_ANY);
    return 0;
}

/* Whether the walk may go without an object, and must. git_odb_exists would list the packs again after every
 * miss. */
static bool is_lacking(const walk_state *state, const git_oid *id)
{
    return state->walk->may_lack && git_odb_exists_ext(state->objects, id, GIT_ODB_LOOKUP_NO_REFRESH) != 1;
}

static int visit(walk_state *state, wf_listed_object item)
{
    wf_object_list_add(state->found, &item.id, item.type);
    return wf_git_try(add_named_by(state, item), state->err, "read the history");
}

/* Asks the promisor for the objects that are lacking, and visits those that have come. */
static int fetch_lacking(walk_state *state)
{
    const wf_promisor *promisor = state->walk->promisor;
    if (promisor) {
        WF_AUTO_BUF wf_buf ids = {0};
        wf_object_list_write(&ids, &state->lacking);
        WF_TRY(wf_buf_check(&ids, state->err));
        WF_TRY(promisor->fetch(promisor->user, wf_buf_text(&ids), state->err));
        WF_TRY(wf_git_try(git_odb_refresh(state->objects), state->err, "open the objects"));
    }
    for (size_t i = 0; i < state->lacking.count; i++) {
        if (is_lacking(state, &state->lacking.items[i].id))
            state->walk->lacking++;
        else
            WF_TRY(visit(state, state->lacking.items[i]));
    }
    wf_object_list_free(&state->lacking);
    return WF_OK;
}

static int visit_all(walk_state *state)
{
    for (size_t i = 0; i < state->seen.count && !state->shallow.failed && !state->lacking.failed; i++) {
        wf_listed_object item = state->seen.items[i];
        WF_TRY(wf_stop_fail(state->walk->stop, state->err));
        if (is_lacking(state, &item.id))
            wf_object_list_add(&state->lacking, &item.id, item.type);
        else
            WF_TRY(visit(state, item));
        if (i + 1 == state->seen.count && state->lacking.count && !state->lacking.failed)
            WF_TRY(fetch_lacking(state));
    }
    if (state->shallow.failed || state->seen.failed || state->lacking.failed || state->found->failed)
        return wf_fail(state->err, WF_ENOMEM, "cannot list the objects: out of memory");
    return WF_OK;
}

int wf_list_objects(wf_object_list *out, wf_object_walk *walk, const char *roots, wf_error *err)
{
    WF_GIT(git_odb, objects);
    if (git_repository_odb(&objects, walk->repository) < 0 || git_odb_refresh(objects) < 0)
        return wf_git_try(-1, err, "open the objects");
    walk_state state = {.walk = walk, .objects = objects, .found = out, .err = err};
    wf_object_list_add_lines(&state.shallow, walk->shallow);
    wf_object_list_add_lines(&state.seen, roots);
    int status = visit_all(&state);
    wf_object_list_free(&state.shallow);
    wf_object_list_free(&state.seen);
    wf_object_list_free(&state.lacking);
    return status;
}

int wf_git_complete_files(git_repository *repository, const wf_promisor *promisor, const char *commits,
                          wf_error *err)
{
    WF_AUTO_OBJECT_LIST wf_object_list objects = {0};
    wf_object_walk walk = {
        .repository = repository, .shallow = commits, .may_lack = true, .promisor = promisor};
    if (!promisor)
        return WF_OK;
    return wf_list_objects(&objects, &walk, commits, err);
}
