#include "model/yaml/reader.h"

#include "base/json.h"
#include "model/yaml/scalar.h"

#include <yaml.h>

/* How large a value is once its aliases are expanded. */
typedef struct extent {
    size_t values;
    size_t bytes;
    int height;
} extent;

enum { MAX_TAG_DIRECTIVES = 100 };

typedef struct document_reader {
    yaml_parser_t parser;
    yaml_event_t event;
    wf_diagnostics *diagnostics;
    wf_arena *arena;
    const char *file;
    wf_span text;
    wf_value *anchors;      /* name -> value */
    wf_buf extents;         /* of the anchors, in their order */
    const char *bare_colon; /* a colon that libyaml has refused, after which to add a space; or NULL */
    bool may_add_space;     /* the text may be read once more, with such a space */
    extent total;           /* its height is the greatest depth reached inside the current value */
} document_reader;

static wf_pos pos_at(const document_reader *reader, yaml_mark_t mark)
{
    return (wf_pos){.file = reader->file, .line = (int)mark.line + 1, .column = (int)mark.column + 1};
}

static wf_pos start_of(const char *file)
{
    return (wf_pos){.file = file, .line = 1, .column = 1};
}

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

static wf_pos pos_at_offset(const document_reader *reader, size_t offset)
{
    wf_pos pos = start_of(reader->file);
    for (size_t i = 0; i < offset && i < reader->text.len; i++) {
        if (reader->text.ptr[i] == '\n') {
            pos.line++;
            pos.column = 1;
        } else if (starts_character(reader->text.ptr[i])) {
            pos.column++;
        }
    }
    return pos;
}

/* Returns the text from `mark` on, or "" if that is the end of its line. */
static const char *text_at(const document_reader *reader, yaml_mark_t mark)
{
    wf_span rest = reader->text;
    wf_span line = rest;
    for (size_t i = 0; i <= mark.line; i++)
        wf_split(&rest, '\n', &line);
    size_t column = 0;
    for (size_t at = 0; at < line.len; at++) {
        if (!starts_character(line.ptr[at]))
            continue;
        if (column == mark.column)
            return line.ptr + at;
        column++;
    }
    return "";
}

/* Finds a no-break space that follows a `:` or `-`, or indents a line, on the line of `mark` or the one
 * before. It looks right and is not. Returns NULL if there is none. */
static const char *misplaced_no_break_space(const document_reader *reader, yaml_mark_t mark)
{
    wf_span rest = reader->text;
    wf_span line;
    for (size_t i = 0; i <= mark.line && wf_split(&rest, '\n', &line); i++) {
        if (i + 1 < mark.line)
            continue;
        const char *found = memmem(line.ptr, line.len, "\xc2\xa0", 2);
        if (found && (found == line.ptr || strchr(":- ", found[-1])))
            return found;
    }
    return NULL;
}

/* Turns libyaml's error into a diagnostic, or sets r->bare_colon if another try may succeed. */
static void handle_parser_error(document_reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *no_break = misplaced_no_break_space(reader, parser->problem_mark);
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        reader->arena->failed = true;
    else if (parser->error == YAML_READER_ERROR)
        wf_diagnose(reader->diagnostics, pos_at_offset(reader, parser->problem_offset),
                    "%s; save the file as UTF-8 text", parser->problem);
    else if (reader->may_add_space && wf_streq(parser->problem, "found unexpected ':'") &&
             *text_at(reader, parser->problem_mark) == ':')
        reader->bare_colon = text_at(reader, parser->problem_mark);
    else if (*text_at(reader, parser->problem_mark) == '\t')
        wf_diagnose(reader->diagnostics, pos_at(reader, parser->problem_mark),
                    "invalid YAML: a tab where only spaces may stand");
    else if (no_break)
        wf_diagnose(reader->diagnostics, pos_at_offset(reader, (size_t)(no_break - reader->text.ptr)),
                    "invalid YAML: a no-break space where a plain one must stand");
    else if (parser->context)
        wf_diagnose(reader->diagnostics, pos_at(reader, parser->problem_mark),
                    "invalid YAML: %s (%s, from line %zu)", parser->problem, parser->context,
                    parser->context_mark.line + 1);
    else
        wf_diagnose(reader->diagnostics, pos_at(reader, parser->problem_mark), "invalid YAML: %s",
                    parser->problem);
}

/* Reads libyaml's next event into r->event. Returns false if it fails. */
static bool next_event(document_reader *reader)
{
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return true;
    handle_parser_error(reader);
    return false;
}

