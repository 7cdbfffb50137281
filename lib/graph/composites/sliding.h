// What convolutions and pools share: a kernel that slides over the spatial axes of [batch, channels, spatial...].
//
// Their definitions work channels-last, between two permutes. That makes channels the contiguous axis of every
// intermediate once the permutes of neighbouring layers have cancelled.
#pragma once

#include "lib/graph/composites/formula.h"

// A convolution's products have two axes for each spatial one, and four more.
enum { MAX_SPATIAL = (JIT_MAX_RANK - 4) / 2 };

// Tap k of the kernel at position p reads element p * stride + k * dilation - before.
typedef struct {
    int64_t taps, stride, dilation;
    int64_t before, after; // the padding; a negative one crops
    int64_t overhang;      // how far the last position reaches past the padding, in ceil mode
    int64_t count;         // of positions; JIT_DYNAMIC while the size or the taps are unknown
} SlidingAxis;

typedef struct {
    int rank;
    SlidingAxis axis[MAX_SPATIAL];
} Sliding;

static inline int64_t span_of(const SlidingAxis *axis) { return (axis->taps - 1) * axis->dilation + 1; }
static inline int spatial_rank(const Node *node) { return input_type(node, 0)->rank - 2; }

// ---- Attributes. The first operand's rank is known, and no attribute is late.

jit_status check_spatial_rank(const Node *node);
// A list has one entry for each spatial axis, or one for all of them. It may be absent.
jit_status check_per_axis(const Node *node, const char *name, int64_t lowest);
int64_t per_axis(const Node *node, const char *name, int index, int64_t fallback);
// Checks and reads `strides`, `dilations`, `pads` and `auto_pad`. It leaves the counts, and automatic padding, open.
jit_status read_sliding(const Node *node, const int64_t *taps, Sliding *sliding);
bool pads_to_same(const Node *node);
// Shares `total` between the two ends. An odd one goes to the front, unless auto_pad is "same_upper".
void split_padding(const Node *node, SlidingAxis *axis, int64_t total);
// The same as read_sliding, and then settles the padding and the counts for the node's first operand.
jit_status slide_over_input(const Node *node, const int64_t *taps, bool ceil_mode, Sliding *sliding);
// Gives a shape the batch of the node's first operand, these channels and the counts.
void set_slid_shape(const Node *node, const Sliding *sliding, Dim channels, Type *shape);

// ---- Formulas

Value *channels_last(Value *x);
Value *channels_first(Value *x);
// [batch, spatial..., channels] to [batch, positions..., taps..., channels]. `mode` and `fill`, which may be NULL, are
// those of `pad`.
Value *patches(Value *x, const Sliding *sliding, const char *mode, Value *fill);
static inline uint64_t tap_axes(const Sliding *sliding) {
    return axes_between(1 + sliding->rank, 1 + 2 * sliding->rank);
}

// ---- conv.c

// Checks the dtypes and ranks of (x, weight, bias), and makes an output of unknown sizes.
jit_status begin_convolution(Node *node);
jit_status infer_convolution(Node *node, jit_dtype dtype); // all of conv's checks but those of dtypes
jit_status check_bias(const Node *node, Dim *channels);
// x is channels-last, as is the result. The weight is [taps..., groups, channels in a group, outputs in a group].
Value *convolved(Value *x, Value *weight, const Sliding *sliding, const char *mode);
Value *filtered(Value *x, Value *weight, const Sliding *sliding, jit_dtype dtype); // the same, from the patches of x
Value *taps_first(Value *weight, int64_t groups); // from [outputs, channels in a group, taps...] to that order
const char *padding_mode_of(const Node *conv);    // as `pad` names it
// An operand of the node, widened if a bias is still to be added to the sums, so that halves are rounded once.
Value *convolution_operand(const Node *node, int index);
// Adds the node's bias to channels-last sums, rounds them, and puts the channels first.
Value *finish_convolution(const Node *node, Value *sums);

// ---- conv_transpose.c

// As slide_over_input, but the counts are the sizes of the node's result.
jit_status spread_over_output(const Node *node, Sliding *sliding);

// ---- conv_weight_gradient.c

// As slide_over_input, with the counts of the second operand.
jit_status slide_under_gradient(const Node *node, Sliding *sliding);
