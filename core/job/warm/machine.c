/* Takes a cell's machine over for a job, and describes the one that the job leaves. */
#include "job/warm/internal.h"

#include "base/open_beneath.h"
#include "process/subids.h"
#include "store/warm_record.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

/* What a walk through a machine has found. */
typedef struct machine_survey {
    wf_arena *arena;
    const char *work; /* the work folder's name, while the job's folder is walked; else NULL */
    bool is_whole;
    uint64_t fingerprint; /* changes with any file's path, mode, size or time */
    uint64_t size;
    int64_t newest;
    wf_value *test_outputs; /* paths, as keys */
} machine_survey;

/* Continues a hash like FNV-1a. This guards against accidents only, and there may be a million files. */
static uint64_t hash_more(uint64_t hash, uint64_t number)
{
    hash = (hash ^ number) * 0x100000001b3U;
    return hash ^ hash >> 29;
}

static bool survey_entry(void *user, const char *path, const struct stat *info)
{
    machine_survey *survey = user;
    if (!survey->work && wf_word_in(path, WF_KEPT_STATE " " WF_KEPT_LOCK))
        return false;
    int64_t modified = wf_nanoseconds(info->st_mtim);
    uint64_t hash = hash_more(0xcbf29ce484222325U, info->st_mode);
    if (!S_ISDIR(info->st_mode))
        hash = hash_more(hash_more(hash, (uint64_t)info->st_size), (uint64_t)modified);
    for (const char *at = path; *at; at++)
        hash = hash_more(hash, (unsigned char)*at);
    survey->fingerprint += hash;
    survey->size += (uint64_t)info->st_blocks * 512;
    if (!survey->work) /* the overlays of the job's engine leave work folders that nobody may enter */
        return info->st_mode & S_IRWXU;
    if (!wf_path_within(survey->work, path) || !S_ISREG(info->st_mode))
        return true;
    survey->newest = WF_MAX(survey->newest, modified);
    if (wf_is_test_output(path))
        wf_set(survey->arena, survey->test_outputs, wf_strdup(survey->arena, path), NULL);
    return true;
}

const char *wf_warm_path_in_folder(wf_arena *arena, const wf_job_run *job, const char *path)
{
    return wf_path_within(job->folder, wf_job_host_path(arena, job, path));
}

/* Walks the machine in `folder`, which is laid out as the job's is. */
static void survey_machine(machine_survey *survey, const wf_job_run *job, const char *folder)
{
    survey->work = wf_warm_path_in_folder(survey->arena, job, job->view.work);
    survey->is_whole = wf_walk_tree(AT_FDCWD, folder, survey_entry, survey);
    survey->work = NULL;
    survey->is_whole &=
        wf_walk_tree(AT_FDCWD, wf_kept_job_file(survey->arena, folder, "."), survey_entry, survey);
}

static const char *fingerprint_of(const machine_survey *survey)
{
    return wf_format(survey->arena, "%016" PRIx64, survey->fingerprint);
}

const wf_value *wf_warm_made_reports(wf_arena *arena, const wf_job_run *job)
{
    machine_survey survey = {.arena = arena, .test_outputs = wf_map(arena)};
    survey_machine(&survey, job, job->folder);
    wf_extend(arena, survey.test_outputs, job->warm->attempt.reports);
    return survey.test_outputs;
}

/* Gives the reports that the machine had after its last pass, as keys. */
static const wf_value *expected_reports(const wf_job_run *job, const machine_survey *survey, bool has_passed)
{
    const wf_warm_job *warm = job->warm;
    if (!has_passed)
        return warm->attempt.is_warm ? wf_dig(warm->record, "machine.expected") : NULL;
    WF_EACH(report, warm->attempt.reports) {
        if (wf_warm_has_file(job, report->key))
            wf_set(survey->arena, survey->test_outputs, report->key, NULL);
    }
    return survey->test_outputs;
}

