// Winograd's F(2x2, 3x3): a 3x3 convolution gives a tile of 2x2 outputs with 16 multiplications instead of 36.
//
//     outputs = A' [sum over channels of (G weights G') * (B' inputs B)] A
//
// The three transforms only add, subtract and halve, so they are ordinary maps, and the sum is a batch of 16
// contractions. Each output still reads only the inputs under its own kernel, so a NaN spreads no further than it
// would. Larger tiles save more, but lose that, and are several times less accurate than the direct sum.
//
// The gradient of the weights is the same formula read backwards:
//
//     weights = G' [sum over tiles of (A outputs A') * (B' inputs B)] G
#include "jit/passes/passes.h"
#include "jit/passes/rule_parts.h"
#include "lib/graph/composites/sliding.h"

enum { TAPS = 3, OUTPUTS = 2, POINTS = 4 }; // along each axis of a tile

// A transform along one axis: it reads `in` and writes `out`, which are every `step`th entry of a square.
typedef void Transform(Value *const *in, Value **out, int step);

static void transform_inputs(Value *const *in, Value **out, int step) {
    out[0] = minus(in[0], in[2 * step]);
    out[step] = plus(in[step], in[2 * step]);
    out[2 * step] = minus(in[2 * step], in[step]);
    out[3 * step] = minus(in[step], in[3 * step]);
}

static void transform_weights(Value *const *in, Value **out, int step) {
    Value *ends = plus(in[0], in[2 * step]);
    out[0] = in[0];
    out[step] = scaled(plus(ends, in[step]), 0.5);
    out[2 * step] = scaled(minus(ends, in[step]), 0.5);
    out[3 * step] = in[2 * step];
}

static void transform_sums(Value *const *in, Value **out, int step) {
    out[0] = plus(plus(in[0], in[step]), in[2 * step]);
    out[step] = minus(minus(in[step], in[2 * step]), in[3 * step]);
}

// The transposes of the last two.
static void spread_outputs(Value *const *in, Value **out, int step) {
    out[0] = in[0];
    out[step] = plus(in[0], in[step]);
    out[2 * step] = minus(in[0], in[step]);
    out[3 * step] = DO(NEGATIVE, in[step]);
}

static void gather_weights(Value *const *in, Value **out, int step) {
    Value *middle = scaled(plus(in[step], in[2 * step]), 0.5);
    out[0] = plus(in[0], middle);
    out[step] = scaled(minus(in[step], in[2 * step]), 0.5);
    out[2 * step] = plus(middle, in[3 * step]);
}

typedef struct {
    Value *at[POINTS * POINTS]; // row by row; a smaller square leaves the ends of the rows unused
} Square;

// Transforms the square that lies along the first two axes of x, which both keep a size of 1 in the results.
static Square transformed(Transform *transform, Value *x, int results) {
    Square given = {0}, half = {0}, whole = {0};
    int size = x ? (int)size_at(&x->type, 0) : 0;
    for (int row = 0; row < size; row++)
        for (int column = 0; column < size; column++)
            given.at[row * POINTS + column] = sliced(sliced(x, 0, row, 1, 1), 1, column, 1, 1);
    for (int column = 0; column < size; column++) transform(&given.at[column], &half.at[column], POINTS);
    for (int row = 0; row < results; row++) transform(&half.at[row * POINTS], &whole.at[row * POINTS], 1);
    return whole;
}

// [batch, height, width, channels] to [points, 1, batch, tiles down, tiles across, channels], from squares of `size`.
static Value *tile_points(Transform *transform, Value *x, int size, Sliding sliding, const char *mode) {
    for (SlidingAxis *axis = sliding.axis; axis < sliding.axis + 2; axis++)
        *axis = (SlidingAxis){
            size, OUTPUTS, 1, axis->before, axis->after, axis->count % OUTPUTS, ceil_div(axis->count, OUTPUTS)};
    Value *tiles = permuted(patches(x, &sliding, mode, NULL), (int64_t[]){3, 4, 0, 1, 2, 5});
    Square points = transformed(transform, tiles, POINTS);
    return joined(points.at, POINTS * POINTS, 0);
}

