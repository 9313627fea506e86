/* embed.h: files of the source tree as strings in the program. The Makefile must list them for the object. */
#pragma once

/* clang-format off */
#define EMBED_FILE(path) ".incbin \"" path "\"\n"
/* Defines `name` as the text of one or more EMBED_FILEs. */
#define EMBED(name, parts)                                                                                   \
    __asm__(".pushsection .rodata\n.globl " #name "\n.hidden " #name "\n" #name ":\n" parts                  \
            ".byte 0\n.popsection");                                                                         \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses) */
/* clang-format on */
