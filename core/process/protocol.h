/* protocol.h: what the library and its supervisor say to each other.
 *
 * Requests travel on a stream socket, the supervisor's standard input. Each command brings a packet socket
 * of its own, which carries signals one way and the command's end the other, so threads share nothing. */
#pragma once

#include <stdint.h>

enum { WF_REQUEST_SPAWN = 1, WF_REQUEST_SWEEP, WF_REQUEST_SETUP, WF_REQUEST_SCRIPTS };
/* A spawn passes the command's stdin, stdout, stderr and socket. */
enum { WF_SPAWN_FDS = 4 };

/* The head of every request.
 *
 * A spawn is followed by `size` bytes of NUL-terminated strings: the folder, the search path, the arguments
 * and the environment. It is answered by one byte before the command starts, so that a dying supervisor
 * cannot swallow it. A sweep is answered by an int32_t: how many processes could not be ended. */
typedef struct wf_supervisor_request {
    uint32_t kind;
    uint32_t size;
    uint32_t argument_count;
    uint32_t variable_count;
} wf_supervisor_request;

/* A request about scripts is followed by `size` bytes: a wf_script_use in one byte, and a folder's path with
 * its NUL. It has no answer. The folder's files hold secrets, so the supervisor removes them once it has
 * ended the commands, also if the library was killed. It holds until the next sweep. */
typedef enum wf_script_use {
    WF_SCRIPTS_OWN,    /* they end with this supervisor's commands */
    WF_SCRIPTS_SHARED, /* the job goes on without these commands, so a sweep that is asked for leaves them */
    WF_SCRIPTS_TREE    /* the same, and the files in its subfolders go too */
} wf_script_use;

enum { WF_COMMAND_EXITED = 1, WF_COMMAND_NO_FOLDER, WF_COMMAND_NO_PROGRAM };

/* How a command ended, or why it did not start. It is sent on the command's own socket. */
typedef struct wf_exit_status {
    int32_t kind;
    int32_t value;           /* a wait status, or errno */
    int64_t cpu_us, peak_kb; /* of the command and the descendants that it waited for */
} wf_exit_status;

/* A setup request is followed by `size` bytes of records, each a wf_setup_op and two NUL-terminated strings,
 * a and b. It may pass one descriptor. The answer is a wf_setup_reply, which may pass one back. A target is a
 * path in the new root, which its links cannot leave; it is made if it is missing. */
typedef enum wf_setup_op_kind {
    WF_DO_UNSHARE,   /* number: CLONE_ flags. With a new process namespace, its first process serves from then
                        on */
    WF_DO_JOIN,      /* a: a namespace's file */
    WF_DO_MAP_USER,  /* a, b: the maps of an inner user namespace, for users and for groups */
    WF_DO_MAP_USERS, /* a: the map of an inner user namespace with many ids, for both users and groups */
    WF_DO_BECOME_ROOT, /* takes the id 0 of its user namespace, and keeps the commands from tracing it */
    WF_DO_COPY_MOUNTS, /* enters a copy of its mounts, which gets those that are added to the original */
    WF_DO_HOSTNAME,    /* a */
    WF_DO_UMASK,       /* number: that of the commands */
    WF_DO_CONFINE,     /* gives up the capabilities that reach beyond the namespaces */

    WF_DO_LOOPBACK, /* brings it up; number: how many ids the user namespace has */
    WF_DO_TAP,      /* a: the name of a tap interface, which lasts as long as the namespace */
    WF_DO_NETLINK,  /* passes back a NETLINK_ROUTE socket */
    WF_DO_SOCKET,   /* number: a family, plus a type shifted by WF_SOCKET_TYPE_SHIFT. Passes back a socket */
    WF_DO_DENY_RAW, /* keeps the commands from making raw sockets */

    WF_DO_ROOT,      /* a: the folder that is the new root */
    WF_DO_MOUNT,     /* target a; b: "TYPE OPTIONS"; number: whether set-id programs work there */
    WF_DO_TAKE,      /* a: a source for a later bind; number: WF_BIND_ flags */
    WF_DO_PASS_BACK, /* a: a source, which is passed back for another supervisor's bind */
    WF_DO_BIND,      /* target a; source b, or "" for the passed or else the oldest that was taken; number:
                        WF_BIND_ flags */
    WF_DO_MASK,      /* covers target a if it is a socket */
    WF_DO_LOWER, /* a: a layer for the next overlay, uppermost first; number: whether it is in the new root */
    WF_DO_OVERLAY,  /* target a; b: the folder for its changes; number: WF_OVERLAY_ flags */
    WF_DO_FILTER,   /* target a: a read-only overlay of the layers, in which only what anybody may read can be
                       read */
    WF_DO_SKELETON, /* a: a folder, on which what file b lists is mounted */
    WF_DO_SET_OWNER, /* target a, which exists; b: "UID GID"; number: its mode */
    WF_DO_FOLDER,    /* target a; number: its mode */
    WF_DO_LINK,      /* target a, pointing to b; number: whether to leave a file that is there */
    WF_DO_WRITE,     /* replaces target a by the text b; number: its mode, or 0 to append */
    WF_DO_COPY,      /* target a; source b */
    WF_DO_PIVOT,     /* enters the new root */
    WF_DO_OPEN_ROOT, /* passes back the root */

    WF_DO_SET_USER, /* a: "UID GID GROUP...", for the commands that follow */
    WF_DO_SHARE, /* a: a folder of the library's user, who owns the passed descriptor; number: a wf_sharing */
    WF_DO_RECLAIM, /* gives WF_SHARE_IN_TURNS files back to the library, unless a command is running */
    WF_DO_ALLOW, /* gives the library access to path a of the image until the next command; number: whether to
                    write there */
    WF_DO_OWN,   /* gives the files in folder a the owners that file b lists. It must be the last op */
    WF_DO_DISOWN, /* makes all in folder a ours, listing the owners in file b unless that is "" */

    WF_DO_HOLD, /* keeps the passed descriptor open until all the commands are gone */
    WF_DO_LEAVE /* lets what the commands have left running outlive the supervisor */
} wf_setup_op_kind;

