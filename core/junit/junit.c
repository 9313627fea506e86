#include "junit/junit.h"

#include "failure/finder.h"
#include "junit/scrub.h"
#include "junit/suite.h"

#include <errno.h>
#include <expat.h>
#include <unistd.h>

enum {
    BLOCK = 65536,
    MAX_MESSAGE = 600,
    SUMMARY_BYTES = 290,
    MAX_NESTING = 100,
    MAX_LINE = 4096,
    TAIL_LINES = 20
};

typedef struct junit_reader {
    XML_Parser parser;
    const wf_junit_options *options;
    wf_suite suites[MAX_NESTING]; /* the open ones, from the root in */
    size_t suite_count;
    wf_arena arena; /* of the open test */
    wf_listing listing;
    wf_buf text;               /* of the open failure, or of the output's current line */
    wf_failure_finder *finder; /* NULL until a test's output is read */
    uint64_t output_lines;     /* that it has got of the open test */
    int output_depth;          /* of the <system-out> or <system-err> that is being read, or 0 */
    bool is_ctests; /* the open test has failed under CTest, which gives no message of the test's */
    int depth;      /* how many elements are open */
    int test_depth, failure_depth; /* the depths of the open test and the open failure, or 0 */
    bool has_root, out_of_memory;
    bool may_be_unrunnable;  /* the open test is one that CTest did not run */
    bool has_decimal_points; /* in the numbers so far */
    const char *refusal;     /* why we have stopped the parser, or NULL */
} junit_reader;

static const char *attribute(const XML_Char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (wf_streq(attributes[0], name))
            return attributes[1];
    return "";
}

/* Returns the decimal mark of a number. Tools write numbers in their locale: "1,200.5", "1.200,5", "1 200,5"
 * and "0,160". A lone comma, as in "1,200", groups thousands if the report has had a decimal point and three
 * digits follow. */
static char decimal_mark(const junit_reader *reader, const char *text)
{
    const char *comma = strrchr(text, ',');
    const char *point = strrchr(text, '.');
    if (!comma || (point && point > comma) || comma != strchr(text, ','))
        return '.';
    bool may_group = !point && *text != '0' && comma - text <= 3 && strspn(comma + 1, "0123456789") == 3;
    return may_group && reader->has_decimal_points ? '.' : ',';
}

/* Reads an attribute as a positive number. Returns 0 if it is anything else. */
static double number_attribute(junit_reader *reader, const XML_Char **attributes, const char *name)
{
    const char *text = attribute(attributes, name);
    char mark = decimal_mark(reader, text);
    char plain[WF_NUMBER_SIZE * 2];
    size_t length = 0;
    for (const char *c = text; *c && length < sizeof plain; c++) {
        bool groups_digits = strchr(",.' ", *c) || (*c & 0x80); /* the latter: no-break spaces */
        if (*c == mark)
            plain[length++] = '.';
        else if (!groups_digits)
            plain[length++] = *c;
    }
    if (mark == '.' && strchr(text, '.'))
        reader->has_decimal_points = true;
    double number;
    if (wf_parse_decimal((wf_span){plain, length}, &number) && number > 0)
        return number;
    return 0;
}

static void open_suite(junit_reader *reader, const XML_Char **attributes)
{
    wf_suite *parent = reader->suite_count ? &reader->suites[reader->suite_count - 1] : NULL;
    wf_failure_counts counted = {.failures = number_attribute(reader, attributes, "failures"),
                                 .errors = number_attribute(reader, attributes, "errors")};
    reader->suites[reader->suite_count++] =
        (wf_suite){.options = reader->options, .parent = parent, .counted = counted};
    number_attribute(reader, attributes, "time"); /* only for its decimal mark */
}

static void close_suite(junit_reader *reader)
{
    reader->suite_count--;
    if (!wf_suite_close(&reader->suites[reader->suite_count]))
        reader->out_of_memory = true;
}

static const char *without_colours(junit_reader *reader, const char *text)
{
    WF_AUTO_BUF wf_buf plain = {0};
    wf_strip_colour_codes(&plain, text);
    return wf_buf_keep(&plain, &reader->arena);
}

