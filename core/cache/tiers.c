#include "cache/tiers.h"

#include "cache/stored_archive.h"

enum { USUAL_TIMEOUT = 3000, LONGEST_READABLE_PART = 160 };
/* What a tier is no longer used for, as bits in wf_tiers.failures. NO_READING stops writing too. */
enum { NO_READING = 1, NO_WRITING = 2, BITS_PER_TIER = 2 };

/* Gives a plain name that starts as the text does, so that a listing can be searched by prefix. */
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

void wf_tiers_open(wf_open_tiers *tiers, wf_arena *arena, const wf_tiers *config, const wf_stop *stop,
                   const char *repository, const char *folder)
{
    *tiers = (wf_open_tiers){.config = config,
                             .arena = arena,
                             .count = WF_MIN(wf_value_count(config->list), (size_t)WF_MOST_TIERS),
                             .unusable = wf_map(arena)};
    const char *below = wf_format(arena, "%s-%.16s/%s", readable(arena, wf_path_name(repository)),
                                  wf_digest_name(arena, repository), folder);
    for (size_t i = 0; i < tiers->count; i++) {
        const wf_value *tier = wf_value_at(config->list, i);
        const char *token = wf_text_at(config->net->env, wf_text_at(tier, "token-env"));
        int64_t timeout = (int64_t)(wf_number_at(tier, "timeout-seconds") * 1000);
        tiers->stores[i] = (wf_object_store){.arena = arena,
                                             .net = config->net,
                                             .stop = stop,
                                             .messages = config->messages,
                                             .fs = &wf_host_fs,
                                             .locks = config->locks,
                                             .token = *token ? token : NULL,
                                             .profile = wf_get_text(tier, "profile"),
                                             .timeout = timeout ? timeout : USUAL_TIMEOUT};
        wf_object_store_open(&tiers->stores[i], wf_text_at(tier, "url"), below);
    }
}

void wf_tiers_close(wf_open_tiers *tiers)
{
    for (size_t i = 0; i < tiers->count; i++)
        wf_object_store_close(&tiers->stores[i]);
}

static const char *tier_name(const wf_open_tiers *tiers, size_t tier)
{
    return wf_text_at(wf_value_at(tiers->config->list, tier), "shown");
}

static bool has_failed(const wf_open_tiers *tiers, size_t tier, unsigned failure)
{
    return atomic_load(tiers->config->failures) >> (tier * BITS_PER_TIER) & failure;
}

static bool can_read(const wf_open_tiers *tiers, size_t tier)
{
    return !has_failed(tiers, tier, NO_READING) &&
           (!tiers->config->net->offline || tiers->stores[tier].kind == &wf_folder_object_store);
}

static bool can_write(const wf_open_tiers *tiers, size_t tier)
{
    return tiers->config->may_write && can_read(tiers, tier) && !has_failed(tiers, tier, NO_WRITING) &&
           !wf_flag_at(wf_value_at(tiers->config->list, tier), "read-only");
}

/* Turns a tier's error into the run's one warning about it, and stops using the tier as `failure` says. It
 * fails only for WF_ESTOPPED. */
static int note_failure(const wf_open_tiers *tiers, size_t tier, unsigned failure, int status,
                        const wf_error *err)
{
    if (status == WF_OK || status == WF_ESTOPPED)
        return status;
    if (status == WF_EUNREACHABLE)
        failure = NO_READING;
    size_t shift = tier * BITS_PER_TIER;
    unsigned before = atomic_fetch_or(tiers->config->failures, failure << shift) >> shift;
    const char *cause = wf_object_store_cause(&tiers->stores[tier], err);
    if (!(before & (failure | NO_READING)))
        wf_say(&tiers->config->messages, true, "the cache tier %s is %s for the rest of this run: %s",
               tier_name(tiers, tier), failure == NO_READING ? "skipped" : "not written to", cause);
    return WF_OK;
}

