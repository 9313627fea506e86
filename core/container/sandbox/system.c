#include "container/sandbox/system.h"

#include "base/file.h"

/* Most of /var is the data of people and of services, so only what programs need of it is listed. */
static const struct {
    wf_system_kind kind;
    const char *paths;
} shown[] = {
    {WF_SYSTEM_READ_ONLY, "/usr /etc /bin /sbin /lib /lib32 /lib64 /libx32"},
    {WF_SYSTEM_OPEN, "/usr/local /opt"},
    {WF_SYSTEM_STORE, "/nix /gnu /snap"},
    {WF_SYSTEM_READ_ONLY,
     "/var/lib/dpkg /var/lib/apt /var/lib/rpm /var/lib/pacman /var/lib/alternatives /var/db/pkg "
     "/var/lib/ca-certificates /var/lib/texmf /var/lib/ghc /var/lib/gems /var/cache/fontconfig"},
    {WF_SYSTEM_WITH_SUDO,
     "/var/cache/apt /var/cache/debconf /var/lib/ucf /var/lib/pam /var/lib/locales /var/lib/sgml-base /var/lib/xml-core "
     "/var/lib/tex-common /var/lib/dictionaries-common /var/lib/emacsen-common /var/lib/php/modules /var/lib/python "
     "/var/lib/systemd/deb-systemd-helper-enabled /var/lib/dnf"},
};

bool wf_is_in_system(const wf_value *system, const char *real)
{
    WF_EACH(entry, system) {
        if (wf_system_kind_of(entry) != WF_SYSTEM_LINK && wf_path_within(entry->key, real))
            return true;
    }
    return false;
}

static void add_path(wf_arena *arena, wf_value *system, const char *path, wf_system_kind kind)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return;
    if (S_ISLNK(info.st_mode) && !wf_is_in_system(system, path))
        wf_set_number(arena, system, path, WF_SYSTEM_LINK);
    const char *real = wf_real_path(arena, path);
    if (wf_is_folder(real) && real[1] && (kind == WF_SYSTEM_OPEN || !wf_is_in_system(system, real)))
        wf_set_number(arena, system, real, kind);
}

const wf_value *wf_system_folders(wf_arena *arena)
{
    wf_value *system = wf_map(arena);
    for (size_t i = 0; i < WF_COUNT(shown); i++)
        for (wf_span rest = wf_span_of(shown[i].paths), path; wf_split(&rest, ' ', &path);)
            add_path(arena, system, wf_strndup(arena, path.ptr, path.len), shown[i].kind);
    return system;
}
