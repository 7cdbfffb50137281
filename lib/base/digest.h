// Hashes of bytes. A digest is long enough to stand for the bytes, as a cache's key or a file's checksum.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t low, high;
} Digest;

// XXH3-128, which the format of saved programs fixes.
Digest digest_of(const void *data, size_t size);
// Extends the digest `before` with more bytes.
Digest digest_add(Digest before, const void *data, size_t size);
// The same for bytes whose digest is known.
Digest digest_join(Digest before, Digest more);

static inline bool digests_equal(Digest a, Digest b) { return a.low == b.low && a.high == b.high; }

// A quicker hash, for a table that also compares its keys.
uint64_t short_hash_of(const void *data, size_t size);
