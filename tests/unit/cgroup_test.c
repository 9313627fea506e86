/* Cgroups, on a tree of plain files. */
#include "unit.h"

#include "base/file.h"
#include "process/cgroup.h"

#include <sys/xattr.h>
#include <unistd.h>

enum { WFRUN = 7, MEMBER = 9, USER = 1000 };

static const wf_limits limits = {.memory = 16 << 20, .swap = 1 << 20, .cpus = 1.5};

static const char *cgroup_path(wf_arena *arena, const char *name)
{
    return wf_format(arena, "%s/sys/fs/cgroup/%s", unit_folder(), name);
}

static void lay(wf_arena *arena, const char *path, const char *content)
{
    wf_error failure, *err = &failure;
    assert_ok(wf_make_folders(wf_path_parent(arena, path), 0700, err));
    assert_ok(wf_write_file(path, wf_span_of(content), err));
}

static void lay_process(wf_arena *arena, int pid, int parent, const char *cgroup)
{
    lay(arena, wf_format(arena, "%s/proc/%d/stat", unit_folder(), pid),
        wf_format(arena, "%d (a) b) S %d 1 1\n", pid, parent));
    lay(arena, wf_format(arena, "%s/proc/%d/cgroup", unit_folder(), pid),
        wf_format(arena, "0::/%s\n", cgroup));
}

/* Lays out a cgroup of the tests' user, or under root of USER, that gives its children `controllers`. */
static void lay_users(wf_arena *arena, const char *name, const char *controllers)
{
    const char *procs = wf_path_join(arena, cgroup_path(arena, name), "cgroup.procs");
    lay(arena, procs, "");
    lay(arena, wf_path_join(arena, cgroup_path(arena, name), "cgroup.subtree_control"), controllers);
    if (geteuid() == 0)
        assert_int_equal(chown(procs, USER, USER), 0);
}

static wf_cgroup_owner lay_desktop(wf_arena *arena)
{
    lay(arena, cgroup_path(arena, "cgroup.controllers"), "cpu memory pids\n");
    lay_users(arena, "user", "cpu memory pids\n");
    lay_users(arena, "user/apps", "memory pids\n");
    lay_users(arena, "user/apps/terminal", "\n");
    lay_process(arena, WFRUN, 1, "user/apps/terminal");
    return (wf_cgroup_owner){.root = unit_folder(), .pid = WFRUN, .user = geteuid() ? geteuid() : USER};
}

static const char *text_of(wf_arena *arena, const char *name)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error missing;
    if (wf_read_file(&text, cgroup_path(arena, name), 4096, &missing) < 0)
        return "(missing)";
    return wf_buf_keep(&text, arena);
}

static void assert_not_delegated(wf_arena *arena, const wf_cgroup_owner *owner)
{
    assert_false(wf_cgroup_is_delegated(owner, "memory"));
    assert_null(wf_cgroup_make(arena, owner, &limits, MEMBER).path);
}

TEST(cgroup_is_made_in_the_nearest_of_the_users_that_has_the_controllers)
{
    wf_cgroup_owner owner = lay_desktop(arena);
    wf_cgroup made = wf_cgroup_make(arena, &owner, &limits, MEMBER);
    assert_true(made.limits_memory && made.limits_cpus);
    assert_string_equal(text_of(arena, "user/wfrun-7-9/memory.max"), "16777216");
    assert_string_equal(text_of(arena, "user/wfrun-7-9/memory.swap.max"), "1048576");
    assert_string_equal(text_of(arena, "user/wfrun-7-9/cpu.max"), "150000 100000");
    assert_string_equal(text_of(arena, "user/wfrun-7-9/cgroup.procs"), "9");

    made = wf_cgroup_make(arena, &owner, &(wf_limits){.memory = 8 << 20, .swap = UINT64_MAX}, MEMBER);
    assert_string_equal(made.path, cgroup_path(arena, "user/apps/wfrun-7-9"));
    assert_string_equal(text_of(arena, "user/apps/wfrun-7-9/memory.swap.max"), "(missing)");
}

