#include "junit/test_name.h"

const char *wf_dotted_test_name(wf_arena *arena, const char *name)
{
    WF_AUTO_BUF wf_buf text = {0};
    const char *rest = name;
    if (wf_starts_with(rest, "./"))
        rest += strlen("./");
    while (*rest && *rest != '[') {
        if (wf_streq(rest, ".py") || wf_starts_with(rest, ".py::")) {
            rest += strlen(".py");
        } else if (wf_starts_with(rest, "::")) {
            wf_buf_putc(&text, '.');
            rest += strlen("::");
        } else if (*rest == '/') {
            wf_buf_putc(&text, '.');
            rest++;
        } else {
            wf_buf_putc(&text, *rest);
            rest++;
        }
    }
    wf_buf_puts(&text, rest);
    return wf_buf_keep(&text, arena);
}

/* Gives a name without the "@GROUP" that xdist adds under --dist loadgroup. */
static const char *without_group(wf_arena *arena, const char *name)
{
    const char *mark = strrchr(name, '@');
    if (!mark || strpbrk(mark, "]./:"))
        return name;
    return wf_strndup(arena, name, (size_t)(mark - name));
}

wf_name_fit wf_test_name_fit(const char *typed, const char *test)
{
    if (wf_streq(typed, test))
        return WF_FIT_EXACT;
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (strstr(test, "::")) /* a node id, from a listing without xdist */
        typed = without_group(&scratch, typed);
    else if (without_group(&scratch, typed) == typed)
        test = without_group(&scratch, test);
    const char *wanted = wf_dotted_test_name(&scratch, typed);
    const char *name = wf_dotted_test_name(&scratch, test);
    size_t length = strlen(wanted);
    if (!length)
        return WF_FIT_NONE;
    if (!strchr(wanted, '['))
        name = wf_strndup(&scratch, name, strcspn(name, "["));
    if (wf_streq(wanted, name))
        return WF_FIT_PARTS;
    if (strlen(name) <= length)
        return WF_FIT_NONE;
    /* A file's name is no function's, whatever is left of it without ".py". */
    if (!wf_ends_with(typed, ".py") && wf_ends_with(name, wanted) && name[strlen(name) - length - 1] == '.')
        return WF_FIT_END;
    if (wf_starts_with(name, wanted) && name[length] == '.')
        return WF_FIT_START;
    return WF_FIT_NONE;
}
