// To materialize a value is to build the nests that compute it and store it in memory.
#pragma once

#include "jit/schedule/lower/lower.h"

// A recipe for a nest: one loop for each axis of `shape`, around the body that `build` adds for a given index.
typedef struct Root {
    int rank;
    int64_t shape[JIT_MAX_RANK + 1];
    uint64_t reduced_axes;
    void (*build)(Lowering *l, const struct Root *root, const Index *index);
    void (*finish)(Scheduler *s, Nest *nest); // may be NULL
    bool sums_pieces; // `build` adds up the terms of several indices, so a concat may cut a reduced loop
    const Value *value;
    const Place *place;
    const Node *writer; // the op that its stores are attributed to
} Root;

// Adds the nest of a root to the schedule, or several if concats cut it into pieces.
void add_root(Scheduler *s, const Root *root);
void add_nest(Scheduler *s, Nest *nest);
// Both write the value to a new row-major temporary. store_in_temporary also makes later uses load it from there.
const Place *copy_to_temporary(Scheduler *s, const Value *value, jit_dtype dtype);
const Place *store_in_temporary(Scheduler *s, const Value *value);

// Sums and matrix products of f16 and bf16 accumulate in f32.
static inline jit_dtype accumulating_dtype(jit_dtype dtype) { return dtype_in(dtype, HALVES) ? JIT_F32 : dtype; }
// Adds the running total of `term` by a reduction such as OP_SUM, on behalf of `node`.
int accumulate_as(Nest *nest, OpCode reduction, const Node *node, int term);

// Where a reduction or a contraction stores the total of the term at `index`.
Affine total_address(const Nest *nest, const Node *node, const Place *place, const Index *index);

// Returns false, and adds no nest for it, if the contraction is better off as an ordinary reduction of products.
bool add_contraction(Scheduler *s, const Node *node, const Place *place); // contract.c
void add_dot(Scheduler *s, const Node *node, const Place *place);         // dot.c
