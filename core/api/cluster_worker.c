/* Runs one job on a cluster's node, from its job spec. */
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
    wf_engine engine; /* its arena has the job spec too */
    wf_submitter_link *link;
    const wf_value *spec;
    wf_allocation allocation;
    wf_request *request;
    wf_cell cell;
    wf_kept_job resumed; /* its folder is NULL unless the job goes on in a kept one */
    bool steps_differ;   /* from those that the submitter loaded */
    wf_node_folders folders;
    wf_lease *lease;
    wf_job_outcome outcome;
    atomic_bool is_done;
    atomic_int signal;
};

/* Adapts variables of the submitter to this node: its temporary folder, its wfrun program and, with
 * `with_allocation`, its allocation and devices. */
static wf_value *adapt_to_node(wf_cluster_worker *worker, const wf_value *env, bool with_allocation)
{
    wf_arena *arena = &worker->engine.arena;
    wf_value *adapted = wf_map(arena);
    WF_EACH(variable, env) {
        bool is_stale = wf_streq(variable->key, "TMPDIR") && !wf_is_folder(wf_value_text(variable->value));
        if (!is_stale && !(with_allocation && wf_is_of_allocation(variable->key)))
            wf_set(arena, adapted, variable->key, variable->value);
    }
    if (wf_find(adapted, "WFRUN_BIN"))
        wf_set_text(arena, adapted, "WFRUN_BIN", worker->engine.program);
    if (with_allocation)
        wf_extend(arena, adapted, worker->allocation.variables);
    return adapted;
}

static int make_request(wf_cluster_worker *worker, wf_error *err)
{
    const wf_value *spec = worker->spec;
    wf_engine *engine = &worker->engine;
    engine->cwd = wf_text_at(spec, "cwd");
    engine->root = wf_text_at(spec, "root");
    engine->is_guarded = true;
    engine->program = wf_text_at(spec, "program");
    engine->store = (wf_store){.state = wf_text_at(spec, "state"), .cache = wf_text_at(spec, "cache")};
    engine->environment = adapt_to_node(worker, wf_value_get(spec, "environment"), true);
    WF_TRY(wf_request_new(&worker->request, engine, NULL, err));
    wf_request *request = worker->request;
    wf_session *session = request->session;
    WF_TRY(wf_job_spec_read_session(&request->config, session, &request->arena, spec, err));
    /* The workflow's top level reads outside_env, and must make the same of it as before. */
    request->config.outside_env = adapt_to_node(worker, request->config.outside_env, false);
    request->config.machine_env = adapt_to_node(worker, request->config.machine_env, true);
    request->config.parallel = WF_MAX(worker->allocation.processors, 2);

    wf_extend(&request->arena, request->given.jobs, wf_value_get(spec, "only_jobs"));
    request->loader.folders = request->config.folders;
    request->loader.allow_lua = wf_flag_at(spec, "allow_lua");
    request->loader.is_guarded = wf_flag_at(spec, "is_guarded");
    wf_request_connect(request);
    wf_session_set_submitter(session, worker->link);
    return wf_arena_check(&engine->arena, err);
}

int wf_cluster_worker_open(wf_cluster_worker **out, int input, int output, const wf_value *env, wf_error *err)
{
    wf_cluster_worker *worker = calloc(1, sizeof *worker);
    *out = worker;
    if (!worker)
        return wf_fail_memory(err);
    wf_arena *arena = &worker->engine.arena;
    wf_value *hello = wf_link_message(arena, "hello");
    wf_set_text(arena, hello, "version", WF_NODE_VERSION);
    WF_TRY(wf_submitter_link_open(&worker->link, input, output, err));
    WF_TRY(wf_submitter_link_ask(&worker->spec, arena, worker->link, hello, err));
    WF_TRY(wf_allocation_read(&worker->allocation, arena, wf_value_get(worker->spec, "request"), env, err));
    return make_request(worker, err);
}

