// Specializing is copying: inference does the rest, once each value that decides a shape has become a constant.
#include "lib/reference/specialize.h"

#include "lib/reference/interpreter.h"

#include <inttypes.h>

// ---- Checking inputs

// Where a named dim was first seen.
typedef struct {
    const char *input;
    int64_t size;
} DimSize;

static jit_status check_input(const Graph *graph, const Value *parameter, const Type *given, DimSize *bindings,
                              jit_error *error) {
    const Type *declared = &parameter->type;
    const char *name = parameter->name ? parameter->name : "";
    if (given->dtype != declared->dtype || (declared->rank >= 0 && given->rank != declared->rank))
        return fail(error, given->dtype != declared->dtype ? JIT_ERR_DTYPE : JIT_ERR_SHAPE,
                    "input '%s' must be %s, not %s", name, show(declared).text, show(given).text);
    for (int axis = 0; axis < declared->rank; axis++) {
        int64_t dim = declared->dim[axis], size = given->dim[axis];
        if (dim >= 0 && size != dim)
            return fail(error, JIT_ERR_SHAPE, "input '%s': dim %d must be %" PRId64 ", not %" PRId64, name, axis, dim,
                        size);
        if (dim >= JIT_DYNAMIC || graph->dim_names_are_labels) continue;
        DimSize *binding = &bindings[JIT_DYNAMIC - 1 - dim];
        if (!binding->input) *binding = (DimSize){name, size};
        if (binding->size != size)
            return fail(error, JIT_ERR_SHAPE, "input '%s': dim %d (%s) is %" PRId64 ", but %" PRId64 " in input '%s'",
                        name, axis, graph_dim_name(graph, dim), size, binding->size, binding->input);
    }
    return JIT_OK;
}

jit_status graph_check_inputs(Arena *scratch, const Graph *graph, const Tensor *inputs, jit_error *error) {
    DimSize *bindings = NEW(scratch, DimSize, graph->dim_names.count);
    for (int i = 0; i < graph->parameters.count; i++)
        TRY(check_input(graph, graph->parameters.items[i]->outputs, &inputs[i].type, bindings, error));
    return JIT_OK;
}

// ---- Finding what decides shapes

// A body may compute shapes too, so executors are opened first.
static const Graph *without_executors(Arena *arena, const Graph *source) {
    const Node *found = source->first;
    while (found && !node_is(found, OP_EXECUTOR)) found = found->next;
    if (!found) return source;
    Graph *graph = graph_copy(arena, source);
    graph_inline_executors(graph);
    return graph;
}

static bool reads_only_shape(const Node *node) { return node_is(node, OP_SHAPE) || node_is(node, OP_SIZE); }

// By node id: whether a late attribute depends on the node's elements.
static bool *deciding_nodes(Arena *arena, const Graph *graph) {
    bool *decides = NEW(arena, bool, graph->node_ids);
    for (const Node *node = graph->last; node; node = node->previous) {
        int first = decides[node->id] && !reads_only_shape(node) ? 0 : node->operand_count;
        for (int i = first; i < node->input_count; i++) decides[node_input(node, i)->producer->id] = true;
    }
    return decides;
}

bool *graph_deciding_parameters(Arena *arena, const Graph *graph) {
    bool *parameters = NEW(arena, bool, graph->parameters.count);
    Arena *scratch = arena_create(arena);
    const Graph *flat = without_executors(scratch, graph);
    const bool *decides = deciding_nodes(scratch, flat);
    for (int i = 0; i < flat->parameters.count; i++) parameters[i] = decides[flat->parameters.items[i]->id];
    arena_release(scratch);
    return parameters;
}

// ---- Copying

typedef struct {
    Graph *graph;
    Arena *scratch;
    const bool *decides;
    Value **copy_of; // by the source's value ids
} Specializer;

static void copy_parameter(Specializer *s, const Value *parameter, const Tensor *input) {
    s->copy_of[parameter->id] = graph_parameter(s->graph, parameter->name, &input->type);
    if (!s->decides[parameter->producer->id] || s->graph->error.status) return;
    Tensor kept = tensor_create(s->scratch, &input->type);
    if (kept.blob->size) memcpy(kept.data, input->data, kept.blob->size);
    s->copy_of[parameter->id] = graph_constant(s->graph, &kept);
}

static void fold(Specializer *s, const Node *node, Value *const *inputs) {
    Tensor *tensors = NEW(s->scratch, Tensor, node->input_count + node->output_count);
    Tensor *outputs = tensors + node->input_count;
    for (int i = 0; i < node->input_count; i++) {
        const Tensor *constant = value_constant(inputs[i]);
        tensors[i] = constant ? *constant : (Tensor){.type = inputs[i]->type};
    }
    if (reference_evaluate(s->scratch, node, tensors, outputs, &s->graph->error)) return;
    s->graph->origin = node->origin;
    for (int i = 0; i < node->output_count; i++) {
        Value *constant = graph_constant(s->graph, &outputs[i]);
        if (constant) constant->name = node->outputs[i].name;
        s->copy_of[node->outputs[i].id] = constant;
    }
    s->graph->origin = NULL;
}

static void copy_nodes(Specializer *s, const Graph *source) {
    ValueList inputs = {0};
    for (const Node *node = source->first; node && !s->graph->error.status; node = node->next) {
        if (node_is(node, OP_PARAMETER) || node_is(node, OP_RESULT)) continue;
        inputs.count = 0;
        for (int i = 0; i < node->input_count; i++) PUSH(s->scratch, &inputs, s->copy_of[node_input(node, i)->id]);
        if (reads_only_shape(node) || (s->decides[node->id] && !node_is(node, OP_CONSTANT))) {
            fold(s, node, inputs.items);
            continue;
        }
        Node *copy = graph_add_copy(s->graph, node, inputs.items);
        for (int i = 0; copy && i < node->output_count; i++) s->copy_of[node->outputs[i].id] = &copy->outputs[i];
    }
}

jit_status graph_specialize(Arena *arena, const Graph *graph, const Tensor *inputs, Graph **specialized,
                            jit_error *error) {
    TRY(graph_check_inputs(arena, graph, inputs, error));
    const Graph *source = without_executors(arena, graph);
    TRY(graph_status(source, error));
    Arena *scratch = arena_create(arena);
    Specializer s = {graph_create_like(arena, source), scratch, deciding_nodes(scratch, source),
                     NEW(scratch, Value *, source->value_ids)};
    for (int i = 0; i < source->parameters.count; i++)
        copy_parameter(&s, source->parameters.items[i]->outputs, &inputs[i]);
    copy_nodes(&s, source);
    EACH (result, source->results) graph_result(s.graph, (*result)->label, s.copy_of[node_input(*result, 0)->id]);
    arena_release(scratch);
    *specialized = s.graph;
    return graph_status(s.graph, error);
}
