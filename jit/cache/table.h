// The cache behind plans, kernels and precomputed tensors: shared objects, found by a digest of what they are made of.
//
// An entry lives, and can be found, for as long as anyone holds it. The table itself holds those used most recently,
// within its limits; with a limit of 0 it holds none. Any thread may call any of these.
#pragma once

#include "lib/base/arena.h"

#include <stdbool.h>
#include <xxhash.h>

typedef XXH128_hash_t Digest;

// The digest of whatever gave `before`, followed by these bytes.
Digest digest_add(Digest before, const void *data, size_t size);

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

// The table lets go of its entries when `owner` dies. Nobody else may hold one by then.
Table *table_create(Arena *owner, int64_t most_kept, int64_t most_bytes);

// A zeroed object of `size` bytes that starts with an Entry, in a new child of `parent`.
void *entry_create(Arena *parent, Digest key, size_t size);

// Both give the caller a reference. table_find returns NULL if there is no such entry. table_add takes the entry from
// its parent, unless another thread has added the key first: then it returns that one, and leaves this one be.
void *table_find(Table *table, Digest key);
void *table_add(Table *table, Entry *entry);

void entry_release(void *entry); // accepts NULL
// Passes the caller's reference to `holder`, and returns the entry, which may be NULL.
void *entry_give(Arena *holder, void *entry);

// One of the table's statistics, such as &table->count.
int64_t table_read(const int64_t *statistic);
