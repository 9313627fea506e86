#include "cli/inspect/diff.h"

#include "base/json.h"
#include "cli/console/output.h"
#include "cli/inspect/why.h"
#include "git/snapshot.h"

#define BY_NAME "(from the environment)"

const diff_section diff_sections[DIFF_SECTIONS] = {
    {"source", "Source"}, {"inputs", "Inputs"},       {"environment", "Environment"}, {"options", "Options"},
    {"images", "Images"}, {"remotes", "Remote refs"}, {"outputs", "Job outputs"}};

static wf_value *section(const wf_value *facts, const char *name)
{
    return (wf_value *)wf_value_get(facts, name);
}

/* Sets a fact to a word, or adds the word to its list: a flag may be given several times. */
static void add_word(wf_arena *arena, wf_value *into, const char *name, const char *word)
{
    const char *known = wf_get_text(into, name);
    if (known)
        word = wf_format(arena, "%s, %s", known, word);
    wf_set_text(arena, into, name, word);
}

static void add_flag(wf_arena *arena, const wf_value *facts, const char *flag, const char *value)
{
    size_t length = strcspn(value, "=");
    const char *name = wf_strndup(arena, value, length);
    const char *given = value[length] ? value + length + 1 : BY_NAME;
    if (wf_streq(flag, "--secret"))
        given = "(given)";
    if (wf_streq(flag, "--input"))
        wf_set_text(arena, section(facts, "inputs"), name, given);
    else if (wf_streq(flag, "--input-file"))
        add_word(arena, section(facts, "inputs"), flag, value);
    else if (wf_word_in(flag, "--env --var --secret"))
        wf_set_text(arena, section(facts, "environment"), wf_format(arena, "%s %s", flag, name), given);
    else if (wf_ends_with(flag, "-file") || wf_streq(flag, "--inherit-env"))
        add_word(arena, section(facts, "environment"), flag, value);
    else
        add_word(arena, section(facts, "options"), flag, value);
}

static void add_flags(wf_arena *arena, const wf_value *facts, const wf_value *run)
{
    const wf_value *words = wf_value_get(run, "flags");
    for (size_t i = 0; i < wf_value_count(words); i++) {
        const char *flag = wf_value_text(wf_value_at(words, i));
        bool takes_value = false;
        cli_flag_name(wf_span_of(flag), &takes_value);
        const char *value = "yes";
        if (takes_value && i + 1 < words->count) {
            i++;
            value = wf_value_text(wf_value_at(words, i));
        }
        add_flag(arena, facts, flag, value);
    }
    WF_EACH(job, wf_value_get(run, "only_jobs"))
        add_word(arena, section(facts, "options"), "--job", wf_value_text(job->value));
    WF_EACH(axis, wf_value_get(run, "only_matrix"))
        WF_EACH(value, axis->value)
            add_word(arena, section(facts, "options"), wf_format(arena, "--matrix %s", axis->key),
                     wf_value_text(value->value));
}

static void add_source(wf_arena *arena, wf_value *source, const stored_run *run)
{
    static const char *const keys[] = {"file", "event", "ref", "commit"};
    wf_set_text(arena, source, "repository", wf_get_text(run->record, "root"));
    for (size_t i = 0; i < WF_COUNT(keys); i++)
        wf_set_text(arena, source, keys[i], wf_get_text(run->record, keys[i]));
    wf_set_text(arena, source, "base", wf_get_text(wf_value_get(run->record, "snapshot"), "base"));
    wf_set_text(arena, source, "uncommitted changes",
                wf_snapshot_changes(arena, wf_value_get(run->record, "snapshot")));
}

/* Adds the workflow's inputs. Call it before add_flags, which overrides those that were given. */
static void add_inputs(wf_arena *arena, wf_value *inputs, const run_view *view)
{
    bool has_file = false;
    WF_EACH(word, wf_value_get(view->run, "flags")) {
        if (wf_streq(wf_value_text(word->value), "--input-file"))
            has_file = true;
    }
    WF_EACH(input, view->inputs) {
        if (has_file)
            wf_set_text(arena, inputs, input->key, "(from a file, or the default)");
        else if (wf_is_scalar(input->value))
            wf_set_text(arena, inputs, input->key, wf_to_text(arena, input->value));
        else
            wf_set_text(arena, inputs, input->key, wf_json_text(arena, input->value, 0));
    }
}

static void add_job_facts(wf_arena *arena, const wf_value *facts, const wf_value *job)
{
    WF_EACH(container, wf_value_get(job, "containers"))
        wf_set_text(arena, section(facts, "images"), wf_text_at(container->value, "image"),
                    wf_format(arena, "%s (%s)", wf_text_at(container->value, "image_id"),
                              wf_text_at(container->value, "engine")));
    WF_EACH(output, wf_value_get(job, "outputs"))
        wf_set_text(arena, section(facts, "outputs"),
                    wf_format(arena, "%s: %s", wf_text_at(job, "name"), output->key),
                    wf_to_text(arena, output->value));
}