static wf_test_result result_of(const char *status)
{
    if (wf_word_in(status, "fail failed failure error"))
        return WF_TEST_FAILED;
    if (wf_word_in(status, "notrun disabled skipped"))
        return WF_TEST_SKIPPED;
    return WF_TEST_PASSED;
}

static void open_test(junit_reader *reader, const XML_Char **attributes, const char *name)
{
    const char *status = attribute(attributes, "status");
    reader->test_depth = reader->depth;
    wf_test test = {.name = without_colours(reader, name),
                    .class_name = without_colours(reader, attribute(attributes, "classname")),
                    .file = wf_strdup(&reader->arena, attribute(attributes, "file")),
                    .message = "",
                    .seconds = number_attribute(reader, attributes, "time"),
                    .result = result_of(status)};
    reader->listing =
        (wf_listing){.test = test, .line = wf_strdup(&reader->arena, attribute(attributes, "line"))};
    reader->is_ctests = wf_streq(status, "fail");
    /* GoogleTest, which alone has `result`, says "notrun" of a disabled test. */
    reader->may_be_unrunnable = wf_streq(status, "notrun") && !*attribute(attributes, "result");
}

/* Starts to read a test's output, if the test has failed without a message of its own. */
static void open_output(junit_reader *reader)
{
    const wf_test *test = &reader->listing.test;
    wf_error ignored; /* the test has failed all the same */
    if (test->result != WF_TEST_FAILED || (*test->message && !reader->is_ctests))
        return;
    if (reader->finder || wf_failure_finder_new(&reader->finder, &ignored) == 0)
        reader->output_depth = reader->depth;
}

static void end_output_line(junit_reader *reader)
{
    WF_AUTO_BUF wf_buf plain = {0};
    wf_strip_colour_codes(&plain, wf_buf_text(&reader->text));
    reader->output_lines++;
    wf_failure_finder_add(reader->finder, (wf_span){wf_buf_text(&plain), plain.len}, reader->output_lines,
                          WF_LINE_OUTPUT);
    wf_buf_resize(&reader->text, 0);
}

static void add_output(junit_reader *reader, wf_span text)
{
    const char *end = text.ptr + text.len;
    for (wf_span piece; wf_split(&text, '\n', &piece);) {
        wf_buf *line = &reader->text;
        wf_buf_add(line, piece.ptr, piece.len);
        if (line->len > 2 * (size_t)MAX_LINE) {
            wf_buf_drop(line,
                        (size_t)(wf_failure_last_state((wf_span){line->ptr, line->len}).ptr - line->ptr));
            wf_buf_resize(line, WF_MIN(line->len, (size_t)MAX_LINE));
        }
        if (piece.ptr + piece.len < end)
            end_output_line(reader);
    }
}

/* Appends an excerpt's lines. While they have more than `room` bytes, leaves out the unmarked ones between
 * the first third and the last three. */
static void add_excerpt(wf_buf *message, const wf_value *excerpt, size_t room)
{
    const size_t separator = strlen(" | "); /* as the summary joins them */
    size_t count = wf_value_count(excerpt);
    size_t size = message->len;
    WF_EACH(line, excerpt)
        size += separator + strlen(wf_text_at(line->value, "text"));
    for (size_t i = 0; i < count; i++) {
        const wf_value *line = wf_value_at(excerpt, i);
        const char *text = wf_text_at(line, "text");
        bool is_in_middle = message->len + strlen(text) > room / 3 && i + 3 < count;
        if (size > room && is_in_middle && !wf_flag_at(line, "marked"))
            size -= separator + strlen(text);
        else
            wf_buf_printf(message, "\n%s", text);
    }
}

