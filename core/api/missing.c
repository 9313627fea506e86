/* Refuses a run that lacks a called workflow or, with --offline, anything else from the network. */
#include "api/internal.h"

#include "prefetch/walk.h"

/* The flags that `wfrun fetch` shares with a run. */
#define FETCH_FLAGS                                                                                          \
    "event ignore-filters payload ref input env var secret input-file env-file var-file secret-file "        \
    "platform engine action stub allow"
#define NOT_AVAILABLE "the %s %s is not available: %s"

static void add_word(wf_buf *command, const char *word)
{
    wf_buf_putc(command, ' ');
    wf_shell_quote(command, word);
}

/* Gives the `wfrun fetch` command that gets what this request needs. */
static const char *fetch_command(wf_request *request, const char *path)
{
    const wf_run_values *given = &request->given;
    WF_AUTO_BUF wf_buf command = {0};
    wf_buf_puts(&command, "wfrun fetch");
    add_word(&command, path);
    for (wf_words_reader word = {.words = given->flags}; wf_words_next(&word);) {
        if (wf_word_in(word.flag, FETCH_FLAGS)) {
            add_word(&command, wf_format(&request->arena, "--%s", word.flag));
            if (wf_option_find(word.flag)->kind != WF_OPTION_SWITCH)
                add_word(&command, word.argument);
        }
    }
    WF_EACH(job, given->jobs) {
        add_word(&command, "--job");
        add_word(&command, wf_value_text(job->value));
    }
    return wf_buf_keep(&command, &request->arena);
}

static void report_missing(wf_request *request, const wf_value *need, bool lenient)
{
    wf_diagnostics diagnostics = {.arena = &request->arena};
    const char *kind = wf_text_at(need, "kind");
    const char *name = wf_text_at(need, "name");
    const char *detail = wf_text_at(need, "detail");
    if (lenient)
        wf_diagnose_warning(&diagnostics, need->pos, NOT_AVAILABLE, kind, name, detail);
    else
        wf_diagnose(&diagnostics, need->pos, NOT_AVAILABLE, kind, name, detail);
    wf_value *event = wf_event(&request->arena, "fault");
    wf_extend(&request->arena, event, wf_value_at(diagnostics.list, 0));
    wf_session_emit(request->session, event);
}

int wf_request_check_needs(wf_request *request, const char *path, bool lenient, wf_error *err)
{
    bool offline = request->config.net.offline;
    if (!offline && !wf_remotes_have_failures(request->remotes))
        return WF_OK;
    wf_fetch_context fetch = wf_request_fetch_context(request, err);
    const wf_value *needs;
    size_t missing = 0;
    WF_TRY(wf_prefetch_walk(&needs, &fetch, offline && !lenient ? WF_PREFETCH_NEEDED : WF_PREFETCH_CALLS));
    WF_EACH(need, needs) {
        if (wf_streq(wf_text_at(need->value, "state"), "missing")) {
            report_missing(request, need->value, lenient);
            missing++;
        }
    }
    if (!missing || lenient)
        return WF_OK;
    if (!offline)
        return wf_fail(
            err, WF_ENOTFOUND,
            "%s calls a workflow that is not available. --action OWNER/REPO@REF=DIR can supply it, and --stub "
            "job:ID can stand in for it",
            path);
    const char *things = missing == 1 ? "thing is" : "things are";
    const char *them = missing == 1 ? "it" : "them";
    return wf_fail(err, WF_ENOTFOUND, "%zu %s missing for --offline. With a network, get %s with:\n  %s",
                   missing, things, them, fetch_command(request, path));
}
