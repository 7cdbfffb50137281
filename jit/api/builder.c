// The public builders: they check arguments, turn ids into values and back, and leave the rest to lib/graph.
#include "jit/api/builder.h"

#include "jit/plan/operand.h"
#include "lib/base/arguments.h"
#include "lib/formats/onnx.h"
#include "lib/graph/control.h"
#include "lib/graph/foreign_op.h"
#include "lib/graph/gradients/gradient.h"
#include "lib/graph/host_op.h"
#include "lib/graph/spec.h"

#include <jitfuse/partition.h>

static bool has_failed(const jit_graph *graph) { return !graph || graph->graph->error.status; }

// A builder's guard (see arena.h). Running out of memory becomes the graph's error, like any other failure.
static jit_id fail_building(Guard *guard, jit_graph *graph) {
    guard_fail(guard, &graph->graph->error);
    return JIT_NONE;
}

static jit_id finish_building(Guard *guard, jit_id built) {
    guard_leave(guard, JIT_OK);
    return built;
}

// Records the graph's error, unless it has one already.
#define FAIL_GRAPH(handle, status, ...)                                                                                \
    (has_failed(handle) ? JIT_NONE : (fail(&(handle)->graph->error, status, __VA_ARGS__), JIT_NONE))

// ---- Ids

static bool is_ours(const jit_graph *graph, jit_id id) {
    return graph && id >> 32 == graph->tag && (uint32_t)id < (uint32_t)graph->values.count;
}

Value *graph_handle_value(const jit_graph *graph, jit_id id) {
    return is_ours(graph, id) ? graph->values.items[(uint32_t)id].value : NULL;
}

const char *why_stray(const jit_graph *graph, jit_id id) {
    if (is_ours(graph, id)) return "comes after the operator that is being visited";
    return id == JIT_NONE ? "is JIT_NONE" : "is not an id of this graph";
}

static Value *value_of(jit_graph *graph, jit_id id, const char *function, const char *argument) {
    Value *value = graph_handle_value(graph, id);
    if (!value) (void)FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "%s: %s %s", function, argument, why_stray(graph, id));
    return value;
}

static Value **values_of(Arena *scratch, jit_graph *graph, const char *op, const jit_id *ids, size_t count,
                         bool may_omit) {
    if (count > MAX_OPERATORS) (void)FAIL_GRAPH(graph, JIT_ERR_LIMIT, "%s: over %d operands", op, MAX_OPERATORS);
    if (count && !ids) (void)FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "%s: operands is NULL", op);
    if (has_failed(graph)) return NULL;
    Value **values = NEW(scratch, Value *, count);
    for (size_t i = 0; ids && i < count; i++) {
        values[i] = graph_handle_value(graph, ids[i]);
        if (!values[i] && !(may_omit && ids[i] == JIT_NONE))
            (void)FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "%s: operand %zu %s", op, i, why_stray(graph, ids[i]));
    }
    return values;
}

static jit_id publish(jit_graph *graph, Value *value, int result_count) {
    if (has_failed(graph)) return JIT_NONE;
    PUSH(graph->arena, &graph->values, (KnownValue){value, result_count});
    return graph_handle_id(graph, graph->values.count - 1);
}

static jit_id publish_results(jit_graph *graph, Node *node) {
    if (!node) return JIT_NONE;
    jit_id first = publish(graph, node->outputs, node->output_count);
    for (int i = 1; i < node->output_count; i++) publish(graph, &node->outputs[i], 1);
    return first;
}

size_t jit_graph_result_count(const jit_graph *graph, jit_id first) {
    return graph_handle_value(graph, first) ? (size_t)graph->values.items[(uint32_t)first].result_count : 0;
}

jit_id jit_graph_result(jit_graph *graph, jit_id first, size_t index) {
    if (has_failed(graph) || !value_of(graph, first, "jit_graph_result", "first")) return JIT_NONE;
    size_t count = jit_graph_result_count(graph, first);
    if (index < count) return first + index;
    return FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "jit_graph_result: index is %zu, but there are %zu results", index,
                      count);
}

jit_status jit_graph_spec(const jit_graph *graph, jit_id value, jit_spec *spec, jit_error *error) {
    TRY(jit_graph_status(graph, error));
    REQUIRE(spec, error);
    const Value *known = graph_handle_value(graph, value);
    if (!known) return fail(error, JIT_ERR_ARGUMENT, "value %s", why_stray(graph, value));
    *spec = spec_of(&known->type);
    memcpy(spec->shape, sizes_of(&known->type).at, sizeof spec->shape);
    return JIT_OK;
}

