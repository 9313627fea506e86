/* The problem matchers that a job has, and the commands that add and remove them. */
#include "job/matchers.h"

#include "base/json.h"
#include "job/internal.h"

enum { MAX_FILE = 1 << 20 };

/* Finds or compiles a matcher, under the lock. One that is added again and again takes its memory once. */
static int find_or_compile(wf_matcher **out, wf_matchers *matchers, const wf_value *document, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *text = wf_json_text(&scratch, document, 0);
    WF_TRY(wf_arena_check(&scratch, err));
    for (size_t i = 0; i < matchers->compiled_count; i++) {
        *out = matchers->compiled[i];
        if (wf_streq((*out)->text, text))
            return WF_OK;
    }
    if (matchers->compiled_count == WF_MAX_MATCHERS)
        return wf_fail(err, WF_EINVAL, "a job may add at most %d different matchers", WF_MAX_MATCHERS);
    wf_arena *arena = &matchers->arena;
    wf_matcher *matcher = WF_NEW(arena, wf_matcher);
    if (!matcher)
        return wf_fail_memory(err);
    matchers->compiled[matchers->compiled_count++] = matcher;
    WF_TRY(wf_matcher_compile(matcher, arena, wf_ignoring_case(arena, wf_value_copy(arena, document)), err));
    matcher->text = wf_strdup(arena, text);
    *out = matcher;
    return wf_arena_check(arena, err);
}

static bool has_owner(wf_matcher *const *list, size_t count, const char *owner)
{
    for (size_t i = 0; i < count; i++)
        if (wf_equal_folded(list[i]->owner, owner))
            return true;
    return false;
}

/* Does wf_job_add_matchers under the lock. An error leaves the active ones as they were. */
static int add_matchers(wf_job_run *job, const wf_value *documents, wf_error *err)
{
    wf_matchers *matchers = &job->matchers;
    wf_matcher *list[WF_MAX_MATCHERS]; /* they all differ, and so they fit */
    size_t count = 0;
    WF_EACH(document, documents) {
        wf_matcher *matcher;
        int status = find_or_compile(&matcher, matchers, document->value, err);
        if (status == WF_EUNSUPPORTED) {
            wf_job_warn_routinely(job, "%s; so it makes no annotations here", err->message);
            continue;
        }
        WF_TRY(status);
        if (has_owner(list, count, matcher->owner))
            return wf_fail(err, WF_EINVAL, "two matchers have the owner '%s'", matcher->owner);
        list[count++] = matcher;
    }
    size_t added = count;
    for (size_t i = 0; i < matchers->active_count; i++) {
        if (!has_owner(list, added, matchers->active[i]->owner))
            list[count++] = matchers->active[i];
    }
    memcpy((void *)matchers->active, (void *)list, count * sizeof(wf_matcher *));
    matchers->active_count = count;
    matchers->changes++;
    return WF_OK;
}

int wf_job_add_matchers(wf_job_run *job, const wf_value *documents, wf_error *err)
{
    pthread_mutex_lock(&job->matchers.lock);
    int status = add_matchers(job, documents, err);
    pthread_mutex_unlock(&job->matchers.lock);
    return status;
}

static void remove_owner(wf_matchers *matchers, const char *owner)
{
    size_t count = 0;
    pthread_mutex_lock(&matchers->lock);
    for (size_t i = 0; i < matchers->active_count; i++) {
        if (!wf_equal_folded(matchers->active[i]->owner, owner))
            matchers->active[count++] = matchers->active[i];
    }
    matchers->active_count = count;
    matchers->changes++;
    pthread_mutex_unlock(&matchers->lock);
}

const wf_value *wf_job_list_matchers(wf_arena *arena, wf_job_run *job)
{
    wf_matchers *matchers = &job->matchers;
    pthread_mutex_lock(&matchers->lock);
    wf_value *documents = matchers->active_count ? wf_array(arena) : NULL;
    for (size_t i = 0; i < matchers->active_count; i++)
        wf_push(arena, documents, matchers->active[i]->document);
    pthread_mutex_unlock(&matchers->lock);
    return documents;
}

/* Reads the list of matchers in a file that a step has named. It is NULL if the file has none. */
static int read_file(const wf_value **out, wf_arena *arena, const wf_job_run *job, const char *file,
                     wf_error *err)
{
    WF_AUTO_BUF wf_buf text = {0};
    const wf_fs *fs = &job->place->fs;
    const char *path = wf_path_resolve(arena, job->workspace, wf_job_printed_path(arena, job, file));
    const wf_value *document = NULL;
    struct stat info;
    if (wf_fs_stat(fs, path, true, &info) == 0 && !S_ISREG(info.st_mode)) /* a pipe would block */
        return wf_fail(err, WF_EINVAL, "it is not a regular file");
    WF_TRY(wf_fs_read(&text, fs, path, MAX_FILE, err));
    WF_TRY(wf_decode_text(&text, err));
    wf_span json = wf_trim((wf_span){wf_buf_text(&text), text.len});
    if (json.len)
        WF_TRY(wf_json_parse(&document, arena, (wf_span){text.ptr, text.len}, WF_JSON_LENIENT, err));
    *out = wf_value_get(document, "problemMatcher");
    if ((wf_kind_of(document) != WF_NULL && document->kind != WF_OBJECT) ||
        (wf_kind_of(*out) != WF_NULL && (*out)->kind != WF_ARRAY))
        return wf_fail(err, WF_EINVAL, "it must be an object with the list 'problemMatcher'");
    return WF_OK;
}

void wf_step_add_matcher_file(wf_step_run *run, const char *file)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_value *documents;
    wf_error err;
    if (!*file)
        wf_step_annotate(run, "warning", "add-matcher needs a file", NULL);
    else if (read_file(&documents, &scratch, run->job, file, &err) < 0 ||
             wf_job_add_matchers(run->job, documents, &err) < 0)
        wf_step_fail(run, "add-matcher %s: %s", file, err.message);
}

void wf_step_remove_matchers(wf_step_run *run, const char *owner, const char *file)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_value *documents = NULL;
    wf_error err;
    if (!*owner == !*file)
        wf_step_annotate(run, "warning", "remove-matcher needs either an owner or a file", NULL);
    else if (*owner)
        remove_owner(&run->job->matchers, owner);
    else if (read_file(&documents, &scratch, run->job, file, &err) < 0)
        wf_step_fail(run, "remove-matcher %s: %s", file, err.message);
    WF_EACH(document, documents)
        remove_owner(&run->job->matchers, wf_text_at(document->value, "owner"));
}

void wf_matchers_free(wf_matchers *matchers)
{
    for (size_t i = 0; i < matchers->compiled_count; i++)
        wf_matcher_free(matchers->compiled[i]);
    wf_arena_free(&matchers->arena);
}
