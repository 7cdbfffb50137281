// Transposed convolution. Input i adds, through tap k, to output i * stride + k * dilation - before.
//
// The outputs q * stride + r of one phase r all get the same taps, from inputs at the same distances from q. So each
// phase is an ordinary convolution, and no zeros are put between the inputs and multiplied.
#include "lib/graph/composites/sliding.h"

#include <inttypes.h>

enum { MAX_STRIDE = 1 << 16 }; // each phase is an operand of a concat

// The padding crops the full result. An output that is asked to be larger than that grows at its end.
static jit_status size_axis(const Node *node, int index, SlidingAxis *axis) {
    int64_t size = size_at(input_type(node, 0), 2 + index);
    axis->count =
        per_axis(node, "output_shape", index, pads_to_same(node) ? size_times(size, axis->stride) : JIT_DYNAMIC);
    if (axis->stride > MAX_STRIDE)
        return fail_at(node, JIT_ERR_LIMIT, "a stride of %" PRId64 " is past the limit of %d", axis->stride,
                       MAX_STRIDE);
    if (size < 0 || axis->taps < 0) return JIT_OK;
    if (size_times(size, axis->stride) > MAX_ELEMENTS)
        return fail_at(node, JIT_ERR_LIMIT, "the result overflows the limit of 2^56 elements");
    int64_t full = (size - 1) * axis->stride + span_of(axis) + per_axis(node, "output_padding", index, 0);
    if (axis->count >= 0) {
        split_padding(node, axis, max64(full - axis->count, 0));
        return JIT_OK;
    }
    axis->count = full - axis->before - axis->after;
    if (axis->count > 0) return JIT_OK;
    return fail_at(node, JIT_ERR_SHAPE, "axis %d of %s grows to %" PRId64 ", of which the pads leave nothing",
                   2 + index, show(input_type(node, 0)).text, full);
}

jit_status spread_over_output(const Node *node, Sliding *sliding) {
    TRY(read_sliding(node, sizes_of(input_type(node, 1)).at + 2, sliding));
    TRY(check_per_axis(node, "output_padding", 0));
    TRY(check_per_axis(node, "output_shape", 1));
    for (int i = 0; i < sliding->rank; i++) TRY(size_axis(node, i, &sliding->axis[i]));
    return JIT_OK;
}

// The weight is [channels, outputs in a group, taps...].
jit_status infer_conv_transpose(Node *node) {
    TRY(begin_convolution(node));
    if (shape_must_wait(node)) return JIT_OK;
    const Type *x = input_type(node, 0), *weight = input_type(node, 1);
    Dim outputs = dim_times(weight->dim[1], dim_of(int_attr(node, "groups")));
    if (!may_be_equal(x->dim[1], weight->dim[0]))
        return fail_on_shapes(node, "the channels of x differ from the first axis of the weight", x, weight);
    TRY(check_bias(node, &outputs));
    Sliding sliding;
    TRY(spread_over_output(node, &sliding));
    set_slid_shape(node, &sliding, outputs, &node->outputs->type);
    return JIT_OK;
}

// ---- Phases

// One phase along one axis. Its kernel is every `tap_step`th tap, going down from `last_tap`, and may be empty.
typedef struct {
    SlidingAxis sliding;
    int64_t last_tap, tap_step;
} Phase;

static Phase phase_of(const SlidingAxis *axis, int64_t size, int64_t remainder) {
    int64_t shared = gcd64(axis->stride, axis->dilation), target = remainder + axis->before;
    Phase phase = {{.stride = 1, .dilation = axis->dilation / shared, .count = ceil_div(axis->count, axis->stride)},
                   .last_tap = axis->taps - 1,
                   .tap_step = axis->stride / shared};
    int64_t lowest = max64(axis->taps - phase.tap_step, 0);
    while (phase.last_tap >= lowest && (target - phase.last_tap * axis->dilation) % axis->stride) phase.last_tap--;
    if (phase.last_tap < lowest) return phase;
    SlidingAxis *sliding = &phase.sliding;
    sliding->taps = phase.last_tap / phase.tap_step + 1;
    sliding->before = (phase.last_tap * axis->dilation - target) / axis->stride;
    sliding->after = sliding->count + span_of(sliding) - 1 - size - sliding->before;
    if (min64(sliding->before, sliding->after) <= -size) sliding->taps = 0; // it would read only padding
    return phase;
}

typedef struct {
    Value *x;       // channels-last
    Sliding whole;  // the node's
    Sliding chosen; // the convolution of the phases chosen so far
    int64_t outputs;
} Spreading;

// Channels-last, with one phase of each axis before `index`, and the whole of the others.
static Type shape_at(const Spreading *s, int index) {
    Type shape = s->x->type;
    for (int i = 0; i < s->whole.rank; i++)
        shape.dim[1 + i] = dim_of(ceil_div(s->whole.axis[i].count, i < index ? s->whole.axis[i].stride : 1));
    shape.dim[shape.rank - 1] = dim_of(s->outputs);
    return shape;
}

// Computes each phase of the spatial axis `index` and of those after it, and interleaves them.
static Value *interleaved(Spreading *s, Value *weight, int index) {
    if (index == s->whole.rank) return convolved(s->x, weight, &s->chosen, "constant");
    const SlidingAxis *axis = &s->whole.axis[index];
    Graph *graph = s->x->producer->graph;
    Type part = shape_at(s, index + 1), merged = part;
    Value *zeros = with_new_axes(broadcast(number_like(s->x, 0), &part), 2 + index, 1);
    ValueList phases = {0};
    while (phases.count < min64(axis->stride, axis->count) && !graph->error.status) {
        Phase phase = phase_of(axis, size_at(&s->x->type, 1 + index), phases.count);
        s->chosen.axis[index] = phase.sliding;
        Value *sums = zeros;
        if (phase.sliding.taps) {
            Value *taps = sliced(weight, index, phase.last_tap, phase.sliding.taps, -phase.tap_step);
            sums = with_new_axes(interleaved(s, taps, index + 1), 2 + index, 1);
        }
        PUSH(graph->arena, &phases, sums);
    }
    if (graph->error.status) return NULL;
    merged.dim[1 + index] = dim_mul(merged.dim[1 + index], phases.count);
    return sliced(with_shape(joined(phases.items, phases.count, 2 + index), &merged), 1 + index, 0, axis->count, 1);
}

DEFINITION(conv_transpose) {
    if (!type_elements(&node->outputs->type)) return zeros_for(node);
    Spreading s = {.x = channels_last(convolution_operand(node, 0)), .outputs = size_at(&node->outputs->type, 1)};
    spread_over_output(node, &s.whole);
    s.chosen.rank = s.whole.rank;
    Value *weight = with_axis_split(convolution_operand(node, 1), 0, int_attr(node, "groups"));
    int64_t taps_first[JIT_MAX_RANK];
    for (int i = 0; i < s.whole.rank + 3; i++) taps_first[i] = (i + 3) % (s.whole.rank + 3);
    return s.x ? finish_convolution(node, interleaved(&s, permuted(weight, taps_first), 0)) : NULL;
}
