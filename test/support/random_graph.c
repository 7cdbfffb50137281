// The moves that grow a random graph. Each adds an operator or a few, and returns NULL where it does not apply.
#include "lib/graph/infer/infer.h"
#include "test/support/graph_maker.h"
#include "test/support/test.h"

static Value *apply_named(Maker *maker, const char *name, Value *const *operands, int count, const Attr *attrs,
                          int attr_count) {
    ck_assert_msg(op_named(NULL, name) != NULL, "there is no op %s", name);
    return first_output(graph_add(maker->graph, op_named(NULL, name), operands, count, attrs, attr_count));
}

// The sign of a NaN is not part of a result, so no op may look at it.
static Value *without_nan(Maker *maker, Value *x) {
    Value *is_nan = APPLY(maker->graph, OP_ISNAN, x);
    return APPLY(maker->graph, OP_WHERE, is_nan, graph_number(maker->graph, x->type.dtype, 0), x);
}

static const Op *random_elementwise_op(Maker *maker) {
    static const OpCode common[] = {OP_ADD, OP_SUBTRACT, OP_MULTIPLY, OP_MAXIMUM, OP_WHERE, OP_ASTYPE, OP_EXP};
    if (one_in(maker->random, maker->kind == ELEMENTWISE_GRAPH ? 8 : 2)) return &ops[PICK(maker->random, common)];
    for (;;) {
        const Op *op = &ops[random_below(maker->random, OP_COUNT)];
        if (op->fuses_as == ELEMENTWISE && op->code != OP_USER && op->code != OP_REINTERPRET) return op;
    }
}

static Value *elementwise(Maker *maker) {
    const Op *op = random_elementwise_op(maker);
    Value *x = pick_value(maker, op->dtypes);
    if (op->code == OP_ASTYPE) return cast_to(maker, x, random_dtype(maker->random, ALL_DTYPES));
    Value *operands[3] = {x, x, x};
    int own = op->code == OP_WHERE ? 1 : random_below(maker->random, op->arity);
    for (int i = 0; i < op->arity; i++) {
        if (i == own) continue;
        operands[i] = partner_of(maker, x, op->code == OP_WHERE && i == 0 ? JIT_BOOL : x->type.dtype);
        if (op->arity == 3 && type_elements(&operands[i]->type) != 1 && !may_broadcast_to(&operands[i]->type, &x->type))
            return NULL; // two partners might not fit each other
    }
    if (op->code == OP_SIGNBIT || op->code == OP_COPYSIGN)
        operands[op->arity - 1] = without_nan(maker, operands[op->arity - 1]);
    return first_output(graph_add(maker->graph, op, operands, op->arity, NULL, 0));
}

// Constants that the passes have rules for.
static Value *with_notable_constant(Maker *maker) {
    static const OpCode codes[] = {OP_POW, OP_POW, OP_DIVIDE, OP_MULTIPLY, OP_ADD, OP_SUBTRACT};
    static const double constants[] = {0, -0.0, 1, 2, 3, 4, -1, -2, 0.5, -0.5, 1024};
    OpCode code = PICK(maker->random, codes);
    Value *x = pick_value(maker, ops[code].dtypes);
    return APPLY(maker->graph, code, x, graph_number(maker->graph, x->type.dtype, PICK(maker->random, constants)));
}

// ---- Views and joins.

static Value *transposed(Maker *maker, Value *x) {
    int64_t axes[JIT_MAX_RANK];
    random_permutation(maker->random, x->type.rank, axes);
    return APPLY_WITH(maker->graph, OP_PERMUTE_DIMS, VALUES(x), ATTRS(INTS_ATTR("axes", axes, x->type.rank)));
}

