#include "process/memory_guard.h"

#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The next measurement is due when a program that fills memory this fast could reach the limit. */
enum { FILL_BYTES_PER_MS = 4 << 20, LEAST_PAUSE_MS = 2, MOST_PAUSE_MS = 200 };
/* A pause also lasts this many times the processor time that the measurement took. */
enum { PAUSE_PER_COST = 10 };

/* The fields of /proc/PID/stat, as proc(5) numbers them. */
enum { PARENT = 4, VIRTUAL_SIZE = 23, RESIDENT = 24, STACK_START = 28 };

/* Bytes of memory. */
typedef struct amount {
    uint64_t anonymous; /* with what is swapped out */
    uint64_t shared;    /* with the mapped parts of files in memory */
} amount;

typedef struct process {
    const char *pid;
    amount whole; /* counting in full what it shares with others */
    uint64_t fields[STACK_START + 1];
    amount share; /* counting its part of that */
} process;

/* The container's processes at one moment. */
typedef struct process_list {
    wf_arena *arena;
    int folder; /* its /proc */
    process *items;
    size_t count;
} process_list;

/* Reads a file of a process. One that has ended gives "". */
static const char *read_text(const process_list *list, const char *pid, const char *name)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_AUTO_FD int fd = openat(list->folder, wf_path_join(list->arena, pid, name), O_RDONLY | O_CLOEXEC);
    if (fd < 0 || wf_read_all(&text, fd, 1 << 20) < 0)
        return "";
    return wf_buf_keep(&text, list->arena);
}

/* Gives the bytes of a line such as "RssAnon:  12 kB". `key` starts with the line break before it. */
static uint64_t bytes_at(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    if (!line)
        return 0;
    return strtoull(line + strlen(key), NULL, 10) * 1024;
}

static void read_fields(uint64_t fields[STACK_START + 1], const process_list *list, const char *pid)
{
    const char *name_end = strrchr(read_text(list, pid, "stat"), ')');
    if (!name_end)
        return;
    wf_span rest = wf_trim(wf_span_of(name_end + 1));
    wf_span word;
    for (size_t field = 3; field <= STACK_START && wf_split(&rest, ' ', &word); field++)
        if (!wf_parse_digits(word, 10, &fields[field]))
            fields[field] = 0;
}

/* Lists all the processes but the supervisor. */
static process_list list_processes(wf_arena *arena, const wf_memory_guard *guard)
{
    int folder = guard->processes;
    process_list taken = {.arena = arena, .folder = folder};
    wf_value *names;
    wf_error ignored;
    if (wf_list_folder(&names, arena, folder, ".", &ignored) < 0)
        return taken;
    taken.items = WF_NEW_ARRAY(arena, process, wf_value_count(names));
    WF_EACH(name, names) {
        const char *pid = wf_value_text(name->value);
        if (!taken.items || !wf_is_digit(*pid) || (wf_streq(pid, "1") && !guard->counts_first))
            continue;
        const char *status = read_text(&taken, pid, "status");
        amount whole = {.anonymous = bytes_at(status, "\nRssAnon:") + bytes_at(status, "\nVmSwap:"),
                        .shared = bytes_at(status, "\nRssShmem:")};
        taken.items[taken.count++] = (process){.pid = pid, .whole = whole};
    }
    return taken;
}

/* Returns whether a process is the child of a vfork, which shows all its parent's memory as its own. */
static bool borrows_memory(const process_list *list, const process *child)
{
    uint64_t parent[STACK_START + 1] = {0};
    read_fields(parent, list, wf_format(list->arena, "%llu", (unsigned long long)child->fields[PARENT]));
    return parent[STACK_START] == child->fields[STACK_START] &&
           parent[VIRTUAL_SIZE] == child->fields[VIRTUAL_SIZE] && parent[RESIDENT] == child->fields[RESIDENT];
}

