// The definition of resize, one axis at a time.
//
// Each output has a coordinate in the input, and is a weighted sum of the taps around it, or the one that is nearest.
// Coordinates and weights are small f64 tensors of the graph, so their sizes cost nothing here. Taps are gathered,
// unless the factor is whole: then they are slices.
#include "lib/graph/composites/resize.h"
#include "lib/graph/composites/sliding.h"

#include <math.h>

enum { MOST_UNROLLED_TAPS = 4 };

typedef struct {
    const Node *node;
    ResizedAxis size;
    int axis;
    double stretch; // what distances are multiplied by: below 1 where antialiasing widens the filter
    int64_t taps;
} Resampling;

static bool is_nearest(const Node *node) { return attr_is(node, "mode", "nearest"); }

static Resampling resampling(const Node *node, const ResizedAxis *size, int axis) {
    if (is_nearest(node)) return (Resampling){node, *size, axis, 1, 1};
    double stretch = int_attr(node, "antialias") ? fmin(size->scale, 1) : 1;
    double radius = attr_is(node, "mode", "cubic") ? 2 : 1;
    return (Resampling){node, *size, axis, stretch, 2 * (int64_t)ceil(radius / stretch)};
}

// The first tap, counted from the floor of the coordinate.
static int64_t first_tap(const Resampling *r) { return r->taps == 1 ? 0 : 1 - r->taps / 2; }

static Value *divided(Value *x, double divisor) { return over(x, number_like(x, divisor)); }
static Value *counting(const Node *node, int rank, int axis, int64_t count) {
    return as_dtype(positions(node->graph, rank, axis, count), JIT_F64);
}

// ---- Coordinates and weights

// Of the first `count` outputs, as [count, 1].
static Value *coordinates(const Resampling *r, int64_t count) {
    const ResizedAxis *size = &r->size;
    Value *index = counting(r->node, 2, 0, count);
    double last = (double)size->from - 1, steps = (double)size->to - 1;
    if (maps_by(r->node, "asymmetric")) return divided(index, size->scale);
    if (maps_by(r->node, "tf_half_pixel_for_nn")) return divided(shifted(index, 0.5), size->scale);
    if (maps_by(r->node, "tf_crop_and_resize") || maps_by(r->node, "align_corners")) {
        if (size->to == 1)
            return shifted(index, maps_by(r->node, "align_corners") ? 0 : (size->start + size->end) * last / 2);
        return shifted(divided(scaled(scaled(index, size->end - size->start), last), steps), size->start * last);
    }
    if (size->to == 1 && maps_by(r->node, "pytorch_half_pixel")) return index;
    Value *centre = divided(shifted(index, 0.5), size->scale);
    if (maps_by(r->node, "half_pixel_symmetric"))
        centre = shifted(centre, (double)size->from / 2 * (1 - (double)size->to / (size->scale * (double)size->from)));
    return shifted(centre, -0.5);
}

typedef enum { DOWN, HALF_DOWN, HALF_UP, UP } Rounding;

static Rounding rounding_of(const Resampling *r) {
    if (!is_nearest(r->node) || attr_is(r->node, "nearest_mode", "floor")) return DOWN;
    if (attr_is(r->node, "nearest_mode", "round_prefer_floor")) return HALF_DOWN;
    if (attr_is(r->node, "nearest_mode", "round_prefer_ceil")) return HALF_UP;
    return attr_is(r->node, "nearest_mode", "ceil") || r->size.scale < 1 ? UP : DOWN;
}

static Value *rounded_by(Value *x, Rounding rounding) {
    if (rounding == DOWN || rounding == UP) return rounding == UP ? DO(CEIL, x) : DO(FLOOR, x);
    return rounding == HALF_UP ? DO(FLOOR, shifted(x, 0.5)) : DO(CEIL, shifted(x, -0.5));
}

static Value *is_outside(const Resampling *r, Value *place) {
    return DO(NOT_EQUAL, place, clipped(place, 0, (double)r->size.from - 1));
}