static Value *input_points(const Node *node, Sliding sliding, const char *mode) {
    return with_new_axes(tile_points(transform_inputs, channels_last(wide_operand(node)), POINTS, sliding, mode), 6, 1);
}

// [outputs, channels, 3, 3] to [points, 1, 1, 1, 1, channels, outputs].
static Value *weight_points(Value *weight) {
    Square points = transformed(transform_weights, permuted(weight, (int64_t[]){2, 3, 0, 1}), POINTS);
    return with_new_axes(permuted(joined(points.at, POINTS * POINTS, 0), (int64_t[]){0, 1, 3, 2}), 1, 3);
}

// [points, 1, batch, tiles down, tiles across, outputs] to [batch, height, width, outputs].
static Value *output_tiles(Value *sums, const Sliding *sliding) {
    if (!sums) return NULL;
    const AxisSizes sizes = sizes_of(&sums->type);
    const int64_t *dim = sizes.at;
    Square tile = transformed(transform_sums,
                              reshaped(sums, (int64_t[]){POINTS, POINTS, dim[2], dim[3], dim[4], dim[5]}, 6), OUTPUTS);
    Value *rows[] = {joined(&tile.at[0], OUTPUTS, 1), NULL};
    rows[1] = joined(&tile.at[POINTS], OUTPUTS, 1);
    Value *image = permuted(joined(rows, OUTPUTS, 0), (int64_t[]){2, 3, 0, 4, 1, 5});
    image = reshaped(image, (int64_t[]){dim[2], OUTPUTS * dim[3], OUTPUTS * dim[4], dim[5]}, 4);
    return sliced(sliced(image, 1, 0, sliding->axis[0].count, 1), 2, 0, sliding->axis[1].count, 1);
}

// With strides of 1, a transposed convolution is an ordinary one whose kernel is turned around.
static Sliding sliding_of(const Node *conv) {
    Sliding sliding;
    if (node_is(conv, OP_CONV)) {
        slide_over_input(conv, sizes_of(input_type(conv, 1)).at + 2, false, &sliding);
        return sliding;
    }
    spread_over_output(conv, &sliding);
    for (int i = 0; i < sliding.rank; i++) {
        SlidingAxis *axis = &sliding.axis[i];
        axis->after = axis->count + axis->before - size_at(input_type(conv, 0), 2 + i);
        axis->before = span_of(axis) - 1 - axis->before;
    }
    return sliding;
}

static Value *weight_of(const Node *conv) {
    Value *weight = widened(node_input(conv, 1));
    if (node_is(conv, OP_CONV)) return weight;
    return with_axis_moved(DO_WITH(FLIP, weight, LIST_ATTR("axis", 2, 3)), 1, 0);
}

static int64_t count_tiles(const Sliding *sliding) {
    return ceil_div(sliding->axis[0].count, OUTPUTS) * ceil_div(sliding->axis[1].count, OUTPUTS);
}

// `least_reuse` is how many products each transformed element must take part in.
static Verdict verify_sizes(const Node *node, const Sliding *sliding, const Type *weight, int64_t least_reuse) {
    if (sliding->rank != 2 || int_attr(node, "groups") != 1) return REFUSE("it is not a plain convolution of images");
    for (const SlidingAxis *axis = sliding->axis; axis < sliding->axis + 2; axis++)
        if (axis->taps != TAPS || axis->stride != 1 || axis->dilation != 1)
            return REFUSE("the kernel is not a dense 3x3");
    if (!dtype_in(weight->dtype, FLOATS) || type_is_empty(input_type(node, 0)) || type_is_empty(weight))
        return REFUSE("it has no floats to sum");
    if (size_at(weight, 0) * size_at(weight, 1) < least_reuse * (size_at(weight, 0) + size_at(weight, 1)))
        return REFUSE("with so few channels, the transforms cost more than they save");
    return ACCEPT_IF(sliding->axis[0].count * sliding->axis[1].count > 2 * count_tiles(sliding),
                     "the image would leave its tiles half empty");
}

