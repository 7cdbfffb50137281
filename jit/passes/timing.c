#include "jit/passes/timing.h"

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
    Arena *arena;
    Knowledge *knowledge; // by value id
    const ValueDemand *no_demands;
    Timetable table;
} Survey;

static bool is_small(const Type *type) { return type_is_static(type) && type_elements(type) <= MAX_SIZES; }

static Knowledge knowledge_of_input(const Type *type) {
    bool may_be_shape = dtype_in(type->dtype, INTEGERS) && type->rank <= 1 && !type_is_static(type);
    return is_small(type) || may_be_shape ? FROM_SMALL_INPUTS : FROM_DATA;
}

static Timing *timing_of(const Survey *s, const Value *value) { return &s->table.of_node[value->producer->id]; }

// A few integers from an earlier phase are as good as a small input.
static Knowledge knowledge_in(const Survey *s, const Value *value, int phase) {
    Knowledge known = s->knowledge[value->id];
    if (known != FROM_DATA || timing_of(s, value)->phase == phase || !is_small(&value->type) ||
        !holds_dims_exactly(value->type.dtype))
        return known;
    timing_of(s, value)->is_early = true;
    return FROM_SMALL_INPUTS;
}

// Many different inputs give one count or maximum, so a plan is keyed by that result and not by them.
static Knowledge knowledge_of_outputs(const Survey *s, const Node *node, int phase) {
    Knowledge known = FROM_SHAPES;
    int read = reads_only_shape(node) ? 0 : node_is(node, OP_IF) ? 1 : node->operand_count;
    for (int i = 0; i < read; i++) known = (Knowledge)max64(known, knowledge_in(s, node_input(node, i), phase));
    bool needs_run = node_has_effects(node) || (node_is(node, OP_LOOP) && node->control->conditional);
    return needs_run || (known != FROM_SHAPES && node->op->fuses_as == REDUCTION) ? FROM_DATA : known;
}

static Survey survey(Arena *arena, const Graph *graph, const Knowledge *parameters);

// Returns whether a size inside the bodies depends on data. Adds what their results need to the node's outputs.
static bool survey_bodies(const Survey *s, const Node *node) {
    Arena *scratch = arena_create(s->arena);
    Knowledge *arguments = NEW(scratch, Knowledge, node->input_count), *outputs = &s->knowledge[node->outputs->id];
    for (int i = 1; i < node->input_count; i++) arguments[i] = s->knowledge[node_input(node, i)->id];
    bool has_phases = false;
    for (int i = 0; i < body_count(node); i++) {
        const Graph *body = without_executors(scratch, body_at(node, i));
        if (body->error.status) break; // specializing reports it
        Survey inner = survey(scratch, body, arguments + node_is(node, OP_IF));
        has_phases |= inner.table.causes.count > 1;
        for (int j = 0; j < node->output_count; j++)
            outputs[j] = (Knowledge)max64(outputs[j], inner.knowledge[result_value(body, j)->id]);
    }
    arena_release(scratch);
    return has_phases;
}

static bool must_be_driven(const Survey *s, const Node *node, const ControlDemand *demand) {
    if (node_is(node, OP_GRADIENT)) return false; // it needs its whole body in one plan
    if (survey_bodies(s, node) || has_growing_value(node)) return true;
    // Where a condition may end a loop, the data decide how many rows it stacks, and it cannot be unrolled.
    return node->control->conditional && (node->control->stacked || demand->must_be_opened);
}

// What is an input of its phase can decide a shape as it is.
static bool is_computed_from_data(const Survey *s, const Value *value) {
    return s->knowledge[value->id] == FROM_DATA && !node_is(value->producer, OP_PARAMETER) &&
           !timing_of(s, value)->is_driven;
}

static void time_operator(Survey *s, const Node *node, int earliest) {
    ControlDemand demand = node_is_control(node) ? control_demand(s->arena, node, s->no_demands) : (ControlDemand){0};
    Timing timing = {.phase = earliest};
    timing.is_driven = node_is_control(node) && must_be_driven(s, node, &demand);
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        bool decides = demand.inputs ? demand.inputs[i] == NEEDED : i >= node->operand_count;
        bool waits = decides && !timing.is_driven && is_computed_from_data(s, input);
        timing_of(s, input)->is_early |= waits;
        timing.phase = (int)max64(timing.phase, timing_of(s, input)->phase + waits);
    }
    timing.phase += timing.is_driven;
    if (timing.phase == s->table.causes.count) PUSH(s->arena, &s->table.causes, node->origin);
    Knowledge known = timing.is_driven ? FROM_DATA : knowledge_of_outputs(s, node, timing.phase);
    timing.is_early = timing.is_driven || node_has_effects(node);
    timing.is_redone = true;
    for (int i = 0; i < node->output_count; i++) {
        Knowledge *output = &s->knowledge[node->outputs[i].id];
        *output = (Knowledge)max64(*output, known);
        timing.is_redone &= *output == FROM_SHAPES;
    }
    s->table.of_node[node->id] = timing;
}

// Gives each operator the earliest phase that it can run in.
static Survey survey(Arena *arena, const Graph *graph, const Knowledge *parameters) {
    Survey s = {arena,
                NEW(arena, Knowledge, graph->value_ids),
                NEW(arena, ValueDemand, graph->value_ids),
                {.of_node = NEW(arena, Timing, graph->node_ids)}};
    PUSH(arena, &s.table.causes, NULL);
    for (int i = 0; i < graph->parameters.count; i++)
        s.knowledge[graph->parameters.items[i]->outputs->id] = parameters[i];
    int phase_of_effects = 0; // they keep their order
    EACH_NODE (node, graph) {
        if (node_is(node, OP_PARAMETER) || node_is(node, OP_RESULT)) continue;
        time_operator(&s, node, node_has_effects(node) ? phase_of_effects : 0);
        if (node_has_effects(node)) phase_of_effects = s.table.of_node[node->id].phase;
    }
    return s;
}

Timetable make_timetable(Arena *arena, const Graph *graph) {
    Knowledge *inputs = NEW(arena, Knowledge, graph->parameters.count);
    for (int i = 0; i < graph->parameters.count; i++)
        inputs[i] = knowledge_of_input(&graph->parameters.items[i]->outputs->type);
    Survey s = survey(arena, graph, inputs);
    for (const Node *node = graph->last; node; node = node->previous) {
        Timing *timing = &s.table.of_node[node->id];
        if (!timing->is_early) timing->phase = s.table.causes.count - 1;
        for (int i = 0; i < node->input_count; i++) timing_of(&s, node_input(node, i))->is_early |= timing->is_early;
    }
    return s.table;
}