// A triangle, or Keys's cubic: (a + 2) d^3 - (a + 3) d^2 + 1 up to 1, and a (d - 1) (d - 2)^2 from there to 2.
static Value *filter(const Node *node, Value *distance) {
    Value *d = DO(ABS, distance);
    if (attr_is(node, "mode", "linear")) return DO(RELU, shifted(scaled(d, -1), 1));
    double a = real_attr(node, "cubic_coeff_a");
    Value *inner = shifted(scaled(d, a + 2), -(a + 3));
    inner = shifted(times(inner, times(d, d)), 1);
    Value *outer = DO(SQUARE, shifted(clipped(d, 1, 2), -2));
    outer = times(outer, scaled(shifted(d, -1), a));
    return DO(WHERE, DO(LESS_EQUAL, d, number_like(d, 1)), inner, outer);
}

// [outputs, taps], like `places`. The weights are NULL for the nearest.
typedef struct {
    Value *places, *weights;
} Taps;

static Taps taps_of(const Resampling *r, int64_t count) {
    Value *coordinate = coordinates(r, count), *places = rounded_by(coordinate, rounding_of(r));
    if (is_nearest(r->node)) return (Taps){places, NULL};
    places = plus(places, shifted(counting(r->node, 2, 1, r->taps), (double)first_tap(r)));
    Value *weights = filter(r->node, scaled(minus(places, coordinate), r->stretch));
    if (int_attr(r->node, "exclude_outside")) {
        Value *outside = is_outside(r, places);
        weights = DO(WHERE, outside, number_like(weights, 0), weights);
    } else if (r->stretch == 1) {
        return (Taps){places, weights}; // they add up to 1 already
    }
    Value *total = reduced(OP_SUM, weights, bit(1), true), *vanishes = DO(LOGICAL_NOT, as_dtype(total, JIT_BOOL));
    return (Taps){places, over(weights, plus(total, as_dtype(vanishes, JIT_F64)))};
}

// Lines up the last axis of `table` with an axis of x.
static Value *along(Value *table, const Value *x, int axis) {
    return table && x ? with_new_axes(table, table->type.rank, x->type.rank - 1 - axis) : NULL;
}

static Value *column(Value *table, int64_t index) {
    return table ? with_shape(sliced(table, 1, index, 1, 1), &SHAPE(table->type.dim[0])) : NULL;
}

// Adds one tap's elements, times its column of the weights, to `sum`, which starts as NULL.
static Value *with_tap(Value *sum, Value *elements, Value *weights, int64_t tap, int axis) {
    if (!weights || !elements) return elements;
    Value *term = times(elements, along(as_dtype(column(weights, tap), elements->type.dtype), elements, axis));
    return sum ? plus(sum, term) : term;
}

// ---- Any scale

static Value *by_gathers(const Resampling *r, Value *x) {
    Taps taps = taps_of(r, r->size.to);
    jit_dtype narrowest = r->size.from <= INT32_MAX ? JIT_I32 : JIT_I64;
    Value *indices = as_dtype(clipped(taps.places, 0, (double)r->size.from - 1), narrowest), *sum = NULL;
    if (r->taps > MOST_UNROLLED_TAPS) {
        Value *elements = taken(x, indices, r->axis);
        Value *weights = along(as_dtype(taps.weights, x->type.dtype), elements, r->axis + 1);
        return reduced(OP_SUM, times(elements, weights), bit(r->axis + 1), false);
    }
    for (int64_t tap = 0; tap < r->taps; tap++)
        sum = with_tap(sum, taken(x, column(indices, tap), r->axis), taps.weights, tap, r->axis);
    return sum;
}

// ---- Whole factors

// The scale is up / down, and one of the two is 1. Output q * up + p has the coordinate q * down + (2 p + h) / (2 up),
// where h is down - up if pixels are centred, and otherwise 0.
typedef struct {
    int64_t up, down;
} Factor;

static bool has_whole_factor(const Resampling *r, Factor *factor) {
    const ResizedAxis *size = &r->size;
    *factor = (Factor){max64(size->to / size->from, 1), max64(size->from / size->to, 1)};
    if (maps_by(r->node, "align_corners") || maps_by(r->node, "tf_crop_and_resize") ||
        maps_by(r->node, "tf_half_pixel_for_nn") || (size->to == 1 && maps_by(r->node, "pytorch_half_pixel")))
        return false;
    return size->to * factor->down == size->from * factor->up &&
           size->scale == (double)factor->up / (double)factor->down && r->stretch == 1 &&
           (is_nearest(r->node) || !int_attr(r->node, "exclude_outside"));
}

