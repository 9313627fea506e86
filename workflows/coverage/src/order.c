#include "version.h"

#include <string.h>

int version_compare(const version *a, const version *b)
{
    for (int i = 0; i < 3; i++)
        if (a->parts[i] != b->parts[i])
            return a->parts[i] < b->parts[i] ? -1 : 1;
    if (!a->label[0] || !b->label[0])
        return !a->label[0] - !b->label[0];
    return strcmp(a->label, b->label);
}

version version_bump(const version *v, version_part part)
{
    version next = {0};
    for (version_part i = VERSION_MAJOR; i <= part; i++)
        next.parts[i] = v->parts[i] + (i == part);
    return next;
}

bool version_in_range(const version *v, const char *range)
{
    version bound;
    if (!range[0] || !version_parse(&bound, range + 1))
        return false;
    int order = version_compare(v, &bound);
    version end = version_bump(&bound, range[0] == '^' ? VERSION_MAJOR : VERSION_MINOR);
    switch (range[0]) {
    case '=':
        return order == 0;
    case '<':
        return order < 0;
    case '>':
        return order > 0;
    case '^':
    case '~':
        return order >= 0 && version_compare(v, &end) < 0;
    default:
        return false;
    }
}
