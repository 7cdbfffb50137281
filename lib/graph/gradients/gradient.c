#include "lib/graph/gradients/gradient.h"

#include "lib/graph/composites/formula.h"
#include "lib/graph/control.h"
#include "lib/graph/gradients/rules.h"
#include "lib/graph/gradients/sweep.h"

// ---- Extracting the body

typedef enum { CONSTANT_IN_Y, VARIABLE, DEPENDENT } Dependence;

// Only floats pass a dependence on, so shapes, indices, masks and what follows stop_gradient are computed outside the
// body.
static Dependence *find_dependences(Arena *scratch, const Graph *graph, ValueList variables) {
    Dependence *dependences = NEW(scratch, Dependence, graph->value_ids);
    EACH (variable, variables) dependences[(*variable)->id] = VARIABLE;
    EACH_NODE (node, graph) {
        bool depends = false;
        for (int i = 0; i < node->input_count; i++) depends |= dependences[node_input(node, i)->id] != CONSTANT_IN_Y;
        depends &= node->op->gradient != gradient_of_steps;
        for (const Value *output = node->outputs; depends && output < node->outputs + node->output_count; output++)
            if (!dependences[output->id] && dtype_in(output->type.dtype, FLOATS)) dependences[output->id] = DEPENDENT;
    }
    return dependences;
}

// By node id: whether it lies on a path from a variable to y.
static bool *find_path(Arena *scratch, const Value *y, const Dependence *dependences) {
    const Graph *graph = y->producer->graph;
    bool *is_on_path = NEW(scratch, bool, graph->node_ids);
    is_on_path[y->producer->id] = dependences[y->id] == DEPENDENT;
    for (const Node *node = y->producer; node; node = node->previous)
        for (int i = 0; is_on_path[node->id] && i < node->input_count; i++)
            is_on_path[node_input(node, i)->producer->id] |= dependences[node_input(node, i)->id] == DEPENDENT;
    return is_on_path;
}

typedef struct {
    Arena *scratch;
    Graph *body;
    ValueList inputs;
    Value **copy_of; // by value id
} Extraction;

// The body's copy of a value. One from off the path becomes a placeholder.
static Value *inside(Extraction *e, Value *value) {
    Value **copy = &e->copy_of[value->id];
    if (*copy) return *copy;
    PUSH(e->scratch, &e->inputs, value);
    return *copy = graph_parameter(e->body, value->name, &value->type);
}

static void copy_path(Extraction *e, const Value *y, const Dependence *dependences) {
    const bool *is_on_path = find_path(e->scratch, y, dependences);
    ValueList inputs = {0};
    EACH_NODE (node, y->producer->graph) {
        if (!is_on_path[node->id]) continue;
        inputs.count = 0;
        for (int i = 0; i < node->input_count; i++) PUSH(e->scratch, &inputs, inside(e, node_input(node, i)));
        Node *copy = graph_add_copy(e->body, node, inputs.items);
        for (int i = 0; copy && i < node->output_count; i++)
            if (!e->copy_of[node->outputs[i].id]) e->copy_of[node->outputs[i].id] = &copy->outputs[i];
    }
}

Node *graph_add_gradient(Graph *graph, Value *y, ValueList variables) {
    Arena *scratch = arena_create(graph->arena);
    Extraction e = {scratch, graph_create_like(graph->arena, graph), {0}, NEW(scratch, Value *, graph->value_ids)};
    e.body->name = "differentiated";
    for (int i = 0; i < variables.count && !graph->error.status; i++) {
        if (e.copy_of[variables.items[i]->id])
            fail(&graph->error, JIT_ERR_ARGUMENT, "gradient: variable %d is given twice", i + 1);
        inside(&e, variables.items[i]);
    }
    copy_path(&e, y, find_dependences(scratch, graph, variables));
    graph_result(e.body, NULL, inside(&e, y));
    Control control = {.bodies = {e.body}, .variables = variables.count};
    Node *node = graph_add_control(graph, OP_GRADIENT, control, e.inputs.items, e.inputs.count);
    arena_release(scratch);
    return node;
}

// ---- Opening

void graph_add_way_back(const Node *node, ValueList variables, Value *y, Value **outputs) {
    Graph *graph = y->producer->graph;
    if (check_gradient_result(graph, node, &y->type)) return;
    graph->origin = node->origin;
    y = outputs[variables.count] = DO(IDENTITY, y); // it stays when what computes it is replaced
    Dual seed = {y, number_like(y, 1)};
    if (graph->error.status) return;
    DualList duals = {0};
    EACH (variable, variables) PUSH(graph->arena, &duals, (Dual){*variable, NULL});
    pull_back(variables.items[0]->producer, duals, (DualList){&seed, 1, 1});
    EACH (dual, duals) *outputs++ = dual->gradient ? dual->gradient : zeros_like(dual->value);
}
