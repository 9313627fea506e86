#include "net/block_list.h"

#include <expat.h>

typedef struct list_reader {
    XML_Parser parser;
    wf_arena *arena;
    wf_value *ids;
    size_t most;
    int depth;
    wf_buf id;
    const char *fault; /* why the list is refused, or NULL */
} list_reader;

static void refuse(list_reader *reader, const char *fault)
{
    if (!reader->fault)
        reader->fault = fault;
    XML_StopParser(reader->parser, false);
}

static void on_doctype(void *user, const char *name, const char *system_id, const char *public_id,
                       int is_inline)
{
    (void)name, (void)system_id, (void)public_id, (void)is_inline;
    refuse(user, "it has a document type");
}

static void on_start(void *user, const char *name, const char **attributes)
{
    (void)attributes;
    list_reader *reader = user;
    reader->depth++;
    bool is_list = reader->depth == 1 && wf_streq(name, "BlockList");
    bool is_block = reader->depth == 2 && wf_word_in(name, "Latest Uncommitted Committed");
    if (!is_list && !is_block)
        refuse(reader, "it has an element that is no block");
    wf_buf_free(&reader->id);
}

static void on_text(void *user, const char *text, int length)
{
    list_reader *reader = user;
    if (reader->depth == 2)
        wf_buf_add(&reader->id, text, (size_t)length);
    if (reader->id.len > WF_MAX_BLOCK_ID)
        refuse(reader, "a block's id is too long");
}

static void on_end(void *user, const char *name)
{
    (void)name;
    list_reader *reader = user;
    if (reader->depth-- != 2)
        return;
    if (wf_value_count(reader->ids) >= reader->most)
        refuse(reader, wf_format(reader->arena, "it has more than %zu blocks", reader->most));
    else
        wf_push(reader->arena, reader->ids, wf_string_from(reader->arena, &reader->id));
}

int wf_parse_block_list(const wf_value **ids, wf_arena *arena, wf_span xml, size_t most, wf_error *err)
{
    list_reader reader = {
        .parser = XML_ParserCreate(NULL), .arena = arena, .ids = wf_array(arena), .most = most};
    if (!reader.parser)
        return wf_fail_memory(err);
    XML_SetUserData(reader.parser, &reader);
    XML_SetStartDoctypeDeclHandler(reader.parser, on_doctype);
    XML_SetElementHandler(reader.parser, on_start, on_end);
    XML_SetCharacterDataHandler(reader.parser, on_text);
    if (XML_Parse(reader.parser, xml.ptr, (int)xml.len, true) != XML_STATUS_OK && !reader.fault)
        reader.fault = XML_ErrorString(XML_GetErrorCode(reader.parser));
    XML_ParserFree(reader.parser);
    wf_buf_free(&reader.id);
    WF_TRY(wf_arena_check(arena, err));
    if (reader.fault)
        return wf_fail(err, WF_EINVAL, "the block list is not valid: %s", reader.fault);
    *ids = reader.ids;
    return WF_OK;
}

bool wf_parse_byte_range(wf_byte_range *out, wf_span header, uint64_t size)
{
    wf_span unit, first_text;
    if (!wf_split(&header, '=', &unit) || !wf_span_is(unit, "bytes") || !header.len ||
        !memchr(header.ptr, '-', header.len) || !wf_split(&header, '-', &first_text) || !size)
        return false;
    uint64_t first = 0, last = size - 1;
    if ((first_text.len && !wf_parse_digits(first_text, 10, &first)) ||
        (header.len && !wf_parse_digits(header, 10, &last)) || (!first_text.len && !header.len))
        return false;
    if (!first_text.len) {
        first = size - WF_MIN(last, size);
        last = size - 1;
    }
    last = WF_MIN(last, size - 1);
    *out = (wf_byte_range){.start = first, .size = last - first + 1};
    return first <= last;
}
