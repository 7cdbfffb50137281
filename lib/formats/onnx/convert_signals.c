// ONNX's signal processing. Windows and mel filters depend on sizes alone, and are computed in f64.
#include "lib/formats/onnx/converters.h"

#include <math.h>

Value *convert_dft(const Conversion *c) {
    Attr axis = c->node->opset < 20 ? INT_ATTR("axis", int_or(c, "axis", 1)) : optional_input(c, 2, "axis");
    return DO_WITH(DFT, input_of(c, 0), optional_input(c, 1, "length"), axis,
                   BOOL_ATTR("inverse", flag_or(c, "inverse", false)),
                   BOOL_ATTR("onesided", flag_or(c, "onesided", false)));
}

Value *convert_stft(const Conversion *c) {
    Value *signal = input_of(c, 0), *window = input_of(c, 2), *length = input_of(c, 3);
    // PyTorch writes a signal of rank 2, without the last axis.
    signal = DO_WITH(RESHAPE, signal, LIST_ATTR("shape", 0, 0, -1), BOOL_ATTR("copy_zeros", true));
    if (!length) length = window ? DO(SIZE, window) : size_along(signal, 1);
    Value *frames =
        DO_WITH(WINDOW, signal, LATE_ATTR("sizes", length), INT_ATTR("axes", 1), LATE_ATTR("strides", input_of(c, 1)));
    if (window) frames = times(frames, with_sizes(window, length)); // the two must agree
    frames = DO_WITH(PERMUTE_DIMS, frames, LIST_ATTR("axes", 0, 1, 3, 2));
    return DO_WITH(DFT, frames, BOOL_ATTR("onesided", flag_or(c, "onesided", true)));
}

// a0 - a1 cos(t) + a2 cos(2 t), over one period.
Value *convert_window(const Conversion *c) {
    double a0 = 0.5, a1 = 0.5, a2 = 0;
    if (is_op(c, "BlackmanWindow")) a0 = 0.42, a2 = 0.08;
    if (is_op(c, "HammingWindow")) {
        a0 = c->node->opset < 29 ? 25.0 / 46 : real_or(c, "alpha", 0.54);
        a1 = c->node->opset < 29 ? 21.0 / 46 : real_or(c, "beta", 0.46);
    }
    Value *size = as_scalar(input_of(c, 0));
    Value *period = shifted(as_dtype(size, JIT_F64), flag_or(c, "periodic", true) - 1);
    Value *angle = over(scaled(as_dtype(indices_below(size), JIT_F64), 2 * M_PI), period);
    Value *window = shifted(scaled(DO(COS, angle), -a1), a0);
    if (a2 != 0) window = plus(window, scaled(DO(COS, scaled(angle, 2)), a2));
    return as_dtype(window, dtype_or(c, "output_datatype", JIT_F32));
}

// Mels are proportional to log(1 + hertz / 700), and their factor cancels.
static Value *mels_of(Value *hertz) { return DO(LOG1P, over(hertz, number_like(hertz, 700))); }

// Each filter is a triangle over three neighbouring corners, which are evenly spaced in mels and rounded down to bins.
Value *convert_mel_weight_matrix(const Conversion *c) {
    enum { FILTERS, LENGTH, RATE, LOWEST, HIGHEST, COUNT };
    Value *x[COUNT];
    for (int i = 0; i < COUNT; i++) x[i] = as_dtype(as_scalar(input_of(c, i)), JIT_F64);
    Value *count = shifted(x[FILTERS], 2), *lowest = mels_of(x[LOWEST]);
    Value *step = over(minus(mels_of(x[HIGHEST]), lowest), count);
    Value *hertz = scaled(DO(EXPM1, plus(times(as_dtype(indices_below(count), JIT_F64), step), lowest)), 700);
    Value *corners = DO(FLOOR, over(times(hertz, shifted(x[LENGTH], 1)), x[RATE]));
    Value *left = part_of(corners, 0, 0, -2), *peak = part_of(corners, 0, 1, -1);
    Value *right = part_of(corners, 0, 2, INT64_MAX);
    Value *bin = with_axis_at(as_dtype(indices_below(shifted(DO(FLOOR, scaled(x[LENGTH], 0.5)), 1)), JIT_F64), 1);
    Value *foot = DO(WHERE, DO(LESS, bin, peak), left, right), *width = DO(ABS, minus(peak, foot));
    width = DO(MAXIMUM, width, number_like(width, 1));
    Value *weight = over(DO(RELU, minus(width, DO(ABS, minus(bin, peak)))), width);
    return as_dtype(weight, dtype_or(c, "output_datatype", JIT_F32));
}