const wf_value *wf_warm_describe_machine(wf_job_run *job, bool has_passed)
{
    wf_warm_job *warm = job->warm;
    wf_arena *arena = &warm->arena;
    machine_survey survey = {.arena = arena, .test_outputs = wf_map(arena)};
    wf_error err;
    if (warm->attempt.keeps_machine && wf_make_folders(job->places.layers, 0700, &err) < 0)
        return NULL;
    survey_machine(&survey, job, job->folder);
    wf_warm_cache *totals = wf_session_warm(warm->session);
    atomic_fetch_add(&totals->kept_bytes, survey.size);
    atomic_fetch_add(&totals->taken_bytes, warm->attempt.size);
    bool has_masked = job->checkpoints.has_masked;
    const wf_value *masks = has_masked ? wf_masker_save(job->masker, arena) : NULL;
    if (!warm->attempt.keeps_machine || !survey.is_whole || (has_masked && !masks))
        return NULL;
    wf_value *machine = wf_object(arena);
    wf_set_text(arena, machine, "workspace", warm->workspace);
    wf_set_text(arena, machine, "fingerprint", fingerprint_of(&survey));
    wf_set_number(arena, machine, "born", (double)warm->attempt.born);
    wf_set(arena, machine, "masks", masks);
    wf_set(arena, machine, "expected", expected_reports(job, &survey, has_passed));
    wf_set(arena, machine, "toolchains", warm->attempt.toolchains);
    wf_set(arena, machine, "cache_entries", warm->attempt.cache_entries);
    return machine;
}

/* Removes the files that are keys of `paths` from below a folder, through no link. */
static int remove_files(int root, const wf_value *paths, wf_error *err)
{
    WF_EACH(path, paths) {
        WF_AUTO_FD int folder = wf_open_beneath(root, wf_folder_part(path->key), WF_BENEATH_FIND);
        if (folder >= 0 && unlinkat(folder, wf_path_name(path->key), 0) < 0 && errno != ENOENT)
            return wf_fail_errno(err, "remove %s", path->key);
    }
    return WF_OK;
}

