#include "container/user.h"

enum { MAX_TABLE = 16 << 20 };

/* The fields of /etc/passwd and /etc/group. */
enum { NAME = 0, ID = 2, GROUP_OR_MEMBERS = 3, HOME = 5 };

/* Reads /etc/passwd or /etc/group as a list of rows, each a list of fields. */
static const wf_value *read_rows(wf_arena *arena, const wf_fs *fs, const char *path)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_AUTO_FD int fd = wf_fs_open(fs, path, O_RDONLY | O_NONBLOCK);
    wf_value *rows = wf_array(arena);
    if (fd < 0 || wf_read_all(&text, fd, MAX_TABLE) < 0)
        return rows;
    for (wf_span rest = wf_span_of(wf_buf_text(&text)), line, field; wf_split(&rest, '\n', &line);) {
        wf_value *row = wf_array(arena);
        while (wf_split(&line, ':', &field))
            wf_push(arena, row, wf_string_copy(arena, field));
        wf_push(arena, rows, row);
    }
    return rows;
}

static bool read_id(uint32_t *out, wf_span text)
{
    uint64_t id = 0;
    bool valid = wf_parse_digits(text, 10, &id) && id < UINT32_MAX;
    *out = (uint32_t)id;
    return valid;
}

static wf_span field(const wf_value *row, size_t index)
{
    return wf_value_span(wf_value_at(row, index));
}

/* Finds the id and the row of a name or a number. A number, and root, need no row. */
static bool look_up(uint32_t *id, const wf_value **row, const wf_value *rows, const char *name)
{
    bool is_number = read_id(id, wf_span_of(name));
    WF_EACH(entry, rows) {
        if (wf_span_is(field(entry->value, is_number ? ID : NAME), name)) {
            *row = entry->value;
            return read_id(id, field(*row, ID));
        }
    }
    return is_number || (wf_streq(name, "root") && read_id(id, wf_span_of("0")));
}

static int find_group(uint32_t *out, const wf_value *rows, const char *name, wf_error *err)
{
    const wf_value *row;
    if (!look_up(out, &row, rows, name))
        return wf_fail(err, WF_EINVAL, "the image has no group '%s'", name);
    return WF_OK;
}

/* Appends " GID" for each group that lists `user` as a member. */
static void add_memberships(wf_buf *out, const wf_value *groups, const char *user)
{
    WF_EACH(group, groups) {
        wf_span members = field(group->value, GROUP_OR_MEMBERS);
        for (wf_span member; wf_split(&members, ',', &member);)
            if (wf_span_is(member, user))
                wf_buf_printf(out, " %s", field(group->value, ID).ptr);
    }
}

int wf_user_find(wf_user *out, wf_arena *arena, const wf_fs *fs, const char *name, const wf_value *groups,
                 wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_AUTO_BUF wf_buf more = {0};
    if (!name || !*name)
        name = "0";
    const char *group = strchr(name, ':');
    const char *user = wf_strndup(&scratch, name, strcspn(name, ":"));
    const wf_value *row = NULL;
    const wf_value *all_groups = read_rows(&scratch, fs, "/etc/group");
    if (!look_up(&out->id, &row, read_rows(&scratch, fs, "/etc/passwd"), user))
        return wf_fail(err, WF_EINVAL, "the image has no user '%s'", user);
    read_id(&out->group, field(row, GROUP_OR_MEMBERS));
    if (group)
        WF_TRY(find_group(&out->group, all_groups, group + 1, err));
    else if (row)
        add_memberships(&more, all_groups, field(row, NAME).ptr);
    WF_EACH(entry, groups) {
        uint32_t id;
        WF_TRY(find_group(&id, all_groups, wf_value_text(entry->value), err));
        wf_buf_printf(&more, " %u", id);
    }
    if (field(row, HOME).len)
        out->home = wf_strdup(arena, field(row, HOME).ptr);
    else
        out->home = out->id ? "/" : "/root";
    out->more_groups = wf_buf_keep(&more, arena);
    return wf_arena_check(&scratch, err);
}