/* Starts a message to the submitter that names this node and its allocation. */
static wf_value *status_message(const wf_cluster_worker *worker, wf_arena *arena, const char *type)
{
    wf_value *message = wf_link_message(arena, type);
    wf_set_text(arena, message, "node", worker->allocation.node);
    wf_set_text(arena, message, "id", worker->allocation.id);
    return message;
}

/* Sends a message that was built in `arena`. One that ran out of memory is passed on as NULL. */
static void send_message(wf_cluster_worker *worker, const wf_arena *arena, const wf_value *message)
{
    wf_submitter_link_send(worker->link, arena->failed ? NULL : message);
}

/* Gives the kept job that this one goes on in, or NULL. */
static wf_kept_job *resumed_job(wf_cluster_worker *worker)
{
    return worker->resumed.folder ? &worker->resumed : NULL;
}

static void forward_event(const wf_value *event, void *user)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *message = wf_link_message(&arena, "event");
    wf_set(&arena, message, "event", event);
    send_message(user, &arena, message);
}

/* Loads the workflow and finds the job's cell. The events of loading are dropped, since the submitter has had
 * them already. */
static int load(wf_cluster_worker *worker, wf_error *err)
{
    wf_request *request = worker->request;
    wf_session *session = request->session;
    const char *path = wf_text_at(worker->spec, "path");
    const wf_value *workflows = wf_value_get(worker->spec, "workflows");
    int status;
    if (workflows)
        status = wf_request_load_listed(request, path, workflows, err);
    else
        status = wf_request_load(request, path, false, err);
    wf_events_dispatch(wf_session_events(session), NULL, NULL);
    if (status == WF_EINVAL && wf_diagnostics_check(&request->diagnostics, err) < 0)
        return wf_wrap(err, "the workflow does not load");
    WF_TRY(status);
    return wf_job_spec_read_cell(&worker->cell, &worker->resumed, &worker->steps_differ, &request->arena,
                                 wf_session_config(session), worker->spec, err);
}

static int prepare(wf_cluster_worker *worker, wf_error *err)
{
    wf_request *request = worker->request;
    worker->folders = (wf_node_folders){.arena = &request->arena,
                                        .config = &request->config,
                                        .node = worker->allocation.node,
                                        .resources = wf_value_get(worker->spec, "needs"),
                                        .lock = -1};
    WF_TRY(wf_node_folders_check(request->session, wf_number_at(worker->spec, "started"), err));
    WF_TRY(load(worker, err));
    return wf_node_folders_open(&worker->folders, wf_get_text(worker->spec, "workspaces"), &worker->cell,
                                resumed_job(worker), err);
}

static void warn(wf_cluster_worker *worker, const char *message)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *event = wf_event(&arena, "warning");
    wf_set_number(&arena, event, "job", worker->cell.number);
    wf_set_text(&arena, event, "message", message);
    wf_session_emit(worker->request->session, event);
}

/* Ends the job in `result` because of `err`, or as cancelled if that is what `err` says. */
static void end_with_error(wf_cluster_worker *worker, wf_result result, const wf_error *err)
{
    wf_job_outcome *out = &worker->outcome;
    if (err->code == WF_ESTOPPED) {
        out->result = WF_RESULT_CANCELLED;
        out->reason = NULL;
        return;
    }
    out->result = result;
    out->reason = wf_format(&out->arena, "on the node %s: %s", worker->allocation.node, err->message);
}

/* Waits for the job's devices, and runs it. */
static void run_job(wf_cluster_worker *worker, wf_arena *arena)
{
    wf_session *session = worker->request->session;
    wf_device_request wanted;
    wf_error err;
    int status = wf_device_request_of(&wanted, arena, session, &worker->cell, &err);
    if (status == WF_ENOTFOUND && wanted.optional) {
        end_with_error(worker, WF_SKIPPED, &err);
        return;
    }
    if (status < 0 || wf_device_request_await(&worker->lease, session, &worker->cell, &wanted, &err) < 0) {
        end_with_error(worker, WF_FAILURE, &err);
        return;
    }
    wf_value *start = status_message(worker, arena, "start");
    wf_set(arena, start, "devices", wf_lease_describe(arena, worker->lease));
    send_message(worker, arena, start);
    if (worker->steps_differ)
        warn(
            worker,
            "the workflow gave this job's steps another text when it was loaded on the node, and that is what ran");
    wf_run_job(&worker->outcome, session, &worker->cell, worker->lease, resumed_job(worker),
               wf_session_cancel_alarm(session));
}

