// Lowering: from a value at an index to the expressions of a nest.
//
// An index gives each axis an affine function of the loops. A view maps one index to another, so it is pushed down
// through the computation to the loads, where it ends up as strides. What is not affine is an obstacle, which is met by
// changing the loops, or failing that by storing a value, and then lowering again.
#pragma once

#include "jit/schedule/lower/place.h"

// Aligned to the right, like shapes in broadcasting. An axis of size 1 is at 0, whatever the index says.
typedef struct {
    int rank;
    Affine *axis;
    const int *picked; // under a gather, for each axis NONE or the expression that gives its position; otherwise NULL
} Index;

typedef enum {
    NO_OBSTACLE,
    MUST_SPLIT, // `loop` into two, the inner `at` long: a reshape regroups it
    MUST_CUT,   // `loop` into two nests, the second from iteration `at` on: it crosses a seam of the concat `value`
    MUST_STORE, // `value`, row-major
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
    Obstacle obstacle; // the first one; from then on the nest is worthless
} Lowering;

Index *index_create(Arena *arena, int rank);
const Affine *coordinate(const Index *index, const Type *type, int axis);
Affine address_in(const Nest *nest, const Place *place, const Type *type, const Index *index);

// Returns the expression of the value at the index.
int lower_value(Lowering *l, const Value *value, const Index *index);
// `position`, an element of an index tensor of `node`, checked against an axis of that size.
int checked_position(Nest *nest, const Node *node, int position, int64_t size);
// offset + position * stride, where an offset of NONE counts as 0
int add_to_offset(Nest *nest, int offset, int position, int64_t stride);
