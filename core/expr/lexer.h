/* lexer.h: an expression's tokens. */
#pragma once

#include "base/text.h"

typedef enum wf_token_kind {
    WF_TOKEN_END,
    WF_TOKEN_SYMBOL, /* punctuation or an operator */
    WF_TOKEN_WORD,
    WF_TOKEN_NUMBER,
    WF_TOKEN_STRING, /* with its quotes */
    WF_TOKEN_BAD
} wf_token_kind;

typedef struct wf_token {
    wf_token_kind kind;
    wf_span text;
} wf_token;

/* Reads the token that follows `previous` in a NUL-terminated expression. For the first token, pass an empty
 * one at the expression's start. */
wf_token wf_token_after(wf_token previous);
