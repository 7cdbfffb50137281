// rnn, gru and lstm, as ONNX defines them. The input's product is taken for all steps at once, and a loop adds the
// state's. A backward pass is a forward one over the flipped sequence.
#include "lib/graph/composites/looping.h"

#include <math.h>

enum { INPUT, INPUT_WEIGHTS, STATE_WEIGHTS, BIAS, FIRST_STATE };
enum { MOST_ACTIVATIONS = 6 };

static int gate_count(const Node *node) { return node_is(node, OP_LSTM) ? 4 : node_is(node, OP_GRU) ? 3 : 1; }
static int state_count(const Node *node) { return node_is(node, OP_LSTM) ? 2 : 1; }
static int activation_count(const Node *node) { return node_is(node, OP_LSTM) ? 3 : node_is(node, OP_GRU) ? 2 : 1; }
static int direction_count(const Node *node) { return attr_is(node, "direction", "bidirectional") ? 2 : 1; }

// The operands after the states are told apart by their dtypes. -1 if there is none of these.
static int optional_operand(const Node *node, DtypeSet dtypes) {
    for (int i = FIRST_STATE + state_count(node); i < node->operand_count; i++)
        if (dtype_in(input_type(node, i)->dtype, dtypes)) return i;
    return -1;
}

// ---- Activations

typedef struct {
    const char *name;
    OpCode code; // OP_IDENTITY and OP_TANH with two parameters are the affine and the scaled ones
    int parameters;
    double alpha, beta; // NAN where there is no default
} Activation;

static const Activation activations[] = {
    {"Sigmoid", OP_SIGMOID, 0, 0, 0},
    {"Tanh", OP_TANH, 0, 0, 0},
    {"Relu", OP_RELU, 0, 0, 0},
    {"Softsign", OP_SOFTSIGN, 0, 0, 0},
    {"Softplus", OP_SOFTPLUS, 0, 0, 0},
    {"LeakyRelu", OP_LEAKY_RELU, 1, 0.01, 0},
    {"ThresholdedRelu", OP_THRESHOLDED_RELU, 1, 1, 0},
    {"Elu", OP_ELU, 1, 1, 0},
    {"HardSigmoid", OP_HARDSIGMOID, 2, 0.2, 0.5},
    {"Affine", OP_IDENTITY, 2, 1, 0},
    {"ScaledTanh", OP_TANH, 2, NAN, NAN},
};

static const Activation *activation_named(const char *name, size_t length) {
    for (const Activation *known = activations; known < activations + COUNT_OF(activations); known++)
        if (strlen(known->name) == length && !strncasecmp(known->name, name, length)) return known;
    return NULL;
}

// Fills in those of all directions. Each takes as many of the listed alphas and betas as it has parameters.
static jit_status read_activations(const Node *node, Activation *chosen) {
    const Attr *names = node_attr(node, "activations"), *alphas = node_attr(node, "activation_alpha"),
               *betas = node_attr(node, "activation_beta");
    int each = activation_count(node), wanted = each * direction_count(node), count = 0, alpha = 0, beta = 0;
    for (int i = 0; i < wanted; i++) chosen[i] = activations[each == 1 || i % each];
    for (const char *name = names->kind ? names->string : NULL; name; count++) {
        size_t length = strcspn(name, ",");
        const Activation *known = activation_named(name, length);
        if (!known) return fail_at(node, JIT_ERR_UNSUPPORTED, "unknown activation '%.*s'", (int)length, name);
        Activation own = *known;
        if (own.parameters > 0 && alpha < alphas->count) own.alpha = alphas->floats[alpha++];
        if (own.parameters > 1 && beta < betas->count) own.beta = betas->floats[beta++];
        if (isnan(own.alpha + own.beta))
            return fail_at(node, JIT_ERR_ARGUMENT, "%s needs an alpha and a beta", own.name);
        if (count < wanted) chosen[count] = own;
        name = name[length] ? name + length + 1 : NULL;
    }
    bool is_rnn_default = each == 1 && count == 2; // ONNX's default lists two, whatever the direction
    if (count && count != wanted && !is_rnn_default)
        return fail_at(node, JIT_ERR_ARGUMENT, "it takes %d activations, not %d", wanted, count);
    if (alpha < alphas->count || beta < betas->count)
        return fail_at(node, JIT_ERR_ARGUMENT, "there are more alphas or betas than the activations take");
    return JIT_OK;
}

