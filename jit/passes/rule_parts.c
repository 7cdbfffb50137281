#include "jit/passes/rule_parts.h"

bool is_static(const Value *value) {
    const Node *node = value->producer;
    for (int i = 0; i < node->input_count; i++)
        if (!type_is_static(input_type(node, i))) return false;
    return type_is_static(&value->type) && !has_late_attr(node);
}

bool is_static_view(const Value *value, OpCode view) { return node_is(value->producer, view) && is_static(value); }

static const Tensor *uniform_tensor(const Value *value) {
    if (node_is(value->producer, OP_BROADCAST_TO)) value = node_input(value->producer, 0);
    const Tensor *tensor = value_constant(value);
    return tensor && type_elements(&tensor->type) == 1 ? tensor : NULL;
}

bool is_uniform(const Value *value) { return uniform_tensor(value) != NULL; }
Scalar uniform_scalar(const Value *value) { return tensor_get(uniform_tensor(value), 0); }
double uniform_number(const Value *value) {
    return scalar_convert(uniform_scalar(value), value->type.dtype, JIT_F64).f;
}

Value *viewed_as(OpCode view, Value *x, const Type *shape) {
    if (!x || type_surely_same_shape(&x->type, shape)) return x;
    if (is_static_view(x, view)) x = node_input(x->producer, 0); // only the last of a kind matters
    if (type_surely_same_shape(&x->type, shape)) return x;
    return APPLY_WITH(x->producer->graph, view, VALUES(x), ATTRS(DIMS_ATTR("shape", shape->dim, shape->rank)));
}

Value *reshaped_like(Value *x, const Value *like) { return viewed_as(OP_RESHAPE, x, &like->type); }

Value *broadcast_like(Value *x, const Value *like) { return viewed_as(OP_BROADCAST_TO, x, &like->type); }

Value *filled_like(Scalar element, const Value *like) {
    return broadcast_like(graph_scalar(like->producer->graph, like->type.dtype, element), like);
}
