#include "unit.h"

#include "executor/slurm.h"
#include "executor/wire.h"

#include <math.h>

static wf_value *awkward_message(wf_arena *arena)
{
    wf_value *message = wf_object(arena), *exact = wf_map(arena);
    wf_set_number(arena, exact, "a", -0.0);
    wf_set_number(arena, exact, "A", NAN);
    wf_set(arena, message, "exact", exact);
    wf_set(arena, message, "bytes", wf_string_copy(arena, (wf_span){"\0\n\033wfrun\xff", 9}));
    wf_set(arena, message, "rest", unit_json(arena, "[null, true, false, {}, [], '']"));
    return message;
}

TEST(a_message_arrives_as_it_was_wherever_the_stream_is_cut)
{
    WF_AUTO_BUF wf_buf stream = {0};
    wf_buf_puts(&stream, "a prolog\nand no end of line");
    wf_wire_put(&stream, awkward_message(arena));
    for (size_t cut = 0; cut <= stream.len; cut++) {
        WF_AUTO_BUF wf_buf foreign = {0};
        wf_span rest = {stream.ptr, cut}, line;
        const wf_value *message = NULL;
        while (!message) {
            int status = wf_wire_take(&message, &line, arena, &rest, err);
            if (status == WF_ENOTFOUND)
                rest.len = stream.len - (size_t)(rest.ptr - stream.ptr);
            else
                assert_ok(status);
            wf_buf_add(&foreign, line.ptr, line.len);
        }
        assert_string_equal(wf_buf_text(&foreign), "a prolog\nand no end of line");
        assert_true(signbit(wf_value_number(wf_dig(message, "EXACT.a"))));
        assert_true(isnan(wf_value_number(wf_dig(message, "EXACT.A"))));
        assert_memory_equal(wf_text_at(message, "bytes"), "\0\n\033wfrun\xff", 9);
        assert_string_equal(wf_json_text(arena, wf_value_get(message, "rest"), 0),
                            "[null,true,false,{},[],\"\"]");
    }
}

TEST(a_damaged_message_is_never_read_past_its_end)
{
    WF_AUTO_BUF wf_buf stream = {0};
    size_t refused = 0;
    wf_wire_put(&stream, awkward_message(arena));
    for (size_t at = 0; at < stream.len; at++) {
        const wf_value *message;
        wf_span rest = {stream.ptr, stream.len}, line;
        stream.ptr[at] ^= 0x7f;
        refused += wf_wire_take(&message, &line, arena, &rest, err) == WF_EINVAL;
        assert_true(rest.ptr + rest.len == stream.ptr + stream.len);
        stream.ptr[at] ^= 0x7f;
    }
    assert_true(refused > stream.len / 2);
}

static uint64_t total_of(const char *list, const char *gres)
{
    uint64_t total = 0, count;
    for (wf_span rest = wf_span_of(list), detail; wf_slurm_next_gres(&rest, gres, &count, &detail);)
        total += count;
    return total;
}

TEST(gres_lists_are_counted_by_name_and_type)
{
    const char *list = "gpu:a100:2(S:0,1),gpu:1g.5gb:7(IDX:0-3,5-7),gpus:9,nic,mem:4K,lic(CNT:3)";
    assert_int_equal(total_of(list, "gpu"), 9);
    assert_int_equal(total_of(list, "gpu:a100"), 2);
    assert_int_equal(total_of(list, "gpu:a10"), 0);
    assert_int_equal(total_of(list, "nic"), 1);
    assert_int_equal(total_of(list, "mem"), 4096);
    assert_int_equal(total_of(list, "lic"), 3);
    assert_int_equal(total_of("(null)", "gpu"), 0);
}
