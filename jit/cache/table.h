// A table of reference-counted objects, keyed by a digest of whatever they were made from. It is the cache behind
// plans, kernels and precomputed tensors.
//
// An entry can be found for as long as anyone holds a reference to it. The table itself holds references to the most
// recently used entries, up to its limits, and to none if a limit is 0. All of these functions are thread-safe.
#pragma once

#include "lib/base/digest.h"
#include "lib/base/list.h"

#include <stdbool.h>

// The first member of a cached object, which lives in an arena of its own.
typedef struct Entry {
    Digest key;
    Arena *arena;
    int64_t bytes; // what it counts towards the table's limit
    struct Table *table;
    struct Entry *chain, *newer, *older;
    int references;
    bool is_kept;
} Entry;

typedef struct Table {
    int64_t most_kept, most_bytes;
    int64_t count, bytes, kept_count, kept_bytes;
    Entry *newest, *oldest;
    Entry **buckets, *first_bucket;
    size_t bucket_count;
} Table;

// The table releases its entries when `owner` is destroyed. All other references must be gone by then.
Table *table_create(Arena *owner, int64_t most_kept, int64_t most_bytes);

// A zeroed object of `size` bytes that starts with an Entry, in a new child of `parent`.
void *entry_create(Arena *parent, Digest key, size_t size);

// Both return a new reference. table_find returns NULL if the key is absent. table_add detaches the entry from its
// parent arena and adds it. If another thread added the key first, it returns that thread's entry and leaves this one
// untouched.
void *table_find(Table *table, Digest key);
void *table_add(Table *table, Entry *entry);

// Gives up the table's own references, but for that to the entry used last.
void table_keep_newest(Table *table);
// A new reference to the most recently used entry that the table keeps and that fits, or NULL. `fits` runs under the
// tables' lock, so it must be quick and cannot allocate.
void *table_search(Table *table, bool (*fits)(Entry *entry, const void *wanted), const void *wanted);

typedef LIST(Digest) Digests;
// The keys of all entries at one moment.
Digests table_keys(Arena *arena, const Table *table);

void entry_release(void *entry); // accepts NULL
// Passes the caller's reference to `holder`, and returns the entry, which may be NULL.
void *entry_give(Arena *holder, void *entry);

// One of the table's statistics, such as &table->count.
int64_t table_read(const int64_t *statistic);