/* Completes the open test's message with the lines of its output that explain the failure. */
static void take_message_from_output(junit_reader *reader)
{
    wf_test *test = &reader->listing.test;
    WF_AUTO_BUF wf_buf message = {0};
    bool is_partial;
    const wf_value *excerpt = wf_failure_finder_finish(&is_partial, &reader->arena, reader->finder,
                                                       (wf_excerpt_options){.tail_lines = TAIL_LINES});
    if (!wf_streq(test->message, "Failed")) /* unlike "Timeout", that adds nothing */
        wf_buf_puts(&message, test->message);
    /* The end of a tail is the likeliest cause, so it must fit in what the summary shows of a message. */
    const wf_value *last = wf_value_at(excerpt, wf_value_count(excerpt) - 1);
    bool has_tail = (uint64_t)wf_number_at(last, "log_line") == reader->output_lines;
    add_excerpt(&message, excerpt, has_tail ? SUMMARY_BYTES : MAX_MESSAGE);
    test->message =
        wf_excerpt(&reader->arena, wf_trim(wf_span_of(wf_buf_keep(&message, &reader->arena))), MAX_MESSAGE);
    reader->output_lines = 0;
}

static void close_test(junit_reader *reader)
{
    if (reader->output_lines)
        take_message_from_output(reader);
    wf_failure_counts *failures = &reader->listing.failures;
    if (reader->listing.test.result == WF_TEST_FAILED && failures->failures + failures->errors < 1)
        failures->failures = 1; /* only its status says so */
    wf_suite_add(&reader->suites[reader->suite_count - 1], &reader->listing);
    if (reader->arena.failed)
        reader->out_of_memory = true;
    reader->test_depth = 0;
    wf_arena_free(&reader->arena);
}

/* Gives the open test this message, unless it has one. */
static void set_message(junit_reader *reader, const char *message)
{
    wf_test *test = &reader->listing.test;
    if (!*test->message)
        test->message =
            wf_excerpt(&reader->arena, wf_trim(wf_span_of(without_colours(reader, message))), MAX_MESSAGE);
}

static void count_failure(junit_reader *reader, const char *element, wf_test_result result)
{
    reader->listing.test.result = WF_MAX(reader->listing.test.result, result);
    if (wf_word_in(element, "error flakyError"))
        reader->listing.failures.errors++;
    else
        reader->listing.failures.failures++;
}

static void mark_skipped(junit_reader *reader, const char *message)
{
    wf_test *test = &reader->listing.test;
    /* CTest calls a test skipped also when its program or fixture is missing. */
    if (reader->may_be_unrunnable && !wf_starts_with(message, "SKIP_") && !wf_streq(message, "Disabled")) {
        test->result = WF_TEST_FAILED;
        set_message(reader, message);
    } else {
        test->result = WF_MAX(test->result, WF_TEST_SKIPPED);
        set_message(reader, "");
    }
}

static void refuse(junit_reader *reader, const char *reason)
{
    reader->refusal = reason;
    XML_StopParser(reader->parser, XML_FALSE);
}

static void on_start_tag(void *user, const XML_Char *element, const XML_Char **attributes)
{
    junit_reader *reader = user;
    const char *message = attribute(attributes, "message");
    bool is_suite = wf_word_in(element, "testsuites testsuite");
    reader->has_root = true;
    reader->depth++;
    if (reader->depth > MAX_NESTING) {
        refuse(reader, "the elements are nested too deeply");
    } else if (is_suite) {
        open_suite(reader, attributes);
    } else if (reader->depth == 1) {
        refuse(reader, "this is no JUnit report: it must start with <testsuites> or <testsuite>");
    } else if (wf_streq(element, "testcase") && !reader->test_depth) {
        open_test(reader, attributes, attribute(attributes, "name"));
    } else if (wf_word_in(element, "failure error")) {
        if (!reader->test_depth)
            open_test(reader, attributes, WF_OUTSIDE_TESTS);
        count_failure(reader, element, WF_TEST_FAILED);
        reader->failure_depth = reader->depth;
        set_message(reader, message);
    } else if (reader->test_depth && wf_streq(element, "skipped")) {
        mark_skipped(reader, message);
    } else if (reader->test_depth && wf_word_in(element, "flakyFailure flakyError rerun")) {
        count_failure(reader, element, WF_TEST_FLAKY);
    } else if (reader->test_depth && !reader->failure_depth && wf_word_in(element, "system-out system-err")) {
        open_output(reader);
    }
}

