// Makes the taps along one axis of a convolution into output channels: it multiplies first, and shifts afterwards.
//
//     y[p] = sum over t of z[p + t, t],   where z[q, t] = sum over channels of x[q] w[t]
//
// The products are the same, but z has many more columns than y. So a convolution with 3 outputs, as at the end of a
// network that makes images, fills the lanes. A transposed one becomes one product instead of one for each phase of its
// stride. z is a convolution again, whose other axes may follow.
#include "jit/passes/passes.h"
#include "jit/passes/rule_parts.h"
#include "lib/graph/composites/sliding.h"

// Numerical rules, since they change the order of the sums. None looks at the batch.
enum {
    FEW_OUTPUTS = 4,  // up to here, a direct product would copy the windows
    FULL_PANEL = 16,  // with fewer outputs, lanes are idle
    LEAST_DEPTH = 16, // of the sums that make z, or adding it up would take longer
    MANY_PHASES = 4,
    MOST_OVERLAP = 4, // of a kernel with many phases: z is that many times the size of y
    MOST_TERMS = 32,  // a limit on code size
    NO_AXIS = -1,
};

static bool is_transposed(const Node *conv) { return node_is(conv, OP_CONV_TRANSPOSE); }

// Between the elements of an axis that has only one, any stride is right.
static Sliding sliding_of(const Node *conv) {
    Sliding sliding;
    if (!is_transposed(conv)) {
        slide_over_input(conv, sizes_of(input_type(conv, 1)).at + 2, false, &sliding);
        return sliding;
    }
    spread_over_output(conv, &sliding);
    for (int i = 0; i < sliding.rank; i++)
        if (size_at(input_type(conv, 0), 2 + i) == 1) sliding.axis[i].stride = sliding.axis[i].taps;
    return sliding;
}

static int64_t terms_of(const SlidingAxis *axis) { return ceil_div(axis->taps, axis->stride); }

static bool gains(const Node *conv, const SlidingAxis *axis) {
    if (axis->taps == 1 || terms_of(axis) > MOST_TERMS || (is_transposed(conv) ? axis->dilation : axis->stride) > 1)
        return false;
    int64_t outputs = size_at(&conv->outputs->type, 1);
    int64_t depth = type_elements(input_type(conv, 1)) / outputs / axis->taps;
    bool is_compact = outputs < FULL_PANEL && outputs * axis->taps <= 2 * depth; // z is not much larger than x
    if ((outputs <= FEW_OUTPUTS || is_compact) && depth >= LEAST_DEPTH && axis->count > axis->taps)
        return outputs > 1 || axis->stride > 1; // a lone output is a sum along the channels, which fills the lanes
    bool may_overlap = axis->stride >= MANY_PHASES && depth >= MOST_OVERLAP * LEAST_DEPTH;
    return is_transposed(conv) && terms_of(axis) <= (may_overlap ? MOST_OVERLAP : 1);
}

static int axis_that_gains(const Node *conv, const Sliding *sliding) {
    int index = sliding->rank - 1;
    while (index != NO_AXIS && !gains(conv, &sliding->axis[index])) index--;
    return index;
}

static Verdict verify(const Match *match) {
    const Node *conv = match->root->producer;
    if (!is_static(match->root)) return REFUSE("a shape is not known yet");
    if (int_attr(conv, "groups") != 1) return REFUSE("it has groups");
    if (type_is_empty(input_type(conv, 0)) || type_is_empty(input_type(conv, 1))) return REFUSE("it sums nothing");
    Sliding sliding = sliding_of(conv);
    return ACCEPT_IF(axis_that_gains(conv, &sliding) != NO_AXIS, "it fills the lanes as it is");
}

static Value *padded(Value *x, int axis, int64_t before, int64_t after) {
    if (!before && !after) return x;
    return DO_WITH(PAD, x, INTS_ATTR("pads", ((int64_t[]){before, after}), 2), INT_ATTR("axes", axis));
}

// The weight with one tap along the axis, and [taps, outputs] for its outputs.
static Value *with_taps_as_outputs(const Node *conv, int index) {
    int outputs = is_transposed(conv);
    Type shape = *input_type(conv, 1);
    shape.dim[outputs] = dim_times(shape.dim[outputs], shape.dim[2 + index]);
    shape.dim[2 + index] = dim_of(1);
    return widened(with_shape(with_axis_moved(node_input(conv, 1), 2 + index, outputs), &shape));
}

