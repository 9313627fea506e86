#include "model/yaml/reader.h"

#include "base/json.h"

#include <math.h>
#include <yaml.h>

/* What a node weighs once its aliases are expanded. */
typedef struct extent {
    size_t nodes;
    size_t bytes;
    int height;
} extent;

enum { MAX_TAG_DIRECTIVES = 100 };

typedef struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    wf_diagnostics *diagnostics;
    wf_arena *arena;
    const char *file;
    wf_span text;
    wf_value *anchors;      /* name -> node */
    wf_buf extents;         /* of the anchors, in their order */
    const char *bare_colon; /* where libyaml has stumbled over one, if that may be mended */
    bool may_mend;
    extent total; /* its height is the greatest depth reached inside the current node */
} reader;

static wf_pos pos_at(const reader *r, yaml_mark_t mark)
{
    return (wf_pos){r->file, (int)mark.line + 1, (int)mark.column + 1};
}

static wf_pos pos_at_offset(const reader *r, size_t offset)
{
    wf_pos pos = {r->file, 1, 1};
    for (size_t i = 0; i < offset && i < r->text.len; i++) {
        pos.line += r->text.ptr[i] == '\n';
        pos.column = r->text.ptr[i] == '\n' ? 1 : pos.column + ((r->text.ptr[i] & 0xc0) != 0x80);
    }
    return pos;
}

static const char *text_at(const reader *r, yaml_mark_t mark)
{
    wf_span rest = r->text, line = rest;
    for (size_t i = 0; i <= mark.line; i++)
        wf_split(&rest, '\n', &line);
    size_t at = 0;
    for (size_t column = 0; at < line.len && (column < mark.column || (line.ptr[at] & 0xc0) == 0x80); at++)
        column += (line.ptr[at] & 0xc0) != 0x80;
    return at < line.len ? line.ptr + at : "";
}

/* One that follows a `:` or `-`, or indents a line, on the line of `mark` or the one before. It looks right
 * and is not. */
static const char *misplaced_no_break_space(const reader *r, yaml_mark_t mark)
{
    wf_span rest = r->text, line;
    for (size_t i = 0; i <= mark.line && wf_split(&rest, '\n', &line); i++) {
        const char *found = i + 1 >= mark.line ? memmem(line.ptr, line.len, "\xc2\xa0", 2) : NULL;
        if (found && (found == line.ptr || strchr(":- ", found[-1])))
            return found;
    }
    return NULL;
}

static bool next_event(reader *r)
{
    const yaml_parser_t *parser = &r->parser;
    yaml_event_delete(&r->event);
    if (yaml_parser_parse(&r->parser, &r->event))
        return true;
    const char *no_break = misplaced_no_break_space(r, parser->problem_mark);
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        r->arena->failed = true;
    else if (parser->error == YAML_READER_ERROR)
        wf_diagnose(r->diagnostics, pos_at_offset(r, parser->problem_offset),
                    "%s; save the file as UTF-8 text", parser->problem);
    else if (r->may_mend && wf_streq(parser->problem, "found unexpected ':'") &&
             *text_at(r, parser->problem_mark) == ':')
        r->bare_colon = text_at(r, parser->problem_mark);
    else if (*text_at(r, parser->problem_mark) == '\t')
        wf_diagnose(r->diagnostics, pos_at(r, parser->problem_mark),
                    "invalid YAML: a tab where only spaces may stand");
    else if (no_break)
        wf_diagnose(r->diagnostics, pos_at_offset(r, (size_t)(no_break - r->text.ptr)),
                    "invalid YAML: a no-break space where a plain one must stand");
    else if (parser->context)
        wf_diagnose(r->diagnostics, pos_at(r, parser->problem_mark), "invalid YAML: %s (%s, from line %zu)",
                    parser->problem, parser->context, parser->context_mark.line + 1);
    else
        wf_diagnose(r->diagnostics, pos_at(r, parser->problem_mark), "invalid YAML: %s", parser->problem);
    return false;
}

static bool weigh(reader *r, extent added, int depth)
{
    r->total.nodes += added.nodes;
    r->total.bytes += added.bytes;
    r->total.height = WF_MAX(r->total.height, depth + added.height);
    const char *limit = r->total.nodes > WF_MAX_VALUES ? "1,000,000 nodes, counting what aliases repeat"
                        : r->total.bytes > WF_MAX_TEXT ? "64 MiB of text, counting what aliases repeat"
                        : depth + added.height > WF_MAX_DEPTH ? "100 levels of nesting"
                                                              : NULL;
    if (limit)
        wf_diagnose(r->diagnostics, pos_at(r, r->event.start_mark), "the file is past the limit of %s",
                    limit);
    return !limit;
}

static bool is_one_of(wf_span text, const char *words)
{
    return text.len && wf_word_in(text.ptr, words);
}

