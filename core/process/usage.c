#include "process/usage.h"

#include "base/file.h"

#include <stdlib.h>
#include <unistd.h>

/* The fields of /proc/PID/stat, as proc(5) numbers them. */
enum { PARENT = 4, USER = 14, SYSTEM, CHILDREN_USER, CHILDREN_SYSTEM, RESIDENT = 24 };

typedef struct process {
    uint64_t pid, fields[RESIDENT + 1];
    bool counted;
} process;

static bool read_process(process *out, wf_arena *arena, const char *pid)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error gone;
    if (!wf_parse_digits(wf_span_of(pid), 10, &out->pid) ||
        wf_read_file(&text, wf_format(arena, "/proc/%s/stat", pid), 4096, &gone) < 0)
        return false;
    const char *name_end = strrchr(wf_buf_text(&text), ')');
    if (!name_end)
        return false;
    wf_span rest = wf_trim(wf_span_of(name_end + 1));
    wf_span word;
    for (size_t field = 3; field <= RESIDENT && wf_split(&rest, ' ', &word); field++)
        if (!wf_parse_digits(word, 10, &out->fields[field]))
            out->fields[field] = 0;
    return true;
}

static void add_tree(wf_process_usage *sum, process *all, size_t count, process *top)
{
    top->counted = true;
    sum->cpu_ms += top->fields[CHILDREN_USER] + top->fields[CHILDREN_SYSTEM];
    for (process *child = all; child < all + count; child++) {
        if (child->counted || child->fields[PARENT] != top->pid)
            continue;
        sum->cpu_ms += child->fields[USER] + child->fields[SYSTEM];
        sum->memory += child->fields[RESIDENT];
        sum->processes++;
        add_tree(sum, all, count, child);
    }
}

wf_process_usage wf_process_usage_take(int root)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *names = wf_names_in(&arena, "/proc");
    process *all = WF_NEW_ARRAY(&arena, process, wf_value_count(names));
    wf_process_usage sum = {0};
    if (!all)
        return sum;
    size_t count = 0;
    WF_EACH(name, names) {
        if (read_process(&all[count], &arena, wf_value_text(name->value)))
            count++;
    }
    for (size_t i = 0; i < count; i++)
        if (all[i].pid == (uint64_t)root)
            add_tree(&sum, all, count, &all[i]);
    sum.cpu_ms = sum.cpu_ms * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    sum.memory *= (uint64_t)sysconf(_SC_PAGESIZE);
    return sum;
}
