/* Lets sudo's command change the machine's files in a sandbox's overlays.
 *
 * An overlay cannot copy up a file whose owner its user namespace lacks, such as the machine's root. So a
 * seccomp filter reports each system call that would change a file to a listener, which puts a copy in that
 * file's place and lets the call go on. This is no barrier: a call that escapes it merely fails.
 *
 * The listener also lets `rm -r` seem to remove an empty mount point. Workflows do that to the tool cache, to
 * free disk space. */
#include "process/supervisor/internal.h"

#include <dirent.h>
#include <elf.h>
#include <link.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/magic.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#ifndef SYS_fchmodat2
#define SYS_fchmodat2 (SYS_openat2 + 15)
#endif

enum { NONE = -1, MAX_INSTRUCTIONS = 256, UNMAPPED_ID = 65534 };

/* A system call that changes a file, with the places of its arguments. */
typedef struct changing_call {
    int number;
    int folder, path;
    int open_flags; /* if it has them, it counts only with those for writing */
    bool follows;   /* a link at the path's end, unless its flags say otherwise */
    int at_flags;
} changing_call;

static const changing_call changing_calls[] = {
    {SYS_openat, 0, 1, 2, true, NONE},         {SYS_linkat, 0, 1, NONE, false, NONE},
    {SYS_renameat2, 0, 1, NONE, false, NONE},  {SYS_fchmodat, 0, 1, NONE, true, NONE},
    {SYS_fchmodat2, 0, 1, NONE, true, 3},      {SYS_fchownat, 0, 1, NONE, true, 4},
    {SYS_utimensat, 0, 1, NONE, true, 3},      {SYS_truncate, NONE, 0, NONE, true, NONE},
    {SYS_setxattr, NONE, 0, NONE, true, NONE},
#ifdef SYS_renameat
    {SYS_renameat, 0, 1, NONE, false, NONE},
#endif
#ifdef SYS_open
    {SYS_open, NONE, 0, 1, true, NONE},        {SYS_creat, NONE, 0, NONE, true, NONE},
    {SYS_link, NONE, 0, NONE, false, NONE},    {SYS_rename, NONE, 0, NONE, false, NONE},
    {SYS_chmod, NONE, 0, NONE, true, NONE},    {SYS_chown, NONE, 0, NONE, true, NONE},
    {SYS_lchown, NONE, 0, NONE, false, NONE},
#endif
};

static const changing_call folder_removal = {SYS_unlinkat, 0, 1, NONE, false, 2};

/* The calls that only seem to succeed where there is a single id. */
static const int pretended_calls[] = {
    SYS_fchown,   SYS_fchownat,  SYS_setuid,    SYS_setgid,    SYS_setreuid,
    SYS_setregid, SYS_setresuid, SYS_setresgid, SYS_setgroups,
#ifdef SYS_chown
    SYS_chown,    SYS_lchown,
#endif
};

/* NOLINTNEXTLINE(*-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker defines it. */
extern const ElfW(Ehdr) __ehdr_start;

/* Gives seccomp's name for this program's architecture. */
static uint32_t own_architecture(void)
{
    uint32_t name = __ehdr_start.e_machine;
    if (__ehdr_start.e_ident[EI_CLASS] == ELFCLASS64)
        name |= __AUDIT_ARCH_64BIT;
    if (__ehdr_start.e_ident[EI_DATA] == ELFDATA2LSB)
        name |= __AUDIT_ARCH_LE;
    return name;
}

static struct sock_filter instructions[MAX_INSTRUCTIONS];
static unsigned short instruction_count;

static void add(uint16_t code, uint32_t value, uint8_t skipped_if_true, uint8_t skipped_if_false)
{
    instructions[instruction_count++] =
        (struct sock_filter){.code = code, .jt = skipped_if_true, .jf = skipped_if_false, .k = value};
}