static bool read_number(wf_span text, double *out)
{
    uint64_t digits;
    if (is_one_of(text, ".inf .Inf .INF +.inf +.Inf +.INF -.inf -.Inf -.INF"))
        *out = text.ptr[0] == '-' ? -HUGE_VAL : HUGE_VAL;
    else if (is_one_of(text, ".nan .NaN .NAN"))
        *out = (double)NAN;
    else if ((wf_starts_with(text.ptr, "0x") || wf_starts_with(text.ptr, "0o")) &&
             wf_parse_digits((wf_span){text.ptr + 2, text.len - 2}, text.ptr[1] == 'x' ? 16 : 8, &digits))
        *out = (double)digits;
    else
        return wf_parse_decimal(text, out);
    return true;
}

/* YAML 1.2's core schema: `no`, `on`, dates and 1_000 are strings. */
static wf_value *resolve_plain(wf_arena *arena, wf_span text)
{
    double number;
    if (!text.len || is_one_of(text, "~ null Null NULL"))
        return wf_value_new(arena, WF_NULL);
    if (read_number(text, &number))
        return wf_number(arena, number);
    if (!is_one_of(text, "true True TRUE false False FALSE"))
        return wf_string_copy(arena, text);
    wf_value *boolean = wf_value_new(arena, WF_BOOL);
    if (boolean)
        boolean->boolean = (text.ptr[0] | 0x20) == 't';
    return boolean;
}

