/* Preloaded into wfrun, this counts its calls into the C library and disturbs a chosen one. A moment that is
 * counted rather than timed lands in the same part of a run however busy the machine is.
 *
 * INJECT_FAULT="KINDS MOMENT SIGNAL ERRNO LASTING FILE". KINDS is a mask of the calls that count. At the one
 * with the number MOMENT it sends SIGNAL, where SIGPIPE stands for stdout's reader going away; or it fails
 * the call with ERRNO, and with LASTING all later ones too. FILE gets a `report`. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* What a call needs, and so what can run out. */
enum { SPACE = 1, DESCRIPTOR = 2, TASK = 4, NOTHING = 8 };
/* In KINDS: only the first call from each stack counts, so that a short sweep meets every error path. */
enum { FIRST_ONLY = 16 };

static struct {
    _Atomic int64_t calls;
    int64_t struck_at; /* milliseconds since 1970; 0 if the moment never came */
    char call[240];
} * report;

static long kinds, moment, signal_number, error_number, lasting;
static pid_t victim;
static _Thread_local bool is_own_call;

__attribute__((constructor)) static void arm(void)
{
    char *rest = getenv("INJECT_FAULT");
    if (!rest)
        return;
    long *const numbers[] = {&kinds, &moment, &signal_number, &error_number, &lasting};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        *numbers[i] = strtol(rest, &rest, 10);
    int fd = open(rest + 1, O_RDWR | O_CLOEXEC);
    void *shared = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        abort();
    close(fd);
    backtrace(&(void *){NULL}, 1); /* it loads a library the first time */
    unsetenv("INJECT_FAULT");
    unsetenv("LD_PRELOAD");
    victim = getpid();
    report = shared;
}

static void strike(const char *name, const char *path)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(report->call, sizeof report->call, "%s %s", name, path ? path : "");
    report->struck_at = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    int ends[2];
    if (signal_number == SIGPIPE && pipe2(ends, O_CLOEXEC) == 0) {
        close(ends[0]);
        dup2(ends[1], STDOUT_FILENO);
        close(ends[1]);
    } else if (signal_number) {
        kill(victim, (int)signal_number);
    }
}

static bool is_first_from_here(void)
{
    static _Atomic uintptr_t seen[1 << 14];
    void *stack[8];
    uintptr_t hash = 1;
    is_own_call = true;
    for (int depth = backtrace(stack, sizeof stack / sizeof *stack); depth--;)
        hash = hash * 1000003 + (uintptr_t)stack[depth];
    is_own_call = false;
    for (uintptr_t slot = hash;; slot++) {
        uintptr_t found = 0;
        if (atomic_compare_exchange_strong(&seen[slot % (sizeof seen / sizeof *seen)], &found, hash))
            return true;
        if (found == hash)
            return false;
    }
}

/* Returns whether the call is to fail. */
static bool count(int kind, const char *name, const char *path)
{
    if (!report || !(kind & kinds) || is_own_call || getpid() != victim)
        return false;
    if (moment && report->calls >= moment)
        return lasting;
    if ((kinds & FIRST_ONLY && !is_first_from_here()) || ++report->calls != moment)
        return false;
    is_own_call = true;
    strike(name, path);
    is_own_call = false;
    return error_number;
}

static int to_write(long fd)
{
    struct stat info;
    bool on_disk = fstat((int)fd, &info) == 0 && S_ISREG(info.st_mode) && info.st_nlink;
    return on_disk ? SPACE : NOTHING;
}

static int to_open(long flags)
{
    return flags & O_CREAT ? SPACE | DESCRIPTOR : DESCRIPTOR;
}

/* All of these functions take at most seven integers or pointers, so one signature passes them on. */
typedef long any_call(long, long, long, long, long, long, long);

#define WRAP(name, kind, path, failure)                                                                      \
    any_call wrap_##name __asm__(#name);                                                                     \
    long wrap_##name(long a, long b, long c, long d, long e, long f, long g)                                 \
    {                                                                                                        \
        static any_call *_Atomic real;                                                                       \
        if (!real)                                                                                           \
            real = (any_call *)dlsym(RTLD_NEXT, #name);                                                      \
        if (!count(kind, #name, (const char *)(path)))                                                       \
            return real(a, b, c, d, e, f, g);                                                                \
        errno = (int)error_number;                                                                           \
        return failure;                                                                                      \
    }

/* NOLINTBEGIN(performance-no-int-to-ptr) */
WRAP(open, to_open(b), a, -1)
WRAP(openat, to_open(c), b, -1)
WRAP(__open_2, DESCRIPTOR, a, -1)
WRAP(__openat_2, DESCRIPTOR, b, -1)
WRAP(fcntl, (int)b == F_DUPFD_CLOEXEC ? DESCRIPTOR : 0, 0, -1)
WRAP(syscall, a == SYS_openat2 ? to_open(*(const long *)d) : 0, a == SYS_openat2 ? c : 0, -1)
WRAP(fopen, DESCRIPTOR, a, 0)
WRAP(opendir, DESCRIPTOR, a, 0)
WRAP(mkostemp, SPACE | DESCRIPTOR, a, -1)
WRAP(pipe2, DESCRIPTOR, 0, -1)
WRAP(socket, DESCRIPTOR, 0, -1)
WRAP(socketpair, DESCRIPTOR, 0, -1)
WRAP(eventfd, DESCRIPTOR, 0, -1)
WRAP(memfd_create, DESCRIPTOR, a, -1)
WRAP(write, to_write(a), 0, -1)
WRAP(pwrite, to_write(a), 0, -1)
WRAP(writev, to_write(a), 0, -1)
WRAP(sendfile, to_write(a), 0, -1)
WRAP(fdatasync, to_write(a), 0, -1)
WRAP(mkdir, SPACE, a, -1)
WRAP(mkdirat, SPACE, b, -1)
WRAP(mkdtemp, SPACE, a, 0)
WRAP(rename, SPACE, b, -1)
WRAP(renameat, SPACE, d, -1)
WRAP(renameat2, SPACE, d, -1)
WRAP(link, SPACE, b, -1)
WRAP(linkat, SPACE, d, -1)
WRAP(symlink, SPACE, b, -1)
WRAP(symlinkat, SPACE, c, -1)
WRAP(pthread_create, TASK, 0, error_number)
WRAP(posix_spawn, TASK, b, error_number)
WRAP(unlink, NOTHING, a, -1)
WRAP(unlinkat, NOTHING, b, -1)
WRAP(rmdir, NOTHING, a, -1)
WRAP(flock, NOTHING, 0, -1)
WRAP(sendmsg, NOTHING, 0, -1)
WRAP(recvmsg, NOTHING, 0, -1)
WRAP(recv, NOTHING, 0, -1)
WRAP(waitpid, NOTHING, 0, -1)
/* NOLINTEND(performance-no-int-to-ptr) */
