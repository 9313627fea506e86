/* The files in a sandbox's /etc that differ from the machine's. */
#include "container/names.h"
#include "container/sandbox/sandbox.h"

#define RUNNER "runner"

/* Gives the machine's /etc/passwd or /etc/group with `line` in the place of any entry that has the runner's
 * name or id. */
static const char *with_runner(wf_arena *arena, const char *path, const char *line)
{
    WF_AUTO_BUF wf_buf text = {0};
    for (wf_span rest = wf_span_of(wf_root_read_text(arena, path)), entry; wf_split(&rest, '\n', &entry);) {
        wf_span fields = entry;
        wf_span name, password, number;
        uint64_t id;
        if (!wf_split(&fields, ':', &name) || !wf_split(&fields, ':', &password) ||
            !wf_split(&fields, ':', &number) || !wf_parse_digits(number, 10, &id))
            continue;
        if (id != WF_RUNNER_ID && !wf_span_is(name, RUNNER))
            wf_buf_printf(&text, "%.*s\n", (int)entry.len, entry.ptr);
    }
    wf_buf_puts(&text, line);
    return wf_buf_keep(&text, arena);
}

const wf_value *wf_sandbox_etc(wf_root_plan *plan)
{
    wf_arena *arena = plan->arena;
    wf_value *files = wf_map(arena);
    const char *user =
        wf_format(arena, RUNNER ":x:%d:%d::" WF_RUNNER_HOME ":/bin/bash\n", WF_RUNNER_ID, WF_RUNNER_ID);
    const char *group = wf_format(arena, RUNNER ":x:%d:\n", WF_RUNNER_ID);
    wf_set_text(arena, files, "/etc/passwd", with_runner(arena, "/etc/passwd", user));
    wf_set_text(arena, files, "/etc/group", with_runner(arena, "/etc/group", group));
    wf_set_text(arena, files, "/etc/resolv.conf", wf_resolver_text(arena, plan->spec->network));
    wf_box_names names = {.network = plan->spec->network, .lines = plan->spec->hosts};
    wf_set_text(arena, files, "/etc/hosts", wf_hosts_text(arena, &names));
    return files;
}

const char *wf_sandbox_shadow(wf_arena *arena, const char *accounts, const char *fields)
{
    WF_AUTO_BUF wf_buf text = {0};
    for (wf_span rest = wf_span_of(accounts), entry, name; wf_split(&rest, '\n', &entry);)
        if (entry.len && wf_split(&entry, ':', &name))
            wf_buf_printf(&text, "%.*s:*:%s\n", (int)name.len, name.ptr, fields);
    return wf_buf_keep(&text, arena);
}
