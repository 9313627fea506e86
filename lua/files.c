/* File handles for `io`: files as the job sees them, supervised pipes, and the step's log. */
#include "git/snapshot.h"
#include "lua/bind/bindings.h"
#include "model/yaml/reader.h"

#include <errno.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct handle {
    luaL_Stream stream; /* first, so that the standard methods work on it */
    wf_script *script;
    bool writes;
    int pipe;
    wf_exec exec;
    char name[128];
} handle;

#define LOG "wfrun.log"

static int close_handle(lua_State *L);

/* The handle exists, as a closed one, before the file that it will own. */
static handle *new_handle(lua_State *L, const char *name)
{
    handle *self = lua_newuserdatauv(L, sizeof *self, 0);
    *self = (handle){.script = wfl_script_of(L), .pipe = -1};
    snprintf(self->name, sizeof self->name, "%.120s%s", name, strlen(name) > 120 ? WF_CUT : "");
    luaL_setmetatable(L, LUA_FILEHANDLE);
    return self;
}

static int hand_out(lua_State *L, handle *self, FILE *file)
{
    if (!file && errno == ENOMEM)
        atomic_store(&self->script->starved, true);
    if (!file)
        return luaL_fileresult(L, 0, lua_tostring(L, 1));
    __fsetlocking(file, FSETLOCKING_BYCALLER); /* or an abandoned thread could hold up the host's exit */
    self->stream = (luaL_Stream){file, close_handle};
    return 1;
}

/* Opens without blocking, and then waits for a FIFO's other end in a way that can be cancelled. */
static int open_patiently(const wf_exec_context *exec_context, const char *path, int flags)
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
    return fcntl(fd, F_SETFL, flags & O_APPEND) < 0 ? -1 : wf_take_fd(&fd);
}

static int open_for(wfl_invocation *invocation, const char *name, int flags)
{
    const wf_run_config *config = wf_session_config(invocation->session);
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf text = {0};
    wf_exec_context exec_context;
    wf_error err;
    errno = ENOENT;
    if (!*name || wfl_exec_context(&exec_context, invocation, &arena, &err) < 0)
        return -1;
    const char *path = *name == '/' ? name : wf_path_join(&arena, exec_context.cwd, name);
    if (wf_word_in(path, "/dev/stdin /dev/tty"))
        path = "/dev/null";
    /* What a workflow reads while it loads comes from the snapshot, so that every job's reload sees the same.
     */
    const wf_value *snapshot = invocation->diagnostics && flags == O_RDONLY ? config->snapshot : NULL;
    const char *inside = snapshot ? wf_path_within(config->root, wf_path_resolve(&arena, "/", path)) : NULL;
    if (inside && wf_snapshot_read(&text, snapshot, inside, WF_MAX_FILE_SIZE, &err) == 0)
        return wf_memory_file((wf_span){wf_buf_text(&text), text.len});
    return wfl_may_use(invocation, path, flags != O_RDONLY) ? open_patiently(&exec_context, path, flags) : -1;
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
    return hand_out(L, self, file);
}

static int open_file(lua_State *L)
{
    size_t length;
    const char *name = luaL_checklstring(L, 1, &length), *mode = luaL_optstring(L, 2, "r");
    bool update = *mode && mode[1] == '+';
    luaL_argcheck(L, length == strlen(name), 1, "the name holds a NUL byte");
    luaL_argcheck(
        L, *mode && strchr("rwa", *mode) && wf_streq(mode + 1 + update + (mode[1 + update] == 'b'), ""), 2,
        "invalid mode");
    if (*mode != 'r' && wf_word_in(name, "/dev/stdout /dev/stderr"))
        return open_log(L);
    int flags = (update         ? O_RDWR
                 : *mode == 'r' ? O_RDONLY
                                : O_WRONLY) |
                (*mode == 'w'   ? O_CREAT | O_TRUNC
                 : *mode == 'a' ? O_CREAT | O_APPEND
                                : 0);
    handle *self = new_handle(L, name);
    self->writes = flags != O_RDONLY;
    wfl_invocation *invocation = wfl_acquire(self->script);
    int fd = invocation ? open_for(invocation, name, flags) : -1;
    FILE *file = fd < 0 ? NULL : fdopen(fd, mode);
    if (!file)
        wf_close(&fd);
    if (invocation)
        wfl_release(self->script);
    return hand_out(L, self, file);
}

/* Waits for the pipe, or with no `events` for the command's end. A handle may outlive the step that opened
 * it, so it is tied to the current one each time. */
