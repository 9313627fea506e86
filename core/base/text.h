/* text.h: strings and numbers, whatever the host's locale. */
#pragma once

#include "base/buf.h"

#include <locale.h>
#include <stdint.h>
#include <string.h>

/* A stretch of someone else's text. */
typedef struct wf_span {
    const char *ptr;
    size_t len;
} wf_span;

static inline wf_span wf_span_of(const char *text)
{
    return (wf_span){text, strlen(text)};
}

/* Returns whether two strings are equal. NULL equals nothing, not even NULL. */
static inline bool wf_streq(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

static inline bool wf_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool wf_is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static inline bool wf_is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Returns the value of a hexadecimal digit, or -1 if `c` is none. */
int wf_hex_digit(char c);
bool wf_starts_with(const char *text, const char *prefix);
bool wf_ends_with(const char *text, const char *suffix);
/* Returns whether GitHub accepts `text` as an id or property name: a letter or `_`, then letters, digits, `_`
 * and `-`. */
bool wf_is_identifier(wf_span text);
bool wf_span_equal(wf_span a, wf_span b);
bool wf_span_is(wf_span span, const char *text);
/* Returns the span without white space at either end. */
wf_span wf_trim(wf_span span);
/* Takes the text before the next `separator` off `rest`. Returns false once nothing is left. */
bool wf_split(wf_span *rest, char separator, wf_span *piece);
/* Returns whether `word` is in the space-separated list. */
bool wf_word_in(const char *word, const char *list);
/* Copies at most `most` bytes of the text, in whole characters, and adds WF_CUT if there was more. */
const char *wf_excerpt(wf_arena *arena, wf_span text, size_t most);
/* Copies the text with A to Z in lower case, whatever the locale. */
const char *wf_lower_ascii(wf_arena *arena, wf_span text);
/* Copies the text with a URL's percent escapes undone. */
const char *wf_percent_decode(wf_arena *arena, wf_span text);
/* Returns the offset at which the last `count` lines start. */
size_t wf_last_lines(wf_span text, size_t count);

/* Appends `text` in upper case by simple Unicode mapping, which is how GitHub ignores case. */
void wf_fold(wf_buf *out, wf_span text);
/* Orders two texts as strcmp does, but ignores case in the way of wf_fold. */
int wf_compare_folded(wf_span a, wf_span b);
bool wf_equal_folded(const char *a, const char *b);

/* Decodes the character at the start of `text`. Returns its length, or 0 if it is not valid UTF-8. */
size_t wf_utf8_decode(wf_span text, uint32_t *code);
/* Appends a character. A surrogate becomes U+FFFD. */
void wf_utf8_encode(wf_buf *out, uint32_t code);
/* Counts the characters in `text`. */
size_t wf_utf8_count(wf_span text);
/* Turns a file's bytes into UTF-8 in place: drops a byte order mark and converts UTF-16. */
WF_MUST_USE int wf_decode_text(wf_buf *text, wf_error *err);

/* A search for the name that a misspelt one most likely meant. Zero it, set `name`, then offer candidates. */
typedef struct wf_nearest {
    const char *name;
    const char *best; /* NULL while none is close */
    size_t distance;
} wf_nearest;

/* Keeps `candidate`, without copying it, if it is close to the name and the closest so far. */
void wf_nearest_offer(wf_nearest *nearest, const char *candidate);
/* Returns " (did you mean 'x'?)" for the best candidate, or "" if none was close. */
const char *wf_nearest_hint(const wf_nearest *nearest, wf_arena *arena);

/* Quotes `word` for a POSIX shell if it needs that. */
void wf_shell_quote(wf_buf *out, const char *word);

/* Returns the "C" locale, which all threads share. */
locale_t wf_c_locale(void);
/* Parses a decimal number with optional sign, point and exponent. Returns false for anything else. */
bool wf_parse_decimal(wf_span text, double *out);
/* Parses digits in the base. Returns false for anything else, or for more than 64 bits. */
bool wf_parse_digits(wf_span text, int base, uint64_t *out);

enum { WF_NUMBER_SIZE = 32 };
/* Writes a number as GitHub does (`digits` is then 15), and returns `out`. */
const char *wf_number_text(char out[WF_NUMBER_SIZE], double number, int digits);
/* Writes a size such as "512 B" or "1.5 MB", and returns `out`. */
const char *wf_size_text(char out[WF_NUMBER_SIZE], uint64_t bytes);
