// Reading images at computed coordinates. A coordinate becomes a few *taps*, which are neighbouring positions with
// their weights, and each combination of one tap from every axis is a gather.
#include "lib/graph/composites/looping.h"

#include <math.h>

enum { MOST_TAPS = 4 };

typedef struct {
    int count;
    Value *weight[MOST_TAPS];    // NULL for a lone tap
    Value *offset[MOST_TAPS];    // into the flattened image, and always inside it
    Value *is_inside[MOST_TAPS]; // NULL if no tap reads as 0
} ImageTaps;

static Value *clamped(Value *x, double low, Dim high) { return DO(CLIP, x, number_like(x, low), size_like(x, high)); }
static Value *zero_unless(Value *condition, Value *x) { return DO(WHERE, condition, x, number_like(x, 0)); }
static Value *both(Value *a, Value *b) { return a && b ? DO(LOGICAL_AND, a, b) : a ? a : b; }

// The nearest position along an axis of an image, as an offset. A NaN gives 0.
static Value *offset_of(Value *position, const Type *x, int axis) {
    jit_dtype narrowest = dim_less(INT32_MAX, dim_over(x, axes_between(2, x->rank))) ? JIT_I64 : JIT_I32;
    Value *index = clamped(as_dtype(position, narrowest), 0, dim_sub(x->dim[axis], 1));
    return times(index, size_like(index, dim_over(x, axes_between(axis + 1, x->rank))));
}

static Value *flattened_images(Value *x) { return DO_WITH(FLATTEN, x, INT_ATTR("start_dim", 2)); }

// ---- grid_sample

jit_status infer_grid_sample(Node *node) {
    const Type *x = input_type(node, 0), *grid = input_type(node, 1);
    TRY(check_dtype(node, 1, FLOATS));
    Type *output = make_unknown_output(node, x->dtype, x->rank);
    if (shape_must_wait(node)) return JIT_OK;
    output->dim[0] = x->dim[0];
    if (x->rank < 3 || grid->rank != x->rank || !unify_dim(output->dim, grid->dim[0]) ||
        !may_be_equal(grid->dim[x->rank - 1], dim_of(x->rank - 2)))
        return fail_on_shapes(node, "the grid must be [batch, positions..., the number of spatial axes of x]", x, grid);
    output->dim[1] = x->dim[1];
    for (int axis = 2; axis < x->rank; axis++) output->dim[axis] = grid->dim[axis - 1];
    return JIT_OK;
}

// Keys's kernel with a = -0.75, at a distance of at most 1, and at one from 1 to 2.
static Value *near_cubic(Value *d) { return shifted(times(times(shifted(scaled(d, 1.25), -2.25), d), d), 1); }
static Value *far_cubic(Value *d) {
    return shifted(times(shifted(times(shifted(scaled(d, -0.75), 3.75), d), -6), d), 3);
}

// A whole position, mirrored at the centres of the outermost elements or else at their outer edges.
static Value *reflected(Value *position, Dim size, bool at_centres) {
    Dim period = dim_max(dim_mul(dim_sub(size, at_centres), 2), dim_of(1));
    Value *length = size_like(position, period);
    Value *rest = minus(position, times(DO(FLOOR, over(position, length)), length));
    return DO(MINIMUM, rest, minus(size_like(rest, dim_sub(period, !at_centres)), rest));
}

static ImageTaps grid_taps(const Node *node, Value *coordinate, int axis) {
    const Type *x = input_type(node, 0);
    Dim size = x->dim[axis];
    bool aligns = int_attr(node, "align_corners"), reflects = attr_is(node, "padding_mode", "reflection");
    Value *at = times(shifted(coordinate, 1), size_like(coordinate, dim_sub(size, aligns)));
    at = scaled(shifted(at, aligns ? 0 : -1), 0.5);
    if (!reflects) at = clamped(at, -3, dim_add(size, 2)); // changes no tap, but keeps infinities out of the weights
    ImageTaps taps = {.count = attr_is(node, "mode", "nearest") ? 1 : attr_is(node, "mode", "linear") ? 2 : 4};
    Value *base = taps.count == 1 ? DO(ROUND, at) : DO(FLOOR, at), *past = minus(at, base);
    for (int i = 0; i < taps.count; i++) {
        int step = taps.count == 4 ? i - 1 : i;
        Value *position = shifted(base, step),
              *distance = step > 0 ? minus(number_like(past, step), past) : shifted(past, -step);
        if (taps.count == 2) taps.weight[i] = step ? past : one_minus(past);
        if (taps.count == 4) taps.weight[i] = step == 0 || step == 1 ? near_cubic(distance) : far_cubic(distance);
        taps.offset[i] = offset_of(reflects ? reflected(position, size, aligns) : position, x, axis);
        if (attr_is(node, "padding_mode", "zeros"))
            taps.is_inside[i] = DO(EQUAL, position, clamped(position, 0, dim_sub(size, 1)));
    }
    return taps;
}

