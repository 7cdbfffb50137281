// Gradients through `if` and `loop`. A body is copied and differentiated, which gives one *joint* graph, and the body
// of the way back is cut out of that.
//
// A branch computes again what it needs. A loop runs its turns backwards. On the way there it stacks the carried values
// and the costly results that the way back reads, and the elementwise work between those is done again.
#include "lib/graph/control.h"

#include "lib/graph/composites/formula.h"
#include "lib/graph/gradients/rules.h"
#include "lib/graph/gradients/sweep.h"
#include "lib/graph/rewrite.h"
#include "lib/graph/visitor.h"

typedef struct {
    Graph *graph;
    const Node *turning_point; // the last node of the way there
    Value **seeds;             // for each output: a placeholder, or NULL
    Value **sums;              // for each input that a loop does not carry: a placeholder for its gradient so far
    Value **gradients;         // for each input, or NULL
} Joint;

static Joint differentiate_body(Arena *scratch, const Node *node, int index, const bool *is_seeded,
                                const Dual *shares) {
    Graph *graph = graph_copy(node->graph->arena, body_at(node, index));
    Joint joint = {graph, graph->last, NEW(scratch, Value *, node->output_count),
                   NEW(scratch, Value *, node->input_count), NEW(scratch, Value *, node->input_count)};
    if (graph_status(graph, &node->graph->error)) return joint;
    graph->origin = node->graph->origin;
    DualList variables = {0}, results = {0};
    for (int i = 0; i < node->output_count; i++) {
        if (!is_seeded[i]) continue;
        joint.seeds[i] = graph_parameter(graph, NULL, &node->outputs[i].type);
        PUSH(scratch, &results, (Dual){result_value(graph, i), joint.seeds[i]});
    }
    for (int i = 1; i < node->input_count; i++) {
        bool is_carried = i <= carried_count(node);
        if (!is_carried && !shares[i].value) continue;
        if (!is_carried && node_is(node, OP_LOOP)) joint.sums[i] = graph_parameter(graph, NULL, input_type(node, i));
        PUSH(scratch, &variables, (Dual){placeholder_of(node, graph, i), joint.sums[i]});
    }
    pull_back(graph->first, variables, results);
    const Dual *variable = variables.items;
    for (int i = 1; variable && i < node->input_count; i++)
        if (i <= carried_count(node) || shares[i].value) joint.gradients[i] = variable++->gradient;
    graph_status(graph, &node->graph->error);
    return joint;
}

// ---- Cutting

// By value id: what `wanted` is computed from, no further back than the values that are `given`, which may be NULL.
static bool *find_needed(Arena *scratch, const Graph *graph, ValueList wanted, const bool *given) {
    bool *needed = NEW(scratch, bool, graph->value_ids);
    EACH (value, wanted) needed[(*value)->id] = true;
    for (const Node *node = graph->last; node; node = node->previous)
        for (const Value *output = node->outputs; output < node->outputs + node->output_count; output++)
            for (int i = 0; needed[output->id] && !(given && given[output->id]) && i < node->input_count; i++)
                needed[node_input(node, i)->id] = true;
    return needed;
}

// Completes a body whose results are the copies of `wanted`. Each placeholder that is needed has a copy already.
static void finish_body(Graph *body, const Graph *joint, ValueList wanted, const bool *needed, Value **copy_of) {
    EACH_NODE (node, joint)
        for (const Value *output = node->outputs; output < node->outputs + node->output_count; output++)
            if (needed[output->id] && !copy_of[output->id]) graph_add_mapped(body, node, copy_of);
    EACH (value, wanted) graph_result(body, NULL, copy_of[(*value)->id]);
}

static Graph *begin_body(const Node *node, const Joint *joint) {
    Graph *body = graph_create_like(node->graph->arena, joint->graph);
    body->name = arena_printf(body->arena, "%s_gradient", body->name ? body->name : "body");
    body->origin = joint->graph->origin;
    return body;
}

static Value *gradient_or_zeros(const Node *node, const Joint *joint, int input) {
    return joint->gradients[input] ? joint->gradients[input] : zeros_like(placeholder_of(node, joint->graph, input));
}

static Value *placeholder_like(Graph *body, const Value *value) {
    return graph_parameter(body, value->name, &value->type);
}

// ---- Branches

