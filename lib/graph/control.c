#include "lib/graph/control.h"

#include "lib/graph/composites/formula.h"
#include "lib/graph/node.h"

#include <stdio.h>

// ---- Checking

// Adds the body's operators and effects to `control`, and returns how deep control flow nests in it.
static int measure(const Graph *body, Control *control) {
    int nesting = 0;
    EACH_NODE (node, body) {
        control->operators += 1 + (node_is_control(node) ? node->control->operators : 0);
        control->has_effects |= node_is_control(node) ? node->control->has_effects : node->op->fuses_as == OPAQUE;
        if (node_is_control(node)) nesting = (int)max64(nesting, node->control->nesting);
        if (node_is(node, OP_EXECUTOR)) nesting = (int)max64(nesting, measure(node->body, control));
    }
    return nesting;
}

static jit_status check_size(const Node *node, Control *control) {
    control->operators = control->nesting = 0;
    for (int i = 0; i < body_count(node); i++)
        control->nesting = (int)max64(control->nesting, 1 + measure(control->bodies[i], control));
    if (control->nesting > MAX_CONTROL_NESTING)
        return fail_at(node, JIT_ERR_LIMIT, "control flow is nested past the limit of %d", MAX_CONTROL_NESTING);
    if (control->operators > MAX_OPERATORS)
        return fail_at(node, JIT_ERR_LIMIT, "its bodies are past the limit of %d operators", MAX_OPERATORS);
    return JIT_OK;
}

static jit_status check_single(const Node *node, int input, jit_dtype dtype, const char *role) {
    if (input >= node->input_count) return fail_at(node, JIT_ERR_ARGUMENT, "needs a %s", role);
    const Type *type = input_type(node, input);
    if (type->dtype == dtype && may_be_one_number(type)) return JIT_OK;
    return fail_at(node, type->dtype == dtype ? JIT_ERR_SHAPE : JIT_ERR_DTYPE, "the %s must be one %s, not %s", role,
                   dtype_name(dtype), show(type).text);
}

static const Value *behind_casts(const Value *value) {
    while (node_is(value->producer, OP_IDENTITY) || node_is(value->producer, OP_ASTYPE))
        value = node_input(value->producer, 0);
    return value;
}

const Node *growth_of(const Node *node, int carried) {
    const Graph *body = body_at(node, 0);
    if (carried < 0 || carried >= min64(carried_count(node), min64(body->results.count, body->parameters.count - 1)))
        return NULL;
    const Node *join = behind_casts(result_value(body, carried))->producer;
    int times_kept = 0;
    for (int i = 0; node_is(join, OP_CONCAT) && !has_late_attr(join) && i < join->operand_count; i++)
        times_kept += behind_casts(node_input(join, i)) == placeholder_of(node, body, 1 + carried);
    return times_kept == 1 ? join : NULL;
}

bool has_growing_value(const Node *node) {
    for (int i = 0; i < carried_count(node); i++)
        if (growth_of(node, i)) return true;
    return false;
}

// What a placeholder stands for, in any turn.
static Type argument_type(const Node *node, int input) {
    if (!input && node_is(node, OP_LOOP)) return (Type){.dtype = JIT_I64};
    Type type = *input_type(node, input);
    const Node *join = growth_of(node, input - 1);
    int64_t axis = join ? int_attr(join, "axis") : 0;
    if (join && axis >= -type.rank && axis < type.rank) type.dim[wrap_axis(axis, type.rank)] = dim_of(JIT_DYNAMIC);
    return type;
}

static jit_status check_placeholders(const Node *node, const Graph *body) {
    int first = node_is(node, OP_IF), given = node->input_count - first;
    if (body->parameters.count != given)
        return fail_at(node, JIT_ERR_ARGUMENT, "%s takes %d inputs, but is given %d%s", body->name,
                       body->parameters.count, given, node_is(node, OP_LOOP) ? " with the index" : "");
    for (int i = first; i < node->input_count; i++) {
        Type type = argument_type(node, i);
        const Type *declared = &placeholder_of(node, body, i)->type;
        if (declared->dtype != type.dtype)
            return fail_at(node, JIT_ERR_DTYPE, "input %d of %s must be %s, not %s", i - first + 1, body->name,
                           show(declared).text, show(&type).text);
    }
    return JIT_OK;
}

// ---- Inferring

// The types of the body's results for the node's inputs. NULL, with the cause in `error`, if it cannot take them.
static const Type *result_types(const Node *node, const Graph *body, jit_error *error) {
    Arena *scratch = arena_create(node->graph->arena);
    Type *arguments = NEW(scratch, Type, body->parameters.count);
    for (int i = 0; i < body->parameters.count; i++) arguments[i] = argument_type(node, i + node_is(node, OP_IF));
    const Type *types = body_result_types(scratch, node->graph, body, arguments, error);
    if (types) types = COPY(node->graph->arena, Type, types, body->results.count);
    arena_release(scratch);
    return types;
}

