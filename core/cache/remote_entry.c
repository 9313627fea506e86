#include "cache/remote_entry.h"

#include "base/json.h"
#include "net/atomic_copy.h"

#include <stdlib.h>

enum { FORMAT = 1 };

static const char *label_name(const wf_object_store *objects, const char *stem)
{
    return wf_format(objects->arena, "%s" WF_LABEL_SUFFIX, stem);
}

static int read_label(const wf_value **out, bool *is_newer, wf_object_store *objects, const char *stem,
                      wf_error *err)
{
    const char *name = label_name(objects, stem);
    const wf_value *label = NULL;
    wf_span text;
    WF_TRY(wf_object_store_read(&text, objects, name, err));
    if (wf_json_parse(&label, objects->arena, text, 0, err) == WF_ENOMEM)
        return WF_ENOMEM;
    *is_newer = wf_number_at(label, "format") > FORMAT;
    if (*is_newer)
        return wf_fail(err, WF_EINVAL, "%s/%s was written by a newer wfrun", objects->shown, name);
    double size = wf_number_at(label, "size");
    if (!wf_is_sha256(wf_text_at(label, "sha256")) || !(size >= 0 && size < 1e18))
        return wf_fail(err, WF_EDAMAGED, "%s/%s is damaged", objects->shown, name);
    *out = label;
    return WF_OK;
}

int wf_remote_entry_label(const wf_value **out, wf_object_store *objects, const char *stem, wf_error *err)
{
    bool is_newer;
    return read_label(out, &is_newer, objects, stem, err);
}

const char *wf_remote_entry_content(wf_arena *arena, const char *stem, const wf_value *label)
{
    if (wf_flag_at(label, "file"))
        return stem;
    return wf_format(arena, "%s.%.16s.tar.zst", stem, wf_text_at(label, "sha256"));
}

static int newest_first(const void *a, const void *b)
{
    double order =
        wf_value_number(((const wf_entry *)b)->value) - wf_value_number(((const wf_entry *)a)->value);
    return (order > 0) - (order < 0);
}

int wf_remote_entry_list(const wf_value **out, wf_object_store *objects, const char *prefix, wf_error *err)
{
    wf_arena *arena = objects->arena;
    wf_value *names = wf_map(arena);
    wf_value *stems = wf_array(arena);
    WF_TRY(objects->kind->list(names, objects, prefix, err));
    if (wf_value_count(names) > 1) /* nothing is looked up in it afterwards */
        qsort(names->entries, names->count, sizeof *names->entries, newest_first);
    WF_EACH(entry, names) {
        if (wf_ends_with(entry->key, WF_LABEL_SUFFIX))
            wf_push(
                arena, stems,
                wf_string_copy(arena, (wf_span){entry->key, strlen(entry->key) - strlen(WF_LABEL_SUFFIX)}));
    }
    *out = stems;
    return wf_arena_check(arena, err);
}

/* Reads a label without retries. *out is NULL if there is none or it cannot be had, as from a server that
 * only takes uploads. It fails only on a newer release's label, which must stay. */
static int peek(const wf_value **out, wf_object_store *objects, const char *stem, wf_error *err)
{
    bool is_newer = false;
    int retries = objects->retries;
    objects->retries = 0;
    *out = NULL;
    int status = read_label(out, &is_newer, objects, stem, err);
    objects->retries = retries;
    return is_newer ? status : WF_OK;
}

/* Removes the content of a label that has lost its place, unless the present one names it too. */
static void remove_content(wf_object_store *objects, const char *stem, const wf_value *old_label)
{
    const wf_value *present = NULL;
    const char *content = wf_remote_entry_content(objects->arena, stem, old_label);
    wf_error ignored;
    if (old_label && peek(&present, objects, stem, &ignored) == WF_OK && present &&
        !wf_streq(content, wf_remote_entry_content(objects->arena, stem, present)))
        objects->kind->remove(objects, content, &ignored);
}

static int put_label(wf_object_store *objects, const wf_remote_entry *entry, wf_error *err)
{
    wf_value *label = wf_object(objects->arena);
    wf_set_number(objects->arena, label, "format", FORMAT);
    wf_extend(objects->arena, label, entry->label);
    const char *text = wf_json_text(objects->arena, label, WF_JSON_BYTES);
    WF_TRY(wf_arena_check(objects->arena, err));
    unsigned flags = WF_PUT_LISTED;
    if (!entry->replace)
        flags |= WF_PUT_ONLY_NEW;
    return objects->kind->put(objects, label_name(objects, entry->stem), wf_http_body_text(wf_span_of(text)),
                              flags, NULL, err);
}

int wf_remote_entry_put(wf_object_store *objects, const wf_remote_entry *entry, wf_error *err)
{
    wf_http_body body;
    const wf_value *earlier;
    if (entry->replace)
        WF_TRY(peek(&earlier, objects, entry->stem, err));
    WF_TRY(wf_whole_file(&body, entry->fd, err));
    WF_TRY(objects->kind->put(objects, wf_remote_entry_content(objects->arena, entry->stem, entry->label),
                              body, 0, entry->progress, err));
    /* Not every server heeds WF_PUT_ONLY_NEW, and the content may have taken long. */
    WF_TRY(peek(&earlier, objects, entry->stem, err));
    int status;
    if (earlier && !entry->replace)
        status = wf_fail(err, WF_EEXISTS, "%s exists", entry->stem);
    else
        status = put_label(objects, entry, err);
    if (status == WF_OK && entry->replace)
        remove_content(objects, entry->stem, earlier);
    else if (status == WF_OK || status == WF_EEXISTS)
        remove_content(objects, entry->stem, entry->label);
    return status;
}

void wf_remote_entry_drop(wf_object_store *objects, const char *stem, const wf_value *label)
{
    const wf_object_store_kind *kind = objects->kind;
    wf_error ignored;
    int status = kind->remove(objects, label_name(objects, stem), &ignored);
    if (status == WF_OK)
        kind->remove(objects, wf_remote_entry_content(objects->arena, stem, label), &ignored);
    else if (status == WF_EINVAL) /* a server without DELETE: the next writer replaces an empty label */
        kind->put(objects, label_name(objects, stem), wf_http_body_text(wf_span_of("{}")), 0, NULL, &ignored);
}
