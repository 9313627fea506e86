#include "git/ref_name.h"

#include "git/libgit2.h"

bool wf_git_is_ref_name(const char *name)
{
    for (const char *c = name; *c; c++)
        if ((unsigned char)*c <= ' ' || strchr("~^:?*[\\\x7f", *c))
            return false;
    if (!*name || strchr("-/.", *name))
        return false;
    if (strstr(name, "..") || strstr(name, "//") || strstr(name, "/.") || strstr(name, "@{"))
        return false;
    return !wf_ends_with(name, "/") && !wf_ends_with(name, ".lock");
}

bool wf_git_is_id(const char *name)
{
    return wf_git_is_id_prefix(name, GIT_OID_HEXSZ);
}

bool wf_git_is_id_prefix(const char *name, size_t least)
{
    if (!name)
        return false;
    size_t length = strspn(name, "0123456789abcdefABCDEF");
    return length >= least && length <= GIT_OID_HEXSZ && !name[length];
}

bool wf_git_is_branch_or_tag(const char *ref)
{
    return wf_starts_with(ref, "refs/heads/") || wf_starts_with(ref, "refs/tags/");
}

const char *wf_git_branch_name(const char *ref)
{
    if (!ref || !wf_starts_with(ref, "refs/heads/"))
        return NULL;
    return ref + strlen("refs/heads/");
}
