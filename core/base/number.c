/* The parts of text.h that read and write numbers, in the "C" locale. */
#include "base/text.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static locale_t c_locale;

static void load_c_locale(void)
{
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

locale_t wf_c_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_c_locale);
    return c_locale;
}

int wf_hex_digit(char c)
{
    if (wf_is_digit(c))
        return c - '0';
    int lower = c | 0x20;
    if (lower >= 'a' && lower <= 'f')
        return lower - 'a' + 10;
    return -1;
}

bool wf_parse_decimal(wf_span text, double *out)
{
    char copy[400];
    if (!text.len || text.len >= sizeof copy)
        return false;
    memcpy(copy, text.ptr, text.len);
    copy[text.len] = '\0';
    if (strspn(copy, "0123456789+-.eE") != text.len)
        return false;
    char *end;
    *out = strtod_l(copy, &end, wf_c_locale());
    return end == copy + text.len;
}

bool wf_parse_digits(wf_span text, int base, uint64_t *out)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.len; i++) {
        int digit = wf_hex_digit(text.ptr[i]);
        if (digit < 0 || digit >= base)
            return false;
        if (__builtin_mul_overflow(value, (uint64_t)base, &value) ||
            __builtin_add_overflow(value, (uint64_t)digit, &value))
            return false;
    }
    *out = value;
    return text.len > 0;
}

const char *wf_number_text(char out[WF_NUMBER_SIZE], double number, int digits)
{
    if (isnan(number)) {
        snprintf(out, WF_NUMBER_SIZE, "NaN");
    } else if (isinf(number)) {
        snprintf(out, WF_NUMBER_SIZE, "%s", number > 0 ? "Infinity" : "-Infinity");
    } else if (fabs(number) < 1e15 && number == trunc(number)) {
        snprintf(out, WF_NUMBER_SIZE, "%lld", (long long)number);
    } else {
        locale_t previous = uselocale(wf_c_locale());
        snprintf(out, WF_NUMBER_SIZE, "%.*G", WF_MIN(digits, 17), number);
        uselocale(previous);
    }
    return out;
}

const char *wf_size_text(char out[WF_NUMBER_SIZE], uint64_t bytes)
{
    static const char units[] = "kMGTPE";
    if (bytes < 1000) {
        snprintf(out, WF_NUMBER_SIZE, "%u B", (unsigned)bytes);
        return out;
    }
    size_t unit = 0;
    uint64_t tenths = bytes / 100;
    for (; tenths >= 10000; unit++)
        tenths /= 1000;
    snprintf(out, WF_NUMBER_SIZE, "%u.%u %cB", (unsigned)tenths / 10, (unsigned)tenths % 10, units[unit]);
    return out;
}
