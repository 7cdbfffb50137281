// Small integer helpers for sizes and sets.
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t abs64(int64_t a) { return a < 0 ? -a : a; }
static inline int64_t clamp64(int64_t x, int64_t low, int64_t high) { return max64(low, min64(x, high)); }
static inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0); }  // b > 0
static inline int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); } // b > 0
static inline int64_t round_up(int64_t a, int64_t step) { return ceil_div(a, step) * step; }
static inline int64_t gcd64(int64_t a, int64_t b) { return b ? gcd64(b, a % b) : abs64(a); }

static inline bool is_one_bit(uint64_t mask) { return __builtin_popcountll(mask) == 1; }

static inline uint64_t bit(int index) {
    assert(index >= 0 && index < 64);
    return (uint64_t)1 << index;
}

// Runs with `index` at each set bit of a 64-bit mask, lowest first.
#define EACH_BIT(index, mask) for (int(index) = next_bit(mask, 0); (index) < 64; (index) = next_bit(mask, (index) + 1))

static inline int next_bit(uint64_t mask, int from) {
    return from < 64 && mask >> from ? from + __builtin_ctzll(mask >> from) : 64;
}