/* Adds up the processes' shares, which is slow: the kernel walks their page tables. */
static amount add_shares(const process_list *list)
{
    for (process *each = list->items; each < list->items + list->count; each++) {
        read_fields(each->fields, list, each->pid);
        if (borrows_memory(list, each))
            continue;
        const char *text = read_text(list, each->pid, "smaps_rollup");
        each->share = (amount){.anonymous = bytes_at(text, "\nPss_Anon:") + bytes_at(text, "\nSwapPss:"),
                               .shared = bytes_at(text, "\nPss_Shmem:")};
    }
    /* A process that has meanwhile ended or become another program has left its share to the others, where it
     * may have been counted again. */
    amount sum = {0};
    for (const process *each = list->items; each < list->items + list->count; each++) {
        uint64_t now[STACK_START + 1] = {0};
        read_fields(now, list, each->pid);
        if (now[STACK_START] != each->fields[STACK_START])
            continue;
        sum.anonymous += each->share.anonymous;
        sum.shared += each->share.shared;
    }
    return sum;
}

static uint64_t bytes_in_tmpfs(const wf_memory_guard *guard)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < guard->tmpfs.len / sizeof(int); i++) {
        struct statfs info;
        if (fstatfs(((const int *)guard->tmpfs.ptr)[i], &info) == 0)
            sum += (info.f_blocks - info.f_bfree) * (uint64_t)info.f_bsize;
    }
    return sum;
}

/* Adds the bytes of files in memory to the processes'. Their shared memory may be those very files. */
static uint64_t with_files(amount used, uint64_t files)
{
    return used.anonymous + WF_MAX(used.shared, files);
}

static uint64_t size_of(const process *one)
{
    return with_files(one->whole, 0);
}

/* Returns the process that uses most, or NULL if there is none. */
static const process *largest_of(const process_list *list)
{
    const process *largest = NULL;
    for (const process *each = list->items; each < list->items + list->count; each++)
        if (!largest || size_of(each) > size_of(largest))
            largest = each;
    return largest;
}

/* Measures just as exactly as is needed to tell on which side of the limit the container is. */
static uint64_t measure(const wf_memory_guard *guard, const process_list *list)
{
    uint64_t files = bytes_in_tmpfs(guard);
    amount at_most = {0};
    for (const process *each = list->items; each < list->items + list->count; each++) {
        at_most.anonymous += each->whole.anonymous;
        at_most.shared += each->whole.shared;
    }
    if (with_files(at_most, files) <= guard->limit || !list->count)
        return with_files(at_most, files);
    uint64_t at_least = with_files(largest_of(list)->whole, files);
    if (at_least > guard->limit)
        return at_least;
    return with_files(add_shares(list), files);
}

static void kill_largest(const process_list *list)
{
    const process *largest = largest_of(list);
    if (!largest)
        return;
    WF_AUTO_FD int handle = openat(list->folder, largest->pid, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (handle >= 0)
        syscall(SYS_pidfd_send_signal, handle, SIGKILL, NULL, 0);
}

/* Measures once, acts on that, and returns how many bytes are left. */
static uint64_t check(wf_memory_guard *guard)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    process_list now = list_processes(&arena, guard);
    uint64_t used = measure(guard, &now);
    if (used <= guard->limit)
        return guard->limit - used;
    bool is_first = !atomic_load(&guard->excess_use);
    if (is_first)
        atomic_store(&guard->excess_use, used);
    /* Files stay whoever is killed. So from then on they do not count, or the steps that clean up would be
     * killed too. */
    if (is_first || used > guard->limit + bytes_in_tmpfs(guard))
        kill_largest(&now);
    return 0;
}

