// If, Loop and Scan. A subgraph is inlined into a new body, between the operators that turn our placeholders into
// its inputs, and its outputs into our results.
#include "lib/formats/onnx/converters.h"
#include "lib/graph/control.h"

static const Graph *subgraph(const Conversion *c, const char *name, int subgraph_count) {
    for (int i = 0; i < c->node->subgraph_count && c->node->subgraph_count == subgraph_count; i++)
        if (!strcmp(c->node->subgraphs[i]->name, name)) return c->node->subgraphs[i];
    refuse_node(c, JIT_ERR_FORMAT, "it needs a graph as attribute '%s', and %d in all", name, subgraph_count);
    return NULL;
}

static void append(Arena *arena, ValueList *list, Value *const *values, int count) {
    for (int i = 0; i < count; i++) PUSH(arena, list, values[i]);
}

// The node's inputs from `first` on, which must all be given, and then the values that its subgraphs capture.
static ValueList operands_from(const Conversion *c, int first) {
    ValueList operands = {0};
    for (int i = first; i < c->node->input_count; i++) {
        Value *operand = is_op(c, "Loop") && sequence_input(c, i) ? c->node->inputs[i] : input_of(c, i);
        if (!operand) refuse_node(c, JIT_ERR_FORMAT, "input %d is required, but missing", i + 1);
        PUSH(c->graph->arena, &operands, operand);
    }
    append(c->graph->arena, &operands, c->node->captured.items, c->node->captured.count);
    return operands;
}

static Value *set_outputs(const Conversion *c, Value *const *values, int count) {
    if (c->graph->error.status || !count) return NULL;
    for (int i = 0; i < count; i++) set_output(c, i, values[i]);
    return values[0];
}

static Value **outputs_of(Graph *graph, Node *node, int count) {
    Value **values = NEW(graph->arena, Value *, count);
    for (int i = 0; node && i < count; i++) values[i] = &node->outputs[i];
    return values;
}

// Whether both branches give the same shapes, whatever the model's inputs are.
static bool has_one_shape(const Graph *around, Control control, ValueList inputs) {
    Arena *scratch = arena_create(around->arena);
    Graph *trial = graph_create_like(scratch, around);
    trial->origin = around->origin;
    ValueList parameters = {0};
    EACH (input, inputs) PUSH(scratch, &parameters, graph_parameter(trial, NULL, &(*input)->type));
    const Node *node = graph_add_control(trial, OP_IF, control, parameters.items, parameters.count);
    bool is_static = true;
    for (int i = 0; node && i < node->output_count; i++) is_static &= type_is_static(&node->outputs[i].type);
    arena_release(scratch);
    return is_static;
}

// The same condition, read off a size, so that each outcome has a plan of its own. After a reduction, it is the
// outcome that selects the plan, and not the inputs that it was computed from.
static Value *known_when_planning(Value *condition) {
    Value *count = as_dtype(as_scalar(condition), JIT_I64);
    if (!node_is(condition->producer, OP_PARAMETER)) count = DO(MAX, count);
    return as_dtype(DO(SIZE, indices_below(count)), JIT_BOOL);
}

// The branches may give different shapes, and one need not fit the inputs for which the other is taken. So the choice
// is made while planning, unless it is made anew in each turn of a loop.
Value *convert_if(const Conversion *c) {
    Control control = {.bodies = {subgraph(c, "then_branch", 2)}};
    control.bodies[1] = subgraph(c, "else_branch", 2);
    ValueList inputs = operands_from(c, 0);
    if (c->node->input_count != 1) refuse_node(c, JIT_ERR_FORMAT, "it takes one input");
    if (c->graph->error.status) return NULL;
    if (!c->node->is_in_loop && !has_one_shape(c->graph, control, inputs))
        inputs.items[0] = known_when_planning(inputs.items[0]);
    Node *node = graph_add_control(c->graph, OP_IF, control, inputs.items, inputs.count);
    return node && node->output_count ? all_outputs(c, node->outputs) : NULL;
}

// ---- Loop

static Graph *new_body(const Graph *around) {
    Graph *body = graph_create_like(around->arena, around);
    body->name = "body";
    body->origin = around->origin;
    return body;
}

static Value *placeholder(Graph *body, jit_dtype dtype) {
    return graph_parameter(body, NULL, &(Type){.dtype = dtype, .rank = JIT_DYNAMIC});
}

static Value **inlined(Graph *body, const Graph *source, ValueList arguments) {
    Value **results = NEW(body->arena, Value *, source->results.count);
    graph_inline(body, source, arguments.items, results);
    return results;
}

static const Value *behind_copies(const Value *value) {
    while (node_is(value->producer, OP_IDENTITY) ||
           (node_is(value->producer, OP_ASTYPE) && input_type(value->producer, 0)->dtype == JIT_BOOL))
        value = node_input(value->producer, 0);
    return value;
}