static void add_load(size_t offset)
{
    add(BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

static void add_return(uint32_t action)
{
    add(BPF_RET | BPF_K, action, 0, 0);
}

/* Loads the lower half of a system call's argument. */
static void add_load_argument(int place)
{
    size_t low_half = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0;
    add_load(offsetof(struct seccomp_data, args) + sizeof(uint64_t) * (size_t)place + low_half);
}

static void add_changing_call(const changing_call *call)
{
    if (call->open_flags == NONE) {
        add(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)call->number, 0, 1);
        add_return(SECCOMP_RET_USER_NOTIF);
        return;
    }
    add(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)call->number, 0, 5);
    add_load_argument(call->open_flags);
    add(BPF_JMP | BPF_JSET | BPF_K, O_EXCL, 2, 0);
    add(BPF_JMP | BPF_JSET | BPF_K, O_ACCMODE, 0, 1);
    add_return(SECCOMP_RET_USER_NOTIF);
    add_return(SECCOMP_RET_ALLOW);
}

/* Installs the filter, and returns its listener's descriptor. */
static int install_filter(bool pretends)
{
    add_load(offsetof(struct seccomp_data, arch));
    add(BPF_JMP | BPF_JEQ | BPF_K, own_architecture(), 1, 0);
    add_return(SECCOMP_RET_ALLOW);
    add_load(offsetof(struct seccomp_data, nr));
    for (size_t i = 0; pretends && i < sizeof pretended_calls / sizeof *pretended_calls; i++) {
        add(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)pretended_calls[i], 0, 1);
        add_return(SECCOMP_RET_ERRNO); /* with the number 0 */
    }
    for (size_t i = 0; i < sizeof changing_calls / sizeof *changing_calls; i++)
        add_changing_call(&changing_calls[i]);
    add(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)folder_removal.number, 0, 3);
    add_load_argument(folder_removal.at_flags);
    add(BPF_JMP | BPF_JSET | BPF_K, AT_REMOVEDIR, 0, 1);
    add_return(SECCOMP_RET_USER_NOTIF);
    add_return(SECCOMP_RET_ALLOW);
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                        SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                        &(struct sock_fprog){.len = instruction_count, .filter = instructions});
}

/* Opens the file that a reported call is about. */
static int open_subject(const struct seccomp_notif *notice, const changing_call *call)
{
    const __u64 *arguments = notice->data.args;
    char path[PATH_MAX + 1] = "";
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the caller. */
    struct iovec theirs = {(void *)(uintptr_t)arguments[call->path], PATH_MAX};
    if (process_vm_readv((pid_t)notice->pid, &(struct iovec){path, PATH_MAX}, 1, &theirs, 1, 0) <= 0)
        return -1;
    int folder = call->folder == NONE ? AT_FDCWD : (int)arguments[call->folder];
    char whole[PATH_MAX + 64];
    if (strncmp(path, "/proc/self/", strlen("/proc/self/")) == 0)
        snprintf(whole, sizeof whole, "/proc/%u/%s", notice->pid, path + strlen("/proc/self/"));
    else if (*path == '/')
        snprintf(whole, sizeof whole, "%s", path);
    else if (folder == AT_FDCWD)
        snprintf(whole, sizeof whole, "/proc/%u/cwd/%s", notice->pid, path);
    else
        snprintf(whole, sizeof whole, "/proc/%u/fd/%d/%s", notice->pid, folder, path);
    bool follows =
        call->follows && (call->at_flags == NONE || !(arguments[call->at_flags] & AT_SYMLINK_NOFOLLOW));
    return open(whole, O_PATH | O_CLOEXEC | (follows ? 0 : O_NOFOLLOW));
}

/* Makes `draft` a copy of the file or link at `path`. */
static int write_copy(const char *draft, const char *path, const struct stat *info)
{
    if (S_ISLNK(info->st_mode)) {
        char content[PATH_MAX] = "";
        if (readlink(path, content, sizeof content - 1) < 0)
            return -1;
        return symlink(content, draft);
    }
    AUTO_FD int from = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_FD int to = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (from < 0 || to < 0)
        return -1;
    return copy_content(to, from);
}