/* Adds a value at `depth` to the file's total. Returns false, after an error, if that is past a limit. */
static bool add_extent(document_reader *reader, extent added, int depth)
{
    reader->total.values += added.values;
    reader->total.bytes += added.bytes;
    reader->total.height = WF_MAX(reader->total.height, depth + added.height);
    const char *limit;
    if (reader->total.values > WF_MAX_VALUES)
        limit = "1,000,000 nodes, counting what aliases repeat";
    else if (reader->total.bytes > WF_MAX_TEXT)
        limit = "64 MiB of text, counting what aliases repeat";
    else if (depth + added.height > WF_MAX_DEPTH)
        limit = "100 levels of nesting";
    else
        return true;
    wf_diagnose(reader->diagnostics, pos_at(reader, reader->event.start_mark),
                "the file is past the limit of %s", limit);
    return false;
}

static wf_value *read_scalar(document_reader *reader)
{
    static const char *const tags[] = {[WF_NULL] = YAML_NULL_TAG,
                                       [WF_BOOL] = YAML_BOOL_TAG,
                                       [WF_NUMBER] = YAML_INT_TAG " " YAML_FLOAT_TAG,
                                       [WF_STRING] = ""};
    wf_span text = {(const char *)reader->event.data.scalar.value, reader->event.data.scalar.length};
    const char *tag = (const char *)reader->event.data.scalar.tag;
    bool is_plain = reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (!tag && !is_plain)
        return wf_string_copy(reader->arena, text);
    if (tag && wf_word_in(tag, YAML_STR_TAG " !"))
        return wf_string_copy(reader->arena, text);
    wf_value *value = wf_yaml_plain_scalar(reader->arena, text);
    if (wf_kind_of(value) == WF_NUMBER || wf_kind_of(value) == WF_BOOL)
        value->written = wf_strndup(reader->arena, text.ptr, text.len);
    if (tag && !wf_word_in(tag, tags[wf_kind_of(value)]))
        wf_diagnose(reader->diagnostics, pos_at(reader, reader->event.start_mark),
                    "the tag '%s' does not fit '%.60s'", tag, text.ptr);
    return value;
}

static const wf_value *read_value(document_reader *reader, int depth);

static void add_member(document_reader *reader, wf_value *mapping, const wf_value *key, const wf_value *value)
{
    if (!wf_is_scalar(key)) {
        wf_diagnose(reader->diagnostics, key->pos,
                    "a key must be a string, not %s (quote text that starts with '{' or '[')",
                    wf_kind_name(key->kind));
        return;
    }
    const char *name = wf_to_text(reader->arena, key);
    const wf_entry *known = wf_find(mapping, name);
    if (known) {
        wf_diagnose(reader->diagnostics, key->pos, "'%s' is already defined on line %d%s", name,
                    wf_key_pos(known).line, wf_streq(known->key, name) ? "" : " (case makes no difference)");
        return;
    }
    wf_entry *entry = wf_set(reader->arena, mapping, name, value);
    if (entry)
        entry->written_key = key;
}

static wf_value *read_collection(document_reader *reader, bool is_mapping, int depth)
{
    wf_value *collection = wf_value_new(reader->arena, is_mapping ? WF_OBJECT : WF_ARRAY);
    while (next_event(reader)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT || reader->event.type == YAML_SEQUENCE_END_EVENT)
            return collection;
        const wf_value *first = read_value(reader, depth);
        if (!first)
            return NULL;
        if (!is_mapping) {
            wf_push(reader->arena, collection, first);
            continue;
        }
        if (!next_event(reader))
            return NULL;
        const wf_value *second = read_value(reader, depth);
        if (!second)
            return NULL;
        add_member(reader, collection, first, second);
    }
    return NULL;
}

static const wf_value *read_alias(document_reader *reader, int depth)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    const wf_entry *anchor = wf_find(reader->anchors, name);
    if (!anchor) {
        wf_diagnose(reader->diagnostics, pos_at(reader, reader->event.start_mark),
                    "the alias '*%s' has no anchor before it%s", name,
                    wf_key_hint(reader->arena, reader->anchors, name));
        return NULL;
    }
    extent size = ((extent *)reader->extents.ptr)[anchor - reader->anchors->entries];
    if (!add_extent(reader, size, depth))
        return NULL;
    return anchor->value;
}

/* Keeps a value and its extent under an anchor's name. Returns false when out of memory. */
static bool add_anchor(document_reader *reader, const char *name, const wf_value *value, extent size)
{
    const wf_entry *anchor = wf_set(reader->arena, reader->anchors, name, value);
    if (!anchor || !wf_buf_reserve(&reader->extents, sizeof size)) {
        reader->arena->failed = true;
        return false;
    }
    wf_buf_resize(&reader->extents, reader->anchors->count * sizeof size);
    ((extent *)reader->extents.ptr)[anchor - reader->anchors->entries] = size;
    return true;
}

