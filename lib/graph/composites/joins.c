// Composites that lay copies of their operands side by side, from concat, slices and broadcasts.
#include "lib/graph/composites/formula.h"

#include <inttypes.h>

jit_status infer_stack(Node *node) {
    Type part = *input_type(node, 0);
    TRY(check_same_dtypes(node, 0, node->operand_count));
    Type *output = make_unknown_output(node, part.dtype, JIT_DYNAMIC);
    if (shape_must_wait(node)) return JIT_OK;
    for (int i = 1; i < node->operand_count; i++) {
        bool same = input_type(node, i)->rank == part.rank;
        for (int axis = 0; same && axis < part.rank; axis++)
            same = unify_dim(&part.dim[axis], input_type(node, i)->dim[axis]);
        if (!same) return fail_on_shapes(node, "shapes differ", &part, input_type(node, i));
    }
    TRY(check_rank_limit(node, part.rank + 1));
    TRY(check_axes(node, "axis", part.rank + 1));
    output->rank = part.rank + 1;
    int added = wrap_axis(int_attr(node, "axis"), output->rank);
    for (int axis = 0; axis < output->rank; axis++)
        output->dim[axis] = axis == added ? dim_of(node->operand_count) : part.dim[axis - (axis > added)];
    return JIT_OK;
}

DEFINITION(stack) {
    int axis = wrap_axis(int_attr(node, "axis"), node->outputs->type.rank);
    Value **parts = NEW(node->graph->arena, Value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) parts[i] = with_new_axes(node_input(node, i), axis, 1);
    return joined(parts, node->operand_count, axis);
}

jit_status infer_roll(Node *node) {
    TRY(infer_along_axis(node));
    int shifts = node_attr(node, "shift")->count;
    if (has_late_attr(node) || shifts == 1 || (shifts && shifts == node_attr(node, "axis")->count)) return JIT_OK;
    return fail_at(node, JIT_ERR_ARGUMENT, "needs one shift, or one for each axis");
}

static Value *rolled(Value *x, int axis, int64_t size, int64_t shift) {
    int64_t moved = size ? (shift % size + size) % size : 0;
    if (!moved) return x;
    Value *tail = sliced(x, axis, size - moved, moved, 1);
    return joined(VALUES(tail, sliced(x, axis, 0, size - moved, 1)), axis);
}

DEFINITION(roll) {
    const Type *type = input_type(node, 0);
    const Attr *shift = node_attr(node, "shift"), *axes = node_attr(node, "axis");
    Value *x = node_input(node, 0);
    if (!axes->kind)
        return with_shape(rolled(with_shape(x, &SHAPE(type_count(type))), 0, type_elements(type), shift->ints[0]),
                          type);
    for (int i = 0; i < axes->count; i++) {
        int axis = wrap_axis(axes->ints[i], type->rank);
        x = rolled(x, axis, size_at(type, axis), shift->ints[shift->count > 1 ? i : 0]);
    }
    return x;
}

static jit_status multiply_axis(const Node *node, int axis, Dim copies) {
    if (dim_less(copies, 0)) return fail_at(node, JIT_ERR_ARGUMENT, "cannot repeat %" PRId64 " times", copies.hint);
    node->outputs->type.dim[axis] = dim_times(node->outputs->type.dim[axis], copies);
    return JIT_OK;
}

// Broadcasts along a new axis, just before or after `axis`, and merges the two.
static Value *replicated(Value *x, int axis, Dim copies, int new_axis) {
    if (dim_surely_equal(copies, 1)) return x;
    Value *spread = with_new_axes(x, new_axis, 1);
    if (!spread) return NULL;
    Type apart = spread->type, merged = x->type;
    apart.dim[new_axis] = copies;
    merged.dim[axis] = dim_times(merged.dim[axis], copies);
    return with_shape(broadcast(spread, &apart), &merged);
}

jit_status infer_tile(Node *node) {
    const Type *x = input_type(node, 0);
    const Attr *copies = node_attr(node, "repetitions");
    int rank = x->rank;
    if (copies->kind == ATTR_LATE) { // a longer list adds axes
        const Type *list = input_type(node, (int)copies->i);
        if (!type_is_static(list) || type_elements(list) > rank) rank = JIT_DYNAMIC;
    }
    Type *output = make_unknown_output(node, x->dtype, rank);
    if (shape_must_wait(node)) return JIT_OK;
    TRY(check_rank_limit(node, copies->count));
    output->rank = copies->count;
    for (int axis = 0; axis < output->rank; axis++) output->dim[axis] = dim_of(1);
    broadcast_shape(output, x);
    for (int i = 0; i < copies->count; i++)
        TRY(multiply_axis(node, output->rank - copies->count + i, attr_dim(copies, i)));
    return JIT_OK;
}

DEFINITION(tile) {
    const Attr *copies = node_attr(node, "repetitions");
    int rank = node->outputs->type.rank;
    Value *x = with_new_axes(node_input(node, 0), 0, rank - input_type(node, 0)->rank);
    for (int i = 0, axis = rank - copies->count; axis < rank; i++, axis++)
        x = replicated(x, axis, attr_dim(copies, i), axis);
    return x;
}

jit_status infer_repeat(Node *node) {
    const Type *x = input_type(node, 0);
    TRY(check_axes(node, "axis", x->rank));
    Type *output = make_unknown_output(node, x->dtype, x->rank);
    if (shape_must_wait(node)) return JIT_OK;
    *output = *x;
    return multiply_axis(node, node_axis(node), dim_of(int_attr(node, "repeats")));
}

