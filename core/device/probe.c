#include "device/probe.h"

#include "process/child.h"

/* Without persistence mode, nvidia-smi takes seconds for each GPU. With a wedged one it never ends. */
enum { ATTRIBUTE_LIMIT = 1 << 16, NVIDIA_SMI_LIMIT_MS = 60000 };

const char *wf_attribute(wf_arena *arena, const char *folder, const char *name)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error ignored;
    if (wf_read_file(&text, wf_path_join(arena, folder, name), ATTRIBUTE_LIMIT, &ignored) < 0)
        return "";
    wf_span trimmed = wf_trim(wf_span_of(wf_buf_text(&text)));
    return wf_strndup(arena, trimmed.ptr, trimmed.len);
}

uint64_t wf_pci_number(wf_arena *arena, const char *folder, const char *name)
{
    const char *text = wf_attribute(arena, folder, name);
    uint64_t number;
    if (!wf_starts_with(text, "0x") || !wf_parse_digits(wf_span_of(text + 2), 16, &number))
        return 0;
    return number;
}

const wf_value *wf_pci_folders(wf_arena *arena, const wf_machine *machine, uint64_t vendor)
{
    wf_value *folders = wf_array(arena);
    const char *bus = wf_format(arena, "%s/sys/bus/pci/devices", machine->root);
    const wf_value *addresses = wf_names_in(arena, bus);
    WF_EACH(address, addresses) {
        const char *folder = wf_path_join(arena, bus, wf_value_text(address->value));
        if (wf_pci_number(arena, folder, "vendor") == vendor)
            wf_push(arena, folders, wf_string(arena, folder));
    }
    return folders;
}

const char *wf_first_named(wf_arena *arena, const char *folder, const char *prefix)
{
    const wf_value *names = wf_names_in(arena, folder);
    WF_EACH(name, names) {
        if (wf_starts_with(wf_value_text(name->value), prefix))
            return wf_value_text(name->value);
    }
    return NULL;
}

/* Splits nvidia-smi's listing into rows. It skips the warnings among them, which have no index. */
static const wf_value *read_rows(wf_arena *arena, wf_span listing)
{
    wf_value *rows = wf_array(arena);
    for (wf_span line, cell; wf_split(&listing, '\n', &line);) {
        wf_value *row = wf_array(arena);
        uint64_t index;
        while (wf_split(&line, ',', &cell))
            wf_push(arena, row, wf_string_copy(arena, wf_trim(cell)));
        if (wf_parse_digits(wf_span_of(wf_value_text(wf_value_at(row, 0))), 10, &index))
            wf_push(arena, rows, row);
    }
    return rows;
}

int wf_ask_nvidia_smi(const wf_value **rows, wf_arena *arena, const char *fields, const wf_machine *machine,
                      wf_error *err)
{
    const char *argv[] = {"nvidia-smi", wf_format(arena, "--query-gpu=index,%s", fields),
                          "--format=csv,noheader,nounits", NULL};
    wf_command command = {.argv = argv,
                          .env = wf_variable_list(arena, machine->env),
                          .cwd = "/",
                          .search_path = wf_text_at(machine->env, "PATH")};
    wf_stop limit = {.outer = machine->stop, .reason = WF_KILLED, .time = wf_now() + NVIDIA_SMI_LIMIT_MS};
    WF_AUTO_BUF wf_buf listing = {0};
    WF_TRY(wf_arena_check(arena, err));
    int status = wf_capture(&listing, &command, &limit, err);
    WF_TRY(wf_stop_fail(machine->stop, err));
    if (status == WF_ESTOPPED)
        return wf_fail(err, WF_ESYSTEM, "nvidia-smi gave no answer in %d s", NVIDIA_SMI_LIMIT_MS / 1000);
    /* It explains a broken driver on stdout. */
    wf_span output = wf_trim(wf_span_of(wf_buf_text(&listing)));
    if (status < 0 && status != WF_ENOTFOUND && !wf_span_is(output, "No devices were found")) {
        const char *separator = output.len && !wf_ends_with(err->message, " ") ? "; " : "";
        return wf_fail(err, status, "%s%s%s", wf_strdup(arena, err->message), separator,
                       wf_excerpt(arena, output, 300));
    }
    *rows = read_rows(arena, output);
    return WF_OK;
}
