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

void wf_tiers_open(wf_tier_visit *visit, wf_arena *arena, const wf_tiers *tiers, const wf_stop *stop,
                   const char *repository, const char *paths)
{
    *visit = (wf_tier_visit){tiers, arena, WF_MIN(wf_value_count(tiers->list), (size_t)WF_MOST_TIERS),
                             .refused = wf_map(arena)};
    const char *below = wf_format(arena, "%s-%.16s/%s", readable(arena, wf_path_name(repository)),
                                  wf_digest_name(arena, repository), paths);
    for (size_t i = 0; i < visit->count; i++) {
        const wf_value *tier = wf_value_at(tiers->list, i);
        const char *token = wf_text_at(tiers->net->env, wf_text_at(tier, "token-env"));
        int64_t patience = (int64_t)(wf_number_at(tier, "timeout-seconds") * 1000);
        visit->depots[i] = (wf_depot){arena,
                                      tiers->net,
                                      stop,
                                      tiers->voice,
                                      &wf_host_fs,
                                      tiers->locks,
                                      *token ? token : NULL,
                                      wf_get_text(tier, "profile"),
                                      .patience = patience ? patience : USUAL_PATIENCE};
        wf_depot_open(&visit->depots[i], wf_text_at(tier, "url"), below);
    }
}

void wf_tiers_close(wf_tier_visit *visit)
{
    for (size_t i = 0; i < visit->count; i++)
        wf_depot_close(&visit->depots[i]);
}

static const char *tier_name(const wf_tier_visit *visit, size_t tier)
{
    return wf_text_at(wf_value_at(visit->tiers->list, tier), "shown");
}

static bool has_fault(const wf_tier_visit *visit, size_t tier, unsigned fault)
{
    return atomic_load(visit->tiers->faults) >> (tier * FAULT_BITS) & fault;
}

static bool can_read(const wf_tier_visit *visit, size_t tier)
{
    return !has_fault(visit, tier, NO_READING) &&
           (!visit->tiers->net->offline || visit->depots[tier].kind == &wf_folder_depot);
}

static bool can_write(const wf_tier_visit *visit, size_t tier)
{
    return visit->tiers->may_write && can_read(visit, tier) && !has_fault(visit, tier, NO_WRITING) &&
           !wf_flag_at(wf_value_at(visit->tiers->list, tier), "read-only");
}

/* Turns a tier's failure into the run's one warning about it. */
static int excuse(const wf_tier_visit *visit, size_t tier, unsigned fault, int status, const wf_error *err)
{
    if (status == WF_OK || status == WF_ESTOPPED)
        return status;
    fault = status == WF_EUNREACHABLE ? NO_READING : fault;
    unsigned before =
        atomic_fetch_or(visit->tiers->faults, fault << (tier * FAULT_BITS)) >> (tier * FAULT_BITS);
    /* The address of the object that was asked for would only be in the way. */
    const char *cause =
        wf_starts_with(err->message, visit->depots[tier].shown) ? strstr(err->message, ": ") : NULL;
    if (!(before & (fault | NO_READING)))
        wf_say(&visit->tiers->voice, true, "the cache tier %s is %s for the rest of this run: %s",
               tier_name(visit, tier), fault == NO_READING ? "skipped" : "not written to",
               cause ? cause + 2 : err->message);
    return WF_OK;
}

static const char *entry_id(const wf_tier_visit *visit, size_t tier, const char *stem)
{
    return wf_format(visit->arena, "%zu/%s", tier, stem);
}