// Sums over the taps of `count` axes. `offset` and `is_inside` are those of the axes before them, or NULL.
static Value *interpolated(Value *images, const ImageTaps *taps, int count, Value *offset, Value *is_inside) {
    if (!count) {
        Value *element = DO(TAKE_ALONG_AXIS, images, offset);
        return is_inside ? zero_unless(is_inside, element) : element;
    }
    Value *sum = NULL;
    for (int i = 0; i < taps->count; i++) {
        Value *further = offset ? plus(offset, taps->offset[i]) : taps->offset[i];
        Value *term = interpolated(images, taps + 1, count - 1, further, both(is_inside, taps->is_inside[i]));
        if (!term || !taps->weight[i]) return term;
        term = times(as_dtype(term, taps->weight[i]->type.dtype), taps->weight[i]);
        sum = i ? plus(sum, term) : term;
    }
    return sum;
}

DEFINITION(grid_sample) {
    const Type *x = input_type(node, 0), *output = &node->outputs->type;
    if (type_is_empty(x) || type_is_empty(output)) return zeros_for(node);
    int count = x->rank - 2;
    bool needs_f64 = dtype_size(x->dtype) >= 4 && x->dtype != JIT_F32;
    Value *grid = needs_f64 ? as_dtype(node_input(node, 1), JIT_F64) : widened(node_input(node, 1));
    Type points = SHAPE(x->dim[0], dim_of(1), dim_over(output, axes_between(2, x->rank)));
    ImageTaps taps[JIT_MAX_RANK] = {0};
    for (int i = 0; i < count; i++)
        taps[i] = grid_taps(node, with_shape(sliced(grid, x->rank - 1, count - 1 - i, 1, 1), &points), 2 + i);
    return with_shape(interpolated(flattened_images(node_input(node, 0)), taps, count, NULL, NULL), output);
}

// ---- roi_align and roi_pool
//
// A box's size may decide how many samples its bins take. So one loop runs over the boxes, and one inside it over the
// samples. Each turn reads one sample for every bin, with the channels last so that they are contiguous.

jit_status infer_boxes(Node *node) {
    const Type *x = input_type(node, 0), *boxes = input_type(node, 1), *images = input_type(node, 2);
    TRY(check_same_dtypes(node, 0, 2));
    TRY(check_dtype(node, 2, INTEGERS));
    Type *output = make_unknown_output(node, x->dtype, 4);
    if (shape_must_wait(node)) return JIT_OK;
    const Attr *bins = node_attr(node, "output_size");
    if (bins->count != 2 || bins->ints[0] < 1 || bins->ints[1] < 1)
        return fail_at(node, JIT_ERR_ARGUMENT, "output_size must be a positive height and width");
    if (node_is(node, OP_ROI_ALIGN) && int_attr(node, "sampling_ratio") < 0)
        return fail_at(node, JIT_ERR_ARGUMENT, "sampling_ratio cannot be negative");
    if (x->rank != 4) return fail_at(node, JIT_ERR_SHAPE, "x must have rank 4, not be %s", show(x).text);
    output->dim[0] = boxes->dim[0];
    if (boxes->rank != 2 || images->rank != 1 || !may_be_equal(boxes->dim[1], dim_of(4)) ||
        !unify_dim(output->dim, images->dim[0]))
        return fail_on_shapes(node, "needs boxes of [count, 4], and the index of an image for each", boxes, images);
    output->dim[1] = x->dim[1];
    for (int i = 0; i < 2; i++) output->dim[2 + i] = dim_of(bins->ints[i]);
    return JIT_OK;
}

