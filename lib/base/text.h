// A growing string, or run of bytes, in an arena. Start with `Text text = {.arena = arena}`.
#pragma once

#include "lib/base/arena.h"

typedef struct {
    Arena *arena;
    char *data; // NULL until something is appended, and always followed by a NUL after that
    size_t size, capacity;
} Text;

void text_append(Text *text, const void *bytes, size_t size);
void text_put(Text *text, const char *string);
__attribute__((format(printf, 2, 3))) void text_printf(Text *text, const char *format, ...);

static inline const char *text_string(const Text *text) { return text->data ? text->data : ""; }
