// A contraction as an ordinary reduction of products, for when no element would be used twice by a block of registers:
// tiny matrices, and a matrix times one vector.
//
// The second is how a language model decodes, and there the matrix may be an expression over packed weights. It is
// lowered like any other, so the weights go from memory to registers and are never stored wide. A format usually keeps
// the two halves of a block in the two halves of its bytes, which is a concat. root.c unrolls the loop over such
// pieces, and the products of all pieces are added here, in one iteration.
#include "jit/schedule/lower/materialize.h"
#include "jit/schedule/lower/operand_place.h"
#include "lib/graph/operands.h"

enum { LEAST_COPIED_REUSE = 16 };

static int lower_factor(Lowering *l, const Node *node, int operand, const Index *index) {
    return nest_cast(l->nest, lower_value(l, node_input(node, operand), index),
                     accumulating_dtype(node->outputs->type.dtype));
}

static int multiply_add(const Target *target, Nest *nest, int a, int b, int sum) {
    jit_dtype dtype = nest->exprs.items[a].dtype;
    if (sum != NONE && target->has_fma && dtype_in(dtype, FLOATS))
        return nest_add(nest, (Expr){EXPR_APPLY, OP_FMA, dtype, .operand_count = 3, .operand = {a, b, sum}}, NULL);
    int product = nest_apply(nest, OP_MULTIPLY, a, b);
    return sum == NONE ? product : nest_apply(nest, OP_ADD, sum, product);
}

static void build_dot(Lowering *l, const Root *root, const Index *index) {
    const Node *node = root->value->producer;
    int term = NONE;
    for (const Index *piece = index; piece < index + l->unrolled; piece++) {
        int a = lower_factor(l, node, 0, piece), b = lower_factor(l, node, 1, piece);
        term = multiply_add(l->scheduler->target, l->nest, a, b, term);
    }
    Affine address = total_address(l->nest, node, root->place, index);
    nest_store_total(l->nest, root->place->buffer, &address, accumulate_as(l->nest, OP_SUM, node, term));
}

// A block of a format is a short loop inside the loop over blocks. If it is whole vectors, it takes exactly one step.
static void fit_vectors_to_blocks(const Target *target, Nest *nest) {
    int last = nest->loop_count - 1;
    if (nest_first_reduced(nest) >= last) return;
    for (int i = nest_first_reduced(nest); i <= last; i++)
        if (!nest->loops[i].is_reduced) return;
    int64_t size = 4, extent = nest->loops[last].extent;
    EACH (expr, nest->exprs) size = expr->kind == EXPR_ACCUMULATE ? max64(size, dtype_size(expr->dtype)) : size;
    int64_t lanes = min64(target->vector_bytes / size, extent & -extent);
    EACH (access, nest->accesses)
        if (access->at.stride[last] != 0 && access->at.stride[last] != 1) return;
    if (lanes < QUAD || extent > MAX_STAGE_PARTS * lanes) return;
    nest->loops[last].role = LOOP_VECTOR;
    nest->lanes = (int)lanes;
    nest->parts = (int)(extent / lanes);
}

// The vector is read again for every row of the matrix, so it is first put in the order in which it is read.
static void put_in_order(Scheduler *s, const Value *small, const Value *large) {
    const Place *place = storage_of(s, small);
    int axis = small->type.rank - 1;
    while (axis > 0 && size_at(&small->type, axis) == 1) axis--;
    if (place && !storage_of(s, large) && axis >= 0 && place->stride[axis] > 1 &&
        type_elements(&small->type) * LEAST_COPIED_REUSE <= type_elements(&large->type))
        store_in_temporary(s, small);
}

void add_dot(Scheduler *s, const Node *node, const Place *place) {
    for (int i = 0; i < 2; i++) put_in_order(s, node_input(node, i), node_input(node, !i));
    Type domain = reduced_domain(node);
    Root root = {domain.rank,        .reduced_axes = reduced_axes(node),
                 .build = build_dot, .finish = fit_vectors_to_blocks,
                 .may_unroll = true, .value = node->outputs,
                 .place = place};
    memcpy(root.shape, sizes_of(&domain).at, sizeof(AxisSizes));
    add_root(s, &root);
}
