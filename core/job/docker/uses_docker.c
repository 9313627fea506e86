/* Tells from a job's definition whether its steps use docker. A wrong "yes" costs the engine's start, and a
 * wrong "no" leaves the services where `docker` does not see them. */
#include "job/actions/internal.h"
#include "job/docker/own_containers.h"
#include "model/loader.h"
#include "remote/remote.h"

#include <strings.h>

/* What may follow `docker` in a command. */
#define SUBCOMMANDS                                                                                          \
    "attach build builder buildx commit compose container cp create diff events exec export image images "   \
    "import info inspect kill load login logs network pause port ps pull push rename restart rm rmi run "    \
    "save start stats stop system tag top unpause update version volume wait --config --context --debug "    \
    "--host --log-level -D -H"
/* The programs whose arguments are not run. */
#define QUOTING_PROGRAMS "echo printf apt apt-get apk dnf yum pip pip3 which grep"
/* Quotes and commas part words too, so that `sh -c "docker ps"` and a list of arguments count. */
#define WORD_BREAKS " \t\r\"',[]\\"
#define COMMAND_BREAKS "\n;|&(`"

enum { MAX_FILES = 200 };

typedef struct search {
    wf_arena *arena;
    wf_job_run *job;
    wf_action_waiter waiter;
    wf_stubs stubs; /* a copy, so that asking marks none as used */
    wf_value *seen; /* the files and actions that were looked at, as keys */
} search;

/* Says whether a file or an action is met for the first time, and within the limit. */
static bool is_new(search *self, const char *name)
{
    if (wf_find(self->seen, name) || wf_value_count(self->seen) >= MAX_FILES)
        return false;
    wf_set(self->arena, self->seen, wf_strdup(self->arena, name), NULL);
    return true;
}

static int read_source(wf_buf *out, void *session, const char *path, wf_error *err)
{
    wf_source *source = wf_session_source(session);
    WF_TRY(wf_source_check_link(source, path, err));
    return wf_source_peek(out, source, path, err);
}

/* Says whether a text names job.container.network, or a service's id or network. */
static bool names_engine_context(const char *text)
{
    if (strcasestr(text, "job.container.network"))
        return true;
    for (const char *at = text; (at = strcasestr(at, "job.services"));) {
        at += strlen("job.services");
        if (!*at)
            break;
        at += 1 + strcspn(at + 1, *at == '[' ? "]" : ".[ ");
        at += strspn(at, "].['");
        if (strncasecmp(at, "id", strlen("id")) == 0 || strncasecmp(at, "network", strlen("network")) == 0)
            return true;
    }
    return false;
}

static bool reads_engine_context(const wf_value *tree)
{
    if (wf_kind_of(tree) == WF_TEMPLATE)
        return names_engine_context(tree->text);
    WF_EACH(entry, tree) {
        if (reads_engine_context(entry->value))
            return true;
    }
    return false;
}

/* Takes the next word of a command off *rest. NULL at the command's end,
 * which a comment is too. */
static const char *take_word(wf_arena *arena, const char **rest)
{
    *rest += strspn(*rest, WORD_BREAKS);
    if (**rest == '#' || wf_starts_with(*rest, "-- "))
        *rest += strcspn(*rest, "\n");
    size_t length = strcspn(*rest, WORD_BREAKS COMMAND_BREAKS);
    if (!length)
        return NULL;
    const char *word = wf_strndup(arena, *rest, length);
    *rest += length;
    return word;
}

static bool is_program(const char *word, const char *name)
{
    return wf_streq(word, name) || (strstr(word, "bin/") && wf_streq(wf_path_name(word), name));
}

static bool script_uses_docker(search *self, const char *text);

/* Looks into the file of the repository's that a word names, if that may be a script. */
static bool named_script_uses_docker(search *self, const char *word)
{
    if (!wf_starts_with(word, "./") && !wf_ends_with(word, ".sh"))
        return false;
    const char *root = self->job->config->root;
    const char *path = wf_path_resolve(self->arena, root, word);
    WF_AUTO_BUF wf_buf text = {0};
    wf_error unread;
    return wf_path_within(root, path) && is_new(self, path) &&
           read_source(&text, self->job->session, path, &unread) == 0 &&
           script_uses_docker(self, wf_buf_text(&text));
}

/* Looks at one simple command, and takes it off *rest. */
static bool command_uses_docker(search *self, const char **rest)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *previous = "";
    bool is_quoting = false;
    for (const char *word; (word = take_word(&scratch, rest)); previous = word) {
        is_quoting = is_quoting || wf_word_in(word, QUOTING_PROGRAMS);
        if (is_quoting)
            continue;
        if (is_program(previous, "docker") && (wf_word_in(word, SUBCOMMANDS) || *word == '$'))
            return true;
        if (is_program(word, "docker-compose") || named_script_uses_docker(self, word))
            return true;
    }
    return false;
}