static void pull_back_through_if(Arena *scratch, const Node *node, Value *const *seeds, const bool *is_seeded,
                                 Dual *shares) {
    Control control = {0};
    for (int branch = 0; branch < 2; branch++) {
        Joint joint = differentiate_body(scratch, node, branch, is_seeded, shares);
        if (node->graph->error.status) return;
        ValueList wanted = {0};
        for (int i = 1; i < node->input_count; i++)
            if (shares[i].value) PUSH(scratch, &wanted, gradient_or_zeros(node, &joint, i));
        Graph *body = begin_body(node, &joint);
        Value **copy_of = NEW(scratch, Value *, joint.graph->value_ids);
        EACH (parameter, joint.graph->parameters)
            copy_of[(*parameter)->outputs->id] = placeholder_like(body, (*parameter)->outputs);
        finish_body(body, joint.graph, wanted, find_needed(scratch, joint.graph, wanted, NULL), copy_of);
        control.bodies[branch] = body;
    }
    ValueList inputs = {0};
    for (int i = 0; i < node->input_count; i++) PUSH(scratch, &inputs, node_input(node, i));
    for (int i = 0; i < node->output_count; i++)
        if (seeds[i]) PUSH(scratch, &inputs, seeds[i]);
    Value *output = first_output(graph_add_control(node->graph, OP_IF, control, inputs.items, inputs.count));
    for (int i = 1; output && i < node->input_count; i++)
        if (shares[i].value) shares[i].gradient = output++;
}

// ---- Loops

// A carried value that gets a gradient in one turn is a seed of the turn before. The others get no seed of zeros, which
// an infinite slope would turn into NaN.
static Joint differentiate_turn(Arena *scratch, const Node *loop, bool *is_seeded, const Dual *shares) {
    for (;;) {
        Joint joint = differentiate_body(scratch, loop, 0, is_seeded, shares);
        bool has_grown = false;
        for (int i = 0; i < loop->output_count; i++) {
            has_grown |= joint.gradients[1 + i] && !is_seeded[i];
            is_seeded[i] |= joint.gradients[1 + i] != NULL;
        }
        if (!has_grown || loop->graph->error.status) return joint;
    }
}

// What makes a value differ from turn to turn.
typedef enum { INVARIANT, BY_INDEX, BY_STATE } Variation;

// Maps and views are cheap to redo, and so is reading a row of an input by the index.
static bool is_worth_stacking(const Node *node, Variation variation) {
    OpClass kind = node->op->fuses_as;
    if (node_has_effects(node)) return true;
    if (kind == ELEMENTWISE || kind == VIEW || kind == JOIN) return false;
    return variation > (kind == GATHER || kind == AT_OFFSETS ? BY_INDEX : INVARIANT);
}

// By value id: what the way back takes from a stack, if it needs it.
static const bool *find_stacked(Arena *scratch, const Node *loop, const Joint *joint) {
    bool *is_stacked = NEW(scratch, bool, joint->graph->value_ids);
    Variation *variations = NEW(scratch, Variation, joint->graph->node_ids);
    for (int i = 0; i <= loop->output_count; i++) {
        const Value *placeholder = placeholder_of(loop, joint->graph, i);
        variations[placeholder->producer->id] = i ? BY_STATE : BY_INDEX;
        is_stacked[placeholder->id] = i > 0;
    }
    for (const Node *node = joint->graph->first; node != joint->turning_point; node = node->next) {
        if (node_is(node, OP_PARAMETER)) continue;
        Variation *variation = &variations[node->id];
        for (int i = 0; i < node->input_count; i++)
            *variation = (Variation)max64(*variation, variations[node_input(node, i)->producer->id]);
        for (int i = 0; i < node->output_count; i++)
            is_stacked[node->outputs[i].id] = is_worth_stacking(node, *variation);
    }
    return is_stacked;
}

// Replaces the loop by one that also stacks `kept`, and returns those stacks.
static Value **replace_by_stacking_loop(Arena *scratch, Node *loop, const Joint *joint, ValueList kept) {
    Graph *graph = loop->graph, *body = graph_create_like(graph->arena, joint->graph);
    Value **copy_of = NEW(scratch, Value *, joint->graph->value_ids);
    for (const Node *node = joint->graph->first; node != joint->turning_point; node = node->next)
        if (node_is(node, OP_PARAMETER))
            copy_of[node->outputs->id] = placeholder_like(body, node->outputs);
        else if (!node_is(node, OP_RESULT))
            graph_add_mapped(body, node, copy_of);
    ValueList inputs = {0}, values = {0};
    for (int i = 0; i < loop->input_count; i++) PUSH(scratch, &inputs, node_input(loop, i));
    for (int i = 0; i < loop->output_count; i++) PUSH(scratch, &values, copy_of[result_value(joint->graph, i)->id]);
    EACH (value, kept) PUSH(scratch, &values, copy_of[(*value)->id]);
    const Origin *origin = graph->origin;
    begin_replacing(loop);
    graph_add_static_loop(graph, body, (Control){.stacked = kept.count}, inputs, values);
    finish_replacing(loop, values.items);
    graph->origin = origin;
    return values.items + loop->output_count;
}

// The loop that runs backwards, while it is built.
typedef struct {
    Arena *scratch;
    Graph *body;
    ValueList inputs;
    Value **copy_of; // by the joint graph's value ids
} WayBack;