/* Gives a run's facts: section -> name -> text. */
static const wf_value *facts_of(wf_arena *arena, const stored_run *run)
{
    const run_view *view = &run->view;
    wf_value *facts = wf_map(arena);
    for (size_t i = 0; i < DIFF_SECTIONS; i++)
        wf_set(arena, facts, diff_sections[i].key, wf_map(arena));
    add_source(arena, section(facts, "source"), run);
    add_inputs(arena, section(facts, "inputs"), view);
    add_flags(arena, facts, view->run);
    WF_EACH(remote, view->remotes)
        wf_set_text(
            arena, section(facts, "remotes"),
            wf_format(arena, "%s@%s", wf_text_at(remote->value, "url"), wf_text_at(remote->value, "name")),
            wf_text_at(remote->value, "commit"));
    WF_EACH(job, view->jobs)
        add_job_facts(arena, facts, job->value);
    return facts;
}

/* Gives [{name, a, b}] for the names in either object. A side that lacks the name is null. */
static wf_value *pair_up(wf_arena *arena, const wf_value *a, const wf_value *b)
{
    wf_value *names = wf_map(arena);
    wf_value *pairs = wf_array(arena);
    wf_extend(arena, names, a);
    wf_extend(arena, names, b);
    WF_EACH(name, names) {
        wf_value *pair = wf_object(arena);
        wf_set_text(arena, pair, "name", name->key);
        wf_set(arena, pair, "a", wf_value_get(a, name->key));
        wf_set(arena, pair, "b", wf_value_get(b, name->key));
        wf_push(arena, pairs, pair);
    }
    return pairs;
}

/* Maps jobs or steps by their names, without the calls. Names need not be unique, so a second one becomes
 * "name #2". */
static wf_value *by_name(wf_arena *arena, const wf_value *subjects)
{
    wf_value *named = wf_map(arena);
    wf_value *counts = wf_map(arena);
    WF_EACH(subject, subjects) {
        const char *name = wf_text_at(subject->value, "name");
        double count = wf_number_at(counts, name) + 1;
        wf_set_number(arena, counts, name, count);
        if (wf_flag_at(subject->value, "call"))
            continue;
        if (count > 1)
            name = wf_format(arena, "%s #%.0f", name, count);
        wf_set(arena, named, name, subject->value);
    }
    return named;
}

/* Gives the result and time of a run, a job or a step. Accepts NULL. */
static const wf_value *outcome_of(wf_arena *arena, const wf_value *subject)
{
    if (!subject)
        return NULL;
    wf_value *outcome =
        (wf_value *)out_pick(arena, subject, "run result duration_ms reused_from older_source");
    wf_set_text(arena, outcome, "result", wf_get_text(subject, "outcome"));
    return outcome;
}

/* Pairs the outcomes of two lists of jobs, or of steps. */
static const wf_value *pair_outcomes(wf_arena *arena, const wf_value *left, const wf_value *right,
                                     bool with_steps)
{
    wf_value *pairs = pair_up(arena, by_name(arena, left), by_name(arena, right));
    WF_EACH(entry, pairs) {
        wf_value *pair = (wf_value *)entry->value;
        const wf_value *a = wf_value_get(pair, "a");
        const wf_value *b = wf_value_get(pair, "b");
        if (with_steps)
            wf_set(arena, pair, "steps",
                   pair_outcomes(arena, wf_value_get(a, "steps"), wf_value_get(b, "steps"), false));
        wf_set(arena, pair, "a", outcome_of(arena, a));
        wf_set(arena, pair, "b", outcome_of(arena, b));
    }
    return pairs;
}

static const wf_value *compare(wf_arena *arena, const stored_run *a, const stored_run *b)
{
    const wf_value *left = facts_of(arena, a);
    const wf_value *right = facts_of(arena, b);
    wf_value *comparison = wf_object(arena);
    wf_set(arena, comparison, "a", outcome_of(arena, a->view.run));
    wf_set(arena, comparison, "b", outcome_of(arena, b->view.run));
    WF_EACH(entry, left)
        wf_set(arena, comparison, entry->key, pair_up(arena, entry->value, wf_value_get(right, entry->key)));
    wf_set(arena, comparison, "jobs", pair_outcomes(arena, a->view.jobs, b->view.jobs, true));
    return comparison;
}

static int print_comparison(cli *c, stored_run *a, stored_run *b, wf_error *err)
{
    why_annotate(&a->view);
    why_annotate(&b->view);
    const wf_value *comparison = compare(&c->arena, a, b);
    WF_TRY(wf_arena_check(&c->arena, err));
    if (c->json)
        out_json(comparison, WF_JSON_INDENT);
    else
        diff_print(&c->arena, comparison);
    return WF_OK;
}

int diff_show(cli *c, stored_run *run, wf_error *err)
{
    stored_run other;
    int status = stored_open(&other, c, cli_value(c, "diff"), err);
    if (status == 0)
        status = print_comparison(c, run, &other, err);
    stored_close(&other);
    return status;
}
