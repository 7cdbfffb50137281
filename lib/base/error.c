#include "lib/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// Ends an overlong message with "...", without cutting a UTF-8 sequence in two.
static void mark_cut(char *message, size_t size) {
    size_t end = size - sizeof "...";
    while (end > 0 && (message[end] & 0xC0) == 0x80) end--;
    memcpy(message + end, "...", sizeof "...");
}

jit_status fail(jit_error *error, jit_status status, const char *format, ...) {
    if (!error) return status;
    jit_error made = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(made.message, sizeof made.message, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof made.message) mark_cut(made.message, sizeof made.message);
    *error = made;
    return status;
}
