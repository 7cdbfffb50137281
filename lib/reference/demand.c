#include "lib/reference/demand.h"

const Graph *without_executors(Arena *arena, const Graph *source) {
    const Node *found = source->first;
    while (found && !node_is(found, OP_EXECUTOR)) found = found->next;
    if (!found) return source;
    Graph *graph = graph_copy(arena, source);
    graph_inline_executors(graph);
    return graph;
}

static void raise_to(ValueDemand *demand, ValueDemand least) {
    if (*demand < least) *demand = least;
}

ValueDemand node_demand(const Node *node, const ValueDemand *demands) {
    ValueDemand demand = NOT_WANTED;
    for (int i = 0; i < node->output_count; i++) raise_to(&demand, demands[node->outputs[i].id]);
    return demand;
}

static void demand_placeholders(Arena *arena, const Node *node, const Graph *body, const ControlDemand *demand) {
    Arena *scratch = arena_create(arena);
    body = without_executors(scratch, body);
    const ValueDemand *inner = find_demands(scratch, body, demand->results);
    for (int i = node_is(node, OP_IF); i < node->input_count && !body->error.status; i++)
        raise_to(&demand->inputs[i], inner[placeholder_of(node, body, i)->id]);
    arena_release(scratch);
}

static ControlDemand gradient_demand(Arena *arena, const Node *node, const ValueDemand *demands) {
    ControlDemand demand = {NEW(arena, ValueDemand, node->input_count), NEW(arena, ValueDemand, 1), false};
    *demand.results = DIFFERENTIATED;
    demand_placeholders(arena, node, body_at(node, 0), &demand);
    for (int i = 0; i < node->input_count; i++) {
        demand.must_be_opened |= i < node->control->variables && demand.inputs[i] == NEEDED;
        if (demand.inputs[i] == DIFFERENTIATED) demand.inputs[i] = WISHED;
        raise_to(&demand.inputs[i], node_demand(node, demands));
    }
    return demand;
}

ControlDemand control_demand(Arena *arena, const Node *node, const ValueDemand *demands) {
    if (node_is(node, OP_GRADIENT)) return gradient_demand(arena, node, demands);
    bool is_differentiated = node_is(node, OP_LOOP) && node_demand(node, demands) == DIFFERENTIATED;
    ControlDemand demand = {NEW(arena, ValueDemand, node->input_count), NEW(arena, ValueDemand, node->output_count),
                            false};
    for (int i = 0; i < node->output_count; i++)
        demand.results[i] = is_differentiated ? DIFFERENTIATED : demands[node->outputs[i].id];
    // What one turn needs of a carried value, the turn before it must give.
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (int i = 0; i < body_count(node); i++) demand_placeholders(arena, node, body_at(node, i), &demand);
        for (int i = 0; i < carried_count(node); i++) {
            if ((demand.inputs[1 + i] == NEEDED) == (demand.results[i] == NEEDED)) continue;
            has_grown |= demand.results[i] != NEEDED;
            demand.inputs[1 + i] = demand.results[i] = NEEDED;
        }
    }
    demand.must_be_opened = demand.inputs[0] == NEEDED || has_growing_value(node);
    for (int i = 0; i < node->output_count; i++) demand.must_be_opened |= demand.results[i] == NEEDED;
    bool needs_count = node->control->stacked || (is_differentiated && !node->control->conditional);
    demand.inputs[0] = node_is(node, OP_IF) ? WISHED : NOT_WANTED;
    if (demand.must_be_opened || needs_count) demand.inputs[0] = NEEDED;
    return demand;
}

ValueDemand *find_demands(Arena *arena, const Graph *graph, const ValueDemand *results) {
    ValueDemand *demands = NEW(arena, ValueDemand, graph->value_ids);
    for (int i = 0; results && i < graph->results.count; i++)
        raise_to(&demands[result_value(graph, i)->id], results[i]);
    for (const Node *node = graph->last; node; node = node->previous) {
        const ValueDemand *inner = node_is_control(node) ? control_demand(arena, node, demands).inputs : NULL;
        ValueDemand own = reads_only_shape(node) ? NOT_WANTED : node_demand(node, demands);
        for (int i = 0; i < node->input_count; i++)
            raise_to(&demands[node_input(node, i)->id], inner ? inner[i] : i < node->operand_count ? own : NEEDED);
    }
    return demands;
}