// ---- Inputs, outputs, constants and names

int64_t jit_graph_dim(jit_graph *graph, const char *name) {
    if (!name) (void)FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "jit_graph_dim: name is NULL");
    if (has_failed(graph)) return JIT_DYNAMIC;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return fail_building(&guard, graph), JIT_DYNAMIC;
    guard_enter(&guard);
    int64_t dim = graph_named_dim(graph->graph, name);
    guard_leave(&guard, JIT_OK);
    return dim;
}

static jit_id add_input(jit_graph *graph, const char *name, jit_dtype dtype, int32_t rank, const int64_t *shape) {
    jit_error *error = &graph->graph->error;
    Type type;
    jit_status status = make_type(dtype, rank, shape, JIT_DYNAMIC - graph->graph->dim_names.count, &type, error);
    if (blame(error, status, "input '%s'", name)) return JIT_NONE;
    return publish(graph, graph_parameter(graph->graph, name, &type), 1);
}

jit_id jit_graph_input(jit_graph *graph, const char *name, jit_dtype dtype, int32_t rank, const int64_t *shape) {
    if (!name) return FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "jit_graph_input: name is NULL");
    if (has_failed(graph)) return JIT_NONE;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return fail_building(&guard, graph);
    guard_enter(&guard);
    return finish_building(&guard, add_input(graph, name, dtype, rank, shape));
}

void jit_graph_output(jit_graph *graph, const char *name, jit_id value) {
    if (!name) (void)FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "jit_graph_output: name is NULL");
    if (has_failed(graph)) return;
    Guard guard;
    if (setjmp(guard.out_of_memory)) {
        fail_building(&guard, graph);
        return;
    }
    guard_enter(&guard);
    graph_result(graph->graph, name, value_of(graph, value, "jit_graph_output", "value"));
    guard_leave(&guard, JIT_OK);
}

jit_id jit_graph_scalar(jit_graph *graph, jit_dtype dtype, double value) {
    if (!dtype_in(dtype, ALL_DTYPES))
        return FAIL_GRAPH(graph, JIT_ERR_DTYPE, "jit_graph_scalar: %d is not a dtype", dtype);
    if (has_failed(graph)) return JIT_NONE;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return fail_building(&guard, graph);
    guard_enter(&guard);
    return finish_building(&guard, publish(graph, graph_number(graph->graph, dtype, value), 1));
}

static jit_status make_constant(Arena *scratch, const jit_tensor *tensor, bool borrows, Tensor *constant,
                                jit_error *error) {
    REQUIRE(tensor, error);
    Operand operand;
    TRY(operand_from_tensor(tensor, &operand, error));
    if (operand.high) REQUIRE(tensor->data, error);
    if (borrows && !operand.is_row_major) return fail(error, JIT_ERR_ARGUMENT, "a borrowed tensor must be row-major");
    if (borrows && operand.high) {
        *constant = (Tensor){operand.type, tensor->data, blob_borrow(scratch, tensor->data, (size_t)operand.high)};
    } else {
        Blob *blob = blob_create_evictable(scratch, (size_t)type_bytes(&operand.type));
        *constant = (Tensor){operand.type, blob->data, blob};
        copy_to_row_major(constant->data, tensor->data, &operand);
    }
    return JIT_OK;
}

static jit_id add_constant(Arena *scratch, jit_graph *graph, const jit_tensor *tensor, bool borrows) {
    jit_error *error = &graph->graph->error;
    Tensor constant;
    if (blame(error, make_constant(scratch, tensor, borrows, &constant, error), "constant")) return JIT_NONE;
    return publish(graph, graph_constant(graph->graph, &constant), 1);
}

jit_id jit_graph_constant(jit_graph *graph, const jit_tensor *tensor) {
    if (has_failed(graph)) return JIT_NONE;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return fail_building(&guard, graph);
    Arena *scratch = guard_enter(&guard);
    return finish_building(&guard, add_constant(scratch, graph, tensor, false));
}

jit_id jit_graph_borrow_constant(jit_graph *graph, const jit_tensor *tensor) {
    if (has_failed(graph)) return JIT_NONE;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return fail_building(&guard, graph);
    Arena *scratch = guard_enter(&guard);
    return finish_building(&guard, add_constant(scratch, graph, tensor, true));
}