// Merges some neighbouring axes and splits some, which together can regroup the elements in any way.
static Value *reshaped(Maker *maker, Value *x) {
    Type to = {0};
    int64_t open = 1;
    for (int axis = 0; axis < x->type.rank; axis++) {
        open *= size_at(&x->type, axis);
        if (axis + 1 < x->type.rank && (to.rank >= 3 || one_in(maker->random, 3))) continue;
        int64_t factor = 1 + random_below(maker->random, 8);
        while (open % factor) factor--;
        if (one_in(maker->random, 2)) factor = open / factor;
        if (factor && to.rank < 4 && one_in(maker->random, 2)) {
            to.dim[to.rank++] = dim_of(factor);
            open /= factor;
        }
        to.dim[to.rank++] = dim_of(open);
        open = 1;
    }
    return APPLY_WITH(maker->graph, OP_RESHAPE, VALUES(x), ATTRS(DIMS_ATTR("shape", to.dim, to.rank)));
}

static Value *sliced(Maker *maker, Value *x) {
    static const int64_t strides[] = {1, 1, 1, 1, 2, 3, -1, -1, -2};
    int64_t starts[JIT_MAX_RANK], ends[JIT_MAX_RANK], steps[JIT_MAX_RANK];
    int rank = x->type.rank;
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = size_at(&x->type, axis), low = 0, high = size;
        bool is_cut = size && one_in(maker->random, 2);
        if (is_cut) low = random_below(maker->random, size / 2 + 1);
        if (is_cut) high = size - random_below(maker->random, size - low);
        steps[axis] = is_cut ? PICK(maker->random, strides) : 1;
        starts[axis] = steps[axis] > 0 ? low : high - 1;
        ends[axis] = steps[axis] > 0 ? high : low - 1 - size;
    }
    return APPLY_WITH(
        maker->graph, OP_SLICE, VALUES(x),
        ATTRS(INTS_ATTR("starts", starts, rank), INTS_ATTR("ends", ends, rank), INTS_ATTR("steps", steps, rank)));
}

static Value *broadcast(Maker *maker, Value *x) {
    Type to = {.rank = x->type.rank + (x->type.rank < 4 && one_in(maker->random, 2))};
    for (int axis = 0; axis < to.rank; axis++) {
        int64_t dim = axis < to.rank - x->type.rank ? 1 : size_at(&x->type, axis - to.rank + x->type.rank);
        to.dim[axis] = dim_of(dim == 1 ? 1 + random_below(maker->random, 9) : dim);
    }
    if (type_elements(&to) > maker->most_elements) return NULL;
    return APPLY_WITH(maker->graph, OP_BROADCAST_TO, VALUES(x), ATTRS(DIMS_ATTR("shape", to.dim, to.rank)));
}

static Value *random_view(Maker *maker, Value *x) {
    static Value *(*const views[])(Maker *, Value *) = {transposed, transposed, reshaped, reshaped,
                                                        sliced,     sliced,     broadcast};
    return rearranged(maker, x, PICK(maker->random, views)(maker, x));
}

static Value *view(Maker *maker) { return random_view(maker, pick_value(maker, ALL_DTYPES)); }

static int64_t random_axis(Maker *maker, const Value *x) {
    return random_below(maker->random, 2 * x->type.rank) - x->type.rank;
}

static Value *iota(Maker *maker) {
    Value *x = pick_value(maker, NUMBERS);
    if (!x->type.rank) return NULL;
    Node *positions =
        graph_add(maker->graph, &ops[OP_IOTA], NULL, 0,
                  ATTRS(DIMS_ATTR("shape", x->type.dim, x->type.rank), INT_ATTR("axis", random_axis(maker, x))));
    return APPLY(maker->graph, OP_ADD, x, cast_to(maker, first_output(positions), x->type.dtype));
}

static Value *concat(Maker *maker) {
    Value *x = pick_value(maker, ALL_DTYPES), *parts[4];
    if (!x->type.rank || type_elements(&x->type) > maker->most_elements / 2) return NULL;
    int axis = random_below(maker->random, x->type.rank), count = 1 + random_below(maker->random, COUNT_OF(parts));
    for (int i = 0; i < count; i++) {
        Type type = x->type;
        if (one_in(maker->random, 2)) type.dim[axis] = dim_of(random_below(maker->random, size_at(&type, axis) + 2));
        parts[i] = i == count / 2 ? x : value_of_type(maker, &type);
    }
    return first_output(graph_add(maker->graph, &ops[OP_CONCAT], parts, count, ATTRS(INT_ATTR("axis", axis))));
}

