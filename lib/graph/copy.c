// Copying nodes and graphs, and the executor, whose outputs are inferred by copying its body.
#include "lib/graph/node.h"

#include "lib/graph/control.h"

#include <assert.h>

// Whether the types in the body already are those for these arguments.
static bool is_inferred_for(const Graph *body, const Type *arguments) {
    for (int i = 0; i < body->parameters.count; i++) {
        const Type *declared = &body->parameters.items[i]->outputs->type;
        if (!type_is_static(declared) || declared->dtype != arguments[i].dtype ||
            !type_surely_same_shape(declared, &arguments[i]))
            return false;
    }
    EACH (result, body->results)
        if (!type_is_static(input_type(*result, 0))) return false;
    return true;
}

const Type *body_result_types(Arena *scratch, const Graph *around, const Graph *body, const Type *arguments,
                              jit_error *error) {
    Value **results = NEW(scratch, Value *, body->results.count);
    for (int i = 0; i < body->results.count; i++) results[i] = result_value(body, i);
    if (!is_inferred_for(body, arguments)) {
        Graph *trace = graph_create_like(scratch, around);
        Value **parameters = NEW(scratch, Value *, body->parameters.count);
        for (int i = 0; i < body->parameters.count; i++) parameters[i] = graph_parameter(trace, NULL, &arguments[i]);
        graph_inline(trace, body, parameters, results);
        if (graph_status(trace, error)) return NULL;
    }
    Type *types = NEW(scratch, Type, body->results.count);
    for (int i = 0; i < body->results.count; i++) types[i] = results[i]->type;
    return types;
}

static void infer_executor(Node *node) {
    Graph *graph = node->graph;
    Arena *scratch = arena_create(graph->arena);
    Type *arguments = NEW(scratch, Type, node->input_count);
    for (int i = 0; i < node->input_count; i++) arguments[i] = *input_type(node, i);
    const Type *types = body_result_types(scratch, graph, node->body, arguments, &graph->error);
    for (int i = 0; types && i < node->output_count; i++) node->outputs[i].type = types[i];
    arena_release(scratch);
}

Node *graph_add_executor(Graph *graph, const Graph *body, Value *const *inputs, int input_count) {
    Node *node = node_begin(graph, &ops[OP_EXECUTOR], inputs, input_count);
    if (!node || graph_status(body, &graph->error)) return NULL;
    node->body = body;
    node_make_outputs(node, body->results.count);
    if (input_count != body->parameters.count)
        fail_at(node, JIT_ERR_ARGUMENT, "%s takes %d inputs, not %d", body->name, body->parameters.count, input_count);
    else
        infer_executor(node);
    return node_finish(node);
}

// A late attribute follows its tensor, which may have become a constant.
static const Attr *attrs_for(Graph *graph, const Node *node, Value *const *inputs) {
    if (!has_late_attr(node)) return node->attrs;
    assert(inputs);
    Attr *attrs = COPY(graph->arena, Attr, node->attrs, node->op->attr_count);
    for (int i = 0; i < node->op->attr_count; i++)
        if (attrs[i].kind == ATTR_LATE) attrs[i].tensor = inputs[attrs[i].i];
    return attrs;
}

static Node *add_like(Graph *graph, const Node *node, Value *const *inputs) {
    if (node_is(node, OP_EXECUTOR)) return graph_add_executor(graph, node->body, inputs, node->input_count);
    if (node_is_control(node))
        return graph_add_control(graph, node->op->code, *node->control, inputs, node->input_count);
    if (!node_holds_elements(node))
        return graph_add(graph, node->op, inputs, node->operand_count, attrs_for(graph, node, inputs),
                         node->op->attr_count);
    Value *constant = node_is(node, OP_SIZES) ? graph_sizes(graph, &node->outputs->type, node->attrs->dims)
                                              : graph_constant(graph, node->constant);
    return constant ? constant->producer : NULL;
}

Node *graph_add_copy(Graph *graph, const Node *node, Value *const *inputs) {
    const Origin *outer = graph->origin;
    graph->origin = node->origin;
    Node *copy = add_like(graph, node, inputs);
    graph->origin = outer;
    for (int i = 0; copy && i < copy->output_count; i++) copy->outputs[i].name = node->outputs[i].name;
    return copy;
}

Node *graph_add_mapped(Graph *graph, const Node *node, Value **copy_of) {
    Value *few[8], **inputs = node->input_count <= COUNT_OF(few) ? few : NEW(graph->arena, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) inputs[i] = copy_of[node_input(node, i)->id];
    Node *copy = graph->error.status ? NULL : graph_add_copy(graph, node, inputs);
    for (int i = 0; copy && i < node->output_count; i++) copy_of[node->outputs[i].id] = &copy->outputs[i];
    return copy;
}

void graph_inline(Graph *graph, const Graph *source, Value *const *arguments, Value **results) {
    Arena *scratch = arena_create(graph->arena);
    Value **copy_of = NEW(scratch, Value *, source->value_ids);
    for (int i = 0; i < source->parameters.count; i++) copy_of[source->parameters.items[i]->outputs->id] = arguments[i];
    EACH_NODE (node, source)
        if (!node_is(node, OP_PARAMETER) && !node_is(node, OP_RESULT) && !graph_add_mapped(graph, node, copy_of)) break;
    for (int i = 0; i < source->results.count; i++) results[i] = copy_of[node_input(source->results.items[i], 0)->id];
    arena_release(scratch);
}

Graph *graph_create_like(Arena *arena, const Graph *source) {
    Graph *graph = graph_create(arena, source->name);
    graph->registry = source->registry;
    graph->symbols = source->symbols;
    graph->metadata = source->metadata;
    graph->dim_names_are_labels = source->dim_names_are_labels;
    // With no spare capacity, adding a name moves the list rather than writing to the source's.
    graph->dim_names.items = source->dim_names.items;
    graph->dim_names.count = graph->dim_names.capacity = source->dim_names.count;
    return graph;
}

Graph *graph_copy(Arena *arena, const Graph *source) {
    Graph *graph = graph_create_like(arena, source);
    Value **arguments = NEW(arena, Value *, source->parameters.count);
    Value **results = NEW(arena, Value *, source->results.count);
    for (int i = 0; i < source->parameters.count; i++) {
        const Value *parameter = source->parameters.items[i]->outputs;
        arguments[i] = graph_parameter(graph, parameter->name, &parameter->type);
    }
    graph_inline(graph, source, arguments, results);
    for (int i = 0; i < source->results.count; i++) graph_result(graph, source->results.items[i]->label, results[i]);
    return graph;
}

void graph_inline_executors(Graph *graph) {
    for (Node *node = graph->first; node && !graph->error.status; node = node->next) {
        if (!node_is(node, OP_EXECUTOR)) continue;
        if (graph->node_ids > MAX_OPERATORS) {
            fail_at(node, JIT_ERR_LIMIT, "inlining goes past the limit of %d operators", MAX_OPERATORS);
            break;
        }
        Value **values = NEW(graph->arena, Value *, node->input_count + node->output_count);
        Value **results = values + node->input_count;
        for (int i = 0; i < node->input_count; i++) values[i] = node_input(node, i);
        graph->cursor = node->next; // so that the walk meets the new nodes
        graph_inline(graph, node->body, values, results);
        if (graph->error.status) break;
        for (int i = 0; i < node->output_count; i++) value_replace_uses(&node->outputs[i], results[i]);
        graph_remove(node);
    }
    graph->cursor = NULL;
}