// Programs may share the old origin, so the operators that have it get a new one.
static jit_id name_value(jit_graph *graph, jit_id id, const char *name) {
    Value *value = value_of(graph, id, "jit_graph_name", "value");
    if (!value) return JIT_NONE;
    value->name = arena_string(graph->arena, name, strlen(name));
    const Origin *old = value->producer->origin;
    if (old->name && value_index(value)) return id;
    const Origin *named = COPY(graph->arena, Origin, (&(Origin){old->op, value->name, old->place}), 1);
    for (Node *node = value->producer->next; node && node->origin == old; node = node->next) node->origin = named;
    for (Node *node = value->producer; node && node->origin == old; node = node->previous) node->origin = named;
    return id;
}

jit_id jit_graph_name(jit_graph *graph, jit_id value, const char *name) {
    if (!name) return FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "jit_graph_name: name is NULL");
    if (has_failed(graph)) return JIT_NONE;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return fail_building(&guard, graph);
    guard_enter(&guard);
    return finish_building(&guard, name_value(graph, value, name));
}

// ---- Operators

// A list of floats travels as a constant.
static Value *floats_constant(Arena *scratch, Graph *graph, const jit_attr *attr) {
    Tensor tensor = tensor_create(scratch, &FIXED_TYPE(JIT_F32, attr->count));
    if (attr->count) memcpy(tensor.data, attr->as.floats, (size_t)attr->count * sizeof(float));
    return graph_constant(graph, &tensor);
}

// ATTR_ABSENT if it is malformed.
static Attr convert_attr(Arena *scratch, jit_graph *graph, const char *op, const jit_attr *attr) {
    const char *name = attr->name;
    bool has_list = !attr->count || (attr->count > 0 && attr->as.ints);
    switch (attr->kind) {
    case JIT_ATTR_INT: return INT_ATTR(name, attr->as.i);
    case JIT_ATTR_FLOAT: return FLOAT_ATTR(name, attr->as.f);
    case JIT_ATTR_INTS: return has_list ? INTS_ATTR(name, attr->as.ints, attr->count) : (Attr){0};
    case JIT_ATTR_FLOATS: return has_list ? LATE_ATTR(name, floats_constant(scratch, graph->graph, attr)) : (Attr){0};
    case JIT_ATTR_STRING: return attr->as.string ? STRING_ATTR(name, attr->as.string) : (Attr){0};
    case JIT_ATTR_DTYPE: return DTYPE_ATTR(name, attr->as.dtype);
    case JIT_ATTR_VALUE: return LATE_ATTR(name, value_of(graph, attr->as.value, op, name));
    }
    return (Attr){0};
}

static Attr *convert_attrs(Arena *scratch, jit_graph *graph, const char *op, const jit_attr *attrs, size_t count) {
    enum { MAX_ATTRS = 256 };
    if (count > MAX_ATTRS) (void)FAIL_GRAPH(graph, JIT_ERR_LIMIT, "%s: over %d attributes", op, MAX_ATTRS);
    if (count && !attrs) (void)FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "%s: attrs is NULL", op);
    if (has_failed(graph)) return NULL;
    Attr *converted = NEW(scratch, Attr, count);
    for (size_t i = 0; attrs && i < count; i++) {
        if (attrs[i].name) converted[i] = convert_attr(scratch, graph, op, &attrs[i]);
        if (!converted[i].kind)
            (void)FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "%s: attrs[%zu] lacks a name, a kind or its data", op, i);
    }
    return converted;
}

static bool has_room(jit_graph *graph) {
    if (graph->operator_count++ == MAX_OPERATORS)
        (void)FAIL_GRAPH(graph, JIT_ERR_LIMIT, "the graph is past the limit of %d operators", MAX_OPERATORS);
    return !has_failed(graph);
}

static jit_id apply(Arena *scratch, jit_graph *graph, const Op *op, const jit_id *operands, size_t operand_count,
                    const jit_attr *attrs, size_t attr_count) {
    Value **values = values_of(scratch, graph, op->name, operands, operand_count, false);
    const Attr *converted = convert_attrs(scratch, graph, op->name, attrs, attr_count);
    if (!has_room(graph)) return JIT_NONE;
    return publish_results(graph, graph_add(graph->graph, op, values, (int)operand_count, converted, (int)attr_count));
}

static jit_id refuse_unknown_op(Arena *scratch, jit_graph *graph, const char *name) {
    return FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "%s", op_unknown_message(scratch, graph->graph->registry, name));
}

