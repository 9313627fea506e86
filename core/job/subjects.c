#include "job/subjects.h"

#include "base/json.h"
#include "job/internal.h"
#include "net/hashed_file.h"

enum { MAX_SUBJECTS = 500 };

static wf_value *subject_of(wf_arena *arena, const char *name, const char *digest, const char *kind)
{
    wf_value *subject = wf_object(arena);
    wf_set_text(arena, subject, "name", name);
    wf_set_text(arena, subject, "digest", digest);
    wf_set_text(arena, subject, "kind", kind);
    return subject;
}

/* Reads REFERENCE@sha256:HEX, or the same with sha384 or sha512. NULL for anything else. */
static const wf_value *read_image(wf_arena *arena, const char *text)
{
    static const struct {
        const char *start;
        size_t digits;
    } digests[] = {{"@sha256:", 64}, {"@sha384:", 96}, {"@sha512:", 128}};
    const char *at = strrchr(text, '@');
    for (size_t i = 0; at && at > text && i < WF_COUNT(digests); i++) {
        if (!wf_starts_with(at, digests[i].start))
            continue;
        const char *hex = at + strlen(digests[i].start);
        if (strlen(hex) == digests[i].digits && !hex[strspn(hex, "0123456789abcdefABCDEF")])
            return subject_of(arena, wf_strndup(arena, text, (size_t)(at - text)),
                              wf_lower_ascii(arena, wf_span_of(at + 1)), "oci");
    }
    return NULL;
}

static int read_file(const wf_value **out, wf_arena *arena, const wf_step_run *run, const char *given,
                     wf_error *err)
{
    const char *path = wf_path_resolve(arena, run->job->workspace, given);
    WF_AUTO_FD int fd = wf_fs_open(&run->job->place->fs, path, O_RDONLY | O_NONBLOCK);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return wf_fail_errno(err, "read %s", path);
    if (!S_ISREG(info.st_mode))
        return wf_fail(err, WF_EINVAL, "%s is no regular file", path);
    wf_hashed_file hashed_file;
    WF_TRY(wf_hashed_file_start(&hashed_file, fd, run->stop, err));
    wf_digest digest = wf_hashed_file_digest(&hashed_file);
    *out = subject_of(arena, wf_path_name(path), wf_format(arena, "sha256:%s", digest.hex), "file");
    return WF_OK;
}

static int read_line(const wf_value **out, wf_arena *arena, const wf_step_run *run, const char *line,
                     wf_error *err)
{
    if (strchr(line, '='))
        return wf_fail(err, WF_EINVAL, "an entry must have no '='");
    const char *mark = strstr(line, "://");
    if (!mark || memchr(line, '/', (size_t)(mark - line))) {
        *out = read_image(arena, line);
        return *out ? WF_OK : read_file(out, arena, run, line, err);
    }
    const char *scheme = wf_lower_ascii(arena, (wf_span){line, (size_t)(mark - line)});
    const char *rest = mark + strlen("://");
    if (wf_streq(scheme, "file"))
        return read_file(out, arena, run, rest, err);
    if (!wf_streq(scheme, "oci"))
        return wf_fail(err, WF_EINVAL, "the scheme must be file:// or oci://");
    *out = read_image(arena, rest);
    if (!*out)
        return wf_fail(err, WF_EINVAL, "an image needs its digest, as in oci://NAME@sha256:HEX");
    return WF_OK;
}

/* Adds a subject under the lock. */
static int add_subject(wf_subjects *subjects, const wf_value *subject, wf_error *err)
{
    const char *name = wf_text_at(subject, "name");
    const wf_value *earlier = wf_value_get(subjects->by_name, name);
    if (earlier && !wf_streq(wf_text_at(earlier, "digest"), wf_text_at(subject, "digest")))
        return wf_fail(err, WF_EINVAL, "'%s' was declared with another digest before", name);
    if (earlier)
        return WF_OK;
    if (wf_value_count(subjects->by_name) >= MAX_SUBJECTS)
        return wf_fail(err, WF_EINVAL, "a job may declare at most %d artifacts", MAX_SUBJECTS);
    if (!subjects->by_name)
        subjects->by_name = wf_map(&subjects->arena);
    subject = wf_value_copy(&subjects->arena, subject);
    wf_set(&subjects->arena, subjects->by_name, wf_text_at(subject, "name"), subject);
    return wf_arena_check(&subjects->arena, err);
}

int wf_step_declare_subjects(wf_step_run *run, wf_span text, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *declared = wf_array(&arena); /* one for each line; null for a comment */
    for (wf_span line; wf_split(&text, '\n', &line);) {
        const wf_value *subject = NULL;
        line = wf_trim(line);
        if (line.len && line.ptr[0] != '#' &&
            read_line(&subject, &arena, run, wf_strndup(&arena, line.ptr, line.len), err) < 0)
            return wf_wrap(err, "line %zu", wf_value_count(declared) + 1);
        wf_push(&arena, declared, subject);
    }
    WF_TRY(wf_arena_check(&arena, err));
    wf_subjects *subjects = &run->job->subjects;
    int status = WF_OK;
    pthread_mutex_lock(&subjects->lock);
    for (size_t i = 0; i < wf_value_count(declared) && status == WF_OK; i++) {
        const wf_value *subject = wf_value_at(declared, i);
        if (wf_kind_of(subject) == WF_OBJECT && add_subject(subjects, subject, err) < 0)
            status = wf_wrap(err, "line %zu", i + 1);
    }
    pthread_mutex_unlock(&subjects->lock);
    return status;
}

const char *wf_subjects_json(wf_arena *arena, wf_subjects *subjects)
{
    wf_value *names = wf_array(arena);
    wf_value *list = wf_array(arena);
    pthread_mutex_lock(&subjects->lock);
    WF_EACH(entry, subjects->by_name)
        wf_push(arena, names, wf_string(arena, entry->key));
    wf_sort_strings(names);
    WF_EACH(name, names)
        wf_push(arena, list, wf_value_get(subjects->by_name, wf_value_text(name->value)));
    pthread_mutex_unlock(&subjects->lock);
    return wf_format(arena, "{\"version\":1,\"subjects\":%s}", wf_json_text(arena, list, 0));
}
