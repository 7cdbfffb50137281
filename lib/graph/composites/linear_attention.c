// Linear attention keeps a matrix S of [key size, value size] for each head, in place of all keys and values. A token
//
//     decays it          S = e^decay S           unless the rule is linear or delta
//     corrects v         v = beta (v - S' k)     unless the rule is linear or gated
//     writes to it       S = S + k v'
//     and reads it       y = scale S' q
//
// Several query heads may read one state, or several states may share a query and a key.
#include "lib/graph/composites/looping.h"

enum { QUERY, KEY, VALUE, STATE, FIRST_GATE };

static bool decays(const Node *node) { return strstr(node_attr(node, "update_rule")->string, "gated"); }
static bool corrects(const Node *node) { return strstr(node_attr(node, "update_rule")->string, "delta"); }

typedef struct {
    int64_t queries, keys, states, outputs;
} Heads;

static Heads heads_of(const Node *node) {
    Heads heads = {int_attr(node, "q_num_heads"), int_attr(node, "kv_num_heads"), int_attr(node, "v_num_heads"), 0};
    if (!heads.states) heads.states = heads.keys;
    heads.outputs = max64(heads.queries, heads.states);
    return heads;
}

static Dim head_size(const Node *node, int operand, int64_t heads) {
    Dim packed = input_type(node, operand)->dim[2];
    return dim_is_known(packed) ? dim_div(packed, heads) : dim_of(JIT_DYNAMIC);
}

// Whether an operand's last axis is as wide as the heads need.
static bool has_its_width(const Node *node, int operand, Heads heads) {
    Dim width = input_type(node, operand)->dim[2], key_size = head_size(node, KEY, heads.keys);
    if (operand == QUERY) return may_be_equal(width, dim_times(key_size, dim_of(heads.queries)));
    if (operand < STATE) return !dim_equal(width, 0) && may_divide(width, operand == KEY ? heads.keys : heads.states);
    Dim other = operand == FIRST_GATE && decays(node) ? dim_times(key_size, dim_of(heads.states)) : dim_of(1);
    return may_be_equal(width, dim_of(heads.states)) || may_be_equal(width, other);
}

jit_status infer_linear_attention(Node *node) {
    const Type *q = input_type(node, QUERY), *state = input_type(node, STATE);
    TRY(check_same_dtypes(node, QUERY, STATE));
    for (int i = STATE; i < node->operand_count; i++) TRY(check_dtype(node, i, FLOATS));
    if (node->operand_count != FIRST_GATE + decays(node) + corrects(node))
        return fail_at(node, JIT_ERR_ARGUMENT, "this update_rule takes %s decay and %s beta", decays(node) ? "a" : "no",
                       corrects(node) ? "a" : "no");
    if (has_late_attr(node)) return fail_at(node, JIT_ERR_ARGUMENT, "its attributes must be constants");
    Heads heads = heads_of(node);
    if (heads.queries < 1 || heads.keys < 1 || heads.states < 1 || heads.outputs % heads.keys ||
        min64(heads.queries, heads.states) != heads.keys)
        return fail_at(node, JIT_ERR_ARGUMENT,
                       "one of q_num_heads and v_num_heads must equal kv_num_heads, and the other be a multiple of it");
    Value *outputs = node_make_outputs(node, 2 + (int)int_attr(node, "all_states"));
    for (int i = 0; i < node->output_count; i++) outputs[i].type = unknown_type(i ? state->dtype : q->dtype, 3 + i);
    if (shape_must_wait(node)) return JIT_OK;
    for (int i = 0; i < node->operand_count; i++) {
        const Type *type = input_type(node, i);
        if (i != STATE && (type->rank != 3 || !may_be_equal(type->dim[0], q->dim[0]) ||
                           !may_be_equal(type->dim[1], q->dim[1]) || !has_its_width(node, i, heads)))
            return fail_at(node, JIT_ERR_SHAPE, "operand %d, %s, is not [batch, length, heads * size] for these heads",
                           i + 1, show(type).text);
    }
    Dim key_size = head_size(node, KEY, heads.keys), value_size = head_size(node, VALUE, heads.states);
    Type shapes[] = {SHAPE(q->dim[0], q->dim[1], dim_times(value_size, dim_of(heads.outputs))),
                     SHAPE(q->dim[0], dim_of(heads.states), key_size, value_size),
                     SHAPE(q->dim[0], q->dim[1], dim_of(heads.states), key_size, value_size)};
    for (int i = 0; i < node->output_count; i++) memcpy(outputs[i].type.dim, shapes[i].dim, sizeof shapes[i].dim);
    if (!state->rank || type_may_equal(state, &outputs[1].type)) return JIT_OK;
    return fail_on_shapes(node, "the state does not fit the heads", state, &outputs[1].type);
}

