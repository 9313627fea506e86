#include "image/dockerfile.h"

#include "image/reference.h"

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { MAX_VALUE = 1024, MAX_NESTING = 16, MAX_ITEMS = 10000 };

typedef struct reader {
    wf_arena *arena;
    const wf_build_spec *spec;
    wf_span rest; /* the lines that are still to be read */
    char escape;
    wf_value *variables; /* those before the first FROM: name -> text, or null if it cannot be worked out */
    /* For each stage, what it takes files from: {stage}, {reference, platform}, or {} for what is unknown. */
    wf_value *stages;
    wf_value *sources; /* of the latest stage */
    wf_value *numbers; /* a stage's name or number -> its number */
    size_t items;      /* how many variables and sources there have been */
    bool has_here_document;
} reader;

/* Lines */

static bool take_line(wf_span *line, reader *self)
{
    if (!wf_split(&self->rest, '\n', line))
        return false;
    if (line->len && line->ptr[line->len - 1] == '\r')
        line->len--;
    return true;
}

/* Reads the comments of the form "# name=value" at the top, of which only `escape` matters here. */
static void read_directives(reader *self)
{
    for (wf_span rest = self->rest, line, name; wf_split(&rest, '\n', &line);) {
        line = wf_trim(line);
        if (!line.len || *line.ptr != '#' || !memchr(line.ptr, '=', line.len))
            return;
        line = (wf_span){line.ptr + 1, line.len - 1};
        wf_split(&line, '=', &name);
        if (wf_compare_folded(wf_trim(name), wf_span_of("escape")) == 0 && wf_span_is(wf_trim(line), "`"))
            self->escape = '`';
    }
}

/* Takes the next instruction, with its continuation lines joined. Returns false after the last. */
static bool take_instruction(wf_buf *out, reader *self)
{
    for (wf_span line; take_line(&line, self);) {
        wf_span trimmed = wf_trim(line);
        if (!trimmed.len || *trimmed.ptr == '#')
            continue;
        bool goes_on = trimmed.ptr[trimmed.len - 1] == self->escape;
        wf_buf_add(out, line.ptr, (size_t)(trimmed.ptr - line.ptr) + trimmed.len - goes_on);
        if (!goes_on)
            break;
    }
    return out->len > 0;
}

/* Takes the next word off *text, with its quotes. Gives "" after the last. */
static const char *take_word(wf_arena *arena, const reader *self, const char **text)
{
    const char *start = *text + strspn(*text, BLANKS);
    const char *end = start;
    for (char quote = 0; *end && (quote || !strchr(BLANKS, *end)); end++) {
        if (*end == self->escape && quote != '\'' && end[1])
            end++;
        else if (*end == quote)
            quote = 0;
        else if (!quote && strchr("\"'", *end))
            quote = *end;
    }
    *text = end;
    return wf_strndup(arena, start, (size_t)(end - start));
}

/* Variables */

/* The expansion of one word. */
typedef struct expansion {
    const reader *reader;
    const char *next;
    bool has_failed;
} expansion;

static void expand_until(wf_buf *out, expansion *self, char end, int depth);

/* Takes a variable's name, and gives its value, or NULL if it is not set. */
static const char *take_variable(expansion *self)
{
    WF_AUTO_BUF wf_buf name = {0};
    while (wf_is_letter(*self->next) || wf_is_digit(*self->next) || *self->next == '_')
        wf_buf_putc(&name, *self->next++);
    const wf_entry *variable = wf_find(self->reader->variables, wf_buf_text(&name));
    if (!name.len || name.failed || (variable && !variable->value))
        self->has_failed = true;
    return variable ? wf_value_text(variable->value) : NULL;
}

/* Expands what follows "${": NAME}, NAME-WORD} or NAME+WORD}, the last two also with a colon. */
static void expand_braces(wf_buf *out, expansion *self, int depth)
{
    const char *value = take_variable(self);
    if (*self->next == ':') {
        self->next++;
        if (wf_streq(value, ""))
            value = NULL;
    }
    char modifier = *self->next;
    if (modifier == '-' || modifier == '+')
        self->next++;
    else if (modifier != '}')
        self->has_failed = true;
    if (depth == MAX_NESTING)
        self->has_failed = true;
    WF_AUTO_BUF wf_buf word = {0};
    expand_until(&word, self, '}', depth + 1);
    if (modifier == '+' ? value != NULL : !value)
        value = wf_buf_text(&word);
    if (value)
        wf_buf_puts(out, value);
}

static void expand_variable(wf_buf *out, expansion *self, int depth)
{
    if (*self->next == '{') {
        self->next++;
        expand_braces(out, self, depth);
        return;
    }
    const char *value = take_variable(self);
    if (value)
        wf_buf_puts(out, value);
}

