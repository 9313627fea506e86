/* Runs one job on a cluster's node, from its order. */
#include "api/internal.h"

#include "api/cluster_worker.h"
#include "cluster/job_spec.h"
#include "cluster/node_folders.h"
#include "executor/executor.h"
#include "executor/submitter_link.h"
#include "job/job.h"
#include "job/places/devices.h"

#include <stdlib.h>
#include <sys/eventfd.h>

enum { FLUSH_MS = 2000 };

struct wf_cluster_worker {
    wf_engine engine; /* its arena has the order too */
    wf_submitter_link *link;
    const wf_value *spec;
    wf_allocation allocation;
    wf_request *request;
    wf_cell cell;
    wf_kept_job resumed;
    bool differs;
    wf_node_folders folders;
    wf_lease *lease;
    wf_job_outcome outcome;
    atomic_bool is_done;
    atomic_int signal;
};

/* The submitter's allocation, devices and temporary folder give way to the node's. */
static wf_value *settle_in(wf_cluster_worker *node, const wf_value *env, bool with_allocation)
{
    wf_arena *arena = &node->engine.arena;
    wf_value *settled = wf_map(arena);
    WF_EACH(variable, env) {
        bool is_stale = wf_streq(variable->key, "TMPDIR") && !wf_is_folder(wf_value_text(variable->value));
        if (!is_stale && !(with_allocation && wf_is_of_allocation(variable->key)))
            wf_set(arena, settled, variable->key, variable->value);
    }
    if (wf_find(settled, "WFRUN_BIN"))
        wf_set_text(arena, settled, "WFRUN_BIN", node->engine.program);
    wf_extend(arena, settled, with_allocation ? node->allocation.variables : NULL);
    return settled;
}

static int make_request(wf_cluster_worker *node, wf_error *err)
{
    const wf_value *spec = node->spec;
    wf_engine *engine = &node->engine;
    engine->cwd = wf_text_at(spec, "cwd");
    engine->root = wf_text_at(spec, "root");
    engine->is_guarded = true;
    engine->program = wf_text_at(spec, "program");
    engine->store = (wf_store){wf_text_at(spec, "state"), wf_text_at(spec, "cache")};
    engine->environment = settle_in(node, wf_value_get(spec, "environment"), true);
    WF_TRY(wf_request_new(&node->request, engine, NULL, err));
    wf_request *request = node->request;
    wf_session *session = request->session;
    WF_TRY(wf_job_spec_read_session(&request->config, session, &request->arena, spec, err));
    /* The workflow's top level reads outside_env, and must make the same of it as before. */
    request->config.outside_env = settle_in(node, request->config.outside_env, false);
    request->config.machine_env = settle_in(node, request->config.machine_env, true);
    request->config.parallel = WF_MAX(node->allocation.processors, 2);

    wf_extend(&request->arena, request->given.jobs, wf_value_get(spec, "only_jobs"));
    request->loader.folders = request->config.folders;
    request->loader.allow_lua = wf_flag_at(spec, "allow_lua");
    request->loader.is_guarded = wf_flag_at(spec, "is_guarded");
    wf_request_connect(request);
    wf_session_set_submitter(session, node->link);
    return wf_arena_check(&engine->arena, err);
}

int wf_cluster_worker_open(wf_cluster_worker **out, int input, int output, const wf_value *env, wf_error *err)
{
    wf_cluster_worker *node = *out = calloc(1, sizeof *node);
    if (!node)
        return wf_fail_memory(err);
    wf_arena *arena = &node->engine.arena;
    wf_value *hello = wf_link_message(arena, "hello");
    wf_set_text(arena, hello, "version", WF_NODE_VERSION);
    WF_TRY(wf_submitter_link_open(&node->link, input, output, err));
    WF_TRY(wf_submitter_link_ask(&node->spec, arena, node->link, hello, err));
    WF_TRY(wf_allocation_read(&node->allocation, arena, wf_value_get(node->spec, "request"), env, err));
    return make_request(node, err);
}

static wf_value *report(const wf_cluster_worker *node, wf_arena *arena, const char *say)
{
    wf_value *message = wf_link_message(arena, say);
    wf_set_text(arena, message, "node", node->allocation.node);
    wf_set_text(arena, message, "id", node->allocation.id);
    return message;
}

static void forward(const wf_value *event, void *user)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *message = wf_link_message(&arena, "event");
    wf_set(&arena, message, "event", event);
    wf_submitter_link_send(((wf_cluster_worker *)user)->link, arena.failed ? NULL : message);
}

/* What loading has to say, the run has heard already. */
static int load(wf_cluster_worker *node, wf_error *err)
{
    wf_request *request = node->request;
    wf_session *session = request->session;
    int status = wf_request_load(request, wf_text_at(node->spec, "path"), false, err);
    wf_events_dispatch(wf_session_events(session), NULL, NULL);
    if (status == WF_EINVAL && wf_diagnostics_check(&request->diagnostics, err) < 0)
        return wf_wrap(err, "the workflow does not load");
    WF_TRY(status);
    return wf_job_spec_read_cell(&node->cell, &node->resumed, &node->differs, &request->arena,
                                 wf_session_config(session), node->spec, err);
}