static Value *pass_in(WayBack *back, Value *input) {
    PUSH(back->scratch, &back->inputs, input);
    return input ? graph_parameter(back->body, NULL, &input->type) : NULL;
}

// It carries the seeds, and then the sums of the other gradients.
static WayBack begin_way_back(Arena *scratch, const Node *loop, const Joint *joint, Value *const *seeds,
                              const bool *needed) {
    int carried = loop->output_count;
    WayBack back = {scratch, begin_body(loop, joint), {0}, NEW(scratch, Value *, joint->graph->value_ids)};
    PUSH(scratch, &back.inputs, node_input(loop, 0));
    Value *index = placeholder_like(back.body, placeholder_of(loop, joint->graph, 0));
    index = minus(size_like(index, dim_sub(known_turns(node_input(loop, 0)), 1)), index);
    back.copy_of[placeholder_of(loop, joint->graph, 0)->id] = index;
    for (int i = 0; i < carried; i++)
        if (joint->seeds[i])
            back.copy_of[joint->seeds[i]->id] = pass_in(&back, seeds[i] ? seeds[i] : zeros_like(&loop->outputs[i]));
    for (int i = 1 + carried; i < loop->input_count; i++)
        if (joint->sums[i]) back.copy_of[joint->sums[i]->id] = pass_in(&back, zeros_like(node_input(loop, i)));
    for (int i = 1 + carried; i < loop->input_count; i++) {
        int id = placeholder_of(loop, joint->graph, i)->id;
        if (needed[id]) back.copy_of[id] = pass_in(&back, node_input(loop, i));
    }
    return back;
}

static bool is_carried_back(const Node *loop, const Joint *joint, int input) {
    return input <= loop->output_count ? joint->seeds[input - 1] : joint->sums[input];
}

static void pull_back_through_loop(Arena *scratch, Node *loop, Value *const *seeds, bool *is_seeded, Dual *shares) {
    Graph *graph = loop->graph;
    int carried = loop->output_count;
    Dim turns = known_turns(node_input(loop, 0));
    if (loop->control->conditional || !dim_is_known(turns)) {
        fail_at(loop, JIT_ERR_UNSUPPORTED, "cannot be differentiated: only the data decide how many turns it takes");
        return;
    }
    if (dim_less(turns, 1)) {
        for (int i = 0; i < carried; i++) shares[1 + i].gradient = seeds[i];
        return;
    }
    Joint joint = differentiate_turn(scratch, loop, is_seeded, shares);
    if (graph->error.status) return;
    ValueList wanted = {0}, kept = {0};
    for (int i = 1; i < loop->input_count; i++)
        if (is_carried_back(loop, &joint, i)) PUSH(scratch, &wanted, gradient_or_zeros(loop, &joint, i));
    const bool *is_stacked = find_stacked(scratch, loop, &joint);
    const bool *needed = find_needed(scratch, joint.graph, wanted, is_stacked);
    EACH_NODE (node, joint.graph)
        for (Value *output = node->outputs; output < node->outputs + node->output_count; output++)
            if (needed[output->id] && is_stacked[output->id]) PUSH(scratch, &kept, output);

    WayBack back = begin_way_back(scratch, loop, &joint, seeds, needed);
    Value *index = back.copy_of[placeholder_of(loop, joint.graph, 0)->id];
    Value **stacks = kept.count ? replace_by_stacking_loop(scratch, loop, &joint, kept) : NULL;
    for (int i = 0; i < kept.count && !graph->error.status; i++) {
        Value *row =
            formula_apply(OP_DYNAMIC_SLICE, VALUES(pass_in(&back, stacks[i]), index), ATTRS(INT_ATTR("sizes", 1)));
        back.copy_of[kept.items[i]->id] = with_shape(row, &kept.items[i]->type);
    }
    if (graph->error.status) return;
    finish_body(back.body, joint.graph, wanted, needed, back.copy_of);
    Control control = {.bodies = {back.body}};
    Value *output = first_output(graph_add_control(graph, OP_LOOP, control, back.inputs.items, back.inputs.count));
    for (int i = 1; output && i < loop->input_count; i++)
        if (is_carried_back(loop, &joint, i)) shares[i].gradient = output++;
}

void pull_back_through_control(Node *node, Value *const *seeds, Dual *shares) {
    Arena *scratch = arena_create(node->graph->arena);
    bool *is_seeded = NEW(scratch, bool, node->output_count);
    for (int i = 0; i < node->output_count; i++) is_seeded[i] = seeds[i] != NULL;
    if (node_is(node, OP_IF))
        pull_back_through_if(scratch, node, seeds, is_seeded, shares);
    else
        pull_back_through_loop(scratch, node, seeds, is_seeded, shares);
    arena_release(scratch);
}
