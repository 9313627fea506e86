/* File handles for `io`: files as the job sees them, supervised pipes, and the step's log. */
#include "git/snapshot.h"
#include "lua/bind/bindings.h"
#include "model/yaml/reader.h"

#include <errno.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>

/* What a Lua file handle is here. */
typedef struct handle {
    luaL_Stream stream; /* first, so that the standard methods work on it */
    wf_script *script;
    bool writes; /* a failed write is still to be reported */
    int pipe;    /* of io.popen, or else -1 */
    wf_exec exec;
    char name[128];
} handle;

/* The registry's key for the handle of the log. */
#define LOG "wfrun.log"

static int close_handle(lua_State *L);

/* Pushes a closed handle. It is made before the file that it will own, since making it can raise. */
static handle *new_handle(lua_State *L, const char *name)
{
    handle *self = lua_newuserdatauv(L, sizeof *self, 0);
    *self = (handle){.script = wfl_script_of(L), .pipe = -1};
    snprintf(self->name, sizeof self->name, "%.120s%s", name, strlen(name) > 120 ? WF_CUT : "");
    luaL_setmetatable(L, LUA_FILEHANDLE);
    return self;
}

/* Returns to Lua the handle with its file, or with NULL for `file` the error in errno. */
static int return_handle(lua_State *L, handle *self, FILE *file)
{
    if (!file && errno == ENOMEM)
        atomic_store(&self->script->out_of_memory, true);
    if (!file)
        return luaL_fileresult(L, 0, lua_tostring(L, 1));
    __fsetlocking(file, FSETLOCKING_BYCALLER); /* or an abandoned thread could hold up the host's exit */
    self->stream = (luaL_Stream){.f = file, .closef = close_handle};
    return 1;
}

/* Opens without blocking, and then waits for a FIFO's other end in a way that can be cancelled. */
static int open_cancellably(const wf_exec_context *exec_context, const char *path, int flags)
{
    wf_error stopped;
    WF_AUTO_FD int fd = -1;
    struct stat info;
    while ((fd = wf_fs_open(&exec_context->place->fs, path, flags | O_NONBLOCK)) < 0) {
        int cause = errno;
        bool no_reader = cause == ENXIO && wf_fs_stat(&exec_context->place->fs, path, true, &info) == 0 &&
                         S_ISFIFO(info.st_mode);
        errno = cause;
        if (!no_reader || wf_stop_wait(exec_context->stop, -1, 0, wf_now() + 20, &stopped) < 0)
            return -1;
    }
    if (flags == O_RDONLY && fstat(fd, &info) == 0 && S_ISFIFO(info.st_mode) &&
        wf_stop_wait(exec_context->stop, fd, POLLIN, WF_NEVER, &stopped) < 0)
        return -1;
    if (fcntl(fd, F_SETFL, flags & O_APPEND) < 0)
        return -1;
    return wf_take_fd(&fd);
}

/* Opens a file of the run's snapshot, by its path in the user's checkout. Returns whether it is one. */
static bool open_in_snapshot(int *fd, const wf_run_config *config, wf_arena *arena, const char *path)
{
    if (!config->snapshot)
        return false;
    const char *inside = wf_path_within(config->root, wf_path_resolve(arena, "/", path));
    WF_AUTO_BUF wf_buf text = {0};
    wf_error ignored;
    if (!inside || wf_snapshot_read(&text, config->snapshot, inside, WF_MAX_FILE_SIZE, &ignored) != 0)
        return false;
    *fd = wf_memory_file((wf_span){wf_buf_text(&text), text.len});
    return true;
}

/* Opens a file as an invocation sees it. Gives -1 and sets errno on failure. */
static int open_for(wfl_invocation *invocation, const char *name, int flags)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_exec_context exec_context;
    wf_error err;
    errno = ENOENT;
    if (!*name || wfl_exec_context(&exec_context, invocation, &arena, &err) < 0)
        return -1;
    const char *path = *name == '/' ? name : wf_path_join(&arena, exec_context.cwd, name);
    if (wf_word_in(path, "/dev/stdin /dev/tty"))
        path = "/dev/null";
    const wf_run_config *config = wf_session_config(invocation->session);
    /* A workflow that is loading reads from the snapshot, so that it sees the same in every job. */
    int fd;
    if (invocation->diagnostics && flags == O_RDONLY && open_in_snapshot(&fd, config, &arena, path))
        return fd;
    if (!wfl_may_use(invocation, path, flags != O_RDONLY))
        return -1;
    return open_cancellably(&exec_context, path, flags);
}

