/* wfrun fetch. */
#include "cli/cli.h"

#include "api/fetch.h"
#include "base/json.h"
#include "cli/console/output.h"

static size_t count_in_state(const wf_value *needs, const char *state)
{
    size_t count = 0;
    WF_EACH(need, needs) {
        if (wf_streq(wf_text_at(need->value, "state"), state))
            count++;
    }
    return count;
}

static void print_group(wf_arena *arena, const wf_value *needs, const char *state, out_style style,
                        const char *heading)
{
    if (!count_in_state(needs, state))
        return;
    out_field(style, heading, 0);
    out_printf("\n");
    WF_EACH(entry, needs) {
        const wf_value *need = entry->value;
        if (!wf_streq(wf_text_at(need, "state"), state))
            continue;
        out_field(OUT_DIM, wf_format(arena, "  %s", wf_text_at(need, "kind")), 14);
        out_field(OUT_PLAIN, wf_text_at(need, "name"), 0);
        if (wf_find(need, "commit"))
            out_printf(" at %.12s", wf_text_at(need, "commit"));
        if (wf_find(need, "detail"))
            out_text(wf_span_of(wf_format(arena, " (%s:%.0f): %s", wf_text_at(need, "file"),
                                          wf_number_at(need, "line"), wf_text_at(need, "detail"))));
        out_printf("\n");
    }
}

static void print_needs(wf_arena *arena, const wf_value *needs)
{
    if (!wf_value_count(needs))
        out_printf("The workflow names nothing to fetch.\n");
    print_group(arena, needs, "ready", OUT_GREEN, "Ready for --offline:");
    print_group(arena, needs, "unknown", OUT_YELLOW, "Cannot be known before running:");
    print_group(arena, needs, "missing", OUT_RED, "Could not be fetched:");
    out_printf("What scripts and actions download themselves is not fetched.\n");
}

int cli_fetch(cli *c)
{
    WF_AUTO_VALUE wf_value *needs = NULL;
    wf_options options;
    wf_error err;
    const char *path = cli_choose_workflow(c);
    if (!path)
        return EXIT_UNUSABLE;
    if (cli_options(&options, c, &err) < 0 || wf_fetch(&needs, c->engine, path, &options, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    if (c->json)
        out_json(needs, WF_JSON_INDENT);
    else
        print_needs(&c->arena, needs);
    return count_in_state(needs, "missing") ? EXIT_FAILED : 0;
}
