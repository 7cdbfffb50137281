// Lowers each kind of primitive at a given index. lower.h explains the idea.
#include "jit/schedule/lower/lower.h"

#include "lib/graph/operands.h"

// A memo entry, so that one attempt lowers each value only once for each index.
typedef struct Lowered {
    struct Lowered *next;
    const Index *index;
    int attempt, expr;
} Lowered;

Index *index_create(Arena *arena, int rank) {
    return COPY(arena, Index, (&(Index){rank, NEW(arena, Affine, rank), NULL}), 1);
}

const Affine *coordinate(const Index *index, const Type *type, int axis) {
    static const Affine zero;
    return size_at(type, axis) == 1 ? &zero : &index->axis[index->rank - type->rank + axis];
}

static void add_scaled(const Nest *nest, Affine *sum, const Affine *term, int64_t factor) {
    sum->offset += term->offset * factor;
    for (int loop = 0; loop < nest->loop_count; loop++) sum->stride[loop] += term->stride[loop] * factor;
}

Affine address_in(const Nest *nest, const Place *place, const Type *type, const Index *index) {
    Affine address = {.offset = place->offset};
    for (int axis = 0; axis < type->rank; axis++)
        add_scaled(nest, &address, coordinate(index, type, axis), place->stride[axis]);
    return address;
}

// Records the obstacle, unless there is one already. Returns a dummy constant, so that callers can go on without
// checking.
static int give_up(Lowering *l, const Value *wanted, Obstacle obstacle) {
    if (!l->obstacle.kind) l->obstacle = obstacle;
    return nest_constant(l->nest, wanted->type.dtype, (Scalar){0});
}

// Divides `position` by `size`, leaving the quotient in `position`. Returns false if the remainder would leave [0,
// size) in some iteration, because the quotient and the remainder are then not affine.
static bool divide(const Nest *nest, Affine *position, int64_t size, Affine *remainder) {
    remainder->offset = position->offset % size;
    position->offset /= size;
    for (int loop = 0; loop < nest->loop_count; loop++) {
        int64_t stride = position->stride[loop];
        remainder->stride[loop] = stride % size ? stride : 0;
        position->stride[loop] = stride % size ? 0 : stride / size;
    }
    int64_t low = 0, high = 0;
    affine_range(nest, remainder, &low, &high);
    return low >= 0 && high < size;
}

// If one loop makes the remainder wrap a whole number of times, splitting that loop at the period makes the index
// affine. Otherwise the reshape's source must be stored.
static Obstacle regrouping_obstacle(const Nest *nest, const Affine *remainder, int64_t size, const Value *source) {
    EACH_BIT (loop, nest->loop_count < MAX_SPLIT_LOOPS ? affine_loops(nest, remainder) : 0) {
        int64_t stride = abs64(remainder->stride[loop]), extent = nest->loops[loop].extent;
        if (size % stride == 0 && extent > size / stride && extent % (size / stride) == 0)
            return (Obstacle){MUST_SPLIT, source, loop, size / stride};
    }
    return (Obstacle){MUST_STORE, .value = source};
}

static int lower_reshape(Lowering *l, const Node *node, const Index *index) {
    const Value *source = node_input(node, 0);
    Place flat = {0};
    type_row_major_strides(&node->outputs->type, flat.stride);
    Affine position = address_in(l->nest, &flat, &node->outputs->type, index);
    Index *inner = index_create(l->nest->arena, source->type.rank);
    for (int axis = source->type.rank - 1; axis >= 0; axis--) {
        int64_t size = size_at(&source->type, axis);
        if (!divide(l->nest, &position, size, &inner->axis[axis]))
            return give_up(l, source, regrouping_obstacle(l->nest, &inner->axis[axis], size, source));
    }
    return lower_value(l, source, inner);
}

static int lower_permutation(Lowering *l, const Node *node, const Index *index) {
    const Type *type = &node->outputs->type;
    Index *inner = index_create(l->nest->arena, type->rank);
    int axes[JIT_MAX_RANK];
    permutation(node, axes);
    for (int axis = 0; axis < type->rank; axis++) inner->axis[axes[axis]] = *coordinate(index, type, axis);
    return lower_value(l, node_input(node, 0), inner);
}

