/* Checks that a run under --test has really run a test for each name. The journal says so, since it also has
 * the steps of jobs on a cluster. */
#include "run/internal.h"

#include "store/journal.h"

typedef struct findings {
    wf_arena *arena;
    wf_value *ran, *skipped; /* names, as keys */
} findings;

static void take_event(const wf_value *event, void *user)
{
    const findings *found = user;
    WF_EACH(named, wf_dig(event, "tests.named")) {
        bool was_skipped = wf_streq(wf_text_at(named->value, "result"), "skipped");
        wf_set(found->arena, was_skipped ? found->skipped : found->ran,
               wf_strdup(found->arena, wf_text_at(named->value, "name")), NULL);
    }
}

int wf_runner_check_only_tests(const wf_runner *runner, wf_error *err)
{
    const wf_value *names = runner->config->only_tests;
    if (!wf_value_count(names))
        return WF_OK;
    WF_AUTO_ARENA wf_arena arena = {0};
    findings found = {.arena = &arena, .ran = wf_map(&arena), .skipped = wf_map(&arena)};
    wf_journal_reader journal;
    WF_TRY(wf_journal_open(&journal, runner->config->record.folder, err));
    int status = wf_journal_read(&journal, take_event, &found, err);
    wf_journal_close(&journal);
    WF_TRY(status);
    const wf_value *masked = wf_mask_value(wf_session_masker(runner->session), &arena, names);
    WF_TRY(wf_arena_check(&arena, err));
    WF_EACH(entry, masked) {
        const char *name = wf_value_text(entry->value);
        if (wf_find(found.ran, name))
            continue;
        if (wf_find(found.skipped, name))
            return wf_fail(err, WF_ENOTFOUND, "--test %s ran nothing, as that test was skipped", name);
        return wf_fail(err, WF_ENOTFOUND, "--test %s matches no test", name);
    }
    return WF_OK;
}
