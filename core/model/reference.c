/* Parses what follows `uses`. */
#include "model/workflow.h"

bool wf_reference_parse(wf_reference *out, wf_arena *arena, const char *uses)
{
    if (wf_starts_with(uses, "docker://")) {
        *out = (wf_reference){.kind = WF_USES_IMAGE, .path = uses + strlen("docker://")};
        return *out->path;
    }
    if (wf_starts_with(uses, "./")) {
        *out = (wf_reference){.kind = WF_USES_LOCAL, .path = uses + 2};
        return true;
    }
    const char *at = strchr(uses, '@');
    if (wf_starts_with(uses, "$/")) {
        *out = (wf_reference){.kind = WF_USES_SELF, .path = uses + 1 + strspn(uses + 1, "/")};
        return !at;
    }
    if (!at || !at[1] || strchr(at + 1, '@'))
        return false;
    wf_span rest = {uses, (size_t)(at - uses)};
    wf_span owner, name;
    if (!wf_split(&rest, '/', &owner) || !wf_split(&rest, '/', &name) || !owner.len || !name.len)
        return false;
    *out = (wf_reference){.kind = WF_USES_REMOTE,
                          .repository = wf_strndup(arena, uses, owner.len + 1 + name.len),
                          .path = wf_strndup(arena, rest.ptr, rest.len),
                          .ref = at + 1};
    return true;
}
