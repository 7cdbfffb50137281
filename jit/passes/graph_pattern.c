#include "jit/passes/graph_pattern.h"

#include "lib/graph/operands.h"

static bool fits_parameter(const Value *value, const void *model) {
    const Type *type = &value->type, *declared = &((const Value *)model)->type;
    if (type->dtype != declared->dtype || (declared->rank >= 0 && type->rank != declared->rank)) return false;
    for (int axis = 0; axis < declared->rank; axis++)
        if (declared->dim[axis] >= 0 && declared->dim[axis] != type->dim[axis]) return false;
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
    if (a->kind != b->kind) return false;
    if (a->kind == ATTR_STRING) return !strcmp(a->string, b->string);
    if (a->kind != ATTR_INTS) return a->i == b->i || (rank && wrap_axis(a->i, rank) == wrap_axis(b->i, rank));
    for (int i = 0; i < a->count && a->count == b->count; i++)
        if (!equal_attrs(&INT_ATTR(NULL, a->ints[i]), &INT_ATTR(NULL, b->ints[i]), rank)) return false;
    return a->count == b->count;
}

static bool is_made_alike(const Value *value, const void *data) {
    const Value *model = data;
    const Node *node = value->producer;
    for (int i = 0; i < node->op->attr_count; i++)
        if (!equal_attrs(&node->attrs[i], &model->producer->attrs[i], rank_for_axes(node, &node->attrs[i])))
            return false;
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

static jit_status check_model(const Graph *model, jit_error *error) {
    int values = 0;
    EACH_NODE (node, model) {
        if (has_late_attr(node) || node_is(node, OP_EXECUTOR))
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
        for (const Value *value = node->outputs; value < node->outputs + node->output_count; value++) {
            if (node_is(node, OP_CONSTANT))
                by_id[value->id] = (Pattern){.op = node->op, .test_with = equals_constant, .data = value};
            else if (!node_is(node, OP_PARAMETER))
                by_id[value->id] = pattern_for(value, by_id, slot++);
        }
    *pattern = &by_id[node_input(model->results.items[0], 0)->id];
    return JIT_OK;
}

// Whether every axis that the model calls `name` matched one and the same size or named dim.
static bool named_dim_agrees(const Graph *model, const Match *match, int64_t name) {
    const int64_t *first = NULL;
    for (int i = 0; i < model->parameters.count; i++) {
        const Type *declared = &model->parameters.items[i]->outputs->type;
        for (int axis = 0; axis < declared->rank; axis++) {
            if (declared->dim[axis] != name) continue;
            const int64_t *dim = &match->at[i]->type.dim[axis];
            if (first && (*first != *dim || *dim == JIT_DYNAMIC)) return false;
            first = dim;
        }
    }
    return true;
}

bool named_dims_agree(const Graph *model, const Match *match) {
    for (int index = 0; index < model->dim_names.count; index++)
        if (!named_dim_agrees(model, match, JIT_DYNAMIC - 1 - index)) return false;
    return true;
}
