// Specializing is copying: inference does the rest, once each value that decides a shape has become a constant, or
// sizes if it depends on symbols.
#include "lib/reference/specialize.h"

#include "lib/graph/rewrite.h"
#include "lib/reference/interpreter.h"
#include "lib/reference/sizes.h"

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
        int64_t dim = size_at(declared, axis), size = size_at(given, axis);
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

// ---- Evaluating what decides shapes

static bool reads_sizes(const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (value_sizes(node_input(node, i))) return true;
    return false;
}

// On dims if it can, and otherwise on their numbers.
static void compute(const Node *node, Value **results) {
    Graph *graph = node->graph;
    *results = fold_sizes(node);
    if (*results) return;
    Tensor *tensors = NEW(graph->arena, Tensor, node->input_count + node->output_count);
    Tensor *outputs = tensors + node->input_count;
    for (int i = 0; i < node->input_count; i++) tensors[i] = *ask_for_elements(node_input(node, i));
    if (reference_evaluate(graph->arena, node, tensors, outputs, &graph->error)) return;
    for (int i = 0; i < node->output_count; i++) results[i] = graph_constant(graph, &outputs[i]);
}

// Replaces each operator by its elements. Only `shape` and `size` read parameters.
static void evaluate_operators(Graph *graph) {
    for (Node *node = graph->first; node && !graph->error.status;) {
        if (node->op->fuses_as == STRUCTURAL) {
            node = node->next;
            continue;
        }
        const Node *previous = node->previous;
        Value **results = NEW(graph->arena, Value *, node->output_count);
        begin_replacing(node);
        if (node->op->expand && (reads_only_shape(node) || reads_sizes(node)))
            node->op->expand(graph, node, results);
        else
            compute(node, results);
        finish_replacing(node, results);
        node = previous ? previous->next : graph->first; // a composite leaves operators
    }
}

// ---- Copying

typedef struct {
    Graph *graph;
    Arena *scratch;
    const bool *decides;
    Value **copy_of; // by the source's value ids
    Dim *named;      // by the index of a dim's name: the first dim that had it, if that is symbolic
    int sizes_seen;
} Specializer;

// Many rules apply only to sizes of 0 and 1, so those become numbers. Dims of one name have been checked to be equal,
// unless names are only labels.
static Dim open_dim(Specializer *s, const Value *parameter, int axis, int64_t size) {
    int64_t declared = parameter->type.rank < 0 ? JIT_DYNAMIC : size_at(&parameter->type, axis);
    if (declared >= 0) return dim_of(size);
    const char *name = graph_dim_name(s->graph, declared);
    Dim *namesake = name ? &s->named[JIT_DYNAMIC - 1 - declared] : &(Dim){0};
    if (namesake->expr && !s->graph->dim_names_are_labels) return *namesake;
    if (!name || namesake->expr)
        name = arena_printf(s->scratch, "%s.shape[%d]", parameter->name ? parameter->name : "input", axis);
    Dim dim = symbols_add(s->graph->symbols, name, s->sizes_seen + axis, size);
    if (namesake->expr && dim_equal(*namesake, dim)) return *namesake;
    if (!namesake->expr) *namesake = dim;
    return dim_less(dim, 2) ? dim_of(dim_size(dim)) : dim;
}

static void copy_parameter(Specializer *s, const Value *parameter, const Tensor *input) {
    Type type = input->type;
    bool decides = s->decides[parameter->producer->id];
    for (int axis = 0; s->graph->symbols && axis < type.rank; axis++) {
        type.dim[axis] = open_dim(s, parameter, axis, size_at(&input->type, axis));
        if (decides) dim_size(type.dim[axis]);
    }
    s->sizes_seen += type.rank;
    s->copy_of[parameter->id] = graph_parameter(s->graph, parameter->name, &type);
    if (!decides || s->graph->error.status) return;
    Tensor kept = tensor_create(s->scratch, &input->type);
    if (kept.blob->size) memcpy(kept.data, input->data, kept.blob->size);
    s->copy_of[parameter->id] = graph_constant(s->graph, &kept);
}

// The node is evaluated in a graph of its own, so that only its results reach the copy.
static void fold(Specializer *s, const Node *node, Value **inputs) {
    Graph *side = graph_create_like(arena_create(s->scratch), s->graph);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node_holds_elements(inputs[i]->producer)
                        ? first_output(graph_add_copy(side, inputs[i]->producer, NULL))
                        : graph_parameter(side, NULL, &inputs[i]->type);
    Node *copy = graph_add_copy(side, node, inputs);
    for (int i = 0; copy && i < node->output_count; i++) graph_result(side, NULL, &copy->outputs[i]);
    evaluate_operators(side);
    if (graph_status(side, &s->graph->error)) return;
    for (int i = 0; i < node->output_count; i++) {
        Node *known = node_input(side->results.items[i], 0)->producer;
        known->origin = node->origin;
        known->outputs->name = node->outputs[i].name;
        s->copy_of[node->outputs[i].id] = first_output(graph_add_copy(s->graph, known, NULL));
    }
    arena_release(side->arena);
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

jit_status graph_specialize(Arena *arena, const Graph *graph, const Tensor *inputs, Symbols *symbols,
                            Graph **specialized, jit_error *error) {
    TRY(graph_check_inputs(arena, graph, inputs, error));
    const Graph *source = without_executors(arena, graph);
    TRY(graph_status(source, error));
    Arena *scratch = arena_create(arena);
    Specializer s = {graph_create_like(arena, source),
                     scratch,
                     deciding_nodes(scratch, source),
                     NEW(scratch, Value *, source->value_ids),
                     NEW(scratch, Dim, source->dim_names.count),
                     0};
    s.graph->symbols = symbols;
    for (int i = 0; i < source->parameters.count; i++)
        copy_parameter(&s, source->parameters.items[i]->outputs, &inputs[i]);
    copy_nodes(&s, source);
    EACH (result, source->results) graph_result(s.graph, (*result)->label, s.copy_of[node_input(*result, 0)->id]);
    arena_release(scratch);
    *specialized = s.graph;
    return graph_status(s.graph, error);
}