// Whether a turn that starts with a true condition ends with one, so that the count alone ends the loop.
static bool stays_true(const Conversion *c, const Graph *body) {
    const Value *next = behind_copies(result_value(body, 0));
    if (value_constant(next)) return type_elements(&next->type) == 1 && tensor_get(value_constant(next), 0).i;
    for (int i = 0; i < c->node->captured.count; i++)
        if (body->parameters.items[body->parameters.count - c->node->captured.count + i]->outputs == next)
            return c->node->captured.items[i] == input_of(c, 1);
    return next == body->parameters.items[1]->outputs;
}

// The sequence of input `index`, followed by the tensors that the turns have appended, as [turn, tensor, ...].
static Value *extended(const Conversion *c, int index, Value *appended) {
    const OnnxSequence *first = sequence_input(c, index);
    if (first->whole || first->carried)
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "it can only extend a sequence that was built tensor by tensor");
    Value *whole = DO_WITH(FLATTEN, appended, INT_ATTR("end_dim", 1));
    if (first->items.count)
        whole = DO(CONCAT, formula_apply(OP_STACK, first->items.items, first->items.count, NULL, 0), whole);
    return new_sequence(c, c->node->inputs[index]->type.dtype, (OnnxSequence){.whole = whole, .drops_axis = true});
}

// A carried sequence's marker goes round unchanged, and what is appended to it is one more stacked result.
Value *convert_loop(const Conversion *c) {
    Graph *graph = c->graph;
    const Graph *source = subgraph(c, "body", 1);
    ValueList operands = operands_from(c, 2), inputs = {0}, arguments = {0};
    if (graph->error.status) return NULL;
    int carried = operands.count - c->node->captured.count, stacked = source->results.count - 1 - carried;
    if (source->parameters.count != 2 + operands.count || stacked < 0)
        return refuse_node(c, JIT_ERR_FORMAT, "its body does not fit %d carried values", carried);
    Value *count = input_of(c, 0) ? input_of(c, 0) : integer(c, INT64_MAX);
    Value *condition = as_scalar(input_of(c, 1));
    if (!condition && !input_of(c, 0)) condition = graph_number(graph, JIT_BOOL, 1);
    bool conditional = condition && (!input_of(c, 0) || !stays_true(c, source));
    PUSH(graph->arena, &inputs, condition && !conditional ? DO(WHERE, condition, count, number_like(count, 0)) : count);
    if (conditional) PUSH(graph->arena, &inputs, condition);
    append(graph->arena, &inputs, operands.items, operands.count);

    Graph *body = new_body(graph);
    PUSH(graph->arena, &arguments, placeholder(body, JIT_I64));
    PUSH(graph->arena, &arguments, conditional ? placeholder(body, JIT_BOOL) : graph_number(body, JIT_BOOL, 1));
    EACH (operand, operands) PUSH(graph->arena, &arguments, placeholder(body, (*operand)->type.dtype));
    Value **results = inlined(body, source, arguments);
    if (conditional) graph_result(body, NULL, as_scalar(*results));
    for (int i = 1; i < source->results.count; i++)
        graph_result(body, NULL, i <= carried && sequence_input(c, 1 + i) ? arguments.items[1 + i] : results[i]);
    for (int i = 1; i <= carried; i++)
        if (sequence_input(c, 1 + i)) graph_result(body, NULL, results[i]);
    if (graph_status(body, &graph->error)) return NULL;
    Control control = {
        .bodies = {body}, .stacked = body->results.count - carried - conditional, .conditional = conditional};
    Node *loop = graph_add_control(graph, OP_LOOP, control, inputs.items, inputs.count);
    Value **outputs = outputs_of(graph, loop, body->results.count) + conditional;
    for (int i = 0, next = carried + stacked; i < carried; i++)
        if (sequence_input(c, 2 + i)) outputs[i] = extended(c, 2 + i, outputs[next++]);
    return set_outputs(c, outputs, carried + stacked);
}

// ---- Scan

// Runs `step` on the states, a slice of each scanned operand, and the other operands. `axes` may be NULL.
static Value **add_scan(Graph *graph, const Graph *step, ValueList operands, int states, int scanned,
                        const int64_t *axes) {
    Graph *body = new_body(graph);
    Value *index = placeholder(body, JIT_I64);
    ValueList inputs = {0}, arguments = {0}, ranges = {0};
    for (int i = 0; i < operands.count && !graph->error.status; i++) {
        Value *argument = placeholder(body, operands.items[i]->type.dtype);
        if (i >= states && i < states + scanned) {
            int64_t axis = axes ? axes[i - states] : 0;
            PUSH(graph->arena, &ranges, indices_below(size_along(operands.items[i], axis)));
            argument = formula_apply(OP_DYNAMIC_SLICE, VALUES(argument, index),
                                     ATTRS(INT_ATTR("sizes", 1), INT_ATTR("axes", axis)));
            argument = DO_WITH(SQUEEZE, argument, INT_ATTR("axis", axis));
        }
        PUSH(graph->arena, &arguments, argument);
    }
    if (graph->error.status) return outputs_of(graph, NULL, step->results.count);
    Value **results = inlined(body, step, arguments);
    for (int i = 0; i < step->results.count; i++) graph_result(body, NULL, results[i]);
    // Stacking the ranges refuses lengths that differ.
    PUSH(graph->arena, &inputs, size_along(formula_apply(OP_STACK, ranges.items, ranges.count, NULL, 0), 1));
    append(graph->arena, &inputs, operands.items, operands.count);
    Control control = {.bodies = {body}, .stacked = step->results.count - states};
    return outputs_of(graph, graph_add_control(graph, OP_LOOP, control, inputs.items, inputs.count),
                      step->results.count);
}

