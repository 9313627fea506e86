#include "model/filters.h"

#include "model/filter_pattern.h"

#define DEFAULT_PULL_REQUEST_TYPES "opened synchronize reopened"

enum { MAX_LISTED = 4, MAX_QUOTED = 80 }; /* items in a reason, and bytes of each */

/* The patterns under one key, such as `paths-ignore`. */
typedef struct filter {
    const char *key;
    const wf_value *items;
    wf_filter_pattern *patterns;
} filter;

const wf_value *wf_filter_items(wf_arena *arena, const wf_value *written)
{
    if (wf_kind_of(written) == WF_ARRAY || wf_kind_of(written) == WF_NULL)
        return written;
    wf_value *items = wf_array(arena);
    wf_push(arena, items, written);
    return items;
}

static const char *shorten(wf_arena *arena, const char *text)
{
    return wf_excerpt(arena, wf_span_of(text), MAX_QUOTED);
}

static const char *list_items(wf_arena *arena, const wf_value *items)
{
    const char *text = "";
    size_t count = wf_value_count(items);
    size_t listed = count <= MAX_LISTED + 1 ? count : MAX_LISTED;
    for (size_t i = 0; i < listed; i++)
        text = wf_format(arena, "%s%s%s", text, i ? ", " : "",
                         shorten(arena, wf_as_typed(arena, wf_value_at(items, i))));
    return listed < count ? wf_format(arena, "%s and %zu more", text, count - listed) : text;
}

/* Compiles the filter under a key. Returns false if there is none, or none that can be used. */
static bool read_filter(filter *out, wf_arena *arena, const wf_value *settings, const char *key)
{
    const wf_value *items = wf_filter_items(arena, wf_value_get(settings, key));
    size_t count = wf_value_count(items);
    if (!count)
        return false;
    *out = (filter){.key = key, .items = items, .patterns = WF_NEW_ARRAY(arena, wf_filter_pattern, count)};
    wf_error invalid; /* loading has said so */
    for (size_t i = 0; out->patterns && i < count; i++)
        if (wf_filter_pattern_compile(&out->patterns[i], arena, wf_as_typed(arena, wf_value_at(items, i)),
                                      &invalid) < 0)
            return false;
    return out->patterns;
}

/* Gives the last pattern that matches a name, which is the one that decides; or NULL. */
static const wf_filter_pattern *last_match(const filter *list, wf_span name)
{
    for (size_t i = wf_value_count(list->items); i--;)
        if (wf_filter_pattern_matches(&list->patterns[i], name))
            return &list->patterns[i];
    return NULL;
}

static bool selects(const filter *list, wf_span name)
{
    const wf_filter_pattern *match = last_match(list, name);
    return match && !match->is_negated;
}

/* Says which pattern decides on a name. */
static const char *explain_name(wf_arena *arena, const filter *list, const char *name)
{
    const wf_filter_pattern *match = last_match(list, wf_span_of(name));
    if (!match)
        return wf_format(arena, "%s: '%s' %s %s", list->key, shorten(arena, name),
                         wf_value_count(list->items) == 1 ? "does not match" : "matches none of",
                         list_items(arena, list->items));
    const char *pattern = wf_as_typed(arena, wf_value_at(list->items, (size_t)(match - list->patterns)));
    return wf_format(arena, "%s: '%s' is excluded by %s", list->key, shorten(arena, name),
                     shorten(arena, pattern));
}

/* `key` is "branches" or "tags". */
static const char *filter_name(wf_arena *arena, const wf_value *settings, const char *key, const char *name)
{
    filter list;
    if (!name)
        return NULL;
    if (read_filter(&list, arena, settings, key) && !selects(&list, wf_span_of(name)))
        return explain_name(arena, &list, name);
    if (read_filter(&list, arena, settings, wf_format(arena, "%s-ignore", key)) &&
        selects(&list, wf_span_of(name)))
        return explain_name(arena, &list, name);
    return NULL;
}

/* Gives `key` or its `-ignore` form, whichever the settings have; or NULL. */
static const char *filter_key(wf_arena *arena, const wf_value *settings, const char *key)
{
    if (wf_kind_of(wf_value_get(settings, key)) != WF_NULL)
        return key;
    key = wf_format(arena, "%s-ignore", key);
    return wf_kind_of(wf_value_get(settings, key)) != WF_NULL ? key : NULL;
}

