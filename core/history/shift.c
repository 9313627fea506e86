#include "history/shift.h"

#include "base/error.h"

#include <math.h>

enum {
    MEMORY = 30,     /* how many earlier values give the level and the noise */
    SETTLED = 8,     /* how many it takes to know the noise, unless they are close together */
    RECENT_LEVEL = 3 /* a level of fewer, for a series that has just improved */
};

/* How much worse than the level a value must be: by both of these. */
typedef struct margin {
    double share, amount;
} margin;

typedef struct shift_rule {
    struct {
        size_t values; /* so many in a row; 0 ends the list */
        margin margin;
    } tiers[4];
    margin unsettled; /* the least while the noise is not known */
} shift_rule;

static const shift_rule rules[] = {
    [WF_SERIES_SECONDS] = {{{1, {7, 1.5}}, {3, {1, 0.5}}, {5, {0.5, 1}}}, {4, 0}},
    [WF_SERIES_PERCENT] = {{{1, {0, 2}}, {3, {0, 1}}}, {0, 3}},
    [WF_SERIES_OTHER] = {{{1, {0.1, 0}}, {3, {0.05, 0}}}, {0.5, 0}}};

/* A stretch of the series. */
typedef struct stretch {
    const double *values;
    size_t count;
} stretch;

static stretch last_of(stretch all, size_t most)
{
    size_t count = WF_MIN(all.count, most);
    return (stretch){all.values + all.count - count, count};
}

static double lowest_of(stretch some)
{
    double lowest = INFINITY;
    for (size_t i = 0; i < some.count; i++)
        lowest = WF_MIN(lowest, some.values[i]);
    return lowest;
}

/* Gives the median of 1 to MEMORY values. Of two in the middle it takes the better. */
static double median_of(stretch some)
{
    double sorted[MEMORY] = {0};
    for (size_t i = 0; i < some.count; i++) {
        size_t at = i;
        for (; at && sorted[at - 1] > some.values[i]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = some.values[i];
    }
    return sorted[(some.count - 1) / 2];
}

/* The two largest jumps in one direction. */
typedef struct jumps {
    double largest, second;
} jumps;

static void add_jump(jumps *known, double jump)
{
    known->second = WF_MAX(known->second, WF_MIN(known->largest, jump));
    known->largest = WF_MAX(known->largest, jump);
}

/* Gives the change that earlier values explain. One spike does not explain a change that `has_lasted`. */
static double noise_of(stretch earlier, bool has_lasted)
{
    jumps rises = {0};
    jumps falls = {0};
    for (size_t i = 1; i < earlier.count; i++) {
        add_jump(&rises, earlier.values[i] - earlier.values[i - 1]);
        add_jump(&falls, earlier.values[i - 1] - earlier.values[i]);
    }
    double jump = WF_MIN(rises.largest, falls.largest);
    if (has_lasted)
        jump = WF_MIN(rises.second, falls.second);
    return jump * (1.5 + 12 / (double)earlier.count); /* few values have seldom shown their worst */
}

/* Tells whether values show that a change is beyond their noise: they are many, or close together. */
static bool is_settled(stretch some, double change)
{
    double spread = some.count > 2 ? change / 10 : 0;
    double lowest = lowest_of(last_of(some, SETTLED));
    for (size_t i = 0; some.count < SETTLED && i < some.count; i++)
        if (some.values[i] - lowest > spread)
            return false;
    return some.count > 1;
}

/* Gives the usual value, or that of the last few if they are better by more than noise. */
static double level_of(stretch some, double noise)
{
    double usual = median_of(last_of(some, MEMORY));
    double recent = median_of(last_of(some, RECENT_LEVEL));
    return usual - recent > noise ? recent : usual;
}

static bool exceeds(double value, double level, margin by)
{
    const double rounding = 1e-9; /* 88.1 less 86.1 is 2 */
    double change = (value - level) * (1 + rounding);
    return change > 0 && change >= by.amount && change >= by.share * fabs(level);
}

/* A search along a series. */
typedef struct search {
    const shift_rule *rule;
    stretch so_far;
    size_t start;  /* of the values that give the level: those since the latest shift */
    double lowest; /* of all so far, for a quick no */
} search;

/* Tells whether the latest values, by one tier of the rule, are a shift. Sets its `from` and `first`. */
static bool is_shift(wf_shift *out, const search *self, size_t values, margin by)
{
    if (self->so_far.count <= self->start + values)
        return false;
    size_t first = self->so_far.count - values;
    double value = lowest_of(last_of(self->so_far, values));
    if (!exceeds(value, self->lowest, by))
        return false;
    stretch earlier = last_of((stretch){self->so_far.values, first}, MEMORY);
    double noise = noise_of(earlier, values > 1);
    if (value - self->lowest <= noise)
        return false;
    stretch before = {self->so_far.values + self->start, first - self->start};
    double level = level_of(before, noise);
    if (self->start && level > 0 && median_of(earlier) > 0) /* the noise has grown with the latest shift */
        noise *= fmax(1, level / median_of(earlier));
    *out = (wf_shift){.from = level, .first = first};
    return exceeds(value, level, by) && value - level > noise &&
           (is_settled(before, value - level) || exceeds(value, level, self->rule->unsettled));
}

static bool ends_in_shift(wf_shift *out, const search *self)
{
    for (size_t i = 0; self->rule->tiers[i].values; i++)
        if (is_shift(out, self, self->rule->tiers[i].values, self->rule->tiers[i].margin))
            return true;
    return false;
}

bool wf_find_shift(wf_shift *out, const double *values, size_t count, wf_series_kind kind)
{
    search self = {.rule = &rules[kind], .so_far = {values, 0}, .lowest = INFINITY};
    bool holds = false;
    double recovered_below = 0;
    for (size_t i = 0; i < count; i++) {
        wf_shift found;
        self.so_far.count++;
        self.lowest = WF_MIN(self.lowest, values[i]);
        if (holds && values[i] < recovered_below) {
            holds = false;
            self.start = 0;
        }
        if (!ends_in_shift(&found, &self))
            continue;
        if (!holds) {
            double change = lowest_of(last_of(self.so_far, i + 1 - found.first)) - found.from;
            recovered_below = found.from + change / 4;
            while (found.first > 1 && values[found.first - 1] > recovered_below) /* it came in steps */
                found.first--;
            *out = found;
        }
        holds = true;
        out->noticed = i;
        self.start = i; /* the values on the way here are no level */
    }
    return holds;
}
