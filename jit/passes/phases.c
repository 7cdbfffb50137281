#include "jit/passes/phases.h"

#include "lib/base/arithmetic.h"
#include "lib/graph/visitor.h"
#include "lib/reference/demand.h"
#include "lib/reference/sizes.h"

// What it takes to know a value's elements while planning.
typedef enum {
    FROM_SHAPES,       // nothing: constants and shapes give them
    FROM_SMALL_INPUTS, // reading an input that may be a shape itself, which becomes part of the plan's key
    FROM_DATA,         // running kernels
} Knowledge;

typedef struct {
    int phase;      // the earliest that it can run in
    bool is_early;  // a later phase waits for it; any other node is left to the last phase, to fuse with its readers
    bool is_redone; // it follows from shapes and constants, so each phase that reads it has its own copy
} Timing;

typedef struct {
    Arena *arena;
    const Graph *graph;
    Knowledge *knowledge; // by value id
    Timing *timing;       // by node id
    LIST(const Origin *) causes;
} Cutter;

// ---- What is known while planning

static bool is_small(const Type *type) { return type_is_static(type) && type_elements(type) <= MAX_SIZES; }

static Knowledge knowledge_of_input(const Type *type) {
    bool may_be_shape = dtype_in(type->dtype, INTEGERS) && type->rank <= 1 && !type_is_static(type);
    return is_small(type) || may_be_shape ? FROM_SMALL_INPUTS : FROM_DATA;
}

static void infer_knowledge(Arena *arena, const Node *node, const Knowledge *inputs, Knowledge *outputs);

static void raise_by_branch(Arena *arena, const Graph *body, const Knowledge *arguments, Knowledge *results) {
    Knowledge *known = NEW(arena, Knowledge, body->value_ids);
    for (int i = 0; i < body->parameters.count; i++) known[body->parameters.items[i]->outputs->id] = arguments[i];
    EACH_NODE (node, body) {
        if (node_is(node, OP_PARAMETER) || !node->output_count) continue;
        Knowledge *inputs = NEW(arena, Knowledge, node->input_count);
        for (int i = 0; i < node->input_count; i++) inputs[i] = known[node_input(node, i)->id];
        infer_knowledge(arena, node, inputs, &known[node->outputs->id]);
    }
    for (int i = 0; i < body->results.count; i++)
        results[i] = (Knowledge)max64(results[i], known[result_value(body, i)->id]);
}

// Many different inputs give one count or maximum, so a plan is keyed by that result and not by them.
static void infer_knowledge(Arena *arena, const Node *node, const Knowledge *inputs, Knowledge *outputs) {
    Knowledge known = FROM_SHAPES;
    int read = reads_only_shape(node) ? 0 : node_is(node, OP_IF) ? 1 : node->operand_count;
    for (int i = 0; i < read; i++) known = (Knowledge)max64(known, inputs[i]);
    if ((known != FROM_SHAPES && node->op->fuses_as == REDUCTION) || node_has_effects(node) ||
        (node_is(node, OP_LOOP) && node->control->conditional))
        known = FROM_DATA;
    for (int i = 0; i < node->output_count; i++) outputs[i] = known;
    for (int i = 0; node_is(node, OP_IF) && i < body_count(node); i++)
        raise_by_branch(arena, body_at(node, i), inputs + 1, outputs);
}

// ---- The phase of each node

static Timing *timing_of(const Cutter *c, const Value *value) { return &c->timing[value->producer->id]; }

// A few integers from an earlier phase are as good as a small input.
static Knowledge knowledge_in(const Cutter *c, const Value *value, int phase) {
    Knowledge known = c->knowledge[value->id];
    if (known != FROM_DATA || timing_of(c, value)->phase == phase || !is_small(&value->type) ||
        !holds_dims_exactly(value->type.dtype))
        return known;
    timing_of(c, value)->is_early = true;
    return FROM_SMALL_INPUTS;
}

static void time_operator(Cutter *c, const Node *node, const ValueDemand *no_demands, int earliest) {
    const ValueDemand *inner = node_is_control(node) ? control_demand(c->arena, node, no_demands).inputs : NULL;
    int phase = earliest;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        bool decides = inner ? inner[i] == NEEDED : i >= node->operand_count;
        bool waits = decides && c->knowledge[input->id] == FROM_DATA && !node_is(input->producer, OP_PARAMETER);
        timing_of(c, input)->is_early |= waits;
        phase = (int)max64(phase, timing_of(c, input)->phase + waits);
    }
    if (phase == c->causes.count) PUSH(c->arena, &c->causes, node->origin);
    Knowledge *inputs = NEW(c->arena, Knowledge, node->input_count), *outputs = &c->knowledge[node->outputs->id];
    for (int i = 0; i < node->input_count; i++) inputs[i] = knowledge_in(c, node_input(node, i), phase);
    infer_knowledge(c->arena, node, inputs, outputs);
    c->timing[node->id] = (Timing){phase, node_has_effects(node), true};
    for (int i = 0; i < node->output_count; i++) c->timing[node->id].is_redone &= outputs[i] == FROM_SHAPES;
}