TEST(cgroup_limits_memory_alone_where_the_processors_are_not_delegated)
{
    wf_cgroup_owner owner = lay_desktop(arena);
    lay_users(arena, "user", "memory pids\n");
    assert_false(wf_cgroup_is_delegated(&owner, "cpu"));
    wf_cgroup made = wf_cgroup_make(arena, &owner, &limits, MEMBER);
    assert_true(made.limits_memory && !made.limits_cpus);
}

TEST(cgroup_of_another_user_or_of_root_is_not_delegated)
{
    wf_cgroup_owner owner = lay_desktop(arena);
    assert_true(wf_cgroup_is_delegated(&owner, "memory"));
    owner.user++;
    assert_not_delegated(arena, &owner);
    owner.user = 0;
    if (geteuid() == 0)
        assert_int_equal(chown(cgroup_path(arena, "user/apps/cgroup.procs"), 0, 0), 0);
    assert_not_delegated(arena, &owner);
}

TEST(cgroup_is_not_delegated_beside_version_1)
{
    wf_cgroup_owner owner = lay_desktop(arena);
    unlink(cgroup_path(arena, "cgroup.controllers"));
    assert_not_delegated(arena, &owner);
}

TEST(cgroup_with_limits_is_not_left)
{
    wf_cgroup_owner owner = lay_desktop(arena);
    lay(arena, cgroup_path(arena, "user/apps/terminal/cpu.max"), "max 100000\n");
    assert_true(wf_cgroup_is_delegated(&owner, "memory"));
    lay(arena, cgroup_path(arena, "user/apps/terminal/memory.max"), "1073741824\n");
    assert_not_delegated(arena, &owner);
}

TEST(cgroup_that_is_marked_serves_only_if_it_is_wfruns_alone)
{
    wf_cgroup_owner owner = {.root = unit_folder(), .pid = WFRUN};
    lay(arena, cgroup_path(arena, "cgroup.controllers"), "cpu memory\n");
    lay(arena, cgroup_path(arena, "scope/cgroup.controllers"), "memory\n");
    lay(arena, cgroup_path(arena, "scope/cgroup.procs"), "7\n9\n");
    lay_process(arena, 1, 0, "init");
    lay_process(arena, 5, 1, "scope");
    lay_process(arena, WFRUN, 5, "scope");
    lay_process(arena, MEMBER, WFRUN, "scope");
    assert_not_delegated(arena, &owner);
    assert_int_equal(setxattr(cgroup_path(arena, "scope"), "user.delegate", "1", 1, 0), 0);
    lay(arena, cgroup_path(arena, "scope/cgroup.procs"), "5\n7\n9\n");
    assert_not_delegated(arena, &owner);
    assert_false(wf_exists(cgroup_path(arena, "scope/wfrun")));

    lay(arena, cgroup_path(arena, "scope/cgroup.procs"), "7\n");
    assert_true(wf_cgroup_is_delegated(&owner, "memory"));
    wf_cgroup_make(arena, &owner, &limits, MEMBER);
    assert_string_equal(text_of(arena, "scope/wfrun/cgroup.procs"), "7");
    assert_string_equal(text_of(arena, "scope/cgroup.subtree_control"), "+memory");

    /* The kernel's answer to that. */
    lay(arena, cgroup_path(arena, "scope/cgroup.procs"), "");
    lay(arena, cgroup_path(arena, "scope/cgroup.subtree_control"), "memory\n");
    lay_process(arena, WFRUN, 5, "scope/wfrun");
    assert_string_equal(wf_cgroup_make(arena, &owner, &limits, MEMBER).path,
                        cgroup_path(arena, "scope/wfrun-7-9"));
}

TEST(cgroup_of_a_killed_wfrun_is_removed_by_the_next)
{
    wf_cgroup_owner owner = lay_desktop(arena);
    static const char *const names[] = {"user/wfrun-3-4", "user/wfrun-7-8", "user/wfrun-3.scope"};
    for (size_t i = 0; i < WF_COUNT(names); i++)
        assert_ok(wf_make_folders(cgroup_path(arena, names[i]), 0700, err));
    wf_cgroup_make(arena, &owner, &limits, MEMBER);
    for (size_t i = 0; i < WF_COUNT(names); i++)
        assert_int_equal(wf_exists(cgroup_path(arena, names[i])), i > 0);
}
