// Running a graph node by node. A node that is not a static primitive becomes a small graph of its own, and is run.
#include "lib/reference/interpreter.h"

#include "lib/graph/composites/formula.h"
#include "lib/graph/routines/routine.h"
#include "lib/reference/control_flow.h"
#include "lib/reference/primitives.h"

// A routine has only the one implementation, so its tests compare it with NumPy. A constant may be misaligned.
static jit_status evaluate_routine(const Evaluation *e) {
    RoutineJob job = e->node->op->routine(e->node);
    void *data[MAX_ROUTINE_TENSORS], *scratch = NEW(e->scratch, char, job.scratch_bytes);
    for (int i = 0; i < e->node->operand_count; i++)
        data[i] = COPY(e->scratch, char, e->inputs[i].data, type_bytes(&e->inputs[i].type));
    data[e->node->operand_count] = e->output->data;
    for (int64_t row = 0; row < job.rows; row++) job.run_row(&job, data, row, scratch);
    return JIT_OK;
}

static Primitive *const primitives[] = {
    [ELEMENTWISE] = evaluate_elementwise, [VIEW] = evaluate_view,
    [GENERATOR] = evaluate_iota,          [JOIN] = evaluate_concat,
    [REDUCTION] = evaluate_reduction,     [SCAN] = evaluate_scan,
    [GATHER] = evaluate_gather,           [SCATTER] = evaluate_scatter,
    [CONTRACTION] = evaluate_contraction, [AT_OFFSETS] = evaluate_at_offsets,
    [ROUTINE] = evaluate_routine,
};

static bool is_static_for(const Node *node, const Tensor *inputs) {
    for (int i = 0; i < node->operand_count; i++)
        if (!type_equal(input_type(node, i), &inputs[i].type)) return false;
    return !has_late_attr(node);
}

// Copies the node into a graph of its own, whose parameters are its operands and whose late attributes are read.
static Node *instantiate(Graph *graph, const Node *node, const Tensor *inputs) {
    Value **values = NEW(graph->arena, Value *, node->input_count);
    graph->origin = node->origin;
    for (int i = 0; i < node->operand_count; i++) {
        values[i] = graph_parameter(graph, NULL, &inputs[i].type);
        if (node->op->approximates && dtype_in(inputs[i].type.dtype, FLOATS)) values[i] = as_dtype(values[i], JIT_F64);
    }
    for (int i = node->operand_count; i < node->input_count; i++) {
        Tensor late = inputs[i];
        late.blob = blob_borrow(graph->arena, late.data, (size_t)type_bytes(&late.type));
        values[i] = graph_constant(graph, &late);
    }
    return graph_add_copy(graph, node, values);
}

static jit_status evaluate_as_graph(Arena *owner, Arena *scratch, const Node *node, const Tensor *inputs,
                                    Tensor *outputs, jit_error *error) {
    Graph *graph = graph_create_like(scratch, node->graph);
    Node *instance = instantiate(graph, node, inputs);
    TRY(graph_status(graph, error));
    if (!node->op->expand) return reference_evaluate(owner, instance, inputs, outputs, error);
    Value **results = NEW(scratch, Value *, node->output_count);
    node->op->expand(instance, results);
    graph_remove(instance);
    for (int i = 0; i < node->output_count; i++)
        graph_result(graph, NULL, as_dtype(results[i], node->outputs[i].type.dtype));
    return reference_run(owner, graph, inputs, outputs, NULL, error);
}

static jit_status evaluate(Arena *owner, Arena *scratch, const Node *node, const Tensor *inputs, Tensor *outputs,
                           jit_error *error) {
    if (node_is(node, OP_EXECUTOR)) return reference_run(owner, node->body, inputs, outputs, NULL, error);
    if (node_is_control(node)) return evaluate_control(owner, scratch, node, inputs, outputs, error);
    if (node->op->fuses_as == OPAQUE)
        return fail_at_origin(
            error, node->origin, JIT_ERR_UNSUPPORTED,
            "a host op or a random key cannot be interpreted, so its result cannot decide a shape either");
    if (node->op->expand || !is_static_for(node, inputs))
        return evaluate_as_graph(owner, scratch, node, inputs, outputs, error);
    *outputs = tensor_create(owner, &node->outputs->type);
    return primitives[node->op->fuses_as](&(Evaluation){node, inputs, outputs, scratch, error});
}

jit_status reference_evaluate(Arena *owner, const Node *node, const Tensor *inputs, Tensor *outputs, jit_error *error) {
    Arena *scratch = arena_create(owner);
    jit_status status = evaluate(owner, scratch, node, inputs, outputs, error);
    arena_release(scratch);
    return status;
}

// What a run knows of one node. `home` holds the outputs of an operator until their last use.
typedef struct {
    const Tensor *outputs;
    Arena *home;
    int uses_left;
} Slot;

static const Tensor *tensor_of(const Slot *slots, const Value *value) {
    return &slots[value->producer->id].outputs[value_index(value)];
}

static void release_if_dead(Slot *slot) {
    if (slot->uses_left || !slot->home) return;
    arena_release(slot->home);
    slot->home = NULL;
}

static jit_status run_operator(Arena *scratch, Slot *slots, const Node *node, const Observer *observer,
                               jit_error *error) {
    Slot *slot = &slots[node->id];
    slot->home = arena_create(scratch);
    Tensor *inputs = NEW(slot->home, Tensor, node->input_count), *outputs = NEW(slot->home, Tensor, node->output_count);
    slot->outputs = outputs;
    for (int i = 0; i < node->input_count; i++) inputs[i] = *tensor_of(slots, node_input(node, i));
    TRY(reference_evaluate(slot->home, node, inputs, outputs, error));
    if (observer) TRY(observer->see(observer->context, node, inputs, outputs, error));
    for (int i = 0; i < node->input_count; i++) {
        Slot *source = &slots[node_input(node, i)->producer->id];
        source->uses_left--;
        release_if_dead(source);
    }
    release_if_dead(slot);
    return JIT_OK;
}

static Tensor hand_over(Arena *owner, const Slot *slots, const Value *value) {
    const Tensor *tensor = tensor_of(slots, value);
    if (!slots[value->producer->id].home) return tensor_copy(owner, tensor); // an input or a constant
    blob_hold(owner, tensor->blob);
    return *tensor;
}

static jit_status run(Arena *owner, Arena *scratch, const Graph *graph, const Tensor *inputs, Tensor *outputs,
                      const Observer *observer, jit_error *error) {
    Slot *slots = NEW(scratch, Slot, graph->node_ids);
    for (int i = 0; i < graph->parameters.count; i++) slots[graph->parameters.items[i]->id].outputs = &inputs[i];
    EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++) slots[node_input(node, i)->producer->id].uses_left++;
    EACH_NODE (node, graph) {
        if (node_is(node, OP_CONSTANT))
            slots[node->id].outputs = node->constant;
        else if (!node_is(node, OP_PARAMETER) && !node_is(node, OP_RESULT))
            TRY(run_operator(scratch, slots, node, observer, error));
    }
    for (int i = 0; i < graph->results.count; i++)
        outputs[i] = hand_over(owner, slots, node_input(graph->results.items[i], 0));
    return JIT_OK;
}

jit_status reference_run(Arena *owner, const Graph *graph, const Tensor *inputs, Tensor *outputs,
                         const Observer *observer, jit_error *error) {
    TRY(graph_status(graph, error));
    Arena *scratch = arena_create(owner);
    jit_status status = run(owner, scratch, graph, inputs, outputs, observer, error);
    arena_release(scratch);
    return status;
}