static ssize_t write_log(void *cookie, const char *bytes, size_t length)
{
    wfl_invocation *invocation = wfl_acquire(cookie);
    if (invocation) {
        wfl_print(invocation, (wf_span){bytes, length});
        wfl_release(cookie);
    }
    return (ssize_t)length;
}

static int open_log(lua_State *L)
{
    handle *self = new_handle(L, "the log");
    FILE *file = fopencookie(self->script, "w", (cookie_io_functions_t){.write = write_log});
    if (file)
        setvbuf(file, NULL, _IONBF, 0);
    return return_handle(L, self, file);
}

/* Gives open's flags for a mode of io.open, or -1 if it is none. */
static int flags_for(const char *mode)
{
    if (!*mode)
        return -1;
    const char *rest = mode + 1;
    bool updates = *rest == '+';
    if (updates)
        rest++;
    if (*rest && !wf_streq(rest, "b"))
        return -1;
    int access = updates ? O_RDWR : O_WRONLY;
    switch (*mode) {
    case 'r':
        return updates ? O_RDWR : O_RDONLY;
    case 'w':
        return access | O_CREAT | O_TRUNC;
    case 'a':
        return access | O_CREAT | O_APPEND;
    default:
        return -1;
    }
}

/* Does io.open. */
static int open_file(lua_State *L)
{
    size_t length;
    const char *name = luaL_checklstring(L, 1, &length);
    const char *mode = luaL_optstring(L, 2, "r");
    int flags = flags_for(mode);
    luaL_argcheck(L, length == strlen(name), 1, "the name holds a NUL byte");
    luaL_argcheck(L, flags >= 0, 2, "invalid mode");
    if (*mode != 'r' && wf_word_in(name, "/dev/stdout /dev/stderr"))
        return open_log(L);
    handle *self = new_handle(L, name);
    self->writes = flags != O_RDONLY;
    wfl_invocation *invocation = wfl_acquire(self->script);
    if (!invocation)
        return return_handle(L, self, NULL);
    int fd = open_for(invocation, name, flags);
    FILE *file = NULL;
    if (fd >= 0)
        file = fdopen(fd, mode);
    if (!file)
        wf_close(&fd);
    wfl_release(self->script);
    return return_handle(L, self, file);
}

/* Makes a stream go where `output` does, and keeps the line that it is in the middle of. */
static void redirect(wf_stream *stream, const wf_stream *output)
{
    stream->log = output->log;
    stream->step = output->step;
    stream->on_line = output->on_line;
    stream->user = output->user;
    stream->label = output->label;
}

/* Waits for the pipe, or with no `events` for the command's end. A handle may outlive the step that opened
 * it, so it is tied to the current one each time. */
static int wait_for_pipe(handle *self, short events)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wfl_invocation *invocation = wfl_acquire(self->script);
    if (!invocation)
        return -1;
    wf_exec_context exec_context;
    wf_error err;
    int status = wfl_exec_context(&exec_context, invocation, &arena, &err);
    if (status == 0) {
        self->exec.stop = exec_context.stop;
        redirect(&self->exec.streams[WF_STDOUT], &exec_context.output);
        redirect(&self->exec.streams[WF_STDERR], &exec_context.output);
        struct pollfd watch = {self->pipe, events, 0};
        status = wf_exec_wait(&self->exec, events ? &watch : NULL, &err);
        if (status == 0 && events && !watch.revents)
            status = wf_stop_wait(exec_context.stop, self->pipe, events, WF_NEVER, &err);
        if (!events)
            wf_exec_end(&self->exec);
        if (wf_stop_check(exec_context.stop))
            atomic_store(&self->script->interrupted, true);
    }
    wfl_release(self->script);
    if (status < 0)
        errno = EIO;
    return status;
}

static ssize_t read_pipe(void *cookie, char *bytes, size_t length)
{
    handle *self = cookie;
    if (wait_for_pipe(self, POLLIN) < 0)
        return -1;
    return read(self->pipe, bytes, length);
}

static ssize_t write_pipe(void *cookie, const char *bytes, size_t length)
{
    handle *self = cookie;
    size_t done = 0;
    while (done < length) {
        ssize_t wrote = -1;
        if (wait_for_pipe(self, POLLOUT) >= 0)
            wrote = write(self->pipe, bytes + done, length - done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno != EAGAIN)
            return 0;
    }
    return (ssize_t)length;
}

static void release_pipe(handle *self)
{
    wf_close(&self->pipe);
    wf_child_free(&self->exec.child);
    wf_stream_free(&self->exec.streams[WF_STDOUT]);
    wf_stream_free(&self->exec.streams[WF_STDERR]);
}

