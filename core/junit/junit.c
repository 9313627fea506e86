#include "junit/junit.h"

#include "junit/scrub.h"
#include "junit/suite.h"

#include <errno.h>
#include <expat.h>
#include <unistd.h>

enum { BLOCK = 65536, MAX_MESSAGE = 600, MAX_NESTING = 100 };

typedef struct reader {
    XML_Parser parser;
    const wf_junit_options *options;
    wf_suite suites[MAX_NESTING]; /* the open ones, from the root in */
    size_t suite_count;
    wf_arena arena; /* of the open test */
    wf_listing listing;
    wf_buf text;
    int depth, test_depth, failure_depth;
    bool has_root, may_be_unrunnable, out_of_memory;
    bool has_decimal_points; /* in the numbers so far */
    const char *refusal;
} reader;

static const char *attribute(const XML_Char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (wf_streq(attributes[0], name))
            return attributes[1];
    return "";
}

/* Tools write numbers in their locale: "1,200.5", "1.200,5", "1 200,5" and "0,160". A lone comma, as in
 * "1,200", groups thousands if the report has had a decimal point and three digits follow. */
static char decimal_mark(const reader *r, const char *text)
{
    const char *comma = strrchr(text, ','), *point = strrchr(text, '.');
    if (!comma || (point && point > comma) || comma != strchr(text, ','))
        return '.';
    bool may_group = !point && *text != '0' && comma - text <= 3 && strspn(comma + 1, "0123456789") == 3;
    return may_group && r->has_decimal_points ? '.' : ',';
}

/* 0 unless the attribute is a positive number. */
static double amount(reader *r, const XML_Char **attributes, const char *name)
{
    const char *text = attribute(attributes, name);
    char mark = decimal_mark(r, text), plain[WF_NUMBER_SIZE * 2];
    size_t length = 0;
    for (const char *c = text; *c && length < sizeof plain; c++) {
        bool groups_digits = strchr(",.' ", *c) || (*c & 0x80); /* the latter: no-break spaces */
        if (*c == mark)
            plain[length++] = '.';
        else if (!groups_digits)
            plain[length++] = *c;
    }
    r->has_decimal_points |= mark == '.' && strchr(text, '.');
    double number;
    return wf_parse_decimal((wf_span){plain, length}, &number) && number > 0 ? number : 0;
}

static void open_suite(reader *r, const XML_Char **attributes)
{
    wf_suite *parent = r->suite_count ? &r->suites[r->suite_count - 1] : NULL;
    wf_failure_counts counted = {amount(r, attributes, "failures"), amount(r, attributes, "errors")};
    r->suites[r->suite_count++] = (wf_suite){r->options, parent, counted};
    amount(r, attributes, "time"); /* only for its decimal mark */
}

static void close_suite(reader *r)
{
    r->out_of_memory |= !wf_suite_close(&r->suites[--r->suite_count]);
}

static const char *without_colours(reader *r, const char *text)
{
    WF_AUTO_BUF wf_buf plain = {0};
    wf_strip_colour_codes(&plain, text);
    return wf_buf_keep(&plain, &r->arena);
}

static wf_test_result result_of(const char *status)
{
    if (wf_word_in(status, "fail failed failure error"))
        return WF_TEST_FAILED;
    return wf_word_in(status, "notrun disabled skipped") ? WF_TEST_SKIPPED : WF_TEST_PASSED;
}

static void open_test(reader *r, const XML_Char **attributes, const char *name)
{
    const char *status = attribute(attributes, "status");
    r->test_depth = r->depth;
    r->listing =
        (wf_listing){{without_colours(r, name), without_colours(r, attribute(attributes, "classname")),
                      wf_strdup(&r->arena, attribute(attributes, "file")), "", amount(r, attributes, "time"),
                      result_of(status)},
                     wf_strdup(&r->arena, attribute(attributes, "line"))};
    /* GoogleTest, which alone has `result`, says "notrun" of a disabled test. */
    r->may_be_unrunnable = wf_streq(status, "notrun") && !*attribute(attributes, "result");
}

static void close_test(reader *r)
{
    wf_failure_counts *failures = &r->listing.failures;
    if (r->listing.test.result == WF_TEST_FAILED && failures->failures + failures->errors < 1)
        failures->failures = 1; /* only its status says so */
    wf_suite_add(&r->suites[r->suite_count - 1], &r->listing);
    r->out_of_memory |= r->arena.failed;
    r->test_depth = 0;
    wf_arena_free(&r->arena);
}

static void set_message(reader *r, const char *message)
{
    wf_test *test = &r->listing.test;
    if (!*test->message)
        test->message = wf_excerpt(&r->arena, wf_trim(wf_span_of(without_colours(r, message))), MAX_MESSAGE);
}

static void add_diagnostic(reader *r, const char *element, wf_test_result result)
{
    r->listing.test.result = WF_MAX(r->listing.test.result, result);
    if (wf_word_in(element, "error flakyError"))
        r->listing.failures.errors++;
    else
        r->listing.failures.failures++;
}