// z, as [batch, positions..., taps, outputs]. Along the axis it has a position for each element of the padded input.
static Value *products(const Node *conv, Sliding sliding, int index) {
    SlidingAxis *own = &sliding.axis[index];
    Value *x = wide_operand(conv);
    int64_t taps = own->taps, strides[MAX_SPATIAL], dilations[MAX_SPATIAL], pads[2 * MAX_SPATIAL], extra[MAX_SPATIAL];
    if (is_transposed(conv)) {
        x = channels_first(padded(channels_last(x), 1 + index, terms_of(own) - 1, terms_of(own) - 1));
        *own = (SlidingAxis){.count = x ? size_at(&x->type, 2 + index) : 0};
    }
    own->taps = own->stride = own->dilation = 1;
    for (int i = 0; x && i < sliding.rank; i++) {
        const SlidingAxis *axis = &sliding.axis[i];
        int64_t full = (size_at(&x->type, 2 + i) - 1) * axis->stride + span_of(axis);
        int64_t after = is_transposed(conv) ? full - axis->before - axis->count : axis->after;
        strides[i] = axis->stride, dilations[i] = axis->dilation;
        pads[i] = axis->before, pads[sliding.rank + i] = max64(after, 0), extra[i] = max64(-after, 0);
    }
    Attr last =
        is_transposed(conv) ? INTS_ATTR("output_padding", extra, sliding.rank) : *node_attr(conv, "padding_mode");
    Value *z = formula_apply(conv->op->code, VALUES(x, with_taps_as_outputs(conv, index)),
                             ATTRS(INTS_ATTR("strides", strides, sliding.rank),
                                   INTS_ATTR("dilations", dilations, sliding.rank),
                                   INTS_ATTR("pads", pads, 2 * sliding.rank), last));
    return with_axis_split(channels_last(z), 1 + sliding.rank, taps);
}

static Value *summed_taps(Value *z, const SlidingAxis *axis, int index) {
    int taps = z->type.rank - 2;
    Value *sum = NULL;
    for (int64_t tap = 0; tap < axis->taps; tap++) {
        Value *term = sliced(sliced(z, taps, tap, 1, 1), 1 + index, tap * axis->dilation, axis->count, 1);
        sum = tap ? plus(sum, term) : term;
    }
    return sum;
}

// Output q * stride + r gets tap j * stride + r from input q - j.
static Value *overlapped_taps(Value *z, const SlidingAxis *axis, int index) {
    int taps = z->type.rank - 2;
    int64_t terms = terms_of(axis), count = size_at(&z->type, 1 + index) - terms + 1;
    Value *sum = NULL;
    for (int64_t j = 0; j < terms; j++) {
        int64_t phases = min64(axis->stride, axis->taps - j * axis->stride);
        Value *term = sliced(sliced(z, taps, j * axis->stride, phases, 1), 1 + index, terms - 1 - j, count, 1);
        term = padded(term, taps, 0, axis->stride - phases);
        sum = j ? plus(sum, term) : term;
    }
    Type merged = z->type;
    merged.dim[1 + index] = dim_of(count * axis->stride);
    merged.dim[taps] = dim_of(1);
    sum = with_shape(with_axis_moved(sum, taps, 2 + index), &merged);
    sum = padded(sum, 1 + index, 0, max64(axis->before + axis->count - count * axis->stride, 0));
    return sliced(sum, 1 + index, axis->before, axis->count, 1);
}

static Value *rewrite(const Match *match) {
    const Node *conv = match->root->producer;
    Sliding sliding = sliding_of(conv);
    int index = axis_that_gains(conv, &sliding);
    Value *z = products(conv, sliding, index);
    if (!z) return NULL;
    Value *sums = (is_transposed(conv) ? overlapped_taps : summed_taps)(z, &sliding.axis[index], index);
    return finish_convolution(conv, DO_WITH(SQUEEZE, sums, INT_ATTR("axis", -2)));
}

static const Rule all[] = {
    {.name = "taps-as-outputs", .pattern = MADE_BY(OP_CONV), .verify = verify, .rewrite = rewrite},
    {.name = "transposed-taps-as-outputs", .pattern = MADE_BY(OP_CONV_TRANSPOSE), .verify = verify, .rewrite = rewrite},
};
static const RuleSet rules = {all, COUNT_OF(all)};

const Pass taps_pass = REWRITE_PASS("taps", &rules);
