#include "junit/junit.h"

#include <errno.h>
#include <expat.h>
#include <unistd.h>

enum { BLOCK = 65536, MAX_MESSAGE = 600, MAX_NESTING = 100 };

typedef struct reader {
    XML_Parser parser;
    wf_test_handler on_test;
    void *user;
    wf_arena arena; /* of the open test */
    wf_test test;
    wf_buf text;
    int depth, test_depth, failure_depth;
    bool may_be_unrunnable, counts_failures, lists_failures, out_of_memory;
    const char *refusal;
} reader;

static const char *attribute(const XML_Char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (wf_streq(attributes[0], name))
            return attributes[1];
    return "";
}

static double amount(const XML_Char **attributes, const char *name)
{
    double number;
    return wf_parse_decimal(wf_span_of(attribute(attributes, name)), &number) && number > 0 ? number : 0;
}

static void open_test(reader *r, const XML_Char **attributes, const char *name)
{
    const char *status = attribute(attributes, "status");
    r->test_depth = r->depth;
    r->test = (wf_test){wf_strdup(&r->arena, name),
                        wf_strdup(&r->arena, attribute(attributes, "classname")),
                        wf_strdup(&r->arena, attribute(attributes, "file")),
                        "",
                        amount(attributes, "time"),
                        wf_word_in(status, "fail failed failure error") ? WF_TEST_FAILED
                        : wf_word_in(status, "notrun disabled skipped") ? WF_TEST_SKIPPED
                                                                        : WF_TEST_PASSED};
    /* GoogleTest, which alone has `result`, says "notrun" of a disabled test. */
    r->may_be_unrunnable = wf_streq(status, "notrun") && !*attribute(attributes, "result");
}

static void close_test(reader *r)
{
    r->lists_failures |= r->test.result == WF_TEST_FAILED || r->test.result == WF_TEST_FLAKY;
    r->on_test(r->user, &r->test);
    r->out_of_memory |= r->arena.failed;
    r->test_depth = 0;
    wf_arena_free(&r->arena);
}

static void set_message(reader *r, const char *message)
{
    if (!*r->test.message)
        r->test.message = wf_excerpt(&r->arena, wf_trim(wf_span_of(message)), MAX_MESSAGE);
}

static void start(void *user, const XML_Char *element, const XML_Char **attributes)
{
    reader *r = user;
    const char *message = attribute(attributes, "message");
    bool is_suite = wf_word_in(element, "testsuites testsuite");
    if (++r->depth > MAX_NESTING || (r->depth == 1 && !is_suite)) {
        r->refusal = r->depth == 1 ? "this is no JUnit report: it must start with <testsuites> or <testsuite>"
                                   : "the elements are nested too deeply";
        XML_StopParser(r->parser, XML_FALSE);
    } else if (is_suite) {
        r->counts_failures |= amount(attributes, "failures") + amount(attributes, "errors") > 0;
    } else if (wf_streq(element, "testcase") && !r->test_depth) {
        open_test(r, attributes, attribute(attributes, "name"));
    } else if (wf_word_in(element, "failure error")) {
        if (!r->test_depth)
            open_test(r, attributes, "(outside any test)");
        r->test.result = WF_TEST_FAILED;
        r->failure_depth = r->depth;
        set_message(r, message);
    } else if (r->test_depth && wf_streq(element, "skipped")) {
        /* CTest calls a test skipped also when its program or fixture is missing. */
        bool unrunnable =
            r->may_be_unrunnable && !wf_starts_with(message, "SKIP_") && !wf_streq(message, "Disabled");
        r->test.result = WF_MAX(r->test.result, unrunnable ? WF_TEST_FAILED : WF_TEST_SKIPPED);
        set_message(r, unrunnable ? message : "");
    } else if (r->test_depth && wf_word_in(element, "flakyFailure flakyError rerun")) {
        r->test.result = WF_MAX(r->test.result, WF_TEST_FLAKY);
    }
}

static void characters(void *user, const XML_Char *text, int length)
{
    reader *r = user;
    if (r->failure_depth && r->text.len < BLOCK)
        wf_buf_add(&r->text, text, (size_t)length);
}

static void end(void *user, const XML_Char *element)
{
    (void)element;
    reader *r = user;
    if (r->depth == r->failure_depth) {
        set_message(r, wf_buf_text(&r->text));
        wf_buf_free(&r->text);
        r->failure_depth = 0;
    }
    if (r->depth-- == r->test_depth)
        close_test(r);
}

static int feed(reader *r, int fd, const wf_stop *stop, wf_error *err)
{
    for (ssize_t count = -1; count;) {
        WF_TRY(wf_stop_fail(stop, err));
        void *block = XML_GetBuffer(r->parser, BLOCK);
        if (!block)
            return wf_fail_memory(err);
        if ((count = read(fd, block, BLOCK)) < 0 && errno != EINTR)
            return wf_fail_errno(err, "read it");
        if (count >= 0 && XML_ParseBuffer(r->parser, (int)count, count == 0) != XML_STATUS_OK)
            return wf_fail(err, WF_EINVAL, "line %lu: %s%s",
                           (unsigned long)XML_GetCurrentLineNumber(r->parser),
                           r->refusal ? "" : "invalid XML: ",
                           r->refusal ? r->refusal : XML_ErrorString(XML_GetErrorCode(r->parser)));
    }
    if (r->counts_failures && !r->lists_failures)
        r->on_test(r->user, &(wf_test){"(outside any test)", "", "",
                                       "the report counts failures but lists none", 0, WF_TEST_FAILED});
    return r->out_of_memory ? wf_fail_memory(err) : WF_OK;
}

int wf_junit_read(int fd, wf_test_handler on_test, void *user, const wf_stop *stop, wf_error *err)
{
    reader r = {XML_ParserCreate(NULL), on_test, user};
    if (!r.parser)
        return wf_fail_memory(err);
    XML_SetUserData(r.parser, &r);
    XML_SetElementHandler(r.parser, start, end);
    XML_SetCharacterDataHandler(r.parser, characters);
    int status = feed(&r, fd, stop, err);
    XML_ParserFree(r.parser);
    wf_buf_free(&r.text);
    wf_arena_free(&r.arena);
    return status;
}