/* Starts a command with a pipe from its stdout if `reads`, and else with one to its stdin. */
static int start_pipe(handle *self, wfl_invocation *invocation, const char *command, bool reads,
                      wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_exec_context exec_context;
    int ends[2];
    wfl_flush(invocation);
    WF_TRY(wfl_exec_context(&exec_context, invocation, &arena, err));
    if (pipe2(ends, O_CLOEXEC) < 0)
        return wf_fail_errno(err, "make a pipe");
    WF_AUTO_FD int input = -1;
    WF_AUTO_FD int output = -1;
    if (reads) {
        self->pipe = ends[0];
        output = ends[1];
    } else {
        input = ends[0];
        self->pipe = ends[1];
    }
    fcntl(self->pipe, F_SETFL, O_NONBLOCK);
    const char *argv[] = {"/bin/sh", "-c", command, NULL};
    int status = wf_exec_start(&self->exec, &exec_context, argv, input, output, err);
    if (status < 0)
        release_pipe(self);
    return status;
}

/* Does io.popen. */
static int open_pipe(lua_State *L)
{
    const char *command = luaL_checkstring(L, 1);
    const char *mode = luaL_optstring(L, 2, "r");
    luaL_argcheck(L, wf_word_in(mode, "r w"), 2, "invalid mode");
    handle *self = new_handle(L, command);
    wfl_invocation *invocation = wfl_acquire(self->script);
    if (!invocation)
        return luaL_error(L, "abandoned");
    wf_error err;
    int status = start_pipe(self, invocation, command, *mode == 'r', &err);
    wfl_release(self->script);
    if (status < 0)
        return luaL_error(L, "%s", err.message);
    FILE *file = fopencookie(self, mode, (cookie_io_functions_t){.read = read_pipe, .write = write_pipe});
    if (!file)
        release_pipe(self);
    return return_handle(L, self, file);
}

static int close_pipe(lua_State *L, handle *self)
{
    fclose(self->stream.f);
    wf_close(&self->pipe);
    int status = wait_for_pipe(self, 0);
    release_pipe(self);
    const wf_child *ended = &self->exec.child;
    if (status < 0)
        return luaL_fileresult(L, 0, NULL);
    if (ended->code)
        luaL_pushfail(L);
    else
        lua_pushboolean(L, true);
    lua_pushstring(L, ended->signal ? "signal" : "exit");
    lua_pushinteger(L, ended->signal ? ended->signal : ended->code);
    return 3;
}

/* Fails the step for a write that was lost, once for each handle: hardly any script checks what write and
 * close return. The cause is in errno, which it keeps. */
static void report_lost_write(handle *self)
{
    if (!self->writes)
        return;
    int cause = errno;
    wfl_invocation *invocation = wfl_acquire(self->script);
    if (invocation) {
        char text[100];
        if (invocation->step)
            wf_step_fail(invocation->step, "cannot write %s: %s", self->name,
                         cause ? strerror_r(cause, text, sizeof text) : "a write failed");
        self->writes = false;
        wfl_release(self->script);
    }
    errno = cause;
}

/* Flushes a file, and returns whether all that was written to it has arrived. */
static bool flush_file(handle *self)
{
    errno = 0;
    if (!self->writes || !__fwriting(self->stream.f))
        return true;
    if (fflush(self->stream.f) == 0 && !ferror(self->stream.f))
        return true;
    report_lost_write(self);
    return false;
}

static int close_handle(lua_State *L)
{
    handle *self = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    if (self->pipe >= 0)
        return close_pipe(L, self);
    if (!self->script->closing && lua_getfield(L, LUA_REGISTRYINDEX, LOG) && lua_rawequal(L, 1, -1)) {
        self->stream.closef = close_handle; /* like the standard files, it stays open */
        return luaL_fileresult(L, 1, NULL);
    }
    bool is_whole = flush_file(self);
    if (fclose(self->stream.f) != 0) {
        report_lost_write(self);
        is_whole = false;
    }
    return luaL_fileresult(L, is_whole, NULL);
}

/* Flushes a file or pipe that its step has left open. */
static int flush_left_open(lua_State *L)
{
    handle *self = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    if (self->stream.closef != close_handle)
        return 0;
    if (self->pipe < 0)
        flush_file(self);
    else if (__fwriting(self->stream.f))
        fflush(self->stream.f);
    return 0;
}

void wfl_add_file_functions(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"open", open_file}, {"popen", open_pipe}, {"settle", flush_left_open}, {0}};
    luaL_setfuncs(L, functions, 0);
    if (open_log(L) != 1)
        luaL_error(L, "not enough memory");
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, LOG);
    lua_setfield(L, -2, "log");
}
