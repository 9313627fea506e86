/* What clients send to the cache and artifact services. The first byte chooses a Twirp message in either
 * form, a block list or a range; what is accepted must have the promised form. */
#include "tests/fuzz/fuzz.h"

#include "base/json.h"
#include "base/timestamp.h"
#include "net/block_list.h"
#include "net/twirp_message.h"

static void try_message(wf_arena *arena, wf_span input, bool is_json)
{
    static const wf_twirp_field fields[WF_MAX_TWIRP_FIELDS] = {{"key", WF_TWIRP_TEXT, 1},
                                                               {"restore_keys", WF_TWIRP_TEXTS, 2},
                                                               {"size_bytes", WF_TWIRP_INTEGER, 3},
                                                               {"expires_at", WF_TWIRP_TEXT, 4}};
    const wf_value *message, *again;
    wf_error err;
    int status =
        (is_json ? wf_twirp_read_json : wf_twirp_read_protobuf)(&message, arena, input, fields, &err);
    if (!fuzz_accepted(status, &err))
        return;
    const wf_value *key = wf_value_get(message, "key");
    EXPECT(!key || strlen(wf_text_at(message, "key")) == key->count, "the key is no plain text");
    WF_EACH(item, wf_value_get(message, "restore_keys"))
        EXPECT(wf_kind_of(item->value) == WF_STRING, "a restore key is no text");
    double size = wf_number_at(message, "size_bytes");
    EXPECT(size >= 0 && (double)(uint64_t)size == size, "the size %g is not whole", size);
    wf_parse_timestamp(wf_text_at(message, "expires_at"));
    const wf_value *texts = wf_pick(arena, message, "key restore_keys expires_at");
    wf_span written = wf_span_of(wf_json_text(arena, texts, WF_JSON_BYTES));
    EXPECT(wf_twirp_read_json(&again, arena, written, fields, &err) == 0 && fuzz_same_value(texts, again),
           "%s is not read the same again", fuzz_show(arena, texts));
}

static void try_block_list(wf_arena *arena, wf_span input)
{
    enum { MOST = 5 };
    const wf_value *ids;
    wf_error err;
    if (!fuzz_accepted(wf_parse_block_list(&ids, arena, input, MOST, &err), &err))
        return;
    EXPECT(wf_value_count(ids) <= MOST, "%zu blocks are taken", wf_value_count(ids));
    WF_EACH(id, ids)
        EXPECT(wf_kind_of(id->value) == WF_STRING && id->value->count <= WF_MAX_BLOCK_ID,
               "an id is too long");
}

static void try_range(wf_span input)
{
    uint64_t size = fuzz_take_byte(&input);
    wf_byte_range range;
    if (wf_parse_byte_range(&range, input, size))
        EXPECT(range.size && range.start < size && range.size <= size - range.start,
               "the range leaves the file");
}

void fuzz_one(wf_arena *arena, wf_span input)
{
    unsigned choice = fuzz_take_byte(&input) % 4;
    if (choice == 0 || choice == 3)
        try_message(arena, input, choice == 0);
    else if (choice == 1)
        try_block_list(arena, input);
    else
        try_range(input);
}
