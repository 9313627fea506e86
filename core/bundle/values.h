/* values.h: which of a run's options and values its bundle carries, and which it leaves out. */
#pragma once

#include "base/message_sink.h"
#include "bundle/scrub.h"

/* The run, and what is known where it is bundled. */
typedef struct wf_bundle_values_options {
    const wf_stored_run *run;
    const wf_value *environment; /* the user's */
    const wf_value *folders;     /* that the settings give for actions */
    const wf_value *asked;       /* the names of --with-value */
    bool is_guarded;             /* the run read no value file that was not named */
    wf_message_sink messages;
} wf_bundle_values_options;

/* A run's options and values, sorted into those that its bundle carries and those that it does not. */
typedef struct wf_bundle_values {
    wf_arena *arena;
    wf_bundle_values_options options;
    wf_scrub scrub;
    wf_value *flags, *wanted, *folders; /* as wf_bundle_options takes them */
    wf_value *dropped;                  /* the flags that grant or name something here, as keys */
    wf_value *tracked;                  /* the value files that the run's snapshot has, as keys */
    wf_value *decided;                  /* "FLAG NAME" of the values that are carried or wanted, as keys */
} wf_bundle_values;

/* Sorts a run's options and values. Fails if a value cannot be had again as the run had it, since it could
 * then not be taken out. */
WF_MUST_USE int wf_bundle_find_values(wf_bundle_values *out, wf_arena *arena,
                                      const wf_bundle_values_options *options, wf_error *err);
/* Gives those of a run's options, as words, that mean the same anywhere and grant nothing. */
const wf_value *wf_bundle_portable_flags(wf_arena *arena, const wf_value *words);
/* Gives "--secret TOKEN --env MODE", for the entries of a bundle's `wanted`. */
const char *wf_bundle_wanted_text(wf_arena *arena, const wf_value *wanted);