static Value *activated(const Activation *f, Value *x) {
    if (f->code == OP_IDENTITY) return shifted(scaled(x, f->alpha), f->beta);
    if (f->code == OP_TANH && f->parameters) return scaled(DO(TANH, scaled(x, f->beta)), f->alpha);
    const AttrSpec *specs = ops[f->code].attrs;
    Attr attrs[2];
    for (int i = 0; i < f->parameters; i++) attrs[i] = FLOAT_ATTR(specs[i].name, i ? f->beta : f->alpha);
    return formula_apply(f->code, VALUES(x), attrs, f->parameters);
}

// ---- Inference

static jit_status check_shape(const Node *node, int operand, const char *role, Type wanted) {
    if (operand < 0) return JIT_OK;
    const Type *given = input_type(node, operand);
    wanted.dtype = given->dtype;
    bool fills = operand >= BIAS && given->rank == 0;
    for (int axis = 0; axis < wanted.rank; axis++)
        if (!dim_is_known(wanted.dim[axis])) wanted.dim[axis] = dim_of(JIT_DYNAMIC);
    if (fills || type_may_equal(given, &wanted)) return JIT_OK;
    return fail_at(node, JIT_ERR_SHAPE, "%s must be %s, not %s", role, show(&wanted).text, show(given).text);
}

static jit_status check_operands(const Node *node) {
    int required = FIRST_STATE + state_count(node), peepholes = optional_operand(node, FLOATS);
    TRY(check_same_dtypes(node, 0, required));
    if (has_late_attr(node)) return fail_at(node, JIT_ERR_ARGUMENT, "its attributes must be constants");
    if (node_attr(node, "clip")->kind && !(real_attr(node, "clip") > 0))
        return fail_at(node, JIT_ERR_ARGUMENT, "clip must be positive");
    bool has_peepholes =
        peepholes >= 0 && node_is(node, OP_LSTM) && input_type(node, peepholes)->dtype == input_type(node, 0)->dtype;
    if (node->operand_count != required + has_peepholes + (optional_operand(node, SIGNED_INTEGERS) >= 0))
        return fail_at(node, JIT_ERR_DTYPE, "after the states come only lengths, which are signed integers%s",
                       node_is(node, OP_LSTM) ? ", and peepholes in the dtype of x" : "");
    for (int i = INPUT; i <= STATE_WEIGHTS; i++)
        if (input_type(node, i)->rank >= 0 && input_type(node, i)->rank != 3)
            return fail_at(node, JIT_ERR_SHAPE, "operand %d must have rank 3, but is %s", i + 1,
                           show(input_type(node, i)).text);
    return read_activations(node, (Activation[MOST_ACTIVATIONS]){{0}});
}

static Dim dim_of_operand(const Node *node, int operand, int axis) {
    return input_type(node, operand)->rank < 0 ? dim_of(JIT_DYNAMIC) : input_type(node, operand)->dim[axis];
}

jit_status infer_recurrence(Node *node) {
    TRY(check_operands(node));
    bool batch_first = int_attr(node, "batch_first");
    Dim steps = dim_of_operand(node, INPUT, batch_first), batch = dim_of_operand(node, INPUT, !batch_first);
    Dim directions = dim_of(direction_count(node)), hidden = dim_of_operand(node, STATE_WEIGHTS, 2);
    if (node_attr(node, "hidden_size")->kind) hidden = dim_of(int_attr(node, "hidden_size"));
    if (node_attr(node, "hidden_size")->kind && dim_less(hidden, 1))
        return fail_at(node, JIT_ERR_ARGUMENT, "hidden_size must be positive");
    Dim gates = dim_times(hidden, dim_of(gate_count(node)));
    Type state = batch_first ? SHAPE(batch, directions, hidden) : SHAPE(directions, batch, hidden);
    TRY(check_shape(node, INPUT_WEIGHTS, "w", SHAPE(directions, gates, dim_of_operand(node, INPUT, 2))));
    TRY(check_shape(node, STATE_WEIGHTS, "r", SHAPE(directions, gates, hidden)));
    TRY(check_shape(node, BIAS, "the bias", SHAPE(directions, dim_times(gates, dim_of(2)))));
    TRY(check_shape(node, optional_operand(node, INTEGERS), "the lengths", SHAPE(batch)));
    TRY(check_shape(node, optional_operand(node, FLOATS), "the peepholes",
                    SHAPE(directions, dim_times(hidden, dim_of(3)))));
    Value *outputs = node_make_outputs(node, 1 + state_count(node));
    outputs->type = batch_first ? SHAPE(batch, steps, directions, hidden) : SHAPE(steps, directions, batch, hidden);
    for (int i = 0; i < state_count(node); i++) {
        TRY(check_shape(node, FIRST_STATE + i, "an initial state", state));
        outputs[1 + i].type = state;
    }
    for (int i = 0; i < node->output_count; i++) outputs[i].type.dtype = input_type(node, INPUT)->dtype;
    return JIT_OK;
}

