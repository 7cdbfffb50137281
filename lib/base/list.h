// Growable arrays in an arena. A zeroed list is empty; growing one moves its items.
#pragma once

#include "lib/base/arena.h"

#include <string.h>

#define LIST(T)                                                                                                        \
    struct {                                                                                                           \
        T *items; /* NOLINT(bugprone-macro-parentheses): T is a type */                                                \
        int count, capacity;                                                                                           \
    }

static inline void *list_make_room(Arena *arena, void *items, int count, int *capacity, size_t size) {
    if (count < *capacity) return items;
    int grown = count ? 2 * count : 4;
    void *moved = arena_alloc(arena, (size_t)grown, size);
    *capacity = grown;
    return count ? memcpy(moved, items, (size_t)count * size) : moved;
}

#define PUSH(arena, list, ...)                                                                                         \
    do {                                                                                                               \
        __typeof__(list) pushed_list = (list);                                                                         \
        __typeof__(*pushed_list->items) pushed_item = __VA_ARGS__;                                                     \
        pushed_list->items = (__typeof__(pushed_list->items))list_make_room(                                           \
            arena, (void *)pushed_list->items, pushed_list->count, &pushed_list->capacity, sizeof(pushed_item));       \
        pushed_list->items[pushed_list->count++] = pushed_item;                                                        \
    } while (0)

// Runs with `item` pointing at each element in turn. The list must not grow meanwhile.
// NOLINTBEGIN(bugprone-macro-parentheses): item is a declarator
#define EACH(item, list)                                                                                               \
    for (__typeof__(&*(list).items) item = (list).items; item && item < (list).items + (list).count; item++)
// NOLINTEND(bugprone-macro-parentheses)

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
