// Nodes and edges: making them, and keeping both directions of each edge true.
#include "lib/graph/graph.h"

#include "lib/graph/node.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

const char *copy_name(Arena *arena, const char *name) { return name ? arena_string(arena, name, strlen(name)) : NULL; }

Graph *graph_create(Arena *arena, const char *name) {
    Graph *graph = NEW(arena, Graph, 1);
    graph->arena = arena;
    graph->name = copy_name(graph->arena, name);
    return graph;
}

jit_status graph_status(const Graph *graph, jit_error *error) {
    if (graph->error.status && error) *error = graph->error;
    return graph->error.status;
}

jit_status fail_at_origin(jit_error *error, const Origin *origin, jit_status status, const char *cause) {
    const char *place = origin->place, *name = origin->name;
    return fail(error, status, "%s%s%s%s%s: %s", place ? place : "", place ? ": " : "", name ? name : "",
                name ? " = " : "", origin->op, cause);
}

jit_status fail_at(const Node *node, jit_status status, const char *format, ...) {
    jit_error *error = &node->graph->error;
    if (error->status) return error->status;
    char cause[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return fail_at_origin(error, node->origin, status, cause);
}

int64_t graph_named_dim(Graph *graph, const char *name) {
    for (int index = (int)graph->dim_indices.count;; index++) { // a copy of a graph starts with names but no map
        const int *known = map_get(&graph->dim_indices, name, strlen(name));
        if (known) return JIT_DYNAMIC - 1 - *known;
        if (index == graph->dim_names.count) PUSH(graph->arena, &graph->dim_names, copy_name(graph->arena, name));
        const char *next = graph->dim_names.items[index];
        *map_slot(graph->arena, &graph->dim_indices, next, strlen(next)) = COPY(graph->arena, int, &index, 1);
    }
}

const char *graph_dim_name(const Graph *graph, int64_t dim) {
    return dim < JIT_DYNAMIC ? graph->dim_names.items[JIT_DYNAMIC - 1 - dim] : NULL;
}

static void link_use(Use *use) {
    use->link = &use->value->uses;
    use->next = use->value->uses;
    if (use->next) use->next->link = &use->next;
    use->value->uses = use;
}

static void unlink_use(Use *use) {
    *use->link = use->next;
    if (use->next) use->next->link = use->link;
}

static void link_node(Node *node, Node *before) {
    Graph *graph = node->graph;
    node->next = before;
    node->previous = before ? before->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(before ? &before->previous : &graph->last) = node;
}

static void unlink_node(Node *node) {
    Graph *graph = node->graph;
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
    if (graph->cursor == node) graph->cursor = node->next;
}

Node *node_begin(Graph *graph, const Op *op, Value *const *operands, int operand_count) {
    if (graph->error.status) return NULL;
    for (int i = 0; i < operand_count; i++)
        if (!operands[i]) return NULL;
    Node *node = NEW(graph->arena, Node, 1);
    node->op = op;
    node->graph = graph;
    node->origin = graph->origin ? graph->origin : COPY(graph->arena, Origin, &(Origin){.op = op->name}, 1);
    node->inputs = NEW(graph->arena, Use, operand_count + op->attr_count);
    for (int i = 0; i < operand_count; i++) node->inputs[i].value = operands[i];
    node->input_count = node->operand_count = operand_count;
    return node;
}

Value *node_make_outputs(Node *node, int count) {
    node->outputs = NEW(node->graph->arena, Value, count);
    node->output_count = count;
    for (int i = 0; i < count; i++) {
        node->outputs[i].producer = node;
        node->outputs[i].id = node->graph->value_ids++;
    }
    return node->outputs;
}

Node *node_finish(Node *node) {
    Graph *graph = node->graph;
    for (int i = 0; i < node->output_count; i++)
        if (type_is_too_large(&node->outputs[i].type))
            fail_at(node, JIT_ERR_LIMIT, "the size of %s overflows the limit of 2^56 elements",
                    show(&node->outputs[i].type).text);
    // The readers count the ops that are written, but an attribute or a size can ask one op for any number of nodes.
    graph->expansion = node->origin == graph->latest_origin ? graph->expansion + 1 : 1;
    graph->latest_origin = node->origin;
    if (graph->expansion > MAX_OPERATORS)
        fail_at(node, JIT_ERR_LIMIT, "it expands past the limit of %d operators", MAX_OPERATORS);
    if (graph->error.status) return NULL;
    node_link(node);
    return node;
}

void node_link(Node *node) {
    Graph *graph = node->graph;
    for (int i = 0; i < node->input_count; i++) {
        assert(node_input(node, i)->producer->graph == graph);
        node->inputs[i].user = node;
        link_use(&node->inputs[i]);
    }
    node->id = graph->node_ids++;
    graph->node_count++;
    link_node(node, graph->cursor);
}

Value *graph_parameter(Graph *graph, const char *name, const Type *type) {
    Node *node = node_begin(graph, &ops[OP_PARAMETER], NULL, 0);
    if (!node) return NULL;
    Value *value = node_make_outputs(node, 1);
    value->type = *type;
    value->name = copy_name(graph->arena, name);
    if (!node_finish(node)) return NULL;
    PUSH(graph->arena, &graph->parameters, node);
    return value;
}

Value *graph_constant(Graph *graph, const Tensor *tensor) {
    Node *node = node_begin(graph, &ops[OP_CONSTANT], NULL, 0);
    if (!node) return NULL;
    blob_hold(graph->arena, tensor->blob);
    node->constant = COPY(graph->arena, Tensor, tensor, 1);
    node_make_outputs(node, 1)->type = tensor->type;
    return first_output(node_finish(node));
}

Value *graph_scalar(Graph *graph, jit_dtype dtype, Scalar value) {
    Tensor tensor = tensor_create(graph->arena, &(Type){.dtype = dtype});
    tensor_set(&tensor, 0, value);
    return graph_constant(graph, &tensor);
}

Value *graph_number(Graph *graph, jit_dtype dtype, double value) {
    return graph_scalar(graph, dtype, scalar_convert((Scalar){.f = value}, JIT_F64, dtype));
}

Value *graph_integer(Graph *graph, int64_t value) { return graph_scalar(graph, JIT_I64, (Scalar){.i = value}); }

Tensor tensor_of_dims(Arena *arena, const Type *type, const Dim *elements, const int64_t *values) {
    Tensor tensor = tensor_create(arena, type);
    for (int64_t i = 0, count = type_elements(type); i < count; i++) {
        Scalar size = {.i = values ? dim_evaluate(elements[i], values) : elements[i].hint};
        tensor_set(&tensor, i, scalar_convert(size, JIT_I64, type->dtype));
    }
    return tensor;
}

Value *graph_sizes(Graph *graph, const Type *type, const Dim *elements) {
    int count = (int)type_elements(type);
    bool is_symbolic = false;
    Dim *kept = COPY(graph->arena, Dim, elements, count);
    for (Dim *dim = kept; dim < kept + count; dim++) {
        bool wraps = type->dtype == JIT_I32 && (dim_less(*dim, INT32_MIN) || dim_less(INT32_MAX, *dim));
        if (wraps) *dim = dim_of((int32_t)dim_size(*dim));
        is_symbolic |= !dim_is_number(*dim);
    }
    Tensor hints = tensor_of_dims(graph->arena, type, kept, NULL);
    Value *value = graph_constant(graph, &hints);
    if (!value || !is_symbolic) return value;
    value->producer->op = &ops[OP_SIZES];
    value->producer->attrs = COPY(graph->arena, Attr, &DIMS_ATTR(ops[OP_SIZES].attrs->name, kept, count), 1);
    return value;
}

const Tensor *ask_for_elements(const Value *value) {
    const Node *node = value->producer;
    for (int i = 0; node_is(node, OP_SIZES) && i < node->attrs->count; i++) dim_size(node->attrs->dims[i]);
    return node_holds_elements(node) ? node->constant : NULL;
}

Node *graph_result(Graph *graph, const char *label, Value *value) {
    Node *node = node_begin(graph, &ops[OP_RESULT], &value, 1);
    if (!node) return NULL;
    node->label = copy_name(graph->arena, label);
    if (!node_finish(node)) return NULL;
    PUSH(graph->arena, &graph->results, node);
    return node;
}

void node_replace_input(Node *node, int index, Value *value) {
    Use *use = &node->inputs[index];
    unlink_use(use);
    use->value = value;
    link_use(use);
}

void value_replace_uses(Value *value, Value *replacement) {
    if (value == replacement) return;
    if (!replacement->name) replacement->name = value->name;
    while (value->uses) {
        Node *user = value->uses->user;
        node_replace_input(user, (int)(value->uses - user->inputs), replacement);
    }
}

void graph_remove(Node *node) {
    for (int i = 0; i < node->output_count; i++) assert(!node->outputs[i].uses);
    for (int i = 0; i < node->input_count; i++) unlink_use(&node->inputs[i]);
    unlink_node(node);
    node->graph->node_count--;
}

void graph_move_before(Node *node, Node *next) {
    unlink_node(node);
    link_node(node, next);
}

void graph_move_to_end(Node *node) { graph_move_before(node, NULL); }