static Value *pad(Maker *maker) {
    static const char *const modes[] = {"constant", "constant", "edge", "reflect", "wrap"};
    Value *x = pick_value(maker, ALL_DTYPES);
    int rank = x->type.rank;
    if (!rank || !type_elements(&x->type) || type_elements(&x->type) > maker->most_elements / 2) return NULL;
    int64_t pads[2 * JIT_MAX_RANK];
    for (int i = 0; i < 2 * rank; i++)
        pads[i] = one_in(maker->random, 2) ? random_below(maker->random, min64(size_at(&x->type, i % rank), 4)) : 0;
    return rearranged(
        maker, x,
        apply_named(maker, "pad", VALUES(x),
                    ATTRS(INTS_ATTR("pads", pads, 2 * rank), STRING_ATTR("mode", PICK(maker->random, modes)))));
}

// ---- Reductions, scans and products.

static Value *reduced(Maker *maker, const char *name, Value *x) {
    int64_t axes[JIT_MAX_RANK];
    random_permutation(maker->random, x->type.rank, axes);
    int count = x->type.rank ? 1 + random_below(maker->random, x->type.rank) : 0;
    if (count && one_in(maker->random, 2)) {
        axes[0] = -1;
        count = 1;
    }
    return apply_named(maker, name, VALUES(x),
                       ATTRS(INTS_ATTR("axis", axes, count), BOOL_ATTR("keepdims", !one_in(maker->random, 3))));
}

static Value *reduction(Maker *maker) {
    switch (random_below(maker->random, 7)) {
    case 0: return reduced(maker, one_in(maker->random, 2) ? "any" : "all", pick_value(maker, BOOLS));
    case 1: { // a float product is exact if its factors are 1 or -1, and an odd integer one never becomes 0
        Value *x = pick_value(maker, NUMBERS), *one = graph_number(maker->graph, x->type.dtype, 1);
        bool is_float = dtype_in(x->type.dtype, FLOATS);
        return reduced(maker, "prod",
                       is_float ? APPLY(maker->graph, OP_COPYSIGN, one, without_nan(maker, x))
                                : APPLY(maker->graph, OP_BITWISE_OR, x, one));
    }
    case 2:
    case 3: return reduced(maker, one_in(maker->random, 2) ? "max" : "min", pick_value(maker, ALL_DTYPES));
    default: return reduced(maker, "sum", restricted(maker, pick_value(maker, NUMBERS), WHOLE_VALUES));
    }
}

static Value *along_axis(Maker *maker) {
    static const char *const names[] = {"cumulative_sum", "cumulative_sum", "argmax", "argmin"};
    Value *x = pick_value(maker, NUMBERS);
    if (!x->type.rank || !type_elements(&x->type)) return NULL;
    x = restricted(maker, x, WHOLE_VALUES);
    Attr axis = INT_ATTR("axis", random_axis(maker, x));
    return apply_named(maker, PICK(maker->random, names), VALUES(x), ATTRS(axis));
}

// x @ y or y @ x, for a new y, which may be a vector, a matrix, a batch, or a transposed view of one.
static Value *multiplied(Maker *maker, Value *x, ValueKind kind) {
    Random *random = maker->random;
    if (!x->type.rank) return NULL;
    int rank = x->type.rank;
    bool x_is_left = !one_in(random, 4), is_transposed = one_in(random, 3);
    int64_t inner = size_at(&x->type, x_is_left || rank == 1 ? rank - 1 : rank - 2), outer = random_extent(maker);
    Type y =
        rank > 2 && one_in(random, 2) ? x->type : (Type){.dtype = x->type.dtype, .rank = one_in(random, 6) ? 1 : 2};
    y.dim[y.rank - 1] = dim_of(inner);
    if (y.rank > 1) {
        y.dim[y.rank - 2] = dim_of(inner);
        y.dim[y.rank - 1 - (x_is_left == is_transposed)] = dim_of(outer);
    }
    int64_t work = max64(type_elements(&x->type), 1) * outer;
    if (work > MOST_MULTIPLY_ADDS || max64(work / max64(inner, 1), type_elements(&y)) > maker->most_elements)
        return NULL;
    Value *other = one_in(random, 2) ? new_leaf(maker, &y, kind) : restricted(maker, value_of_type(maker, &y), kind);
    if (y.rank > 1 && is_transposed) other = apply_named(maker, "matrix_transpose", VALUES(other), NULL, 0);
    return x_is_left ? APPLY(maker->graph, OP_MATMUL, x, other) : APPLY(maker->graph, OP_MATMUL, other, x);
}

