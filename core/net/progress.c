#include "net/progress.h"

enum { QUIET_TIME = 2000 };

void wf_progress_note(wf_progress *progress, uint64_t done)
{
    int64_t now = wf_now();
    int64_t passed = now - progress->said_at;
    if (!progress->label || (progress->said_at && passed < QUIET_TIME))
        return;
    if (progress->said_at && done > progress->said) {
        char so_far[WF_NUMBER_SIZE], total[WF_NUMBER_SIZE], speed[WF_NUMBER_SIZE];
        wf_size_text(so_far, done);
        wf_size_text(speed, (done - progress->said) * 1000 / (uint64_t)passed);
        if (progress->total)
            wf_say(&progress->messages, false, "%s: %s of %s (%d%%), %s/s", progress->label, so_far,
                   wf_size_text(total, progress->total), (int)(100 * (double)done / (double)progress->total),
                   speed);
        else
            wf_say(&progress->messages, false, "%s: %s, %s/s", progress->label, so_far, speed);
    }
    progress->said_at = now;
    progress->said = done;
}