/* Expands up to the character `end`, and takes that too. */
static void expand_until(wf_buf *out, expansion *self, char end, int depth)
{
    char quote = 0;
    while (!self->has_failed && *self->next && (quote || *self->next != end)) {
        char c = *self->next++;
        if (c == quote)
            quote = 0;
        else if (!quote && strchr("\"'", c))
            quote = c;
        else if (quote != '\'' && c == self->reader->escape && *self->next)
            wf_buf_putc(out, *self->next++);
        else if (quote != '\'' && c == '$')
            expand_variable(out, self, depth);
        else
            wf_buf_putc(out, c);
        if (out->len > MAX_VALUE || out->failed)
            self->has_failed = true;
    }
    if (*self->next != end)
        self->has_failed = true;
    else if (end)
        self->next++;
}

/* Gives a word without its quotes and with its variables' values, or NULL if that cannot be worked out. */
static const char *expand(const reader *self, const char *word)
{
    WF_AUTO_BUF wf_buf text = {0};
    expansion state = {.reader = self, .next = word};
    expand_until(&text, &state, '\0', 0);
    return state.has_failed ? NULL : wf_buf_keep(&text, self->arena);
}

/* Sets PREFIXPLATFORM, PREFIXOS, PREFIXARCH and PREFIXVARIANT. */
static void set_platform_variables(reader *self, const char *prefix, const char *wanted)
{
    static const char *const parts[] = {"OS", "ARCH", "VARIANT"};
    wf_arena *arena = self->arena;
    const char *platform;
    wf_error ignored;
    if (wf_platform_parse(&platform, arena, wanted, &ignored) < 0)
        return;
    wf_set_text(arena, self->variables, wf_format(arena, "%sPLATFORM", prefix), platform);
    wf_span rest = wf_span_of(platform);
    wf_span part;
    for (size_t i = 0; i < WF_COUNT(parts) && wf_split(&rest, '/', &part); i++)
        wf_set(arena, self->variables, wf_format(arena, "%s%s", prefix, parts[i]),
               wf_string_copy(arena, part));
}

/* Instructions */

static void read_arg(reader *self, const char *text)
{
    for (const char *word; self->items++ < MAX_ITEMS && *(word = take_word(self->arena, self, &text));) {
        const char *name = wf_strndup(self->arena, word, strcspn(word, "="));
        const char *given = wf_get_text(self->spec->arguments, name);
        if (given)
            wf_set_text(self->arena, self->variables, name, given);
        else if (strchr(word, '='))
            wf_set(self->arena, self->variables, name,
                   wf_string(self->arena, expand(self, strchr(word, '=') + 1)));
    }
}

/* Adds a source to the latest stage. `name` is an earlier stage, an image, or NULL if it is unknown. */
static void add_source(reader *self, const char *name, const char *platform)
{
    if (wf_streq(name, "scratch") || self->items++ >= MAX_ITEMS)
        return;
    wf_value *source = wf_map(self->arena);
    wf_push(self->arena, self->sources, source);
    if (name && wf_find(self->numbers, name)) {
        wf_set(self->arena, source, "stage", wf_value_get(self->numbers, name));
    } else if (name) {
        wf_set_text(self->arena, source, "reference", name);
        if (platform && *platform)
            wf_set_text(self->arena, source, "platform", platform);
    }
}

static void read_from(reader *self, const char *text)
{
    wf_arena *arena = self->arena;
    const char *platform = self->spec->platform;
    bool is_known = true;
    const char *word = take_word(arena, self, &text);
    if (wf_starts_with(word, "--platform=")) {
        platform = expand(self, strchr(word, '=') + 1);
        is_known = platform != NULL;
        word = take_word(arena, self, &text);
    }
    const wf_value *number = wf_number(arena, (double)wf_value_count(self->stages));
    self->sources = wf_array(arena);
    self->items++;
    wf_push(arena, self->stages, self->sources);
    add_source(self, is_known ? expand(self, word) : NULL, platform);
    if (strchr(word, '$'))
        wf_set_text(arena, (wf_value *)wf_value_at(self->sources, 0), "written", word);
    wf_set(arena, self->numbers, wf_to_text(arena, number), number);
    if (wf_equal_folded(take_word(arena, self, &text), "as"))
        wf_set(arena, self->numbers, take_word(arena, self, &text), number);
}

/* Adds what --from or --mount names. A variable there may be the stage's or its image's, which are not read.
 */
static void read_flag(reader *self, const char *word)
{
    wf_span fields = {0};
    if (wf_starts_with(word, "--from="))
        fields = wf_span_of(word + strlen("--"));
    else if (wf_starts_with(word, "--mount="))
        fields = wf_span_of(word + strlen("--mount="));
    for (wf_span field, key; wf_split(&fields, ',', &field);) {
        WF_AUTO_BUF wf_buf bare = {0};
        for (size_t i = 0; i < field.len; i++)
            if (!strchr("\"'", field.ptr[i]))
                wf_buf_putc(&bare, field.ptr[i]);
        field = wf_span_of(wf_buf_text(&bare));
        if (!wf_split(&field, '=', &key) || !wf_span_is(key, "from") || !field.len)
            continue;
        const char *name = wf_strndup(self->arena, field.ptr, field.len);
        add_source(self, strchr(name, '$') ? NULL : name, self->spec->platform);
    }
}

