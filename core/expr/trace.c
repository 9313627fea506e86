#include "expr/trace.h"

enum { MAX_PARTS = 20000, MAX_READS = 100 };

void wf_trace_part(wf_trace *trace, const wf_expr *expr, const wf_value *value)
{
    if (expr->op == WF_OP_LITERAL || trace->part_count >= MAX_PARTS)
        return;
    wf_traced *part = WF_NEW(trace->arena, wf_traced);
    if (!part)
        return;
    *part = (wf_traced){.next = trace->parts, .expr = expr, .value = value};
    trace->parts = part;
    trace->part_count++;
}

const wf_traced *wf_trace_find(const wf_trace *trace, const wf_expr *expr)
{
    if (!trace)
        return NULL;
    const wf_traced *part = trace->parts;
    while (part && part->expr != expr)
        part = part->next;
    return part;
}

void wf_trace_read(wf_trace *trace, const char *path, const wf_value *value)
{
    if (!trace || wf_find(trace->reads, path) || wf_value_count(trace->reads) >= MAX_READS)
        return;
    if (!trace->reads)
        trace->reads = wf_map(trace->arena);
    wf_set(trace->arena, trace->reads, wf_strdup(trace->arena, path), wf_value_copy(trace->arena, value));
}
