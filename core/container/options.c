#include "container/options.h"

#include "process/place.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

/* Docker's default size of /dev/shm. */
#define USUAL_SHM (64 << 20)

/* The least that Docker takes for --memory and for --cpus. */
#define LEAST_MEMORY (6 << 20)
#define LEAST_CPUS 0.01

/* Flags that take no value. */
#define SWITCHES                                                                                             \
    "--init --rm --interactive -i --tty -t -it -ti --detach -d -itd -dit --no-healthcheck --privileged "     \
    "--read-only --publish-all -P --oom-kill-disable"
#define IGNORED                                                                                              \
    "--init --rm --interactive -i --tty -t -it -ti --detach -d -itd -dit --restart --expose "                \
    "--log-driver --log-opt --stop-signal --stop-timeout --health-start-interval --publish-all -P"
#define RESTRICTIONS                                                                                         \
    "--cpu-shares -c --cpu-period --cpu-quota --cpuset-cpus --cpuset-mems "                                  \
    "--memory-reservation --memory-swappiness --pids-limit --ulimit --oom-kill-disable --dns --dns-search "  \
    "--dns-option --sysctl --cap-drop"
/* What the built-in engine allows anyway. */
#define USUAL_CAPABILITIES                                                                                   \
    "chown dac_override fowner fsetid kill setgid setuid setpcap setfcap sys_chroot net_raw audit_write "    \
    "net_bind_service ipc_lock sys_nice sys_ptrace"
#define USUAL_SECURITY "seccomp=unconfined seccomp:unconfined"

wf_container_options wf_container_options_new(wf_arena *arena)
{
    return (wf_container_options){.arena = arena,
                                  .env = wf_map(arena),
                                  .volumes = {.arena = arena},
                                  .ports = wf_array(arena),
                                  .hosts = wf_array(arena),
                                  .aliases = wf_array(arena),
                                  .groups = wf_array(arena),
                                  .labels = wf_map(arena),
                                  .shm_size = USUAL_SHM,
                                  .hints = wf_array(arena),
                                  .restrictions = wf_array(arena),
                                  .privileges = wf_array(arena),
                                  .unknown = wf_array(arena)};
}

/* Takes the text before the next `separator` off `rest`, and copies it. */
static const char *take(wf_arena *arena, wf_span *rest, char separator)
{
    wf_span piece = {"", 0};
    wf_split(rest, separator, &piece);
    return wf_strndup(arena, piece.ptr, piece.len);
}

static int add_volume(wf_container_options *options, wf_mount_kind kind, const char *source,
                      const char *target, wf_error *err)
{
    if (*target != '/' || !wf_path_resolve(options->arena, "/", target)[1])
        return wf_fail(err, WF_EINVAL, "a mount's target must be an absolute path below /, not '%s'", target);
    if (*source || kind == WF_SCRATCH)
        wf_mounts_add(&options->volumes, kind, source, target);
    return WF_OK;
}

int wf_container_options_add_volume(wf_container_options *options, const char *text, wf_error *err)
{
    wf_span rest = wf_span_of(text);
    const char *source = "";
    if (strchr(text, ':'))
        source = take(options->arena, &rest, ':');
    const char *target = take(options->arena, &rest, ':');
    wf_mount_kind kind = WF_WRITABLE;
    while (rest.len) {
        const char *mode = take(options->arena, &rest, ',');
        if (!wf_word_in(
                mode,
                "ro rw z Z cached delegated consistent nocopy private rprivate slave rslave shared rshared"))
            return wf_fail(err, WF_EINVAL, "the mount '%s' has the unknown mode '%s'", text, mode);
        if (wf_streq(mode, "ro"))
            kind = WF_READ_ONLY;
    }
    return add_volume(options, kind, source, target, err);
}

