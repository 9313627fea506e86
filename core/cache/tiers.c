#include "cache/tiers.h"

#include "cache/stored_archive.h"

enum { USUAL_PATIENCE = 3000, LONGEST_READABLE_PART = 160 };
enum { NO_READING = 1, NO_WRITING = 2, FAULT_BITS = 2 };

/* A plain name that starts as the text does, so that a listing can be searched by prefix. */
static const char *readable(wf_arena *arena, const char *text)
{
    WF_AUTO_BUF wf_buf name = {0};
    for (const char *c = text; *c; c++) {
        if (wf_is_letter(*c) || wf_is_digit(*c) || *c == '-' || (*c == '.' && c > text && c[-1] != '.'))
            wf_buf_putc(&name, *c);
        else
            wf_buf_printf(&name, "_%02x", (unsigned char)*c);
    }
    return wf_format(arena, "%.*s", LONGEST_READABLE_PART, wf_buf_keep(&name, arena));
}

static const char *stem_of(wf_arena *arena, const char *text)
{
    return wf_format(arena, "%s_-%.16s", readable(arena, text), wf_digest_name(arena, text));
}

void wf_tiers_open(wf_open_tiers *tiers_open, wf_arena *arena, const wf_tiers *tiers, const wf_stop *stop,
                   const char *repository, const char *paths)
{
    *tiers_open = (wf_open_tiers){tiers, arena, WF_MIN(wf_value_count(tiers->list), (size_t)WF_MOST_TIERS),
                                  .refused = wf_map(arena)};
    const char *below = wf_format(arena, "%s-%.16s/%s", readable(arena, wf_path_name(repository)),
                                  wf_digest_name(arena, repository), paths);
    for (size_t i = 0; i < tiers_open->count; i++) {
        const wf_value *tier = wf_value_at(tiers->list, i);
        const char *token = wf_text_at(tiers->net->env, wf_text_at(tier, "token-env"));
        int64_t patience = (int64_t)(wf_number_at(tier, "timeout-seconds") * 1000);
        tiers_open->stores[i] = (wf_object_store){arena,
                                                  tiers->net,
                                                  stop,
                                                  tiers->messages,
                                                  &wf_host_fs,
                                                  tiers->locks,
                                                  *token ? token : NULL,
                                                  wf_get_text(tier, "profile"),
                                                  .patience = patience ? patience : USUAL_PATIENCE};
        wf_object_store_open(&tiers_open->stores[i], wf_text_at(tier, "url"), below);
    }
}

void wf_tiers_close(wf_open_tiers *tiers_open)
{
    for (size_t i = 0; i < tiers_open->count; i++)
        wf_object_store_close(&tiers_open->stores[i]);
}

static const char *tier_name(const wf_open_tiers *tiers_open, size_t tier)
{
    return wf_text_at(wf_value_at(tiers_open->tiers->list, tier), "shown");
}

static bool has_fault(const wf_open_tiers *tiers_open, size_t tier, unsigned fault)
{
    return atomic_load(tiers_open->tiers->failures) >> (tier * FAULT_BITS) & fault;
}

static bool can_read(const wf_open_tiers *tiers_open, size_t tier)
{
    return !has_fault(tiers_open, tier, NO_READING) &&
           (!tiers_open->tiers->net->offline || tiers_open->stores[tier].kind == &wf_folder_object_store);
}

static bool can_write(const wf_open_tiers *tiers_open, size_t tier)
{
    return tiers_open->tiers->may_write && can_read(tiers_open, tier) &&
           !has_fault(tiers_open, tier, NO_WRITING) &&
           !wf_flag_at(wf_value_at(tiers_open->tiers->list, tier), "read-only");
}

/* Turns a tier's failure into the run's one warning about it. */
static int excuse(const wf_open_tiers *tiers_open, size_t tier, unsigned fault, int status,
                  const wf_error *err)
{
    if (status == WF_OK || status == WF_ESTOPPED)
        return status;
    fault = status == WF_EUNREACHABLE ? NO_READING : fault;
    unsigned before =
        atomic_fetch_or(tiers_open->tiers->failures, fault << (tier * FAULT_BITS)) >> (tier * FAULT_BITS);
    const char *cause = wf_object_store_cause(&tiers_open->stores[tier], err);
    if (!(before & (fault | NO_READING)))
        wf_say(&tiers_open->tiers->messages, true, "the cache tier %s is %s for the rest of this run: %s",
               tier_name(tiers_open, tier), fault == NO_READING ? "skipped" : "not written to", cause);
    return WF_OK;
}