static int prepare(wf_cluster_worker *node, wf_error *err)
{
    wf_request *request = node->request;
    node->folders = (wf_node_folders){&request->arena, &request->config, node->allocation.node,
                                      wf_value_get(node->spec, "needs"), .lock = -1};
    WF_TRY(wf_node_folders_check(request->session, wf_number_at(node->spec, "started"), err));
    WF_TRY(load(node, err));
    return wf_node_folders_open(&node->folders, wf_get_text(node->spec, "workspaces"), &node->cell,
                                node->resumed.folder ? &node->resumed : NULL, err);
}

static void warn(wf_cluster_worker *node, const char *message)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *event = wf_event(&arena, "warning");
    wf_set_number(&arena, event, "job", node->cell.number);
    wf_set_text(&arena, event, "message", message);
    wf_session_emit(node->request->session, event);
}

static void refuse(wf_cluster_worker *node, wf_result result, const wf_error *err)
{
    wf_job_outcome *out = &node->outcome;
    out->result = err->code == WF_ESTOPPED ? WF_RESULT_CANCELLED : result;
    out->reason = err->code == WF_ESTOPPED
                      ? NULL
                      : wf_format(&out->arena, "on the node %s: %s", node->allocation.node, err->message);
}

static void *work(void *argument)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_cluster_worker *node = argument;
    wf_session *session = node->request->session;
    wf_device_request wanted;
    wf_error err;
    int status = wf_device_request_of(&wanted, &arena, session, &node->cell, &err);
    if (status < 0 || wf_device_request_await(&node->lease, session, &node->cell, &wanted, &err) < 0) {
        refuse(node, status == WF_ENOTFOUND && wanted.optional ? WF_SKIPPED : WF_FAILURE, &err);
    } else {
        wf_value *start = report(node, &arena, "start");
        wf_set(&arena, start, "devices", wf_lease_describe(&arena, node->lease));
        wf_submitter_link_send(node->link, arena.failed ? NULL : start);
        if (node->differs)
            warn(
                node,
                "the workflow gave this job's steps another text when it was loaded on the node, and that is what ran");
        wf_run_job(&node->outcome, session, &node->cell, node->lease,
                   node->resumed.folder ? &node->resumed : NULL, wf_session_cancel_alarm(session));
    }
    wf_lease_release(&node->lease);
    atomic_store(&node->is_done, true);
    wf_events_wake(wf_session_events(session));
    return NULL;
}

/* NFS sends a file's changes when it is closed. So `wfrun logs` shows them, and a lost node takes few along.
 */
static void flush_log(const wf_cluster_worker *node)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int log =
        open(wf_format(&arena, "%s/logs/%d.log", node->request->config.record.folder, node->cell.number),
             O_WRONLY | O_CLOEXEC);
    (void)log;
}

static int run(wf_cluster_worker *node, wf_error *err)
{
    wf_events *events = wf_session_events(node->request->session);
    pthread_t thread;
    wf_events_set_bounded(events, true);
    int status = wf_thread_start(&thread, work, node, err);
    for (int64_t flushed = wf_now(); status == 0 && !atomic_load(&node->is_done);) {
        poll(&(struct pollfd){wf_events_fd(events), POLLIN, 0}, 1, FLUSH_MS);
        wf_events_dispatch(events, forward, node);
        if (wf_now() - flushed >= FLUSH_MS) {
            flush_log(node);
            flushed = wf_now();
        }
    }
    if (status == 0)
        pthread_join(thread, NULL);
    wf_events_set_bounded(events, false);
    return status;
}

static void tell_end(wf_cluster_worker *node)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_job_outcome *out = &node->outcome;
    wf_value *end = report(node, &arena, "end");
    wf_set_text(&arena, end, "result", wf_result_name(out->result));
    wf_set(&arena, end, "outputs", out->outputs);
    wf_set_text(&arena, end, "reason", out->reason);
    wf_set_text(&arena, end, "kept", out->kept);
    wf_set(&arena, end, "traces", wf_job_spec_session_changes(&arena, node->request->session));
    wf_set_number(&arena, end, "signal", atomic_load(&node->signal));
    wf_submitter_link_send(node->link, arena.failed ? NULL : end);
}

bool wf_cluster_worker_run(wf_cluster_worker *node)
{
    wf_session *session = node->request->session;
    wf_error err;
    if (prepare(node, &err) < 0 || run(node, &err) < 0)
        refuse(node, WF_FAILURE, &err);
    wf_session_end_jobs(session);
    bool stays = node->outcome.kept || (node->resumed.folder && node->outcome.result != WF_SUCCESS);
    if (wf_node_folders_close(&node->folders, stays, &err) < 0)
        warn(node, err.message);
    wf_events_dispatch(wf_session_events(session), forward, node);
    if (wf_events_check(wf_session_events(session), &err) < 0)
        refuse(node, WF_FAILURE, &err);
    tell_end(node);
    return node->outcome.result <= WF_SUCCESS && !atomic_load(&node->signal);
}

void wf_cluster_worker_interrupt(wf_cluster_worker *node, int signal)
{
    atomic_store(&node->signal, signal);
    wf_session_cancel(node->request->session, NULL);
}

void wf_cluster_worker_free(wf_cluster_worker *node)
{
    if (!node)
        return;
    wf_submitter_link_free(node->link);
    wf_request_free(node->request);
    wf_arena_free(&node->outcome.arena);
    wf_arena_free(&node->engine.arena);
    free(node);
}