static int read_mount(wf_container_options *options, const char *text, wf_error *err)
{
    const char *source = "";
    const char *target = "";
    wf_mount_kind kind = WF_WRITABLE;
    for (wf_span rest = wf_span_of(text), field; wf_split(&rest, ',', &field);) {
        const char *key = take(options->arena, &field, '=');
        const char *value = wf_strndup(options->arena, field.ptr ? field.ptr : "", field.len);
        if (wf_word_in(key, "source src"))
            source = value;
        else if (wf_word_in(key, "target destination dst"))
            target = value;
        else if (wf_word_in(key, "readonly ro") && !wf_word_in(value, "false 0"))
            kind = WF_READ_ONLY;
        else if (wf_streq(key, "type") && wf_streq(value, "tmpfs"))
            kind = WF_SCRATCH;
    }
    if (kind == WF_SCRATCH)
        source = "";
    return add_volume(options, kind, source, target, err);
}

static int read_tmpfs(wf_container_options *options, const char *text, wf_error *err)
{
    WF_AUTO_BUF wf_buf flags = {0};
    wf_span rest = wf_span_of(text);
    const char *target = take(options->arena, &rest, ':');
    while (rest.len) {
        const char *option = take(options->arena, &rest, ',');
        if (wf_starts_with(option, "size=") || wf_starts_with(option, "mode="))
            wf_buf_printf(&flags, "%s%s", flags.len ? "," : "", option);
    }
    return add_volume(options, WF_SCRATCH, wf_buf_keep(&flags, options->arena), target, err);
}

static int read_device(wf_container_options *options, const char *text, wf_error *err)
{
    wf_span rest = wf_span_of(text);
    const char *source = take(options->arena, &rest, ':');
    const char *target = take(options->arena, &rest, ':');
    if (*target != '/')
        target = source;
    return add_volume(options, WF_DEVICE, source, target, err);
}

/* Reads a size such as "64m" or "2g", in powers of 1024. Returns whether it is one. */
static bool parse_size(uint64_t *out, const char *text)
{
    static const char units[] = "kmgt";
    size_t digits = strspn(text, "0123456789.");
    const char *unit = text + digits + strspn(text + digits, " ");
    const char *power = *unit ? strchr(units, *unit | 0x20) : NULL; /* in either case */
    const char *rest = unit;
    double exponent = 0;
    if (power) {
        exponent = (double)(power - units + 1);
        rest++;
    }
    double number;
    if (!wf_parse_decimal((wf_span){text, digits}, &number) || (*rest && !wf_word_in(rest, "b B iB ib")))
        return false;
    *out = (uint64_t)ceil(WF_MIN(number * pow(1024, exponent), 1e18));
    return true;
}

int wf_container_options_set_shm_size(wf_container_options *options, const char *text, wf_error *err)
{
    if (!parse_size(&options->shm_size, text) || !options->shm_size)
        return wf_fail(err, WF_EINVAL, "the size of shared memory must be such as 256m or 2g, not '%s'",
                       text);
    return WF_OK;
}

static int read_memory(uint64_t *out, const char *text, wf_error *err)
{
    if (!parse_size(out, text))
        return wf_fail(err, WF_EINVAL, "'%s' is no size such as 512m or 2g", text);
    if (*out && *out < LEAST_MEMORY)
        return wf_fail(err, WF_EINVAL, "'%s' is less than 6m, the least limit; a number alone counts bytes",
                       text);
    return WF_OK;
}

static int read_memory_and_swap(uint64_t *out, const char *text, wf_error *err)
{
    if (!wf_streq(text, "-1"))
        return read_memory(out, text, err);
    *out = UINT64_MAX;
    return WF_OK;
}

static int read_cpus(double *out, const char *text, wf_error *err)
{
    if (!wf_parse_decimal(wf_span_of(text), out) || (*out != 0 && *out < LEAST_CPUS))
        return wf_fail(err, WF_EINVAL, "'%s' is no number of processors, such as 2 or 0.5", text);
    /* Docker refuses more than the machine has, and the workflow may be written for a larger one. */
    *out = WF_MIN(*out, (double)sysconf(_SC_NPROCESSORS_ONLN));
    return WF_OK;
}