/* Empties RUNNER_TEMP, as GitHub does between jobs, but for a container's home. */
static int empty_temp(wf_arena *arena, int work, wf_error *err)
{
    WF_AUTO_FD int temp = wf_open_beneath(work, wf_span_of("_temp"), WF_BENEATH_MAKE);
    if (temp < 0)
        return wf_fail_beneath(err, "_temp");
    wf_value *names;
    WF_TRY(wf_list_folder(&names, arena, temp, ".", err));
    WF_EACH(name, names) {
        struct stat info;
        const char *text = wf_value_text(name->value);
        bool is_home = wf_streq(text, "_github_home") &&
                       fstatat(temp, text, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(info.st_mode);
        if (!is_home)
            WF_TRY(wf_remove_tree(temp, text, err));
    }
    return WF_OK;
}

/* Removes from a machine that is now the job's what must not last from one attempt to the next. The job's own
 * folders must be no links, since they are about to be used by their paths. */
static int clear_machine(wf_job_run *job, const machine_survey *survey, wf_error *err)
{
    wf_arena *arena = survey->arena;
    WF_AUTO_FD int root = open(job->stored_folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    WF_AUTO_FD int work = wf_open_beneath(
        root, wf_span_of(wf_warm_path_in_folder(arena, job, job->view.work)), WF_BENEATH_FIND);
    WF_AUTO_FD int workspace = wf_open_beneath(
        root, wf_span_of(wf_warm_path_in_folder(arena, job, job->workspace)), WF_BENEATH_MAKE);
    if (work < 0 || workspace < 0)
        return wf_fail_beneath(err, job->workspace);
    WF_TRY(empty_temp(arena, work, err));
    WF_TRY(wf_remove_tree(work, "_actions", err));
    WF_TRY(remove_files(root, survey->test_outputs, err));
    WF_TRY(remove_files(root, wf_value_get(job->warm->record, "reports"), err));
    WF_TRY(wf_box_reuse_layer(wf_path_join(arena, job->places.layers, "job"), err));
    return wf_arena_check(arena, err);
}

/* What an earlier attempt's steps have masked may be in the machine's files, and be printed by a step that
 * no longer masks it. */
static int restore_masks(wf_job_run *job, wf_error *err)
{
    const wf_value *masks = wf_dig(job->warm->record, "machine.masks");
    if (!masks)
        return WF_OK;
    job->checkpoints.has_masked = true;
    return wf_masker_restore(job->masker, masks, err);
}

static void discard(const char *path)
{
    wf_error left; /* for a collection */
    int status = wf_remove_owned(path, &left);
    (void)status;
}

/* Removes a machine that has been moved to the job's folder. Its path is free on return. */
static void discard_machine(wf_job_run *job)
{
    const char *const parts[] = {job->stored_folder, job->places.layers};
    for (size_t i = 0; i < WF_COUNT(parts); i++)
        if (!wf_folder_pool_discard(wf_session_folder_pool(job->session), parts[i], discard))
            discard(parts[i]);
}

static void go_on_in_machine(wf_warm_job *warm, const machine_survey *survey)
{
    wf_warm_attempt *attempt = &warm->attempt;
    const wf_value *source = wf_value_get(warm->record, "source");
    attempt->is_warm = true;
    attempt->born = (int64_t)wf_value_number(wf_dig(warm->record, "machine.born"));
    attempt->newest = survey->newest;
    attempt->size = survey->size;
    attempt->opened_all = source && !wf_find(source, "opened");
    wf_extend(&warm->arena, attempt->opened, wf_value_get(source, "opened"));
    wf_extend(&warm->arena, attempt->cache_entries, wf_dig(warm->record, "machine.cache_entries"));
    wf_extend(&warm->arena, attempt->toolchains, wf_dig(warm->record, "machine.toolchains"));
    wf_warm_inherit_inputs(warm);
}

/* Takes the machine at `folder`, whose lock the caller holds. One that is of no more use is removed, unless
 * it is a failed job's, which someone may want to look at. */
static void take_locked(wf_job_run *job, wf_arena *arena, const char *folder)
{
    wf_warm_job *warm = job->warm;
    machine_survey survey = {.arena = arena, .test_outputs = wf_map(arena)};
    if (!warm->change.needs_clean) {
        survey_machine(&survey, job, folder);
        if (!survey.is_whole ||
            !wf_streq(fingerprint_of(&survey), wf_value_text(wf_dig(warm->record, "machine.fingerprint"))))
            wf_warm_differs(warm, true, "its machine has been changed from outside");
    }
    if (warm->change.needs_clean && wf_exists(wf_kept_job_file(arena, folder, WF_KEPT_STATE)))
        return;
    wf_error err;
    int status = wf_machine_move(&job->config->store, folder, job->stored_folder, &warm->stop, &err);
    if (status == 0 && !warm->change.needs_clean)
        status = clear_machine(job, &survey, &err);
    if (status == 0 && !warm->change.needs_clean)
        status = restore_masks(job, &err);
    if (status < 0)
        wf_warm_differs(warm, true, "its machine cannot be used: %s", err.message);
    if (warm->change.needs_clean)
        discard_machine(job);
    else
        go_on_in_machine(warm, &survey);
}

/* Starts clean a job that cannot run twice. What made it so may be in any of its files, or may have been
 * chance; so now and then it keeps its machine, for the next run to try. */
static void skip_unrepeatable(wf_warm_job *warm)
{
    enum { STARTS_BETWEEN_TRIES = 10 };
    wf_warm_differs(warm, true, "%s", warm->unrepeatable);
    if (++warm->clean_starts < STARTS_BETWEEN_TRIES)
        return;
    warm->unrepeatable = NULL;
    warm->clean_starts = 0;
}

static void take(wf_job_run *job)
{
    wf_warm_job *warm = job->warm;
    const wf_value *machine = wf_value_get(warm->record, "machine");
    if (warm->unrepeatable)
        skip_unrepeatable(warm);
    if (!machine || job->stable.obstacle) {
        wf_warm_differs(warm, true,
                        machine ? "another job has its path" : "its last warm run left no machine");
        return;
    }
    if (!wf_streq(wf_text_at(machine, "workspace"), job->workspace))
        wf_warm_differs(warm, true, "its workspace has another path");
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int lock = -1;
    const char *work =
        wf_store_path(&arena, &job->config->store, "work", (uint64_t)wf_number_at(warm->record, "run"));
    const char *folder = wf_format(&arena, "%s/%.0f", work, wf_number_at(warm->record, "job"));
    wf_error err;
    if (wf_lock(&lock, wf_kept_job_file(&arena, folder, WF_KEPT_LOCK), LOCK_EX | LOCK_NB, &err) < 0)
        wf_warm_differs(warm, true, "its machine is in use, or was killed or collected");
    else
        take_locked(job, &arena, folder);
}

bool wf_warm_take_machine(wf_job_run *job)
{
    wf_warm_job *warm = job->warm;
    if (!warm)
        return false;
    warm->workspace = wf_strdup(&warm->arena, job->workspace);
    const char *why_run = warm->change.needs_clean ? NULL : warm->change.reason;
    if (warm->earlier_steps < 0)
        take(job);
    if (why_run && warm->change.needs_clean && warm->earlier_steps < 0)
        warm->change.reason = wf_format(&warm->arena, "%s; and %s", why_run, warm->change.reason);
    wf_log_line(&job->log, 0, "the job %s, since %s", warm->attempt.is_warm ? "goes on warm" : "starts clean",
                warm->change.reason);
    return warm->attempt.is_warm;
}