jit_id jit_graph_apply(jit_graph *graph, const char *op, const jit_id *operands, size_t operand_count,
                       const jit_attr *attrs, size_t attr_count) {
    if (!graph || !op) return FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "jit_graph_apply: op is NULL");
    const Op *row = op_named(graph->graph->registry, op);
    if (has_failed(graph)) return JIT_NONE;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return fail_building(&guard, graph);
    Arena *scratch = guard_enter(&guard);
    return finish_building(&guard, row ? apply(scratch, graph, row, operands, operand_count, attrs, attr_count)
                                       : refuse_unknown_op(scratch, graph, op));
}

static jit_id apply_host(Arena *scratch, jit_graph *graph, const jit_host_op *definition, const jit_id *operands,
                         size_t operand_count) {
    const Op *op = NULL;
    if (host_op_create(graph->arena, definition, graph->graph, &op, &graph->graph->error)) return JIT_NONE;
    return apply(scratch, graph, op, operands, operand_count, NULL, 0);
}

jit_id jit_graph_apply_host(jit_graph *graph, const jit_host_op *op, const jit_id *operands, size_t operand_count) {
    if (has_failed(graph)) return JIT_NONE;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return fail_building(&guard, graph);
    Arena *scratch = guard_enter(&guard);
    return finish_building(&guard, apply_host(scratch, graph, op, operands, operand_count));
}

static jit_id apply_foreign(Arena *scratch, jit_graph *graph, const char *name, const jit_id *operands,
                            size_t operand_count, const jit_spec *outputs, size_t output_count) {
    jit_error *error = &graph->graph->error;
    const Op *op = NULL;
    if (blame(error, foreign_op_create(graph->graph, name, outputs, output_count, &op, error), "foreign op"))
        return JIT_NONE;
    return apply(scratch, graph, op, operands, operand_count, NULL, 0);
}

jit_id jit_graph_apply_foreign(jit_graph *graph, const char *name, const jit_id *operands, size_t operand_count,
                               const jit_spec *outputs, size_t output_count) {
    if (has_failed(graph)) return JIT_NONE;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return fail_building(&guard, graph);
    Arena *scratch = guard_enter(&guard);
    return finish_building(&guard, apply_foreign(scratch, graph, name, operands, operand_count, outputs, output_count));
}

// A node such as Sum of one input converts to nothing, but the caller may name it or ask which region it joined.
static void add_onnx_node(Graph *graph, const OnnxNode *node, Value **outputs) {
    const char *op = arena_string(graph->arena, node->op_type, strlen(node->op_type));
    const Origin *outer = graph->origin; // set only in a user's pass
    if (!outer) graph->origin = COPY(graph->arena, Origin, &(Origin){.op = op}, 1);
    onnx_add_node(graph, node, outputs);
    for (int i = 0; i < node->output_count; i++)
        for (int j = 0; outputs[i] && j < node->input_count; j++)
            if (outputs[i] == node->inputs[j]) outputs[i] = APPLY(graph, OP_IDENTITY, outputs[i]);
    graph->origin = outer;
}

static jit_id apply_onnx(Arena *scratch, jit_graph *graph, OnnxNode node, const jit_id *inputs, size_t input_count,
                         const jit_attr *attrs, size_t attr_count) {
    node.inputs = values_of(scratch, graph, node.op_type, inputs, input_count, true);
    node.input_count = (int)input_count;
    node.attrs = convert_attrs(scratch, graph, node.op_type, attrs, attr_count);
    node.attr_count = (int)attr_count;
    if (!has_room(graph)) return JIT_NONE;
    Value **outputs = NEW(scratch, Value *, node.output_count);
    add_onnx_node(graph->graph, &node, outputs);
    jit_id first = publish(graph, outputs[0], node.output_count);
    for (int i = 1; i < node.output_count; i++) publish(graph, outputs[i], 1);
    return first;
}

jit_id jit_graph_apply_onnx(jit_graph *graph, const char *op_type, int32_t opset, const jit_id *inputs,
                            size_t input_count, const jit_attr *attrs, size_t attr_count, size_t output_count) {
    if (!op_type) return FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "jit_graph_apply_onnx: op_type is NULL");
    if (!output_count || output_count > MAX_OPERATORS)
        return FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "%s: output_count must be 1 to %d", op_type, MAX_OPERATORS);
    OnnxNode node = {.op_type = op_type, .opset = opset, .output_count = (int)output_count};
    if (has_failed(graph)) return JIT_NONE;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return fail_building(&guard, graph);
    Arena *scratch = guard_enter(&guard);
    return finish_building(&guard, apply_onnx(scratch, graph, node, inputs, input_count, attrs, attr_count));
}

// ---- Control flow

