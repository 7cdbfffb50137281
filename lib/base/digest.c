// xxHash is compiled here, with its loops unrolled, because every weight is hashed before the first result. Debian's
// shared library takes twice as long, and its variant for AVX leaves the registers' upper halves in use, which slows
// the SSE code that runs next.
#include "lib/base/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

Digest digest_of(const void *data, size_t size) {
    XXH128_hash_t hash = XXH3_128bits(data, size);
    return (Digest){hash.low64, hash.high64};
}

Digest digest_join(Digest before, Digest more) {
    Digest pair[] = {before, more};
    return digest_of(pair, sizeof pair);
}

Digest digest_add(Digest before, const void *data, size_t size) { return digest_join(before, digest_of(data, size)); }

uint64_t short_hash_of(const void *data, size_t size) { return XXH3_64bits(data, size); }
