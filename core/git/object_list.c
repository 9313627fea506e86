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

static bool contains(const wf_object_list *list, const git_oid *id)
{
    return list->count && *slot_for(list, id);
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

static void add(wf_object_list *list, const git_oid *id, git_object_t type)
{
    if (list->failed || contains(list, id))
        return;
    if (list->count == list->slot_count / 2 && !grow(list)) {
        list->failed = true;
        return;
    }
    list->items[list->count++] = (wf_listed_object){.id = *id, .type = type};
    *slot_for(list, id) = (uint32_t)list->count;
}

/* Adds the objects whose ids start the lines of `text`. */
static void add_lines(wf_object_list *list, const char *text)
{
    for (wf_span rest = wf_span_of(text), line; wf_split(&rest, '\n', &line);) {
        git_oid id;
        if (line.len >= GIT_OID_HEXSZ && git_oid_fromstrn(&id, line.ptr, GIT_OID_HEXSZ) == 0)
            add(list, &id, GIT_OBJECT_ANY);
    }
}

static void add_from_commit(wf_object_list *list, const git_commit *commit, const wf_object_list *shallow)
{
    add(list, git_commit_tree_id(commit), GIT_OBJECT_TREE);
    if (contains(shallow, git_commit_id(commit)))
        return;
    for (unsigned i = 0; i < git_commit_parentcount(commit); i++)
        add(list, git_commit_parent_id(commit, i), GIT_OBJECT_COMMIT);
}

static void add_from_tree(wf_object_list *list, const git_tree *tree)
{
    for (size_t i = 0; i < git_tree_entrycount(tree); i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(tree, i);
        if (git_tree_entry_type(entry) != GIT_OBJECT_COMMIT) /* a submodule's */
            add(list, git_tree_entry_id(entry), git_tree_entry_type(entry));
    }
}

/* Adds the objects that one names. Returns libgit2's status. */
static int add_named_by(wf_object_list *list, const wf_object_walk *walk, wf_listed_object item,
                        const wf_object_list *shallow)
{
    WF_GIT(git_object, object);
    int status = git_object_lookup(&object, walk->repository, &item.id, item.type);
    if (status < 0)
        return status;
    if (git_object_type(object) == GIT_OBJECT_COMMIT)
        add_from_commit(list, (const git_commit *)object, shallow);
    else if (git_object_type(object) == GIT_OBJECT_TREE)
        add_from_tree(list, (const git_tree *)object);
    else if (git_object_type(object) == GIT_OBJECT_TAG)
        add(list, git_tag_target_id((const git_tag *)object), GIT_OBJECT_ANY);
    return 0;
}

/* Whether an object is there. git_odb_exists would list the packs again after every miss. */
static bool has_object(git_odb *objects, const git_oid *id)
{
    return git_odb_exists_ext(objects, id, GIT_ODB_LOOKUP_NO_REFRESH) == 1;
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): the analyzer does not see the cleanup attribute. */
int wf_list_objects(wf_object_list *out, wf_object_walk *walk, const char *roots, wf_error *err)
{
    WF_AUTO_OBJECT_LIST wf_object_list shallow = {0};
    WF_AUTO_OBJECT_LIST wf_object_list seen = {0};
    WF_GIT(git_odb, objects);
    if (git_repository_odb(&objects, walk->repository) < 0 || git_odb_refresh(objects) < 0)
        return wf_git_try(-1, err, "open the objects");
    add_lines(&shallow, walk->shallow);
    add_lines(&seen, roots);
    for (size_t i = 0; i < seen.count && !shallow.failed; i++) {
        wf_listed_object item = seen.items[i];
        WF_TRY(wf_stop_fail(walk->stop, err));
        if (walk->known && has_object(walk->known, &item.id))
            continue;
        if (walk->may_lack && !has_object(objects, &item.id)) {
            walk->lacking++;
            continue;
        }
        if (item.type != GIT_OBJECT_BLOB)
            WF_TRY(wf_git_try(add_named_by(&seen, walk, item, &shallow), err, "read the history"));
        add(out, &item.id, item.type);
    }
    if (shallow.failed || seen.failed || out->failed)
        return wf_fail(err, WF_ENOMEM, "cannot list the objects: out of memory");
    return WF_OK;
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */
