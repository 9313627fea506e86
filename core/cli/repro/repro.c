/* wfrun repro: asks GitHub about a run, shows the plan, and stores a run that is then repeated. */
#include "cli/repro/repro.h"

#include "api/api.h"
#include "base/json.h"
#include "bundle/import_run.h"
#include "cli/console/output.h"
#include "cli/console/terminal.h"
#include "cli/repro/bundle.h"
#include "rerun/rerun.h"
#include "store/journal.h"

#include <inttypes.h>
#include <unistd.h>

void repro_guess(repro *r, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    wf_push(r->arena, r->guesses, wf_string(r->arena, wf_vformat(r->arena, format, args)));
    va_end(args);
}

/* Pins a called workflow, OWNER/REPO/PATH@REF, to the commit that its ref meant on GitHub. */
static void pin_workflow(repro *r, const wf_value *called)
{
    wf_reference reference;
    if (!wf_reference_parse(&reference, r->arena, wf_text_at(called, "path")))
        return;
    if (reference.kind != WF_USES_REMOTE || !wf_git_is_id(wf_text_at(called, "sha")) ||
        wf_git_is_id(reference.ref))
        return;
    wf_value *event = wf_event(r->arena, "remote");
    wf_set_text(r->arena, event, "url", wf_path_join(r->arena, r->github.home, reference.repository));
    wf_set_text(r->arena, event, "name", reference.ref);
    wf_set_text(r->arena, event, "ref", wf_get_text(called, "ref"));
    wf_set_text(r->arena, event, "commit", wf_text_at(called, "sha"));
    wf_push(r->arena, r->pins, event);
}

static int read_run(repro *r)
{
    const char *path = wf_text_at(r->run, "path");
    r->path = wf_strndup(r->arena, path, strcspn(path, "@"));
    if (!wf_git_is_id(wf_text_at(r->run, "head_sha")) || !wf_path_stays_inside(r->path) ||
        !(wf_ends_with(r->path, ".yml") || wf_ends_with(r->path, ".yaml")))
        return wf_fail(r->err, WF_EINVAL, "that run is not of a workflow file at a commit (its path is '%s')",
                       path);
    r->is_fork = !wf_equal_folded(wf_value_text(wf_dig(r->run, "head_repository.full_name")),
                                  wf_value_text(wf_dig(r->run, "repository.full_name")));
    WF_EACH(called, wf_value_get(r->run, "referenced_workflows"))
        pin_workflow(r, called->value);
    return WF_OK;
}

/* Gives the id at a key of the API's answer, or 0 for what is no id. */
static uint64_t id_at(const wf_value *object, const char *key)
{
    double number = wf_number_at(object, key);
    if (number >= 1 && number < 0x1p63)
        return (uint64_t)number;
    return 0;
}

static int ask_github(repro *r)
{
    wf_arena *arena = r->arena;
    wf_github *github = &r->github;
    const wf_value *job = NULL;
    WF_TRY(wf_github_locate(github, cli_operand(r->c, 0), r->err));
    if (github->job) {
        WF_TRY(wf_github_get(&job, github, wf_format(arena, "actions/jobs/%" PRIu64, github->job), r->err));
        github->run = id_at(job, "run_id");
        github->attempt = id_at(job, "run_attempt");
    }
    const char *run = wf_format(arena, "actions/runs/%" PRIu64, github->run);
    const char *attempt = run; /* which means the latest */
    if (github->attempt)
        attempt = wf_format(arena, "%s/attempts/%" PRIu64, run, github->attempt);
    WF_TRY(wf_github_get(&r->run, github, attempt, r->err));
    WF_TRY(read_run(r));
    WF_TRY(wf_github_list(&r->jobs, github, wf_format(arena, "%s/jobs", attempt), "jobs", r->err));
    github->attempt = WF_MAX(id_at(r->run, "run_attempt"), 1);
    return wf_github_list(&r->artifacts, github, wf_format(arena, "%s/artifacts", run), "artifacts", r->err);
}

