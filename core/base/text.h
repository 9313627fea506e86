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

/* -1 if `c` is no hexadecimal digit. */
int wf_hex_digit(char c);
bool wf_starts_with(const char *text, const char *prefix);
bool wf_ends_with(const char *text, const char *suffix);
/* A letter or `_`, then letters, digits, `_` and `-`: what GitHub accepts as an id or property name. */
bool wf_is_identifier(wf_span text);
bool wf_span_is(wf_span span, const char *text);
wf_span wf_trim(wf_span span);
/* Takes the text before the next `separator` off `rest`. False once nothing is left. */
bool wf_split(wf_span *rest, char separator, wf_span *piece);
/* Whether `word` is in the space-separated list. */
bool wf_word_in(const char *word, const char *list);
/* At most `most` bytes of the text, and WF_CUT if there was more. */
const char *wf_excerpt(wf_arena *arena, wf_span text, size_t most);
/* The offset at which the last `count` lines start. */
size_t wf_last_lines(wf_span text, size_t count);

/* Appends `text` in upper case by simple Unicode mapping, which is how GitHub ignores case. */
void wf_fold(wf_buf *out, wf_span text);
int wf_compare_folded(wf_span a, wf_span b);
bool wf_equal_folded(const char *a, const char *b);

/* The length of the valid UTF-8 sequence at the start of `text`, or 0. */
size_t wf_utf8_decode(wf_span text, uint32_t *code);
void wf_utf8_encode(wf_buf *out, uint32_t code);
size_t wf_utf8_count(wf_span text);
/* Turns a file's bytes into UTF-8 in place: drops a byte order mark and converts UTF-16. */
WF_MUST_USE int wf_decode_text(wf_buf *text, wf_error *err);

/* Finds the candidate that a misspelt name most likely meant. Zero it, set `name`, then offer candidates. */
typedef struct wf_nearest {
    const char *name;
    const char *best; /* NULL while none is close */
    size_t distance;
} wf_nearest;

void wf_nearest_offer(wf_nearest *nearest, const char *candidate);
/* " (did you mean 'x'?)", or "". */
const char *wf_nearest_hint(const wf_nearest *nearest, wf_arena *arena);

/* Quotes `word` for a POSIX shell if it needs that. */
void wf_shell_quote(wf_buf *out, const char *word);

locale_t wf_c_locale(void);
/* Accepts a decimal number with optional sign, point and exponent, and nothing else. */
bool wf_parse_decimal(wf_span text, double *out);
/* Accepts digits in the base, and nothing else. */
bool wf_parse_digits(wf_span text, int base, uint64_t *out);

enum { WF_NUMBER_SIZE = 32 };
/* Writes a number as GitHub does (`digits` is then 15), and returns `out`. */
const char *wf_number_text(char out[WF_NUMBER_SIZE], double number, int digits);
/* "512 B", "1.5 MB". */
const char *wf_size_text(char out[WF_NUMBER_SIZE], uint64_t bytes);