// A list with one entry for each of `count` tensors; zeros by default.
static const int64_t *one_for_each(const Conversion *c, const char *name, int count, bool are_flags) {
    Attr attr = attr_of(c, name, name);
    bool fits = attr.kind == ATTR_INTS && attr.count == count;
    for (int i = 0; fits && i < count; i++)
        fits = are_flags ? attr.ints[i] == !!attr.ints[i] : attr.ints[i] == (int)attr.ints[i];
    if (attr.kind && !fits)
        refuse_node(c, JIT_ERR_FORMAT, "attribute '%s' must list %d %s", name, count,
                    are_flags ? "zeros or ones" : "axes");
    return fits ? attr.ints : NEW(c->graph->arena, int64_t, count);
}

static Value *flipped_if(int64_t flips, Value *x, int64_t axis) {
    return flips ? DO_WITH(FLIP, x, INT_ATTR("axis", axis)) : x;
}

static Value *with_first_axis_at(const Conversion *c, Value *x, int64_t axis) {
    if (!x || !axis) return x;
    int rank = x->type.rank;
    if (rank < 0)
        return refuse_node(c, JIT_ERR_UNSUPPORTED, "attribute 'scan_output_axes' needs outputs of a known rank");
    if (axis < -rank || axis >= rank)
        return refuse_node(c, JIT_ERR_SHAPE, "attribute 'scan_output_axes' is out of range for %s",
                           show(&x->type).text);
    return with_axis_moved(x, 0, wrap_axis(axis, rank));
}

// In opset 8, every input and output has a batch in front. An outer scan runs over that.
static Value **add_batched_scan(const Conversion *c, const Graph *step, ValueList operands, int states, int scanned) {
    const int64_t *directions = one_for_each(c, "directions", scanned, true);
    Graph *entry = new_body(c->graph);
    ValueList arguments = {0};
    for (int i = 0; i < operands.count; i++) {
        bool flips = i >= states && i < states + scanned && directions[i - states];
        PUSH(entry->arena, &arguments, flipped_if(flips, placeholder(entry, operands.items[i]->type.dtype), 0));
    }
    Value **results = add_scan(entry, step, arguments, states, scanned, NULL);
    for (int i = 0; i < step->results.count; i++) graph_result(entry, NULL, results[i]);
    return graph_status(entry, &c->graph->error) ? results
                                                 : add_scan(c->graph, entry, operands, 0, states + scanned, NULL);
}

Value *convert_scan(const Conversion *c) {
    bool is_batched = c->node->opset < 9;
    const Graph *step = subgraph(c, "body", 1);
    ValueList operands = operands_from(c, is_batched);
    int64_t scanned = int_or(c, "num_scan_inputs", 0), given = operands.count - c->node->captured.count;
    if (c->graph->error.status) return NULL;
    if (!operands.items || scanned < 1 || scanned > given || step->parameters.count != operands.count ||
        step->results.count < given - scanned)
        return refuse_node(c, JIT_ERR_FORMAT, "its inputs, its body and attribute 'num_scan_inputs' do not fit");
    int states = (int)(given - scanned), stacked = step->results.count - states;
    if (is_batched) return set_outputs(c, add_batched_scan(c, step, operands, states, (int)scanned), states + stacked);
    const int64_t *axes = one_for_each(c, "scan_input_axes", (int)scanned, false);
    const int64_t *directions = one_for_each(c, "scan_input_directions", (int)scanned, true);
    for (int i = 0; i < scanned; i++)
        operands.items[states + i] = flipped_if(directions[i], operands.items[states + i], axes[i]);
    Value **outputs = add_scan(c->graph, step, operands, states, (int)scanned, axes);
    axes = one_for_each(c, "scan_output_axes", stacked, false);
    directions = one_for_each(c, "scan_output_directions", stacked, true);
    for (int i = 0; i < stacked; i++)
        outputs[states + i] = with_first_axis_at(c, flipped_if(directions[i], outputs[states + i], 0), axes[i]);
    return set_outputs(c, outputs, states + stacked);
}