/* Prints a line of the plan. With --json it goes to standard error, since standard output is for
 * the events. */
static void print_line(const repro *r, const char *label, const char *text)
{
    if (r->c->json) {
        out_notice("%s%s%s", label, *label ? " " : "", text);
        return;
    }
    if (*label)
        out_field(OUT_BOLD, wf_format(r->arena, "  %s", label), 12);
    out_field(OUT_PLAIN, text, 0);
    out_printf("\n");
}

static void show_plan(const repro *r)
{
    wf_arena *arena = r->arena;
    print_line(r, "",
               wf_format(arena, "Run %" PRIu64 " of %s, attempt %" PRIu64 ": %s on %s, at %.12s",
                         r->github.run, r->github.repository, r->github.attempt, r->path,
                         wf_text_at(r->context, "event_name"), wf_text_at(r->context, "sha")));
    WF_EACH(cell, r->failed)
        print_line(
            r, "run",
            wf_format(arena, "%s: %s", wf_text_at(cell->value, "name"), wf_text_at(cell->value, "reason")));
    WF_EACH(job, r->repeated)
        print_line(r, "run", wf_format(arena, "%s, which passed, %s", job->key, wf_value_text(job->value)));
    WF_EACH(artifact, r->downloads)
        print_line(r, "download",
                   wf_format(arena, "%s (%s), taken to be from %s", wf_text_at(artifact->value, "name"),
                             out_size(arena, wf_number_at(artifact->value, "size_in_bytes")),
                             wf_text_at(artifact->value, "maker")));
    WF_EACH(guess, r->guesses)
        print_line(r, "guessed", wf_value_text(guess->value));
    const char *fork = wf_value_text(wf_dig(r->run, "head_repository.full_name"));
    if (r->is_fork)
        print_line(r, "fork",
                   wf_format(arena, "this is someone else's code, from the fork %s",
                             *fork ? fork : "that has since been deleted"));
    if (wf_engine_is_guarded(r->c->engine))
        print_line(
            r, "guarded",
            wf_format(
                arena,
                "%sit is not given your .secrets, .env, .vars or caches; but a sandbox can read your files",
                r->is_fork ? "" : "you are not in a clone of that repository, so "));
    out_flush();
}

static int confirm(const repro *r)
{
    if (!r->is_fork || cli_has(r->c, "yes"))
        return WF_OK;
    if (!terminal_is_there())
        return wf_fail(
            r->err, WF_EINVAL,
            "there is no terminal to ask on whether to run a fork's code; read it, and then add --yes");
    if (terminal_ask("Run the fork's code on this machine? [y/n] ", "yn", NULL) != 'y')
        return wf_fail(r->err, WF_ESTOPPED, "nothing was run");
    return WF_OK;
}

static int write_events(const repro *r, const char *draft)
{
    wf_value *events = wf_array(r->arena);
    wf_value *end = wf_event(r->arena, "run.end");
    wf_set_number(r->arena, end, "run", 0);
    wf_set_text(r->arena, end, "result", "failure");
    wf_push(r->arena, events, wf_event(r->arena, "run.start"));
    wf_extend(r->arena, events, r->pins);
    wf_extend(r->arena, events, r->cells);
    wf_push(r->arena, events, end);
    return wf_journal_write(draft, events, r->err);
}

static const wf_value *describe(const repro *r)
{
    wf_arena *arena = r->arena;
    wf_value *about = wf_object(arena);
    wf_set_text(arena, about, "workflow", wf_strdup(arena, wf_request_workflow(r->request)->name));
    wf_set_text(arena, about, "name", wf_get_text(r->run, "display_title"));
    wf_set_text(arena, about, "file", r->path);
    wf_set(arena, about, "event", wf_value_get(r->context, "event_name"));
    wf_set(arena, about, "ref", wf_value_get(r->context, "ref"));
    wf_set(arena, about, "commit", wf_value_get(r->context, "sha"));
    wf_set(arena, about, "dirty", wf_bool(false));
    wf_set_text(arena, about, "directory", r->c->root);
    wf_set_text(arena, about, "path", r->path);
    wf_set(arena, about, "flags", wf_array(arena));
    wf_set(arena, about, "only_jobs", r->only_jobs);
    wf_set(arena, about, "only_matrix", wf_object(arena));
    return about;
}

