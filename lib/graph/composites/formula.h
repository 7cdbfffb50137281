// A notation for building formulas. Each function adds to the graph of its first operand, and NULL, which stands for a
// graph that has failed, passes through.
#pragma once

#include "lib/graph/composites/composites.h"

Value *formula_apply(OpCode code, Value *const *operands, int operand_count, const Attr *attrs, int attr_count);
#define DO(code, ...) formula_apply(OP_##code, VALUES(__VA_ARGS__), NULL, 0)
#define DO_WITH(code, x, ...) formula_apply(OP_##code, VALUES(x), ATTRS(__VA_ARGS__))
#define LIST_ATTR(key, ...) INTS_ATTR(key, ((int64_t[]){__VA_ARGS__}), COUNT_OF(((int64_t[]){__VA_ARGS__})))

static inline Value *plus(Value *x, Value *y) { return DO(ADD, x, y); }
static inline Value *minus(Value *x, Value *y) { return DO(SUBTRACT, x, y); }
static inline Value *times(Value *x, Value *y) { return DO(MULTIPLY, x, y); }
static inline Value *over(Value *x, Value *y) { return DO(DIVIDE, x, y); }

Value *number_like(Value *x, double number); // a constant of rank 0 in the dtype of x
Value *size_like(Value *x, Dim size);        // the same for a dim
Value *scaled(Value *x, double factor);
Value *shifted(Value *x, double term);
Value *clipped(Value *x, double low, double high);
static inline Value *one_minus(Value *x) { return minus(number_like(x, 1), x); }
static inline Value *taken(Value *x, Value *indices, int64_t axis) {
    return formula_apply(OP_TAKE, VALUES(x, indices), ATTRS(INT_ATTR("axis", axis)));
}
Value *as_dtype(Value *x, jit_dtype dtype);
Value *widened(Value *x); // halves become f32
// x in the dtype of the node's first output: the one rounding of a composite that has worked in f32.
Value *rounded_for(const Node *node, Value *x);

bool is_all_zeros(const Value *x);  // a constant, all of whose bits are 0
Value *zeros_for(const Node *node); // of the type of its first output

static inline Value *wide_operand(const Node *node) { return widened(node_input(node, 0)); }
static inline double real_attr(const Node *node, const char *name) { return node_attr(node, name)->f; }
static inline int64_t int_attr(const Node *node, const char *name) { return node_attr(node, name)->i; }
static inline bool attr_is(const Node *node, const char *name, const char *word) {
    return !strcmp(node_attr(node, name)->string, word);
}

// ---- For static shapes only. Axes are not negative, and what would change nothing adds no node. They keep
// symbolic dims, and the macros take a dim or a plain integer.

Value *with_shape(Value *x, const Type *type); // as in with_shape(x, &SHAPE(rows, dim_of(1)))
Value *reshaped(Value *x, const int64_t *shape, int rank);
Value *broadcast(Value *x, const Type *type);
Value *with_new_axes(Value *x, int before, int count);     // of size 1
Value *with_axis_split(Value *x, int axis, int64_t parts); // into [parts, size / parts]
Value *permuted(Value *x, const int64_t *axes);
Value *with_axis_moved(Value *x, int from, int to);
Value *sliced_by_dims(Value *x, int axis, Dim start, Dim count, int64_t step);
#define sliced(x, axis, start, count, step) sliced_by_dims(x, axis, DIM(start), DIM(count), step)
Value *joined(Value *const *parts, int count, int axis);
// 0 to size - 1 along one axis of a tensor whose other sizes are 1.
Value *positions_below(Graph *graph, int rank, int axis, Dim size);
#define positions(graph, rank, axis, size) positions_below(graph, rank, axis, DIM(size))
// Compares each element's column with its row + k, for matrices of this shape.
Value *against_diagonal(Graph *graph, const Type *matrices, OpCode comparison, Dim k);
Value *reduced(OpCode code, Value *x, uint64_t axes, bool keepdims);
Value *contracted(Value *x, Value *y, uint64_t axes);
// Casts both just before the contraction, where kernels widen them in registers.
Value *contracted_as(jit_dtype dtype, Value *x, Value *y, uint64_t axes);
Value *matrix_product(Value *a, Value *b, const Type *result); // summed in the result's dtype
Value *averaged(Value *x, uint64_t axes, bool keepdims);

// Opens the definition of a composite: a function of `node` that returns its one output, in that dtype or a wider one.
#define DEFINITION(op)                                                                                                 \
    static Value *define_##op(const Node *node);                                                                       \
    void expand_##op(const Node *node, Value **results) { *results = rounded_for(node, define_##op(node)); }           \
    static Value *define_##op(const Node *node)