static Value *matmul(Maker *maker) {
    return multiplied(maker, restricted(maker, pick_value(maker, NUMBERS), WHOLE_VALUES), WHOLE_VALUES);
}

// A chain of products and sums with nothing between them that would hide a missed rounding. Its values are whole, and
// `bound` keeps their sums exact in f32, yet they soon grow too large for a half to hold exactly.
typedef struct {
    Value *value;
    double bound;
} Chain;

static Chain with_shared_operand(Maker *maker, Chain chain, Value *product) {
    const Node *node = product->producer;
    int kept = random_below(maker->random, 2);
    Value *operands[2] = {node_input(node, 0), node_input(node, 1)};
    operands[!kept] = new_leaf(maker, &operands[!kept]->type, WHOLE_VALUES);
    Value *twin = APPLY(maker->graph, OP_MATMUL, operands[0], operands[1]);
    return (Chain){APPLY(maker->graph, OP_ADD, product, twin), 2 * chain.bound};
}

static Chain next_link(Maker *maker, Chain chain) {
    Value *x = chain.value;
    const Type *type = &x->type;
    int64_t depth = size_at(type, type->rank - 1), rows = type->rank > 1 ? size_at(type, type->rank - 2) : 1;
    if (one_in(maker->random, 3)) {
        int axis = random_below(maker->random, type->rank);
        return (Chain){apply_named(maker, "sum", VALUES(x), ATTRS(INT_ATTR("axis", axis))),
                       chain.bound * (double)size_at(type, axis)};
    }
    if (type->rank > 1 && one_in(maker->random, 4) && rows <= 100 && depth &&
        type_elements(type) / depth * rows <= maker->most_elements)
        return (Chain){APPLY(maker->graph, OP_MATMUL, x, apply_named(maker, "matrix_transpose", VALUES(x), NULL, 0)),
                       chain.bound * chain.bound * (double)depth};
    Value *product = multiplied(maker, x, WHOLE_VALUES);
    if (!product) return (Chain){0};
    const Type *left = input_type(product->producer, 0);
    chain = (Chain){product, chain.bound * SMALL_MAGNITUDE * (double)size_at(left, left->rank - 1)};
    return one_in(maker->random, 3) ? with_shared_operand(maker, chain, product) : chain;
}

static Value *product_chain(Maker *maker) {
    enum { SCALE = 31, EXACT_IN_F32 = 1 << 23 };
    Value *x = restricted(maker, pick_value(maker, one_in(maker->random, 2) ? HALVES : NUMBERS), WHOLE_VALUES);
    Chain chain = {APPLY(maker->graph, OP_MULTIPLY, x, graph_number(maker->graph, x->type.dtype, SCALE)),
                   SCALE * SMALL_MAGNITUDE};
    for (int links = 1 + random_below(maker->random, 4); links && chain.value->type.rank; links--) {
        Chain next = next_link(maker, chain);
        if (!next.value || next.bound > EXACT_IN_F32) break;
        chain = next;
    }
    return chain.value;
}