static void start(void *user, const XML_Char *element, const XML_Char **attributes)
{
    reader *r = user;
    wf_test *test = &r->listing.test;
    const char *message = attribute(attributes, "message");
    bool is_suite = wf_word_in(element, "testsuites testsuite");
    r->has_root = true;
    if (++r->depth > MAX_NESTING || (r->depth == 1 && !is_suite)) {
        r->refusal = r->depth == 1 ? "this is no JUnit report: it must start with <testsuites> or <testsuite>"
                                   : "the elements are nested too deeply";
        XML_StopParser(r->parser, XML_FALSE);
    } else if (is_suite) {
        open_suite(r, attributes);
    } else if (wf_streq(element, "testcase") && !r->test_depth) {
        open_test(r, attributes, attribute(attributes, "name"));
    } else if (wf_word_in(element, "failure error")) {
        if (!r->test_depth)
            open_test(r, attributes, WF_OUTSIDE_TESTS);
        add_diagnostic(r, element, WF_TEST_FAILED);
        r->failure_depth = r->depth;
        set_message(r, message);
    } else if (r->test_depth && wf_streq(element, "skipped")) {
        /* CTest calls a test skipped also when its program or fixture is missing. */
        bool unrunnable =
            r->may_be_unrunnable && !wf_starts_with(message, "SKIP_") && !wf_streq(message, "Disabled");
        test->result = WF_MAX(test->result, unrunnable ? WF_TEST_FAILED : WF_TEST_SKIPPED);
        set_message(r, unrunnable ? message : "");
    } else if (r->test_depth && wf_word_in(element, "flakyFailure flakyError rerun")) {
        add_diagnostic(r, element, WF_TEST_FLAKY);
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
    reader *r = user;
    if (r->refusal) /* expat still ends an empty element at whose start it was stopped */
        return;
    if (r->depth == r->failure_depth) {
        set_message(r, wf_buf_text(&r->text));
        wf_buf_free(&r->text);
        r->failure_depth = 0;
    }
    if (r->depth-- == r->test_depth)
        close_test(r);
    if (wf_word_in(element, "testsuites testsuite"))
        close_suite(r);
}

static int parse(reader *r, const wf_buf *text, bool is_last, wf_error *err)
{
    WF_TRY(wf_buf_check(text, err));
    if (XML_Parse(r->parser, wf_buf_text(text), (int)text->len, is_last) == XML_STATUS_OK)
        return WF_OK;
    if (!r->has_root && XML_GetErrorCode(r->parser) == XML_ERROR_NO_ELEMENTS)
        return WF_OK; /* an empty file */
    unsigned long line = XML_GetCurrentLineNumber(r->parser);
    if (r->refusal)
        return wf_fail(err, WF_EINVAL, "line %lu: %s", line, r->refusal);
    return wf_fail(err, WF_EINVAL, "line %lu: invalid XML: %s", line,
                   XML_ErrorString(XML_GetErrorCode(r->parser)));
}

/* Expat decodes UTF-16 itself, which scrubbing would spoil. */
static bool is_utf16(const wf_buf *start)
{
    return start->len >= 2 && (!start->ptr[0] || !start->ptr[1] || wf_starts_with(start->ptr, "\xff\xfe") ||
                               wf_starts_with(start->ptr, "\xfe\xff"));
}

static int read_block(wf_buf *unread, bool *is_last, int fd, wf_error *err)
{
    char *room = wf_buf_reserve(unread, BLOCK);
    if (!room)
        return wf_fail_memory(err);
    ssize_t count = TEMP_FAILURE_RETRY(read(fd, room, BLOCK));
    if (count < 0)
        return wf_fail_errno(err, "read it");
    wf_buf_resize(unread, unread->len + (size_t)count);
    *is_last = count == 0;
    return WF_OK;
}

static int feed(reader *r, int fd, wf_error *err)
{
    WF_AUTO_BUF wf_buf unread = {0};
    bool is_last = false;
    WF_TRY(read_block(&unread, &is_last, fd, err));
    for (bool scrubs = !is_utf16(&unread);;) {
        WF_AUTO_BUF wf_buf scrubbed = {0};
        size_t taken =
            scrubs ? wf_xml_scrub(&scrubbed, (wf_span){unread.ptr, unread.len}, is_last) : unread.len;
        WF_TRY(parse(r, scrubs ? &scrubbed : &unread, is_last, err));
        if (is_last)
            return WF_OK;
        wf_buf_drop(&unread, taken);
        WF_TRY(wf_stop_fail(r->options->stop, err));
        WF_TRY(read_block(&unread, &is_last, fd, err));
    }
}

int wf_junit_read(int fd, const wf_junit_options *options, wf_error *err)
{
    /* Scrubbed text is UTF-8, whatever the report declares. */
    reader r = {XML_ParserCreate("UTF-8"), options};
    if (!r.parser)
        return wf_fail_memory(err);
    XML_SetUserData(r.parser, &r);
    XML_SetElementHandler(r.parser, start, end);
    XML_SetCharacterDataHandler(r.parser, characters);
    int status = feed(&r, fd, err);
    while (r.suite_count) /* of a report that is cut short */
        close_suite(&r);
    XML_ParserFree(r.parser);
    wf_buf_free(&r.text);
    wf_arena_free(&r.arena);
    return status == WF_OK && r.out_of_memory ? wf_fail_memory(err) : status;
}