static int store(uint64_t *id, repro *r)
{
    wf_arena *arena = r->arena;
    const wf_value *snapshot = wf_request_get_snapshot(r->request);
    const char *draft = wf_path_join(arena, r->source, "draft");
    bool has_objects = wf_streq(wf_text_at(snapshot, "objects"), r->source);
    WF_TRY(wf_make_folders(draft, 0700, r->err));
    WF_TRY(repro_download(r, wf_path_join(arena, draft, "artifacts")));
    WF_TRY(write_events(r, draft));
    wf_value *imported = wf_object(arena);
    wf_set_text(arena, imported, "from", "github");
    wf_set(arena, imported, "trusted", wf_bool(!wf_engine_is_guarded(r->c->engine)));
    if (has_objects)
        wf_set_text(arena, imported, "store", r->source);
    wf_run_import run = {.store = wf_engine_store(r->c->engine),
                         .root = r->c->root,
                         .about = describe(r),
                         .snapshot = snapshot,
                         .github = r->context,
                         .imported = imported,
                         .result = "failure",
                         .draft = draft};
    WF_TRY(wf_import_run(id, arena, &run, r->err));
    if (has_objects) /* the run needs the objects, so only the draft is left to remove */
        r->source = draft;
    return WF_OK;
}

/* Makes a stored run from the one on GitHub. *id stays 0 if only the plan was asked for. */
static int import(uint64_t *id, repro *r)
{
    if (cli_has(r->c, "from-step") || cli_has(r->c, "offline"))
        return wf_fail(r->err, WF_EINVAL, "--%s is for `wfrun rerun`, once repro has run",
                       cli_has(r->c, "offline") ? "offline" : "from-step");
    WF_TRY(ask_github(r));
    WF_TRY(wf_new_source(&r->source, r->arena, wf_engine_store(r->c->engine), "github", r->err));
    WF_TRY(repro_find_source(r));
    WF_TRY(repro_choose_jobs(r));
    WF_TRY(repro_choose_artifacts(r));
    show_plan(r);
    if (cli_has(r->c, "plan"))
        return WF_OK;
    WF_TRY(confirm(r));
    return store(id, r);
}

/* Makes the flags those of a `rerun --failed`, without the ones that have gone into the stored run. */
static void set_rerun_flags(cli *c)
{
    wf_value *flags = wf_map(&c->arena);
    WF_EACH(flag, c->flags) {
        if (!wf_word_in(flag->key, "job event payload"))
            wf_set(&c->arena, flags, flag->key, flag->value);
    }
    c->flags = flags;
    cli_add_flag(c, "failed", "", false);
}

int cli_repro(cli *c)
{
    wf_error err;
    wf_arena *arena = &c->arena;
    repro r = {.c = c,
               .arena = arena,
               .err = &err,
               .github = {.arena = arena,
                          .net = {.env = wf_engine_environment(c->engine)},
                          .messages = {.say = cli_say},
                          .home = wf_engine_settings(c->engine)->github_server},
               .pins = wf_array(arena),
               .guesses = wf_array(arena)};
    uint64_t id = 0;
    int status = import(&id, &r);
    if (status < 0)
        status = wf_request_finish(r.request, status, &err);
    if (r.request && id)
        wf_request_mute(r.request); /* the rerun says the same */
    wf_request_free(r.request);
    wf_http_pool_free(&r.github.pool);
    if (r.source)
        wf_discard_tree(r.source);
    if (status < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    if (!id)
        return 0;
    if (!c->json)
        out_printf("\n");
    const wf_value *asked = wf_value_get(c->flags, "job");
    set_rerun_flags(c);
    return cli_rerun_stored(c, id, asked);
}