/* Sets the limit on swap as Docker does: without --memory-swap, it is as much again as --memory. */
static int set_swap(wf_container_options *options, wf_error *err)
{
    wf_limits *limits = &options->limits;
    uint64_t total = options->memory_and_swap;
    if (!total)
        limits->swap = limits->memory;
    else if (total == UINT64_MAX)
        limits->swap = UINT64_MAX;
    else if (limits->memory && total >= limits->memory)
        limits->swap = total - limits->memory;
    else
        return wf_fail(
            err, WF_EINVAL,
            "--memory-swap limits memory and swap together, so it needs a --memory that is no larger");
    return WF_OK;
}

/* Reads a duration as Go writes it, such as "1m30s", into milliseconds. */
static int read_duration(double *out, const char *text, wf_error *err)
{
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"ms", 1}, {"us", 1e-3}, {"ns", 1e-6}, {"s", 1e3}, {"m", 6e4}, {"h", 36e5}};
    *out = 0;
    if (wf_streq(text, "0"))
        return WF_OK;
    const char *rest = text;
    do {
        size_t digits = strspn(rest, "0123456789.");
        size_t unit = 0;
        double number;
        while (unit < WF_COUNT(units) && !wf_starts_with(rest + digits, units[unit].name))
            unit++;
        if (unit == WF_COUNT(units) || !wf_parse_decimal((wf_span){rest, digits}, &number))
            return wf_fail(err, WF_EINVAL, "'%s' is no duration such as 10s or 1m30s", text);
        *out += number * units[unit].ms;
        rest += digits + strlen(units[unit].name);
    } while (*rest);
    return WF_OK;
}

static int read_health(wf_health *health, const char *what, const char *value, wf_error *err)
{
    if (wf_streq(what, "cmd")) {
        health->command = value;
        return WF_OK;
    }
    if (wf_streq(what, "retries")) {
        if (!wf_parse_decimal(wf_span_of(value), &health->retries))
            return wf_fail(err, WF_EINVAL, "'%s' is no number", value);
        return WF_OK;
    }
    if (wf_streq(what, "interval"))
        return read_duration(&health->interval, value, err);
    if (wf_streq(what, "timeout"))
        return read_duration(&health->timeout, value, err);
    return read_duration(&health->start_period, value, err);
}

/* Stores the value of a flag that needs no parsing. Returns false for any other flag. */
static bool read_plain(wf_container_options *options, const char *flag, const char *value)
{
    const struct {
        const char *flags, **text;
        wf_value *list;
    } plain[] = {{"--user -u", &options->user},
                 {"--workdir -w", &options->workdir},
                 {"--hostname -h", &options->hostname},
                 {"--gpus", &options->gpus},
                 {"--platform", &options->image.platform},
                 {"--publish -p", NULL, options->ports},
                 {"--add-host", NULL, options->hosts},
                 {"--name", &options->name, options->aliases},
                 {"--network-alias --net-alias", NULL, options->aliases},
                 {"--group-add", NULL, options->groups}};
    for (size_t i = 0; i < WF_COUNT(plain); i++) {
        if (!wf_word_in(flag, plain[i].flags))
            continue;
        if (plain[i].text)
            *plain[i].text = value;
        if (plain[i].list)
            wf_push(options->arena, plain[i].list, wf_string(options->arena, value));
        return true;
    }
    return false;
}

static bool is_usual_capability(wf_arena *arena, const char *name)
{
    const char *lower = wf_lower_ascii(arena, wf_span_of(name));
    if (wf_starts_with(lower, "cap_"))
        lower += strlen("cap_");
    return wf_word_in(lower, USUAL_CAPABILITIES);
}