enum { WF_SOCKET_TYPE_SHIFT = 16 };

enum {
    WF_BIND_READ_ONLY = 1,
    WF_BIND_DEVICES = 2,
    WF_BIND_ALONE = 4,   /* without the mounts below */
    WF_BIND_IDMAPPED = 8 /* with the owners that the passed user namespace maps its files' to */
};

enum {
    WF_OVERLAY_TRUSTED = 1, /* it may use trusted attributes */
    WF_OVERLAY_OURS = 2,    /* its root belongs to the supervisor, and not to the top layer's owner */
    WF_OVERLAY_SYSTEM =
        4 /* it has no set-id programs, and may share its changes with an overlay that it covers */
};

/* The work folder of a WF_OVERLAY_SYSTEM, beside the "root" and "work" of any other. */
#define WF_SYSTEM_WORK "system-work"

/* A skeleton's list has a record "CTIME KIND UID GID OCTAL-MODE ./PATH\0" for each entry, a folder before its
 * content. */
enum { WF_SKELETON_FOLDER = 'd', WF_SKELETON_CLOSED = 'c', WF_SKELETON_FILE = 'f' };
/* The two layers in a skeleton's folder. */
#define WF_SKELETON_FOLDERS "folders"
#define WF_SKELETON_STOPS "stops"

/* With this first argument the supervisor's program is sudo. Then follow the commands' PATH, what to say on a
 * machine without apt, and sudo's own arguments. */
#define WF_SUDO_FLAG "--sudo"
/* Where a sandbox has that program, from its first sudo on. */
#define WF_SUDO_PROGRAM "/run/wfrun/root/sudo"
/* Where buildx keeps its state, for steps and under sudo. A step could not read the files that root makes. */
#define WF_BUILDX_FOLDER "/run/wfrun/buildx"
#define WF_SUDO_BUILDX_FOLDER WF_BUILDX_FOLDER "/sudo"

/* How a folder's files pass between the library's user and the commands' user. */
typedef enum wf_sharing {
    WF_SHARE_IN_TURNS,   /* belongs to the commands' user from a command's start until it is reclaimed */
    WF_SHARE_BOTH,       /* both may write at any time */
    WF_SHARE_AT_END,     /* all of it is handed over at the end, whichever user made it */
    WF_SHARE_CREATED,    /* only what the commands' user made there is handed over, at the end */
    WF_SHARE_ALL_CREATED /* the same for what any of the box's users made */
} wf_sharing;

/* A setup op's flags. */
enum { WF_MAY_FAIL = 1, WF_INSTEAD = 2 /* only if the op before it failed */ };

typedef struct wf_setup_op {
    uint16_t kind, flags;
    uint32_t number;
} wf_setup_op;

typedef struct wf_setup_reply {
    int32_t error;   /* errno, or 0 */
    uint32_t offset; /* of the op that failed */
    int32_t pid;     /* of the process that serves, as the library sees it; 0 if unchanged */
} wf_setup_reply;
