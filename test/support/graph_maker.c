#include "test/support/graph_maker.h"

#include "lib/base/arithmetic.h"
#include "lib/graph/infer/infer.h"

enum { LARGEST_CONSTANT = 4096 }; // larger ones do not print

static bool is_in(const Map *set, const Value *value) { return map_get(set, &value->id, sizeof value->id) != NULL; }
static void put_in(Maker *maker, Map *set, Value *value) {
    *map_slot(maker->arena, set, &value->id, sizeof value->id) = value;
}

static Value *note_kind(Maker *maker, Value *value, ValueKind kind) {
    if (value && kind != ANY_VALUES) put_in(maker, &maker->small, value);
    if (value && kind == WHOLE_VALUES) put_in(maker, &maker->whole, value);
    return value;
}

static ValueKind kind_of(const Maker *maker, const Value *value) {
    return is_in(&maker->whole, value) ? WHOLE_VALUES : is_in(&maker->small, value) ? SMALL_VALUES : ANY_VALUES;
}

int64_t random_extent(Maker *maker) {
    static const int64_t small[] = {1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 31, 33, 64, 100};
    static const int64_t large[] = {48, 64, 65, 127, 128, 200, 257, 384, 515, 1000, 4099, 20000, 70001, 200003};
    if (maker->kind == LARGE_GRAPH)
        return one_in(maker->random, 3) ? PICK(maker->random, small) : PICK(maker->random, large);
    return one_in(maker->random, 80) ? 0 : PICK(maker->random, small);
}

Type random_type(Maker *maker) {
    Random *random = maker->random;
    Type type = {.dtype = one_in(random, 2) ? JIT_F32 : random_dtype(random, ALL_DTYPES), .rank = 1};
    if (maker->kind == ELEMENTWISE_GRAPH) {
        type.dim[0] = dim_of(random_below(random, 201));
        return type;
    }
    if (maker->kind == NARROW_GRAPH) {
        int narrow = !one_in(random, 4);
        type.rank = 2;
        type.dim[narrow] = dim_of(5 + random_below(random, 12));
        type.dim[!narrow] = dim_of(8192 + random_below(random, 32));
        return type;
    }
    int64_t fewest = maker->kind == LARGE_GRAPH ? maker->most_elements / 8 : 0;
    do {
        type.rank = one_in(random, 30) ? 0 : 1 + random_below(random, 4);
        for (int axis = 0; axis < type.rank; axis++) type.dim[axis] = dim_of(random_extent(maker));
    } while (type_is_too_large(&type) || type_elements(&type) > maker->most_elements || type_elements(&type) < fewest);
    return type;
}

static void repeat_along(const Tensor *tensor, int axis) {
    int64_t strides[JIT_MAX_RANK];
    type_row_major_strides(&tensor->type, strides);
    for (int64_t i = 0, count = type_elements(&tensor->type); i < count; i++)
        if (i / strides[axis] % size_at(&tensor->type, axis))
            tensor_set(tensor, i, tensor_get(tensor, i - strides[axis]));
}

static Value *leaf_of(Maker *maker, Tensor tensor) {
    Random *random = maker->random;
    int64_t elements = type_elements(&tensor.type);
    if (elements <= LARGEST_CONSTANT && maker->pool.count && one_in(random, elements == 1 ? 2 : 5))
        return graph_constant(maker->graph, &tensor);
    RandomInput input = {tensor, 0};
    if (tensor.type.rank && one_in(random, 10)) input.repeated_axes = bit(random_below(random, tensor.type.rank));
    EACH_BIT (axis, input.repeated_axes) repeat_along(&tensor, axis);
    const char *name = arena_printf(maker->arena, "x%d", maker->made.inputs.count);
    Value *parameter = graph_parameter(maker->graph, name, &tensor.type);
    if (parameter) PUSH(maker->arena, &maker->made.inputs, input);
    return parameter;
}

Value *new_leaf(Maker *maker, const Type *type, ValueKind kind) {
    return note_kind(maker, leaf_of(maker, random_tensor(maker->arena, maker->random, type, kind)), kind);
}

Value *new_weight(Maker *maker, const Type *type) {
    if (type_elements(type) > LARGEST_CONSTANT || one_in(maker->random, 2)) return new_leaf(maker, type, WHOLE_VALUES);
    Tensor tensor = random_tensor(maker->arena, maker->random, type, WHOLE_VALUES);
    return note_kind(maker, graph_constant(maker->graph, &tensor), WHOLE_VALUES);
}

