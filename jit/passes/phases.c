// Copying each phase out of the whole graph. timing.c has decided where each operator goes.
#include "jit/passes/phases.h"

#include "jit/passes/timing.h"
#include "lib/reference/demand.h"

typedef struct {
    Arena *owner, *arena; // of the phases, and of the rest
    const Graph *graph;
    Timetable table;
    bool *is_handed_on; // by value id. Phases are copied last to first, so it has all that later ones read
} Cutter;

// One phase, while it is copied.
typedef struct {
    int number;
    PhaseGraph *made;
    bool *has_node, *is_read; // by node id, and by value id
    Value **copy_of;
    ValueList taken, given; // the values behind its further inputs, and those that it hands on; NULL for an operand
} Excerpt;

static bool is_driven_after(const Cutter *c, const Node *node, int phase) {
    return c->table.of_node[node->id].is_driven && c->table.of_node[node->id].phase == phase + 1;
}

// A constant moves into the bodies, where it can be folded and packed.
static bool is_passed_in(const Node *control, int input) {
    return input <= carried_count(control) || !value_constant(node_input(control, input));
}

static void find_members(const Cutter *c, Excerpt *e) {
    for (const Node *node = c->graph->last; node; node = node->previous) {
        const Timing *timing = &c->table.of_node[node->id];
        bool *has_node = &e->has_node[node->id], is_driven = is_driven_after(c, node, e->number);
        *has_node = timing->phase == e->number && !timing->is_redone && !timing->is_driven;
        for (int i = 0; timing->is_redone && i < node->output_count; i++) *has_node |= e->is_read[node->outputs[i].id];
        for (int i = 0; i < node->input_count; i++)
            e->is_read[node_input(node, i)->id] |= *has_node || (is_driven && is_passed_in(node, i));
    }
}

static const char *name_for(const Value *value) { return value->name ? value->name : value->producer->origin->op; }

static void add_parameters(const Cutter *c, Excerpt *e) {
    EACH (parameter, c->graph->parameters) {
        const Value *value = (*parameter)->outputs;
        e->copy_of[value->id] = graph_parameter(e->made->graph, value->name, &value->type);
    }
    EACH_NODE (node, c->graph)
        for (int i = 0; !e->has_node[node->id] && !node_is(node, OP_PARAMETER) && i < node->output_count; i++) {
            Value *value = &node->outputs[i];
            if (!e->is_read[value->id]) continue;
            e->copy_of[value->id] = graph_parameter(e->made->graph, name_for(value), &value->type);
            c->is_handed_on[value->id] = true;
            PUSH(c->arena, &e->taken, value);
        }
}

static void add_member(const Cutter *c, Excerpt *e, const Node *node) {
    if (!graph_add_mapped(e->made->graph, node, e->copy_of)) return;
    for (int i = 0; i < node->output_count; i++)
        if (c->is_handed_on[node->outputs[i].id]) PUSH(c->arena, &e->given, &node->outputs[i]);
}

// Its parameters may have any shape, since a branch need not fit the inputs for which it is not taken.
static Graph *body_as_program(const Cutter *c, const Node *node, const Graph *source) {
    Graph *body = graph_create_like(c->owner, c->graph);
    Value **arguments = NEW(c->arena, Value *, node->input_count),
          **results = NEW(c->arena, Value *, node->output_count);
    int first = node_is(node, OP_IF);
    for (int i = first; i < node->input_count; i++) {
        const Value *placeholder = placeholder_of(node, source, i);
        Type type = {.dtype = placeholder->type.dtype, .rank = i ? JIT_DYNAMIC : 0};
        arguments[i] = is_passed_in(node, i) ? graph_parameter(body, placeholder->name, &type)
                                             : first_output(graph_add_copy(body, node_input(node, i)->producer, NULL));
    }
    graph_inline(body, source, arguments + first, results);
    for (int i = 0; i < node->output_count; i++) graph_result(body, NULL, results[i]);
    return body;
}

static void add_driven(const Cutter *c, Excerpt *e, const Node *node) {
    DrivenControl driven = {node, .first_operand = e->given.count};
    for (int i = 0; i < body_count(node); i++) driven.bodies[i] = body_as_program(c, node, body_at(node, i));
    for (int i = 0; i < node->input_count; i++) {
        if (!is_passed_in(node, i)) continue;
        graph_result(e->made->graph, name_for(node_input(node, i)), e->copy_of[node_input(node, i)->id]);
        PUSH(c->arena, &e->given, NULL);
        driven.operand_count++;
    }
    PUSH(c->owner, &e->made->driven, driven);
}

static Excerpt copy_phase(const Cutter *c, int number, PhaseGraph *made) {
    Arena *scratch = arena_create(c->arena);
    *made = (PhaseGraph){graph_create_like(c->owner, c->graph), .cause = c->table.causes.items[number]};
    Excerpt e = {number, made, NEW(scratch, bool, c->graph->node_ids), NEW(scratch, bool, c->graph->value_ids),
                 .copy_of = NEW(scratch, Value *, c->graph->value_ids)};
    find_members(c, &e);
    add_parameters(c, &e);
    EACH_NODE (node, c->graph)
        if (e.has_node[node->id] && !node_is(node, OP_PARAMETER) && !node_is(node, OP_RESULT)) add_member(c, &e, node);
    EACH (value, e.given) graph_result(made->graph, name_for(*value), e.copy_of[(*value)->id]);
    EACH_NODE (node, c->graph)
        if (is_driven_after(c, node, number)) add_driven(c, &e, node);
    EACH (driven, made->driven)
        for (int i = 0; i < driven->node->output_count; i++) PUSH(c->arena, &e.given, &driven->node->outputs[i]);
    EACH (result, c->graph->results)
        if (e.has_node[(*result)->id])
            graph_result(made->graph, (*result)->label, e.copy_of[node_input(*result, 0)->id]);
    arena_release(scratch);
    return (Excerpt){.taken = e.taken, .given = e.given};
}

static PhaseGraphs copy_phases(const Cutter *c) {
    int count = c->table.causes.count, handed_on = 0, *number_of = NEW(c->arena, int, c->graph->value_ids);
    PhaseGraphs phases = {NEW(c->owner, PhaseGraph, count), count, count};
    Excerpt *excerpts = NEW(c->arena, Excerpt, count);
    for (int i = count - 1; i >= 0; i--) excerpts[i] = copy_phase(c, i, &phases.items[i]);
    for (int i = 0; i < count; i++) {
        EACH (value, excerpts[i].taken) PUSH(c->owner, &phases.items[i].reads, number_of[(*value)->id]);
        EACH (value, excerpts[i].given) {
            if (*value) number_of[(*value)->id] = handed_on;
            handed_on++;
        }
    }
    return phases;
}

jit_status cut_into_phases(Arena *arena, const Graph *graph, PhaseGraphs *phases, jit_error *error) {
    Arena *home = arena_create(arena), *scratch = arena_create(home);
    graph = without_executors(home, graph);
    TRY(graph_status(graph, error));
    Cutter c = {home, scratch, graph, make_timetable(scratch, graph), NEW(scratch, bool, graph->value_ids)};
    if (c.table.causes.count > MAX_PHASES)
        return fail_at_origin(error, c.table.causes.items[MAX_PHASES], JIT_ERR_LIMIT,
                              "sizes that depend on data follow each other past the limit of 1024 phases");
    *phases = c.table.causes.count > 1 ? copy_phases(&c) : (PhaseGraphs){0};
    arena_release(phases->count ? scratch : home);
    return JIT_OK;
}
