/* reference.h: the names of images and of platforms, by Docker's rules. Nothing here touches the disk. */
#pragma once

#include "base/digest.h"

#define WF_DOCKER_HUB "docker.io"

/* A reference, taken apart. */
typedef struct wf_image_name {
    const char *name;       /* in full: "docker.io/library/node:20". With a digest it has no tag */
    const char *registry;   /* "host" or "host:port"; NULL if the name is an image's id */
    const char *repository; /* "library/node" */
    const char *version;    /* the tag or the digest */
    bool pinned;            /* the version is a digest */
} wf_image_name;

WF_MUST_USE int wf_image_name_parse(wf_image_name *out, wf_arena *arena, const char *text, wf_error *err);
/* Gives one name for Docker Hub's several hosts, and any other host as it is. */
const char *wf_registry_name(const char *host);
/* Returns whether "host" or "host:port" is this machine by its very name. */
bool wf_registry_is_loopback(wf_span registry);

/* Returns whether `text`, which may be NULL, is "sha256:" and 64 digits. Such a text is safe in a path and in
 * a URL. */
bool wf_is_digest(const char *text);
const char *wf_digest_text(wf_arena *arena, wf_digest digest);
const char *wf_digest_of(wf_arena *arena, wf_span bytes);
/* Gives the digits of a digest. */
const char *wf_digest_hex(const char *digest);
/* Fails unless two digests are the same. `what` names the thing in the message. */
WF_MUST_USE int wf_digest_expect(const char *what, const char *expected, const char *actual, wf_error *err);

/* Gives "OS/ARCHITECTURE" in its usual spelling, with "/VARIANT" unless that is the
 * architecture's default. */
const char *wf_platform_name(wf_arena *arena, const char *os, const char *architecture, const char *variant);
/* Spells a user's platform as wf_platform_name does. NULL means this machine's. */
WF_MUST_USE int wf_platform_parse(const char **out, wf_arena *arena, const char *text, wf_error *err);
/* Returns whether the platform `offered` is `wanted`, or a variant of it. */
bool wf_platform_serves(const char *offered, const char *wanted);