// ---- One step

// The loop of one direction, while it is built.
typedef struct {
    const Node *node;
    const Activation *f;
    int direction;
    Dim steps, batch, hidden;
    Looping loop;
} Recurrence;

static bool runs_backward(const Recurrence *r) { return r->direction || attr_is(r->node, "direction", "reverse"); }
static Value *in_order(const Recurrence *r, Value *x) {
    return runs_backward(r) ? DO_WITH(FLIP, x, INT_ATTR("axis", 0)) : x;
}

// This direction's part of an operand, as a matrix.
static Value *own_part(const Recurrence *r, int operand, int axis, Type shape) {
    Value *x = widened(node_input(r->node, operand));
    return x && !x->type.rank ? broadcast(x, &shape) : with_shape(sliced(x, axis, r->direction, 1, 1), &shape);
}

static Value *blocks(const Recurrence *r, Value *x, int first, int count) {
    return sliced(x, 1, dim_mul(r->hidden, first), dim_mul(r->hidden, count), 1);
}
static Value *block(const Recurrence *r, Value *x, int index) { return blocks(r, x, index, 1); }

static Value *gate(const Recurrence *r, int activation, Value *x) {
    double clip = node_attr(r->node, "clip")->kind ? real_attr(r->node, "clip") : 0;
    return activated(&r->f[activation], clip > 0 ? clipped(x, -clip, clip) : x);
}

// The gates are in the order i, o, f, c, and the peepholes i, o, f.
static void lstm_step(Recurrence *r, Value *sums, Value **states) {
    int operand = optional_operand(r->node, FLOATS);
    Value *p =
        operand < 0 ? NULL : loop_input(&r->loop, own_part(r, operand, 0, SHAPE(dim_of(1), dim_mul(r->hidden, 3))));
    Value *i = block(r, sums, 0), *o = block(r, sums, 1), *f = block(r, sums, 2), *c = states[1];
    if (p) i = plus(i, times(block(r, p, 0), c));
    if (p) f = plus(f, times(block(r, p, 2), c));
    i = gate(r, 0, i);
    Value *kept = times(int_attr(r->node, "input_forget") ? one_minus(i) : gate(r, 0, f), c);
    states[1] = c = plus(kept, times(i, gate(r, 1, block(r, sums, 3))));
    o = gate(r, 0, p ? plus(o, times(block(r, p, 1), c)) : o);
    states[0] = times(o, activated(&r->f[2], c));
}

// The gates are in the order z, r, h. `x` has the input's bias, and `bias` is the state's.
static Value *gru_step(Recurrence *r, Value *x, Value *weights, Value *bias, Value *h) {
    bool is_linear = int_attr(r->node, "linear_before_reset");
    int first_product = is_linear ? 3 : 2;
    Value *sums = DO(MATMUL, h, loop_input(&r->loop, blocks(r, weights, 0, first_product)));
    bias = loop_input(&r->loop, bias);
    sums = plus(sums, blocks(r, bias, 0, first_product));
    Value *gates[2], *recalled;
    for (int i = 0; i < 2; i++) {
        Value *given = block(r, x, i);
        gates[i] = gate(r, 0, plus(given, block(r, sums, i)));
    }
    if (is_linear) {
        recalled = times(gates[1], block(r, sums, 2));
    } else {
        Value *reset = times(gates[1], h);
        recalled = DO(MATMUL, reset, loop_input(&r->loop, block(r, weights, 2)));
        recalled = plus(recalled, block(r, bias, 2));
    }
    Value *candidate = gate(r, 1, plus(block(r, x, 2), recalled)), *fresh = times(one_minus(gates[0]), candidate);
    return plus(fresh, times(gates[0], h));
}