static int pump(handle *self, short events)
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
        for (wf_stream *stream = self->exec.streams; stream < self->exec.streams + 2; stream++)
            *stream =
                (wf_stream){exec_context.output.log,  exec_context.output.step,  exec_context.output.on_line,
                            exec_context.output.user, exec_context.output.label, stream->mid_line,
                            stream->pending,          stream->covered,           stream->state};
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
    errno = status < 0 ? EIO : errno;
    return status;
}

static ssize_t read_pipe(void *cookie, char *bytes, size_t length)
{
    handle *self = cookie;
    return pump(self, POLLIN) < 0 ? -1 : read(self->pipe, bytes, length);
}

static ssize_t write_pipe(void *cookie, const char *bytes, size_t length)
{
    handle *self = cookie;
    for (size_t done = 0; done < length;) {
        ssize_t wrote = pump(self, POLLOUT) < 0 ? -1 : write(self->pipe, bytes + done, length - done);
        if (wrote < 0 && errno != EAGAIN)
            return 0;
        done += (size_t)WF_MAX(wrote, 0);
    }
    return (ssize_t)length;
}

static void release_pipe(handle *self)
{
    wf_close(&self->pipe);
    wf_child_free(&self->exec.child);
    wf_buf_free(&self->exec.streams[WF_STDOUT].pending);
    wf_buf_free(&self->exec.streams[WF_STDERR].pending);
}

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
    WF_AUTO_FD int theirs = ends[reads];
    self->pipe = ends[!reads];
    fcntl(self->pipe, F_SETFL, O_NONBLOCK);
    int status = wf_exec_start(&self->exec, &exec_context, (const char *[]){"/bin/sh", "-c", command, NULL},
                               reads ? -1 : theirs, reads ? theirs : -1, err);
    if (status < 0)
        release_pipe(self);
    return status;
}

static int open_pipe(lua_State *L)
{
    const char *command = luaL_checkstring(L, 1), *mode = luaL_optstring(L, 2, "r");
    luaL_argcheck(L, wf_word_in(mode, "r w"), 2, "invalid mode");
    handle *self = new_handle(L, command);
    wf_error err = {WF_ESTOPPED, "abandoned"};
    wfl_invocation *invocation = wfl_acquire(self->script);
    int status = invocation ? start_pipe(self, invocation, command, *mode == 'r', &err) : WF_ESTOPPED;
    if (invocation)
        wfl_release(self->script);
    if (status < 0)
        return luaL_error(L, "%s", err.message);
    FILE *file = fopencookie(self, mode, (cookie_io_functions_t){.read = read_pipe, .write = write_pipe});
    if (!file)
        release_pipe(self);
    return hand_out(L, self, file);
}

static int close_pipe(lua_State *L, handle *self)
{
    fclose(self->stream.f);
    wf_close(&self->pipe);
    int status = pump(self, 0);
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

/* Hardly any script checks what write and close return, so a lost write fails the step by itself. */
static bool check_writes(handle *self, bool failed)
{
    int cause = errno;
    wfl_invocation *invocation = failed && self->writes ? wfl_acquire(self->script) : NULL;
    if (invocation) {
        char text[100];
        if (invocation->step)
            wf_step_fail(invocation->step, "cannot write %s: %s", self->name,
                         cause ? strerror_r(cause, text, sizeof text) : "a write failed");
        self->writes = false;
        wfl_release(self->script);
    }
    errno = cause;
    return !failed;
}

static bool flush_failed(handle *self)
{
    errno = 0;
    return self->writes && __fwriting(self->stream.f) &&
           (fflush(self->stream.f) != 0 || ferror(self->stream.f));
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
    bool whole = check_writes(self, flush_failed(self));
    return luaL_fileresult(L, check_writes(self, fclose(self->stream.f) != 0) && whole, NULL);
}

/* Flushes a file that its step has left open. */
static int settle(lua_State *L)
{
    handle *self = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    if (self->stream.closef == close_handle && self->pipe < 0)
        check_writes(self, flush_failed(self));
    else if (self->stream.closef == close_handle && __fwriting(self->stream.f))
        fflush(self->stream.f);
    return 0;
}

void wfl_add_file_functions(lua_State *L)
{
    static const luaL_Reg functions[] = {{"open", open_file}, {"popen", open_pipe}, {"settle", settle}, {0}};
    luaL_setfuncs(L, functions, 0);
    if (open_log(L) != 1)
        luaL_error(L, "not enough memory");
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, LOG);
    lua_setfield(L, -2, "log");
}
