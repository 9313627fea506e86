#include "base/timestamp.h"

#include <time.h>

double wf_parse_timestamp(const char *text)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!rest)
        return 0;
    double fraction = 0;
    if (!wf_parse_decimal((wf_span){rest, strcspn(rest, "Z+")}, &fraction))
        fraction = 0;
    return ((double)timegm(&parts) + fraction) * 1000;
}

const char *wf_timestamp(wf_arena *arena, double moment)
{
    time_t seconds = (time_t)(moment / 1000);
    struct tm parts;
    char text[40] = "";
    if (gmtime_r(&seconds, &parts))
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return wf_strdup(arena, text);
}