// Shaped like a convolution or a pooling: a permute, windows, their contraction or maximum, and the permute back.
static Value *layer(Maker *maker) {
    Value *x = pick_value(maker, NUMBERS);
    int rank = x->type.rank;
    if (!rank || !type_elements(&x->type)) return NULL;
    int64_t order[JIT_MAX_RANK], back[JIT_MAX_RANK];
    random_permutation(maker->random, rank, order);
    for (int i = 0; i < rank; i++) back[order[i]] = i;
    x = restricted(maker, x, WHOLE_VALUES);
    x = APPLY_WITH(maker->graph, OP_PERMUTE_DIMS, VALUES(x), ATTRS(INTS_ATTR("axes", order, rank)));
    int axis = random_below(maker->random, rank);
    int64_t taps = 1 + random_below(maker->random, min64(size_at(&x->type, axis), 3));
    x = APPLY_WITH(maker->graph, OP_WINDOW, VALUES(x), ATTRS(INT_ATTR("sizes", taps), INT_ATTR("axes", axis)));
    if (one_in(maker->random, 2)) {
        Value *weight = new_leaf(maker, &FIXED_TYPE(x->type.dtype, taps), WHOLE_VALUES);
        x = APPLY_WITH(maker->graph, OP_CONTRACT, VALUES(x, weight), ATTRS(INT_ATTR("axis", -1)));
    } else {
        x = APPLY_WITH(maker->graph, OP_MAX, VALUES(x), ATTRS(INT_ATTR("axis", -1)));
    }
    return APPLY_WITH(maker->graph, OP_PERMUTE_DIMS, VALUES(x), ATTRS(INTS_ATTR("axes", back, rank)));
}

static Value *windows(Maker *maker) {
    Value *x = pick_value(maker, ALL_DTYPES);
    if (!x->type.rank || x->type.rank > 4 || !type_elements(&x->type)) return NULL;
    int axis = random_below(maker->random, x->type.rank);
    int64_t taps = 1 + random_below(maker->random, min64(size_at(&x->type, axis), 3));
    Attr stride = INT_ATTR("strides", 1 + random_below(maker->random, 2));
    return rearranged(
        maker, x,
        APPLY_WITH(maker->graph, OP_WINDOW, VALUES(x), ATTRS(INT_ATTR("sizes", taps), INT_ATTR("axes", axis), stride)));
}

// ---- Indexing.

static Value *gather(Maker *maker) {
    Value *x = pick_value(maker, ALL_DTYPES), *operands[3] = {x};
    if (!x->type.rank || !type_elements(&x->type)) return NULL;
    int64_t axes[JIT_MAX_RANK];
    random_permutation(maker->random, x->type.rank, axes);
    int count = x->type.rank > 1 && one_in(maker->random, 4) ? 2 : 1;
    Type result = x->type;
    for (int i = 0; i < count; i++) result.dim[axes[i]] = dim_of(random_extent(maker));
    if (type_is_too_large(&result) || type_elements(&result) > maker->most_elements) return NULL;
    for (int i = 0; i < count; i++) {
        Type type = result;
        for (int axis = 0; axis < type.rank; axis++)
            if (axis != axes[i] && one_in(maker->random, 2)) type.dim[axis] = dim_of(1);
        operands[1 + i] = new_indices(maker, type, size_at(&x->type, (int)axes[i]));
    }
    Node *node = graph_add(maker->graph, &ops[OP_GATHER], operands, 1 + count, ATTRS(INTS_ATTR("axes", axes, count)));
    return rearranged(maker, x, first_output(node));
}

static Value *scatter(Maker *maker) {
    static const char *const reductions[] = {"none", "none", "add", "mul", "max", "min"};
    Value *x = pick_value(maker, NUMBERS);
    if (!x->type.rank || !type_elements(&x->type)) return NULL;
    int depth = 1 + random_below(maker->random, x->type.rank);
    Type updates = {x->type.dtype, 1, {dim_of(random_below(maker->random, 7))}};
    int64_t extent = INT64_MAX;
    for (int axis = 0; axis < x->type.rank; axis++)
        if (axis < depth)
            extent = min64(extent, size_at(&x->type, axis));
        else
            updates.dim[updates.rank++] = x->type.dim[axis];
    Value *indices = new_indices(maker, FIXED_TYPE(0, size_at(&updates, 0), depth), extent);
    Attr reduction = STRING_ATTR("reduction", PICK(maker->random, reductions));
    Value *values = value_of_type(maker, &updates);
    return APPLY_WITH(maker->graph, OP_SCATTER_ND, VALUES(x, indices, values), ATTRS(reduction));
}

