/* Tells reports and coverage counts from build products. A machine loses the former before each attempt,
 * since a stale one would count as this attempt's. A file that was a product after all is mostly made
 * again. If it is not, or if a stale report was missed, the job restarts. */
#include "job/warm/internal.h"

#include <fnmatch.h>

/* The names that test and coverage tools write by themselves, wherever they are. */
static const char *const test_outputs[] = {
    "*.gcda",       "*.gcov",           "*.profraw",    "*.lcov",       "lcov.info",
    ".coverage",    ".coverage.*",      "coverage.xml", "coverage.out", "covcounters.*",
    "jacoco*.exec", "luacov.stats.out", "TEST-*.xml",   "junit*.xml",   NULL};
/* Folders of other people's packages, whose files may have any name. */
#define PACKAGE_FOLDERS "node_modules site-packages vendor"
/* In an upload, these paths count as reports too. */
static const char *const uploaded_reports[] = {
    "*.xml",   "*.json", "*.log",    "*.txt",    "*.html",  "*.md",   "*.csv",   "*.tap", "*.trx",
    "*.sarif", "*.info", "*report*", "*result*", "*cover*", "*log/*", "*logs/*", NULL};
/* An upload with one of these is a build tree, whose tools need their files of all kinds. */
static const char *const build_products[] = {"*.o",     "*.obj",          "*.a",         "*.rlib",
                                             "*.class", "CMakeCache.txt", "build.ninja", NULL};

static bool matches_any(const char *text, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns != NULL;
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
    bool is_output = matches_any(wf_path_name(path), test_outputs) || strstr(path, "/.nyc_output/");
    return is_output && !is_in_folder(path, PACKAGE_FOLDERS);
}

/* Gives the path from the job's folder, or NULL if there is none that may be stored. */
static const char *storable_path(wf_arena *arena, const wf_job_run *job, const char *path)
{
    if (!wf_path_within(job->view.target, path) || wf_holds_secret(job->masker, wf_span_of(path)))
        return NULL;
    return wf_warm_path_in_folder(arena, job, path);
}

void wf_warm_note_report(wf_job_run *job, const char *path)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *inside = job->warm ? storable_path(&arena, job, path) : NULL;
    if (inside)
        wf_warm_put(job->warm, job->warm->attempt.reports, inside, NULL);
}

bool wf_warm_has_file(const wf_job_run *job, const char *path)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    struct stat info;
    return lstat(wf_path_join(&arena, job->folder, path), &info) == 0;
}

const char *wf_warm_missing_report(wf_arena *arena, const wf_job_run *job)
{
    const wf_value *expected = wf_dig(job->warm->record, "machine.expected");
    const char *missing = NULL;
    WF_EACH(report, expected) {
        if (!missing && !wf_warm_has_file(job, report->key))
            missing = report->key;
    }
    const wf_value *made = missing ? wf_warm_made_reports(arena, job) : NULL;
    WF_EACH(report, made) { /* reports that are named by the time or a process's id never come again */
        if (!wf_find(expected, report->key))
            return NULL;
    }
    return missing;
}

/* An attempt may not come to the step that shows a file to be a report. */
const wf_value *wf_warm_known_reports(const wf_job_run *job, bool has_passed)
{
    wf_warm_job *warm = job->warm;
    wf_value *reports = wf_map(&warm->arena);
    wf_extend(&warm->arena, reports, warm->attempt.reports);
    WF_EACH(report, warm->earlier_reports) {
        if (!has_passed || wf_warm_has_file(job, report->key))
            wf_set(&warm->arena, reports, report->key, NULL);
    }
    return reports;
}

/* The files of an upload, as far as they have been seen. */
typedef struct upload_survey {
    const wf_job_run *job;
    wf_arena arena;
    wf_value *reports;
    const char *stale; /* one of those that is from an earlier attempt, or NULL */
    bool is_build_tree;
} upload_survey;

static int survey_file(const wf_glob_hit *hit, void *user, wf_error *err)
{
    upload_survey *survey = user;
    const char *path = wf_path_within(survey->job->workspace, hit->path);
    if (!path)
        path = wf_path_name(hit->path);
    if (matches_any(wf_path_name(path), build_products))
        survey->is_build_tree = true;
    if (!S_ISREG(hit->info->st_mode) || !matches_any(path, uploaded_reports) ||
        is_in_folder(path, PACKAGE_FOLDERS) || !storable_path(&survey->arena, survey->job, hit->path))
        return WF_OK;
    wf_push(&survey->arena, survey->reports, wf_string_copy(&survey->arena, wf_span_of(hit->path)));
    if (wf_nanoseconds(hit->info->st_ctim) < survey->job->warm->attempt.began)
        survey->stale = wf_strdup(&survey->arena, path);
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
    if (survey.stale && !survey.is_build_tree && job->warm->attempt.is_warm && !job->failed)
        wf_warm_abandon(job->warm, wf_format(&survey.arena, "it uploads %s, which an earlier attempt left",
                                             survey.stale));
    wf_arena_free(&survey.arena);
}
