/* options.h: core/options says what a run can be asked to do, apart from who asks.
 *
 * An option is a field of wf_options, which the command line sets by a flag. One table says, for each, how it
 * is stored with a run, repeated by a rerun, passed on in a bundle and counted by a nightly run. A run stores
 * its options as words, the way they would be typed: ["--stub", "deploy", "--strict"].
 *
 * A value here is what --input, --env, --var or --secret gives. value_file.h reads the files that
 * hold them. */
#pragma once

#include "base/value.h"

/* The C type of an option's field. */
typedef enum wf_option_kind {
    WF_OPTION_SWITCH,  /* bool */
    WF_OPTION_TEXT,    /* a string, or NULL */
    WF_OPTION_LIST,    /* strings that end in NULL, or NULL */
    WF_OPTION_COUNT,   /* unsigned, 0 if not given */
    WF_OPTION_SECONDS, /* double, 0 if not given */
    WF_OPTION_NO_FIELD /* only the command line obeys it. It takes an argument */
} wf_option_kind;

typedef enum wf_option_trait {
    /* The run's record has it among its words, so a rerun has it too. */
    WF_OPTION_STORED = 1 << 0,
    /* Its argument is NAME=..., and a rerun's replaces only a stored one of the same name. */
    WF_OPTION_NAMED = 1 << 1,
    /* It gives a value. With NAME alone that comes from the environment, and only the name is stored. */
    WF_OPTION_VALUE = 1 << 2,
    /* It names a file of values. */
    WF_OPTION_VALUE_FILE = 1 << 3,
    /* Its argument is a path, which may be relative to the folder in which the run was started. */
    WF_OPTION_PATH = 1 << 4,
    /* It means the same on any machine and grants nothing, so a bundle carries it. */
    WF_OPTION_PORTABLE = 1 << 5,
    /* It grants or names something of this machine, so `wfrun bundle` lists it as left out. */
    WF_OPTION_LOCAL = 1 << 6,
    /* Nightly runs that differ in it have histories of their own. */
    WF_OPTION_SELECTS = 1 << 7,
    /* It does not change what is tested, so --if-changed ignores it. */
    WF_OPTION_NEUTRAL = 1 << 8
} wf_option_trait;

typedef struct wf_option {
    const char *flag; /* without its dashes */
    size_t offset;    /* of its field in wf_options */
    wf_option_kind kind;
    unsigned traits; /* of wf_option_trait */
} wf_option;

/* All the options, in the order in which they are stored. The last entry has no flag. */
extern const wf_option wf_option_table[];

/* Finds the option of a flag without its dashes, or gives NULL. */
const wf_option *wf_option_find(const char *flag);
/* Tells whether a flag is an option with one of these traits. */
bool wf_option_is(const char *flag, unsigned traits);
/* Gives the field of an option of the kind WF_OPTION_LIST. */
const char *const *wf_option_list(const wf_options *options, const wf_option *option);

/* Appends a flag and its argument, which is NULL for a switch, to a list of words. Copies both. */
void wf_words_add(wf_value *words, wf_arena *arena, const char *flag, const char *argument);
/* Appends the words that say what `options` has for one option. */
void wf_words_add_option(wf_value *words, wf_arena *arena, const wf_options *options,
                         const wf_option *option);

/* Reads a list of words, one option at a time. Set `words` and zero the rest. */
typedef struct wf_words_reader {
    const wf_value *words;
    size_t next;
    const char *flag;     /* of the option that was read last */
    const char *argument; /* "" for a switch */
} wf_words_reader;

/* Moves on to the next option, past any word that is none. Gives false at the end. */
bool wf_words_next(wf_words_reader *reader);

/* Gives the digest by which a run's record knows a file's values, or one value from the environment. */
const char *wf_values_digest(wf_arena *arena, const wf_value *values);
/* Adds the KEY=VALUE arguments of --matrix to a map of key -> values. */
WF_MUST_USE int wf_read_matrix_filter(wf_value *filter, wf_arena *arena, const char *const *pairs,
                                      wf_error *err);
/* Tells whether a variable says where things are on one machine, so that wfrun would read or mount what it
 * names. */
bool wf_is_local_variable(wf_span name);
