/* host.h: what the test hosts share. They use nothing but wfrun.h. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wfrun.h>

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define COUNT(array) (sizeof(array) / sizeof *(array))

static _Thread_local wf_error err;

static inline void check_at(bool holds, const char *what, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: not so: %s\nthe last error: %s\n", file, line, what, err.message);
    abort();
}

#define CHECK(condition) check_at(condition, #condition, __FILE__, __LINE__)
#define CHECK_OK(call) CHECK((call) == WF_OK)
#define CHECK_FAILS(call, status, words)                                                                     \
    CHECK((call) == (status) && err.code == (status) && strstr(err.message, words))

static inline const char *text_at(const wf_value *object, const char *key)
{
    return wf_value_text(wf_value_get(object, key));
}

static inline bool has(const wf_value *object, const char *key, const char *text)
{
    return strcmp(text_at(object, key), text) == 0;
}

static inline wf_run *start(wf_engine *engine, const char *path, const wf_options *options)
{
    wf_run *run = NULL;
    CHECK_OK(wf_run_new(&run, engine, path, options, &err));
    CHECK_OK(wf_run_start(run, &err));
    return run;
}

static inline wf_verdict finish(wf_run *run)
{
    wf_verdict verdict = WF_RUNNING;
    while (verdict == WF_RUNNING)
        CHECK_OK(wf_run_dispatch(&verdict, run, -1, &err));
    return verdict;
}

static inline size_t count_entries(const char *folder)
{
    size_t count = 0;
    DIR *listing = opendir(folder);
    CHECK(listing != NULL);
    for (const struct dirent *entry; (entry = readdir(listing));)
        count += *entry->d_name != '.';
    closedir(listing);
    return count;
}
