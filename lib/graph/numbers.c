// Putting numbers in place of a graph's symbolic dims. The guards hold, so no op needs to check its operands again.
#include "lib/graph/node.h"

static const Attr *attrs_with_numbers(Arena *arena, const Node *node, const int64_t *values) {
    Attr *attrs = NULL;
    for (int i = 0; i < node->op->attr_count; i++) {
        const Attr *attr = &node->attrs[i];
        if (attr->kind != ATTR_DIMS) continue;
        if (!attrs) attrs = COPY(arena, Attr, node->attrs, node->op->attr_count);
        int64_t *integers = NEW(arena, int64_t, attr->count);
        for (int j = 0; j < attr->count; j++) integers[j] = dim_evaluate(attr->dims[j], values);
        attrs[i] = attr_of_integers(&node->op->attrs[i], integers, attr->count);
    }
    return attrs ? attrs : node->attrs;
}

static Node *add_with_numbers(Graph *graph, const Node *node, Value *const *inputs, const int64_t *values) {
    graph->origin = node->origin;
    Node *copy = node_begin(graph, node_is(node, OP_SIZES) ? &ops[OP_CONSTANT] : node->op, inputs, node->input_count);
    copy->body = node->body; // or its constant, or its label
    if (node_is(node, OP_SIZES)) {
        Tensor elements = tensor_of_dims(graph->arena, &node->outputs->type, node->attrs->dims, values);
        copy->constant = COPY(graph->arena, Tensor, &elements, 1);
    } else {
        copy->attrs = attrs_with_numbers(graph->arena, node, values);
    }
    Value *outputs = node_make_outputs(copy, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        const Type *type = &node->outputs[i].type;
        outputs[i].name = node->outputs[i].name;
        outputs[i].type.dtype = type->dtype;
        outputs[i].type.rank = type->rank;
        for (int axis = 0; axis < type->rank; axis++)
            outputs[i].type.dim[axis] = dim_of(dim_evaluate(type->dim[axis], values));
    }
    node_link(copy);
    return copy;
}

Graph *graph_with_numbers(Arena *arena, const Graph *source, const int64_t *values) {
    Graph *graph = graph_create_like(arena, source);
    graph->symbols = NULL;
    Node **copy_of = NEW(arena, Node *, source->node_ids);
    ValueList inputs = {0};
    EACH_NODE (node, source) {
        inputs.count = 0;
        for (int i = 0; i < node->input_count; i++) {
            const Value *input = node_input(node, i);
            PUSH(arena, &inputs, &copy_of[input->producer->id]->outputs[value_index(input)]);
        }
        copy_of[node->id] = add_with_numbers(graph, node, inputs.items, values);
    }
    EACH (parameter, source->parameters) PUSH(arena, &graph->parameters, copy_of[(*parameter)->id]);
    EACH (result, source->results) PUSH(arena, &graph->results, copy_of[(*result)->id]);
    graph->origin = NULL;
    return graph;
}