// This turn's token of an operand, as [batch, key heads, states for each, queries for each, key size, value size].
static Value *token(Looping *loop, Value *x, int64_t keys, int64_t states, int64_t queries, bool is_along_values) {
    Value *row = loop_row(loop, with_axis_moved(x, 1, 0));
    if (!row) return NULL;
    Type shape = SHAPE(row->type.dim[0], dim_of(keys), dim_of(states), dim_of(queries), dim_of(1), dim_of(1));
    shape.dim[4 + is_along_values] = dim_div(row->type.dim[1], keys * states * queries);
    return with_shape(row, &shape);
}

static Value *read_state(Value *state, Value *key) { return with_new_axes(contracted(state, key, bit(4)), 4, 1); }

void expand_linear_attention(const Node *node, Value **results) {
    Graph *graph = node->graph;
    const Type *output = &node->outputs->type, *last = &node->outputs[1].type;
    if (type_is_empty(output)) {
        results[1] = broadcast(node_input(node, STATE), last);
        for (int i = 0; i < node->output_count; i += 2)
            results[i] = broadcast(graph_number(graph, node->outputs[i].type.dtype, 0), &node->outputs[i].type);
        return;
    }
    Heads heads = heads_of(node);
    int64_t keys = heads.keys, states = heads.states / keys;
    Value *x[FIRST_GATE + 2] = {0};
    for (int i = 0; i < node->operand_count; i++)
        x[i] = as_dtype(node_input(node, i), output->dtype == JIT_F64 ? JIT_F64 : JIT_F32);
    Value *scale = node_attr(node, "scale")->kind ? number_like(x[QUERY], real_attr(node, "scale"))
                                                  : DO(RSQRT, size_like(x[QUERY], last->dim[2]));
    Looping loop = looping_begin_for(graph, output->dim[1]);
    Value *state = with_new_axes(with_axis_split(broadcast(x[STATE], last), 1, keys), 3, 1);
    state = loop_input(&loop, state);
    Value *k = token(&loop, x[KEY], keys, 1, 1, false), *v = token(&loop, x[VALUE], keys, states, 1, true);
    if (decays(node)) state = times(state, token(&loop, DO(EXP, x[FIRST_GATE]), keys, states, 1, false));
    if (corrects(node)) {
        int gate = node->operand_count - 1;
        bool is_shared = dim_equal(input_type(node, gate)->dim[2], 1);
        v = minus(v, read_state(state, k));
        v = times(v, token(&loop, x[gate], is_shared ? 1 : keys, is_shared ? 1 : states, 1, false));
    }
    state = plus(state, times(k, v));
    Value *y = read_state(state, token(&loop, x[QUERY], keys, 1, heads.queries / keys, false));
    Value *ends[] = {state, y, state};
    looping_end(&loop, ends, 1, node->output_count - 1);
    Value *ordered[] = {times(ends[1], scale), ends[0], ends[2]};
    for (int i = 0; i < COUNT_OF(ordered) && i < node->output_count; i++) {
        const Type *type = &node->outputs[i].type;
        results[i] = as_dtype(with_shape(i == 1 ? ordered[i] : with_axis_moved(ordered[i], 0, 1), type), type->dtype);
    }
}