// `count` of the phases p, whose first taps are all at q * down + start. They get an axis after that of q.
static Value *run_of_phases(const Resampling *r, Value *x, Factor factor, int64_t start, Value *weights,
                            int64_t count) {
    Value *sum = NULL;
    for (int64_t tap = 0; tap < r->taps; tap++) {
        Value *elements = sliced(x, r->axis, start + tap, r->size.to / factor.up, factor.down);
        sum = with_tap(sum, with_new_axes(elements, r->axis + 1, 1), weights, tap, r->axis + 1);
    }
    if (!sum) return NULL;
    Type shape = sum->type;
    shape.dim[r->axis + 1] = dim_of(count);
    return broadcast(sum, &shape);
}

// The rounded coordinate is q * down + floor((2 p + bias) / (2 up)), which steps at most once as p goes through its
// phases. So there are one or two runs of them, whatever the factor is.
static Value *by_slices(const Resampling *r, Value *x, Factor factor) {
    const int64_t up = factor.up, nudges[] = {[DOWN] = 0, [HALF_DOWN] = up - 1, [HALF_UP] = up, [UP] = 2 * up - 1};
    int64_t bias = (maps_by(r->node, "asymmetric") ? 0 : factor.down - up) + nudges[rounding_of(r)];
    int64_t base = floor_div(bias, 2 * up), step_at = min64(ceil_div(2 * up * (base + 1) - bias, 2), up);
    int run_count = step_at < up ? 2 : 1;
    int64_t start = base + first_tap(r), bounds[] = {0, step_at, up};
    int64_t pads[] = {max64(-start, 0), max64(start + r->taps + run_count - 1 - factor.down, 0)};
    Type shape = x->type;
    shape.dim[r->axis] = dim_of(r->size.to);
    x = DO_WITH(PAD, x, INTS_ATTR("pads", pads, 2), INT_ATTR("axes", r->axis), STRING_ATTR("mode", "edge"));
    Value *weights = is_nearest(r->node) ? NULL : taps_of(r, up).weights, *runs[2];
    for (int i = 0; i < run_count; i++) {
        int64_t count = bounds[i + 1] - bounds[i];
        runs[i] = run_of_phases(r, x, factor, pads[0] + start + i, sliced(weights, 0, bounds[i], count, 1), count);
    }
    return with_shape(joined(runs, run_count, r->axis + 1), &shape);
}

// ---- All the axes

static bool changes(const ResizedAxis *size) {
    return size->to != size->from || size->scale != 1 || size->start != 0 || size->end != 1;
}

static Value *extrapolated(const Resampling *r, Value *y) {
    Value *outside = along(column(is_outside(r, coordinates(r, r->size.to)), 0), y, r->axis);
    return DO(WHERE, outside, number_like(y, real_attr(r->node, "extrapolation_value")), y);
}

static Value *in_working_dtype(const Node *node) {
    if (is_nearest(node)) return node_input(node, 0);
    return dtype_in(input_type(node, 0)->dtype, FLOATS) ? wide_operand(node) : as_dtype(node_input(node, 0), JIT_F64);
}

// Images whose channels stay as they are go channels-last, like the convolutions around them.
DEFINITION(resize) {
    if (!type_elements(&node->outputs->type)) return zeros_for(node);
    ResizedAxis sizes[JIT_MAX_RANK];
    read_resized_axes(node, sizes);
    int rank = input_type(node, 0)->rank, count = 0;
    bool is_image = rank > 2 && !changes(&sizes[0]) && !changes(&sizes[1]);
    Resampling steps[JIT_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        if (changes(&sizes[axis])) steps[count++] = resampling(node, &sizes[axis], axis - is_image);
    if (!count) return node_input(node, 0);
    Value *x = is_image ? channels_last(in_working_dtype(node)) : in_working_dtype(node);
    for (int i = 0; x && i < count; i++) {
        Factor factor;
        x = has_whole_factor(&steps[i], &factor) ? by_slices(&steps[i], x, factor) : by_gathers(&steps[i], x);
    }
    for (int i = 0; i < count && maps_by(node, "tf_crop_and_resize"); i++) x = extrapolated(&steps[i], x);
    if (!is_nearest(node) && !dtype_in(input_type(node, 0)->dtype, FLOATS)) x = DO(ROUND, x);
    x = rounded_for(node, x);
    return is_image ? channels_first(x) : x;
}
