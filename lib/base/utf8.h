// Decoding UTF-8 that may be malformed.
#pragma once

#include <stdint.h>

// The length in bytes of the character at `at`, which is before `end`, or 0 if it is not valid UTF-8.
static inline int utf8_decode(const char *at, const char *end, uint32_t *code) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = (unsigned char)*at;
    if (*code < 0x80) return 1;
    int length = __builtin_clz(~(*code << 24));
    if (length < 2 || length > 4 || end - at < length) return 0;
    *code &= 0x7FU >> length;
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80) return 0;
        *code = *code << 6 | (at[i] & 0x3F);
    }
    return *code >= smallest[length] && *code <= 0x10FFFF && (*code < 0xD800 || *code > 0xDFFF) ? length : 0;
}