static void on_text(void *user, const XML_Char *text, int length)
{
    junit_reader *reader = user;
    if (reader->output_depth)
        add_output(reader, (wf_span){text, (size_t)length});
    else if (reader->failure_depth && reader->text.len < BLOCK)
        wf_buf_add(&reader->text, text, (size_t)length);
}

static void on_end_tag(void *user, const XML_Char *element)
{
    junit_reader *reader = user;
    if (reader->refusal) /* expat still ends an empty element at whose start it was stopped */
        return;
    if (reader->depth == reader->failure_depth) {
        set_message(reader, wf_buf_text(&reader->text));
        wf_buf_free(&reader->text);
        reader->failure_depth = 0;
    }
    if (reader->depth == reader->output_depth) {
        if (reader->text.len)
            end_output_line(reader);
        reader->output_depth = 0;
    }
    if (reader->depth == reader->test_depth)
        close_test(reader);
    reader->depth--;
    if (wf_word_in(element, "testsuites testsuite"))
        close_suite(reader);
}

static int parse(junit_reader *reader, const wf_buf *text, bool is_last, wf_error *err)
{
    WF_TRY(wf_buf_check(text, err));
    if (XML_Parse(reader->parser, wf_buf_text(text), (int)text->len, is_last) == XML_STATUS_OK)
        return WF_OK;
    if (!reader->has_root && XML_GetErrorCode(reader->parser) == XML_ERROR_NO_ELEMENTS)
        return WF_OK; /* an empty file */
    unsigned long line = XML_GetCurrentLineNumber(reader->parser);
    if (reader->refusal)
        return wf_fail(err, WF_EINVAL, "line %lu: %s", line, reader->refusal);
    return wf_fail(err, WF_EINVAL, "line %lu: invalid XML: %s", line,
                   XML_ErrorString(XML_GetErrorCode(reader->parser)));
}

/* Returns whether a report that starts with these bytes is in UTF-16. Expat decodes that itself, and
 * scrubbing would corrupt it. */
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

/* Passes the whole file to the parser, a block at a time. */
static int feed(junit_reader *reader, int fd, wf_error *err)
{
    WF_AUTO_BUF wf_buf unread = {0};
    bool is_last = false;
    WF_TRY(read_block(&unread, &is_last, fd, err));
    bool scrubs = !is_utf16(&unread);
    for (;;) {
        WF_AUTO_BUF wf_buf scrubbed = {0};
        size_t taken = unread.len;
        if (scrubs)
            taken = wf_xml_scrub(&scrubbed, (wf_span){unread.ptr, unread.len}, is_last);
        WF_TRY(parse(reader, scrubs ? &scrubbed : &unread, is_last, err));
        if (is_last)
            return WF_OK;
        wf_buf_drop(&unread, taken);
        WF_TRY(wf_stop_fail(reader->options->stop, err));
        WF_TRY(read_block(&unread, &is_last, fd, err));
    }
}

int wf_junit_read(int fd, const wf_junit_options *options, wf_error *err)
{
    /* Scrubbed text is UTF-8, whatever the report declares. */
    junit_reader reader = {.parser = XML_ParserCreate("UTF-8"), .options = options};
    if (!reader.parser)
        return wf_fail_memory(err);
    XML_SetUserData(reader.parser, &reader);
    XML_SetElementHandler(reader.parser, on_start_tag, on_end_tag);
    XML_SetCharacterDataHandler(reader.parser, on_text);
    int status = feed(&reader, fd, err);
    while (reader.suite_count) /* of a report that is cut short */
        close_suite(&reader);
    XML_ParserFree(reader.parser);
    wf_failure_finder_free(reader.finder);
    wf_buf_free(&reader.text);
    wf_arena_free(&reader.arena);
    if (status == WF_OK && reader.out_of_memory)
        return wf_fail_memory(err);
    return status;
}