static bool script_uses_docker(search *self, const char *text)
{
    for (const char *rest = text; *rest; rest += strspn(rest, COMMAND_BREAKS))
        if (command_uses_docker(self, &rest))
            return true;
    return false;
}

/* Where a function ends is not known, so all of its file counts. */
static bool function_uses_docker(search *self, const wf_value *function)
{
    if (!function->pos.file)
        return false;
    const char *path = wf_path_resolve(self->arena, self->job->config->root, function->pos.file);
    WF_AUTO_BUF wf_buf text = {0};
    wf_error unread;
    if (!is_new(self, path) ||
        wf_source_peek(&text, wf_session_source(self->job->session), path, &unread) < 0)
        return false;
    return names_engine_context(wf_buf_text(&text)) || script_uses_docker(self, wf_buf_text(&text));
}

/* Looks at a step's `run`, or at an action's input, which may be a command too. */
static bool value_uses_docker(search *self, const wf_value *value)
{
    if (wf_kind_of(value) == WF_FUNCTION)
        return function_uses_docker(self, value);
    if (wf_kind_of(value) == WF_ARRAY)
        return is_program(wf_value_text(wf_value_at(value, 0)), "docker") ||
               script_uses_docker(self, wf_join_lines(self->arena, value));
    return (wf_kind_of(value) == WF_STRING || wf_kind_of(value) == WF_TEMPLATE) &&
           script_uses_docker(self, value->text);
}

static bool steps_use_docker(search *self, const wf_steps *steps, const char *foreign_root);

static bool manifest_uses_docker(search *self, const wf_action *action, const char *foreign_root)
{
    if (!action)
        return false;
    if (action->kind == WF_ACTION_DOCKER)
        return !wf_starts_with(wf_text_at(action->runs, "image"), "docker://");
    return steps_use_docker(self, &action->steps, foreign_root);
}

/* The workspace is still empty, so a local action is read from the run's source. */
static bool local_action_uses_docker(search *self, const char *path)
{
    const char *root = self->job->config->root;
    const char *folder = wf_path_resolve(self->arena, root, path);
    wf_diagnostics ignored = {.arena = self->arena};
    wf_loader loader = {
        .diagnostics = &ignored, .root = root, .read = read_source, .user = self->job->session};
    if (!wf_path_within(root, folder))
        return false;
    bool missing;
    const wf_action *action = wf_load_action(&loader, folder, &missing);
    if (!missing)
        return manifest_uses_docker(self, action, NULL);
    WF_AUTO_BUF wf_buf text = {0};
    wf_error unread;
    return read_source(&text, self->job->session, wf_path_join(self->arena, folder, "Dockerfile"), &unread) ==
           0;
}

static bool action_uses_docker(search *self, const wf_step *step, const char *foreign_root)
{
    wf_reference reference;
    if (!wf_reference_parse(&reference, self->arena, step->uses) || !is_new(self, step->uses))
        return false;
    if (reference.repository && strncasecmp(reference.repository, "docker/", strlen("docker/")) == 0)
        return true;
    if (reference.kind == WF_USES_LOCAL)
        return local_action_uses_docker(self, reference.path);
    wf_frame frame = {.sequence = self->waiter.sequence, .foreign_root = foreign_root};
    wf_action_run use = {.step = step, .frame = &frame};
    wf_error later; /* the step meets the same error, and reports it */
    return wf_action_run_load(&use, &self->waiter, &later) == 0 &&
           manifest_uses_docker(self, use.action, use.foreign_root);
}

static bool steps_use_docker(search *self, const wf_steps *steps, const char *foreign_root)
{
    for (size_t i = 0; i < steps->count; i++) {
        const wf_step *step = &steps->items[i];
        if (wf_stub_for_step(&self->stubs, self->job->cell, step))
            continue;
        if (reads_engine_context(step->document) || value_uses_docker(self, step->run))
            return true;
        WF_EACH(input, step->with) {
            if (value_uses_docker(self, input->value))
                return true;
        }
        if (step->uses && action_uses_docker(self, step, foreign_root))
            return true;
    }
    return false;
}

bool wf_job_uses_docker(wf_step_sequence *sequence, const wf_stop *stop)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_cell *cell = sequence->job->cell;
    search self = {.arena = &arena,
                   .job = sequence->job,
                   .waiter = {.sequence = sequence, .stop = stop},
                   .stubs = wf_remote_copy_stubs(&arena, sequence->job->config),
                   .seen = wf_map(&arena)};
    return reads_engine_context(cell->job->outputs) ||
           steps_use_docker(&self, &cell->job->steps, cell->workflow->foreign_root);
}