/* Passes over the lines of a here-document, if the word starts one, as <<EOF and <<-"EOF" do. */
static void skip_here_document(reader *self, const char *word)
{
    word += strspn(word, "0123456789");
    if (!wf_starts_with(word, "<<") || strchr(word + 2, '<'))
        return;
    bool strips_tabs = word[2] == '-';
    word += 2 + strips_tabs;
    word += strspn(word, "\"'");
    wf_span end = {word, strcspn(word, "\"'")};
    for (wf_span line; end.len && take_line(&line, self);) {
        while (strips_tabs && line.len && *line.ptr == '\t')
            line = (wf_span){line.ptr + 1, line.len - 1};
        if (wf_span_equal(line, end)) {
            self->has_here_document = true;
            return;
        }
    }
}

/* Reads a COPY, an ADD or a RUN. */
static void read_command(reader *self, const char *text)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *word = take_word(&scratch, self, &text);
    for (; wf_starts_with(word, "--"); word = take_word(&scratch, self, &text))
        read_flag(self, word);
    for (; *word; word = take_word(&scratch, self, &text))
        skip_here_document(self, word);
}

static void read_instructions(reader *self)
{
    while (self->items < MAX_ITEMS) {
        WF_AUTO_BUF wf_buf instruction = {0};
        WF_AUTO_ARENA wf_arena scratch = {0};
        if (!take_instruction(&instruction, self))
            return;
        const char *text = wf_buf_text(&instruction);
        const char *keyword = wf_lower_ascii(&scratch, wf_span_of(take_word(&scratch, self, &text)));
        self->arena->failed |= instruction.failed || scratch.failed;
        if (wf_streq(keyword, "from"))
            read_from(self, text);
        else if (wf_streq(keyword, "arg") && !self->sources)
            read_arg(self, text);
        else if (*keyword && wf_word_in(keyword, "copy add run") && self->sources)
            read_command(self, text);
    }
}

/* Lists the images of the stages that `target` needs. A stage takes only from earlier ones. */
static const wf_value *needed_images(bool *is_complete, const reader *self, size_t target)
{
    wf_arena *arena = self->arena;
    wf_value *images = wf_map(arena);
    bool *is_needed = WF_NEW_ARRAY(arena, bool, target + 1);
    if (!is_needed)
        return NULL;
    is_needed[target] = true;
    for (size_t stage = target + 1; stage-- > 0;) {
        WF_EACH(entry, is_needed[stage] ? wf_value_at(self->stages, stage) : NULL) {
            const wf_value *source = entry->value;
            const char *reference = wf_get_text(source, "reference");
            if (wf_find(source, "stage"))
                is_needed[(size_t)wf_number_at(source, "stage")] = true;
            else if (reference)
                wf_set(arena, images,
                       wf_format(arena, "%s %s %s", reference, wf_text_at(source, "platform"),
                                 wf_text_at(source, "written")),
                       source);
            else
                *is_complete = false;
        }
    }
    wf_value *list = wf_array(arena);
    wf_extend(arena, list, images);
    return list;
}

static reader read_dockerfile(wf_arena *arena, const wf_build_spec *spec)
{
    reader self = {.arena = arena,
                   .spec = spec,
                   .rest = spec->dockerfile,
                   .escape = '\\',
                   .variables = wf_map(arena),
                   .stages = wf_array(arena),
                   .numbers = wf_object(arena)};
    size_t mark = strlen(BYTE_ORDER_MARK);
    if (self.rest.len >= mark && memcmp(self.rest.ptr, BYTE_ORDER_MARK, mark) == 0)
        self.rest = (wf_span){self.rest.ptr + mark, self.rest.len - mark};
    set_platform_variables(&self, "BUILD", NULL);
    set_platform_variables(&self, "TARGET", spec->platform);
    read_directives(&self);
    read_instructions(&self);
    return self;
}

bool wf_dockerfile_has_here_document(wf_span dockerfile)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    return read_dockerfile(&arena, &(wf_build_spec){.dockerfile = dockerfile}).has_here_document;
}

const wf_value *wf_dockerfile_images(bool *is_complete, wf_arena *arena, const wf_build_spec *spec)
{
    reader self = read_dockerfile(arena, spec);
    *is_complete = self.items < MAX_ITEMS;
    if (!*is_complete || !self.sources || (spec->target && !wf_find(self.numbers, spec->target)))
        return wf_array(arena);
    size_t target = wf_value_count(self.stages) - 1;
    if (spec->target)
        target = (size_t)wf_number_at(self.numbers, spec->target);
    return needed_images(is_complete, &self, target);
}