static wf_value *read_scalar(reader *r)
{
    static const char *const tags[] = {[WF_NULL] = YAML_NULL_TAG,
                                       [WF_BOOL] = YAML_BOOL_TAG,
                                       [WF_NUMBER] = YAML_INT_TAG " " YAML_FLOAT_TAG,
                                       [WF_STRING] = ""};
    wf_span text = {(const char *)r->event.data.scalar.value, r->event.data.scalar.length};
    const char *tag = (const char *)r->event.data.scalar.tag;
    if (tag ? wf_word_in(tag, YAML_STR_TAG " !") : r->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return wf_string_copy(r->arena, text);
    wf_value *value = resolve_plain(r->arena, text);
    if (wf_kind_of(value) == WF_NUMBER || wf_kind_of(value) == WF_BOOL)
        value->written = wf_strndup(r->arena, text.ptr, text.len);
    if (tag && !wf_word_in(tag, tags[wf_kind_of(value)]))
        wf_diagnose(r->diagnostics, pos_at(r, r->event.start_mark), "the tag '%s' does not fit '%.60s'", tag,
                    text.ptr);
    return value;
}

static const wf_value *read_node(reader *r, int depth);

static void add_member(reader *r, wf_value *mapping, const wf_value *key, const wf_value *value)
{
    if (!wf_is_scalar(key)) {
        wf_diagnose(r->diagnostics, key->pos,
                    "a key must be a string, not %s (quote text that starts with '{' or '[')",
                    wf_kind_name(key->kind));
        return;
    }
    const char *name = wf_to_text(r->arena, key);
    const wf_entry *known = wf_find(mapping, name);
    if (known) {
        wf_diagnose(r->diagnostics, key->pos, "'%s' is already defined on line %d%s", name,
                    wf_key_pos(known).line, wf_streq(known->key, name) ? "" : " (case makes no difference)");
        return;
    }
    wf_entry *entry = wf_set(r->arena, mapping, name, value);
    if (entry)
        entry->written_key = key;
}

static wf_value *read_collection(reader *r, bool keyed, int depth)
{
    wf_value *collection = wf_value_new(r->arena, keyed ? WF_OBJECT : WF_ARRAY);
    while (next_event(r)) {
        if (r->event.type == YAML_MAPPING_END_EVENT || r->event.type == YAML_SEQUENCE_END_EVENT)
            return collection;
        const wf_value *first = read_node(r, depth);
        const wf_value *second = first && keyed && next_event(r) ? read_node(r, depth) : NULL;
        if (!first || (keyed && !second))
            break;
        if (keyed)
            add_member(r, collection, first, second);
        else
            wf_push(r->arena, collection, first);
    }
    return NULL;
}

static const wf_value *read_alias(reader *r, int depth)
{
    const char *name = (const char *)r->event.data.alias.anchor;
    const wf_entry *anchor = wf_find(r->anchors, name);
    if (!anchor) {
        wf_diagnose(r->diagnostics, pos_at(r, r->event.start_mark),
                    "the alias '*%s' has no anchor before it%s", name,
                    wf_key_hint(r->arena, r->anchors, name));
        return NULL;
    }
    return weigh(r, ((extent *)r->extents.ptr)[anchor - r->anchors->entries], depth) ? anchor->value : NULL;
}

/* False when out of memory. */
static bool add_anchor(reader *r, const char *name, const wf_value *node, extent size)
{
    const wf_entry *anchor = wf_set(r->arena, r->anchors, name, node);
    if (!anchor || !wf_buf_reserve(&r->extents, sizeof size)) {
        r->arena->failed = true;
        return false;
    }
    wf_buf_resize(&r->extents, r->anchors->count * sizeof size);
    ((extent *)r->extents.ptr)[anchor - r->anchors->entries] = size;
    return true;
}

/* A directive can make a short tag stand for a long one, so tags count as text. */
static size_t bytes_in(const yaml_event_t *event)
{
    bool scalar = event->type == YAML_SCALAR_EVENT;
    const char *tag =
        (const char *)(scalar                                    ? event->data.scalar.tag
                       : event->type == YAML_MAPPING_START_EVENT ? event->data.mapping_start.tag
                                                                 : event->data.sequence_start.tag);
    return (scalar ? event->data.scalar.length : 0) + (tag ? strlen(tag) : 0);
}

/* Reads the node that starts at the current event. */
static const wf_value *read_node(reader *r, int depth)
{
    const yaml_event_t *event = &r->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(r, depth);
    bool scalar = event->type == YAML_SCALAR_EVENT, keyed = event->type == YAML_MAPPING_START_EVENT;
    const char *anchor = wf_strdup(r->arena, (const char *)(scalar  ? event->data.scalar.anchor
                                                            : keyed ? event->data.mapping_start.anchor
                                                                    : event->data.sequence_start.anchor));
    wf_pos pos = pos_at(r, event->start_mark);
    extent before = r->total;
    r->total.height = depth;
    if (!weigh(r, (extent){1, bytes_in(event), !scalar}, depth))
        return NULL;
    wf_value *node = scalar ? read_scalar(r) : read_collection(r, keyed, depth + 1);
    if (!node)
        return NULL;
    node->pos = pos;
    extent size = {r->total.nodes - before.nodes, r->total.bytes - before.bytes, r->total.height - depth};
    if (anchor && !add_anchor(r, anchor, node, size))
        return NULL;
    r->total.height = WF_MAX(r->total.height, before.height);
    return node;
}

static const wf_value *read_stream(reader *r)
{
    const wf_value *root = NULL;
    while (next_event(r)) {
        if (r->event.type == YAML_STREAM_END_EVENT) {
            wf_value *empty = root ? NULL : wf_value_new(r->arena, WF_NULL);
            if (empty)
                empty->pos = (wf_pos){r->file, 1, 1};
            return root ? root : empty;
        }
        if (r->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        if (root) {
            wf_diagnose(r->diagnostics, pos_at(r, r->event.start_mark),
                        "a second YAML document starts here; only one is allowed");
            break;
        }
        if (!next_event(r) || !(root = read_node(r, 0)))
            break;
    }
    return NULL;
}

static const wf_value *read_text(reader *r)
{
    r->anchors = wf_map(r->arena);
    if (!yaml_parser_initialize(&r->parser)) {
        r->arena->failed = true;
        return NULL;
    }
    yaml_parser_set_input_string(&r->parser, (const unsigned char *)r->text.ptr, r->text.len);
    const wf_value *root = read_stream(r);
    yaml_event_delete(&r->event);
    yaml_parser_delete(&r->parser);
    wf_buf_free(&r->extents);
    return root;
}

/* libyaml is quadratic in these, and reads them all before its first event. Each follows a line break. */
static size_t count_tag_directives(wf_span text)
{
    size_t count = 0;
    for (const char *at = text.ptr, *end = at + text.len; (at = memmem(at, (size_t)(end - at), "%TAG", 4));
         at++)
        count += at == text.ptr || strchr("\n\r\x85\xa8\xa9", at[-1]);
    return count;
}

/* YAML 1.2 allows `{push:, fork:}`, but libyaml wants a space after each colon. It gets them, one a try. */
const wf_value *wf_yaml_read(wf_diagnostics *diagnostics, const char *file, wf_span text)
{
    if (count_tag_directives(text) > MAX_TAG_DIRECTIVES) {
        wf_diagnose(diagnostics, (wf_pos){file, 1, 1}, "the file is past the limit of 100 %%TAG directives");
        return NULL;
    }
    for (size_t work = 0;; work += text.len + 1000) {
        reader r = {.diagnostics = diagnostics,
                    .arena = diagnostics->arena,
                    .file = file,
                    .text = text,
                    .may_mend = work < WF_MAX_FILE_SIZE / 4};
        const wf_value *root = read_text(&r);
        if (!r.bare_colon)
            return root;
        int before = (int)(r.bare_colon + 1 - text.ptr);
        text = wf_span_of(wf_format(diagnostics->arena, "%.*s %.*s", before, text.ptr, (int)text.len - before,
                                    r.bare_colon + 1));
    }
}
