#include "unit.h"

#include "history/shift.h"

#include <math.h>

enum { NIGHTS = 100 };

#define SERIES(...) (const double[]){__VA_ARGS__}, WF_COUNT(((const double[]){__VA_ARGS__}))

/* Marks each night on which a digest would speak with `!`, and the others with a dot. */
static const char *told(wf_arena *arena, wf_series_kind kind, const double *values, size_t count)
{
    char *marks = WF_NEW_ARRAY(arena, char, count + 1);
    for (size_t night = 0; night < count; night++) {
        wf_shift shift;
        marks[night] = wf_find_shift(&shift, values, night + 1, kind) && shift.noticed == night ? '!' : '.';
    }
    return marks;
}

static double uniform(void)
{
    return ((double)unit_random(1000000) + 0.5) / 1000000;
}

static double normal(void)
{
    return sqrt(-2 * log(uniform())) * cos(2 * M_PI * uniform());
}

TEST(a_shift_is_told_once)
{
    const wf_series_kind times = WF_SERIES_SECONDS;
    assert_string_equal(told(arena, times, SERIES(0.1, 1.5, 4, 4, 4.1, 3.9, 4, 4)), "..!.....");
    assert_string_equal(told(arena, times, SERIES(0.1, 0.1, 0.1, 1, 2, 4, 4, 4, 4)), "....!....");
    assert_string_equal(told(arena, times, SERIES(0.1, 0.12, 0.09, 4, 4, 4, 4, 4, 50, 50)), "...!....!.");
    assert_string_equal(told(arena, times, SERIES(60, 61, 59, 60, 62, 60, 61, 60, 99, 98, 99, 99, 98, 99)),
                        "............!.");
    assert_string_equal(told(arena, times, SERIES(5, 0.1, 0.1, 0.1, 4, 4)), "....!.");
    assert_string_equal(told(arena, times, SERIES(0.1, 0.11, 0.09, 2, 2, 2)), "...!..");
    assert_string_equal(told(arena, times, SERIES(10, 10.2, 9.9, 30, 30, 30)), ".....!");
    assert_string_equal(told(arena, times, SERIES(0.1, 0.11, 0.09, 1.2, 0.1)), ".....");
    assert_string_equal(told(arena, times, SERIES(2, 2.1, 1.9, 3, 3, 3, 3, 3)), "........");
    /* Coverage, negated. A rise is no noise, and a fall counts from where it has risen to. */
    assert_string_equal(told(arena, WF_SERIES_PERCENT, SERIES(-90, -80, -80, -80)), ".!..");
    assert_string_equal(told(arena, WF_SERIES_PERCENT, SERIES(-60, -70, -80, -85, -85, -81, -81)), ".....!.");
    assert_string_equal(told(arena, WF_SERIES_PERCENT, SERIES(-90, -90, -88.5, -88.5, -88.5, -88.5)),
                        "....!.");
    assert_string_equal(told(arena, WF_SERIES_PERCENT, SERIES(-80, -80.1, -79.9, -77.5, -77.5)), "...!.");
    assert_string_equal(told(arena, WF_SERIES_PERCENT, SERIES(-80, -81, -80.5, -78.4)), "....");
    assert_string_equal(told(arena, WF_SERIES_OTHER, SERIES(1000, 1002, 1005, 1300, 1301)), "...!.");
    assert_string_equal(told(arena, WF_SERIES_OTHER, SERIES(1000, 1000, 1200, 1200, 1210, 1200)), "..!...");
    assert_string_equal(told(arena, WF_SERIES_OTHER, SERIES(0, 0, 3, 3, 3)), "..!..");
}

TEST(a_shift_is_over_when_the_series_is_back_and_a_second_spike_is_noise)
{
    wf_shift shift;
    assert_true(wf_find_shift(&shift, SERIES(0.1, 0.1, 4, 4), WF_SERIES_SECONDS));
    assert_true(shift.from == 0.1 && shift.first == 2);
    assert_false(wf_find_shift(&shift, SERIES(0.1, 0.1, 4, 4, 0.1), WF_SERIES_SECONDS));
    assert_string_equal(told(arena, WF_SERIES_SECONDS, SERIES(0.1, 0.1, 4, 0.1, 0.1, 4, 0.1, 4, 0.1)),
                        "..!......");
    assert_string_equal(told(arena, WF_SERIES_SECONDS, SERIES(0.1, 0.1, 4, 0.1, 0.1, 4, 4, 4, 4)),
                        "..!....!.");
}

/* A series with noise, and from its middle on perhaps a real change. */
typedef struct noisy {
    wf_series_kind kind;
    double level, deviation; /* the latter as a share of the level */
    double spikes;           /* the share of values that are three times as high */
    double change;           /* a factor that must be found */
} noisy;

static const noisy noisy_series[] = {
    {WF_SERIES_SECONDS, 0.01, 0.3, 0.05, 500}, {WF_SERIES_SECONDS, 0.1, 0.3, 0.05, 40},
    {WF_SERIES_SECONDS, 2, 0.2, 0.02, 6},      {WF_SERIES_SECONDS, 60, 0.1, 0, 2},
    {WF_SERIES_PERCENT, -85, 0.004, 0, 0.94},  {WF_SERIES_OTHER, 1e6, 0.01, 0, 1.2},
    {WF_SERIES_OTHER, -500, 0.08, 0, 0.4}};

/* Counts the nights that are told of, from `first` on. */
static size_t count_told(wf_arena *arena, const noisy *series, double change, size_t first)
{
    double values[NIGHTS];
    for (size_t night = 0; night < NIGHTS; night++) {
        values[night] = series->level * exp(series->deviation * normal());
        if (uniform() < series->spikes)
            values[night] *= 3;
        if (night >= NIGHTS / 2)
            values[night] *= change;
    }
    size_t count = 0;
    for (const char *mark = told(arena, series->kind, values, NIGHTS) + first; *mark; mark++)
        count += *mark == '!';
    return count;
}

TEST(noise_is_hardly_ever_a_shift_and_a_change_in_it_nearly_always)
{
    enum { TRIES = 100 };
    for (const noisy *series = noisy_series; series < noisy_series + WF_COUNT(noisy_series); series++) {
        size_t false_alarms = 0, found_once = 0;
        for (int i = 0; i < TRIES; i++) {
            false_alarms += count_told(arena, series, 1, 0);
            found_once += count_told(arena, series, series->change, NIGHTS / 2) == 1;
        }
        assert_in_range(false_alarms, 0, 5); /* in 10,000 nights */
        assert_in_range(found_once, TRIES * 9 / 10, TRIES);
    }
}
