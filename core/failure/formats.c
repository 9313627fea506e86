#include "failure/formats.h"

#include "base/error.h"

#define BLANK "\\s*$"
#define UNINDENTED "\\S"
/* A frame of a JavaScript stack that is in a dependency or in Node.js itself. */
#define FOREIGN_FRAME "\\s+(?:at|❯) .*(?:node_modules|node:|<anonymous>\\)$)"
#define EXCEPTION "(?:[\\w.]*\\.)?(?:[A-Z]\\w*)?(?:Error|Exception)(?: \\[\\w+\\])?(?:: |$)"
/* FILE:LINE[:COLUMN]. Several formats try it on every line, so it gives up early and never backtracks. */
#define PLACE "(?=[^:]*+:\\d)[^\\s:]++(?: [^\\s:]++)*+:\\d++(?::\\d++)?+: "
#define CARGO_RESULT "ok$|FAILED$|test .* \\.\\.\\. |test result: "
#define CHANGE_OR_FRAME "\\s*(?:[-+]|at |❯ )"

const char wf_line_label_pattern[] = "\\[[^\\]]{1,200}\\] |\\d+: |[@\\w/.-]+[: ][\\w:-]+: ";

/* clang-format off */
const char wf_complaint_pattern[] =
    /* Not indented, in columns, a count of results, or a tool's remark on what it has reported */
    "(?!\\s|.*(?:\\S {3,}\\S|\\t|\\|)|(?i:.*\\b\\d+ (?:fail|pass|error|problem|warning|tests?\\b))|FAIL(?:ED)?(?:$| \\()|"
    "(?:.*: )?(?:note|warning|help): |g?make\\S*: (?:Entering|Leaving|Target|\\*\\*\\*)|failures:|Errors while running CTest|"
    "Use \"--rerun-failed|Some errors have|For more information|(?:#|ℹ) )"
    /* A program's name before its message, or a word of complaint */
    "(?:[a-z./][\\w./+-]*: [^%]*$|(?i:.*(?<![\\w/.-])(?:error|fatal|fail(?:ed|s|ure)?|cannot|can't|could not|couldn't|unable|"
    "not found|no such|denied|refused|invalid|missing|(?:un)?expected|mismatch|differs?|timed out|aborted|killed|"
    "must|below|exceeds|out of date)(?![\\w/-]|\\.\\w)))";

