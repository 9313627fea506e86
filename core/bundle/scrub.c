#include "bundle/scrub.h"

#include "base/json.h"

#include <sys/mman.h>
#include <unistd.h>

/* The keys of events that hold wfrun's own words and ids, which a value may happen to equal. */
#define OWN_KEYS                                                                                             \
    "type result conclusion outcome id ids file commit sha256 image_id engine role level gap event needed "  \
    "status hidden kind omitted workflow"
/* The keys of events below which all keys and numbers are the user's too. */
#define DATA_KEYS "details matrix inputs outputs value"

enum { SHORTEST_LINE = 3, BLOCK = 1 << 20 };

/* Has a line hidden, as it is and as toJSON shows it. */
static void add_forms(wf_scrub *scrub, wf_span line, const char *label)
{
    const char *quoted = wf_json_text(scrub->arena, wf_string_copy(scrub->arena, line), WF_JSON_BYTES);
    wf_set_text(scrub->arena, scrub->texts, wf_strndup(scrub->arena, line.ptr, line.len), label);
    if (strlen(quoted) > line.len + 2)
        wf_set_text(scrub->arena, scrub->texts, wf_strndup(scrub->arena, quoted + 1, strlen(quoted) - 2),
                    label);
}

void wf_scrub_add(wf_scrub *scrub, const char *text, const char *label)
{
    wf_span whole = wf_trim(wf_span_of(text));
    /* A short line of a longer value, such as a brace of JSON, tells nothing of it. */
    size_t shortest = memchr(whole.ptr, '\n', whole.len) ? SHORTEST_LINE : 1;
    for (wf_span rest = whole, line; wf_split(&rest, '\n', &line);)
        if (wf_trim(line).len >= shortest)
            add_forms(scrub, wf_trim(line), label);
}

/* Appends `count` bytes of `text` from `start`, with stars for all that belongs to a hidden text. */
static void hide(const wf_scrub *scrub, wf_buf *out, wf_span text, size_t start, size_t count)
{
    size_t base = out->len;
    size_t end = start + count;
    wf_buf_add(out, text.ptr + start, count);
    if (out->failed)
        return;
    WF_EACH(hidden, scrub->texts) {
        /* A text may start before the stretch, or end after it. */
        size_t length = strlen(hidden->key);
        size_t limit = WF_MIN(end + length - 1, text.len);
        for (size_t at = start - WF_MIN(start, length - 1); at < limit; at++) {
            const char *found = memmem(text.ptr + at, limit - at, hidden->key, length);
            if (!found)
                break;
            at = (size_t)(found - text.ptr);
            size_t first = WF_MAX(at, start);
            memset(out->ptr + base + (first - start), '*', WF_MIN(at + length, end) - first);
        }
    }
}

/* Scrubs a value. Unless it `is_data`, its numbers and what is under OWN_KEYS stay as they are. */
static const wf_value *scrub_at(const wf_scrub *scrub, wf_arena *arena, const wf_value *value, bool is_data)
{
    wf_kind kind = wf_kind_of(value);
    if (kind == WF_STRING) {
        WF_AUTO_BUF wf_buf text = {0};
        hide(scrub, &text, wf_value_span(value), 0, value->count);
        return wf_string_from(arena, &text);
    }
    if (kind == WF_NUMBER && is_data && wf_find(scrub->texts, wf_to_text(arena, value)))
        return wf_string(arena, "***");
    if (kind != WF_ARRAY && kind != WF_OBJECT)
        return value;
    wf_value *copy = kind == WF_ARRAY ? wf_array(arena) : wf_map(arena);
    WF_EACH(entry, value) {
        if (kind == WF_ARRAY)
            wf_push(arena, copy, scrub_at(scrub, arena, entry->value, is_data));
        else if (!is_data && wf_word_in(entry->key, OWN_KEYS))
            wf_set(arena, copy, entry->key, entry->value);
        else
            wf_set(arena, copy, entry->key,
                   scrub_at(scrub, arena, entry->value, is_data || wf_word_in(entry->key, DATA_KEYS)));
    }
    return copy;
}

const wf_value *wf_scrub_value(const wf_scrub *scrub, wf_arena *arena, const wf_value *value)
{
    return scrub_at(scrub, arena, value, true);
}

/* Takes the withheld inputs out of the `inputs` of an event or a payload, and scrubs the others. */
static void drop_inputs(const wf_scrub *scrub, wf_arena *arena, wf_value *holder)
{
    wf_value *kept = wf_map(arena);
    WF_EACH(input, wf_value_get(holder, "inputs")) {
        if (input->key && !wf_find(scrub->inputs, input->key))
            wf_set(arena, kept, input->key, wf_scrub_value(scrub, arena, input->value));
    }
    if (wf_value_count(wf_value_get(holder, "inputs")))
        wf_set(arena, holder, "inputs", kept);
}