static int lower_window(Lowering *l, const Node *node, const Index *index) {
    const Type *type = &node->outputs->type;
    Index *inner = index_create(l->nest->arena, input_type(node, 0)->rank);
    int axes[JIT_MAX_RANK];
    int64_t steps[JIT_MAX_RANK];
    window_walks(node, axes, steps);
    for (int axis = 0; axis < type->rank; axis++)
        add_scaled(l->nest, &inner->axis[axes[axis]], coordinate(index, type, axis), steps[axis]);
    return lower_value(l, node_input(node, 0), inner);
}

static int lower_slice(Lowering *l, const Node *node, const Index *index) {
    const Type *type = &node->outputs->type;
    Index *inner = index_create(l->nest->arena, type->rank);
    int64_t start[JIT_MAX_RANK], step[JIT_MAX_RANK];
    slice_ranges(node, start, step);
    for (int axis = 0; axis < type->rank; axis++) {
        inner->axis[axis].offset = start[axis];
        add_scaled(l->nest, &inner->axis[axis], coordinate(index, type, axis), step[axis]);
    }
    return lower_value(l, node_input(node, 0), inner);
}

// A seam is the boundary between two operands of a concat. Asks to cut the loop with the largest stride after its last
// iteration that lies wholly below the seam, or after its first iteration if none does. A reduced loop cannot be cut.
static Obstacle seam_obstacle(const Nest *nest, const Affine *position, int64_t high, int64_t seam,
                              const Value *concat) {
    int widest = 0;
    for (int loop = 1; loop < nest->loop_count; loop++)
        if (abs64(position->stride[loop]) > abs64(position->stride[widest])) widest = loop;
    int64_t stride = abs64(position->stride[widest]), extent = nest->loops[widest].extent;
    int64_t below = max64(1, extent - ceil_div(high - seam + 1, stride));
    return (Obstacle){MUST_CUT, concat, widest, position->stride[widest] > 0 ? below : extent - below};
}

static int lower_concat(Lowering *l, const Node *node, const Index *index) {
    const Type *type = &node->outputs->type;
    int axis = node_axis(node), operand = 0;
    const Affine *position = coordinate(index, type, axis);
    int64_t low = 0, high = 0, start = 0;
    affine_range(l->nest, position, &low, &high);
    while (low >= start + size_at(input_type(node, operand), axis)) start += size_at(input_type(node, operand++), axis);
    int64_t seam = start + size_at(input_type(node, operand), axis);
    if (high >= seam) return give_up(l, node->outputs, seam_obstacle(l->nest, position, high, seam, node->outputs));
    Index *inner = index_create(l->nest->arena, type->rank);
    for (int i = 0; i < type->rank; i++) inner->axis[i] = *coordinate(index, type, i);
    inner->axis[axis].offset -= start;
    return lower_value(l, node_input(node, operand), inner);
}

int checked_position(Nest *nest, const Node *node, int position, int64_t size) {
    // Read as signed, an unsigned index of 2^63 or more would count from the end.
    if (nest->exprs.items[position].dtype == JIT_U64)
        position = nest_apply(nest, OP_MINIMUM, position, nest_constant(nest, JIT_U64, (Scalar){.i = INT64_MAX}));
    Expr check = {EXPR_INDEX, .dtype = JIT_I64, .operand_count = 2, .value.i = size, .origin = node->origin};
    check.operand[0] = nest_cast(nest, position, JIT_I64);
    check.operand[1] = nest_constant(nest, JIT_I64, check.value);
    return nest_add(nest, check, NULL);
}

int add_to_offset(Nest *nest, int offset, int position, int64_t stride) {
    position = nest_cast(nest, position, JIT_I64);
    if (stride != 1)
        position = nest_apply(nest, OP_MULTIPLY, position, nest_constant(nest, JIT_I64, (Scalar){.i = stride}));
    return offset == NONE ? position : nest_apply(nest, OP_ADD, nest_cast(nest, offset, JIT_I64), position);
}

static bool depends_on(const Nest *nest, int expr, int operand) {
    bool *depends = NEW(nest->arena, bool, nest->exprs.count);
    depends[operand] = true;
    for (int i = operand + 1; i <= expr; i++)
        for (int j = 0; j < nest->exprs.items[i].operand_count; j++)
            depends[i] |= depends[nest->exprs.items[i].operand[j]];
    return depends[expr];
}