/* Says whether a file whose owner shows as nobody really is nobody's: only then may root use O_NOATIME. */
static bool has_mapped_owner(const char *path)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NOATIME | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0;
}

/* Puts a copy in the place of an open file, if that is one of the machine's. The copy gets the owner of its
 * folder, since the true one cannot be seen from here. */
static void copy_up(int file)
{
    struct stat info, above;
    struct statfs system;
    if (fstat(file, &info) < 0 || info.st_uid != UNMAPPED_ID ||
        !(S_ISREG(info.st_mode) || S_ISLNK(info.st_mode)))
        return;
    char name[32], path[PATH_MAX] = "", draft[PATH_MAX + 32];
    snprintf(name, sizeof name, "/proc/self/fd/%d", file);
    if (fstatfs(file, &system) < 0 || system.f_type != OVERLAYFS_SUPER_MAGIC ||
        readlink(name, path, sizeof path - 1) < 0 || has_mapped_owner(path))
        return;
    int length = (int)(basename(path) - path);
    snprintf(draft, sizeof draft, "%.*s", length, path);
    if (stat(draft, &above) < 0)
        return;
    snprintf(draft, sizeof draft, "%.*s.wfrun-copy-%d", length, path, getpid());
    if (write_copy(draft, path, &info) < 0 ||
        change_owner(AT_FDCWD, draft, above.st_uid, above.st_gid, info.st_mode & S_IFMT, info.st_mode) < 0 ||
        utimensat(AT_FDCWD, draft, (struct timespec[]){info.st_atim, info.st_mtim}, AT_SYMLINK_NOFOLLOW) <
            0 ||
        rename(draft, path) < 0)
        unlink(draft);
}

static bool is_empty_mount_point(int folder)
{
    struct statx info;
    if (statx(folder, "", AT_EMPTY_PATH, 0, &info) < 0 || !(info.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return false;
    struct dirent **entries;
    int count = scandirat(folder, ".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    if (count >= 0)
        free(entries);
    return count == 2; /* `.` and `..` */
}

/* Does what a reported call needs. Returns whether the call is to go on, or else to succeed undone. */
static bool prepare_for(const struct seccomp_notif *notice)
{
    if (notice->data.nr == folder_removal.number) {
        AUTO_FD int folder = open_subject(notice, &folder_removal);
        return !is_empty_mount_point(folder);
    }
    const changing_call *call = changing_calls;
    while (call->number != notice->data.nr)
        call++;
    AUTO_FD int file = open_subject(notice, call);
    if (file >= 0)
        copy_up(file);
    return true;
}

/* Answers the filter's reports until its last process has ended. */
static void listen_to(int listener)
{
    struct pollfd watch = {listener, POLLIN, 0};
    while (poll(&watch, 1, -1) < 0 || watch.revents & POLLIN) {
        struct seccomp_notif notice = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
            continue;
        struct seccomp_notif_resp answer = {.id = notice.id};
        if (prepare_for(&notice))
            answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
}

/* Starts the listener as a process apart, since a daemon may outlast the command. It gets its descriptor
 * through `socket`. */
static int start_listener(int socket)
{
    pid_t child = fork();
    if (child == 0 && setsid() >= 0 && fork() == 0) {
        dup2(socket, 0);
        close_range(1, ~0U, 0);
        int listener = receive_descriptor(0);
        if (listener >= 0 && chdir("/") == 0)
            listen_to(listener);
    }
    if (child == 0)
        _exit(0);
    if (child < 0)
        return -1;
    waitpid(child, NULL, 0);
    return 0;
}

int watch_writes(bool pretends)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    AUTO_FD int ours = ends[0];
    AUTO_FD int theirs = ends[1];
    if (start_listener(theirs) < 0)
        return -1;
    AUTO_FD int listener = install_filter(pretends);
    if (listener < 0)
        return errno == EBUSY ? 0 : -1; /* an outer sudo's listener serves */
    return send_with_descriptor(ours, "", 1, listener);
}
