// A hash table in an arena, from byte strings to pointers. A zeroed map is empty.
#pragma once

#include "lib/base/arena.h"

typedef struct {
    struct MapEntry *entries;
    size_t count, capacity;
} Map;

void *map_get(const Map *map, const void *key, size_t size); // NULL if absent
// Where the key's value is kept, NULL at first. A new key is copied. The place moves when another key is added.
void **map_slot(Arena *arena, Map *map, const void *key, size_t size);
