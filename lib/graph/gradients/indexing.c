// The rules of gathers and scatters, each of which is made of the other.
#include "lib/graph/composites/formula.h"
#include "lib/graph/gradients/rules.h"

static Value *scattered(Value *x, Value *indices, Value *updates, const char *reduction) {
    return formula_apply(OP_SCATTER_ND, VALUES(x, indices, updates), ATTRS(STRING_ATTR("reduction", reduction)));
}

// Adds the seed at the gathered places. The axes along which an index varies, or that one replaces, are `listed`: they
// move to the front and get coordinates, so that each update is a whole slice over the other axes.
Value *gradient_gather(Pullback *p) {
    const Node *node = p->node;
    const Type *x = input_type(node, 0), *picked = &node->outputs->type;
    Value *index_of[JIT_MAX_RANK] = {0}, *coordinates[JIT_MAX_RANK];
    int axes[JIT_MAX_RANK], depth = 0;
    gathered_axes(node, axes);
    uint64_t listed = 0;
    for (int i = 1; i < node->operand_count; i++) {
        index_of[axes[i - 1]] = as_dtype(node_input(node, i), JIT_I64);
        listed |= bit(axes[i - 1]);
        for (int axis = 0; axis < x->rank; axis++)
            if (!dim_surely_equal(input_type(node, i)->dim[axis], 1)) listed |= bit(axis);
    }
    Type list = *picked, flat = {0};
    int64_t order[JIT_MAX_RANK], inverse[JIT_MAX_RANK];
    EACH_BIT (axis, axes_between(0, x->rank) & ~listed) list.dim[axis] = dim_of(1);
    EACH_BIT (axis, listed) flat.dim[flat.rank++] = list.dim[axis];
    EACH_BIT (axis, listed) {
        Value *index = index_of[axis] ? index_of[axis] : positions(node->graph, x->rank, axis, x->dim[axis]);
        coordinates[depth] = with_shape(broadcast(index, &list), &flat);
        order[depth++] = axis;
    }
    int count = depth;
    EACH_BIT (axis, axes_between(0, x->rank) & ~listed) order[count++] = axis;
    for (int i = 0; i < count; i++) inverse[order[i]] = i;
    Value *indices = formula_apply(OP_STACK, coordinates, depth, ATTRS(INT_ATTR("axis", -1)));
    Value *total = permuted(widened(take_total(p->adjoint)), order);
    return permuted(scattered(total, indices, permuted(widened(*p->seeds), order), "add"), inverse);
}

// Whether each update is the last for its place.
static Value *survivors(const Node *node) {
    Type list = *input_type(node, 1), places = *input_type(node, 0);
    places.rank = (int)size_at(&list, --list.rank);
    Value *order = with_shape(positions(node->graph, 1, 0, type_count(&list)), &list), *indices = node_input(node, 1);
    Value *last = scattered(broadcast(number_like(order, 0), &places), indices, order, "none");
    return with_new_axes(DO(EQUAL, DO(GATHER_ND, last, indices), order), list.rank,
                         input_type(node, 2)->rank - list.rank);
}

Value *gradient_scatter_nd(Pullback *p) {
    const Node *node = p->node;
    Value *g = *p->seeds, *x = node_input(node, 0), *indices = node_input(node, 1), *updates = node_input(node, 2);
    Value *zero = number_like(g, 0), *picked = p->operand ? DO(GATHER_ND, g, indices) : NULL;
    const Op *combiner = scatter_combiner(node);
    if (!combiner)
        return p->operand ? DO(WHERE, survivors(node), picked, zero)
                          : scattered(g, indices, zeros_like(updates), "none");
    if (combiner->code == OP_ADD) return p->operand ? picked : g;
    if (combiner->code == OP_MULTIPLY) {
        if (!p->operand) return scattered(g, indices, updates, "mul");
        Value *is_zero = DO(EQUAL, updates, zero);
        Value *product = scattered(x, indices, DO(WHERE, is_zero, number_like(g, 1), updates), "mul");
        Value *zero_count = scattered(zeros_like(x), indices, as_dtype(is_zero, g->type.dtype), "add");
        Value *zero_sum = scattered(zeros_like(x), indices, DO(WHERE, is_zero, updates, zero), "add");
        return times(picked, other_factors(updates, DO(GATHER_ND, product, indices), DO(GATHER_ND, zero_count, indices),
                                           DO(GATHER_ND, zero_sum, indices)));
    }
    Value *stays = widened(as_dtype(DO(EQUAL, x, node->outputs), g->type.dtype));
    Value *wins = widened(as_dtype(DO(EQUAL, updates, DO(GATHER_ND, node->outputs, indices)), g->type.dtype));
    Value *each = over(widened(g), scattered(stays, indices, wins, "add"));
    return p->operand ? times(wins, DO(GATHER_ND, each, indices)) : times(stays, each);
}
