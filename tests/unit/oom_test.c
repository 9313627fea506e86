#include "unit.h"

#include "base/file.h"
#include "process/oom.h"

static void lay(wf_arena *arena, const char *folder, const char *name, const char *content)
{
    wf_error failure, *err = &failure;
    const char *path = wf_path_join(arena, unit_folder(), folder);
    assert_ok(wf_make_folders(path, 0700, err));
    assert_ok(wf_write_file(wf_path_join(arena, path, name), wf_span_of(content), err));
}

static int64_t kills_in(wf_arena *arena, const char *cgroups)
{
    lay(arena, "proc/7", "cgroup", cgroups);
    wf_oom_counter counter = wf_oom_open(unit_folder(), 7);
    int64_t kills = wf_oom_kills(&counter);
    wf_oom_close(&counter);
    return kills;
}

TEST(oom_kills_are_those_of_the_nearest_cgroup_that_counts_them)
{
    lay(arena, "sys/fs/cgroup/user", "memory.events", "max 9\noom 4\noom_kill 3\noom_group_kill 0\n");
    lay(arena, "sys/fs/cgroup/user/a:b", "memory.events", "max 0\noom 0\noom_kill 0\noom_group_kill 0\n");
    assert_int_equal(kills_in(arena, "0::/user/a:b\n"), 0);
    assert_int_equal(kills_in(arena, "0::/user/without/controller\n"), 3);
    assert_int_equal(kills_in(arena, "0::/system\n"), -1);
    assert_int_equal(kills_in(arena, "0::/../cgroup/user\n"), -1);
    assert_int_equal(kills_in(arena, ""), -1);
    assert_int_equal(wf_oom_kills(NULL), -1);
}

TEST(oom_kills_come_from_version_1_where_it_has_the_memory)
{
    lay(arena, "sys/fs/cgroup", "memory.events", "oom_kill 9\n");
    lay(arena, "sys/fs/cgroup/memory", "memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n");
    assert_int_equal(kills_in(arena, "5:cpu,cpuacct:/\n4:memory:/docker/0123\n0::/\n"), 2);
    lay(arena, "sys/fs/cgroup/memory", "memory.oom_control", "oom_kill_disable 0\nunder_oom 0\n");
    assert_int_equal(kills_in(arena, "4:memory:/\n"), -1);
}
