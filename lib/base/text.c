#include "lib/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// Lengthens the text by `size` bytes and returns where they go.
static char *extend(Text *text, size_t size) {
    if (text->size + size >= text->capacity) {
        size_t capacity = 2 * (text->size + size) + 64;
        char *data = NEW(text->arena, char, capacity);
        text->data = text->size ? memcpy(data, text->data, text->size) : data;
        text->capacity = capacity;
    }
    text->size += size;
    text->data[text->size] = '\0';
    return text->data + text->size - size;
}

void text_append(Text *text, const void *bytes, size_t size) {
    if (size) memcpy(extend(text, size), bytes, size);
}

void text_put(Text *text, const char *string) { text_append(text, string, strlen(string)); }

void text_printf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *place = extend(text, size);
    va_start(arguments, format);
    vsnprintf(place, size + 1, format, arguments);
    va_end(arguments);
}