// The copy shares names and origins with the original, so it holds that one's arena.
static const Graph *adopt_body(jit_graph *graph, const char *op, const jit_graph *body) {
    if (has_failed(graph) || graph_handle_can_be_held(body, &graph->graph->error)) return NULL;
    const char *fault = body == graph                                     ? "is the graph itself"
                        : graph->is_lent                                  ? "cannot be added by a pass"
                        : body->graph->registry != graph->graph->registry ? "belongs to another engine"
                        : !body->graph->results.count                     ? "has no outputs"
                        : graph->is_body ? "cannot be added to a graph that is a body already"
                                         : NULL;
    if (fault) return (void)FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "%s: a body %s", op, fault), NULL;
    ((jit_graph *)body)->is_body = true;
    arena_hold(graph->arena, body->arena);
    return graph_copy(graph->arena, body->graph);
}

static void read_loop_attrs(jit_graph *graph, const jit_attr *attrs, size_t count, Control *control) {
    if (count && !attrs) (void)FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "loop: attrs is NULL");
    for (size_t i = 0; attrs && i < count; i++) {
        const char *name = attrs[i].name ? attrs[i].name : "";
        bool is_count = attrs[i].kind == JIT_ATTR_INT && attrs[i].as.i >= 0 && attrs[i].as.i <= MAX_OPERATORS;
        if (is_count && !strcmp(name, "stacked"))
            control->stacked = (int)attrs[i].as.i;
        else if (is_count && !strcmp(name, "conditional"))
            control->conditional = attrs[i].as.i;
        else
            (void)FAIL_GRAPH(graph, JIT_ERR_ARGUMENT,
                             "loop: cannot take this '%s'; it takes stacked, a count, and conditional, 0 or 1", name);
    }
}

static jit_id add_control(Arena *scratch, jit_graph *graph, OpCode code, Control control, jit_id first,
                          const jit_id *operands, size_t operand_count) {
    const char *op = ops[code].name;
    ValueList inputs = {0};
    PUSH(scratch, &inputs, value_of(graph, first, op, code == OP_IF ? "condition" : "count"));
    Value **values = values_of(scratch, graph, op, operands, operand_count, false);
    if (!has_room(graph)) return JIT_NONE;
    for (size_t i = 0; i < operand_count; i++) PUSH(scratch, &inputs, values[i]);
    return publish_results(graph, graph_add_control(graph->graph, code, control, inputs.items, inputs.count));
}

jit_id jit_graph_if(jit_graph *graph, jit_id condition, const jit_graph *then, const jit_graph *otherwise,
                    const jit_id *operands, size_t operand_count) {
    if (has_failed(graph)) return JIT_NONE;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return fail_building(&guard, graph);
    Arena *scratch = guard_enter(&guard);
    Control control = {.bodies = {adopt_body(graph, "if", then)}};
    control.bodies[1] = adopt_body(graph, "if", otherwise);
    return finish_building(&guard, add_control(scratch, graph, OP_IF, control, condition, operands, operand_count));
}

jit_id jit_graph_loop(jit_graph *graph, jit_id count, const jit_graph *body, const jit_id *operands,
                      size_t operand_count, const jit_attr *attrs, size_t attr_count) {
    if (has_failed(graph)) return JIT_NONE;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return fail_building(&guard, graph);
    Arena *scratch = guard_enter(&guard);
    Control control = {.bodies = {adopt_body(graph, "loop", body)}};
    read_loop_attrs(graph, attrs, attr_count, &control);
    return finish_building(&guard, add_control(scratch, graph, OP_LOOP, control, count, operands, operand_count));
}

// ---- Gradients

static jit_id add_gradient(Arena *scratch, jit_graph *graph, jit_id y, const jit_id *variables, size_t count) {
    if (graph->is_lent) return FAIL_GRAPH(graph, JIT_ERR_ARGUMENT, "gradient: it cannot be added by a pass");
    Value *result = value_of(graph, y, "gradient", "y");
    Value **values = values_of(scratch, graph, "gradient", variables, count, false);
    if (!has_room(graph)) return JIT_NONE;
    return publish_results(graph, graph_add_gradient(graph->graph, result, (ValueList){values, (int)count, 0}));
}

jit_id jit_graph_gradient(jit_graph *graph, jit_id y, const jit_id *variables, size_t variable_count) {
    if (has_failed(graph)) return JIT_NONE;
    Guard guard;
    if (setjmp(guard.out_of_memory)) return fail_building(&guard, graph);
    Arena *scratch = guard_enter(&guard);
    return finish_building(&guard, add_gradient(scratch, graph, y, variables, variable_count));
}
