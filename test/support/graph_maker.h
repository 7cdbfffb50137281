// The state of random_graph: a pool of values (graph_maker.c), and moves that add to it (random_graph.c and
// random_windows.c).
#pragma once

#include "lib/base/map.h"
#include "test/support/random_graph.h"

typedef struct {
    Arena *arena;
    Random *random;
    GraphKind kind;
    Graph *graph;
    RandomGraph made;
    ValueList pool;    // exact values, which any op may read
    ValueList inexact; // the others
    Map small, whole;  // the values known to be within SMALL_MAGNITUDE, and integers too; NaN may be among them
    int64_t most_elements;
} Maker;

enum { MOST_MULTIPLY_ADDS = 1 << 23 };

typedef Value *Move(Maker *maker);
Move random_window, random_contraction, random_convolution, random_pool;

int64_t random_extent(Maker *maker);
Type random_type(Maker *maker);

// A new parameter, or sometimes a constant.
Value *new_leaf(Maker *maker, const Type *type, ValueKind kind);
// Of whole values, and a constant more often than other leaves are.
Value *new_weight(Maker *maker, const Type *type);
Value *new_indices(Maker *maker, Type type, int64_t extent);
// A value of the pool, most likely a recent one, cast if its dtype is not in the set.
Value *pick_value(Maker *maker, DtypeSet set);
// A value of exactly this type: from the pool, or new.
Value *value_of_type(Maker *maker, const Type *type);
// A value of this dtype that broadcasts against `x`.
Value *partner_of(Maker *maker, const Value *x, jit_dtype dtype);

Value *cast_to(Maker *maker, Value *x, jit_dtype dtype);
// `x`, clamped and rounded as far as it takes to hold such values. Integers are exact in any order, and stay as is.
Value *restricted(Maker *maker, Value *x, ValueKind kind);
// Records that `y` holds only elements of `x`.
Value *rearranged(Maker *maker, const Value *x, Value *y);