/* Chooses the list for a flag that only Docker and podman act on. */
static wf_value *list_for(const wf_container_options *options, const char *flag, const char *value)
{
    bool is_capability = wf_streq(flag, "--cap-add");
    bool is_security = wf_streq(flag, "--security-opt");
    if ((is_capability && is_usual_capability(options->arena, value)) ||
        (is_security && wf_word_in(value, USUAL_SECURITY)))
        return options->hints;
    if (wf_word_in(flag, RESTRICTIONS) ||
        (is_security && wf_word_in(value, "no-new-privileges no-new-privileges=true no-new-privileges:true")))
        return options->restrictions;
    if (is_capability || is_security || wf_streq(flag, "--privileged"))
        return options->privileges;
    return options->unknown;
}

/* Keeps a flag for Docker and podman. `value` may be NULL. */
static void pass_on(wf_container_options *options, const char *flag, const char *value)
{
    const char *word = value ? wf_format(options->arena, "%s=%s", flag, value) : flag;
    wf_push(options->arena, list_for(options, flag, value), wf_string(options->arena, word));
}

static wf_pull_policy pull_policy(const char *name)
{
    if (wf_streq(name, "always"))
        return WF_PULL_ALWAYS;
    return wf_streq(name, "never") ? WF_PULL_NEVER : WF_PULL_MISSING;
}

static int read_flag(wf_container_options *options, const char *flag, const char *value, wf_error *err)
{
    wf_arena *arena = options->arena;
    if (wf_word_in(flag, IGNORED) || read_plain(options, flag, value))
        return WF_OK;
    if (wf_word_in(flag,
                   "--health-cmd --health-interval --health-timeout --health-start-period --health-retries"))
        return read_health(&options->health, flag + strlen("--health-"), value, err);
    if (wf_word_in(flag, "--volume -v"))
        return wf_container_options_add_volume(options, value, err);
    if (wf_streq(flag, "--mount"))
        return read_mount(options, value, err);
    if (wf_streq(flag, "--tmpfs"))
        return read_tmpfs(options, value, err);
    if (wf_streq(flag, "--device"))
        return read_device(options, value, err);
    if (wf_streq(flag, "--shm-size"))
        return wf_container_options_set_shm_size(options, value, err);
    if (wf_word_in(flag, "--memory -m"))
        return read_memory(&options->limits.memory, value, err);
    if (wf_streq(flag, "--memory-swap"))
        return read_memory_and_swap(&options->memory_and_swap, value, err);
    if (wf_streq(flag, "--cpus"))
        return read_cpus(&options->limits.cpus, value, err);
    if (wf_word_in(flag, "--env -e")) { /* a name alone would take the user's value */
        if (strchr(value, '='))
            wf_set_text(arena, options->env, wf_strndup(arena, value, strcspn(value, "=")),
                        strchr(value, '=') + 1);
    } else if (wf_word_in(flag, "--label -l")) {
        size_t length = strcspn(value, "=");
        wf_set_text(arena, options->labels, wf_strndup(arena, value, length),
                    value + length + (value[length] != '\0'));
    } else if (wf_streq(flag, "--entrypoint")) {
        wf_value *words = wf_array(arena);
        if (*value)
            wf_push(arena, words, wf_string(arena, value));
        options->entrypoint = words;
    } else if (wf_word_in(flag, "--network --net") && wf_word_in(value, "host none private bridge default")) {
        options->network = wf_word_in(value, "bridge default") ? "private" : value;
    } else if (wf_streq(flag, "--ipc") && wf_word_in(value, "host private shareable")) {
        if (wf_streq(value, "host"))
            options->shm_size = 0;
    } else if (wf_streq(flag, "--pull") && wf_word_in(value, "always missing never")) {
        options->image.pull = pull_policy(value);
    } else {
        pass_on(options, flag, value);
    }
    return WF_OK;
}

static void read_switch(wf_container_options *options, const char *flag, const char *value)
{
    if (wf_streq(flag, "--no-healthcheck"))
        options->health.disabled = !wf_streq(value, "false");
    else if (!wf_word_in(flag, IGNORED) && !wf_streq(value, "false"))
        pass_on(options, flag, value);
}

/* Measures the flag in "--name=value", "-it" or "-pVALUE". */
static size_t flag_length(const char *word)
{
    if (word[1] == '-')
        return strcspn(word, "=");
    return wf_word_in(word, SWITCHES) ? strlen(word) : 2;
}