DEFINITION(repeat) {
    return replicated(node_input(node, 0), node_axis(node), dim_of(int_attr(node, "repeats")), node_axis(node) + 1);
}

// ---- Padding

typedef enum { BEFORE, AFTER } Side;

// Entry `index` of the attributes: x is cropped to `kept` elements from `start`, and then grows by `added`.
typedef struct {
    int axis;
    int64_t start;
    Dim kept;
    int64_t added[2];
} Padding;

static bool pads_by(const Node *node, const char *mode) { return attr_is(node, "mode", mode); }

static Padding padding(const Node *node, int index) {
    const Attr *pads = node_attr(node, "pads"), *axes = node_attr(node, "axes");
    const Type *x = input_type(node, 0);
    int axis = axes->kind ? wrap_axis(axes->ints[index], x->rank) : index;
    int64_t before = clamp64(pads->ints[index], -2 * MAX_ELEMENTS, 2 * MAX_ELEMENTS);
    int64_t after = clamp64(pads->ints[pads->count / 2 + index], -2 * MAX_ELEMENTS, 2 * MAX_ELEMENTS);
    Padding p = {axis,
                 max64(-before, 0),
                 dim_add(x->dim[axis], min64(before, 0) + min64(after, 0)),
                 {max64(before, 0), max64(after, 0)}};
    int64_t *far = &p.added[before < 0 ? AFTER : BEFORE];
    if (!dim_less(p.kept, 0) || dim_less(p.kept, -*far) || !pads_by(node, "constant")) return p;
    *far += dim_size(p.kept); // a crop past the data goes on into the other end's padding
    p.start = 0;
    p.kept = dim_of(0);
    return p;
}

jit_status infer_pad(Node *node) {
    const Type *x = input_type(node, 0), *value = input_type(node, node->operand_count - 1);
    const Attr *pads = node_attr(node, "pads"), *axes = node_attr(node, "axes");
    TRY(check_same_dtypes(node, 0, 2));
    TRY(check_axes(node, "axes", x->rank));
    if (node->operand_count > 1 && !may_be_one_number(value))
        return fail_at(node, JIT_ERR_SHAPE, "the value must be one number, not %s", show(value).text);
    Type *output = make_unknown_output(node, x->dtype, x->rank);
    if (shape_must_wait(node)) return JIT_OK;
    int count = axes->kind ? axes->count : x->rank;
    if (pads->count != 2 * count)
        return fail_at(node, JIT_ERR_ARGUMENT, "needs %d pads, not %d", 2 * count, pads->count);
    *output = *x;
    for (int i = 0; i < count; i++) {
        Padding p = padding(node, i);
        int64_t added = p.added[BEFORE] + p.added[AFTER];
        bool known = dim_is_known(x->dim[p.axis]);
        if (known && dim_less(p.kept, added && !pads_by(node, "constant")))
            return fail_at(node, JIT_ERR_SHAPE, "axis %d of %s is too short for these pads", p.axis, show(x).text);
        output->dim[p.axis] = known ? dim_add(p.kept, added) : dim_of(JIT_DYNAMIC);
    }
    return JIT_OK;
}

// The `width` elements that continue x on one side, in a mode that cycles through it.
static Value *continuation(const Node *node, Value *x, int axis, Side side, int64_t width) {
    int64_t skipped = pads_by(node, "reflect"); // the edge itself
    // x may be too short to give that many. Continuing it on the other side makes it longer, with the same period.
    while (x && dim_less(x->type.dim[axis], width + skipped)) {
        Value *more = continuation(node, x, axis, side == BEFORE ? AFTER : BEFORE, size_at(&x->type, axis) - skipped);
        x = side == BEFORE ? joined(VALUES(x, more), axis) : joined(VALUES(more, x), axis);
    }
    if (!x) return NULL;
    Dim size = x->type.dim[axis];
    if (pads_by(node, "wrap")) return sliced(x, axis, side == BEFORE ? dim_sub(size, width) : dim_of(0), width, 1);
    return sliced(x, axis, side == BEFORE ? dim_of(width - 1 + skipped) : dim_sub(size, 1 + skipped), width, -1);
}

static Value *margin(const Node *node, Value *x, int axis, Side side, int64_t width) {
    Type type = x->type;
    Dim size = type.dim[axis];
    type.dim[axis] = dim_of(width);
    if (pads_by(node, "constant"))
        return broadcast(node->operand_count > 1 ? with_shape(node_input(node, 1), &(Type){0}) : number_like(x, 0),
                         &type);
    if (pads_by(node, "edge") || dim_equal(size, 1))
        return broadcast(sliced(x, axis, side == BEFORE ? dim_of(0) : dim_sub(size, 1), 1, 1), &type);
    return continuation(node, x, axis, side, width);
}

DEFINITION(pad) {
    Value *x = node_input(node, 0);
    for (int i = 0; i < node_attr(node, "pads")->count / 2; i++) {
        Padding p = padding(node, i);
        Value *middle = sliced(x, p.axis, p.start, p.kept, 1), *parts[3];
        if (!middle) return NULL;
        int count = 0;
        if (p.added[BEFORE]) parts[count++] = margin(node, middle, p.axis, BEFORE, p.added[BEFORE]);
        parts[count++] = middle;
        if (p.added[AFTER]) parts[count++] = margin(node, middle, p.axis, AFTER, p.added[AFTER]);
        x = joined(parts, count, p.axis);
    }
    return x;
}
