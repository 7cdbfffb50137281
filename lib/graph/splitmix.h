// SplitMix64, the generator behind the random ops. Its state only counts, so any output can be computed directly.
#pragma once

#include <stdint.h>

#define SPLITMIX_GAMMA UINT64_C(0x9E3779B97F4A7C15)
#define SPLITMIX_FIRST UINT64_C(0xBF58476D1CE4E5B9)
#define SPLITMIX_SECOND UINT64_C(0x94D049BB133111EB)

static inline uint64_t splitmix_output(uint64_t seed, uint64_t index) {
    uint64_t x = seed + (index + 1) * SPLITMIX_GAMMA;
    x = (x ^ x >> 30) * SPLITMIX_FIRST;
    x = (x ^ x >> 27) * SPLITMIX_SECOND;
    return x ^ x >> 31;
}
