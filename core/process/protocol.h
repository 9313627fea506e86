/* protocol.h: what the library and its supervisor say to each other.
 *
 * Requests travel on a stream socket, the supervisor's standard input. Each command brings a packet socket
 * of its own, which carries signals one way and the command's end the other, so threads share nothing. */
#pragma once

#include <stdint.h>

enum { WF_REQUEST_SPAWN = 1, WF_REQUEST_SWEEP = 2 };
/* A spawn passes the command's stdin, stdout, stderr and socket. */
enum { WF_SPAWN_FDS = 4 };

/* A spawn is followed by `size` bytes of NUL-terminated strings: the folder, the search path, the arguments
 * and the environment. It is answered by one byte before the command starts, so that a dying supervisor
 * cannot swallow it. A sweep is answered by an int32_t: how many processes could not be ended. */
typedef struct wf_order {
    uint32_t kind;
    uint32_t size;
    uint32_t argument_count;
    uint32_t variable_count;
} wf_order;

enum { WF_REPORT_EXITED = 1, WF_REPORT_NO_FOLDER, WF_REPORT_NO_PROGRAM };

typedef struct wf_report {
    int32_t kind;
    int32_t value;           /* a wait status, or errno */
    int64_t cpu_us, peak_kb; /* of the command and the descendants that it waited for */
} wf_report;
