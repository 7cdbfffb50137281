#include "lib/reference/control_flow.h"

#include "lib/reference/interpreter.h"
#include "lib/reference/specialize.h"

// The node on inputs of these very types, which checks them and tells the shape of a stack with no rows.
static Node *instance_for(Arena *scratch, const Node *node, const Tensor *inputs, jit_error *error) {
    Graph *graph = graph_create_like(scratch, node->graph);
    Value **values = NEW(scratch, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) values[i] = graph_parameter(graph, NULL, &inputs[i].type);
    Node *instance = graph_add_copy(graph, node, values);
    return graph_status(graph, error) ? NULL : instance;
}

static jit_status stack_rows(Arena *owner, Arena *scratch, const Node *node, const Tensor *rows, int count,
                             Tensor *stack, jit_error *error) {
    Graph *graph = graph_create_like(scratch, node->graph);
    graph->origin = node->origin;
    Value **parts = NEW(scratch, Value *, count);
    for (int i = 0; i < count; i++) {
        TRY(check_turns_agree(node, rows->type, rows[i].type, error));
        parts[i] = graph_parameter(graph, NULL, &rows->type);
    }
    graph_result(graph, NULL, APPLY_WITH(graph, OP_STACK, parts, count, NULL, 0));
    return reference_run(owner, graph, rows, stack, NULL, error);
}

typedef LIST(Tensor) TensorList;

static jit_status run_loop(Arena *owner, Arena *scratch, const Node *node, const Tensor *inputs, Tensor *outputs,
                           jit_error *error) {
    int carried = carried_count(node);
    Tensor *arguments = COPY(scratch, Tensor, inputs, node->input_count);
    TensorList *rows = NEW(scratch, TensorList, node->output_count);
    arguments[0] = tensor_create(scratch, &(Type){.dtype = JIT_I64});
    Arena *earlier = NULL;
    for (int64_t turn = 0; turn < tensor_get(inputs, 0).i; turn++) {
        if (node->control->conditional && !tensor_get(&arguments[1], 0).i) break;
        Arena *home = arena_create(scratch);
        tensor_set(arguments, 0, (Scalar){.i = turn});
        TRY(reference_run(home, body_at(node, 0), arguments, outputs, NULL, error));
        for (int i = 0; i < carried; i++) {
            if (!growth_of(node, i)) TRY(check_turns_agree(node, arguments[1 + i].type, outputs[i].type, error));
            arguments[1 + i] = outputs[i];
        }
        for (int i = carried; i < node->output_count; i++) PUSH(scratch, &rows[i], tensor_copy(scratch, &outputs[i]));
        arena_release(earlier);
        earlier = home;
    }
    for (int i = 0; i < node->output_count; i++)
        if (i < carried)
            outputs[i] = tensor_copy(owner, &arguments[1 + i]);
        else if (!rows[i].count)
            outputs[i] = tensor_create(owner, (Type[]){empty_stack_type(&node->outputs[i].type)});
        else
            TRY(stack_rows(owner, scratch, node, rows[i].items, rows[i].count, &outputs[i], error));
    return JIT_OK;
}

static jit_status run_gradient(Arena *owner, Arena *scratch, Node *instance, const Tensor *inputs, Tensor *outputs,
                               jit_error *error) {
    Graph *opened = NULL;
    for (int i = 0; i < instance->output_count; i++) graph_result(instance->graph, NULL, &instance->outputs[i]);
    TRY(graph_specialize(scratch, instance->graph, inputs, NULL, &opened, error));
    return reference_run(owner, opened, inputs, outputs, NULL, error);
}

jit_status evaluate_control(Arena *owner, Arena *scratch, const Node *node, const Tensor *inputs, Tensor *outputs,
                            jit_error *error) {
    jit_error cause;
    Node *instance = instance_for(scratch, node, inputs, &cause);
    if (!instance) return fail(error, cause.status, "%s", cause.message);
    if (node_is(node, OP_GRADIENT)) return run_gradient(owner, scratch, instance, inputs, outputs, error);
    if (node_is(node, OP_LOOP)) return run_loop(owner, scratch, instance, inputs, outputs, error);
    return reference_run(owner, body_at(node, !tensor_get(inputs, 0).i), inputs + 1, outputs, NULL, error);
}
