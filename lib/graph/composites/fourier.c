// The discrete Fourier transform, as matrix products. Cooley and Tukey split a length r m into transforms of length r,
// a twiddle, and transforms of length m. With r at most 64, each level is one product with a small constant matrix,
// so the whole takes O(n log n) and runs on the contraction's kernels. A length with no such factor becomes a
// convolution, by Bluestein's method. Tables are computed in f64 from constants alone, and so only once.
//
// A signal is [rows, parts, length], with one part if it is real and else two. A spectrum is [rows, length, 2].
#include "lib/graph/composites/formula.h"

#include <inttypes.h>
#include <math.h>

enum {
    USUAL_RADIX = 32,
    MAX_RADIX = 64,
    MAX_DIRECT_PRIME = 256, // up to here, one product costs less than Bluestein's three transforms
};

static Dim given_length(const Node *node) {
    const Attr *length = node_attr(node, "length");
    if (length->kind) return dim_of(length->i);
    Dim size = input_type(node, 0)->dim[node_axis(node)];
    bool is_half = int_attr(node, "inverse") && int_attr(node, "onesided");
    return is_half && dim_is_known(size) ? dim_mul(dim_max(dim_sub(size, 1), dim_of(0)), 2) : size;
}

jit_status infer_dft(Node *node) {
    const Type *x = input_type(node, 0);
    Type *output = make_unknown_output(node, x->dtype, x->rank);
    TRY(check_dtype(node, 0, FLOATS));
    TRY(check_matrices(node, 0));
    TRY(check_axes(node, "axis", x->rank));
    if (shape_must_wait(node)) return JIT_OK;
    int axis = node_axis(node), last = x->rank - 1;
    bool inverse = int_attr(node, "inverse"), onesided = int_attr(node, "onesided");
    if (axis == last) return fail_at(node, JIT_ERR_SHAPE, "the last axis holds the parts, and cannot be transformed");
    if (!may_be_equal(x->dim[last], dim_of(1)) && (!dim_equal(x->dim[last], 2) || (onesided && !inverse)))
        return fail_at(node, JIT_ERR_SHAPE, "the last axis of %s must be 1 for real numbers%s", show(x).text,
                       onesided && !inverse ? ", since only those have a one-sided spectrum"
                                            : ", or 2 for complex ones");
    Dim length = given_length(node);
    bool is_known = node_attr(node, "length")->kind || dim_is_known(length);
    if (is_known && (dim_less(length, 1) || dim_less(INT32_MAX, length)))
        return fail_at(node, length.hint < 1 ? JIT_ERR_SHAPE : JIT_ERR_LIMIT,
                       "the length must be 1 to 2^31 - 1, not %" PRId64, length.hint);
    *output = *x;
    output->dim[axis] = !onesided || inverse ? length : is_known ? dim_add(dim_div(length, 2), 1) : dim_of(JIT_DYNAMIC);
    output->dim[last] = dim_of(onesided && inverse ? 1 : 2);
    return JIT_OK;
}

// ---- Complex numbers

// cos(2 pi (steps / period + quarters / 4)), in f64. The angle is reduced in integers, and the cosine is taken as the
// sine of the distance to its nearest zero, so that 0 and 1 are exact.
static Value *cosine(Value *steps, int64_t period, Value *quarters) {
    Value *whole = number_like(steps, 4 * (double)period), *quarter = number_like(steps, (double)period);
    Value *angle = plus(times(DO(REMAINDER, steps, quarter), number_like(steps, 4)), times(quarters, quarter));
    angle = DO(REMAINDER, angle, whole);
    Value *distance = minus(quarter, DO(MINIMUM, angle, minus(whole, angle)));
    return DO(SIN, scaled(as_dtype(distance, JIT_F64), M_PI / 2 / (double)period));
}

// The two parts of e^(2 pi i steps / period), along an axis where `steps` has size 1.
static Value *roots(Value *steps, int64_t period, int part_axis) {
    return steps
               ? cosine(steps, period, DO(NEGATIVE, positions(steps->producer->graph, steps->type.rank, part_axis, 2)))
               : NULL;
}

// (a + b i) (c + d i) = (a, b) c + (b, a) (-d, d). The factor is constant, and broadcasts.
static Value *complex_product(Value *x, Value *factor, int part_axis) {
    if (!x || !factor) return NULL;
    factor = as_dtype(factor, x->type.dtype);
    if (size_at(&x->type, part_axis) == 1) return times(x, factor);
    Value *c = sliced(factor, part_axis, 0, 1, 1), *d = sliced(factor, part_axis, 1, 1, 1);
    Value *swapped = DO_WITH(FLIP, x, INT_ATTR("axis", part_axis));
    return plus(times(x, c), times(swapped, joined(VALUES(DO(NEGATIVE, d), d), part_axis)));
}

// The transform as a real matrix, from (part, position) to (frequency, part). `sign` is that of the exponent.
static Value *transform_matrix(Value *signal, int64_t length, int sign) {
    Graph *graph = signal->producer->graph;
    int64_t parts = size_at(&signal->type, 1);
    Value *steps = scaled(times(positions(graph, 4, 1, length), positions(graph, 4, 2, length)), sign);
    Value *matrix = cosine(steps, length, minus(positions(graph, 4, 0, parts), positions(graph, 4, 3, 2)));
    return reshaped(as_dtype(matrix, signal->type.dtype), (int64_t[]){parts * length, 2 * length}, 2);
}