static void step(Recurrence *r, Value *x, Value **states) {
    int count = gate_count(r->node);
    Dim gates = dim_mul(r->hidden, count);
    Value *bias = own_part(r, BIAS, 0, SHAPE(dim_of(1), dim_mul(gates, 2))), *own_bias = blocks(r, bias, 0, count);
    Value *state_bias = blocks(r, bias, count, count);
    if (!node_is(r->node, OP_GRU)) own_bias = plus(own_bias, state_bias);
    Value *w = with_axis_moved(own_part(r, INPUT_WEIGHTS, 0, SHAPE(gates, input_type(r->node, INPUT)->dim[2])), 0, 1);
    Value *weights = with_axis_moved(own_part(r, STATE_WEIGHTS, 0, SHAPE(gates, r->hidden)), 0, 1);
    x = loop_row(&r->loop, plus(DO(MATMUL, in_order(r, x), w), own_bias));
    if (node_is(r->node, OP_GRU)) {
        states[0] = gru_step(r, x, weights, state_bias, states[0]);
        return;
    }
    Value *sums = plus(x, DO(MATMUL, states[0], loop_input(&r->loop, weights)));
    if (node_is(r->node, OP_LSTM))
        lstm_step(r, sums, states);
    else
        states[0] = gate(r, 0, sums);
}

// ---- The sequence

// Fills `results` with the last states, and then the hidden states of all steps. Past its length, an entry of the batch
// keeps its state and gives zeros.
static void run_direction(Recurrence *r, Value *x, Value *lengths, Value **results) {
    Graph *graph = r->node->graph;
    int count = state_count(r->node);
    Value *before[2] = {0};
    for (int i = 0; i < count; i++) {
        Value *initial =
            own_part(r, FIRST_STATE + i, (int)int_attr(r->node, "batch_first"), SHAPE(r->batch, r->hidden));
        results[i] = before[i] = loop_input(&r->loop, initial);
    }
    if (graph->error.status) return;
    step(r, x, results);
    results[count] = results[0];
    if (lengths) {
        Value *is_live = loop_row(&r->loop, in_order(r, DO(LESS, positions(graph, 3, 0, r->steps), lengths)));
        results[count] = DO(WHERE, is_live, results[0], number_like(results[0], 0));
        for (int i = 0; i < count; i++) results[i] = DO(WHERE, is_live, results[i], before[i]);
    }
    looping_end(&r->loop, results, count, 1);
    if (graph->error.status) return;
    results[count] = in_order(r, results[count]);
    Value *has_steps = lengths ? DO(GREATER, lengths, number_like(lengths, 0)) : NULL; // or else no last state
    for (int i = 0; lengths && i < count; i++)
        results[i] = DO(WHERE, has_steps, results[i], number_like(results[i], 0));
}

void expand_recurrence(const Node *node, Value **results) {
    Graph *graph = node->graph;
    Activation chosen[MOST_ACTIVATIONS] = {0};
    read_activations(node, chosen);
    int batch_first = (int)int_attr(node, "batch_first"), count = state_count(node), directions = direction_count(node);
    if (type_is_empty(&node->outputs->type)) {
        for (int i = 0; i < node->output_count; i++)
            results[i] = i ? broadcast(node_input(node, FIRST_STATE + i - 1), &node->outputs[i].type) : zeros_for(node);
        return;
    }
    Value *x = with_axis_moved(wide_operand(node), batch_first, 0), *lengths = NULL, *parts[3][2] = {0};
    const Type *input = input_type(node, INPUT);
    int operand = optional_operand(node, INTEGERS);
    if (operand >= 0) lengths = as_dtype(node_input(node, operand), JIT_I64);
    if (lengths) lengths = with_new_axes(lengths, lengths->type.rank, 1);
    for (int direction = 0; direction < directions && !graph->error.status; direction++) {
        Recurrence r = {node,
                        chosen + direction * activation_count(node),
                        direction,
                        input->dim[batch_first],
                        input->dim[!batch_first],
                        input_type(node, STATE_WEIGHTS)->dim[2],
                        looping_begin_for(graph, input->dim[batch_first])};
        Value *own[3] = {0};
        run_direction(&r, x, lengths, own);
        if (graph->error.status) return;
        parts[0][direction] = with_new_axes(own[count], 1, 1);
        for (int i = 0; i < count; i++) parts[1 + i][direction] = with_new_axes(own[i], 0, 1);
    }
    for (int i = 0; i <= count; i++) {
        Value *whole = joined(parts[i], directions, !i);
        results[i] = rounded_for(node, batch_first ? with_axis_moved(whole, i ? 1 : 2, 0) : whole);
    }
}