// The state of the loop over one box's samples, as values of its body.
typedef struct {
    Looping loop;
    Value *total;  // [bins down, bins across, channels]
    Value *pixels; // [images, height * width, 1, channels]
    Value *image;
} Pooling;

static Pooling begin_pooling(const Node *node, Graph *graph, Value *pixels, Value *image, Value *count, double first) {
    const Type *output = &node->outputs->type;
    Pooling p = {.loop = looping_begin(graph, count)};
    p.total = broadcast(number_like(pixels, first), &SHAPE(output->dim[2], output->dim[3], output->dim[1]));
    p.total = loop_input(&p.loop, p.total);
    p.pixels = loop_input(&p.loop, pixels);
    p.image = with_new_axes(loop_input(&p.loop, image), 0, 4);
    return p;
}

static Value *pixels_at(const Pooling *p, Value *down, Value *across) {
    Value *pixels = formula_apply(OP_GATHER, VALUES(p->pixels, p->image, with_new_axes(plus(down, across), 0, 1)),
                                  ATTRS(LIST_ATTR("axes", 0, 1)));
    return DO_WITH(SQUEEZE, pixels, INT_ATTR("axis", 0));
}

// A box is (x1, y1, x2, y2).
static Value *corner_of(Value *box, int axis, int which) { return sliced(box, 0, 3 - axis + 2 * which, 1, 1); }

static Value *bin_indices(const Node *node, Value *like, int axis) {
    if (!like) return NULL;
    return as_dtype(positions(like->producer->graph, 3, axis - 2, node->outputs->type.dim[axis]), like->type.dtype);
}

// One box along one axis.
typedef struct {
    Value *start, *bin_size, *samples;
} BoxSide;

static BoxSide side_of(const Node *node, Value *box, int axis) {
    bool is_aligned = int_attr(node, "aligned");
    int64_t ratio = int_attr(node, "sampling_ratio");
    box = shifted(scaled(box, real_attr(node, "spatial_scale")), is_aligned ? -0.5 : 0);
    Value *start = corner_of(box, axis, 0), *length = minus(corner_of(box, axis, 1), start);
    if (!is_aligned) length = DO(MAXIMUM, length, number_like(length, 1));
    Value *bin_size = over(length, size_like(length, node->outputs->type.dim[axis]));
    Value *samples = as_dtype(ratio ? number_like(box, (double)ratio) : DO(CEIL, bin_size), JIT_I32);
    return (BoxSide){start, bin_size, as_dtype(DO(MAXIMUM, samples, number_like(samples, 0)), JIT_I64)};
}

// Of sample `index` in every bin. A sample more than one element off the image reads as 0.
static ImageTaps bin_taps(const Node *node, BoxSide side, Value *index, int axis) {
    const Type *x = input_type(node, 0);
    if (!side.start) return (ImageTaps){0};
    jit_dtype dtype = side.start->type.dtype;
    Value *at = plus(side.start, times(bin_indices(node, side.start, axis), side.bin_size));
    Value *within = times(shifted(as_dtype(index, dtype), 0.5), side.bin_size);
    at = plus(at, over(within, as_dtype(side.samples, dtype)));
    Value *is_inside = DO(EQUAL, at, clamped(at, -1, x->dim[axis]));
    at = clamped(at, 0, dim_sub(x->dim[axis], 1));
    Value *base = DO(FLOOR, at), *past = minus(at, base);
    ImageTaps taps = {2, {one_minus(past), past}, .is_inside = {is_inside, is_inside}};
    for (int i = 0; i < 2; i++) taps.offset[i] = offset_of(shifted(base, i), x, axis);
    return taps;
}