/* Returns the tag of the value that starts at this event, or NULL. */
static const char *tag_of(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return (const char *)event->data.scalar.tag;
    if (event->type == YAML_MAPPING_START_EVENT)
        return (const char *)event->data.mapping_start.tag;
    return (const char *)event->data.sequence_start.tag;
}

/* Returns the anchor of the value that starts at this event, or NULL. */
static const char *anchor_of(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return (const char *)event->data.scalar.anchor;
    if (event->type == YAML_MAPPING_START_EVENT)
        return (const char *)event->data.mapping_start.anchor;
    return (const char *)event->data.sequence_start.anchor;
}

/* Measures the value that starts at this event, without the values inside it. A directive can make a short
 * tag stand for a long one, so tags count as text. */
static extent extent_of(const yaml_event_t *event)
{
    extent size = {.values = 1};
    if (event->type == YAML_SCALAR_EVENT)
        size.bytes = event->data.scalar.length;
    else
        size.height = 1;
    const char *tag = tag_of(event);
    if (tag)
        size.bytes += strlen(tag);
    return size;
}

/* Reads the value that starts at the current event. Returns NULL if the reading must end. */
static const wf_value *read_value(document_reader *reader, int depth)
{
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth);
    const char *anchor = wf_strdup(reader->arena, anchor_of(event));
    wf_pos pos = pos_at(reader, event->start_mark);
    extent before = reader->total;
    reader->total.height = depth;
    if (!add_extent(reader, extent_of(event), depth))
        return NULL;
    wf_value *value;
    if (event->type == YAML_SCALAR_EVENT)
        value = read_scalar(reader);
    else
        value = read_collection(reader, event->type == YAML_MAPPING_START_EVENT, depth + 1);
    if (!value)
        return NULL;
    value->pos = pos;
    extent size = {.values = reader->total.values - before.values,
                   .bytes = reader->total.bytes - before.bytes,
                   .height = reader->total.height - depth};
    if (anchor && !add_anchor(reader, anchor, value, size))
        return NULL;
    reader->total.height = WF_MAX(reader->total.height, before.height);
    return value;
}

static const wf_value *read_stream(document_reader *reader)
{
    const wf_value *root = NULL;
    while (next_event(reader)) {
        if (reader->event.type == YAML_STREAM_END_EVENT) {
            if (root)
                return root;
            wf_value *empty = wf_value_new(reader->arena, WF_NULL);
            if (empty)
                empty->pos = start_of(reader->file);
            return empty;
        }
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        if (root) {
            wf_diagnose(reader->diagnostics, pos_at(reader, reader->event.start_mark),
                        "a second YAML document starts here; only one is allowed");
            break;
        }
        if (!next_event(reader))
            break;
        root = read_value(reader, 0);
        if (!root)
            break;
    }
    return NULL;
}

static const wf_value *read_text(document_reader *reader)
{
    reader->anchors = wf_map(reader->arena);
    if (!yaml_parser_initialize(&reader->parser)) {
        reader->arena->failed = true;
        return NULL;
    }
    yaml_parser_set_input_string(&reader->parser, (const unsigned char *)reader->text.ptr, reader->text.len);
    const wf_value *root = read_stream(reader);
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    wf_buf_free(&reader->extents);
    return root;
}

/* Counts each %TAG that follows a line break. libyaml is quadratic in these directives, and reads them all
 * before its first event. */
static size_t count_tag_directives(wf_span text)
{
    size_t count = 0;
    const char *end = text.ptr + text.len;
    for (const char *at = text.ptr; (at = memmem(at, (size_t)(end - at), "%TAG", 4)); at++)
        if (at == text.ptr || strchr("\n\r\x85\xa8\xa9", at[-1]))
            count++;
    return count;
}

const wf_value *wf_yaml_read(wf_diagnostics *diagnostics, const char *file, wf_span text)
{
    if (count_tag_directives(text) > MAX_TAG_DIRECTIVES) {
        wf_diagnose(diagnostics, start_of(file), "the file is past the limit of 100 %%TAG directives");
        return NULL;
    }
    /* YAML 1.2 allows `{push:, fork:}`, but libyaml wants a space after each colon. Each try adds one. */
    for (size_t work = 0;; work += text.len + 1000) {
        document_reader reader = {.diagnostics = diagnostics,
                                  .arena = diagnostics->arena,
                                  .file = file,
                                  .text = text,
                                  .may_add_space = work < WF_MAX_FILE_SIZE / 4};
        const wf_value *root = read_text(&reader);
        if (!reader.bare_colon)
            return root;
        int before = (int)(reader.bare_colon + 1 - text.ptr);
        text = wf_span_of(wf_format(diagnostics->arena, "%.*s %.*s", before, text.ptr, (int)text.len - before,
                                    reader.bare_colon + 1));
    }
}
