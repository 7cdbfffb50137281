// Copying nodes and graphs, and the executor, whose outputs are inferred by copying its body.
#include "lib/graph/node.h"

#include "lib/graph/control.h"

#include <assert.h>

static bool fits_placeholders(const Graph *body, Value *const *inputs) {
    for (int i = 0; i < body->parameters.count; i++) {
        const Type *placeholder = &body->parameters.items[i]->outputs->type;
        if (!type_is_static(placeholder) || placeholder->dtype != inputs[i]->type.dtype ||
            !type_surely_same_shape(placeholder, &inputs[i]->type))
            return false;
    }
    return true;
}

// Traces the body over the inputs' types in a throwaway graph.
static void infer_by_tracing(Node *executor, Value *const *inputs) {
    Graph *graph = executor->graph;
    Arena *scratch = arena_create(graph->arena);
    Graph *trace = graph_create_like(scratch, graph);
    Value **arguments = NEW(scratch, Value *, executor->input_count);
    Value **results = NEW(scratch, Value *, executor->output_count);
    for (int i = 0; i < executor->input_count; i++) arguments[i] = graph_parameter(trace, NULL, &inputs[i]->type);
    graph_inline(trace, executor->body, arguments, results);
    if (graph_status(trace, &graph->error) == JIT_OK)
        for (int i = 0; i < executor->output_count; i++) executor->outputs[i].type = results[i]->type;
    arena_release(scratch);
}

Node *graph_add_executor(Graph *graph, const Graph *body, Value *const *inputs, int input_count) {
    Node *node = node_begin(graph, &ops[OP_EXECUTOR], inputs, input_count);
    if (!node) return NULL;
    node->body = body;
    node_make_outputs(node, body->results.count);
    if (input_count != body->parameters.count)
        fail_at(node, JIT_ERR_ARGUMENT, "%s takes %d inputs, not %d", body->name, body->parameters.count, input_count);
    else if (!fits_placeholders(body, inputs))
        infer_by_tracing(node, inputs);
    else
        for (int i = 0; i < node->output_count; i++) node->outputs[i].type = *input_type(body->results.items[i], 0);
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

void graph_inline(Graph *graph, const Graph *source, Value *const *arguments, Value **results) {
    Arena *scratch = arena_create(graph->arena);
    Value **copy_of = NEW(scratch, Value *, source->value_ids);
    for (int i = 0; i < source->parameters.count; i++) copy_of[source->parameters.items[i]->outputs->id] = arguments[i];
    ValueList inputs = {0};
    EACH_NODE (node, source) {
        if (node_is(node, OP_PARAMETER) || node_is(node, OP_RESULT)) continue;
        inputs.count = 0;
        for (int i = 0; i < node->input_count; i++) PUSH(scratch, &inputs, copy_of[node_input(node, i)->id]);
        Node *copy = graph_add_copy(graph, node, inputs.items);
        if (!copy) break;
        for (int i = 0; i < node->output_count; i++) copy_of[node->outputs[i].id] = &copy->outputs[i];
    }
    for (int i = 0; i < source->results.count; i++) results[i] = copy_of[node_input(source->results.items[i], 0)->id];
    arena_release(scratch);
}

Graph *graph_create_like(Arena *arena, const Graph *source) {
    Graph *graph = graph_create(arena, source->name);
    graph->registry = source->registry;
    graph->symbols = source->symbols;
    // With no spare capacity, adding a name moves the list rather than writing to the source's.
    graph->dim_names_are_labels = source->dim_names_are_labels;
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
