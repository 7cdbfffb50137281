#include "jit/cache/table.h"

#include "lib/base/locks.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static Entry **link_to(const Table *table, Digest key) {
    Entry **link = &table->buckets[key.low & (table->bucket_count - 1)];
    while (*link && !digests_equal((*link)->key, key)) link = &(*link)->chain;
    return link;
}

static void free_buckets(Table *table, Entry **buckets) {
    if (buckets != &table->first_bucket) free((void *)buckets);
}

// If there is no memory to grow, the table still works, with longer hash chains.
static void try_to_grow(Table *table) {
    size_t old_count = table->bucket_count, size = 8 * old_count * sizeof(Entry *);
    Entry **old = table->buckets, **buckets = (Entry **)heap_try_alloc(size, sizeof(Entry *));
    if (!buckets) return;
    table->buckets = (Entry **)memset((void *)buckets, 0, size);
    table->bucket_count *= 8;
    for (size_t i = 0; i < old_count; i++)
        for (Entry *entry = old[i], *next; entry; entry = next) {
            next = entry->chain;
            entry->chain = NULL;
            *link_to(table, entry->key) = entry;
        }
    free_buckets(table, old);
}

// The table's reference passes to the caller.
static void stop_keeping(Table *table, Entry *entry) {
    *(entry->newer ? &entry->newer->older : &table->newest) = entry->older;
    *(entry->older ? &entry->older->newer : &table->oldest) = entry->newer;
    entry->is_kept = false;
    table->kept_count--;
    table->kept_bytes -= entry->bytes;
}

static void use(Table *table, Entry *entry) {
    entry->references++;
    if (!table->most_kept) return;
    if (entry->is_kept)
        stop_keeping(table, entry);
    else
        entry->references++;
    entry->is_kept = true;
    entry->newer = NULL;
    entry->older = table->newest;
    *(table->newest ? &table->newest->newer : &table->oldest) = entry;
    table->newest = entry;
    table->kept_count++;
    table->kept_bytes += entry->bytes;
}

static Entry *take_surplus(Table *table) {
    bool is_over =
        table->kept_count > table->most_kept || (table->kept_count > 1 && table->kept_bytes > table->most_bytes);
    Entry *oldest = is_over ? table->oldest : NULL;
    if (oldest) stop_keeping(table, oldest);
    return oldest;
}

// Destroying an entry may release others, so it happens outside the lock.
static void trim_and_unlock(Table *table) {
    for (Entry *surplus; (surplus = take_surplus(table));) {
        unlock(TABLE_LOCK);
        entry_release(surplus);
        lock(TABLE_LOCK);
    }
    unlock(TABLE_LOCK);
}

void table_keep_newest(Table *table) {
    lock(TABLE_LOCK);
    while (table->kept_count > 1) {
        Entry *oldest = table->oldest;
        stop_keeping(table, oldest);
        unlock(TABLE_LOCK);
        entry_release(oldest);
        lock(TABLE_LOCK);
    }
    unlock(TABLE_LOCK);
}

static void destroy_table(void *resource) {
    Table *table = resource;
    lock(TABLE_LOCK);
    table->most_kept = 0;
    trim_and_unlock(table);
    assert(!table->count);
    free_buckets(table, table->buckets);
}

Table *table_create(Arena *owner, int64_t most_kept, int64_t most_bytes) {
    Table *table = NEW(owner, Table, 1);
    *table = (Table){most_kept, most_bytes, .buckets = &table->first_bucket, .bucket_count = 1};
    arena_defer(owner, destroy_table, table);
    return table;
}

void *entry_create(Arena *parent, Digest key, size_t size) {
    Arena *arena = arena_create(parent);
    Entry *entry = arena_alloc(arena, 1, size);
    *entry = (Entry){.key = key, .arena = arena};
    return entry;
}

void *table_find(Table *table, Digest key) {
    lock(TABLE_LOCK);
    Entry *entry = *link_to(table, key);
    if (entry) use(table, entry);
    trim_and_unlock(table);
    return entry;
}

void *table_search(Table *table, bool (*fits)(Entry *entry, const void *wanted), const void *wanted) {
    lock(TABLE_LOCK);
    Entry *entry = table->newest;
    while (entry && !fits(entry, wanted)) entry = entry->older;
    if (entry) use(table, entry);
    unlock(TABLE_LOCK);
    return entry;
}

// Nothing may be allocated under the lock, so it tries again if the table has grown meanwhile.
Digests table_keys(Arena *arena, const Table *table) {
    Digests keys = {0};
    lock(TABLE_LOCK);
    while (keys.capacity < table->count) {
        keys.capacity = (int)table->count;
        unlock(TABLE_LOCK);
        keys.items = NEW(arena, Digest, keys.capacity);
        lock(TABLE_LOCK);
    }
    for (size_t i = 0; keys.items && i < table->bucket_count; i++)
        for (const Entry *entry = table->buckets[i]; entry; entry = entry->chain) keys.items[keys.count++] = entry->key;
    unlock(TABLE_LOCK);
    return keys;
}

void *table_add(Table *table, Entry *entry) {
    lock(TABLE_LOCK);
    if ((size_t)table->count > 2 * table->bucket_count) try_to_grow(table);
    Entry **link = link_to(table, entry->key);
    if (!*link) {
        arena_detach(entry->arena);
        entry->table = table;
        table->count++;
        table->bytes += entry->bytes;
        *link = entry;
    }
    Entry *shared = *link;
    use(table, shared);
    trim_and_unlock(table);
    return shared;
}

void entry_release(void *entry) {
    Entry *held = entry;
    if (!held) return;
    lock(TABLE_LOCK);
    bool was_last = --held->references == 0;
    if (was_last) {
        *link_to(held->table, held->key) = held->chain;
        held->table->count--;
        held->table->bytes -= held->bytes;
    }
    unlock(TABLE_LOCK);
    if (was_last) arena_release(held->arena);
}

void *entry_give(Arena *holder, void *entry) {
    if (entry) arena_defer(holder, entry_release, entry);
    return entry;
}

int64_t table_read(const int64_t *statistic) {
    lock(TABLE_LOCK);
    int64_t value = *statistic;
    unlock(TABLE_LOCK);
    return value;
}