typedef struct {
    int count;
    int64_t axes[JIT_MAX_RANK], sizes[JIT_MAX_RANK];
    Type type;
} Part;

static Part random_part(Maker *maker, const Value *x) {
    Part part = {1 + random_below(maker->random, x->type.rank), .type = x->type};
    random_permutation(maker->random, x->type.rank, part.axes);
    for (int i = 0; i < part.count; i++) {
        int64_t size = size_at(&x->type, (int)part.axes[i]);
        part.type.dim[part.axes[i]] = dim_of(part.sizes[i] = size - random_below(maker->random, max64(size, 1)));
    }
    return part;
}

// Reads the part at random offsets, or with an update, replaces it.
static Value *at_offsets(Maker *maker, Value *x, const Part *part, Value *update) {
    Value *operands[2 + JIT_MAX_RANK] = {x, update};
    int count = update ? 2 : 1;
    for (int i = 0; i < part->count; i++) {
        Value *offset = new_indices(maker, (Type){0}, size_at(&x->type, (int)part->axes[i]) - part->sizes[i] + 1);
        operands[count++] = APPLY(maker->graph, OP_MAXIMUM, offset, graph_number(maker->graph, offset->type.dtype, 0));
    }
    Attr attrs[] = {INTS_ATTR("axes", part->axes, part->count), INTS_ATTR("sizes", part->sizes, part->count)};
    return apply_named(maker, update ? "update_slice" : "dynamic_slice", operands, count, attrs, update ? 1 : 2);
}

// A chain of reads and writes, in which what is written may come from any earlier state of the tensor.
static Value *state(Maker *maker) {
    Value *x = pick_value(maker, ALL_DTYPES);
    if (!x->type.rank) return NULL;
    Part part = random_part(maker, x);
    Value *read = at_offsets(maker, x, &part, NULL);
    if (one_in(maker->random, 3)) return rearranged(maker, x, read);
    for (int writes = 1 + random_below(maker->random, 3); writes; writes--) {
        Value *update = one_in(maker->random, 2) ? read : value_of_type(maker, &part.type);
        if (one_in(maker->random, 2)) read = at_offsets(maker, x, &part, NULL);
        if (one_in(maker->random, 4)) PUSH(maker->arena, &maker->pool, one_in(maker->random, 2) ? x : read);
        x = at_offsets(maker, x, &part, update);
    }
    return x;
}

// ---- Inexact values, which become results and never enter the pool.

static Value *inexact_start(Maker *maker, Value *x) {
    static const char *const along[] = {"softmax", "log_softmax", "layer_norm", "rms_norm"};
    static const char *const over[] = {"sum", "mean", "logsumexp", "var"};
    if (one_in(maker->random, 3)) return reduced(maker, PICK(maker->random, over), x);
    if (one_in(maker->random, 4)) return multiplied(maker, x, SMALL_VALUES);
    Attr axis = INT_ATTR("axis", one_in(maker->random, 2) ? -1 : random_axis(maker, x));
    return apply_named(maker, PICK(maker->random, along), VALUES(x), ATTRS(axis));
}

static Value *well_conditioned(Maker *maker, Value *x) {
    if (one_in(maker->random, 3)) return random_view(maker, x);
    Value *other = restricted(maker, partner_of(maker, x, x->type.dtype), SMALL_VALUES);
    OpCode code = one_in(maker->random, 2) ? OP_ADD : OP_MULTIPLY;
    return APPLY(maker->graph, code, x, other);
}

static void keep_inexact(Maker *maker, Value *value) {
    if (value) PUSH(maker->arena, &maker->inexact, value);
}

static Value *inexact(Maker *maker) {
    Value *x = pick_value(maker, FLOATS);
    if (!x->type.rank || !type_elements(&x->type)) return NULL;
    x = inexact_start(maker, restricted(maker, x, SMALL_VALUES));
    keep_inexact(maker, x);
    while (x && !dtype_in(x->type.dtype, HALVES) && !one_in(maker->random, 3))
        keep_inexact(maker, x = well_conditioned(maker, x));
    return NULL;
}

