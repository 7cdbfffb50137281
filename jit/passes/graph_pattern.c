#include "jit/passes/graph_pattern.h"

#include "lib/graph/control.h"
#include "lib/graph/operands.h"

static bool fits_parameter(const Value *value, const void *model) {
    const Type *type = &value->type, *declared = &((const Value *)model)->type;
    if (type->dtype != declared->dtype || (declared->rank >= 0 && type->rank != declared->rank)) return false;
    for (int axis = 0; axis < declared->rank; axis++)
        if (size_at(declared, axis) >= 0 && size_at(declared, axis) != size_at(type, axis)) return false;
    return true;
}

static bool equals_constant(const Value *value, const void *model) {
    const Tensor *a = value_constant(value), *b = value_constant(model);
    if (!type_equal(&a->type, &b->type)) return false;
    return !type_elements(&a->type) || !memcmp(a->data, b->data, (size_t)type_bytes(&a->type));
}

// The rank that a negative "axis" counts back from, or 0 if that is unknown or is not the operand's.
static int rank_for_axes(const Node *node, const Attr *attr) {
    if (strcmp(attr->name, "axis") != 0 || !node->operand_count) return 0;
    int rank = input_type(node, 0)->rank, result_rank = node->outputs->type.rank;
    return result_rank >= 0 && result_rank <= rank ? rank : 0;
}

static bool equal_attrs(const Attr *a, const Attr *b, int rank) {
    if (b->kind == ATTR_LATE) return a->kind != ATTR_ABSENT; // the pattern captures it
    if (a->kind != b->kind) return false;
    if (a->kind == ATTR_STRING) return !strcmp(a->string, b->string);
    if (a->kind == ATTR_FLOATS)
        return a->count == b->count && (!a->count || !memcmp(a->ints, b->ints, (size_t)a->count * sizeof *a->floats));
    if (a->kind != ATTR_INTS) return a->i == b->i || (rank && wrap_axis(a->i, rank) == wrap_axis(b->i, rank));
    for (int i = 0; i < a->count && a->count == b->count; i++)
        if (!equal_attrs(&INT_ATTR(NULL, a->ints[i]), &INT_ATTR(NULL, b->ints[i]), rank)) return false;
    return a->count == b->count;
}

static bool is_made_alike(const Value *value, const void *data) {
    const Value *model = data;
    const Node *node = value->producer;
    for (int i = 0; i < node->op->attr_count; i++) {
        Attr attr = ask_for_attr(node, i);
        if (!equal_attrs(&attr, &model->producer->attrs[i], rank_for_axes(node, &attr))) return false;
    }
    return value_index(value) == value_index(model) && node->output_count == model->producer->output_count;
}

// Every operator is captured too, so one that the model reads twice is matched once.
static Pattern pattern_for(const Value *value, const Pattern *by_id, int slot) {
    const Node *node = value->producer;
    const Pattern **operands = NEW(node->graph->arena, const Pattern *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) operands[i] = &by_id[node_input(node, i)->id];
    return (Pattern){node->op,      operands,         node->operand_count, .test_with = is_made_alike,
                     .data = value, .captures = true, .slot = slot};
}

static bool computes_attribute(const Node *node) {
    for (int i = node->operand_count; i < node->input_count; i++)
        if (!node_is(node_input(node, i)->producer, OP_PARAMETER)) return true;
    return false;
}

bool captures_attribute(const Value *parameter) {
    EACH_USE (use, parameter)
        if (use - use->user->inputs >= use->user->operand_count) return true;
    return false;
}

static jit_status check_model(const Graph *model, jit_error *error) {
    int values = 0;
    EACH_NODE (node, model) {
        if (computes_attribute(node) || body_count(node))
            return fail_at_origin(error, node->origin, JIT_ERR_UNSUPPORTED,
                                  "a pattern cannot hold an executor or a computed attribute");
        if (!node_is(node, OP_CONSTANT)) values += node->output_count;
        if (node->output_count == 1 && !node->outputs->uses && !node_is(node, OP_CONSTANT))
            return fail(error, JIT_ERR_ARGUMENT, "the pattern does not use %s",
                        node->outputs->name ? node->outputs->name : node->op->name);
    }
    if (values > MAX_CAPTURES)
        return fail(error, JIT_ERR_LIMIT, "the pattern is past the limit of %d parameters and operators", MAX_CAPTURES);
    const Node *root = model->results.count == 1 ? node_input(model->results.items[0], 0)->producer : NULL;
    if (!root || root->op->fuses_as == STRUCTURAL || root->output_count != 1)
        return fail(error, JIT_ERR_ARGUMENT, "the pattern must return the one result of an operator");
    return JIT_OK;
}

