// Composites that read no elements: shapes, ranges and filled tensors.
#include "lib/graph/composites/composites.h"

jit_status infer_shape(Node *node) {
    make_unknown_output(node, JIT_I64, 1)->dim[0] = input_type(node, 0)->rank;
    return JIT_OK;
}

void expand_shape(Graph *g, const Node *node, Value **results) {
    Tensor sizes = tensor_create(g->arena, &node->outputs->type);
    memcpy(sizes.data, input_type(node, 0)->dim, sizes.blob->size);
    *results = graph_constant(g, &sizes);
}

jit_status infer_size(Node *node) {
    make_unknown_output(node, JIT_I64, 0);
    return check_axes(node, "axis", input_type(node, 0)->rank);
}

void expand_size(Graph *g, const Node *node, Value **results) {
    *results = graph_scalar(g, JIT_I64, (Scalar){.i = count_over(input_type(node, 0), reduced_axes(node))});
}