static Verdict verify_batch(const Node *node, const Sliding *sliding) {
    enum { LEAST_TILES_TO_TRANSFORM_WEIGHTS = 128 };
    return ACCEPT_IF(count_tiles(sliding) * size_at(input_type(node, 0), 0) >= LEAST_TILES_TO_TRANSFORM_WEIGHTS,
                     "too few tiles repay transforming the weights in every run");
}

// With constant weights the verdict ignores the batch, so that an image has the same bits in any batch.
static Verdict verify_winograd(const Match *match) {
    enum { LEAST_REUSE = 10 };
    const Node *conv = match->root->producer;
    if (!is_static(match->root)) return NOT_STATIC;
    Sliding sliding = sliding_of(conv);
    Verdict verdict = verify_sizes(conv, &sliding, input_type(conv, 1), LEAST_REUSE);
    return verdict.refusal || value_constant(node_input(conv, 1)) ? verdict : verify_batch(conv, &sliding);
}

static Value *rewrite_winograd(const Match *match) {
    const Node *conv = match->root->producer;
    Sliding sliding = sliding_of(conv);
    const char *mode = node_is(conv, OP_CONV) ? padding_mode_of(conv) : "constant";
    Value *inputs = input_points(conv, sliding, mode);
    Value *sums = contracted(inputs, weight_points(weight_of(conv)), bit(5));
    return finish_convolution(conv, output_tiles(sums, &sliding));
}

// ---- The gradient of the weights

// Both transformed operands pass through memory, so it takes more channels to gain.
static Verdict verify_gradient(const Match *match) {
    enum { LEAST_REUSE = 20 };
    const Node *node = match->root->producer;
    if (!is_static(match->root)) return NOT_STATIC;
    Sliding sliding;
    slide_under_gradient(node, &sliding);
    Verdict verdict = verify_sizes(node, &sliding, &match->root->type, LEAST_REUSE);
    return verdict.refusal ? verdict : verify_batch(node, &sliding);
}

static Value *rewrite_gradient(const Match *match) {
    const Node *node = match->root->producer;
    const Type *weight = &match->root->type;
    Sliding sliding;
    slide_under_gradient(node, &sliding);
    Value *inputs = input_points(node, sliding, "constant");
    for (SlidingAxis *axis = sliding.axis; axis < sliding.axis + 2; axis++) axis->before = axis->after = 0;
    Value *outputs =
        tile_points(spread_outputs, channels_last(widened(node_input(node, 1))), OUTPUTS, sliding, "constant");
    Value *sums = contracted(inputs, with_new_axes(outputs, 5, 1), axes_between(2, 5));
    sums = with_shape(sums, &SHAPE(dim_of(POINTS), dim_of(POINTS), weight->dim[1], weight->dim[0]));
    Square taps = transformed(gather_weights, sums, TAPS);
    Value *rows[TAPS];
    for (int row = 0; row < TAPS; row++) rows[row] = joined(&taps.at[row * POINTS], TAPS, 1);
    return rounded_for(node, permuted(joined(rows, TAPS, 0), (int64_t[]){3, 2, 0, 1}));
}

static const Rule all[] = {
    {.name = "winograd", .pattern = MADE_BY(OP_CONV), .verify = verify_winograd, .rewrite = rewrite_winograd},
    {.name = "transposed-winograd",
     .pattern = MADE_BY(OP_CONV_TRANSPOSE),
     .verify = verify_winograd,
     .rewrite = rewrite_winograd},
    {.name = "winograd-gradient",
     .pattern = MADE_BY(OP_CONV_WEIGHT_GRADIENT),
     .verify = verify_gradient,
     .rewrite = rewrite_gradient},
};
static const RuleSet rules = {all, COUNT_OF(all)};

const Pass winograd_pass = REWRITE_PASS("winograd", &rules);