static Type common_type(const Type *a, const Type *b) {
    Type type = unknown_type(a->dtype, a->rank == b->rank ? a->rank : JIT_DYNAMIC);
    for (int axis = 0; axis < type.rank; axis++)
        if (dim_equal(a->dim[axis], b->dim[axis])) type.dim[axis] = a->dim[axis];
    return type;
}

// The condition may turn out to follow from shapes, and then only one branch has to fit the inputs. So it is left to
// specializing to refuse a branch, or shapes that disagree.
static jit_status infer_if(Node *node) {
    const Graph *first = body_at(node, 0), *second = body_at(node, 1);
    TRY(check_single(node, 0, JIT_BOOL, "condition"));
    TRY(check_placeholders(node, first));
    TRY(check_placeholders(node, second));
    if (first->results.count != second->results.count)
        return fail_at(node, JIT_ERR_ARGUMENT, "the branches have %d and %d results", first->results.count,
                       second->results.count);
    const Type *a = result_types(node, first, NULL), *b = result_types(node, second, NULL);
    for (int i = 0; i < node->output_count; i++) {
        const Type *x = a ? &a[i] : &result_value(first, i)->type, *y = b ? &b[i] : &result_value(second, i)->type;
        if (x->dtype != y->dtype)
            return fail_at(node, JIT_ERR_DTYPE, "the branches disagree on result %d: %s and %s", i + 1, show(x).text,
                           show(y).text);
        node->outputs[i].type = a && b ? common_type(x, y) : unknown_type(x->dtype, JIT_DYNAMIC);
    }
    return JIT_OK;
}

Dim known_turns(const Value *count) {
    if (value_sizes(count)) return dim_max(*value_sizes(count), dim_of(0));
    return dim_of(value_constant(count) ? max64(tensor_get(value_constant(count), 0).i, 0) : JIT_DYNAMIC);
}

static Type stacked_type(Dim turns, const Type *row) {
    if (row->rank < 0) return *row;
    Type type = {row->dtype, row->rank + 1, {turns}};
    memcpy(type.dim + 1, row->dim, (size_t)row->rank * sizeof(Dim));
    return type;
}

static jit_status check_turn(const Node *node, int carried, const Type *before, const Type *after) {
    if (before->dtype == after->dtype && type_may_equal(before, after)) return JIT_OK;
    return fail_at(node, before->dtype == after->dtype ? JIT_ERR_SHAPE : JIT_ERR_DTYPE,
                   "carried value %d is %s before a turn and %s after it", carried + 1, show(before).text,
                   show(after).text);
}

jit_status check_turns_agree(const Node *loop, Type before, Type after, jit_error *error) {
    if (type_equal(&before, &after)) return JIT_OK;
    char cause[3 * sizeof(TypeText)];
    snprintf(cause, sizeof cause, "the turns disagree: %s and %s", show(&before).text, show(&after).text);
    return fail_at_origin(error, loop->origin, JIT_ERR_SHAPE, cause);
}

Type empty_stack_type(const Type *stack) {
    Type type = {stack->dtype, (int)max64(stack->rank, 1), {dim_of(0)}};
    for (int axis = 1; axis < type.rank; axis++) type.dim[axis] = dim_of(max64(size_at(stack, axis), 0));
    return type;
}

static jit_status infer_loop(Node *node) {
    const Control *control = node->control;
    int carried = carried_count(node);
    TRY(check_single(node, 0, JIT_I64, "count"));
    TRY(check_placeholders(node, control->bodies[0]));
    if (control->stacked < 0 || carried < control->conditional || carried >= node->input_count)
        return fail_at(node, JIT_ERR_ARGUMENT, "the body's %d results do not fit %d values and %d stacked results%s",
                       node->output_count, node->input_count - 1, control->stacked,
                       control->conditional ? ", with a carried condition" : "");
    if (control->conditional) TRY(check_single(node, 1, JIT_BOOL, "condition"));
    Dim turns = control->conditional ? dim_of(JIT_DYNAMIC) : known_turns(node_input(node, 0));
    const Type *types = result_types(node, control->bodies[0], &node->graph->error);
    if (!types) return node->graph->error.status;
    for (int i = 0; i < node->output_count; i++) {
        Type *output = &node->outputs[i].type;
        if (i < carried) *output = argument_type(node, 1 + i);
        TRY(i < carried ? check_turn(node, i, output, &types[i]) : check_rank_limit(node, types[i].rank + 1));
        if (i >= carried) *output = stacked_type(turns, &types[i]);
    }
    return JIT_OK;
}

