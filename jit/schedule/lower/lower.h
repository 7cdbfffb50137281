// Lowering translates "this value at this index" into the expressions of a nest.
//
// An index gives the position on each axis as an affine function of the loops. An elementwise op passes its index on to
// its operands. A view maps it to another index: a transpose swaps axes, and a slice scales and shifts one. So views
// generate no code. They are pushed down to the loads, where they end up as strides.
//
// Sometimes the mapped index is not affine, as when a loop crosses from one operand of a concat into the next. Lowering
// then reports an obstacle. root.c removes it by splitting or cutting a loop, or as a last resort by storing a value in
// a temporary, and lowers again.
#pragma once

#include "jit/schedule/lower/place.h"

// An index may have more axes than the value; they are matched from the right, as in broadcasting. The position on an
// axis of size 1 is always 0.
typedef struct {
    int rank;
    Affine *axis;
    const int *picked; // under a gather, for each axis NONE or the expression that gives its position; otherwise NULL
} Index;

typedef enum {
    NO_OBSTACLE,
    MUST_SPLIT, // split `loop` in two, with an inner extent of `at`, to match a reshape
    MUST_CUT,   // cut `loop` at iteration `at` into two nests, at an operand boundary of the concat `value`
    MUST_STORE, // store `value` in a row-major temporary
} ObstacleKind;

typedef struct {
    ObstacleKind kind;
    const Value *value;
    int loop;
    int64_t at;
} Obstacle;

typedef struct {
    Scheduler *scheduler;
    Nest *nest;
    int attempt;
    int unrolled;      // how many indices the root is given, one after the other; more than 1 only if it may unroll
    Obstacle obstacle; // the first one met; once it is set, the nest will be discarded
} Lowering;

Index *index_create(Arena *arena, int rank);
const Affine *coordinate(const Index *index, const Type *type, int axis);
Affine address_in(const Nest *nest, const Place *place, const Type *type, const Index *index);

// Returns the expression of the value at the index.
int lower_value(Lowering *l, const Value *value, const Index *index);
// Adds a bounds check of `position`, an element of one of `node`'s index tensors, and returns the checked position.
int checked_position(Nest *nest, const Node *node, int position, int64_t size);
// offset + position * stride, where an offset of NONE counts as 0
int add_to_offset(Nest *nest, int offset, int position, int64_t stride);
