#include "jit/passes/rule_parts.h"

bool is_static(const Value *value) {
    const Node *node = value->producer;
    for (int i = 0; i < node->input_count; i++)
        if (!type_is_static(input_type(node, i))) return false;
    return type_is_static(&value->type) && !has_late_attr(node);
}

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

static Value *view_like(Graph *graph, OpCode view, Value *x, const Value *like) {
    if (!x || type_same_shape(&x->type, &like->type)) return x;
    if (node_is(x->producer, view) && is_static(x)) x = node_input(x->producer, 0); // only the last of a kind matters
    if (type_same_shape(&x->type, &like->type)) return x;
    return APPLY_WITH(graph, view, VALUES(x), ATTRS(INTS_ATTR("shape", like->type.dim, like->type.rank)));
}

Value *reshaped_like(Graph *graph, Value *x, const Value *like) { return view_like(graph, OP_RESHAPE, x, like); }
Value *broadcast_like(Graph *graph, Value *x, const Value *like) { return view_like(graph, OP_BROADCAST_TO, x, like); }

Value *filled_like(Graph *graph, Scalar element, const Value *like) {
    return broadcast_like(graph, graph_scalar(graph, like->type.dtype, element), like);
}