static const char *entry_id(const wf_open_tiers *tiers, size_t tier, const char *stem)
{
    return wf_format(tiers->arena, "%zu/%s", tier, stem);
}

static void mark_unusable(wf_open_tiers *tiers, size_t tier, const char *stem, const wf_error *cause)
{
    wf_set(tiers->arena, tiers->unusable, entry_id(tiers, tier, stem), NULL);
    wf_say(&tiers->config->messages, true, "an entry of the cache tier %s counts as a miss: %s",
           tier_name(tiers, tier), cause->message);
}

/* Gives all that a label takes from one tier to another. */
static wf_value *shared_part(wf_arena *arena, const wf_value *label)
{
    wf_value *part = wf_object(arena);
    WF_EACH(entry, label) {
        if (entry->key &&
            wf_word_in(entry->key, "key scope version layout paths repository size files sha256 created"))
            wf_set(arena, part, entry->key, entry->value);
    }
    return part;
}

static int read_label(const wf_value **out, wf_open_tiers *tiers, size_t tier, const char *stem,
                      wf_error *err)
{
    const wf_value *stored = NULL;
    if (!can_read(tiers, tier) || wf_find(tiers->unusable, entry_id(tiers, tier, stem)))
        return WF_OK;
    int status = wf_remote_entry_label(&stored, &tiers->stores[tier], stem, err);
    if (status == WF_OK && !wf_streq(stem, stem_of(tiers->arena, wf_text_at(stored, "key"))))
        status = wf_fail(err, WF_EDAMAGED, "%s is damaged: its label is another key's", stem);
    if (status == WF_OK && !wf_fits_layout(stored, tiers->config->layout))
        return WF_OK;
    if (status == WF_OK) {
        wf_value *label = shared_part(tiers->arena, stored);
        wf_set_number(tiers->arena, label, "tier", (double)tier);
        *out = label;
    } else if (status == WF_EDAMAGED) {
        mark_unusable(tiers, tier, stem, err);
    } else if (status != WF_ENOTFOUND) {
        return note_failure(tiers, tier, NO_READING, status, err);
    }
    return WF_OK;
}

int wf_tiers_find(const wf_value **out, wf_open_tiers *tiers, const char *key, wf_error *err)
{
    *out = NULL;
    for (size_t tier = 0; tier < tiers->count && !*out; tier++)
        WF_TRY(read_label(out, tiers, tier, stem_of(tiers->arena, key), err));
    return WF_OK;
}

static int find_newest_in(const wf_value **out, wf_open_tiers *tiers, size_t tier, const char *prefix,
                          wf_error *err)
{
    const wf_value *stems = NULL;
    if (can_read(tiers, tier)) {
        int status = wf_remote_entry_list(&stems, &tiers->stores[tier], readable(tiers->arena, prefix), err);
        WF_TRY(note_failure(tiers, tier, NO_READING, status, err));
    }
    for (size_t i = 0; i < wf_value_count(stems) && !*out; i++) {
        WF_TRY(read_label(out, tiers, tier, wf_value_text(wf_value_at(stems, i)), err));
        if (!wf_starts_with(wf_text_at(*out, "key"), prefix))
            *out = NULL;
    }
    return WF_OK;
}

int wf_tiers_find_newest(const wf_value **out, wf_open_tiers *tiers, const char *prefix, wf_error *err)
{
    *out = NULL;
    for (size_t tier = 0; tier < tiers->count; tier++) {
        const wf_value *label = NULL;
        WF_TRY(find_newest_in(&label, tiers, tier, prefix, err));
        if (label && (!*out || wf_number_at(label, "created") > wf_number_at(*out, "created")))
            *out = label;
    }
    return WF_OK;
}

typedef struct entry_source {
    wf_object_store *objects;
    const char *stem;
} entry_source;

