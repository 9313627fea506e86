#pragma once

#include "version.h"

#include <stdio.h>
#include <string.h>

static int failures;

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)

static inline void check(bool holds, const char *text, const char *file, int line)
{
    if (holds)
        return;
    printf("%s:%d: check failed: %s\n", file, line, text);
    failures++;
}

static inline version parsed(const char *text)
{
    version v;
    CHECK(version_parse(&v, text));
    return v;
}
