/* Tells reports and coverage counts from build products. A machine loses the former before each attempt,
 * since a stale one would count as this attempt's. Losing a file that was a product only has it made again.
 */
#include "job/warm/internal.h"

#include <fnmatch.h>
#include <stdio.h>

/* The names that test and coverage tools write by themselves, wherever they are. */
#define TEST_OUTPUTS                                                                                          \
    "*.gcda *.gcov *.profraw *.lcov lcov.info .coverage .coverage.* coverage.xml coverage.out covcounters.* " \
    "jacoco*.exec luacov.stats.out TEST-*.xml junit*.xml"
/* Folders of other people's packages, whose files may have any name. */
#define PACKAGE_FOLDERS "node_modules site-packages vendor"
/* In an upload, these paths count as reports too. */
#define UPLOADED_REPORTS                                                                                      \
    "*.xml *.json *.log *.txt *.html *.md *.csv *.tap *.trx *.sarif *.info *report* *result* *cover* *log/* " \
    "*logs/*"
/* An upload with one of these is a build tree, whose tools need their files of all kinds. */
#define BUILD_PRODUCTS "*.o *.obj *.a *.rlib *.class CMakeCache.txt build.ninja"

static bool matches_any(const char *text, const char *patterns)
{
    char pattern[32];
    for (wf_span rest = wf_span_of(patterns), word; wf_split(&rest, ' ', &word);) {
        snprintf(pattern, sizeof pattern, "%.*s", (int)word.len, word.ptr);
        if (fnmatch(pattern, text, 0) == 0)
            return true;
    }
    return false;
}

static bool is_in_folder(const char *path, const char *names)
{
    for (wf_span rest = wf_span_of(path), part; wf_split(&rest, '/', &part);)
        for (wf_span others = wf_span_of(names), name; wf_split(&others, ' ', &name);)
            if (wf_span_equal(part, name))
                return true;
    return false;
}

bool wf_is_test_output(const char *path)
{
    bool is_output = matches_any(wf_path_name(path), TEST_OUTPUTS) || strstr(path, "/.nyc_output/");
    return is_output && !is_in_folder(path, PACKAGE_FOLDERS);
}

void wf_warm_note_report(wf_job_run *job, const char *path)
{
    const char *inside = wf_path_within(job->view.target, path);
    if (job->warm && inside && !wf_holds_secret(job->masker, wf_span_of(inside)))
        wf_warm_put(job->warm, job->warm->attempt.reports, inside, NULL);
}

/* The files of an upload, as far as they have been seen. */
typedef struct upload_survey {
    const wf_job_run *job;
    wf_arena arena;
    wf_value *reports;
    bool is_build_tree;
} upload_survey;

static int survey_file(const wf_glob_hit *hit, void *user, wf_error *err)
{
    upload_survey *survey = user;
    const char *path = wf_path_within(survey->job->workspace, hit->path);
    if (!path)
        path = wf_path_name(hit->path);
    if (matches_any(wf_path_name(path), BUILD_PRODUCTS))
        survey->is_build_tree = true;
    else if (S_ISREG(hit->info->st_mode) && matches_any(path, UPLOADED_REPORTS) &&
             !is_in_folder(path, PACKAGE_FOLDERS))
        wf_push(&survey->arena, survey->reports, wf_string_copy(&survey->arena, wf_span_of(hit->path)));
    return wf_arena_check(&survey->arena, err);
}

void wf_warm_note_uploaded_files(wf_job_run *job, const wf_glob *files)
{
    if (!job->warm)
        return;
    upload_survey survey = {.job = job};
    survey.reports = wf_array(&survey.arena);
    wf_error err;
    if (wf_glob_walk(files, survey_file, &survey, &err) < 0)
        wf_warm_spoil_machine(job->warm);
    WF_EACH(report, survey.reports) {
        if (!survey.is_build_tree)
            wf_warm_note_report(job, wf_value_text(report->value));
    }
    wf_arena_free(&survey.arena);
}