Value *new_indices(Maker *maker, Type type, int64_t extent) {
    type.dtype = random_dtype(maker->random, extent < 128 ? INTEGERS : 1 << JIT_I32 | 1 << JIT_I64 | 1 << JIT_U32);
    Tensor indices = tensor_create(maker->arena, &type);
    for (int64_t i = 0, count = type_elements(&type); i < count; i++) {
        int64_t index = random_below(maker->random, extent);
        bool from_the_end = dtype_in(type.dtype, SIGNED_INTEGERS) && one_in(maker->random, 4);
        tensor_set(&indices, i, (Scalar){.i = from_the_end ? index - extent : index});
    }
    return leaf_of(maker, indices);
}

Value *cast_to(Maker *maker, Value *x, jit_dtype dtype) {
    if (!x || x->type.dtype == dtype) return x;
    return APPLY_WITH(maker->graph, OP_ASTYPE, VALUES(x), ATTRS(DTYPE_ATTR("dtype", dtype)));
}

Value *pick_value(Maker *maker, DtypeSet set) {
    int count = maker->pool.count;
    Value *x = maker->pool.items[one_in(maker->random, 3) ? random_below(maker->random, count) : count - 1];
    return dtype_in(x->type.dtype, set) ? x : cast_to(maker, x, random_dtype(maker->random, set));
}

static Value *new_any_leaf(Maker *maker, const Type *type) {
    static const ValueKind kinds[] = {ANY_VALUES, SMALL_VALUES, WHOLE_VALUES, WHOLE_VALUES};
    return new_leaf(maker, type, maker->kind == ELEMENTWISE_GRAPH ? ANY_VALUES : PICK(maker->random, kinds));
}

Value *value_of_type(Maker *maker, const Type *type) {
    EACH (value, maker->pool)
        if (type_same_shape(&(*value)->type, type) && one_in(maker->random, 2))
            return cast_to(maker, *value, type->dtype);
    return new_any_leaf(maker, type);
}

// The same shape, or one with leading axes dropped, axes of size 1 where it has more, or the reverse.
static Type broadcast_variant(Maker *maker, const Type *type) {
    Random *random = maker->random;
    if (one_in(random, 2)) return *type;
    int dropped = random_below(random, type->rank + 1);
    Type variant = {.rank = type->rank - dropped};
    for (int axis = 0; axis < variant.rank; axis++) {
        int64_t dim = size_at(type, axis + dropped);
        bool widens = dim == 1 && maker->kind == STRUCTURED_GRAPH && one_in(random, 3);
        variant.dim[axis] = dim_of(widens ? 2 + random_below(random, 8) : one_in(random, 4) ? 1 : dim);
    }
    return variant;
}

Value *partner_of(Maker *maker, const Value *x, jit_dtype dtype) {
    for (int tries = 0; tries < 2; tries++) {
        Value *other = maker->pool.items[random_below(maker->random, maker->pool.count)];
        Type both = x->type;
        if (broadcast_shape(&both, &other->type) && type_elements(&both) <= maker->most_elements &&
            one_in(maker->random, 2))
            return cast_to(maker, other, dtype);
    }
    Type type = broadcast_variant(maker, &x->type);
    type.dtype = dtype;
    return new_any_leaf(maker, &type);
}

Value *restricted(Maker *maker, Value *x, ValueKind kind) {
    Graph *graph = maker->graph;
    if (!x || !dtype_in(x->type.dtype, FLOATS) || kind_of(maker, x) >= kind) return x;
    if (kind_of(maker, x) == ANY_VALUES) {
        jit_dtype dtype = x->type.dtype;
        x = APPLY(graph, OP_MAXIMUM, x, graph_number(graph, dtype, -SMALL_MAGNITUDE));
        x = APPLY(graph, OP_MINIMUM, x, graph_number(graph, dtype, SMALL_MAGNITUDE));
    }
    return note_kind(maker, kind == WHOLE_VALUES ? APPLY(graph, OP_ROUND, x) : x, kind);
}

Value *rearranged(Maker *maker, const Value *x, Value *y) { return note_kind(maker, y, kind_of(maker, x)); }
