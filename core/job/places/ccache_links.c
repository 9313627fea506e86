/* Sends the compilers on a job's PATH through ccache, which stands in for one when it is started by that
 * name. */
#include "base/open_beneath.h"
#include "job/internal.h"

#include <unistd.h>

/* In the work folder. */
#define LINKS "_compilers"
/* Beside the links: describes the compilers behind them. */
#define DESCRIPTION ".compilers"

/* The compilers of a place. */
typedef struct compilers {
    wf_arena *arena;
    const wf_fs *fs;
    wf_value *found; /* name -> a line that changes with the compiler */
} compilers;

/* Tells whether a name is such as gcc, clang++-18 or aarch64-linux-gnu-gcc. A shorter prefix than a target's
 * belongs to a wrapper, such as afl-gcc, whose output may depend on more than ccache sees. */
static bool is_compiler(const char *name)
{
    static const char *const drivers[] = {"cc", "c++", "gcc", "g++", "clang", "clang++"};
    wf_span rest = wf_span_of(name);
    const char *version = strrchr(name, '-');
    if (version && version[1] && !version[1 + strspn(version + 1, "0123456789.")])
        rest.len = (size_t)(version - name);
    size_t parts = 0;
    wf_span last = {0};
    for (wf_span part; wf_split(&rest, '-', &part); parts++)
        last = part;
    for (size_t i = 0; i < WF_COUNT(drivers) && parts != 2; i++) {
        if (parts && wf_span_is(last, drivers[i]))
            return true;
    }
    return false;
}

static void note_compiler(compilers *all, const char *folder, const char *name)
{
    const char *real = wf_fs_real_path(all->arena, all->fs, wf_path_join(all->arena, folder, name));
    struct stat info;
    if (!real || wf_streq(wf_path_name(real), "ccache") || wf_fs_stat(all->fs, real, true, &info) < 0 ||
        !S_ISREG(info.st_mode) || !(info.st_mode & 0111))
        return;
    wf_set_text(all->arena, all->found, name,
                wf_format(all->arena, "%s %s %lld %lld", name, real, (long long)info.st_size,
                          (long long)info.st_mtime));
}

static void find_compilers_in(compilers *all, const char *folder)
{
    WF_AUTO_FD int fd = wf_fs_open(all->fs, folder, O_PATH | O_DIRECTORY);
    wf_value *names;
    wf_error ignored;
    if (fd < 0 || wf_list_folder(&names, all->arena, fd, ".", &ignored) < 0)
        return;
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        if (is_compiler(name) && !wf_find(all->found, name))
            note_compiler(all, folder, name);
    }
}

static void find_compilers(compilers *all, const char *search_path)
{
    for (wf_span rest = wf_span_of(search_path), folder; wf_split(&rest, ':', &folder);) {
        if (folder.len && *folder.ptr == '/')
            find_compilers_in(all, wf_strndup(all->arena, folder.ptr, folder.len));
    }
}

static int write_links(const compilers *all, int work, const char *ccache, wf_error *err)
{
    WF_TRY(wf_remove_tree(work, LINKS, err)); /* a kept job has them already */
    WF_AUTO_FD int folder = wf_open_beneath(work, wf_span_of(LINKS), WF_BENEATH_MAKE);
    if (folder < 0)
        return wf_fail_beneath(err, LINKS);
    WF_AUTO_FD int description = openat(folder, DESCRIPTION, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (description < 0)
        return wf_fail_errno(err, "write " LINKS "/" DESCRIPTION);
    WF_EACH(compiler, all->found) {
        const char *line = wf_format(all->arena, "%s\n", wf_value_text(compiler->value));
        if (symlinkat(ccache, folder, compiler->key) < 0 || wf_write_all(description, line, strlen(line)) < 0)
            return wf_fail_errno(err, "link %s to ccache", compiler->key);
    }
    return wf_arena_check(all->arena, err);
}

static void set_variables(wf_value *env, wf_arena *arena, const char *links)
{
    wf_set_text(arena, env, "PATH", wf_format(arena, "%s:%s", links, wf_text_at(env, "PATH")));
    /* The direct mode misses a new header that hides one which was used before. */
    wf_set_text(arena, env, "CCACHE_NODIRECT", "true");
    /* A comment can decide whether there is a warning, as with -Wimplicit-fallthrough. */
    wf_set_text(arena, env, "CCACHE_COMMENTS", "true");
    /* A build that runs ccache itself, on one of the links, would have it take ccache for the compiler. */
    const char *others = wf_text_at(env, "CCACHE_EXTRAFILES");
    wf_set_text(arena, env, "CCACHE_EXTRAFILES",
                wf_format(arena, "%s/" DESCRIPTION "%s%s", links, *others ? ":" : "", others));
}

int wf_link_compilers_to_ccache(wf_value *env, wf_job_run *job, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    compilers all = {.arena = &arena, .fs = &job->place->fs, .found = wf_map(&arena)};
    const char *ccache = wf_find_program(&arena, all.fs, wf_text_at(env, "PATH"), "ccache");
    if (!ccache)
        return WF_OK;
    find_compilers(&all, wf_text_at(env, "PATH"));
    const char *work_path = wf_job_host_path(&arena, job, job->view.work);
    WF_AUTO_FD int work = open(work_path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (work < 0)
        return wf_fail_errno(err, "open %s", work_path);
    WF_TRY(write_links(&all, work, ccache, err));
    set_variables(env, &job->sequence.arena, wf_path_join(&arena, job->view.work, LINKS));
    return WF_OK;
}
