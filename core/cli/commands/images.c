/* wfrun images. */
#include "cli/cli.h"

#include "api/api.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "image/images.h"
#include "image/reference.h"

#include <unistd.h>

#define USAGE                                                                                                \
    "usage: wfrun images [pull IMAGE... [--platform OS/ARCH] | import ARCHIVE [--name NAME] | rm IMAGE...]"

enum { SHORT_ID = 12 };

static wf_alarm interruption;
static volatile sig_atomic_t caught;

/* Stops the work at the first signal, so that a download is cleaned up. A second leaves that to the next
 * command. */
static void on_signal(int number)
{
    if (caught)
        _exit(EXIT_SIGNAL + caught);
    caught = number;
    wf_alarm_ring(&interruption);
}

static void catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < WF_COUNT(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) < 0)
            continue;
        bool is_nohup = numbers[i] == SIGHUP && before.sa_handler == SIG_IGN;
        if (!is_nohup)
            sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    }
}

static void print_line(void *user, bool warning, const char *line)
{
    out_error_text(wf_format(user, "%s%s\n", warning ? "wfrun: warning: " : "", line));
}

static int print_failure(const wf_error *err)
{
    return out_fail(EXIT_FAILED, "%s", err->message);
}

static void print_table(wf_arena *arena, const wf_value *records)
{
    wf_value *rows = wf_array(arena);
    out_add_row(arena, rows, (const char *[]){"IMAGE", "ID", "PLATFORM", "SIZE", "STORED", NULL});
    WF_EACH(entry, records) {
        const wf_value *record = entry->value;
        out_add_row(
            arena, rows,
            (const char *[]){wf_text_at(record, "name"),
                             wf_format(arena, "%.*s", SHORT_ID, wf_digest_hex(wf_text_at(record, "id"))),
                             wf_text_at(record, "platform"), out_size(arena, wf_number_at(record, "size")),
                             out_moment(arena, wf_number_at(record, "stored")), NULL});
    }
    out_table(rows);
}

/* Prints the images' records; with `names`, only those that have one of them. */
static void print_json(wf_arena *arena, const wf_value *records, const wf_value *names)
{
    wf_value *listed = wf_array(arena);
    WF_EACH(record, records)
        if (!names || wf_find(names, wf_text_at(record->value, "name")))
            wf_push(arena, listed, out_pick(arena, record->value, "name id digest platform size stored"));
    out_json(listed, WF_JSON_INDENT);
}

/* Adds the names to `touched`, and prints each after `verb`. */
static void note_names(wf_value *touched, cli *c, const char *verb, const wf_value *names)
{
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        wf_set(&c->arena, touched, name, NULL);
        if (!c->json)
            out_printf("%s %s\n", verb, name);
    }
}

static int pull(wf_value *touched, cli *c, const wf_images *images, const char *operand, wf_error *err)
{
    wf_image_options options = {
        .reference = operand, .platform = cli_value(c, "platform"), .pull = WF_PULL_OR_FAIL};
    wf_image_name reference;
    wf_image image;
    WF_TRY(wf_image_name_parse(&reference, &c->arena, operand, err));
    WF_TRY(wf_image_get(&image, &c->arena, images, &options, err));
    wf_close(&image.hold);
    wf_set(&c->arena, touched, reference.name, NULL);
    if (!c->json)
        out_printf("Pulled %s (%.*s)\n", reference.name, SHORT_ID, wf_digest_hex(image.id));
    return WF_OK;
}

static int import(wf_value *touched, cli *c, const wf_images *images, const char *operand, wf_error *err)
{
    const char *archive = wf_streq(operand, "-") ? "/dev/stdin" : wf_path_resolve(&c->arena, c->cwd, operand);
    const wf_value *names;
    WF_TRY(wf_image_import(&names, &c->arena, images, archive, cli_value(c, "name"), err));
    note_names(touched, c, "Imported", names);
    WF_EACH(name, names)
        if (wf_is_digest(wf_value_text(name->value)))
            wf_say(&images->messages, true, "the archive has no name for that image; give one with --name");
    return WF_OK;
}

static int remove_image(wf_value *touched, cli *c, const wf_images *images, const char *operand,
                        wf_error *err)
{
    const wf_value *names;
    WF_TRY(wf_image_remove(&names, &c->arena, images, operand, err));
    note_names(touched, c, "Removed", names);
    return WF_OK;
}

static bool is_well_formed(const cli *c, const char *verb)
{
    size_t count = wf_value_count(c->operands);
    if (cli_has(c, "name") && (!wf_streq(verb, "import") || count != 2))
        return false;
    if (cli_has(c, "platform") && !wf_streq(verb, "pull"))
        return false;
    if (!verb)
        return true;
    if (wf_word_in(verb, "ls list"))
        return count == 1;
    return wf_word_in(verb, "pull import rm") && count > 1;
}

static int change_one(wf_value *touched, cli *c, const wf_images *images, const char *operand, wf_error *err)
{
    const char *verb = cli_operand(c, 0);
    if (wf_streq(verb, "pull"))
        return pull(touched, c, images, operand, err);
    if (wf_streq(verb, "import"))
        return import(touched, c, images, operand, err);
    return remove_image(touched, c, images, operand, err);
}

/* Pulls, imports or removes each operand, and goes on to the next after a failure. */
static int change_all(cli *c, const wf_images *images, const char *verb)
{
    wf_value *touched = wf_map(&c->arena);
    const wf_value *records = NULL;
    wf_error err;
    /* --json describes removed images too, so their records are read first. */
    if (wf_streq(verb, "rm") && wf_image_list(&records, &c->arena, images, &err) < 0)
        return print_failure(&err);
    int status = 0;
    catch_signals();
    for (size_t i = 1; cli_operand(c, i) && !caught; i++)
        if (change_one(touched, c, images, cli_operand(c, i), &err) < 0)
            status = print_failure(&err);
    if (c->json && !records && wf_image_list(&records, &c->arena, images, &err) < 0)
        return print_failure(&err);
    if (c->json)
        print_json(&c->arena, records, touched);
    return caught ? EXIT_SIGNAL + caught : status;
}

int cli_images(cli *c)
{
    const char *verb = cli_operand(c, 0);
    if (!is_well_formed(c, verb))
        return out_fail(EXIT_UNUSABLE, USAGE);
    const wf_store *store = wf_engine_store(c->engine);
    wf_images images = {
        .folder = wf_path_join(&c->arena, store->cache, "images"),
        .net = &(wf_net){.env = wf_engine_environment(c->engine), .offline = cli_has(c, "offline")},
        .messages = {.say = print_line, .user = &c->arena},
        .stop = &(wf_stop){.reason = WF_CANCELLED, .alarm = &interruption}};
    wf_error err;
    bool adds = verb && wf_word_in(verb, "pull import");
    if (wf_store_open(store, adds, &err) < 0 || wf_alarm_init(&interruption, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    if (cli_operand(c, 1))
        return change_all(c, &images, verb);

    const wf_value *records;
    if (wf_image_list(&records, &c->arena, &images, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    if (c->json)
        print_json(&c->arena, records, NULL);
    else if (wf_value_count(records))
        print_table(&c->arena, records);
    else
        out_printf("No image is stored.\n");
    return 0;
}
