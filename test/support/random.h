// Seeded random numbers and tensors, the same on every machine.
#pragma once

#include "lib/base/list.h"
#include "lib/graph/type.h"

typedef struct {
    uint64_t state;
} Random;

uint64_t random_bits(Random *random);
static inline int random_below(Random *random, int64_t count) { return (int)(random_bits(random) % (uint64_t)count); }
static inline bool one_in(Random *random, int count) { return random_below(random, count) == 0; }
#define PICK(random, array) ((array)[random_below(random, COUNT_OF(array))])

void random_permutation(Random *random, int count, int64_t *order);
jit_dtype random_dtype(Random *random, DtypeSet set);

enum { SMALL_MAGNITUDE = 4 };

typedef enum {
    ANY_VALUES,   // small ones mostly, but also any bits, zeros, infinities, NaN, subnormals and each dtype's limits
    SMALL_VALUES, // within SMALL_MAGNITUDE
    WHOLE_VALUES, // and integers too
} ValueKind;

Tensor random_tensor(Arena *arena, Random *random, const Type *type, ValueKind kind);

// The seeds of a property test: `count` of them from 0, unless JITFUSE_TEST_SEED and JITFUSE_TEST_COUNT say otherwise.
typedef struct {
    int first, end;
} Seeds;
Seeds test_seeds(int count);
