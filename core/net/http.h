/* http.h: HTTP over libcurl. Any thread. */
#pragma once

#include "base/stop.h"
#include "base/value.h"

/* How a run, or a command, may use the network. */
typedef struct wf_net {
    const wf_value *env; /* the user's: proxies, certificates and credentials */
    bool offline;        /* open no connection */
} wf_net;

/* Takes lines for a person to read, without their newline. A zeroed one drops them. */
typedef struct wf_voice {
    void (*say)(void *user, bool warning, const char *line);
    void *user;
} wf_voice;