static const char *entry_id(const wf_open_tiers *tiers_open, size_t tier, const char *stem)
{
    return wf_format(tiers_open->arena, "%zu/%s", tier, stem);
}

static void refuse(wf_open_tiers *tiers_open, size_t tier, const char *stem, const wf_error *cause)
{
    wf_set(tiers_open->arena, tiers_open->refused, entry_id(tiers_open, tier, stem), NULL);
    wf_say(&tiers_open->tiers->messages, true, "an entry of the cache tier %s counts as a miss: %s",
           tier_name(tiers_open, tier), cause->message);
}

/* All that a label takes from one tier to another. */
static wf_value *shared_part(wf_arena *arena, const wf_value *label)
{
    wf_value *part = wf_object(arena);
    WF_EACH(entry, label) {
        if (entry->key && wf_word_in(entry->key, "key repository size files sha256 created"))
            wf_set(arena, part, entry->key, entry->value);
    }
    return part;
}

static int read_label(const wf_value **out, wf_open_tiers *tiers_open, size_t tier, const char *stem,
                      wf_error *err)
{
    const wf_value *stored = NULL;
    if (!can_read(tiers_open, tier) || wf_find(tiers_open->refused, entry_id(tiers_open, tier, stem)))
        return WF_OK;
    int status = wf_remote_entry_label(&stored, &tiers_open->stores[tier], stem, err);
    if (status == WF_OK && !wf_streq(stem, stem_of(tiers_open->arena, wf_text_at(stored, "key"))))
        status = wf_fail(err, WF_EDAMAGED, "%s is damaged: its label is another key's", stem);
    if (status == WF_OK) {
        wf_value *label = shared_part(tiers_open->arena, stored);
        wf_set_number(tiers_open->arena, label, "tier", (double)tier);
        *out = label;
    } else if (status == WF_EDAMAGED) {
        refuse(tiers_open, tier, stem, err);
    } else if (status != WF_ENOTFOUND) {
        return excuse(tiers_open, tier, NO_READING, status, err);
    }
    return WF_OK;
}

int wf_tiers_find(const wf_value **out, wf_open_tiers *tiers_open, const char *key, wf_error *err)
{
    *out = NULL;
    for (size_t tier = 0; tier < tiers_open->count && !*out; tier++)
        WF_TRY(read_label(out, tiers_open, tier, stem_of(tiers_open->arena, key), err));
    return WF_OK;
}

static int find_newest_in(const wf_value **out, wf_open_tiers *tiers_open, size_t tier, const char *prefix,
                          wf_error *err)
{
    const wf_value *stems = NULL;
    if (can_read(tiers_open, tier)) {
        int status =
            wf_remote_entry_list(&stems, &tiers_open->stores[tier], readable(tiers_open->arena, prefix), err);
        WF_TRY(excuse(tiers_open, tier, NO_READING, status, err));
    }
    for (size_t i = 0; i < wf_value_count(stems) && !*out; i++) {
        WF_TRY(read_label(out, tiers_open, tier, wf_value_text(wf_value_at(stems, i)), err));
        if (!wf_starts_with(wf_text_at(*out, "key"), prefix))
            *out = NULL;
    }
    return WF_OK;
}

int wf_tiers_find_newest(const wf_value **out, wf_open_tiers *tiers_open, const char *prefix, wf_error *err)
{
    *out = NULL;
    for (size_t tier = 0; tier < tiers_open->count; tier++) {
        const wf_value *label = NULL;
        WF_TRY(find_newest_in(&label, tiers_open, tier, prefix, err));
        if (label && (!*out || wf_number_at(label, "created") > wf_number_at(*out, "created")))
            *out = label;
    }
    return WF_OK;
}

typedef struct arrival {
    wf_object_store *objects;
    const char *stem;
} arrival;