static Value *attention(Maker *maker) {
    Value *scores = multiplied(maker, restricted(maker, pick_value(maker, 1 << JIT_F32 | 1 << JIT_F64), WHOLE_VALUES),
                               WHOLE_VALUES);
    if (!scores || !scores->type.rank || !type_elements(&scores->type)) return NULL;
    scores = APPLY(maker->graph, OP_MULTIPLY, scores, graph_number(maker->graph, scores->type.dtype, 0.0625));
    Value *weights = apply_named(maker, "softmax", VALUES(scores), ATTRS(INT_ATTR("axis", -1)));
    keep_inexact(maker, weights);
    if (weights) keep_inexact(maker, multiplied(maker, weights, SMALL_VALUES));
    return NULL;
}

// ---- The graph.

static void make_move(Maker *maker) {
    static Move *const elementwise_moves[] = {elementwise, elementwise, elementwise,
                                              elementwise, elementwise, with_notable_constant};
    static Move *const all_moves[] = {elementwise,
                                      elementwise,
                                      elementwise,
                                      elementwise,
                                      elementwise,
                                      with_notable_constant,
                                      view,
                                      view,
                                      view,
                                      view,
                                      view,
                                      iota,
                                      concat,
                                      concat,
                                      pad,
                                      reduction,
                                      reduction,
                                      reduction,
                                      along_axis,
                                      matmul,
                                      matmul,
                                      gather,
                                      scatter,
                                      inexact,
                                      inexact,
                                      attention,
                                      product_chain,
                                      product_chain,
                                      random_window,
                                      random_contraction,
                                      random_contraction,
                                      random_convolution,
                                      random_convolution,
                                      random_pool,
                                      state,
                                      state};
    Move *move =
        maker->kind == ELEMENTWISE_GRAPH ? PICK(maker->random, elementwise_moves) : PICK(maker->random, all_moves);
    if (maker->kind == LAYERED_GRAPH && (maker->pool.count == 1 || one_in(maker->random, 5)))
        move = maker->pool.count > 1 && one_in(maker->random, 3) ? windows : layer;
    Value *value = move(maker);
    ck_assert_msg(!maker->graph->error.status, "a bad move: %s", maker->graph->error.message);
    if (value) PUSH(maker->arena, &maker->pool, value);
}

static void add_results(Maker *maker, const ValueList *values) {
    EACH (value, *values)
        if (!(*value)->uses || one_in(maker->random, 8))
            graph_result(maker->graph, arena_printf(maker->arena, "y%d", maker->graph->results.count), *value);
}

RandomGraph random_graph(Arena *arena, GraphKind kind, int seed) {
    Random random = {(uint64_t)seed << 8 | kind};
    bool is_large = kind == LARGE_GRAPH || kind == NARROW_GRAPH;
    Maker maker = {arena, &random, kind, graph_create(arena, "random"), .most_elements = is_large ? 400000 : 4000};
    Type type = random_type(&maker);
    PUSH(arena, &maker.pool,
         new_leaf(&maker, &type, kind == ELEMENTWISE_GRAPH || one_in(&random, 3) ? ANY_VALUES : WHOLE_VALUES));
    for (int moves = 1 + random_below(&random, is_large ? 5 : 10); moves; moves--) make_move(&maker);
    add_results(&maker, &maker.pool);
    add_results(&maker, &maker.inexact);
    if (!maker.graph->results.count) graph_result(maker.graph, "y0", maker.pool.items[maker.pool.count - 1]);
    maker.made.graph = maker.graph;
    maker.made.is_inexact = NEW(arena, bool, maker.graph->value_ids);
    EACH (value, maker.inexact) maker.made.is_inexact[(*value)->id] = true;
    return maker.made;
}

Tensor *random_graph_inputs(Arena *arena, const RandomGraph *random) {
    Tensor *tensors = NEW(arena, Tensor, random->inputs.count);
    for (int i = 0; i < random->inputs.count; i++) tensors[i] = random->inputs.items[i].tensor;
    return tensors;
}
