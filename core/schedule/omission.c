#include "schedule/omission.h"

#include "expr/trace.h"
#include "schedule/selection.h"

#include <sys/utsname.h>

/* Each row has the words by which labels and the kernel name one family of processors. */
static const char *const processors[] = {
    "x64 amd64 x86 i386 i686",
    "arm arm32 arm64 aarch64 arm64v8 arm32v6 arm32v7 armv6 armv6l armv7 armv7l armv8 armv8l armel armhf",
    "ppc64le ppc64el ppc64",
    "s390x",
    "riscv riscv64",
    "loong64 loongarch64",
    "mips64 mips64el mips64le"};

/* A label with one of these words, as "arm-none-eabi", names a compiler's target and not the runner's
 * processor. */
#define TOOLCHAIN_WORDS "cross toolchain gcc clang llvm eabi eabihf gnueabi gnueabihf elf qemu"

/* Tells whether the label has one of the space-separated words, as "windows-2022" and
 * "linux.arm64.large" do. */
static bool has_word(const char *label, const char *words, bool with_digits)
{
    for (const char *start = label; *start;) {
        size_t length = 0;
        while (wf_is_letter(start[length]) || (with_digits && wf_is_digit(start[length])))
            length++;
        for (wf_span rest = wf_span_of(words), word; wf_split(&rest, ' ', &word);)
            if (wf_compare_folded((wf_span){start, length}, word) == 0)
                return true;
        start += WF_MAX(length, 1);
    }
    return false;
}

static bool names_other_system(const char *label)
{
    return has_word(label, "windows macos", false) && !has_word(label, "linux ubuntu", false);
}

/* Tells whether the label names this machine's processor or, without `own`, another. */
static bool names_processor(const char *label, bool own)
{
    struct utsname system = {0};
    for (size_t i = 0; i < WF_COUNT(processors); i++)
        if (has_word(label, processors[i], true) && uname(&system) == 0 &&
            has_word(system.machine, processors[i], true) == own)
            return true;
    return false;
}

/* Finds a foreign label in a list, or in a single label. A cross-compiler's labels name two processors, so
 * one for this machine's outweighs the other. */
static const char *find_foreign(const wf_value *labels)
{
    const char *other_processor = NULL;
    bool has_own_processor = false;
    for (size_t i = 0; i < WF_MAX(wf_value_count(labels), 1); i++) {
        const char *label = wf_value_text(labels);
        if (wf_value_count(labels))
            label = wf_value_text(wf_value_at(labels, i));
        if (names_other_system(label))
            return label;
        if (names_processor(label, false) && !has_word(label, TOOLCHAIN_WORDS, false))
            other_processor = label;
        if (names_processor(label, true))
            has_own_processor = true;
    }
    return has_own_processor ? NULL : other_processor;
}

static bool is_empty(wf_arena *arena, const wf_value *value)
{
    if (wf_is_scalar(value))
        return !*wf_to_text(arena, value);
    return !wf_value_count(value);
}

int wf_foreign_label(const char **label, wf_arena *arena, const wf_job *job, const wf_scope *scope,
                     wf_error *err)
{
    const wf_value *runs_on;
    *label = NULL;
    WF_TRY(wf_expand(&runs_on, arena, job->runs_on, scope, err));
    if (job->runs_on && is_empty(arena, runs_on)) {
        wf_error_set(err, WF_EINVAL, "'runs-on' names no runner");
        return wf_wrap_pos(err, job->runs_on->pos);
    }
    if (wf_kind_of(runs_on) == WF_OBJECT)
        runs_on = wf_value_get(runs_on, "labels");
    *label = find_foreign(runs_on);
    return WF_OK;
}

const char *wf_foreign_reason(wf_arena *arena, const char *label)
{
    struct utsname system = {0};
    if (names_other_system(label) || uname(&system) < 0)
        return wf_format(arena, "it needs %s, and wfrun runs only Linux jobs", label);
    return wf_format(arena, "it needs %s, and this machine is %s", label, system.machine);
}

