/* version.h: version numbers of the form MAJOR.MINOR.PATCH, with an optional -label. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct version {
    unsigned long parts[3];
    char label[32]; /* empty for a release */
} version;

typedef enum version_part { VERSION_MAJOR, VERSION_MINOR, VERSION_PATCH } version_part;

bool version_parse(version *out, const char *text);
/* Returns false if `size` is too small. */
bool version_format(char *out, size_t size, const version *v);
/* Negative, zero or positive. A labelled version comes before its release. */
int version_compare(const version *a, const version *b);
version version_bump(const version *v, version_part part);
/* A range is a version after one of = < > ^ ~. */
bool version_in_range(const version *v, const char *range);
