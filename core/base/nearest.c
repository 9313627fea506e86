/* The parts of text.h that find the name that a misspelt one meant. */
#include "base/text.h"

enum { LONGEST_NAME = 64 };

static bool alike(char a, char b)
{
    return a == b || (wf_is_letter(a) && (a ^ b) == 0x20) || (strchr("-_", a) && strchr("-_", b));
}

/* Counts the edits that turn `a` into `b`. A swap of neighbours is one; case and the kind of dash
 * are none. */
static size_t edit_distance(wf_span a, wf_span b)
{
    unsigned char cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= a.len; i++) {
        for (size_t j = 0; j <= b.len; j++) {
            int best = (int)(i + j);
            if (i && j) {
                best = WF_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = WF_MIN(best, cost[i - 1][j - 1] + !alike(a.ptr[i - 1], b.ptr[j - 1]));
            }
            if (i > 1 && j > 1 && alike(a.ptr[i - 1], b.ptr[j - 2]) && alike(a.ptr[i - 2], b.ptr[j - 1]))
                best = WF_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[a.len][b.len];
}

void wf_nearest_offer(wf_nearest *nearest, const char *candidate)
{
    wf_span name = wf_span_of(nearest->name);
    wf_span other = wf_span_of(candidate);
    if (name.len > LONGEST_NAME || other.len > LONGEST_NAME)
        return;
    size_t distance = edit_distance(name, other);
    bool close = distance <= WF_MAX(name.len, other.len) / 3 ||
                 (name.len > 3 && wf_starts_with(candidate, nearest->name));
    if (close && (!nearest->best || distance < nearest->distance)) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

const char *wf_nearest_hint(const wf_nearest *nearest, wf_arena *arena)
{
    if (!nearest->best)
        return "";
    return wf_format(arena, " (did you mean '%s'?)", nearest->best);
}