static Value *aligned_box(const Node *node, Graph *graph, Value *pixels, Value *box, Value *image) {
    bool averages = attr_is(node, "mode", "avg");
    Value *count = side_of(node, box, 2).samples;
    count = with_shape(times(count, side_of(node, box, 3).samples), &(Type){0});
    Pooling p = begin_pooling(node, graph, pixels, image, count, averages ? 0 : -INFINITY);
    box = loop_input(&p.loop, box);
    BoxSide down = side_of(node, box, 2), across = side_of(node, box, 3);
    ImageTaps rows = bin_taps(node, down, DO(TRUNC_DIVIDE, p.loop.index, across.samples), 2);
    ImageTaps columns = bin_taps(node, across, DO(FMOD, p.loop.index, across.samples), 3);
    Value *sample = NULL;
    for (int i = 0; i < 4; i++) {
        Value *term = pixels_at(&p, rows.offset[i / 2], columns.offset[i % 2]);
        term = times(term, times(rows.weight[i / 2], columns.weight[i % 2]));
        sample = !i ? term : averages ? plus(sample, term) : DO(MAXIMUM, sample, term);
    }
    sample = zero_unless(both(rows.is_inside[0], columns.is_inside[0]), sample);
    Value *total = averages ? plus(p.total, sample) : DO(MAXIMUM, p.total, sample);
    looping_end(&p.loop, &total, 1, 0);
    if (total && averages) total = over(total, as_dtype(count, total->type.dtype));
    return zero_unless(as_dtype(count, JIT_BOOL), total);
}

// The whole positions that each bin covers along one axis, within the image.
typedef struct {
    Value *first, *last, *longest;
} Cover;

static Cover cover_of(const Node *node, Value *box, int axis) {
    box = scaled(box, real_attr(node, "spatial_scale"));
    box = DO(COPYSIGN, DO(FLOOR, shifted(DO(ABS, box), 0.5)), box); // a half rounds away from 0
    Value *start = corner_of(box, axis, 0), *length = shifted(DO(RELU, minus(corner_of(box, axis, 1), start)), 1);
    Value *bin_size = over(length, size_like(length, node->outputs->type.dim[axis]));
    Value *bin = bin_indices(node, box, axis);
    Dim size = input_type(node, 0)->dim[axis];
    Value *first = clamped(plus(DO(FLOOR, times(bin, bin_size)), start), 0, size);
    Value *end = clamped(plus(DO(CEIL, times(shifted(bin, 1), bin_size)), start), 0, size);
    return (Cover){first, shifted(end, -1), DO(MAX, as_dtype(minus(end, first), JIT_I64))};
}

// A bin that is shorter than the longest reads its last position again.
static Value *covered_offset(const Node *node, Looping *loop, Cover cover, Value *step, int axis) {
    Value *first = loop_input(loop, cover.first), *last = loop_input(loop, cover.last);
    if (!first) return NULL;
    return offset_of(DO(MINIMUM, plus(first, as_dtype(step, first->type.dtype)), last), input_type(node, 0), axis);
}

static Value *pooled_box(const Node *node, Graph *graph, Value *pixels, Value *box, Value *image) {
    Cover down = cover_of(node, box, 2), across = cover_of(node, box, 3);
    Pooling p = begin_pooling(node, graph, pixels, image, times(down.longest, across.longest), -INFINITY);
    Value *width = loop_input(&p.loop, across.longest);
    Value *row = covered_offset(node, &p.loop, down, DO(TRUNC_DIVIDE, p.loop.index, width), 2);
    Value *column = covered_offset(node, &p.loop, across, DO(FMOD, p.loop.index, width), 3);
    Value *total = DO(MAXIMUM, p.total, pixels_at(&p, row, column));
    looping_end(&p.loop, &total, 1, 0);
    Value *has_rows = DO(LESS_EQUAL, down.first, down.last);
    return zero_unless(both(has_rows, DO(LESS_EQUAL, across.first, across.last)), total);
}

static Value *each_box(const Node *node, Value *(*pool)(const Node *, Graph *, Value *, Value *, Value *)) {
    if (type_is_empty(input_type(node, 0)) || type_is_empty(&node->outputs->type)) return zeros_for(node);
    Looping boxes = looping_begin_for(node->graph, node->outputs->type.dim[0]);
    Value *pixels = with_new_axes(with_axis_moved(flattened_images(wide_operand(node)), 1, 2), 2, 1);
    pixels = loop_input(&boxes, pixels);
    Value *box = loop_row(&boxes, widened(node_input(node, 1))), *image = loop_row(&boxes, node_input(node, 2));
    Value *pooled = with_axis_moved(pool(node, boxes.body, pixels, box, image), 2, 0);
    looping_end(&boxes, &pooled, 0, 1);
    return pooled;
}

DEFINITION(roi_align) { return each_box(node, aligned_box); }
DEFINITION(roi_pool) { return each_box(node, pooled_box); }