const wf_value *wf_scrub_event(const wf_scrub *scrub, wf_arena *arena, const wf_value *event)
{
    if (wf_streq(wf_text_at(event, "type"), "remote")) /* the bundle has to name what it carries */
        return event;
    wf_value *copy = wf_object_clone(arena, scrub_at(scrub, arena, event, false));
    const char *id = wf_text_at(event, "id");
    if (*id && wf_starts_with(wf_text_at(event, "name"), id)) /* a rerun finds a job by its name */
        wf_set_text(arena, copy, "name", wf_format(arena, "%s%s", id, wf_text_at(copy, "name") + strlen(id)));
    if (wf_streq(wf_text_at(event, "type"), "annotation") && wf_find(event, "file")) /* a step named it */
        wf_set(arena, copy, "file", wf_scrub_value(scrub, arena, wf_value_get(event, "file")));
    drop_inputs(scrub, arena, copy);
    if (wf_streq(wf_text_at(event, "type"), "job.end") &&
        !wf_streq(wf_json_text(arena, wf_value_get(event, "outputs"), 0),
                  wf_json_text(arena, wf_value_get(copy, "outputs"), 0))) {
        wf_set(arena, copy, "outputs", wf_object(arena));
        wf_set(arena, copy, "outputs_unknown", wf_bool(true));
    }
    return copy;
}

/* Scrubs the parts of `value` at which `shape`, the keys that --payload gave, ends. The rest was made from
 * git, and says nothing that the bundle's commit does not. */
static const wf_value *scrub_given(const wf_scrub *scrub, const wf_value *value, const wf_value *shape,
                                   const char *path, wf_value *starred)
{
    wf_arena *arena = scrub->arena;
    if (!shape || wf_kind_of(value) != WF_OBJECT) {
        const wf_value *scrubbed = wf_scrub_value(scrub, arena, value);
        if (!wf_streq(wf_json_text(arena, scrubbed, WF_JSON_BYTES),
                      wf_json_text(arena, value, WF_JSON_BYTES)))
            wf_push(arena, starred, wf_string(arena, path));
        return scrubbed;
    }
    wf_value *copy = wf_object_clone(arena, value);
    WF_EACH(entry, value) {
        WF_EACH(given, shape) {
            if (given->key && wf_equal_folded(given->key, entry->key))
                wf_set(arena, copy, entry->key,
                       scrub_given(scrub, entry->value, given->value,
                                   wf_format(arena, "%s.%s", path, entry->key), starred));
        }
    }
    return copy;
}

/* Guesses what --payload gave, for a run that does not say: the keys that wfrun does not make from git. */
static const wf_value *assumed_shape(wf_arena *arena, const wf_value *payload)
{
    wf_value *shape = wf_map(arena);
    WF_EACH(entry, payload) {
        if (entry->key && !wf_word_in(entry->key, "repository sender ref before after head_commit commits"))
            wf_set(arena, shape, entry->key, NULL);
    }
    return shape;
}

const wf_value *wf_scrub_github(const wf_scrub *scrub, const wf_value *record, wf_value *starred)
{
    wf_arena *arena = scrub->arena;
    const wf_value *github = wf_value_get(record, "github");
    const wf_value *shape = wf_value_get(record, "given_payload");
    wf_value *copy = wf_object_clone(arena, github);
    wf_value *payload = wf_object_clone(arena, wf_value_get(github, "event"));
    drop_inputs(scrub, arena, payload);
    if (!shape)
        shape = assumed_shape(arena, payload);
    wf_set(arena, copy, "event", scrub_given(scrub, payload, shape, "github.event", starred));
    return copy;
}

static int write_hidden(const wf_scrub *scrub, wf_span text, const char *to, wf_error *err)
{
    WF_AUTO_BUF wf_buf block = {0};
    WF_AUTO_FD int fd = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return wf_fail_errno(err, "write %s", to);
    for (size_t at = 0; at < text.len; at += BLOCK) {
        wf_buf_drop(&block, block.len);
        hide(scrub, &block, text, at, WF_MIN(text.len - at, (size_t)BLOCK));
        WF_TRY(wf_buf_check(&block, err));
        if (wf_write_all(fd, block.ptr, block.len) < 0)
            return wf_fail_errno(err, "write %s", to);
    }
    if (close(wf_take_fd(&fd)) < 0)
        return wf_fail_errno(err, "write %s", to);
    return WF_OK;
}

int wf_scrub_log(const wf_scrub *scrub, const char *from, const char *to, wf_error *err)
{
    WF_AUTO_FD int fd = open(from, O_RDONLY | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return wf_fail_errno(err, "read %s", from);
    size_t size = (size_t)info.st_size;
    if (!size || !wf_value_count(scrub->texts))
        return wf_link_tree(from, to, err);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return wf_fail_errno(err, "read %s", from);
    int status = write_hidden(scrub, (wf_span){bytes, size}, to, err);
    munmap(bytes, size);
    return status;
}