bool wf_is_all_foreign(const wf_job *job, const wf_scope *scope)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    if (job->called) {
        for (size_t i = 0; i < job->called->job_count; i++)
            if (!wf_is_all_foreign(&job->called->jobs[i], &(wf_scope){.contexts = wf_object(&arena)}))
                return false;
        return true;
    }
    wf_strategy strategy;
    wf_error unknown;
    /* A matrix that cannot be made yet says nothing, but a label that does not read it still does. */
    if (wf_strategy_expand(&strategy, &arena, job->strategy, scope, &unknown) < 0 &&
        wf_strategy_expand(&strategy, &arena, NULL, scope, &unknown) < 0)
        return false;
    for (size_t i = 0; i < wf_value_count(strategy.cells); i++) {
        const char *label;
        wf_scope own = {.contexts = wf_cell_contexts(&arena, scope->contexts, &strategy, i)};
        if (wf_foreign_label(&label, &arena, job, &own, &unknown) < 0 || !label)
            return false;
    }
    return true;
}

static bool is_listed(const wf_value *list, const char *name)
{
    WF_EACH(entry, list) {
        if (wf_equal_folded(wf_value_text(entry->value), name))
            return true;
    }
    return false;
}

/* Tells whether an evaluation found a variable, an input or an output empty, which it may not be
 * on GitHub. */
static bool has_read_unset(const wf_trace *trace)
{
    static const char *const roots[] = {"vars", "inputs", "needs", "github.event.inputs"};
    for (const wf_traced *part = trace->parts; part; part = part->next) {
        if (*wf_to_text(trace->arena, part->value))
            continue;
        const char *text = wf_expr_text(trace->arena, part->expr);
        for (size_t i = 0; i < WF_COUNT(roots); i++)
            if (strncasecmp(text, roots[i], strlen(roots[i])) == 0)
                return true;
    }
    return false;
}

int wf_held_environment(const char **environment, wf_arena *arena, const wf_approval *approval,
                        const char *id, const wf_job *job, const wf_scope *scope, wf_error *err)
{
    const wf_value *written = wf_value_get(job->document, "environment");
    *environment = NULL;
    if (!written || approval->all || is_listed(approval->jobs, id))
        return WF_OK;
    /* Its `url` may read the steps' outputs, so only the name is evaluated. */
    if (wf_kind_of(written) == WF_OBJECT)
        written = wf_value_get(written, "name");
    wf_trace trace = {.arena = arena};
    wf_scope traced = *scope;
    traced.trace = &trace;
    const wf_value *value;
    WF_TRY(wf_expand(&value, arena, written, &traced, err));
    if (wf_kind_of(value) == WF_OBJECT)
        value = wf_value_get(value, "name");
    const char *name = wf_to_text(arena, value);
    if ((*name || has_read_unset(&trace)) && !is_listed(approval->environments, name))
        *environment = name;
    return WF_OK;
}

const char *wf_held_reason(wf_arena *arena, const char *environment)
{
    if (!*environment)
        return "it uses an environment whose name is not set here";
    return wf_format(arena, "it uses the environment '%s'", environment);
}

const wf_value *wf_held_environments(wf_arena *arena, const wf_approval *approval, const char *id,
                                     const wf_job *job, const wf_scope *scope)
{
    wf_value *names = wf_map(arena);
    wf_strategy strategy;
    wf_error unknown;
    if (wf_strategy_expand(&strategy, arena, job->strategy, scope, &unknown) < 0)
        return names;
    for (size_t i = 0; i < wf_value_count(strategy.cells); i++) {
        const char *name;
        wf_scope own = {.contexts = wf_cell_contexts(arena, scope->contexts, &strategy, i)};
        if (wf_held_environment(&name, arena, approval, id, job, &own, &unknown) == 0 && name && *name)
            wf_set(arena, names, name, NULL);
    }
    return names;
}