jit_status check_gradient_result(Graph *graph, const Node *node, const Type *type) {
    bool is_float = dtype_in(type->dtype, FLOATS);
    if (is_float && type->rank <= 0) return JIT_OK;
    const char *cause =
        arena_printf(graph->arena, "only a float of rank 0 has one, but the result is %s", show(type).text);
    return fail_at_origin(&graph->error, node->origin, is_float ? JIT_ERR_SHAPE : JIT_ERR_DTYPE, cause);
}

static jit_status infer_gradient(Node *node) {
    const Graph *body = body_at(node, 0);
    int variables = node->control->variables;
    TRY(check_placeholders(node, body));
    if (variables < 1 || variables > node->input_count)
        return fail_at(node, JIT_ERR_ARGUMENT, "needs 1 to %d variables, not %d", node->input_count, variables);
    if (body->results.count != 1)
        return fail_at(node, JIT_ERR_ARGUMENT, "%s must have one result, not %d", body->name, body->results.count);
    TRY(check_gradient_result(node->graph, node, &result_value(body, 0)->type));
    for (int i = 0; i < variables; i++) {
        node->outputs[i].type = *input_type(node, i);
        if (!dtype_in(input_type(node, i)->dtype, FLOATS))
            return fail_at(node, JIT_ERR_DTYPE, "variable %d must be a float, not %s", i + 1,
                           show(input_type(node, i)).text);
    }
    node->outputs[variables].type = (Type){.dtype = result_value(body, 0)->type.dtype};
    return JIT_OK;
}

// ---- Building

Node *graph_add_control(Graph *graph, OpCode code, Control control, Value *const *inputs, int input_count) {
    Node *node = node_begin(graph, &ops[code], inputs, input_count);
    if (!node) return NULL;
    Control *own = COPY(graph->arena, Control, &control, 1);
    node->control = own;
    for (int i = 0; i < body_count(node); i++)
        if (graph_status(control.bodies[i], &graph->error)) return NULL;
    node_make_outputs(node, code == OP_GRADIENT ? (int)clamp64(control.variables, 0, input_count) + 1
                                                : control.bodies[0]->results.count);
    Infer *infer = code == OP_IF ? infer_if : code == OP_LOOP ? infer_loop : infer_gradient;
    if (check_size(node, own) || infer(node)) return NULL;
    return node_finish(node);
}

void node_replace_body(Node *node, int index, const Graph *body) {
    Control *control = COPY(node->graph->arena, Control, node->control, 1);
    control->bodies[index] = body;
    node->control = control;
}

// Puts an item, which is the last of its list, at `index`.
#define MOVE_LAST_TO(list, index)                                                                                      \
    for (int at = (list).count - 1; at > (index); at--) {                                                              \
        __typeof__(*(list).items) last = (list).items[at];                                                             \
        (list).items[at] = (list).items[at - 1];                                                                       \
        (list).items[at - 1] = last;                                                                                   \
    }

void graph_add_static_loop(Graph *graph, Graph *body, Control control, ValueList inputs, ValueList values) {
    if (graph->error.status || graph_status(body, &graph->error)) return;
    Dim turns = control.stacked ? known_turns(inputs.items[0]) : dim_of(1);
    bool never_runs = dim_less(turns, 1);
    body->origin = graph->origin;
    for (int i = values.count - control.stacked; i < values.count; i++) {
        Value *row = with_new_axes(values.items[i], 0, 1);
        if (graph_status(body, &graph->error)) return;
        Type type = stacked_type(turns, &values.items[i]->type);
        PUSH(graph->arena, &inputs, broadcast(graph_number(graph, type.dtype, 0), &type));
        MOVE_LAST_TO(inputs, 1 + i)
        if (never_runs || graph->error.status) continue;
        Value *stack = graph_parameter(body, NULL, &type);
        MOVE_LAST_TO(body->parameters, 1 + i)
        values.items[i] = APPLY(body, OP_UPDATE_SLICE, stack, row, body->parameters.items[0]->outputs);
    }
    body->origin = NULL;
    if (never_runs) {
        for (int i = 0; i < values.count; i++) values.items[i] = inputs.items[1 + i];
        return;
    }
    EACH (value, values) graph_result(body, NULL, *value);
    control = (Control){.bodies = {body}, .conditional = control.conditional};
    Node *loop = graph_add_control(graph, OP_LOOP, control, inputs.items, inputs.count);
    for (int i = 0; i < values.count; i++) values.items[i] = loop ? &loop->outputs[i] : NULL;
}