static int receive(int fd, wf_arena *arena, wf_value *label, const void *user, wf_error *err)
{
    const entry_source *from = user;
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

int wf_tiers_download(wf_open_tiers *tiers, const wf_value *label, const char *path, wf_error *err)
{
    size_t tier = (size_t)wf_number_at(label, "tier");
    entry_source from = {.objects = &tiers->stores[tier],
                         .stem = stem_of(tiers->arena, wf_text_at(label, "key"))};
    wf_value *local = shared_part(tiers->arena, label);
    wf_set(tiers->arena, local, "clean", wf_bool(true));
    int status = wf_stored_archive_make(path, tiers->arena, local, receive, &from, false, err);
    if (status == WF_OK)
        wf_say(&tiers->config->messages, false, "found it in the cache tier %s", tier_name(tiers, tier));
    if (status == WF_OK || status == WF_EEXISTS)
        return wf_tiers_share(tiers, tier, path, err);
    if (status == WF_EDAMAGED)
        mark_unusable(tiers, tier, from.stem, err);
    else
        WF_TRY(note_failure(tiers, tier, NO_READING, status, err));
    if (status == WF_EDAMAGED && can_write(tiers, tier))
        wf_remote_entry_drop(from.objects, from.stem, label);
    return wf_recode(err, WF_ENOTFOUND);
}

bool wf_tiers_are_writable(const wf_open_tiers *tiers)
{
    for (size_t tier = 0; tier < tiers->count; tier++)
        if (can_write(tiers, tier))
            return true;
    return false;
}

static int share_with(wf_open_tiers *tiers, size_t tier, wf_remote_entry entry, bool *checked, wf_error *err)
{
    const wf_value *present = NULL;
    int status = wf_remote_entry_label(&present, &tiers->stores[tier], entry.stem, err);
    if (status == WF_OK && wf_streq(wf_text_at(present, "key"), wf_text_at(entry.label, "key")))
        return WF_OK;
    if (status < 0 && status != WF_ENOTFOUND && status != WF_EDAMAGED)
        return note_failure(tiers, tier, NO_READING, status, err);
    entry.replace = status != WF_ENOTFOUND;
    /* An old local entry may have been damaged since. */
    if (!*checked &&
        wf_check_file(entry.fd, wf_text_at(entry.label, "sha256"), tiers->stores[tier].stop, err) < 0)
        return wf_wrap(err, "the local entry");
    *checked = true;
    status = wf_remote_entry_put(&tiers->stores[tier], &entry, err);
    if (status == WF_OK)
        wf_say(&tiers->config->messages, false, "copied it to the cache tier %s", tier_name(tiers, tier));
    if (status == WF_EEXISTS)
        return WF_OK;
    return note_failure(tiers, tier, NO_WRITING, status, err);
}

static int share(wf_open_tiers *tiers, size_t count, const char *path, wf_error *err)
{
    const wf_value *label;
    WF_AUTO_FD int fd = -1;
    WF_TRY(wf_stored_archive_open(&fd, &label, tiers->arena, path, err));
    wf_remote_entry entry = {.stem = stem_of(tiers->arena, wf_text_at(label, "key")),
                             .label = shared_part(tiers->arena, label),
                             .fd = fd,
                             .progress = "sharing the cache"};
    bool checked = false;
    for (size_t tier = 0; tier < count && wf_flag_at(label, "clean"); tier++)
        if (can_write(tiers, tier))
            WF_TRY(share_with(tiers, tier, entry, &checked, err));
    return WF_OK;
}

int wf_tiers_share(wf_open_tiers *tiers, size_t count, const char *path, wf_error *err)
{
    if (!wf_tiers_are_writable(tiers))
        return WF_OK;
    int status = share(tiers, count, path, err);
    if (status == WF_ESTOPPED)
        return status;
    if (status < 0)
        wf_say(&tiers->config->messages, true, "the cache was not shared: %s", err->message);
    return WF_OK;
}
