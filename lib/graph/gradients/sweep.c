#include "lib/graph/gradients/sweep.h"

#include "lib/graph/composites/formula.h"
#include "lib/graph/control.h"
#include "lib/graph/gradients/rules.h"
#include "lib/graph/rewrite.h"

// ---- Finding what depends on a variable

typedef struct {
    Graph *graph;
    Arena *scratch;
    LIST(Adjoint *) adjoints; // by value id; only a float that depends on a variable has one
} Sweep;

static Adjoint *adjoint_of(const Sweep *sweep, const Value *value) {
    return value->id < sweep->adjoints.count ? sweep->adjoints.items[value->id] : NULL;
}

static void activate(Sweep *sweep, const Value *value) {
    if (adjoint_of(sweep, value) || !dtype_in(value->type.dtype, FLOATS) || type_is_empty(&value->type)) return;
    while (sweep->adjoints.count <= value->id) PUSH(sweep->scratch, &sweep->adjoints, NULL);
    sweep->adjoints.items[value->id] = adjoint_create(sweep->scratch, value);
}

static void spread_activity(Sweep *sweep, const Node *first, const Node *end) {
    for (const Node *node = first; node != end; node = node->next) {
        bool is_active = false;
        for (int i = 0; i < node->operand_count; i++) is_active |= adjoint_of(sweep, node_input(node, i)) != NULL;
        is_active &= node->op->gradient != gradient_of_steps;
        for (int i = 0; is_active && i < node->output_count; i++) activate(sweep, &node->outputs[i]);
    }
}

// ---- One node

// Records an error unless the sweep can pass through the node.
static jit_status check_differentiable(Graph *graph, const Node *node) {
    const Op *op = node->op;
    if (op->gradient || op->expand || body_count(node)) return JIT_OK;
    const char *reason = op->no_gradient ? op->no_gradient : "it has no rule";
    const char *cause = arena_printf(graph->arena, "cannot be differentiated: %s", reason);
    return graph->error.status ? graph->error.status
                               : fail_at_origin(&graph->error, node->origin, JIT_ERR_UNSUPPORTED, cause);
}

// Returns false if the node is a composite that has no rule for this case.
static bool apply_rule(const Sweep *sweep, const Node *node, Value *const *seeds) {
    if (!node->op->gradient) return false;
    for (Pullback p = {node, .seeds = seeds}; p.operand < node->operand_count; p.operand++) {
        p.adjoint = adjoint_of(sweep, operand_of(&p));
        if (p.adjoint) add_share(p.adjoint, node->op->gradient(&p));
        if (p.declines) return false;
    }
    return true;
}

// Puts the definition in the node's place, and hands the seeds to its results.
static void open_composite(Sweep *sweep, Node *node, Value *const *seeds) {
    Graph *graph = sweep->graph;
    const Node *before = node->previous;
    Value **results = NEW(sweep->scratch, Value *, node->output_count);
    begin_replacing(node);
    node->op->expand(node, results);
    finish_replacing(node, results);
    if (graph->error.status) return;
    spread_activity(sweep, before->next, node->next);
    for (int i = 0; i < node->output_count; i++)
        if (adjoint_of(sweep, results[i])) add_share(adjoint_of(sweep, results[i]), seeds[i]);
}

static void pass_control(const Sweep *sweep, Node *node, Value *const *seeds) {
    Dual *shares = NEW(sweep->scratch, Dual, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        if (adjoint_of(sweep, node_input(node, i))) shares[i].value = node_input(node, i);
    pull_back_through_control(node, seeds, shares);
    for (const Dual *share = shares; share < shares + node->input_count; share++)
        if (share->value) add_share(adjoint_of(sweep, share->value), share->gradient);
}

static const Origin *gradient_origin(Graph *graph, const Origin *forward) {
    Origin origin = {arena_printf(graph->arena, "%s_gradient", forward->op), .place = forward->place};
    return COPY(graph->arena, Origin, &origin, 1);
}

static bool is_seeded(const Sweep *sweep, const Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const Adjoint *adjoint = adjoint_of(sweep, &node->outputs[i]);
        if (adjoint && !adjoint_is_empty(adjoint)) return true;
    }
    return false;
}

static void pass_node(Sweep *sweep, Node *node) {
    if (!is_seeded(sweep, node) || check_differentiable(sweep->graph, node)) return;
    sweep->graph->origin = gradient_origin(sweep->graph, node->origin);
    Value **seeds = NEW(sweep->scratch, Value *, node->output_count);
    for (int i = 0; i < node->output_count; i++) seeds[i] = total_of(adjoint_of(sweep, &node->outputs[i]));
    if (sweep->graph->error.status) return;
    if (node_is_control(node))
        pass_control(sweep, node, seeds);
    else if (!apply_rule(sweep, node, seeds))
        open_composite(sweep, node, seeds);
}

void pull_back(Node *first, DualList variables, DualList results) {
    Graph *graph = first->graph;
    Sweep sweep = {graph, arena_create(graph->arena), {0}};
    PUSH(sweep.scratch, &sweep.adjoints, NULL);
    Node *last = graph->last;
    const Origin *outer = graph->origin;
    bool *is_source = NEW(sweep.scratch, bool, graph->node_ids);
    int given_nodes = graph->node_ids;
    EACH (variable, variables) {
        is_source[variable->value->producer->id] = true;
        activate(&sweep, variable->value);
        if (adjoint_of(&sweep, variable->value)) add_share(adjoint_of(&sweep, variable->value), variable->gradient);
    }
    spread_activity(&sweep, first, NULL);
    EACH (result, results)
        if (adjoint_of(&sweep, result->value)) add_share(adjoint_of(&sweep, result->value), result->gradient);
    // What replaces a node goes just before it, where the walk meets it next.
    for (Node *node = last; node != first && !graph->error.status; node = node->previous)
        if (node->id >= given_nodes || !is_source[node->id]) pass_node(&sweep, node);
    graph->origin = outer;
    EACH (variable, variables)
        if (adjoint_of(&sweep, variable->value)) variable->gradient = total_of(adjoint_of(&sweep, variable->value));
    arena_release(sweep.scratch);
}