static int receive(int fd, wf_arena *arena, wf_value *label, const void *user, wf_error *err)
{
    const arrival *from = user;
    const char *content = wf_remote_entry_content(arena, from->stem, label);
    wf_hashed_file hashed_file;
    WF_TRY(wf_hashed_file_start(&hashed_file, fd, NULL, err));
    wf_http_sink sink = wf_hashed_file_sink(&hashed_file, true);
    int status = from->objects->kind->get(from->objects, content, &sink, "restoring the cache", err);
    if (status == WF_ENOTFOUND)
        return wf_fail(err, WF_EDAMAGED, "%s is missing", content);
    WF_TRY(status);
    if (wf_hashed_file_check(&hashed_file, wf_text_at(label, "sha256"), err) < 0)
        return wf_wrap(err, "%s is damaged", content);
    wf_set_number(arena, label, "size", (double)hashed_file.size);
    return WF_OK;
}

int wf_tiers_bring(wf_open_tiers *tiers_open, const wf_value *label, const char *path, wf_error *err)
{
    size_t tier = (size_t)wf_number_at(label, "tier");
    arrival from = {&tiers_open->stores[tier], stem_of(tiers_open->arena, wf_text_at(label, "key"))};
    wf_value *local = shared_part(tiers_open->arena, label);
    wf_set(tiers_open->arena, local, "clean", wf_bool(true));
    int status = wf_stored_archive_make(path, tiers_open->arena, local, receive, &from, false, err);
    if (status == WF_OK)
        wf_say(&tiers_open->tiers->messages, false, "found it in the cache tier %s",
               tier_name(tiers_open, tier));
    if (status == WF_OK || status == WF_EEXISTS)
        return wf_tiers_share(tiers_open, tier, path, err);
    if (status == WF_EDAMAGED)
        refuse(tiers_open, tier, from.stem, err);
    else
        WF_TRY(excuse(tiers_open, tier, NO_READING, status, err));
    if (status == WF_EDAMAGED && can_write(tiers_open, tier))
        wf_remote_entry_drop(from.objects, from.stem, label);
    return err->code = WF_ENOTFOUND;
}

bool wf_tiers_are_writable(const wf_open_tiers *tiers_open)
{
    for (size_t tier = 0; tier < tiers_open->count; tier++)
        if (can_write(tiers_open, tier))
            return true;
    return false;
}

static int share_with(wf_open_tiers *tiers_open, size_t tier, wf_remote_entry entry, bool *checked,
                      wf_error *err)
{
    const wf_value *present = NULL;
    int status = wf_remote_entry_label(&present, &tiers_open->stores[tier], entry.stem, err);
    if (status == WF_OK && wf_streq(wf_text_at(present, "key"), wf_text_at(entry.label, "key")))
        return WF_OK;
    if (status < 0 && status != WF_ENOTFOUND && status != WF_EDAMAGED)
        return excuse(tiers_open, tier, NO_READING, status, err);
    entry.replace = status != WF_ENOTFOUND;
    /* An old local entry may have been damaged since. */
    if (!*checked &&
        wf_check_file(entry.fd, wf_text_at(entry.label, "sha256"), tiers_open->stores[tier].stop, err) < 0)
        return wf_wrap(err, "the local entry");
    *checked = true;
    status = wf_remote_entry_put(&tiers_open->stores[tier], &entry, err);
    if (status == WF_OK)
        wf_say(&tiers_open->tiers->messages, false, "copied it to the cache tier %s",
               tier_name(tiers_open, tier));
    return excuse(tiers_open, tier, NO_WRITING, status == WF_EEXISTS ? WF_OK : status, err);
}

static int share(wf_open_tiers *tiers_open, size_t count, const char *path, wf_error *err)
{
    const wf_value *label;
    WF_AUTO_FD int fd = -1;
    WF_TRY(wf_stored_archive_open(&fd, &label, tiers_open->arena, path, err));
    wf_remote_entry entry = {stem_of(tiers_open->arena, wf_text_at(label, "key")),
                             shared_part(tiers_open->arena, label), fd, .progress = "sharing the cache"};
    bool checked = false;
    for (size_t tier = 0; tier < count && wf_flag_at(label, "clean"); tier++)
        if (can_write(tiers_open, tier))
            WF_TRY(share_with(tiers_open, tier, entry, &checked, err));
    return WF_OK;
}

int wf_tiers_share(wf_open_tiers *tiers_open, size_t count, const char *path, wf_error *err)
{
    int status = wf_tiers_are_writable(tiers_open) ? share(tiers_open, count, path, err) : WF_OK;
    if (status < 0 && status != WF_ESTOPPED)
        wf_say(&tiers_open->tiers->messages, true, "the cache was not shared: %s", err->message);
    return status == WF_ESTOPPED ? status : WF_OK;
}