static const char *filter_refs(wf_arena *arena, const wf_value *settings, const wf_filter_input *input)
{
    const char *branches = filter_key(arena, settings, "branches");
    const char *tags = filter_key(arena, settings, "tags");
    if (input->tag && branches && !tags)
        return wf_format(arena, "%s: it runs only for branches, and '%s' is a tag", branches,
                         shorten(arena, input->tag));
    if (input->branch && tags && !branches)
        return wf_format(arena, "%s: it runs only for tags, and '%s' is a branch", tags,
                         shorten(arena, input->branch));
    if (input->tag)
        return filter_name(arena, settings, "tags", input->tag);
    return filter_name(arena, settings, "branches", input->branch);
}

/* `key` is "paths" or "paths-ignore". One file that is wanted, or not ignored, starts the workflow. */
static const char *filter_paths(wf_arena *arena, const wf_value *settings, const char *key,
                                const wf_filter_input *input)
{
    filter list;
    if (input->tag || !read_filter(&list, arena, settings, key))
        return NULL;
    const wf_value *files = input->changed_files(input->user);
    if (!files)
        return NULL;
    bool ignores = wf_ends_with(key, "-ignore");
    size_t count = wf_value_count(files);
    for (size_t i = 0; i < WF_MIN(count, (size_t)WF_MAX_FILTERED_FILES); i++)
        if (selects(&list, wf_value_span(wf_value_at(files, i))) != ignores)
            return NULL;
    if (!count)
        return wf_format(arena, "%s: no file has changed", key);
    if (count == 1)
        return explain_name(arena, &list, wf_value_text(wf_value_at(files, 0)));
    const char *which = wf_format(arena, "%zu changed files", count);
    if (count > WF_MAX_FILTERED_FILES)
        which = wf_format(arena, "first %d changed files, where GitHub stops,", WF_MAX_FILTERED_FILES);
    return wf_format(arena, "%s: %s of the %s matches %s", key, ignores ? "each" : "none", which,
                     list_items(arena, list.items));
}

static const char *filter_types(wf_arena *arena, const wf_value *settings, const wf_filter_input *input)
{
    const wf_value *types = wf_filter_items(arena, wf_value_get(settings, "types"));
    if (!input->action)
        return NULL;
    WF_EACH(type, types) {
        if (wf_equal_folded(wf_as_typed(arena, type->value), input->action))
            return NULL;
    }
    const char *action = shorten(arena, input->action);
    if (wf_value_count(types))
        return wf_format(arena, "types: '%s' is not among %s", action, list_items(arena, types));
    if (wf_word_in(input->event, "pull_request pull_request_target") &&
        !wf_word_in(input->action, DEFAULT_PULL_REQUEST_TYPES))
        return wf_format(arena, "types: '%s' is not among the default ones, opened, synchronize and reopened",
                         action);
    return NULL;
}

/* Gives the instruction in a commit's message that skips its workflows, or NULL. */
static const char *skip_instruction(const char *message)
{
    static const char *const anywhere[] = {"[skip ci]", "[ci skip]", "[no ci]", "[skip actions]",
                                           "[actions skip]"};
    for (size_t i = 0; i < WF_COUNT(anywhere); i++)
        if (strstr(message, anywhere[i]))
            return anywhere[i];
    /* The trailer is the last line of the last paragraph, before which are two empty lines. */
    const char *paragraph = NULL;
    for (const char *gap = message; (gap = strstr(gap, "\n\n")); gap++)
        paragraph = gap;
    if (!paragraph || paragraph == message || paragraph[-1] != '\n')
        return NULL;
    const char *line = strrchr(message, '\n') + 1;
    return wf_streq(line, "skip-checks:true") || wf_streq(line, "skip-checks: true") ? line : NULL;
}

static const char *filter_message(wf_arena *arena, const wf_filter_input *input)
{
    if (!input->message || !wf_word_in(input->event, "push pull_request"))
        return NULL;
    const char *instruction = skip_instruction(input->message);
    return instruction ? wf_format(arena, "the last commit's message has %s", instruction) : NULL;
}

const char *wf_filters_reason(wf_arena *arena, const wf_value *triggers, const wf_filter_input *input)
{
    if (!triggers)
        return NULL;
    if (!wf_find(triggers, input->event))
        return wf_format(arena, "on: it does not list %s", input->event);
    const wf_value *settings = wf_value_get(triggers, input->event);
    const char *reason = filter_types(arena, settings, input);
    if (!reason)
        reason = filter_refs(arena, settings, input);
    if (!reason)
        reason = filter_paths(arena, settings, "paths", input);
    if (!reason)
        reason = filter_paths(arena, settings, "paths-ignore", input);
    return reason ? reason : filter_message(arena, input);
}
