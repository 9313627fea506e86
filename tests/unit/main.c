/* With a test's name, runs that test; with --list, names them all; with nothing, runs them all. */
#include "unit.h"

#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct test {
    const char *name;
    void (*body)(wf_arena *, wf_error *);
} test;

static test tests[128];
static size_t test_count;
static char folder[32];
static wf_arena scratch;
static uint64_t seed;

void unit_register(const char *name, void (*body)(wf_arena *, wf_error *))
{
    if (test_count == WF_COUNT(tests))
        abort();
    tests[test_count++] = (test){name, body};
}

void unit_check_ok(int status, const wf_error *err, const char *file, int line)
{
    if (status < 0)
        fail_msg("%s:%d: %s", file, line, err->message);
}

void unit_check_fails(int status, const wf_error *err, const char *text, const char *file, int line)
{
    if (status >= 0 || !strstr(err->message, text))
        fail_msg("%s:%d: expected an error with '%s', but got: %s", file, line, text,
                 status < 0 ? err->message : "none");
}

const wf_value *unit_json(wf_arena *arena, const char *text)
{
    const wf_value *value = NULL;
    wf_error failure, *err = &failure;
    assert_ok(wf_json_parse(&value, arena, wf_span_of(text), WF_JSON_LENIENT, err));
    return value;
}

const char *unit_folder(void)
{
    if (!*folder)
        assert_non_null(mkdtemp(strcpy(folder, "/tmp/unit-XXXXXX")));
    return folder;
}

size_t unit_random(size_t bound)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(seed >> 33) % bound;
}

static void call_body(void **state)
{
    wf_error err = {0};
    seed = 0;
    ((const test *)*state)->body(&scratch, &err);
}

static int tidy(void **state)
{
    (void)state;
    if (*folder)
        wf_discard_tree(folder);
    *folder = '\0';
    wf_arena_free(&scratch);
    return 0;
}

int main(int argc, char **argv)
{
    static struct CMUnitTest chosen[WF_COUNT(tests)];
    size_t count = 0;
    bool list = argc > 1 && wf_streq(argv[1], "--list");
    for (size_t i = 0; i < test_count; i++) {
        if (list)
            puts(tests[i].name);
        else if (argc < 2 || wf_streq(argv[1], tests[i].name))
            chosen[count++] = (struct CMUnitTest){tests[i].name, call_body, NULL, tidy, &tests[i]};
    }
    return list ? 0 : _cmocka_run_group_tests("wfrun", chosen, count, NULL, NULL);
}
