#include "jit/passes/bodies.h"

#include "jit/passes/in_place.h"
#include "jit/passes/passes.h"
#include "lib/graph/composites/composites.h"
#include "lib/graph/control.h"
#include "lib/graph/rewrite.h"

// ---- Hoisting

// A loop may have no turns, so only what cannot fail may leave it. An op fails only on an index, which is an integer.
static bool is_safe_to_hoist(const Node *node) {
    OpClass kind = node->op->fuses_as;
    if (kind == STRUCTURAL) return node_holds_elements(node);
    if (kind == OPAQUE || kind == GATHER || kind == SCATTER || kind == AT_OFFSETS) return false;
    for (int i = 0; kind == COMPOSITE && i < node->input_count; i++)
        if (dtype_in(input_type(node, i)->dtype, INTEGERS)) return false;
    return true;
}

// A view costs nothing where it is, and a result that is much larger than its operands would cost memory.
static bool is_worth_storing(const Node *node) {
    if (node->op->fuses_as == VIEW || node->op->expand == expand_as_reshape) return false;
    double given = 0;
    for (int i = 0; i < node->input_count; i++) given += type_typical_elements(input_type(node, i));
    return node->op->approximates || node->op->fuses_as == CONTRACTION ||
           type_typical_elements(&node->outputs->type) <= given;
}

typedef struct {
    Value *outside;   // the same value in front of the loop; NULL if it varies
    bool needs_input; // otherwise it comes from constants, and the planner computes it once anyway
} Invariant;

static Invariant *copy_invariants(Arena *scratch, const Node *loop, const Graph *body) {
    Invariant *invariants = NEW(scratch, Invariant, body->value_ids);
    for (int i = 1 + carried_count(loop); i < loop->input_count; i++)
        invariants[placeholder_of(loop, body, i)->id] = (Invariant){node_input(loop, i), true};
    EACH_NODE (node, body) {
        bool is_invariant = is_safe_to_hoist(node), needs_input = false;
        Value **inputs = NEW(scratch, Value *, node->input_count);
        for (int i = 0; i < node->input_count; i++) {
            const Invariant *input = &invariants[node_input(node, i)->id];
            is_invariant &= (inputs[i] = input->outside) != NULL;
            needs_input |= input->needs_input;
        }
        Node *copy = is_invariant ? graph_add_copy(loop->graph, node, inputs) : NULL;
        for (int i = 0; copy && i < node->output_count; i++)
            invariants[node->outputs[i].id] = (Invariant){&copy->outputs[i], needs_input};
    }
    return invariants;
}

// From the end, so that only the last values of an invariant chain become placeholders. The copies that no
// placeholder needs are dead code.
static void hoist(Arena *scratch, Node *loop, Graph *body) {
    Graph *graph = loop->graph;
    begin_replacing(loop);
    const Invariant *invariants = copy_invariants(scratch, loop, body);
    ValueList inputs = {0};
    for (int i = 0; i < loop->input_count; i++) PUSH(scratch, &inputs, node_input(loop, i));
    for (Node *node = body->last; node && !graph->error.status; node = node->previous) {
        if (node->op->fuses_as == STRUCTURAL || !node->output_count || !invariants[node->outputs->id].outside) continue;
        bool leaves = invariants[node->outputs->id].needs_input && is_worth_storing(node), is_used = false;
        body->cursor = node->next;
        for (Value *value = node->outputs; value < node->outputs + node->output_count; value++) {
            if (leaves && value->uses) {
                PUSH(scratch, &inputs, invariants[value->id].outside);
                value_replace_uses(value, graph_parameter(body, value->name, &value->type));
            }
            is_used |= value->uses != NULL;
        }
        if (!is_used) graph_remove(node);
    }
    body->cursor = NULL;
    Node *copy = graph_add_control(graph, OP_LOOP, *loop->control, inputs.items, inputs.count);
    Value **outputs = NEW(scratch, Value *, loop->output_count);
    for (int i = 0; copy && i < loop->output_count; i++) outputs[i] = &copy->outputs[i];
    finish_replacing(loop, outputs);
}

void hoist_out_of_loops(Graph *graph) {
    EACH_NODE (node, graph)
        for (int i = 0; node_is_control(node) && i < body_count(node); i++) {
            Graph *body = graph_copy(graph->arena, body_at(node, i));
            hoist_out_of_loops(body);
            if (graph->error.status || graph_status(body, &graph->error)) return;
            node_replace_body(node, i, body);
            if (!node_is(node, OP_LOOP)) continue;
            Arena *scratch = arena_create(graph->arena);
            hoist(scratch, node, body);
            arena_release(scratch);
        }
}

// ---- Running passes

static void describe_placeholders(const Node *node, const Graph *body, const bool *is_constant) {
    for (int i = 1; i < node->input_count; i++) {
        Node *placeholder = placeholder_of(node, body, i)->producer;
        placeholder->is_carried = i <= carried_count(node);
        placeholder->is_constant_input = !placeholder->is_carried && is_constant[node_input(node, i)->producer->id];
    }
}

jit_status run_pipeline_throughout(const char *pipeline, Graph *graph, PassContext *context, jit_error *error) {
    TRY(run_pipeline(pipeline, graph, context, error));
    const bool *is_constant = NULL;
    EACH_NODE (node, graph)
        for (int i = 0; node_is_control(node) && i < body_count(node); i++) {
            if (!is_constant) is_constant = find_constant_nodes(graph->arena, graph);
            Graph *body = graph_copy(graph->arena, body_at(node, i));
            TRY(graph_status(body, error));
            describe_placeholders(node, body, is_constant);
            TRY(run_pipeline_throughout(pipeline, body, context, error));
            node_replace_body(node, i, body);
        }
    return JIT_OK;
}