static void *job_thread(void *argument)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_cluster_worker *worker = argument;
    wf_session *session = worker->request->session;
    run_job(worker, &arena);
    wf_lease_release(&worker->lease);
    atomic_store(&worker->is_done, true);
    wf_events_wake(wf_session_events(session));
    return NULL;
}

/* Opens and closes the job's log, since NFS sends a file's changes when it is closed. So `wfrun logs` shows
 * them, and few are lost with the node. */
static void flush_log(const wf_cluster_worker *worker)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int log =
        open(wf_format(&arena, "%s/logs/%d.log", worker->request->config.record.folder, worker->cell.number),
             O_WRONLY | O_CLOEXEC);
    (void)log;
}

static void forward_until_done(wf_cluster_worker *worker)
{
    wf_events *events = wf_session_events(worker->request->session);
    int64_t flushed = wf_now();
    while (!atomic_load(&worker->is_done)) {
        poll(&(struct pollfd){wf_events_fd(events), POLLIN, 0}, 1, FLUSH_MS);
        wf_events_dispatch(events, forward_event, worker);
        if (wf_now() - flushed >= FLUSH_MS) {
            flush_log(worker);
            flushed = wf_now();
        }
    }
}

/* Runs the job on a thread, and forwards its events meanwhile. */
static int run(wf_cluster_worker *worker, wf_error *err)
{
    wf_events *events = wf_session_events(worker->request->session);
    pthread_t thread;
    wf_events_set_bounded(events, true);
    int status = wf_thread_start(&thread, job_thread, worker, err);
    if (status == 0) {
        forward_until_done(worker);
        pthread_join(thread, NULL);
    }
    wf_events_set_bounded(events, false);
    return status;
}

static void send_end(wf_cluster_worker *worker)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_job_outcome *out = &worker->outcome;
    wf_value *end = status_message(worker, &arena, "end");
    wf_set_text(&arena, end, "result", wf_result_name(out->result));
    wf_set(&arena, end, "outputs", out->outputs);
    wf_set_text(&arena, end, "reason", out->reason);
    wf_set_text(&arena, end, "kept", out->kept);
    wf_set(&arena, end, "traces", wf_job_spec_session_changes(&arena, worker->request->session));
    wf_set_number(&arena, end, "signal", atomic_load(&worker->signal));
    send_message(worker, &arena, end);
}

bool wf_cluster_worker_run(wf_cluster_worker *worker)
{
    wf_session *session = worker->request->session;
    wf_error err;
    if (prepare(worker, &err) < 0 || run(worker, &err) < 0)
        end_with_error(worker, WF_FAILURE, &err);
    wf_session_end_jobs(session);
    bool keeps_folder =
        worker->outcome.kept || (worker->resumed.folder && worker->outcome.result != WF_SUCCESS);
    if (wf_node_folders_close(&worker->folders, keeps_folder, &err) < 0)
        warn(worker, err.message);
    wf_events_dispatch(wf_session_events(session), forward_event, worker);
    if (wf_events_check(wf_session_events(session), &err) < 0)
        end_with_error(worker, WF_FAILURE, &err);
    send_end(worker);
    return worker->outcome.result <= WF_SUCCESS && !atomic_load(&worker->signal);
}

void wf_cluster_worker_interrupt(wf_cluster_worker *worker, int signal)
{
    atomic_store(&worker->signal, signal);
    wf_session_cancel(worker->request->session, NULL);
}

void wf_cluster_worker_free(wf_cluster_worker *worker)
{
    if (!worker)
        return;
    wf_submitter_link_free(worker->link);
    wf_request_free(worker->request);
    wf_arena_free(&worker->outcome.arena);
    wf_arena_free(&worker->engine.arena);
    free(worker);
}