jit_status pattern_from_graph(const Graph *model, const Pattern **pattern, jit_error *error) {
    TRY(check_model(model, error));
    Pattern *by_id = NEW(model->arena, Pattern, model->value_ids);
    int slot = 0;
    EACH (parameter, model->parameters) {
        const Value *value = (*parameter)->outputs;
        by_id[value->id] = (Pattern){.test_with = fits_parameter, .data = value, .captures = true, .slot = slot++};
    }
    EACH_NODE (node, model)
        for (const Value *value = node->outputs; value && value < node->outputs + node->output_count; value++) {
            if (node_is(node, OP_CONSTANT))
                by_id[value->id] = (Pattern){.op = node->op, .test_with = equals_constant, .data = value};
            else if (!node_is(node, OP_PARAMETER))
                by_id[value->id] = pattern_for(value, by_id, slot++);
        }
    *pattern = &by_id[node_input(model->results.items[0], 0)->id];
    return JIT_OK;
}

// The attribute as a constant for `parameter`, or NULL if it does not fit that type.
static Value *attribute_constant(Graph *graph, const Attr *attr, const Value *parameter) {
    const Type *declared = &parameter->type;
    bool is_list = attr->kind == ATTR_INTS || attr->kind == ATTR_FLOATS;
    bool is_float = attr->kind == ATTR_FLOAT || attr->kind == ATTR_FLOATS;
    int count = is_list ? attr->count : 1;
    if (is_float && declared->dtype != JIT_F64) return NULL;
    Type type = {.dtype = declared->dtype};
    if (is_list && (declared->rank != 0 || count != 1)) type = FIXED_TYPE(declared->dtype, count);
    Tensor tensor = tensor_create(graph->arena, &type);
    for (int i = 0; i < count; i++) {
        Scalar element = is_float ? (Scalar){.f = is_list ? attr->floats[i] : attr->f}
                                  : (Scalar){.i = is_list ? attr->ints[i] : attr->i};
        tensor_set(&tensor, i, scalar_convert(element, is_float ? JIT_F64 : JIT_I64, type.dtype));
    }
    Value *constant = graph_constant(graph, &tensor);
    return constant && fits_parameter(constant, parameter) ? constant : NULL;
}

// A parameter that appears in several places must find the same numbers in each.
static bool capture_attributes(Graph *graph, const Node *model_node, const Node *node, Value **arguments) {
    const NodeList *parameters = &model_node->graph->parameters;
    for (int i = 0; i < node->op->attr_count; i++) {
        if (model_node->attrs[i].kind != ATTR_LATE) continue;
        const Value *parameter = node_input(model_node, (int)model_node->attrs[i].i);
        int slot = 0;
        while (parameters->items[slot] != parameter->producer) slot++;
        Attr attr = ask_for_attr(node, i);
        Value *constant = attribute_constant(graph, &attr, parameter), *earlier = arguments[slot];
        if (!constant || (earlier && !(value_constant(earlier) && equals_constant(earlier, constant)))) return false;
        arguments[slot] = constant;
    }
    return true;
}

bool matched_arguments(Graph *graph, const Graph *model, const Match *match, Value **arguments) {
    int slot = 0;
    for (; slot < model->parameters.count; slot++) arguments[slot] = match->at[slot];
    EACH_NODE (node, model) {
        if (node_is(node, OP_CONSTANT) || node_is(node, OP_PARAMETER)) continue;
        for (int i = 0; i < node->output_count; i++, slot++)
            if (match->at[slot] && !capture_attributes(graph, node, match->at[slot]->producer, arguments)) return false;
    }
    return true;
}

// Whether every axis that the model calls `name` matched one and the same size or named dim.
static bool named_dim_agrees(const Graph *model, Value *const *arguments, int64_t name) {
    const Dim *first = NULL;
    for (int i = 0; i < model->parameters.count; i++) {
        const Type *declared = &model->parameters.items[i]->outputs->type;
        for (int axis = 0; axis < declared->rank; axis++) {
            if (size_at(declared, axis) != name) continue;
            const Dim *dim = &arguments[i]->type.dim[axis];
            if (first && (!dim_equal(*first, *dim) || dim_equal(*dim, JIT_DYNAMIC))) return false;
            first = dim;
        }
    }
    return true;
}

bool named_dims_agree(const Graph *model, Value *const *arguments) {
    for (int index = 0; index < model->dim_names.count; index++)
        if (!named_dim_agrees(model, arguments, JIT_DYNAMIC - 1 - index)) return false;
    return true;
}
