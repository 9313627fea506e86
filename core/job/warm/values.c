/* Learns which values a job uses. An expression or a Lua function is seen to read one. A program is not seen
 * to read a variable, so the scripts and files that a job uses are searched for the variables' names. */
#include "job/warm/internal.h"

#include "base/open_beneath.h"
#include "git/snapshot.h"

#include <unistd.h>

#define PREFIX "GITHUB_"

enum { LONGEST_NAME = 64, SHORT_ID = 7, BLOCK = 64 * 1024 };

static const wf_value *context_named(const wf_warm_job *warm, const char *name)
{
    if (wf_equal_folded(name, "secrets"))
        return warm->cell->secrets;
    return wf_value_get(warm->cell->contexts, name);
}

/* Follows a dotted path for as long as each key is sure to be one, and gives the length that it has used. */
static size_t follow(const wf_value **out, wf_arena *arena, const wf_warm_job *warm, const char *path)
{
    wf_span rest = wf_span_of(path), key = {path, 0};
    wf_split(&rest, '.', &key);
    *out = context_named(warm, wf_strndup(arena, key.ptr, key.len));
    size_t length = key.len;
    while (wf_kind_of(*out) == WF_OBJECT && wf_split(&rest, '.', &key)) {
        const wf_entry *found = wf_find(*out, wf_strndup(arena, key.ptr, key.len));
        if (!found && rest.len) /* this may be the start of a key with a dot in it */
            break;
        *out = found ? found->value : NULL;
        length += 1 + key.len;
    }
    return length;
}

const wf_value *wf_warm_value(wf_arena *arena, const wf_warm_job *warm, const char *path)
{
    const wf_value *value;
    wf_value *found = wf_array(arena);
    wf_push(arena, found, wf_number(arena, (double)follow(&value, arena, warm, path)));
    wf_push(arena, found, value);
    return found;
}

static bool is_within(const char *path, const char *above)
{
    return wf_streq(path, above) || (wf_starts_with(path, above) && path[strlen(above)] == '.');
}

/* Tells whether a path is that of a step's output `commit`, as a checkout has, or is above one. */
static bool may_hold_checked_out_commit(const char *path)
{
    if (!is_within(path, "steps"))
        return false;
    const char *after_id = path[strlen("steps")] ? strchr(path + strlen("steps."), '.') : NULL;
    return !after_id || wf_word_in(after_id, ".outputs .outputs.commit");
}

/* Gives the path in the cell's own contexts that one in a step's stands for, or NULL if what it names follows
 * from the job's other inputs. The path is in lower case. */
static const char *path_in_cell(const char *path)
{
    if (wf_streq(path, "github.token"))
        return "secrets.github_token";
    if (wf_streq(path, "github.event_path"))
        return "github.event";
    if (wf_word_in(path, "job job.workflow_sha"))
        return "github.sha";
    if (may_hold_checked_out_commit(path))
        return "github.sha";
    static const char *const contexts[] = {"github", "inputs", "vars", "needs", "strategy", "secrets"};
    for (size_t i = 0; i < WF_COUNT(contexts); i++)
        if (is_within(path, contexts[i]))
            return path;
    return NULL;
}

/* Tells whether a value is likely to be another after each edit. Starting clean for that would leave nothing
 * warm. */
static bool changes_with_run(wf_arena *arena, const char *path)
{
    if (!is_within(path, "github") || is_within(path, "github.event.inputs"))
        return false;
    const char *key = path + strlen("github");
    return !*key || wf_word_in(wf_strndup(arena, key + 1, strcspn(key + 1, ".")), WF_RUN_VALUES);
}

void wf_warm_note_value(wf_warm_job *warm, const char *path)
{
    if (!warm)
        return;
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *lower = wf_lower_ascii(&arena, wf_span_of(path));
    const char *meant = path_in_cell(lower);
    if (meant) {
        const wf_value *value;
        path = meant == lower ? path : meant;
        path = wf_strndup(&arena, path, follow(&value, &arena, warm, path));
        wf_warm_note(warm, changes_with_run(&arena, meant) ? WF_INPUT_RUN_VALUE : WF_INPUT_VALUE, path, NULL);
    }
    if (arena.failed)
        wf_warm_forbid_reuse(warm, "memory ran out last time");
}

/* Notes the variable whose name goes on at the start of `rest`, after the prefix. */
static void note_variable(wf_warm_job *warm, wf_span rest)
{
    char path[sizeof "github." + LONGEST_NAME] = "github.";
    char *key = path + strlen(path);
    size_t length = 0;
    for (; length < WF_MIN(rest.len, (size_t)LONGEST_NAME); length++) {
        char c = rest.ptr[length];
        if (c != '_' && (c < 'A' || c > 'Z'))
            break;
        key[length] = (char)(c == '_' ? c : c - 'A' + 'a');
    }
    if (!length) /* it goes through the variables, or puts a name together */
        wf_warm_note_value(warm, "github.sha");
    else if (wf_streq(key, "event_path") || wf_dig(warm->cell->contexts, path))
        wf_warm_note_value(warm, path);
}

/* Notes the variables whose names start within the first `limit` bytes of a text. */
static void note_variables(wf_warm_job *warm, wf_span text, size_t limit)
{
    const char *end = text.ptr + text.len;
    for (const char *at = text.ptr; (at = memmem(at, (size_t)(end - at), PREFIX, strlen(PREFIX)));) {
        if ((size_t)(at - text.ptr) >= limit)
            return;
        at += strlen(PREFIX);
        note_variable(warm, (wf_span){at, (size_t)(end - at)});
    }
}

bool wf_warm_names_commit(const wf_warm_job *warm, wf_span text)
{
    const char *id = wf_snapshot_sha(warm->config->snapshot);
    return id && text.len && memmem(text.ptr, text.len, id, strnlen(id, SHORT_ID));
}

void wf_warm_note_text(wf_warm_job *warm, wf_span text)
{
    if (!warm || !text.len)
        return;
    note_variables(warm, text, text.len);
    if (wf_warm_names_commit(warm, text))
        wf_warm_note_value(warm, "github.sha");
}

void wf_warm_note_env(wf_warm_job *warm, const wf_value *env)
{
    if (!warm)
        return;
    WF_EACH(variable, env) {
        wf_span text = wf_value_span(variable->value);
        if (text.len)
            note_variables(warm, text, text.len);
    }
}

void wf_warm_note_file(wf_warm_job *warm, int at, const char *path)
{
    WF_AUTO_FD int folder = wf_open_beneath(at, wf_folder_part(path), WF_BENEATH_FIND);
    WF_AUTO_FD int fd = openat(folder, wf_path_name(path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode)) { /* there is no telling what it held */
        wf_warm_note_value(warm, "github.sha");
        return;
    }
    char block[BLOCK + sizeof PREFIX + LONGEST_NAME];
    for (off_t offset = 0; offset < info.st_size; offset += BLOCK) {
        ssize_t got = pread(fd, block, sizeof block, offset);
        if (got < 0)
            wf_warm_note_value(warm, "github.sha");
        if (got <= 0)
            return;
        note_variables(warm, (wf_span){block, (size_t)got}, BLOCK);
    }
}