static double thread_time_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static void *watch(void *argument)
{
    wf_memory_guard *guard = argument;
    wf_stop stop = {.reason = WF_KILLED, .alarm = &guard->ending};
    wf_error ended;
    double pause = 0;
    while (wf_stop_wait(&stop, -1, 0, wf_later(wf_now(), pause), &ended) == 0) {
        double began = thread_time_ms();
        double until_full = (double)check(guard) / FILL_BYTES_PER_MS;
        double for_cost = (thread_time_ms() - began) * PAUSE_PER_COST;
        pause = WF_MAX(WF_MIN(until_full, MOST_PAUSE_MS), LEAST_PAUSE_MS);
        pause = WF_MAX(pause, for_cost);
    }
    return NULL;
}

/* Returns whether a device is that of this machine's /dev/shm, or of a tmpfs that the guard has already. */
static bool is_known_tmpfs(const wf_memory_guard *guard, dev_t device)
{
    struct stat info;
    for (size_t i = 0; i < guard->tmpfs.len / sizeof(int); i++)
        if (fstat(((const int *)guard->tmpfs.ptr)[i], &info) == 0 && info.st_dev == device)
            return true;
    return stat("/dev/shm", &info) == 0 && info.st_dev == device;
}

static void add_tmpfs(wf_memory_guard *guard, const wf_fs *fs, const char *path)
{
    WF_AUTO_FD int fd = wf_fs_open(fs, path, O_PATH | O_DIRECTORY);
    struct statfs kind;
    struct stat info;
    if (fd < 0 || fstatfs(fd, &kind) < 0 || kind.f_type != TMPFS_MAGIC || fstat(fd, &info) < 0 ||
        is_known_tmpfs(guard, info.st_dev))
        return;
    size_t before = guard->tmpfs.len;
    wf_buf_add(&guard->tmpfs, &fd, sizeof fd);
    if (guard->tmpfs.len > before)
        wf_take_fd(&fd);
}

static void close_files(wf_memory_guard *guard)
{
    for (size_t i = 0; i < guard->tmpfs.len / sizeof(int); i++)
        wf_close((int *)guard->tmpfs.ptr + i);
    wf_buf_free(&guard->tmpfs);
    wf_close(&guard->processes);
}

static int start_thread(wf_memory_guard *guard, wf_error *err)
{
    WF_TRY(wf_buf_check(&guard->tmpfs, err));
    WF_TRY(wf_alarm_init(&guard->ending, err));
    int status = wf_thread_start(&guard->thread, watch, guard, err);
    if (status < 0)
        wf_alarm_free(&guard->ending);
    return status;
}

int wf_memory_guard_start(wf_memory_guard *guard, const wf_fs *fs, const wf_value *tmpfs_paths,
                          uint64_t limit, wf_error *err)
{
    WF_AUTO_BUF wf_buf first = {0};
    if (!guard->counts_first && (wf_fs_read(&first, fs, "/proc/1/comm", 64, err) < 0 ||
                                 !wf_streq(wf_buf_text(&first), "wf-supervisor\n")))
        return wf_fail(err, WF_ENOTFOUND, "its processes cannot be told from others");
    guard->limit = limit;
    guard->processes = wf_fs_open(fs, "/proc", O_RDONLY | O_DIRECTORY);
    if (guard->processes < 0)
        return wf_fail_errno(err, "list its processes");
    struct statfs kind;
    if (fstatfs(guard->processes, &kind) < 0 || kind.f_type != PROC_SUPER_MAGIC) {
        wf_close(&guard->processes);
        return wf_fail(err, WF_EINVAL, "something else is mounted on its /proc");
    }
    WF_EACH(path, tmpfs_paths)
        add_tmpfs(guard, fs, wf_value_text(path->value));
    int status = start_thread(guard, err);
    guard->is_running = status == WF_OK;
    if (!guard->is_running)
        close_files(guard);
    return status;
}

void wf_memory_guard_end(wf_memory_guard *guard)
{
    if (!guard->is_running)
        return;
    wf_alarm_ring(&guard->ending);
    pthread_join(guard->thread, NULL);
    wf_alarm_free(&guard->ending);
    close_files(guard);
    guard->is_running = false;
}