static void refuse(wf_tier_visit *visit, size_t tier, const char *stem, const wf_error *cause)
{
    wf_set(visit->arena, visit->refused, entry_id(visit, tier, stem), NULL);
    wf_say(&visit->tiers->voice, true, "an entry of the cache tier %s counts as a miss: %s",
           tier_name(visit, tier), cause->message);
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

static int read_label(const wf_value **out, wf_tier_visit *visit, size_t tier, const char *stem,
                      wf_error *err)
{
    const wf_value *stored = NULL;
    if (!can_read(visit, tier) || wf_find(visit->refused, entry_id(visit, tier, stem)))
        return WF_OK;
    int status = wf_shelf_label(&stored, &visit->depots[tier], stem, err);
    if (status == WF_OK && !wf_streq(stem, stem_of(visit->arena, wf_text_at(stored, "key"))))
        status = wf_fail(err, WF_EDAMAGED, "%s is damaged: its label is another key's", stem);
    if (status == WF_OK) {
        wf_value *label = shared_part(visit->arena, stored);
        wf_set_number(visit->arena, label, "tier", (double)tier);
        *out = label;
    } else if (status == WF_EDAMAGED) {
        refuse(visit, tier, stem, err);
    } else if (status != WF_ENOTFOUND) {
        return excuse(visit, tier, NO_READING, status, err);
    }
    return WF_OK;
}

int wf_tiers_find(const wf_value **out, wf_tier_visit *visit, const char *key, wf_error *err)
{
    *out = NULL;
    for (size_t tier = 0; tier < visit->count && !*out; tier++)
        WF_TRY(read_label(out, visit, tier, stem_of(visit->arena, key), err));
    return WF_OK;
}

static int find_newest_in(const wf_value **out, wf_tier_visit *visit, size_t tier, const char *prefix,
                          wf_error *err)
{
    const wf_value *stems = NULL;
    if (can_read(visit, tier)) {
        int status = wf_shelf_list(&stems, &visit->depots[tier], readable(visit->arena, prefix), err);
        WF_TRY(excuse(visit, tier, NO_READING, status, err));
    }
    for (size_t i = 0; i < wf_value_count(stems) && !*out; i++) {
        WF_TRY(read_label(out, visit, tier, wf_value_text(wf_value_at(stems, i)), err));
        if (!wf_starts_with(wf_text_at(*out, "key"), prefix))
            *out = NULL;
    }
    return WF_OK;
}

int wf_tiers_find_newest(const wf_value **out, wf_tier_visit *visit, const char *prefix, wf_error *err)
{
    *out = NULL;
    for (size_t tier = 0; tier < visit->count; tier++) {
        const wf_value *label = NULL;
        WF_TRY(find_newest_in(&label, visit, tier, prefix, err));
        if (label && (!*out || wf_number_at(label, "created") > wf_number_at(*out, "created")))
            *out = label;
    }
    return WF_OK;
}

typedef struct arrival {
    wf_depot *depot;
    const char *stem;
} arrival;

static int receive(int fd, wf_arena *arena, wf_value *label, const void *user, wf_error *err)
{
    const arrival *from = user;
    const char *content = wf_shelf_content(arena, from->stem, label);
    wf_intake intake;
    WF_TRY(wf_intake_start(&intake, fd, NULL, err));
    wf_http_sink sink = wf_intake_sink(&intake, true);
    int status = from->depot->kind->get(from->depot, content, &sink, "restoring the cache", err);
    if (status == WF_ENOTFOUND)
        return wf_fail(err, WF_EDAMAGED, "%s is missing", content);
    WF_TRY(status);
    if (wf_intake_check(&intake, wf_text_at(label, "sha256"), err) < 0)
        return wf_wrap(err, "%s is damaged", content);
    wf_set_number(arena, label, "size", (double)intake.size);
    return WF_OK;
}

int wf_tiers_bring(wf_tier_visit *visit, const wf_value *label, const char *path, wf_error *err)
{
    size_t tier = (size_t)wf_number_at(label, "tier");
    arrival from = {&visit->depots[tier], stem_of(visit->arena, wf_text_at(label, "key"))};
    wf_value *local = shared_part(visit->arena, label);
    wf_set(visit->arena, local, "clean", wf_bool(true));
    int status = wf_parcel_make(path, visit->arena, local, receive, &from, false, err);
    if (status == WF_OK)
        wf_say(&visit->tiers->voice, false, "found it in the cache tier %s", tier_name(visit, tier));
    if (status == WF_OK || status == WF_EEXISTS)
        return wf_tiers_share(visit, tier, path, err);
    if (status == WF_EDAMAGED)
        refuse(visit, tier, from.stem, err);
    else
        WF_TRY(excuse(visit, tier, NO_READING, status, err));
    if (status == WF_EDAMAGED && can_write(visit, tier))
        wf_shelf_drop(from.depot, from.stem, label);
    return err->code = WF_ENOTFOUND;
}

bool wf_tiers_are_writable(const wf_tier_visit *visit)
{
    for (size_t tier = 0; tier < visit->count; tier++)
        if (can_write(visit, tier))
            return true;
    return false;
}

static int share_with(wf_tier_visit *visit, size_t tier, wf_shelving entry, bool *checked, wf_error *err)
{
    const wf_value *present = NULL;
    int status = wf_shelf_label(&present, &visit->depots[tier], entry.stem, err);
    if (status == WF_OK && wf_streq(wf_text_at(present, "key"), wf_text_at(entry.label, "key")))
        return WF_OK;
    if (status < 0 && status != WF_ENOTFOUND && status != WF_EDAMAGED)
        return excuse(visit, tier, NO_READING, status, err);
    entry.replace = status != WF_ENOTFOUND;
    /* An old local entry may have been damaged since. */
    if (!*checked &&
        wf_check_file(entry.fd, wf_text_at(entry.label, "sha256"), visit->depots[tier].stop, err) < 0)
        return wf_wrap(err, "the local entry");
    *checked = true;
    status = wf_shelf_put(&visit->depots[tier], &entry, err);
    if (status == WF_OK)
        wf_say(&visit->tiers->voice, false, "copied it to the cache tier %s", tier_name(visit, tier));
    return excuse(visit, tier, NO_WRITING, status == WF_EEXISTS ? WF_OK : status, err);
}

static int share(wf_tier_visit *visit, size_t count, const char *path, wf_error *err)
{
    const wf_value *label;
    WF_AUTO_FD int fd = -1;
    WF_TRY(wf_parcel_open(&fd, &label, visit->arena, path, err));
    wf_shelving entry = {stem_of(visit->arena, wf_text_at(label, "key")), shared_part(visit->arena, label),
                         fd, .progress = "sharing the cache"};
    bool checked = false;
    for (size_t tier = 0; tier < count && wf_flag_at(label, "clean"); tier++)
        if (can_write(visit, tier))
            WF_TRY(share_with(visit, tier, entry, &checked, err));
    return WF_OK;
}

int wf_tiers_share(wf_tier_visit *visit, size_t count, const char *path, wf_error *err)
{
    int status = wf_tiers_are_writable(visit) ? share(visit, count, path, err) : WF_OK;
    if (status < 0 && status != WF_ESTOPPED)
        wf_say(&visit->tiers->voice, true, "the cache was not shared: %s", err->message);
    return status == WF_ESTOPPED ? status : WF_OK;
}