static int read_words(wf_container_options *options, const wf_value *words, wf_error *err)
{
    for (size_t i = 0; i < wf_value_count(words); i++) {
        const char *word = wf_value_text(wf_value_at(words, i));
        if (word[0] != '-' || !word[1] || wf_streq(word, "--"))
            return wf_fail(err, WF_EINVAL, "'%s' is not an option", word);
        size_t length = flag_length(word);
        const char *flag = wf_strndup(options->arena, word, length);
        const char *value = NULL;
        if (word[length] == '=')
            value = word + length + 1;
        else if (word[length])
            value = word + length;
        if (wf_word_in(flag, SWITCHES)) {
            read_switch(options, flag, value);
            continue;
        }
        if (!value && i + 1 < words->count)
            value = wf_value_text(wf_value_at(words, ++i));
        if (!value)
            return wf_fail(err, WF_EINVAL, "%s is not understood, or needs a value", flag);
        if (read_flag(options, flag, value, err) < 0)
            return wf_wrap(err, "%s", flag);
    }
    return WF_OK;
}

/* Returns whether a word opens a single quote that it does not close. */
static bool has_open_quote(const wf_value *words)
{
    WF_EACH(word, words) {
        const char *text = wf_value_text(word->value);
        const char *quote = strchr(text, '\'');
        if (quote && quote == strrchr(text, '\'') && (quote == text || quote[-1] == '='))
            return true;
    }
    return false;
}

/* GitHub knows only double quotes. What was plainly meant with single ones is taken too, and noted. */
int wf_container_options_parse(wf_container_options *options, const char *text, wf_error *err)
{
    wf_arena *arena = options->arena;
    wf_value *words = wf_array(arena);
    wf_split_arguments(arena, words, text, NULL);
    options->had_single_quotes = has_open_quote(words);
    if (options->had_single_quotes) {
        char *doubled = (char *)wf_strdup(arena, text);
        for (char *quote = doubled; (quote = strchr(quote, '\''));)
            *quote = '"';
        words = wf_array(arena);
        wf_split_arguments(arena, words, doubled, NULL);
    }
    if (read_words(options, words, err) < 0 || set_swap(options, err) < 0)
        return wf_wrap(err, "options");
    return wf_arena_check(arena, err);
}

const wf_value *wf_container_arguments(const wf_container_options *options, const wf_image *image)
{
    const wf_value *entrypoint = options->entrypoint;
    const wf_value *command = options->command;
    if (!entrypoint) {
        entrypoint = wf_value_get(image->config, "Entrypoint");
        if (!wf_value_count(command))
            command = wf_value_get(image->config, "Cmd");
    }
    wf_value *words = wf_array(options->arena);
    wf_extend(options->arena, words, entrypoint);
    wf_extend(options->arena, words, command);
    return words;
}

const wf_value *wf_container_engine_flags(const wf_container_options *options, bool with_privileges)
{
    wf_arena *arena = options->arena;
    const wf_limits *limits = &options->limits;
    wf_value *flags = wf_array(arena);
    char number[WF_NUMBER_SIZE];
    if (limits->memory)
        wf_push(arena, flags, wf_string(arena, wf_format(arena, "--memory=%" PRIu64, limits->memory)));
    if (limits->memory && options->memory_and_swap) /* no limit becomes -1 */
        wf_push(
            arena, flags,
            wf_string(arena, wf_format(arena, "--memory-swap=%" PRId64, (int64_t)options->memory_and_swap)));
    if (limits->cpus > 0)
        wf_push(arena, flags,
                wf_string(arena, wf_format(arena, "--cpus=%s", wf_number_text(number, limits->cpus, 6))));
    wf_extend(arena, flags, options->hints);
    wf_extend(arena, flags, options->restrictions);
    wf_extend(arena, flags, options->unknown);
    if (with_privileges)
        wf_extend(arena, flags, options->privileges);
    return flags;
}