const wf_failure_format wf_failure_formats[] = {
    /* pytest */
    {WF_FOUND_TEST, "_(?=.{39})_* (?!_ |coverage: |summary )\\S.* _+$", "_+ (?!_ ).* _+$|={3,} |-{3,} ",
     "E |> |\\S+:\\d+: (?:\\w+$|in )|\\[XPASS|" EXCEPTION, 7, .confirms = "E |\\S+:\\d+: \\w|\\[XPASS|Traceback |" EXCEPTION,
     .prefers = "E +(?:assert |[\\w.]+: )|\\S+:\\d+: \\w+$"},
    {WF_FOUND_TEST_NAME, "\\S+\\.py:\\d+: (?:assert |(?=.*: )" EXCEPTION ")"},
    {WF_FOUND_TEST_NAME, "(?:FAILED|ERROR) \\S+\\.py(?:::|$| - )"},

    /* unittest */
    {WF_FOUND_TEST, "(?:FAIL|ERROR): \\S+ \\([\\w.]+\\)", "={70}|Ran \\d+ test", "(?!-{70}|Traceback| {4})", 7,
     .prefers = "[\\w.]+(?::|$)", .is_only_mention = true},

    /* CTest */
    {WF_FOUND_TEST, " *(?:\\d+/\\d+ )?Test +#\\d+: .*\\*\\*\\*(?:Failed|Exception|Timeout|Not Run \\s)",
     " +Start +\\d+: | *(?:\\d+/\\d+ )?Test +#\\d+: |\\d+% tests passed", NULL, 3,
     .grows = true, .wraps = true},
    {WF_FOUND_TEST_NAME, "\\t *\\d+ - .* \\((?!Skipped|Disabled)[A-Z][\\w ]+\\)(?: .*)?$"},

    /* GoogleTest, Catch2, doctest and Unity; Automake's harness and TAP */
    {WF_FOUND_TEST, "(?:\\S+:\\d+|unknown file): Failure$", "\\[[ A-Z=-]{10}\\] |" BLANK, NULL, 6},
    {WF_FOUND_TEST_NAME, "\\[  FAILED  \\] .* \\(\\d+ ms\\)$"},
    {WF_FOUND_TEST, "\\S+:\\d+: (?:FAILED:|(?:FATAL )?ERROR: )", BLANK, NULL, 5},
    {WF_FOUND_TEST, "\\S+:\\d+:\\w+:FAIL"},
    {WF_FOUND_TEST_NAME, "(?:FAIL|XPASS): \\S+$"},
    {WF_FOUND_TEST, " *not ok \\d+(?!.*# (?i:todo))", "[^\\s#]|\\s+(?:\\.\\.\\.$|stack: )",
     "(?!\\s+(?:---$|(?:duration_ms|type|failureType|code|name|operator): ))", 6, .grows = true},

    /* cargo test and rustc */
    {WF_FOUND_TEST, "---- .* stdout ----$", "---- .* stdout ----$|failures:$", NULL, 5,
     .grows = true, .wraps = true},
    {WF_FOUND_TEST, "thread '.*' (?:\\(\\d+\\) )?panicked at ", "stack backtrace:|note: run with|" CARGO_RESULT "|" BLANK, NULL, 6,
     .prelude = WF_OF_CARGO},
    {WF_FOUND_TEST_NAME, "test .* \\.\\.\\. FAILED$"},
    /* With --nocapture, a test's output comes before its result: after its name if there is one thread. */
    {WF_FOUND_EXPECTED, "test \\K\\S+(?= - should panic \\.\\.\\. ok$)"},
    {WF_FOUND_PRELUDE, "test \\S+ (?:- should panic )?\\.\\.\\. (?!ok$|ignored|bench:)", CARGO_RESULT, NULL, 5,
     .keeps_last = true, .wraps = true, .prelude = WF_OF_CARGO},
    {WF_FOUND_PRELUDE_END, "ok$", .prelude = WF_OF_CARGO},
    {WF_FOUND_TEST, "FAILED$", .prelude = WF_OF_CARGO, .needs_prelude = true},
    {WF_FOUND_ERROR, "Error: (?:\".*\"|\\w+\\(.*\\)|\\w+ \\{ .* \\})$", .may_pass = true}, /* a Result's */
    {WF_FOUND_ERROR, "error: failed to run custom build command "},
    {WF_FOUND_ERROR, "  --- stderr$", UNINDENTED, NULL, 6, .grows = true},
    {WF_FOUND_ERROR, "error\\[E\\d+\\]: ", "[^\\s\\d.]|" BLANK, "(?!\\s*\\|$)", 4},
    {WF_FOUND_ERROR, "error: ", "(?! +--> | *\\d* \\|)", "(?!\\s*\\|$)", 4, .confirms = " +--> "},

    /* Go. With -v, a test's messages come before its result. */
    {WF_FOUND_TEST, " *--- FAIL: ", UNINDENTED "| +--- ", NULL, 8, .prelude = WF_OF_GO, .is_only_mention = true},
    {WF_FOUND_PRELUDE, " {4,}\\S+\\.go:\\d+: ", "(?! {8})", NULL, 8, .prelude = WF_OF_GO},
    {WF_FOUND_PRELUDE_END, "--- (?:PASS|SKIP): ", .prelude = WF_OF_GO},
    {WF_FOUND_TEST, "panic: |fatal error: (?:all goroutines|concurrent map|stack overflow)|WARNING: DATA RACE$",
     "FAIL\\s|exit status |={18}$", "\\s+(?!\\S*/src/(?:testing|runtime|time)/)\\S+\\.go:\\d+", 3},
    {WF_FOUND_ERROR, "(?:vet: )?\\S+\\.go:\\d+:\\d+: ", "(?!\\t)", NULL, 2},

    /* Node.js's spec reporter, Jest, Vitest and Mocha */
    {WF_FOUND_TEST, " *✖ .* \\([\\d.]+ms\\)$", UNINDENTED "| +(?:✔|✖|▶|﹣|ℹ|⚠) ",
     "(?!" FOREIGN_FRAME "|.*<anonymous>\\) \\{$|\\s+(?:(?:generatedMessage|code|operator|diff): |\\}$))", 10,
     .confirms = "\\s+\\S", .prefers = CHANGE_OR_FRAME, .is_only_mention = true},
    {WF_FOUND_TEST, "  ● (?!Console$)", UNINDENTED "|  ●",
     "(?!" FOREIGN_FRAME "|\\s+(?:\\d+ )?\\|)", 10, .prefers = CHANGE_OR_FRAME,
     .is_only_mention = true},
    {WF_FOUND_TEST, " FAIL  .*(?: > | \\[ )", "⎯", "(?!" FOREIGN_FRAME "|\\s+\\d*\\|)", 10, .prefers = CHANGE_OR_FRAME,
     .is_only_mention = true},
    {WF_FOUND_TEST, "  \\d+\\) \\S", "  \\S|-{5}|={5}|npm |\\s+at .*node:", "(?!" FOREIGN_FRAME ")", 10,
     .confirms = " {5,}\\w*Error\\b", .prefers = CHANGE_OR_FRAME},

    /* Maven's Surefire, and Gradle */
    {WF_FOUND_TEST, "\\[ERROR\\] (?!Tests run).* <<< (?:FAILURE|ERROR)!", "\\[|" BLANK, "(?!\\s+at (?:org\\.junit|java))", 3},
    {WF_FOUND_TEST, "\\S+ > .* FAILED$", UNINDENTED "|" BLANK, NULL, 3},
    {WF_FOUND_ERROR, "\\[ERROR\\] \\S+:\\[\\d+,\\d+\\] "},

    /* tsc and ESLint */
    {WF_FOUND_ERROR, "\\S+(?:\\(\\d+,\\d+\\):|:\\d+:\\d+ -) error \\w+: ", "(?!  )", NULL, 2},
    {WF_FOUND_PRELUDE, "/\\S+\\.(?:[cm]?[jt]sx?|vue)$", .prelude = WF_OF_ESLINT},
    {WF_FOUND_ERROR, " +\\d+:\\d+ +error  ", .prelude = WF_OF_ESLINT},

    /* gcc, clang, javac, mypy and others that follow GNU's convention; flake8; linkers; CMake; sanitizers */
    {WF_FOUND_ERROR, PLACE "(?:fatal )?error: ", "(?![ \\t])", " *\\d* \\| | +symbol: ", 2, .prelude = WF_OF_GCC},
    {WF_FOUND_PRELUDE, PLACE " +required from here$", .prelude = WF_OF_GCC},
    {WF_FOUND_PRELUDE_END, PLACE "warning: ", .prelude = WF_OF_GCC},
    {WF_FOUND_SUSPECT, "(?!/usr/|[^\\s:]*/include/c\\+\\+/)" PLACE "note: in instantiation of "},
    {WF_FOUND_ERROR, PLACE "runtime error: |SUMMARY: UndefinedBehaviorSanitizer", .may_pass = true},
    {WF_FOUND_ERROR, "\\S+\\.py:\\d+:\\d+: [A-Z]+\\d+ "},
    {WF_FOUND_ERROR, " *(?:= note: )?\\S+: (?:\\S+: )*(?:undefined reference to|multiple definition of|cannot find -l|"
                     "error: (?:undefined symbol|duplicate symbol|unable to find library))", "(?! *>>> )", NULL, 1},
    {WF_FOUND_ERROR, "CMake Error", UNINDENTED, NULL, 4},
    {WF_FOUND_ERROR, "(?:==\\d+==ERROR|WARNING): \\w+Sanitizer", BLANK, NULL, 4},
    {WF_FOUND_ERROR, "SUMMARY: \\w+Sanitizer"},
    {WF_FOUND_ERROR, "\\S+: \\S+:\\d+: .*Assertion .* failed\\.$"},

    /* Any program */
    {WF_FOUND_SUSPECT, "Traceback \\(most recent call last\\):$", "\\w[\\w.]*(?::|$)", "(?! +[~^]+$) ", 2,
     .keeps_last = true},
    {WF_FOUND_SUSPECT, "(?:Exception in thread \".*\" )?" EXCEPTION,
     "(?!\\s+at )", "(?!" FOREIGN_FRAME ")", 1},
    {WF_FOUND_SUSPECT, "(?:\\S+: )?(?:error|fatal|fatal error|ERROR|FATAL|E):\\s|\\[ERROR\\] (?!To see|Re-run|For more|\\[Help)\\S|(?:FAIL|FAILED)[: ] *[^\\s(]|"
                       "g?make(?:\\[\\d+\\])?: \\*\\*\\* (?!Waiting)|npm (?:ERR!|error) (?!A complete log)\\S|"
                       "\\S+: (?:line )?\\d+: .*(?:not found|No such file or directory|Permission denied|unbound variable)$|"
                       "\\S+: line \\d+: +\\d+ (?:Segmentation fault|Aborted|Killed)"},
    {WF_FOUND_IGNORED, "g?make(?:\\[\\d+\\])?: \\[.*\\] Error \\d+ \\(ignored\\)$"},
    {WF_FOUND_RETRY, "attempt \\d+ of \\d+ failed; trying again$"},
};
/* clang-format on */

const size_t wf_failure_format_count = WF_COUNT(wf_failure_formats);