// An out-of-range index must be reported even if the element does not depend on it, as on an axis of size 1. Makes the
// element depend on the bounds check, so that dead code elimination keeps the check.
static int after_check(Nest *nest, int element, int position) {
    if (nest->exprs.items[position].kind != EXPR_INDEX || depends_on(nest, element, position)) return element;
    Expr either = {EXPR_APPLY, OP_WHERE, nest->exprs.items[element].dtype, .operand_count = 3};
    either.operand[0] = nest_cast(nest, position, JIT_BOOL);
    either.operand[1] = either.operand[2] = element;
    return nest_add(nest, either, NULL);
}

// Masks and right shifts by a constant commute with widening. Done afterwards, they work on whole registers, and the
// fields of one byte share a widening load. Returns NONE for any other expression.
static int widened_field(Nest *nest, int field) {
    Expr expr = nest->exprs.items[field];
    if (expr.kind != EXPR_APPLY || (expr.op != OP_BITWISE_AND && expr.op != OP_BITWISE_RIGHT_SHIFT) ||
        !dtype_in(expr.dtype, INTEGERS) || dtype_size(expr.dtype) >= 4 ||
        nest->exprs.items[expr.operand[1]].kind != EXPR_CONSTANT)
        return NONE;
    int source = widened_field(nest, expr.operand[0]);
    if (source == NONE) source = nest_cast(nest, expr.operand[0], JIT_I32);
    return nest_apply(nest, expr.op, source, nest_constant(nest, JIT_I32, nest->exprs.items[expr.operand[1]].value));
}

// The largest value of an integer that is known not to be negative, or else INT64_MAX.
static int64_t upper_bound(const Nest *nest, int index) {
    const Expr *expr = &nest->exprs.items[index];
    int bits = 8 * dtype_size(expr->dtype);
    int64_t bound = expr->dtype == JIT_U8 || expr->dtype == JIT_U16 ? (INT64_C(1) << bits) - 1 : INT64_MAX;
    if (expr->kind != EXPR_APPLY || !dtype_in(expr->dtype, INTEGERS)) return bound;
    if (expr->op == OP_ASTYPE) {
        int64_t source = upper_bound(nest, expr->operand[0]);
        return source >> (bits - 1) ? bound : source;
    }
    for (int i = expr->op == OP_BITWISE_AND ? 0 : 1; i < expr->operand_count; i++) {
        const Expr *constant = &nest->exprs.items[expr->operand[i]];
        if (constant->kind != EXPR_CONSTANT || constant->value.i < 0) continue;
        if (expr->op == OP_BITWISE_AND) return min64(constant->value.i, upper_bound(nest, expr->operand[!i]));
        if (expr->op != OP_BITWISE_RIGHT_SHIFT || constant->value.i >= bits) continue;
        int64_t source = upper_bound(nest, expr->operand[0]);
        if (source < INT64_MAX) return source >> constant->value.i;
    }
    return bound;
}

// A position that cannot be out of range needs no check. It is an i32, and a checked one is an i64.
static int picked_position(Nest *nest, const Node *node, int position, int64_t size) {
    if (upper_bound(nest, position) >= min64(size, INT32_MAX)) return checked_position(nest, node, position, size);
    int field = widened_field(nest, position);
    return field != NONE ? field : nest_cast(nest, position, JIT_I32);
}

static int lower_gather(Lowering *l, const Node *node, const Index *index) {
    const Value *source = node_input(node, 0);
    const Type *type = &source->type;
    if (!picks_sparsely(node) && !find_place(l->scheduler, source))
        return give_up(l, source, (Obstacle){MUST_STORE, .value = source});
    Index *inner = index_create(l->nest->arena, type->rank);
    int *picked = NEW(l->nest->arena, int, type->rank), axes[JIT_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++) {
        inner->axis[axis] = *coordinate(index, type, axis);
        picked[axis] = NONE;
    }
    gathered_axes(node, axes);
    for (int i = 1; i < node->operand_count; i++) {
        int axis = axes[i - 1], position = lower_value(l, node_input(node, i), index);
        inner->axis[axis] = (Affine){0};
        picked[axis] = picked_position(l->nest, node, position, size_at(type, axis));
    }
    inner->picked = picked;
    int element = lower_value(l, source, inner);
    for (int i = 1; i < node->operand_count; i++) element = after_check(l->nest, element, picked[axes[i - 1]]);
    return element;
}