static Value *resized(Value *x, int axis, int64_t length) {
    if (!x || size_at(&x->type, axis) == length) return x;
    return DO_WITH(PAD, x, LIST_ATTR("pads", 0, length - size_at(&x->type, axis)), INT_ATTR("axes", axis));
}

// ---- The three methods

static Value *transform(Value *signal, int sign);

static Value *transform_directly(Value *signal, int sign) {
    const Dim *dim = signal->type.dim;
    Value *product = DO(MATMUL, with_shape(signal, &SHAPE(dim[0], dim_mul(dim[1], dim[2]))),
                        transform_matrix(signal, dim_size(dim[2]), sign));
    return with_shape(product, &SHAPE(dim[0], dim[2], dim_of(2)));
}

// Position j m + t goes to frequency k + r l: the sum over j comes first, and then the one over t.
static Value *transform_by_factors(Value *signal, int64_t radix, int sign) {
    Graph *graph = signal->producer->graph;
    int64_t length = size_at(&signal->type, 2);
    Dim rows = signal->type.dim[0], r = dim_of(radix), m = dim_of(length / radix), two = dim_of(2);
    Value *columns = with_shape(signal, &SHAPE(rows, dim_mul(signal->type.dim[1], r), m));
    Value *x = DO(MATMUL, DO(MATRIX_TRANSPOSE, transform_matrix(signal, radix, sign)), columns);
    Value *steps = scaled(times(positions(graph, 4, 1, r), positions(graph, 4, 3, m)), sign);
    x = complex_product(with_shape(x, &SHAPE(rows, r, two, m)), roots(steps, length, 2), 2);
    x = transform(with_shape(x, &SHAPE(dim_mul(rows, r), two, m)), sign);
    x = with_axis_moved(with_shape(x, &SHAPE(rows, r, m, two)), 1, 2);
    return with_shape(x, &SHAPE(rows, dim_of(length), two));
}

// Since 2 j k = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp, between two products with its
// conjugate. The convolution may be padded to a power of two.
static Value *transform_by_convolution(Value *signal, int sign) {
    Graph *graph = signal->producer->graph;
    int64_t length = size_at(&signal->type, 2), padded = 1;
    while (padded < 2 * length - 1) padded *= 2;
    Value *j = positions(graph, 3, 2, length), *lag = positions(graph, 3, 2, padded);
    lag = DO(MINIMUM, lag, minus(number_like(lag, (double)padded), lag));
    Value *chirp = roots(scaled(times(j, j), sign), 2 * length, 1);
    Value *filter = transform(roots(scaled(times(lag, lag), -sign), 2 * length, 1), -1);
    Value *x = transform(resized(complex_product(signal, chirp, 1), 2, padded), -1);
    x = complex_product(with_axis_moved(x, 2, 1), with_axis_moved(scaled(filter, 1 / (double)padded), 2, 1), 1);
    return complex_product(sliced(transform(x, 1), 1, 0, length, 1), with_axis_moved(chirp, 1, 2), 2);
}

// The largest usual factor that leaves at least as much, so that the products are not narrow. 0 if there is none.
static int64_t choose_radix(int64_t length) {
    for (int64_t radix = USUAL_RADIX; radix > 1; radix--)
        if (radix * radix <= length && length % radix == 0) return radix;
    for (int64_t radix = USUAL_RADIX; radix <= MAX_RADIX; radix++)
        if (length % radix == 0) return radix;
    return 0;
}

static Value *transform(Value *signal, int sign) {
    if (!signal) return NULL;
    int64_t length = size_at(&signal->type, 2), radix = length > MAX_RADIX ? choose_radix(length) : 0;
    if (radix) return transform_by_factors(signal, radix, sign);
    return length <= MAX_DIRECT_PRIME ? transform_directly(signal, sign) : transform_by_convolution(signal, sign);
}

// The half that is left out adds the conjugate of each frequency but 0 and length / 2, which doubles its real part.
static Value *with_other_half(Value *signal, int64_t length) {
    if (!signal) return NULL;
    Value *k = positions(signal->producer->graph, 3, 2, length), *twice = plus(k, k);
    Value *has_mirror =
        DO(LOGICAL_AND, DO(GREATER, k, number_like(k, 0)), DO(LESS, twice, size_like(k, dim_of(length))));
    signal = resized(resized(signal, 2, length / 2 + 1), 2, length);
    return DO(WHERE, has_mirror, plus(signal, signal), signal);
}

DEFINITION(dft) {
    const Type *output = &node->outputs->type;
    int axis = node_axis(node), last = output->rank - 1;
    int64_t length = dim_size(given_length(node));
    bool inverse = int_attr(node, "inverse");
    Value *x = with_axis_moved(wide_operand(node), axis, last);
    if (!x) return NULL;
    Type shape = x->type;
    Dim rows = dim_over(&shape, axes_between(0, last - 1));
    x = with_shape(x, &SHAPE(rows, shape.dim[last - 1], shape.dim[last]));
    x = transform(inverse && int_attr(node, "onesided") ? with_other_half(x, length) : resized(x, 2, length),
                  inverse ? 1 : -1);
    shape.dim[last - 1] = output->dim[axis], shape.dim[last] = output->dim[last];
    x = with_shape(sliced(sliced(x, 1, 0, output->dim[axis], 1), 2, 0, output->dim[last], 1), &shape);
    return with_axis_moved(inverse ? over(x, number_like(x, (double)length)) : x, last - 1, axis);
}
