#include "version.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool version_parse(version *out, const char *text)
{
    *out = (version){0};
    for (int i = 0; i < 3; i++) {
        if (i > 0 && *text++ != '.')
            return false;
        if (!isdigit((unsigned char)text[0]) || (text[0] == '0' && isdigit((unsigned char)text[1])))
            return false;
        char *end;
        errno = 0;
        out->parts[i] = strtoul(text, &end, 10);
        if (errno == ERANGE)
            return false;
        text = end;
    }
    if (*text != '-')
        return *text == '\0';
    size_t length = strlen(++text);
    if (length == 0 || length >= sizeof out->label)
        return false;
    memcpy(out->label, text, length);
    return true;
}

bool version_format(char *out, size_t size, const version *v)
{
    int length = snprintf(out, size, "%lu.%lu.%lu%s%s", v->parts[0], v->parts[1], v->parts[2],
                          v->label[0] ? "-" : "", v->label);
    return length >= 0 && (size_t)length < size;
}
