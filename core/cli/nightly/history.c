/* Which runs are nights of one series, and that series' lock and history. */
#include "cli/nightly/internal.h"

#include "api/api.h"
#include "base/digest.h"
#include "base/json.h"
#include "options/options.h"

#include <sys/file.h>

enum { HISTORY_FORMAT = 1 };

/* Tells whether runs that differ in this flag are of different series. */
static bool selects_series(const char *flag)
{
    return wf_option_is(flag, WF_OPTION_SELECTS);
}

/* Tells whether a commit has passed only with the value that this flag had. */
static bool changes_test(const char *flag)
{
    return !wf_option_is(flag, WF_OPTION_NEUTRAL) &&
           !wf_word_in(flag, "cron if-changed bisect bisect-timeout quiet json directory");
}

/* Gives a line for each of the given flags that counts, with its values. */
static wf_value *flag_lines(cli *c, bool (*counts)(const char *flag))
{
    wf_value *lines = wf_array(&c->arena);
    WF_EACH(flag, c->flags) {
        if (counts(flag->key))
            wf_push(&c->arena, lines,
                    wf_string(&c->arena, wf_format(&c->arena, "%s %s", flag->key,
                                                   wf_json_text(&c->arena, flag->value, 0))));
    }
    return lines;
}

/* Gives a digest of `prefix` and of the lines, whatever their order. */
static const char *digest_of_lines(cli *c, const char *prefix, wf_value *lines)
{
    wf_sort_strings(lines);
    return wf_digest_name(&c->arena, wf_format(&c->arena, "%s\n%s", prefix, wf_join_lines(&c->arena, lines)));
}

/* Gives the name under which the history of tonight's series is stored. */
static const char *series_key(const night *tonight)
{
    cli *c = tonight->c;
    wf_value *lines = flag_lines(c, selects_series);
    /* Histories are filed under this event, whichever the workflow then gets. */
    if (cli_has(c, "cron") && !cli_has(c, "event"))
        wf_push(&c->arena, lines, wf_string(&c->arena, "event [\"schedule\"]"));
    return digest_of_lines(c, wf_format(&c->arena, "%s\n%s", c->root, tonight->file), lines);
}

/* Reads the series' history. A damaged one only makes this the first night. */
static int read_history(night *tonight, wf_error *err)
{
    const wf_value *stored = NULL;
    int status = wf_json_load(&stored, &tonight->c->arena, tonight->history_path, err);
    if (status < 0 && status != WF_ENOTFOUND && status != WF_EINVAL)
        return status;
    if (wf_number_at(stored, "format") > HISTORY_FORMAT)
        return wf_fail(err, WF_EINVAL, "%s was written by a newer wfrun", tonight->history_path);
    tonight->history = wf_object_clone(&tonight->c->arena, stored);
    wf_set_number(&tonight->c->arena, tonight->history, "format", HISTORY_FORMAT);
    return WF_OK;
}

int night_open_history(night *tonight, wf_error *err)
{
    cli *c = tonight->c;
    const char *folder = wf_path_join(&c->arena, wf_engine_store(c->engine)->state, "nights");
    const char *key = series_key(tonight);
    WF_TRY(cli_need_repository(c, err));
    WF_TRY(wf_store_open(wf_engine_store(c->engine), true, err));
    WF_TRY(wf_make_folders(folder, 0700, err));
    tonight->history_path = wf_format(&c->arena, "%s/%s.json", folder, key);
    if (tonight->is_cron) {
        WF_TRY(wf_lock(&tonight->lock, wf_format(&c->arena, "%s.lock", tonight->history_path),
                       LOCK_EX | LOCK_NB, err));
        if (futimens(tonight->lock, NULL) < 0)
            return wf_fail_errno(err, "write %s.lock", tonight->history_path);
    }
    tonight->flags_digest = digest_of_lines(c, tonight->is_cron ? "night" : "", flag_lines(c, changes_test));
    return read_history(tonight, err);
}

int night_save_start(night *tonight, wf_error *err)
{
    wf_set_number(&tonight->c->arena, tonight->history, "unfinished",
                  wf_number_at(tonight->history, "unfinished") + 1);
    WF_TRY(wf_arena_check(&tonight->c->arena, err));
    return wf_json_save(tonight->history_path, tonight->history, err);
}

int night_save_end(night *tonight, bool is_green, wf_error *err)
{
    wf_set(&tonight->c->arena, tonight->history, "troubled", wf_bool(!is_green));
    wf_set_number(&tonight->c->arena, tonight->history, "unfinished", 0);
    WF_TRY(wf_arena_check(&tonight->c->arena, err));
    return wf_json_save(tonight->history_path, tonight->history, err);
}