static void time_nodes(Cutter *c) {
    const ValueDemand *no_demands = NEW(c->arena, ValueDemand, c->graph->value_ids);
    int phase_of_effects = 0; // they keep their order
    PUSH(c->arena, &c->causes, NULL);
    EACH_NODE (node, c->graph) {
        if (node_is(node, OP_PARAMETER))
            c->knowledge[node->outputs->id] = knowledge_of_input(&node->outputs->type);
        else if (node->output_count)
            time_operator(c, node, no_demands, node_has_effects(node) ? phase_of_effects : 0);
        if (node_has_effects(node)) phase_of_effects = c->timing[node->id].phase;
    }
    for (const Node *node = c->graph->last; node; node = node->previous) {
        Timing *timing = &c->timing[node->id];
        if (!timing->is_early) timing->phase = c->causes.count - 1;
        for (int i = 0; i < node->input_count; i++) timing_of(c, node_input(node, i))->is_early |= timing->is_early;
    }
}

// ---- Copying the phases

// By value id, whether the phase reads it.
static bool *find_read_values(Arena *arena, const Cutter *c, int phase, bool *has_node) {
    bool *is_read = NEW(arena, bool, c->graph->value_ids);
    for (const Node *node = c->graph->last; node; node = node->previous) {
        const Timing *timing = &c->timing[node->id];
        has_node[node->id] = !timing->is_redone && timing->phase == phase && !node_is(node, OP_PARAMETER);
        for (int i = 0; timing->is_redone && i < node->output_count; i++)
            has_node[node->id] |= is_read[node->outputs[i].id];
        for (int i = 0; has_node[node->id] && i < node->input_count; i++) is_read[node_input(node, i)->id] = true;
    }
    return is_read;
}

static const char *name_for(const Value *value) { return value->name ? value->name : value->producer->origin->op; }

// Phases are copied last to first, so `is_handed_on` has all that later ones read. `taken` gets the values that this
// one reads from earlier ones, and `given` those behind its results.
static Graph *copy_phase(Arena *owner, const Cutter *c, int phase, bool *is_handed_on, ValueList *taken,
                         ValueList *given) {
    Arena *scratch = arena_create(c->arena);
    Graph *graph = graph_create_like(owner, c->graph);
    bool *has_node = NEW(scratch, bool, c->graph->node_ids);
    const bool *is_read = find_read_values(scratch, c, phase, has_node);
    Value **copy_of = NEW(scratch, Value *, c->graph->value_ids);
    EACH (parameter, c->graph->parameters) {
        const Value *value = (*parameter)->outputs;
        copy_of[value->id] = graph_parameter(graph, value->name, &value->type);
    }
    EACH_NODE (node, c->graph)
        for (int i = 0; !has_node[node->id] && !node_is(node, OP_PARAMETER) && i < node->output_count; i++) {
            Value *value = &node->outputs[i];
            if (!is_read[value->id]) continue;
            copy_of[value->id] = graph_parameter(graph, name_for(value), &value->type);
            is_handed_on[value->id] = true;
            PUSH(c->arena, taken, value);
        }
    EACH_NODE (node, c->graph) {
        if (!has_node[node->id] || node_is(node, OP_RESULT)) continue;
        Value **inputs = NEW(scratch, Value *, node->input_count);
        for (int i = 0; i < node->input_count; i++) inputs[i] = copy_of[node_input(node, i)->id];
        Node *copy = graph_add_copy(graph, node, inputs);
        if (!copy) break;
        for (int i = 0; i < node->output_count; i++) {
            copy_of[node->outputs[i].id] = &copy->outputs[i];
            if (is_handed_on[node->outputs[i].id]) PUSH(c->arena, given, &node->outputs[i]);
        }
    }
    EACH (value, *given) graph_result(graph, name_for(*value), copy_of[(*value)->id]);
    EACH (result, c->graph->results)
        if (has_node[(*result)->id]) graph_result(graph, (*result)->label, copy_of[node_input(*result, 0)->id]);
    arena_release(scratch);
    return graph;
}

static PhaseGraphs copy_phases(Arena *owner, const Cutter *c) {
    int count = c->causes.count, handed_on = 0;
    PhaseGraphs phases = {NEW(owner, PhaseGraph, count), count, count};
    ValueList *taken = NEW(c->arena, ValueList, count), *given = NEW(c->arena, ValueList, count);
    bool *is_handed_on = NEW(c->arena, bool, c->graph->value_ids);
    for (int i = count - 1; i >= 0; i--)
        phases.items[i] =
            (PhaseGraph){copy_phase(owner, c, i, is_handed_on, &taken[i], &given[i]), .cause = c->causes.items[i]};
    int *number_of = NEW(c->arena, int, c->graph->value_ids);
    for (int i = 0; i < count; i++) {
        EACH (value, taken[i]) PUSH(owner, &phases.items[i].reads, number_of[(*value)->id]);
        EACH (value, given[i]) number_of[(*value)->id] = handed_on++;
    }
    return phases;
}

jit_status cut_into_phases(Arena *arena, const Graph *graph, PhaseGraphs *phases, jit_error *error) {
    Arena *scratch = arena_create(arena);
    graph = without_executors(scratch, graph);
    TRY(graph_status(graph, error));
    Cutter c = {scratch, graph, NEW(scratch, Knowledge, graph->value_ids), NEW(scratch, Timing, graph->node_ids), {0}};
    time_nodes(&c);
    if (c.causes.count > MAX_PHASES)
        return fail_at_origin(error, c.causes.items[MAX_PHASES], JIT_ERR_LIMIT,
                              "sizes that depend on data follow each other past the limit of 1024 phases");
    *phases = c.causes.count > 1 ? copy_phases(arena, &c) : (PhaseGraphs){0};
    if (!phases->count) arena_release(scratch);
    return JIT_OK;
}