static int lower_elementwise(Lowering *l, const Node *node, const Index *index) {
    const ScalarFunction *function = node->op->function;
    Expr expr = {function ? EXPR_CALL : EXPR_APPLY, node->op->code, node->outputs->type.dtype,
                 .operand_count = node->operand_count, .function = function};
    for (int i = 0; i < node->operand_count; i++) expr.operand[i] = lower_value(l, node_input(node, i), index);
    if (node_is(node, OP_ASTYPE) && dtype_size(expr.dtype) >= 4) {
        int field = widened_field(l->nest, expr.operand[0]);
        if (field != NONE) return nest_cast(l->nest, field, expr.dtype);
    }
    return node_is(node, OP_IDENTITY) ? expr.operand[0] : nest_add(l->nest, expr, NULL);
}

static int lower_iota(Lowering *l, const Node *node, const Index *index) {
    Access access = {NONE, .at = *coordinate(index, &node->outputs->type, node_axis(node))};
    return nest_add(l->nest, (Expr){EXPR_POSITION, .dtype = JIT_I64}, &access);
}

static int lower_node(Lowering *l, const Node *node, const Index *index) {
    bool passes_index_on =
        node->op->fuses_as == ELEMENTWISE || node_is(node, OP_CONSTANT) || node_is(node, OP_BROADCAST_TO);
    if (index->picked && !passes_index_on)
        return give_up(l, node->outputs, (Obstacle){MUST_STORE, .value = node->outputs});
    switch (node->op->code) {
    case OP_CONSTANT: return nest_constant(l->nest, node->outputs->type.dtype, tensor_get(node->constant, 0));
    case OP_IOTA: return lower_iota(l, node, index);
    case OP_RESHAPE: return lower_reshape(l, node, index);
    case OP_PERMUTE_DIMS: return lower_permutation(l, node, index);
    case OP_SLICE: return lower_slice(l, node, index);
    case OP_WINDOW: return lower_window(l, node, index);
    case OP_BROADCAST_TO: return lower_value(l, node_input(node, 0), index);
    case OP_CONCAT: return lower_concat(l, node, index);
    case OP_GATHER: return lower_gather(l, node, index);
    default: return lower_elementwise(l, node, index);
    }
}

static int lower_load(Lowering *l, const Value *value, const Place *place, const Index *index) {
    const Type *type = &value->type;
    Expr load = {EXPR_LOAD, .dtype = buffer_at(l->scheduler, place->buffer)->dtype};
    int offset = NONE;
    for (int axis = 0; index->picked && axis < type->rank; axis++) {
        int position = index->picked[index->rank - type->rank + axis];
        int64_t size = size_at(type, axis);
        if (position == NONE || size == 1) continue;
        bool is_table = offset == NONE && l->nest->exprs.items[position].dtype == JIT_I32 && place->stride[axis] == 1 &&
                        size <= MAX_TABLE_ENTRIES && dtype_size(load.dtype) == 4;
        load.argument = is_table ? (int)size : 0;
        offset = is_table ? position : add_to_offset(l->nest, offset, position, place->stride[axis]);
    }
    Access access = {place->buffer, .is_indexed = offset != NONE, .at = address_in(l->nest, place, type, index)};
    load.operand_count = offset != NONE;
    load.operand[0] = offset;
    return nest_cast(l->nest, nest_add(l->nest, load, &access), type->dtype);
}

int lower_value(Lowering *l, const Value *value, const Index *index) {
    if (l->obstacle.kind) return give_up(l, value, l->obstacle);
    ValueNotes *notes = notes_of(l->scheduler, value);
    if (notes->lowered && notes->lowered->attempt != l->attempt) notes->lowered = NULL;
    for (const Lowered *known = notes->lowered; known; known = known->next)
        if (known->index == index) return known->expr;
    const Place *place = find_place(l->scheduler, value);
    int lowered = place ? lower_load(l, value, place, index) : lower_node(l, value->producer, index);
    Expr *expr = &l->nest->exprs.items[lowered];
    if (!expr->name) expr->name = value->name;
    if (!expr->origin && !notes->is_stored && value->producer->op->fuses_as != STRUCTURAL)
        expr->origin = value->producer->origin;
    notes->lowered = COPY(l->nest->arena, Lowered, (&(Lowered){notes->lowered, index, l->attempt, lowered}), 1);
    return lowered;
}
