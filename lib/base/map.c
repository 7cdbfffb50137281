#include "lib/base/map.h"

#include "lib/base/digest.h"

#include <string.h>

typedef struct MapEntry {
    uint64_t hash;
    const void *key; // NULL in a free entry
    size_t size;
    void *value;
} MapEntry;

// Linear probing, in a table that is never more than half full.
static MapEntry *probe(const Map *map, uint64_t hash, const void *key, size_t size) {
    for (size_t i = hash;; i++) {
        MapEntry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key) return entry;
        if (entry->hash == hash && entry->size == size && (!size || !memcmp(entry->key, key, size))) return entry;
    }
}

static void grow(Arena *arena, Map *map) {
    Map grown = {.count = map->count, .capacity = map->capacity ? 4 * map->capacity : 32};
    grown.entries = NEW(arena, MapEntry, grown.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const MapEntry *entry = &map->entries[i];
        if (entry->key) *probe(&grown, entry->hash, entry->key, entry->size) = *entry;
    }
    *map = grown;
}

void *map_get(const Map *map, const void *key, size_t size) {
    return map->count ? probe(map, short_hash_of(key, size), key, size)->value : NULL;
}

void **map_slot(Arena *arena, Map *map, const void *key, size_t size) {
    if (2 * map->count >= map->capacity) grow(arena, map);
    uint64_t hash = short_hash_of(key, size);
    MapEntry *entry = probe(map, hash, key, size);
    if (!entry->key) {
        *entry = (MapEntry){hash, arena_copy(arena, key, size, 1), size, NULL};
        map->count++;
    }
    return &entry->value;
}
